"""A double of the CUDA driver, for test processes.

It stands in for `libcuda.so.1` and nothing else. The product's launcher, numba-cuda and `cuda.core` run on
it as they would on a card, and their kernels run on the emulator. See docs/gpu.md for what it models.
"""

import contextlib
import ctypes
import functools
import hashlib
import importlib.util
import os
import platform
import shutil
import subprocess
import sys
import traceback
from collections import Counter
from pathlib import Path

FOLDER = Path(__file__).resolve().parent
COUNTED = ("launches", "graph_launches", "allocations", "copies", "waits", "graph_nodes")


class _Settings(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_int) for name in ("capability", "version", "skip_kernels")),
        ("memory", ctypes.c_size_t),
    )


class _Emulated(ctypes.Structure):
    _fields_ = (
        ("entry", ctypes.c_void_p),
        ("name", ctypes.c_char_p),
        *(
            (name, ctypes.c_int)
            for name in ("waits", "most_threads", "parameters", "arrays", "shared_arrays")
        ),
        ("parameter_bytes", ctypes.c_int * 512),
        ("array", ctypes.c_int * 2 * 128),
        ("shared", ctypes.c_int * 2 * 128),
    )


_Emulate = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t, ctypes.POINTER(_Emulated))


def has_card():
    """Asked in another process: once the real driver is loaded, the double can't be."""
    name = "nvcuda" if sys.platform == "win32" else "libcuda.so.1"
    probe = f"import ctypes, sys; sys.exit(ctypes.CDLL({name!r}).cuInit(0))"
    return subprocess.run([sys.executable, "-S", "-c", probe], capture_output=True).returncode == 0


def why_unavailable():
    """What this machine lacks to run the double, or None."""
    if platform.system() != "Linux":
        return "the CUDA driver double needs Linux"
    if shutil.which("gcc") is None:
        return "the CUDA driver double needs gcc"
    if importlib.util.find_spec("numba_cuda") is None:
        return "numba-cuda is not installed (the cuda12 or cuda13 extra)"
    from cuda import pathfinder

    for library in ("nvvm", "nvJitLink"):
        try:
            pathfinder.load_nvidia_dynamic_lib(library)
        except pathfinder.DynamicLibNotFoundError:
            return f"the CUDA library {library} is not installed (the cuda12 or cuda13 extra)"
    if pathfinder.find_nvidia_header_directory("cudart") is None:
        return "cuda.h is not installed (the cuda12 or cuda13 extra)"
    return None


def built_library():
    """The library's file. It has the driver's name inside, so each later `dlopen` of that finds it."""
    from cuda.pathfinder import find_nvidia_header_directory

    headers = Path(find_nvidia_header_directory("cudart"))
    sources = [*sorted(FOLDER.glob("*.c")), FOLDER.parent / "emulator" / "threads.c"]
    digest = hashlib.sha256(
        b"".join(map(Path.read_bytes, [*sources, FOLDER / "double.h", headers / "cuda.h"]))
    )
    built = FOLDER / "__pycache__" / f"libcuda-{digest.hexdigest()[:12]}.so"
    if not built.exists():
        built.parent.mkdir(exist_ok=True)
        draft = built.with_suffix(f".{os.getpid()}")
        options = ["-O2", "-Wall", "-Werror", "-shared", "-fPIC", "-pthread", "-D_GNU_SOURCE"]
        options.append("-U_FORTIFY_SOURCE")  # Its longjmp refuses to go from one fiber to another.
        link = "-Wl,-soname,libcuda.so.1,-Bsymbolic"
        subprocess.run(["gcc", *options, link, "-isystem", headers, *sources, "-o", draft], check=True)
        draft.replace(built)
    return built


def _arrays(kinds, first=0):
    """Where each array's parameters start, with its number of axes; and where the parameters end."""
    found = []
    for kind in kinds:
        if hasattr(kind, "ndim"):
            inner, first = [(first, kind.ndim)], first + 5 + 2 * kind.ndim
        else:
            inner, first = _arrays(kind.types, first) if hasattr(kind, "types") else ([], first + 1)
        found += inner
    return found, first


class Double:
    """Two GPUs.

    Attributes:
        settings: `capability`, such as 90; the driver's `version`; `memory`, in bytes a GPU; `skip_kernels`.
    """

    def __init__(self):
        self._library = library = ctypes.CDLL(str(built_library()))
        self.settings = _Settings.in_dll(library, "double_settings")
        self._counts = (ctypes.c_long * len(COUNTED)).in_dll(library, "double_counts")
        self._fault = (ctypes.c_char * 400).in_dll(library, "double_fault")
        self._kernels, self._emulations, self._callback = {}, {}, _Emulate(self._emulate)
        ctypes.c_void_p.in_dll(library, "double_emulate").value = ctypes.cast(
            self._callback, ctypes.c_void_p
        ).value

        from cuda.bindings import driver

        # This has the bindings look up their entry points, and leaves the driver as it is before cuInit.
        words = driver.cuGetErrorString(driver.CUresult.CUDA_ERROR_INVALID_VALUE)[1]
        assert b"double" in words, "the real driver was loaded first"
        ctypes.c_int.in_dll(library, "double_closed").value = 1
        self._watch_the_compiler()

    def _watch_the_compiler(self):
        """The only patch, and it changes nothing: it notes the IR that each cubin came from."""
        from colorsweep.runtime.cuda.backend import cuda

        add_overload = cuda.dispatcher.CUDADispatcher.add_overload

        def noted(dispatcher, kernel, types):
            self._kernels[bytes(kernel.library.get_cubin().code)] = (
                kernel,
                dispatcher.py_func.__name__.encode(),
                dispatcher.targetoptions.get("launch_bounds") or 1024,
            )
            add_overload(dispatcher, kernel, types)

        cuda.dispatcher.CUDADispatcher.add_overload = noted

    def _emulate(self, image, size, pointer):
        from ..emulator import compile_for_host

        try:
            kernel, name, most_threads = self._kernels[cubin := ctypes.string_at(image, size)]
            if cubin not in self._emulations:
                self._emulations[cubin] = compile_for_host(kernel, self._library), name
            (host, name), out = self._emulations[cubin], pointer.contents
            arrays, count = _arrays(kernel.argument_types)
            assert count == len(host.parameter_bytes), "Numba passes arguments in another way now"
            out.entry, out.name, out.waits = host.address, name, host.waits
            out.most_threads = most_threads
            out.parameters, out.parameter_bytes[:count] = count, host.parameter_bytes
            out.arrays, out.array[: len(arrays)] = len(arrays), arrays
            out.shared_arrays, out.shared[: len(host.shared_arrays)] = (
                len(host.shared_arrays),
                host.shared_arrays,
            )
        except Exception:  # It can't cross the driver, whose caller gets INVALID_IMAGE.
            traceback.print_exc()
            return False
        return True

    @contextlib.contextmanager
    def counting(self):
        """Gives a Counter, which ends with the calls made in the block. A copy that waits counts as both."""
        before, made = list(self._counts), Counter()
        yield made
        made += {name: now - then for name, now, then in zip(COUNTED, self._counts, before, strict=True)}

    def take_fault(self):
        """Run all pending work, and return what a kernel did wrong, or "". The GPUs then work again."""
        self._library.double_recover()
        fault, self._fault.value = self._fault.value.decode(), b""
        return fault


@functools.cache
def install():
    """From here on, this process has the double for its driver. Nothing may have asked for a GPU yet."""
    if reason := why_unavailable():
        raise RuntimeError(reason)
    return Double()
