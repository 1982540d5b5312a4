"""Pushes contacts apart, with friction, all at once.

Each point's mass is split among the contacts that push on it (Tonge et al. 2012), so together they never
overshoot. Coloring them would converge in fewer passes, but they are new in every substep.
"""

from typing import Any, NamedTuple

from ...runtime.compiling import inline
from ...runtime.intrinsics import atomic_add, load_row, store_row, unrolled
from ...runtime.kernels import kernel
from ...runtime.kinds import Array, i64
from ..particles.rows import ParticleRows
from ..vectors import ONE, Vector, add_scaled, dot, scale, subtract
from .coulomb import correction, displace, motion_of
from .counts import add_exactly, sum_at, whole
from .records import ACTIVE, COLLIDER, DRAG, IDLE, IDS, IMPULSE, PLANE, STATUS, VALUES, Records, ids_of

TALLIES = 32
PER_LENGTH, PER_IMPULSE = 2.0**44, 2.0**50
_PER_LOAD = 2.0**24
# Next to a pin, a free corner has almost no leverage, and would be flung to move the point.
_LEAST_LOAD = 0.25


class Pushes(NamedTuple):
    """Integer sums, in shares of the model's `length` and `mass`.

    Attributes:
        loads: For each particle, its weights in the contacts that push.
        moves: What those add to it in this pass, in rows of four.
        taken: The impulse on each collider, in TALLIES rows, so that threads seldom meet.
    """

    loads: Array
    moves: Array
    taken: Array
    mass: float
    length: float


@inline
def _particle(k: int, ids: Any, state: ParticleRows) -> int:
    """A collider's vertex stands as the spare particle, which has no motion and no inverse mass."""
    return min(i64(ids[k]), len(state.positions) // 4 - 1)


@inline
def _relative_motion(i: int, records: Records, state: ParticleRows) -> Vector:
    ids, weights = unrolled(4, _particle, (ids_of(records, i), state)), load_row(records.values, VALUES * i)
    motion = add_scaled(
        load_row(records.values, VALUES * i + DRAG)[:3], weights[0], motion_of(4 * ids[0], state)
    )
    motion = add_scaled(motion, weights[1], motion_of(4 * ids[1], state))
    motion = add_scaled(motion, weights[2], motion_of(4 * ids[2], state))
    return add_scaled(motion, weights[3], motion_of(4 * ids[3], state))


@kernel(cost=12)
def activate(i: int, records: Records, state: ParticleRows, pushes: Pushes) -> None:
    if records.ids[IDS * i + STATUS] != IDLE:
        return
    plane = load_row(records.values, VALUES * i + PLANE)
    if plane[3] + dot(plane[:3], _relative_motion(i, records, state)) < 0:
        records.ids[IDS * i + STATUS] = ACTIVE
        for k in range(4):
            point, weight = records.ids[IDS * i + k], records.values[VALUES * i + k]
            if weight and point < len(pushes.loads):
                atomic_add(pushes.loads, point, whole(_PER_LOAD * abs(weight)))


@kernel(cost=40)
def push(i: int, records: Records, state: ParticleRows, pushes: Pushes) -> None:
    if records.ids[IDS * i + STATUS] != ACTIVE:
        return
    mobility, at = 0.0, VALUES * i
    for k in range(4):
        point = i64(records.ids[IDS * i + k])
        if point < len(pushes.loads):
            load = max(pushes.loads[point] / _PER_LOAD, _LEAST_LOAD)
            mobility += abs(records.values[at + k]) * state.positions[4 * point + 3] * load
    if not mobility > 0:
        return
    plane, impulse, motion = (
        load_row(records.values, at + PLANE),
        load_row(records.values, at + IMPULSE),
        _relative_motion(i, records, state),
    )
    gap, before = plane[3] + dot(plane[:3], motion), scale(mobility, impulse[:3])
    after = correction(gap, plane[:3], motion, before, records.values[at + DRAG + 3], 0.0, 0.0)
    change = scale(1 / mobility, subtract(after, before))
    store_row(records.values, at + IMPULSE, (*scale(1 / mobility, after), impulse[3]))
    for k in range(4 * (dot(change, change) > 0)):
        point, weight = i64(records.ids[IDS * i + k]), records.values[at + k]
        if weight and point < len(pushes.loads):
            share = weight * state.positions[4 * point + 3]
            add_exactly(pushes.moves, 4 * point, share * PER_LENGTH / pushes.length, change)


@kernel(cost=1.5)
def apply(i: int, state: ParticleRows, pushes: Pushes) -> None:
    if pushes.loads[i]:
        displace(4 * i, ONE, sum_at(pushes.moves, 4 * i, pushes.length / PER_LENGTH), state)
        store_row(pushes.moves, 4 * i, (0, 0, 0, 0))


@kernel(cost=3)
def tally(i: int, records: Records, pushes: Pushes) -> None:
    collider = records.ids[IDS * i + COLLIDER]
    if collider >= 0 and records.ids[IDS * i + STATUS] == ACTIVE:
        share = 0.0
        for k in range(4):
            share -= records.values[VALUES * i + k] * (records.ids[IDS * i + k] < len(pushes.loads))
        at = 4 * (TALLIES * i64(collider) + (i >> 6) % TALLIES)
        impulse = load_row(records.values, VALUES * i + IMPULSE)[:3]
        add_exactly(pushes.taken, at, share * PER_IMPULSE / (pushes.mass * pushes.length), impulse)
