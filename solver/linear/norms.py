"""Norms of vectors on the device, summed in float64 whatever the vectors' type."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...arrays import to_device, to_host
from ...runtime.compiling import Function
from ...runtime.devices import assign, empty
from ...runtime.kernels import Launch, kernel
from ...runtime.kinds import Array, Device
from .blocks import Pointer, sized

_FOLD = 64  # How many partial sums become one.
_SMALLEST_SAFE_SUM = 1e-250  # Below this, squares that matter may have underflowed.
_RESCALE = 2.0**600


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


@functools.cache
def squaring(k: int) -> Function:
    """The squares of `factor * |vector|` and of `product_factor * |block @ vector|`, for k unknowns."""

    @sized(k)
    def squares_of(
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

    return squares_of


@kernel(cost=_FOLD)
def _fold_squares(item: int, sums: Array, fewer: Array) -> None:
    count = fewer.shape[1]
    norm, part = item // count, item % count
    total = 0.0
    for i in range(part, sums.shape[1], count):
        total += sums[norm, i]
    fewer[norm, part] = total


class SumsOfSquares:
    """Room for a kernel to sum the squares of `Norms` in parts. The parts don't depend on the threads.

    Attributes:
        parts: What the kernel writes, with a row for each norm.
        factors: What it must multiply each norm's values by, before it squares them.
        folded: The same sums in at most `most` parts, after `folds`.
    """

    def __init__(self, device: Device, parts: int, most: int) -> None:
        counts = [parts]
        while counts[-1] > most:
            counts.append(-(-counts[-1] // _FOLD))
        self._stages = [empty((len(Norms._fields), count), float, device) for count in counts]
        self.parts = self._stages[0]
        self.folded = self._stages[-1]
        self.factors = to_device(np.ones(len(Norms._fields)), device)

    def folds(self, norms: int = len(Norms._fields)) -> list[Launch]:
        """The launches that fill the first `norms` rows of `folded`."""
        pairs = zip(self._stages, self._stages[1:], strict=False)
        return [_fold_squares.over(0, norms * fewer.shape[1], sums, fewer) for sums, fewer in pairs]

    def _totals(self, measure: Callable[[], None]) -> list[float]:
        measure()
        with np.errstate(over="ignore"):
            # No BLAS here: its idle threads spin, and take the cores from the next sweep.
            return list(to_host(self.folded).sum(axis=1).tolist())

    def norms(self, measure: Callable[[], None]) -> Norms:
        """Run `measure`, which ends with `folds`. If squares left float64's range, it runs again."""
        totals = self._totals(measure)
        # An x that underflows beside its residual, as the first x of all does, needs no second look.
        if min(totals[:2]) > _SMALLEST_SAFE_SUM and max(totals) < math.inf:
            return Norms(*map(math.sqrt, totals))
        factors = np.ones(len(totals))
        factors[np.less_equal(totals, _SMALLEST_SAFE_SUM)] = _RESCALE
        factors[np.isinf(totals)] = 1 / _RESCALE
        assign(self.factors, factors)
        try:
            totals = self._totals(measure)
        finally:
            assign(self.factors, np.ones(len(totals)))
        pairs = zip(totals, factors.tolist(), strict=True)
        return Norms(*(math.sqrt(total) / factor for total, factor in pairs))
