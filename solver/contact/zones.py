"""Impact zones (Provot 1997), the guard's last resort for a substep that pushing has not made safe.

The points of each unsafe pair join a zone, and all of a zone's points move alike, which can't bring them
closer. Zones grow until no pair is unsafe. They only ever take energy, and a zone of free points keeps its
momentum.

A point is driven if its mass is infinite, as that of a pin or of a mesh collider's vertex is. It is
supported if an analytic collider is pushing it. Such points decide their zone's move. One that an analytic
collider carries counts as driven.
"""

import math
from typing import NamedTuple

import numpy as np

from ...arrays import to_device
from ...runtime.compiling import inline
from ...runtime.intrinsics import atomic_add, atomic_max, load_row, store_row, unrolled
from ...runtime.kernels import looped
from ...runtime.kinds import Device, DeviceArray, i64
from ..particles.rows import vector_at
from ..vectors import Vector, add, dot, subtract
from . import counts as slots
from .closest import PointIds
from .counts import ALL, set_flag
from .fixed_point import IMPULSE_SCALE, add_fixed, from_fixed, to_fixed
from .guard import is_unsafe
from .paths import CARRIED, IS_SUPPORTED, MASS, Paths, is_any_behind, move_of
from .records import IDS_PER_CONTACT, Records, point_ids_of

# The columns of `Zones.links`, which is a union-find forest.
_PARENT = 0
_ROOT = 1  # The root when the zones were last summed.
_TURN_MOVED = 2  # The last turn in which a zone changed the point's end.
_IS_JOINED = 3
_LINKS_PER_POINT = 4

# The columns of `Zones.sums`. The first two groups are each a sum of mass times move, and a sum of mass.
_OF_FREE_POINTS = 0
_OF_SUPPORTED_POINTS = 4
_TOTAL_MASS = 3  # Within such a group.
_DRIVEN_BOUNDS = 8  # For each axis, the farthest that a driven point goes forward, and backward.
SUMS_PER_ZONE = 14
_NO_BOUND = -ALL

SUM_SCALE = 2.0**55  # The integer for `Zones.mass`, for `Zones.length`, and for their product.
_MODEL_SIZES_PER_LENGTH = 8  # This leaves room in the sums for moves far longer than the model.
PINCHED_SHARE = 1 / 4  # A driven point that is held back by this share of the allowance is in a pinch.

# `hold` goes through these phases in order, one a turn, until a JOIN finds no unsafe pair.
_CLEAR = 0
_JOIN = 1
_SUM = 2
_MOVE = 3
_PHASES = 4
_STOP = -1

# The kinds of round.
SPARING = 0  # Contacts with a collider's vertex that is behind its pose are left for it to give way.
PLAIN = 1
JOINING_ALL = 2  # Any unsafe contact joins all the points.

# The entries of `Zones.held` that are not 0.
WAS_HELD = 1  # A zone changed the point's path earlier in this step.
JUST_HELD = 2  # It did in this substep, and the solver has yet to move the particle there.


class Zones(NamedTuple):
    """The impact zones' arrays, with a row for each point.

    Attributes:
        links: Which zone the point is in.
        sums: If the point is a zone's root, the sums from which the zone's move follows.
        free_moves: The point's move before any zone had it.
        held: WAS_HELD, JUST_HELD or 0.
        impulses: If it is a root, the impulse that its zone took from particles in this step. The root is a
            collider's vertex if the zone has one, so these add up to the impulses on colliders.
        mass: The mass by which sums are scaled to integers.
        length: The length by which they are.
        allowance: How far a point may stray from the path along which contacts were listed.
    """

    links: DeviceArray
    sums: DeviceArray
    free_moves: DeviceArray
    held: DeviceArray
    impulses: DeviceArray
    mass: float
    length: float
    allowance: float


def new_zones(
    num_points: int, model_mass: float, model_size: float, allowance: float, device: Device
) -> Zones:
    """Return the arrays for so many points, with none held."""
    return Zones(
        links=to_device(np.zeros(_LINKS_PER_POINT * num_points, np.int32), device),
        sums=to_device(np.zeros(SUMS_PER_ZONE * num_points, np.int64), device),
        free_moves=to_device(np.zeros(4 * num_points), device),
        held=to_device(np.zeros(num_points, np.int32), device),
        impulses=to_device(np.zeros(4 * num_points, np.int64), device),
        mass=model_mass,
        length=_MODEL_SIZES_PER_LENGTH * model_size,
        allowance=allowance,
    )


