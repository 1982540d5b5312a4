"""The broad phase, which lists the pairs of patches that may meet.

It uses a bounding volume hierarchy with eight children to a node, whose shape is fixed and whose boxes are
refitted. Each point has a box, with room for its motion to go on, and the list serves until some point leaves
its box. If there is no mesh collider the boxes may all shift together, so free flight needs no new list.

A box is stored as its three lows and its three highs negated, so that the union of boxes is their minimum.
"""

import math
from typing import NamedTuple

import numpy as np

from ...runtime.compiling import inline
from ...runtime.intrinsics import atomic_add, atomic_max, eight_at_most, load_row, store_row, trailing_zeros
from ...runtime.kernels import kernel
from ...runtime.kinds import DeviceArray, i64, u64
from ..particles.rows import FARTHEST, vector_at
from ..vectors import add_scaled, dot, subtract
from . import counts as slots
from .counts import ALL, as_flag, set_flag
from .fixed_point import to_fixed
from .paths import MASS, Paths, move_of
from .surfaces import BODY, EDGES, VERTEX, Patches, rows_of

POINTS_PER_CHUNK = 64

# A point's box is a row of four with its lows, and another with its negated highs.
POINT_BOX_SIZE = 8
_POINT_HIGHS = 4

# A node is its children's boxes, as six runs of eight: the eight low x, the eight low y, and so on. Child k
# of node n is node 8 n + k of the level below, so shifts by 3 bits go up and down. Level 0's are patches.
_CHILDREN = 8
_NODE_HIGHS = 3 * _CHILDREN
NODE_SIZE = 6 * _CHILDREN
_ALL_CHILDREN = 0xFF

# A point's box has this margin, in edge lengths. It reaches ahead along the point's motion by a number of
# edge lengths or of substeps, whichever is less.
_MARGIN = 0.3
_EDGES_AHEAD = 1.0
_SUBSTEPS_AHEAD = 10.0

_BOUND_UNIT = 2.0**-20  # In edge lengths. Bounds are integers, so that an atomic maximum can gather them.
_UNKNOWN_SLACK = -1.0


class Tree(NamedTuple):
    """The hierarchy of boxes.

    Attributes:
        point_boxes: Each point's box.
        nodes: All levels' nodes, from the level of the patches up to the root.
        level_starts: The first node of each level, and then the number of nodes.
        padding: For each body, what its patches' boxes are widened by.
        common_move: The part of this substep's motion that all points share.
        edge_length: The model's typical edge length.
    """

    point_boxes: DeviceArray
    nodes: DeviceArray
    level_starts: DeviceArray
    padding: DeviceArray
    common_move: DeviceArray
    edge_length: float


class PatchPairs(NamedTuple):
    """The list of pairs. Each array has two halves, so that a new list can inherit from the last one.

    Attributes:
        spans: For each of the model's patches, where its pairs begin and end in one half, and in the other.
        patches: The two patches of each pair. The first is the lower, and is always the model's.
        watched: For each pair, a bit for each pair of its elements that is near. Beyond 64, they share bits.
        slack: For each pair, how far out of reach all its other elements are at the substep's start.
    """

    spans: DeviceArray
    patches: DeviceArray
    watched: DeviceArray
    slack: DeviceArray


