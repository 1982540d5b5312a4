"""Where another library's array keeps its memory, and which CUDA stream that library works on."""

import math
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import dlpack
from .kinds import Array

DEFAULT_STREAM = 0
"""Stands for CUDA's default stream, which is the one that we use, whichever handle a library has for it."""
LEGACY_STREAM = 1
"""CUDA's own handle for that stream, which the array interfaces use too."""
UNKNOWN_STREAM = -1
"""Stands for the stream of a library that doesn't say which it uses."""


def is_a(source: object, module: str, *names: str) -> bool:
    """Return whether `source` is an instance of one of the named classes of `module`.

    This imports nothing: if the user has such an object, its module is loaded already.
    """
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(source, tuple(getattr(loaded, name) for name in names))


def item_shape(array: Array) -> tuple[int, ...]:
    """Return the shape of one item of a Warp array of vectors or matrices, and () for any other array.

    Our views of such an array have that shape as their last axes.
    """
    return tuple(getattr(array.dtype, "_shape_", ())) if is_a(array, "warp", "array") else ()


def on_gpu(array: Array) -> bool:
    """Return whether an array of any library is in the memory of a CUDA GPU."""
    if isinstance(array, np.ndarray):
        return False
    # Numba's own arrays are known by a flag: building their interface dictionary is slow.
    if hasattr(array, "__cuda_ndarray__"):
        return True
    if hasattr(array, "__dlpack_device__"):
        return array.__dlpack_device__()[0] in dlpack.CUDA_DEVICES
    return hasattr(array, "__cuda_array_interface__")


@dataclass(slots=True, eq=False)
class Producer:
    """Another library's GPU array, and the stream that the library was using when we took it.

    Attributes:
        stream: The stream's handle, DEFAULT_STREAM or UNKNOWN_STREAM.
        stream_owner: The object that keeps that stream alive, where its library has such a thing.
    """

    array: Array
    stream: int
    stream_owner: object = None

    def streams_now(self) -> set[int]:
        """Return the streams that work on the array must keep its order with, if it starts at this time.

        The first stream counts only if we keep it alive. Otherwise it may have been destroyed since.
        """
        streams = gpu_memory(self.array, "an array").streams()
        if self.stream_owner:
            streams.add(self.stream)
        return streams


@dataclass(slots=True, eq=False)
class Memory:
    """The place and the layout of an array's items, on either device.

    Attributes:
        address: The address of the item whose indices are all zero.
        strides: The bytes from one item to the next along each axis.
        owner: The object that keeps the memory alive.
        gpu: The number of the GPU that has the memory to itself, if one does.
        producer: The other library's GPU array that the memory came from, if it did.
    """

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype
    read_only: bool
    owner: object
    gpu: int | None = None
    producer: Producer | None = None

    def streams(self) -> set[int]:
        """Return the streams on which another library may have work on this memory."""
        return {self.producer.stream} if self.producer else set()

    def extent(self) -> tuple[int, int]:
        """Return the address of the lowest byte, and that of the byte after the highest."""
        low = self.address
        high = self.address
        for stride, length in zip(self.strides, self.shape, strict=True):
            if stride < 0:
                low += stride * (length - 1)
            else:
                high += stride * (length - 1)
        return low, high + self.dtype.itemsize

    @property
    def __array_interface__(self) -> dict[str, Any]:
        return {
            "shape": self.shape,
            "strides": self.strides,
            "typestr": self.dtype.str,
            "data": (self.address, self.read_only),
            "version": 3,
        }

    def as_numpy(self) -> np.ndarray:
        """Return a NumPy array over this memory, which keeps the memory alive."""
        # An empty array's pointer is often null, which NumPy before 2.4 takes for a scalar.
        if 0 in self.shape:
            return np.empty(self.shape, self.dtype)
        return np.asarray(self)


