"""The orders in which first-fit meets the items. Each takes linear time.

Three of them keep the waiting items in the lists of `buckets`, where the list for key k has its head at
`first_head + k`.
"""

import numpy as np

from ...arrays.rows import stable_order, starts_of
from ...runtime.compiling import compiled
from ...runtime.kinds import i64, u64
from ..palette import ALL_BITS, bit_of, lowest_clear
from .buckets import append, empty_buckets, first_in, unlink
from .conflicts import Conflicts, has_hubs, neighbor, neighborhood

_DEGREE_CLASSES = 8
_ORDERED = -1  # The key of an item that has its place in the order.


def _max_degree(conflicts: Conflicts) -> int:
    return int(conflicts.degrees.max(initial=0))


def largest_first(conflicts: Conflicts) -> np.ndarray:
    """Return the items by falling degree (Welsh and Powell 1967)."""
    max_degree = _max_degree(conflicts)
    return stable_order(max_degree - conflicts.degrees, max_degree + 1).copy()


@compiled
def _order_by_cardinality(
    conflicts: Conflicts, order: np.ndarray, cardinalities: np.ndarray, links: np.ndarray
) -> None:
    """Fill `order`. An item's cardinality counts its ordered neighbors; while it is 0, it is in no list."""
    first_head = len(order)
    top_key = 0
    next_unreached = 0
    for place in range(len(order)):
        while top_key > 0 and first_in(links, first_head + top_key) == first_head + top_key:
            top_key -= 1
        if top_key > 0:
            item = i64(first_in(links, first_head + top_key))
            unlink(links, item)
        else:  # A new connected component starts.
            while cardinalities[next_unreached] < 0:
                next_unreached += 1
            item = next_unreached
        order[place] = item
        cardinalities[u64(item)] = _ORDERED
        for at in range(*neighborhood(conflicts, item)):
            other = neighbor(conflicts, at)
            cardinality = cardinalities[other] + 1
            if cardinality > 0:  # It is not yet ordered.
                cardinalities[other] = cardinality
                top_key = max(top_key, cardinality)
                unlink(links, other)
                append(links, first_head + cardinality, other)


def maximum_cardinality(conflicts: Conflicts) -> np.ndarray:
    """Return the order in which each item has the most neighbors before it (Tarjan and Yannakakis 1984)."""
    num_items = len(conflicts.degrees)
    order = np.empty(num_items, np.int32)
    links = empty_buckets(num_items, _max_degree(conflicts) + 1)
    _order_by_cardinality(conflicts, order, np.zeros(num_items, np.int32), links)
    return order


@compiled
def _order_by_removal(
    conflicts: Conflicts, order: np.ndarray, degrees: np.ndarray, links: np.ndarray
) -> None:
    """Fill `order` from its end. `degrees` is room for each item's count of neighbors that remain."""
    first_head = len(order)
    for item in range(len(order)):
        start, stop = neighborhood(conflicts, item)
        degrees[item] = stop - start
        append(links, first_head + degrees[item], item)
    min_degree = 0
    for place in range(len(order) - 1, -1, -1):
        while first_in(links, first_head + min_degree) == first_head + min_degree:
            min_degree += 1
        item = i64(first_in(links, first_head + min_degree))
        unlink(links, item)
        order[place] = item
        degrees[item] = _ORDERED
        min_degree = max(min_degree - 1, 0)  # A removal lowers a degree by at most one.
        for at in range(*neighborhood(conflicts, item)):
            other = neighbor(conflicts, at)
            if degrees[other] > 0:
                degrees[other] -= 1
                unlink(links, other)
                append(links, first_head + degrees[other], other)


def smallest_last(conflicts: Conflicts) -> np.ndarray:
    """Remove an item of least degree until none is left, and reverse (Matula and Beck 1983).

    A planar graph then takes at most 6 colors.
    """
    num_items = len(conflicts.degrees)
    order = np.empty(num_items, np.int32)
    links = empty_buckets(num_items, _max_degree(conflicts) + 1)
    _order_by_removal(conflicts, order, np.empty(num_items, np.int32), links)
    return order


@compiled
def _order_by_saturation(
    conflicts: Conflicts, order: np.ndarray, keys: np.ndarray, neighbor_colors: np.ndarray, links: np.ndarray
) -> None:
    """Fill `order`, coloring as first-fit will.

    An item's key is its saturation times _DEGREE_CLASSES, plus its class of degree. `neighbor_colors` has,
    as bits, which of the first 64 colors each item's neighbors have.
    """
    first_head = len(order)
    top_key = _DEGREE_CLASSES - 1
    for item in range(len(order)):
        append(links, first_head + keys[item], item)
    for place in range(len(order)):
        while first_in(links, first_head + top_key) == first_head + top_key:
            top_key -= 1
        item = i64(first_in(links, first_head + top_key))
        unlink(links, item)
        order[place] = item
        keys[item] = _ORDERED
        # This is the color that first-fit will give it. Past the 64th, each is taken to be a new one.
        taken = neighbor_colors[item]
        color_bit = bit_of(lowest_clear(taken)) if taken != ALL_BITS else u64(0)
        for at in range(*neighborhood(conflicts, item)):
            other = neighbor(conflicts, at)
            if keys[other] >= 0 and not neighbor_colors[other] & color_bit:
                neighbor_colors[other] |= color_bit
                keys[other] += _DEGREE_CLASSES
                top_key = max(top_key, keys[other])
                unlink(links, other)
                append(links, first_head + keys[other], other)


def saturation(conflicts: Conflicts) -> np.ndarray:
    """Return the order of DSATUR (Brelaz 1979): next is an item whose neighbors have the most colors.

    Ties go to the higher degree, in eight classes, which keeps the queue's operations constant.
    """
    num_items = len(conflicts.degrees)
    histogram = np.bincount(conflicts.degrees)
    # The classes are quantiles: a degree's class follows from the share of items whose degree is lower.
    class_of_degree = (_DEGREE_CLASSES * starts_of(histogram) // max(num_items, 1)).astype(np.int32)
    keys = class_of_degree[conflicts.degrees]
    order = np.empty(num_items, np.int32)
    links = empty_buckets(num_items, _DEGREE_CLASSES * (len(histogram) + 1))
    _order_by_saturation(conflicts, order, keys, np.zeros(num_items, np.uint64), links)
    return order


def natural(conflicts: Conflicts) -> np.ndarray:
    """Return the items in the input's own order."""
    return np.arange(len(conflicts.degrees), dtype=np.int32)


ORDERINGS = {
    "mcs": maximum_cardinality,
    "greedy": largest_first,
    "smallest-last": smallest_last,
    "dsatur": saturation,
    "natural": natural,
}


def order_items(conflicts: Conflicts, algorithm: str) -> np.ndarray:
    """Return the items in the order that `algorithm` names.

    All orders but "greedy" and "natural" walk around each item. Where hubs would make that quadratic,
    "greedy" takes their place.
    """
    if algorithm != "natural" and has_hubs(conflicts):
        algorithm = "greedy"
    return ORDERINGS[algorithm](conflicts)
