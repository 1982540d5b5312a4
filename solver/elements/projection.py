"""Elements as XPBD takes them: constraints, and their update for any number of particles.

Macklin, Mueller and Chentanez 2016, "XPBD: Position-Based Simulation of Compliant Constrained Dynamics":
the multiplier's step is Eq. 18, and the move is Eq. 17. Their alpha tilde is compliance * `inverse_h2`,
and their lambda is our multiplier times h**2.
"""

import functools
from dataclasses import KW_ONLY, dataclass

import numpy as np

from ...runtime.compiling import Function, inline, named, source_hash
from ...runtime.intrinsics import as_vectors, like, unrolled
from ...runtime.kinds import Real
from ..vectors import ONE, ZERO, Vector, dot, quotient, scale
from .invariance import is_translation_invariant
from .ramp import Ramp
from .tuples import Reals, Vectors

Projection = tuple[Vectors, Reals, Vectors, Real]
"""What a constraint's projection returns.

That is how far it moves each of its points; its new multipliers; the force that those stand for on each
point; and 1 / (omega h)**2, for the frequency omega at which it alone would make its points vibrate.
"""

PEAK_OVER_TRACE = np.float32(2 / 3)
"""For a membrane or a solid, omega**2 is taken as this share of the sum of those of all its modes."""


@dataclass(frozen=True, eq=False)
class ConstraintType:
    """A kind of constraint.

    Attributes:
        project: `project(points, inverse_masses, parameters, multipliers, inverse_h2)` returns a
            `Projection`. `inverse_h2` is 1 / h**2, for a substep of h seconds. The multipliers are forces or
            stresses, which keep their meaning when h changes.
        particles, parameters, multipliers: The lengths of those tuples.
        cost: Rough nanoseconds a projection on one core.
        is_translation_invariant: Whether it depends only on where its points are relative to each other.
            It may then be given them from a nearby origin, which keeps more digits in float32.
        is_cacheable: Whether all its code is ours, and so may be cached on disk.
        may_repeat_particles: Whether a row may have a particle twice, which then takes both moves.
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
    may_repeat_particles: bool = False


@dataclass(frozen=True, eq=False)
class Constraints:
    """Constraints of one kind.

    Attributes:
        indices: A row of particles for each constraint, padded with -1.
        values: A row of the kind's parameters for each constraint.
        ramp: How the values change with time, if they do.
        is_bending: Whether they only resist bending, and so may be slow enough to solve less often.
    """

    kind: ConstraintType
    indices: np.ndarray
    values: np.ndarray
    ramp: Ramp | None = None
    is_bending: bool = False


@inline
def _move_of_point(k: int, inverse_masses: Reals, dC_dx: Vectors, delta_lambda: Real) -> Vector:
    return scale(inverse_masses[k] * delta_lambda, dC_dx[k])


@inline
def _force_on_point(k: int, dC_dx: Vectors, multiplier: Real) -> Vector:
    return scale(multiplier, dC_dx[k])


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
        compliance = values[0]
        alpha_tilde = compliance * inverse_h2
        inverse_mass = like(inverse_h2, 0)
        for term in unrolled(particles, _effective_inverse_mass, (inverse_masses, dC_dx)):
            inverse_mass += term
        delta_lambda = like(
            inverse_h2, quotient(-C - compliance * multipliers[0], inverse_mass + alpha_tilde)
        )
        multiplier = multipliers[0] + delta_lambda * inverse_h2
        if is_inequality and multiplier < ZERO:
            delta_lambda = -multipliers[0] * (ONE / inverse_h2)
            multiplier = like(inverse_h2, 0)
        moves = unrolled(particles, _move_of_point, (inverse_masses, dC_dx, delta_lambda))
        forces = unrolled(particles, _force_on_point, (dC_dx, multiplier))
        return moves, (multiplier,), forces, like(inverse_h2, quotient(alpha_tilde, inverse_mass))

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
