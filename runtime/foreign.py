"""Where another library's array keeps its memory, and how its work is ordered."""

import math
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import dlpack

UNKNOWN_STREAM = -1


def is_a(source: Any, module: str, *names: str) -> bool:
    """`isinstance` that imports nothing: if the user has such an object, its module is loaded."""
    return sys.modules.get(module) is not None and isinstance(
        source, tuple(getattr(sys.modules[module], name) for name in names)
    )


def item_shape(array: Any) -> tuple[int, ...]:
    """The shape of one item of a Warp array of vectors or matrices. Views have it as their last axes."""
    return tuple(getattr(array.dtype, "_shape_", ())) if is_a(array, "warp", "array") else ()


def on_gpu(array: Any) -> bool:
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
    """Another library's GPU array, and the stream that it was using when we took it. 0 is the default one.

    Attributes:
        holder: What keeps that stream alive, where its library has such a thing.
    """

    array: Any
    stream: int
    holder: Any = None

    def streams_now(self) -> set[int]:
        """For work that starts later. A stream that we don't hold may have been destroyed by then."""
        return gpu_memory(self.array, "an array").streams() | ({self.stream} if self.holder else set())


@dataclass(slots=True, eq=False)
class Memory:
    """An array's memory. `gpu` is the number of the GPU that has it to itself, if one does."""

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype
    read_only: bool
    owner: Any
    gpu: int | None = None
    producer: Producer | None = None

    def streams(self) -> set[int]:
        return {self.producer.stream} if self.producer else set()

    def extent(self) -> tuple[int, int]:
        """The address of its first byte, and of the one after its last."""
        low = high = self.address
        for stride, length in zip(self.strides, self.shape, strict=True):
            low, high = low + min(stride, 0) * (length - 1), high + max(stride, 0) * (length - 1)
        return low, high + self.dtype.itemsize

    @property
    def __array_interface__(self) -> dict[str, Any]:
        layout = {"shape": self.shape, "strides": self.strides, "typestr": self.dtype.str}
        return {**layout, "data": (self.address, self.read_only), "version": 3}

    def as_numpy(self) -> np.ndarray:
        # An empty array's pointer is often null, which NumPy before 2.4 takes for a scalar.
        return np.empty(self.shape, self.dtype) if 0 in self.shape else np.asarray(self)


def packed_strides(shape: tuple[int, ...], itemsize: int) -> tuple[int, ...]:
    if len(shape) == 1:
        return (itemsize,)
    return tuple(itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def _described(array: Any, name: str, interface: dict[str, Any], owner: Any) -> Memory:
    dtype, shape = np.dtype(interface["typestr"]), tuple(map(int, interface["shape"]))
    if interface.get("mask") is not None:
        raise TypeError(f"{name} must be a plain array, not a masked one")
    require_numbers(dtype, name)
    address, read_only = interface["data"]
    if not address and 0 not in shape:
        raise ValueError(f"{name} has shape {shape}, but no memory")
    strides = tuple(interface.get("strides") or packed_strides(shape, dtype.itemsize))
    # JAX's arrays never change, whatever their interfaces say.
    read_only = bool(read_only) or is_a(array, "jax", "Array")
    return Memory(address or 0, shape, strides, dtype, read_only, (array, owner))


def require_numbers(dtype: np.dtype, name: str) -> None:
    if dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, not {dtype}")


def _require_plain_tensor(array: Any, name: str) -> None:
    if is_a(array, "torch", "Tensor") and (array.requires_grad or array.is_neg()):
        remedy = "detach" if array.requires_grad else "resolve_neg"
        raise TypeError(f"{name} must be a plain tensor; pass its .{remedy}()")


def host_array(array: Any, name: str, writable: bool) -> np.ndarray:
    """A view of anything that can be viewed, and otherwise a copy, unless it is to be written."""
    _require_plain_tensor(array, name)
    if hasattr(array, "__dlpack_device__") and array.__dlpack_device__()[0] not in dlpack.HOST_DEVICES:
        raise TypeError(f"{name} is on a device other than the CPU or a CUDA GPU; move it to one of those")
    if not isinstance(array, np.generic):
        interface = getattr(array, "__array_interface__", None)
        if interface is not None and isinstance(interface.get("data"), tuple):
            return _described(array, name, interface, interface).as_numpy()
        try:
            if hasattr(array, "__dlpack__"):
                return _described(array, name, *dlpack.exported(array, name)).as_numpy()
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


def _stream_of(array: Any, interface: dict[str, Any]) -> tuple[int | None, Any]:
    """The stream that an array's library is using, and what keeps it alive."""
    # The first three leave their streams out of the interface.
    if is_a(array, "torch", "Tensor"):
        stream = sys.modules["torch"].cuda.current_stream(array.get_device())
        return stream.cuda_stream, stream
    if is_a(array, "warp", "array"):
        return array.device.stream.cuda_stream, array.device.stream
    if is_a(array, "jax", "Array"):
        return UNKNOWN_STREAM, None
    if is_a(array, "cupy", "ndarray"):
        return interface.get("stream"), sys.modules["cupy"].cuda.get_current_stream()
    return interface.get("stream"), array.stream if hasattr(array, "__cuda_ndarray__") else None


def current_streams() -> list[int]:
    """Return the streams that PyTorch and CuPy are using in this thread, without starting either.

    These two capture graphs on non-blocking streams, of which the default stream knows nothing.
    """
    streams = []
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        streams.append(torch.cuda.current_stream().cuda_stream)
    if cupy := sys.modules.get("cupy"):
        streams.append(cupy.cuda.get_current_stream().ptr)
    return streams


def gpu_memory(array: Any, name: str) -> Memory:
    _require_plain_tensor(array, name)
    if is_a(array, "jax", "Array"):
        array.block_until_ready()
    if (interface := getattr(array, "__cuda_array_interface__", None)) is None:
        # Naming the default stream has the producer order its pending work before ours.
        memory = _described(array, name, *dlpack.exported(array, name, stream=1))
        memory.producer = Producer(array, UNKNOWN_STREAM)
    else:
        memory, (stream, holder) = _described(array, name, interface, None), _stream_of(array, interface)
        memory.producer = Producer(array, 0 if stream is None or stream == 1 else int(stream), holder)
    return memory
