"""Ctrl-C, put off until the work in hand is whole."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from typing import Any

from .terminal import note


@contextlib.contextmanager
def deferred_interrupt() -> Iterator[threading.Event]:
    """The first Ctrl-C sets the event, and the second raises as usual."""
    asked = threading.Event()

    def defer(*_: Any) -> None:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        asked.set()
        with contextlib.suppress(RuntimeError, OSError):  # stderr may be in mid-write, or a dead pipe.
            note("stopping once the frames so far are written; Ctrl-C again stops at once")

    # A program that calls `main` may have a handler of its own, and only its main thread gets signals.
    is_ours = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if is_ours := is_ours and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, defer)
    try:
        yield asked
    finally:
        if is_ours:
            signal.signal(signal.SIGINT, signal.default_int_handler)
