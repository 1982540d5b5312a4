"""Compiling and memory. This is the only module that imports numba-cuda."""

import functools
import threading
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

if not hasattr(np, "row_stack"):  # numba-cuda 0.30 needs it, and NumPy 2.5 removed it.
    setattr(np, "row_stack", np.vstack)  # noqa: B010

from cuda import core
from cuda.bindings import driver
from numba import cuda

from ..compiling import Function, stamped
from ..devices import Array, DeviceError

BLOCK = 256

_scratch, _current = threading.local(), threading.local()


def block_kernel(function: Function) -> Any:
    """Compile a kernel whose BLOCK threads cooperate."""
    return cuda.jit(cache=True, launch_bounds=BLOCK)(stamped(function))


def device_function(function: Function) -> Any:
    return cuda.jit(device=True, forceinline=True)(function)


def context_handle() -> int:
    return int(driver.cuCtxGetCurrent()[1])


def device_id() -> int:
    """The current GPU's number. Asking also makes its context current in this thread."""
    # Numba takes 15 us to answer, so it is asked only when the context has changed.
    if getattr(_current, "handle", None) != context_handle():
        _current.device_id = int(cuda.current_context().device.id)
        _current.handle = context_handle()
    return int(_current.device_id)


@functools.cache
def default_stream() -> Any:
    """The legacy default stream. All our work goes there, in order with Numba's own copies."""
    return core.Stream.from_handle(0)


def synchronize() -> None:
    device_id()
    if (status := driver.cuCtxSynchronize()[0]) != driver.CUresult.CUDA_SUCCESS:
        raise DeviceError(f"a CUDA kernel failed: {status.name}")


def address(array: Array) -> int:
    return array.device_ctypes_pointer.value or 0


def view(array: Any, name: str, writable: bool) -> Array:
    if hasattr(array, "__cuda_ndarray__"):
        return array
    interface = array.__cuda_array_interface__
    if writable and interface["data"][1]:
        raise ValueError(f"{name} is written to, but it is read-only")
    return cuda.from_cuda_array_interface(interface, owner=array)


def download(array: Array) -> np.ndarray:
    if array.size == 0:
        return np.empty(array.shape, array.dtype)
    if array.is_c_contiguous() or array.is_f_contiguous():
        return array.copy_to_host()
    # Numba copies only contiguous memory: fetch all that the view spans, and stride it here.
    reach = [stride * (length - 1) for stride, length in zip(array.strides, array.shape, strict=True)]
    before, after = -sum(min(r, 0) for r in reach), sum(max(r, 0) for r in reach)
    span = {"shape": (before + after + array.dtype.itemsize,), "typestr": "|u1", "version": 3}
    raw = cuda.from_cuda_array_interface(
        {**span, "data": (address(array) - before, False)}, owner=array
    ).copy_to_host()
    return np.ndarray(array.shape, array.dtype, raw, before, array.strides).copy()


def scratch(purpose: str, count: int, dtype: DTypeLike) -> Array:
    """Working memory, valid until this thread next asks for the same `purpose`.

    It is kept between calls, because allocating and freeing take longer than most primitives do.
    """
    held = vars(_scratch).setdefault("held", {})
    key, dtype = (device_id(), purpose), np.dtype(dtype)
    memory, last = held.get(key, (None, None))
    if last is not None and last.size == count and last.dtype == dtype:
        return last
    if memory is None or memory.size < count * dtype.itemsize:
        memory = cuda.device_array(max(count * dtype.itemsize, 1), np.uint8)
    array = cuda.devicearray.DeviceNDArray((count,), (dtype.itemsize,), dtype, gpu_data=memory.gpu_data)
    held[key] = memory, array
    return array


def release_scratch() -> None:
    vars(_scratch).clear()


def describe() -> str:
    device = cuda.current_context().device
    name = device.name.decode() if isinstance(device.name, bytes) else device.name
    return "{} (compute capability {}.{})".format(name, *device.compute_capability)
