"""Tetrahedra of a stable Neo-Hookean solid, in the symbols of `neo_hookean.py`.

That energy alone lets a squeezed solid collapse: with no Poisson's ratio, a point costs no more than the rest
shape. So below a volume ratio of J0, Psi gains 8 mu (J0 - J)**3, which is near the -mu log J that it lacks.

A 3 x 3 matrix here is the tuple of its columns, one for each edge from corner 0.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ...meshes import Mesh
from ...meshes.volumes import surface_of
from ...runtime.compiling import inline
from ...runtime.kinds import Real
from ..vectors import ONE, TINY, TWO, ZERO, Vector, add, add_scaled, cross, dot, quotient, scale, subtract
from .columns import sqrt
from .corners import Corners, Response, Term, corner_response
from .geometry import dots, signed_volumes, spokes
from .kind import Deformation, Elements, Surface
from .neo_hookean import NeoHookean, dPsi_dJ_at
from .potential import Block, Curvature, Evaluation, Potential, Potentials, block_sum, isotropic, outer
from .projection import PEAK_OVER_TRACE, Constraints, ConstraintType, Projection
from .slivers import kept_shares
from .tuples import Reals, Vectors

_J0 = np.float32(0.625)
_COMPRESSION_FACTOR = np.float32(8)
_THREE = np.float32(3)

# Entry 4 a + b is the corner d that makes (c, a, b, d) an even permutation, or 0 if a is b.
_OPPOSITE_EDGE_END = (0, 3, 1, 2, 2, 0, 3, 0, 3, 0, 0, 1, 1, 2, 0, 0)


@inline
def times_K(Ds: Vectors, K: Reals) -> Vectors:
    """Return Ds K, from the upper triangle of K."""
    edge1, edge2, edge3 = Ds
    K11, K12, K13, K22, K23, K33 = K
    return (
        add_scaled(add_scaled(scale(K11, edge1), K12, edge2), K13, edge3),
        add_scaled(add_scaled(scale(K12, edge1), K22, edge2), K23, edge3),
        add_scaled(add_scaled(scale(K13, edge1), K23, edge2), K33, edge3),
    )


@inline
def _double_dot(A: Vectors, B: Vectors) -> Real:
    """Return A : B, the sum of the products of their entries."""
    return dot(A[0], B[0]) + dot(A[1], B[1]) + dot(A[2], B[2])


@inline
def _add_scaled_matrix(A: Vectors, factor: Real, B: Vectors) -> Vectors:
    """Return A + factor * B."""
    return add_scaled(A[0], factor, B[0]), add_scaled(A[1], factor, B[1]), add_scaled(A[2], factor, B[2])


@inline
def scaled_cofactors(factor: Real, A: Vectors) -> Vectors:
    """Return `factor` times the gradient of det(A)."""
    return (
        scale(factor, cross(A[1], A[2])),
        scale(factor, cross(A[2], A[0])),
        scale(factor, cross(A[0], A[1])),
    )


@inline
def for_all_corners(by_edges: Vectors) -> Vectors:
    """Return the derivatives by the four corners, from those by the three edges. They sum to zero."""
    by_edge1, by_edge2, by_edge3 = by_edges
    return scale(-ONE, add(by_edge1, add(by_edge2, by_edge3))), by_edge1, by_edge2, by_edge3


@inline
def _compression_term(J: Real, mu: Real) -> tuple[Real, Real, Real]:
    """Return what Psi gains below J0, and the first two derivatives of that by J."""
    depth = max(_J0 - J, ZERO)
    mu_depth = mu * depth
    return (
        _COMPRESSION_FACTOR * mu_depth * depth * depth,
        -_THREE * _COMPRESSION_FACTOR * mu_depth * depth,
        TWO * _THREE * _COMPRESSION_FACTOR * mu_depth,
    )


@inline
def _max_stretch_bound(Ds_K: Vectors, Ds: Vectors, mu: Real) -> Real:
    """Return a bound on F's largest singular value, from the mean and the variance of their squares."""
    # The eigenvalues of K Ds^T Ds are mu times those squares.
    mean = _double_dot(Ds_K, Ds) / _THREE
    sum_of_squares = ZERO * mu
    for i in range(3):
        for j in range(3):
            sum_of_squares += dot(Ds_K[i], Ds[j]) * dot(Ds_K[j], Ds[i])
    variance = max(sum_of_squares / _THREE - mean * mean, ZERO)
    return sqrt((mean + sqrt(TWO * variance)) / mu)


