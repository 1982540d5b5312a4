"""Where arrays live, and the explicit moves between host and GPU."""

import functools
import importlib.util
import threading
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .foreign import Memory, host_array, on_gpu, require_numbers
from .kinds import Array, Device, DeviceError
from .recording import refuse_while_recording

_MOST_KEPT = 1 << 27
_kept = threading.local()


@functools.cache
def cuda_runtime() -> ModuleType:
    """The CUDA back end, or a DeviceError that says why there is none."""
    if importlib.util.find_spec("numba_cuda") is None:
        raise DeviceError("CUDA needs numba-cuda; install colorsweep with its cuda12 or cuda13 extra")
    try:
        from .cuda import backend
    except Exception as error:  # Its packages raise their own kinds where they don't fit each other.
        raise DeviceError(f"numba-cuda is installed, but can't be imported: {error}") from error
    backend.start_driver()
    return backend


def checked_device(device: str) -> Device:
    if device == "cpu":
        return "cpu"
    if device != "cuda":
        raise ValueError(f"device must be 'cpu' or 'cuda', not {device!r}")
    cuda_runtime()
    return "cuda"


def device_of(**arrays: object) -> Device:
    """The one device that all the named arrays share; None stands for an array not given."""
    places = {name: on_gpu(array) for name, array in arrays.items() if array is not None}
    gpu = [name for name, place in places.items() if place]
    host = [name for name, place in places.items() if not place]
    if gpu and host:
        raise ValueError(
            f"{gpu[0]} is on the GPU but {host[0]} is on the host; move one with to_device or to_host"
        )
    return "cuda" if gpu else "cpu"


def view(array: object, name: str, *, writable: bool = False) -> Array:
    """`array` as kernels take it, on the device where it is. An array is never copied."""
    if isinstance(array, np.matrix | np.ma.MaskedArray):
        raise TypeError(f"{name} must be a plain array, not a {type(array).__name__}")
    if on_gpu(array):
        result = cuda_runtime().view(array, name)
    else:
        result = np.asarray(array) if isinstance(array, np.ndarray) else host_array(array, name, writable)
    require_numbers(result.dtype, name)
    if writable and result.size:
        if (not result.flags.writeable) if isinstance(result, np.ndarray) else memory_of(result).read_only:
            raise ValueError(f"{name} is written to, but it is read-only")
        if _repeats_items(result):
            raise ValueError(f"{name} is written to, but its items share memory, as a broadcast's do")
    return result


def _repeats_items(array: Array) -> bool:
    reach = array.dtype.itemsize
    for stride, length in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if length > 1 and stride < reach:
            return True
        reach += stride * (length - 1)
    return False


def memory_of(array: Array) -> Memory:
    """The memory of a `view`."""
    if isinstance(array, np.ndarray):
        return Memory(
            array.ctypes.data, array.shape, array.strides, array.dtype, not array.flags.writeable, array
        )
    return cuda_runtime().memory_of(array)


def host_view(array: object, name: str) -> np.ndarray:
    """Like `view`, for work that only the CPU does."""
    if on_gpu(array):
        raise TypeError(f"{name} is on the GPU, and is needed on the host; copy it with to_host")
    return view(array, name)


def empty(shape: int | tuple[int, ...], dtype: DTypeLike, device: Device) -> Array:
    return np.empty(shape, dtype) if device == "cpu" else cuda_runtime().empty(shape, dtype)


def new_output(name: str, shape: tuple[int, ...], dtype: DTypeLike, device: Device) -> Array:
    """An output that the caller left to a primitive."""
    refuse_while_recording(f"a call with no {name}")
    return empty(shape, dtype, device)


def scratch(purpose: str, count: int, dtype: DTypeLike, device: Device) -> Array:
    """Working memory, valid until this thread next asks for the same `purpose`."""
    return np.empty(count, dtype) if device == "cpu" else cuda_runtime().scratch(purpose, count, dtype)


def spare_like(array: np.ndarray, purpose: str) -> np.ndarray:
    """Like `scratch` on the host, but kept between calls: fresh pages can cost as much as a sort."""
    if array.nbytes > _MOST_KEPT:
        return np.empty_like(array)
    if len(getattr(_kept, purpose, ())) <= array.nbytes:
        setattr(_kept, purpose, np.empty(array.nbytes + 1, np.uint8))
    return getattr(_kept, purpose)[: array.nbytes].view(array.dtype)


def assign(target: Array, source: np.ndarray) -> None:
    """Overwrite an array on either device with host values of the same shape and type."""
    if isinstance(target, np.ndarray):
        target[...] = source
    else:
        cuda_runtime().upload(target, source)


def to_device(array: object, device: str = "cuda") -> Array:
    """`array` itself if it is on `device`, and otherwise a copy: a NumPy array or a Numba device array."""
    if checked_device(device) == "cpu" and on_gpu(array):
        return to_host(array)
    source = view(array, "array")
    if on_gpu(source) == (device == "cuda"):
        return array if hasattr(array, "shape") else source
    return cuda_runtime().uploaded(source.astype(source.dtype.newbyteorder("="), copy=False))


def to_host(array: object) -> np.ndarray:
    """`array` as a NumPy array; it is copied only if it is on the GPU."""
    refuse_while_recording("to_host")
    return cuda_runtime().download(array) if on_gpu(array) else view(array, "array")


def synchronize(device: str = "cuda") -> None:
    """Wait until `device` has finished the work given to it."""
    if checked_device(device) == "cuda":
        cuda_runtime().synchronize()


def _rmm(user: str) -> Any:
    try:
        import rmm
    except ImportError as error:
        raise ImportError(f"{user} needs RMM; install rmm-cu13, or rmm-cu12 for CUDA 12") from error
    return rmm


def rmm_buffers(user: str) -> Any:
    """A function that takes another library's stream and a size, and gives a buffer that frees itself."""
    rmm = _rmm(user)

    def buffer_on(stream: Any, size: int) -> Any:
        from rmm.pylibrmm.stream import Stream

        return rmm.DeviceBuffer(size=size, stream=Stream(obj=stream))

    return buffer_on


def use_rmm_pool(*, initial_size: int | None = None, maximum_size: int | None = None) -> None:
    """From now on, take all GPU memory from an RMM pool. Sizes are in bytes.

    The pool becomes RMM's resource for the current GPU, and RMM becomes Numba's memory manager,
    so other users of either share it.
    """
    rmm, runtime = _rmm("use_rmm_pool"), cuda_runtime()
    from rmm.allocators.numba import RMMNumbaManager

    pool = rmm.mr.PoolMemoryResource(rmm.mr.CudaMemoryResource(), initial_size, maximum_size)
    rmm.mr.set_current_device_resource(pool)
    runtime.use_memory_manager(RMMNumbaManager)


def release_scratch() -> None:
    """Free the working memory that this thread's primitives keep between calls, and idle GPU memory."""
    vars(_kept).clear()
    if cuda_runtime.cache_info().currsize:
        cuda_runtime().release_scratch()
