"""Elastic energies, as VBD needs them: the force on one corner of an element, and its stiffness.

Each function takes the element's points with that corner first, and returns nine numbers: the
force, then the 3 x 3 Hessian's upper triangle row by row. Hessians are never indefinite.

Membranes and solids are stable Neo-Hookean. With J the ratio of area or volume to that at rest,

    energy density = mu / 2 * (|F|**2 - dimension) - mu * (J - 1) + (lambda + mu) / 2 * (J - 1)**2,

which is at rest at F = I, has Lame's constants there, and is smooth through inversion. Its first
term is a quadratic form in the edges from the first corner, so no F is ever built. The
parameters are 1 / (the determinant of those edges at rest), then mu and lambda + mu times the
element's size, then the entries of that form which the caller needs.
"""

import functools
import math
from dataclasses import dataclass
from typing import Any

from ..arrays.compiling import Function, inline, named, source_hash
from ..arrays.intrinsics import as_vectors, like
from .vectors import ONE, ZERO, Vector, add_scaled, cross, dot, quotient, scale, subtract


@dataclass(frozen=True, eq=False)
class Term:
    """A kind of corner. `cost` is rough nanoseconds on one core; `built_in` code may be cached."""

    name: str
    function: Function
    particles: int
    parameters: int
    cost: float
    built_in: bool = True


@inline
def _response(force: Vector, isotropic: Any, weight: Any, axis: Vector) -> Any:
    """The nine numbers for a Hessian of isotropic * I + weight * axis axis^T."""
    x, y, z = scale(weight, axis)
    xx, yy, zz = x * axis[0] + isotropic, y * axis[1] + isotropic, z * axis[2] + isotropic
    return force[0], force[1], force[2], xx, x * axis[1], x * axis[2], yy, y * axis[2], zz


@inline
def added(a: Any, b: Any) -> Any:
    return (
        a[0] + b[0],
        a[1] + b[1],
        a[2] + b[2],
        a[3] + b[3],
        a[4] + b[4],
        a[5] + b[5],
        a[6] + b[6],
        a[7] + b[7],
        a[8] + b[8],
    )


@inline
def pressure(ratio: Any, shear: Any, bulk: Any) -> Any:
    """The derivative of an element's energy by J."""
    return bulk * (ratio - ONE) - shear


@inline
def spring_response(points: Any, parameters: Any) -> Any:
    stiffness, rest = parameters
    span = subtract(points[1], points[0])
    inverse = quotient(ONE, math.sqrt(dot(span, span)))
    tension = stiffness * (ONE - rest * inverse)
    across = tension if tension > ZERO else ZERO  # A compressed spring would buckle.
    return _response(scale(tension, span), across, stiffness - across, scale(inverse, span))


@inline
def membrane_response(points: Any, parameters: Any) -> Any:
    per_area, shear, bulk, first_weight, second_weight = parameters
    first, second = subtract(points[1], points[0]), subtract(points[2], points[0])
    opposite, normal = scale(per_area, subtract(second, first)), scale(per_area, cross(first, second))
    ratio = math.sqrt(dot(normal, normal))
    inverse = quotient(ONE, ratio)
    normal = scale(inverse, normal)
    slope, push = cross(normal, opposite), pressure(ratio, shear, bulk)
    force = add_scaled(add_scaled(scale(first_weight, first), second_weight, second), -push, slope)

    isotropic, bulging = first_weight + second_weight, push * inverse * dot(opposite, opposite)
    out_of_plane = _response(
        (ZERO, ZERO, ZERO), ZERO, bulging if bulging > -isotropic else -isotropic, normal
    )
    return added(_response(force, isotropic, bulk, slope), out_of_plane)


@inline
def solid_response(points: Any, parameters: Any) -> Any:
    per_volume, shear, bulk, weight1, weight2, weight3 = parameters
    first, second, third = (
        subtract(points[1], points[0]),
        subtract(points[2], points[0]),
        subtract(points[3], points[0]),
    )
    slope = scale(per_volume, cross(subtract(third, first), subtract(second, first)))
    pull = add_scaled(add_scaled(scale(weight1, first), weight2, second), weight3, third)
    force = add_scaled(pull, -pressure(-dot(slope, first), shear, bulk), slope)
    return _response(force, weight1 + weight2 + weight3, bulk, slope)


spring = Term("spring", spring_response, 2, 2, cost=2)
membrane = Term("membrane", membrane_response, 3, 5, cost=4)
solid = Term("solid", solid_response, 4, 6, cost=4)


@functools.cache
def scalar_term(function: Function, particles: int, parameters: int, slot: int) -> Term:
    """Corner `slot` of the energy stiffness / 2 * value**2 of a constraint, by Gauss-Newton.

    Its points arrive rolled, so that the corner is first.
    """
    evaluate, name, split = inline(function), f"{function.__name__}{slot}", particles - slot

    @inline
    @named(f"response_{name}_{source_hash(function)}")
    def response(points: Any, values: Any) -> Any:
        value, gradients = evaluate(points[split:] + points[:split], values[1:])
        gradient = as_vectors(values[0], gradients)[slot]
        # Padding has no stiffness and coincident points, on which a user's function may give NaN.
        if values[0] == ZERO:
            gradient = scale(ZERO, points[0])
        pull = -values[0] * like(values[0], value) if values[0] != ZERO else ZERO
        return _response(scale(pull, gradient), ZERO, values[0], gradient)

    return Term(name, response, particles, parameters + 1, 1.5 * particles, source_hash(function) is not None)
