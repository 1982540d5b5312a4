"""The compiled forms of a plate, for the three solvers. `plate.py` has the layout of its points and folds.

A plate's *modes* are the three components of its curvature, times the root of its area. Each is a weighted
sum of the folds, and the energy is the sum of their squares over twice the compliance.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from ...runtime.compiling import Function, inline, named, source_hash
from ...runtime.intrinsics import like, unrolled
from ...runtime.kinds import Real
from ..vectors import ONE, TWO, ZERO, Vector, add, add_scaled, dot, quotient, scale
from .corners import Response, Term, added, corner_response
from .hinge import dihedral
from .potential import Block, Curvature, Evaluation, Potential, block_sum, outer
from .projection import ConstraintType, Projection
from .tuples import Reals, Vectors

Fold = tuple[Real, Vectors]
"""The angle by which a hinge has folded from rest, and its gradients for the hinge's four points."""

Folds = tuple[Fold, ...]

# Pins and free sides make a rigid plate's equations singular, so at least this share of their trace is added.
# That shortens a step a little, and doesn't change where the steps lead.
_DAMPING = np.float32(1e-4)


@inline
def _fold(start: Vector, end: Vector, left: Vector, right: Vector, rest_angle: Real) -> Fold:
    """Return a hinge's `Fold`, within half a turn of its rest angle."""
    angle, gradients = dihedral((start, end, left, right), (ONE, ZERO))
    fold = angle - rest_angle
    half_turn = like(fold, math.pi)
    fold = fold - TWO * half_turn if fold > half_turn else fold
    fold = fold + TWO * half_turn if fold < -half_turn else fold
    return fold, gradients


@inline
def _narrow_folds(points: Vectors, rest: Reals) -> Folds:
    """Return the folds at a triangle's own sides."""
    a, b, c, tip0, tip1, tip2 = points
    return _fold(b, c, a, tip0, rest[0]), _fold(c, a, b, tip1, rest[1]), _fold(a, b, c, tip2, rest[2])


@inline
def _wide_folds(points: Vectors, rest: Reals) -> Folds:
    """Return the folds at a triangle's own sides, and at the other sides of its neighbors."""
    a, b, c, tip0, tip1, tip2 = points[:6]
    return _narrow_folds(points[:6], rest[:3]) + (  # noqa: RUF005
        _fold(b, tip0, c, points[6], rest[3]),
        _fold(c, tip1, a, points[7], rest[4]),
        _fold(a, tip2, b, points[8], rest[5]),
        _fold(tip0, c, b, points[9], rest[6]),
        _fold(tip1, a, c, points[10], rest[7]),
        _fold(tip2, b, a, points[11], rest[8]),
    )


@inline
def _weighted(weight: Real, fold: Fold) -> Fold:
    angle, (start, end, left, right) = fold
    gradients = scale(weight, start), scale(weight, end), scale(weight, left), scale(weight, right)
    return weight * angle, gradients


@inline
def _sum_of_three(a: Vector, b: Vector, c: Vector) -> Vector:
    return add(add(a, b), c)


@inline
def _narrow_mode(folds: Folds, weights: Reals) -> tuple[Real, Vectors]:
    """Return a weighted sum of three folds, and its gradients for the six points."""
    angle0, (b0, c0, a0, tip0) = _weighted(weights[0], folds[0])
    angle1, (c1, a1, b1, tip1) = _weighted(weights[1], folds[1])
    angle2, (a2, b2, c2, tip2) = _weighted(weights[2], folds[2])
    corners = _sum_of_three(a0, a1, a2), _sum_of_three(b0, b1, b2), _sum_of_three(c0, c1, c2)
    return angle0 + angle1 + angle2, corners + (tip0, tip1, tip2)  # noqa: RUF005


@inline
def _beyond_side(at_start: Fold, at_end: Fold) -> tuple[Real, Vectors]:
    """Return the sum of a neighbor's outer folds, and its gradients for the side's ends, tip and wings."""
    angle1, (start1, tip1, end1, wing1) = at_start
    angle2, (tip2, end2, start2, wing2) = at_end
    return angle1 + angle2, (add(start1, start2), add(end1, end2), add(tip1, tip2), wing1, wing2)


