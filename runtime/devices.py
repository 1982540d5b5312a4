"""Where arrays live, and the explicit moves between host and GPU.

A *view* is an array as kernels take it: a NumPy array on the host, or a Numba device array on the GPU, over
the memory of the caller's own array. A `name` is the caller's word for an argument, for error messages.
"""

import functools
import importlib.util
import threading
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .foreign import Memory, host_array, on_gpu, require_numbers
from .kinds import Array, Device, DeviceArray, DeviceError, ResultArray
from .recording import refuse_while_recording

# A spare host array that is larger than this is not kept between calls.
_MAX_SPARE_BYTES = 1 << 27


class _ThreadSpares(threading.local):
    """The bytes that a thread keeps for `spare_like`, by their purpose."""

    def __init__(self) -> None:
        self.buffers: dict[str, np.ndarray] = {}


_spares = _ThreadSpares()


@functools.cache
def cuda_runtime() -> ModuleType:
    """Return the CUDA back end, or raise a DeviceError that says why there is none."""
    if importlib.util.find_spec("numba_cuda") is None:
        raise DeviceError("CUDA needs numba-cuda; install colorsweep with its cuda12 or cuda13 extra")
    try:
        from .cuda import backend
    except Exception as error:  # Its packages raise their own kinds where they don't fit each other.
        raise DeviceError(f"numba-cuda is installed, but can't be imported: {error}") from error
    backend.start_driver()
    return backend


def checked_device(device: str) -> Device:
    """Return a user's choice of device, once it is known to be usable."""
    if device == "cpu":
        return "cpu"
    if device != "cuda":
        raise ValueError(f"device must be 'cpu' or 'cuda', not {device!r}")
    cuda_runtime()
    return "cuda"


def device_of(**arrays: object) -> Device:
    """Return the one device that all the named arrays share. None stands for an array that is not given."""
    names_on_gpu: list[str] = []
    names_on_host: list[str] = []
    for name, array in arrays.items():
        if array is not None:
            names = names_on_gpu if on_gpu(array) else names_on_host
            names.append(name)
    if names_on_gpu and names_on_host:
        raise ValueError(
            f"{names_on_gpu[0]} is on the GPU but {names_on_host[0]} is on the host; "
            "move one with to_device or to_host"
        )
    return "cuda" if names_on_gpu else "cpu"


def view(array: object, name: str, *, writable: bool = False) -> ResultArray:
    """Return `array` as kernels take it, on the device where it is. An array is never copied."""
    if isinstance(array, np.matrix | np.ma.MaskedArray):
        raise TypeError(f"{name} must be a plain array, not a {type(array).__name__}")
    if isinstance(array, np.ndarray):
        result = np.asarray(array)
    elif on_gpu(array):
        result = cuda_runtime().view(array, name)
    else:
        result = host_array(array, name, writable)
    require_numbers(result.dtype, name)
    if writable and result.size:
        if _is_read_only(result):
            raise ValueError(f"{name} is written to, but it is read-only")
        if _items_share_memory(result):
            raise ValueError(f"{name} is written to, but its items share memory, as a broadcast's do")
    return result


def _is_read_only(array: DeviceArray) -> bool:
    """Return whether a view must not be written to."""
    if isinstance(array, np.ndarray):
        return not array.flags.writeable
    return memory_of(array).read_only


def _items_share_memory(array: DeviceArray) -> bool:
    """Return whether a step along some axis is shorter than the bytes that the finer axes span."""
    spanned_bytes = array.dtype.itemsize
    for stride, length in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if length > 1 and stride < spanned_bytes:
            return True
        spanned_bytes += stride * (length - 1)
    return False


def memory_of(array: DeviceArray) -> Memory:
    """Return the address and the layout of a view."""
    if isinstance(array, np.ndarray):
        read_only = not array.flags.writeable
        return Memory(array.ctypes.data, array.shape, array.strides, array.dtype, read_only, owner=array)
    return cuda_runtime().memory_of(array)


def host_view(array: object, name: str) -> np.ndarray:
    """Return a view of an array that must be on the host, since only the CPU does the work."""
    if on_gpu(array):
        raise TypeError(f"{name} is on the GPU, and is needed on the host; copy it with to_host")
    return view(array, name)


