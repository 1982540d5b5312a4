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

# The columns of a box: its center, its unit axis, and its half extents along that axis and across it.
_CENTER_X, _CENTER_Y, _AXIS_X, _AXIS_Y, _HALF_LENGTH, _HALF_WIDTH = range(6)

Point = tuple[float, float]
HalfPlane = tuple[float, float, float]
"""The points p with `normal . p >= offset`, as the unit normal's x and y, and the offset."""


class CornerTree(NamedTuple):
    """A complete binary tree of boxes over the corners of one polygon. Row 0 of the nodes is unused."""

    boxes: np.ndarray  # (nodes, 6): each node's box, in the columns that are named above.
    remaining: np.ndarray  # (nodes,): how many of a node's corners have not been removed.
    leaf_starts: np.ndarray  # (leaves + 1,): each leaf's range in `corners`.
    corners: np.ndarray  # (corners,): the corners of each leaf in turn.
    leaf_of: np.ndarray  # (corners,): the node that is each corner's leaf.
    is_removed: np.ndarray  # (corners,)


def _even_split(corner_count: int, node_count: int) -> np.ndarray:
    """Return where each node of one level starts among the corners, and where the last one ends."""
    return np.arange(node_count + 1) * corner_count // node_count


def _fit_boxes(points: np.ndarray, bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a box on the principal axis of each run of points, and each point's coordinate along its axis.

    The points are complex numbers, and run k is `points[bounds[k] : bounds[k + 1]]`.
    """
    starts = bounds[:-1]
    sizes = np.diff(bounds)
    means = np.add.reduceat(points, starts) / sizes
    offsets = points - np.repeat(means, sizes)
    # Squaring doubles an offset's angle, so that opposite offsets add up and don't cancel.
    axes = np.exp(0.5j * np.angle(np.add.reduceat(offsets**2, starts)))
    local = offsets * np.repeat(axes.conj(), sizes)
    lows = np.minimum.reduceat(local.real, starts) + 1j * np.minimum.reduceat(local.imag, starts)
    highs = np.maximum.reduceat(local.real, starts) + 1j * np.maximum.reduceat(local.imag, starts)
    centers = means + axes * (lows + highs) / 2
    half_extents = (highs - lows) / 2 + NOISE * (1 + 1j)
    return np.column_stack([centers, axes, half_extents]).view(float), local.real


def corner_tree(flat: np.ndarray) -> CornerTree:
    """Build the tree of (n, 2) corners, a level at a time.

    Ears are long and thin where the outline is, as in a star or a comb. Runs of the outline then have boxes
    that lie alongside the ears, and miss them. A spiral's runs enclose one another, so it is split in space.
    """
    count = len(flat)
    points = flat[:, 0] + 1j * flat[:, 1]
    corners = np.arange(count)  # Within each node they stay in the order of the outline.
    boxes_by_level = [np.zeros((1, 6))]
    sizes_by_level = [np.zeros(1, np.int64)]
    level_size = 1  # The number of nodes on the level, which is also the index of its first node.
    while True:
        bounds = _even_split(count, level_size)
        node_in_level = np.repeat(np.arange(level_size), np.diff(bounds))  # For each of `corners`.
        boxes, along_axis = _fit_boxes(points[corners], bounds)
        boxes_by_level.append(boxes)
        sizes_by_level.append(np.diff(bounds))
        if count <= level_size * _LEAF_SIZE:
            break

        # Try splitting every node into two runs of the outline.
        level_size *= 2
        child_bounds = _even_split(count, level_size)
        runs, _ = _fit_boxes(points[corners], child_bounds)
        larger_run = (runs[:, _HALF_LENGTH] * runs[:, _HALF_WIDTH]).reshape(-1, 2).max(axis=1)
        splits_in_space = larger_run > _LARGEST_SHARE * boxes[:, _HALF_LENGTH] * boxes[:, _HALF_WIDTH]
        if splits_in_space.any():
            # Sort those nodes along their axes, and then put each child back in the order of the outline.
            sort_keys = np.where(splits_in_space[node_in_level], along_axis, 0)
            corners = corners[np.lexsort([sort_keys, node_in_level])]
            children = np.repeat(np.arange(level_size), np.diff(child_bounds))
            corners = np.sort(children * count + corners) % count

    leaf_of = np.empty(count, np.int64)
    leaf_of[corners] = level_size + node_in_level
    return CornerTree(
        boxes=np.vstack(boxes_by_level),
        remaining=np.concatenate(sizes_by_level),
        leaf_starts=bounds,
        corners=corners,
        leaf_of=leaf_of,
        is_removed=np.zeros(count, bool),
    )


@inline
def remove_corner(tree: CornerTree, corner: int) -> None:
    """Leave a corner out of all later searches. The boxes keep their sizes."""
    tree.is_removed[corner] = True
    node = tree.leaf_of[corner]
    while node > 0:
        tree.remaining[node] -= 1
        node //= 2


@inline
def _left_of(start: Point, end: Point) -> HalfPlane:
    """Return the half-plane on the left of the line from `start` to `end`, widened by `NOISE`."""
    length = math.hypot(end[0] - start[0], end[1] - start[1])
    normal_x = (start[1] - end[1]) / length
    normal_y = (end[0] - start[0]) / length
    return normal_x, normal_y, normal_x * start[0] + normal_y * start[1] - NOISE


@inline
def _box_is_outside(boxes: np.ndarray, node: int, half_plane: HalfPlane) -> bool:
    """Return whether all of a node's box lies outside a half-plane."""
    normal_x, normal_y, offset = half_plane
    axis_x = boxes[node, _AXIS_X]
    axis_y = boxes[node, _AXIS_Y]
    center = normal_x * boxes[node, _CENTER_X] + normal_y * boxes[node, _CENTER_Y]
    reach_along = abs(normal_x * axis_x + normal_y * axis_y) * boxes[node, _HALF_LENGTH]
    reach_across = abs(normal_y * axis_x - normal_x * axis_y) * boxes[node, _HALF_WIDTH]
    return center + reach_along + reach_across < offset


@inline
def _in_box_frame(boxes: np.ndarray, node: int, point: Point) -> Point:
    """Return a point's coordinates from the center of a node's box, along its axis and across it."""
    x = point[0] - boxes[node, _CENTER_X]
    y = point[1] - boxes[node, _CENTER_Y]
    axis_x = boxes[node, _AXIS_X]
    axis_y = boxes[node, _AXIS_Y]
    return x * axis_x + y * axis_y, y * axis_x - x * axis_y


@inline
def _box_axis_separates(boxes: np.ndarray, node: int, a: Point, b: Point, c: Point) -> bool:
    """Return whether one of the two axes of a node's box separates the box from a triangle."""
    a_along, a_across = _in_box_frame(boxes, node, a)
    b_along, b_across = _in_box_frame(boxes, node, b)
    c_along, c_across = _in_box_frame(boxes, node, c)
    distance_along = max(min(a_along, b_along, c_along), -max(a_along, b_along, c_along))
    distance_across = max(min(a_across, b_across, c_across), -max(a_across, b_across, c_across))
    return max(distance_along - boxes[node, _HALF_LENGTH], distance_across - boxes[node, _HALF_WIDTH]) > 0


@inline
def _contains(half_plane: HalfPlane, point: Point) -> bool:
    """Return whether a point lies in a half-plane."""
    normal_x, normal_y, offset = half_plane
    return normal_x * point[0] + normal_y * point[1] >= offset


@inline
def holds_a_corner(tree: CornerTree, flat: np.ndarray, a: Point, b: Point, c: Point) -> tuple[bool, int]:
    """Return whether a corner lies in or on a counterclockwise triangle, and how many nodes were visited.

    Corners that have been removed don't count, nor do those at `a`, `b` or `c`.
    """
    ab = _left_of(a, b)
    bc = _left_of(b, c)
    ca = _left_of(c, a)
    boxes = tree.boxes
    first_leaf = len(tree.leaf_starts) - 1
    node = 1
    visits = 0
    while node > 0:
        visits += 1
        is_culled = (
            tree.remaining[node] == 0
            or _box_axis_separates(boxes, node, a, b, c)
            or _box_is_outside(boxes, node, ab)
            or _box_is_outside(boxes, node, bc)
            or _box_is_outside(boxes, node, ca)
        )
        if not is_culled and node < first_leaf:
            node *= 2
            continue
        if not is_culled:
            leaf = node - first_leaf
            for index in range(tree.leaf_starts[leaf], tree.leaf_starts[leaf + 1]):
                corner = tree.corners[index]
                point = flat[corner, 0], flat[corner, 1]
                # Positions are compared, since a hole's bridge visits its ends twice.
                if tree.is_removed[corner] or point in (a, b, c):
                    continue
                if _contains(ab, point) and _contains(bc, point) and _contains(ca, point):
                    return True, visits
        # Climb out of every subtree that is finished, and go on to the next sibling.
        while node % 2 == 1:
            node //= 2
        if node > 0:
            node += 1
    return False, visits