@inline
def place_of_pair(pair: int, pairs: PatchPairs, counts: DeviceArray) -> int:
    """Return where a pair of the present list is in the arrays."""
    return u64(counts[slots.ACTIVE_HALF] * (len(pairs.watched) // 2) + pair)


def level_starts_for(num_patches: int) -> np.ndarray:
    """Return `Tree.level_starts` for so many patches."""
    sizes = [max(math.ceil(num_patches / _CHILDREN), 1)]
    while sizes[-1] > 1:
        sizes.append(math.ceil(sizes[-1] / _CHILDREN))
    return np.cumsum([0, *sizes])


@kernel(cost=5 * POINTS_PER_CHUNK, grain=1)
def bound_motion(chunk: int, paths: Paths, tree: Tree, counts: DeviceArray) -> None:
    """On each axis, bound how far points end below and above their boxes, and how far they move each way.

    While it has the ends at hand, it also notes them as listed, and flags any that has blown up. A list
    that is only being extended keeps the paths of all but the suspect points.
    """
    first = chunk * POINTS_PER_CHUNK
    last = min(first + POINTS_PER_CHUNK, counts[slots.MOVING_POINTS])
    if first >= last:
        return
    is_extending = counts[slots.EXTENDING] != 0
    for axis in range(3):
        below = above = backward = forward = -math.inf
        is_blown_up = False
        for i in range(u64(first), u64(last)):
            row = u64(4) * i
            if not is_extending or paths.is_suspect[i]:
                paths.listed_end[row + u64(axis)] = paths.end[row + u64(axis)]
            end = paths.listed_end[row + u64(axis)]
            if paths.start[row + u64(MASS)]:  # This leaves out the spare point.
                is_blown_up |= not abs(end) < FARTHEST
                box = u64(POINT_BOX_SIZE) * i + u64(axis)
                below = max(below, tree.point_boxes[box] - end)
                above = max(above, end + tree.point_boxes[box + u64(_POINT_HIGHS)])
                move = end - paths.start[row + u64(axis)]
                backward = max(backward, -move)
                forward = max(forward, move)
        for k, bound in enumerate((below, above, backward, forward)):
            in_units = to_fixed(bound / (_BOUND_UNIT * tree.edge_length))
            atomic_max(counts, slots.MOTION_BOUNDS + 4 * axis + k, in_units)
        if is_blown_up:
            set_flag(counts, slots.BLOWN_UP)


@kernel(cost=1)
def decide_to_relist(_: int, tree: Tree, counts: DeviceArray) -> None:
    """Flag RELISTING if `bound_motion` found points out of their boxes, and reset its bounds."""
    is_outdated = counts[slots.PAIRS_OUTDATED] != 0
    may_shift = len(tree.padding) == 1  # The model is the only body.
    for axis in range(3):
        bounds = slots.MOTION_BOUNDS + 4 * axis
        below, above, backward, forward = load_row(counts, bounds)
        store_row(counts, bounds, (-ALL, -ALL, -ALL, -ALL))
        if may_shift:
            is_outdated |= below + above > 0  # No shift of all boxes would bring both sides in.
            slowest_move = min(max(-backward, 0), forward)
            tree.common_move[axis] = slowest_move * _BOUND_UNIT * tree.edge_length
        else:
            is_outdated |= max(below, above) > 0
    if counts[slots.BLOWN_UP]:
        counts[slots.OPEN] = 0
    counts[slots.RELISTING] = as_flag(is_outdated and counts[slots.OPEN] != 0)
    if counts[slots.RELISTING]:
        counts[slots.ACTIVE_HALF] = 1 - counts[slots.ACTIVE_HALF]
        counts[slots.PAIRS] = 0
        counts[slots.PAIRS_OUTDATED] = 0


@kernel(cost=8)
def bound_point(i: int, paths: Paths, tree: Tree) -> None:
    """Give a point a box around its path, and around where that leads in the next few substeps."""
    start = vector_at(paths.start, i)
    move = subtract(move_of(paths, i), vector_at(tree.common_move, 0))
    substeps = min(_EDGES_AHEAD * tree.edge_length / math.sqrt(dot(move, move)), _SUBSTEPS_AHEAD)
    x, y, z = add_scaled(start, max(substeps, 1.0), move)
    margin = _MARGIN * tree.edge_length
    lows = min(x, start[0]) - margin, min(y, start[1]) - margin, min(z, start[2]) - margin
    negated_highs = -max(x, start[0]) - margin, -max(y, start[1]) - margin, -max(z, start[2]) - margin
    store_row(tree.point_boxes, POINT_BOX_SIZE * i, (*lows, 0.0))
    store_row(tree.point_boxes, POINT_BOX_SIZE * i + _POINT_HIGHS, (*negated_highs, 0.0))


@inline
def _box_of_child(first_of_level: int, child: int) -> int:
    """Return where a child's box starts in `Tree.nodes`, given the first node of its parent's level."""
    return NODE_SIZE * (first_of_level + (child >> 3)) + (child & 7)


@kernel(cost=20)
def bound_patch(patch: int, patches: Patches, tree: Tree) -> None:
    """Give a patch the padded union of its points' boxes."""
    table = patches.table
    padding = tree.padding[table[patch, BODY]]
    for side in range(2):  # The lows, and then the negated highs.
        of_side = _POINT_HIGHS * side
        x, y, z, _ = load_row(tree.point_boxes, POINT_BOX_SIZE * i64(table[patch, VERTEX]) + of_side)
        for edge in rows_of(patch, EDGES, table):
            neighbor = load_row(tree.point_boxes, POINT_BOX_SIZE * i64(patches.edges[edge, 1]) + of_side)
            x, y, z = min(x, neighbor[0]), min(y, neighbor[1]), min(z, neighbor[2])
        at = _box_of_child(0, patch) + _NODE_HIGHS * side
        tree.nodes[at] = x - padding
        tree.nodes[at + _CHILDREN] = y - padding
        tree.nodes[at + 2 * _CHILDREN] = z - padding


@kernel(cost=30)
def refit_node(node: int, level: int, tree: Tree) -> None:
    """Store the union of a node's eight boxes in its parent."""
    children = NODE_SIZE * (tree.level_starts[level] + node)
    box = _box_of_child(tree.level_starts[level + 1], node)
    for side in range(6):
        least = math.inf
        for k in range(_CHILDREN):
            least = min(least, tree.nodes[u64(children + _CHILDREN * side + k)])
        tree.nodes[u64(box + _CHILDREN * side)] = least


@inline
def _overlapping_children(tree: Tree, level: int, node: int, patch: int, first_partner: int) -> int:
    """Return a bit for each child that meets the patch's box, and has patches from `first_partner` on."""
    children = NODE_SIZE * (tree.level_starts[level] + node)
    box = _box_of_child(0, patch)
    first_child = (first_partner >> (3 * level)) - _CHILDREN * node
    bits = _ALL_CHILDREN << min(max(first_child, 0), _CHILDREN)
    for axis in range(3):
        lows = _CHILDREN * axis
        highs = _NODE_HIGHS + lows
        bits &= eight_at_most(tree.nodes, children + lows, -tree.nodes[u64(box + highs)])
        bits &= eight_at_most(tree.nodes, children + highs, -tree.nodes[u64(box + lows)])
    return bits


@inline
def _store_pair(pairs: PatchPairs, place: int, patch: int, partner: int, old: int, old_end: int) -> int:
    """Store a pair, with what the last list knew of it. Return how far `old` has come in that list.

    Both lists have a patch's partners in ascending order, so one pass over the old ones serves for all.
    """
    while old < old_end and pairs.patches[u64(old), 1] < partner:
        old += 1
    was_listed = old < old_end and pairs.patches[u64(old), 1] == partner
    pairs.patches[place, 0] = patch
    pairs.patches[place, 1] = partner
    pairs.watched[place] = pairs.watched[u64(old)] if was_listed else 0
    pairs.slack[place] = pairs.slack[u64(old)] if was_listed else _UNKNOWN_SLACK
    return old


@kernel(cost=400, grain=16)
def list_pairs(patch: int, tree: Tree, pairs: PatchPairs, counts: DeviceArray, first_partner: int) -> None:
    """List the later patches, from `first_partner` on, whose boxes meet that of one of the model's.

    It walks the tree depth first, twice: to count the pairs and reserve their places, and then to store them.
    """
    half = counts[slots.ACTIVE_HALF]
    capacity = len(pairs.watched) // 2
    root_level = len(tree.level_starts) - 2
    old = pairs.spans[patch, 2 * (1 - half)]
    old_end = pairs.spans[patch, 2 * (1 - half) + 1]
    lowest_partner = max(patch + 1, first_partner)
    pair = 0
    for walk in range(2):
        is_storing = walk == 1
        # Start above the root, at a node whose only child is the root.
        level = root_level + 1
        node = 0
        unvisited = 1  # It has a bit for each child of `node`.
        stack = 0  # It has the ancestors' `unvisited`, a byte for each.
        while level <= root_level or unvisited:
            if not unvisited:  # Go up.
                level += 1
                node >>= 3
                unvisited = stack & _ALL_CHILDREN
                stack >>= _CHILDREN
                continue
            child = _CHILDREN * node + trailing_zeros(u64(unvisited))
            unvisited &= unvisited - 1
            if level > 0:  # Go down.
                level -= 1
                node = child
                stack = (stack << _CHILDREN) | unvisited
                unvisited = _overlapping_children(tree, level, node, patch, lowest_partner)
                continue
            if is_storing and pair < capacity:
                old = _store_pair(pairs, u64(half * capacity + pair), patch, child, old, old_end)
            pair += 1
        if not is_storing:
            pair = atomic_add(counts, slots.PAIRS, pair)
        # After the first walk this is where the patch's pairs begin, and after the second where they end.
        pairs.spans[patch, 2 * half + walk] = half * capacity + min(pair, capacity)
