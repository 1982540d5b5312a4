"""Stands in for the CUDA driver underneath numba-cuda. It relies on numba-cuda's private names."""

import contextlib
import ctypes
import functools
import itertools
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


class Recording:
    """Plays the device, the graph builder, its stream and the graph of `cuda.core`."""

    def __init__(self, device_id):
        self.stream, self.launches = self, []

    def _same(self, **options):
        return self

    set_current = create_graph_builder = begin_building = end_building = complete = _same

    def launch(self, stream):
        for replay in self.launches:
            replay()


class Loaded:
    """Plays a kernel that the driver has loaded."""

    def __init__(self, compiled):
        self.kernel, self.compiled = self, compiled

    @functools.cached_property
    def host(self):
        return compile_for_host(self.compiled)


def _extents(argument_types, words):
    """The memory of each array among a kernel's parameters, as (start, bytes). It consumes `words`."""
    for kind in argument_types:
        if hasattr(kind, "ndim"):
            _, _, size, width, address, *layout = itertools.islice(words, 5 + 2 * kind.ndim)
            reach = [
                (length - 1) * stride for length, stride in zip(layout, layout[kind.ndim :], strict=False)
            ]
            if size:
                yield address + sum(min(r, 0) for r in reach), sum(map(abs, reach)) + width
        elif hasattr(kind, "types"):
            yield from _extents(kind.types, words)
        else:
            next(words)


def _launch(stream, config, loaded, *words):
    if config.grid < 1 or not 1 <= config.block <= 1024:
        raise KernelFault(f"invalid launch of {config.grid} blocks of {config.block} threads")
    host, library = loaded.host, threads_library()
    extents = list(_extents(loaded.compiled.argument_types, iter(words)))
    extents += [(library.emu_shared(offset), size) for offset, size in host.shared_arrays]
    packed = b"".join(np.array(word).tobytes().ljust(8, b"\0") for word in words)

    def run():
        for extent in extents:
            library.emu_allow(*extent)
        shape = config.grid, config.block, host.shared_bytes
        if fault := library.emu_launch(host.address, packed, *shape, host.waits):
            raise KernelFault(f"{loaded.compiled.py_func.__name__}: {fault.decode()}")

    if isinstance(stream, Recording):
        stream.launches.append(run)
    else:
        run()


def _bind(compiled):
    compiled.library.get_cufunc = functools.partial(Loaded, compiled)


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
    dispatcher._Kernel.bind = _bind
    # A kernel from the disk cache has lost its IR.
    dispatcher.CUDACache.load_overload = dispatcher.CUDACache.save_overload = lambda *args: None
    runtime.core = SimpleNamespace(Device=Recording, LaunchConfig=SimpleNamespace, launch=_launch)
    runtime.default_stream = runtime.synchronize = lambda: None
    runtime.order_streams = lambda first, then: None
    runtime.context_handle = lambda: 1
