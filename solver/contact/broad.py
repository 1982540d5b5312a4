"""Lists the pairs of patches that may meet, by a refitted tree of boxes with eight children to a node.

Each point has a box, with room for its motion to go on. The list serves until some point leaves its box.
If there is no mesh collider the boxes may all shift together, so free flight needs no new list.
"""

import math
from typing import NamedTuple

import numpy as np

from ...runtime.compiling import inline
from ...runtime.intrinsics import atomic_add, atomic_max, eight_at_most, load_row, store_row, trailing_zeros
from ...runtime.kernels import kernel
from ...runtime.kinds import Array, i64, u64
from ..particles.rows import FARTHEST
from ..vectors import add_scaled, dot, subtract
from .counts import ALL, DRIFT, HALF, LOST, OPEN, OUTDATED, PAIRS, POINTS, RELIST, flag, whole
from .surfaces import BODY, EDGES, VERTEX, Patches, rows_of

CHUNK = 64
# In edge lengths: the room around a point, and the most that is added ahead of it.
_MARGIN, _AHEAD = 0.3, 1.0
_MOST_SUBSTEPS = 10.0
_FINE = 2.0**-20


class Paths(NamedTuple):
    """Rows of four for each point, in float64.

    Attributes:
        start: Where it is safe. Its fourth number is its mass, which is infinite if nothing can push it.
        end: Where it is bound for. The fourth number is 1 if an analytic collider supports it.
        listed: Its end when contacts were last listed.
        moved: From its last start to this one.
    """

    start: Array
    end: Array
    listed: Array
    moved: Array


class Tree(NamedTuple):
    """A box is its lows, and its highs negated.

    Attributes:
        rooms: The points' boxes, in rows of eight.
        boxes: Nodes of 6 x 8, from the patches' level up. Each level starts at its entry in `levels`.
        padding: For each body's boxes.
        shift: The part of this substep's motion that all points have in common.
    """

    rooms: Array
    boxes: Array
    levels: Array
    padding: Array
    shift: Array
    edge: float


class Pairs(NamedTuple):
    """Each array has two halves, so that a new list can inherit what was known of the last.

    Attributes:
        spans: For each of the model's patches, where its pairs begin and end.
        near: A bit for each pair of elements that is watched. Beyond 64, they share bits.
        slack: How far out of reach all other elements are at the start.
    """

    spans: Array
    patches: Array
    near: Array
    slack: Array


