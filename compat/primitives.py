"""The primitives of `colorsweep.arrays`, with Warp's conventions where the two differ."""

import inspect
import math
from typing import Any

import numpy as np

from .. import arrays
from ..arrays.arguments import whole_number
from ..arrays.layouts import coalesced, window
from ..runtime.devices import view
from ..runtime.foreign import item_shape
from ..runtime.kinds import Array
from ..runtime.recording import refuse_while_recording
from .captures import capturable
from .errors import raising_as_warp
from .repeats import repeatable
from .tape import note_on_tape


def _flatten(array: Array, name: str, writable: bool = True) -> Array:
    """Return a view with one axis of items. If an item is a vector or a matrix, its axes follow."""
    scalars = view(array, name, writable=writable)
    shape_of_item = item_shape(array)
    num_outer_axes = scalars.ndim - len(shape_of_item)
    if num_outer_axes == 1:
        return array
    first_scalars = window(scalars, scalars.shape[:num_outer_axes], scalars.strides[:num_outer_axes])
    (items,) = coalesced(first_scalars)
    if items.ndim > 1:
        raise ValueError(f"{name} must be contiguous or 1-D")
    return window(scalars, items.shape + shape_of_item, items.strides + scalars.strides[num_outer_axes:])


def _is_warp_cpu_array(array: Array) -> bool:
    return bool(getattr(getattr(array, "device", None), "is_cpu", False))


@capturable()
@repeatable
def array_scan(in_array: Array, out_array: Array, inclusive: bool = True, temp_storage: Any = None) -> None:
    """Write the running sums of `in_array` to `out_array`.

    An array of several axes is scanned as one sequence. `temp_storage` is not needed.
    """
    with raising_as_warp():
        source = _flatten(in_array, "in_array", writable=False)
        arrays.array_scan(source, _flatten(out_array, "out_array"), inclusive)
    note_on_tape("array_scan", [in_array], [out_array])


def array_scan_temp_storage_size(count: int, dtype: Any, device: Any = None) -> int:
    """Return 0, since scans keep their own working memory."""
    whole_number(count, "count")
    return 0


def _reduce(a: Array, b: Array | None, out: Array | None, count: int | None, axis: int | None) -> Any:
    """Return the sum of `a`, or its inner product with `b` if there is one, as `colorsweep.arrays` does."""
    shapes_differ = b is not None and getattr(a, "shape", ()) != getattr(b, "shape", ())
    with raising_as_warp(ValueError if shapes_differ else RuntimeError):
        if b is None:
            total = arrays.array_sum(a, out, count, axis)
        else:
            total = arrays.array_inner(a, b, out, count, axis)
    if hasattr(total, "requires_grad"):
        note_on_tape("array_sum" if b is None else "array_inner", [a, b], [total], are_new=out is None)
    return total


@repeatable
def _reduce_into(a: Array, b: Array | None, out: Array, count: int | None, axis: int | None) -> None:
    """Reduce into `out`. Nothing is returned, or the fast path would keep it."""
    _reduce(a, b, out, count, axis)


@repeatable
def _reduce_into_buffer(a: Array, b: Array | None, count: int | None) -> np.ndarray:
    """Return the total as the one item of an array, which a replay of this call fills again."""
    with raising_as_warp():
        is_float = view(a, "values" if b is None else "a").dtype.kind == "f"
    shape_of_total = item_shape(a) if b is None else ()
    buffer = np.empty((1, *shape_of_total), np.float64 if is_float else np.int64)
    _reduce(a, b, buffer, count, None)
    return buffer


def _reduce_as_warp(a: Array, b: Array | None, out: Array | None, count: int | None, axis: int | None) -> Any:
    """Reduce, and return what Warp would. Its totals are NumPy scalars, and a float64 is a float too."""
    if out is not None:
        _reduce_into(a, b, out, count, axis)
        return out
    if axis is None and _is_warp_cpu_array(a) and (b is None or _is_warp_cpu_array(b)):
        refuse_while_recording("a call with no out")
        total = _reduce_into_buffer(a, b, count)[0]
        if total.ndim:  # A vector or a matrix is a view of the buffer, which the next call may overwrite.
            return total.copy()
        return total if isinstance(total, float) else int(total)
    total = _reduce(a, b, None, count, axis)
    return np.float64(total) if isinstance(total, float) else total


@capturable(output="out")
def array_sum(
    values: Array, out: Array | None = None, value_count: int | None = None, axis: int | None = None
) -> Any:
    """Return the sum of `values`, or their sums along `axis`. If `out` is given, it gets the result."""
    return _reduce_as_warp(values, None, out, value_count, axis)


