"""Sums and inner products, of whole arrays or along an axis.

The axes to sum go last, so that the terms of each result are consecutive in row-major order. They are
summed in parts, and the partial sums in parts again, always in 64 bits.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..runtime.compiling import inline
from ..runtime.devices import device_of, new_output, scratch, to_host, view
from ..runtime.foreign import item_shape
from ..runtime.intrinsics import add_in_any_order, along_row, like, unravel
from ..runtime.kernels import Kernel, Launch
from ..runtime.kinds import Array, Device, DeviceArray, i64
from ..runtime.programs import launch, planned
from .arguments import typed, whole_number
from .layouts import coalesced, first_rows, permuted, require_disjoint
from .libraries import library_of

_DTYPES = (np.int32, np.int64, np.float32, np.float64)

# The most terms in one part.
_GPU_PART = 64
_CPU_PART = 8192
_CPU_STRIDED_PART = 256  # A part that strides through memory must leave its lines in cache for the next.

_PART_OVERHEAD = 8  # Starting a part costs about as much as this many terms.


class _Level(NamedTuple):
    """One pass of a reduction, which sums the terms of each result into `num_parts` partial sums.

    Attributes:
        is_product: Whether the terms are the products of `a` and `b`. If not, `b` is unused.
        out: The partial sums, result by result.
        zero: Zero in the type that sums are kept in.
        num_terms: Only so many of each result's terms are summed.
        results_are_adjacent: Whether neighbors in memory belong to different results, as in column sums.
    """

    a: DeviceArray
    b: DeviceArray
    is_product: bool
    out: DeviceArray
    zero: Any
    num_terms: int
    num_parts: int
    results_are_adjacent: bool


@inline
def _term(zero: Any, a: DeviceArray, b: DeviceArray, is_product: bool, index: Any) -> Any:
    """Return the term at `index`, in the type of `zero`."""
    if is_product:
        return like(zero, like(zero, a[index]) * like(zero, b[index]))
    return like(zero, a[index])


@inline
def _result_and_part(task: int, num_results: int, num_parts: int, results_are_adjacent: bool) -> Any:
    """Return the result and the part that a task sums, so that neighboring tasks read neighboring memory."""
    if results_are_adjacent:
        part, result = unravel(task, (num_parts, num_results))
        return result, part
    return unravel(task, (num_results, num_parts))


@inline
def _sum_interleaved(task: int, level: _Level) -> None:
    """Sum one part on the GPU. A result's parts take its terms in turn, so that loads are coalesced."""
    a, b, is_product, out, zero, num_terms, num_parts, results_are_adjacent = level
    num_results = out.size // num_parts
    result, part = _result_and_part(task, num_results, num_parts, results_are_adjacent)
    first = i64(result) * (a.size // num_results)
    total = zero
    for term in range(first + i64(part), first + num_terms, num_parts):
        total += _term(zero, a, b, is_product, unravel(term, a.shape))
    out[unravel(i64(result) * num_parts + i64(part), out.shape)] = total


@inline
def _sum_consecutive(start: int, stop: int, level: _Level) -> None:
    """Sum some parts on the CPU. Each part takes consecutive terms, so that its loop vectorizes."""
    a, b, is_product, out, zero, num_terms, num_parts, results_are_adjacent = level
    num_results = out.size // num_parts
    part_size = -(-num_terms // num_parts)
    items_per_result = a.size // num_results
    for task in range(start, stop):
        result, part = _result_and_part(task, num_results, num_parts, results_are_adjacent)
        first = i64(result) * items_per_result
        term = first + i64(part) * part_size
        end = min(term + part_size, first + num_terms)
        total = zero
        while term < end:
            # Unraveling divides, so it is done once for each run along the last axis.
            index = unravel(term, a.shape)
            run_length = min(end - term, a.shape[-1] - i64(index[-1]))
            for step in range(run_length):
                total = add_in_any_order(total, _term(zero, a, b, is_product, along_row(index, step)))
            term += run_length
        out[unravel(i64(result) * num_parts + i64(part), out.shape)] = total


_sum_parts = Kernel(_sum_interleaved, cost=0.3, span=_sum_consecutive, grain=1)


def _add_up(
    factors: list[DeviceArray], out: DeviceArray, num_terms: int, results_are_adjacent: bool, device: Device
) -> None:
    """Launch the sum of each result's first `num_terms` terms. They are one array, or products of two."""
    factors = coalesced(*factors)
    if device == "cuda" and out.size == 1 and num_terms and factors[0].ndim == 1:
        from .cuda.sums import add_up

        add_up([first_rows(factor, num_terms) for factor in factors], *coalesced(out))
        return

    if device == "cuda":
        part_size = _GPU_PART
    elif results_are_adjacent:
        part_size = _CPU_STRIDED_PART
    else:
        part_size = _CPU_PART
    zero = 0.0 if factors[0].dtype.kind == "f" else 0
    launches: list[Launch] = []
    while True:
        num_parts = max(-(-num_terms // part_size), 1)
        num_tasks = out.size * num_parts
        is_last_level = num_parts == 1
        if is_last_level:
            (sums,) = coalesced(out)
        else:
            sums = scratch(f"sums {len(launches)}", num_tasks, type(zero), device)
        a, b = factors[0], factors[-1]
        is_product = len(factors) == 2
        level = _Level(a, b, is_product, sums, zero, num_terms, num_parts, results_are_adjacent)
        weight = min(num_terms, part_size) + _PART_OVERHEAD
        launches.append(_sum_parts.over(0, num_tasks, level, weight=weight))
        if is_last_level:
            break
        factors = [sums]
        num_terms = num_parts
        results_are_adjacent = False
    launch(device, *launches)


class _Reduction(NamedTuple):
    """The checked arguments of a sum or an inner product.

    Attributes:
        factors: Views of the one array or the two, by their names in messages.
        num_terms: The number of terms in each result.
        shape: The shape of the results, in which a summed axis has length 1.
    """

    factors: dict[str, Array]
    summed_axes: list[int]
    kept_axes: list[int]
    num_terms: int
    shape: tuple[int, ...]


def _by_name(a: Array, b: Array | None) -> dict[str, Array]:
    """Return the operands by the names that `array_sum` or `array_inner` gives them."""
    return {"values": a} if b is None else {"a": a, "b": b}


def _checked_reduction(a: Array, b: Array | None, count: int | None, axis: int | None) -> _Reduction:
    """Check the arguments of a sum, or of an inner product if `b` is given."""
    item_dims = item_shape(a)
    factors = {name: typed(view(array, name), name, _DTYPES) for name, array in _by_name(a, b).items()}
    a = next(iter(factors.values()))
    if b is not None:
        if a.shape != factors["b"].shape:
            raise ValueError(f"a has shape {a.shape} but b has shape {factors['b'].shape}")
        typed(factors["b"], "b", [a.dtype])

    # The components of Warp's vectors and matrices are the last axes of the view, and `axis` can't name them.
    ndim = a.ndim - len(item_dims)
    if axis is None:
        summed_axes = list(range(ndim))
        shape: tuple[int, ...] = (1,)
    else:
        axis = np.lib.array_utils.normalize_axis_index(whole_number(axis, "axis", -(2**31)), ndim)
        summed_axes = [axis]
        shape = (*a.shape[:axis], 1, *a.shape[axis + 1 : ndim])

    num_terms = math.prod(a.shape[k] for k in summed_axes)
    if count is not None:
        num_terms = whole_number(count, "value_count" if b is None else "count", 0, num_terms)
    if b is None:
        shape += item_dims
    else:  # An inner product also sums over the components of an item.
        summed_axes += range(ndim, a.ndim)
        num_terms *= math.prod(item_dims)
    kept_axes = [k for k in range(a.ndim) if k not in summed_axes]
    return _Reduction(factors, summed_axes, kept_axes, num_terms, shape)


def _widened(dtype: np.dtype) -> np.dtype:
    return np.dtype(np.float64 if dtype.kind == "f" else np.int64)


def _innermost_axis(array: Array) -> int | None:
    """Return the axis with the smallest stride. Axes of length 1 are chosen only if there are no others."""
    return min(range(array.ndim), key=lambda k: (array.shape[k] == 1, abs(array.strides[k])), default=None)


@planned
def _reduce_into(a: Array, b: Array | None, out: Array, count: int | None, axis: int | None) -> None:
    """Check the arguments, and launch the reduction on their device."""
    device = device_of(**_by_name(a, b), out=out)
    factors, summed_axes, kept_axes, num_terms, shape = _checked_reduction(a, b, count, axis)
    a = next(iter(factors.values()))
    out = typed(view(out, "out", writable=True), "out", [a.dtype, _widened(a.dtype)])
    if out.shape != shape and out.shape != tuple(a.shape[k] for k in kept_axes):
        raise ValueError(f"out must have shape {shape}, not {out.shape}")
    for name, factor in factors.items():
        require_disjoint(**{name: factor}, out=out)
    if out.size:
        summed_last = [permuted(factor, kept_axes + summed_axes) for factor in factors.values()]
        results_are_adjacent = _innermost_axis(a) in kept_axes
        _add_up(summed_last, out, num_terms, results_are_adjacent, device)


def _reduce(a: Array, b: Array | None, out: Array | None, count: int | None, axis: int | None) -> Any:
    """Return the sum of `a`, or its inner product with `b`, in the form that `array_sum` describes."""
    if out is not None:
        _reduce_into(a, b, out, count, axis)
        return out

    device = device_of(**_by_name(a, b))
    a_view = view(a, "values" if b is None else "a")
    item_dims = item_shape(a)
    result_item_dims = item_dims if b is None else ()
    if axis is None:
        shape = (1, *result_item_dims)
        dtype = _widened(a_view.dtype)
    else:
        shape = _checked_reduction(a, b, count, axis).shape
        dtype = a_view.dtype if a_view.dtype.kind == "f" else _widened(a_view.dtype)
    result = new_output("out", shape, dtype, device)
    # The view spares a second conversion, but only a Warp array itself knows the shape of its items.
    _reduce_into(a if item_dims else a_view, b, result, count, axis)

    if axis is not None:
        return library_of(a, b).array(result, a if result_item_dims else None)
    total = to_host(result)
    return total.reshape(result_item_dims) if result_item_dims else total.item()


def array_sum(
    values: Array, out: Array | None = None, value_count: int | None = None, axis: int | None = None
) -> Any:
    """The sum of the first `value_count` items, in row-major order or along `axis`.

    With neither `out` nor `axis`, it is a Python number. Otherwise it is an array, in which the
    summed axis has length 1. Sums are kept in 64 bits, and those of integers are int64.

    >>> array_sum(np.ones((2, 3))), array_sum(np.ones((2, 3)), axis=-1).tolist()
    (6.0, [[3.0], [3.0]])
    """
    return _reduce(values, None, out, value_count, axis)


def array_inner(
    a: Array, b: Array, out: Array | None = None, count: int | None = None, axis: int | None = None
) -> Any:
    """Like `array_sum`, of the products of two arrays of one shape and type.

    `out` and `axis` are as for `array_sum`, and `count` is its `value_count`.

    >>> vectors = np.array([[3.0, 4.0], [1.0, 0.0]])
    >>> array_inner(vectors, vectors, axis=1).tolist()
    [[25.0], [1.0]]
    """
    if b is None:
        raise TypeError("b must be an array, not None")
    return _reduce(a, b, out, count, axis)
