"""Checks on arguments. They run before any kernel does, since kernels check no bounds."""

import math
import numbers
import operator
from collections.abc import Collection
from typing import Any

import numpy as np

from .devices import Array, cuda_runtime, host_view, view

MAX_ITEMS = 2**31 - 1


def whole_number(value: Any, name: str, low: int = 0, high: int = MAX_ITEMS) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    number = operator.index(value)
    if number < low:
        raise ValueError(f"{name} must be at least {low}, not {number}")
    if number > high:
        raise ValueError(f"{name} must be at most {high}, not {number}")
    return number


def real_number(value: Any, name: str, *, zero: bool = False, infinite: bool = False) -> float:
    """A positive, finite number; `zero` and `infinite` admit the two ends."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    number = float(value)
    if not (0 < number < math.inf or (zero and number == 0) or (infinite and number == math.inf)):
        wanted = ("zero or positive" if zero else "positive") + ("" if infinite else " and finite")
        raise ValueError(f"{name} must be {wanted}, not {number:g}")
    return number


def real_numbers(
    values: Any, name: str, count: int, *, zero: bool = False, infinite: bool = False
) -> np.ndarray:
    """`count` numbers like `real_number`'s, from that many or from one for all."""
    array = host_view(values, name).astype(float)
    if array.shape not in ((), (count,)):
        raise ValueError(f"{name} must be one number or {count}, not of shape {array.shape}")
    for extreme in (array.min(), array.max()) if array.size else ():
        real_number(extreme, name, zero=zero, infinite=infinite)
    return np.broadcast_to(array, count).copy()


def one_of(value: Any, name: str, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
    return value


def vector(array: object, name: str, dtypes: Collection[Any], *, writable: bool = False) -> Array:
    """A view of a 1-D array of one of `dtypes`."""
    result = view(array, name, writable=writable)
    if result.ndim != 1:
        raise ValueError(f"{name} must be 1-D, not of shape {result.shape}")
    if result.dtype not in dtypes:
        names = " or ".join(np.dtype(dtype).name for dtype in dtypes)
        raise TypeError(f"{name} must be {names}, not {result.dtype}")
    if result.size > MAX_ITEMS:
        raise ValueError(f"{name} has {result.size} items, and at most {MAX_ITEMS} are supported")
    return result


def leading(array: Array, name: str, count: int) -> Array:
    """The first `count` items of a 1-D array."""
    if array.size < count:
        raise ValueError(f"{name} must hold at least {count} items, but has {array.size}")
    return array if array.size == count else array[:count]


def _address(array: Array) -> int:
    if isinstance(array, np.ndarray):
        return int(array.ctypes.data)
    return int(cuda_runtime().address(array))


def same_items(first: Array, second: Array) -> bool:
    """Whether two 1-D arrays of one length and type are views of the very same items."""
    return bool(_address(first) == _address(second) and first.strides == second.strides)


def require_disjoint(**arrays: Array) -> None:
    """Refuse 1-D arrays that share memory: a kernel would overwrite what it has yet to read."""
    spans: list[tuple[str, int, int, int, int]] = []
    for name, array in arrays.items():
        if array.size == 0:
            continue
        first, stride, width = _address(array), array.strides[0], array.dtype.itemsize
        low, high = sorted((first, first + stride * (array.size - 1)))
        for other, other_low, other_high, other_stride, other_width in spans:
            apart = low >= other_high + other_width or other_low >= high + width
            # Columns of one table interleave without touching.
            step = math.gcd(stride, other_stride) or 1
            if not apart and not other_width <= (low - other_low) % step <= step - width:
                raise ValueError(f"{other} and {name} must not share memory")
        spans.append((name, low, high, stride, width))
