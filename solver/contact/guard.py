"""The test that keeps surfaces from crossing, whatever the forces did.

An interval is safe if no contact closes along its straight path, and every point ends near where it was bound
when contacts were listed, so that no pair can be missing from the list. An unsafe one is pushed some
more, and then held by the impact zones of `zones`.
"""

import math

from ...runtime.compiling import inline
from ...runtime.intrinsics import atomic_max, load_row
from ...runtime.kernels import kernel
from ...runtime.kinds import DeviceArray
from ..particles.rows import vector_at
from ..vectors import dot, subtract
from .closest import HIT, gap_along, points_of, trace
from .counts import UNSAFE, set_flag
from .paths import Paths
from .records import (
    GUARDED_GAP,
    IDS_PER_CONTACT,
    KIND,
    ON_SHAPE,
    PLANE,
    TWO_EDGES,
    VALUES_PER_CONTACT,
    Records,
    point_ids_of,
)

_ROUNDING = 1e-9  # A pair that loses no more than this share of its distance has come no closer.


@inline
def is_unsafe(contact: int, records: Records, paths: Paths) -> bool:
    """Return whether a contact's elements would close to less than its guarded gap.

    A pair that starts within that gap is safe as long as it comes no closer.
    """
    kind = records.ids[IDS_PER_CONTACT * contact + KIND]
    if kind == ON_SHAPE:  # Those are left to `shape_guard`.
        return False
    are_edges = kind == TWO_EDGES
    ids = point_ids_of(records, contact)
    start = points_of(paths.start, ids)
    end = points_of(paths.end, ids)
    normal = load_row(records.values, VALUES_PER_CONTACT * contact + PLANE)[:3]
    guarded_gap = records.values[VALUES_PER_CONTACT * contact + GUARDED_GAP]
    # The contact's own plane nearly always parts the two all the way.
    if min(gap_along(normal, start, are_edges), gap_along(normal, end, are_edges)) >= guarded_gap:
        return False
    traced = trace(start, end, are_edges, math.inf, guarded_gap)
    least_distance = min(traced.first_distance * (1 - _ROUNDING), guarded_gap)
    return traced.verdict == HIT or not traced.last_distance >= least_distance


@kernel(cost=15)
def check_contact(contact: int, records: Records, paths: Paths, counts: DeviceArray) -> None:
    """Flag the interval as unsafe, and the contact's points as suspect, if this contact is unsafe."""
    if is_unsafe(contact, records, paths):
        set_flag(counts, UNSAFE)
        for k in range(4):
            atomic_max(paths.is_suspect, records.ids[IDS_PER_CONTACT * contact + k], 1)


@kernel(cost=1.5)
def check_point(i: int, paths: Paths, allowance: float, counts: DeviceArray) -> None:
    """Flag the interval as unsafe, and a point as suspect, if its end has strayed beyond `allowance`."""
    strayed = subtract(vector_at(paths.end, i), vector_at(paths.listed_end, i))
    has_strayed = not dot(strayed, strayed) <= allowance * allowance
    paths.is_suspect[i] = 1 if has_strayed else 0
    if has_strayed:
        set_flag(counts, UNSAFE)
