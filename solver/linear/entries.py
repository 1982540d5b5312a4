"""Checking a user's sparse matrix, and reading it as a pattern of k x k blocks and their values."""

import functools
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from ...arrays.arguments import MAX_ITEMS, whole_number
from ...arrays.rows import frozen
from ...arrays.sparse import is_sparse, sound
from ...runtime.compiling import compiled, inline
from ...runtime.intrinsics import atomic_max, pointer_to, stack_array
from ...runtime.kernels import Kernel
from ...runtime.kinds import Real, i64, u64
from ...runtime.programs import launch
from .blocks import make_invert, sized_kernel

SciPyMatrix: TypeAlias = Any
"""A SciPy sparse matrix or array, of any format."""

LARGEST_BLOCK = 64


class Pattern(NamedTuple):
    """The sparsity pattern of a matrix of blocks, as int32 CSR with no repeats.

    It is built on the host, and kernels on a GPU are given a copy there. Its values are a separate flat
    array, in which the k x k block of entry e starts at `e * k * k`.

    Attributes:
        starts: Row i has the entries from `starts[i]` up to `starts[i + 1]`.
        indices: The column of each entry.
    """

    starts: np.ndarray
    indices: np.ndarray

    @property
    def num_rows(self) -> int:
        return len(self.starts) - 1

    def as_matrix(self, width: int | None = None) -> SciPyMatrix:
        """Return a boolean CSR array with this pattern. It has `width` columns, or else is square."""
        import scipy.sparse

        shape = self.num_rows, self.num_rows if width is None else width
        return scipy.sparse.csr_array((np.ones(len(self.indices), bool), self.indices, self.starts), shape)

    def row_of(self, entry: int) -> int:
        """Return the row that holds an entry."""
        return int(np.searchsorted(self.starts, entry, side="right")) - 1

    def locate_value(self, index: int, k: int) -> tuple[int, int]:
        """Return the row and the column, counted in unknowns, of the number `values[index]`."""
        entry, within_block = divmod(index, k * k)
        i, j = divmod(within_block, k)
        return k * self.row_of(entry) + i, k * int(self.indices[entry]) + j


@inline
def entry_at(pattern: Pattern, row: int, column: int) -> int:
    """Return the number of the entry in this row and column, or -1 if none is stored."""
    for entry in range(i64(pattern.starts[row]), i64(pattern.starts[row + 1])):
        if pattern.indices[u64(entry)] == column:
            return entry
    return -1


def require_real_matrix(matrix: SciPyMatrix) -> None:
    """Raise unless `matrix` is a well-formed, real SciPy sparse matrix whose entries an int32 can count."""
    if not is_sparse(matrix):
        raise TypeError(f"A must be a SciPy sparse matrix, not a {type(matrix).__name__}")
    if matrix.dtype.kind not in "biuf":
        raise TypeError(f"A must be real, not {matrix.dtype}")
    whole_number(sound(matrix).nnz, "the number of entries in A", 0, MAX_ITEMS)


def require_square(matrix: SciPyMatrix) -> None:
    """Raise unless `matrix` is a well-formed, real and square SciPy sparse matrix."""
    require_real_matrix(matrix)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"A must be square, not of shape {matrix.shape}")


def checked_block_size(block: object, num_unknowns: int) -> int:
    """Return the user's `block` as an int, or raise if blocks of that size can't tile the matrix."""
    k = whole_number(block, "block", 1, LARGEST_BLOCK)
    if num_unknowns % k:
        raise ValueError(f"A has {num_unknowns} rows, which blocks of {k} don't divide")
    return k


def _is_stored_in_blocks(matrix: SciPyMatrix, k: int) -> bool:
    """Return whether `matrix` is BSR with k x k blocks, or is CSR and k is 1."""
    if matrix.format == "bsr":
        return bool(matrix.blocksize == (k, k))
    return matrix.format == "csr" and k == 1


@compiled
def _columns_ascend(starts: np.ndarray, indices: np.ndarray) -> bool:
    """Return whether the columns rise strictly in every row. SciPy's own flag is stale after an edit."""
    ascend = True
    for row in range(len(starts) - 1):
        for entry in range(u64(starts[row] + 1), u64(starts[row + 1])):
            ascend &= indices[entry] > indices[entry - u64(1)]
    return ascend


def _flat_values(matrix: SciPyMatrix, dtype: DTypeLike) -> np.ndarray:
    """Return the values of a CSR or BSR matrix, flat and read-only. They are copied only if they must be."""
    with np.errstate(over="ignore"):  # `require_solvable` reports what has overflowed.
        values = np.ascontiguousarray(matrix.data[: matrix.indptr[-1]], dtype)
    return frozen(values.reshape(-1))


