"""The few operations that Numba lacks, as LLVM IR that is valid on both devices.

`codegen.py` explains how an intrinsic is written. Compiled code calls one without its first argument.
"""

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .codegen import (
    BIT,
    BYTE_POINTER,
    INT8,
    INT32,
    INT64,
    Builder,
    Context,
    Definition,
    Signature,
    Type,
    Typing,
    Value,
    Values,
    data_pointer,
    is_cuda,
    resolve_indexed_call,
)
from .compiling import Function

# A *row* is so many neighboring values, such as a particle's position and its inverse mass.
_ROW_WIDTH = 4
_CACHE_LINE_BYTES = 64

# The last three arguments of llvm.prefetch.
_FOR_READING = 0
_INTO_SECOND_LEVEL = 2
_DATA_CACHE = 1


def _row_pointer(context: Context, builder: Builder, array_type: Type, array: Value, offset: Value) -> Value:
    """Return a pointer to the row at `offset` in a contiguous array, or past a pointer, as one vector."""
    row_type = ir.VectorType(context.get_data_type(array_type.dtype), _ROW_WIDTH)
    first = builder.gep(data_pointer(context, builder, array_type, array), [offset], inbounds=True)
    return builder.bitcast(first, row_type.as_pointer())


def _row_alignment(context: Context) -> int:
    """Return the alignment of a row in bytes. A GPU needs 16 to load it at once; a CPU doesn't care."""
    return 16 if is_cuda(context) else 4


@intrinsic
def load_row(typing: Typing, array: Type, offset: Type) -> Definition:
    """Return `array[offset:offset + 4]` as a tuple, in one wide load. `offset` is a multiple of 4."""

    def generate(context: Context, builder: Builder, signature: Signature, args: Values) -> Value:
        array_value, offset_value = args
        pointer = _row_pointer(context, builder, array, array_value, offset_value)
        row = builder.load(pointer, align=_row_alignment(context))
        items = [builder.extract_element(row, INT32(k)) for k in range(_ROW_WIDTH)]
        return context.make_tuple(builder, signature.return_type, items)

    return types.UniTuple(array.dtype, _ROW_WIDTH)(array, types.intp), generate


@intrinsic
def store_row(typing: Typing, array: Type, offset: Type, values: Type) -> Definition:
    """Set `array[offset:offset + 4]` to a tuple, in one wide store. `offset` is a multiple of 4."""

    def generate(context: Context, builder: Builder, signature: Signature, args: Values) -> Value:
        array_value, offset_value, items = args
        pointer = _row_pointer(context, builder, array, array_value, offset_value)
        row = ir.Constant(pointer.type.pointee, ir.Undefined)
        for k in range(_ROW_WIDTH):
            item = context.cast(builder, builder.extract_value(items, k), values[k], array.dtype)
            row = builder.insert_element(row, item, INT32(k))
        builder.store(row, pointer, align=_row_alignment(context))
        return context.get_dummy_value()

    return types.void(array, types.intp, values), generate


def _compare_eight_in_turn(builder: Builder, first: Value, bound: Value) -> Value:
    """Emit `eight_at_most` as eight scalar comparisons, for a GPU."""
    bits = INT64(0)
    for k in range(8):
        item = builder.load(builder.gep(first, [INT64(k)]))
        is_at_most = builder.fcmp_ordered("<=", item, bound)
        bits = builder.or_(bits, builder.select(is_at_most, INT64(1 << k), INT64(0)))
    return bits


def _compare_eight_at_once(builder: Builder, first: Value, bound: Value) -> Value:
    """Emit `eight_at_most` as one vector comparison, for a CPU."""
    bounds = ir.Constant(ir.VectorType(bound.type, 8), ir.Undefined)
    for k in range(8):
        bounds = builder.insert_element(bounds, bound, INT32(k))
    items = builder.load(builder.bitcast(first, bounds.type.as_pointer()), align=4)
    are_at_most = builder.fcmp_ordered("<=", items, bounds)
    return builder.zext(builder.bitcast(are_at_most, INT8), INT64)


