"""Arithmetic on small dense blocks, for compiled code.

A block is stored row by row behind a pointer. Each `make_...` function returns a closure over the block's
sizes, which are then constants to the compiler, so that the loops unroll.
"""

import functools
from collections.abc import Callable

from ...runtime.compiling import Function, inline, named
from ...runtime.intrinsics import like, stack_array
from ...runtime.kernels import Kernel
from ...runtime.kinds import Pointer, Real
from ..vectors import ONE, ZERO

FILE_ROUNDING = 1e-6
"""The relative error that a matrix's entries may have.

Files often keep only seven digits, which is no reason to call a matrix unsymmetric or indefinite.
"""

# What a product of blocks does to its output.
_ASSIGN, _ADD, _SUBTRACT = range(3)


def sized(*sizes: int) -> Callable[[Function], Function]:
    """Return a decorator like `inline`, for a closure over `sizes`.

    The cache knows a closure only by its name, so the sizes are appended to that.
    """

    def decorate(function: Function) -> Function:
        name = "_".join([function.__name__, *map(str, sizes)])
        return inline(named(name)(function))

    return decorate


def sized_kernel(*sizes: int, cost: float, grain: int = 64) -> Callable[[Function], Kernel]:
    """Return a decorator like `kernel`, for a closure over `sizes`."""

    def decorate(function: Function) -> Kernel:
        return Kernel(sized(*sizes)(function), cost, grain=grain)

    return decorate


@functools.cache
def make_clear(size: int, /) -> Function:
    """Return `clear(out)`, which sets `size` numbers to zero."""

    @sized(size)
    def clear(out: Pointer) -> None:
        for i in range(size):
            out[i] = ZERO

    return clear


@functools.cache
def make_copy(size: int, /) -> Function:
    """Return `copy(out, source)`, which copies `size` numbers."""

    @sized(size)
    def copy(out: Pointer, source: Pointer) -> None:
        for i in range(size):
            out[i] = source[i]

    return copy


@functools.cache
def _make_product(rows: int, inner: int, columns: int, action: int, /) -> Function:
    """Return a function that multiplies a (rows, inner) block by an (inner, columns) one."""

    @sized(rows, inner, columns, action)
    def multiply(out: Pointer, left: Pointer, right: Pointer) -> None:
        for row in range(rows):
            for column in range(columns):
                total = left[row * inner] * right[column]
                for i in range(1, inner):
                    total += left[row * inner + i] * right[i * columns + column]
                index = row * columns + column
                if action == _ASSIGN:
                    out[index] = total
                elif action == _ADD:
                    out[index] += total
                else:
                    out[index] -= total

    return multiply


def make_multiply(rows: int, inner: int, columns: int) -> Function:
    """Return a function `(out, left, right)` that does `out = left @ right`.

    `left` has the shape (rows, inner), and `right` has (inner, columns). `out` must overlap neither.
    """
    return _make_product(rows, inner, columns, _ASSIGN)


def make_add_product(rows: int, inner: int, columns: int) -> Function:
    """Return a function that does `out += left @ right`, with the arguments of `make_multiply`."""
    return _make_product(rows, inner, columns, _ADD)


def make_subtract_product(rows: int, inner: int, columns: int) -> Function:
    """Return a function that does `out -= left @ right`, with the arguments of `make_multiply`."""
    return _make_product(rows, inner, columns, _SUBTRACT)


@functools.cache
def make_invert(k: int, /) -> Function:
    """Return `invert(out, block, epsilon)` for k x k blocks, by Gauss-Jordan with partial pivoting.

    It returns False if the block is singular, which means that every candidate for some pivot is only the
    rounding error of the terms that were summed into it. `epsilon` is the machine epsilon.
    """
    area = k * k

    @sized(k)
    def invert(out: Pointer, block: Pointer, epsilon: Real) -> bool:
        # The row operations that turn `work` into the identity turn `out` into the inverse.
        work = stack_array(block, area)
        term_sizes = stack_array(block, area)  # The sum of the magnitudes of the terms in each of `work`.
        for i in range(area):
            work[i] = block[i]
            term_sizes[i] = abs(block[i])
            is_diagonal = i % (k + 1) == 0
            out[i] = ONE if is_diagonal else ZERO

        for p in range(k):
            # Choose the largest entry of column p that stands above its own rounding error.
            pivot_row = p
            largest = like(epsilon, 0)
            for row in range(p, k):
                size = abs(work[row * k + p])
                if size > largest and size > like(epsilon, 4 * k) * epsilon * term_sizes[row * k + p]:
                    pivot_row = row
                    largest = size
            if largest == ZERO:
                return False

            # Swap that row with row p. Every row is visited, because an index that depends on data would
            # keep a GPU from using registers.
            for row in range(p + 1, k):
                swaps = row == pivot_row
                for column in range(k):
                    low = row * k + column
                    top = p * k + column
                    work[low], work[top] = (work[top], work[low]) if swaps else (work[low], work[top])
                    out[low], out[top] = (out[top], out[low]) if swaps else (out[low], out[top])
                    term_sizes[low] = term_sizes[top] if swaps else term_sizes[low]

            # Make the pivot one, and the rest of its column zero.
            inverse_pivot = ONE / work[p * k + p]
            for column in range(k):
                work[p * k + column] *= inverse_pivot
                out[p * k + column] *= inverse_pivot
            for row in range(k):
                if row != p:
                    factor = work[row * k + p]
                    for column in range(k):
                        term = factor * work[p * k + column]
                        work[row * k + column] -= term
                        term_sizes[row * k + column] += abs(term)
                        out[row * k + column] -= factor * out[p * k + column]
        return True

    return invert


@inline
def invert_semidefinite(block: Pointer, n: int, scales: Pointer, epsilon: Real) -> bool:
    """Replace a symmetric n x n block by a generalized inverse, and return False if it is indefinite.

    This is Gauss-Jordan elimination in place, which pivots on the diagonal entry that is largest beside its
    scale. An unknown whose pivot would be only rounding error gets a row and a column of zeros.

    Args:
        scales: For each unknown, the size of the terms in its diagonal entry, or zero to leave it out.
            On return, the scales of the unknowns that had a pivot are negated.
        epsilon: The machine epsilon of the numbers from which the block was computed.
    """
    relative_rounding = like(epsilon, 16 + 2 * n) * epsilon
    for _ in range(n):
        p = -1
        largest = relative_rounding
        for i in range(n):
            if scales[i] > ZERO and block[i * n + i] > largest * scales[i]:
                p = i
                largest = block[i * n + i] / scales[i]
        if p < 0:
            break
        scales[p] = -scales[p]

        # Column p is spent, so it takes the identity's column, and ends as the inverse's.
        inverse_pivot = ONE / block[p * n + p]
        block[p * n + p] = ONE
        for column in range(n):
            block[p * n + column] *= inverse_pivot
        for row in range(n):
            if row != p:
                factor = block[row * n + p]
                block[row * n + p] = ZERO
                for column in range(n):
                    block[row * n + column] -= factor * block[p * n + column]

    # The unknowns with no pivot hold the Schur complement. A clearly negative diagonal there is indefinite.
    tolerance = like(epsilon, n) * like(epsilon, FILE_ROUNDING) + like(epsilon, 64) * relative_rounding
    is_semidefinite = True
    for i in range(n):
        if scales[i] >= ZERO:
            is_semidefinite &= scales[i] == ZERO or block[i * n + i] >= -tolerance * scales[i]
            for other in range(n):
                block[i * n + other] = ZERO
                block[other * n + i] = ZERO
    return is_semidefinite
