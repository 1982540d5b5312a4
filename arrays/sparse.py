"""SciPy's sparse matrices, whose arrays a user may have edited. SciPy's own code checks no bounds."""

from typing import Any

import numpy as np

from ..runtime.foreign import is_a


def is_sparse(source: Any) -> bool:
    """Return whether `source` is one of SciPy's sparse arrays or matrices, without importing SciPy."""
    return is_a(source, "scipy.sparse", "sparray", "spmatrix")


def _are_indices_below(indices: np.ndarray, limit: int) -> bool:
    return indices.dtype.kind in "iu" and (indices.size == 0 or 0 <= indices.min() <= indices.max() < limit)


def _compressed_fault(matrix: Any) -> str | None:
    """Return what is wrong with the arrays of a CSR, CSC or BSR matrix, or None."""
    shape = matrix.shape if len(matrix.shape) == 2 else (1, *matrix.shape)  # A 1-D array is one row.
    block_height, block_width = getattr(matrix, "blocksize", (1, 1))
    num_rows = shape[0] // block_height
    num_columns = shape[1] // block_width
    # `indptr` runs along the major axis, and `indices` count along the minor one.
    num_major, num_minor = (num_columns, num_rows) if matrix.format == "csc" else (num_rows, num_columns)

    starts = matrix.indptr
    if starts.shape != (num_major + 1,) or starts[0] != 0 or (starts[1:] < starts[:-1]).any():
        return f"indptr must be {num_major + 1} numbers that rise from 0"
    num_entries = starts[-1]
    if num_entries > len(matrix.indices) or len(matrix.indices) != len(matrix.data):
        return "indptr, indices and data differ in their count of entries"
    if not _are_indices_below(matrix.indices[:num_entries], num_minor):
        return "an index is out of range"
    return None


def _fault(matrix: Any) -> str | None:
    """Return what is wrong with the arrays of a matrix in any format, or None."""
    if matrix.format in ("csr", "csc", "bsr"):
        return _compressed_fault(matrix)
    if matrix.format == "coo":
        for indices, length in zip(matrix.coords, matrix.shape, strict=True):
            if len(indices) != len(matrix.data) or not _are_indices_below(indices, length):
                return "each entry needs a row and a column that are in range"
    if matrix.format == "dia" and len(matrix.offsets) != len(matrix.data):
        return "each diagonal needs an offset"
    if matrix.format == "lil":
        if len(matrix.rows) != matrix.shape[0] or list(map(len, matrix.rows)) != list(map(len, matrix.data)):
            return "rows and data differ in their count of entries"
        return _fault(matrix.tocsr())
    return None


def sound(matrix: Any) -> Any:
    """Return `matrix`, or raise if its arrays disagree with each other or with its shape."""
    if fault := _fault(matrix):
        raise ValueError(f"the {matrix.format.upper()} matrix is malformed: {fault}")
    return matrix


def stored_entries(matrix: Any) -> Any:
    """Return a COO matrix with an entry wherever `matrix` stores one.

    Even a stored zero is a conflict, since a sweep may still read its column.
    """
    if sound(matrix).format == "dia":  # It alone drops its zeros when converted.
        matrix = type(matrix)((np.ones(matrix.data.shape, bool), matrix.offsets), shape=matrix.shape)
    return matrix.tocoo()
