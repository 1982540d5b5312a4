"""A user's function of numbers, applied to whole arrays."""

import inspect
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..runtime.compiling import Function
from ..runtime.devices import device_of, new_output, view
from ..runtime.foreign import item_shape
from ..runtime.kinds import Array, Device, DeviceArray
from ..runtime.programs import launch, planned
from ..runtime.snapshots import require_no_raise, snapshot
from .arguments import scalar, typed
from .layouts import broadcast, coalesced, require_disjoint, require_same_or_disjoint, window
from .libraries import library_of
from .mapping_kernel import map_kernel
from .mapping_types import DTYPES, ResultTypes, result_types, weakly_typed

_NUMBER_TYPES = (int, float, np.generic)


class _Call(NamedTuple):
    """The checked inputs of one call of `map`.

    Attributes:
        operands: A view or a number for each input.
        arrays: The operands that are arrays, by their names in messages.
        warp_vectors: The first input that is a Warp array of vectors, or None. Results get items like its.
        shape: The shape that the arrays broadcast to.
    """

    operands: list[Any]
    arrays: dict[str, DeviceArray]
    warp_vectors: Array | None
    device: Device
    shape: tuple[int, ...]
    returns: ResultTypes


def map(func: Function, *inputs: Any, out: Any = None) -> Any:
    """Apply `func` to each item of some arrays and numbers, which broadcast as in NumPy.

    `func` takes numbers and returns a number or a tuple of them. It is compiled for the device of
    the arrays, so it may use what Numba supports there, such as `math`. `out` is an array, or a
    list of them; it may be one of the inputs. Results mostly have the types that NumPy would give.

    >>> map(lambda x, y: max(x, y) * 2, np.array([[1], [5]]), np.array([2, 3])).tolist()
    [[4, 6], [10, 10]]
    """
    function = _compilable(func, len(inputs))
    if out is not None:
        outs = out if isinstance(out, list | tuple) else [out]
        if not outs:
            raise TypeError("out has no arrays")
        _map_into(*outs, *inputs, len(outs), function)
        return out
    call = _checked_call(function, inputs, [])
    outs = [new_output("out", call.shape, dtype, call.device) for dtype in call.returns.dtypes]
    _launch(function, call, outs)
    results = [library_of(*inputs).array(array, call.warp_vectors) for array in outs]
    return results if call.returns.is_tuple else results[0]


def _compilable(func: Any, num_inputs: int) -> Function:
    """Return a snapshot of `func` that kernels can call, or raise unless it takes so many inputs."""
    func = getattr(func, "py_func", func)  # It may be under one of Numba's decorators.
    if not callable(func):
        raise TypeError(f"func must be a function, not a {type(func).__name__}")
    if not inspect.isfunction(func):  # Such as np.sqrt or max.
        return snapshot(lambda *args: func(*args))
    if num_inputs != func.__code__.co_argcount:
        inspect.signature(func).bind(*range(num_inputs))  # This raises, unless defaults or *args make it fit.
    return snapshot(func)


def _find_warp_vectors(inputs: Sequence[Any]) -> Array | None:
    """Return the first Warp array of vectors, or None. Refuse what can't be mapped by component."""
    arrays = [array for array in inputs if item_shape(array)]
    if any(array.dtype._wp_generic_type_str_ != "vec_t" for array in arrays):
        raise TypeError(
            "map works by component, which is wrong for matrices and quaternions; cast them first"
        )
    if arrays:
        return arrays[0]
    if any(hasattr(value, "_wp_generic_type_str_") for value in inputs):
        raise TypeError("map works by component, so a Warp vector goes only with an array of vectors")
    return None


def _checked_operand(value: Any, name: str, has_warp_vectors: bool) -> Any:
    """Return an input as the kernel takes it, which is a number or a view."""
    if type(value).__module__.startswith("warp") and hasattr(value, "value"):  # Such as wp.float32(2).
        value = np.dtype(type(value).__name__).type(value.value)
    number = scalar(value, name)
    if number is not None:
        return number
    array: Array = typed(view(value, name), name, DTYPES)
    if has_warp_vectors and not item_shape(value) and library_of(value).name == "warp":
        # A last axis of length 1 lets each scalar broadcast over the components of its vector.
        return window(array, (*array.shape, 1), (*array.strides, 0))
    return array


def _checked_call(function: Function, inputs: Sequence[Any], outs: Sequence[Array]) -> _Call:
    """Check the inputs, and that any outputs are on their device, and work out the types of the results."""
    warp_vectors = _find_warp_vectors(inputs)
    operands = []
    arrays = {}
    for number, value in enumerate(inputs):
        name = f"input {number}"
        operand = _checked_operand(value, name, warp_vectors is not None)
        operands.append(operand)
        if not isinstance(operand, _NUMBER_TYPES):
            arrays[name] = operand
    if not arrays:
        raise ValueError("map needs at least one array")

    device = device_of(**arrays, **{f"output {number}": out for number, out in enumerate(outs)})
    require_no_raise(function, device)
    shape = np.broadcast_shapes(*(array.shape for array in arrays.values()))
    common_dtype = np.result_type(*(array.dtype for array in arrays.values()))
    operands = [weakly_typed(operand, common_dtype) for operand in operands]
    input_types: Any = tuple(getattr(operand, "dtype", type(operand)) for operand in operands)
    return _Call(operands, arrays, warp_vectors, device, shape, result_types(function, input_types, device))


def _checked_outputs(outs: Sequence[Array], call: _Call) -> list[DeviceArray]:
    """Return views of the user's outputs, or raise unless they can take the results of `call`."""
    dtypes = call.returns.dtypes
    if len(outs) != len(dtypes):
        raise TypeError(f"your function returns {len(dtypes)} values, but out has {len(outs)} arrays")
    views = {}
    for number, (array, dtype) in enumerate(zip(outs, dtypes, strict=True)):
        name = f"output {number}"
        out = typed(view(array, name, writable=True), name, DTYPES)
        if out.shape != call.shape:
            raise ValueError(f"{name} must have shape {call.shape}, not {out.shape}")
        both_are_integers = dtype.kind in "iu" and out.dtype.kind in "iu"
        if not both_are_integers and not np.can_cast(dtype, out.dtype, "same_kind"):
            raise TypeError(f"{name} holds {out.dtype}, which would lose a result of type {dtype}")
        for input_name, operand in call.arrays.items():
            require_same_or_disjoint(**{input_name: broadcast(operand, call.shape), name: out})
        views[name] = out
    require_disjoint(**views)
    return list(views.values())


@planned
def _map_into(*args: Any) -> None:
    """Check a call that has outputs, and launch it.

    `planned` needs flat arguments, which are the outputs, the inputs, the count of outputs and the function.
    """
    *outs_and_inputs, num_outs, function = args
    outs = outs_and_inputs[:num_outs]
    inputs = outs_and_inputs[num_outs:]
    call = _checked_call(function, inputs, outs)
    _launch(function, call, _checked_outputs(outs, call))


def _launch(function: Function, call: _Call, outs: list[DeviceArray]) -> None:
    """Launch the kernel, on views of the arrays that have one shape and as few axes as possible."""
    input_arrays = [broadcast(array, call.shape) for array in call.arrays.values()]
    views = iter(coalesced(*outs, *input_arrays))
    # Each array gives way to its view, and the numbers keep their places between them.
    args = [arg if isinstance(arg, _NUMBER_TYPES) else next(views) for arg in outs + call.operands]
    launch(call.device, map_kernel(function, len(outs)).over(0, math.prod(call.shape), *args))
