"""Elements as XPBD takes them: constraints, and their update for any number of particles.

Macklin, Mueller and Chentanez 2016, "XPBD: Position-Based Simulation of Compliant Constrained Dynamics":
the multiplier's step is Eq. 18, and the move is Eq. 17. Their alpha tilde is compliance * `inverse_h2`.
"""

import functools
from dataclasses import KW_ONLY, dataclass

import numpy as np

from ...runtime.compiling import Function, inline, named, source_hash
from ...runtime.intrinsics import as_vectors, like, unrolled
from ...runtime.kinds import Real
from ..vectors import Vector, add, dot, quotient, scale
from .invariance import is_translation_invariant
from .ramp import Ramp
from .tuples import Reals, Vectors

Projection = tuple[Vectors, Reals]
"""How far a constraint moves each of its points, and its new multipliers."""


@dataclass(frozen=True, eq=False)
class ConstraintType:
    """A kind of constraint.

    Attributes:
        project: `project(points, inverse_masses, parameters, multipliers, inverse_h2)` returns a
            `Projection`. `inverse_h2` is 1 / h**2, for a substep of h seconds.
        particles, parameters, multipliers: The lengths of those tuples.
        cost: Rough nanoseconds a projection on one core.
        is_translation_invariant: Whether it depends only on where its points are relative to each other.
            It may then be given them from a nearby origin, which keeps more digits in float32.
        is_cacheable: Whether all its code is ours, and so may be cached on disk.
    """

    name: str
    project: Function
    particles: int
    parameters: int
    multipliers: int
    cost: float
    _: KW_ONLY
    is_translation_invariant: bool
    is_cacheable: bool = True


@dataclass(frozen=True, eq=False)
class Constraints:
    """Constraints of one kind.

    Attributes:
        indices: A row of particles for each constraint, padded with -1.
        values: A row of the kind's parameters for each constraint.
        ramp: How the values change with time, if they do.
    """

    kind: ConstraintType
    indices: np.ndarray
    values: np.ndarray
    ramp: Ramp | None = None


@inline
def _move_of_point(k: int, inverse_masses: Reals, dC_dx: Vectors, delta_lambda: Real) -> Vector:
    return scale(inverse_masses[k] * delta_lambda, dC_dx[k])


@inline
def _vector_sum(k: int, first: Vectors, second: Vectors) -> Vector:
    return add(first[k], second[k])


@inline
def _effective_inverse_mass(k: int, inverse_masses: Reals, dC_dx: Vectors) -> Real:
    return inverse_masses[k] * dot(dC_dx[k], dC_dx[k])


@functools.cache
def scalar_constraint(
    function: Function, particles: int, parameters: int, is_inequality: bool
) -> ConstraintType:
    """Return the constraint type C = 0, where `function(points, parameters)` gives C and dC/dx.

    The type's own first parameter is the compliance; the function gets the `parameters` after it. An
    inequality only keeps C from being negative.
    """
    constraint = inline(function)
    name = f"{function.__name__}_at_least" if is_inequality else function.__name__

    @inline
    @named(f"project_{name}_{source_hash(function)}")
    def project(
        points: Vectors, inverse_masses: Reals, values: Reals, multipliers: Reals, inverse_h2: Real
    ) -> Projection:
        """Return the `Projection` of one constraint."""
        value, gradients = constraint(points, values[1:])
        # A user's function may return numbers of any type.
        C = like(inverse_h2, value)
        dC_dx = as_vectors(inverse_h2, gradients)
        alpha_tilde = values[0] * inverse_h2
        denominator = alpha_tilde
        for term in unrolled(particles, _effective_inverse_mass, (inverse_masses, dC_dx)):
            denominator += term
        delta_lambda = like(inverse_h2, quotient(-C - alpha_tilde * multipliers[0], denominator))
        if is_inequality:
            delta_lambda = max(delta_lambda, -multipliers[0])
        moves = unrolled(particles, _move_of_point, (inverse_masses, dC_dx, delta_lambda))
        return moves, (multipliers[0] + delta_lambda,)

    return ConstraintType(
        name,
        project,
        particles=particles,
        parameters=parameters + 1,
        multipliers=1,
        cost=2.0 * particles,
        is_translation_invariant=is_translation_invariant(function),
        is_cacheable=source_hash(function) is not None,
    )


def fused(name: str, first: ConstraintType, second: ConstraintType) -> ConstraintType:
    """Return a type that projects `first`, and then `second` on the leading particles of the same row.

    It has the parameters and the multipliers of both, in that order. The two share one gather, one scatter
    and one set of colors, which cost more than the math.
    """
    project_first = first.project
    project_second = second.project
    num_shared = second.particles
    num_values = first.parameters
    num_multipliers = first.multipliers

    @inline
    @named(f"project_{name}_{source_hash(project_first)}")
    def project(
        points: Vectors, inverse_masses: Reals, values: Reals, multipliers: Reals, inverse_h2: Real
    ) -> Projection:
        """Return the `Projection` of both constraints in turn."""
        first_moves, first_multipliers = project_first(
            points, inverse_masses, values[:num_values], multipliers[:num_multipliers], inverse_h2
        )
        moved = unrolled(num_shared, _vector_sum, (points, first_moves))
        second_moves, second_multipliers = project_second(
            moved, inverse_masses[:num_shared], values[num_values:], multipliers[num_multipliers:], inverse_h2
        )
        shared_moves = unrolled(num_shared, _vector_sum, (first_moves, second_moves))
        return shared_moves + first_moves[num_shared:], first_multipliers + second_multipliers

    return ConstraintType(
        name,
        project,
        particles=first.particles,
        parameters=first.parameters + second.parameters,
        multipliers=first.multipliers + second.multipliers,
        cost=first.cost + second.cost / 3,
        is_translation_invariant=first.is_translation_invariant and second.is_translation_invariant,
        is_cacheable=first.is_cacheable and second.is_cacheable,
    )