@inline
def _wide_mode(folds: Folds, weights: Reals) -> tuple[Real, Vectors]:
    """Return a weighted sum of nine folds, and its gradients for the twelve points."""
    own, (a, b, c, tip0, tip1, tip2) = _narrow_mode(folds[:3], weights[:3])
    angle0, beyond0 = _beyond_side(_weighted(weights[3], folds[3]), _weighted(weights[6], folds[6]))
    angle1, beyond1 = _beyond_side(_weighted(weights[4], folds[4]), _weighted(weights[7], folds[7]))
    angle2, beyond2 = _beyond_side(_weighted(weights[5], folds[5]), _weighted(weights[8], folds[8]))
    b0, c0, more_tip0, start_wing0, end_wing0 = beyond0
    c1, a1, more_tip1, start_wing1, end_wing1 = beyond1
    a2, b2, more_tip2, start_wing2, end_wing2 = beyond2
    corners = _sum_of_three(a, a1, a2), _sum_of_three(b, b0, b2), _sum_of_three(c, c0, c1)
    tips = add(tip0, more_tip0), add(tip1, more_tip1), add(tip2, more_tip2)
    wings = start_wing0, start_wing1, start_wing2, end_wing0, end_wing1, end_wing2
    return own + angle0 + angle1 + angle2, corners + tips + wings


class Layout(NamedTuple):
    """One of the two sizes of stencil.

    Attributes:
        folds: `folds(points, rest_angles)` returns the `Folds`.
        mode: `mode(folds, weights)` returns their weighted sum, and its gradient for each point.
    """

    name: str
    num_points: int
    num_folds: int
    folds: Function
    mode: Function


NARROW = Layout("narrow_plate", 6, 3, _narrow_folds, _narrow_mode)
WIDE = Layout("wide_plate", 12, 9, _wide_folds, _wide_mode)


@functools.cache
def _modes_function(layout: Layout) -> Function:
    """Return the function that evaluates a plate's three modes."""
    folds_of = layout.folds
    mode_of = layout.mode
    num_points = layout.num_points
    rest_end, first_end, second_end = (k * layout.num_folds for k in (1, 2, 3))

    @inline
    @named(f"modes_of_{layout.name}_{source_hash(mode_of)}")
    def modes(points: Vectors, parameters: Reals) -> tuple[Vector, tuple[Vectors, ...]]:
        """Return the modes and each one's gradients, from the rest angles and then each mode's weights."""
        folds = folds_of(points, parameters[:rest_end])
        C0, gradients0 = mode_of(folds, parameters[rest_end:first_end])
        C1, gradients1 = mode_of(folds, parameters[first_end:second_end])
        C2, gradients2 = mode_of(folds, parameters[second_end:])
        return (C0, C1, C2), unrolled(num_points, _of_point, (gradients0, gradients1, gradients2))

    return modes


# `unrolled` calls each of these for point k. `dC_dx[k]` holds the three modes' gradients for that point.


@inline
def _of_point(k: int, first: Vectors, second: Vectors, third: Vectors) -> Vectors:
    return first[k], second[k], third[k]


@inline
def _combined(k: int, dC_dx: tuple[Vectors, ...], factors: Vector) -> Vector:
    first, second, third = dC_dx[k]
    return add_scaled(add_scaled(scale(factors[0], first), factors[1], second), factors[2], third)


@inline
def _move(k: int, dC_dx: tuple[Vectors, ...], inverse_masses: Reals, delta_lambda: Vector) -> Vector:
    return scale(inverse_masses[k], _combined(k, dC_dx, delta_lambda))


@inline
def _inverse_mass_matrix(
    k: int, dC_dx: tuple[Vectors, ...], inverse_masses: Reals, splits: Reals
) -> tuple[Vector, Vector]:
    """Return a point's share of dC/dx M^-1 dC/dx^T: its diagonal, and its entries 01, 02 and 12."""
    first, second, third = dC_dx[k]
    weight = inverse_masses[k] * splits[k]
    diagonal = dot(first, first), dot(second, second), dot(third, third)
    off_diagonal = dot(first, second), dot(first, third), dot(second, third)
    return scale(weight, diagonal), scale(weight, off_diagonal)


