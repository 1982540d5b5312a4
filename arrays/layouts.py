"""Other views of an array's memory, and tests of whether two views overlap.

Each function takes NumPy's arrays and Numba's device arrays alike, and returns the kind that it is given.
"""

import itertools
from collections.abc import Sequence

import numpy as np

from ..runtime.devices import cuda_runtime, memory_of
from ..runtime.foreign import Memory, packed_strides
from ..runtime.kinds import Array

# NumPy's exact test of overlap is NP-hard; no layout made by slicing needs anything like this.
_MOST_OVERLAP_WORK = 100_000


def window(
    array: Array, shape: Sequence[int], strides: Sequence[int], offset: int = 0, dtype: np.dtype | None = None
) -> Array:
    """Return any view of memory that `array` covers. The strides and offset are in bytes, and unchecked."""
    shape = tuple(shape)
    strides = tuple(strides)
    dtype = dtype or array.dtype
    if (shape, strides, offset, dtype) == (array.shape, array.strides, 0, array.dtype):
        return array
    old = memory_of(array)
    new = Memory(old.address + offset, shape, strides, dtype, old.read_only, old.owner, old.gpu, old.producer)
    return new.as_numpy() if isinstance(array, np.ndarray) else cuda_runtime().array_of(new)


def first_rows(array: Array, count: int) -> Array:
    """Return `array[:count]`."""
    if isinstance(array, np.ndarray):
        return array[:count]
    return window(array, (count, *array.shape[1:]), array.strides)


def permuted(array: Array, axes: Sequence[int]) -> Array:
    """Return `array.transpose(axes)`."""
    return window(array, [array.shape[axis] for axis in axes], [array.strides[axis] for axis in axes])


def reshaped(array: Array, shape: tuple[int, ...]) -> Array:
    """Return a view of a contiguous array in another shape."""
    return window(array, shape, packed_strides(shape, array.dtype.itemsize))


def broadcast(array: Array, shape: tuple[int, ...]) -> Array:
    """Return `np.broadcast_to(array, shape)`, without checking that the shapes agree."""
    if array.shape == shape:
        return array
    new_axes = [0] * (len(shape) - array.ndim)
    old_axes = [step if length > 1 else 0 for step, length in zip(array.strides, array.shape, strict=True)]
    return window(array, shape, new_axes + old_axes)


def coalesced(*arrays: Array) -> list[Array]:
    """Return views of arrays of one shape, with as few axes as all of them allow.

    The items keep their row-major order. Contiguous arrays become 1-D, which kernels index fastest.
    """
    shape: list[int] = []
    strides_by_axis: list[list[int]] = []  # Each axis has a stride for each array.
    for axis, length in enumerate(arrays[0].shape):
        if length == 1:
            continue
        strides = [array.strides[axis] for array in arrays]
        # Two axes merge if, in every array, one step along the outer spans the whole of the inner.
        if shape and strides_by_axis[-1] == [stride * length for stride in strides]:
            shape[-1] *= length
            strides_by_axis[-1] = strides
        else:
            shape.append(length)
            strides_by_axis.append(strides)
    if not shape or 0 in shape:
        return [reshaped(array, (array.size,)) for array in arrays]
    strides_by_array = zip(*strides_by_axis, strict=True)
    return [window(array, shape, strides) for array, strides in zip(arrays, strides_by_array, strict=True)]


def same_items(first: Array, second: Array) -> bool:
    """Return whether two views hold the very same items, in the same order."""
    if first is second:
        return True
    if first.size != second.size or first.dtype.itemsize != second.dtype.itemsize:
        return False
    one = memory_of(coalesced(first)[0])
    other = memory_of(coalesced(second)[0])
    return (one.address, one.shape, one.strides) == (other.address, other.shape, other.strides)


def _overlap(first: Array, second: Array) -> bool:
    """Return whether two views on one device share a byte. If that is too hard to tell, assume they do."""
    if not isinstance(first, np.ndarray):
        first_memory = memory_of(first)
        second_memory = memory_of(second)
        first_start, first_stop = first_memory.extent()
        second_start, second_stop = second_memory.extent()
        if first_start >= second_stop or second_start >= first_stop:
            return False
        # NumPy looks only at the addresses, so it can judge memory on a GPU too.
        first = first_memory.as_numpy()
        second = second_memory.as_numpy()
    try:
        return np.shares_memory(first, second, _MOST_OVERLAP_WORK)  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def require_disjoint(**arrays: Array) -> None:
    """Refuse views that share memory: a kernel would overwrite what it has yet to read."""
    for (name, first), (other, second) in itertools.combinations(arrays.items(), 2):
        if first.size and second.size and _overlap(first, second):
            raise ValueError(f"{name} and {other} must not share memory")


def require_same_or_disjoint(**pair: Array) -> None:
    """Refuse an input and an output that overlap, unless they are the same items, for work in place."""
    try:
        require_disjoint(**pair)
    except ValueError:
        if not same_items(*pair.values()):
            raise
