"""How Python functions become machine code, and the names under which that code is cached."""

import contextlib
import functools
import re
import sys
from collections.abc import Callable, Sequence
from typing import Any

from numba import njit, typeof, types
from numba.core.errors import NumbaError
from numba.extending import register_jitable
from numba.np.numpy_support import as_dtype

from .caching import CpuCache
from .fingerprints import LAYERS as LAYERS
from .fingerprints import fingerprint, is_ours
from .helpers import HelperCompiler

Function = Callable[..., Any]

# Enough hexadecimal digits to tell apart the functions that share a name.
_HASH_DIGITS = 10


def source_hash(function: Function) -> str | None:
    """Return a short hash of `function` and of all that it uses so far, or None if it isn't ours.

    It is for the names of closures. The cache takes its own fingerprint when the code is first needed, by
    which time the globals further down the function's file are defined too.
    """
    return fingerprint(function)[:_HASH_DIGITS] if is_ours(function) else None


def with_cache(compiler: Any, function: Function, options: dict[str, Any]) -> Any:
    """Make a Numba dispatcher or C function keep on disk the code that it compiles with `options`."""
    with contextlib.suppress(RuntimeError):  # It has no source file, so it is compiled in each process.
        compiler._cache = CpuCache(function, options)
    return compiler


def compiled(function: Function, parallel: bool = False) -> Function:
    """Compile a CPU function that Python calls. It is cached, and releases the GIL.

    It can't allocate: without Numba's reference counting, loops that pass arrays to helpers run
    several times faster, and compile sooner.
    """
    options = {"nogil": True, "error_model": "numpy", "_nrt": parallel, "parallel": parallel}
    return with_cache(njit(**options)(function), function, options)


@functools.cache
def inline(function: Function) -> Function:
    """Let compiled code on either device call `function`. It stays callable from Python."""
    options = {"pipeline_class": HelperCompiler} if is_ours(function) else {}
    return register_jitable(forceinline=True, error_model="numpy", **options)(function)


def named(name: str) -> Callable[[Function], Function]:
    """Return a decorator that gives a closure a module-level name of its own.

    Numba makes the symbols of machine code from functions' names, and code that different processes have
    cached may be loaded into one. So closures that differ must differ in name. They then pickle by name too.
    """

    def publish(function: Function) -> Function:
        function.__name__ = function.__qualname__ = name
        setattr(sys.modules[function.__module__], name, function)
        return function

    return publish


def compile_error(error: Exception, device: str) -> TypeError:
    # Numba nests one report for each of our drivers; the innermost is about the user's line.
    innermost = re.split(r"Failed in \w+ mode pipeline.*\n", str(error))[-1].partition("raised from")[0]
    return TypeError(f"your function can't be compiled for {device}:\n{innermost.strip()}")


def result_dtypes(function: Function, samples: Sequence[Any], device: str) -> Any:
    """The type of what a user's `function` returns for such numbers, or a list of them for a tuple."""
    try:
        caller = njit(lambda args: function(*args), error_model="numpy")
        caller.compile((typeof(tuple(samples)),))
    except NumbaError as error:
        raise compile_error(error, device) from None
    returned = caller.nopython_signatures[0].return_type
    parts = list(returned) if (several := isinstance(returned, types.BaseTuple)) else [returned]
    if not parts or not all(isinstance(part, types.Integer | types.Float | types.Boolean) for part in parts):
        raise TypeError(f"your function must return a real number or a tuple of them, not {returned}")
    dtypes = [as_dtype(types.unliteral(part)) for part in parts]
    return dtypes if several else dtypes[0]
