"""Take a color away from a valid coloring, by weighted eviction.

The items of the smallest color lose it. Each takes the color that is cheapest among its
neighbors, and evicts those who have it; they do the same in turn. Each eviction makes another
across the same edge dearer, so the search learns where the hard places are and leaves any loop.
Prices on items, rather than edges, or prices that fade, stall far more often.
"""

import numpy as np

from ..arrays.casts import i64, u32, u64
from ..arrays.compiling import compiled
from .chance import below
from .conflicts import Conflicts, neighbor, neighborhood

_FIRST_PRICE = 5
_COLOR_BITS = 24


@compiled
def _place_all(
    conflicts: Conflicts,
    colors: np.ndarray,
    homeless: np.ndarray,
    prices: np.ndarray,
    first_price: np.ndarray,
    evicted_by: np.ndarray,
    queue: np.ndarray,
    costs: np.ndarray,
    state: np.ndarray,
    advance: int,
    budget: int,
) -> tuple[bool, int]:
    """Items of the last color have none. Returns whether all found one, and the work done."""
    none, work, priced = len(costs) - 1, 0, 0
    for done in range(len(homeless)):
        # One item's evictions are settled before the next's, which keeps the work in the cache.
        # Paying as it goes also shows early when the budget can't last.
        limit = advance + budget / len(homeless) * done
        queue[0], waiting = homeless[done], 1
        while waiting:
            if work > limit:
                return False, work
            pick = below(state, waiting)
            waiting -= 1
            item, queue[pick] = u32(queue[pick]), queue[waiting]
            first, last = neighborhood(conflicts, item)
            degree = i64(last - first)
            if first_price[item] < 0:
                # Only the items that the search meets get prices. If room runs out, they share.
                priced = priced if priced + degree <= len(prices) else 0
                first_price[item], priced = priced, priced + degree
                for k in range(priced - degree, priced):
                    prices[k] = _FIRST_PRICE
            shift = u64(first_price[item]) - first
            for at in range(first, last):
                other = neighbor(conflicts, at)
                prices[at + shift] += other == evicted_by[item]
                costs[u32(colors[other])] += prices[at + shift]

            # The low bits carry the color through the minimum, turned at random to break ties.
            best, salt = i64(1) << 62, below(state, none)
            for color in range(none):
                turned = color + salt - (none if color + salt >= none else 0)
                best = min(best, costs[u32(color)] << _COLOR_BITS | turned)
                costs[u32(color)] = 0
            chosen = (best & (1 << _COLOR_BITS) - 1) - salt
            chosen += none if chosen < 0 else 0
            if best >> _COLOR_BITS:
                for at in range(first, last):
                    other = neighbor(conflicts, at)
                    if colors[other] == chosen:
                        colors[other], evicted_by[other], queue[waiting] = none, item, other
                        prices[at + shift] += 1
                        waiting += 1
            colors[item] = chosen
            work += conflicts.degrees[item] + none
    return True, work


def without_smallest(colors: np.ndarray) -> tuple[np.ndarray, int]:
    """A copy in which the smallest color has swapped numbers with the last, and that number."""
    sizes = np.bincount(colors)
    renumbered, smallest, last = np.arange(len(sizes), dtype=np.int32), int(sizes.argmin()), len(sizes) - 1
    renumbered[[smallest, last]] = last, smallest
    return renumbered.take(colors), last


def evict(
    conflicts: Conflicts, colors: np.ndarray, state: np.ndarray, advance: int, budget: int
) -> tuple[np.ndarray | None, int]:
    """A coloring with one color fewer, or None, and the work that was spent.

    The search gives up once its work is more than `advance` ahead of an even pace through `budget`.
    """
    trial, last = without_smallest(colors)
    homeless, count = np.flatnonzero(trial == last), len(trial)
    prices = np.empty(min(conflicts.size, 2 * len(conflicts.members) + (1 << 22)), np.int32)
    by_item = np.full(count, -1, np.int64), np.full(count, -1, np.int32), np.empty(count, np.int32)
    costs = np.zeros(last + 1, np.int64)
    found, work = _place_all(conflicts, trial, homeless, prices, *by_item, costs, state, advance, budget)
    return trial if found else None, work + count
