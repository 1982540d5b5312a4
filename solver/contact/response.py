"""Pushes contacts apart, with friction, all at once.

Each point's mass is split among the contacts that push on it (Tonge et al. 2012), so together they never
overshoot.

A contact's plane and weights serve for a whole interval, so its gap follows from how far its particles have
traveled since that began. What one pass leaves of an overlap or a slip is thus still there for the next
substep's pass to undo.

A pass is `measure_travel`, `activate`, `push` and `apply_moves`. Most listed contacts never close, so a pass
covers only a shortlist, to which `screen` adds every few substeps.
"""

from typing import NamedTuple

from ...runtime.compiling import inline
from ...runtime.intrinsics import atomic_add, load_row, store_row, unrolled
from ...runtime.kernels import kernel
from ...runtime.kinds import DeviceArray, i64
from ..particles.rows import STEP, ParticleRows, vector_at
from ..vectors import Vector, add, add_scaled, dot, scale, subtract
from .closest import PointIds
from .coulomb import contact_correction, displace
from .counts import SHORTLISTED, SUBSTEPS_DONE, interval_length
from .fixed_point import IMPULSE_SCALE, add_fixed, from_fixed, to_fixed
from .paths import Paths, exact_position
from .records import (
    ACTIVE,
    ANCHOR,
    CLOSING,
    COLLIDER,
    DRAG,
    FRICTION_COEFFICIENT,
    GAP,
    GUARDED_GAP,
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
# In m/s. The slight overlap that a load leaves is undone at once, or the contact would let go for a while.
_LEAST_PARTING_SPEED = 0.01
# Until the next screening, a contact may close at so many times its mean speed so far, and may tremble by
# this share of its guarded gap in each substep.
_CLOSING_MARGIN = 2.0
_TREMBLING_SHARE = 0.05


class PushSums(NamedTuple):
    """The particles' travels, and the fixed-point sums over the contacts.

    Attributes:
        travels: How far each particle has come since the interval began, in rows of four.
        splits: For each particle, the sum of its absolute weights in the active contacts. Its mass is divided
            by that.
        moves: What the contacts add to each particle in this pass, in rows of four.
        collider_impulses: The impulse on each collider in this step, in ROWS_PER_COLLIDER rows of four.
        model_mass: The mass by which the sums are scaled to integers.
        model_size: The length by which they are.
    """

    travels: DeviceArray
    splits: DeviceArray
    moves: DeviceArray
    collider_impulses: DeviceArray
    model_mass: float
    model_size: float


@kernel(cost=2)
def measure_travel(particle: int, state: ParticleRows, paths: Paths, sums: PushSums) -> None:
    """Store how far a particle has come since the interval began."""
    position = exact_position(particle, state.positions, state.remainders)
    store_row(sums.travels, 4 * particle, (*subtract(position, vector_at(paths.start, particle)), 0.0))


@inline
def _kth_travel(k: int, ids: PointIds, sums: PushSums) -> Vector:
    """Return a point's travel. A collider's vertex stands as the spare particle, which never moves."""
    spare = len(sums.splits)
    return vector_at(sums.travels, min(i64(ids[k]), spare))


@inline
def _gap_and_motion(
    contact: int, records: Records, state: ParticleRows, sums: PushSums, counts: DeviceArray
) -> tuple[float, Vector]:
    """Return a contact's gap, and how far its first element has moved from its second in this interval."""
    row = VALUES_PER_CONTACT * contact
    share_done = counts[SUBSTEPS_DONE] / interval_length(counts)
    travels = unrolled(4, _kth_travel, (point_ids_of(records, contact), sums))
    weights = load_row(records.values, row)
    motion = scale(share_done, load_row(records.values, row + DRAG)[:3])
    motion = add_scaled(motion, weights[0], travels[0])
    motion = add_scaled(motion, weights[1], travels[1])
    motion = add_scaled(motion, weights[2], travels[2])
    motion = add_scaled(motion, weights[3], travels[3])

    # A contact that starts behind its plane has the whole interval in which to come out.
    x, y, z, gap_at_start = load_row(records.values, row + PLANE)
    least_parting = _LEAST_PARTING_SPEED * state.settings[STEP] * counts[SUBSTEPS_DONE]
    overlap_allowed = max(-gap_at_start - max(-gap_at_start * share_done, least_parting), 0.0)
    return gap_at_start + overlap_allowed + dot((x, y, z), motion), motion


@kernel(cost=8)
def screen(
    contact: int,
    records: Records,
    shortlist: DeviceArray,
    state: ParticleRows,
    sums: PushSums,
    counts: DeviceArray,
    substeps_ahead: int,
) -> None:
    """Shortlist an idle contact if it is violated, or may be within so many more substeps."""
    id_row = IDS_PER_CONTACT * contact
    row = VALUES_PER_CONTACT * contact
    if records.ids[id_row + STATUS] != IDLE:
        return
    gap, _ = _gap_and_motion(contact, records, state, sums, counts)
    closed_so_far = max(max(records.values[row + GAP], 0.0) - gap, 0.0)
    closing = _CLOSING_MARGIN * closed_so_far / counts[SUBSTEPS_DONE]
    trembling = _TREMBLING_SHARE * records.values[row + GUARDED_GAP]
    if gap < substeps_ahead * (closing + trembling):
        records.ids[id_row + STATUS] = CLOSING
        shortlist[atomic_add(counts, SHORTLISTED, 1)] = contact


@kernel(cost=8)
def activate(
    entry: int,
    records: Records,
    shortlist: DeviceArray,
    state: ParticleRows,
    sums: PushSums,
    counts: DeviceArray,
) -> None:
    """Make a closing contact active if it is violated, and give it a share of its particles' masses."""
    contact = i64(shortlist[entry])
    id_row = IDS_PER_CONTACT * contact
    row = VALUES_PER_CONTACT * contact
    if records.ids[id_row + STATUS] != CLOSING:
        return
    gap, motion = _gap_and_motion(contact, records, state, sums, counts)
    if gap < 0:
        # Friction has no hold on the slip of the substeps before this one.
        store_row(records.values, row + ANCHOR, (*scale(1 - 1 / counts[SUBSTEPS_DONE], motion), 0.0))
        records.ids[id_row + STATUS] = ACTIVE
        for k in range(4):
            point = records.ids[id_row + k]
            weight = records.values[row + k]
            if weight and point < len(sums.splits):
                atomic_add(sums.splits, point, to_fixed(_SPLIT_SCALE * abs(weight)))


@inline
def _add_collider_impulse(contact: int, records: Records, sums: PushSums, impulse: Vector) -> None:
    """Add the reaction to what a contact has given the particles to the impulse on its collider."""
    id_row = IDS_PER_CONTACT * contact
    collider = records.ids[id_row + COLLIDER]
    if collider == NO_COLLIDER or not dot(impulse, impulse) > 0:
        return
    collider_weight = 0.0
    for k in range(4):
        if records.ids[id_row + k] < len(sums.splits):
            collider_weight -= records.values[VALUES_PER_CONTACT * contact + k]
    sum_row = ROWS_PER_COLLIDER * i64(collider) + (contact // _CONTACTS_PER_RUN) % ROWS_PER_COLLIDER
    factor = collider_weight * IMPULSE_SCALE / (sums.model_mass * sums.model_size)
    add_fixed(sums.collider_impulses, 4 * sum_row, factor, impulse)


@kernel(cost=35)
def push(
    entry: int,
    records: Records,
    shortlist: DeviceArray,
    state: ParticleRows,
    sums: PushSums,
    counts: DeviceArray,
    is_last: bool,
    is_mending: bool,
) -> None:
    """Solve an active contact alone, on its shares of the masses, and sum what that moves the particles.

    Args:
        is_last: Whether no other pass follows on this list in this substep.
        is_mending: Whether the pass is the guard's, whose moves are spread over the whole interval.
    """
    contact = i64(shortlist[entry])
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

    normal = load_row(records.values, row + PLANE)[:3]
    anchor = load_row(records.values, row + ANCHOR)[:3]
    x, y, z, guarded_gap = load_row(records.values, row + IMPULSE)
    earlier = scale(inverse_effective_mass, (x, y, z))
    gap, motion = _gap_and_motion(contact, records, state, sums, counts)
    from_anchor = subtract(motion, anchor)
    friction = records.values[row + FRICTION_COEFFICIENT]
    # The gap already allows for an old overlap, so all that it shows is undone here.
    correction = contact_correction(gap, normal, from_anchor, earlier, friction, 0.0, 0.0)
    effective_mass = 1 / inverse_effective_mass
    impulse = scale(effective_mass, correction)
    if is_last:
        # The anchor slides by the slip that friction could not undo, and stays if the contact sticks.
        store_row(records.values, row + ANCHOR, (*add(motion, subtract(correction, earlier)), 0.0))
        store_row(records.values, row + IMPULSE, (0.0, 0.0, 0.0, guarded_gap))
        share = 1 / counts[SUBSTEPS_DONE] if is_mending else 1.0
        _add_collider_impulse(contact, records, sums, scale(share, impulse))
    else:
        store_row(records.values, row + IMPULSE, (*impulse, guarded_gap))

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
