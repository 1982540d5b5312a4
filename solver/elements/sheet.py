"""What all cloth shares: its shape at rest, its bending and its surface."""

import dataclasses
import weakref
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from ...arrays.rows import Rows
from ...meshes import topology
from . import geometry
from .corners import Corners
from .geometry import edge_keys
from .hinge import Hinges, can_fold, hinges_at_rest
from .kind import Elements, Surface
from .plate import Plates, by_width, plates_at_rest
from .potential import Potentials
from .projection import Constraints
from .slivers import kept_shares
from .spring import Springs


class RestShapes:
    """Triangles in their shapes at rest: those in the model's points, or else those of an (m, 3, 2) pattern.

    Attributes:
        points, triangles: The model's own; or the pattern's corners at z = 0, three for each triangle.
    """

    def __init__(self, points: np.ndarray, triangles: np.ndarray, pattern: np.ndarray | None) -> None:
        if pattern is None:
            self.points = points
            self.triangles = triangles
        else:
            self.points = np.pad(pattern.reshape(-1, 2), ((0, 0), (0, 1)))
            self.triangles = np.arange(triangles.size).reshape(-1, 3)

    @cached_property
    def areas(self) -> np.ndarray:
        """The area of each triangle."""
        return geometry.areas(self.points, self.triangles)

    @cached_property
    def has_shape(self) -> np.ndarray:
        """A mask of the triangles that are not flat."""
        return geometry.has_shape(self.points, self.triangles, self.areas)


