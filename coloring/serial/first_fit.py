"""First-fit: give each item in turn the lowest color that none of its neighbors has."""

import numpy as np

from ...arrays.rows import Rows, row_span
from ...runtime.compiling import compiled, inline
from ...runtime.devices import to_host
from ...runtime.kinds import i64, u32, u64
from ..palette import ALL_BITS, bit_of, fit_serially, fit_with_preferences, lowest_clear
from ..problem import Problem
from .conflicts import Conflicts, neighbor, neighborhood

_TOP_BIT = 63
# Listing the pairs of elements with more nodes than this would not pay.
_MAX_SMALL_WIDTH = 8


@compiled
def _fit_by_neighbors(
    conflicts: Conflicts, order: np.ndarray, colors: np.ndarray, forbidden_for: np.ndarray
) -> None:
    """Run first-fit by looking at each item's neighbors, with no palette.

    `forbidden_for[color + 1]` is the last item that had a neighbor of that color. The shift makes room for
    the color -1.
    """
    for item in order:
        start, stop = neighborhood(conflicts, item)
        # Uncolored neighbors, and colors from 63 up, all land on the top bit.
        low_colors = u64(0)
        for at in range(start, stop):
            low_colors |= bit_of(min(u32(colors[neighbor(conflicts, at)]), _TOP_BIT))
        color = min(lowest_clear(low_colors), _TOP_BIT)
        if color == _TOP_BIT:
            for at in range(start, stop):
                forbidden_for[colors[neighbor(conflicts, at)] + 1] = item
            while forbidden_for[color + 1] == item:
                color += 1
        colors[u32(item)] = color


def fit_uncolored(conflicts: Conflicts, order: np.ndarray, colors: np.ndarray) -> None:
    """Color the items of `order`, which have -1, in place, among others that keep their `colors`."""
    highest = max(int(conflicts.degrees.max(initial=0)), int(colors.max(initial=0)))
    _fit_by_neighbors(conflicts, order, colors, np.full(highest + 3, -1, np.int32))


def _problem_of_implied(conflicts: Conflicts) -> Problem:
    """Return the cliques and memberships of an implied graph as a problem, which a palette needs."""
    cliques = Rows.ragged(conflicts.members[: conflicts.starts[-1]], conflicts.starts)
    return Problem(len(conflicts.degrees), cliques, conflicts.memberships)


def first_fit(conflicts: Conflicts, order: np.ndarray) -> np.ndarray:
    """Return the int32 colors that first-fit gives when it meets all the items in `order`."""
    if conflicts.is_implied:
        return to_host(fit_serially(_problem_of_implied(conflicts), order).colors)
    colors = np.full(len(order), -1, np.int32)
    fit_uncolored(conflicts, order, colors)
    return colors


def fit_around_fixed(
    conflicts: Conflicts, order: np.ndarray, fixed: np.ndarray, preferred: np.ndarray | None = None
) -> np.ndarray:
    """Return the colors of first-fit for the items whose `fixed` color is -1, and the fixed ones as they are.

    `preferred` is a valid coloring. An item keeps its color from it, unless a fixed neighbor has that color.
    """
    if conflicts.is_implied:
        preferences = [fixed] if preferred is None else [fixed, preferred]
        return fit_with_preferences(_problem_of_implied(conflicts), order, preferences)
    colors = fixed.copy()
    if preferred is not None:
        item_of_edge = np.repeat(np.arange(len(fixed)), conflicts.degrees)
        kept = preferred.copy()
        kept[item_of_edge[preferred[item_of_edge] == fixed[conflicts.members]]] = -1
        colors = np.where(fixed < 0, kept, fixed)
    fit_uncolored(conflicts, order[colors[order] < 0], colors)
    return colors


def fit_as_numbered(conflicts: Conflicts) -> np.ndarray:
    """Return the colors of first-fit in the items' own order.

    A structured mesh's own numbering gives its pattern, which no search finds on hexahedra.
    """
    return first_fit(conflicts, np.arange(len(conflicts.degrees), dtype=np.int32))


@inline
def _list_pair(first: int, second: int, is_filling: bool, starts: np.ndarray, lower: np.ndarray) -> None:
    """Count a pair under its higher item, or if `is_filling`, list the lower item there."""
    low = min(first, second)
    high = max(first, second)
    if 0 <= low < high:
        if is_filling:
            lower[starts[u32(high + 1)]] = low
        starts[u32(high + (1 if is_filling else 2))] += 1


@compiled
def _list_lower_neighbors(cliques: Rows, starts: np.ndarray, lower: np.ndarray) -> None:
    """List each item's neighbors with lower numbers, by a counting sort of all pairs. Repeats stay.

    `starts` is zero, and has two places more than there are items. Item v is counted in `starts[v + 2]`. The
    running sum then makes `starts[v + 1]` its cursor, and filling leaves that at the start of item v + 1.
    """
    entries = cliques.entries
    for is_filling in (False, True):
        if cliques.width == 2:  # The same as below, three times as fast.
            for at in range(u64(0), u64(len(entries)), u64(2)):
                _list_pair(entries[at], entries[at + u64(1)], is_filling, starts, lower)
        else:
            for clique in range(cliques.size):
                start, stop = row_span(cliques, clique)
                for at in range(start, stop):
                    for other_at in range(start, at):
                        _list_pair(entries[at], entries[other_at], is_filling, starts, lower)
        if not is_filling:
            for item in range(len(starts) - 1):
                starts[item + 1] += starts[item]


@compiled
def _fit_by_lower_neighbors(starts: np.ndarray, lower: np.ndarray, colors: np.ndarray) -> int:
    """Run first-fit in the items' own order. Return the number of colors, or 0 if a word can't hold them."""
    used = u64(0)
    for item in range(len(colors)):
        taken = u64(0)
        for at in range(starts[item], starts[item + 1]):
            taken |= bit_of(colors[u32(lower[at])])
        if taken == ALL_BITS:
            return 0
        colors[item] = lowest_clear(taken)
        used |= ~taken & (taken + u64(1))  # The bit of that color.
    return i64(lowest_clear(used))


def fit_small_elements(problem: Problem) -> np.ndarray | None:
    """Return what `fit_as_numbered` would, by listing only each item's lower neighbors.

    Returns None if the elements are too large for that to pay, or need more than 64 colors.
    """
    cliques = problem.cliques
    width = cliques.width or int(cliques.lengths().max(initial=0))
    max_pairs = len(cliques.entries) * (width - 1) // 2
    if width > _MAX_SMALL_WIDTH or max_pairs >= 2**32:  # The starts are uint32.
        return None
    starts = np.zeros(problem.num_items + 2, np.uint32)
    lower = np.empty(max(max_pairs, 0), np.int32)
    _list_lower_neighbors(cliques, starts, lower)
    colors = np.empty(problem.num_items, np.int32)
    return colors if _fit_by_lower_neighbors(starts, lower, colors) else None
