"""The stable Neo-Hookean energy of membranes and solids. With J the ratio of area or volume to that at rest,

    energy density = mu / 2 * (|F|**2 - dimension) - mu * (J - 1) + (lambda + mu) / 2 * (J - 1)**2,

which is at rest at F = I, has Lame's constants there, and is smooth through inversion. Its first
term is a quadratic form in the edges from the first corner, so no F is ever built. Kernels take
1 / (the determinant of those edges at rest), then mu and lambda + mu times the element's size,
then the entries of that form which they need.

Smith, de Goes and Kim 2018, "Stable Neo-Hookean Flesh Simulation", without the logarithm.
"""

from typing import Any, NamedTuple

import numpy as np

from ...runtime.compiling import inline
from ..vectors import ONE
from .corners import Corners, Term
from .geometry import dots, lengths, spokes

# Each corner first in turn, by even permutations, which keep an element's orientation.
_TURNS = {3: [0, 1, 2, 1, 2, 0, 2, 0, 1], 4: [0, 1, 2, 3, 1, 0, 3, 2, 2, 3, 0, 1, 3, 2, 1, 0]}


@inline
def pressure(ratio: Any, shear: Any, bulk: Any) -> Any:
    """The derivative of an element's energy by J."""
    return bulk * (ratio - ONE) - shear


def _gram(points: np.ndarray, indices: np.ndarray) -> np.ndarray:
    edges = np.stack(spokes(points, indices), axis=1)
    return edges @ edges.transpose(0, 2, 1)


def _inverse_gram(points: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """That of the dual edges. LAPACK takes four times as long over such small matrices."""
    first, second, *rest = spokes(points, indices)
    third = rest[0] if rest else np.cross(first, second)
    duals = [np.cross(second, third), np.cross(third, first), np.cross(first, second)][: 2 + len(rest)]
    products = (
        np.stack([dots(a, b) for a in duals for b in duals], axis=1) / dots(first, duals[0])[:, None] ** 2
    )
    return products.reshape(-1, len(duals), len(duals))


class NeoHookean(NamedTuple):
    """Triangles or tetrahedra, with their areas or signed volumes at rest, and Lame's constants."""

    indices: np.ndarray
    measures: np.ndarray
    mu: np.ndarray
    lam: np.ndarray

    def parameters(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The three scalars, and the matrix of the form."""
        size, factorial = np.abs(self.measures), 2 if self.indices.shape[1] == 3 else 6
        scalars = np.column_stack(
            [1 / (factorial * self.measures), self.mu * size, (self.lam + self.mu) * size]
        )
        return scalars, _inverse_gram(points, self.indices) * (self.mu * size)[:, None, None]

    def values(self, points: np.ndarray) -> np.ndarray:
        """The three scalars, and the form's upper triangle."""
        scalars, form = self.parameters(points)
        return np.hstack([scalars, form[:, *np.triu_indices(form.shape[1])]])

    def energy(self, points: np.ndarray, positions: np.ndarray, measures: np.ndarray) -> float:
        (scalars, form), swelling = self.parameters(points), measures / self.measures - 1
        shear, bulk, dimension = scalars[:, 1], scalars[:, 2], form.shape[1]
        stretching = (form * _gram(positions, self.indices)).sum(axis=(1, 2)) - dimension * shear
        return float(np.sum(stretching / 2 - shear * swelling + bulk / 2 * swelling**2))

    def virials(self, gradients: np.ndarray, more_pressure: Any = 0.0) -> np.ndarray:
        """From each element's F. A membrane has no stress across its plane."""
        if gradients.shape[2] == 3:
            ratios, within = np.linalg.det(gradients), np.eye(3)
        else:
            ratios = lengths(normals := np.cross(gradients[:, :, 0], gradients[:, :, 1]))
            normals /= np.maximum(ratios, 1e-300)[:, None]
            within = np.eye(3) - normals[:, :, None] * normals[:, None]
        swelling = (pressure(ratios, self.mu, self.lam + self.mu) + more_pressure) * ratios
        stretching = self.mu[:, None, None] * gradients @ gradients.transpose(0, 2, 1)
        return np.abs(self.measures)[:, None, None] * (stretching + swelling[:, None, None] * within)

    def corners(self, points: np.ndarray, term: Term) -> Corners:
        count = self.indices.shape[1]
        turned = self.indices[:, _TURNS[count]].reshape(-1, count)
        scalars, form = NeoHookean(turned, *(np.repeat(field, count) for field in self[1:])).parameters(
            points
        )
        return Corners(term, turned, np.hstack([scalars, form.sum(axis=1)]))
