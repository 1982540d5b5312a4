"""Norms of vectors on the device, summed in float64 whatever the vectors' type."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...arrays import to_device, to_host
from ...runtime.compiling import Function
from ...runtime.devices import assign, empty
from ...runtime.kernels import Launch, kernel
from ...runtime.kinds import Device, DeviceArray, Pointer
from .blocks import sized

FOLD = 64
"""How many partial sums become one in each stage of a reduction."""

_SMALLEST_SAFE_SUM = 1e-250  # Below this, squares that matter may have underflowed.
_RESCALE = 2.0**600  # It brings such squares back into range, and as a power of two it changes no digit.


class Norms(NamedTuple):
    """The 2-norms by which x is judged, with r = b - A x and D the diagonal blocks of A.

    Attributes:
        residual: |r|.
        scaled_residual: |D^-1 r|, which stays the same when an equation is multiplied by a constant.
        diagonal_term: |D x|, the size of the terms that cancel in r.
        solution: |x|, the size of the terms that cancel in D^-1 r.
    """

    residual: float
    scaled_residual: float
    diagonal_term: float
    solution: float

    def are_finite(self) -> bool:
        return all(map(math.isfinite, self))


# The row of each norm in the arrays of `SumsOfSquares`. They are in the order of the fields of `Norms`.
NUM_NORMS = len(Norms._fields)
RESIDUAL, SCALED_RESIDUAL, DIAGONAL_TERM, SOLUTION = range(NUM_NORMS)
NUM_RESIDUAL_NORMS = 2


@functools.cache
def make_squared_norms(k: int, /) -> Function:
    """Return a function that gives `|factor * vector|^2` and `|product_factor * block @ vector|^2`.

    The vector has k numbers, and the block k x k. Both results are float64.
    """

    @sized(k)
    def squared_norms(
        vector: Pointer, block: Pointer, factor: float, product_factor: float
    ) -> tuple[float, float]:
        squares = 0.0
        product_squares = 0.0
        for i in range(k):
            product = np.float64(block[i * k]) * vector[0]
            for j in range(1, k):
                product += np.float64(block[i * k + j]) * vector[j]
            product *= product_factor
            value = factor * vector[i]
            squares += value * value
            product_squares += product * product
        return squares, product_squares

    return squared_norms


def reduction_sizes(num_parts: int, max_final_parts: int) -> list[int]:
    """Return the number of partial sums in each stage of a reduction, from `num_parts` down."""
    sizes = [num_parts]
    while sizes[-1] > max_final_parts:
        sizes.append(math.ceil(sizes[-1] / FOLD))
    return sizes


@kernel(cost=FOLD)
def _fold_squares(item: int, sums: DeviceArray, folded: DeviceArray) -> None:
    """Compute one number of `folded`, as the total of evenly spaced partial sums in its row of `sums`."""
    num_folded = folded.shape[1]
    norm = item // num_folded
    part = item % num_folded
    total = 0.0
    for i in range(part, sums.shape[1], num_folded):
        total += sums[norm, i]
    folded[norm, part] = total


class SumsOfSquares:
    """The arrays in which kernels sum the squares of `Norms`.

    They are summed in parts that don't depend on the number of threads, so neither do the norms.

    Attributes:
        parts: The partial sums that a kernel writes, of shape (NUM_NORMS, num_parts).
        factors: For each norm, what the kernel must multiply the values by before it squares them.
        folded: The same sums in at most `max_final_parts` columns, once the `fold_launches` have run.
    """

    def __init__(self, device: Device, num_parts: int, max_final_parts: int) -> None:
        sizes = reduction_sizes(num_parts, max_final_parts)
        self._stages: list[DeviceArray] = [empty((NUM_NORMS, size), float, device) for size in sizes]
        self.parts = self._stages[0]
        self.folded = self._stages[-1]
        self.factors: DeviceArray = to_device(np.ones(NUM_NORMS), device)

    def fold_launches(self, num_norms: int = NUM_NORMS) -> list[Launch]:
        """Return the launches that fill the first `num_norms` rows of `folded` from `parts`."""
        return [
            _fold_squares.over(0, num_norms * folded.shape[1], sums, folded)
            for sums, folded in itertools.pairwise(self._stages)
        ]

    def measure(self, sum_squares: Callable[[], None]) -> Norms:
        """Return the norms that `sum_squares` finds. It must fill `parts`, and then run `fold_launches`.

        If squares left the range of float64, it is run again with `factors` that bring them back.
        """
        totals = self._run_and_add_up(sum_squares)
        # An x that underflows beside its residual, as the first x of all does, needs no second look.
        if min(totals[RESIDUAL], totals[SCALED_RESIDUAL]) > _SMALLEST_SAFE_SUM and max(totals) < math.inf:
            return Norms(*map(math.sqrt, totals))

        factors = np.ones(NUM_NORMS)
        factors[np.less_equal(totals, _SMALLEST_SAFE_SUM)] = _RESCALE
        factors[np.isinf(totals)] = 1 / _RESCALE
        assign(self.factors, factors)
        try:
            totals = self._run_and_add_up(sum_squares)
        finally:
            assign(self.factors, np.ones(NUM_NORMS))
        norms = [math.sqrt(total) / factor for total, factor in zip(totals, factors.tolist(), strict=True)]
        return Norms(*norms)

    def _run_and_add_up(self, sum_squares: Callable[[], None]) -> list[float]:
        """Run `sum_squares`, and return the total of each row of `folded`."""
        sum_squares()
        with np.errstate(over="ignore"):
            # No BLAS here: its idle threads spin, and take the cores from the next sweep.
            return list(to_host(self.folded).sum(axis=1).tolist())
