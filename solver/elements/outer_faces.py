"""The surface of a solid whose tetrahedra overlap, as those of hexahedra do, and so can't show it."""

from dataclasses import dataclass

import numpy as np

from .kind import Immaterial, Surface
from .patches import Patches, substituted

# Each half of a quad, along either diagonal, and a half along the other that shares a side with it.
_HALVES = [[0, 1, 2], [1, 2, 3], [2, 3, 0], [3, 0, 1]]
_CROSSING_HALVES = [[0, 1, 3], [1, 2, 0], [2, 3, 1], [3, 0, 2]]


def _has_no_repeat(rows: np.ndarray) -> np.ndarray:
    return np.diff(np.sort(rows, axis=1), axis=1).min(axis=1) > 0


@dataclass(frozen=True, eq=False)
class OuterFaces(Immaterial):
    """Quads that face outward. A triangle repeats a corner."""

    @property
    def name(self) -> str:
        return "outer faces"

    def surface(self, points: np.ndarray) -> Surface:
        triangles = self.indices[:, _HALVES[::2]].reshape(-1, 3)
        return Surface(triangles[_has_no_repeat(triangles)], inside=self.indices.ravel())

    def spread_pressure(self, patches: Patches) -> Patches:
        """Return the patches with each quad cut along both diagonals, to push its corners alike."""
        quads = self.indices[_has_no_repeat(self.indices)]
        halves = quads[:, _HALVES].reshape(-1, 3)
        both_ways = np.stack([halves, quads[:, _CROSSING_HALVES].reshape(-1, 3)], axis=1)
        return substituted(patches, halves, both_ways, shares=np.full(2, 1 / 2))
