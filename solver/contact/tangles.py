"""Of surfaces that were placed touching or crossed, neither is in front. They are left out until they part.

Each point keeps the partners with which it is tangled, and two elements are left out if any of their points
are partners. A crossing must be able to travel, or it could never slide off an edge. But it may not grow, or
one vertex that pokes through would let a whole garment follow. So the guard counts the crossings at the
paths' ends. If there would be more than at first, it locks the tangles: for the rest of the step no pair is
left out. No vertex then passes a triangle and no edge an edge, so the same edges cross the same triangles.
"""

from typing import NamedTuple

from ...runtime.compiling import inline
from ...runtime.intrinsics import atomic_add, atomic_max
from ...runtime.kernels import kernel
from ...runtime.kinds import DeviceArray, i64
from ..particles.rows import vector_at
from .broad import PatchPairs, place_of_pair
from .closest import PointIds, closest, pierces, points_of
from .counts import CROSSINGS, END_CROSSINGS, TOUCHING_PAIRS
from .surfaces import BODY, EDGES, TRIANGLES, VERTEX, Patches, count_element_pairs, element_pair, rows_of

MOST_PARTNERS = 16
NO_PARTNER = -1

# The kinds of search.
FOLLOW = 0  # In each substep, add the crossings that known tangles have traveled to.
REVIEW = 1  # In each step, keep only the partners that still cross, or are still within the thickness.
PLACE = 2  # When surfaces are placed, find all that cross or touch.
COUNT = 3  # In each check of safety, only count the crossings that known tangles would have.


class Tangles(NamedTuple):
    """The points' partners. Each point has a row of MOST_PARTNERS, largest first, padded with NO_PARTNER.

    Attributes:
        partners: Those in force.
        found: Those that a search is gathering, which become `partners` when it is over.
        is_patch_tangled: For each patch, whether any of its points has a partner.
    """

    partners: DeviceArray
    found: DeviceArray
    is_patch_tangled: DeviceArray


class TouchDistances(NamedTuple):
    """The distances within which elements count as touching.

    Attributes:
        when_placed: For a PLACE search. If it is 0, searches look only for crossings.
        until_parted: For a REVIEW, by body.
    """

    when_placed: float
    until_parted: DeviceArray


@inline
def _has_partner(partners: DeviceArray, point: int, partner: int) -> bool:
    """Return whether `partner` is in the row of `point`."""
    row = MOST_PARTNERS * i64(point)
    slot = 0
    while slot < MOST_PARTNERS - 1 and partners[row + slot] > partner:
        slot += 1
    return partners[row + slot] == partner


@inline
def _pick(ids: tuple[int, ...], k: int) -> int:
    """Return `ids[k]` of four or five. A GPU keeps a tuple in registers only if no variable indexes it."""
    of_first_two = ids[1] if k & 1 else ids[0]
    of_next_two = ids[3] if k & 1 else ids[2]
    of_four = of_next_two if k & 2 else of_first_two
    return ids[-1] if k == 4 else of_four


@inline
def is_left_out(ids: PointIds, are_edges: bool, partners: DeviceArray) -> bool:
    """Return whether a point of one element is a partner of a point of the other."""
    size_of_first = 2 if are_edges else 1
    for i in range(size_of_first):
        for j in range(size_of_first, 4):
            a = _pick(ids, i)
            b = _pick(ids, j)
            if _has_partner(partners, a, b) or _has_partner(partners, b, a):
                return True
    return False


@inline
def _insert_partner(found: DeviceArray, point: int, partner: int) -> None:
    """Insert without locks. A row ends up with its largest partners, in whatever order they come."""
    for slot in range(MOST_PARTNERS):
        old = atomic_max(found, MOST_PARTNERS * i64(point) + slot, partner)
        if old == partner or old < 0:
            break
        partner = min(old, partner)  # The slot keeps the larger, and the smaller goes on to the next.


@inline
def _note_partners(ids: tuple[int, ...], size_of_first: int, may_be_new: bool, tangles: Tangles) -> None:
    """Note each point of two elements as a partner of each point of the other."""
    for i in range(len(ids)):
        for j in range(len(ids)):
            a = _pick(ids, i)
            b = _pick(ids, j)
            are_of_both_elements = (i < size_of_first) != (j < size_of_first)
            if are_of_both_elements and (may_be_new or _has_partner(tangles.partners, a, b)):
                _insert_partner(tangles.found, a, b)


@kernel(cost=8)
def mark_tangled_patch(patch: int, patches: Patches, tangles: Tangles) -> None:
    """Note whether any of a patch's points has a partner."""
    is_tangled = tangles.partners[MOST_PARTNERS * i64(patches.table[patch, VERTEX])] >= 0
    for edge in rows_of(patch, EDGES, patches.table):
        is_tangled |= tangles.partners[MOST_PARTNERS * i64(patches.edges[edge, 1])] >= 0
    tangles.is_patch_tangled[patch] = is_tangled


@kernel(cost=15)
def find_tangles(
    pair: int,
    search: int,
    patches: Patches,
    pairs: PatchPairs,
    start: DeviceArray,
    tangles: Tangles,
    touching: TouchDistances,
    counts: DeviceArray,
) -> None:
    """Count the elements of two patches that cross or touch at `start`, and note their points in `found`."""
    table, triangles, edges = patches
    place = place_of_pair(pair, pairs, counts)
    a = pairs.patches[place, 0]
    b = pairs.patches[place, 1]
    if search != PLACE and not (tangles.is_patch_tangled[a] and tangles.is_patch_tangled[b]):
        return

    # Look for each patch's edges, pq, through the other's triangles, rst.
    for is_swapped in range(2):
        for edge in rows_of(b if is_swapped else a, EDGES, table):
            for triangle in rows_of(a if is_swapped else b, TRIANGLES, table):
                p, q = edges[edge, 0], edges[edge, 1]
                r, s, t = triangles[triangle, 0], triangles[triangle, 1], triangles[triangle, 2]
                are_disjoint = (p != r) & (p != s) & (p != t) & (q != r) & (q != s) & (q != t)
                if are_disjoint and pierces(vector_at(start, p), *points_of(start, (q, r, s, t))):
                    atomic_add(counts, END_CROSSINGS if search == COUNT else CROSSINGS, 1)
                    if search != COUNT:
                        _note_partners((p, q, r, s, t), 2, search != REVIEW, tangles)

    if search in (FOLLOW, COUNT) or not touching.when_placed:
        return
    within = touching.when_placed if search == PLACE else touching.until_parted[table[b, BODY]]
    for k in range(count_element_pairs(a, b, table)):
        ids, are_edges, are_disjoint = element_pair(k, a, b, patches)
        may_touch = are_disjoint and (search == PLACE or is_left_out(ids, are_edges, tangles.partners))
        if may_touch and closest(points_of(start, ids), are_edges).distance < within:
            atomic_add(counts, TOUCHING_PAIRS, 1)
            _note_partners(ids, 2 if are_edges else 1, search == PLACE, tangles)


@kernel(cost=2)
def overwrite_partners(point: int, source: DeviceArray, target: DeviceArray, clears: bool) -> None:
    """Copy a point's row of partners, or with `clears` empty it. Most rows are empty, and are skipped."""
    row = MOST_PARTNERS * point
    if max(source[row], target[row]) >= 0:
        for at in range(row, row + MOST_PARTNERS):
            target[at] = NO_PARTNER if clears else source[at]