@inline
def _clear_point(i: int, turn: int, paths: Paths, zones: Zones, counts: DeviceArray) -> None:
    """Link a point straight to its root, and zero its sums. In the first turn it is a zone of its own."""
    links = zones.links
    row = _LINKS_PER_POINT * i
    if turn == 0:
        # It counts as moved in the turn before this, so that the first JOIN looks at every contact.
        store_row(links, row, (i, i, -1, 0))
        store_row(zones.free_moves, 4 * i, (*move_of(paths, i), 0.0))
        if i == 0:
            counts[slots.LAST_MERGE_TURN] = 0
    links[row + _PARENT] = links[row + _ROOT]
    if turn == 0 or links[row + _IS_JOINED]:
        for k in range(SUMS_PER_ZONE):
            zones.sums[SUMS_PER_ZONE * i + k] = 0 if k < _DRIVEN_BOUNDS else _NO_BOUND


@inline
def _kth_link(k: int, links: DeviceArray, ids: PointIds, column: int) -> int:
    return links[_LINKS_PER_POINT * i64(ids[k]) + column]


@inline
def _unite(links: DeviceArray, a: int, b: int) -> None:
    """Unite two zones without locks. A zone's root is its last point, which is a collider's if it has one."""
    atomic_max(links, _LINKS_PER_POINT * a + _IS_JOINED, 1)
    while a != b:
        a, b = min(a, b), max(a, b)
        old_parent = i64(atomic_max(links, _LINKS_PER_POINT * a + _PARENT, b))
        # If a was a root, that is all. Otherwise its old parent must be united with b too.
        a = b if old_parent == a else old_parent


@inline
def _join_if_unsafe(
    contact: int,
    turn: int,
    records: Records,
    paths: Paths,
    zones: Zones,
    counts: DeviceArray,
    kind: int,
) -> None:
    """Unite the zones of a contact's points, if the last MOVE has left it unsafe."""
    links = zones.links
    ids = point_ids_of(records, contact)
    a, b, c, d = unrolled(4, _kth_link, (links, ids, _ROOT))
    is_in_one_zone = a == b and a == c and a == d
    cycle_start = turn - _JOIN
    last_move_turn = cycle_start - _PHASES + _MOVE  # That of the cycle before this one.
    has_moved = max(unrolled(4, _kth_link, (links, ids, _TURN_MOVED))) == last_move_turn
    is_spared = kind == SPARING and is_any_behind(paths, ids)
    if has_moved and not is_in_one_zone and not is_spared and is_unsafe(contact, records, paths):
        root = i64(max(max(a, b), max(c, d)))
        _unite(links, i64(a), root)
        _unite(links, i64(b), root)
        _unite(links, i64(c), root)
        _unite(links, i64(d), root)
        atomic_max(counts, slots.LAST_MERGE_TURN, turn)
        if kind == JOINING_ALL:
            set_flag(counts, slots.PINCHED)
            set_flag(counts, slots.PAIRS_OUTDATED)


@inline
def widen_bounds(zones: Zones, bounds: int, move: Vector) -> None:
    """Take a move into the six sums from `bounds` on: for each axis, the farthest forward and backward."""
    for axis in range(3):
        forward = to_fixed(SUM_SCALE / zones.length * move[axis])
        atomic_max(zones.sums, bounds + 2 * axis, forward)
        atomic_max(zones.sums, bounds + 2 * axis + 1, -forward)


@inline
def _add_point_to_sums(i: int, paths: Paths, zones: Zones, joins_all: bool) -> None:
    """Find a point's root, and add the point's free move to the sums there."""
    links = zones.links
    root = len(zones.held) - 1 if joins_all else i
    while links[_LINKS_PER_POINT * root + _PARENT] != root:
        root = i64(links[_LINKS_PER_POINT * root + _PARENT])
    links[_LINKS_PER_POINT * i + _ROOT] = root

    row = SUMS_PER_ZONE * root
    mass = paths.start[4 * i + MASS]
    if mass == math.inf or paths.end[4 * i + IS_SUPPORTED] == CARRIED:
        widen_bounds(zones, row + _DRIVEN_BOUNDS, vector_at(zones.free_moves, i))
        return
    move = vector_at(zones.free_moves, i)
    fixed_mass = to_fixed(SUM_SCALE * mass / zones.mass)
    add_fixed(zones.sums, row + _OF_FREE_POINTS, fixed_mass / zones.length, move)
    atomic_add(zones.sums, row + _OF_FREE_POINTS + _TOTAL_MASS, fixed_mass)
    if paths.end[4 * i + IS_SUPPORTED]:
        add_fixed(zones.sums, row + _OF_SUPPORTED_POINTS, fixed_mass / zones.length, move)
        atomic_add(zones.sums, row + _OF_SUPPORTED_POINTS + _TOTAL_MASS, fixed_mass)


