"""Runs a sequence of launches on CPU threads without returning to Python.

Each kernel compiles to a serial C function over a range, its *entry*, and one *driver* calls those through a
table of pointers. So the only parallel code is the driver, and the traps of Numba's threading layers are
handled once, here.
"""

import ctypes
import functools
import threading
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import prange, types
from numba.core.ccallback import CFunc
from numba.core.compiler import Compiler

from .addresses import WORD_BYTES, call_entry, load_word, pack_arguments, unpack_arguments
from .compiling import Function, compiled, enable_cache, inline, named
from .forks import may_start_threads
from .kernels import Kernel, Launch, Repeat
from .kinds import Pointer
from .pipelines import LeanCompiler

# The columns of a table, which has a row of int64 for each launch.
_ENTRY = 0  # The address of the kernel's entry.
_ARGS = 1  # The address of its packed arguments.
_START = 2
_STOP = 3
_GRAIN = 4
_NANOSECONDS = 5  # An estimate of the launch's time on one core.
_LIMIT = 6  # The addresses of the two counts of the launch's `Limit`, or 0 if it has none.
_OTHER_LIMIT = 7
_FAILED = 8  # The threads set this if the kernel raises an exception.
_FIRST_ROW = 9  # In the last row of a `Repeat`, the number of its first row.
_TURNS = 10  # In the last row of a `Repeat`, how many times its rows run. Other rows have 0.
_NUM_COLUMNS = 11

# The least work, in nanoseconds, that is worth a thread. Starting a parallel region takes
# 1-3 us under OpenMP and TBB, and up to 120 us under the workqueue fallback.
_MIN_THREAD_WORK = 4_000
_MIN_WORKQUEUE_THREAD_WORK = 200_000

# Threads count as stalled if a run takes this factor on the serial time, and so many seconds more.
_STALL_FACTOR = 2
_STALL_SECONDS = 0.005
# Runs are then serial for this many times as long as the stalled one took.
_SERIAL_SPELL = 10
# The spell ends early unless a serial run is faster than the stalled one by this factor.
_MIN_SERIAL_GAIN = 1.5

_workqueue_in_use = threading.Lock()

compiles_backward = threading.Event()
"""A process that helps another to compile sets this, so that the two meet in the middle of a long table."""


@inline
def _limited_stop(table: np.ndarray, row: int) -> int:
    """Return where a row's launch stops, given the counts of its limit as they are at this moment."""
    if not table[row, _LIMIT]:
        return table[row, _STOP]
    limit = min(load_word(table[row, _LIMIT]), load_word(table[row, _OTHER_LIMIT]))
    return min(table[row, _STOP], limit)


@inline
def _next_row_and_turn(table: np.ndarray, row: int, turn: int) -> tuple[int, int]:
    """Return the row that runs after this one, and the turn that its `Repeat` is then in."""
    if not table[row, _TURNS]:
        return row + 1, turn
    if turn + 1 < table[row, _TURNS]:
        return table[row, _FIRST_ROW], turn + 1
    return row + 1, 0


@compiled
def _run_serially(table: np.ndarray) -> bool:
    """Run a table on this thread. Return whether every kernel ended without an exception."""
    row = 0
    turn = 0
    while row < len(table):
        start = table[row, _START]
        stop = _limited_stop(table, row)
        if start < stop:
            has_failed = call_entry(table[row, _ENTRY], table[row, _ARGS], start, stop)
            if has_failed:
                return False
        row, turn = _next_row_and_turn(table, row, turn)
    return True