@inline
def solid_at(
    Ds: Vectors, parameters: Reals, added_dPsi_dJ: Real, is_exact: bool
) -> tuple[Real, Vectors, Real, Vectors, Real]:
    """Return Psi, dPsi_dDs, d2Psi_dJ2, dJ_dDs, and the factor on the Hessian of det(Ds).

    `added_dPsi_dJ` is that of a pressure whose energy is counted elsewhere.
    """
    det_Dm_inverse, mu, lam_plus_mu = parameters[:3]
    Ds_K = times_K(Ds, parameters[3:])
    dJ_dDs = scaled_cofactors(det_Dm_inverse, Ds)
    J = dot(Ds[0], dJ_dDs[0])

    compression, dcompression_dJ, d2compression_dJ2 = _compression_term(J, mu)
    dilation = J - ONE
    Psi = (_double_dot(Ds_K, Ds) - _THREE * mu + lam_plus_mu * dilation * dilation) / TWO - mu * dilation
    dPsi_dJ = dPsi_dJ_at(J, mu, lam_plus_mu) + dcompression_dJ + added_dPsi_dJ
    dPsi_dDs = _add_scaled_matrix(Ds_K, dPsi_dJ, dJ_dDs)

    if not is_exact:
        # The Hessian's twisting and flipping modes have eigenvalues of mu +- dPsi_dJ * a singular value.
        # A crushed element's swelling mode has twice that term.
        limit = quotient(mu if J > _J0 else mu / TWO, _max_stretch_bound(Ds_K, Ds, mu))
        dPsi_dJ = min(max(dPsi_dJ, -limit), limit)
    return Psi + compression, dPsi_dDs, lam_plus_mu + d2compression_dJ2, dJ_dDs, dPsi_dJ * det_Dm_inverse


@inline
def evaluate_solid(points: Vectors, parameters: Reals, is_exact: bool) -> Evaluation:
    """Return a tetrahedron's energy, gradients and curvature."""
    Ds = subtract(points[1], points[0]), subtract(points[2], points[0]), subtract(points[3], points[0])
    Psi, dPsi_dDs, d2Psi_dJ2, dJ_dDs, dPsi_ddet_Ds = solid_at(Ds, parameters, ZERO, is_exact)
    K11, K12, K13, K22, K23, K33 = parameters[3:]
    K_rows = for_all_corners(((K11, K12, K13), (K12, K22, K23), (K13, K23, K33)))
    return Psi, for_all_corners(dPsi_dDs), (K_rows, d2Psi_dJ2, for_all_corners(dJ_dDs), dPsi_ddet_Ds, points)


@inline
def determinant_twist(factor: Real, points: Vectors, a: int, b: int) -> Vector:
    """Return `factor` times the `twist` of the second derivative of det(Ds) by corners a and b."""
    # It is a cross product with the edge between the other two.
    opposite_edge = subtract(points[_OPPOSITE_EDGE_END[4 * a + b]], points[_OPPOSITE_EDGE_END[4 * b + a]])
    return scale(factor, opposite_edge)


@inline
def solid_block(curvature: Curvature, a: int, b: int) -> Block:
    """Return the block of a tetrahedron's Hessian for its corners a and b."""
    K_rows, d2Psi_dJ2, dJ_dx, dPsi_ddet_Ds, points = curvature
    row = K_rows[a]
    K_ab = row[b - 1] if b else -(row[0] + row[1] + row[2])
    twist = determinant_twist(dPsi_ddet_Ds, points, a, b)
    return block_sum(isotropic(K_ab, twist), outer(d2Psi_dJ2, dJ_dx[a], dJ_dx[b]))


@inline
def solid_response(points: Vectors, parameters: Reals) -> Response:
    """Return the force on corner 0 and its Hessian, which needs no projection, as J is linear in a corner.

    It is written out because the term that `corners.py` would derive makes a step about 80% slower.
    """
    det_Dm_inverse, mu, lam_plus_mu, K_sum1, K_sum2, K_sum3 = parameters
    edge1 = subtract(points[1], points[0])
    edge2 = subtract(points[2], points[0])
    edge3 = subtract(points[3], points[0])
    dJ_dx = scale(det_Dm_inverse, cross(subtract(edge3, edge1), subtract(edge2, edge1)))
    J = -dot(dJ_dx, edge1)
    _, dcompression_dJ, d2compression_dJ2 = _compression_term(J, mu)
    dPsi_dJ = dPsi_dJ_at(J, mu, lam_plus_mu) + dcompression_dJ
    stretch_force = add_scaled(add_scaled(scale(K_sum1, edge1), K_sum2, edge2), K_sum3, edge3)
    force = add_scaled(stretch_force, -dPsi_dJ, dJ_dx)
    return corner_response(force, K_sum1 + K_sum2 + K_sum3, lam_plus_mu + d2compression_dJ2, dJ_dx)


