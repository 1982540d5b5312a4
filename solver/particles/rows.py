"""The particles as kernels see them, and the kernels that take them through a substep."""

from typing import Any, NamedTuple

import numpy as np

from ...runtime.compiling import inline
from ...runtime.intrinsics import atomic_max, like, load_row, pointer_to, store_row
from ...runtime.kernels import Kernel, kernel
from ...runtime.kinds import Array, u64
from ..vectors import ZERO, Vector, add, add_scaled, scale, subtract
from .counter import LEFT

STEP, RATE, INVERSE_H2, LOSS, SPLIT, GRAVITY = range(6)
BLOWN, SOFTNESS = range(2)

# Far beyond any real scene, and short of where squared areas overflow float32.
FARTHEST = np.float32(1e9)


class ParticleRows(NamedTuple):
    """The particles, as kernels take them, in rows of four.

    A particle is at its row of `positions` plus that of `moves`, which starts as what rounding left out. A
    short substep's corrections may be too small to change a coordinate, so if the settings say SPLIT, they go
    to `moves`. Reading both makes a sweep a third slower, so otherwise it sees and corrects only `positions`.

    Attributes:
        predicted: Its row of `corrected` after it was advanced, and before any constraint added to it.
        inertial_targets: Where inertia pulls that row. Unless `has_own_targets`, this is `predicted`.
    """

    positions: Array
    moves: Array
    predicted: Array
    velocities: Array
    inertial_targets: Array
    settings: Array
    has_own_targets: bool


@inline
def corrected(state: Any) -> Any:
    """A pointer to the rows that a substep's corrections go to."""
    return pointer_to(state.moves, 0) if state.settings[SPLIT] else pointer_to(state.positions, 0)


@inline
def nudge(rows: Any, offset: Any, factor: Any, change: Vector) -> None:
    row = load_row(rows, offset)
    store_row(rows, offset, (*add_scaled(row[:3], factor, change), row[3]))


@inline
def point_from(anchor: Vector, offset: Any, positions: Array, moves: Array) -> Vector:
    """Where a particle is, from `anchor`. If that is near it, no digit is lost."""
    return add(subtract(load_row(positions, offset)[:3], anchor), load_row(moves, offset)[:3])


@inline
def rounded_sum(position: Any, move: Any) -> tuple[Any, Any]:
    """The sum, and what its rounding left out."""
    total = position + move
    return total, move - (total - position)


# Steps take rows apart into single numbers, so that CPU loops vectorize and GPU reads coalesce.
# A row's fourth number has no velocity and no acceleration, so it passes through unchanged.


@kernel(cost=3)
def accelerate(i: int, x: Array, forces: Array, settings: Array, accelerations: Array) -> None:
    for axis in range(3):
        weight = x[4 * i + 3]
        pull = settings[GRAVITY + axis] if weight else ZERO
        accelerations[4 * i + axis] = pull + forces[4 * i + axis] * weight


@inline
def _advance_span(
    start: int,
    stop: int,
    state: ParticleRows,
    accelerations: Array,
    targets: Array,
    counter: Array,
    is_first: bool,
) -> None:
    """Finish one substep and start the next."""
    x, moves, predicted, v, _, settings, _ = state
    step, rate, loss, first_fixed = settings[STEP], settings[RATE], settings[LOSS], len(x) - len(targets)
    is_split = settings[SPLIT] != ZERO
    for i in range(u64(start), u64(min(stop, first_fixed))):
        # Forces come after damping, or damping would change the shape that a body comes to rest in.
        high, low = x[i], moves[i]
        gained = ZERO if is_first else rate * ((low if is_split else high) - predicted[i])
        velocity = v[i] + (gained - loss * (v[i] + gained) + step * accelerations[i])
        moved, rest = rounded_sum(high, low + step * velocity)
        x[i], moves[i], predicted[i], v[i] = moved, rest, rest if is_split else moved, velocity
    for i in range(max(start, first_fixed), stop):
        target, substeps_left = targets[i - first_fixed], counter[LEFT]
        v[i] = settings[RATE] / like(target, substeps_left) * (target - x[i])
        x[i] = x[i] + settings[STEP] * v[i] if substeps_left > 1 else target
        predicted[i] = moves[i] if is_split else x[i]


@inline
def _advance_item(i: int, *args: Any) -> None:
    _advance_span(i, i + 1, *args)


advance = Kernel(_advance_item, cost=0.3, span=_advance_span)


@kernel(cost=4)
def drive(
    j: int, state: ParticleRows, late: Array, targets: Array, speeds: Array, counter: Array, is_after: bool
) -> None:
    """Before `advance`, move a late pin and leave it still. After it, give the pin its velocity back."""
    at, settings, substeps_left = 4 * late[j], state.settings, counter[LEFT]
    if is_after:
        store_row(state.velocities, at, load_row(speeds, 4 * j))
        return
    row, target, still = load_row(state.positions, at), load_row(targets, at)[:3], (ZERO, ZERO, ZERO, ZERO)
    speed = scale(settings[RATE] / like(row[0], substeps_left), subtract(target, row[:3]))
    x, y, z = add_scaled(row[:3], settings[STEP], speed) if substeps_left > 1 else target
    store_row(speeds, 4 * j, (speed[0], speed[1], speed[2], ZERO))
    store_row(state.positions, at, (x, y, z, ZERO))
    store_row(state.moves, at, still)
    store_row(state.velocities, at, still)
    store_row(state.predicted, at, (x, y, z, ZERO))
    if settings[SPLIT]:
        store_row(state.predicted, at, still)


@inline
def _finish_span(
    start: int, stop: int, state: ParticleRows, applied: Array, num_free: int, status: Array
) -> None:
    x, moves, predicted, v, targets, settings, _ = state
    rate, is_split, is_lost = settings[RATE], settings[SPLIT] != ZERO, False
    for i in range(u64(start), u64(min(stop, 4 * num_free))):
        high, low = x[i], moves[i]
        now = low if is_split else high
        v[i], applied[i] = v[i] + rate * (now - predicted[i]), now - targets[i]
        x[i], moves[i] = rounded_sum(high, low)
    for i in range(u64(start), u64(stop)):
        is_lost |= (not abs(x[i]) < FARTHEST) & (i & u64(3) < 3)
    if is_lost:
        atomic_max(status, BLOWN, 1)


@inline
def _finish_item(i: int, *args: Any) -> None:
    _finish_span(i, i + 1, *args)


finish = Kernel(_finish_item, cost=0.6, span=_finish_span)