class Sides:
    """The distinct sides of some triangles.

    Attributes:
        pairs: The two particles of each side, sorted.
        of_triangles: The numbers of each triangle's three sides, with -1 where two of its corners are one.
        num_triangles: How many triangles each side is in.
    """

    def __init__(self, triangles: np.ndarray, num_particles: int) -> None:
        half_edges = topology.polygon_sides(Rows.uniform(triangles))
        self.pairs = topology.unique_edges(half_edges, num_particles)
        self._keys = edge_keys(self.pairs[:, 0], self.pairs[:, 1])
        self._has_two_ends = half_edges[:, 0] != half_edges[:, 1]
        side_of_half_edge = np.where(self._has_two_ends, self.find(half_edges), -1)
        self.of_triangles = side_of_half_edge.reshape(-1, 3)
        self.num_triangles = np.bincount(side_of_half_edge[self._has_two_ends])

    def find(self, rows: np.ndarray) -> np.ndarray:
        """Return the number of the side between the first two particles of each row."""
        return np.searchsorted(self._keys, edge_keys(rows[:, 0], rows[:, 1]))

    def means(self, values: np.ndarray) -> np.ndarray:
        """Return each side's mean over its triangles, from three values for each triangle in turn."""
        sides = self.of_triangles.ravel()[self._has_two_ends]
        return np.bincount(sides, values[self._has_two_ends]) / self.num_triangles

    def largest_and_shared(self, sides: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each triangle's largest of the `values` on these `sides`, and its share of their sum."""
        count = len(self.pairs) + 1  # The last entry stands for a side whose two ends are one.
        largest = np.zeros(count)
        np.maximum.at(largest, sides, values)
        shares = np.bincount(sides, values, count) / np.append(self.num_triangles, 1)
        return largest[self.of_triangles].max(axis=1), shares[self.of_triangles].sum(axis=1)

    def twins(self, rows: np.ndarray, triangles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the twin of each half-edge of `triangles[rows]`, and a mask of the sides that have twins.

        Half-edges are numbered as in `curvature.py`. One is its own twin unless its side is in just two
        triangles, which are both among `rows` and are not the same three particles.
        """
        side_of = np.roll(self.of_triangles[rows], -1, axis=1).ravel()
        opposite = triangles[rows].ravel()
        order = np.argsort(side_of, kind="stable")
        first = order[:-1]
        second = order[1:]
        is_pair = (side_of[first] == side_of[second]) & (opposite[first] != opposite[second])
        is_pair &= self.num_triangles[side_of[first]] == 2
        twin = np.arange(len(side_of))
        twin[first[is_pair]] = second[is_pair]
        twin[second[is_pair]] = first[is_pair]
        return twin, np.bincount(side_of[first[is_pair]], minlength=len(self.pairs)) > 0


class _Bending(NamedTuple):
    """How a sheet bends, if it is at rest at `points`.

    Attributes:
        parts: Its plates and its hinges.
        peaks: For each triangle, a third of the stiffness of the stiffest of its plate and hinges.
        traces: For each triangle, a third of its share of the trace of their Hessian.
    """

    points: np.ndarray
    parts: list[Elements]
    peaks: np.ndarray
    traces: np.ndarray


# A solver asks for a sheet's bending several times, and plates are slow to work out. A sheet can't keep them
# itself, since its attributes are what is merged and saved.
_known_bending: "weakref.WeakKeyDictionary[Sheet, _Bending]" = weakref.WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Sheet(Elements):
    """Triangles of cloth. A subclass says how they stretch, and this class adds how they bend.

    Attributes:
        bend_compliance: 1 / the flexural rigidity of each triangle.
        layer: Sides and hinges are shared only within a layer.
        is_plate: Whether it bends as in `plate.py`, and not at hinges.
        pattern: The (m, 3, 2) corners of a flat pattern. With one, each triangle is at rest in the shape that
            it has there, and each hinge is at rest when flat.
    """

    bend_compliance: np.ndarray
    layer: int = field(default=0, kw_only=True)
    is_plate: bool = field(default=False, kw_only=True)
    pattern: np.ndarray | None = field(default=None, kw_only=True)

    @abstractmethod
    def stretching_potentials(self, points: np.ndarray) -> Potentials:
        """Return the energy of stretching, with a row for each row of `deformation`."""

    @abstractmethod
    def stretching_corners(self, points: np.ndarray) -> Corners:
        """Return the corners of that energy."""

    @abstractmethod
    def stretching_stiffness(self, points: np.ndarray) -> np.ndarray:
        """Return the trace of that energy's Hessian at rest, for each corner of each triangle."""

    @abstractmethod
    def stretching_moduli(self) -> np.ndarray:
        """Return the largest modulus of each triangle's material, in N/m."""

    @abstractmethod
    def with_stretching_times(self, shares: np.ndarray) -> Self:
        """Return this sheet with each triangle's resistance to stretching multiplied by its share."""

    def other_parts(self, points: np.ndarray, sides: Sides) -> list[Elements]:
        """Return the elements that make up the rest of the sheet's energy."""
        return self.bending(points)

    def other_constraints(self, points: np.ndarray) -> Iterator[Constraints]:
        """Return the constraints of `other_parts`."""
        for part in self.other_parts(points, self.sides(points)):
            for constraints in part.constraints(points):
                yield dataclasses.replace(constraints, is_bending=not isinstance(part, Springs))

    def rest_shapes(self, points: np.ndarray) -> RestShapes:
        return RestShapes(points, self.indices, self.pattern)

    def sides(self, points: np.ndarray) -> Sides:
        return Sides(self.indices, len(points))

    def hinges(self, points: np.ndarray, sides: Sides) -> tuple[Hinges, np.ndarray]:
        """Return the hinges, and the side that each is on. A side has its triangles' mean compliance."""
        rows = topology.hinges(self.indices, len(points))
        side_of_row = sides.find(rows)
        compliance_of_side = sides.means(np.repeat(self.bend_compliance, 3))
        hinges, is_kept = hinges_at_rest(points, rows, compliance_of_side[side_of_row])
        if self.pattern is not None:
            flat = np.tile([1.0, 0.0], (len(hinges.indices), 1))
            hinges = dataclasses.replace(hinges, rest=flat)
        return hinges, side_of_row[is_kept]

    def _plates(self, points: np.ndarray, sides: Sides) -> tuple[list[tuple[Plates, np.ndarray]], np.ndarray]:
        """Return groups of plates, each with its triangles, and a mask of the sides that they join."""
        corners = self.surface_at_rest(points)
        bending = np.flatnonzero((self.bend_compliance < np.inf) & can_fold(corners))
        twin, is_joined = sides.twins(bending, self.indices)
        rest_points = points if self.pattern is None else None
        compliance = self.bend_compliance[bending]
        plates = plates_at_rest(rest_points, self.indices[bending], corners[bending], compliance, twin)
        return [(group, bending[rows]) for group, rows in by_width(plates)], is_joined

    def _new_bending(self, points: np.ndarray) -> _Bending:
        """Work out the elements that resist bending, and how stiff they are."""
        sides = self.sides(points)
        hinges, side_of_hinge = self.hinges(points, sides)
        groups: list[tuple[Plates, np.ndarray]] = []
        if self.is_plate:
            groups, is_joined = self._plates(points, sides)
            hinges = hinges.taking(~is_joined[side_of_hinge])
            side_of_hinge = side_of_hinge[~is_joined[side_of_hinge]]

        with np.errstate(divide="ignore"):
            peaks, traces = sides.largest_and_shared(side_of_hinge, hinges.peak_stiffness(points))
            for plates, rows in groups:
                peaks[rows] = np.maximum(peaks[rows], plates.peak_stiffness())
                traces[rows] += plates.stiffness(points).sum(axis=1)
        parts: list[Elements] = [plates for plates, _ in groups]
        if len(hinges.indices):
            parts.append(hinges)
        return _Bending(points.copy(), parts, peaks / 3, traces / 3)

    def _bending(self, points: np.ndarray) -> _Bending:
        known = _known_bending.get(self)
        if known is None or not np.array_equal(known.points, points):
            known = _known_bending[self] = self._new_bending(points)
        return known

    def bending(self, points: np.ndarray) -> list[Elements]:
        """Return the elements that resist bending. Plates leave hinges on a side of over two triangles."""
        return list(self._bending(points).parts)

    def bending_stiffness(self, points: np.ndarray) -> np.ndarray:
        """Return a third of the stiffness in N/m of each triangle's stiffest way to bend."""
        return self._bending(points).peaks

    def stiffness(self, points: np.ndarray) -> np.ndarray:
        return self.stretching_stiffness(points) + self._bending(points).traces[:, None]

    def with_soft_slivers(self, points: np.ndarray) -> Self:
        rest = self.rest_shapes(points)
        has_shape = rest.has_shape
        with np.errstate(divide="ignore", invalid="ignore"):
            moduli = self.stretching_moduli()[has_shape]
            stiffness = self.stretching_stiffness(points)[has_shape].max(axis=1, initial=0)
        shares = np.ones(len(self.indices))
        shares[has_shape] = kept_shares(self.indices[has_shape], rest.areas[has_shape], moduli, stiffness)
        if (shares == 1).all():
            return self
        # A hinge's stiffness grows as the square of a sliver's thinness.
        softened = self.with_stretching_times(shares)
        return dataclasses.replace(softened, bend_compliance=self.bend_compliance / shares**2)

    def potentials(self, points: np.ndarray) -> Iterator[Potentials]:
        yield self.stretching_potentials(points)
        for part in self.other_parts(points, self.sides(points)):
            yield from part.potentials(points)

    def corners(self, points: np.ndarray) -> Iterator[Corners]:
        yield self.stretching_corners(points)
        for part in self.other_parts(points, self.sides(points)):
            yield from part.corners(points)

    def energy(self, points: np.ndarray, positions: np.ndarray) -> float:
        stretching = self.with_rigid_compliance(np.inf).stretching_potentials(points).energy(positions)
        others = self.other_parts(points, self.sides(points))
        return stretching + sum(part.energy(points, positions) for part in others)

    def virials(self, points: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """Return the virials of stretching alone."""
        return self.with_rigid_compliance(np.nan).stretching_potentials(points).virials(positions)

    def as_layer(self, number: int) -> Self:
        return dataclasses.replace(self, layer=number)

    def surface(self, points: np.ndarray) -> Surface:
        return Surface(self.indices)

    def simplices(self) -> np.ndarray:
        return self.indices

    def surface_at_rest(self, points: np.ndarray) -> np.ndarray:
        rest = self.rest_shapes(points)
        return rest.points[rest.triangles]
