"""The steps by which `Coloring.from_colors` and `Coloring.from_groups` take over someone else's coloring."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ..arrays.rows import node_indices
from ..runtime.foreign import is_a
from ..runtime.kinds import Array
from .problem import Problem
from .serial.bounds import lower_bound
from .serial.clusters import problem_of_clusters
from .serial.conflicts import conflicts_of
from .serial.efforts import EFFORTS


class IndexGroups(list[Array]):
    """A list of groups that are known to hold indices, even if a graph has integers for labels."""


def quick_lower_bound(problem: Problem, colors: np.ndarray, clusters: np.ndarray | None) -> int:
    """Return a lower bound at the least effort, given valid colors of the items, or of the clusters."""
    conflicts = conflicts_of(problem if clusters is None else problem_of_clusters(problem, clusters))
    budget = EFFORTS["fast"].bounding.on(conflicts)
    return problem.true_bound(lower_bound(conflicts, colors, budget))


def _labels_to_indices(graph: Any, groups: Iterable[Any]) -> list[list[Any]]:
    """Return the groups as indices into the nodes of a NetworkX graph.

    NumPy integers that are not all labels of the graph are taken to be indices already.
    """
    index_of = {node: i for i, node in enumerate(graph)}
    lists = [list(group) for group in groups]
    if all(node in index_of for group in lists for node in group):
        return [[index_of[node] for node in group] for group in lists]
    if not all(isinstance(node, np.integer) for group in lists for node in group):
        raise ValueError("a group holds something that is not a node of the graph")
    return lists


def colors_of_groups(source: Any, groups: Iterable[Any]) -> np.ndarray:
    """Return the number of the group that each item is in. An item in none or in several is an error."""
    if is_a(source, "networkx", "Graph") and not isinstance(groups, IndexGroups):
        groups = _labels_to_indices(source, groups)
    members = [node_indices(group, "a group") for group in groups]
    items = np.concatenate([np.empty(0, np.int32), *members])
    num_items = len(items)
    # Indices that are too high share one bin, which is cut off, so that a huge one allocates nothing.
    times_listed = np.bincount(np.minimum(items, num_items), minlength=num_items)[:num_items]
    if (times_listed != 1).any():
        item = int(np.argmax(times_listed != 1))
        raise ValueError(f"item {item} is in {times_listed[item]} groups, and must be in exactly one")
    colors = np.empty(num_items, np.int32)
    colors[items] = np.repeat(np.arange(len(members)), [len(group) for group in members])
    return colors
