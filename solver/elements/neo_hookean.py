"""The stable Neo-Hookean energy of membranes and solids. With J the ratio of area or volume to that at rest,

    Psi = mu / 2 * (|F|**2 - dimension) - mu * (J - 1) + (lam + mu) / 2 * (J - 1)**2.

It is at rest at F = I, has Lame's constants mu and lam there, and is smooth through inversion. Smith, de Goes
and Kim 2018, "Stable Neo-Hookean Flesh Simulation", without the logarithm.

The columns of Ds are an element's edges from its first corner, Dm is the same at rest, and F = Ds Dm_inverse.
No kernel builds F. With V the element's area or volume at rest, the first term is a quadratic form in Ds:

    V mu |F|**2 = trace(Ds K Ds^T),    where K = V mu Dm_inverse Dm_inverse^T.

A kernel's parameters are `det_Dm_inverse`, `mu`, `lam_plus_mu`, and then the entries of K that it needs. Both
moduli come multiplied by V, so in a kernel `Psi` and its derivatives are those of the whole element.
"""

import math
from typing import NamedTuple

import numpy as np

from ...runtime.compiling import inline
from ...runtime.kinds import Real
from ..vectors import ONE
from .corners import Corners, Term
from .geometry import dots, spokes

_MOST_LAM_OVER_MU = 1.5

# The orders that put each corner first in turn. They are even permutations, which keep the orientation.
_TRIANGLE_ORDERS = [[0, 1, 2], [1, 2, 0], [2, 0, 1]]
_TETRAHEDRON_ORDERS = [[0, 1, 2, 3], [1, 0, 3, 2], [2, 3, 0, 1], [3, 2, 1, 0]]


@inline
def dPsi_dJ_at(J: Real, mu: Real, lam_plus_mu: Real) -> Real:
    """Return the derivative of Psi by J. Its second derivative is `lam_plus_mu`."""
    return lam_plus_mu * (J - ONE) - mu


def lam_without_locking(mu: np.ndarray, lam: np.ndarray) -> np.ndarray:
    """Return the part of lam that may act at every point of a solid: all, up to a Poisson's ratio of 0.3."""
    most = _MOST_LAM_OVER_MU * mu
    return np.where(lam <= most * (1 + 1e-9), lam, most)  # Rounding must not split a ratio of just 0.3.


def _inverse_gram(points: np.ndarray, elements: np.ndarray) -> np.ndarray:
    """Return Dm_inverse Dm_inverse^T, by cofactors. LAPACK takes four times as long at this size."""
    edges = spokes(points, elements)
    dimension = len(edges)
    if dimension == 2:
        edges.append(np.cross(edges[0], edges[1]))  # A triangle's normal stands for a third edge.
    edge1, edge2, edge3 = edges
    cofactors = [np.cross(edge2, edge3), np.cross(edge3, edge1), np.cross(edge1, edge2)][:dimension]
    determinant = dots(edge1, cofactors[0])
    entries = np.stack([dots(a, b) for a in cofactors for b in cofactors], axis=1) / determinant[:, None] ** 2
    return entries.reshape(-1, dimension, dimension)


class NeoHookean(NamedTuple):
    """Triangles or tetrahedra of this material, from which to make the kernels' parameters.

    Attributes:
        indices: The particles of each element.
        rest_points, rest_indices: The same elements in their shapes at rest.
        measures: Their areas or signed volumes at rest.
        mu, lam: Lame's constants, in N/m for a triangle and in Pa for a tetrahedron.
    """

    indices: np.ndarray
    rest_points: np.ndarray
    rest_indices: np.ndarray
    measures: np.ndarray
    mu: np.ndarray
    lam: np.ndarray

    def _scalars_and_K(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows of the first three parameters, and the matrices K."""
        dimension = self.indices.shape[1] - 1
        V = np.abs(self.measures)
        det_Dm_inverse = 1 / (math.factorial(dimension) * self.measures)
        scalars = np.column_stack([det_Dm_inverse, self.mu * V, (self.lam + self.mu) * V])
        return scalars, _inverse_gram(self.rest_points, self.rest_indices) * (self.mu * V)[:, None, None]

    def values(self) -> np.ndarray:
        """Return the parameters of each element, ending with the upper triangle of K."""
        scalars, K = self._scalars_and_K()
        rows, columns = np.triu_indices(K.shape[1])
        return np.hstack([scalars, K[:, rows, columns]])

    def corners(self, term: Term) -> Corners:
        """Return every corner of every element. Its parameters end with the sums of K's columns."""
        count = self.indices.shape[1]
        orders = _TRIANGLE_ORDERS if count == 3 else _TETRAHEDRON_ORDERS
        reordered = NeoHookean(
            indices=self.indices[:, orders].reshape(-1, count),
            rest_points=self.rest_points,
            rest_indices=self.rest_indices[:, orders].reshape(-1, count),
            measures=np.repeat(self.measures, count),
            mu=np.repeat(self.mu, count),
            lam=np.repeat(self.lam, count),
        )
        scalars, K = reordered._scalars_and_K()
        return Corners(term, reordered.indices, np.hstack([scalars, K.sum(axis=1)]))
