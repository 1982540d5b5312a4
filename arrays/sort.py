"""Stable radix sort of key-value pairs."""

import numpy as np

from .arguments import leading, require_disjoint, vector, whole_number
from .compiling import compiled
from .devices import Array, device_of
from .radix import DIGITS, digit_fields, digit_of

_DTYPES = (np.int32, np.uint32, np.float32, np.int64, np.uint64, np.float64)


@compiled
def _sort_by_digit(
    keys: np.ndarray,
    values: np.ndarray,
    shift: int,
    mask: int,
    places: np.ndarray,
    out_keys: np.ndarray,
    out_values: np.ndarray,
) -> bool:
    """One pass. Returns False, having moved nothing, if all keys have the same digit."""
    for i in range(len(keys)):
        places[digit_of(keys[i], shift, mask)] += 1
    total = 0
    for digit in range(DIGITS):
        if places[digit] == len(keys):
            return False
        places[digit], total = total, total + places[digit]
    for i in range(len(keys)):
        digit = digit_of(keys[i], shift, mask)
        place = places[digit]
        out_keys[place], out_values[place] = keys[i], values[i]
        places[digit] = place + 1
    return True


def _sort_pairs(keys: np.ndarray, values: np.ndarray, begin_bit: int, end_bit: int) -> None:
    source, target = (keys, values), (np.empty_like(keys), np.empty_like(values))
    for shift, mask in digit_fields(begin_bit, end_bit):
        if _sort_by_digit(*source, shift, mask, np.zeros(DIGITS, np.uint32), *target):
            source, target = target, source
    if source[0] is not keys:
        keys[:], values[:] = source


def radix_sort_pairs(
    keys: Array, values: Array, count: int | None = None, begin_bit: int = 0, end_bit: int | None = None
) -> None:
    """Sort the first `count` pairs by key, in place. Equal keys keep their order.

    Keys and values are integers or floats of 4 or 8 bytes. Floats order as in NumPy: -0.0 equals
    0.0, and NaN comes last. Only bits `begin_bit` up to `end_bit` of a key count, and each 8 bits
    cost one pass, so keys that are known to be small sort faster with a small `end_bit`.

    >>> keys, values = np.array([2, 0, 2, 1]), np.arange(4)
    >>> radix_sort_pairs(keys, values)
    >>> keys.tolist(), values.tolist()
    ([0, 1, 2, 2], [1, 3, 0, 2])
    """
    device = device_of(keys=keys, values=values)
    keys = vector(keys, "keys", _DTYPES, writable=True)
    values = vector(values, "values", _DTYPES, writable=True)
    if count is None and keys.size != values.size:
        raise ValueError(f"there are {keys.size} keys but {values.size} values")
    count = keys.size if count is None else whole_number(count, "count")
    keys, values = leading(keys, "keys", count), leading(values, "values", count)
    require_disjoint(keys=keys, values=values)
    bits = 8 * keys.dtype.itemsize
    end_bit = bits if end_bit is None else whole_number(end_bit, "end_bit", 0, bits)
    begin_bit = whole_number(begin_bit, "begin_bit", 0, end_bit)
    if device == "cpu":
        _sort_pairs(keys, values, begin_bit, end_bit)
    elif count:
        from .cuda.sort import sort_pairs

        sort_pairs(keys, values, begin_bit, end_bit)
