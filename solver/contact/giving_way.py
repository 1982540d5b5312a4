"""Lets a mesh collider dent where it pinches the model, so that the pinch can slide and open again.

An impact zone stops a pinch by making both its jaws move alike. That alone would glue them together: a thumb
that grazes the ribs would stay there while the arm goes on. So once a zone has held a collider's vertex back,
the vertex gives way along its contacts' normals instead, and keeps the rest of its motion.

Nothing here is needed for safety. The zones hold whatever is still unsafe afterwards.
"""

from ...runtime.compiling import inline
from ...runtime.intrinsics import atomic_max, load_row, store_row, unrolled
from ...runtime.kernels import looped
from ...runtime.kinds import DeviceArray, i64
from ..particles.rows import vector_at
from ..vectors import add, dot, scale, subtract
from . import counts as slots
from .counts import set_flag
from .guard import is_unsafe
from .paths import IS_SUPPORTED, Paths, is_any_behind
from .records import GUARDED_GAP, IDS_PER_CONTACT, PLANE, VALUES_PER_CONTACT, Records, point_ids_of
from .zones import SUM_SCALE, SUMS_PER_ZONE, Zones, widen_bounds

# A vertex retreats to so many guarded gaps, which leaves a margin for the turning of the contact's plane.
_RETREAT_IN_GAPS = 4.0
# Turns over the points alternate with turns over the contacts, and the last is over the points.
_LAST_TURN = 8
_BOUNDS_PER_POINT = 6  # They borrow the first of the point's sums in `Zones`, which `hold` clears anew.
_STOP = -1


@inline
def _ask_for_room(contact: int, records: Records, paths: Paths, zones: Zones, num_particles: int) -> None:
    """Ask the collider's points of a contact to end clear of all the model's, along its normal."""
    id_row = IDS_PER_CONTACT * contact
    row = VALUES_PER_CONTACT * contact
    is_collider_first = records.ids[id_row] >= num_particles
    away = scale(1.0 if is_collider_first else -1.0, load_row(records.values, row + PLANE)[:3])
    wanted_gap = _RETREAT_IN_GAPS * records.values[row + GUARDED_GAP]
    for j in range(4):
        vertex = i64(records.ids[id_row + j])
        for k in range(4):
            particle = i64(records.ids[id_row + k])
            if vertex >= num_particles and particle < num_particles:
                gap = dot(away, subtract(vector_at(paths.end, vertex), vector_at(paths.end, particle)))
                widen_bounds(zones, SUMS_PER_ZONE * vertex, scale(max(wanted_gap - gap, 0.0), away))


@inline
def _net_retreat(axis: int, sums: DeviceArray, row: int, unit: float) -> float:
    return unit * (sums[row + 2 * axis] - sums[row + 2 * axis + 1])


@inline
def _retreat(point: int, turn: int, paths: Paths, zones: Zones) -> None:
    """Move a point's end as the last turn asked, if there was one, and clear its sums for the next."""
    row = SUMS_PER_ZONE * point
    if turn > 0:
        retreat = unrolled(3, _net_retreat, (zones.sums, row, zones.length / SUM_SCALE))
        end = load_row(paths.end, 4 * point)
        store_row(paths.end, 4 * point, (*add(end[:3], retreat), end[IS_SUPPORTED]))
    for k in range(_BOUNDS_PER_POINT):
        zones.sums[row + k] = 0


def _items_in_turn(
    turn: int, records: Records, paths: Paths, zones: Zones, counts: DeviceArray, num_particles: int
) -> int:
    """Return how many of the colliders' vertices or of the contacts a turn covers, or _STOP."""
    if turn > _LAST_TURN or (turn % 2 == 0 and turn > 0 and counts[slots.LAST_MERGE_TURN] != turn - 1):
        return _STOP
    if turn % 2 == 0:
        return len(zones.held) - num_particles
    return min(counts[slots.CONTACTS], len(records.ids) // IDS_PER_CONTACT)


@looped(_items_in_turn)
def give_way(
    i: int, turn: int, records: Records, paths: Paths, zones: Zones, counts: DeviceArray, num_particles: int
) -> None:
    """Move the colliders' ends out of each unsafe contact that has a vertex behind its pose."""
    if turn % 2 == 0:
        _retreat(num_particles + i, turn, paths, zones)
        if turn == 0 and i == 0:
            counts[slots.LAST_MERGE_TURN] = 0
        return
    if is_any_behind(paths, point_ids_of(records, i)) and is_unsafe(i, records, paths):
        _ask_for_room(i, records, paths, zones, num_particles)
        atomic_max(counts, slots.LAST_MERGE_TURN, turn)
        set_flag(counts, slots.LAGGING)
