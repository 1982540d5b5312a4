"""Pushes contacts apart, with friction, all at once.

Each point's mass is split among the contacts that push on it (Tonge et al. 2012), so together they never
overshoot. Coloring them would converge in fewer passes, but they are new in every substep.

A pass is `activate`, `push` and `apply_moves`.
"""

from typing import NamedTuple

from ...runtime.compiling import inline
from ...runtime.intrinsics import atomic_add, load_row, store_row, unrolled
from ...runtime.kernels import kernel
from ...runtime.kinds import DeviceArray, i64
from ..particles.rows import ParticleRows
from ..vectors import Vector, add_scaled, dot, scale, subtract
from .closest import PointIds
from .coulomb import contact_correction, displace, motion_of
from .fixed_point import IMPULSE_SCALE, add_fixed, from_fixed, to_fixed
from .records import (
    ACTIVE,
    COLLIDER,
    DRAG,
    FRICTION_COEFFICIENT,
    IDLE,
    IDS_PER_CONTACT,
    IMPULSE,
    NO_COLLIDER,
    PLANE,
    STATUS,
    VALUES_PER_CONTACT,
    Records,
    point_ids_of,
)

ROWS_PER_COLLIDER = 32
"""The impulse on a collider is summed in so many rows, so that threads seldom add to the same one."""
_CONTACTS_PER_RUN = 64  # So many contacts in a row add to the same one.

_MOVE_SCALE = 2.0**44  # The integer for a move by the model's size.
_SPLIT_SCALE = 2.0**24  # The integer for a weight of 1.
# Next to a pin, a free corner has almost no leverage, and would be flung to move the contact's point.
_LEAST_SPLIT = 0.25


class PushSums(NamedTuple):
    """The fixed-point sums over the contacts.

    Attributes:
        splits: For each particle, the sum of its absolute weights in the active contacts. Its mass is divided
            by that.
        moves: What the contacts add to each particle in this pass, in rows of four.
        collider_impulses: The impulse on each collider in this step, in ROWS_PER_COLLIDER rows of four.
        model_mass: The mass by which the sums are scaled to integers.
        model_size: The length by which they are.
    """

    splits: DeviceArray
    moves: DeviceArray
    collider_impulses: DeviceArray
    model_mass: float
    model_size: float


@inline
def _kth_particle(k: int, ids: PointIds, state: ParticleRows) -> int:
    """Return a point as a particle. A collider's vertex stands as the spare one, which never moves."""
    spare = len(state.positions) // 4 - 1
    return min(i64(ids[k]), spare)


@inline
def _relative_motion(contact: int, records: Records, state: ParticleRows) -> Vector:
    """Return how far a contact's first element has moved in this substep, relative to its second."""
    particles = unrolled(4, _kth_particle, (point_ids_of(records, contact), state))
    weights = load_row(records.values, VALUES_PER_CONTACT * contact)
    motion = load_row(records.values, VALUES_PER_CONTACT * contact + DRAG)[:3]
    motion = add_scaled(motion, weights[0], motion_of(particles[0], state))
    motion = add_scaled(motion, weights[1], motion_of(particles[1], state))
    motion = add_scaled(motion, weights[2], motion_of(particles[2], state))
    return add_scaled(motion, weights[3], motion_of(particles[3], state))


@kernel(cost=12)
def activate(contact: int, records: Records, state: ParticleRows, sums: PushSums) -> None:
    """Make an idle contact active if it is violated, and give it a share of its particles' masses."""
    id_row = IDS_PER_CONTACT * contact
    row = VALUES_PER_CONTACT * contact
    if records.ids[id_row + STATUS] != IDLE:
        return
    x, y, z, gap_at_start = load_row(records.values, row + PLANE)
    if gap_at_start + dot((x, y, z), _relative_motion(contact, records, state)) < 0:
        records.ids[id_row + STATUS] = ACTIVE
        for k in range(4):
            point = records.ids[id_row + k]
            weight = records.values[row + k]
            if weight and point < len(sums.splits):
                atomic_add(sums.splits, point, to_fixed(_SPLIT_SCALE * abs(weight)))


@kernel(cost=40)
def push(contact: int, records: Records, state: ParticleRows, sums: PushSums) -> None:
    """Solve an active contact alone, on its shares of the masses, and sum what that moves the particles."""
    id_row = IDS_PER_CONTACT * contact
    row = VALUES_PER_CONTACT * contact
    if records.ids[id_row + STATUS] != ACTIVE:
        return
    num_particles = len(sums.splits)

    inverse_effective_mass = 0.0
    for k in range(4):
        point = i64(records.ids[id_row + k])
        if point < num_particles:
            inverse_mass = state.positions[4 * point + 3]
            split = max(sums.splits[point] / _SPLIT_SCALE, _LEAST_SPLIT)
            inverse_effective_mass += abs(records.values[row + k]) * inverse_mass * split
    if not inverse_effective_mass > 0:
        return

    x, y, z, gap_at_start = load_row(records.values, row + PLANE)
    normal = x, y, z
    x, y, z, guarded_gap = load_row(records.values, row + IMPULSE)
    earlier = scale(inverse_effective_mass, (x, y, z))
    motion = _relative_motion(contact, records, state)
    gap = gap_at_start + dot(normal, motion)
    friction = records.values[row + FRICTION_COEFFICIENT]
    # Detection has already limited an old overlap to what a substep may undo, so all of it is undone here.
    correction = contact_correction(gap, normal, motion, earlier, friction, 0.0, 0.0)
    effective_mass = 1 / inverse_effective_mass
    store_row(records.values, row + IMPULSE, (*scale(effective_mass, correction), guarded_gap))

    added_impulse = scale(effective_mass, subtract(correction, earlier))
    if not dot(added_impulse, added_impulse) > 0:
        return
    for k in range(4):
        point = i64(records.ids[id_row + k])
        weight = records.values[row + k]
        if weight and point < num_particles:
            inverse_mass = state.positions[4 * point + 3]
            factor = weight * inverse_mass * _MOVE_SCALE / sums.model_size
            add_fixed(sums.moves, 4 * point, factor, added_impulse)


@kernel(cost=1.5)
def apply_moves(particle: int, state: ParticleRows, sums: PushSums) -> None:
    """Move a particle by what the contacts have added up for it, and zero that for the next pass."""
    if sums.splits[particle]:
        displace(particle, from_fixed(sums.moves, 4 * particle, sums.model_size / _MOVE_SCALE), state)
        store_row(sums.moves, 4 * particle, (0, 0, 0, 0))


@kernel(cost=3)
def add_collider_impulse(contact: int, records: Records, sums: PushSums) -> None:
    """Add the reaction to what a contact has given the particles to the impulse on its collider."""
    id_row = IDS_PER_CONTACT * contact
    row = VALUES_PER_CONTACT * contact
    collider = records.ids[id_row + COLLIDER]
    if collider == NO_COLLIDER or records.ids[id_row + STATUS] != ACTIVE:
        return
    collider_weight = 0.0
    for k in range(4):
        if records.ids[id_row + k] < len(sums.splits):
            collider_weight -= records.values[row + k]
    sum_row = ROWS_PER_COLLIDER * i64(collider) + (contact // _CONTACTS_PER_RUN) % ROWS_PER_COLLIDER
    factor = collider_weight * IMPULSE_SCALE / (sums.model_mass * sums.model_size)
    add_fixed(sums.collider_impulses, 4 * sum_row, factor, load_row(records.values, row + IMPULSE)[:3])