@inline
def _matrix_sum(a: Vectors, b: Vectors) -> Vectors:
    return add(a[0], b[0]), add(a[1], b[1])


@inline
def _total_of_six(matrices: tuple[Vectors, ...]) -> Vectors:
    """Return the sum of six matrices. A loop might not be unrolled, and then no lanes would vectorize."""
    a, b, c, d, e, f = matrices
    return _matrix_sum(_matrix_sum(_matrix_sum(a, b), _matrix_sum(c, d)), _matrix_sum(e, f))


@inline
def _total_of_twelve(matrices: tuple[Vectors, ...]) -> Vectors:
    return _matrix_sum(_total_of_six(matrices[:6]), _total_of_six(matrices[6:]))


@inline
def _solved(diagonal: Vector, off_diagonal: Vector, shift: Real, b: Vector) -> Vector:
    """Return x in (A + shift * I) x = b by elimination, for a semi-definite A. With no A or shift it is 0."""
    a01, a02, a12 = off_diagonal
    inverse0 = quotient(ONE, diagonal[0] + shift)
    l10 = a01 * inverse0
    l20 = a02 * inverse0
    inverse1 = quotient(ONE, diagonal[1] + shift - l10 * a01)
    reduced12 = a12 - l10 * a02
    l21 = reduced12 * inverse1
    inverse2 = quotient(ONE, diagonal[2] + shift - l20 * a02 - l21 * reduced12)
    y1 = b[1] - l10 * b[0]
    x2 = (b[2] - l20 * b[0] - l21 * y1) * inverse2
    x1 = y1 * inverse1 - l21 * x2
    return b[0] * inverse0 - l10 * x1 - l20 * x2, x1, x2


@inline
def _largest_eigenvalue_bound(diagonal: Vector, off_diagonal: Vector, trace: Real) -> Real:
    """Return the Frobenius norm. Scaling by the trace keeps its squares within float32."""
    inverse_trace = quotient(ONE, trace)
    diagonal = scale(inverse_trace, diagonal)
    off_diagonal = scale(inverse_trace, off_diagonal)
    return trace * math.sqrt(dot(diagonal, diagonal) + TWO * dot(off_diagonal, off_diagonal))


@functools.cache
def plate_constraint(layout: Layout) -> ConstraintType:
    """Return the constraint type that solves a plate's three modes together.

    Its parameters are the compliance, each point's mass split, the rest angles, and each mode's weights.
    """
    modes = _modes_function(layout)
    num_points = layout.num_points
    splits_end = 1 + num_points
    total_of = _total_of_six if layout is NARROW else _total_of_twelve

    @inline
    @named(f"project_{layout.name}_{source_hash(modes)}")
    def project(
        points: Vectors, inverse_masses: Reals, parameters: Reals, multipliers: Reals, inverse_h2: Real
    ) -> Projection:
        """Return the `Projection` of one plate."""
        compliance = parameters[0]
        splits = parameters[1:splits_end]
        C, dC_dx = modes(points, parameters[splits_end:])
        diagonal, off_diagonal = total_of(
            unrolled(num_points, _inverse_mass_matrix, (dC_dx, inverse_masses, splits))
        )
        trace = diagonal[0] + diagonal[1] + diagonal[2]
        alpha_tilde = compliance * inverse_h2
        residual = add_scaled(scale(-ONE, C), -compliance, multipliers)
        delta_lambda = _solved(diagonal, off_diagonal, max(alpha_tilde, _DAMPING * trace), residual)
        moments = add_scaled(multipliers, inverse_h2, delta_lambda)
        moves = unrolled(num_points, _move, (dC_dx, inverse_masses, delta_lambda))
        forces = unrolled(num_points, _combined, (dC_dx, moments))
        largest = _largest_eigenvalue_bound(diagonal, off_diagonal, trace)
        return moves, moments, forces, like(inverse_h2, quotient(alpha_tilde, largest))

    return ConstraintType(
        layout.name,
        project,
        particles=num_points,
        parameters=splits_end + 4 * layout.num_folds,
        multipliers=3,
        cost=8.0 * layout.num_folds,
        is_translation_invariant=True,
        may_repeat_particles=True,
    )


