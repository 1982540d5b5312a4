"""Tells when Numba compiles, and for how long."""

import contextlib
import math
import sys
import time
from collections.abc import Callable
from typing import Any

from numba.core import event

# A compile is announced once it has gone on for this long. A pause of as long ends it.
_PATIENCE_SECONDS = 2.0


_first_compile_callbacks: list[Callable[[], None]] = []


class _PassListener(event.Listener):
    """Hears of each pass of a compiler."""

    def on_start(self, pass_event: event.Event) -> None:
        while _first_compile_callbacks:
            _first_compile_callbacks.pop(0)()
        slow_compile_notice.hear(pass_event)

    def on_end(self, pass_event: event.Event) -> None:
        slow_compile_notice.hear(pass_event)


def listen_to(events: Any, kind: str) -> None:
    """Hear of the passes of a compiler, given its module of events and its name for a pass."""
    if events is not event:  # numba-cuda has a base class of its own for listeners, and accepts no others.
        events.Listener.register(_PassListener)
    events.register(kind, _PassListener())


def on_first_compile(callback: Callable[[], None]) -> None:
    """Call `callback` once, when code for either device is next compiled rather than loaded."""
    _first_compile_callbacks.append(callback)


def _is_watched_by_a_person() -> bool:
    """Return whether this process prints to a terminal or to a notebook."""
    return sys.stderr is not None and (sys.stderr.isatty() or "ipykernel" in sys.modules)


class SlowCompileNotice:
    """Tells a person, once in a process, why our first calls take so long.

    Attributes:
        is_due: Whether it is still to be given. The command gives a note of its own.
    """

    def __init__(self) -> None:
        self.is_due = True
        self._first_time = self._last_time = -math.inf

    def hear(self, pass_event: event.Event) -> None:
        """Take the start or the end of a pass."""
        if not self.is_due or not str(pass_event.data.get("module")).startswith("colorsweep."):
            return
        now = time.monotonic()
        if pass_event.is_start and now - self._last_time > _PATIENCE_SECONDS:
            self._first_time = now
        self._last_time = now
        if now - self._first_time > _PATIENCE_SECONDS:
            self.is_due = False
            with contextlib.suppress(OSError, ValueError):  # The stream may be full or closed.
                if _is_watched_by_a_person():
                    print("colorsweep: compiling kernels; this happens only on first use", file=sys.stderr)


slow_compile_notice = SlowCompileNotice()


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    """Call `work`. Return its result, and the seconds that it took apart from compiling or loading code."""
    with event.install_listener("numba:compiler_lock", event.TimingListener()) as compiler_time:
        start = time.perf_counter()
        result = work()
        seconds = time.perf_counter() - start
    if compiler_time.done:
        seconds -= compiler_time.duration
    return result, seconds
