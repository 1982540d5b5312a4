"""Gather and scatter for SIMD on the CPU.

A loop that reads and writes particles through indices does not vectorize. So a block of LANES
items is first copied to the stack, one component after another; the loop over that vectorizes,
and the result is copied back. The copies transpose eight rows at a time in registers.

All the arguments of the gathers and of the scatter are pointers:

- `rows`, `high` and `low` point to the particles' rows, of four numbers each.
- `indices` points to LANES unsigned offsets into those, one for each lane, each counted in numbers.
- `lanes` is a stack array of ROW_LANES numbers, with component c of lane l at `c * LANES + l`.
- `saved` and `anchors` are stack arrays of ROW_LANES numbers, which hold rows as they were before the
  transpose. Only the functions here know their layout.

`codegen.py` explains how an intrinsic is written.
"""

from collections.abc import Callable

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .codegen import (
    BYTE_POINTER,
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
    resolve_indexed_call,
)
from .compiling import Function

LANES = 32
_ROW_WIDTH = 4
ROW_LANES = _ROW_WIDTH * LANES

# The numbers in one vector, and the bytes that stack arrays keep such a vector aligned to.
_VECTOR_WIDTH = 8
_VECTOR_ALIGNMENT = 32
# A particle's row is aligned only as a float32 is.
_ROW_ALIGNMENT = 4

# Two bits of x86's register MXCSR, for results and for operands that are subnormal.
_FLUSH_TO_ZERO = 0x8000
_DENORMALS_ARE_ZERO = 0x0040


@intrinsic
def each_lane(typing: Typing, function: Type, args: Type) -> Definition:
    """Run `for lane in range(LANES): function(lane, *args)`, with two vectors in flight at a time.

    A constraint is one long chain of dependent operations, and LLVM doesn't interleave a large
    loop unless it is asked to.
    """
    _, emit_call = resolve_indexed_call(typing, function, args)

    def generate(context: Context, builder: Builder, signature: Signature, values: Values) -> Value:
        _, packed_args = values
        before_loop = builder.block
        body = builder.append_basic_block()
        after_loop = builder.append_basic_block()
        builder.branch(body)

        builder.position_at_end(body)
        lane = builder.phi(INT64)
        emit_call(context, builder, lane, packed_args)
        next_lane = builder.add(lane, INT64(1))
        lane.add_incoming(INT64(0), before_loop)
        lane.add_incoming(next_lane, builder.block)
        has_more = builder.icmp_signed("<", next_lane, INT64(LANES))
        latch = builder.cbranch(has_more, body, after_loop)

        # A loop's metadata must start with a reference to itself, so it is made first and filled in after.
        hints = builder.module.add_metadata([body.name])
        interleave_two = builder.module.add_metadata(["llvm.loop.interleave.count", INT32(2)])
        hints.operands = (hints, interleave_two)
        latch.set_metadata("llvm.loop", hints)

        builder.position_at_end(after_loop)
        return context.get_dummy_value()

    return types.void(function, args), generate


def _change_float_mode(builder: Builder, change: Callable[[Value], Value]) -> Value:
    """Emit code that sets the thread's floating-point mode to `change(mode)`, and return the old mode.

    Only x86 is slow on subnormals, so other processors are left alone.
    """
    if not builder.module.triple.startswith("x86_64"):
        return INT32(0)
    function_type = ir.FunctionType(ir.VoidType(), [BYTE_POINTER])
    read_mode = cgutils.get_or_insert_function(builder.module, function_type, "llvm.x86.sse.stmxcsr")
    write_mode = cgutils.get_or_insert_function(builder.module, function_type, "llvm.x86.sse.ldmxcsr")
    # Both instructions take the mode through memory.
    slot = cgutils.alloca_once(builder, INT32)
    address = builder.bitcast(slot, BYTE_POINTER)
    builder.call(read_mode, [address])
    old_mode = builder.load(slot)
    builder.store(change(old_mode), slot)
    builder.call(write_mode, [address])
    return old_mode


@intrinsic
def flush_subnormals(typing: Typing) -> Definition:
    """Make this thread take subnormal floats as zero, and return the mode for `restore_subnormals`.

    A disturbance fades to nothing as it spreads through a mesh, and its front would be many times slower.
    """

    def generate(context: Context, builder: Builder, signature: Signature, args: Values) -> Value:
        flags = INT32(_FLUSH_TO_ZERO | _DENORMALS_ARE_ZERO)
        return _change_float_mode(builder, lambda mode: builder.or_(mode, flags))

    return types.int32(), generate


@intrinsic
def restore_subnormals(typing: Typing, mode: Type) -> Definition:
    """Put back the floating-point mode that `flush_subnormals` returned."""

    def generate(context: Context, builder: Builder, signature: Signature, args: Values) -> Value:
        _change_float_mode(builder, lambda _: args[0])
        return context.get_dummy_value()

    return types.void(types.int32), generate


