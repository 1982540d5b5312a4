"""Checking that a matrix is symmetric and positive definite, as far as its entries show."""

import numpy as np

from ....runtime.compiling import compiled, inline
from ....runtime.intrinsics import pointer_to
from ....runtime.kinds import DeviceArray, Real, i64, u64
from ..blocks import FILE_ROUNDING, invert_semidefinite
from ..entries import Pattern, entry_at

NOT_DEFINITE_MESSAGE = "A is not positive definite, as conjugate gradients need"

_ASSEMBLY_ROUNDING = 100  # Two numbers that should be equal may differ by this many machine epsilons.


@inline
def is_fixed(pattern: Pattern, values: DeviceArray, k: int, row: int, i: int) -> bool:
    """Return whether the equation of unknown i of a row holds only its diagonal, as a Dirichlet one does."""
    for entry in range(i64(pattern.starts[row]), i64(pattern.starts[row + 1])):
        for j in range(k):
            is_diagonal = pattern.indices[u64(entry)] == row and j == i
            if not is_diagonal and values[u64((entry * k + i) * k + j)] != 0:
                return False
    return True


@compiled
def _find_indefinite_diagonal(
    pattern: Pattern,
    values: np.ndarray,
    k: int,
    epsilon: Real,
    diagonal_roots: np.ndarray,
    block_copy: np.ndarray,
    block_scales: np.ndarray,
) -> int:
    """Return the first unknown whose diagonal is not positive, or that begins an indefinite block; or -1.

    On the way, write the square root of each diagonal number to `diagonal_roots`. The last two arguments are
    scratch space for k x k and for k numbers.
    """
    for row in range(len(pattern.starts) - 1):
        D = pointer_to(values, entry_at(pattern, row, row) * k * k)
        for i in range(k):
            if not D[i * k + i] > 0:
                return row * k + i
            diagonal_roots[u64(row * k + i)] = np.sqrt(D[i * k + i])
        if k > 1:
            for i in range(k * k):
                block_copy[i] = D[i]
            for i in range(k):
                block_scales[i] = D[i * k + i]
            if not invert_semidefinite(pointer_to(block_copy, 0), k, pointer_to(block_scales, 0), epsilon):
                return row * k
    return -1


@compiled
def _find_asymmetry(
    pattern: Pattern,
    values: np.ndarray,
    k: int,
    diagonal_roots: np.ndarray,
    tolerance: float,
    cursors: np.ndarray,
) -> int:
    """Return the index in `values` of the first A_ij that differs from A_ji, or -1.

    They may differ by `tolerance` times sqrt(A_ii A_jj), or by anything if either unknown is fixed. The
    columns of each row ascend, so a cursor in each row finds all the transposed entries in one pass.
    """
    starts, indices = pattern
    num_rows = len(cursors)
    for row in range(num_rows):
        cursors[row] = starts[row]
    for row in range(num_rows):
        for entry in range(i64(starts[row]), i64(starts[row + 1])):
            column = u64(indices[u64(entry)])
            transposed_entry = u64(cursors[column])
            stop = u64(starts[column + u64(1)])
            while transposed_entry < stop and indices[transposed_entry] < row:
                transposed_entry += u64(1)
            is_stored = transposed_entry < stop and indices[transposed_entry] == row
            cursors[column] = transposed_entry + u64(is_stored)
            if k == 1 and is_stored and values[u64(entry)] == values[transposed_entry]:
                continue

            for i in range(k):
                for j in range(k):
                    index = (entry * k + i) * k + j
                    A_ji = values[u64((i64(transposed_entry) * k + j) * k + i)] if is_stored else 0
                    root_ii = diagonal_roots[u64(row * k + i)]
                    root_jj = diagonal_roots[u64(i64(column) * k + j)]
                    if (
                        abs(values[u64(index)] - A_ji) > tolerance * root_ii * root_jj
                        and not is_fixed(pattern, values, k, i64(column), j)
                        and not is_fixed(pattern, values, k, row, i)
                    ):
                        return index
    return -1


class DefinitenessCheck:
    """The check of values on one pattern. It keeps its scratch space, so that an update allocates none."""

    def __init__(self, pattern: Pattern, k: int, dtype: np.dtype) -> None:
        self._pattern = pattern
        self._block_size = k
        self._epsilon = np.finfo(dtype).eps
        self._diagonal_roots = np.empty(pattern.num_rows * k, dtype)
        self._block_copy = np.empty(k * k, dtype)
        self._block_scales = np.empty(k, dtype)
        self._cursors = np.empty(pattern.num_rows, np.int32)

    def check(self, values: np.ndarray) -> None:
        """Raise a ValueError unless the diagonal blocks are positive and the matrix is symmetric."""
        self._require_positive_diagonal(values)
        self._require_symmetric(values)

    def _require_positive_diagonal(self, values: np.ndarray) -> None:
        """Raise if a diagonal block is indefinite, and otherwise keep the square roots of the diagonal."""
        k = self._block_size
        row = _find_indefinite_diagonal(
            self._pattern,
            values,
            k,
            self._epsilon,
            self._diagonal_roots,
            self._block_copy,
            self._block_scales,
        )
        if row < 0:
            return
        if k == 1:
            flaw = f"its diagonal entry in row {row} is negative; if all are, negate A and b"
        else:
            flaw = f"its diagonal block at row {row} is not"
        raise ValueError(f"{NOT_DEFINITE_MESSAGE}: {flaw}")

    def _require_symmetric(self, values: np.ndarray) -> None:
        """Raise if the matrix is not symmetric. The square roots of the diagonal must be up to date."""
        k = self._block_size
        tolerance = max(FILE_ROUNDING, _ASSEMBLY_ROUNDING * float(self._epsilon))
        index = _find_asymmetry(self._pattern, values, k, self._diagonal_roots, tolerance, self._cursors)
        if index < 0:
            return
        row, column = self._pattern.locate_value(index, k)
        raise ValueError(
            f"A is not symmetric, as conjugate gradients need: row {row} has {values[index]:g} in column "
            f"{column}, and row {column} differs in column {row}; Gauss-Seidel needs no symmetry"
        )
