"""Even out group sizes without adding a color."""

import numpy as np

from ..arrays.compiling import compiled
from .conflicts import Conflicts, is_crowded, neighbor, neighborhood
from .result import size_ratio

_MOST_PASSES = 24


@compiled
def _move_items(
    conflicts: Conflicts, colors: np.ndarray, sizes: np.ndarray, small: np.ndarray, taken: np.ndarray
) -> int:
    """Move each item to the smallest of a few free colors from `small`, if that evens the two out."""
    moved = cursor = 0
    for item in range(len(colors)):
        own = best = colors[item]
        if sizes[own] * len(sizes) <= len(colors) - len(sizes) or is_crowded(conflicts, item):
            continue
        first, last = neighborhood(conflicts, item)
        for at in range(first, last):
            taken[colors[neighbor(conflicts, at)]] = item
        # With very many colors, each item looks at only as many as it has neighbors.
        for _ in range(min(len(small), np.int64(last - first) + 8)):
            cursor = cursor + 1 if cursor + 1 < len(small) else 0
            if taken[small[cursor]] != item and sizes[small[cursor]] < sizes[best]:
                best = small[cursor]
        if sizes[own] - sizes[best] >= 2:
            colors[item] = best
            sizes[own] -= 1
            sizes[best] += 1
            moved += 1
    return moved


def even_out(conflicts: Conflicts, colors: np.ndarray, target: float) -> None:
    """Recolor in place until the ratio is at most `target`, or no move helps."""
    sizes = np.bincount(colors)
    for _ in range(_MOST_PASSES):
        small = np.flatnonzero(sizes < sizes.max(initial=0) - 1)
        taken = np.full(len(sizes), -1, np.int32)
        if size_ratio(sizes) <= target or not _move_items(conflicts, colors, sizes, small, taken):
            return
