"""Runs a sequence of launches on CPU threads without returning to Python.

Each kernel compiles to a serial C function over a range, and one driver calls them through a
table of pointers. So the only parallel code is the driver, and the traps of Numba's threading
layers are handled once, here.
"""

import ctypes
import functools
import struct
import threading
import time
from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import prange, types
from numba.core.ccallback import CFunc
from numba.extending import intrinsic

from .compiling import compiled, inline, named, with_cache
from .forks import may_start_threads
from .kernels import Kernel, Launch, Repeat

# The columns of a table, which has a row for each launch.
_ENTRY, _ARGS, _START, _STOP, _GRAIN, _NANOSECONDS, _LIMIT, _OTHER_LIMIT, _FAILED = range(9)
# The last row of a `Repeat` has the number of its first row, and how many times its rows run. Others have 0.
_FIRST_ROW, _TURNS, _COLUMNS = range(9, 12)

# The least work, in nanoseconds, that is worth a thread. Starting a parallel region takes
# 1-3 us under OpenMP and TBB, and up to 120 us under the workqueue fallback.
_SHARE = 4_000
_WORKQUEUE_SHARE = 200_000

_workqueue_in_use = threading.Lock()


@intrinsic
def _call(typing_context: Any, entry: Any, args: Any, start: Any, stop: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        word, pointer = ir.IntType(64), ir.IntType(8).as_pointer()
        function_type = ir.FunctionType(word, [pointer, word, word])
        function = builder.inttoptr(values[0], function_type.as_pointer())
        return builder.call(function, [builder.inttoptr(values[1], pointer), values[2], values[3]])

    return types.int64(types.int64, types.int64, types.int64, types.int64), generate


@intrinsic
def _unpack(typing_context: Any, pointer: Any) -> Any:
    """`pointer[0]`, which Numba gets wrong for a tuple that holds booleans."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.unpack_value(builder, pointer.dtype, values[0])

    return pointer.dtype(pointer), generate


@intrinsic
def _load(typing_context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(builder.inttoptr(values[0], ir.IntType(64).as_pointer()))

    return types.int64(types.int64), generate


@inline
def _stop_of(table: np.ndarray, row: int) -> int:
    if not table[row, _LIMIT]:
        return table[row, _STOP]
    return min(table[row, _STOP], min(_load(table[row, _LIMIT]), _load(table[row, _OTHER_LIMIT])))


@inline
def _following(table: np.ndarray, row: int, turn: int) -> tuple[int, int]:
    """Return the row that runs after this one, and the turn that its `Repeat` is then in."""
    if not table[row, _TURNS]:
        return row + 1, turn
    if turn + 1 < table[row, _TURNS]:
        return table[row, _FIRST_ROW], turn + 1
    return row + 1, 0


@compiled
def _run_serially(table: np.ndarray) -> bool:
    """Returns whether every kernel ended without an exception."""
    row = turn = 0
    while row < len(table):
        start, stop = table[row, _START], _stop_of(table, row)
        if start < stop and _call(table[row, _ENTRY], table[row, _ARGS], start, stop):
            return False
        row, turn = _following(table, row, turn)
    return True


@functools.partial(compiled, parallel=True)
def _run_on_threads(table: np.ndarray, threads: int, share: int) -> bool:
    next_row = turn = 0
    while next_row < len(table):
        row = next_row
        next_row, turn = _following(table, row, turn)
        entry, args, grain = table[row, _ENTRY], table[row, _ARGS], table[row, _GRAIN]
        start, stop = table[row, _START], _stop_of(table, row)
        if stop <= start:
            continue
        grains, work = (stop - start + grain - 1) // grain, table[row, _NANOSECONDS]
        if table[row, _LIMIT]:
            work = np.int64(work * ((stop - start) / (table[row, _STOP] - start)))
        parts = min(threads, grains, work // share)
        if parts < 2:
            table[row, _FAILED] = _call(entry, args, start, stop)
        else:
            table[row, _FAILED] = 0
            for part in prange(parts):
                first = start + grains * np.int64(part) // parts * grain
                last = start + grains * (np.int64(part) + 1) // parts * grain
                if _call(entry, args, first, min(last, stop)):
                    table[row, _FAILED] = 1
        if table[row, _FAILED]:
            return False
    return True


@intrinsic
def _store(typing_context: Any, address: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[1], builder.inttoptr(values[0], ir.IntType(64).as_pointer()))
        return context.get_dummy_value()

    return types.void(types.int64, types.int64), generate


@compiled
def point_at(words: np.ndarray, first: np.ndarray, second: np.ndarray) -> bool:
    """Store an array's address at each of `words[:, 0]`: `second`'s where `words[:, 1]` is set.

    Returns False if the two, which are contiguous and of one size, overlap.
    """
    addresses: Any = np.int64(first.ctypes.data), np.int64(second.ctypes.data)
    for row in range(len(words)):
        _store(words[row, 0], addresses[words[row, 1]])
    return abs(addresses[0] - addresses[1]) >= first.size * first.itemsize


@functools.cache
def _entry(kernel: Kernel, argument_types: tuple[Any, ...]) -> Any:
    item: Any = kernel.item

    def each_item(start: int, stop: int, *args: Any) -> None:
        for i in range(start, stop):
            item(i, *args)

    name = kernel.name
    span = kernel.span or inline(named(f"each_{name}")(each_item))

    def trusted(args: Any, start: int, stop: int) -> int:
        span(start, stop, *_unpack(args))
        return 0

    called = inline(trusted)

    def guarded(args: Any, start: int, stop: int) -> int:
        try:
            called(args, start, stop)
        except Exception:  # A C function would print it and carry on.
            return 1
        return 0

    entry = named(f"cpu_{name}")(trusted if kernel.cached else guarded)
    parameters = types.CPointer(types.Tuple(argument_types)), types.int64, types.int64
    # Kernels allocate nothing, and reference counting would keep their loops from vectorizing.
    # A fused multiply-add would make a user's x * x - y * y negative for x == y.
    options = {"error_model": "numpy", "fastmath": {"contract"} if kernel.cached else False, "_nrt": False}
    function = CFunc(entry, (parameters, types.int64), {}, options)
    (with_cache(function, entry, options) if kernel.cached else function).compile()
    return function


def _layout(args: tuple[Any, ...], fields: list[Any]) -> str:
    """The `struct` format in which Numba lays out a tuple. Its values are added to `fields`."""
    layout = ""
    for value in args:
        if isinstance(value, np.ndarray):
            layout += "nnnnP" + "nn" * value.ndim
            fields += [0, 0, value.size, value.itemsize, value.ctypes.data, *value.shape, *value.strides]
        elif isinstance(value, tuple):
            layout += _layout(value, fields)
        else:
            layout += "q" if type(value) is int else np.asarray(value).dtype.char
            fields.append(value)
    aligned = "0" + max(set(layout) - {"0"} or "b", key=struct.calcsize)  # As its widest field is.
    return aligned + layout + aligned


def _pack(args: tuple[Any, ...]) -> Any:
    fields: list[Any] = []
    return ctypes.create_string_buffer(struct.pack(_layout(args, fields), *fields))


class Table:
    """Launches, as rows for the driver. A call runs them."""

    def __init__(self, stretches: Sequence[Repeat]) -> None:
        # The table holds bare addresses; these keep what they point to alive.
        self._stretches = stretches
        self._packed: dict[Any, Any] = {}
        launches = [launch for stretch in stretches for launch in stretch.launches]
        rows = {launch: self._row_of(launch) for launch in dict.fromkeys(launches)}
        self._table = np.array([rows[launch] for launch in launches], np.int64).reshape(-1, _COLUMNS)
        self._serial_seconds = 0.0  # A guess, until it is measured.
        first = 0
        for stretch in stretches:
            stop = first + len(stretch.launches)
            self._table[stop - 1, _FIRST_ROW] = first
            self._table[stop - 1, _TURNS] = stretch.times
            self._serial_seconds += 1e-9 * stretch.times * int(self._table[first:stop, _NANOSECONDS].sum())
            first = stop
        self._longest = self._table[:, _NANOSECONDS].max(initial=0)
        self._serial_until, self._threaded_seconds, self._has_run = 0.0, 0.0, False
        self._is_steady = not self._table[:, _LIMIT].any()  # Or a slow run may only have had more to do.

    def _row_of(self, launch: Launch) -> list[int]:
        kernel, key = launch.kernel, launch.identity()
        if key not in self._packed:
            self._packed[key] = _entry(kernel, tuple(map(numba.typeof, launch.args))), _pack(launch.args)
        entry, packed = self._packed[key]
        row = [0] * _COLUMNS
        row[_ENTRY] = entry.address
        row[_ARGS] = ctypes.addressof(packed)
        row[_START], row[_STOP] = launch.start, launch.stop
        row[_GRAIN] = kernel.grain
        row[_NANOSECONDS] = int(kernel.cost * launch.weight * (launch.stop - launch.start))
        if limit := launch.limit:
            row[_LIMIT] = limit.counts.ctypes.data + 8 * limit.first
            row[_OTHER_LIMIT] = limit.counts.ctypes.data + 8 * limit.second
        return row

    def words_for(self, array: np.ndarray) -> list[int]:
        """The addresses at which the launches' arguments hold the address of `array`."""
        return [
            ctypes.addressof(packed) + 8 * int(word)
            for _, packed in self._packed.values()
            for word in np.flatnonzero(np.frombuffer(packed, np.int64, len(packed) // 8) == array.ctypes.data)
        ]

    def _run(self) -> bool:
        if self._longest < 2 * _SHARE or not may_start_threads() or (threads := numba.get_num_threads()) == 1:
            return _run_serially(self._table)
        # On a busy machine, each barrier waits for a thread that isn't running, and threads are many
        # times slower than none. The result is the same either way, so go serial for a while.
        serial = (start := time.perf_counter()) < self._serial_until
        done = _run_serially(self._table) if serial else self._run_threaded(threads)
        seconds = time.perf_counter() - start
        if serial:
            self._serial_seconds = seconds
            if 1.5 * seconds > self._threaded_seconds:  # A false alarm.
                self._serial_until = 0.0
        elif seconds > 2 * self._serial_seconds + 0.005 and self._has_run and self._is_steady:
            self._serial_until, self._threaded_seconds = start + 10 * seconds, seconds
        self._has_run = True  # The first run may have compiled the driver.
        return done

    def _run_threaded(self, threads: int) -> bool:
        if numba.threading_layer() != "workqueue":
            return _run_on_threads(self._table, threads, _SHARE)
        if not _workqueue_in_use.acquire(blocking=False):  # It aborts the process on a second caller.
            return _run_serially(self._table)
        try:
            return _run_on_threads(self._table, threads, _WORKQUEUE_SHARE)
        finally:
            _workqueue_in_use.release()

    def __call__(self) -> None:
        if not self._run():
            raise RuntimeError(
                "your function raised an exception in compiled code; call it in Python to see which"
            )