@capturable(output="out")
def array_inner(
    a: Array, b: Array, out: Array | None = None, count: int | None = None, axis: int | None = None
) -> Any:
    """Return the inner product of `a` and `b`, or those along `axis`. `out` is as for `array_sum`."""
    if b is None:
        raise ValueError("b must be an array, not None")
    return _reduce_as_warp(a, b, out, count, axis)


@capturable()
@repeatable
def array_cast(in_array: Array, out_array: Array, count: int | None = None) -> None:
    """Convert `count` items of `in_array`, or all of them, to the type of `out_array`."""
    with raising_as_warp():
        num_items = view(in_array, "in_array").size // math.prod(item_shape(in_array))
        arrays.array_cast(in_array, out_array, num_items if count is None else count)
    note_on_tape("array_cast", [in_array], [out_array])


@capturable()
@repeatable
def radix_sort_pairs(
    keys: Array, values: Array, count: int, begin_bit: int = 0, end_bit: int | None = None
) -> None:
    """Sort the first `count` keys and values in place, by the keys' bits from `begin_bit` to `end_bit`."""
    with raising_as_warp():
        arrays.radix_sort_pairs(_flatten(keys, "keys"), _flatten(values, "values"), count, begin_bit, end_bit)
    note_on_tape("radix_sort_pairs", [keys, values], [keys, values])


@capturable()
@repeatable
def segmented_sort_pairs(
    keys: Array,
    values: Array,
    count: int,
    segment_start_indices: Array,
    segment_end_indices: Array | None = None,
) -> None:
    """Sort each segment of the first `count` keys and values in place, by key."""
    whole_number(count, "count")
    with raising_as_warp():
        flat_keys = _flatten(keys, "keys")
        flat_values = _flatten(values, "values")
        if count:
            arrays.segmented_sort_pairs(
                flat_keys, flat_values, count, segment_start_indices, segment_end_indices
            )
    note_on_tape("segmented_sort_pairs", [keys, values], [keys, values])


def _encode_runs(
    values: Array, run_values: Array, run_lengths: Array, run_count: Array | None, count: int | None
) -> Any:
    """Return the number of runs, or `run_count` with that number in it if it is given."""
    with raising_as_warp():
        flat_run_values = _flatten(run_values, "run_values")
        flat_run_lengths = _flatten(run_lengths, "run_lengths")
        flat_values = _flatten(values, "values", writable=False)
        return arrays.runlength_encode(flat_values, flat_run_values, flat_run_lengths, run_count, count)


@repeatable
def _encode_runs_on_host(
    values: Array, run_values: Array, run_lengths: Array, run_count: Array | None, count: int | None
) -> Array:
    """Return the number of runs as the one item of an array, which a replay of this call fills again."""
    if run_count is None:
        run_count = np.empty(1, np.int32)
    return _encode_runs(values, run_values, run_lengths, run_count, count)


@capturable(output="run_count")
def runlength_encode(
    values: Array,
    run_values: Array,
    run_lengths: Array,
    run_count: Array | None = None,
    value_count: int | None = None,
) -> Any:
    """Write the value and the length of each run of equal values.

    Returns the number of runs, or `run_count` with that number in it if it is given.
    """
    if not _is_warp_cpu_array(values):
        return _encode_runs(values, run_values, run_lengths, run_count, value_count)
    if run_count is None:
        refuse_while_recording("a call with no run_count")
    counter = _encode_runs_on_host(values, run_values, run_lengths, run_count, value_count)
    return int(counter[0]) if run_count is None else run_count


def create_warp_function(func: Any) -> tuple[Any, Any]:
    """Return the function and its module. `map` takes the pair or the function, and compiles it on first use.

    It stays a Python function, so a Warp kernel can't call it.
    """
    if not callable(func):
        raise TypeError(f"func must be a function, not a {type(func).__name__}")
    return func, inspect.getmodule(func)


@capturable(output="out")
def map(func: Any, *inputs: Any, out: Any = None) -> Any:
    """Apply a plain Python function of numbers to each item of the inputs, as `wp.map` does."""
    if isinstance(func, tuple) and len(func) == 2:  # It is the pair from `create_warp_function`.
        func, _ = func
    has_array = any(hasattr(value, "shape") for value in inputs)
    with raising_as_warp(TypeError if has_array else ValueError):
        result = arrays.map(func, *inputs, out=out)
    outputs = result if isinstance(result, list | tuple) else [result]
    note_on_tape("map", inputs, outputs, are_new=out is None)
    return result
