"""What compiled code calls in place of NumPy's functions that would allocate.

A *small array* lies in the stack frame of the function that calls `new_array`. So each operation that makes
one is two calls from the user's own function: `new_array`, and one that fills it.
"""

import functools
import math
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload
from numba.np.numpy_support import as_dtype, from_dtype

from ..codegen import Builder, Context, Definition, Signature, Type, Typing, Value, Values
from ..compiling import Function, inline
from ..kinds import DeviceArray, Scalar

MAX_ENTRIES = 1024
"""The limit for an array whose shape is a constant."""
# An array whose shape is known only when the code runs gets this much room. A GPU reserves it for every
# thread that it can hold at once, so it is little: a row of a mesh's array, or a 12 x 12 block.
_VECTOR_ROOM = 32
_MATRIX_ROOM = 144
_TOO_LARGE = (
    f"a local array whose shape is not a constant, such as a copy or a sum of rows, holds at most "
    f"{_VECTOR_ROOM} entries, or {_MATRIX_ROOM} if it has several axes"
)

_ON_BOTH_DEVICES = {"target": "generic", "jit_options": {"forceinline": True, "error_model": "numpy"}}


def _entry_type(example: Type) -> Type:
    """Return the type of entry that a dtype, a class such as `float`, an array or a tuple stands for."""
    if isinstance(example, types.BaseTuple):
        return from_dtype(np.result_type(*(as_dtype(_entry_type(part)) for part in example)))
    if isinstance(example, types.Function):
        return from_dtype(np.dtype(example.typing_key))
    return types.unliteral(getattr(example, "dtype", example))


@intrinsic(prefer_literal=True)
def new_array(
    typing: Typing, shape: Type, example: Type, room: Type, is_by_column: Type
) -> Definition | None:
    """Return an uninitialized array on the stack, with entries like those of `example`.

    `room` is the number of entries if `shape` is a constant, and 0 if not. It and `is_by_column`, which asks
    for Fortran's order, must be known when compiling.
    """
    if not isinstance(room, types.IntegerLiteral) or not isinstance(is_by_column, types.IntegerLiteral):
        return None
    ndim = len(shape)
    array_type = types.Array(_entry_type(example), ndim, "F" if is_by_column.literal_value else "C")
    num_entries = room.literal_value or (_VECTOR_ROOM if ndim <= 1 else _MATRIX_ROOM)

    def generate(context: Context, builder: Builder, signature: Signature, args: Values) -> Value:
        lengths = cgutils.unpack_tuple(builder, args[0], ndim)
        entry_type = context.get_data_type(array_type.dtype)
        itemsize = context.get_constant(types.intp, context.get_abi_sizeof(entry_type))
        limit = context.get_constant(types.intp, num_entries)
        size = context.get_constant(types.intp, 1)
        is_too_large = cgutils.false_bit
        strides = [itemsize] * ndim
        for axis in range(ndim) if array_type.layout == "F" else reversed(range(ndim)):
            strides[axis] = builder.mul(size, itemsize)
            size = builder.mul(size, lengths[axis])
            for count in (lengths[axis], size):  # As an unsigned number, a negative one is too large.
                is_too_large = builder.or_(is_too_large, builder.icmp_unsigned(">", count, limit))
        with builder.if_then(is_too_large, likely=False):
            _raise_value_error(context, builder, _TOO_LARGE)
        with builder.goto_entry_block():  # Or the stack would grow with each turn of a loop.
            data = builder.alloca(entry_type, num_entries)
        array = context.make_array(array_type)(context, builder)
        context.populate_array(
            array, data=data, shape=lengths, strides=strides, itemsize=itemsize, meminfo=None
        )
        return array._getvalue()

    return array_type(types.UniTuple(types.intp, ndim), example, room, is_by_column), generate