@inline
def _edge_changes(inverse_masses: Reals, impulses: Vectors) -> Vectors:
    """Return how Ds changes under impulses on corners 1 to 3, and their reaction on corner 0."""
    recoil = scale(inverse_masses[0], add(impulses[0], add(impulses[1], impulses[2])))
    return (
        add_scaled(recoil, inverse_masses[1], impulses[0]),
        add_scaled(recoil, inverse_masses[2], impulses[1]),
        add_scaled(recoil, inverse_masses[3], impulses[2]),
    )


@inline
def project_neo_hookean(
    points: Vectors, inverse_masses: Reals, parameters: Reals, multipliers: Reals, inverse_h2: Real
) -> Projection:
    """Project a tetrahedron for its shape, and then for its volume.

    The two constraints of Macklin and Mueller 2021 are each under a large stress at rest, so a body holds its
    shape only once they converge. Here the split is such that both parts vanish at rest. The volume's part,
    lam / 2 * (J - 1)**2 with the compression term, is a plain XPBD constraint. The remainder is a line search
    along the element's residual force. Solving the two parts as one block overshoots when the material is
    nearly incompressible.

    The ten multipliers are the forces applied so far to corners 1 to 3, and the volume's part of dPsi_dJ, so
    iterations converge to implicit Euler. An impulse here is a mass times a displacement.
    """
    det_Dm_inverse, mu, lam_plus_mu = parameters[:3]
    lam = lam_plus_mu - mu
    K = parameters[3:]
    applied_forces = multipliers[:3], multipliers[3:6], multipliers[6:9]
    volume_multiplier = multipliers[9]
    w0, w1, w2, w3 = inverse_masses
    Ds = subtract(points[1], points[0]), subtract(points[2], points[0]), subtract(points[3], points[0])

    # The shape: one Newton step along the residual, for a material with lam = 0.
    dJ_dDs = scaled_cofactors(det_Dm_inverse, Ds)
    dPsi_dJ = dPsi_dJ_at(dot(Ds[0], dJ_dDs[0]), mu, mu) + volume_multiplier
    gradient = _add_scaled_matrix(times_K(Ds, K), dPsi_dJ, dJ_dDs)
    residual = _add_scaled_matrix(gradient, ONE, applied_forces)
    dDs = _edge_changes(inverse_masses, residual)
    slope = _double_dot(residual, dDs)
    dJ = _double_dot(dJ_dDs, dDs)
    # J's own curvature has either sign. Counting it as stiffness never lets the step grow.
    twist = abs(TWO * dPsi_dJ * _double_dot(Ds, scaled_cofactors(det_Dm_inverse, dDs)))
    stiffness = _double_dot(dDs, times_K(dDs, K)) + mu * dJ * dJ + twist
    shape_step = -quotient(slope, inverse_h2 * slope + stiffness)
    Ds = _add_scaled_matrix(Ds, shape_step, dDs)
    impulses = scale(shape_step, residual[0]), scale(shape_step, residual[1]), scale(shape_step, residual[2])

    # The volume: XPBD's step, multiplied through by the stiffness, which may be zero.
    dJ_dDs = scaled_cofactors(det_Dm_inverse, Ds)
    J = dot(Ds[0], dJ_dDs[0])
    effective_inverse_mass = _double_dot(dJ_dDs, _edge_changes(inverse_masses, dJ_dDs))
    _, dcompression_dJ, d2compression_dJ2 = _compression_term(J, mu)
    volume_residual = volume_multiplier - lam * (J - ONE) - dcompression_dJ
    denominator = inverse_h2 + (lam + d2compression_dJ2) * effective_inverse_mass
    # A crushed element has almost no gradient, and a whole step along it would fling its corners. The floor
    # on the denominator keeps their moves within half of |Ds|.
    Ds_squared = _double_dot(Ds, Ds) + TINY
    floor = TWO * abs(volume_residual) * math.sqrt((w0 + w1 + w2 + w3) * effective_inverse_mass * Ds_squared)
    volume_step = volume_residual * Ds_squared / max(denominator * Ds_squared, floor)
    impulses = _add_scaled_matrix(impulses, volume_step, dJ_dDs)

    moves = (
        scale(-w0, add(impulses[0], add(impulses[1], impulses[2]))),
        scale(w1, impulses[0]),
        scale(w2, impulses[1]),
        scale(w3, impulses[2]),
    )
    force1, force2, force3 = _add_scaled_matrix(applied_forces, inverse_h2, impulses)
    forces = for_all_corners((force1, force2, force3))
    multipliers = force1 + force2 + force3 + (volume_multiplier - volume_step * inverse_h2,)

    K11, K12, K13, K22, K23, K33 = K
    K00 = K11 + K22 + K33 + TWO * (K12 + K13 + K23)
    of_shape = _THREE * (w0 * K00 + w1 * K11 + w2 * K22 + w3 * K33)
    trace = of_shape + (lam_plus_mu + d2compression_dJ2) * effective_inverse_mass
    return moves, multipliers, forces, quotient(inverse_h2, PEAK_OVER_TRACE * trace)


