"""Runs real `@cuda.jit` kernels with no GPU, and checks every memory access that they make.

numba-cuda does all that it would do for a GPU: typing, lowering, argument packing. The NVVM IR
that results is then compiled for the host (`retarget`), and its threads run as fibers in shuffled
order (`threads.c`) behind a stand-in for the driver (`device`). A race, an access out of bounds
or a divergent barrier raises `KernelFault`.

It cannot show GPU rounding, weak memory ordering, real graph capture or speed.
"""

import importlib.util
import platform
import shutil


class KernelFault(Exception):
    """A kernel did something that is undefined on a GPU."""


def why_unavailable():
    """What this machine lacks to run the emulator, or None."""
    if platform.system() != "Linux":
        return "the CUDA emulator needs Linux"
    if shutil.which("gcc") is None:
        return "the CUDA emulator needs gcc"
    if importlib.util.find_spec("numba_cuda") is None:
        return "numba-cuda is not installed (the cuda12 or cuda13 extra)"
    from cuda.pathfinder import DynamicLibNotFoundError, load_nvidia_dynamic_lib

    for library in ("nvvm", "nvJitLink"):
        try:
            load_nvidia_dynamic_lib(library)
        except DynamicLibNotFoundError:
            return f"the CUDA library {library} is not installed (the cuda12 or cuda13 extra)"
    return None
