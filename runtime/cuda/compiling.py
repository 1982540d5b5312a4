"""How functions become CUDA kernels, and how those are cached on disk."""

import contextlib
from typing import Any

from ..caching import SharedCache, even_if_read_only
from ..compiling import Function
from ..kernels import Kernel
from .api import NUMBA_CUDA_VERSION, CUDACache, checked, cuda, driver
from .captures import beside_captures

BLOCK = 256


class _CudaCache(SharedCache, CUDACache):
    """numba-cuda's cache, under our keys."""

    _impl_class = even_if_read_only(CUDACache._impl_class)

    def _index_key(self, signature: Any, codegen: Any) -> tuple[Any, ...]:
        return *super()._index_key(signature, codegen), NUMBA_CUDA_VERSION


def cuda_kernel(function: Function, cached: bool = True, threads: int | None = None) -> Any:
    """Return `function` as a CUDA kernel for blocks of at most `threads`. It is compiled on first use."""
    # Nothing is linked in, so link-time optimization would only compile it all a second time.
    options = {"lto": False, "launch_bounds": threads}
    dispatcher = cuda.jit(function, **options)
    if cached:
        with contextlib.suppress(RuntimeError):  # It has no source file, so each process compiles it.
            dispatcher._cache = _CudaCache(function, options)
    return dispatcher


def loaded(compiled: Any, args: tuple[Any, ...]) -> Any:
    """The kernel for these arguments, in the current context. Numba's own handle doesn't survive a reset."""
    with beside_captures():
        kernel = compiled.compile(tuple(map(compiled.typeof_pyval, args)))
        module = checked(driver.cuModuleLoadData(bytes(kernel.library.get_cubin().code)))
        return checked(driver.cuModuleGetFunction(module, kernel.entry_name.encode()))


def block_kernel(function: Function) -> Kernel:
    """A kernel whose BLOCK threads cooperate. It is launched over a number of blocks."""
    return Kernel(None, cost=0, cooperative=cuda_kernel(function, threads=BLOCK))


def device_function(function: Function) -> Any:
    return cuda.jit(device=True, forceinline=True, lto=False)(function)
