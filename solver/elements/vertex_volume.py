"""The part of a rubbery solid's resistance to compression that acts on the volume around each vertex.

A mesh has about six tetrahedra for each vertex, and a vertex can move in three ways. So if each tetrahedron
must keep its own volume, the mesh can hardly move: it *locks*. One constraint for each vertex leaves it free.
Bonet and Burton 1998, "A simple average nodal pressure tetrahedral element".
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...runtime.compiling import inline
from ..vectors import ONE, ZERO, dot, subtract
from .geometry import signed_volumes
from .kind import Deformation, SummedElements
from .potential import Block, Curvature, Evaluation, Potential, Potentials, isotropic
from .recovery import vertex_patches, without_checkerboard
from .summed import Summed
from .tetrahedron import determinant_twist, for_all_corners, scaled_cofactors
from .tuples import Reals, Vectors

_MOST_SQUARED_PHASE = 3.0  # Tendons have the rest.


@inline
def evaluate_dilation(points: Vectors, parameters: Reals, is_exact: bool) -> Evaluation:
    """Return a tetrahedron's J - 1, with its gradients and its curvature, which has either sign."""
    det_Dm_inverse = parameters[0]
    Ds = subtract(points[1], points[0]), subtract(points[2], points[0]), subtract(points[3], points[0])
    dJ_dDs = scaled_cofactors(det_Dm_inverse, Ds)
    factor = det_Dm_inverse if is_exact else ZERO * det_Dm_inverse
    return dot(Ds[0], dJ_dDs[0]) - ONE, for_all_corners(dJ_dDs), (factor, points)


@inline
def dilation_block(curvature: Curvature, a: int, b: int) -> Block:
    """Return the block of J's Hessian for corners a and b."""
    factor, points = curvature
    return isotropic(ZERO * factor, determinant_twist(factor, points, a, b))


DILATION = Potential(
    "dilation", evaluate_dilation, dilation_block, particles=4, cost=5, is_translation_invariant=True
)


@dataclass(frozen=True, eq=False)
class VertexVolumes(SummedElements):
    """Tetrahedra whose mean J - 1 around each vertex is resisted by `lam`, in Pa, beside their own material.

    `shares` are those of their volumes that count, since the tetrahedra of a hexahedron overlap.
    """

    lam: np.ndarray
    shares: np.ndarray

    @property
    def name(self) -> str:
        return "tets that share their volume"

    def summed(self, points: np.ndarray) -> Iterator[Summed]:
        from scipy.sparse import csr_array

        signed = signed_volumes(points, self.indices)
        constraints = vertex_patches(self.indices, self.lam).ravel()
        quarters = np.repeat(self.shares * np.abs(signed) / 4, 4)
        volumes = np.bincount(constraints, quarters)
        # Materials under one pressure give way in series.
        stiffness = volumes**2 / np.bincount(constraints, quarters / np.repeat(self.lam, 4))
        pieces = np.repeat(np.arange(len(signed)), 4)
        yield Summed(
            Potentials(DILATION, self.indices, 1 / (6 * signed[:, None])),
            weights=csr_array((quarters / volumes[constraints], (constraints, pieces))),
            targets=np.zeros(len(volumes)),
            stiffness=stiffness,
            most_squared_phase=_MOST_SQUARED_PHASE,
        )

    def deformation(self, points: np.ndarray, positions: np.ndarray) -> Deformation:
        count = len(self.indices)
        return Deformation(np.zeros((count, 3, 3)), rest_measures=np.zeros(count))

    def virials(self, points: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """Return each tetrahedron's pressure from its corners, times its present volume."""
        (summed,) = self.summed(points)
        volumes = self.shares * np.abs(signed_volumes(points, self.indices))
        dPsi_dJ = summed.weights.T @ (summed.stiffness * summed.violations(positions)) / volumes
        patches = vertex_patches(self.indices, self.lam)
        dPsi_dJ = without_checkerboard(dPsi_dJ, points[self.indices].mean(axis=1), volumes, patches)
        J = signed_volumes(positions, self.indices) / signed_volumes(points, self.indices)
        return (dPsi_dJ * J * volumes)[:, None, None] * np.eye(3)
