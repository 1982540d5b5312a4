"""The types of the operands and results of `map`, which follow NumPy's rules where Numba's differ."""

import contextlib
import functools
from typing import Any, NamedTuple

import numpy as np

from ..runtime.compiling import Function, result_dtypes
from ..runtime.kinds import Device
from ..runtime.snapshots import has_branches

_NUMBER_DTYPES = [np.dtype(code) for code in "bBhHiIqQfd"]  # Integers of 8 to 64 bits, float32 and float64.
DTYPES = [np.dtype(bool), *_NUMBER_DTYPES]

# Between these, a float32 neither overflows nor loses digits to underflow.
_SMALL_FLOAT32 = 2e-38
_LARGE_FLOAT32 = 3e38


class ResultTypes(NamedTuple):
    """The type of each number that a function returns, and whether they come in a tuple."""

    dtypes: list[np.dtype]
    is_tuple: bool


def weakly_typed(operand: Any, array_dtype: np.dtype) -> Any:
    """Return a Python number in a type that suits arrays of `array_dtype`, and any other operand as it is.

    As in NumPy, a Python number takes the type of the arrays, where it fits.
    """
    if type(operand) is float:
        if array_dtype == np.float32 and _SMALL_FLOAT32 < abs(operand) < _LARGE_FLOAT32:
            return np.float32(operand)
    elif type(operand) is int and array_dtype.kind in "iu":
        limits = np.iinfo(array_dtype)
        if not limits.min <= operand <= limits.max:
            return np.int64(operand)
        if array_dtype == np.uint64:
            return np.uint64(operand)
    return operand


def _narrowed(numba_dtype: np.dtype, sample: Any, input_dtypes: list[np.dtype], branches: bool) -> np.dtype:
    """Return the type that NumPy would give a result, where that is known, and otherwise Numba's.

    Args:
        numba_dtype: The type of the compiled result. Numba widens even `2 * x` to 64 bits.
        sample: The result when Python ran the function on NumPy's scalars, or None if that failed.
        input_dtypes: The types of the inputs, other than Python numbers.
        branches: Whether the function has paths that the sample may not have taken.
    """
    sample_dtype = sample.dtype if isinstance(sample, np.generic) else None
    if sample_dtype is not None and sample_dtype == np.uint64 and numba_dtype != np.uint64:
        raise TypeError("Numba mixes uint64 with plain integers as signed; write constants as np.uint64(2)")
    if numba_dtype.kind == "b":
        return numba_dtype
    is_float = numba_dtype.kind == "f"
    if not is_float and (sample_dtype is None or branches):
        return numba_dtype  # On another path, an integer result might not fit a narrower type.

    # Any input may be the result at other values, as for `max`; but a float can't be an integer result.
    if sample_dtype is None:
        candidates = input_dtypes
    elif sample_dtype.kind == "f":
        candidates = [sample_dtype, *input_dtypes]
    else:
        candidates = [sample_dtype, *(dtype for dtype in input_dtypes if dtype.kind != "f")]
    narrow = np.result_type(*candidates)
    is_same_kind = narrow in _NUMBER_DTYPES and (narrow.kind == "f") == is_float
    return narrow if is_same_kind and narrow.itemsize < numba_dtype.itemsize else numba_dtype


@functools.cache
def result_types(function: Function, input_types: tuple[Any, ...], device: Device) -> ResultTypes:
    """Return the types of the results of `function`, for inputs of these NumPy dtypes and Python types."""
    ones = [kind.type(1) if isinstance(kind, np.dtype) else kind(1) for kind in input_types]
    returned = result_dtypes(function, ones, device)
    is_tuple = isinstance(returned, list)
    numba_dtypes = returned if is_tuple else [returned]

    sample = None
    with contextlib.suppress(Exception), np.errstate(all="ignore"):  # It need not be defined at 1.
        sample = function(*ones)
    samples = sample if isinstance(sample, tuple) else [sample] * len(numba_dtypes)

    input_dtypes = [kind for kind in input_types if isinstance(kind, np.dtype)]
    dtypes = [
        _narrowed(numba_dtype, sample, input_dtypes, has_branches(function))
        for numba_dtype, sample in zip(numba_dtypes, samples, strict=True)
    ]
    return ResultTypes(dtypes, is_tuple)
