"""The nearest of some vertices, along a surface.

Edges alone overstate a distance by up to 41%. So where two corners of a triangle know their distances from
one source, it is unfolded into that triangle's plane, and the third corner measures straight to it. That is
exact on a flat sheet. Each vertex keeps a few sources, so that neighbors nearly always have one in common.
"""

import math
from typing import NamedTuple

import numpy as np

from ...arrays.rows import stable_order
from ...runtime.compiling import compiled, inline

_KEPT = 4


class _Fronts(NamedTuple):
    """A row for each vertex, unsorted. `queue` is a ring of those whose neighbors may gain from them."""

    sources: np.ndarray
    distances: np.ndarray
    queue: np.ndarray
    is_queued: np.ndarray


@inline
def _unfolded(to_a: float, to_b: float, ab: float, ac: float, bc: float) -> float:
    """The distance to c across the side ab, or infinity if the straight way misses that side."""
    source_x, x = (to_a**2 - to_b**2 + ab**2) / (2 * ab), (ac**2 - bc**2 + ab**2) / (2 * ab)
    depth, height = math.sqrt(max(to_a**2 - source_x**2, 0.0)), math.sqrt(max(ac**2 - x**2, 0.0))
    crossing = source_x + (x - source_x) * depth / (depth + height)
    is_whole = abs(to_a - to_b) <= ab * (1 + 1e-9) <= (to_a + to_b) * (1 + 2e-9)
    return math.hypot(x - source_x, depth + height) if is_whole and 0 <= crossing <= ab else math.inf


@inline
def _offer(vertex: int, source: int, distance: float, fronts: _Fronts) -> bool:
    slot = 0
    for k in range(_KEPT):
        if fronts.sources[vertex, k] == source:
            slot = k
            break
        if fronts.distances[vertex, k] > fronts.distances[vertex, slot]:
            slot = k
    if not distance < fronts.distances[vertex, slot] * (1 - 1e-7):
        return False
    fronts.sources[vertex, slot], fronts.distances[vertex, slot] = source, distance
    return True


@compiled
def _spread(starts: np.ndarray, others: np.ndarray, sides: np.ndarray, fronts: _Fronts, waiting: int) -> None:
    """For each vertex a, `others` has rows b and c, and `sides` their ab, ac and bc. It updates each c."""
    head, count = 0, len(fronts.queue)
    while waiting:
        a = fronts.queue[head]
        head, waiting, fronts.is_queued[a] = (head + 1) % count, waiting - 1, False
        for row in range(starts[a], starts[a + 1]):
            b, c = others[row, 0], others[row, 1]
            for k in range(_KEPT):
                source, to_a = fronts.sources[a, k], fronts.distances[a, k]
                found = to_a + sides[row, 1]
                for j in range(_KEPT):
                    if fronts.sources[b, j] == source and source >= 0:
                        to_b = fronts.distances[b, j]
                        found = min(found, _unfolded(to_a, to_b, sides[row, 0], sides[row, 1], sides[row, 2]))
                if _offer(c, source, found, fronts) and not fronts.is_queued[c]:
                    fronts.queue[(head + waiting) % count], fronts.is_queued[c] = c, True
                    waiting += 1


def nearest_sources(
    points: np.ndarray, triangles: np.ndarray, shapes: np.ndarray, lines: np.ndarray, sources: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each point, its nearest source and how far that is; or -1 and 0 if no way leads to one.

    `shapes` has the corners of each triangle at rest.
    """
    count, sources = len(points), np.unique(sources)
    turns, ways = [0, 1, 2, 0, 2, 1, 1, 0, 2, 1, 2, 0, 2, 0, 1, 2, 1, 0], [0, 0, 1, 1, 1, 0]
    rows = np.append(triangles[:, turns], lines[:, ways]).reshape(-1, 3).astype(np.int32)
    opposite = np.linalg.norm(np.roll(shapes, -1, axis=1) - np.roll(shapes, -2, axis=1), axis=2)
    spans = np.linalg.norm(points[lines[:, 0]] - points[lines[:, 1]], axis=1)
    sides = np.append(opposite[:, turns].reshape(-1, 3)[:, ::-1], np.outer(spans, [0, 1, 1, 0, 1, 1]))
    order = stable_order(rows[:, 0].copy(), count)
    rows, sides = rows[order], sides.reshape(-1, 3)[order]
    fronts = _Fronts(
        np.full((count, _KEPT), -1),
        np.full((count, _KEPT), np.inf),
        np.zeros(count, int),
        np.zeros(count, bool),
    )
    fronts.sources[sources, 0], fronts.distances[sources, 0] = sources, 0
    fronts.queue[: len(sources)], fronts.is_queued[sources] = sources, True
    starts = np.append(0, np.cumsum(np.bincount(rows[:, 0], minlength=count)))
    _spread(starts, rows[:, 1:].copy(), sides, fronts, len(sources))
    nearest = np.arange(count), fronts.distances.argmin(axis=1)
    found = fronts.sources[nearest].astype(np.int32)
    # On a curved surface an unfolding can fall short, but never of the straight line.
    straight = np.linalg.norm(points - points[found], axis=1)
    return found, np.where(found < 0, 0, np.maximum(fronts.distances[nearest], straight))