def level_starts(patches: int) -> np.ndarray:
    sizes = [max(-(-patches // 8), 1)]
    while sizes[-1] > 1:
        sizes.append(-(-sizes[-1] // 8))
    return np.cumsum([0, *sizes])


@kernel(cost=5 * CHUNK, grain=1)
def survey(chunk: int, paths: Paths, tree: Tree, counts: Array) -> None:
    """Bounds how far points are beyond each side of their boxes, and how far they move each way."""
    first, last = chunk * CHUNK, min((chunk + 1) * CHUNK, counts[POINTS])
    for axis in range(3 * (first < last)):
        below = above = back = forth = -math.inf
        is_lost = False
        for i in range(u64(first), u64(last)):
            at = u64(4) * i + u64(axis)
            end, room = paths.end[at], at + u64(4) * i
            paths.listed[at] = end
            if paths.start[u64(4) * i + u64(3)]:  # The spare point has no mass.
                move, is_lost = end - paths.start[at], is_lost | (not abs(end) < FARTHEST)
                below, above = max(below, tree.rooms[room] - end), max(above, end + tree.rooms[room + u64(4)])
                back, forth = max(back, -move), max(forth, move)
        for k, bound in enumerate((below, above, back, forth)):
            atomic_max(counts, DRIFT + 4 * axis + k, whole(bound / (_FINE * tree.edge)))
        if is_lost:
            flag(counts, LOST)


@kernel(cost=1)
def decide(_: int, tree: Tree, counts: Array) -> None:
    is_stale, may_shift = counts[OUTDATED] != 0, len(tree.padding) == 1
    for axis in range(3):
        at = DRIFT + 4 * axis
        below, above, back, forth = load_row(counts, at)
        is_stale |= below + above > 0 if may_shift else max(below, above) > 0
        tree.shift[axis] = min(max(-back, 0), forth) * _FINE * tree.edge * may_shift
        store_row(counts, at, (-ALL, -ALL, -ALL, -ALL))
    if counts[LOST]:
        counts[OPEN] = 0
    counts[RELIST] = ALL * (is_stale and counts[OPEN] != 0)
    if counts[RELIST]:
        counts[HALF], counts[PAIRS], counts[OUTDATED] = 1 - counts[HALF], 0, 0


@kernel(cost=8)
def make_room(i: int, paths: Paths, tree: Tree) -> None:
    start, margin = load_row(paths.start, 4 * i)[:3], _MARGIN * tree.edge
    move = subtract(subtract(load_row(paths.end, 4 * i)[:3], start), load_row(tree.shift, 0)[:3])
    times = max(min(_AHEAD * tree.edge / math.sqrt(dot(move, move)), _MOST_SUBSTEPS), 1.0)
    x, y, z = add_scaled(start, times, move)
    low = min(x, start[0]) - margin, min(y, start[1]) - margin, min(z, start[2]) - margin
    high = -max(x, start[0]) - margin, -max(y, start[1]) - margin, -max(z, start[2]) - margin
    store_row(tree.rooms, 8 * i, (*low, 0.0))
    store_row(tree.rooms, 8 * i + 4, (*high, 0.0))


@kernel(cost=20)
def bound_patch(patch: int, patches: Patches, tree: Tree) -> None:
    table, padding = patches.table, tree.padding[patches.table[patch, BODY]]
    for side in range(2):
        x, y, z, _ = load_row(tree.rooms, 8 * i64(table[patch, VERTEX]) + 4 * side)
        for row in rows_of(patch, EDGES, table):
            far = load_row(tree.rooms, 8 * i64(patches.edges[row, 1]) + 4 * side)
            x, y, z = min(x, far[0]), min(y, far[1]), min(z, far[2])
        at = 48 * (patch >> 3) + 24 * side + (patch & 7)
        tree.boxes[at], tree.boxes[at + 8], tree.boxes[at + 16] = x - padding, y - padding, z - padding


@kernel(cost=30)
def refit(node: int, level: int, tree: Tree) -> None:
    child, parent = 48 * (tree.levels[level] + node), 48 * (tree.levels[level + 1] + (node >> 3)) + (node & 7)
    for side in range(6):
        least = math.inf
        for k in range(8):
            least = min(least, tree.boxes[u64(child + 8 * side + k)])
        tree.boxes[u64(parent + 8 * side)] = least


@inline
def _overlapping(tree: Tree, level: int, node: int, patch: int, least: int) -> int:
    """A bit for each child that meets the patch's box, and holds patches from `least` on."""
    at, own = 48 * (tree.levels[level] + node), 48 * (patch >> 3) + (patch & 7)
    bits = 255 << min(max((least >> 3 * level) - 8 * node, 0), 8)
    for axis in range(3):
        bits &= eight_at_most(tree.boxes, at + 8 * axis, -tree.boxes[u64(own + 24 + 8 * axis)])
        bits &= eight_at_most(tree.boxes, at + 24 + 8 * axis, -tree.boxes[u64(own + 8 * axis)])
    return bits


@kernel(cost=400, grain=16)
def list_pairs(patch: int, tree: Tree, pairs: Pairs, counts: Array, first_partner: int) -> None:
    """Walks the tree twice: to count, and to fill. `waiting` is a stack, with a byte for each level."""
    half, room, top = counts[HALF], len(pairs.near) // 2, len(tree.levels) - 2
    old, last_old = pairs.spans[patch, 2 - 2 * half], pairs.spans[patch, 3 - 2 * half]
    least, at = max(patch + 1, first_partner), 0
    for is_filling in range(2):
        level, node, waiting, bits = top + 1, 0, 0, 1
        while level <= top or bits:
            if not bits:
                level, node, waiting, bits = level + 1, node >> 3, waiting >> 8, waiting & 255
                continue
            child, bits = 8 * node + trailing_zeros(u64(bits)), bits & bits - 1
            if level:
                level, node, waiting = level - 1, child, waiting << 8 | bits
                bits = _overlapping(tree, level, node, patch, least)
                continue
            if is_filling and at < room:
                while old < last_old and pairs.patches[u64(old), 1] < child:
                    old += 1
                is_known, place = (
                    old < last_old and pairs.patches[u64(old), 1] == child,
                    u64(half * room + at),
                )
                pairs.patches[place, 0], pairs.patches[place, 1] = patch, child
                pairs.near[place] = pairs.near[u64(old)] if is_known else 0
                pairs.slack[place] = pairs.slack[u64(old)] if is_known else -1.0
            at += 1
        if not is_filling:
            at = atomic_add(counts, PAIRS, at)
        pairs.spans[patch, 2 * half + is_filling] = half * room + min(at, room)
