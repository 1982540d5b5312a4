"""Memory, launches and graphs. This is the only module that imports numba-cuda."""

import functools
import threading
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

if not hasattr(np, "row_stack"):  # numba-cuda 0.30 needs it, and NumPy 2.5 removed it.
    setattr(np, "row_stack", np.vstack)  # noqa: B010

from cuda import core
from numba import cuda

from ..compiling import Function, named, stamped
from ..devices import Array
from ..kernels import Kernel, Launch

BLOCK = 256
ITEM_BLOCK = 128

_scratch = threading.local()


def block_kernel(function: Function) -> Any:
    """Compile a kernel whose BLOCK threads cooperate."""
    return cuda.jit(cache=True, launch_bounds=BLOCK)(stamped(function))


def device_function(function: Function) -> Any:
    return cuda.jit(device=True, forceinline=True)(function)


@functools.lru_cache(maxsize=4096)
def configured(compiled: Any, blocks: int, threads: int = BLOCK, stream: Any = 0) -> Function:
    with warnings.catch_warnings():
        # Small colors make small grids, and there is nothing that the user could do about it.
        warnings.filterwarnings("ignore", message=".*Grid size")
        return compiled[blocks, threads, stream]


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
    address = array.__cuda_array_interface__["data"][0] - before
    span = {"shape": (before + after + array.dtype.itemsize,), "typestr": "|u1", "version": 3}
    raw = cuda.from_cuda_array_interface({**span, "data": (address, False)}, owner=array).copy_to_host()
    return np.ndarray(array.shape, array.dtype, raw, before, array.strides).copy()


def scratch(purpose: str, count: int, dtype: DTypeLike) -> Array:
    """Working memory, valid until this thread next asks for the same `purpose`.

    It is kept between calls, because allocating and freeing take longer than most primitives do.
    """
    held = vars(_scratch).setdefault("held", {})
    key, dtype = (cuda.current_context().device.id, purpose), np.dtype(dtype)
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


@functools.cache
def _item_kernel(kernel: Kernel) -> Any:
    item = kernel.item

    @named(f"cuda_{kernel.name}")
    def entry(start: int, stop: int, args: tuple[Any, ...]) -> None:
        i = start + cuda.grid(1)
        if i < stop:
            item(i, *args)

    return cuda.jit(cache=kernel.cached)(entry)


def _start(launch: Launch, stream: Any = 0) -> None:
    blocks = -(-(launch.stop - launch.start) // ITEM_BLOCK)
    configured(_item_kernel(launch.kernel), blocks, ITEM_BLOCK, stream)(
        launch.start, launch.stop, launch.args
    )


class _Graph:
    """Launches recorded once. A replay costs one call, however many colors there are."""

    def __init__(self, launches: Sequence[Launch]) -> None:
        self._launches = launches  # The graph holds bare addresses of their arrays.
        device = core.Device(cuda.current_context().device.id)
        device.set_current()
        self._stream = device.default_stream
        # Kernels compile and load as they are first recorded, which only the relaxed mode allows.
        with cuda.defer_cleanup():
            builder = device.create_graph_builder().begin_building(mode="relaxed")
            try:
                for launch in launches:
                    _start(launch, builder.stream)
            finally:
                builder.end_building()
        self._graph = builder.complete()

    def __call__(self) -> None:
        self._graph.launch(self._stream)


def program(launches: Sequence[Launch], graph: bool) -> Callable[[], None]:
    if graph and launches:
        return _Graph(launches)

    def launch_each() -> None:
        for launch in launches:
            _start(launch)

    return launch_each


def describe() -> str:
    device = cuda.current_context().device
    name = device.name.decode() if isinstance(device.name, bytes) else device.name
    return "{} (compute capability {}.{})".format(name, *device.compute_capability)
