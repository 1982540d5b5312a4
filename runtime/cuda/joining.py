"""Puts our kernels into a CUDA graph that another library is capturing."""

from collections.abc import Callable
from typing import Any

from ..foreign import Memory
from ..recording import Recorder, recording_into
from .memory import array_of, exported


def launch_in_capture(stream: int, work: Callable[[], Any]) -> tuple[Any, list[Memory]]:
    """Record what `work` launches, and launch that on a stream that is being captured.

    Results that the host would check afterward go unchecked, since the graph runs without us.

    Returns:
        The result of `work`, and our own memory that the graph uses, which the caller must keep alive.
    """
    recorder = Recorder()
    recorder.joins_capture = True
    with recording_into(recorder):
        result = work()
    for step in recorder.steps:
        for call in step.parts:
            call.launch(stream)
    memories = dict.fromkeys(memory for step in recorder.steps for memory in step.memories)
    # The graph runs on another stream than ours, so the pool must wait for the GPU before it reuses these.
    return result, [exported(array_of(memory)) for memory in memories if memory.producer is None]
