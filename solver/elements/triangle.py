"""Triangles of plain cloth, with hinges between them.

They are a Neo-Hookean membrane, in the symbols of `neo_hookean.py`. `membrane_xpbd.py` has its projection.
A symmetric 2 x 2 matrix here is the tuple of its entries 11, 12 and 22.
"""

import dataclasses
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from ...arrays.rows import Rows
from ...meshes import topology
from ...runtime.compiling import inline
from ...runtime.kinds import Real
from ..vectors import ONE, TWO, ZERO, Vector, add, add_scaled, cross, dot, quotient, scale, subtract
from .columns import sqrt
from .corners import Corners, Response, Term, added, corner_response
from .geometry import distances
from .kind import Deformation, Elements
from .membrane_xpbd import MEMBRANE_CONSTRAINT
from .neo_hookean import NeoHookean, dPsi_dJ_at
from .planar import deformation_gradients, shape_gradients, without_compression
from .potential import (
    Block,
    Curvature,
    Evaluation,
    Potential,
    Potentials,
    block_sum,
    isotropic,
    outer,
    stiffness_of,
)
from .projection import PEAK_OVER_TRACE, Constraints
from .sheet import Sheet, Sides
from .spring import Springs
from .tuples import Reals, Vectors

# A net of springs of stiffness k on equilateral triangles has both Lame constants equal to k times this.
_LAME_OF_SPRINGS = np.sqrt(3) / 4


@inline
def evaluate_membrane(points: Vectors, parameters: Reals, is_exact: bool) -> Evaluation:
    """Return a triangle's energy, gradients and curvature."""
    det_Dm_inverse, mu, lam_plus_mu, K11, K12, K22 = parameters
    K = K11, K12, K22
    edge1 = subtract(points[1], points[0])
    edge2 = subtract(points[2], points[0])
    J_normal = scale(det_Dm_inverse, cross(edge1, edge2))
    J = sqrt(dot(J_normal, J_normal))
    inverse_J = quotient(ONE, J)
    normal = scale(inverse_J, J_normal)
    dJ_dx1 = scale(det_Dm_inverse, cross(edge2, normal))
    dJ_dx2 = scale(det_Dm_inverse, cross(normal, edge1))
    Ds_K1 = add_scaled(scale(K11, edge1), K12, edge2)
    Ds_K2 = add_scaled(scale(K12, edge1), K22, edge2)

    dilation = J - ONE
    Psi = (dot(Ds_K1, edge1) + dot(Ds_K2, edge2) + lam_plus_mu * dilation * dilation) / TWO - mu * J
    dPsi_dJ = dPsi_dJ_at(J, mu, lam_plus_mu)
    gradient1 = add_scaled(Ds_K1, dPsi_dJ, dJ_dx1)
    gradient2 = add_scaled(Ds_K2, dPsi_dJ, dJ_dx2)
    gradients = scale(-ONE, add(gradient1, gradient2)), gradient1, gradient2

    # Out of its plane, a membrane is as stiff as it is taut.
    dJ_gram = dot(dJ_dx1, dJ_dx1), dot(dJ_dx1, dJ_dx2), dot(dJ_dx2, dJ_dx2)
    stress = add_scaled(K, dPsi_dJ * inverse_J, dJ_gram)
    if not is_exact:
        stress = without_compression(stress, K)
        dPsi_dJ = min(max(dPsi_dJ, -mu), mu)
    dJ_dx = scale(-ONE, add(dJ_dx1, dJ_dx2)), dJ_dx1, dJ_dx2
    return Psi, gradients, (K, subtract(stress, K), lam_plus_mu, dJ_dx, dPsi_dJ * det_Dm_inverse, normal)


@inline
def _entry_for_corners(matrix: Vector, a: int, b: int) -> Real:
    """Return entry (a, b) of a quadratic form on the two edges, written as one on the three corners."""
    m11, m12, m22 = matrix
    with_corner1 = (-(m11 + m12), m11, m12)[a]
    with_corner2 = (-(m12 + m22), m12, m22)[a]
    return (-(with_corner1 + with_corner2), with_corner1, with_corner2)[b]


@inline
def membrane_block(curvature: Curvature, a: int, b: int) -> Block:
    """Return the block of a triangle's Hessian for its corners a and b."""
    K, stress_less_K, d2Psi_dJ2, dJ_dx, dPsi_ddet_Ds, normal = curvature
    if a == b:
        orientation = ZERO
    elif (a + 1) % 3 == b:
        orientation = ONE
    else:
        orientation = -ONE
    twist = scale(orientation * dPsi_ddet_Ds, normal)
    in_plane = block_sum(isotropic(_entry_for_corners(K, a, b), twist), outer(d2Psi_dJ2, dJ_dx[a], dJ_dx[b]))
    return block_sum(in_plane, outer(_entry_for_corners(stress_less_K, a, b), normal, normal))


