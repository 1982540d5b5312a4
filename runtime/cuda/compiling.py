"""How functions become CUDA kernels, and how those are cached on disk."""

import contextlib
from typing import Any

from ..caching import SharedCache, allowing_read_only
from ..compiling import Function
from ..editing import register_edits
from ..kernels import Kernel
from ..watching import listen_to
from .api import NUMBA_CUDA_VERSION, CUDACache, Dispatcher, checked, cuda, driver, event, rewrite_registry
from .captures import beside_captures

BLOCK = 256
"""The number of threads in a block of a `block_kernel`, and of an `elementwise` kernel."""

register_edits(rewrite_registry)
listen_to(event, "numba-cuda:run_pass")


class _CudaCache(SharedCache, CUDACache):
    """numba-cuda's cache, under our keys."""

    _impl_class = allowing_read_only(CUDACache._impl_class)

    def _index_key(self, signature: Any, codegen: Any) -> tuple[Any, ...]:
        return *super()._index_key(signature, codegen), NUMBA_CUDA_VERSION


def cuda_kernel(function: Function, cached: bool = True, threads: int | None = None) -> Dispatcher:
    """Return `function` as a CUDA kernel for blocks of at most `threads`. It is compiled on first use."""
    # Nothing is linked in, so link-time optimization would only compile it all a second time.
    options = {"lto": False, "launch_bounds": threads}
    dispatcher = cuda.jit(function, **options)
    if cached:
        with contextlib.suppress(RuntimeError):  # It has no source file, so each process compiles it.
            dispatcher._cache = _CudaCache(function, options)
    return dispatcher


def load_function(dispatcher: Dispatcher, args: tuple[Any, ...]) -> driver.CUfunction:
    """Compile a kernel for the types of `args`, and load it into the current context.

    Numba's own handle for it would not survive a reset of the context.
    """
    with beside_captures():
        argument_types = tuple(map(dispatcher.typeof_pyval, args))
        compiled = dispatcher.compile(argument_types)
        cubin = bytes(compiled.library.get_cubin().code)
        module = checked(driver.cuModuleLoadData(cubin))
        return checked(driver.cuModuleGetFunction(module, compiled.entry_name.encode()))


def block_kernel(function: Function) -> Kernel:
    """Return a kernel whose BLOCK threads cooperate. It is launched over a number of blocks."""
    return Kernel(item=None, cost=0, cooperative=cuda_kernel(function, threads=BLOCK))


def device_function(function: Function) -> Dispatcher:
    """Let CUDA kernels call `function`, which may use barriers, shuffles and shared memory."""
    return cuda.jit(device=True, forceinline=True, lto=False)(function)
