"""The kernel of `map`, which calls a user's function on the items of any number of operands."""

import functools
from typing import Any

from numba.extending import overload

from ..runtime.compiling import Function, inline
from ..runtime.intrinsics import along_row, unravel
from ..runtime.kernels import Kernel, elementwise
from ..runtime.kinds import DeviceArray, i64

_ON_BOTH_DEVICES = {"target": "generic", "jit_options": {"forceinline": True}}


def _items_at(operands: tuple[Any, ...], index: Any) -> tuple[Any, ...]:
    """Return each array's item at `index`. An operand that is a number stands for itself."""
    raise NotImplementedError("for compiled code only")


@overload(_items_at, **_ON_BOTH_DEVICES)
def _typed_items_at(operands, index):  # type: ignore[no-untyped-def]  # Numba compares these signatures.
    """Implement `_items_at` by recursion, since Numba can't loop over a tuple of mixed types."""
    if len(operands) == 0:
        return lambda operands, index: ()
    is_array = hasattr(operands[0], "ndim")
    if is_array:
        return lambda operands, index: (operands[0][index],) + _items_at(operands[1:], index)  # noqa: RUF005
    return lambda operands, index: (operands[0],) + _items_at(operands[1:], index)  # noqa: RUF005


def _store_at(outs: tuple[DeviceArray, ...], index: Any, results: Any) -> None:
    """Store a number, or each of a tuple of them, at `index` of its output."""
    raise NotImplementedError("for compiled code only")


@overload(_store_at, **_ON_BOTH_DEVICES)
def _typed_store_at(outs, index, results):  # type: ignore[no-untyped-def]
    """Implement `_store_at` by recursion on the outputs."""
    if len(outs) == 0:
        return lambda outs, index, results: None
    is_tuple = hasattr(results, "types")
    if not is_tuple:
        return lambda outs, index, results: _store_at(outs, index, (results,))

    def store(outs, index, results):  # type: ignore[no-untyped-def]
        outs[0][index] = results[0]
        _store_at(outs[1:], index, results[1:])

    return store


@functools.cache
def map_kernel(function: Function, num_outs: int) -> Kernel:
    """Return the kernel for `function`. It takes the outputs and then the inputs, all arrays in one shape."""

    @inline
    def _mapped(i: int, *args: Any) -> Any:
        return function(*_items_at(args[num_outs:], unravel(i, args[0].shape)))

    @inline
    def store(i: int, results: Any, *args: Any) -> None:
        _store_at(args[:num_outs], unravel(i, args[0].shape), results)

    @inline
    def map_span(start: int, stop: int, *args: Any) -> None:
        """Map a range on the CPU, in runs along the last axis, which need no division and so vectorize."""
        shape = args[0].shape
        while start < stop:
            first = unravel(start, shape)
            run_length = min(stop - start, shape[-1] - i64(first[-1]))
            for step in range(run_length):
                index = along_row(first, step)
                _store_at(args[:num_outs], index, function(*_items_at(args[num_outs:], index)))
            start += run_length

    return elementwise(_mapped, store, cost=1, span=map_span, cached=False)
