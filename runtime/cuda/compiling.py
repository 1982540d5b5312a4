"""How functions become CUDA kernels, and how those are cached on disk."""

import contextlib
from typing import Any

from ..caching import SharedCache, even_if_read_only
from ..compiling import Function, source_hash, stamped
from ..kernels import Kernel
from .api import NUMBA_CUDA_VERSION, CUDACache, checked, cuda, driver
from .captures import beside_captures

BLOCK = 256


class _NamedCache(SharedCache, CUDACache):
    """Knows a kernel by its name, which says all that it is made of.

    Numba's key has a pickle of what the function closes over, which differs from process to process.
    """

    _impl_class = even_if_read_only(CUDACache._impl_class)

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        return self._py_func.__qualname__, signature, codegen.magic_tuple(), NUMBA_CUDA_VERSION


def cuda_kernel(function: Function, cached: bool = True, threads: int | None = None) -> Any:
    """Compile `function`, for blocks of at most `threads`. If `cached`, its name must be its own."""
    # Nothing is linked in, so link-time optimization would only compile it all a second time.
    dispatcher = cuda.jit(stamped(function), lto=False, launch_bounds=threads)
    if cached:
        with contextlib.suppress(RuntimeError):  # It has no source file, so each process compiles it.
            dispatcher._cache = _NamedCache(function, source_hash(function))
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
