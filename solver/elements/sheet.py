"""What all cloth shares: its shape at rest, its bending and its surface."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from ...arrays.rows import Rows
from ...meshes import topology
from .geometry import areas, has_shape, lengths, spokes
from .hinge import Hinges, hinges_at_rest
from .kind import Elements, Surface
from .plate import as_plates


def side_keys(pairs: np.ndarray) -> np.ndarray:
    return np.minimum(pairs[:, 0], pairs[:, 1]).astype(np.int64) << 32 | np.maximum(pairs[:, 0], pairs[:, 1])


def laid_out(points: np.ndarray, triangles: np.ndarray, pattern: Any) -> tuple[np.ndarray, np.ndarray]:
    """Points and triangles in the shapes at rest: the model's own, or those of an (m, 3, 2) pattern."""
    if pattern is None:
        return points, triangles
    return np.pad(pattern.reshape(-1, 2), ((0, 0), (0, 1))), np.arange(triangles.size).reshape(-1, 3)


class Sides:
    """Each side once, in `pairs`. `of` numbers each triangle's three, with -1 where two corners are one."""

    def __init__(self, triangles: np.ndarray, count: int) -> None:
        every = topology.polygon_sides(Rows.uniform(triangles))
        self.pairs, self._proper = topology.unique_edges(every, count), every[:, 0] != every[:, 1]
        self._keys = side_keys(self.pairs)
        self.of = np.where(self._proper, self.find(every), -1)

    def find(self, pairs: np.ndarray) -> np.ndarray:
        return np.searchsorted(self._keys, side_keys(pairs))

    def means(self, values: np.ndarray) -> np.ndarray:
        """From a value for each side of each triangle."""
        sides = self.of[self._proper]
        return np.bincount(sides, values[self._proper]) / np.bincount(sides)


@dataclass(frozen=True, eq=False)
class Sheet(Elements):
    """`bend_compliance` is 1 / bend. Sides and hinges are shared only within a `layer`.

    With a `pattern`, each triangle is at rest in the shape that it has there, and each hinge when flat.
    """

    bend_compliance: np.ndarray
    layer: int = field(default=0, kw_only=True)
    is_plate: bool = field(default=False, kw_only=True)
    pattern: Any = field(default=None, kw_only=True)

    def as_layer(self, number: int) -> Self:
        return dataclasses.replace(self, layer=number)

    def _rest(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return laid_out(points, self.indices, self.pattern)

    def _hinges(self, points: np.ndarray, sides: Sides) -> tuple[Hinges, np.ndarray]:
        """And the side of each. A side has the mean compliance of its triangles."""
        rows = topology.hinges(self.indices, len(points))
        side_of = sides.find(rows)
        hinges, sound = hinges_at_rest(points, rows, sides.means(np.repeat(self.bend_compliance, 3))[side_of])
        if self.pattern is not None:
            hinges = dataclasses.replace(hinges, rest=np.tile([1.0, 0.0], (len(hinges.indices), 1)))
        return hinges, side_of[sound]

    def _bending(self, points: np.ndarray, hinges: Hinges) -> list[Elements]:
        if not (self.is_plate and len(hinges.indices)):
            return [hinges]
        stiff = self.bend_compliance < np.inf
        return [*as_plates(points, self.indices[stiff], self.bend_compliance[stiff], hinges)]

    def _bending_stiffness(self, points: np.ndarray) -> np.ndarray:
        (first, second), sizes = spokes(*(rest := self._rest(points))), areas(*rest)
        shaped, bending = has_shape(*rest, sizes), np.zeros(len(sizes))
        fourths = sum(lengths(side[shaped]) ** 4 for side in (first, second, second - first))
        bending[shaped] = fourths / (12 * sizes[shaped] ** 3 * self.bend_compliance[shaped])
        return bending

    def surface(self, points: np.ndarray) -> Surface:
        return Surface(self.indices)

    def surface_at_rest(self, points: np.ndarray) -> np.ndarray:
        flat, triangles = self._rest(points)
        return flat[triangles]