@inline
def _plate_block(curvature: Curvature, a: int, b: int) -> Block:
    """Return a block of the Hessian, leaving out the second derivatives of the folds."""
    stiffness, dC_dx = curvature
    left = dC_dx[a]
    right = dC_dx[b]
    first_two = block_sum(outer(stiffness, left[0], right[0]), outer(stiffness, left[1], right[1]))
    return block_sum(first_two, outer(stiffness, left[2], right[2]))


@functools.cache
def plate_potential(layout: Layout) -> Potential:
    """Return a plate's potential, whose parameters are the rigidity, the rest angles and the weights."""
    modes = _modes_function(layout)
    num_points = layout.num_points

    @inline
    @named(f"evaluate_{layout.name}_{source_hash(modes)}")
    def evaluate(points: Vectors, parameters: Reals, is_exact: bool) -> Evaluation:
        """Return the `Evaluation` of one plate."""
        stiffness = parameters[0]
        C, dC_dx = modes(points, parameters[1:])
        gradients = unrolled(num_points, _combined, (dC_dx, scale(stiffness, C)))
        return stiffness * dot(C, C) / TWO, gradients, (stiffness, dC_dx)

    return Potential(
        layout.name,
        evaluate,
        _plate_block,
        num_points,
        cost=3.0 * num_points**2,
        is_translation_invariant=True,
    )


@inline
def _mode_response(stiffness: Real, split: Real, C: Real, gradient: Vector) -> Response:
    return corner_response(scale(-stiffness * C, gradient), ZERO, stiffness * split, gradient)


@functools.cache
def plate_term(layout: Layout, slot: int) -> Term:
    """Return the term for point number `slot`, which comes first in its rows and the others after in turn.

    Its parameters are the rigidity, the point's mass split, the rest angles and each mode's weights.
    """
    modes = _modes_function(layout)
    first_point = layout.num_points - slot  # Where rolling has put the plate's point 0.
    name = f"{layout.name}{slot}"

    @inline
    @named(f"response_{name}_{source_hash(modes)}")
    def response(rolled: Vectors, parameters: Reals) -> Response:
        """Return the force on the point, and its Gauss-Newton Hessian."""
        stiffness, split = parameters[:2]
        C, dC_dx = modes(rolled[first_point:] + rolled[:first_point], parameters[2:])
        first, second, third = dC_dx[slot]
        total = _mode_response(stiffness, split, C[0], first)
        total = added(total, _mode_response(stiffness, split, C[1], second))
        return added(total, _mode_response(stiffness, split, C[2], third))

    num_parameters = 2 + 4 * layout.num_folds
    cost = 3.0 * layout.num_folds
    return Term(name, response, layout.num_points, num_parameters, cost, is_translation_invariant=True)


@functools.cache
def outermost_term(layout: Layout) -> Term:
    """Return the term for the last point, which is in only one fold and so can be given only one mode.

    Its rows and its parameters are like those of `plate_term`.
    """
    folds_of = layout.folds
    mode_of = layout.mode
    weights_start = 2 + layout.num_folds
    name = f"{layout.name}_outermost"

    @inline
    @named(f"response_{name}_{source_hash(mode_of)}")
    def response(rolled: Vectors, parameters: Reals) -> Response:
        """Return the force on the point, and its Gauss-Newton Hessian."""
        stiffness, split = parameters[:2]
        folds = folds_of(rolled[1:] + rolled[:1], parameters[2:weights_start])
        C, gradients = mode_of(folds, parameters[weights_start:])
        return _mode_response(stiffness, split, C, gradients[-1])

    num_parameters = 2 + 2 * layout.num_folds
    cost = 2.5 * layout.num_folds
    return Term(name, response, layout.num_points, num_parameters, cost, is_translation_invariant=True)
