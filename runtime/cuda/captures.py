"""Keeps our calls from breaking a CUDA graph that another library is capturing.

Our work joins a capture only through `joining.py`. The entries of cuda.h for cuStreamIsCapturing,
cuThreadExchangeStreamCaptureMode and cuCtxSynchronize give three ways in which other work could break one:

- By default, a capture forbids "potentially unsafe" calls, such as allocations. See `beside_captures`.
- While a blocking stream is captured, our own stream can't be used at all. See `refuse_during_capture`.
- A wait for the whole GPU conflicts with every capture. See `is_any_capture_known`.
"""

import contextlib
from collections.abc import Collection, Iterator

from ..foreign import current_streams, explicit_streams
from .api import OUR_STREAM, checked, driver

_RELAXED_MODE = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
_BLOCKED_BY_CAPTURE = driver.CUresult.CUDA_ERROR_STREAM_CAPTURE_IMPLICIT


@contextlib.contextmanager
def beside_captures() -> Iterator[None]:
    """Let this thread allocate, free, load code and wait for our stream while others capture."""
    previous_mode = checked(driver.cuThreadExchangeStreamCaptureMode(_RELAXED_MODE))
    try:
        yield
    finally:
        checked(driver.cuThreadExchangeStreamCaptureMode(previous_mode))


def is_our_stream_blocked() -> bool:
    """Return whether a blocking stream, such as Warp's, is being captured. Asking breaks nothing."""
    status, _ = driver.cuStreamIsCapturing(OUR_STREAM)
    if not status:
        return False
    if status != _BLOCKED_BY_CAPTURE:
        checked((status,))
    return True


def _is_any_captured(streams: Collection[int]) -> bool:
    """Return whether one of other libraries' `streams` is being captured."""
    return any(checked(driver.cuStreamIsCapturing(stream)) for stream in explicit_streams(streams))


def refuse_during_capture(streams: Collection[int] = ()) -> None:
    """Raise RuntimeError if work that keeps its order with `streams` would break a capture."""
    if is_our_stream_blocked() or (streams and _is_any_captured(streams)):
        raise RuntimeError(
            "another library's stream is capturing a CUDA graph, which our work can't join; "
            "call this outside the capture, or use arrays.record"
        )


def is_any_capture_known() -> bool:
    """Return whether any capture that we can ask about is under way. The driver keeps no list of them."""
    return is_our_stream_blocked() or _is_any_captured(current_streams())