@intrinsic
def eight_at_most(typing: Typing, array: Type, offset: Type, bound: Type) -> Definition:
    """Return an integer whose bit k is set if the float `array[offset + k] <= bound`, for k below 8."""

    def generate(context: Context, builder: Builder, signature: Signature, args: Values) -> Value:
        array_value, offset_value, bound_value = args
        first = builder.gep(data_pointer(context, builder, array, array_value), [offset_value], inbounds=True)
        compare = _compare_eight_in_turn if is_cuda(context) else _compare_eight_at_once
        return compare(builder, first, bound_value)

    return types.int64(array, types.intp, array.dtype), generate


@intrinsic
def like(typing: Typing, example: Type, value: Type) -> Definition:
    """Return `value` in the type of `example`. A bare 0.5 would make a float32 kernel float64."""

    def generate(context: Context, builder: Builder, signature: Signature, args: Values) -> Value:
        _, number = args
        return context.cast(builder, number, value, example)

    return example(example, value), generate


@intrinsic
def as_item_of(typing: Typing, array: Type, value: Type) -> Definition:
    """Return `value` in the type of the items of `array`, as NumPy casts it.

    From float16, numba-cuda rounds to the nearest integer, and it can't go to bool, or to or from a byte.
    So a cast between float16 and anything but a float goes through float32.
    """
    floats = [kind for kind in (value, array.dtype) if isinstance(kind, types.Float)]
    needs_detour = len(floats) == 1 and floats[0].bitwidth == 16
    intermediate = types.float32 if needs_detour else value

    def generate(context: Context, builder: Builder, signature: Signature, args: Values) -> Value:
        _, number = args
        number = context.cast(builder, number, value, intermediate)
        return context.cast(builder, number, intermediate, array.dtype)

    return array.dtype(array, value), generate


@intrinsic
def as_vectors(typing: Typing, example: Type, vectors: Type) -> Definition:
    """Return a tuple of 3-tuples of any numbers with every number in the type of `example`."""
    result = types.UniTuple(types.UniTuple(example, 3), len(vectors))

    def generate(context: Context, builder: Builder, signature: Signature, args: Values) -> Value:
        _, given = args
        return context.cast(builder, given, vectors, result)

    return result(example, vectors), generate


@intrinsic
def count_bits(typing: Typing, word: Type) -> Definition:
    """Return the number of set bits in a 64-bit word."""

    def generate(context: Context, builder: Builder, signature: Signature, args: Values) -> Value:
        return builder.ctpop(args[0])

    return types.int64(types.uint64), generate


@intrinsic
def trailing_zeros(typing: Typing, word: Type) -> Definition:
    """Return the position of the lowest set bit in a 64-bit word, or 64 if it has none."""

    def generate(context: Context, builder: Builder, signature: Signature, args: Values) -> Value:
        is_zero_undefined = BIT(0)
        return builder.cttz(args[0], is_zero_undefined)

    return types.int64(types.uint64), generate


def _atomic(operation: str) -> Function:
    """Return the intrinsic for one of the operations of LLVM's `atomicrmw`."""

    def update(typing: Typing, array: Type, index: Type, value: Type) -> Definition:
        """Combine `value` into `array[index]` atomically, and return the item's old value."""

        def generate(context: Context, builder: Builder, signature: Signature, args: Values) -> Value:
            array_value, index_value, operand = args
            item = builder.gep(data_pointer(context, builder, array, array_value), [index_value])
            return builder.atomic_rmw(operation, item, operand, "monotonic")

        return array.dtype(array, types.intp, array.dtype), generate

    update.__name__ = update.__qualname__ = f"atomic_{operation}"
    return intrinsic(update)


# Each is called as `f(array, index, value)` on contiguous signed integers, and returns the old item.
atomic_max = _atomic("max")
atomic_add = _atomic("add")


@intrinsic
def add_in_any_order(typing: Typing, total: Type, term: Type) -> Definition:
    """Return `total + term` in the type of `total`. LLVM may regroup such sums, so their loops vectorize."""

    def generate(context: Context, builder: Builder, signature: Signature, args: Values) -> Value:
        if isinstance(total, types.Float):
            return builder.fadd(*args, flags=["reassoc"])
        return builder.add(*args)

    return total(total, total), generate


