"""Check any coloring against the elements themselves, with none of the colorer's own tables."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays.arguments import integer_array
from ..arrays.libraries import library_of
from ..arrays.rows import Rows, row_span
from ..meshes.topology import unique_edges
from ..runtime.compiling import compiled
from ..runtime.devices import host_view
from ..runtime.kinds import Array, i64
from .groups import compact_numbers
from .problem import Problem, problem_of
from .serial.clusters import problem_of_runs

# A hub whose items all share a color has quadratically many conflicts.
_MOST_PARTNERS = 32

MOST_NAMED = 10  # Conflicts, by the command.


@dataclass(frozen=True, eq=False)
class Verdict:
    """What `check` found. It is true if the coloring is valid.

    Attributes:
        conflicts: (m, 2) pairs of items that conflict and share a color, sorted. Where more than
            33 such items meet in one element or particle, all appear, but not in every pair.
            Each cluster is represented by its first item.
    """

    conflicts: Array

    def __bool__(self) -> bool:
        return bool(self.conflicts.shape[0] == 0)

    def __str__(self) -> str:
        return described(self.conflicts.shape[0], host_view(self.conflicts, "conflicts"))


def described(count: int, first_pairs: np.ndarray) -> str:
    if count == 0:
        return "no conflicts"
    shown = ", ".join(f"{first} and {second}" for first, second in first_pairs[:3].tolist())
    return f"{count:,} conflict{'s' * (count > 1)}: items {shown}{', ...' * (count > 3)}"


@compiled
def _find_pairs(
    cliques: Rows, colors: np.ndarray, latest: np.ndarray, earlier: np.ndarray, pairs: np.ndarray
) -> int:
    found = 0
    for clique in range(cliques.size):
        start, stop = row_span(cliques, clique)
        first = i64(start)
        for at in range(first, i64(stop)):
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


def _listed(problem: Problem, colors: Any) -> tuple[np.ndarray, np.ndarray | None]:
    """Anyone's colors, counting from 0 with no gaps, and their clusters if they have any."""
    clusters = None
    if hasattr(colors, "_unedited"):  # A Coloring, whose module imports this one.
        overflow, colors, clusters = colors._overflow, colors._unedited()._colors, colors._clusters
        if overflow is not None:  # It runs in turn, as if each item had a color to itself.
            (colors := colors.copy())[overflow] = colors.max() + 1 + np.arange(len(overflow))
    elif isinstance(colors, Mapping):
        names = range(problem.num_items) if problem.labels is None else problem.labels.tolist()
        if missing := [name for name in names if name not in colors]:
            raise ValueError(f"node {missing[0]!r} has no color")
        colors = [colors[name] for name in names]
    array = host_view(integer_array(colors, "colors"), "colors")
    if len(array) != problem.num_items:
        raise ValueError(f"there are {len(array)} colors for {problem.num_items} items")
    return compact_numbers(array), clusters


def _verdict(problem: Problem, colors: np.ndarray, clusters: np.ndarray | None) -> Verdict:
    if clusters is not None:
        _, first_items = np.unique(clusters, return_index=True)
        pairs = _verdict(problem_of_runs(problem, clusters), colors[first_items], None).conflicts
        return Verdict(unique_edges(first_items[pairs].astype(np.int32), problem.num_items))
    return Verdict(clashing_pairs(problem, colors))


def clashing_pairs(problem: Problem, colors: np.ndarray) -> np.ndarray:
    """`Verdict.conflicts`, for colors that count from 0."""
    if (large := problem.large_faces) is not None:
        listed = clashing_pairs(Problem(problem.num_items, large.true_cliques), colors)
        return unique_edges(np.concatenate([listed, large.clashes(colors)]), problem.num_items)
    earlier = np.empty(problem.cliques.width or problem.cliques.lengths().max(initial=0), np.int64)

    def find(pairs: np.ndarray) -> int:
        return _find_pairs(problem.cliques, colors, np.full(colors.max(initial=0) + 1, -1), earlier, pairs)

    pairs = np.empty((find(np.empty((0, 2), np.int32)), 2), np.int32)
    if len(pairs):
        find(pairs)
        pairs = unique_edges(pairs, problem.num_items)
    return pairs


def valid_colors(problem: Problem, colors: Any) -> tuple[np.ndarray, np.ndarray | None]:
    """The colors of the items, or of their clusters and then each item's cluster. Conflicts are an error."""
    colors, clusters = _listed(problem, colors)
    if not (verdict := _verdict(problem, colors, clusters)):
        raise ValueError(f"the coloring has {verdict}")
    return (
        (colors, None) if clusters is None else (colors[np.unique(clusters, return_index=True)[1]], clusters)
    )


def check(
    source: Any,
    colors: Any,
    *,
    bending: bool = False,
    distance: int = 1,
    num_nodes: int | None = None,
    constraints: bool = False,
    static: Any = None,
) -> Verdict:
    """Find the conflicts in a Coloring, an array of colors, or a dictionary of them by label.

    `source`, `bending`, `distance` and `num_nodes` are as for `color`. With `constraints`, the items are the
    rows of `source`, as for `color_constraints`. A Coloring's overflow conflicts with nothing.

    >>> print(check([[0, 1], [1, 2]], [0, 1, 1]))
    1 conflict: items 1 and 2
    >>> bool(check([[0, 1], [1, 2]], [0, 1], constraints=True))
    True
    """
    problem = problem_of(source, constraints, static, num_nodes, bending, distance)
    return Verdict(library_of(source, colors).array(_verdict(problem, *_listed(problem, colors)).conflicts))
