"""Elements as VBD takes them: the force on one corner of an element, and its stiffness.

Each function takes the element's points with that corner first, and returns nine numbers: the
force, then the 3 x 3 Hessian's upper triangle row by row. Hessians are never indefinite.
"""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...runtime.compiling import Function, inline, named, source_hash
from ...runtime.intrinsics import as_vectors, like
from ..vectors import ZERO, Vector, scale
from .invariance import is_translation_invariant
from .ramp import Ramp


@dataclass(frozen=True, eq=False)
class Term:
    """A kind of corner. `cost` is rough nanoseconds on one core."""

    name: str
    function: Function
    particles: int
    parameters: int
    cost: float
    is_cacheable: bool = True
    is_translation_invariant: bool = True


@dataclass(frozen=True, eq=False)
class Corners:
    """A row of particles, the corner's first, and a row of the term's parameters for each corner."""

    term: Term
    indices: np.ndarray
    values: np.ndarray
    ramp: Ramp | None = None


def stiffness_of(compliance: np.ndarray) -> np.ndarray:
    if not compliance.all():
        raise ValueError(
            "only XPBD takes infinite stiffness; this solver needs finite stiffness and no zero compliance"
        )
    return 1 / compliance


@inline
def corner_response(force: Vector, isotropic: Any, weight: Any, axis: Vector) -> Any:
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


@functools.cache
def scalar_term(function: Function, particles: int, parameters: int, is_inequality: bool, slot: int) -> Term:
    """Corner `slot` of the energy stiffness / 2 * value**2 of a constraint, by Gauss-Newton.

    Its points arrive rolled, so that the corner is first.
    """
    evaluate, split = inline(function), particles - slot
    name = f"{function.__name__}{slot}" + "_at_least" * is_inequality

    @inline
    @named(f"response_{name}_{source_hash(function)}")
    def response(points: Any, values: Any) -> Any:
        value, gradients = evaluate(points[split:] + points[:split], values[1:])
        gradient = as_vectors(values[0], gradients)[slot]
        # Padding has no stiffness and coincident points, on which a user's function may give NaN.
        if (values[0] == ZERO) | (is_inequality & (like(values[0], value) >= ZERO)):
            gradient = scale(ZERO, points[0])
        pull = -values[0] * like(values[0], value) if values[0] != ZERO else ZERO
        return corner_response(scale(pull, gradient), ZERO, values[0], gradient)

    return Term(
        name,
        response,
        particles,
        parameters + 1,
        1.5 * particles,
        is_cacheable=source_hash(function) is not None,
        is_translation_invariant=is_translation_invariant(function),
    )
