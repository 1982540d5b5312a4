"""Run-length encoding."""

from typing import Any

import numpy as np

from .arguments import leading, require_disjoint, vector, whole_number
from .compiling import compiled
from .devices import Array, assign, device_of, empty, scratch, to_host

_DTYPES = (np.int32, np.uint32, np.int64, np.uint64)


@compiled
def _encode(values: np.ndarray, run_values: np.ndarray, run_lengths: np.ndarray) -> int:
    runs, start = 0, 0
    for i in range(1, len(values) + 1):
        if i == len(values) or values[i] != values[i - 1]:
            run_values[runs], run_lengths[runs] = values[i - 1], i - start
            runs, start = runs + 1, i
    return runs


def runlength_encode(
    values: Array,
    run_values: Array | None = None,
    run_lengths: Array | None = None,
    run_count: Array | None = None,
    value_count: int | None = None,
) -> Any:
    """Find the runs of equal neighbors among the first `value_count` integers of `values`.

    With no outputs given, returns the runs' values and their lengths:

    >>> [part.tolist() for part in runlength_encode(np.array([7, 7, 2, 7]))]
    [[7, 2, 7], [2, 1, 1]]

    Otherwise fills the start of `run_values` and of `run_lengths` (int32), which need room for
    one run a value, and returns the number of runs. Given `run_count` (int32), it writes the
    number there and returns that array, so that the host need not wait for a GPU.
    """
    device = device_of(values=values, run_values=run_values, run_lengths=run_lengths, run_count=run_count)
    values = vector(values, "values", _DTYPES)
    count = values.size if value_count is None else whole_number(value_count, "value_count")
    values = leading(values, "values", count)
    if run_values is None and run_lengths is None and run_count is None:
        run_values, run_lengths = empty(count, values.dtype, device), empty(count, np.int32, device)
        runs = runlength_encode(values, run_values, run_lengths)
        return run_values[:runs], run_lengths[:runs]
    if run_values is None or run_lengths is None:
        raise TypeError("give both run_values and run_lengths, or no output at all")

    run_values = leading(vector(run_values, "run_values", [values.dtype], writable=True), "run_values", count)
    run_lengths = leading(vector(run_lengths, "run_lengths", [np.int32], writable=True), "run_lengths", count)
    if run_count is not None:
        counter = leading(vector(run_count, "run_count", [np.int32], writable=True), "run_count", 1)
    else:
        counter = scratch("runs", 1, np.int32, device)
    require_disjoint(values=values, run_values=run_values, run_lengths=run_lengths, run_count=counter)

    if device == "cpu":
        counter[0] = _encode(values, run_values, run_lengths)
    elif count == 0:
        assign(counter, np.zeros(1, np.int32))
    else:
        from .cuda.runlength import encode

        encode(values, run_values, run_lengths, counter)
    return int(to_host(counter)[0]) if run_count is None else run_count
