"""The decorators that turn Python functions into machine code, and the names that they go by."""

import contextlib
import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any

from numba import njit, typeof, types
from numba.core import event
from numba.core.compiler import Compiler
from numba.extending import register_jitable
from numba.np.numpy_support import as_dtype

from .caching import CpuCache
from .fingerprints import LAYERS as LAYERS
from .fingerprints import fingerprint, is_ours
from .pipelines import InlineCompiler, LeanCompiler
from .refusals import explaining_errors
from .watching import listen_to

Function = Callable[..., Any]

# Enough hexadecimal digits to tell apart the functions that share a name.
_HASH_DIGITS = 10

listen_to(event, "numba:run_pass")


def source_hash(function: Function) -> str | None:
    """Return a short hash of `function` and of all that it uses so far, or None if it isn't ours.

    It is for the names of closures. The cache takes its own fingerprint when the code is first needed, by
    which time the globals further down the function's file are defined too.
    """
    return fingerprint(function)[:_HASH_DIGITS] if is_ours(function) else None


def enable_cache(compiler: Any, function: Function, options: dict[str, Any]) -> None:
    """Make a Numba dispatcher or C function keep on disk the code that it compiles with `options`."""
    with contextlib.suppress(RuntimeError):  # It has no source file, so it is compiled in each process.
        compiler._cache = CpuCache(function, options)


def compiled(function: Function, parallel: bool = False) -> Function:
    """Compile a CPU function that Python calls. It is cached, and releases the GIL.

    It can't allocate: without Numba's reference counting, loops that pass arrays to helpers run
    several times faster, and compile sooner. `parallel` allows `prange`, and turns that counting back on.
    """
    options = {"nogil": True, "error_model": "numpy", "_nrt": parallel, "parallel": parallel}
    dispatcher = njit(pipeline_class=Compiler if parallel else LeanCompiler, **options)(function)
    enable_cache(dispatcher, function, options)
    return dispatcher


@functools.cache
def inline(function: Function) -> Function:
    """Let compiled code on either device call `function`. It stays callable from Python."""
    options = {"pipeline_class": InlineCompiler} if is_ours(function) else {}
    return register_jitable(forceinline=True, error_model="numpy", **options)(function)


def named(name: str) -> Callable[[Function], Function]:
    """Return a decorator that gives a closure a module-level name of its own.

    Numba makes the symbols of machine code from functions' names, and code that different processes have
    cached may be loaded into one. So closures that differ must differ in name. They then pickle by name too.
    """

    def publish(function: Function) -> Function:
        function.__name__ = name
        function.__qualname__ = name
        setattr(sys.modules[function.__module__], name, function)
        return function

    return publish


def result_dtypes(function: Function, samples: Sequence[object], device: str) -> Any:
    """Return the dtype that Numba gives the result of a user's `function`, for numbers like `samples`.

    If the function returns a tuple, this returns a list of dtypes.
    """
    with explaining_errors(device):
        caller = njit(lambda args: function(*args), error_model="numpy")
        caller.compile((typeof(tuple(samples)),))
    return_type = caller.nopython_signatures[0].return_type
    is_tuple = isinstance(return_type, types.BaseTuple)
    parts = list(return_type) if is_tuple else [return_type]
    if not parts or not all(isinstance(part, types.Integer | types.Float | types.Boolean) for part in parts):
        raise TypeError(f"your function must return a real number or a tuple of them, not {return_type}")
    dtypes = [as_dtype(types.unliteral(part)) for part in parts]
    return dtypes if is_tuple else dtypes[0]
