"""Arguments packed into bytes for the CPU's kernels, and compiled code's access to bare addresses.

`codegen.py` explains how an intrinsic is written.
"""

import ctypes
import struct
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from .codegen import BYTE_POINTER, INT64, Builder, Context, Definition, Signature, Type, Typing, Value, Values
from .compiling import compiled
from .kinds import i64

WORD_BYTES = 8


def pack_arguments(args: tuple[Any, ...]) -> ctypes.Array[ctypes.c_char]:
    """Return a tuple of arrays, numbers and tuples as the bytes in which Numba lays it out.

    The bytes hold the arrays' bare addresses, and keep none of them alive.
    """
    fields: list[Any] = []
    layout = _append_fields(args, fields)
    return ctypes.create_string_buffer(struct.pack(layout, *fields))


def _append_fields(args: tuple[Any, ...], fields: list[Any]) -> str:
    """Append the values of a tuple's fields to `fields`, and return their format for `struct`."""
    layout = ""
    for value in args:
        if isinstance(value, np.ndarray):
            # Numba's array starts with two pointers for reference counting, which kernels do without.
            fields += [0, 0, value.size, value.itemsize, value.ctypes.data, *value.shape, *value.strides]
            layout += "nnnnP" + "nn" * value.ndim
        elif isinstance(value, tuple):
            layout += _append_fields(value, fields)
        else:
            fields.append(value)
            layout += "q" if type(value) is int else np.asarray(value).dtype.char
    # A tuple starts and ends aligned as its widest field is. In `struct`, a count of 0 only pads.
    codes = set(layout) - {"0"}
    padding = "0" + max(codes, key=struct.calcsize, default="b")
    return padding + layout + padding


@intrinsic
def unpack_arguments(typing: Typing, pointer: Type) -> Definition:
    """Return the tuple at `pointer`. Numba gets `pointer[0]` wrong for a tuple that holds booleans."""

    def generate(context: Context, builder: Builder, signature: Signature, args: Values) -> Value:
        return context.unpack_value(builder, pointer.dtype, args[0])

    return pointer.dtype(pointer), generate


@intrinsic
def call_entry(typing: Typing, entry: Type, packed_args: Type, start: Type, stop: Type) -> Definition:
    """Call the C function `int64 entry(void *packed_args, int64 start, int64 stop)`, given two addresses."""

    def generate(context: Context, builder: Builder, signature: Signature, args: Values) -> Value:
        entry_address, args_address, start_value, stop_value = args
        function_type = ir.FunctionType(INT64, [BYTE_POINTER, INT64, INT64])
        function = builder.inttoptr(entry_address, function_type.as_pointer())
        return builder.call(function, [builder.inttoptr(args_address, BYTE_POINTER), start_value, stop_value])

    return types.int64(types.int64, types.int64, types.int64, types.int64), generate


@intrinsic
def load_word(typing: Typing, address: Type) -> Definition:
    """Return the int64 at `address`."""

    def generate(context: Context, builder: Builder, signature: Signature, args: Values) -> Value:
        return builder.load(builder.inttoptr(args[0], INT64.as_pointer()))

    return types.int64(types.int64), generate


@intrinsic
def store_word(typing: Typing, address: Type, word: Type) -> Definition:
    """Set the int64 at `address` to `word`."""

    def generate(context: Context, builder: Builder, signature: Signature, args: Values) -> Value:
        address_value, word_value = args
        builder.store(word_value, builder.inttoptr(address_value, INT64.as_pointer()))
        return context.get_dummy_value()

    return types.void(types.int64, types.int64), generate


@compiled
def redirect_arguments(slots: np.ndarray, first: np.ndarray, second: np.ndarray) -> bool:
    """Point packed arguments at two contiguous arrays of one size. Return False if the two overlap.

    Each row of `slots` has the address of a word in packed arguments, and then which array's address is to be
    stored in that word: 0 for `first`, and 1 for `second`.
    """
    addresses = (i64(first.ctypes.data), i64(second.ctypes.data))
    for row in range(len(slots)):
        slot = slots[row, 0]
        which = slots[row, 1]
        store_word(slot, addresses[which])
    return abs(addresses[0] - addresses[1]) >= first.size * first.itemsize
