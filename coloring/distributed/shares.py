"""What each rank passes in, as checked rows of global ids and the ranges that the ranks own."""

from typing import Any

import numpy as np

from ...arrays.arguments import MAX_ID, MAX_ITEMS, whole_number
from ...arrays.rows import Rows, index_rows
from ...arrays.sparse import is_sparse, stored_entries
from ...meshes.foreign import from_other_library
from ...meshes.mesh import Mesh
from .ownership import even_ranges, ranges_of_lengths
from .team import Team


def ranges_of_matrix(team: Team, matrix: Any) -> np.ndarray:
    """Return the ranges of a square matrix of which each rank has a block of rows, with all the columns."""
    if matrix.ndim != 2:
        raise ValueError(f"a matrix must be 2-D, not of shape {matrix.shape}")
    ranges = ranges_of_lengths(team, matrix.shape[0])
    if matrix.shape[1] != ranges[-1]:
        raise ValueError(
            f"the ranks have {ranges[-1]} rows in all, but {matrix.shape[1]} columns; "
            "each must pass only its own rows of a square matrix"
        )
    return ranges


def _matrix_edges(matrix: Any, start: int, num_nodes: int) -> Rows:
    """Return an edge of global ids for each stored entry of a block of rows that begins at `start`."""
    entries = stored_entries(matrix)
    edges: np.ndarray = np.empty((entries.nnz, 2), np.int32 if num_nodes <= MAX_ITEMS else np.int64)
    edges[:, 0] = entries.row
    edges[:, 0] += start
    edges[:, 1] = entries.col
    return index_rows(edges, "the matrix", num_nodes, wide=True)


def checked_share(
    team: Team, source: Any, num_nodes: int | None, ranges: np.ndarray | None
) -> tuple[Rows, np.ndarray]:
    """Check this rank's share of the source. Return it as rows of global ids, and the ranks' ranges.

    With no `ranges`, those of a matrix are its blocks of rows, and those of elements are even.
    """
    if isinstance(from_other_library(source, with_points=False), Mesh):
        raise TypeError(
            "a Mesh is numbered for one process; pass rows of global ids, such as a slice of its faces"
        )
    if num_nodes is not None:
        num_nodes = whole_number(num_nodes, "num_nodes", 0, MAX_ID)
    team.roll_call({"num_nodes": num_nodes, "whether the source is a matrix": is_sparse(source)})
    if is_sparse(source):
        blocks = ranges_of_matrix(team, source)
        rows = _matrix_edges(source, int(blocks[team.rank]), int(blocks[-1]))
        ranges = blocks if ranges is None else ranges
        if ranges[-1] != blocks[-1]:
            raise ValueError(
                f"the matrix has {blocks[-1]} rows, but the ranks have {ranges[-1]} nodes in all"
            )
    if ranges is not None:
        if num_nodes not in (None, ranges[-1]):
            raise ValueError(f"num_nodes is {num_nodes}, but the ranks have {ranges[-1]} nodes in all")
        num_nodes = int(ranges[-1])
    if not is_sparse(source):
        rows = index_rows(source, "elements", num_nodes, wide=True)
    if num_nodes is None:
        num_nodes = team.max_plus_one(rows.entries)
    if num_nodes > team.size * MAX_ITEMS:
        raise ValueError(f"{num_nodes:,} nodes need more ranks than {team.size}; each may own {MAX_ITEMS:,}")
    if ranges is None:
        ranges = even_ranges(num_nodes, team.size)
    return rows, ranges
