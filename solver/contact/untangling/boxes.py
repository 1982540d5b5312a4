"""A binary tree of boxes, which is quick to fit again to any subset of a mesh's elements.

A box is its three lows and its three highs negated, so that the union of boxes is their minimum. Node 1 is
the root, the children of node n are 2 n and 2 n + 1, and the second half of the nodes are the elements.
"""

import math

import numpy as np

from ....runtime.compiling import compiled

_PAIRS_PER_QUERY = 32  # The list starts with this much room.


@compiled
def _fit(points: np.ndarray, elements: np.ndarray, nodes: np.ndarray) -> None:
    first_leaf = len(nodes) // 2
    for element in range(len(elements)):
        box = first_leaf + element
        for corner in range(elements.shape[1]):
            for axis in range(3):
                coordinate = points[elements[element, corner], axis]
                nodes[box, axis] = min(nodes[box, axis], coordinate)
                nodes[box, 3 + axis] = min(nodes[box, 3 + axis], -coordinate)
    for node in range(first_leaf - 1, 0, -1):
        for side in range(6):
            nodes[node, side] = min(nodes[2 * node, side], nodes[2 * node + 1, side])


@compiled
def _walk(nodes: np.ndarray, queries: np.ndarray, pairs: np.ndarray) -> int:
    """Return how many pairs of a query's box and a leaf overlap, and list those that there is room for."""
    first_leaf = len(nodes) // 2
    count = 0
    for query in range(len(queries)):
        node = 1
        while node:
            overlaps = True
            for axis in range(3):
                overlaps &= nodes[node, axis] <= -queries[query, 3 + axis]
                overlaps &= nodes[node, 3 + axis] <= -queries[query, axis]
            if overlaps and node < first_leaf:
                node *= 2
                continue
            if overlaps:
                if count < len(pairs):
                    pairs[count, 0] = query
                    pairs[count, 1] = node - first_leaf
                count += 1
            # Go up past the second children, and on to the next sibling. There is none after the root.
            while node & 1:
                node >>= 1
            node += node > 0
    return count


def boxes_of(corners: np.ndarray, margin: float = 0.0) -> np.ndarray:
    """Return a box around each row of an (m, k, 3) array of points."""
    return np.hstack([corners.min(axis=1), -corners.max(axis=1)]) - margin


def overlaps(queries: np.ndarray, points: np.ndarray, elements: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the number of the query and of the element, for each pair whose boxes overlap.

    The queries are boxes. It is quick if elements that are close in their order are close in space.
    """
    if not (len(queries) and len(elements)):
        return np.zeros(0, np.int64), np.zeros(0, np.int64)
    nodes = np.full((2 << math.ceil(math.log2(len(elements))), 6), np.inf)
    _fit(np.ascontiguousarray(points), np.ascontiguousarray(elements, np.int64), nodes)
    room = _PAIRS_PER_QUERY * len(queries)
    while True:
        pairs = np.empty((room, 2), np.int64)
        count = _walk(nodes, np.ascontiguousarray(queries), pairs)
        if count <= room:
            return pairs[:count, 0], pairs[:count, 1]
        room = count
