"""Signals that ask a run to stop, put off until the work in hand is saved."""

import contextlib
import os
import signal
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import typer

from .terminal import discard_output, note

# Ctrl-C, a batch queue or a shutdown, a closed terminal, and a limit on CPU time. Windows has the first two.
_SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGXCPU") if hasattr(signal, name)
]
_STDOUT_AND_STDERR = (1, 2)


@dataclass
class Interrupt:
    """A request to stop. `signal` is the number of the first signal that came, or 0 while none has."""

    signal: int = 0

    @property
    def exit_code(self) -> int:
        """The code that a shell gives a process which that signal ended."""
        return 128 + self.signal if self.signal else 0


def _replaceable_handlers() -> dict[int, Any]:
    """Return the present handlers of the signals that we may take over.

    A program that calls `main` may have handlers of its own, `nohup` ignores SIGHUP, and only the main
    thread gets signals.
    """
    if threading.current_thread() is not threading.main_thread():
        return {}
    handlers = {number: signal.getsignal(number) for number in _SIGNALS}
    defaults = signal.SIG_DFL, signal.default_int_handler
    return {number: handler for number, handler in handlers.items() if handler in defaults}


def _silence_if_closed(terminals: list[int]) -> None:
    """Send to nowhere what was going to a terminal that has closed, since each write would now fail."""
    for descriptor in terminals:
        if not os.isatty(descriptor):
            discard_output(descriptor)


@contextlib.contextmanager
def deferred_interrupt() -> Iterator[Interrupt]:
    """Record a signal that comes during the block, rather than stop.

    After the first, only Ctrl-C stops at once, since the other signals often repeat.
    """
    interrupt = Interrupt()
    original_handlers = _replaceable_handlers()
    terminals = [descriptor for descriptor in _STDOUT_AND_STDERR if os.isatty(descriptor)]

    def defer(number: int, _frame: object) -> None:
        """Record the first signal, and give Ctrl-C its usual effect back."""
        _silence_if_closed(terminals)
        if interrupt.signal:
            return
        interrupt.signal = number
        if signal.SIGINT in original_handlers:
            signal.signal(signal.SIGINT, original_handlers[signal.SIGINT])
        with contextlib.suppress(RuntimeError):  # The signal may have come in the middle of a write.
            again = " again" if number == signal.SIGINT else ""
            note(f"stopping once the results so far are written; Ctrl-C{again} stops at once")

    for number in original_handlers:
        signal.signal(number, defer)
    try:
        yield interrupt
    finally:
        for number, handler in original_handlers.items():
            signal.signal(number, handler)


@contextlib.contextmanager
def stopping_afterward() -> Iterator[None]:
    """Let the block finish if a signal comes, and then end the command."""
    with deferred_interrupt() as interrupt:
        yield
    if interrupt.signal:
        raise typer.Exit(interrupt.exit_code)
