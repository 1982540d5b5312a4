"""XPBD constraints, written once for both devices.

A scalar one is just its value and its gradients. It takes its particles'
positions and its own parameters, as tuples.
"""

import math
from typing import Any

import numpy as np

from ..arrays.compiling import inline
from .angles import angle
from .energies import pressure
from .projection import ConstraintType, fused, scalar_constraint
from .vectors import ONE, TWO, ZERO, add, add_scaled, cross, dot, quotient, scale, subtract

# A triangle lower than a thousandth of a percent of its hinge has no normal worth trusting.
FLAT = np.float32(1e-10)


def stretch(points: Any, parameters: Any) -> Any:
    """The distance between two points, less the rest length."""
    span = subtract(points[1], points[0])
    length = math.sqrt(dot(span, span))
    direction = scale(quotient(ONE, length), span)
    return length - parameters[0], (scale(-ONE, direction), direction)


def dihedral(points: Any, parameters: Any) -> Any:
    """How far a hinge has folded from its rest angle, whose cosine and sine are the parameters.

    With both zero, the hinge is free.
    """
    edge, left, right = (
        subtract(points[1], points[0]),
        subtract(points[2], points[0]),
        subtract(points[3], points[0]),
    )
    left_normal, right_normal = cross(edge, left), cross(right, edge)
    edge2, left2, right2 = dot(edge, edge), dot(left_normal, left_normal), dot(right_normal, right_normal)
    length = math.sqrt(edge2)

    # Turning back by the rest angle before measuring keeps the result within half a turn.
    sine, cosine = length * dot(left_normal, right), dot(left_normal, right_normal)
    rest_cosine, rest_sine = parameters
    value = angle(sine * rest_cosine - cosine * rest_sine, cosine * rest_cosine + sine * rest_sine)

    least = FLAT * edge2 * edge2
    weight = length if (left2 > least) & (right2 > least) else ZERO
    left_gradient = scale(quotient(weight, left2), left_normal)
    right_gradient = scale(quotient(weight, right2), right_normal)
    # The edge's ends carry the tips' reactions by the lever rule.
    lever = -quotient(ONE, edge2)
    end = add_scaled(scale(lever * dot(left, edge), left_gradient), lever * dot(right, edge), right_gradient)
    start = scale(-ONE, add(end, add(left_gradient, right_gradient)))
    return value, (start, end, left_gradient, right_gradient)


@inline
def _form_times(form: Any, edges: Any) -> Any:
    (a, b, c, d, e, f), (first, second, third) = form, edges
    return (
        add_scaled(add_scaled(scale(a, first), b, second), c, third),
        add_scaled(add_scaled(scale(b, first), d, second), e, third),
        add_scaled(add_scaled(scale(c, first), e, second), f, third),
    )


@inline
def _moves(weights: Any, forces: Any) -> Any:
    """How the three edges change under forces on corners 1 to 3, and their reaction on corner 0."""
    back = scale(weights[0], add(forces[0], add(forces[1], forces[2])))
    return (
        add_scaled(back, weights[1], forces[0]),
        add_scaled(back, weights[2], forces[1]),
        add_scaled(back, weights[3], forces[2]),
    )


@inline
def _dots(a: Any, b: Any) -> Any:
    return dot(a[0], b[0]) + dot(a[1], b[1]) + dot(a[2], b[2])


@inline
def _plus_scaled(a: Any, factor: Any, b: Any) -> Any:
    return add_scaled(a[0], factor, b[0]), add_scaled(a[1], factor, b[1]), add_scaled(a[2], factor, b[2])


@inline
def _cofactors(factor: Any, edges: Any) -> Any:
    """The gradient of the edges' determinant, times `factor`."""
    return (
        scale(factor, cross(edges[1], edges[2])),
        scale(factor, cross(edges[2], edges[0])),
        scale(factor, cross(edges[0], edges[1])),
    )


@inline
def project_neo_hookean(points: Any, weights: Any, values: Any, multipliers: Any, softness: Any) -> Any:
    """The energy of `energies`, as a projection for shape and then one for volume.

    Macklin and Mueller's two constraints are each under a large stress at rest, so a body holds
    its shape only once they converge. Here the split is such that both parts vanish at rest:
    lambda / 2 * (J - 1)**2 is a plain XPBD constraint, and the remainder is a line search along
    the force that the element still owes. The multipliers are the forces applied so far and the
    volume's pressure, so iterations converge to implicit Euler. Solving the two parts as one
    block overshoots when the material is nearly incompressible.
    """
    per_volume, shear, lame, form = values[0], values[1], values[2] - values[1], values[3:]
    applied, held = (multipliers[:3], multipliers[3:6], multipliers[6:9]), multipliers[9]
    edges = subtract(points[1], points[0]), subtract(points[2], points[0]), subtract(points[3], points[0])

    slope = _cofactors(per_volume, edges)
    push = pressure(dot(edges[0], slope[0]), shear, shear) + held
    owed = _plus_scaled(_plus_scaled(_form_times(form, edges), push, slope), ONE, applied)
    move = _moves(weights, owed)
    work, swelling = _dots(owed, move), _dots(slope, move)
    # J's own curvature has either sign. Counting it as stiffness never lets the step grow.
    twist = abs(TWO * push * _dots(edges, _cofactors(per_volume, move)))
    stiffness = _dots(move, _form_times(form, move)) + shear * swelling * swelling + twist
    step = -quotient(work, softness * work + stiffness)
    edges, shift = (
        _plus_scaled(edges, step, move),
        (scale(step, owed[0]), scale(step, owed[1]), scale(step, owed[2])),
    )

    slope = _cofactors(per_volume, edges)
    mobility = _dots(slope, _moves(weights, slope))
    step = (held - lame * (dot(edges[0], slope[0]) - ONE)) / (softness + lame * mobility)
    shift = _plus_scaled(shift, step, slope)

    moved = (
        add_scaled(points[0], -weights[0], add(shift[0], add(shift[1], shift[2]))),
        add_scaled(points[1], weights[1], shift[0]),
        add_scaled(points[2], weights[2], shift[1]),
        add_scaled(points[3], weights[3], shift[2]),
    )
    applied = _plus_scaled(applied, softness, shift)
    return moved, applied[0] + applied[1] + applied[2] + (held - step * softness,)


distance = scalar_constraint(stretch, particles=2, parameters=1)
# Stretching is the stiffer of the two, so it has the last word.
hinge = fused("hinge", scalar_constraint(dihedral, particles=4, parameters=2), distance)
neo_hookean = ConstraintType("neo_hookean", project_neo_hookean, 4, 9, 10, cost=18, built_in=True)
