"""Runs a sequence of launches on CPU threads without returning to Python.

Each kernel compiles to a serial C function over a range, and one driver calls them through a
table of pointers. So the only parallel code is the driver, and the traps of Numba's threading
layers are handled once, here.
"""

import ctypes
import functools
import os
import struct
import threading
from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import prange, types
from numba.extending import intrinsic

from .compiling import compiled, inline, named
from .kernels import Kernel, Launch

_ENTRY, _ARGS, _START, _STOP, _GRAIN, _NANOSECONDS = range(6)

# The least work, in nanoseconds, that is worth a thread. Starting a parallel region takes
# 1-3 us under OpenMP and TBB, and up to 120 us under the workqueue fallback.
_SHARE = 4_000
_WORKQUEUE_SHARE = 200_000

_workqueue_in_use = threading.Lock()
_forked_from_openmp = False


def _note_fork() -> None:
    global _forked_from_openmp
    try:
        _forked_from_openmp = numba.threading_layer() == "omp"
    except ValueError:  # No threads had started, so the child may start its own.
        return


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


@intrinsic
def _call(typing_context: Any, entry: Any, args: Any, start: Any, stop: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        word, pointer = ir.IntType(64), ir.IntType(8).as_pointer()
        function_type = ir.FunctionType(ir.VoidType(), [pointer, word, word])
        function = builder.inttoptr(values[0], function_type.as_pointer())
        builder.call(function, [builder.inttoptr(values[1], pointer), values[2], values[3]])
        return context.get_dummy_value()

    return types.void(types.int64, types.int64, types.int64, types.int64), generate


@intrinsic
def _unpack(typing_context: Any, pointer: Any) -> Any:
    """`pointer[0]`, which Numba gets wrong for a tuple that holds booleans."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.unpack_value(builder, pointer.dtype, values[0])

    return pointer.dtype(pointer), generate


@compiled
def _run_serially(table: np.ndarray) -> None:
    for row in range(len(table)):
        _call(table[row, _ENTRY], table[row, _ARGS], table[row, _START], table[row, _STOP])


@functools.partial(compiled, parallel=True)
def _run_on_threads(table: np.ndarray, threads: int, share: int) -> None:
    for row in range(len(table)):
        entry, args, start, stop = (
            table[row, _ENTRY],
            table[row, _ARGS],
            table[row, _START],
            table[row, _STOP],
        )
        grain = table[row, _GRAIN]
        grains = (stop - start + grain - 1) // grain
        parts = min(threads, grains, table[row, _NANOSECONDS] // share)
        if parts < 2:
            _call(entry, args, start, stop)
        else:
            for part in prange(parts):
                first = start + grains * np.int64(part) // parts * grain
                last = start + grains * (np.int64(part) + 1) // parts * grain
                _call(entry, args, first, min(last, stop))


@functools.cache
def _entry(kernel: Kernel, argument_types: tuple[Any, ...]) -> Any:
    item = kernel.item

    def each_item(start: int, stop: int, *args: Any) -> None:
        for i in range(start, stop):
            item(i, *args)

    span = kernel.span or inline(named(f"each_{kernel.name}")(each_item))

    @named(f"cpu_{kernel.name}")
    def entry(args: Any, start: int, stop: int) -> None:
        span(start, stop, *_unpack(args))

    signature = types.void(types.CPointer(types.Tuple(argument_types)), types.int64, types.int64)
    # Kernels allocate nothing, and reference counting would keep their loops from vectorizing.
    options = {"error_model": "numpy", "fastmath": {"contract"}, "_nrt": False}
    return numba.cfunc(signature, cache=kernel.cached, **options)(entry)


def _pack(args: tuple[Any, ...]) -> Any:
    """`args` laid out in memory as Numba lays out a tuple."""
    layout, fields = "@", []
    for value in args:
        if isinstance(value, np.ndarray):
            layout += "nnnnP" + "nn" * value.ndim
            fields += [0, 0, value.size, value.itemsize, value.ctypes.data, *value.shape, *value.strides]
        else:
            layout += "q" if type(value) is int else np.asarray(value).dtype.char
            fields.append(value)
    return ctypes.create_string_buffer(struct.pack(layout + "0q", *fields))


class ThreadedProgram:
    """Launches, compiled and ready to be called any number of times."""

    def __init__(self, launches: Sequence[Launch]) -> None:
        # The table holds bare addresses; this keeps what they point to alive.
        self._packed = {launch: _pack(launch.args) for launch in dict.fromkeys(launches)}
        rows = {
            launch: (
                _entry(launch.kernel, tuple(map(numba.typeof, launch.args))).address,
                ctypes.addressof(packed),
                launch.start,
                launch.stop,
                launch.kernel.grain,
                int(launch.kernel.cost * (launch.stop - launch.start)),
            )
            for launch, packed in self._packed.items()
        }
        self._table = np.array([rows[launch] for launch in launches], np.int64).reshape(-1, 6)
        self._longest = self._table[:, _NANOSECONDS].max(initial=0)

    def __call__(self) -> None:
        if self._longest < 2 * _SHARE or _forked_from_openmp or (threads := numba.get_num_threads()) == 1:
            _run_serially(self._table)
        elif numba.threading_layer() != "workqueue":
            _run_on_threads(self._table, threads, _SHARE)
        elif _workqueue_in_use.acquire(blocking=False):  # It aborts the process on a second caller.
            try:
                _run_on_threads(self._table, threads, _WORKQUEUE_SHARE)
            finally:
                _workqueue_in_use.release()
        else:
            _run_serially(self._table)
