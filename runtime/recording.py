"""Work that is recorded once, and replayed."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

Step = Callable[[], None]
"""A piece of work that is ready to start. On CUDA it is a `GpuWork`."""


class Recorder:
    """Collects the work that a thread starts while it records.

    Attributes:
        device: The device of all the steps, or None while there are none.
        steps: The work, in order.
        checks: Functions that read results on the host, to be called after all the steps.
        scratch: The working memory of the steps on a GPU. Any thread may replay them, so they can't use
            that of the thread that recorded them.
        joins_capture: Whether the steps are to be launched into a graph that another library is capturing.
    """

    def __init__(self) -> None:
        self.device: str | None = None
        self.steps: list[Any] = []
        self.checks: list[Step] = []
        self.scratch: dict[Any, Any] = {}
        self.joins_capture = False

    def add(self, device: str | None, steps: Sequence[Step]) -> None:
        """Append some steps, which must be for the same device as those before."""
        if not steps:
            return
        if self.device not in (None, device):
            raise ValueError(f"a recording keeps to one device, and this one has work for {self.device}")
        self.device = device
        self.steps += steps


class _ThreadState(threading.local):
    recorder: Recorder | None = None


_thread = _ThreadState()


class Recording:
    """The work that `record` took down. Call it to do that work, on the arrays as they are then."""

    def __init__(self) -> None:
        self._recorder = Recorder()
        self._replay: list[Step] | None = None  # It is None until the `with` block has ended.

    def _finish(self) -> None:
        """Make the steps ready to replay. On CUDA they become one graph."""
        steps = self._recorder.steps
        self._replay = [steps[0].graph_of(steps)] if self._recorder.device == "cuda" else steps

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "a recording holds the addresses of its arrays, so it can't be copied; record it again"
        )

    def __call__(self) -> None:
        steps = replay_steps(self)
        outer = current_recording()
        if outer is None:
            for step in steps:
                step()
        else:
            outer.add(self._recorder.device, self._recorder.steps)
            outer.checks += self._recorder.checks


def replay_steps(recording: Recording) -> list[Step]:
    """Return the functions that a replay calls in turn, for a caller who can't afford its overhead."""
    if recording._replay is None:
        raise RuntimeError("a recording can be replayed only after its `with` block has ended, with no error")
    return recording._replay + recording._recorder.checks


def current_recording() -> Recorder | None:
    """Return what collects this thread's work, or None if the thread is not recording."""
    return _thread.recorder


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
    recording = Recording()
    with recording_into(recording._recorder):
        yield recording
    recording._finish()


@contextlib.contextmanager
def recording_into(recorder: Recorder) -> Iterator[None]:
    """Send the work that this thread starts inside the block to `recorder`."""
    if current_recording() is not None:
        raise RuntimeError("this thread is already recording")
    _thread.recorder = recorder
    try:
        yield
    finally:
        _thread.recorder = None


def check_after(check: Step) -> None:
    """Call `check`, which reads results on the host: at once, or at the end of each replay if recording."""
    recorder = current_recording()
    if recorder is None:
        check()
    else:
        recorder.checks.append(check)


def refuse_while_recording(what: str) -> None:
    """Raise RuntimeError if this thread is recording. Call it before work whose result is read at once."""
    if current_recording() is not None:
        raise RuntimeError(
            f"{what} can't be recorded, since its result is needed at once; "
            "record only primitives and sweeps, with explicit outputs"
        )
