"""Pressure inside closed surfaces. Its energy is -pressure * volume, and it doesn't fall as they grow."""

import dataclasses
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ...runtime.compiling import inline
from ...runtime.devices import host_view
from ..vectors import ZERO, Vector, cross, scale
from .corners import corner_response
from .geometry import dots
from .kind import FaceLoads, Surface
from .load import Load, Loads
from .potential import isotropic
from .shells import Shells, shells_of


@inline
def pressure_response(first: Vector, second: Vector, velocity: Vector, parameters: Any) -> Any:
    """The parameter is a sixth of the pressure."""
    return corner_response(scale(parameters[0], cross(first, second)), ZERO, ZERO, first)


@inline
def pressure_blocks(first: Vector, second: Vector, parameters: Any) -> Any:
    return isotropic(0.0, scale(-parameters[0], second)), isotropic(0.0, scale(parameters[0], first))


PRESSURE = Load("pressure", pressure_response, 1, pressure_blocks)


@dataclass(frozen=True, eq=False)
class Pressure(FaceLoads):
    """Triangles face out of the gas, chamber after chamber. `is_first` marks where each chamber starts."""

    pascals: np.ndarray
    is_first: np.ndarray

    @property
    def name(self) -> str:
        return "triangles under pressure"

    @property
    def setting(self) -> np.ndarray:
        return self.pascals[self.is_first]

    def set_to(self, pascals: ArrayLike) -> Self:
        values, count = host_view(pascals, "pressure").astype(float), int(self.is_first.sum())
        if values.shape not in ((), (count,)) or not np.isfinite(values).all():
            raise ValueError(f"pressure must be a finite number, or one for each of {count} chambers")
        return dataclasses.replace(self, pascals=np.broadcast_to(values, count)[np.cumsum(self.is_first) - 1])

    def energy(self, points: np.ndarray, positions: np.ndarray) -> float:
        origins = self.indices[self.is_first, :1][np.cumsum(self.is_first) - 1]

        def volumes(at: np.ndarray) -> np.ndarray:
            a, b, c = (at[self.indices] - at[origins]).transpose(1, 0, 2)
            return dots(a, np.cross(b, c)) / 6

        return float(self.pascals @ (volumes(points) - volumes(positions)))

    def loads(self, points: np.ndarray) -> Iterator[Loads]:
        yield Loads(PRESSURE, self.indices, self.pascals[:, None] / 6)


def _require_sound(points: np.ndarray, shells: Shells, wanted: np.ndarray) -> None:
    for sides, fault in (
        (shells.open_sides, "is open at"),
        (shells.crossed_sides, "is not wound consistently: two faces run the same way along"),
    ):
        if len(sides := sides[wanted[sides[:, 2]]]):
            a, b = sorted(sides[0, :2].tolist())
            place = ", ".join(f"{x:.4g}" for x in (points[a] + points[b]) / 2)
            others = f", and {len(sides) - 1:,} more" * (len(sides) > 1)
            raise ValueError(
                f"pressure needs a closed surface, and this one {fault} the edge from vertex {a} to {b}, "
                f"near ({place}){others}"
            )


def chambers_of(points: np.ndarray, surfaces: Iterable[Surface]) -> Pressure:
    """Every piece of the sheets, and every cavity of the solids, in the order of their lowest vertices."""
    surfaces, found = [Surface(), *surfaces], []
    for is_solid in (False, True):
        triangles = [each.triangles for each in surfaces if (len(each.inside) > 0) == is_solid]
        shells = shells_of(points, np.concatenate([Surface().triangles, *triangles]))
        wanted = shells.volumes < 0 if is_solid else np.ones(len(shells.volumes), bool)
        _require_sound(points, shells, wanted)
        is_inward = (shells.volumes < 0)[shells.pieces, None]
        outward = np.where(is_inward, shells.triangles[:, [0, 2, 1]], shells.triangles)
        pieces = np.split(
            outward[np.argsort(shells.pieces, kind="stable")], np.cumsum(np.bincount(shells.pieces))
        )
        found += [pieces[k] for k in np.flatnonzero(wanted)]
    if not found:
        raise ValueError("pressure needs a closed surface or a cavity of a solid, and there is none")
    found.sort(key=lambda piece: piece[0, 0])
    is_first = np.concatenate([np.arange(len(piece)) == 0 for piece in found])
    return Pressure(np.concatenate(found), np.zeros(len(is_first)), is_first)
