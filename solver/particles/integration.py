"""The kernels that begin and end a substep: the prediction, and the update of the velocities.

Those that run in every substep take one number of a row as an item, so that CPU loops vectorize and GPU reads
coalesce. A row's fourth number has no velocity and no acceleration, so it passes through unchanged.
"""

from typing import Any

from ...runtime.compiling import inline
from ...runtime.intrinsics import atomic_max, like, load_row, store_row
from ...runtime.kernels import Kernel, kernel
from ...runtime.kinds import DeviceArray, u64
from ..vectors import ZERO, add_scaled, scale, subtract
from .counter import LEFT
from .rows import (
    FARTHEST,
    GRAVITY,
    HAS_BLOWN_UP,
    INVERSE_H,
    INVERSE_MASS,
    IS_SPLIT,
    STEP,
    VELOCITY_LOSS,
    ParticleRows,
    rounded_sum,
    vector_at,
)


@kernel(cost=3)
def accelerate(
    i: int, positions: DeviceArray, forces: DeviceArray, settings: DeviceArray, accelerations: DeviceArray
) -> None:
    """Set a particle's acceleration to that of gravity and the user's force. A late pin gets none."""
    inverse_mass = positions[4 * i + INVERSE_MASS]
    for axis in range(3):
        gravity = settings[GRAVITY + axis] if inverse_mass else ZERO
        accelerations[4 * i + axis] = gravity + forces[4 * i + axis] * inverse_mass


@inline
def _predict_span(
    start: int,
    stop: int,
    particles: ParticleRows,
    accelerations: DeviceArray,
    pin_targets: DeviceArray,
    counter: DeviceArray,
    is_first: bool,
) -> None:
    """Turn the last substep's corrections into velocity, and move on by symplectic Euler.

    `pin_targets` has only the fixed rows, which come last. They move at an even speed to their targets.
    """
    x = particles.positions
    v = particles.velocities
    remainders = particles.remainders
    predicted = particles.predicted
    h = particles.settings[STEP]
    inverse_h = particles.settings[INVERSE_H]
    velocity_loss = particles.settings[VELOCITY_LOSS]
    is_split = particles.settings[IS_SPLIT] != ZERO
    first_fixed = len(x) - len(pin_targets)

    for i in range(u64(start), u64(min(stop, first_fixed))):
        position = x[i]
        remainder = remainders[i]
        reached = remainder if is_split else position
        gained = ZERO if is_first else inverse_h * (reached - predicted[i])
        # Forces come after damping, or damping would change the shape that a body comes to rest in.
        velocity = v[i] + (gained - velocity_loss * (v[i] + gained) + h * accelerations[i])
        position, remainder = rounded_sum(position, remainder + h * velocity)
        x[i] = position
        remainders[i] = remainder
        predicted[i] = remainder if is_split else position
        v[i] = velocity

    for i in range(max(start, first_fixed), stop):
        target = pin_targets[i - first_fixed]
        substeps_left = counter[LEFT]
        v[i] = inverse_h / like(target, substeps_left) * (target - x[i])
        x[i] = x[i] + h * v[i] if substeps_left > 1 else target
        predicted[i] = remainders[i] if is_split else x[i]


@inline
def _predict_item(i: int, *args: Any) -> None:
    _predict_span(i, i + 1, *args)


predict = Kernel(_predict_item, cost=0.3, span=_predict_span)


@kernel(cost=4)
def move_late_pin(
    j: int,
    particles: ParticleRows,
    late_pins: DeviceArray,
    pin_targets: DeviceArray,
    pin_velocities: DeviceArray,
    counter: DeviceArray,
    is_after: bool,
) -> None:
    """Move a pin that lies among the free rows, where `predict` takes it for a free particle.

    Before `predict`, this moves the pin and leaves it still. After it, it gives the pin its velocity back.
    """
    i = late_pins[j]
    if is_after:
        store_row(particles.velocities, 4 * i, load_row(pin_velocities, 4 * j))
        return

    settings = particles.settings
    substeps_left = counter[LEFT]
    position = vector_at(particles.positions, i)
    target = vector_at(pin_targets, i)
    velocity = scale(settings[INVERSE_H] / like(position[0], substeps_left), subtract(target, position))
    x, y, z = add_scaled(position, settings[STEP], velocity) if substeps_left > 1 else target

    zeros = (ZERO, ZERO, ZERO, ZERO)
    store_row(pin_velocities, 4 * j, (*velocity, ZERO))
    store_row(particles.positions, 4 * i, (x, y, z, ZERO))
    store_row(particles.remainders, 4 * i, zeros)
    store_row(particles.velocities, 4 * i, zeros)
    if settings[IS_SPLIT]:
        store_row(particles.predicted, 4 * i, zeros)
    else:
        store_row(particles.predicted, 4 * i, (x, y, z, ZERO))


@inline
def _finish_span(
    start: int,
    stop: int,
    particles: ParticleRows,
    corrections: DeviceArray,
    num_free: int,
    status: DeviceArray,
) -> None:
    """Turn the last substep's corrections into velocity, keep them, and flag a coordinate that blew up."""
    x = particles.positions
    v = particles.velocities
    remainders = particles.remainders
    predicted = particles.predicted
    inertial_targets = particles.inertial_targets
    inverse_h = particles.settings[INVERSE_H]
    is_split = particles.settings[IS_SPLIT] != ZERO

    for i in range(u64(start), u64(min(stop, 4 * num_free))):
        position = x[i]
        remainder = remainders[i]
        reached = remainder if is_split else position
        velocity = v[i] + inverse_h * (reached - predicted[i])
        corrections[i] = reached - inertial_targets[i]
        v[i] = velocity
        x[i], remainders[i] = rounded_sum(position, remainder)

    has_blown_up = False
    for i in range(u64(start), u64(stop)):
        is_coordinate = i & u64(3) < INVERSE_MASS
        # This is true of a NaN too. It has no branch, so that the loop vectorizes.
        has_blown_up |= (not abs(x[i]) < FARTHEST) & is_coordinate
    if has_blown_up:
        atomic_max(status, HAS_BLOWN_UP, 1)


@inline
def _finish_item(i: int, *args: Any) -> None:
    _finish_span(i, i + 1, *args)


finish = Kernel(_finish_item, cost=0.6, span=_finish_span)