def packed_strides(shape: tuple[int, ...], itemsize: int) -> tuple[int, ...]:
    """Return the strides, in bytes, of a contiguous array in row-major order."""
    if len(shape) == 1:
        return (itemsize,)
    return tuple(itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def require_numbers(dtype: np.dtype, name: str) -> None:
    """Raise TypeError unless `dtype` is that of booleans, integers or floats."""
    if dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, not {dtype}")


def _require_plain_tensor(array: Array, name: str) -> None:
    """Refuse a PyTorch tensor that tracks gradients, or whose memory holds the negatives of its values."""
    if is_a(array, "torch", "Tensor") and (array.requires_grad or array.is_neg()):
        remedy = "detach" if array.requires_grad else "resolve_neg"
        raise TypeError(f"{name} must be a plain tensor; pass its .{remedy}()")


def _memory_from_interface(array: Array, name: str, interface: dict[str, Any], owner: object) -> Memory:
    """Check the array interface of `array`, and return its memory, which keeps `array` and `owner` alive."""
    dtype = np.dtype(interface["typestr"])
    shape = tuple(map(int, interface["shape"]))
    if interface.get("mask") is not None:
        raise TypeError(f"{name} must be a plain array, not a masked one")
    require_numbers(dtype, name)
    address, read_only = interface["data"]
    if not address and 0 not in shape:
        raise ValueError(f"{name} has shape {shape}, but no memory")
    strides = tuple(interface.get("strides") or packed_strides(shape, dtype.itemsize))
    # JAX's arrays never change, whatever their interfaces say.
    read_only = bool(read_only) or is_a(array, "jax", "Array")
    return Memory(address or 0, shape, strides, dtype, read_only, owner=(array, owner))


def _memory_from_dlpack(array: Array, name: str, **options: int) -> Memory:
    """Return the memory that `array.__dlpack__(**options)` exports."""
    interface, capsule = dlpack.export(array, name, **options)
    return _memory_from_interface(array, name, interface, owner=capsule)


def host_array(array: Array, name: str, writable: bool) -> np.ndarray:
    """Return a NumPy view of an array on the host, of any library.

    What can't be viewed, such as a list, is copied, unless it is to be written to.
    """
    _require_plain_tensor(array, name)
    if hasattr(array, "__dlpack_device__") and array.__dlpack_device__()[0] not in dlpack.HOST_DEVICES:
        raise TypeError(f"{name} is on a device other than the CPU or a CUDA GPU; move it to one of those")
    if not isinstance(array, np.generic):
        interface = getattr(array, "__array_interface__", None)
        if interface is not None and isinstance(interface.get("data"), tuple):
            return _memory_from_interface(array, name, interface, owner=interface).as_numpy()
        try:
            if hasattr(array, "__dlpack__"):
                return _memory_from_dlpack(array, name).as_numpy()
        except BufferError:  # Old producers can't export read-only memory.
            pass
    if not writable:
        return np.asarray(array)
    try:
        return np.asarray(memoryview(array))
    except TypeError:
        raise TypeError(
            f"{name} is written to, so it must be an array, not a {type(array).__name__}"
        ) from None


def gpu_memory(array: Array, name: str) -> Memory:
    """Return the memory of another library's GPU array, with the stream that the library is using."""
    _require_plain_tensor(array, name)
    if is_a(array, "jax", "Array"):
        array.block_until_ready()
    interface = getattr(array, "__cuda_array_interface__", None)
    if interface is None:
        # Naming our stream has the producer order its pending work before ours.
        memory = _memory_from_dlpack(array, name, stream=LEGACY_STREAM)
        memory.producer = Producer(array, UNKNOWN_STREAM)
        return memory
    memory = _memory_from_interface(array, name, interface, owner=None)
    stream, stream_owner = _stream_of(array, interface)
    if stream is None or stream == LEGACY_STREAM:
        stream = DEFAULT_STREAM
    memory.producer = Producer(array, int(stream), stream_owner)
    return memory


def _stream_of(array: Array, interface: dict[str, Any]) -> tuple[int | None, object]:
    """Return the stream that an array's library is using, and the object that keeps it alive, if any."""
    # PyTorch, Warp and JAX leave their streams out of the interface.
    if is_a(array, "torch", "Tensor"):
        stream = sys.modules["torch"].cuda.current_stream(array.get_device())
        return stream.cuda_stream, stream
    if is_a(array, "warp", "array"):
        return array.device.stream.cuda_stream, array.device.stream
    if is_a(array, "jax", "Array"):
        return UNKNOWN_STREAM, None
    if is_a(array, "cupy", "ndarray"):
        return interface.get("stream"), sys.modules["cupy"].cuda.get_current_stream()
    if hasattr(array, "__cuda_ndarray__"):
        return interface.get("stream"), array.stream
    return interface.get("stream"), None


def explicit_streams(streams: Iterable[int]) -> list[int]:
    """Return those of `streams` that are handles of other libraries' own streams."""
    return [stream for stream in streams if stream not in (DEFAULT_STREAM, UNKNOWN_STREAM)]


def current_streams() -> list[int]:
    """Return the streams that PyTorch and CuPy are using in this thread, without starting either.

    These two capture graphs on non-blocking streams, of which the default stream knows nothing.
    """
    streams = []
    torch = sys.modules.get("torch")
    if torch and torch.cuda.is_initialized():
        streams.append(torch.cuda.current_stream().cuda_stream)
    cupy = sys.modules.get("cupy")
    if cupy:
        streams.append(cupy.cuda.get_current_stream().ptr)
    return streams
