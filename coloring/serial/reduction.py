"""Take a color away from a valid coloring, by weighted eviction.

The items of the smallest color lose it. Each takes the color that is cheapest among its
neighbors, and evicts those who have it; they do the same in turn. Each eviction makes another
across the same edge dearer, so the search learns where the hard places are and leaves any loop.
Prices on items, rather than edges, or prices that fade, stall far more often.
"""

from typing import NamedTuple

import numpy as np

from ...runtime.compiling import compiled, inline
from ...runtime.kinds import i64, u32, u64
from ..random import random_below
from .conflicts import Conflicts, neighbor, neighborhood

_INITIAL_PRICE = 5
# Evicting another rank's item costs a round of messages, so the search tries its own items first.
_PRICE_OF_GHOST = 25
# There is room for two prices for each entry of the graph, and this many more.
_PRICE_ALLOWANCE = 1 << 22
# A cost and a color are packed in one integer, with the color in so many low bits.
_COLOR_BITS = 24
_COLOR_MASK = (1 << _COLOR_BITS) - 1


class _Tables(NamedTuple):
    """The arrays of a search.

    Attributes:
        prices: The price of evicting across each edge, for the items that the search has met.
        first_price: Where each item's prices start, or -1 if it has none yet.
        evicted_by: The neighbor that last evicted each item, or -1.
        queue: The items that wait for a color.
        costs: What each color would cost the current item. The last place is for neighbors with no color.
    """

    prices: np.ndarray
    first_price: np.ndarray
    evicted_by: np.ndarray
    queue: np.ndarray
    costs: np.ndarray


@inline
def _take_cheapest(costs: np.ndarray, num_colors: int, rng: np.ndarray) -> tuple[int, int]:
    """Return the cheapest color and its cost, and clear the costs for the next item.

    The low bits carry the color through a minimum with no branch. It is rotated at random, to break ties.
    """
    rotation = random_below(rng, num_colors)
    best = i64(1) << 62
    for color in range(num_colors):
        rotated = color + rotation - (num_colors if color + rotation >= num_colors else 0)
        best = min(best, (costs[u32(color)] << _COLOR_BITS) | rotated)
        costs[u32(color)] = 0
    cheapest = (best & _COLOR_MASK) - rotation
    cheapest += num_colors if cheapest < 0 else 0
    return cheapest, best >> _COLOR_BITS


@compiled
def _place_all(
    conflicts: Conflicts,
    colors: np.ndarray,
    num_owned: int,
    uncolored: np.ndarray,
    tables: _Tables,
    rng: np.ndarray,
    prices_used: int,
    head_start: int,
    budget: int,
) -> tuple[bool, int, int]:
    """Find colors for `uncolored`. Return whether all found one, the work done, and the new `prices_used`."""
    prices, first_price, evicted_by, queue, costs = tables
    num_colors = len(costs) - 1
    no_color = num_colors
    work = 0
    for num_placed in range(len(uncolored)):
        # One item's evictions are settled before the next's, which keeps the work in the cache.
        # Paying as it goes also shows early when the budget can't last.
        work_limit = head_start + budget / len(uncolored) * num_placed
        queue[0] = uncolored[num_placed]
        num_waiting = 1
        while num_waiting:
            if work > work_limit:
                return False, work, prices_used
            pick = random_below(rng, num_waiting)
            num_waiting -= 1
            item = u32(queue[pick])
            queue[pick] = queue[num_waiting]

            start, stop = neighborhood(conflicts, item)
            degree = i64(stop - start)
            if first_price[item] < 0:
                # Only the items that the search meets get prices. If room runs out, they share.
                prices_used = prices_used if prices_used + degree <= len(prices) else 0
                first_price[item] = prices_used
                for at in range(start, stop):
                    is_owned = neighbor(conflicts, at) < num_owned
                    prices[u64(prices_used) + at - start] = _INITIAL_PRICE if is_owned else _PRICE_OF_GHOST
                prices_used += degree
            to_price = u64(first_price[item]) - start  # From a neighbor's place to the place of its price.
            for at in range(start, stop):
                other = neighbor(conflicts, at)
                prices[at + to_price] += 1 if other == evicted_by[item] else 0
                costs[u32(colors[other])] += prices[at + to_price]

            color, cost = _take_cheapest(costs, num_colors, rng)
            if cost:
                for at in range(start, stop):
                    other = neighbor(conflicts, at)
                    if colors[other] == color:
                        prices[at + to_price] += 1
                        if other < num_owned:
                            colors[other] = no_color
                            evicted_by[other] = item
                            queue[num_waiting] = other
                            num_waiting += 1
            colors[item] = color
            work += conflicts.degrees[item] + num_colors
    return True, work, prices_used


def move_smallest_last(colors: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, int]:
    """Return a copy in which the smallest color has swapped numbers with the last, and that last number."""
    smallest = int(sizes.argmin())
    last = len(sizes) - 1
    new_numbers = np.arange(len(sizes), dtype=np.int32)
    new_numbers[[smallest, last]] = last, smallest
    return new_numbers.take(colors), last


class Eviction:
    """A search for a coloring without the smallest of `sizes`. It keeps its prices from call to call.

    Items from `num_owned` on belong to other ranks. Their colors may be taken, but not changed.

    Attributes:
        colors: The search's own copy of the colors.
        no_color: The color that is being taken away, which marks an item that waits for another.
        evicted_by: The neighbor that last evicted each item, or -1.
        work: What the search has spent so far, in visits to a neighbor.
    """

    def __init__(self, conflicts: Conflicts, colors: np.ndarray, sizes: np.ndarray, num_owned: int) -> None:
        num_items = len(colors)
        self.colors, self.no_color = move_smallest_last(colors, sizes)
        self.evicted_by = np.full(num_items, -1, np.int32)
        self.work = num_items
        self._conflicts = conflicts
        self._num_owned = num_owned
        self._prices_used = 0
        self._tables = _Tables(
            prices=np.empty(min(conflicts.size, 2 * len(conflicts.members) + _PRICE_ALLOWANCE), np.int32),
            first_price=np.full(num_items, -1, np.int64),
            evicted_by=self.evicted_by,
            queue=np.empty(num_items, np.int32),
            costs=np.zeros(len(sizes), np.int64),
        )

    def uncolored(self) -> np.ndarray:
        """Return this rank's items that wait for a color."""
        return np.flatnonzero(self.colors[: self._num_owned] == self.no_color)

    def place(self, uncolored: np.ndarray, rng: np.ndarray, head_start: int, budget: int) -> bool:
        """Find colors for some items and for all that they evict, and return whether that succeeded.

        It gives up once its work is more than `head_start` ahead of an even pace through `budget`.
        """
        succeeded, work, self._prices_used = _place_all(
            self._conflicts,
            self.colors,
            self._num_owned,
            uncolored,
            self._tables,
            rng,
            self._prices_used,
            head_start,
            budget,
        )
        self.work += work
        return succeeded


def eviction_search(
    conflicts: Conflicts, colors: np.ndarray, rng: np.ndarray, head_start: int, budget: int
) -> tuple[np.ndarray | None, int]:
    """Return a coloring with one color fewer, or None, and the work that was spent."""
    search = Eviction(conflicts, colors, np.bincount(colors), num_owned=len(colors))
    succeeded = search.place(search.uncolored(), rng, head_start, budget)
    return (search.colors if succeeded else None), search.work
