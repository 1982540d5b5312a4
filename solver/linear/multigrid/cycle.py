"""The V-cycle, and the product of a level's matrix with a vector.

The smoother is a forward Gauss-Seidel sweep on the way down and a backward one on the way up. That makes the
cycle symmetric, as conjugate gradients need of a preconditioner.
"""

import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple

from ....runtime.devices import empty
from ....runtime.intrinsics import like, pointer_to, stack_array
from ....runtime.kernels import Kernel, Launch, kernel
from ....runtime.kinds import Device, DeviceArray, Real, i64, u64
from ..blocks import make_clear, make_copy, make_multiply, sized_kernel
from ..matrix import BlockCsr, ScaledMatrix, make_subtract_entries, row_weight
from .levels import Level, Transfer


class LevelVectors(NamedTuple):
    """The vectors of one level in a cycle, in solve order. `scaled_residual` is D^-1 (b - A x)."""

    x: DeviceArray
    b: DeviceArray
    scaled_residual: DeviceArray

    @staticmethod
    def allocate(level: Level, device: Device) -> "LevelVectors":
        """Return uninitialized vectors for `level`."""
        size = level.num_unknowns
        dtype = level.scales.dtype
        return LevelVectors(
            x=empty(size, dtype, device),
            b=empty(size, dtype, device),
            scaled_residual=empty(size, dtype, device),
        )


def _entry_cost(area: int) -> float:
    """Return the rough nanoseconds that it takes to multiply a vector by one block of `area` numbers."""
    return 0.7 + area / 3


@functools.cache
def _smooth_kernel(k: int) -> Kernel:
    """Return the kernel that does Gauss-Seidel on one row: x = D^-1 b - S x.

    In a forward sweep that `starts_from_zero`, the later colors count as zero, and are not read. So x need
    not be cleared first.
    """
    copy = make_copy(k)
    multiply = make_multiply(k, k, 1)
    subtract_entries = make_subtract_entries(k, k, 1)

    @sized_kernel(k, cost=_entry_cost(k * k))
    def smooth(row: int, matrix: ScaledMatrix, vectors: LevelVectors, starts_from_zero: bool) -> None:
        x_new = stack_array(vectors.x, k)
        multiply(x_new, pointer_to(matrix.inverse_diagonal, row * k * k), pointer_to(vectors.b, row * k))
        stop = matrix.upper_starts[u64(row)] if starts_from_zero else matrix.starts[u64(row + 1)]
        subtract_entries(x_new, matrix, matrix.starts[u64(row)], stop, vectors.x)
        copy(pointer_to(vectors.x, row * k), x_new)

    return smooth


@functools.cache
def _residual_kernel(k: int) -> Kernel:
    """Return the kernel that computes one row's scaled residual after a forward sweep from zero.

    The sweep satisfied the row with the later colors at zero, so only their terms are left.
    """
    clear = make_clear(k)
    copy = make_copy(k)
    subtract_entries = make_subtract_entries(k, k, 1)

    @sized_kernel(k, cost=_entry_cost(k * k) / 2)
    def compute_residual(row: int, matrix: ScaledMatrix, vectors: LevelVectors) -> None:
        total = stack_array(vectors.x, k)
        clear(total)
        subtract_entries(total, matrix, matrix.upper_starts[u64(row)], matrix.starts[u64(row + 1)], vectors.x)
        copy(pointer_to(vectors.scaled_residual, row * k), total)

    return compute_residual


@functools.cache
def _restrict_kernel(k: int, m: int) -> Kernel:
    """Return the kernel that computes one aggregate's part of the coarse right-hand side, P^T r."""
    clear = make_clear(m)
    subtract_entries = make_subtract_entries(m, k, 1)

    @sized_kernel(k, m, cost=_entry_cost(k * m), grain=8)
    def restrict(
        aggregate: int,
        restriction: BlockCsr,
        stops: DeviceArray,
        coarse_rows: DeviceArray,
        scaled_residual: DeviceArray,
        coarse_b: DeviceArray,
    ) -> None:
        negated_sum = stack_array(coarse_b, m)
        clear(negated_sum)
        start = restriction.starts[u64(aggregate)]
        subtract_entries(negated_sum, restriction, start, stops[u64(aggregate)], scaled_residual)
        coarse_row = i64(coarse_rows[u64(aggregate)])
        for i in range(m):
            coarse_b[u64(coarse_row * m + i)] = -negated_sum[i]

    return restrict


