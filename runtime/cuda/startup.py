"""Starts the driver through numba-cuda, and says in plain words why a GPU can't be used."""

import contextlib
import os
import re
import threading
from collections.abc import Iterator

from ..kinds import DeviceError
from .api import FORKED_MESSAGE, NumbaDevice, checked, cuda, describe_status, driver, nvrtc

_started_by_process: int | None = None
_start_lock = threading.RLock()


def _replace_lock() -> None:
    """Give a forked child a new lock. A thread of its parent, which it lacks, may have held the old one."""
    global _start_lock
    _start_lock = threading.RLock()


if hasattr(os, "register_at_fork"):  # Windows has no fork.
    os.register_at_fork(after_in_child=_replace_lock)


def start_driver() -> None:
    """Start the driver if nobody has. This takes no GPU, so that the first array can choose one."""
    global _started_by_process
    if _started_by_process not in (None, os.getpid()):
        raise DeviceError(FORKED_MESSAGE)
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
        with _start_lock:
            yield
    except DeviceError:
        raise
    except Exception as error:  # The driver's bindings, cuda.core and numba-cuda each raise their own kinds.
        raise DeviceError(_why_unusable(error)) from error


def _why_unusable(error: Exception) -> str:
    """Return the message for an error that was raised while the driver or a context was starting."""
    # After its first failure to start, numba-cuda keeps the driver's status only as text.
    text = " ".join(str(cuda.cuda_error() or error).split())
    status_name = re.search(r"CUDA_ERROR_\w+", text)
    status = getattr(driver.CUresult, status_name.group(), None) if status_name else None
    if status == driver.CUresult.CUDA_ERROR_NOT_INITIALIZED:
        return FORKED_MESSAGE
    first_sentence = text.split(". ")[0].rstrip(":.")
    cause = first_sentence if status is None else describe_status(status)
    return f"CUDA found no usable NVIDIA GPU: {cause}"


def describe_device(device: NumbaDevice) -> str:
    """Return the name and the compute capability of one of Numba's devices."""
    major, minor = device.compute_capability
    return f"{device.name} (compute capability {major}.{minor})"


def require_a_compiler(device: NumbaDevice) -> None:
    """Raise DeviceError, with the remedy, unless the installed compiler makes code that `device` runs."""
    toolkit, toolkit_minor = cuda.runtime.get_version()
    known_capabilities = nvrtc.get_supported_ccs()
    capability = tuple(device.compute_capability)

    if capability < min(known_capabilities):
        oldest_major, oldest_minor = min(known_capabilities)
        needs = f"CUDA {toolkit} needs {oldest_major}.{oldest_minor} or later"
        remedy = "; install the cuda12 extra, which supports 5.0 and up" if toolkit > 12 else ""
        raise DeviceError(f"the GPU {describe_device(device)} is too old: {needs}{remedy}")

    # numba-cuda assembles for the card's exact architecture, so code for an older one is no way out.
    if capability not in known_capabilities:
        if toolkit > 12:
            remedy = 'run pip install --upgrade "cuda-toolkit[nvvm,nvrtc,nvjitlink]==13.*"'
        else:
            remedy = "install colorsweep's cuda13 extra in place of cuda12"
        compiler = f"the compiler of CUDA {toolkit}.{toolkit_minor}"
        raise DeviceError(f"the GPU {describe_device(device)} is newer than {compiler}; {remedy}")

    driver_major = checked(driver.cuDriverGetVersion()) // 1000  # It is 1000 * major + 10 * minor.
    if driver_major < toolkit:
        other_remedy = ", or install the cuda12 extra" if driver_major >= 12 else ""
        raise DeviceError(
            f"the NVIDIA driver supports CUDA {driver_major}, and the compiler is that of CUDA {toolkit}; "
            f"update the driver{other_remedy}"
        )
