"""Check any coloring against the elements themselves, with none of the colorer's own tables."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays.arguments import integer_array
from ..arrays.rows import Rows, row_span
from ..meshes.topology import unique_edges
from ..runtime.compiling import compiled
from ..runtime.devices import host_view
from ..runtime.kinds import Array, i64
from .groups import compact_numbers
from .problem import Problem
from .record import ColorArrays
from .serial.clusters import problem_of_clusters

# A hub whose items all share a color has quadratically many conflicts, so in one clique an item is paired
# with at most this many before it.
_MAX_PARTNERS = 32

_PAIRS_IN_SUMMARY = 3  # How many conflicts the text of a verdict names.
MAX_NAMED = 10  # How many conflicts the `check` command names.


@dataclass(frozen=True, eq=False)
class Verdict:
    """The result of `check`. It is true if the coloring is valid.

    Attributes:
        conflicts: (m, 2) pairs of items that conflict and share a color, sorted. Where more than
            33 such items meet in one element or particle, all appear, but not in every pair.
            Each cluster is represented by its first item.
    """

    conflicts: Array

    def __bool__(self) -> bool:
        return bool(self.conflicts.shape[0] == 0)

    def __str__(self) -> str:
        return describe_conflicts(self.conflicts.shape[0], host_view(self.conflicts, "conflicts"))


def describe_conflicts(count: int, first_pairs: np.ndarray) -> str:
    """Return a phrase that gives the number of conflicts, and names the first few."""
    if count == 0:
        return "no conflicts"
    noun = "conflicts" if count > 1 else "conflict"
    named = [f"{first} and {second}" for first, second in first_pairs[:_PAIRS_IN_SUMMARY].tolist()]
    if count > _PAIRS_IN_SUMMARY:
        named.append("...")
    return f"{count:,} {noun}: items {', '.join(named)}"


@compiled
def _find_pairs(
    cliques: Rows, colors: np.ndarray, latest_entry: np.ndarray, previous_entry: np.ndarray, pairs: np.ndarray
) -> int:
    """Count the pairs of items that share a clique and a color, and list those that fit in `pairs`.

    The entries of one color form a chain. It starts at `latest_entry[color]`, which is -1 at first, and goes
    back through `previous_entry`, which has a place for each member of the current clique.
    """
    num_pairs = 0
    for clique in range(cliques.size):
        start, stop = row_span(cliques, clique)
        first_entry = i64(start)
        for at in range(first_entry, i64(stop)):
            item = cliques.entries[at]
            if item < 0:
                continue
            rival_entry = latest_entry[colors[item]]
            previous_entry[at - first_entry] = rival_entry
            latest_entry[colors[item]] = at
            for _ in range(_MAX_PARTNERS):
                if rival_entry < first_entry:  # The chain has left this clique.
                    break
                if cliques.entries[rival_entry] != item:
                    if num_pairs < len(pairs):
                        pairs[num_pairs, 0] = cliques.entries[rival_entry]
                        pairs[num_pairs, 1] = item
                    num_pairs += 1
                rival_entry = previous_entry[rival_entry - first_entry]
    return num_pairs


def clashing_pairs(problem: Problem, colors: np.ndarray) -> np.ndarray:
    """Return the sorted (m, 2) pairs of items that conflict and share a color. Colors must count from 0."""
    large_faces = problem.large_faces
    if large_faces is not None:
        listed = clashing_pairs(Problem(problem.num_items, large_faces.true_cliques), colors)
        return unique_edges(np.concatenate([listed, large_faces.clashes(colors)]), problem.num_items)
    cliques = problem.cliques
    previous_entry = np.empty(cliques.width or cliques.lengths().max(initial=0), np.int64)

    def find_pairs(pairs: np.ndarray) -> int:
        latest_entry = np.full(colors.max(initial=0) + 1, -1)
        return _find_pairs(cliques, colors, latest_entry, previous_entry, pairs)

    # The first pass only counts, and is the only one that a valid coloring needs.
    num_pairs = find_pairs(np.empty((0, 2), np.int32))
    pairs = np.empty((num_pairs, 2), np.int32)
    if num_pairs == 0:
        return pairs
    find_pairs(pairs)
    return unique_edges(pairs, problem.num_items)


def _with_overflow_apart(arrays: ColorArrays) -> Array:
    """Return the colors, with a new one for each item of the overflow, since those run in turn."""
    if arrays.overflow is None:
        return arrays.colors
    colors = host_view(arrays.colors, "colors").copy()
    colors[arrays.overflow] = colors.max() + 1 + np.arange(len(arrays.overflow))
    return colors


def _colors_by_label(problem: Problem, colors: Mapping[Any, Any]) -> list[Any]:
    """Return the values of a dictionary in the order of the items, whose labels or indices are its keys."""
    names = range(problem.num_items) if problem.labels is None else problem.labels.tolist()
    for name in names:
        if name not in colors:
            raise ValueError(f"node {name!r} has no color")
    return [colors[name] for name in names]


def _normalize_colors(problem: Problem, colors: Any) -> tuple[np.ndarray, np.ndarray | None]:
    """Return each item's color, counting from 0 with no gaps, and each item's cluster if there are any."""
    clusters = None
    if isinstance(colors, ColorArrays):
        clusters = colors.clusters
        colors = _with_overflow_apart(colors)
    elif isinstance(colors, Mapping):
        colors = _colors_by_label(problem, colors)
    array = host_view(integer_array(colors, "colors"), "colors")
    if len(array) != problem.num_items:
        raise ValueError(f"there are {len(array)} colors for {problem.num_items} items")
    return compact_numbers(array), clusters


def _first_items(clusters: np.ndarray) -> np.ndarray:
    """Return the first item of each cluster."""
    _, first_items = np.unique(clusters, return_index=True)
    return first_items


def _clashes_across_clusters(problem: Problem, colors: np.ndarray, clusters: np.ndarray | None) -> np.ndarray:
    """Return the pairs that clash. With `clusters` they are pairs of clusters, named by their first items."""
    if clusters is None:
        return clashing_pairs(problem, colors)
    first_items = _first_items(clusters)
    cluster_pairs = clashing_pairs(problem_of_clusters(problem, clusters), colors[first_items])
    return unique_edges(first_items[cluster_pairs].astype(np.int32), problem.num_items)


def find_conflicts(problem: Problem, colors: Any) -> np.ndarray:
    """Return the pairs for a `Verdict`. `colors` is a `ColorArrays`, an array, or a dictionary by label."""
    colors, clusters = _normalize_colors(problem, colors)
    return _clashes_across_clusters(problem, colors, clusters)


def valid_colors(problem: Problem, colors: Any) -> tuple[np.ndarray, np.ndarray | None]:
    """Check colors in any form that `find_conflicts` takes, and raise ValueError if they conflict.

    Returns:
        The colors of the items, counting from 0 with no gaps, and None. For a coloring of clusters, the
        colors of the clusters, and each item's cluster.
    """
    colors, clusters = _normalize_colors(problem, colors)
    verdict = Verdict(_clashes_across_clusters(problem, colors, clusters))
    if not verdict:
        raise ValueError(f"the coloring has {verdict}")
    if clusters is None:
        return colors, None
    return colors[_first_items(clusters)], clusters
