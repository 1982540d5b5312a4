"""Keeps our work in order with that of other libraries, on their own streams."""

import contextlib
import math
from collections.abc import Collection, Iterator
from typing import Any

from ..foreign import UNKNOWN_STREAM, gpu_memory
from .api import LEGACY_STREAM, checked, driver
from .captures import beside_captures, refuse_during_capture


def order_streams(first: int, then: int) -> None:
    """Make stream `then` wait for the work now in stream `first`. The host doesn't wait."""
    event = checked(driver.cuEventCreate(driver.CUevent_flags.CU_EVENT_DISABLE_TIMING))
    try:
        checked(driver.cuEventRecord(event, first))
        checked(driver.cuStreamWaitEvent(then, event, 0))
    finally:
        checked(driver.cuEventDestroy(event))


def finish_our_work() -> None:
    """Wait for our own stream. A wait for the whole GPU would break a graph that anyone is capturing."""
    refuse_during_capture()
    with beside_captures():
        checked(driver.cuStreamSynchronize(LEGACY_STREAM))


@contextlib.contextmanager
def in_turn_with(streams: Collection[int]) -> Iterator[None]:
    """Put the work started inside after all that is in other libraries' `streams`, and before all to come."""
    refuse_during_capture(streams)
    known = [stream for stream in streams if stream not in (0, UNKNOWN_STREAM)]
    for stream in known:
        order_streams(stream, LEGACY_STREAM)
    try:
        yield
    finally:
        for stream in known:
            order_streams(LEGACY_STREAM, stream)
    if UNKNOWN_STREAM in streams:
        finish_our_work()


def hand_over(array: Any) -> Any:
    """Make the stream of another library's array wait for the kernels that are filling it."""
    if math.prod(array.shape):
        with in_turn_with(gpu_memory(array, "the result").streams()):
            pass
    return array
