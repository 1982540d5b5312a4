"""Launches whose parameters are packed, so that starting one is a single call of the driver."""

from typing import Any, NamedTuple

from .api import OUR_STREAM, checked, driver


class Call(NamedTuple):
    """A kernel and its packed parameters. They hold bare addresses, and keep no array alive."""

    function: Any
    blocks: int
    threads: int
    pointers: int
    buffer: Any

    def launch(self) -> None:
        function, blocks, threads, pointers, _ = self
        checked(driver.cuLaunchKernel(function, blocks, 1, 1, threads, 1, 1, 0, OUR_STREAM, pointers, 0))


class Loop(NamedTuple):
    """Calls that are launched `times` over."""

    calls: tuple[Call, ...]
    times: int

    def launch(self) -> None:
        for _ in range(self.times):
            for call in self.calls:
                call.launch()
