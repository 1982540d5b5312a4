"""Stable sorts of key-value pairs, whole or by segment."""

import functools

import numpy as np

from ..runtime.devices import device_of, view
from ..runtime.foreign import item_shape
from ..runtime.kinds import Array, DeviceArray
from ..runtime.programs import launch, planned
from . import radix_cpu
from .arguments import leading, vector, whole_number
from .layouts import first_rows, require_disjoint, window

_DTYPES = (np.int32, np.uint32, np.float32, np.int64, np.uint64, np.float64)
_INDEX_DTYPES = (np.int32, np.int64)


def _checked_values(values: Array) -> Array:
    """Return a 1-D view of the values. A Warp vector or matrix of 4 or 8 bytes is viewed as one integer."""
    item_dims = item_shape(values)
    values = view(values, "values", writable=True)
    if item_dims and values.ndim == len(item_dims) + 1:
        item_bytes = values.strides[1] * item_dims[0]
        if item_bytes in (4, 8):
            values = window(values, values.shape[:1], values.strides[:1], dtype=np.dtype(f"u{item_bytes}"))
    return vector(values, "values", _DTYPES)


def _checked_pairs(keys: Array, values: Array, count: int | None) -> tuple[DeviceArray, DeviceArray]:
    """Return views of the first `count` keys and values, or of all, which must not share memory."""
    keys = vector(keys, "keys", _DTYPES, writable=True)
    values = _checked_values(values)
    if count is None and keys.size != values.size:
        raise ValueError(f"there are {keys.size} keys but {values.size} values")
    count = keys.size if count is None else whole_number(count, "count")
    keys = leading(keys, "keys", count)
    values = leading(values, "values", count)
    require_disjoint(keys=keys, values=values)
    return keys, values


def radix_sort_pairs(
    keys: Array, values: Array, count: int | None = None, begin_bit: int = 0, end_bit: int | None = None
) -> None:
    """Sort the first `count` pairs by key, in place. Equal keys keep their order.

    Keys and values are integers or floats of 4 or 8 bytes. Floats order as in NumPy: -0.0 equals
    0.0, and NaN comes last. Only bits `begin_bit` up to `end_bit` of a key count. On the GPU each 8
    bits cost one pass, so keys that are known to be small sort faster with a small `end_bit`.

    >>> keys, values = np.array([2, 0, 2, 1]), np.arange(4)
    >>> radix_sort_pairs(keys, values)
    >>> keys.tolist(), values.tolist()
    ([0, 1, 2, 2], [1, 3, 0, 2])
    """
    _sort_pairs(keys, values, count, begin_bit, end_bit)


@planned
def _sort_pairs(keys: Array, values: Array, count: int | None, begin_bit: int, end_bit: int | None) -> None:
    """Check the arguments, and launch the sort on their device."""
    device = device_of(keys=keys, values=values)
    keys, values = _checked_pairs(keys, values, count)
    key_bits = 8 * keys.dtype.itemsize
    end_bit = key_bits if end_bit is None else whole_number(end_bit, "end_bit", 0, key_bits)
    begin_bit = whole_number(begin_bit, "begin_bit", 0, end_bit)
    if device == "cpu":
        launch(device, functools.partial(radix_cpu.sort_pairs, keys, values, begin_bit, end_bit))
    elif keys.size:
        from .cuda.sort import sort_pairs

        sort_pairs(keys, values, begin_bit, end_bit)


def _checked_bounds(
    start_indices: Array, end_indices: Array | None, keys: DeviceArray, values: DeviceArray
) -> tuple[Array, Array]:
    """Return views of where each segment starts and ends. The numbers in them are not read here."""
    starts = vector(start_indices, "segment_start_indices", _INDEX_DTYPES)
    ends = None if end_indices is None else vector(end_indices, "segment_end_indices", _INDEX_DTYPES)
    require_disjoint(keys=keys, values=values, segment_start_indices=starts)
    if ends is None:
        num_segments = max(starts.size - 1, 0)
        all_but_first = window(starts, [num_segments], starts.strides, offset=starts.strides[0])
        return first_rows(starts, num_segments), all_but_first

    require_disjoint(keys=keys, values=values, segment_end_indices=ends)
    if starts.size != ends.size:
        raise ValueError(f"there are {starts.size} segment starts but {ends.size} ends")
    return starts, ends


def segmented_sort_pairs(
    keys: Array,
    values: Array,
    count: int | None,
    segment_start_indices: Array,
    segment_end_indices: Array | None = None,
) -> None:
    """Like `radix_sort_pairs` on each segment of the first `count` pairs. Other pairs stay as they are.

    With no ends given, each start is also the end of the segment before it. Segments may come in
    any order.

    Raises:
        ValueError: If a segment is out of range, or two overlap. Nothing has then been changed.

    >>> keys, values = np.array([3, 1, 2, 9, 0, 5]), np.arange(6)
    >>> segmented_sort_pairs(keys, values, None, np.array([0, 3, 5]))
    >>> keys.tolist()
    [1, 2, 3, 0, 9, 5]
    """
    device = device_of(
        keys=keys,
        values=values,
        segment_start_indices=segment_start_indices,
        segment_end_indices=segment_end_indices,
    )
    keys, values = _checked_pairs(keys, values, count)
    starts, ends = _checked_bounds(segment_start_indices, segment_end_indices, keys, values)
    if starts.size == 0:
        return
    if device == "cpu":
        launch(device, functools.partial(radix_cpu.sort_segments, keys, values, starts, ends))
    else:
        from .cuda.segments import sort_segments

        sort_segments(keys, values, starts, ends)
