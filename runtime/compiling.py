"""How Python functions become machine code, and the names under which that code is cached."""

import contextlib
import functools
import hashlib
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from numba import njit, typeof, types
from numba.core.errors import NumbaError
from numba.extending import register_jitable
from numba.np.numpy_support import as_dtype

from .caching import CpuCache
from .helpers import HelperCompiler

Function = Callable[..., Any]

LAYERS = ("runtime", "arrays", "meshes", "coloring", "solver", "plots", "compat", "cli")
"""Each imports only from those before it."""

_ROOT = Path(__file__).resolve().parent.parent


@functools.cache
def _layers_hash(count: int) -> str:
    digest = hashlib.sha256(_layers_hash(count - 1).encode() if count > 1 else b"")
    for path in sorted((_ROOT / LAYERS[count - 1]).rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:10]


def source_hash(function: Function) -> str | None:
    """A hash of all that `function` may call: its layer, and those before. None if it isn't ours.

    Numba's cache notices edits to a function's own file only.
    """
    package, layer, *_ = *str(function.__module__).split("."), None
    return _layers_hash(LAYERS.index(layer) + 1) if package == "colorsweep" and layer in LAYERS else None


def stamped(function: Function) -> Function:
    """Put the source hash in the name under which Numba caches `function`."""
    function.__qualname__ += f"_{source_hash(function)}"
    return function


def with_cache(compiler: Any, function: Function) -> Any:
    """A Numba dispatcher or C function that keeps the code of `function` on disk."""
    with contextlib.suppress(RuntimeError):  # It has no source file, so it is compiled in each process.
        compiler._cache = CpuCache(function, source_hash(function))
    return compiler


def compiled(function: Function, parallel: bool = False) -> Function:
    """Compile a CPU function that Python calls. It is cached, and releases the GIL.

    It can't allocate: without Numba's reference counting, loops that pass arrays to helpers run
    several times faster, and compile sooner.
    """
    dispatcher = njit(nogil=True, error_model="numpy", _nrt=parallel, parallel=parallel)(stamped(function))
    return with_cache(dispatcher, function)


@functools.cache
def inline(function: Function) -> Function:
    """Let compiled code on either device call `function`. It stays callable from Python."""
    options = {"pipeline_class": HelperCompiler} if source_hash(function) else {}
    return register_jitable(forceinline=True, error_model="numpy", **options)(function)


def named(name: str) -> Callable[[Function], Function]:
    """Give a closure a module-level name of its own.

    Numba keys its cache on a pickle of what a function closes over. Only functions that pickle
    by name give the same key in every process.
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
