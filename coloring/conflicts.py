"""Who conflicts with whom, in the one form that every coloring kernel reads."""

from typing import Any, NamedTuple

import numpy as np

from ..arrays.compiling import compiled, inline
from ..arrays.rows import Rows, row_span, transposed
from .sources import Problem

# Listing the pairs of a clique is quadratic. It may cost this much for each entry of the input,
# plus an allowance within which small inputs can do as they like.
_PAIRS_AN_ENTRY = 128
_PAIR_ALLOWANCE = 30_000_000

_NO_ROWS = Rows.uniform(np.empty((0, 1), np.int32))


class Conflicts(NamedTuple):
    """A graph, either listed or implied by cliques.

    If `memberships` has no rows, item v's neighbors are `members[starts[v]:starts[v + 1]]`.
    Otherwise those slices are cliques, `memberships` lists the cliques of each item, and
    `neighborhood` collects an item's neighbors in the spare end of `members`.

    Attributes:
        degrees: The neighbors of each item; for implied graphs, an upper bound.
        crowded: Marks the items of cliques too large to walk once for each member. Kernels leave
            such items as first colored. Empty if there are none.
        seen: For `neighborhood`: a mark for each item, all zero between calls.
    """

    starts: np.ndarray
    members: np.ndarray
    memberships: Rows
    degrees: np.ndarray
    crowded: np.ndarray
    seen: np.ndarray


@compiled
def _collect(conflicts: Conflicts, item: int) -> tuple[Any, Any]:
    starts, members, seen = conflicts.starts, conflicts.members, conflicts.seen
    first = last = np.uint64(starts[-1])
    seen[item] = 1
    for at in range(*row_span(conflicts.memberships, item)):
        clique = conflicts.memberships.entries[at]
        if clique >= 0:
            for place in range(np.uint64(starts[clique]), np.uint64(starts[clique + 1])):
                other = np.uint32(members[place])
                members[last] = other
                last += np.uint64(1 - seen[other])
                seen[other] = 1
    seen[item] = 0
    for place in range(first, last):
        seen[np.uint32(members[place])] = 0
    return first, last


@inline
def neighborhood(conflicts: Conflicts, item: int) -> tuple[Any, Any]:
    """The span of `conflicts.members` with each neighbor of `item` once, valid until the next call."""
    if conflicts.memberships.size:
        return _collect(conflicts, np.int64(item))
    return np.uint64(conflicts.starts[np.uint32(item)]), np.uint64(conflicts.starts[np.uint32(item + 1)])


@inline
def neighbor(conflicts: Conflicts, at: int) -> Any:
    return np.uint32(conflicts.members[at])


@inline
def is_crowded(conflicts: Conflicts, item: int) -> bool:
    return len(conflicts.crowded) > 0 and conflicts.crowded[item]


@compiled
def _list_pairs(cliques: Rows, starts: np.ndarray, members: np.ndarray, degrees: np.ndarray) -> int:
    entries, num_items = cliques.entries, len(degrees)
    for clique in range(cliques.size):
        first, last = row_span(cliques, clique)
        for at in range(first, last):
            if entries[at] >= 0:
                starts[np.uint32(entries[at] + 2)] += np.int64(last - first) - 1
    for item in range(num_items):
        starts[item + 2] += starts[item + 1]
    for clique in range(cliques.size):
        first, last = row_span(cliques, clique)
        for at in range(first, last):
            if entries[at] >= 0:
                place = starts[np.uint32(entries[at] + 1)]
                for other in range(first, last):
                    if other != at:
                        members[np.uint64(place)] = entries[other]
                        place += 1
                starts[np.uint32(entries[at] + 1)] = place

    # Drop repeats, self-loops and padding in place. Meanwhile `degrees` holds who last listed whom.
    degrees[:] = -1
    kept = first = np.uint64(0)
    for item in range(num_items):
        last, starts[item], degrees[item] = np.uint64(starts[item + 1]), kept, item
        for at in range(first, last):
            other = np.uint32(members[at] if members[at] >= 0 else item)
            members[kept] = other
            kept += np.uint64(degrees[other] != item)
            degrees[other] = item
        first = last
    starts[num_items] = kept
    for item in range(num_items):
        degrees[item] = starts[item + 1] - starts[item]
    return np.int64(kept)


def _listed(problem: Problem, num_pairs: int) -> Conflicts:
    starts, degrees = np.zeros(problem.num_items + 2, np.int64), np.empty(problem.num_items, np.int32)
    members = np.empty(num_pairs, np.int32)
    kept = _list_pairs(problem.cliques, starts, members, degrees)
    members.resize(kept, refcheck=False)
    return Conflicts(starts[:-1], members, _NO_ROWS, degrees, np.empty(0, bool), np.empty(0, np.uint8))


def _implied(num_items: int, cliques: Rows, memberships: Rows) -> Conflicts:
    sizes = cliques.lengths()
    degrees = np.bincount(cliques.entries, np.repeat(sizes - 1, sizes), num_items)
    degrees = np.minimum(degrees, num_items - 1).astype(np.int32)
    crowded = np.empty(0, bool)
    if int(sizes @ sizes) > _PAIRS_AN_ENTRY * len(cliques.entries) + _PAIR_ALLOWANCE:
        crowded = np.zeros(num_items, bool)
        crowded[cliques.entries[np.repeat(sizes > _PAIRS_AN_ENTRY, sizes)]] = True
    members = np.concatenate([cliques.entries, np.empty(degrees.max(initial=0) + 1, np.int32)])
    return Conflicts(
        cliques.starts.copy(), members, memberships, degrees, crowded, np.zeros(num_items, np.uint8)
    )


def conflicts_of(problem: Problem) -> Conflicts:
    cliques = problem.cliques
    if problem.memberships is not None:
        return _implied(problem.num_items, cliques, problem.memberships)
    if cliques.width:
        num_pairs = len(cliques.entries) * (cliques.width - 1)
    else:
        num_pairs = int(cliques.lengths() @ cliques.lengths()) - len(cliques.entries)
    if num_pairs <= _PAIRS_AN_ENTRY // 4 * len(cliques.entries) + _PAIR_ALLOWANCE // 4:
        return _listed(problem, num_pairs)
    memberships = transposed(cliques, problem.num_items)
    return _implied(problem.num_items, transposed(memberships, cliques.size), memberships)