def _shuffle(builder: Builder, first: Value, second: Value, picks: list[int]) -> Value:
    """Return the vector of the numbers at `picks` in `first` and `second`, laid end to end."""
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(INT32, len(picks)), picks))


def _transpose_halves(builder: Builder, vectors: Values) -> list[Value]:
    """Transpose the two 4 x 4 blocks that four vectors of eight make, side by side."""

    def in_both_halves(first: Value, second: Value, picks: list[int]) -> Value:
        return _shuffle(builder, first, second, picks + [pick + _ROW_WIDTH for pick in picks])

    # The comments show the first half of each result.
    a, b, c, d = vectors
    ab_low = in_both_halves(a, b, [0, 8, 1, 9])  # a0 b0 a1 b1
    cd_low = in_both_halves(c, d, [0, 8, 1, 9])  # c0 d0 c1 d1
    ab_high = in_both_halves(a, b, [2, 10, 3, 11])  # a2 b2 a3 b3
    cd_high = in_both_halves(c, d, [2, 10, 3, 11])  # c2 d2 c3 d3
    return [
        in_both_halves(ab_low, cd_low, [0, 1, 8, 9]),  # a0 b0 c0 d0
        in_both_halves(ab_low, cd_low, [2, 3, 10, 11]),  # a1 b1 c1 d1
        in_both_halves(ab_high, cd_high, [0, 1, 8, 9]),  # a2 b2 c2 d2
        in_both_halves(ab_high, cd_high, [2, 3, 10, 11]),  # a3 b3 c3 d3
    ]


class _EightLanes:
    """Emits the loads and stores for the eight lanes from `first_lane` on.

    Their rows are passed around as four *pairs*, as the transposes take them. Pair k is one vector, with the
    row of lane k in its first half and the row of lane k + 4 in its second.
    """

    def __init__(self, builder: Builder, first_lane: Value, indices: Value) -> None:
        self._builder = builder
        self._first_lane = first_lane
        self._row_offsets = []
        for lane in range(_VECTOR_WIDTH):
            offset = builder.load(self._pointer(indices, per_lane=1, offset=lane))
            self._row_offsets.append(builder.zext(offset, INT64))

    def read_rows(self, rows: Value) -> list[Value]:
        """Load the lanes' rows from the particles, as pairs."""
        loaded = [self._builder.load(pointer, align=_ROW_ALIGNMENT) for pointer in self._row_pointers(rows)]
        both_whole = list(range(_VECTOR_WIDTH))
        return [_shuffle(self._builder, loaded[k], loaded[k + 4], both_whole) for k in range(4)]

    def write_rows(self, rows: Value, pairs: Values) -> None:
        """Store pairs as the lanes' rows of the particles."""
        for lane, pointer in enumerate(self._row_pointers(rows)):
            half, k = divmod(lane, 4)
            picks = list(range(half * _ROW_WIDTH, (half + 1) * _ROW_WIDTH))
            row = _shuffle(self._builder, pairs[k], pairs[k], picks)
            self._builder.store(row, pointer, align=_ROW_ALIGNMENT)

    def read_saved(self, saved: Value) -> list[Value]:
        """Load the pairs that `write_saved` has stored."""
        return [self._builder.load(self._pair_pointer(saved, k), align=_VECTOR_ALIGNMENT) for k in range(4)]

    def write_saved(self, saved: Value, pairs: Values) -> None:
        """Store pairs on the stack as they are."""
        for k, pair in enumerate(pairs):
            self._builder.store(pair, self._pair_pointer(saved, k), align=_VECTOR_ALIGNMENT)

    def read_lanes(self, lanes: Value) -> list[Value]:
        """Load three components from `lanes`, and return them as pairs whose fourth components are zero."""
        x, y, z = [
            self._builder.load(self._component_pointer(lanes, component), align=_VECTOR_ALIGNMENT)
            for component in range(3)
        ]
        zero = ir.Constant(x.type, None)
        return _transpose_halves(self._builder, [x, y, z, zero])

    def write_lanes(self, lanes: Value, pairs: Values) -> None:
        """Store pairs in `lanes`, one component after another."""
        for component, vector in enumerate(_transpose_halves(self._builder, pairs)):
            self._builder.store(vector, self._component_pointer(lanes, component), align=_VECTOR_ALIGNMENT)

    def _pointer(self, data: Value, per_lane: int, offset: int) -> Value:
        """Return a pointer to `data[first_lane * per_lane + offset]`."""
        start = self._builder.mul(self._first_lane, INT64(per_lane))
        return self._builder.gep(data, [self._builder.add(start, INT64(offset))])

    def _as_vector(self, pointer: Value, width: int) -> Value:
        """Return a pointer to a number as a pointer to a vector of `width` of them."""
        return self._builder.bitcast(pointer, ir.VectorType(pointer.type.pointee, width).as_pointer())

    def _row_pointers(self, rows: Value) -> list[Value]:
        """Return a pointer to each lane's row."""
        firsts = [self._builder.gep(rows, [offset]) for offset in self._row_offsets]
        return [self._as_vector(first, _ROW_WIDTH) for first in firsts]

    def _pair_pointer(self, saved: Value, k: int) -> Value:
        """Return a pointer to pair k of these lanes in a stack array."""
        return self._as_vector(self._pointer(saved, _ROW_WIDTH, k * _VECTOR_WIDTH), _VECTOR_WIDTH)

    def _component_pointer(self, lanes: Value, component: int) -> Value:
        """Return a pointer to one component of these lanes."""
        return self._as_vector(self._pointer(lanes, 1, component * LANES), _VECTOR_WIDTH)


