"""Ear clipping in near-linear time, for polygons of many corners.

Clipping an ear changes only whether its two neighbors are ears, so only those are tested again. A tree over
the corners makes each test quick.
"""

import math

import numpy as np

from ..runtime.compiling import compiled, inline
from .corner_tree import NOISE, CornerTree, Point, corner_tree, holds_a_corner, remove_corner

# The limit on a polygon's work, in steps: corners taken from the queue, and nodes of its tree that are
# visited. Stars, spirals and combs take under 300 for a corner.
_STEPS_ALWAYS_TAKEN = 50_000_000
_STEPS_PER_CORNER = 1_000

# The standards for what may be clipped, from the strictest. Only a polygon that is flat or crosses itself has
# no ear. The standard is then lowered, so that the clipping always ends.
EARS = 0
FLAT_CORNERS = 1
ANY_CORNERS = 2

# The columns of `links`, which has each corner's two neighbors on what remains of the outline.
PREVIOUS = 0
NEXT = 1

# The states of a corner.
_TESTED = 0  # It is not in the queue.
_QUEUED = 1
_DEFERRED = 2  # It is in the queue, and will go to the back when its turn comes.


@inline
def _height(a: Point, b: Point, c: Point) -> float:
    """Return a triangle's least height, which is negative if the triangle is clockwise."""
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
    triangles: np.ndarray,
) -> bool:
    """Fill `triangles` and return True, or return False if that takes more than `most_steps`.

    `queue` is a ring buffer of the corners to test. One whose neighbor was clipped while it waited is
    deferred to the back, so that ears are spread over the outline rather than fanned around one corner.
    """
    corner_count = len(flat)
    head = 0
    tail = 0
    steps = 0
    triangle_count = 0
    triangles_before_lap = -1
    survivor = 0  # A corner that has not been clipped.
    standard = EARS
    while triangle_count < corner_count - 2:
        if steps > most_steps:
            return False

        if head == tail:
            # Start a lap of all the corners that are left, at a lower standard if the last lap clipped none.
            standard = EARS if triangle_count > triangles_before_lap else standard + 1
            triangles_before_lap = triangle_count
            corner = survivor
            for _ in range(corner_count - triangle_count):
                queue[tail % corner_count] = corner
                states[corner] = _QUEUED
                tail += 1
                corner = links[corner, NEXT]

        # Take the next corner, b.
        b = queue[head % corner_count]
        head += 1
        steps += 1
        if states[b] == _DEFERRED:
            states[b] = _QUEUED
            queue[tail % corner_count] = b
            tail += 1
            continue
        states[b] = _TESTED

        # Test the triangle that it makes with its neighbors.
        a = links[b, PREVIOUS]
        c = links[b, NEXT]
        before = flat[a, 0], flat[a, 1]
        tip = flat[b, 0], flat[b, 1]
        after = flat[c, 0], flat[c, 1]
        height = _height(before, tip, after)
        if standard == FLAT_CORNERS and abs(height) > NOISE:
            continue
        if standard == EARS:
            if not height > NOISE:
                continue
            is_blocked, visits = holds_a_corner(tree, flat, before, tip, after)
            steps += visits
            if is_blocked:
                continue

        # Clip it, and have its neighbors tested again.
        triangles[triangle_count, 0] = a
        triangles[triangle_count, 1] = b
        triangles[triangle_count, 2] = c
        triangle_count += 1
        links[a, NEXT] = c
        links[c, PREVIOUS] = a
        remove_corner(tree, b)
        survivor = c
        for neighbor in (a, c):
            if states[neighbor] == _TESTED:
                queue[tail % corner_count] = neighbor
                states[neighbor] = _QUEUED
                tail += 1
            else:
                states[neighbor] = _DEFERRED
    return True


def large_polygon_ears(flat: np.ndarray) -> np.ndarray:
    """Cut one polygon, whose (n, 2) corners are counterclockwise and of unit size, into n - 2 triangles."""
    count = len(flat)
    corners = np.arange(count)
    links = np.empty((count, 2), np.int64)
    links[:, PREVIOUS] = np.roll(corners, 1)
    links[:, NEXT] = np.roll(corners, -1)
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
