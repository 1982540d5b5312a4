"""The friction term: Coulomb's law, as a spring to an anchor that yields at a bound on its force.

Every contact of either contact term has it. It is evaluated in the same launch as that contact's penalty,
since its bound comes from the normal force.
"""

import math
from typing import NamedTuple

from ....runtime.compiling import inline
from ....runtime.intrinsics import load_row
from ....runtime.kinds import DeviceArray
from ...vectors import Vector, add_scaled, dot, quotient, scale
from ..frame import split_row
from .records import FRICTION, STIFFNESS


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
    base: DeviceArray, at: int, penalty: float, bound: float, normal: Vector, to_anchor: Vector, slip: Vector
) -> Friction:
    """Return the friction of the contact whose record is at offset `at` of the base.

    `to_anchor` leads from the trial to the anchor, and `slip` from the base to the trial.
    """
    base_force, base_bound = split_row(base, at + FRICTION)
    base_stiffness, base_softening, _, _ = load_row(base, at + STIFFNESS)
    spring = scale(penalty, _tangential(to_anchor, normal))
    spring_force = math.sqrt(dot(spring, spring))

    force = spring
    stiffness = penalty
    softening = 0.0
    is_sliding = spring_force >= bound
    if is_sliding:
        # Newton's method on |slip| alone jumps over zero for ever. It lands there if the force that the
        # last linear solve predicted is kept as a second, dual unknown.
        slide = _tangential(slip, normal)
        dual = add_scaled(base_force, -base_stiffness, slide)
        dual = add_scaled(dual, base_softening * dot(base_force, slide), base_force)
        alignment = quotient(dot(dual, spring), spring_force * max(base_bound, math.sqrt(dot(dual, dual))))
        share = quotient(bound, spring_force)
        force = scale(share, spring)
        stiffness = penalty * share
        softening = quotient(stiffness * alignment, bound * bound)

    energy = _dissipation(spring_force, bound, penalty)
    comparable_energy = _dissipation(spring_force, base_bound, penalty)
    return Friction(force, energy, comparable_energy, stiffness, softening, is_sliding)
