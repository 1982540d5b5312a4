"""The orders in which first-fit meets the items."""

import numpy as np

from ..arrays.compiling import compiled
from ..arrays.rows import stable_order
from .conflicts import Conflicts, neighbor, neighborhood


def largest_first(conflicts: Conflicts) -> np.ndarray:
    """By falling degree (Welsh and Powell 1967)."""
    highest = int(conflicts.degrees.max(initial=0))
    return stable_order(highest - conflicts.degrees, highest + 1).copy()


@compiled
def _search(conflicts: Conflicts, order: np.ndarray, counts: np.ndarray, links: np.ndarray) -> None:
    # One circular list for each count; list c has its head at row `num_items + c` of `links`.
    num_items = len(order)
    for node in range(len(links)):
        links[node, 0] = links[node, 1] = node
    top = unreached = 0
    for place in range(num_items):
        while top > 0 and links[num_items + top, 1] == num_items + top:
            top -= 1
        if top > 0:
            item = np.int64(links[num_items + top, 1])
            links[links[item, 0], 1], links[links[item, 1], 0] = links[item, 1], links[item, 0]
        else:
            while counts[unreached] < 0:
                unreached += 1
            item = unreached
        order[place], counts[item] = item, -1
        for at in range(*neighborhood(conflicts, item)):
            other = neighbor(conflicts, at)
            if counts[other] >= 0:
                before, after = links[other, 0], links[other, 1]
                links[before, 1], links[after, 0] = after, before
                counts[other] += 1
                head = np.uint32(num_items + counts[other])
                last = links[head, 0]
                links[other, 0], links[other, 1] = last, head
                links[last, 1] = links[head, 0] = other
                top = max(top, counts[other])


def maximum_cardinality(conflicts: Conflicts) -> np.ndarray:
    """Always next, an item with the most neighbors already ordered (Tarjan and Yannakakis 1984)."""
    num_items = len(conflicts.degrees)
    order, counts = np.empty(num_items, np.int32), np.zeros(num_items, np.int32)
    _search(
        conflicts, order, counts, np.empty((num_items + conflicts.degrees.max(initial=0) + 1, 2), np.uint32)
    )
    return order


ORDERINGS = {"mcs": maximum_cardinality, "greedy": largest_first}
