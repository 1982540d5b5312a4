"""Binds kernels to their arguments, and starts them.

`kernel[blocks, threads](...)` spends 45 us on the host typing and wrapping its arguments, which is
more than most of our kernels take. So numba-cuda only compiles them, and we call the driver.
"""

import ctypes
import struct
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..foreign import Memory
from .calls import Call, Loop
from .captures import refuse_during_capture
from .compiling import loaded
from .gpus import Gpu, require_current
from .graphs import Graphs
from .memory import DeviceArray, view
from .streams import in_turn_with


@dataclass(frozen=True, slots=True)
class Start:
    """Work that is ready to start on `gpu`, with the memory that it uses."""

    gpu: Gpu
    work: tuple[Any, ...]
    memories: tuple[Memory, ...]
    borrowed: tuple[Any, ...]
    """The other libraries' arrays among them, as `Producer`s."""

    def __call__(self) -> None:
        if require_current(self.gpu.number, "this work's memory") is not self.gpu:
            raise RuntimeError("this work was prepared before its GPU was reset")
        if self.borrowed:
            with in_turn_with({stream for producer in self.borrowed for stream in producer.streams_now()}):
                self._launch()
        else:
            refuse_during_capture()
            self._launch()

    @staticmethod
    def graph_of(starts: Sequence["Start"]) -> "Start":
        return joined(starts, graph=True)

    def _launch(self) -> None:
        for part in self.work:
            part.launch()


def joined(starts: Sequence[Start], graph: bool = False) -> Start:
    """As one, so that other libraries' streams wait even for a last launch that has none of their arrays."""
    for start in starts:
        gpu = require_current(start.gpu.number, "part of this work")
    calls = tuple(call for start in starts for call in start.work)
    memories = tuple({memory: None for start in starts for memory in start.memories})
    return Start(gpu, (Graphs(calls, gpu),) if graph else calls, memories, _producers(memories))


def repeated(start: Start, times: int) -> Start:
    """Return work that does `start` so many times in a row."""
    return replace(start, work=(Loop(start.work, times),))


def _producers(memories: Sequence[Memory]) -> tuple[Any, ...]:
    return tuple({id(m.producer.array): m.producer for m in memories if m.producer}.values())


def _flatten(args: tuple[Any, ...], words: list[Any], kinds: list[Any], memories: list[Memory]) -> None:
    """Append the parameters that Numba's kernels take for `args`, and what decides their types."""
    for value in args:
        if isinstance(value, tuple):
            kinds.append((type(value), len(value)))
            _flatten(value, words, kinds, memories)
        elif hasattr(value, "__cuda_ndarray__"):
            value = value if type(value) is DeviceArray else view(value, "an array")
            memory, size = value._memory, value.dtype.itemsize
            words += 0, 0, value.size, size, memory.address, *memory.shape, *memory.strides
            is_plain = memory.strides == (size,) and not memory.read_only
            kinds.append(memory.dtype if is_plain else value._numba_type_)
            memories.append(memory)
        elif isinstance(value, np.ndarray):
            raise TypeError("a host array can't be passed to a GPU kernel; move it with to_device")
        else:
            words.append(value)
            kinds.append(type(value))


def _layout(words: list[Any]) -> struct.Struct:
    """Eight bytes for each parameter, and then a pointer to each."""
    dtypes = [np.dtype(type(word)) for word in words]
    return struct.Struct("".join(f"{d.char}{8 - d.itemsize}x" for d in dtypes) + f"{len(words)}P")


def prepared(compiled: Any, blocks: int, threads: int, args: tuple[Any, ...]) -> Start:
    """A `cuda_kernel`, compiled and bound to its arguments."""
    words: list[Any] = []
    kinds: list[Any] = [compiled]
    memories: list[Memory] = []
    _flatten(args, words, kinds, memories)
    for number in {memory.gpu for memory in memories} - {None} or [None]:
        gpu = require_current(number, "an array")
    if (key := tuple(kinds)) not in gpu.functions:
        gpu.functions[key] = loaded(compiled, args), _layout(words)
    function, layout = gpu.functions[key]
    buffer = (ctypes.c_uint64 * (2 * len(words)))()
    first, pointers = ctypes.addressof(buffer), ctypes.addressof(buffer) + 8 * len(words)
    layout.pack_into(buffer, 0, *words, *range(first, pointers, 8))
    call = Call(function, blocks, threads, pointers, buffer)
    return Start(gpu, (call,), tuple(memories), _producers(memories))
