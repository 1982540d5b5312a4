"""Keep an update whole: other threads wait for it, and so does Ctrl-C."""

import copy
import functools
import signal
import threading
from collections.abc import Callable
from typing import Any, TypeVar

Method = TypeVar("Method", bound=Callable[..., Any])


class Lockable:
    """The base of an object whose methods may be `uninterrupted`."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._is_broken = False

    def __getstate__(self) -> dict[str, Any]:
        """Return a deep copy of all but the lock, so that even a shallow copy has its own tables."""
        with self._lock:
            return copy.deepcopy({name: value for name, value in vars(self).items() if name != "_lock"})

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._lock = threading.RLock()


def uninterrupted(method: Method) -> Method:
    """Make a method of a `Lockable` run under its lock, with Ctrl-C put off until it is done.

    If the method fails half way, the object refuses all such calls from then on.
    """

    def call_locked(self: Lockable, *args: Any, **options: Any) -> Any:
        """Call the method under the lock, and mark the object as broken if it fails after a change."""
        with self._lock:
            if self._is_broken:
                raise RuntimeError("an earlier update failed half way; make a new incremental coloring")
            try:
                return method(self, *args, **options)
            except BaseException as error:
                # The checks of arguments raise these two, before anything has changed.
                self._is_broken = not isinstance(error, ValueError | TypeError)
                raise

    @functools.wraps(method)
    def call_deferring_interrupts(self: Lockable, *args: Any, **options: Any) -> Any:
        """Call the method with a handler that only notes Ctrl-C, and then pass that on to the real one."""
        handler = signal.getsignal(signal.SIGINT)
        if threading.current_thread() is not threading.main_thread() or not callable(handler):
            return call_locked(self, *args, **options)
        interrupts: list[Any] = []
        signal.signal(signal.SIGINT, lambda number, frame: interrupts.append((number, frame)))
        try:
            return call_locked(self, *args, **options)
        finally:
            signal.signal(signal.SIGINT, handler)
            if interrupts:
                number, frame = interrupts[0]
                handler(number, frame)

    return call_deferring_interrupts  # type: ignore[return-value]
