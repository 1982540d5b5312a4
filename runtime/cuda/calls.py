"""Launches whose parameters are packed, so that starting one is a single call of the driver."""

import ctypes
from typing import NamedTuple

from .api import OUR_STREAM, checked, driver


class Call(NamedTuple):
    """A loaded kernel, the size of its one-dimensional grid, and its packed parameters.

    Attributes:
        threads: The number of threads in each block.
        parameters: The address of a list of pointers, one to each parameter, as the driver takes them.
        buffer: The memory of that list and of the parameters. It has the bare addresses of arrays, and keeps
            none of them alive.
    """

    function: driver.CUfunction
    blocks: int
    threads: int
    parameters: int
    buffer: ctypes.Array[ctypes.c_uint64]

    def launch(self, stream: driver.CUstream | int = OUR_STREAM) -> None:
        """Start the kernel, with no dynamic shared memory."""
        function, blocks, threads, parameters, _ = self
        checked(driver.cuLaunchKernel(function, blocks, 1, 1, threads, 1, 1, 0, stream, parameters, 0))


class Loop(NamedTuple):
    """Calls that are launched `times` over."""

    calls: tuple[Call, ...]
    times: int

    def launch(self) -> None:
        """Start every call of every turn on our stream."""
        for _ in range(self.times):
            for call in self.calls:
                call.launch()
