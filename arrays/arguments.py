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
from ..runtime.kinds import Array
from .layouts import first_rows

MAX_ITEMS = 2**31 - 1
MAX_ID = 2**63 - 1  # Of a node among MPI ranks.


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
    # Asking whether a float is a Real would take a tenth of the host's time for a step on a GPU.
    if type(value) is not float and (isinstance(value, bool) or not isinstance(value, numbers.Real)):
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


def checked_vector(values: Any, name: str) -> np.ndarray:
    array = host_view(values, name).astype(float)
    if array.shape != (3,) or not np.isfinite(array).all():
        raise ValueError(f"{name} must be three finite numbers, not {array.tolist()}")
    return array


def scalar(value: Any, name: str) -> Any:
    """A number as kernels take it, or None for anything else."""
    if isinstance(value, numbers.Integral) and not isinstance(value, bool | np.generic):
        return whole_number(value, name, -(2**63), 2**63 - 1)
    if isinstance(value, numbers.Real) and not isinstance(value, bool | np.integer | np.float32 | np.float64):
        return float(value)
    if isinstance(value, np.integer):  # CUDA's launcher knows np.int64, but not its twin np.longlong.
        return np.dtype(value.dtype.str).type(value)
    return value if isinstance(value, numbers.Real | np.bool_) else None


def one_of(value: Any, name: str, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
    return value


def vector(array: object, name: str, dtypes: Collection[Any], *, writable: bool = False) -> Array:
    """A view of a 1-D array of one of `dtypes`."""
    result = view(array, name, writable=writable)
    if result.ndim != 1:
        raise ValueError(f"{name} must be 1-D, not of shape {result.shape}")
    return typed(result, name, dtypes)


def typed(array: Array, name: str, dtypes: Collection[Any]) -> Array:
    """A view, if it holds one of `dtypes` and is not too long."""
    if array.dtype not in dtypes:
        names = " or ".join(dict.fromkeys(np.dtype(dtype).name for dtype in dtypes))
        raise TypeError(f"{name} must be {names}, not {array.dtype}")
    if array.size > MAX_ITEMS:
        raise ValueError(f"{name} has {array.size} items, and at most {MAX_ITEMS} are supported")
    return array


def leading(array: Array, name: str, count: int) -> Array:
    """The first `count` items of a 1-D array."""
    if array.size < count:
        raise ValueError(f"{name} must hold at least {count} items, but has {array.size}")
    return first_rows(array, count)


def integer_array(values: object, name: str) -> Array:
    array = view(values, name)
    if array.ndim != 1:
        raise ValueError(f"{name} must be 1-D, not of shape {array.shape}")
    if array.size and array.dtype.kind not in "iu":
        raise TypeError(f"{name} must be integers, not {array.dtype}")
    return array


def unsettable(remedy: str) -> Any:
    """For a constructor's argument that is not kept, so that assigning to its name is not ignored."""

    def refuse(self: Any, *value: Any) -> NoReturn:
        raise AttributeError(f"{type(self).__name__} doesn't keep this setting; {remedy}")

    return property(refuse, refuse)


def warn(message: str, category: type[Warning]) -> None:
    """At the line of the user's program that called us."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("colorsweep."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, level)
