"""numba-cuda and the driver's bindings, which no other module imports."""

from typing import Any, TypeAlias

import numpy as np

if not hasattr(np, "row_stack"):  # numba-cuda 0.30 needs it, and NumPy 2.5 removed it.
    setattr(np, "row_stack", np.vstack)  # noqa: B010

from cuda.bindings import driver
from numba import cuda
from numba.cuda.core import event
from numba.cuda.core.rewrites import rewrite_registry
from numba.cuda.cudadrv import dummyarray, nvrtc
from numba.cuda.dispatcher import CUDACache
from numba_cuda import __version__ as NUMBA_CUDA_VERSION

from ..foreign import LEGACY_STREAM
from ..kinds import DeviceError

Dispatcher: TypeAlias = Any
"""A function under `cuda.jit`, which is compiled once for each list of argument types."""
NumbaContext: TypeAlias = Any
"""numba-cuda's object for a GPU's primary context."""
NumbaDevice: TypeAlias = Any
"""numba-cuda's object for a GPU."""

OUR_STREAM = driver.CUstream(LEGACY_STREAM)
"""The legacy default stream. All our work goes there, so it stays in order with Numba's own copies."""

FORKED_MESSAGE = (
    "CUDA can't be used in a process that was forked after CUDA had started; "
    'start workers with multiprocessing\'s "spawn" or "forkserver" method'
)


def describe_status(status: driver.CUresult) -> str:
    """Return the driver's own words for a status, followed by the status's name."""
    is_unknown, words = driver.cuGetErrorString(status)
    return status.name if is_unknown else f"{words.decode()} ({status.name})"


def checked(returned: tuple[Any, ...]) -> Any:
    """Return the value that a call of the driver gave after its status, or raise DeviceError."""
    status = returned[0]
    if not status:
        return returned[-1]
    # We call the driver only once it has started, and it forgets that only in a forked child.
    if status == driver.CUresult.CUDA_ERROR_NOT_INITIALIZED:
        raise DeviceError(FORKED_MESSAGE)
    raise DeviceError(f"CUDA failed, in this call or in earlier work: {describe_status(status)}")
