"""Arrays in GPU memory: ours, views of other libraries', and copies to and from the host."""

import contextlib
import dataclasses
import functools
import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..dlpack import PLAIN_CUDA
from ..foreign import LEGACY_STREAM, Memory, gpu_memory, packed_strides, require_numbers
from ..kinds import Array, GpuArray
from ..recording import current_recording
from .api import checked, cuda, driver, dummyarray
from .captures import beside_captures, refuse_during_capture
from .gpus import current_gpu, gpu_holding, known_gpu, require_current, switched_to
from .pool import Block
from .streams import ordered_with

_NumbaArray: Any = cuda.devicearray.DeviceNDArray


class DeviceArray(_NumbaArray):
    """A Numba device array that knows its `Memory`, as its slices do.

    `array_of` makes one in a tenth of Numba's time, by setting `_memory` and leaving Numba's own fields until
    they are used. Numba makes a slice the other way round, so each side can be worked out from the other.
    """

    @functools.cached_property
    def _memory(self) -> Memory:
        """The memory of a slice, which has the owner, the GPU and the producer of the whole array."""
        whole = self.gpu_data.owner
        if not isinstance(whole, Memory):
            return _memory_of_numba_array(self)
        return dataclasses.replace(
            whole, address=_address_of(self), shape=self.shape, strides=self.strides, dtype=self.dtype
        )

    @functools.cached_property
    def gpu_data(self) -> Any:
        """Numba's pointer to the memory."""
        pointer = driver.CUdeviceptr(self._memory.address)
        context = current_gpu(self._memory.gpu).context
        return cuda.MemoryPointer(context, pointer, self.alloc_size, self._memory)

    @functools.cached_property
    def alloc_size(self) -> int:
        """The number of bytes from the lowest item to the end of the highest."""
        low, high = self._memory.extent()
        return high - low if self.size else 0

    @functools.cached_property
    def _dummy(self) -> Any:
        """The stand-in on which Numba works out the layouts of slices."""
        return dummyarray.Array.from_desc(0, self.shape, self.strides, self.dtype.itemsize)

    @functools.cached_property
    def _numba_type_(self) -> Any:
        """The type that kernels see. One that writes to read-only memory fails to compile."""
        return _NumbaArray._numba_type_.func(self).copy(readonly=self._memory.read_only)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        memory = exported(self)
        is_packed = memory.strides == packed_strides(self.shape, self.dtype.itemsize)
        return {
            "shape": self.shape,
            "strides": None if is_packed else self.strides,
            "typestr": self.dtype.str,
            "data": (memory.address if self.size else 0, memory.read_only),
            # Our kernels may still be writing it, and None would tell a consumer not to wait.
            "stream": int(self.stream) or LEGACY_STREAM,
            "version": 3,
        }

    def view(self, dtype: DTypeLike) -> "DeviceArray":
        """Return the same memory as items of another type."""
        return _as_our_class(super().view(dtype))

    def squeeze(self, axis: int | tuple[int, ...] | None = None, stream: Any = 0) -> "DeviceArray":
        """Return the same memory without axes of length 1."""
        return _as_our_class(super().squeeze(axis, stream))

    def __copy__(self) -> "DeviceArray":
        return _as_our_class(self)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the values, since a copy of the block would return to the pool a second time."""
        return uploaded, (download(self),)


def _as_our_class(array: Any) -> DeviceArray:
    """Return a `DeviceArray` over the memory of a Numba device array."""
    return DeviceArray(array.shape, array.strides, array.dtype, array.stream, array.gpu_data)


def array_of(memory: Memory) -> DeviceArray:
    """Return a view of `memory`, on the default stream."""
    array = object.__new__(DeviceArray)
    array._memory = memory
    array.shape = memory.shape
    array.strides = memory.strides
    array.dtype = memory.dtype
    array.ndim = len(memory.shape)
    array.size = math.prod(memory.shape)
    array.stream = 0
    return array


def memory_of_view(array: DeviceArray) -> Memory:
    """Return the memory of one of our own arrays, without the checks of `memory_of`."""
    return array._memory


def _address_of(array: Any) -> int:
    """Return the address of a Numba device array's first item, or 0 if it has no memory."""
    return array.device_ctypes_pointer.value or 0


def _memory_of_numba_array(array: Any) -> Memory:
    """Return the memory of an array that Numba has allocated.

    It is kept on the array, since asking the driver for its GPU takes longer than a launch.
    """
    memory = vars(array).get("_colorsweep_memory")
    if memory is None:
        address = _address_of(array)
        layout = (array.shape, array.strides, array.dtype)
        memory = Memory(address, *layout, read_only=False, owner=array.gpu_data, gpu=gpu_holding(address))
        array._colorsweep_memory = memory
    return memory


