"""What a thread keeps between calls of the primitives: scratch arrays, and the launches that it made.

A *plan* is the list of packed calls that a function under `@planned` has made for some arguments.
"""

import inspect
import threading
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ..compiling import Function
from ..foreign import Memory, is_a, on_gpu
from ..kinds import ResultArray
from ..recording import Recorder, current_recording, recording_into
from .calls import Call
from .captures import refuse_during_capture
from .gpus import current_gpu, known_gpu, release_pools, require_current
from .memory import DeviceArray, array_of, empty, memory_of, memory_of_view
from .streams import ordered_with

# A thread that has this many plans forgets them all before it makes another.
_MAX_PLANS = 256


class _Scratch(NamedTuple):
    """The bytes that are kept for one purpose, and the vector over them that was last asked for."""

    buffer: DeviceArray
    vector: DeviceArray


class _ThreadState(threading.local):
    """A thread's scratch, by its GPU and its purpose, and its plans, by their GPU and their arguments."""

    def __init__(self) -> None:
        self.scratch: dict[Hashable, _Scratch] = {}
        self.plans: dict[Hashable, list[Call]] = {}


_thread = _ThreadState()


def scratch(purpose: str, count: int, dtype: DTypeLike) -> ResultArray:
    """Return a vector of working memory, valid until this thread next asks for the same `purpose`."""
    recorder = current_recording()
    store = _thread.scratch if recorder is None else recorder.scratch
    key = (current_gpu(), purpose)
    dtype = np.dtype(dtype)
    count = int(count)
    kept = store.get(key)
    if kept is not None and kept.vector.size == count and kept.vector.dtype == dtype:
        return kept.vector

    nbytes = count * dtype.itemsize
    if kept is not None and kept.buffer.size >= nbytes:
        buffer = kept.buffer
    else:
        if kept is not None and store is _thread.scratch:
            _thread.plans = {}  # They have the address of the buffer that is too small.
        buffer = empty(max(nbytes, 1), np.uint8)
    whole = memory_of_view(buffer)
    layout = ((count,), (dtype.itemsize,), dtype)
    vector = array_of(Memory(whole.address, *layout, read_only=False, owner=whole.owner, gpu=whole.gpu))
    store[key] = _Scratch(buffer, vector)
    return vector


def release_scratch() -> None:
    """Drop this thread's scratch and plans, and free the unused blocks of every GPU."""
    _thread.scratch = {}
    _thread.plans = {}
    release_pools()


def run_planned(function: Function, args: tuple[Any, ...]) -> None:
    """Repeat the launches that `function` made for such arguments before, or else call it."""
    foreign: dict[int, Memory] = {}
    key = _plan_key(function, args, foreign)
    if key is None:
        function(*args)
        return
    calls = _thread.plans.get((known_gpu(), key))
    if calls is None:
        calls = _make_plan(function, args, foreign, key)

    streams = {stream for memory in foreign.values() for stream in memory.streams()} if foreign else ()
    if any(streams):  # The default stream, which is 0, is our own.
        with ordered_with(streams):
            for call in calls:
                call.launch()
    else:
        refuse_during_capture()
        for call in calls:
            call.launch()


def _plan_key(function: Function, args: tuple[Any, ...], foreign: dict[int, Memory]) -> Hashable | None:
    """Return a key that is equal for calls that make the same launches, or None if an argument has no key.

    The memory of each array of another library is put in `foreign`, under the argument's position.
    """
    key: list[object] = [function]
    for position, value in enumerate(args):
        kind = type(value)
        if kind is DeviceArray and not value.stream:
            memory = memory_of_view(value)
        elif value is None or kind is int or kind is bool or inspect.isfunction(value):
            key += (kind, value)
            continue
        elif isinstance(value, float | np.generic):
            key += (kind, np.array(value).tobytes())  # As numbers, 0.0 and -0.0 would be equal.
            continue
        elif on_gpu(value):
            memory = memory_of(value, _parameter_name(function, position))
            if is_a(value, "warp", "array"):  # Its items may be vectors, or matrices.
                key.append(value.dtype)
        else:
            return None
        key += (memory.address, memory.shape, memory.strides, memory.dtype, memory.read_only)
        if memory.producer:
            foreign[position] = memory
    return tuple(key)


def _make_plan(
    function: Function, args: tuple[Any, ...], foreign: dict[int, Memory], key: Hashable
) -> list[Call]:
    """Record the calls that `function` makes for `args`, keep them under `key`, and return them."""
    keyed_args = list(args)
    for position, memory in foreign.items():
        require_current(memory.gpu, _parameter_name(function, position))
        refuse_during_capture(memory.streams())  # Refuse before anything is allocated or compiled.
        # A library may export other memory each time that it is asked, so the function gets the memory
        # that is in the key. But a Warp array stays, since a view would lose the shape of its items.
        if not is_a(args[position], "warp", "array"):
            keyed_args[position] = array_of(memory)

    # If the function outgrows some scratch, `scratch` replaces this table. The plan is then dropped with it,
    # as it must be, since its first calls may have the old address.
    plans = _thread.plans
    recorder = Recorder()
    recorder.scratch = _thread.scratch
    with recording_into(recorder):
        function(*keyed_args)
    calls = [call for step in recorder.steps for call in step.parts]
    if len(plans) >= _MAX_PLANS:
        plans.clear()
    plans[current_gpu(), key] = calls
    return calls


def _parameter_name(function: Function, position: int) -> str:
    """Return what error messages call the array at `position` among the arguments of `function`."""
    code = function.__code__
    return code.co_varnames[position] if position < code.co_argcount else "an array"
