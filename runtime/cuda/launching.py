"""Binds kernels to their arguments, and starts them.

`kernel[blocks, threads](...)` spends 45 us on the host typing and wrapping its arguments, which is
more than most of our kernels take. So numba-cuda only compiles them, and we call the driver.
"""

import ctypes
import struct
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..foreign import Memory, Producer
from ..kinds import GpuArray
from .api import Dispatcher, driver
from .calls import Call, Loop
from .captures import refuse_during_capture
from .compiling import load_function
from .gpus import Gpu, current_gpu, require_current
from .graphs import Graphs
from .memory import DeviceArray, memory_of_view, view
from .streams import ordered_with

# Each parameter of a kernel is packed into a slot of this size, and so is each pointer to one.
_SLOT_BYTES = 8


@dataclass(frozen=True, slots=True)
class GpuWork:
    """Work that is ready to start on `gpu`. A call starts it, and doesn't wait for it.

    Attributes:
        parts: The `Call`s and `Loop`s to launch in order, or the `Graphs` that were made of them.
        memories: The memory of all its arrays, which it keeps alive.
        producers: The other libraries' arrays among those, with whose streams it keeps its order.
    """

    gpu: Gpu
    parts: tuple[Any, ...]
    memories: tuple[Memory, ...]
    producers: tuple[Producer, ...]

    def __call__(self) -> None:
        if require_current(self.gpu.number, "this work's memory") is not self.gpu:
            raise RuntimeError("this work was prepared before its GPU was reset")
        if self.producers:
            streams = {stream for producer in self.producers for stream in producer.streams_now()}
            with ordered_with(streams):
                self._launch()
        else:
            refuse_during_capture()
            self._launch()

    @staticmethod
    def graph_of(steps: Sequence["GpuWork"]) -> "GpuWork":
        """Join steps into a graph. It is a method so that a recording can call it with no import of CUDA."""
        return joined(steps, graph=True)

    def _launch(self) -> None:
        for part in self.parts:
            part.launch()


def joined(steps: Sequence[GpuWork], graph: bool = False) -> GpuWork:
    """Return one piece of work that does all of `steps` in order, as CUDA graphs if `graph` is set.

    Other libraries' streams then wait for all of it, even for a last step that has none of their arrays.
    """
    for step in steps:
        gpu = require_current(step.gpu.number, "part of this work")
    parts = tuple(part for step in steps for part in step.parts)
    if graph:
        parts = (Graphs(parts, gpu),)
    memories = tuple(dict.fromkeys(memory for step in steps for memory in step.memories))
    return GpuWork(gpu, parts, memories, _producers_of(memories))


def repeated(work: GpuWork, times: int) -> GpuWork:
    """Return work that does `work` so many times in a row."""
    return replace(work, parts=(Loop(work.parts, times),))


def _producers_of(memories: Sequence[Memory]) -> tuple[Producer, ...]:
    """Return one producer for each array of another library that any of `memories` came from."""
    by_array = {id(memory.producer.array): memory.producer for memory in memories if memory.producer}
    return tuple(by_array.values())


class _FlatArguments:
    """A kernel's arguments as numba-cuda passes them, with every array and tuple spread out into numbers.

    Attributes:
        parameters: Those numbers.
        type_keys: Values that are equal only for arguments of the same Numba types, and are faster to find.
        memories: The memory of each array.
    """

    __slots__ = ("memories", "parameters", "type_keys")

    def __init__(self, args: tuple[Any, ...]) -> None:
        self.parameters: list[Any] = []
        self.type_keys: list[object] = []
        self.memories: list[Memory] = []
        self._add_all(args)

    def _add_all(self, args: tuple[Any, ...]) -> None:
        """Append arrays, numbers, and tuples of those."""
        for value in args:
            if isinstance(value, tuple):
                self.type_keys.append((type(value), len(value)))
                self._add_all(value)
            elif hasattr(value, "__cuda_ndarray__"):
                self._add_array(value)
            elif isinstance(value, np.ndarray):
                raise TypeError("a host array can't be passed to a GPU kernel; move it with to_device")
            else:
                self.parameters.append(value)
                self.type_keys.append(type(value))

    def _add_array(self, given: GpuArray) -> None:
        """Append a Numba device array."""
        array = given if type(given) is DeviceArray else view(given, "an array")
        memory = memory_of_view(array)
        itemsize = memory.dtype.itemsize
        # Numba's array starts with two pointers for reference counting, which kernels do without.
        self.parameters += (0, 0, array.size, itemsize, memory.address, *memory.shape, *memory.strides)
        is_plain_vector = memory.strides == (itemsize,) and not memory.read_only
        self.type_keys.append(memory.dtype if is_plain_vector else array._numba_type_)
        self.memories.append(memory)


class _LoadedKernel(NamedTuple):
    """A kernel in a GPU's context, and the layout of the buffer of its `Call`s."""

    function: driver.CUfunction
    layout: struct.Struct


def _buffer_layout(parameters: list[Any]) -> struct.Struct:
    """Return the layout of a slot for each parameter, followed by a pointer to each of those slots."""
    dtypes = [np.dtype(type(parameter)) for parameter in parameters]
    slots = "".join(f"{dtype.char}{_SLOT_BYTES - dtype.itemsize}x" for dtype in dtypes)
    return struct.Struct(f"{slots}{len(parameters)}P")


def _pack_call(kernel: _LoadedKernel, blocks: int, threads: int, parameters: list[Any]) -> Call:
    """Return a call of `kernel`, with its parameters packed into a new buffer."""
    buffer = (ctypes.c_uint64 * (2 * len(parameters)))()
    first_slot = ctypes.addressof(buffer)
    first_pointer = first_slot + _SLOT_BYTES * len(parameters)
    slot_addresses = range(first_slot, first_pointer, _SLOT_BYTES)
    kernel.layout.pack_into(buffer, 0, *parameters, *slot_addresses)
    return Call(kernel.function, blocks, threads, first_pointer, buffer)


def _gpu_for(memories: Sequence[Memory]) -> Gpu:
    """Return this thread's GPU, which must be able to reach all of `memories`."""
    gpu = None
    for number in {memory.gpu for memory in memories} - {None}:
        gpu = require_current(number, "an array")
    return gpu or current_gpu()


def prepared(dispatcher: Dispatcher, blocks: int, threads: int, args: tuple[Any, ...]) -> GpuWork:
    """Return a launch of a `cuda_kernel` on `args`, which is compiled and loaded here if need be."""
    flat = _FlatArguments(args)
    gpu = _gpu_for(flat.memories)
    key = (dispatcher, *flat.type_keys)
    kernel = gpu.loaded_kernels.get(key)
    if kernel is None:
        kernel = _LoadedKernel(load_function(dispatcher, args), _buffer_layout(flat.parameters))
        gpu.loaded_kernels[key] = kernel
    call = _pack_call(kernel, blocks, threads, flat.parameters)
    return GpuWork(gpu, (call,), tuple(flat.memories), _producers_of(flat.memories))
