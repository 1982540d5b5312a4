"""Who conflicts with whom, in the one form that every serial coloring kernel reads."""

from typing import NamedTuple

import numpy as np

from ...arrays.rows import Rows, row_span, transposed
from ...runtime.compiling import compiled, inline
from ...runtime.kinds import i64, u32, u64
from ..problem import Problem

# Visiting the pairs of a clique is quadratic. It may cost this much for each entry of the input,
# plus an allowance within which small inputs can do as they like.
_PAIRS_PER_ENTRY = 128
_PAIR_ALLOWANCE = 2_000_000
# Listing the pairs takes memory too, so it is allowed less.
_LISTED_PAIRS_PER_ENTRY = _PAIRS_PER_ENTRY // 4
# Beyond those, walks that stop when their budget is spent are still affordable, up to this.
_WALK_ALLOWANCE = 400_000_000
# Budgets grow with a graph's size, to which an item adds at most this many neighbors.
_MAX_COUNTED_DEGREE = 16 * _PAIRS_PER_ENTRY

_NO_ROWS = Rows.uniform(np.empty((0, 1), np.int32))


class Conflicts(NamedTuple):
    """A graph, whose edges are either listed or implied by cliques. Kernels walk it by `neighborhood`.

    Attributes:
        starts, members: In a listed graph, item v's neighbors are `members[starts[v]:starts[v + 1]]`. In an
            implied one those slices are cliques, and `members` has spare room at its end, where
            `neighborhood` collects an item's neighbors.
        memberships: The cliques of each item. It has no rows in a listed graph.
        degrees: The number of neighbors of each item; in an implied graph, an upper bound.
        crowded: Marks the items of cliques too large to walk once for each member. Kernels leave
            marked items as they are colored. It is empty if there are none.
        seen: A mark for each item of an implied graph, for `neighborhood`. All are zero between calls.
        size: The work of one pass over all items and their neighbors.
    """

    starts: np.ndarray
    members: np.ndarray
    memberships: Rows
    degrees: np.ndarray
    crowded: np.ndarray
    seen: np.ndarray
    size: int

    @property
    def is_implied(self) -> bool:
        """Whether the edges are implied by cliques. Compiled code has to test `memberships.size` itself."""
        return self.memberships.size > 0


@compiled
def _collect_neighbors(conflicts: Conflicts, item: int) -> tuple[int, int]:
    """Write an item's neighbors, once each, to the spare end of `members`, and return their span."""
    starts = conflicts.starts
    members = conflicts.members
    seen = conflicts.seen
    start = u64(starts[-1])
    stop = start
    seen[item] = 1
    for at in range(*row_span(conflicts.memberships, item)):
        clique = conflicts.memberships.entries[at]
        if clique >= 0:
            for place in range(u64(starts[clique]), u64(starts[clique + 1])):
                # To spare a branch, every member is written, and only a new one advances the end.
                other = u32(members[place])
                members[stop] = other
                stop += u64(1 - seen[other])
                seen[other] = 1
    seen[item] = 0
    for place in range(start, stop):
        seen[u32(members[place])] = 0
    return start, stop


@inline
def neighborhood(conflicts: Conflicts, item: int) -> tuple[int, int]:
    """Return the span of `conflicts.members` that has each neighbor of `item` once, until the next call."""
    if conflicts.memberships.size:
        return _collect_neighbors(conflicts, i64(item))
    return u64(conflicts.starts[u32(item)]), u64(conflicts.starts[u32(item + 1)])


@inline
def neighbor(conflicts: Conflicts, at: int) -> int:
    """Return the neighbor at one place of a span from `neighborhood`."""
    return u32(conflicts.members[at])


@inline
def is_crowded(conflicts: Conflicts, item: int) -> bool:
    """Return whether an item must keep its color, and its neighbors must not be walked."""
    return len(conflicts.crowded) > 0 and conflicts.crowded[item]


@compiled
def _list_pairs(cliques: Rows, starts: np.ndarray, members: np.ndarray) -> None:
    """List all ordered pairs of each clique by their first item, with a counting sort.

    `starts` is zero, and has two places more than there are items. Item v is counted in `starts[v + 2]`. The
    running sum then makes `starts[v + 1]` its cursor, and filling leaves that at the start of item v + 1.
    """
    entries = cliques.entries
    for clique in range(cliques.size):
        start, stop = row_span(cliques, clique)
        for at in range(start, stop):
            if entries[at] >= 0:
                starts[u32(entries[at] + 2)] += i64(stop - start) - 1
    for item in range(2, len(starts)):
        starts[item] += starts[item - 1]
    for clique in range(cliques.size):
        start, stop = row_span(cliques, clique)
        for at in range(start, stop):
            if entries[at] >= 0:
                place = starts[u32(entries[at] + 1)]
                for other_at in range(start, stop):
                    if other_at != at:
                        members[u64(place)] = entries[other_at]
                        place += 1
                starts[u32(entries[at] + 1)] = place


