"""Finds the nearest of some source vertices, along a surface.

Edges alone overstate a distance by up to 41%. So where two corners of a triangle know their distances from
one source, it is unfolded into that triangle's plane, and the third corner measures straight to it. That is
exact on a flat sheet. Each vertex keeps a few sources, so that neighbors nearly always have one in common.
"""

import math
from typing import NamedTuple

import numpy as np

from ...arrays.rows import stable_order
from ...runtime.compiling import compiled, inline

_SOURCES_KEPT = 4
# A distance must shrink by this share to be passed on, so that rounding can't go on forever.
_MIN_GAIN = 1e-7
_ROUNDING = 1e-9  # Three distances still make a triangle if they miss by this share.

# The corners (a, b, c) of a triangle in all six orders, and the same for a line, whose b repeats its a.
_TRIANGLE_ORDERS = [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]]
_LINE_ORDERS = [[0, 0, 1], [1, 1, 0]]


class _Wedges(NamedTuple):
    """The triples of vertices (a, b, c) through which a's distances update c's, sorted by a.

    Attributes:
        starts: Where the rows of each vertex a start.
        others: Rows of b and c.
        sides: Rows of the lengths ab, ac and bc.
    """

    starts: np.ndarray
    others: np.ndarray
    sides: np.ndarray


class _Search(NamedTuple):
    """The state of the search.

    Attributes:
        sources: The nearest sources found so far for each vertex, unsorted, and padded with -1.
        distances: The distance to each of those.
        queue: A ring of the vertices whose neighbors may gain from them.
        is_queued: Whether each vertex is in the queue.
    """

    sources: np.ndarray
    distances: np.ndarray
    queue: np.ndarray
    is_queued: np.ndarray


@inline
def _unfolded_distance(to_a: float, to_b: float, ab: float, ac: float, bc: float) -> float:
    """Return the distance from a source to c across the side ab, or infinity if that line misses the side."""
    # The side lies along x from a at the origin, with c above it and the source below.
    source_x = (to_a**2 - to_b**2 + ab**2) / (2 * ab)
    source_depth = math.sqrt(max(to_a**2 - source_x**2, 0.0))
    c_x = (ac**2 - bc**2 + ab**2) / (2 * ab)
    c_height = math.sqrt(max(ac**2 - c_x**2, 0.0))
    crossing_x = source_x + (c_x - source_x) * source_depth / (source_depth + c_height)
    is_triangle = abs(to_a - to_b) <= ab * (1 + _ROUNDING) <= (to_a + to_b) * (1 + 2 * _ROUNDING)
    if is_triangle and 0 <= crossing_x <= ab:
        return math.hypot(c_x - source_x, source_depth + c_height)
    return math.inf


@inline
def _keep_if_nearer(vertex: int, source: int, distance: float, search: _Search) -> bool:
    """Store a distance if it beats the vertex's to that source, or else to its furthest. Return if it did."""
    slot = 0
    for k in range(_SOURCES_KEPT):
        if search.sources[vertex, k] == source:
            slot = k
            break
        if search.distances[vertex, k] > search.distances[vertex, slot]:
            slot = k
    if not distance < search.distances[vertex, slot] * (1 - _MIN_GAIN):
        return False
    search.sources[vertex, slot] = source
    search.distances[vertex, slot] = distance
    return True


@compiled
def _propagate(wedges: _Wedges, search: _Search, num_queued: int) -> None:
    """Pass distances on from the queued vertices to their neighbors, until none shrinks."""
    head = 0
    capacity = len(search.queue)
    while num_queued:
        a = search.queue[head]
        search.is_queued[a] = False
        head = (head + 1) % capacity
        num_queued -= 1
        for row in range(wedges.starts[a], wedges.starts[a + 1]):
            b = wedges.others[row, 0]
            c = wedges.others[row, 1]
            ab = wedges.sides[row, 0]
            ac = wedges.sides[row, 1]
            bc = wedges.sides[row, 2]
            for k in range(_SOURCES_KEPT):
                source = search.sources[a, k]
                to_a = search.distances[a, k]
                to_c = to_a + ac
                for j in range(_SOURCES_KEPT):
                    if search.sources[b, j] == source and source >= 0:
                        to_c = min(to_c, _unfolded_distance(to_a, search.distances[b, j], ab, ac, bc))
                if _keep_if_nearer(c, source, to_c, search) and not search.is_queued[c]:
                    search.queue[(head + num_queued) % capacity] = c
                    search.is_queued[c] = True
                    num_queued += 1


def _wedges_of(
    points: np.ndarray, triangles: np.ndarray, rest_corners: np.ndarray, lines: np.ndarray
) -> _Wedges:
    """Return the wedges of every triangle and line."""
    abc = np.append(triangles[:, _TRIANGLE_ORDERS], lines[:, _LINE_ORDERS]).reshape(-1, 3).astype(np.int32)

    # The sides opposite a, b and c are bc, ac and ab, which is the reverse of the order that is wanted.
    opposite = np.linalg.norm(np.roll(rest_corners, -1, axis=1) - np.roll(rest_corners, -2, axis=1), axis=2)
    triangle_sides = opposite[:, _TRIANGLE_ORDERS].reshape(-1, 3)[:, ::-1]
    line_lengths = np.linalg.norm(points[lines[:, 0]] - points[lines[:, 1]], axis=1)
    line_sides = np.outer(np.repeat(line_lengths, len(_LINE_ORDERS)), [0, 1, 1])
    sides = np.concatenate([triangle_sides, line_sides])

    a = abc[:, 0].copy()
    order = stable_order(a, len(points))
    starts = np.append(0, np.cumsum(np.bincount(a, minlength=len(points))))
    return _Wedges(starts, others=np.ascontiguousarray(abc[order, 1:]), sides=sides[order])


def nearest_sources(
    points: np.ndarray,
    triangles: np.ndarray,
    rest_corners: np.ndarray,
    lines: np.ndarray,
    sources: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each point's nearest source and how far that is; or -1 and 0 if no way leads to one.

    `rest_corners` has the (m, 3, 3) corners of the triangles, each in its shape at rest.
    """
    count = len(points)
    sources = np.unique(sources)
    search = _Search(
        sources=np.full((count, _SOURCES_KEPT), -1),
        distances=np.full((count, _SOURCES_KEPT), np.inf),
        queue=np.zeros(count, int),
        is_queued=np.zeros(count, bool),
    )
    search.sources[sources, 0] = sources
    search.distances[sources, 0] = 0
    search.queue[: len(sources)] = sources
    search.is_queued[sources] = True
    _propagate(_wedges_of(points, triangles, rest_corners, lines), search, len(sources))

    best_slots = np.arange(count), search.distances.argmin(axis=1)
    nearest = search.sources[best_slots].astype(np.int32)
    # On a curved surface an unfolding can fall short, but no way is shorter than the straight line.
    straight = np.linalg.norm(points - points[nearest], axis=1)
    return nearest, np.where(nearest < 0, 0, np.maximum(search.distances[best_slots], straight))
