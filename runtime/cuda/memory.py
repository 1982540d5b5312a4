"""Arrays in GPU memory: ours, views of other libraries', and copies to and from the host."""

import contextlib
import dataclasses
import functools
import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..dlpack import PLAIN_CUDA
from ..foreign import Memory, gpu_memory, packed_strides, require_numbers
from ..kinds import Array
from .api import LEGACY_STREAM, checked, cuda, driver, dummyarray
from .captures import beside_captures, refuse_during_capture
from .gpus import current_gpu, gpu_holding, known_gpu, require_current, switched_to
from .pool import Block
from .streams import in_turn_with

_NumbaArray: Any = cuda.devicearray.DeviceNDArray


class DeviceArray(_NumbaArray):
    """A Numba device array that knows its `Memory`, as its slices do.

    `array_of` makes one in a tenth of Numba's time, by leaving Numba's own fields until they are used.
    """

    @functools.cached_property
    def _memory(self) -> Memory:
        """For a slice, which Numba has made."""
        layout = {"shape": self.shape, "strides": self.strides, "dtype": self.dtype}
        if not isinstance(whole := self.gpu_data.owner, Memory):
            return _numba_memory(self)
        return dataclasses.replace(whole, address=address(self), **layout)

    @functools.cached_property
    def gpu_data(self) -> Any:
        pointer = driver.CUdeviceptr(self._memory.address)
        context = current_gpu(self._memory.gpu).context
        return cuda.MemoryPointer(context, pointer, self.alloc_size, self._memory)

    @functools.cached_property
    def alloc_size(self) -> int:
        low, high = self._memory.extent()
        return high - low if self.size else 0

    @functools.cached_property
    def _dummy(self) -> Any:
        return dummyarray.Array.from_desc(0, self.shape, self.strides, self.dtype.itemsize)

    @functools.cached_property
    def _numba_type_(self) -> Any:
        # A kernel that writes to read-only memory then fails to compile.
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
        return _adopted(super().view(dtype))

    def squeeze(self, axis: Any = None, stream: Any = 0) -> "DeviceArray":
        return _adopted(super().squeeze(axis, stream))

    def __copy__(self) -> "DeviceArray":
        return _adopted(self)

    def __reduce__(self) -> tuple[Any, ...]:
        """By value: a copy of the block would return to the pool a second time."""
        return uploaded, (download(self),)


def _adopted(array: Array) -> DeviceArray:
    return DeviceArray(array.shape, array.strides, array.dtype, array.stream, array.gpu_data)


def array_of(memory: Memory) -> Array:
    array = object.__new__(DeviceArray)
    array._memory, array.shape, array.strides, array.dtype = (
        memory,
        memory.shape,
        memory.strides,
        memory.dtype,
    )
    array.ndim, array.size, array.stream = len(memory.shape), math.prod(memory.shape), 0
    return array


def address(array: Array) -> int:
    return array.device_ctypes_pointer.value or 0


def _numba_memory(array: Array) -> Memory:
    """It is kept on the array, since asking the driver for its GPU takes longer than a launch."""
    if (memory := vars(array).get("_colorsweep_memory")) is None:
        layout, start = (array.shape, array.strides, array.dtype), address(array)
        memory = array._colorsweep_memory = Memory(start, *layout, False, array.gpu_data, gpu_holding(start))
    return memory


def memory_of(array: Any, name: str = "the array") -> Memory:
    """The memory of any library's GPU array, whichever GPU is current."""
    if hasattr(array, "__cuda_ndarray__") and not array.stream:
        return array._memory if type(array) is DeviceArray else _numba_memory(array)
    kind, number = array.__dlpack_device__() if hasattr(array, "__dlpack_device__") else (None, None)
    with _on(number):  # Its library may take the streams that we name for those of the current GPU.
        memory = gpu_memory(array, name)
    if any(part % memory.dtype.itemsize for part in (memory.address, *memory.strides)):
        raise ValueError(f"{name} is not aligned to the size of its items, which a GPU needs")
    memory.gpu = number if kind == PLAIN_CUDA else gpu_holding(memory.address)
    return memory


def _on(number: int | None) -> Any:
    if number is None or getattr(known_gpu(), "number", None) == number:
        return contextlib.nullcontext()
    return switched_to(number)


def exported(array: Array) -> Memory:
    """The memory of a view, for another library to use."""
    if isinstance(block := array._memory.owner, Block):
        block.exported = True
    return array._memory


def view(array: Any, name: str) -> Array:
    memory = memory_of(array, name)
    require_current(memory.gpu, name)
    if type(array) is DeviceArray and not array.stream:
        return array
    refuse_during_capture(memory.streams())  # Before anything is allocated or compiled for it.
    return array_of(memory)


def empty(shape: int | tuple[int, ...], dtype: DTypeLike) -> Array:
    shape, dtype = tuple(map(int, shape)) if isinstance(shape, tuple) else (int(shape),), np.dtype(dtype)
    gpu, strides = current_gpu(), packed_strides(shape, dtype.itemsize)
    if 0 in shape:
        return array_of(Memory(0, shape, strides, dtype, False, None))
    block = gpu.pool.allocate(math.prod(shape) * dtype.itemsize)
    return array_of(Memory(block.address, shape, strides, dtype, False, block, gpu.number))


def upload(target: Array, source: np.ndarray) -> None:
    """Overwrite a contiguous array of ours."""
    if (source.shape, source.dtype) != (target.shape, target.dtype):
        raise ValueError(f"{source.shape} {source.dtype} values don't fit {target.shape} {target.dtype}")
    if source.size:
        memory, source = memory_of(target), np.ascontiguousarray(source)
        require_current(memory.gpu, "the array")
        refuse_during_capture()
        with beside_captures():
            checked(driver.cuMemcpyHtoD(memory.address, source.ctypes.data, source.nbytes))


def uploaded(source: np.ndarray) -> Array:
    upload(target := empty(source.shape, source.dtype), source)
    return target


def duplicate(array: Array) -> Array:
    """A copy of a contiguous view, in a block of its own."""
    copy = empty(array.shape, array.dtype)
    refuse_during_capture()
    checked(driver.cuMemcpyDtoDAsync(address(copy), address(array), array.nbytes, LEGACY_STREAM))
    return copy


def download(array: Any) -> np.ndarray:
    """A copy of an array on any GPU."""
    memory = memory_of(array, "array")
    require_numbers(memory.dtype, "array")
    if 0 in memory.shape:
        return np.empty(memory.shape, memory.dtype)
    # The driver copies only contiguous memory: fetch all that the view spans, and stride it here.
    low, high = memory.extent()
    raw = np.empty(high - low, np.uint8)
    number = current_gpu().number if memory.gpu is None else memory.gpu
    with _on(number), in_turn_with(memory.streams()), beside_captures():
        checked(driver.cuMemcpyDtoH(raw.ctypes.data, low, raw.size))
    result = np.ndarray(memory.shape, memory.dtype, raw, memory.address - low, memory.strides)
    return result if result.flags.forc else result.copy()
