"""Keeps our work in order with that of other libraries, on their own streams."""

import contextlib
import math
from collections.abc import Collection, Iterator

from ..foreign import LEGACY_STREAM, UNKNOWN_STREAM, explicit_streams, gpu_memory
from ..kinds import Array
from .api import checked, driver
from .captures import beside_captures, refuse_during_capture


def _order_streams(first: int, then: int) -> None:
    """Make stream `then` wait for the work that is in stream `first` so far. The host doesn't wait."""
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
def ordered_with(streams: Collection[int]) -> Iterator[None]:
    """Put the work started inside after all that is in other libraries' `streams`, and before all to come."""
    refuse_during_capture(streams)
    others = explicit_streams(streams)
    for stream in others:
        _order_streams(first=stream, then=LEGACY_STREAM)
    try:
        yield
    finally:
        for stream in others:
            _order_streams(first=LEGACY_STREAM, then=stream)
    if UNKNOWN_STREAM in streams:  # That stream can't be made to wait, so the host does.
        finish_our_work()


def hand_over(array: Array) -> Array:
    """Make the stream of another library's array wait for the kernels that are filling it, and return it."""
    if math.prod(array.shape):
        with ordered_with(gpu_memory(array, "the result").streams()):
            pass
    return array
