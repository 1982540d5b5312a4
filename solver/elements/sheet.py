"""What all cloth shares: its shape at rest, its bending and its surface."""

import dataclasses
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from ...arrays.rows import Rows
from ...meshes import topology
from . import geometry
from .corners import Corners
from .geometry import edge_keys, lengths, spokes
from .hinge import Hinges, hinges_at_rest
from .kind import Elements, Surface
from .plate import as_plates
from .potential import Potentials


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

    def other_parts(self, points: np.ndarray, sides: Sides) -> list[Elements]:
        """Return the elements that make up the rest of the sheet's energy."""
        hinges, _ = self.hinges(points, sides)
        return self.bending(points, hinges)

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

    def bending(self, points: np.ndarray, hinges: Hinges) -> list[Elements]:
        """Return the elements that resist bending: the hinges, or the plates that replace most of them."""
        if not self.is_plate or len(hinges.indices) == 0:
            return [hinges]
        resists = self.bend_compliance < np.inf
        return list(as_plates(points, self.indices[resists], self.bend_compliance[resists], hinges))

    def bending_stiffness(self, points: np.ndarray) -> np.ndarray:
        """Return an estimate of the stiffness in N/m that bending adds at a corner of each triangle."""
        rest = self.rest_shapes(points)
        edge1, edge2 = spokes(rest.points, rest.triangles[rest.has_shape])
        fourth_powers = sum(lengths(side) ** 4 for side in (edge1, edge2, edge2 - edge1))
        areas = rest.areas[rest.has_shape]
        stiffness = np.zeros(len(self.indices))
        stiffness[rest.has_shape] = fourth_powers / (12 * areas**3 * self.bend_compliance[rest.has_shape])
        return stiffness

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

    def surface_at_rest(self, points: np.ndarray) -> np.ndarray:
        rest = self.rest_shapes(points)
        return rest.points[rest.triangles]
