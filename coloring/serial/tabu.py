"""Take a color away by tabu search, which does better than eviction on small, dense graphs.

Every item keeps a color, conflicts are allowed, and each move is the one that removes the most.
An item may not go back to a color that it left lately (Hertz and de Werra 1987).
"""

from typing import NamedTuple

import numpy as np

from ...runtime.compiling import compiled, inline
from ...runtime.kinds import i64
from ..random import random_below
from .conflicts import Conflicts, neighbor, neighborhood
from .reduction import move_smallest_last

MAX_TABLE_SIZE = 1 << 20  # The search is for graphs whose items times colors are at most this.

# A color that an item has left is tabu for a random number of iterations below _RANDOM_TENURE, plus so many
# tenths of an iteration for each item that clashes.
_RANDOM_TENURE = 10
_TENURE_TENTHS = 6
_WORSE_THAN_ANY = 1 << 30


class _Tables(NamedTuple):
    """The arrays of a search.

    Attributes:
        neighbors_with: Of shape (items, colors): how many neighbors of each item have each color.
        tabu_until: Of the same shape: the last iteration in which an item may not take a color.
        clashing: The items that share their color with a neighbor, in its first places.
        place_in_clashing: Each item's place in `clashing`, or -1.
    """

    neighbors_with: np.ndarray
    tabu_until: np.ndarray
    clashing: np.ndarray
    place_in_clashing: np.ndarray


@inline
def _update_clashing(tables: _Tables, item: int, color: int, num_clashing: int) -> int:
    """Add an item that has `color` to the clashing ones, or take it out, as needed. Return the new count."""
    clashing = tables.clashing
    places = tables.place_in_clashing
    clashes = tables.neighbors_with[item, color] > 0
    if clashes and places[item] < 0:
        clashing[num_clashing] = item
        places[item] = num_clashing
        return num_clashing + 1
    if not clashes and places[item] >= 0:
        last = clashing[num_clashing - 1]
        clashing[places[item]] = last
        places[last] = places[item]
        places[item] = -1
        return num_clashing - 1
    return num_clashing


@compiled
def _search(
    conflicts: Conflicts, colors: np.ndarray, tables: _Tables, rng: np.ndarray, budget: int
) -> tuple[bool, int]:
    """Recolor in place until no item clashes or the budget is spent. Return which it was, and the work."""
    neighbors_with = tables.neighbors_with
    num_colors = neighbors_with.shape[1]
    num_clashing = 0
    clashing_ends = 0  # Each edge between two items of one color counts twice.
    for item in range(len(colors)):
        for at in range(*neighborhood(conflicts, item)):
            neighbors_with[item, colors[neighbor(conflicts, at)]] += 1
        clashing_ends += neighbors_with[item, colors[item]]
        num_clashing = _update_clashing(tables, item, i64(colors[item]), num_clashing)
    fewest_ends = clashing_ends

    work = 0
    iteration = 0
    while num_clashing and work < budget:
        iteration += 1
        # Choose evenly among the best moves. One that is tabu counts only if it would set a record.
        mover = -1
        new_color = -1
        best_change = _WORSE_THAN_ANY
        num_ties = 0
        for item in tables.clashing[:num_clashing]:
            for color in range(num_colors):
                change = neighbors_with[item, color] - neighbors_with[item, colors[item]]
                if change > best_change or color == colors[item]:
                    continue
                if tables.tabu_until[item, color] < iteration or clashing_ends + 2 * change < fewest_ends:
                    num_ties = num_ties + 1 if change == best_change else 1
                    best_change = change
                    if random_below(rng, num_ties) == 0:
                        mover = item
                        new_color = color
        work += num_clashing * num_colors
        if mover < 0:
            continue

        old_color = colors[mover]
        colors[mover] = new_color
        tenure = random_below(rng, _RANDOM_TENURE) + _TENURE_TENTHS * num_clashing // 10
        tables.tabu_until[mover, old_color] = iteration + tenure
        clashing_ends += 2 * best_change
        fewest_ends = min(fewest_ends, clashing_ends)
        for at in range(*neighborhood(conflicts, mover)):
            other = i64(neighbor(conflicts, at))
            neighbors_with[other, old_color] -= 1
            neighbors_with[other, new_color] += 1
            if colors[other] == old_color or colors[other] == new_color:
                num_clashing = _update_clashing(tables, other, i64(colors[other]), num_clashing)
        num_clashing = _update_clashing(tables, mover, new_color, num_clashing)
        work += conflicts.degrees[mover]
    return num_clashing == 0, work


def tabu_search(
    conflicts: Conflicts, colors: np.ndarray, rng: np.ndarray, budget: int
) -> tuple[np.ndarray | None, int]:
    """Return a coloring with one color fewer, or None, and the work that was spent."""
    # The last color is the one that goes, so its number is also the count of those that stay.
    trial, num_colors = move_smallest_last(colors, np.bincount(colors))
    uncolored = np.flatnonzero(trial == num_colors)
    trial[uncolored] = uncolored % num_colors
    num_items = len(trial)
    tables = _Tables(
        neighbors_with=np.zeros((num_items, num_colors), np.int32),
        tabu_until=np.zeros((num_items, num_colors), np.int32),
        clashing=np.empty(num_items, np.int64),
        place_in_clashing=np.full(num_items, -1, np.int64),
    )
    succeeded, work = _search(conflicts, trial, tables, rng, budget)
    return (trial if succeeded else None), work
