"""Finding and merging vertices that share a position, exactly or within a tolerance."""

from typing import NamedTuple

import numpy as np

from ..runtime.compiling import compiled
from ..runtime.kinds import u64
from .mesh import Mesh, element_rows, set_vertex_map, with_points
from .repeats import HASH_MULTIPLIER, maybe_coincident

_EMPTY_SLOT = -1


class DistinctPoints(NamedTuple):
    """The distinct positions among some points, numbered in the order in which they first appear."""

    first_rows: np.ndarray  # (distinct,): the row at which each position first appears.
    new_indices: np.ndarray  # (points,): the number of each row's position.


@compiled
def _number_positions(
    bits: np.ndarray, table: np.ndarray, first_rows: np.ndarray, new_indices: np.ndarray
) -> int:
    """Fill the two arrays of `DistinctPoints`, and return the number of distinct positions.

    `bits` is the (n, 3) coordinates as uint64. `table` is an empty hash table of rows, with linear probing,
    whose size is a power of two.
    """
    distinct_count = 0
    slot_mask = u64(len(table) - 1)
    for row in range(len(bits)):
        x, y, z = bits[row, 0], bits[row, 1], bits[row, 2]
        digest = u64(0)
        for word in (x, y, z, u64(0)):  # The last round only mixes z in further.
            digest = (digest ^ (digest >> u64(29)) ^ word ^ (word >> u64(32))) * HASH_MULTIPLIER
        slot = (digest >> u64(24)) & slot_mask

        other = table[slot]
        while other >= 0 and (bits[other, 0] != x or bits[other, 1] != y or bits[other, 2] != z):
            slot = (slot + u64(1)) & slot_mask
            other = table[slot]

        if other < 0:
            table[slot] = row
            first_rows[distinct_count] = row
            new_indices[row] = distinct_count
            distinct_count += 1
        else:
            new_indices[row] = new_indices[other]
    return distinct_count


def distinct_points(points: np.ndarray) -> DistinctPoints:
    """Return the distinct positions among (n, 3) points. They are compared exactly, but -0.0 equals 0.0."""
    # Adding zero turns -0.0 into 0.0.
    bits = np.ascontiguousarray(points + 0.0, np.float64).view(np.uint64)
    table_size = 1 << (3 * len(points) // 2).bit_length()  # It gets at most two thirds full.
    table = np.full(table_size, _EMPTY_SLOT, np.int32)
    first_rows = np.empty(len(points), np.int32)
    new_indices = np.empty(len(points), np.int32)
    distinct_count = _number_positions(bits, table, first_rows, new_indices)
    return DistinctPoints(first_rows[:distinct_count], new_indices)


def _clustered_points(points: np.ndarray, tolerance: float) -> DistinctPoints:
    """Return the clusters that arise when any two points within `tolerance` of each other are joined."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components
    from scipy.spatial import KDTree

    exact = distinct_points(points)  # Many copies of one position would make very many pairs.
    count = len(exact.first_rows)
    pairs = KDTree(points[exact.first_rows]).query_pairs(tolerance, output_type="ndarray")
    graph = coo_array((np.ones(len(pairs), bool), pairs.T), shape=(count, count))
    _, cluster_of = connected_components(graph, directed=False)
    _, first_members = np.unique(cluster_of, return_index=True)
    kept, new_numbers = np.unique(first_members[cluster_of], return_inverse=True)
    return DistinctPoints(exact.first_rows[kept], new_numbers.astype(np.int32)[exact.new_indices])


def weld_vertices(mesh: Mesh, tolerance: float = 0.0) -> Mesh:
    """Return a mesh with one vertex for each position. Its `vertex_map` leads from the old vertices.

    With a `tolerance`, vertices that are within it of each other merge too, where the first of them is.
    """
    if tolerance:
        first_rows, new_indices = _clustered_points(mesh.points, tolerance)
    else:
        first_rows, new_indices = distinct_points(mesh.points)
    labels = None if mesh.labels is None else mesh.labels[first_rows]
    result = with_points(mesh, mesh.points[first_rows], new_indices, labels)
    set_vertex_map(result, new_indices)
    return result


def seam_vertices(mesh: Mesh) -> np.ndarray:
    """Return the vertices of faces and cells that lie exactly on an earlier such vertex."""
    candidates = maybe_coincident(mesh.points)
    if len(distinct_points(mesh.points[candidates]).first_rows) == len(candidates):
        return candidates[:0]
    is_used = np.zeros(mesh.num_nodes, bool)
    for kind in ("faces", "cells"):
        is_used[element_rows(mesh)[kind].entries] = True
    candidates = candidates[is_used[candidates]]
    return np.delete(candidates, distinct_points(mesh.points[candidates]).first_rows)
