"""Pressure inside closed surfaces. Its energy is -pressure * volume, and it doesn't fall as they grow."""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ...runtime.compiling import inline
from ...runtime.devices import host_view
from ...runtime.kinds import Real
from ..vectors import ZERO, Vector, cross, scale
from .corners import Response, corner_response
from .geometry import areas, dots
from .kind import Elements, FaceLoads, Surface
from .load import Load, Loads
from .patches import Patches
from .potential import Block, isotropic
from .shells import FaultySides, shells_of
from .tuples import Reals


@inline
def pressure_response(edge1: Vector, edge2: Vector, velocity: Vector, parameters: Reals) -> Response:
    """Return a corner's third of the force on its triangle, with no damping."""
    sixth_of_pressure = parameters[0]
    return corner_response(scale(sixth_of_pressure, cross(edge1, edge2)), ZERO, ZERO, edge1)


@inline
def pressure_strength(velocity: Vector, parameters: Reals) -> tuple[Real, Real]:
    """Return the size of the pressure, which doesn't change with speed."""
    sixth_of_pressure = parameters[0]
    return np.float32(6) * abs(sixth_of_pressure), np.float32(0)


@inline
def pressure_blocks(edge1: Vector, edge2: Vector, parameters: Reals) -> tuple[Block, Block]:
    """Return the blocks of the energy's Hessian between a corner and the ends of its two edges."""
    sixth_of_pressure = parameters[0]
    return isotropic(0.0, scale(-sixth_of_pressure, edge2)), isotropic(0.0, scale(sixth_of_pressure, edge1))


PRESSURE = Load("pressure", pressure_response, pressure_strength, parameters=1, couple=pressure_blocks)


@dataclass(frozen=True, eq=False)
class Pressure(FaceLoads):
    """The triangles of some chambers, one chamber after another. They face out of the gas.

    Attributes:
        pascals: The pressure on each triangle.
        is_first: Whether each triangle is the first of its chamber.
        shares: The share of the pressure that each takes, as `patches.py` explains. By default it is 1.
    """

    pascals: np.ndarray
    is_first: np.ndarray
    shares: np.ndarray = dataclasses.field(default_factory=lambda: np.ones(1))

    adjustable = ("pascals",)

    def __post_init__(self) -> None:
        vars(self)["shares"] = self.shares * np.ones(len(self.indices))

    @property
    def name(self) -> str:
        return "triangles under pressure"

    @property
    def setting(self) -> np.ndarray:
        """The pressure in each chamber."""
        return self.pascals[self.is_first]

    def _chamber_of_triangles(self) -> np.ndarray:
        return np.cumsum(self.is_first) - 1

    def set_to(self, pascals: ArrayLike) -> Self:
        """Return these chambers at another pressure, which is one number or one for each."""
        values = host_view(pascals, "pressure").astype(float)
        count = int(self.is_first.sum())
        if values.shape not in ((), (count,)) or not np.isfinite(values).all():
            raise ValueError(f"pressure must be a finite number, or one for each of {count} chambers")
        return dataclasses.replace(self, pascals=np.broadcast_to(values, count)[self._chamber_of_triangles()])

    def _volumes(self, positions: np.ndarray) -> np.ndarray:
        """Return the signed volume between each triangle and the first vertex of its chamber."""
        origins = self.indices[self.is_first, :1][self._chamber_of_triangles()]
        a, b, c = (positions[self.indices] - positions[origins]).transpose(1, 0, 2)
        return self.shares * dots(a, np.cross(b, c)) / 6

    def energy(self, points: np.ndarray, positions: np.ndarray) -> float:
        return float(self.pascals @ (self._volumes(points) - self._volumes(positions)))

    def load_magnitudes(self, points: np.ndarray) -> np.ndarray:
        return np.abs(self.pascals * self.shares) * areas(points, self.indices)

    def loads(self, points: np.ndarray) -> Iterator[Loads]:
        yield Loads(PRESSURE, self.indices, (self.shares * self.pascals)[:, None] / 6)


def _refuse_sides(points: np.ndarray, sides: FaultySides, is_chamber: np.ndarray, fault: str) -> None:
    """Raise an error that names the first of these sides to be in a chamber, if any is."""
    pairs = sides.pairs[is_chamber[sides.pieces]]
    if len(pairs) == 0:
        return
    a, b = sorted(pairs[0].tolist())
    place = ", ".join(f"{x:.4g}" for x in (points[a] + points[b]) / 2)
    others = f", and {len(pairs) - 1:,} more" if len(pairs) > 1 else ""
    raise ValueError(
        f"pressure needs a closed surface, and this one {fault} the edge from vertex {a} to {b}, "
        f"near ({place}){others}"
    )


def _find_chambers(points: np.ndarray, surfaces: list[Surface], only_cavities: bool) -> list[np.ndarray]:
    """Return the triangles of each piece of the surfaces, or of each cavity, facing out of the gas."""
    shells = shells_of(points, np.concatenate([each.triangles for each in (Surface(), *surfaces)]))
    faces_inward = shells.volumes < 0
    is_chamber = faces_inward if only_cavities else np.ones(len(shells.volumes), bool)
    _refuse_sides(points, shells.open_sides, is_chamber, "is open at")
    _refuse_sides(
        points,
        shells.crossed_sides,
        is_chamber,
        "is not wound consistently: two faces run the same way along",
    )
    flipped = shells.triangles[:, [0, 2, 1]]
    outward = np.where(faces_inward[shells.pieces, None], flipped, shells.triangles)
    by_piece = outward[np.argsort(shells.pieces, kind="stable")]
    pieces = np.split(by_piece, np.cumsum(np.bincount(shells.pieces)))
    return [pieces[k] for k in np.flatnonzero(is_chamber)]


def chambers_of(points: np.ndarray, surfaces: Sequence[Surface], parts: Sequence[Elements]) -> Pressure:
    """Return every piece of the sheets, and every cavity of the solids, as chambers at no pressure.

    They are in the order of their lowest vertices. `parts` are the model's, whose faces may be curved.
    """
    sheets = [surface for surface in surfaces if len(surface.inside) == 0]
    solids = [surface for surface in surfaces if len(surface.inside) > 0]
    chambers = _find_chambers(points, sheets, only_cavities=False)
    chambers += _find_chambers(points, solids, only_cavities=True)
    if not chambers:
        raise ValueError("pressure needs a closed surface or a cavity of a solid, and there is none")
    chambers.sort(key=lambda triangles: triangles[0, 0])
    numbers = np.repeat(np.arange(len(chambers)), [len(triangles) for triangles in chambers])
    patches = Patches(np.concatenate(chambers), np.ones(len(numbers)), numbers)
    for part in parts:
        patches = part.spread_pressure(patches)
    order = np.argsort(patches.chambers, kind="stable")
    is_first = np.diff(patches.chambers[order], prepend=-1) > 0
    return Pressure(patches.triangles[order], np.zeros(len(order)), is_first, patches.shares[order])
