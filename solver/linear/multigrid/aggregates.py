"""The patterns of a coarser level, which are found once, on the host."""

from typing import NamedTuple

import numpy as np

from ....runtime.compiling import compiled
from ....runtime.kinds import i64, u32, u64
from ..entries import Pattern
from ..matrix import Scaled

_FREE, _NONE = -1, -2


class Aggregates(NamedTuple):
    """`of` has each row's, or a negative number. `strong` marks the entries that interpolation follows."""

    of: np.ndarray
    strong: np.ndarray
    total: int


@compiled
def _mark_strong(
    matrix: Scaled, k: int, weights: np.ndarray, threshold: float, strong: np.ndarray, sizes: np.ndarray
) -> None:
    """By |A_ij| / sqrt(|A_ii| |A_jj|), beside the largest of the row. `weights` is 1 / |A_jj|, or 0."""
    for row in range(len(weights)):
        first, last, largest = i64(matrix.starts[row]), i64(matrix.starts[row + 1]), 0.0
        for at in range(first, last):
            square = 0.0
            if k == 1:
                square += matrix.values[u64(at)] ** 2
            else:
                for i in range(u64(at * k * k), u64((at + 1) * k * k)):
                    square += matrix.values[i] ** 2
            sizes[u64(at - first)] = square * weights[matrix.columns[u64(at)]]
            largest = max(largest, sizes[u64(at - first)])
        # A row that its diagonal swamps, as a penalty does, needs no coarse correction.
        least = threshold * threshold * largest if largest > 1e-12 * weights[row] else largest
        for at in range(first, last):
            strong[u64(at)] = sizes[u64(at - first)] > least


@compiled
def _gather(
    matrix: Scaled, strong: np.ndarray, visits: np.ndarray, of: np.ndarray, first_pass: np.ndarray
) -> int:
    """Roots are a distance-2 independent set. Each takes its neighbors, and the rest join one of those."""
    count = 0
    for row in visits:
        if of[row] != _FREE:
            continue
        first, last, neighbors, taken = u64(matrix.starts[row]), u64(matrix.starts[row + 1]), 0, 0
        for at in range(first, last):
            neighbors += strong[at]
            taken += strong[at] & (of[matrix.columns[at]] >= 0)
        if neighbors and not taken:
            of[row] = count
            for at in range(first, last):
                if strong[at]:
                    of[matrix.columns[at]] = count
            count += 1
    for row in range(len(of)):
        first_pass[row] = of[row]
    for row in range(len(of)):
        if of[row] == _FREE:
            for at in range(u64(matrix.starts[row]), u64(matrix.starts[row + 1])):
                if strong[at] and first_pass[matrix.columns[at]] >= 0:
                    of[row] = first_pass[matrix.columns[at]]
                    break
    return count


def aggregated(matrix: Scaled, sizes: np.ndarray, visits: np.ndarray, threshold: float) -> Aggregates:
    """`sizes` is (rows, k): the diagonal, and zero for an unknown that needs no coarse correction."""
    totals = sizes.sum(axis=1, dtype=float) if sizes.shape[1] > 1 else sizes[:, 0]
    weights = np.divide(totals.max(), totals, out=np.zeros(len(totals)), where=totals > 0, dtype=float)
    strong, room = np.empty(len(matrix.columns), bool), np.empty(np.diff(matrix.starts).max())
    _mark_strong(matrix, sizes.shape[1], weights, threshold, strong, room)
    of = np.where(totals > 0, np.int32(_FREE), np.int32(_NONE))
    return Aggregates(of, strong, _gather(matrix, strong, visits, of, np.empty_like(of)))


@compiled
def _list_reach(matrix: Scaled, found: Aggregates, longest: int, seen: np.ndarray, out: Pattern) -> None:
    end = u64(0)
    for row in range(len(found.of)):
        first, last, out.starts[row] = u64(matrix.starts[row]), u64(matrix.starts[row + 1]), end
        if found.of[row] >= 0:
            out.indices[end], seen[u32(found.of[row])] = found.of[row], row
            end += u64(1)
            for at in range(first, last if last - first <= longest else first):
                other = found.of[matrix.columns[at]]
                other = u32(other if found.strong[at] & (other >= 0) else found.of[row])
                out.indices[end] = other
                end += u64(seen[other] != row)
                seen[other] = row
    out.starts[-1] = end


def prolongation_pattern(matrix: Scaled, found: Aggregates, is_smoothed: bool) -> Pattern:
    """For each row, its own aggregate and then those of its strong neighbors."""
    rows, entries = len(found.of), len(matrix.columns)
    longest = (100 + 20 * entries // rows) * is_smoothed  # A hub would join all aggregates to each other.
    out = Pattern(np.empty(rows + 1, np.int32), np.empty(rows + entries * is_smoothed + 1, np.int32))
    _list_reach(matrix, found, longest, np.full(found.total, -1, np.int32), out)
    out.indices.resize(out.starts[-1], refcheck=False)
    return out


class Marks(NamedTuple):
    """The coarse row that last reached each."""

    fine: np.ndarray
    coarse: np.ndarray


@compiled
def _list_product(
    restriction: Pattern,
    matrix: Scaled,
    prolongation: Pattern,
    seen: Marks,
    reached: np.ndarray,
    out: Pattern,
) -> int:
    """Returns the longest row of R A, or 0 if `out` is too short."""
    (fine_seen, coarse_seen), end, longest = seen, u64(0), 1
    for row in range(len(coarse_seen)):
        if i64(end) + len(coarse_seen) >= len(out.indices):
            return 0
        count, out.starts[row] = u64(0), end
        for place in range(u64(restriction.starts[row]), u64(restriction.starts[row + 1])):
            fine = u32(restriction.indices[place])
            reached[count] = fine
            count += u64(fine_seen[fine] != row)
            fine_seen[fine] = row
            for at in range(u64(matrix.starts[fine]), u64(matrix.starts[fine + 1])):
                other = reached[count] = matrix.columns[at]
                count += u64(fine_seen[other] != row)
                fine_seen[other] = row
        for place in range(count):
            fine = reached[place]
            for at in range(u64(prolongation.starts[fine]), u64(prolongation.starts[fine + 1])):
                other = out.indices[end] = u32(prolongation.indices[at])
                end += u64(coarse_seen[other] != row)
                coarse_seen[other] = row
        longest = max(longest, i64(count))
    out.starts[-1] = end
    return longest


def product_pattern(
    restriction: Pattern, matrix: Scaled, prolongation: Pattern, most: int
) -> tuple[Pattern, int]:
    """That of R A P, and the longest row of R A; which is 0 if the product has over `most` entries."""
    rows, fine_rows = len(restriction.starts) - 1, len(matrix.starts) - 1
    out = Pattern(np.empty(rows + 1, np.int32), np.empty(min(most, rows * rows) + rows + 1, np.int32))
    seen = Marks(np.full(fine_rows, -1, np.int32), np.full(rows, -1, np.int32))
    if longest := _list_product(
        restriction, matrix, prolongation, seen, np.empty(fine_rows + 1, np.uint32), out
    ):
        out.indices.resize(out.starts[-1], refcheck=False)
    return out, longest
