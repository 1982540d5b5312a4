"""Copies that change the type, the layout or both."""

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..runtime.compiling import inline
from ..runtime.devices import device_of, new_output, view
from ..runtime.foreign import item_shape, require_numbers
from ..runtime.intrinsics import as_item_of, unravel
from ..runtime.kernels import elementwise
from ..runtime.kinds import Array, DeviceArray
from ..runtime.programs import launch, planned
from .arguments import whole_number
from .layouts import coalesced, first_rows, require_same_or_disjoint
from .libraries import library_of, numpy_dtype


@inline
def _converted(i: int, source: DeviceArray, target: DeviceArray) -> Any:
    """Return item i of `source`, in row-major order, in the type of `target`."""
    return as_item_of(target, source[unravel(i, source.shape)])


@inline
def _store(i: int, value: Any, source: DeviceArray, target: DeviceArray) -> None:
    target[unravel(i, target.shape)] = value


convert = elementwise(_converted, _store, cost=0.5)


def _numba_lacks(dtype: np.dtype) -> bool:
    """Return whether Numba can't compile for `dtype` on the CPU: swapped bytes, float16 or longdouble."""
    return not dtype.isnative or dtype.char in "eg"


def _convert_with_numpy(source: np.ndarray, target: np.ndarray) -> None:
    target.flat[: source.size] = source.astype(target.dtype)


def array_cast(
    in_array: Array,
    out_array: Array | None = None,
    count: int | None = None,
    *,
    dtype: DTypeLike | None = None,
) -> Array:
    """Copy numbers into an array of another type, or into a new one of `dtype`.

    They go in row-major order, so scalars can become vectors or matrices, and back. Floats become
    integers by truncation; as in NumPy, those out of range have no defined result. `count` takes
    only so many items of a 1-D `in_array`, and lets `out_array` be larger.

    >>> array_cast(np.array([1.5, 2.5, -3.5, 4.0]), np.empty((2, 2), int)).tolist()
    [[1, 2], [-3, 4]]
    """
    if (out_array is None) == (dtype is None):
        raise TypeError("give either out_array or dtype")
    if out_array is not None:
        _cast(in_array, out_array, count)
        return out_array
    source = _first_items(in_array, count)
    dtype = numpy_dtype(dtype)
    require_numbers(dtype, "the result")
    target = new_output("out_array", source.shape, dtype, device_of(in_array=source))
    _cast(source, target, None)
    return library_of(in_array).array(target, in_array)


def _first_items(in_array: Array, count: int | None) -> DeviceArray:
    """Return a view of the first `count` items, or of all. A Warp vector or matrix is one item."""
    source = view(in_array, "in_array")
    item_dims = item_shape(in_array)
    num_items = source.size // math.prod(item_dims)
    if count is None or whole_number(count, "count", 0, num_items) == num_items:
        return source
    if source.ndim - len(item_dims) != 1:
        raise ValueError("a count that leaves items out needs a 1-D in_array")
    return first_rows(source, count)


@planned
def _cast(in_array: Array, out_array: Array, count: int | None) -> None:
    """Check that `in_array` fits `out_array`, and launch the copy."""
    device = device_of(in_array=in_array, out_array=out_array)
    item_dims = item_shape(in_array)
    source = _first_items(in_array, count)
    target = view(out_array, "out_array", writable=True)
    # Between two tables of the same kind of item, another shape is more likely a slip than a wish.
    are_tables = item_dims == item_shape(out_array) and source.ndim == target.ndim > len(item_dims) + 1
    fits = target.size == source.size if count is None else target.size >= source.size
    if not fits or (are_tables and source.shape != target.shape):
        raise ValueError(f"in_array, of shape {source.shape}, doesn't fit out_array, of shape {target.shape}")

    (flat_source,) = coalesced(source)
    (flat_target,) = coalesced(target)
    if flat_target.ndim == 1:
        flat_target = first_rows(flat_target, source.size)
    require_same_or_disjoint(in_array=flat_source, out_array=flat_target)
    if device == "cpu" and (_numba_lacks(source.dtype) or _numba_lacks(target.dtype)):
        launch(device, functools.partial(_convert_with_numpy, flat_source, flat_target))
    else:
        launch(device, convert.over(0, source.size, flat_source, flat_target))