@inline
def membrane_response(points: Vectors, parameters: Reals) -> Response:
    """Return the force on corner 0 and its Hessian, with no negative stiffness out of the plane.

    It is written out because the term that `corners.py` would derive makes a step about 25% slower.
    """
    det_Dm_inverse, mu, lam_plus_mu, K_sum1, K_sum2 = parameters
    edge1 = subtract(points[1], points[0])
    edge2 = subtract(points[2], points[0])
    J_normal = scale(det_Dm_inverse, cross(edge1, edge2))
    J = math.sqrt(dot(J_normal, J_normal))
    inverse_J = quotient(ONE, J)
    normal = scale(inverse_J, J_normal)
    scaled_opposite_side = scale(det_Dm_inverse, subtract(edge2, edge1))
    dJ_dx = cross(normal, scaled_opposite_side)
    dPsi_dJ = dPsi_dJ_at(J, mu, lam_plus_mu)
    force = add_scaled(add_scaled(scale(K_sum1, edge1), K_sum2, edge2), -dPsi_dJ, dJ_dx)

    # For one corner, J has a second derivative only along the normal.
    diagonal = K_sum1 + K_sum2
    along_normal = dPsi_dJ * inverse_J * dot(scaled_opposite_side, scaled_opposite_side)
    along_normal = along_normal if along_normal > -diagonal else -diagonal
    out_of_plane = corner_response((ZERO, ZERO, ZERO), ZERO, along_normal, normal)
    return added(corner_response(force, diagonal, lam_plus_mu, dJ_dx), out_of_plane)


MEMBRANE_POTENTIAL = Potential(
    "membrane", evaluate_membrane, membrane_block, particles=3, cost=25, is_translation_invariant=True
)
MEMBRANE_TERM = Term(
    "membrane", membrane_response, particles=3, parameters=5, cost=4, is_translation_invariant=True
)


@dataclass(frozen=True, eq=False)
class Triangles(Sheet):
    """Triangles of cloth that has no grain. Some may be flat.

    Attributes:
        stretch_compliance: 1 / the stiffness, in m/N, of the springs that would make this membrane if they
            were the sides of equilateral triangles.
    """

    stretch_compliance: np.ndarray

    peak_over_trace = float(PEAK_OVER_TRACE)

    def _springs(self, points: np.ndarray, sides: Sides) -> Springs:
        """Return a spring for each side, with the mean of the compliances and lengths in its triangles."""
        rest = self.rest_shapes(points)
        rest_lengths = distances(rest.points, topology.polygon_sides(Rows.uniform(rest.triangles)))
        compliance = sides.means(np.repeat(self.stretch_compliance, 3))
        return Springs(sides.pairs, compliance, sides.means(rest_lengths))

    def _membrane(self, points: np.ndarray, lame: np.ndarray) -> NeoHookean:
        """Return the triangles that are not flat, as a membrane whose two Lame constants are `lame`."""
        rest = self.rest_shapes(points)
        return NeoHookean(
            self.indices[rest.has_shape],
            rest_points=rest.points,
            rest_indices=rest.triangles[rest.has_shape],
            measures=rest.areas[rest.has_shape],
            mu=lame[rest.has_shape],
            lam=lame[rest.has_shape],
        )

    def stretching_potentials(self, points: np.ndarray) -> Potentials:
        membrane = self._membrane(points, _LAME_OF_SPRINGS * stiffness_of(self.stretch_compliance))
        return Potentials(MEMBRANE_POTENTIAL, membrane.indices, membrane.values())

    def stretching_corners(self, points: np.ndarray) -> Corners:
        membrane = self._membrane(points, _LAME_OF_SPRINGS * stiffness_of(self.stretch_compliance))
        return membrane.corners(MEMBRANE_TERM)

    def other_parts(self, points: np.ndarray, sides: Sides) -> list[Elements]:
        """Return springs to hold together the flat triangles, which have no membrane, and the bending."""
        bending = super().other_parts(points, sides)
        has_shape = self.rest_shapes(points).has_shape
        if has_shape.all():
            return bending
        is_in_membrane = np.isin(np.arange(len(sides.pairs)), sides.of_triangles[has_shape])
        return [self._springs(points, sides).taking(~is_in_membrane), *bending]

    def constraints(self, points: np.ndarray) -> Iterator[Constraints]:
        """Return the bending, and then the stretching, which is the stiffer and so has the last word."""
        yield from self.other_constraints(points)
        unit_membrane = self._membrane(points, np.ones(len(self.indices)))
        compliance = self.stretch_compliance[self.rest_shapes(points).has_shape] / _LAME_OF_SPRINGS
        values = np.column_stack([unit_membrane.values(), compliance])
        yield Constraints(MEMBRANE_CONSTRAINT, unit_membrane.indices, values)

    def deformation(self, points: np.ndarray, positions: np.ndarray) -> Deformation:
        """Return the deformation of the triangles that are not flat."""
        rest = self.rest_shapes(points)
        dN = shape_gradients(rest.points, rest.triangles[rest.has_shape])
        F = deformation_gradients(positions, self.indices[rest.has_shape], dN)
        return Deformation(F, rest.areas[rest.has_shape], rows=rest.has_shape)

    def stretching_stiffness(self, points: np.ndarray) -> np.ndarray:
        """Return 4 mu area |dN|**2 at each corner, or a spring's stiffness for a flat triangle."""
        rest = self.rest_shapes(points)
        corners = rest.points[rest.triangles[rest.has_shape]]
        opposite_sides = np.roll(corners, 1, axis=1) - np.roll(corners, -1, axis=1)
        times_a_spring = np.ones(self.indices.shape)
        squared_sides = np.sum(opposite_sides**2, axis=2)
        times_a_spring[rest.has_shape] = _LAME_OF_SPRINGS * squared_sides / rest.areas[rest.has_shape, None]
        return times_a_spring / self.stretch_compliance[:, None]

    def stretching_moduli(self) -> np.ndarray:
        return _LAME_OF_SPRINGS / self.stretch_compliance

    def with_stretching_times(self, shares: np.ndarray) -> Self:
        return dataclasses.replace(self, stretch_compliance=self.stretch_compliance / shares)