@inline
def _slowest_driven_move(axis: int, sums: DeviceArray, bounds: int, unit: float) -> float:
    """Return the move nearest to zero within the range of a zone's driven points' moves on an axis."""
    highest = sums[bounds + 2 * axis]
    lowest = -sums[bounds + 2 * axis + 1]
    return unit * min(max(lowest, 0), highest)


@inline
def _move_of_zone(root: int, zones: Zones) -> Vector:
    """Return the move of a zone's slowest driven points, or else the mean of its supported ones or of all."""
    sums = zones.sums
    row = SUMS_PER_ZONE * root
    if sums[row + _DRIVEN_BOUNDS] > _NO_BOUND:
        return unrolled(3, _slowest_driven_move, (sums, row + _DRIVEN_BOUNDS, zones.length / SUM_SCALE))
    is_supported = sums[row + _OF_SUPPORTED_POINTS + _TOTAL_MASS] > 0
    group = row + (_OF_SUPPORTED_POINTS if is_supported else _OF_FREE_POINTS)
    return from_fixed(sums, group, zones.length / max(sums[group + _TOTAL_MASS], 1))


@inline
def _move_with_zone(i: int, turn: int, paths: Paths, zones: Zones, counts: DeviceArray) -> None:
    """Give a point its zone's move, and account for the change."""
    root = i64(zones.links[_LINKS_PER_POINT * i + _ROOT])
    start = load_row(paths.start, 4 * i)
    old_end = load_row(paths.end, 4 * i)
    end = add(start[:3], _move_of_zone(root, zones))
    change = subtract(end, old_end[:3])
    mass = start[MASS]
    is_spare = mass == 0
    if is_spare or dot(change, change) == 0:
        return
    store_row(paths.end, 4 * i, (*end, old_end[IS_SUPPORTED]))
    zones.links[_LINKS_PER_POINT * i + _TURN_MOVED] = turn
    zones.held[i] = JUST_HELD
    set_flag(counts, slots.HAS_HELD)
    if mass < math.inf:
        # Impulses are counted as if over one substep, and this change is made over the whole interval.
        share_of_mass = mass / (zones.mass * counts[slots.SUBSTEPS_DONE])
        add_fixed(zones.impulses, 4 * root, -IMPULSE_SCALE * share_of_mass / zones.length, change)
    else:
        set_flag(counts, slots.LAGGING)
        if dot(change, change) > (PINCHED_SHARE * zones.allowance) ** 2:
            set_flag(counts, slots.PINCHED)


def _items_in_turn(
    turn: int, records: Records, paths: Paths, zones: Zones, counts: DeviceArray, kind: int
) -> int:
    """Return how many contacts or points a turn of `hold` covers, or _STOP if no zone has just grown."""
    phase = turn % _PHASES
    if phase == _JOIN:
        return min(counts[slots.CONTACTS], len(records.ids) // IDS_PER_CONTACT)
    if phase == _SUM and counts[slots.LAST_MERGE_TURN] != turn - 1:
        return _STOP
    return len(zones.held)


@looped(_items_in_turn)
def hold(
    i: int, turn: int, records: Records, paths: Paths, zones: Zones, counts: DeviceArray, kind: int
) -> None:
    """Grow zones until no listed contact is unsafe, but for those that this `kind` of round spares."""
    joins_all = kind == JOINING_ALL
    phase = turn % _PHASES
    if phase == _CLEAR:
        _clear_point(i, turn, paths, zones, counts)
    elif phase == _JOIN:
        _join_if_unsafe(i, turn, records, paths, zones, counts, kind)
    elif joins_all or zones.links[_LINKS_PER_POINT * i + _IS_JOINED]:
        if phase == _SUM:
            _add_point_to_sums(i, paths, zones, joins_all)
        else:
            _move_with_zone(i, turn, paths, zones, counts)
