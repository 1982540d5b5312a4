"""The strength of connection, and the grouping of a level's rows into aggregates. Both run on the host."""

from typing import NamedTuple

import numpy as np

from ....arrays import to_host
from ....runtime.compiling import compiled
from ....runtime.kinds import DeviceArray, i64, u64
from ..matrix import ScaledMatrix
from .levels import Level

# What a row has in place of an aggregate's number.
_UNASSIGNED = -1  # No aggregate has taken it.
_EXCLUDED = -2  # It needs no coarse correction.

_NEGLIGIBLE_SQUARED_STRENGTH = 1e-12


class Aggregates(NamedTuple):
    """A grouping of a level's rows.

    Attributes:
        of_row: The aggregate of each row, or a negative number if it is in none.
        is_strong: For each entry of the level's matrix, whether it is a strong connection.
        total: The number of aggregates.
    """

    of_row: np.ndarray
    is_strong: np.ndarray
    total: int


@compiled
def _mark_strong_connections(
    matrix: ScaledMatrix,
    k: int,
    inverse_diagonals: np.ndarray,
    threshold: float,
    is_strong: np.ndarray,
    squared_strengths: np.ndarray,
) -> None:
    """Mark in `is_strong` each entry whose strength is over `threshold` times the largest in its row.

    The strength of connection is |A_ij| / sqrt(|A_ii| |A_jj|). The matrix stores A_ij / A_ii, so what is
    computed is its square times `inverse_diagonals[i]`, a factor that the whole row shares.

    Args:
        inverse_diagonals: A constant over |A_jj| for each row j, or 0 if it needs no coarse correction.
        squared_strengths: Scratch space as long as the longest row.
    """
    for row in range(len(inverse_diagonals)):
        start = i64(matrix.starts[row])
        stop = i64(matrix.starts[row + 1])
        largest = 0.0
        for entry in range(start, stop):
            squared_norm = 0.0
            if k == 1:
                squared_norm += matrix.values[u64(entry)] ** 2
            else:
                for i in range(u64(entry * k * k), u64((entry + 1) * k * k)):
                    squared_norm += matrix.values[i] ** 2
            squared_strength = squared_norm * inverse_diagonals[matrix.columns[u64(entry)]]
            squared_strengths[u64(entry - start)] = squared_strength
            largest = max(largest, squared_strength)

        # A row that its diagonal swamps, as a penalty does, needs no coarse correction: nothing is strong.
        is_coupled = largest > _NEGLIGIBLE_SQUARED_STRENGTH * inverse_diagonals[row]
        cutoff = threshold * threshold * largest if is_coupled else largest
        for entry in range(start, stop):
            is_strong[u64(entry)] = squared_strengths[u64(entry - start)] > cutoff


@compiled
def _assign_aggregates(
    matrix: ScaledMatrix,
    is_strong: np.ndarray,
    visit_order: np.ndarray,
    aggregate_of: np.ndarray,
    after_first_pass: np.ndarray,
) -> int:
    """Give the unassigned rows of `aggregate_of` their aggregates, and return how many there are.

    `after_first_pass` is scratch space as long as `aggregate_of`.
    """
    # A row none of whose strong neighbors is taken becomes a root, and takes them all. So the roots are a
    # distance-2 independent set.
    num_aggregates = 0
    for row in visit_order:
        if aggregate_of[row] != _UNASSIGNED:
            continue
        start = u64(matrix.starts[row])
        stop = u64(matrix.starts[row + 1])
        num_strong = 0
        num_taken = 0
        for entry in range(start, stop):
            num_strong += is_strong[entry]
            num_taken += is_strong[entry] & (aggregate_of[matrix.columns[entry]] >= 0)
        if num_strong and not num_taken:
            aggregate_of[row] = num_aggregates
            for entry in range(start, stop):
                if is_strong[entry]:
                    aggregate_of[matrix.columns[entry]] = num_aggregates
            num_aggregates += 1

    # Each row that is left joins the aggregate of a strong neighbor that the first pass assigned.
    for row in range(len(aggregate_of)):
        after_first_pass[row] = aggregate_of[row]
    for row in range(len(aggregate_of)):
        if aggregate_of[row] == _UNASSIGNED:
            for entry in range(u64(matrix.starts[row]), u64(matrix.starts[row + 1])):
                if is_strong[entry] and after_first_pass[matrix.columns[entry]] >= 0:
                    aggregate_of[row] = after_first_pass[matrix.columns[entry]]
                    break
    return num_aggregates


def find_aggregates(level: Level, visit_order: DeviceArray, threshold: float) -> Aggregates:
    """Group the rows of a level on the host along their strong connections.

    Args:
        visit_order: The order in which the rows are tried as roots, which also numbers the aggregates.
        threshold: The share of a row's strongest connection above which another one is strong too.
    """
    matrix = level.matrix
    k = level.block_size
    scales = to_host(level.scales)
    diagonals = scales.reshape(-1, k).sum(axis=1, dtype=float) if k > 1 else scales
    needs_correction = diagonals > 0
    inverse_diagonals = np.zeros(len(diagonals))
    np.divide(diagonals.max(), diagonals, out=inverse_diagonals, where=needs_correction, dtype=float)

    is_strong = np.empty(len(matrix.columns), bool)
    longest_row = np.diff(to_host(matrix.starts)).max()
    _mark_strong_connections(matrix, k, inverse_diagonals, threshold, is_strong, np.empty(longest_row))

    aggregate_of = np.where(needs_correction, np.int32(_UNASSIGNED), np.int32(_EXCLUDED))
    total = _assign_aggregates(matrix, is_strong, visit_order, aggregate_of, np.empty_like(aggregate_of))
    return Aggregates(of_row=aggregate_of, is_strong=is_strong, total=total)
