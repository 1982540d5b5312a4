"""What a thread keeps between calls of the primitives: scratch arrays, and the launches that it made."""

import inspect
import threading
from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..compiling import Function
from ..foreign import Memory, is_a, on_gpu
from ..kinds import Array
from ..recording import current_recording, taking_down
from .calls import Call
from .captures import refuse_during_capture
from .gpus import current_gpu, known_gpu, release_pools, require_current
from .memory import DeviceArray, array_of, empty, memory_of
from .streams import in_turn_with

_MOST_PLANS = 256


class _Kept(threading.local):
    def __init__(self) -> None:
        self.scratch: dict[Hashable, tuple[Array, Array]] = {}
        self.plans: dict[Hashable, list[Call]] = {}


_kept = _Kept()


def scratch(purpose: str, count: int, dtype: DTypeLike) -> Array:
    """Working memory, valid until this thread next asks for the same `purpose`."""
    # A recording may be replayed by any thread, so it has its own.
    held = _kept.scratch if (recording := current_recording()) is None else recording._scratch
    key, dtype, count = (current_gpu(), purpose), np.dtype(dtype), int(count)
    room, last = held.get(key, (None, None))
    if last is not None and last.size == count and last.dtype == dtype:
        return last
    if room is None or room.size < count * dtype.itemsize:
        if room is not None and held is _kept.scratch:
            _kept.plans = {}  # They have its address.
        room = empty(max(count * dtype.itemsize, 1), np.uint8)
    whole = room._memory
    array = array_of(Memory(whole.address, (count,), (dtype.itemsize,), dtype, False, whole.owner, whole.gpu))
    held[key] = room, array
    return array


def release_scratch() -> None:
    _kept.scratch, _kept.plans = {}, {}
    release_pools()


def run_planned(function: Function, args: tuple[Any, ...]) -> None:
    """Repeat the launches that `function` made for such arguments before, or else call it."""
    key: list[Any] = [function]
    borrowed: dict[int, Memory] = {}
    for place, value in enumerate(args):
        kind = type(value)
        if kind is DeviceArray and not value.stream:
            memory = value._memory
        elif value is None or kind is int or kind is bool or inspect.isfunction(value):
            key += kind, value
            continue
        elif isinstance(value, float | np.generic):
            key += kind, np.array(value).tobytes()  # 0.0 equals -0.0.
            continue
        elif on_gpu(value):
            memory = memory_of(value, _name(function, place))
            if is_a(value, "warp", "array"):  # Its items may be vectors, or matrices.
                key.append(value.dtype)
        else:
            return function(*args)
        key += memory.address, memory.shape, memory.strides, memory.dtype, memory.read_only
        if memory.producer:
            borrowed[place] = memory

    plans = _kept.plans
    streams = {stream for memory in borrowed.values() for stream in memory.streams()} if borrowed else ()
    if (calls := plans.get(planned := (known_gpu(), *key))) is None:
        for place, memory in borrowed.items():
            require_current(memory.gpu, _name(function, place))
            refuse_during_capture(memory.streams())  # Before anything is allocated or compiled.
        with taking_down() as recording:
            recording._scratch = _kept.scratch
            function(*_as_keyed(args, borrowed))
        calls = [call for start in recording._steps for call in start.work]
        if len(plans) >= _MOST_PLANS:
            plans.clear()
        plans[current_gpu(), *planned[1:]] = calls  # Into the old table, if its scratch has just moved.
    if any(streams):
        with in_turn_with(streams):
            for call in calls:
                call.launch()
    else:
        refuse_during_capture()
        for call in calls:
            call.launch()


def _as_keyed(args: tuple[Any, ...], borrowed: dict[int, Memory]) -> list[Any]:
    """A library may export other memory each time that it is asked. A Warp array says more than its view."""
    return [
        array_of(borrowed[place]) if place in borrowed and not is_a(value, "warp", "array") else value
        for place, value in enumerate(args)
    ]


def _name(function: Function, place: int) -> str:
    code = function.__code__
    return code.co_varnames[place] if place < code.co_argcount else "an array"