def _raise_value_error(context: Context, builder: Builder, message: str) -> None:
    """Emit a return with an exception. numba-cuda keeps the convention with the function."""
    convention = context.fndesc.call_conv if hasattr(context.fndesc, "call_conv") else context.call_conv
    convention.return_user_exc(builder, ValueError, (message,))


def as_shape(shape: Any) -> tuple[int, ...]:
    """Return the shape that a user has given as a tuple or as one length."""
    raise NotImplementedError("for compiled code only")


@overload(as_shape, **_ON_BOTH_DEVICES)
def _typed_as_shape(shape):  # type: ignore[no-untyped-def]  # Numba compares these signatures.
    if isinstance(shape, types.BaseTuple):
        return lambda shape: shape
    return lambda shape: (shape,)


def shape_of(value: Any) -> tuple[int, ...]:
    """Return the shape of an array, of nested tuples or of a number."""
    raise NotImplementedError("for compiled code only")


@overload(shape_of, **_ON_BOTH_DEVICES)
def _typed_shape_of(value):  # type: ignore[no-untyped-def]
    if isinstance(value, types.Array):
        return lambda value: value.shape
    if isinstance(value, types.BaseTuple):
        return lambda value: (len(value),) + shape_of(value[0])  # noqa: RUF005
    return lambda value: ()


def broadcast_shapes(first: tuple[int, ...], second: tuple[int, ...]) -> tuple[int, ...]:
    """Return the shape that two broadcast to, if they do. `combine` refuses those that don't."""
    raise NotImplementedError("for compiled code only")


@overload(broadcast_shapes, **_ON_BOTH_DEVICES)
def _typed_broadcast_shapes(first, second):  # type: ignore[no-untyped-def]
    if len(second) == 0:
        return lambda first, second: first
    if len(first) == 0:
        return lambda first, second: second

    def from_last_axis(first, second):  # type: ignore[no-untyped-def]
        length = second[-1] if first[-1] == 1 else first[-1]
        return broadcast_shapes(first[:-1], second[:-1]) + (length,)  # noqa: RUF005

    return from_last_axis


def _require_fit(shape: tuple[int, ...], target: tuple[int, ...]) -> None:
    """Raise ValueError unless `shape` broadcasts to `target`."""
    raise NotImplementedError("for compiled code only")


@overload(_require_fit, **_ON_BOTH_DEVICES)
def _typed_require_fit(shape, target):  # type: ignore[no-untyped-def]
    def from_last_axis(shape, target):  # type: ignore[no-untyped-def]
        if shape[-1] != target[-1] and shape[-1] != 1:
            raise ValueError("the shapes of two arrays don't match")
        _require_fit(shape[:-1], target[:-1])

    return from_last_axis if len(shape) else lambda shape, target: None


def _index_into(shape: tuple[int, ...], index: tuple[int, ...]) -> tuple[int, ...]:
    """Return the index of the entry of an array of `shape` that a broadcast puts at `index`."""
    raise NotImplementedError("for compiled code only")


@overload(_index_into, **_ON_BOTH_DEVICES)
def _typed_index_into(shape, index):  # type: ignore[no-untyped-def]
    def from_last_axis(shape, index):  # type: ignore[no-untyped-def]
        return _index_into(shape[:-1], index[:-1]) + (min(index[-1], shape[-1] - 1),)  # noqa: RUF005

    return from_last_axis if len(shape) else lambda shape, index: ()


def _entry_at(operand: Any, index: tuple[int, ...]) -> Scalar:
    """Return the entry of an array that a broadcast puts at `index`. A number stands for itself."""
    raise NotImplementedError("for compiled code only")


@overload(_entry_at, **_ON_BOTH_DEVICES)
def _typed_entry_at(operand, index):  # type: ignore[no-untyped-def]
    if isinstance(operand, types.Array):
        return lambda operand, index: operand[_index_into(operand.shape, index)]
    return lambda operand, index: operand


