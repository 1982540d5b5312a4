"""numba-cuda and the driver's bindings, which no other module imports."""

from typing import Any

import numpy as np

if not hasattr(np, "row_stack"):  # numba-cuda 0.30 needs it, and NumPy 2.5 removed it.
    setattr(np, "row_stack", np.vstack)  # noqa: B010

from cuda.bindings import driver
from numba import cuda
from numba.cuda.core import event
from numba.cuda.cudadrv import dummyarray, nvrtc
from numba.cuda.dispatcher import CUDACache
from numba_cuda import __version__ as NUMBA_CUDA_VERSION

from ..kinds import DeviceError

# All our work goes to the legacy default stream, in order with Numba's own copies.
LEGACY_STREAM = 1
OUR_STREAM = driver.CUstream(LEGACY_STREAM)

FORKED = (
    "CUDA can't be used in a process that was forked after CUDA had started; "
    'start workers with multiprocessing\'s "spawn" or "forkserver" method'
)


def explained(status: Any) -> str:
    """Return the driver's own words for a status, followed by the status's name."""
    failure, words = driver.cuGetErrorString(status)
    return status.name if failure else f"{words.decode()} ({status.name})"


def checked(returned: tuple[Any, ...]) -> Any:
    """Return the value that a call of the driver gave after its status, or raise DeviceError."""
    if status := returned[0]:
        # We call the driver only once it has started, and it forgets that only in a forked child.
        if status == driver.CUresult.CUDA_ERROR_NOT_INITIALIZED:
            raise DeviceError(FORKED)
        raise DeviceError(f"CUDA failed, in this call or in earlier work: {explained(status)}")
    return returned[-1]