def empty(shape: int | tuple[int, ...], dtype: DTypeLike, device: Device) -> ResultArray:
    """Return a new, uninitialized array on `device`."""
    return np.empty(shape, dtype) if device == "cpu" else cuda_runtime().empty(shape, dtype)


def new_output(name: str, shape: tuple[int, ...], dtype: DTypeLike, device: Device) -> ResultArray:
    """Return a new array for a primitive's output `name`, which the caller has not given."""
    refuse_while_recording(f"a call with no {name}")
    return empty(shape, dtype, device)


def scratch(purpose: str, count: int, dtype: DTypeLike, device: Device) -> ResultArray:
    """Return a vector of working memory, valid until this thread next asks for the same `purpose`."""
    return np.empty(count, dtype) if device == "cpu" else cuda_runtime().scratch(purpose, count, dtype)


def spare_like(array: np.ndarray, purpose: str) -> np.ndarray:
    """Return working memory like a host vector, valid until this thread next asks for the same `purpose`.

    It is kept between calls, since fresh pages can cost as much as a sort.
    """
    if array.nbytes > _MAX_SPARE_BYTES:
        return np.empty_like(array)
    buffers = _spares.buffers
    if purpose not in buffers or len(buffers[purpose]) < array.nbytes:
        buffers[purpose] = np.empty(array.nbytes, np.uint8)
    return buffers[purpose][: array.nbytes].view(array.dtype)


def assign(target: DeviceArray, source: np.ndarray) -> None:
    """Overwrite an array on either device with host values of the same shape and type."""
    if isinstance(target, np.ndarray):
        target[...] = source
    else:
        cuda_runtime().upload(target, source)


def to_device(array: object, device: str = "cuda") -> Array:
    """Return `array` itself if it is on `device`, and otherwise a copy in a NumPy or a Numba device array."""
    if checked_device(device) == "cpu" and on_gpu(array):
        return to_host(array)
    source = view(array, "array")
    if device == "cpu" or on_gpu(source):
        is_array = hasattr(array, "shape")  # A list is not, and has been copied into one.
        return array if is_array else source
    in_native_order = source.astype(source.dtype.newbyteorder("="), copy=False)
    return cuda_runtime().uploaded(in_native_order)


def to_host(array: object) -> np.ndarray:
    """Return `array` as a NumPy array. It is copied only if it is on the GPU."""
    refuse_while_recording("to_host")
    return cuda_runtime().download(array) if on_gpu(array) else view(array, "array")


def synchronize(device: str = "cuda") -> None:
    """Wait until `device` has finished the work given to it."""
    if checked_device(device) == "cuda":
        cuda_runtime().synchronize()


def _import_rmm(needed_by: str) -> ModuleType:
    """Return the module of the RAPIDS Memory Manager, or raise an ImportError that says how to get it."""
    try:
        import rmm
    except ImportError as error:
        raise ImportError(f"{needed_by} needs RMM; install rmm-cu13, or rmm-cu12 for CUDA 12") from error
    return rmm


def rmm_buffers(needed_by: str) -> Callable[[Any, int], Any]:
    """Return a function that allocates an RMM buffer, which frees itself.

    That function takes another library's stream, and a size in bytes.
    """
    rmm = _import_rmm(needed_by)

    def allocate(stream: object, size: int) -> object:
        from rmm.pylibrmm.stream import Stream

        return rmm.DeviceBuffer(size=size, stream=Stream(obj=stream))

    return allocate


def use_rmm_pool(*, initial_size: int | None = None, maximum_size: int | None = None) -> None:
    """Take all later GPU memory from an RMM pool. Sizes are in bytes.

    The pool becomes RMM's resource for the current GPU, and RMM becomes Numba's memory manager,
    so other users of either share it.
    """
    rmm = _import_rmm("use_rmm_pool")
    backend = cuda_runtime()
    from rmm.allocators.numba import RMMNumbaManager

    pool = rmm.mr.PoolMemoryResource(rmm.mr.CudaMemoryResource(), initial_size, maximum_size)
    rmm.mr.set_current_device_resource(pool)
    backend.use_memory_manager(RMMNumbaManager)


def release_scratch() -> None:
    """Free the working memory that this thread's primitives keep between calls, and idle GPU memory."""
    _spares.buffers.clear()
    has_cuda_started = cuda_runtime.cache_info().currsize > 0
    if has_cuda_started:
        cuda_runtime().release_scratch()
