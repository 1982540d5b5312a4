"""The types and the helpers that all our intrinsics share.

An *intrinsic* is a function of compiled code that is written in LLVM IR. Numba calls its Python function with
the *types* of the arguments. That returns the signature, and a function `generate`, which Numba then calls
with the arguments' LLVM *values* to emit the code.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types

Typing: TypeAlias = Any
"""Numba's typing context, which resolves the types of calls."""
Context: TypeAlias = Any
"""Numba's target context, for the CPU or for CUDA."""
Signature: TypeAlias = Any
"""The result type and the argument types of a call."""
Type: TypeAlias = types.Type
Builder: TypeAlias = ir.IRBuilder
Value: TypeAlias = ir.Value
Values: TypeAlias = Sequence[Value]
Definition: TypeAlias = tuple[Signature, Callable[[Context, Builder, Signature, Values], Value]]
"""The result of an intrinsic's Python function: the signature, and `generate`."""

BIT = ir.IntType(1)
INT8 = ir.IntType(8)
INT32 = ir.IntType(32)
INT64 = ir.IntType(64)
BYTE_POINTER = INT8.as_pointer()


def is_cuda(context: Context) -> bool:
    """Return whether code is being generated for a GPU."""
    return "cuda" in type(context).__module__


def data_pointer(context: Context, builder: Builder, array_type: Type, array: Value) -> Value:
    """Return the pointer to an array's first item. A pointer stands for itself."""
    if isinstance(array_type, types.CPointer):
        return array
    return context.make_array(array_type)(context, builder, array).data


def resolve_indexed_call(typing: Typing, function: Type, args: Type) -> tuple[Type, Callable[..., Value]]:
    """Return the result type of `function(index, *args)`, and a function that emits such a call."""
    argument_types = (types.intp, *args)
    signature = typing.resolve_function_type(function, argument_types, {})

    def emit_call(context: Context, builder: Builder, index: Value, packed_args: Value) -> Value:
        # Numba caches an intrinsic's typing, and lowers to whichever target typed a function last. So the
        # function is typed again, for this target.
        context.typing_context.resolve_function_type(function, argument_types, {})
        given = [builder.extract_value(packed_args, k) for k in range(len(args))]
        converted = [
            context.cast(builder, value, given_type, wanted_type)
            for value, given_type, wanted_type in zip(given, args, signature.args[1:], strict=True)
        ]
        return context.get_function(function, signature)(builder, [index, *converted])

    return signature.return_type, emit_call
