"""The one way to start work: `launch` it now, or `prepare` it to be called many times.

Either way, work that is started while this thread records is recorded instead. So a function that
goes on to read a result must first call `refuse_while_recording`.
"""

import contextlib
import functools
import itertools
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from .addresses import redirect_arguments
from .devices import cuda_runtime
from .foreign import on_gpu
from .kernels import Launch, Repeat
from .kinds import Array, Device
from .recording import Step, current_recording
from .refusals import explaining_errors
from .threads import Table


@dataclass(frozen=True, eq=False, slots=True)
class Program:
    """Compiled work. A call runs it, or records it if the thread is recording.

    Attributes:
        steps: The work piece by piece, as a recording takes it.
        whole: The same work as one piece, which is the faster way to run it.
    """

    device: Device
    steps: Sequence[Step]
    whole: Step

    def __call__(self) -> None:
        recorder = current_recording()
        if recorder is None:
            self.whole()
        else:
            recorder.add(self.device, self.steps)

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "prepared work holds the addresses of its arrays, so it can't be copied; prepare it again"
        )


def _as_repeats(work: Sequence[Launch | Repeat]) -> list[Repeat]:
    """Return all of `work` as repeats, without whatever has nothing to do.

    Single launches that follow each other become a repeat of one turn.
    """
    repeats: list[Repeat] = []
    for is_repeat, group in itertools.groupby(work, lambda part: isinstance(part, Repeat)):
        parts: list[Any] = list(group)
        candidates = parts if is_repeat else [Repeat(parts, times=1)]
        for launches, times in candidates:
            nonempty = [each for each in launches if each.stop > each.start]
            if nonempty and times > 0:
                repeats.append(Repeat(nonempty, times))
    return repeats


def prepare(device: Device, *launches: Launch | Repeat, graph: bool = False) -> Program:
    """Return a function that runs `launches` in order, each one finishing before the next begins.

    On the CPU the whole sequence runs in compiled code. On CUDA, `graph` makes it one CUDA graph,
    or a few if it has a long `Repeat`.
    Scalar arguments are fixed here; what changes between runs belongs in an array.
    """
    repeats = _as_repeats(launches)
    if not repeats:
        return Program(device, steps=[], whole=lambda: None)
    # Only the kernels that hold a user's function are not cached. A fault in any other is ours.
    are_ours = all(each.kernel.cached for repeat in repeats for each in repeat.launches)
    with contextlib.nullcontext() if are_ours else explaining_errors(device):
        if device == "cuda":
            steps, whole = cuda_runtime().prepare_repeats(repeats, graph)
            return Program(device, steps, whole)
        table = Table(repeats)
        return Program(device, steps=[table], whole=table)


def launch(device: Device, *work: Any) -> None:
    """Start some launches and repeats in order, or else one function of no arguments on the host."""
    if work and callable(work[0]):
        program = Program(device, steps=work, whole=work[0])
    else:
        program = prepare(device, *work)
    program()


def for_any_vectors(
    launches: Callable[[np.ndarray, np.ndarray], Sequence[Launch | Repeat]], size: int, dtype: np.dtype
) -> Callable[[np.ndarray, Array], bool]:
    """Prepare CPU work on an output and an input that are other arrays in each call.

    Args:
        launches: Gives the work for an output and an input. It gets a stand-in for each, as a column, whose
            length its kernels must not read.
        size: The length of both vectors.
        dtype: The type of both vectors.

    Returns:
        A function `run(out, source)`, whose overhead is microseconds. Unless both are plain, separate vectors
        of `size` and `dtype`, it does nothing and returns False.
    """
    shape = (size,)
    out_stand_in = np.empty((1, 1), dtype)
    source_stand_in = np.empty((1, 1), dtype)
    table = Table(_as_repeats(launches(out_stand_in, source_stand_in)))
    table_in_use = threading.Lock()
    out_slots = [(slot, 0) for slot in table.slots_holding(out_stand_in)]
    source_slots = [(slot, 1) for slot in table.slots_holding(source_stand_in)]
    slots = np.array(out_slots + source_slots, np.int64)

    def run(out: np.ndarray, source: Array) -> bool:
        if (
            type(source) is np.ndarray
            and out.shape == source.shape == shape
            and out.dtype == source.dtype == dtype
            and out.flags.carray
            and source.flags.carray
            and current_recording() is None
        ):
            with table_in_use:  # Or another thread could point the table at arrays that it then frees.
                are_separate = redirect_arguments(slots, out, source)
                if are_separate:
                    table()
                    return True
        return False

    return run


def planned(function: Callable[..., None]) -> Callable[..., None]:
    """Decorate a function that checks its arguments, and then only launches work on their device.

    On CUDA it runs once for each layout of its arrays and value of its other arguments. Later calls
    repeat its launches, which takes a fraction of the time. Its first argument must be an array, and
    its working memory must come from `scratch`.
    """

    @functools.wraps(function)
    def call(*args: Any) -> None:
        if on_gpu(args[0]) and current_recording() is None:
            cuda_runtime().run_planned(function, args)
        else:
            function(*args)

    return call
