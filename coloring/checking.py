"""Check any coloring against the elements themselves, with none of the colorer's own tables."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays.compiling import compiled
from ..arrays.devices import host_view
from ..arrays.rows import Rows, row_span
from ..meshes.topology import unique_edges
from .result import color_array
from .sources import Problem, problem_of

# A hub whose items all share a color has quadratically many conflicts.
_MOST_PARTNERS = 32


@dataclass(frozen=True, eq=False)
class Verdict:
    """What `check` found. It is true if the coloring is valid.

    Attributes:
        conflicts: (m, 2) pairs of items that conflict and share a color, sorted. Where more than
            33 such items meet in one element or particle, all appear, but not in every pair.
    """

    conflicts: np.ndarray

    def __bool__(self) -> bool:
        return len(self.conflicts) == 0

    def __str__(self) -> str:
        if self:
            return "no conflicts"
        shown = ", ".join(f"{first} and {second}" for first, second in self.conflicts[:3].tolist())
        count = len(self.conflicts)
        return f"{count:,} conflict{'s' * (count > 1)}: items {shown}{', ...' * (count > 3)}"


@compiled
def _find_pairs(
    cliques: Rows, colors: np.ndarray, latest: np.ndarray, earlier: np.ndarray, pairs: np.ndarray
) -> int:
    found = 0
    for clique in range(cliques.size):
        start, stop = row_span(cliques, clique)
        first = np.int64(start)
        for at in range(first, np.int64(stop)):
            item = cliques.entries[at]
            if item < 0:
                continue
            # Places in this clique with one color form a chain through `earlier`.
            rival = earlier[at - first] = latest[colors[item]]
            latest[colors[item]] = at
            for _ in range(_MOST_PARTNERS):
                if rival < first:
                    break
                if cliques.entries[rival] != item:
                    if found < len(pairs):
                        pairs[found, 0], pairs[found, 1] = cliques.entries[rival], item
                    found += 1
                rival = earlier[rival - first]
    return found


def compact_colors(colors: Any, problem: Problem) -> np.ndarray:
    """Anyone's colors as a new int32 array that counts from 0 with no gaps, in the same order."""
    array = host_view(color_array(colors), "colors")
    if len(array) != problem.num_items:
        raise ValueError(f"there are {len(array)} colors for {problem.num_items} items")
    if array.size and array.min() < 0:
        raise ValueError(f"item {array.argmin()} has no color: its value is {array.min()}")
    if array.size == 0 or array.max() > len(array):
        return np.unique(array, return_inverse=True)[1].astype(np.int32)
    array = array.astype(np.int32)
    return (np.cumsum(np.bincount(array) > 0, dtype=np.int32) - 1)[array]


def verdict_on(problem: Problem, colors: np.ndarray) -> Verdict:
    earlier = np.empty(problem.cliques.width or problem.cliques.lengths().max(initial=0), np.int64)

    def find(pairs: np.ndarray) -> int:
        return _find_pairs(problem.cliques, colors, np.full(colors.max(initial=0) + 1, -1), earlier, pairs)

    pairs = np.empty((find(np.empty((0, 2), np.int32)), 2), np.int32)
    if len(pairs):
        find(pairs)
        pairs = unique_edges(pairs, problem.num_items)
    return Verdict(pairs)


def check(
    source: Any,
    colors: Any,
    *,
    bending: bool = False,
    num_nodes: int | None = None,
    constraints: bool = False,
    static: Any = None,
) -> Verdict:
    """Find the conflicts in a Coloring, or in any array of colors.

    `source`, `bending` and `num_nodes` are as for `color`. With `constraints`, the items are the
    rows of `source`, as for `color_constraints`.

    >>> print(check([[0, 1], [1, 2]], [0, 1, 1]))
    1 conflict: items 1 and 2
    >>> bool(check([[0, 1], [1, 2]], [0, 1], constraints=True))
    True
    """
    problem = problem_of(source, constraints, static, num_nodes, bending)
    return verdict_on(problem, compact_colors(colors, problem))
