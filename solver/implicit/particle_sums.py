"""The passes over the particles that come before and after the terms' own launches.

The terms that act on each particle alone are added here: inertia, and contact with colliders with its
friction. A launch for each would cost more than their arithmetic does.
"""

from typing import NamedTuple

from ...runtime.intrinsics import store_row
from ...runtime.kernels import kernel
from ...runtime.kinds import DeviceArray, i64, u64
from ..elements.potential import isotropic
from ..linear.entries import entry_at
from ..particles.assembly import add_block
from ..particles.rows import vector_at
from ..vectors import add_scaled, dot, scale, subtract
from .frame import STEP_LENGTH, Frame, inverse_mass, split_row
from .hessian import Linearization, has_turned, trial_point
from .terms.collider_contact import add_collider_blocks, sum_colliders
from .terms.inertia import inertial_potential, inertial_stiffness
from .totals import (
    COMPARABLE_ENERGY,
    DEFLECTION_SQUARED,
    ELASTIC_ENERGY,
    ENERGY,
    INERTIAL_ENERGY,
    NEWTON_STEP_SQUARED,
    NUM_INTRUDING,
    NUM_SWITCHED,
    NUM_TOTALS,
    NUM_TURNED,
    PENALTY_ENERGY,
)

# A late pin keeps its row of the matrix, which is made this many times stiffer than the material.
_PIN_STIFFENING = 1e4
# A new contact intrudes if this many times its depth is more than the distance between particles.
_DEPTHS_PER_SPACING = 10


class Evaluation(NamedTuple):
    """The arrays that an evaluation of the objective works in.

    Attributes:
        gradients: Rows of the gradient that the terms' launches have summed, and of the elastic energy.
        loads: Rows of the loads' force and work. It is empty if there are no loads.
        direction: Newton's step, with three numbers for each free particle.
        residual: The unbalanced force, likewise.
        shares: Each particle's shares of the `Totals`.
    """

    gradients: DeviceArray
    loads: DeviceArray
    direction: DeviceArray
    residual: DeviceArray
    shares: DeviceArray


@kernel(cost=2)
def start_trial(i: int, frame: Frame, out: Evaluation) -> None:
    """Set a particle's trial to its base plus a share of Newton's step, and clear its gradient."""
    move = vector_at(frame.base, i)
    step_length = frame.settings[STEP_LENGTH]
    if step_length and inverse_mass(frame.positions, i):
        newton_step = out.direction[3 * i], out.direction[3 * i + 1], out.direction[3 * i + 2]
        move = add_scaled(move, step_length, newton_step)
    store_row(frame.trial, 4 * i, (*move, 0.0))
    store_row(out.gradients, 4 * i, (0.0, 0.0, 0.0, 0.0))


@kernel(cost=15)
def sum_terms(
    i: int,
    frame: Frame,
    out: Evaluation,
    linearization: Linearization,
    spacing: DeviceArray,
    num_colliders: int,
) -> None:
    """Sum all the terms at one particle, into its residual and its shares of the totals."""
    shares = out.shares
    gradient, elastic_energy = split_row(out.gradients, 4 * i)
    load, work = split_row(out.loads, 4 * i) if len(out.loads) else ((0.0, 0.0, 0.0), 0.0)
    if not inverse_mass(frame.positions, i):
        for column in range(NUM_TOTALS):
            shares[i, column] = 0
        shares[i, ENERGY] = shares[i, COMPARABLE_ENERGY] = elastic_energy - work
        shares[i, ELASTIC_ENERGY] = elastic_energy
        if i < len(frame.stiffness):  # It is a late pin, which has a row in the linear system.
            out.residual[3 * i] = out.residual[3 * i + 1] = out.residual[3 * i + 2] = 0
        return

    # The force. `deflection` leads to where inertia and the loads alone would take the particle.
    move = vector_at(frame.trial, i)
    target = vector_at(frame.targets, i)
    inertia = inertial_stiffness(i, frame)
    deflection = add_scaled(subtract(target, move), 1 / inertia, load)
    force = subtract(scale(inertia, deflection), gradient)
    is_turned = has_turned(i, frame, linearization)
    contact = sum_colliders(i, frame, num_colliders, move, force)
    out.residual[3 * i], out.residual[3 * i + 1], out.residual[3 * i + 2] = contact.force

    # The energy.
    frictionless = elastic_energy - work + contact.penalty_energy + inertial_potential(inertia, move, target)
    shares[i, ENERGY] = frictionless + contact.friction_energy
    shares[i, COMPARABLE_ENERGY] = frictionless + contact.comparable_friction_energy
    shares[i, ELASTIC_ENERGY] = elastic_energy
    shares[i, PENALTY_ENERGY] = contact.penalty_energy
    shares[i, INERTIAL_ENERGY] = inertia * dot(deflection, deflection) / 2

    # What steers Newton's method.
    newton_step = out.direction[3 * i], out.direction[3 * i + 1], out.direction[3 * i + 2]
    _, assembled_modes = split_row(linearization.points, 4 * i)
    shares[i, DEFLECTION_SQUARED] = dot(deflection, deflection)
    shares[i, NEWTON_STEP_SQUARED] = dot(newton_step, newton_step)
    shares[i, NUM_TURNED] = is_turned | contact.is_sliding
    shares[i, NUM_SWITCHED] = contact.modes != assembled_modes
    shares[i, NUM_INTRUDING] = contact.new_depth > spacing[i] / _DEPTHS_PER_SPACING


@kernel(cost=60)
def start_row(
    i: int, frame: Frame, linearization: Linearization, blocks: DeviceArray, num_colliders: int
) -> None:
    """Set a row of the matrix to the Hessian of inertia and the colliders, and note the state it is at."""
    pattern = linearization.pattern
    for at in range(u64(9 * i64(pattern.starts[i])), u64(9 * i64(pattern.starts[i + 1]))):
        blocks[at] = 0
    diagonal = entry_at(pattern, i, i)
    is_pin = not inverse_mass(frame.positions, i)
    stiffness = _PIN_STIFFENING * frame.stiffness[i] + 1 if is_pin else inertial_stiffness(i, frame)
    add_block(blocks, diagonal, isotropic(stiffness, (0.0, 0.0, 0.0)))
    modes = 0.0 if is_pin else add_collider_blocks(i, frame, num_colliders, blocks, diagonal)
    store_row(linearization.points, 4 * i, (*trial_point(i, frame), modes))
