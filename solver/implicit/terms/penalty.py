"""The law that both contact terms share: a one-sided penalty along the normal, with friction across it."""

from typing import NamedTuple

from ....runtime.compiling import inline
from ....runtime.intrinsics import load_row, store_row
from ....runtime.kinds import DeviceArray
from ...elements.potential import Block, block_sum, isotropic, outer
from ...vectors import Vector, add_scaled, dot
from ..frame import split_row
from .friction import BaseFriction, friction_at
from .records import ANCHOR, BOUND, COEFFICIENT, FRICTION, LEVEL, OPEN, PLANE, SLIDING, STIFFNESS, STUCK

LEAST_PENALTY = 30
"""Every penalty is at least this many times the inertial stiffness m / h**2."""


class Response(NamedTuple):
    """One contact's whole force at the trial, its energies, and its mode."""

    force: Vector
    penalty_energy: float
    friction_energy: float
    comparable_friction_energy: float
    mode: float


@inline
def respond(
    at: int, penalty: float, base: DeviceArray, trial: DeviceArray, move: Vector, base_move: Vector
) -> Response:
    """Return the response of the contact whose records are at offset `at`, and complete the trial's record.

    That must have its plane and its anchor already.
    """
    plane = load_row(trial, at + PLANE)
    anchor = load_row(trial, at + ANCHOR)
    normal = plane[:3]
    normal_force = max(penalty * (plane[LEVEL] - dot(plane[:3], move)), 0.0)
    base_plane = load_row(base, at + PLANE)
    base_friction = load_row(base, at + FRICTION)
    base_stiffness, base_softening, _, base_mode = load_row(base, at + STIFFNESS)
    if normal_force == 0 and base_mode == OPEN and base_friction[BOUND] == 0:
        store_row(trial, at + FRICTION, (0.0, 0.0, 0.0, 0.0))
        store_row(trial, at + STIFFNESS, (0.0, 0.0, 0.0, OPEN))
        return Response((0.0, 0.0, 0.0), 0.0, 0.0, 0.0, OPEN)

    # Friction is bounded by the normal force that the last linear solve predicted, if that is the smaller.
    predicted_force = 0.0 if base_mode == OPEN else penalty * (base_plane[LEVEL] - dot(base_plane[:3], move))
    bound = anchor[COEFFICIENT] * max(min(predicted_force, normal_force), 0.0)
    in_base = BaseFriction(base_move, base_friction[:3], base_friction[BOUND], base_stiffness, base_softening)
    friction = friction_at(move, anchor[:3], normal, penalty, bound, in_base)
    mode = STUCK
    if friction.is_sliding:
        mode = SLIDING if normal_force > 0 else OPEN
    store_row(trial, at + FRICTION, (*friction.force, bound))
    store_row(trial, at + STIFFNESS, (friction.stiffness, friction.softening, normal_force, mode))

    force = add_scaled(friction.force, normal_force, normal)
    penalty_energy = normal_force * normal_force / (2 * penalty)
    return Response(force, penalty_energy, friction.energy, friction.comparable_energy, mode)


@inline
def contact_block(at: int, penalty: float, trial: DeviceArray) -> Block:
    """Return the Hessian of the penalty and the friction of a contact whose record `respond` completed."""
    normal, _ = split_row(trial, at + PLANE)
    friction, _ = split_row(trial, at + FRICTION)
    stiffness, softening, _, mode = load_row(trial, at + STIFFNESS)
    # Along the normal, the penalty takes the place of friction's stiffness.
    along_normal = outer(0.0 if mode == OPEN else penalty - stiffness, normal, normal)
    block = block_sum(isotropic(stiffness, (0.0, 0.0, 0.0)), along_normal)
    return block_sum(block, outer(-softening, friction, friction))