SOLID_POTENTIAL = Potential(
    "solid", evaluate_solid, solid_block, particles=4, cost=30, is_translation_invariant=True
)
SOLID_TERM = Term("solid", solid_response, particles=4, parameters=6, cost=4, is_translation_invariant=True)
SOLID_CONSTRAINT = ConstraintType(
    "neo_hookean",
    project_neo_hookean,
    particles=4,
    parameters=9,
    multipliers=10,
    cost=18,
    is_translation_invariant=True,
)


@dataclass(frozen=True, eq=False)
class Tets(Elements):
    """Tetrahedra, none of which is flat. `mu` and `lam` are Lame's constants, in Pa.

    Attributes:
        shares: Where tetrahedra overlap, the share of each one's volume that counts. `mu` and `lam` are
            already times that, and the surface is a kind of its own. It is None if none overlap.
    """

    mu: np.ndarray
    lam: np.ndarray
    shares: np.ndarray | None = None

    peak_over_trace = float(PEAK_OVER_TRACE)

    def _material(self, points: np.ndarray) -> NeoHookean:
        """Return the tetrahedra with their shapes at rest."""
        return NeoHookean(
            self.indices,
            rest_points=points,
            rest_indices=self.indices,
            measures=signed_volumes(points, self.indices),
            mu=self.mu,
            lam=self.lam,
        )

    def potentials(self, points: np.ndarray) -> Iterator[Potentials]:
        yield Potentials(SOLID_POTENTIAL, self.indices, self._material(points).values())

    def constraints(self, points: np.ndarray) -> Iterator[Constraints]:
        yield Constraints(SOLID_CONSTRAINT, self.indices, self._material(points).values())

    def corners(self, points: np.ndarray) -> Iterator[Corners]:
        yield self._material(points).corners(SOLID_TERM)

    def deformation(self, points: np.ndarray, positions: np.ndarray) -> Deformation:
        """Return each tetrahedron's F, which is Ds Dm_inverse."""
        Dm_transposed = np.stack(spokes(points, self.indices), axis=1)
        Ds_transposed = np.stack(spokes(positions, self.indices), axis=1)
        F = np.linalg.solve(Dm_transposed, Ds_transposed).transpose(0, 2, 1)
        volumes = np.abs(signed_volumes(points, self.indices))
        return Deformation(F, volumes if self.shares is None else self.shares * volumes)

    def stiffness(self, points: np.ndarray) -> np.ndarray:
        """Return the default's traces, V (4 mu + lam) |dN|**2, in a closed form that is four times as quick.

        dN is the gradient of a corner's shape function: its cofactor of Dm, over the determinant.
        """
        edge1, edge2, edge3 = spokes(points, self.indices)
        cofactors = [np.cross(edge2, edge3), np.cross(edge3, edge1), np.cross(edge1, edge2)]
        det_Dm = dots(edge1, cofactors[0])
        of_all_corners = [np.sum(cofactors, axis=0), *cofactors]
        squares = np.column_stack([dots(cofactor, cofactor) for cofactor in of_all_corners])
        return squares * ((4 * self.mu + self.lam) / (6 * np.abs(det_Dm)))[:, None]

    def with_soft_slivers(self, points: np.ndarray) -> Self:
        volumes = np.abs(signed_volumes(points, self.indices))
        shares = kept_shares(
            self.indices, volumes, 4 * self.mu + self.lam, self.stiffness(points).max(axis=1)
        )
        return self if (shares == 1).all() else replace(self, mu=self.mu * shares, lam=self.lam * shares)

    def surface(self, points: np.ndarray) -> Surface:
        if self.shares is not None:
            return Surface(inside=self.indices.ravel())
        boundary, _ = surface_of(Mesh(points, cells=self.indices))
        return Surface(boundary.triangles, inside=self.indices.ravel())

    def simplices(self) -> np.ndarray:
        return self.indices
