"""The CPU's prefix sum: threads sum chunks, and then scan each from the sum of those before it."""

import functools
from typing import Any

import numba
import numpy as np

from ..runtime.compiling import compiled, inline
from ..runtime.intrinsics import add_in_any_order, like
from ..runtime.kernels import kernel
from ..runtime.kinds import u64
from ..runtime.programs import launch

# Threads share whole chunks, so floats round alike on any number of them.
_CHUNK = 1 << 15
_LEAST_PARALLEL_CHUNKS = 32


@inline
def _scan_span(
    start: int, stop: int, values: np.ndarray, out: np.ndarray, inclusive: bool, total: Any
) -> None:
    """Scan the items from `start` up to `stop`, beginning with `total`. `out` may be `values`."""
    if inclusive:
        for i in range(u64(start), u64(stop)):
            total = like(total, total + values[i])
            out[i] = total
    else:
        for i in range(u64(start), u64(stop)):
            value = values[i]
            out[i] = total
            total = like(total, total + value)


@compiled
def _scan_serially(values: np.ndarray, out: np.ndarray, inclusive: bool, zero: Any) -> None:
    _scan_span(0, len(values), values, out, inclusive, zero)


@kernel(cost=0.2 * _CHUNK, grain=1)
def _sum_chunk(chunk: int, values: np.ndarray, sums: np.ndarray) -> None:
    """Store the sum of a whole chunk one place on, so that scanning `sums` gives each chunk its offset."""
    total = like(sums[0], 0)
    for i in range(u64(chunk * _CHUNK), u64((chunk + 1) * _CHUNK)):
        total = add_in_any_order(total, like(total, values[i]))
    sums[chunk + 1] = total


@kernel(cost=0.5 * _CHUNK, grain=1)
def _scan_chunk(
    chunk: int, values: np.ndarray, out: np.ndarray, inclusive: bool, offsets: np.ndarray
) -> None:
    """Scan one chunk, beginning with the sum of those before it."""
    start = chunk * _CHUNK
    stop = min((chunk + 1) * _CHUNK, len(values))
    _scan_span(start, stop, values, out, inclusive, offsets[chunk])


def scan(values: np.ndarray, out: np.ndarray, inclusive: bool, zero: Any) -> None:
    """Launch a scan of a 1-D array. Totals are kept in the type of `zero`."""
    num_chunks = -(-values.size // _CHUNK)
    # Integers sum alike in any order, so a single thread need not go through them twice.
    may_skip_chunks = values.dtype.kind != "f" and values.size > _CHUNK and numba.get_num_threads() == 1
    if num_chunks < _LEAST_PARALLEL_CHUNKS or may_skip_chunks:
        launch("cpu", functools.partial(_scan_serially, values, out, inclusive, zero))
        return
    offsets = np.full(num_chunks, zero)
    launch("cpu", _sum_chunk.over(0, num_chunks - 1, values, offsets))
    launch("cpu", functools.partial(_scan_serially, offsets, offsets, True, zero))
    launch("cpu", _scan_chunk.over(0, num_chunks, values, out, inclusive, offsets))
