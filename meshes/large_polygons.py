"""Ear clipping in near-linear time, for polygons of many corners.

Clipping an ear changes only whether its two neighbors are ears, so only those are tested again. A tree over
the corners makes each test quick.
"""

import math

import numpy as np

from ..runtime.compiling import compiled, inline
from .corner_tree import NOISE, CornerTree, Point, corner_tree, holds_a_corner, remove_corner

# The limit on a polygon's work, in nodes of its tree. Stars, spirals and combs take under 300 for a corner.
_STEPS_ALWAYS_TAKEN = 50_000_000
_STEPS_PER_CORNER = 1_000

# What may be clipped. Only a polygon that is flat or crosses itself has no ear, and is then given worse.
_EARS, _FLAT_CORNERS, _ANY_CORNERS = range(3)
_BEFORE, _AFTER = range(2)
_TESTED, _QUEUED, _DEFERRED = range(3)


@inline
def _height(a: Point, b: Point, c: Point) -> float:
    """A triangle's least height, which is negative if it is clockwise."""
    doubled_area = (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0])
    longest = max(
        math.hypot(b[0] - a[0], b[1] - a[1]),
        math.hypot(c[0] - b[0], c[1] - b[1]),
        math.hypot(a[0] - c[0], a[1] - c[1]),
    )
    return doubled_area / longest if longest > 0 else 0.0


@compiled
def _clip_queued_ears(
    flat: np.ndarray,
    tree: CornerTree,
    links: np.ndarray,
    queue: np.ndarray,
    states: np.ndarray,
    most_steps: int,
    out: np.ndarray,
) -> bool:
    """Fill `out` with triangles, or return False if that takes too many steps.

    `queue` is a ring of the corners to test. One whose neighbor was clipped while it waited is deferred to
    the back, so that ears are spread over the outline rather than fanned around one corner.
    `links[corner]` are its two neighbors.
    """
    count = len(flat)
    head = tail = made = steps = 0
    survivor = 0
    made_before_lap = -1
    wanted = _EARS
    while made < count - 2:
        if steps > most_steps:
            return False
        if head == tail:  # Start a lap of all the corners that are left.
            wanted = _EARS if made > made_before_lap else wanted + 1
            made_before_lap = made
            corner = survivor
            for _ in range(count - made):
                queue[tail % count] = corner
                states[corner] = _QUEUED
                tail += 1
                corner = links[corner, _AFTER]
        b = queue[head % count]
        head += 1
        steps += 1
        if states[b] == _DEFERRED:
            states[b] = _QUEUED
            queue[tail % count] = b
            tail += 1
            continue
        states[b] = _TESTED
        a = links[b, _BEFORE]
        c = links[b, _AFTER]
        before = flat[a, 0], flat[a, 1]
        tip = flat[b, 0], flat[b, 1]
        after = flat[c, 0], flat[c, 1]
        height = _height(before, tip, after)
        if wanted == _FLAT_CORNERS and abs(height) > NOISE:
            continue
        if wanted == _EARS:
            if not height > NOISE:
                continue
            is_blocked, visits = holds_a_corner(tree, flat, before, tip, after)
            steps += visits
            if is_blocked:
                continue

        out[made, 0], out[made, 1], out[made, 2] = a, b, c
        made += 1
        links[a, _AFTER] = c
        links[c, _BEFORE] = a
        remove_corner(tree, b)
        survivor = c
        for neighbor in (a, c):
            if states[neighbor] == _TESTED:
                queue[tail % count] = neighbor
                states[neighbor] = _QUEUED
                tail += 1
            else:
                states[neighbor] = _DEFERRED
    return True


def large_polygon_ears(flat: np.ndarray) -> np.ndarray:
    """Cut one polygon, whose (n, 2) corners are counterclockwise and of unit size, into n - 2 triangles."""
    count = len(flat)
    corners = np.arange(count)
    links = np.column_stack([np.roll(corners, 1), np.roll(corners, -1)])
    queue = np.empty(count, np.int64)
    states = np.empty(count, np.int8)
    most_steps = _STEPS_ALWAYS_TAKEN + _STEPS_PER_CORNER * count
    triangles = np.empty((count - 2, 3), np.int64)
    if not _clip_queued_ears(flat, corner_tree(flat), links, queue, states, most_steps, triangles):
        raise ValueError(
            f"a concave face of {count:,} corners takes more than the limit of {most_steps:,} steps to cut "
            "into triangles; it may cross itself, and if not, split it into smaller faces"
        )
    return triangles
