"""Gather and scatter for SIMD on the CPU.

A loop that reads and writes particles through indices does not vectorize. So a block of LANES
items is first copied to the stack, one component after another; the loop over that vectorizes,
and the result is copied back. The copies transpose eight rows at a time in registers.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .intrinsics import indexed_call

LANES = 32
ROW_LANES = 4 * LANES

_INT32, _INT64 = ir.IntType(32), ir.IntType(64)


@intrinsic
def each_lane(typing_context: Any, function: Any, args: Any) -> Any:
    """`for lane in range(LANES): function(lane, *args)`, with two vectors in flight at a time.

    A constraint is one long chain of dependent operations, and LLVM doesn't interleave a large
    loop unless it is asked to.
    """
    _, call = indexed_call(typing_context, function, args)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        before, body, after = builder.block, builder.append_basic_block(), builder.append_basic_block()
        builder.branch(body)
        builder.position_at_end(body)
        lane = builder.phi(_INT64)
        call(context, builder, lane, values[1])
        following = builder.add(lane, _INT64(1))
        lane.add_incoming(_INT64(0), before)
        lane.add_incoming(following, builder.block)
        latch = builder.cbranch(builder.icmp_signed("<", following, _INT64(LANES)), body, after)
        # A loop's metadata must start with a reference to itself.
        hints = builder.module.add_metadata([body.name])
        hints.operands = hints, builder.module.add_metadata(["llvm.loop.interleave.count", _INT32(2)])
        latch.set_metadata("llvm.loop", hints)
        builder.position_at_end(after)
        return context.get_dummy_value()

    return types.void(function, args), generate


def _with_float_mode(builder: Any, change: Any) -> Any:
    """Returns the mode before. Only x86 is slow on subnormals, so others are left alone."""
    if not builder.module.triple.startswith("x86_64"):
        return _INT32(0)
    slot, kind = cgutils.alloca_once(builder, _INT32), ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t])
    read, write = (
        cgutils.get_or_insert_function(builder.module, kind, f"llvm.x86.sse.{way}mxcsr")
        for way in ("st", "ld")
    )
    builder.call(read, [address := builder.bitcast(slot, cgutils.voidptr_t)])
    builder.store(change(before := builder.load(slot)), slot)
    builder.call(write, [address])
    return before


@intrinsic
def flush_subnormals(typing_context: Any) -> Any:
    """This thread takes them as zero until `restore_subnormals` gets the result.

    A disturbance fades to nothing as it spreads through a mesh, and its front would be many times slower.
    """
    return types.int32(), lambda _, builder, *__: _with_float_mode(
        builder, lambda mode: builder.or_(mode, _INT32(0x8040))
    )


@intrinsic
def restore_subnormals(typing_context: Any, mode: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        _with_float_mode(builder, lambda _: values[0])
        return context.get_dummy_value()

    return types.void(types.int32), generate


def _shuffle(builder: Any, first: Any, second: Any, picks: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INT32, len(picks)), picks))


def _transpose_halves(builder: Any, vectors: list[Any]) -> list[Any]:
    """Transpose the two 4 x 4 blocks that four vectors of eight make."""

    def mix(first: Any, second: Any, picks: list[int]) -> Any:
        return _shuffle(builder, first, second, picks + [pick + 4 for pick in picks])

    low = [mix(vectors[k], vectors[k + 1], [0, 8, 1, 9]) for k in (0, 2)]
    high = [mix(vectors[k], vectors[k + 1], [2, 10, 3, 11]) for k in (0, 2)]
    return [mix(pair[0], pair[1], picks) for pair in (low, high) for picks in ([0, 1, 8, 9], [2, 3, 10, 11])]


class _Eight:
    """Generates code for eight lanes. Their rows are held two to a vector, as the transposes take them."""

    def __init__(self, builder: Any, lane: Any, indices: Any) -> None:
        self._builder, self._lane = builder, lane
        self._offsets = [builder.zext(builder.load(self._at(indices, 1, k)), _INT64) for k in range(8)]

    def _at(self, data: Any, stride: int, offset: int, width: int = 0) -> Any:
        at = self._builder.add(self._builder.mul(self._lane, _INT64(stride)), _INT64(offset))
        return self._as_vector(self._builder.gep(data, [at]), width)

    def _as_vector(self, pointer: Any, width: int) -> Any:
        kind = ir.VectorType(pointer.type.pointee, width).as_pointer() if width else pointer.type
        return self._builder.bitcast(pointer, kind)

    def _rows(self, data: Any) -> list[Any]:
        return [self._as_vector(self._builder.gep(data, [offset]), 4) for offset in self._offsets]

    def read_rows(self, data: Any) -> list[Any]:
        loaded = [self._builder.load(pointer, align=4) for pointer in self._rows(data)]
        return [_shuffle(self._builder, loaded[k], loaded[k + 4], list(range(8))) for k in range(4)]

    def write_rows(self, data: Any, pairs: list[Any]) -> None:
        for k, pointer in enumerate(self._rows(data)):
            half = list(range(k // 4 * 4, k // 4 * 4 + 4))
            self._builder.store(_shuffle(self._builder, pairs[k % 4], pairs[k % 4], half), pointer, align=4)

    def read_held(self, held: Any) -> list[Any]:
        return [self._builder.load(self._at(held, 4, 8 * k, 8), align=32) for k in range(4)]

    def write_held(self, held: Any, pairs: list[Any]) -> None:
        for k, pair in enumerate(pairs):
            self._builder.store(pair, self._at(held, 4, 8 * k, 8), align=32)

    def read_lanes(self, lanes: Any) -> list[Any]:
        """With a fourth component of zero."""
        vectors = [self._builder.load(self._at(lanes, 1, k * LANES, 8), align=32) for k in range(3)]
        return _transpose_halves(self._builder, [*vectors, ir.Constant(vectors[0].type, None)])

    def write_lanes(self, lanes: Any, pairs: list[Any]) -> None:
        for k, vector in enumerate(_transpose_halves(self._builder, pairs)):
            self._builder.store(vector, self._at(lanes, 1, k * LANES, 8), align=32)


def _eight_at_a_time(move: Any, *pointers: Any) -> Any:
    """`move(builder, eight, *the pointers but the last)`, whose last points to LANES offsets of rows."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        with cgutils.for_range_slice(builder, _INT64(0), _INT64(LANES), _INT64(8)) as (lane, _):
            move(builder, _Eight(builder, lane, args[-1]), *args[:-1])
        return context.get_dummy_value()

    return types.void(*pointers), generate


