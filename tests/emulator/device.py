"""Stands in for the CUDA driver underneath numba-cuda. It relies on numba-cuda's private names."""

import contextlib
import ctypes
import functools
from types import SimpleNamespace

import numpy as np

from colorsweep.arrays.cuda import runtime  # First, since it mends numba-cuda for NumPy 2.5.

# isort: split
from numba.cuda import dispatcher
from numba.cuda.cudadrv import devices, driver

from . import KernelFault
from .retarget import compile_for_host, threads_library


class Context:
    device = SimpleNamespace(id=0, name="emulator", compute_capability=(9, 0))

    def memalloc(self, size):
        # Poisoned, aligned as the driver aligns, and with a gap to the next allocation.
        memory = np.full(size + 512, 0xA5, np.uint8)
        address = -(-memory.ctypes.data // 256) * 256
        return driver.MemoryPointer(self, ctypes.c_void_p(address), size, owner=memory)

    def synchronize(self):
        """Launches finish before they return."""

    def defer_cleanup(self):
        return contextlib.nullcontext()


class Recording:
    """Plays the device, the graph builder, its stream and the graph of `cuda.core`."""

    default_stream = 0

    def __init__(self, device_id):
        self.stream, self.launches = self, []

    def _same(self, **options):
        return self

    set_current = create_graph_builder = begin_building = end_building = complete = _same

    def launch(self, stream):
        for replay in self.launches:
            replay()


def _arrays_in(values):
    for value in values:
        if isinstance(value, np.ndarray):
            raise KernelFault("a host array was passed to a kernel, which would copy it in silence")
        if isinstance(value, tuple):
            yield from _arrays_in(value)
        elif hasattr(value, "__cuda_array_interface__") and value.size:
            yield value


def _extent(array):
    reach = [stride * (length - 1) for stride, length in zip(array.strides, array.shape, strict=True)]
    start = array.__cuda_array_interface__["data"][0] + sum(min(r, 0) for r in reach)
    return start, sum(map(abs, reach)) + array.dtype.itemsize


def _word(value):
    if value is None or isinstance(value, int):
        return int(value or 0).to_bytes(8, "little", signed=True)
    return bytes(value).ljust(8, b"\0")


_host_kernel = functools.cache(compile_for_host)


def _launch(kernel, args, grid, block, stream=0, sharedmem=0):
    if grid[1:] != (1, 1) or block[1:] != (1, 1) or sharedmem:
        raise NotImplementedError("the emulator runs 1-D launches with static shared memory")
    if grid[0] < 1 or not 1 <= block[0] <= 1024:
        raise KernelFault(f"invalid launch of {grid[0]} blocks of {block[0]} threads")
    host, library, flat = _host_kernel(kernel), threads_library(), []
    extents = [_extent(array) for array in _arrays_in(args)]
    extents += [(library.emu_shared(offset), size) for offset, size in host.shared_arrays]
    for argument_type, value in zip(kernel.argument_types, args, strict=True):
        kernel._prepare_args(argument_type, value, 0, [], flat)
    packed = b"".join(map(_word, flat))

    def run():
        for extent in extents:
            library.emu_allow(*extent)
        if fault := library.emu_launch(
            host.address, packed, grid[0], block[0], host.shared_bytes, host.waits
        ):
            raise KernelFault(f"{kernel.py_func.__name__}: {fault.decode()}")

    if isinstance(stream, Recording):
        stream.launches.append(run)
    else:
        run()


def _copy(target, source, size):
    ctypes.memmove(int(target), int(source), size)


@functools.cache
def install():
    """From here on, this process has an emulated GPU."""
    context = Context()
    devices._runtime.get_or_create_context = lambda device_number: context
    devices._runtime.ensure_context = contextlib.nullcontext
    for direction in ("HtoD", "DtoH", "DtoD"):
        vars(driver.driver)[f"cuMemcpy{direction}"] = _copy
    driver._to_core_stream = lambda stream: stream
    dispatcher._Kernel.bind = lambda kernel: None
    dispatcher._Kernel.launch = _launch
    # A kernel from the disk cache has lost its IR.
    dispatcher.CUDACache.load_overload = dispatcher.CUDACache.save_overload = lambda *args: None
    runtime.core = SimpleNamespace(Device=Recording)