def _combine_under(out: DeviceArray, index: tuple[int, ...], operation: Function, a: Any, b: Any) -> None:
    """Do the work of `combine` for the entries whose indices begin with `index`."""
    raise NotImplementedError("for compiled code only")


@overload(_combine_under, **_ON_BOTH_DEVICES)
def _typed_combine_under(out, index, operation, a, b):  # type: ignore[no-untyped-def]
    def one_entry(out, index, operation, a, b):  # type: ignore[no-untyped-def]
        out[index] = operation(_entry_at(a, index), _entry_at(b, index))

    def along_next_axis(out, index, operation, a, b):  # type: ignore[no-untyped-def]
        for k in range(out.shape[len(index)]):
            _combine_under(out, index + (k,), operation, a, b)  # noqa: RUF005

    return one_entry if len(index) == out.ndim else along_next_axis


@inline
def combine(out: DeviceArray, operation: Function, a: Any, b: Any) -> None:
    """Set each entry of `out` to `operation(a, b)`, for arrays and numbers that broadcast to it."""
    _require_fit(shape_of(a), out.shape)
    _require_fit(shape_of(b), out.shape)
    _combine_under(out, (), operation, a, b)


@functools.cache
def of_first(operation: Function) -> Function:
    """Return an operation of one operand in the form that `combine` takes, which ignores a second."""
    return inline(lambda first, second: operation(first))


@inline
def _first(first: Scalar, second: Scalar) -> Scalar:
    return first


def store(out: DeviceArray, values: Any) -> None:
    """Set `out` to a number, to an array that broadcasts to it, or to nested tuples of its own shape."""
    raise NotImplementedError("for compiled code only")


def _store_from(out: DeviceArray, k: int, values: tuple[Any, ...]) -> None:
    """Set `out[k:]` to `values`. It recurses, since Numba can't loop over a tuple of mixed types."""
    raise NotImplementedError("for compiled code only")


@overload(store, **_ON_BOTH_DEVICES)
def _typed_store(out, values):  # type: ignore[no-untyped-def]
    def from_tuple(out, values):  # type: ignore[no-untyped-def]
        if len(values) != len(out):
            raise ValueError("the rows of an array must have one length")
        _store_from(out, 0, values)

    if isinstance(values, types.BaseTuple):
        return from_tuple
    return lambda out, values: combine(out, _first, values, 0)


@overload(_store_from, **_ON_BOTH_DEVICES)
def _typed_store_from(out, k, values):  # type: ignore[no-untyped-def]
    def entries(out, k, values):  # type: ignore[no-untyped-def]
        out[k] = values[0]
        _store_from(out, k + 1, values[1:])

    def rows(out, k, values):  # type: ignore[no-untyped-def]
        store(out[k], values[0])
        _store_from(out, k + 1, values[1:])

    if len(values) == 0:
        return lambda out, k, values: None
    return entries if out.ndim == 1 else rows


@inline
def vector_dot(a: DeviceArray, b: DeviceArray) -> Scalar:
    """Stands in for `np.dot` of two vectors, which Numba hands to BLAS, and a GPU lacks."""
    if len(a) != len(b):
        raise ValueError("np.dot needs two vectors of one length")
    total = _zero_like_product(a, b)
    for k in range(len(a)):
        total += a[k] * b[k]
    return total


@inline
def vector_norm(a: DeviceArray) -> Scalar:
    """Stands in for `np.linalg.norm` of a vector."""
    return math.sqrt(vector_dot(a, a))


@intrinsic
def _zero_like_product(typing: Typing, a: Type, b: Type) -> Definition | None:
    """Return zero in the type of the product of two vectors' entries. It refuses a matrix."""
    if any(getattr(vector, "ndim", 1) != 1 for vector in (a, b)):
        return None
    product_type = _entry_type(types.Tuple((a, b)))

    def generate(context: Context, builder: Builder, signature: Signature, args: Values) -> Value:
        return context.get_constant(product_type, 0)

    return product_type(a, b), generate
