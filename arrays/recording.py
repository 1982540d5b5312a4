"""Work that is recorded once, and replayed."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any

Step = Callable[[], None]

_thread = threading.local()


class Recording:
    """What `record` took down. Call it to do that work, on the arrays as they are then."""

    def __init__(self) -> None:
        self._device: str | None = None
        self._steps: list[Any] = []
        self._checks: list[Step] = []
        self._replay: list[Step] | None = None

    def _finish(self) -> None:
        self._replay = self._steps
        if self._device == "cuda":
            from .cuda.launching import graph_of

            self._replay = [graph_of(self._steps)]

    def __call__(self) -> None:
        if self._replay is None:
            raise RuntimeError(
                "a recording can be replayed only after its `with` block has ended, with no error"
            )
        if (outer := current_recording()) is not None:
            submit(self._device or "cpu", *self._steps)
            outer._checks += self._checks
            return
        if self._device == "cuda":
            from .cuda.runtime import device_id

            device_id()  # Makes the context current, in case this is a new thread.
        for step in self._replay + self._checks:
            step()


def current_recording() -> Recording | None:
    return getattr(_thread, "recording", None)


@contextlib.contextmanager
def record() -> Iterator[Recording]:
    """Take down this thread's primitives and sweeps, in place of running them.

    On the GPU they become one CUDA graph, and on the CPU a list of calls. Arguments are checked,
    and numbers are fixed, when recorded. Every call needs explicit outputs.

    >>> import numpy as np
    >>> from colorsweep.arrays import array_scan
    >>> x = np.ones(4, int)
    >>> with record() as replay:
    ...     _ = array_scan(x, x)
    >>> replay(), replay(), x.tolist()
    (None, None, [1, 3, 6, 10])
    """
    if current_recording() is not None:
        raise RuntimeError("this thread is already recording")
    _thread.recording = recording = Recording()
    try:
        yield recording
    finally:
        _thread.recording = None
    recording._finish()


def submit(device: str, *steps: Step) -> None:
    """Run `steps`, or record them."""
    if (recording := current_recording()) is None:
        for step in steps:
            step()
    elif steps:
        if recording._device not in (None, device):
            raise ValueError(
                f"a recording keeps to one device, and this one has work for {recording._device}"
            )
        recording._device = device
        recording._steps += steps


def check_after(check: Step) -> None:
    """Call `check`, which reads results on the host, now or at the end of each replay."""
    if (recording := current_recording()) is None:
        check()
    else:
        recording._checks.append(check)


def refuse_while_recording(what: str) -> None:
    if current_recording() is not None:
        raise RuntimeError(
            f"{what} can't be recorded, since its result is needed at once; "
            "record only primitives and sweeps, with explicit outputs"
        )
