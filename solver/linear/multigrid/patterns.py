"""The sparsity patterns of the prolongator P, of P^T and of the Galerkin product P^T A P.

They are listed once, on the host. Coarse rows and columns are numbered here as the aggregates are.

The loops drop repeated columns with no branch. Each column is written past the end of its list, and the list
grows only if the column's mark shows that the current row has not yet met it.
"""

from typing import NamedTuple

import numpy as np

from ....arrays.rows import Rows, transposed
from ....runtime.compiling import compiled
from ....runtime.kinds import i64, u32, u64
from ..entries import Pattern
from ..matrix import ScaledMatrix
from .aggregates import Aggregates
from .levels import Level

# A hub is a row longer than this many mean rows, and some entries more. Its row of P is not smoothed, since
# that would join all aggregates to each other.
_HUB_MEAN_ROWS = 20
_HUB_EXTRA_ENTRIES = 100

# Smoothing is given up if the coarse matrix would hold over this many times the fine one's numbers, and some
# numbers more.
_MAX_FILL_RATIO = 3
_MAX_FILL_EXTRA = 100_000


class CoarsePatterns(NamedTuple):
    """The patterns that lead from a level to the next.

    Attributes:
        prolongator: The pattern of P. Each row lists its own aggregate first.
        restriction: The pattern of P^T, whose columns ascend.
        coarse_matrix: The pattern of P^T A P.
        longest_fine_row: The most entries in a row of P^T A.
        is_smoothed: Whether P has room for smoothing, or is only the tentative prolongator.
    """

    prolongator: Pattern
    restriction: Pattern
    coarse_matrix: Pattern
    longest_fine_row: int
    is_smoothed: bool


@compiled
def _list_prolongator(
    matrix: ScaledMatrix, aggregates: Aggregates, max_smoothed_length: int, marks: np.ndarray, out: Pattern
) -> None:
    """Write to `out` each row's own aggregate, and then those of its strong neighbors.

    A row with over `max_smoothed_length` entries gets only its own. `marks` starts as -1 for each aggregate.
    """
    num_listed = u64(0)
    for row in range(len(aggregates.of_row)):
        out.starts[row] = num_listed
        own_aggregate = aggregates.of_row[row]
        if own_aggregate >= 0:
            out.indices[num_listed] = own_aggregate
            num_listed += u64(1)
            marks[u32(own_aggregate)] = row

            start = u64(matrix.starts[row])
            stop = u64(matrix.starts[row + 1])
            is_smoothed = stop - start <= max_smoothed_length
            for entry in range(start, stop if is_smoothed else start):
                neighbor_aggregate = aggregates.of_row[matrix.columns[entry]]
                is_followed = aggregates.is_strong[entry] & (neighbor_aggregate >= 0)
                column = u32(neighbor_aggregate if is_followed else own_aggregate)
                out.indices[num_listed] = column
                num_listed += u64(marks[column] != row)
                marks[column] = row
    out.starts[-1] = num_listed


def _prolongator_pattern(matrix: ScaledMatrix, aggregates: Aggregates, is_smoothed: bool) -> Pattern:
    """Return the pattern of the smoothed prolongator, or that of the tentative one."""
    num_rows = len(aggregates.of_row)
    num_entries = len(matrix.columns)
    if is_smoothed:
        max_smoothed_length = _HUB_EXTRA_ENTRIES + _HUB_MEAN_ROWS * num_entries // num_rows
        capacity = num_rows + num_entries
    else:
        max_smoothed_length = 0
        capacity = num_rows
    out = Pattern(starts=np.empty(num_rows + 1, np.int32), indices=np.empty(capacity + 1, np.int32))
    marks = np.full(aggregates.total, -1, np.int32)
    _list_prolongator(matrix, aggregates, max_smoothed_length, marks, out)
    out.indices.resize(out.starts[-1], refcheck=False)
    return out


class _ProductScratch(NamedTuple):
    """The scratch space of `_list_galerkin_product`.

    Attributes:
        fine_marks: For each fine column, the coarse row that last met it, or -1.
        coarse_marks: The same for each coarse column.
        fine_columns: The columns of the current row of P^T A.
    """

    fine_marks: np.ndarray
    coarse_marks: np.ndarray
    fine_columns: np.ndarray


