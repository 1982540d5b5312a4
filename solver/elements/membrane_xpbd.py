"""XPBD's projection of the Neo-Hookean membrane of `triangle.py`, in the symbols of `neo_hookean.py`.

The forces on corners 1 and 2 are the columns of -Ds S, for a symmetric 2 x 2 stress S. The three entries of
the stress that has been applied so far are the multipliers. They don't change when the triangle turns, so
they can be carried from one substep to the next, and they never put a torque on it.

A symmetric matrix is the tuple of its entries 11, 12 and 22, and G is Ds^T Ds.
"""

import math

import numpy as np

from ...runtime.compiling import inline
from ...runtime.kinds import Real
from ..vectors import ONE, TWO, ZERO, Vector, add, add_scaled, cross, dot, quotient, scale, subtract
from .neo_hookean import dPsi_dJ_at
from .projection import PEAK_OVER_TRACE, ConstraintType, Projection
from .tuples import Reals, Vectors

# The stress grows as 1 / J in a triangle that is crushed. The force that opens it fades below the first J.
# Below the second, the multipliers count only a part of it, or they would be a huge force once it opens.
_LEAST_J = np.float32(0.01)
_LEAST_REMEMBERED_J = np.float32(0.25)
# A rigid triangle with two pins has no unique stress, so a step takes at least this share of compliance.
_REGULARIZATION = np.float32(1e-3)
_THREE_HALVES = np.float32(1.5)


@inline
def _double_dot(A: Vector, B: Vector) -> Real:
    """Return A : B for two symmetric matrices."""
    return A[0] * B[0] + TWO * A[1] * B[1] + A[2] * B[2]


@inline
def _lyapunov_numerator(A: Reals, T: Vector) -> Vector:
    """Return the X that solves X A + A^T X = T, times 2 trace(A) det(A). A is given row by row."""
    a11, a12, a21, a22 = A
    t11, t12, t22 = T
    # This is det(A) T + adj(A)^T T adj(A).
    upper1 = t11 * a22 - t12 * a21
    lower1 = t12 * a22 - t22 * a21
    upper2 = t12 * a11 - t11 * a12
    lower2 = t22 * a11 - t12 * a12
    sandwich = a22 * upper1 - a21 * lower1, a22 * upper2 - a21 * lower2, a11 * lower2 - a12 * upper2
    return add_scaled(sandwich, a11 * a22 - a12 * a21, T)


@inline
def _stress_step(residual: Vector, W: Vector, K: Vector, area_term: Vector, alpha_tilde: Real) -> Vector:
    """Return the X that solves alpha_tilde X + X W K + K W X + (X : W) area_term = residual.

    A stress of X / h**2 changes Ds by -Ds X W, and the last three terms are what that takes off the
    true stress. Without the last it is a Lyapunov equation, and Sherman and Morrison's formula adds that.
    """
    W11, W12, W22 = W
    K11, K12, K22 = K
    trace_WK = _double_dot(W, K)
    alpha_tilde = max(alpha_tilde, _REGULARIZATION * trace_WK)
    # A is alpha_tilde / 2 + W K, over its trace, so that no product overflows.
    inverse_trace = quotient(ONE, alpha_tilde + trace_WK)
    a11 = (alpha_tilde / TWO + W11 * K11 + W12 * K12) * inverse_trace
    a12 = (W11 * K12 + W12 * K22) * inverse_trace
    a21 = (W12 * K11 + W22 * K12) * inverse_trace
    a22 = ONE - a11
    A = a11, a12, a21, a22
    factor = quotient(inverse_trace, TWO * (a11 * a22 - a12 * a21))
    for_residual = scale(factor, _lyapunov_numerator(A, residual))
    for_area = scale(factor, _lyapunov_numerator(A, area_term))
    return add_scaled(
        for_residual, -_double_dot(for_residual, W) / (ONE + _double_dot(for_area, W)), for_area
    )


@inline
def _forces_of(edge1: Vector, edge2: Vector, S: Vector) -> Vectors:
    """Return the forces that a stress puts on the three corners."""
    S11, S12, S22 = S
    gradient1 = add_scaled(scale(S11, edge1), S12, edge2)
    gradient2 = add_scaled(scale(S12, edge1), S22, edge2)
    return add(gradient1, gradient2), scale(-ONE, gradient1), scale(-ONE, gradient2)


@inline
def project_membrane(
    points: Vectors, inverse_masses: Reals, parameters: Reals, applied: Reals, inverse_h2: Real
) -> Projection:
    """Take one Newton step for the stress that a triangle has yet to apply.

    The first six parameters are those of a membrane with mu = 1. The last is the compliance 1 / mu, by which
    every equation is multiplied through, so that it may be zero.
    """
    det_Dm_inverse, mu, lam_plus_mu, K11, K12, K22, compliance = parameters
    K = K11, K12, K22
    w0, w1, w2 = inverse_masses
    W = w0 + w1, w0, w0 + w2  # It takes forces on the two edges to their accelerations.

    edge1 = subtract(points[1], points[0])
    edge2 = subtract(points[2], points[0])
    normal = cross(edge1, edge2)
    J = det_Dm_inverse * math.sqrt(dot(normal, normal))
    G = dot(edge1, edge1), dot(edge1, edge2), dot(edge2, edge2)
    J2_G_inverse = scale(det_Dm_inverse * det_Dm_inverse, (G[2], -G[1], G[0]))
    dPsi_dJ = dPsi_dJ_at(J, mu, lam_plus_mu)
    true_stress = add_scaled(K, dPsi_dJ / max(J, _LEAST_J), J2_G_inverse)
    residual = add_scaled(true_stress, -compliance, applied)

    # The moduli at rest would let a step overshoot. A squeezed triangle is stiffer in shear, and a swollen
    # one in area.
    shear_stiffening = ONE + max(-dPsi_dJ - mu, ZERO) * det_Dm_inverse  # The last is 1 / (2 mu).
    lam = lam_plus_mu - mu + _THREE_HALVES * lam_plus_mu * min(max(J - ONE, ZERO), ONE)
    alpha_tilde = compliance * inverse_h2
    step = _stress_step(residual, W, scale(shear_stiffening, K), scale(lam, J2_G_inverse), alpha_tilde)

    impulses = _forces_of(edge1, edge2, step)
    moves = scale(w0, impulses[0]), scale(w1, impulses[1]), scale(w2, impulses[2])
    stress = add_scaled(applied, inverse_h2 * min(J * (ONE / _LEAST_REMEMBERED_J), ONE), step)

    trace = TWO * _double_dot(W, K) + lam_plus_mu * _double_dot(W, J2_G_inverse)
    return moves, stress, _forces_of(edge1, edge2, stress), quotient(alpha_tilde, PEAK_OVER_TRACE * trace)


MEMBRANE_CONSTRAINT = ConstraintType(
    "membrane",
    project_membrane,
    particles=3,
    parameters=7,
    multipliers=3,
    cost=9,
    is_translation_invariant=True,
)