# All arguments are pointers. `anchors` and `held` are stack arrays of ROW_LANES, in a layout of their own.


@intrinsic
def gather(typing_context: Any, lanes: Any, rows: Any, indices: Any) -> Any:
    """`lanes[c * LANES + l] = rows[indices[l] + c]`, for each lane l and c < 4."""

    def move(builder: Any, eight: _Eight, lanes: Any, rows: Any) -> None:
        eight.write_lanes(lanes, eight.read_rows(rows))

    return _eight_at_a_time(move, lanes, rows, indices)


@intrinsic
def gather_held(typing_context: Any, lanes: Any, held: Any, rows: Any, indices: Any) -> Any:
    """`gather`, which also holds the rows for `scatter_added`."""

    def move(builder: Any, eight: _Eight, lanes: Any, held: Any, rows: Any) -> None:
        eight.write_held(held, pairs := eight.read_rows(rows))
        eight.write_lanes(lanes, pairs)

    return _eight_at_a_time(move, lanes, held, rows, indices)


def _gathering_sums(sets_anchors: bool) -> Any:
    def move(builder: Any, eight: _Eight, lanes: Any, anchors: Any, held: Any, high: Any, low: Any) -> None:
        highs, lows = eight.read_rows(high), eight.read_rows(low)
        if sets_anchors:
            zero = ir.Constant(highs[0].type, None)
            origins = [_shuffle(builder, pair, zero, [0, 1, 2, 11, 4, 5, 6, 15]) for pair in highs]
            eight.write_held(anchors, origins)
        else:
            origins = eight.read_held(anchors)
        eight.write_held(held, lows)
        terms = zip(highs, origins, lows, strict=True)
        eight.write_lanes(lanes, [builder.fadd(builder.fsub(a, origin), b) for a, origin, b in terms])

    def typed(typing_context: Any, lanes: Any, anchors: Any, held: Any, high: Any, low: Any, at: Any) -> Any:
        return _eight_at_a_time(move, lanes, anchors, held, high, low, at)

    typed.__name__ = typed.__qualname__ = "gather_anchors" if sets_anchors else "gather_from_anchors"
    return intrinsic(typed)


# `f(lanes, anchors, held, high, low, indices)` gathers `(high - anchors) + low`, and holds the rows of `low`.
# The first makes the rows of `high`, but for their fourth numbers, the anchors.
gather_anchors, gather_from_anchors = _gathering_sums(True), _gathering_sums(False)


@intrinsic
def scatter_added(typing_context: Any, lanes: Any, held: Any, low: Any, indices: Any) -> Any:
    """Store the rows that are `held`, plus three components of `lanes`. A repeated lane does no harm."""

    def move(builder: Any, eight: _Eight, lanes: Any, held: Any, low: Any) -> None:
        eight.write_rows(low, list(map(builder.fadd, eight.read_held(held), eight.read_lanes(lanes))))

    return _eight_at_a_time(move, lanes, held, low, indices)
