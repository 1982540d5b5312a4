"""The friction term: Coulomb's law, as a spring to an anchor that yields at a bound on its force.

Every contact of either contact term has it. It is evaluated in the same launch as that contact's penalty,
since its bound comes from the normal force.
"""

import math
from typing import NamedTuple

from ....runtime.compiling import inline
from ...vectors import Vector, add_scaled, dot, quotient, scale, subtract


class Friction(NamedTuple):
    """One contact's friction at the trial.

    Attributes:
        comparable_energy: Its energy under the bound that it had in the base.
        stiffness, softening: Its Hessian in the contact's plane is stiffness I - softening force force^T.
    """

    force: Vector
    energy: float
    comparable_energy: float
    stiffness: float
    softening: float
    is_sliding: bool


class BaseFriction(NamedTuple):
    """A contact's move in the base, and its friction there."""

    move: Vector
    force: Vector
    bound: float
    stiffness: float
    softening: float


@inline
def _tangential(vector: Vector, normal: Vector) -> Vector:
    return add_scaled(vector, -dot(vector, normal), normal)


@inline
def _dissipation(spring_force: float, bound: float, penalty: float) -> float:
    """Return the spring's energy, which is quadratic up to the bound and linear beyond it."""
    force = min(spring_force, bound)
    return force * (spring_force - force / 2) / penalty


@inline
def friction_at(
    move: Vector, anchor: Vector, normal: Vector, penalty: float, bound: float, base: BaseFriction
) -> Friction:
    """Return the friction of a contact that has made `move`, on a spring whose stiffness is `penalty`."""
    spring = scale(penalty, _tangential(subtract(anchor, move), normal))
    spring_force = math.sqrt(dot(spring, spring))

    force = spring
    stiffness = penalty
    softening = 0.0
    is_sliding = spring_force >= bound
    if is_sliding:
        # Newton's method on |slip| alone jumps over zero for ever. It lands there if the force that the
        # last linear solve predicted is kept as a second, dual unknown.
        slip = _tangential(subtract(move, base.move), normal)
        dual = add_scaled(base.force, -base.stiffness, slip)
        dual = add_scaled(dual, base.softening * dot(base.force, slip), base.force)
        alignment = quotient(dot(dual, spring), spring_force * max(base.bound, math.sqrt(dot(dual, dual))))
        share = quotient(bound, spring_force)
        force = scale(share, spring)
        stiffness = penalty * share
        softening = quotient(stiffness * alignment, bound * bound)

    energy = _dissipation(spring_force, bound, penalty)
    comparable_energy = _dissipation(spring_force, base.bound, penalty)
    return Friction(force, energy, comparable_energy, stiffness, softening, is_sliding)
