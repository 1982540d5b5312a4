"""A tree of oriented boxes over a polygon's corners, which finds whether any lies in a triangle.

Node 1 is the root, and the children of node k are 2k and 2k + 1.
"""

import math
from typing import NamedTuple

import numpy as np

from ..runtime.compiling import inline

# Distances under this are rounding, in a polygon of unit size.
NOISE = 1e-13

_LEAF_SIZE = 8
# Splitting along the outline must leave each half at most this share of the area of their parent's box.
_LARGEST_SHARE = 0.8


class CornerTree(NamedTuple):
    """`boxes` has each node's center, unit axis, and half extents along and across that axis."""

    boxes: np.ndarray  # (nodes, 6)
    remaining: np.ndarray  # (nodes,): how many of a node's corners have not been removed.
    leaf_starts: np.ndarray  # (leaves + 1,): each leaf's range in `corners`.
    corners: np.ndarray
    leaf_of: np.ndarray  # (corners,): the node that is each corner's leaf.
    is_removed: np.ndarray


def _bounds(count: int, nodes: int) -> np.ndarray:
    """Where each node of one level starts, and where the last one ends."""
    return np.arange(nodes + 1) * count // nodes


def _boxes(points: np.ndarray, bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a box on the principal axis of each run of complex points, and their places along it."""
    starts = bounds[:-1]
    sizes = np.diff(bounds)
    means = np.add.reduceat(points, starts) / sizes
    offsets = points - np.repeat(means, sizes)
    axes = np.exp(0.5j * np.angle(np.add.reduceat(offsets**2, starts)))
    local = offsets * np.repeat(axes.conj(), sizes)
    lows = np.minimum.reduceat(local.real, starts) + 1j * np.minimum.reduceat(local.imag, starts)
    highs = np.maximum.reduceat(local.real, starts) + 1j * np.maximum.reduceat(local.imag, starts)
    centers = means + axes * (lows + highs) / 2
    halves = (highs - lows) / 2 + NOISE * (1 + 1j)
    return np.column_stack([centers, axes, halves]).view(float), local.real


def corner_tree(flat: np.ndarray) -> CornerTree:
    """Build the tree of (n, 2) corners, a level at a time.

    Ears are long and thin where the outline is, as in a star or a comb. Runs of the outline then have boxes
    that lie alongside the ears, and miss them. A spiral's runs enclose one another, so it is split in space.
    """
    count = len(flat)
    points = flat[:, 0] + 1j * flat[:, 1]
    corners = np.arange(count)  # Within each node they stay in the order of the outline.
    levels = [np.zeros((1, 6))]
    remaining = [np.zeros(1, np.int64)]
    nodes = 1
    while True:
        bounds = _bounds(count, nodes)
        owners = np.repeat(np.arange(nodes), np.diff(bounds))
        boxes, along = _boxes(points[corners], bounds)
        levels.append(boxes)
        remaining.append(np.diff(bounds))
        if count <= nodes * _LEAF_SIZE:
            break
        nodes *= 2
        halved = _bounds(count, nodes)
        runs, _ = _boxes(points[corners], halved)
        larger_run = (runs[:, 4] * runs[:, 5]).reshape(-1, 2).max(axis=1)
        splits_in_space = larger_run > _LARGEST_SHARE * boxes[:, 4] * boxes[:, 5]
        if splits_in_space.any():
            corners = corners[np.lexsort([np.where(splits_in_space[owners], along, 0), owners])]
            children = np.repeat(np.arange(nodes), np.diff(halved))
            corners = np.sort(children * count + corners) % count
    leaf_of = np.empty(count, np.int64)
    leaf_of[corners] = nodes + owners
    is_removed = np.zeros(count, bool)
    return CornerTree(np.vstack(levels), np.concatenate(remaining), bounds, corners, leaf_of, is_removed)


@inline
def remove_corner(tree: CornerTree, corner: int) -> None:
    tree.is_removed[corner] = True
    node = tree.leaf_of[corner]
    while node > 0:
        tree.remaining[node] -= 1
        node //= 2


Point = tuple[float, float]
Side = tuple[float, float, float]
"""A unit normal that points into the triangle, and the least that its product with a point inside can be."""


@inline
def _side(start: Point, end: Point) -> Side:
    length = math.hypot(end[0] - start[0], end[1] - start[1])
    x = (start[1] - end[1]) / length
    y = (end[0] - start[0]) / length
    return x, y, x * start[0] + y * start[1] - NOISE


@inline
def _box_is_behind(boxes: np.ndarray, node: int, side: Side) -> bool:
    x, y, least = side
    along = abs(x * boxes[node, 2] + y * boxes[node, 3]) * boxes[node, 4]
    across = abs(y * boxes[node, 2] - x * boxes[node, 3]) * boxes[node, 5]
    return x * boxes[node, 0] + y * boxes[node, 1] + along + across < least


@inline
def _in_box_frame(boxes: np.ndarray, node: int, point: Point) -> Point:
    x = point[0] - boxes[node, 0]
    y = point[1] - boxes[node, 1]
    return x * boxes[node, 2] + y * boxes[node, 3], y * boxes[node, 2] - x * boxes[node, 3]


@inline
def _triangle_is_beside(boxes: np.ndarray, node: int, a: Point, b: Point, c: Point) -> bool:
    au, av = _in_box_frame(boxes, node, a)
    bu, bv = _in_box_frame(boxes, node, b)
    cu, cv = _in_box_frame(boxes, node, c)
    gap_along = max(min(au, bu, cu), -max(au, bu, cu)) - boxes[node, 4]
    gap_across = max(min(av, bv, cv), -max(av, bv, cv)) - boxes[node, 5]
    return max(gap_along, gap_across) > 0


@inline
def _is_within(side: Side, point: Point) -> bool:
    return side[0] * point[0] + side[1] * point[1] >= side[2]


@inline
def holds_a_corner(tree: CornerTree, flat: np.ndarray, a: Point, b: Point, c: Point) -> tuple[bool, int]:
    """Return whether a corner lies in or on a counterclockwise triangle, and how many nodes were visited."""
    ab = _side(a, b)
    bc = _side(b, c)
    ca = _side(c, a)
    boxes = tree.boxes
    first_leaf = len(tree.leaf_starts) - 1
    node = 1
    visits = 0
    while node > 0:
        visits += 1
        is_apart = (
            tree.remaining[node] == 0
            or _triangle_is_beside(boxes, node, a, b, c)
            or _box_is_behind(boxes, node, ab)
            or _box_is_behind(boxes, node, bc)
            or _box_is_behind(boxes, node, ca)
        )
        if not is_apart and node < first_leaf:
            node *= 2
            continue
        if not is_apart:
            for at in range(tree.leaf_starts[node - first_leaf], tree.leaf_starts[node - first_leaf + 1]):
                corner = tree.corners[at]
                point = flat[corner, 0], flat[corner, 1]
                # Positions are compared, since a hole's bridge visits its ends twice.
                if tree.is_removed[corner] or point in (a, b, c):
                    continue
                if _is_within(ab, point) and _is_within(bc, point) and _is_within(ca, point):
                    return True, visits
        # Climb out of every subtree that is finished, and go on to the next sibling.
        while node % 2 == 1:
            node //= 2
        if node > 0:
            node += 1
    return False, visits