def memory_of(array: Array, name: str = "the array") -> Memory:
    """Return the memory of any library's GPU array, whichever GPU is current."""
    is_numbas_on_our_stream = hasattr(array, "__cuda_ndarray__") and not array.stream
    if is_numbas_on_our_stream:
        return array._memory if type(array) is DeviceArray else _memory_of_numba_array(array)

    has_dlpack = hasattr(array, "__dlpack_device__")
    device_type, number = array.__dlpack_device__() if has_dlpack else (None, None)
    with _on_gpu(number):  # Its library may take the streams that we name for those of the current GPU.
        memory = gpu_memory(array, name)
    if any(offset % memory.dtype.itemsize for offset in (memory.address, *memory.strides)):
        raise ValueError(f"{name} is not aligned to the size of its items, which a GPU needs")
    memory.gpu = number if device_type == PLAIN_CUDA else gpu_holding(memory.address)
    return memory


def _on_gpu(number: int | None) -> contextlib.AbstractContextManager[None]:
    """Return a block in which GPU `number` is current. It costs little if that is so already, or for None."""
    if number is None:
        return contextlib.nullcontext()
    gpu = known_gpu()
    is_current = gpu is not None and gpu.number == number
    return contextlib.nullcontext() if is_current else switched_to(number)


def exported(array: DeviceArray) -> Memory:
    """Return the memory of a view, and tell its pool that another library may use it on any stream."""
    memory = array._memory
    if isinstance(memory.owner, Block):
        memory.owner.is_exported = True
    return memory


def view(array: Array, name: str) -> DeviceArray:
    """Return any library's GPU array as kernels take it. It must be on this thread's GPU."""
    memory = memory_of(array, name)
    require_current(memory.gpu, name)
    if type(array) is DeviceArray and not array.stream:
        return array
    recorder = current_recording()
    if recorder is None or not recorder.joins_capture:
        refuse_during_capture(memory.streams())  # Refuse before anything is allocated or compiled for it.
    return array_of(memory)


def empty(shape: int | tuple[int, ...], dtype: DTypeLike) -> DeviceArray:
    """Return a new, uninitialized, contiguous array on this thread's GPU."""
    shape = tuple(map(int, shape)) if isinstance(shape, tuple) else (int(shape),)
    dtype = np.dtype(dtype)
    strides = packed_strides(shape, dtype.itemsize)
    gpu = current_gpu()
    if 0 in shape:
        return array_of(Memory(0, shape, strides, dtype, read_only=False, owner=None))
    block = gpu.pool.allocate(math.prod(shape) * dtype.itemsize)
    memory = Memory(block.address, shape, strides, dtype, read_only=False, owner=block, gpu=gpu.number)
    return array_of(memory)


def upload(target: GpuArray, source: np.ndarray) -> None:
    """Overwrite a contiguous array of ours with host values of the same shape and type."""
    if source.shape != target.shape or source.dtype != target.dtype:
        raise ValueError(f"{source.shape} {source.dtype} values don't fit {target.shape} {target.dtype}")
    if not source.size:
        return
    memory = memory_of(target)
    contiguous = np.ascontiguousarray(source)
    require_current(memory.gpu, "the array")
    refuse_during_capture()
    with beside_captures():
        checked(driver.cuMemcpyHtoD(memory.address, contiguous.ctypes.data, contiguous.nbytes))


def uploaded(source: np.ndarray) -> DeviceArray:
    """Return a copy of a host array on this thread's GPU."""
    target = empty(source.shape, source.dtype)
    upload(target, source)
    return target


def duplicate(array: GpuArray) -> DeviceArray:
    """Return a copy of a contiguous view, in a block of its own."""
    copy = empty(array.shape, array.dtype)
    refuse_during_capture()
    checked(driver.cuMemcpyDtoDAsync(_address_of(copy), _address_of(array), array.nbytes, LEGACY_STREAM))
    return copy


def download(array: Array) -> np.ndarray:
    """Return a copy on the host of any library's array, on any GPU."""
    memory = memory_of(array, "array")
    require_numbers(memory.dtype, "array")
    if 0 in memory.shape:
        return np.empty(memory.shape, memory.dtype)

    # The driver copies only contiguous memory: fetch all that the view spans, and stride it here.
    low, high = memory.extent()
    spanned = np.empty(high - low, np.uint8)
    number = current_gpu().number if memory.gpu is None else memory.gpu
    with _on_gpu(number), ordered_with(memory.streams()), beside_captures():
        checked(driver.cuMemcpyDtoH(spanned.ctypes.data, low, spanned.size))
    result = np.ndarray(memory.shape, memory.dtype, spanned, memory.address - low, memory.strides)
    is_contiguous = result.flags.c_contiguous or result.flags.f_contiguous
    return result if is_contiguous else result.copy()