@intrinsic
def prefetch(typing: Typing, array: Type, index: Type) -> Definition:
    """On the CPU, start fetching an item of a contiguous array. The index may be out of range."""

    def generate(context: Context, builder: Builder, signature: Signature, args: Values) -> Value:
        array_value, index_value = args
        function_type = ir.FunctionType(ir.VoidType(), [BYTE_POINTER, INT32, INT32, INT32])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        item = builder.gep(data_pointer(context, builder, array, array_value), [index_value])
        address = builder.bitcast(item, BYTE_POINTER)
        builder.call(function, [address, INT32(_FOR_READING), INT32(_INTO_SECOND_LEVEL), INT32(_DATA_CACHE)])
        return context.get_dummy_value()

    return types.void(array, types.intp), generate


@intrinsic
def unravel(typing: Typing, number: Type, shape: Type) -> Definition:
    """Return the index, as a tuple, of item `number` of an array of `shape`, in row-major order."""

    def generate(context: Context, builder: Builder, signature: Signature, args: Values) -> Value:
        quotient, lengths = args
        last_axis_first = []
        for axis in range(len(shape) - 1, 0, -1):
            length = builder.extract_value(lengths, axis)
            last_axis_first.append(builder.urem(quotient, length))
            quotient = builder.udiv(quotient, length)
        return context.make_tuple(builder, signature.return_type, [quotient, *reversed(last_axis_first)])

    return types.UniTuple(types.uintp, len(shape))(types.intp, shape), generate


@intrinsic
def along_row(typing: Typing, index: Type, steps: Type) -> Definition:
    """Return the tuple `index`, moved `steps` along its last axis."""
    last_axis = len(index) - 1

    def generate(context: Context, builder: Builder, signature: Signature, args: Values) -> Value:
        index_value, steps_value = args
        moved = builder.add(builder.extract_value(index_value, last_axis), steps_value)
        return builder.insert_value(index_value, moved, last_axis)

    return index(index, types.intp), generate


@intrinsic(prefer_literal=True)
def stack_array(typing: Typing, example: Type, count: Type) -> Definition | None:
    """Return a pointer to `count` uninitialized values on the stack. `count` must be known when compiling.

    They have the type of `example`, or of its items if it is an array or a pointer.
    """
    if not isinstance(count, types.IntegerLiteral):
        return None
    dtype = getattr(example, "dtype", example)

    def generate(context: Context, builder: Builder, signature: Signature, args: Values) -> Value:
        with builder.goto_entry_block():  # Or the stack would grow with each turn of a loop.
            memory = builder.alloca(context.get_data_type(dtype), count.literal_value)
        memory.align = _CACHE_LINE_BYTES
        return memory

    return types.CPointer(dtype)(example, count), generate


@intrinsic
def pointer_to(typing: Typing, items: Type, offset: Type) -> Definition:
    """Return a pointer to item `offset` of a contiguous array, or to `offset` items past another pointer."""

    def generate(context: Context, builder: Builder, signature: Signature, args: Values) -> Value:
        items_value, offset_value = args
        return builder.gep(data_pointer(context, builder, items, items_value), [offset_value], inbounds=True)

    return types.CPointer(items.dtype)(items, types.intp), generate


@intrinsic(prefer_literal=True)
def unrolled(typing: Typing, count: Type, function: Type, args: Type) -> Definition | None:
    """Return `tuple(function(k, *args) for k in range(count))`, for a `count` known when compiling."""
    if not isinstance(count, types.IntegerLiteral):
        return None
    result_type, emit_call = resolve_indexed_call(typing, function, args)

    def generate(context: Context, builder: Builder, signature: Signature, values: Values) -> Value:
        _, _, packed_args = values
        results = [emit_call(context, builder, INT64(k), packed_args) for k in range(count.literal_value)]
        return context.make_tuple(builder, signature.return_type, results)

    return types.UniTuple(result_type, count.literal_value)(count, function, args), generate