@compiled
def _list_galerkin_product(
    restriction: Pattern, matrix: ScaledMatrix, prolongator: Pattern, scratch: _ProductScratch, out: Pattern
) -> int:
    """Write the pattern of P^T A P to `out`. Return the longest row of P^T A, or 0 if `out` is too short."""
    fine_marks, coarse_marks, fine_columns = scratch
    num_coarse_rows = len(coarse_marks)
    num_listed = u64(0)
    longest_fine_row = 1
    for row in range(num_coarse_rows):
        if i64(num_listed) + num_coarse_rows >= len(out.indices):
            return 0
        out.starts[row] = num_listed

        # List this row of P^T A. The matrix doesn't list its diagonal, so each fine row adds itself.
        num_fine = u64(0)
        for restriction_entry in range(u64(restriction.starts[row]), u64(restriction.starts[row + 1])):
            fine_row = u32(restriction.indices[restriction_entry])
            fine_columns[num_fine] = fine_row
            num_fine += u64(fine_marks[fine_row] != row)
            fine_marks[fine_row] = row
            for entry in range(u64(matrix.starts[fine_row]), u64(matrix.starts[fine_row + 1])):
                fine_column = matrix.columns[entry]
                fine_columns[num_fine] = fine_column
                num_fine += u64(fine_marks[fine_column] != row)
                fine_marks[fine_column] = row
        longest_fine_row = max(longest_fine_row, i64(num_fine))

        # Multiply it by P.
        for i in range(num_fine):
            fine_row = fine_columns[i]
            for entry in range(u64(prolongator.starts[fine_row]), u64(prolongator.starts[fine_row + 1])):
                column = u32(prolongator.indices[entry])
                out.indices[num_listed] = column
                num_listed += u64(coarse_marks[column] != row)
                coarse_marks[column] = row
    out.starts[-1] = num_listed
    return longest_fine_row


def _galerkin_pattern(
    restriction: Pattern, matrix: ScaledMatrix, prolongator: Pattern, max_entries: int
) -> tuple[Pattern, int] | None:
    """Return the pattern of P^T A P and the longest row of P^T A, or None if it outgrows `max_entries`."""
    num_rows = restriction.num_rows
    num_fine_rows = prolongator.num_rows
    capacity = min(max_entries, num_rows * num_rows) + num_rows  # A row is begun only if a full one fits.
    out = Pattern(starts=np.empty(num_rows + 1, np.int32), indices=np.empty(capacity + 1, np.int32))
    scratch = _ProductScratch(
        fine_marks=np.full(num_fine_rows, -1, np.int32),
        coarse_marks=np.full(num_rows, -1, np.int32),
        fine_columns=np.empty(num_fine_rows + 1, np.uint32),
    )
    longest_fine_row = _list_galerkin_product(restriction, matrix, prolongator, scratch, out)
    if not longest_fine_row:
        return None
    out.indices.resize(out.starts[-1], refcheck=False)
    return out, longest_fine_row


def find_coarse_patterns(fine: Level, aggregates: Aggregates, m: int, is_smoothed: bool) -> CoarsePatterns:
    """Return the patterns for m modes. P is left tentative if smoothing it would fill the coarse matrix."""
    prolongator = _prolongator_pattern(fine.matrix, aggregates, is_smoothed)
    members = transposed(Rows.ragged(prolongator.indices, prolongator.starts), aggregates.total)
    restriction = Pattern(starts=members.starts.astype(np.int32), indices=members.entries)

    num_fine_entries = len(fine.matrix.columns) + fine.num_rows
    if is_smoothed:
        max_entries = (_MAX_FILL_RATIO * num_fine_entries * fine.block_size**2 + _MAX_FILL_EXTRA) // m**2
    else:
        max_entries = num_fine_entries  # Each fine entry then lands in one coarse entry, so this is enough.
    product = _galerkin_pattern(restriction, fine.matrix, prolongator, max_entries)
    if product is None:
        return find_coarse_patterns(fine, aggregates, m, is_smoothed=False)
    coarse_matrix, longest_fine_row = product
    return CoarsePatterns(prolongator, restriction, coarse_matrix, longest_fine_row, is_smoothed)
