"""Take a color away from a valid coloring, by weighted eviction.

The items of the smallest color lose it. Each takes the color that is cheapest among its
neighbors, and evicts those who have it; they do the same in turn. An item gets dearer to evict
each time that it is placed, which pushes the search out of any loop.
"""

import numpy as np

from ..arrays.casts import i64, u32
from ..arrays.compiling import compiled
from .chance import below
from .conflicts import Conflicts, neighbor, neighborhood


@compiled
def _place_all(
    conflicts: Conflicts,
    colors: np.ndarray,
    homeless: np.ndarray,
    prices: np.ndarray,
    costs: np.ndarray,
    queue: np.ndarray,
    state: np.ndarray,
    allowance: int,
    budget: int,
) -> tuple[bool, int]:
    """Items of the last color have none. Returns whether all found one, and the work done."""
    none, work = len(costs) - 1, 0
    for done in range(len(homeless)):
        # One item's evictions are settled before the next's, which keeps the work in the cache.
        # It also shows early when the budget can't last: work is only ever advanced `allowance`.
        limit = allowance + budget * done // len(homeless)
        queue[0], waiting = homeless[done], 1
        while waiting:
            if work > limit:
                return False, work
            pick = below(state, waiting)
            waiting -= 1
            item, queue[pick] = u32(queue[pick]), queue[waiting]
            first, last = neighborhood(conflicts, item)
            for at in range(first, last):
                other = neighbor(conflicts, at)
                costs[u32(colors[other])] += prices[other]
            # The low bits break ties at random, and carry the color through the minimum.
            best, salt = i64(1) << 62, below(state, none)
            for color in range(none):
                turned = color + salt - (none if color + salt >= none else 0)
                best = min(best, costs[u32(color)] << 24 | turned)
                costs[u32(color)] = 0
            chosen = (best & 0xFFFFFF) - salt
            chosen += none if chosen < 0 else 0
            if best >> 24:
                for at in range(first, last):
                    other = neighbor(conflicts, at)
                    if colors[other] == chosen:
                        colors[other], queue[waiting] = none, other
                        waiting += 1
            colors[item] = chosen
            prices[item] += 1
            work += conflicts.degrees[item] + none
    return True, work


def without_smallest(colors: np.ndarray) -> tuple[np.ndarray, int]:
    """A copy in which the smallest color has swapped numbers with the last, and that number."""
    sizes = np.bincount(colors)
    renumbered, smallest, last = np.arange(len(sizes), dtype=np.int32), sizes.argmin(), len(sizes) - 1
    renumbered[[smallest, last]] = last, smallest
    return renumbered.take(colors), last


def evict(
    conflicts: Conflicts, colors: np.ndarray, state: np.ndarray, allowance: int, budget: int
) -> tuple[np.ndarray | None, int]:
    """A coloring with one color fewer, or None, and the work that was spent."""
    trial, last = without_smallest(colors)
    homeless = np.flatnonzero(trial == last)
    tables = np.ones(len(trial), np.int32), np.zeros(last + 1, np.int64), np.empty(len(trial), np.int32)
    found, work = _place_all(conflicts, trial, homeless, *tables, state, allowance, budget)
    return trial if found else None, work + len(trial)
