"""Starts the driver through numba-cuda, and says in plain words why a GPU can't be used."""

import contextlib
import os
import re
import threading
from collections.abc import Iterator
from typing import Any

from ..kinds import DeviceError
from .api import FORKED, checked, cuda, driver, explained, nvrtc

_started_by_process: int | None = None
_starting = threading.RLock()


def _forget_the_lock() -> None:
    """A child has none of its parent's other threads, one of which may have held the lock."""
    global _starting
    _starting = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_the_lock)


def start_driver() -> None:
    """Start the driver if nobody has. This takes no GPU, so that the first array can choose one."""
    global _started_by_process
    if _started_by_process not in (None, os.getpid()):
        raise DeviceError(FORKED)
    with starting():
        # numba-cuda calls cuInit before it counts the GPUs.
        if len(cuda.gpus) == 0:
            raise DeviceError("CUDA found no usable NVIDIA GPU: the driver lists none")
    _started_by_process = os.getpid()


@contextlib.contextmanager
def starting() -> Iterator[None]:
    """Start the driver or a context in this block. A failure becomes a DeviceError that names the cause.

    Threads take turns, since numba-cuda calls the driver started before cuInit has returned.
    """
    try:
        with _starting:
            yield
    except DeviceError:
        raise
    except Exception as error:  # The driver's bindings, cuda.core and numba-cuda each raise their own kinds.
        raise DeviceError(_why_unusable(error)) from error


def _why_unusable(error: Exception) -> str:
    # After its first failure to start, numba-cuda keeps the driver's status only as text.
    text = " ".join(str(cuda.cuda_error() or error).split())
    named = re.search(r"CUDA_ERROR_\w+", text)
    status = getattr(driver.CUresult, named[0], None) if named else None
    if status == driver.CUresult.CUDA_ERROR_NOT_INITIALIZED:
        return FORKED
    first_sentence = text.split(". ")[0].rstrip(":.")
    return f"CUDA found no usable NVIDIA GPU: {first_sentence if status is None else explained(status)}"


def described(device: Any) -> str:
    """Return the name and the compute capability of one of Numba's devices."""
    return "{} (compute capability {}.{})".format(device.name, *device.compute_capability)


def require_a_compiler(device: Any) -> None:
    """Raise DeviceError, with the remedy, unless the installed compiler makes code that `device` runs."""
    toolkit, toolkit_minor = cuda.runtime.get_version()
    known_capabilities = nvrtc.get_supported_ccs()
    capability = tuple(device.compute_capability)
    if capability < min(known_capabilities):
        remedy = "; install the cuda12 extra, which supports 5.0 and up" if toolkit > 12 else ""
        needs = "CUDA {} needs {}.{} or later".format(toolkit, *min(known_capabilities))
        raise DeviceError(f"the GPU {described(device)} is too old: {needs}{remedy}")
    # numba-cuda assembles for the card's exact architecture, so code for an older one is no way out.
    if capability not in known_capabilities:
        upgrade = 'run pip install --upgrade "cuda-toolkit[nvvm,nvrtc,nvjitlink]==13.*"'
        raise DeviceError(
            f"the GPU {described(device)} is newer than the compiler of CUDA {toolkit}.{toolkit_minor}; "
            + (upgrade if toolkit > 12 else "install colorsweep's cuda13 extra in place of cuda12")
        )
    if (supported := checked(driver.cuDriverGetVersion()) // 1000) < toolkit:
        raise DeviceError(
            f"the NVIDIA driver supports CUDA {supported}, and the compiler is that of CUDA {toolkit}; "
            "update the driver" + (", or install the cuda12 extra" if supported >= 12 else "")
        )
