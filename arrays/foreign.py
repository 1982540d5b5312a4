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


@dataclass(frozen=True, eq=False)
class Memory:
    """An array's memory. `stream` is the CUDA stream that its library works on; 0 is the default one."""

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype
    read_only: bool
    owner: Any
    stream: int = 0

    @property
    def __array_interface__(self) -> dict[str, Any]:
        layout = {"shape": self.shape, "strides": self.strides, "typestr": self.dtype.str}
        return {**layout, "data": (self.address, self.read_only), "version": 3}

    def as_numpy(self) -> np.ndarray:
        # An empty array's pointer is often null, which NumPy before 2.4 takes for a scalar.
        return np.empty(self.shape, self.dtype) if 0 in self.shape else np.asarray(self)


def packed_strides(shape: tuple[int, ...], itemsize: int) -> tuple[int, ...]:
    return tuple(itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def _described(array: Any, name: str, interface: dict[str, Any], owner: Any, stream: int = 0) -> Memory:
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
    return Memory(address or 0, shape, strides, dtype, read_only, (array, owner), stream)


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


def gpu_memory(array: Any, name: str) -> Memory:
    _require_plain_tensor(array, name)
    if is_a(array, "jax", "Array"):
        array.block_until_ready()
    if (interface := getattr(array, "__cuda_array_interface__", None)) is None:
        # Naming the default stream has the producer order its pending work before ours.
        return _described(array, name, *dlpack.exported(array, name, stream=1), UNKNOWN_STREAM)
    # These three leave their streams out of the interface.
    if is_a(array, "torch", "Tensor"):
        stream = sys.modules["torch"].cuda.current_stream(array.device).cuda_stream
    elif is_a(array, "warp", "array"):
        stream = array.device.stream.cuda_stream
    else:
        stream = UNKNOWN_STREAM if is_a(array, "jax", "Array") else interface.get("stream")
    return _described(array, name, interface, None, 0 if stream in (None, 1) else int(stream))
