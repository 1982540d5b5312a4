"""Work described once for both devices: kernels, their launches, and programs of launches."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from numba.core.errors import TypingError

from .compiling import Function, inline, source_hash
from .devices import Device


@dataclass(frozen=True, eq=False)
class Kernel:
    """A function of one item, to be run over a range of items that don't conflict.

    Attributes:
        item: `item(i, *args)`, under `inline`.
        cost: Rough nanoseconds an item on one core. It decides when threads pay.
        span: `span(start, stop, *args)`, a faster CPU loop with the same effect.
        grain: Threads split a range at multiples of this from its start.
        cached: Whether the code may be cached on disk. We can't see edits to what a user's
            function calls, so those are compiled anew in each process.
        blocks: With `span`, in place of `item`: returns a CUDA kernel `(start, stop, args)` that
            takes `grain` items a block, and its threads a block.
    """

    item: Function | None
    cost: float
    span: Function | None = None
    grain: int = 64
    cached: bool = True
    blocks: Callable[[], tuple[Any, int]] | None = None

    @property
    def name(self) -> str:
        function: Any = self.item or self.span
        return f"{function.__name__}_{source_hash(function)}"

    def over(self, start: int, stop: int, *args: Any) -> "Launch":
        return Launch(self, int(start), int(stop), args)


@dataclass(frozen=True, eq=False)
class Launch:
    """A kernel, the items start..stop that it covers, and its arrays and scalars."""

    kernel: Kernel
    start: int
    stop: int
    args: tuple[Any, ...]


def kernel(cost: float) -> Callable[[Function], Kernel]:
    """Make a kernel of a function of one item."""
    return lambda function: Kernel(inline(function), cost)


def program(launches: Sequence[Launch], device: Device, *, graph: bool = False) -> Callable[[], None]:
    """A function that runs `launches` in order, each one finishing before the next begins.

    On the CPU the whole sequence runs in compiled code. On CUDA, `graph` records it once as a
    CUDA graph. Scalar arguments are fixed here; what changes between runs belongs in an array.
    """
    launches = [launch for launch in launches if launch.stop > launch.start]
    try:
        if device == "cuda":
            from .cuda.launching import CudaProgram

            return CudaProgram(launches, graph)
        from .threads import ThreadedProgram

        return ThreadedProgram(launches)
    except TypingError as error:
        if all(launch.kernel.cached for launch in launches):
            raise
        # Numba nests one report for each of our drivers; the innermost is about the user's line.
        innermost = re.split(r"Failed in \w+ mode pipeline.*\n", str(error))[-1].partition("raised from")[0]
        raise TypeError(f"your function can't be compiled for {device}:\n{innermost.strip()}") from None


def run(device: Device, *launches: Launch) -> None:
    program(launches, device)()