@functools.cache
def _prolong_kernel(k: int, m: int) -> Kernel:
    """Return the kernel that adds the coarse correction to one row: x += factor * P coarse_x."""
    clear = make_clear(k)
    subtract_entries = make_subtract_entries(k, m, 1)

    @sized_kernel(k, m, cost=_entry_cost(k * m))
    def prolong(row: int, P: BlockCsr, coarse_x: DeviceArray, x: DeviceArray, factor: Real) -> None:
        negated_sum = stack_array(x, k)
        clear(negated_sum)
        subtract_entries(negated_sum, P, P.starts[u64(row)], P.starts[u64(row + 1)], coarse_x)
        for i in range(k):
            x[u64(row * k + i)] -= factor * negated_sum[i]

    return prolong


@kernel(cost=100)
def _solve_directly(unknown: int, inverse: DeviceArray, b: DeviceArray, x: DeviceArray) -> None:
    """Compute one number of x = inverse @ b."""
    total = like(b[0], 0)
    for column in range(len(b)):
        total += inverse[unknown, column] * b[column]
    x[unknown] = total


@functools.cache
def _product_kernel(k: int) -> Kernel:
    """Return the kernel that computes one row of A x, or of D^-1 A x if `is_scaled`."""
    copy = make_copy(k)
    multiply = make_multiply(k, k, 1)
    subtract_entries = make_subtract_entries(k, k, 1)

    @sized_kernel(k, cost=_entry_cost(k * k))
    def multiply_row(
        row: int, matrix: ScaledMatrix, x: DeviceArray, out: DeviceArray, is_scaled: bool
    ) -> None:
        # D^-1 A x = x + S x, which is summed as -(-x - S x).
        total = stack_array(x, k)
        for i in range(k):
            total[i] = -x[u64(row * k + i)]
        subtract_entries(total, matrix, matrix.starts[u64(row)], matrix.starts[u64(row + 1)], x)
        for i in range(k):
            total[i] = -total[i]
        if is_scaled:
            copy(pointer_to(out, row * k), total)
        else:
            multiply(pointer_to(out, row * k), pointer_to(matrix.diagonal, row * k * k), total)

    return multiply_row


def product_launch(level: Level, x: DeviceArray, out: DeviceArray, *, is_scaled: bool = False) -> Launch:
    """Return the launch that computes out = A x, or out = D^-1 A x if `is_scaled`."""
    return _product_kernel(level.block_size).over(
        0, level.num_rows, level.matrix, x, out, is_scaled, weight=row_weight(level.matrix)
    )


def _smoothing_launches(level: Level, vectors: LevelVectors, *, starts_from_zero: bool) -> list[Launch]:
    """Return a Gauss-Seidel launch for each color of a level, from the first color to the last."""
    smooth = _smooth_kernel(level.block_size)
    weight = row_weight(level.matrix)
    return [
        smooth.over(start, stop, level.matrix, vectors, starts_from_zero, weight=weight)
        for start, stop in itertools.pairwise(level.color_offsets)
    ]


def v_cycle_launches(
    levels: Sequence[Level],
    transfers: Sequence[Transfer],
    vectors: Sequence[LevelVectors],
    inverse: DeviceArray | None,
) -> list[Launch]:
    """Return the launches of a V-cycle from zero, which computes `vectors[0].x` from `vectors[0].b`.

    The coarsest level is solved by its dense `inverse`, or if that is None, by one symmetric sweep.
    """
    level = levels[0]
    fine = vectors[0]
    is_coarsest = not transfers
    if is_coarsest and inverse is not None:
        return [_solve_directly.over(0, level.num_unknowns, inverse, fine.b, fine.x)]

    presmoothing = _smoothing_launches(level, fine, starts_from_zero=True)
    postsmoothing = _smoothing_launches(level, fine, starts_from_zero=False)[::-1]
    if is_coarsest:
        return presmoothing + postsmoothing[1:]  # The last color would only repeat itself.

    transfer = transfers[0]
    coarse = vectors[1]
    k = level.block_size
    m = levels[1].block_size
    # The last color is skipped twice. It has no residual after presmoothing, and postsmoothing begins by
    # replacing its values, so it needs no correction.
    num_rows = level.last_color_start
    compute_residual = _residual_kernel(k).over(
        0, num_rows, level.matrix, fine, weight=row_weight(level.matrix)
    )
    restrict = _restrict_kernel(k, m).over(
        0,
        levels[1].num_rows,
        transfer.restriction,
        transfer.restriction_stops,
        transfer.coarse_rows,
        fine.scaled_residual,
        coarse.b,
        weight=row_weight(transfer.restriction),
    )
    solve_coarse = v_cycle_launches(levels[1:], transfers[1:], vectors[1:], inverse)
    P = transfer.prolongator
    prolong = _prolong_kernel(k, m).over(
        0, num_rows, P, coarse.x, fine.x, transfer.correction_factor, weight=row_weight(P)
    )
    return [*presmoothing, compute_residual, restrict, *solve_coarse, prolong, *postsmoothing]
