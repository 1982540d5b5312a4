"""The kernels of Gauss-Seidel and SOR: loading vectors, relaxing a row, measuring, and storing the result.

Saad, "Iterative Methods for Sparse Linear Systems", second edition: Eq. 4.7, and for SOR Eq. 4.12.
"""

import functools
from typing import NamedTuple

from ...runtime.intrinsics import pointer_to, stack_array
from ...runtime.kernels import Kernel
from ...runtime.kinds import DeviceArray, Real, i64, u64
from ..vectors import ONE
from .blocks import make_copy, make_multiply, sized_kernel
from .matrix import ScaledMatrix, make_subtract_entries
from .norms import DIAGONAL_TERM, RESIDUAL, SCALED_RESIDUAL, SOLUTION, make_squared_norms

ROWS_PER_PART = 32
"""How many rows go into one partial sum of a norm."""


class WorkVectors(NamedTuple):
    """The vectors that a sweep works on, in solve order.

    Each is flat, and holds `width` interleaved vectors: it has the shape (rows, k, width).

    Attributes:
        x: The iterate. Under MPI, the ghosts of other ranks' unknowns follow this rank's own.
        scaled_b: D^-1 b.
    """

    x: DeviceArray
    scaled_b: DeviceArray


@functools.cache
def load_kernel(k: int, width: int) -> Kernel:
    """Return the kernel that fills one row of the work vectors from x and b, of shape (unknowns, width)."""
    size = k * width
    multiply = make_multiply(k, k, width)

    @sized_kernel(k, width, cost=1.5 * size)
    def load(
        given_row: int,
        x: DeviceArray,
        b: DeviceArray,
        place: DeviceArray,
        inverse_diagonal: DeviceArray,
        work: WorkVectors,
    ) -> None:
        row = i64(place[u64(given_row)])
        b_row = stack_array(inverse_diagonal, size)
        for i in range(size):
            unknown = u64(given_row * k + i // width)
            vector = i % width
            b_row[i] = b[unknown, vector]
            work.x[u64(row * size + i)] = x[unknown, vector]
        multiply(pointer_to(work.scaled_b, row * size), pointer_to(inverse_diagonal, row * k * k), b_row)

    return load


@functools.cache
def relax_kernel(k: int, width: int) -> Kernel:
    """Return the kernel that solves one row for its own unknowns, and over-relaxes them by omega."""
    size = k * width
    copy = make_copy(size)
    subtract_entries = make_subtract_entries(k, k, width)

    @sized_kernel(k, width, cost=0.7 + k * size / 3)
    def relax(row: int, matrix: ScaledMatrix, work: WorkVectors, omega: Real) -> None:
        # The Gauss-Seidel value is D^-1 b - S x.
        x_new = stack_array(work.x, size)
        copy(x_new, pointer_to(work.scaled_b, row * size))
        subtract_entries(x_new, matrix, matrix.starts[u64(row)], matrix.starts[u64(row + 1)], work.x)

        x = pointer_to(work.x, row * size)
        for i in range(size):
            x[i] = x_new[i] if omega == ONE else x[i] + omega * (x_new[i] - x[i])

    return relax


@functools.cache
def store_kernel(k: int, width: int) -> Kernel:
    """Return the kernel that copies one row of the iterate back to x, of shape (unknowns, width)."""
    size = k * width

    @sized_kernel(k, width, cost=size)
    def store(given_row: int, work_x: DeviceArray, place: DeviceArray, x: DeviceArray) -> None:
        row = i64(place[u64(given_row)])
        for i in range(size):
            unknown = u64(given_row * k + i // width)
            vector = i % width
            x[unknown, vector] = work_x[u64(row * size + i)]

    return store


@functools.cache
def sum_squares_kernel(k: int) -> Kernel:
    """Return the kernel that writes one column of `SumsOfSquares.parts`, for work vectors of width 1.

    A part is a run of consecutive rows. With `is_strided` its rows are evenly spaced instead, so that
    neighboring threads of a GPU read neighboring rows.
    """
    copy = make_copy(k)
    subtract_entries = make_subtract_entries(k, k, 1)
    squared_norms = make_squared_norms(k)

    @sized_kernel(k, cost=ROWS_PER_PART * (0.7 + k * k / 3))
    def sum_as_float64(
        part: int,
        matrix: ScaledMatrix,
        work: WorkVectors,
        factors: DeviceArray,
        sums: DeviceArray,
        is_strided: bool,
    ) -> None:
        residual_sum = 0.0
        scaled_residual_sum = 0.0
        diagonal_term_sum = 0.0
        solution_sum = 0.0
        scaled_r = stack_array(work.x, k)
        for step in range(ROWS_PER_PART):
            row = step * sums.shape[1] + part if is_strided else part * ROWS_PER_PART + step
            if row < len(matrix.starts) - 1:
                x = pointer_to(work.x, row * k)
                D = pointer_to(matrix.diagonal, row * k * k)

                # D^-1 r = D^-1 b - S x - x.
                copy(scaled_r, pointer_to(work.scaled_b, row * k))
                start = matrix.starts[u64(row)]
                stop = matrix.starts[u64(row + 1)]
                subtract_entries(scaled_r, matrix, start, stop, work.x)
                for i in range(k):
                    scaled_r[i] -= x[i]

                scaled_r2, r2 = squared_norms(scaled_r, D, factors[SCALED_RESIDUAL], factors[RESIDUAL])
                scaled_residual_sum += scaled_r2
                residual_sum += r2
                x2, Dx2 = squared_norms(x, D, factors[SOLUTION], factors[DIAGONAL_TERM])
                solution_sum += x2
                diagonal_term_sum += Dx2
        sums[RESIDUAL, part] = residual_sum
        sums[SCALED_RESIDUAL, part] = scaled_residual_sum
        sums[DIAGONAL_TERM, part] = diagonal_term_sum
        sums[SOLUTION, part] = solution_sum

    return sum_as_float64
