"""Prefix sums."""

from typing import Any

import numpy as np

from ..runtime.devices import device_of, new_output, view
from ..runtime.intrinsics import along_row, like, unravel
from ..runtime.kernels import kernel
from ..runtime.kinds import Array, Device, DeviceArray
from ..runtime.programs import launch, planned
from . import scan_cpu
from .arguments import typed
from .layouts import permuted, require_same_or_disjoint, window
from .libraries import library_of

_DTYPES = (np.int32, np.int64, np.float32, np.float64)

# Up to this many columns, each always gets a parallel scan of its own.
_MOST_SEPARATE_COLUMNS = 16
# Beyond that they must be long: launching such a scan costs about as much as this many items on one thread.
_ITEMS_PER_LAUNCH = 1000


@kernel(cost=2)
def _scan_component(column: int, values: DeviceArray, out: DeviceArray, inclusive: bool, total: Any) -> None:
    """Scan one of many short columns serially, from `total`. Here they run along the last axis."""
    first = unravel(column * values.shape[-1], values.shape)
    for i in range(values.shape[-1]):
        before = total
        total = like(total, total + values[along_row(first, i)])
        out[along_row(first, i)] = total if inclusive else before


def _zero_total(values: DeviceArray) -> Any:
    """Return zero in the type that a serial scan of `values` keeps its total in."""
    # A float32 total would stop growing at 2**24 times the size of an item.
    return 0.0 if values.dtype.kind == "f" else values.dtype.type(0)


def _scan_vector(values: Array, out: Array, inclusive: bool, device: Device) -> None:
    """Launch a parallel scan of a 1-D array."""
    if device == "cuda":
        from .cuda.scan import scan

        scan(values, out, inclusive)
    else:
        scan_cpu.scan(values, out, inclusive, _zero_total(values))


def array_scan(in_array: Array, out_array: Array | None = None, inclusive: bool = True) -> Array:
    """Running sums along the first axis of an array of int32, int64, float32 or float64.

    Item i of the result sums the items before i, and item i itself if `inclusive`. Integers wrap
    on overflow. `out_array` may be `in_array`.

    >>> array_scan(np.array([3, 1, 4]), inclusive=False).tolist()
    [0, 3, 4]
    >>> array_scan(np.array([[1, 10], [2, 20]])).tolist()
    [[1, 10], [3, 30]]
    """
    if out_array is not None:
        _scan(in_array, out_array, bool(inclusive))
        return out_array
    values = _checked_input(in_array)
    out = new_output("out_array", values.shape, values.dtype, device_of(in_array=in_array))
    _scan(values, out, bool(inclusive))
    return library_of(in_array).array(out, in_array)


def _checked_input(in_array: Array) -> DeviceArray:
    """Return a view of `in_array`, or raise if it can't be scanned."""
    values = typed(view(in_array, "in_array"), "in_array", _DTYPES)
    if values.ndim == 0:
        raise ValueError("in_array must have an axis to scan along")
    return values


@planned
def _scan(in_array: Array, out_array: Array, inclusive: bool) -> None:
    """Check the arrays, and launch a parallel scan for each long column, or one thread for each short one."""
    device = device_of(in_array=in_array, out_array=out_array)
    values = _checked_input(in_array)
    out = typed(view(out_array, "out_array", writable=True), "out_array", [values.dtype])
    if out.shape != values.shape:
        raise ValueError(f"in_array has shape {values.shape} but out_array has shape {out.shape}")
    require_same_or_disjoint(in_array=values, out_array=out)
    if values.size == 0:
        return

    length = len(values)
    num_columns = values.size // length
    if values.ndim == 1:
        _scan_vector(values, out, inclusive, device)
    elif num_columns > max(_MOST_SEPARATE_COLUMNS, length // _ITEMS_PER_LAUNCH):
        first_axis_last = [*range(1, values.ndim), 0]
        args = permuted(values, first_axis_last), permuted(out, first_axis_last), inclusive
        launch(device, _scan_component.over(0, num_columns, *args, _zero_total(values), weight=length))
    else:
        for index in np.ndindex(values.shape[1:]):
            _scan_vector(_column(values, index), _column(out, index), inclusive, device)


def _column(array: Array, index: tuple[int, ...]) -> DeviceArray:
    """Return the view `array[:, *index]`."""
    offset = sum(i * stride for i, stride in zip(index, array.strides[1:], strict=True))
    return window(array, array.shape[:1], array.strides[:1], offset)