@compiled
def _list_edges(ends: np.ndarray, starts: np.ndarray, members: np.ndarray) -> bool:
    """Do what `_list_pairs` does for cliques of two, three times as fast.

    Returns whether the edges were strictly ascending, each with its lower end first, and so have no repeats.
    """
    previous_key = -1
    is_ascending = True
    for at in range(u64(0), u64(len(ends)), u64(2)):
        first = ends[at]
        second = ends[at + u64(1)]
        if (first | second) >= 0:  # Neither is padding.
            starts[u32(first + 2)] += 1
            starts[u32(second + 2)] += 1
            key = (first << 32) | second
            is_ascending &= (first < second) & (key > previous_key)
            previous_key = key
    for item in range(2, len(starts)):
        starts[item] += starts[item - 1]
    for at in range(u64(0), u64(len(ends)), u64(2)):
        first = ends[at]
        second = ends[at + u64(1)]
        if (first | second) >= 0:
            place = starts[u32(first + 1)]
            members[u64(place)] = second
            starts[u32(first + 1)] = place + 1
            place = starts[u32(second + 1)]
            members[u64(place)] = first
            starts[u32(second + 1)] = place + 1
    return is_ascending


@compiled
def _drop_repeats(starts: np.ndarray, members: np.ndarray, listed_by: np.ndarray) -> None:
    """Remove repeats, self-loops and padding from each item's neighbors, in place.

    `listed_by` holds, for each item, the last item that listed it. It must be -1 at first.
    """
    num_kept = u64(0)
    start = u64(0)
    for item in range(len(listed_by)):
        stop = u64(starts[item + 1])
        starts[item] = num_kept
        listed_by[item] = item  # So a self-loop counts as a repeat, and padding is made a self-loop.
        for at in range(start, stop):
            other = u32(members[at] if members[at] >= 0 else item)
            members[num_kept] = other
            num_kept += u64(listed_by[other] != item)
            listed_by[other] = item
        start = stop
    starts[len(listed_by)] = num_kept


def _listed_conflicts(problem: Problem, num_pairs: int) -> Conflicts:
    """List each item's neighbors, given the number of ordered pairs in all the cliques."""
    num_items = problem.num_items
    cliques = problem.cliques
    starts = np.zeros(num_items + 2, np.int64)
    members = np.empty(num_pairs, np.int32)
    if cliques.width == 2:
        are_unique = _list_edges(cliques.entries, starts, members)
    else:
        _list_pairs(cliques, starts, members)
        are_unique = False
    if not are_unique:
        _drop_repeats(starts, members, np.full(num_items, -1, np.int32))
    members.resize(starts[num_items], refcheck=False)
    return conflicts_of_graph(starts[:-1], members)


def conflicts_of_graph(starts: np.ndarray, members: np.ndarray) -> Conflicts:
    """Return the listed graph whose neighbors are in CSR form, with int64 `starts` and int32 `members`."""
    degrees = np.subtract(starts[1:], starts[:-1], out=np.empty(len(starts) - 1, np.int32), casting="unsafe")
    return Conflicts(
        starts=starts,
        members=members,
        memberships=_NO_ROWS,
        degrees=degrees,
        crowded=np.empty(0, bool),
        seen=np.empty(0, np.uint8),
        size=len(members) + len(degrees),
    )


def _implied_conflicts(num_items: int, cliques: Rows, memberships: Rows) -> Conflicts:
    """Return the graph that ragged cliques imply. They must have no padding and no repeats."""
    sizes = cliques.lengths()
    degrees = np.bincount(cliques.entries, np.repeat(sizes - 1, sizes), num_items)
    degrees = np.minimum(degrees, num_items - 1).astype(np.int32)
    crowded = np.empty(0, bool)
    if int(sizes @ sizes) > _PAIRS_PER_ENTRY * len(cliques.entries) + _WALK_ALLOWANCE:
        crowded = np.zeros(num_items, bool)
        crowded[cliques.entries[np.repeat(sizes > _PAIRS_PER_ENTRY, sizes)]] = True
    spare_room = np.empty(degrees.max(initial=0) + 1, np.int32)
    return Conflicts(
        starts=cliques.starts.copy(),
        members=np.concatenate([cliques.entries, spare_room]),
        memberships=memberships,
        degrees=degrees,
        crowded=crowded,
        seen=np.zeros(num_items, np.uint8),
        size=int(np.minimum(degrees, _MAX_COUNTED_DEGREE).sum()) + num_items,
    )


def is_walk_cheap(num_visits: int, num_entries: int) -> bool:
    """Return whether so many visits to a neighbor are in proportion to an input of so many entries."""
    return num_visits <= _PAIRS_PER_ENTRY * num_entries + _PAIR_ALLOWANCE


def has_hubs(conflicts: Conflicts) -> bool:
    """Return whether a walk around every item would cost far more than the input's size."""
    return not is_walk_cheap(int(conflicts.degrees.sum()), len(conflicts.members))


def conflicts_of(problem: Problem) -> Conflicts:
    """Return a problem's graph. It is listed, unless the problem has memberships or too many pairs."""
    cliques = problem.cliques
    if problem.memberships is not None:
        return _implied_conflicts(problem.num_items, cliques, problem.memberships)
    if cliques.width:
        num_pairs = len(cliques.entries) * (cliques.width - 1)
    else:
        num_pairs = int(cliques.lengths() @ cliques.lengths()) - len(cliques.entries)
    if num_pairs <= _LISTED_PAIRS_PER_ENTRY * len(cliques.entries) + _PAIR_ALLOWANCE:
        return _listed_conflicts(problem, num_pairs)
    # Transposing twice drops the cliques' padding and repeats.
    memberships = transposed(cliques, problem.num_items)
    return _implied_conflicts(problem.num_items, transposed(memberships, cliques.size), memberships)
