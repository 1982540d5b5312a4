"""Stand-ins for other libraries' GPU arrays, which work on streams of their own."""

import ctypes
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from colorsweep.arrays import to_device
from colorsweep.runtime import dlpack


def call(name, *args):
    """A function of the driver, which must succeed."""
    from colorsweep.runtime.cuda.api import checked, driver

    return checked(getattr(driver, name)(*args))


def status(name, *args):
    from colorsweep.runtime.cuda.api import driver

    return getattr(driver, name)(*args)[0].name.removeprefix("CUDA_").removeprefix("ERROR_")


def side_stream(blocking=False):
    return int(call("cuStreamCreate", int(not blocking)))


def capture_mode(name):
    from colorsweep.runtime.cuda.api import driver

    return getattr(driver.CUstreamCaptureMode, f"CU_STREAM_CAPTURE_MODE_{name}")


def begin_capture(stream, mode="RELAXED"):
    return status("cuStreamBeginCapture", stream, capture_mode(mode))


def in_thread(function, *args):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *args).result()


def address(array):
    return array.device_ctypes_pointer.value


class Foreign:
    """Like a CuPy array, it names its library's current stream, which it does not own."""

    def __init__(self, values, stream=None):
        self.array, self.stream = to_device(np.int32(values)), stream or side_stream()
        self.gpu = int(call("cuCtxGetDevice"))
        call("cuCtxSynchronize")

    def write(self, values):
        """Leaves the copy pending."""
        self._source = to_device(np.int32(values))
        call("cuStreamSynchronize", 1)
        call("cuMemcpyDtoDAsync", address(self.array), address(self._source), self.array.nbytes, self.stream)

    def read(self):
        return read_on(self.stream, self.array)

    @property
    def __cuda_array_interface__(self):
        return self.array.__cuda_array_interface__ | {"stream": self.stream}


class OnlyDLPack(Foreign):
    __cuda_array_interface__ = property()

    def __dlpack_device__(self):
        return 2, self.gpu

    def __dlpack__(self, stream, **options):
        call("cuEventRecord", event := call("cuEventCreate", 0), self.stream)
        call("cuStreamWaitEvent", stream, event, 0)
        capsule = np.empty(self.array.shape, np.int32).__dlpack__()
        tensor = dlpack._capsule_pointer(capsule, b"dltensor")
        (ctypes.c_uint64 * 2).from_address(tensor)[:] = (
            address(self.array),
            2 | self.gpu << 32,
        )  # Its memory and its device.
        return capsule


def read_on(stream, array):
    """As another library reads it, in its own stream."""
    seen = np.empty(array.shape, array.dtype)
    call("cuMemcpyDtoHAsync", seen.ctypes.data, address(array), seen.nbytes, stream)
    call("cuStreamSynchronize", stream)
    return seen.tolist()
