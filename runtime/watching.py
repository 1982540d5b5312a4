"""Tells when Numba compiles, and for how long."""

import time
from collections.abc import Callable
from typing import Any

from numba.core import event


def on_first_compile(callback: Callable[[], None], device: str) -> None:
    """Call `callback` once, if code for the CPU or for `device` is compiled rather than loaded."""
    pending = [callback]

    class Listener(event.Listener):
        """Hears of each pass of the compiler."""

        def on_start(self, _: event.Event) -> None:
            while pending:
                pending.pop()()

        def on_end(self, _: event.Event) -> None:
            """Do nothing. Numba requires this method."""

    event.register("numba:run_pass", Listener())
    if device == "cuda":
        from .cuda.api import event as cuda_event

        # numba-cuda has a base class of its own for listeners, and accepts no others.
        cuda_event.Listener.register(Listener)
        cuda_event.register("numba-cuda:run_pass", Listener())


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    """Call `work`. Return its result, and the seconds that it took apart from compiling or loading code."""
    with event.install_listener("numba:compiler_lock", event.TimingListener()) as compiler_time:
        start = time.perf_counter()
        result = work()
        seconds = time.perf_counter() - start
    if compiler_time.done:
        seconds -= compiler_time.duration
    return result, seconds
