"""Run-length encoding."""

import functools
from typing import Any

import numpy as np

from ..runtime.compiling import compiled, inline
from ..runtime.devices import device_of, new_output, scratch, to_host, view
from ..runtime.intrinsics import count_bits
from ..runtime.kinds import Array, DeviceArray, i64, u32, u64
from ..runtime.programs import launch, planned
from ..runtime.recording import refuse_while_recording
from .arguments import leading, vector, whole_number
from .layouts import first_rows, require_disjoint
from .libraries import library_of

_DTYPES = (np.int32, np.uint32, np.int64, np.uint64)
_HALF_BLOCK = 32
_BLOCK = 2 * _HALF_BLOCK  # The CPU compares this many neighbors at once, for one bit each of a uint64.


@inline
def _run_ends(values: np.ndarray, first: int) -> Any:
    """Return a uint32 whose bit k is set if a run ends at `values[first + k]`."""
    # No branch depends on a single value, since a CPU could not predict where runs end.
    ends = u32(0)
    for lane in range(_HALF_BLOCK):
        differs = values[u64(first + lane)] != values[u64(first + lane + 1)]
        ends = u32(ends | u32(differs) << u32(lane))
    return ends


@compiled
def _encode(values: np.ndarray, run_values: np.ndarray, run_lengths: np.ndarray, count: np.ndarray) -> None:
    """Write the value and the length of each run, and their number to `count[0]`."""
    num_runs = 0
    run_start = 0
    # A block also reads the value after its last, so the last value of all is never in one.
    blocks_stop = max(len(values) - 1, 0) // _BLOCK * _BLOCK
    for first in range(0, blocks_stop, _BLOCK):
        low_ends = _run_ends(values, first)
        high_ends = _run_ends(values, first + _HALF_BLOCK)
        ends = u64(low_ends) | u64(high_ends) << u64(_HALF_BLOCK)
        while ends:
            below_lowest_bit = ~ends & (ends - u64(1))
            last = first + count_bits(below_lowest_bit)
            run_values[u64(num_runs)] = values[u64(last)]
            run_lengths[u64(num_runs)] = last + 1 - run_start
            num_runs += 1
            run_start = last + 1
            ends &= ends - u64(1)  # This clears the lowest bit.

    for last in range(i64(blocks_stop), len(values)):
        if last + 1 == len(values) or values[last] != values[last + 1]:
            run_values[num_runs] = values[last]
            run_lengths[num_runs] = last + 1 - run_start
            num_runs += 1
            run_start = last + 1
    count[0] = num_runs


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
    if run_values is None and run_lengths is None and run_count is None:
        return _encode_into_new_arrays(values, value_count)
    if run_values is None or run_lengths is None:
        raise TypeError("give both run_values and run_lengths, or no output at all")
    if run_count is not None:
        _encode_into(values, run_values, run_lengths, run_count, value_count)
        return run_count
    refuse_while_recording("a call with no run_count")
    counter = scratch("runs", 1, np.int32, device_of(values=view(values, "values")))
    _encode_into(values, run_values, run_lengths, counter, value_count)
    return int(to_host(counter)[0])


def _first_values(values: Array, value_count: int | None) -> DeviceArray:
    """Return a checked view of the first `value_count` values, or of all."""
    values = vector(values, "values", _DTYPES)
    if value_count is None:
        return values
    return leading(values, "values", whole_number(value_count, "value_count"))


def _encode_into_new_arrays(values: Array, value_count: int | None) -> tuple[Array, Array]:
    """Return the runs' values and their lengths, in the library of `values`."""
    library = library_of(values)
    device = device_of(values=values)
    values = _first_values(values, value_count)
    run_values = new_output("run_count", values.shape, values.dtype, device)
    run_lengths = new_output("run_count", values.shape, np.int32, device)
    num_runs = runlength_encode(values, run_values, run_lengths)
    return library.array(first_rows(run_values, num_runs)), library.array(first_rows(run_lengths, num_runs))


@planned
def _encode_into(
    values: Array, run_values: Array, run_lengths: Array, run_count: Array, value_count: int | None
) -> None:
    """Check the arrays, and launch the encoding on their device."""
    device = device_of(values=values, run_values=run_values, run_lengths=run_lengths, run_count=run_count)
    values = _first_values(values, value_count)
    count = values.size
    run_values = leading(vector(run_values, "run_values", [values.dtype], writable=True), "run_values", count)
    run_lengths = leading(vector(run_lengths, "run_lengths", [np.int32], writable=True), "run_lengths", count)
    run_count = leading(vector(run_count, "run_count", [np.int32], writable=True), "run_count", 1)
    require_disjoint(values=values, run_values=run_values, run_lengths=run_lengths, run_count=run_count)
    if device == "cpu":
        launch(device, functools.partial(_encode, values, run_values, run_lengths, run_count))
    else:
        from .cuda.runlength import encode

        encode(values, run_values, run_lengths, run_count)