def read_entries(matrix: SciPyMatrix, k: int, dtype: DTypeLike | None = None) -> tuple[Pattern, np.ndarray]:
    """Return a copy of a well-formed matrix's pattern of k x k blocks, and its values, which may be a view.

    The columns of each row ascend, and repeated entries are summed. `dtype` defaults to float32 for a
    float32 matrix, and to float64 for any other.
    """
    if dtype is None:
        dtype = np.float32 if matrix.dtype == np.float32 else np.float64
    if not _is_stored_in_blocks(matrix, k):
        matrix = matrix.tocsr() if k == 1 else matrix.tocsr().tobsr((k, k))
    starts = matrix.indptr.astype(np.int32)
    indices = matrix.indices[: matrix.indptr[-1]].astype(np.int32)
    if _columns_ascend(starts, indices):
        return Pattern(starts, indices), _flat_values(matrix, dtype)

    # SciPy sorts in place, so give it a copy.
    matrix = type(matrix)((matrix.data.astype(dtype), indices, starts), matrix.shape)
    matrix.sort_indices()
    if not _columns_ascend(matrix.indptr, matrix.indices):
        matrix.sum_duplicates()
    return read_entries(matrix, k, dtype)


@compiled
def _starts_with(array: np.ndarray, prefix: np.ndarray) -> bool:
    """Return whether the first items of `array` are those of `prefix`."""
    differs = len(array) < len(prefix)
    for i in range(min(len(prefix), len(array))):  # With no early exit, the loop vectorizes.
        differs |= prefix[i] != array[i]
    return not differs


def _can_be_read_in_place(matrix: SciPyMatrix, pattern: Pattern, k: int, dtype: np.dtype) -> bool:
    """Return whether `matrix` has this type and stores exactly this pattern, which needs no other check."""
    return bool(
        is_sparse(matrix)
        and matrix.dtype == dtype
        and _is_stored_in_blocks(matrix, k)
        and len(matrix.indptr) == len(pattern.starts)
        and len(matrix.data) == len(matrix.indices)
        and _starts_with(matrix.indptr, pattern.starts)
        and _starts_with(matrix.indices, pattern.indices)
    )


def _require_same_pattern(old: Pattern, new: Pattern, k: int) -> None:
    """Raise if two patterns with as many rows differ, and name the first entry in which they do."""
    if _starts_with(new.starts, old.starts) and _starts_with(new.indices, old.indices):
        return
    changes = (new.as_matrix().astype(np.int8) - old.as_matrix()).tocoo()
    unit = "block " if k > 1 else ""
    change = "gained" if changes.data[0] > 0 else "lost"
    raise ValueError(
        f"update needs the same pattern, but {unit}row {changes.row[0]} has {change} an entry in "
        f"{unit}column {changes.col[0]}; store zeros where entries come and go, or make a new solver"
    )


def read_values(matrix: SciPyMatrix, pattern: Pattern, k: int, dtype: np.dtype) -> np.ndarray:
    """Return the values of a matrix that must have this pattern. If it is stored alike, none is copied."""
    size = k * pattern.num_rows
    if is_sparse(matrix) and matrix.shape != (size, size):
        raise ValueError(
            f"update needs the same pattern, but the shape was {(size, size)} and is now {matrix.shape}"
        )
    if _can_be_read_in_place(matrix, pattern, k, dtype):
        return _flat_values(matrix, dtype)
    require_square(matrix)
    new_pattern, values = read_entries(matrix, k, dtype)
    _require_same_pattern(pattern, new_pattern, k)
    return values


def _require_finite(pattern: Pattern, values: np.ndarray, k: int, first_row: int) -> None:
    """Raise if a value is infinite or NaN."""
    # The extremes show either, and take no temporary array to find.
    if np.isfinite([values.min(initial=0), values.max(initial=0)]).all():
        return
    index = int(np.argmin(np.isfinite(values)))
    row, column = pattern.locate_value(index, k)
    raise ValueError(f"A must be finite, but has {values[index]} in row {first_row + row}, column {column}")


@functools.cache
def _find_singular_kernel(k: int) -> Kernel:
    """Return the kernel that finds the first row whose diagonal block is missing or singular.

    It raises `rows_from_end[0]` to that row's distance from the end, and leaves it 0 if there is none.
    """
    area = k * k
    invert = make_invert(k)

    @sized_kernel(k, cost=3 + 2 * k**3)
    def find_singular(
        row: int,
        pattern: Pattern,
        values: np.ndarray,
        first_row: int,
        epsilon: Real,
        rows_from_end: np.ndarray,
    ) -> None:
        entry = entry_at(pattern, row, first_row + row)
        inverse = stack_array(values, area)
        if entry < 0 or not invert(inverse, pointer_to(values, entry * area), epsilon):
            atomic_max(rows_from_end, 0, len(pattern.starts) - 1 - row)

    return find_singular


def require_solvable(pattern: Pattern, values: np.ndarray, k: int, first_row: int = 0) -> None:
    """Raise unless the values are finite and every diagonal block has an inverse, as Gauss-Seidel needs.

    Under MPI, where k is 1, `first_row` is the number of this rank's first row in the whole matrix.
    """
    _require_finite(pattern, values, k, first_row)

    rows_from_end = np.zeros(1, np.int64)
    epsilon = np.finfo(values.dtype).eps
    search = _find_singular_kernel(k).over(
        0, pattern.num_rows, pattern, values, first_row, epsilon, rows_from_end, weight=0
    )
    launch("cpu", search)
    if not rows_from_end[0]:
        return
    row = first_row + k * (pattern.num_rows - int(rows_from_end[0]))
    if k == 1:
        raise ValueError(f"A has a zero on its diagonal, in row {row}; Gauss-Seidel divides by it")
    raise ValueError(
        f"A has a singular block on its diagonal: block {row // k}, in rows {row} to {row + k - 1}"
    )