@functools.partial(compiled, parallel=True)
def _run_on_threads(table: np.ndarray, num_threads: int, min_thread_work: int) -> bool:
    """Run a table, and split its long launches among threads. Return whether no kernel raised an exception.

    A thread gets a whole number of grains, and at least `min_thread_work` nanoseconds of work.
    """
    next_row = 0
    turn = 0
    while next_row < len(table):
        row = next_row
        next_row, turn = _next_row_and_turn(table, row, turn)
        entry = table[row, _ENTRY]
        args = table[row, _ARGS]
        grain = table[row, _GRAIN]
        start = table[row, _START]
        stop = _limited_stop(table, row)
        if stop <= start:
            continue

        num_grains = (stop - start + grain - 1) // grain
        nanoseconds = table[row, _NANOSECONDS]
        if table[row, _LIMIT]:
            fraction_to_do = (stop - start) / (table[row, _STOP] - start)
            nanoseconds = np.int64(nanoseconds * fraction_to_do)
        num_parts = min(num_threads, num_grains, nanoseconds // min_thread_work)

        if num_parts < 2:
            table[row, _FAILED] = call_entry(entry, args, start, stop)
        else:
            table[row, _FAILED] = 0
            for part in prange(num_parts):
                part_start = start + num_grains * np.int64(part) // num_parts * grain
                part_stop = start + num_grains * (np.int64(part) + 1) // num_parts * grain
                if call_entry(entry, args, part_start, min(part_stop, stop)):
                    table[row, _FAILED] = 1
        if table[row, _FAILED]:
            return False
    return True


def _loop_over_items(item: Any, name: str) -> Function:
    """Return the `span` of a kernel that has only an `item`."""

    @inline
    @named(f"each_{name}")
    def span(start: int, stop: int, *args: Any) -> None:
        for i in range(start, stop):
            item(i, *args)

    return span


@functools.cache
def _entry(kernel: Kernel, argument_types: tuple[types.Type, ...]) -> CFunc:
    """Compile or load a kernel as the C function `entry(packed_args, start, stop)`.

    That returns 0, or 1 if a user's function has raised an exception.
    """
    name = kernel.name
    span = kernel.span or _loop_over_items(kernel.item, name)
    is_ours = kernel.cached

    @inline
    def run_span(packed_args: Pointer, start: int, stop: int) -> int:
        span(start, stop, *unpack_arguments(packed_args))
        return 0

    def run_span_and_catch(packed_args: Pointer, start: int, stop: int) -> int:
        """Turn an exception into a result, since a C function would print it and carry on."""
        try:
            run_span(packed_args, start, stop)
        except Exception:
            return 1
        return 0

    function = named(f"cpu_{name}")(run_span if is_ours else run_span_and_catch)
    parameter_types = (types.CPointer(types.Tuple(argument_types)), types.int64, types.int64)
    options = {
        "error_model": "numpy",
        # A fused multiply-add would make a user's x * x - y * y negative for x == y.
        "fastmath": {"contract"} if is_ours else False,
        # Kernels allocate nothing, and reference counting would keep their loops from vectorizing.
        "_nrt": False,
    }
    pipeline = LeanCompiler if is_ours else Compiler
    entry = CFunc(
        function, (parameter_types, types.int64), locals={}, options=options, pipeline_class=pipeline
    )
    if kernel.cached:
        enable_cache(entry, function, options)
    entry.compile()
    return entry


class BoundKernel(NamedTuple):
    """A kernel's entry, which `_entry` keeps alive, and the arguments that it is called with."""

    entry_address: int
    packed_args: ctypes.Array[ctypes.c_char]


def bound_kernel(kernel: Kernel, args: tuple[Any, ...]) -> BoundKernel:
    """Compile a kernel for its arguments, and pack them. The caller must keep their arrays alive."""
    entry: Any = _entry(kernel, tuple(map(numba.typeof, args)))
    return BoundKernel(entry.address, pack_arguments(args))


class Table:
    """Launches, as rows for the driver. A call runs them."""

    def __init__(self, repeats: Sequence[Repeat]) -> None:
        # The rows hold bare addresses. These two keep what they point to alive.
        self._repeats = repeats
        self._bound_kernels: dict[tuple[Any, ...], BoundKernel] = {}

        launches = [launch for repeat in repeats for launch in repeat.launches]
        in_compile_order = reversed(launches) if compiles_backward.is_set() else launches
        row_of = {launch: self._make_row(launch) for launch in dict.fromkeys(in_compile_order)}
        self._rows = np.array([row_of[launch] for launch in launches], np.int64).reshape(-1, _NUM_COLUMNS)

        self._serial_seconds = 0.0  # It is an estimate, until a serial run has been timed.
        first_row = 0
        for repeat in repeats:
            rows = self._rows[first_row : first_row + len(repeat.launches)]
            rows[-1, _FIRST_ROW] = first_row
            rows[-1, _TURNS] = repeat.times
            self._serial_seconds += 1e-9 * repeat.times * int(rows[:, _NANOSECONDS].sum())
            first_row += len(rows)

        self._is_worth_threads = self._rows[:, _NANOSECONDS].max(initial=0) >= 2 * _MIN_THREAD_WORK
        self._has_fixed_work = not self._rows[:, _LIMIT].any()
        self._has_run = False
        self._stalled_seconds = 0.0  # The time of the last run whose threads stalled.
        self._serial_until = 0.0  # Runs are serial until `time.perf_counter()` reaches this.

    def _make_row(self, launch: Launch) -> list[int]:
        """Return the row for a launch, whose kernel is compiled here if need be."""
        kernel = launch.kernel
        key = launch.identity()
        if key not in self._bound_kernels:
            self._bound_kernels[key] = bound_kernel(kernel, launch.args)
        bound = self._bound_kernels[key]

        row = [0] * _NUM_COLUMNS
        row[_ENTRY] = bound.entry_address
        row[_ARGS] = ctypes.addressof(bound.packed_args)
        row[_START] = launch.start
        row[_STOP] = launch.stop
        row[_GRAIN] = kernel.grain
        row[_NANOSECONDS] = int(kernel.cost * launch.weight * (launch.stop - launch.start))
        if launch.limit:
            counts_address = np.asarray(launch.limit.counts).ctypes.data
            row[_LIMIT] = counts_address + WORD_BYTES * launch.limit.first
            row[_OTHER_LIMIT] = counts_address + WORD_BYTES * launch.limit.second
        return row

    def slots_holding(self, array: np.ndarray) -> list[int]:
        """Return the addresses of the words in the packed arguments that hold the address of `array`."""
        slots = []
        for _, packed_args in self._bound_kernels.values():
            words = np.frombuffer(packed_args.raw, np.int64, count=len(packed_args) // WORD_BYTES)
            for position in np.flatnonzero(words == array.ctypes.data):
                slots.append(ctypes.addressof(packed_args) + WORD_BYTES * int(position))
        return slots

    def __call__(self) -> None:
        num_threads = numba.get_num_threads() if self._is_worth_threads and may_start_threads() else 1
        has_succeeded = _run_serially(self._rows) if num_threads == 1 else self._run_timed(num_threads)
        if not has_succeeded:
            raise RuntimeError(
                "your function raised an exception in compiled code; call it in Python to see which"
            )

    def _run_timed(self, num_threads: int) -> bool:
        """Run on threads, unless they have stalled lately. Return whether no kernel raised an exception.

        On a busy machine, each barrier waits for a thread that isn't running, and threads are many times
        slower than none. The result is the same either way, so a stall makes runs serial for a while.
        """
        start = time.perf_counter()
        is_serial = start < self._serial_until
        has_succeeded = _run_serially(self._rows) if is_serial else self._run_threaded(num_threads)
        seconds = time.perf_counter() - start

        if is_serial:
            self._serial_seconds = seconds
            if _MIN_SERIAL_GAIN * seconds > self._stalled_seconds:  # The stall was a false alarm.
                self._serial_until = 0.0
        elif seconds > _STALL_FACTOR * self._serial_seconds + _STALL_SECONDS:
            # The first run may have compiled the driver, and one with limits may only have had more to do.
            is_stall = self._has_run and self._has_fixed_work
            if is_stall:
                self._stalled_seconds = seconds
                self._serial_until = start + _SERIAL_SPELL * seconds
        self._has_run = True
        return has_succeeded

    def _run_threaded(self, num_threads: int) -> bool:
        """Run on Numba's threading layer. Return whether no kernel raised an exception."""
        if numba.threading_layer() != "workqueue":
            return _run_on_threads(self._rows, num_threads, _MIN_THREAD_WORK)
        if not _workqueue_in_use.acquire(blocking=False):  # It aborts the process on a second caller.
            return _run_serially(self._rows)
        try:
            return _run_on_threads(self._rows, num_threads, _MIN_WORKQUEUE_THREAD_WORK)
        finally:
            _workqueue_in_use.release()
