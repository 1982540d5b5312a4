"""Keeps our calls from breaking a CUDA graph that another library is capturing.

Our work never joins a capture. The entries of cuda.h for cuThreadExchangeStreamCaptureMode,
cuStreamIsCapturing and cuCtxSynchronize give three ways in which it could still break one:

- By default, a capture forbids "potentially unsafe" calls, such as allocations. See `beside_captures`.
- While a blocking stream is captured, our own stream can't be used at all. See `refuse_during_capture`.
- A wait for the whole GPU conflicts with every capture. See `is_capture_in_sight`.
"""

import contextlib
from collections.abc import Iterable, Iterator

from ..foreign import UNKNOWN_STREAM, current_streams
from .api import OUR_STREAM, checked, driver

_RELAXED = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
_IMPLICIT = driver.CUresult.CUDA_ERROR_STREAM_CAPTURE_IMPLICIT


@contextlib.contextmanager
def beside_captures() -> Iterator[None]:
    """Let this thread allocate, free, load code and wait for our stream while others capture."""
    mode = checked(driver.cuThreadExchangeStreamCaptureMode(_RELAXED))
    try:
        yield
    finally:
        checked(driver.cuThreadExchangeStreamCaptureMode(mode))


def is_our_stream_blocked() -> bool:
    """Return whether a blocking stream, such as Warp's, is being captured. Asking breaks nothing."""
    status, _ = returned = driver.cuStreamIsCapturing(OUR_STREAM)
    if status and status != _IMPLICIT:
        checked(returned)
    return bool(status)


def _is_any_captured(streams: Iterable[int]) -> bool:
    named = (stream for stream in streams if stream not in (0, UNKNOWN_STREAM))
    return any(checked(driver.cuStreamIsCapturing(stream)) for stream in named)


def refuse_during_capture(streams: Iterable[int] = ()) -> None:
    """Raise RuntimeError if work that keeps its order with `streams` would break a capture."""
    if is_our_stream_blocked() or (streams and _is_any_captured(streams)):
        raise RuntimeError(
            "another library's stream is capturing a CUDA graph, which our work can't join; "
            "call this outside the capture, or use arrays.record"
        )


def is_capture_in_sight() -> bool:
    """Return whether any capture that we can ask about is under way. The driver keeps no list of them."""
    return is_our_stream_blocked() or _is_any_captured(current_streams())
