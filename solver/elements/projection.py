"""Elements as XPBD takes them: constraints, and their update for any number of particles.

Macklin, Mueller and Chentanez 2016, "XPBD: Position-Based Simulation of Compliant Constrained Dynamics":
the multiplier's step is Eq. 18, and the move is Eq. 17. Their alpha tilde is compliance * `inverse_h2`.
"""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...runtime.compiling import Function, inline, named, source_hash
from ...runtime.intrinsics import as_vectors, like, unrolled
from ..vectors import add, dot, quotient, scale
from .invariance import is_translation_invariant
from .ramp import Ramp


@dataclass(frozen=True, eq=False)
class ConstraintType:
    """A kind of constraint.

    Attributes:
        project: `project(points, weights, parameters, multipliers, inverse_h2)` returns the points'
            moves, and the new multipliers. `weights` are inverse masses, and `inverse_h2` is 1 / h**2.
        particles, parameters, multipliers: The lengths of those tuples.
        cost: Rough nanoseconds a projection on one core.
        is_cacheable: Whether all its code is ours, and so may be cached on disk.
        is_translation_invariant: Whether it depends only on where its points are relative to each other.
            It may then be given them from a nearby origin, which keeps more digits in float32.
    """

    name: str
    project: Function
    particles: int
    parameters: int
    multipliers: int
    cost: float
    is_cacheable: bool = True
    is_translation_invariant: bool = True


@dataclass(frozen=True, eq=False)
class Constraints:
    """A row of particles, padded with -1, and a row of the type's parameters for each constraint."""

    kind: ConstraintType
    indices: np.ndarray
    values: np.ndarray
    ramp: Ramp | None = None


@inline
def _move(k: int, weights: Any, gradients: Any, step: Any) -> Any:
    return scale(weights[k] * step, gradients[k])


@inline
def _sum(k: int, first: Any, second: Any) -> Any:
    return add(first[k], second[k])


@inline
def _mobility(k: int, weights: Any, gradients: Any) -> Any:
    return weights[k] * dot(gradients[k], gradients[k])


@functools.cache
def scalar_constraint(
    function: Function, particles: int, parameters: int, is_inequality: bool
) -> ConstraintType:
    """Make a constraint type of `function(points, parameters) -> (value, gradients)`.

    The type's own first parameter is the compliance; the function gets those after it. An inequality
    only keeps the value from being negative.
    """
    evaluate, name = inline(function), function.__name__ + "_at_least" * is_inequality

    @inline
    @named(f"project_{name}_{source_hash(function)}")
    def project(points: Any, weights: Any, values: Any, multipliers: Any, inverse_h2: Any) -> Any:
        value, given = evaluate(points, values[1:])
        gradients = as_vectors(inverse_h2, given)
        total = compliance = values[0] * inverse_h2
        for mobility in unrolled(particles, _mobility, (weights, gradients)):
            total += mobility
        step = like(inverse_h2, quotient(-like(inverse_h2, value) - compliance * multipliers[0], total))
        if is_inequality:
            step = max(step, -multipliers[0])
        return unrolled(particles, _move, (weights, gradients, step)), (multipliers[0] + step,)

    return ConstraintType(
        name,
        project,
        particles,
        parameters + 1,
        1,
        2.0 * particles,
        is_cacheable=source_hash(function) is not None,
        is_translation_invariant=is_translation_invariant(function),
    )


def fused(name: str, first: ConstraintType, second: ConstraintType) -> ConstraintType:
    """`first`, and then `second` on its leading particles, with the parameters of both in that order.

    The two share one gather, one scatter and one set of colors, which cost more than the math.
    """
    project_first, project_second = first.project, second.project
    shared, num_values, num_multipliers = second.particles, first.parameters, first.multipliers

    @inline
    @named(f"project_{name}_{source_hash(project_first)}")
    def project(points: Any, weights: Any, values: Any, multipliers: Any, inverse_h2: Any) -> Any:
        moves, early = project_first(
            points, weights, values[:num_values], multipliers[:num_multipliers], inverse_h2
        )
        moved = unrolled(shared, _sum, (points, moves))
        more, late = project_second(
            moved, weights[:shared], values[num_values:], multipliers[num_multipliers:], inverse_h2
        )
        return unrolled(shared, _sum, (moves, more)) + moves[shared:], early + late

    sizes = first.particles, first.parameters + second.parameters, first.multipliers + second.multipliers
    return ConstraintType(
        name,
        project,
        *sizes,
        first.cost + second.cost / 3,
        first.is_cacheable and second.is_cacheable,
        first.is_translation_invariant and second.is_translation_invariant,
    )
