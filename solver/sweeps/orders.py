"""The order in which a solver takes the items of a user's coloring."""

from typing import Any, TypeVar

import numpy as np

from ...arrays.arguments import one_of
from ...arrays.libraries import Library
from ...coloring import Coloring
from ...coloring.groups import compact_numbers
from ...coloring.limits import overflow_as_colors
from ...coloring.problem import problem_of
from ...coloring.result import arrays_of, is_limited, with_library
from ...runtime.kinds import Array

Step = TypeVar("Step")

DIRECTIONS = ("forward", "backward", "symmetric")


def checked_coloring(source: Any, colors: Coloring | Array, **options: Any) -> Coloring:
    """Check a user's coloring of `source`, and return plain colors, for a solver that runs items singly.

    Clusters unfold into more colors that keep their order: the first item of each cluster, then the second,
    and so on. So does an overflow. `source` and `options` are as `Coloring.from_colors` takes them.
    """
    coloring = with_library(Coloring.from_colors(source, colors, **options), Library())
    if is_limited(coloring):
        defaults: dict[str, Any] = {"constraints": False, "static": None, "num_nodes": None, "bending": False}
        problem = problem_of(source, **(defaults | options))
        return Coloring(compact_numbers(overflow_as_colors(problem, np.asarray(arrays_of(coloring).colors))))
    if coloring.clusters is None:
        return coloring

    starts = coloring.cluster_starts
    num_items = len(coloring.order)
    place_in_cluster = np.empty(num_items, np.int64)
    place_in_cluster[coloring.order] = np.arange(num_items) - np.repeat(starts[:-1], np.diff(starts))
    largest_cluster = place_in_cluster.max(initial=0) + 1
    return Coloring(compact_numbers(coloring.colors * largest_cluster + place_in_cluster))


def in_direction(forward: list[Step], backward: list[Step], direction: str) -> list[Step]:
    """Return the steps of one sweep in `direction`.

    Both lists have a step for each color, from the first color to the last. They differ if a step must
    itself run another way in a backward sweep.
    """
    one_of(direction, "direction", DIRECTIONS)
    if direction == "forward":
        return forward
    if direction == "backward":
        return backward[::-1]
    return forward + backward[::-1]