def _eight_at_a_time(move: Callable[..., None], *arrays: Type, indices: Type) -> Definition:
    """Define an intrinsic of `(*arrays, indices)` that emits `move(builder, eight, *arrays)` in a loop."""

    def generate(context: Context, builder: Builder, signature: Signature, args: Values) -> Value:
        *pointers, indices_pointer = args
        loop = cgutils.for_range_slice(builder, INT64(0), INT64(LANES), INT64(_VECTOR_WIDTH))
        with loop as (first_lane, _):
            move(builder, _EightLanes(builder, first_lane, indices_pointer), *pointers)
        return context.get_dummy_value()

    return types.void(*arrays, indices), generate


@intrinsic
def gather(typing: Typing, lanes: Type, rows: Type, indices: Type) -> Definition:
    """Set `lanes[c * LANES + l] = rows[indices[l] + c]`, for each lane l and each component c below 4."""

    def move(builder: Builder, eight: _EightLanes, lanes: Value, rows: Value) -> None:
        eight.write_lanes(lanes, eight.read_rows(rows))

    return _eight_at_a_time(move, lanes, rows, indices=indices)


@intrinsic
def gather_and_save(typing: Typing, lanes: Type, saved: Type, rows: Type, indices: Type) -> Definition:
    """Gather rows into `lanes` as `gather` does, and also keep them in `saved` for `scatter_added`."""

    def move(builder: Builder, eight: _EightLanes, lanes: Value, saved: Value, rows: Value) -> None:
        pairs = eight.read_rows(rows)
        eight.write_saved(saved, pairs)
        eight.write_lanes(lanes, pairs)

    return _eight_at_a_time(move, lanes, saved, rows, indices=indices)


def _relative_gather(name: str, sets_anchors: bool) -> Function:
    """Return an intrinsic that gathers positions that are split in two parts, relative to anchors."""
    # These take x, y and z of both rows of a pair, and each fourth number from a vector of zeros.
    without_fourth = [0, 1, 2, 11, 4, 5, 6, 15]

    def move(
        builder: Builder,
        eight: _EightLanes,
        lanes: Value,
        anchors: Value,
        saved: Value,
        high: Value,
        low: Value,
    ) -> None:
        high_pairs = eight.read_rows(high)
        low_pairs = eight.read_rows(low)
        if sets_anchors:
            zero = ir.Constant(high_pairs[0].type, None)
            anchor_pairs = [_shuffle(builder, pair, zero, without_fourth) for pair in high_pairs]
            eight.write_saved(anchors, anchor_pairs)
        else:
            anchor_pairs = eight.read_saved(anchors)
        eight.write_saved(saved, low_pairs)
        relative = [
            builder.fadd(builder.fsub(high_pair, anchor_pair), low_pair)
            for high_pair, anchor_pair, low_pair in zip(high_pairs, anchor_pairs, low_pairs, strict=True)
        ]
        eight.write_lanes(lanes, relative)

    def define(
        typing: Typing, lanes: Type, anchors: Type, saved: Type, high: Type, low: Type, indices: Type
    ) -> Definition:
        """Gather `(high - anchors) + low` into `lanes`, and keep the rows of `low` in `saved`."""
        return _eight_at_a_time(move, lanes, anchors, saved, high, low, indices=indices)

    define.__name__ = define.__qualname__ = name
    return intrinsic(define)


# Each is called as `f(lanes, anchors, saved, high, low, indices)`. It gathers `(high - anchors) + low`, and
# keeps the rows of `low` in `saved`. `gather_anchors` first sets the anchors to the rows of `high`, with zero
# for their fourth numbers.
gather_anchors = _relative_gather("gather_anchors", sets_anchors=True)
gather_from_anchors = _relative_gather("gather_from_anchors", sets_anchors=False)


@intrinsic
def scatter_added(typing: Typing, lanes: Type, saved: Type, rows: Type, indices: Type) -> Definition:
    """Store in `rows` the rows that were `saved`, plus the first three components of `lanes`.

    Nothing is read from `rows`, so a lane that is repeated does no harm.
    """

    def move(builder: Builder, eight: _EightLanes, lanes: Value, saved: Value, rows: Value) -> None:
        old_pairs = eight.read_saved(saved)
        changes = eight.read_lanes(lanes)
        new_pairs = [builder.fadd(old, change) for old, change in zip(old_pairs, changes, strict=True)]
        eight.write_rows(rows, new_pairs)

    return _eight_at_a_time(move, lanes, saved, rows, indices=indices)
