"""The one way to start work: `launch` it now, or `prepare` it to be called many times.

Either way, work that is started while this thread records is recorded instead. So a function that
goes on to read a result must first call `refuse_while_recording`.
"""

import functools
import itertools
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
from numba.core.errors import TypingError

from .compiling import compile_error
from .devices import cuda_runtime
from .foreign import on_gpu
from .kernels import Launch, Repeat
from .kinds import Device
from .recording import Step, current_recording
from .threads import Table, point_at


@dataclass(frozen=True, eq=False, slots=True)
class Program:
    """Compiled work. A call runs it as a `whole`, or records its `steps`."""

    device: Device
    steps: Sequence[Step]
    whole: Step

    def __call__(self) -> None:
        if (recording := current_recording()) is None:
            self.whole()
        else:
            recording._add(self.device, self.steps)

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "prepared work holds the addresses of its arrays, so it can't be copied; prepare it again"
        )


def _in_stretches(work: Sequence[Launch | Repeat]) -> list[Repeat]:
    """Return all of `work` as repeats, some of them of one turn, without what has nothing to do."""
    stretches: list[Repeat] = []
    for is_repeat, run in itertools.groupby(work, lambda each: isinstance(each, Repeat)):
        parts: list[Any] = list(run)
        for launches, times in parts if is_repeat else [(parts, 1)]:
            busy = [each for each in launches if each.stop > each.start]
            if busy and times > 0:
                stretches.append(Repeat(busy, times))
    return stretches


def prepare(device: Device, *launches: Launch | Repeat, graph: bool = False) -> Program:
    """A function that runs `launches` in order, each one finishing before the next begins.

    On the CPU the whole sequence runs in compiled code. On CUDA, `graph` makes it one CUDA graph,
    or a few if it has a long `Repeat`.
    Scalar arguments are fixed here; what changes between runs belongs in an array.
    """
    if not (work := _in_stretches(launches)):
        return Program(device, [], lambda: None)
    try:
        if device == "cuda":
            return Program(device, *cuda_runtime().starts_of(work, graph))
        return Program(device, [table := Table(work)], table)
    except TypingError as error:
        if all(each.kernel.cached for stretch in work for each in stretch.launches):
            raise
        raise compile_error(error, device) from None
    except KeyError as error:  # This is how numba-cuda says that it lacks one.
        if not (error.args and isinstance(ufunc := error.args[0], np.ufunc)):
            raise
        raise TypeError(
            f"np.{ufunc.__name__} can't be compiled for {device}; use math or a built-in"
        ) from None


def launch(device: Device, *work: Any) -> None:
    """Start some launches in order, or one function on the host."""
    (Program(device, work, work[0]) if work and callable(work[0]) else prepare(device, *work))()


def for_any_vectors(
    launches: Callable[[np.ndarray, np.ndarray], Sequence[Launch | Repeat]], size: int, dtype: np.dtype
) -> Callable[[np.ndarray, Any], bool]:
    """CPU work on an output and an input that are other arrays in each call, at a cost of microseconds.

    `launches` gets a stand-in for each, as a column, whose length its kernels must not read. The result
    runs them, or returns False unless both are plain, separate vectors of `size` and `dtype`.
    """
    stand_ins, shape = (np.empty((1, 1), dtype), np.empty((1, 1), dtype)), (size,)
    table, in_use = Table(_in_stretches(launches(*stand_ins))), threading.Lock()
    words = np.array([(word, i) for i in (0, 1) for word in table.words_for(stand_ins[i])], np.int64)

    def run(out: np.ndarray, source: Any) -> bool:
        if (
            type(source) is np.ndarray
            and out.shape == source.shape == shape
            and out.dtype == source.dtype == dtype
            and out.flags.carray
            and source.flags.carray
            and current_recording() is None
        ):
            with in_use:  # Or another thread could point the table at arrays that it then frees.
                if point_at(words, out, source):
                    table()
                    return True
        return False

    return run


def planned(function: Callable[..., None]) -> Callable[..., None]:
    """For a function that checks its arguments, and then only launches work on their device.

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
