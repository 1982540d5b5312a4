"""Checks on arguments. They run before any kernel does, since kernels check no bounds."""

import math
import numbers
import operator
import sys
import warnings
from collections.abc import Collection
from typing import Any, NoReturn

import numpy as np

from ..runtime.devices import host_view, view
from ..runtime.kinds import Array, DeviceArray
from .layouts import first_rows

MAX_ITEMS = 2**31 - 1
MAX_ID = 2**63 - 1  # The limit on the global number of a node among MPI ranks.
_INT64_MIN = -(2**63)
_INT64_MAX = 2**63 - 1


def whole_number(value: Any, name: str, low: int = 0, high: int = MAX_ITEMS) -> int:
    """Return `value` as an int, or raise unless it is an integer from `low` to `high`. A bool is not."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    number = operator.index(value)
    if number < low:
        raise ValueError(f"{name} must be at least {low}, not {number}")
    if number > high:
        raise ValueError(f"{name} must be at most {high}, not {number}")
    return number


def real_number(value: Any, name: str, *, zero: bool = False, infinite: bool = False) -> float:
    """Return `value` as a float, or raise unless it is positive and finite, or an end that is allowed."""
    # Asking whether a float is a Real would take a tenth of the host's time for a step on a GPU.
    if type(value) is not float and (isinstance(value, bool) or not isinstance(value, numbers.Real)):
        raise TypeError(f"{name} must be a number, not {value!r}")
    number = float(value)
    if not (0 < number < math.inf or (zero and number == 0) or (infinite and number == math.inf)):
        wanted = "zero or positive" if zero else "positive"
        if not infinite:
            wanted += " and finite"
        raise ValueError(f"{name} must be {wanted}, not {number:g}")
    return number


def real_numbers(
    values: Any, name: str, count: int, *, zero: bool = False, infinite: bool = False
) -> np.ndarray:
    """Return `count` floats that pass `real_number`. `values` has that many, or is one number for all."""
    array = host_view(values, name).astype(float)
    if array.shape not in ((), (count,)):
        raise ValueError(f"{name} must be one number or {count}, not of shape {array.shape}")
    if array.size:
        real_number(array.min(), name, zero=zero, infinite=infinite)
        real_number(array.max(), name, zero=zero, infinite=infinite)
    return np.broadcast_to(array, count).copy()


def checked_vector(values: Any, name: str) -> np.ndarray:
    """Return a point or a direction as three float64s, or raise unless it is three finite numbers."""
    array = host_view(values, name).astype(float)
    if array.shape != (3,) or not np.isfinite(array).all():
        raise ValueError(f"{name} must be three finite numbers, not {array.tolist()}")
    return array


def scalar(value: Any, name: str) -> Any:
    """Return a number in a type that kernels take, or None if `value` is not a real number."""
    if isinstance(value, numbers.Integral) and not isinstance(value, bool | np.generic):
        return whole_number(value, name, _INT64_MIN, _INT64_MAX)
    if isinstance(value, numbers.Real) and not isinstance(value, bool | np.integer | np.float32 | np.float64):
        return float(value)
    if isinstance(value, np.integer):  # CUDA's launcher knows np.int64, but not its twin np.longlong.
        return np.dtype(value.dtype.str).type(value)
    return value if isinstance(value, numbers.Real | np.bool_) else None


def one_of(value: Any, name: str, choices: Collection[str]) -> str:
    """Return `value`, or raise unless it is one of the strings in `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
    return value


def vector(array: object, name: str, dtypes: Collection[Any], *, writable: bool = False) -> Array:
    """Return a view of `array` for kernels, or raise unless it is 1-D and passes `typed`."""
    result = view(array, name, writable=writable)
    if result.ndim != 1:
        raise ValueError(f"{name} must be 1-D, not of shape {result.shape}")
    return typed(result, name, dtypes)


def typed(array: DeviceArray, name: str, dtypes: Collection[Any]) -> DeviceArray:
    """Return `array`, or raise unless it holds one of `dtypes` and has at most MAX_ITEMS items."""
    if array.dtype not in dtypes:
        names = " or ".join(dict.fromkeys(np.dtype(dtype).name for dtype in dtypes))
        raise TypeError(f"{name} must be {names}, not {array.dtype}")
    if array.size > MAX_ITEMS:
        raise ValueError(f"{name} has {array.size} items, and at most {MAX_ITEMS} are supported")
    return array


def leading(array: DeviceArray, name: str, count: int) -> DeviceArray:
    """Return a view of the first `count` items of a 1-D array, or raise if it has fewer."""
    if array.size < count:
        raise ValueError(f"{name} must hold at least {count} items, but has {array.size}")
    return first_rows(array, count)


def integer_array(values: object, name: str) -> Array:
    """Return a view of `values` on its own device, or raise unless it is 1-D, and integers or empty."""
    array = view(values, name)
    if array.ndim != 1:
        raise ValueError(f"{name} must be 1-D, not of shape {array.shape}")
    if array.size and array.dtype.kind not in "iu":
        raise TypeError(f"{name} must be integers, not {array.dtype}")
    return array


def unsettable(remedy: str) -> Any:
    """Return a property that raises when it is read or set, with `remedy` in the message.

    It stands for a constructor's argument that is not kept. Assigning to that name would otherwise
    succeed, and have no effect.
    """

    def refuse(self: Any, *value: Any) -> NoReturn:
        raise AttributeError(f"{type(self).__name__} doesn't keep this setting; {remedy}")

    return property(refuse, refuse)


def warn(message: str, category: type[Warning]) -> None:
    """Issue a warning that points at the line where the user's program called this package."""
    frame = sys._getframe()
    stack_level = 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("colorsweep."):
        frame = frame.f_back
        stack_level += 1
    warnings.warn(message, category, stack_level)
