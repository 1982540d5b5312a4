"""Work described once for both devices: kernels, and their launches."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from .compiling import Function, inline, named, source_hash
from .kinds import Array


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
        blocks: On CUDA, in place of `item`: returns a CUDA kernel `(start, stop, args)` that
            takes `grain` items a block, and its threads a block.
        halves: The two parts of an `elementwise` item.
        cooperative: A CUDA kernel with no CPU twin, whose items are whole blocks. See `block_kernel`.
        turns: For work whose length only the device knows. See `looped`.
    """

    item: Function | None
    cost: float
    span: Function | None = None
    grain: int = 64
    cached: bool = True
    blocks: Callable[[], tuple[Any, int]] | None = None
    halves: tuple[Function, Function] | None = None
    cooperative: Any = None
    turns: Function | None = None

    @property
    def name(self) -> str:
        function: Any = self.item or self.span
        module = str(function.__module__).removeprefix("colorsweep.").replace(".", "_")
        return f"{module}_{function.__name__}_{source_hash(function)}"

    def over(self, start: int, stop: int, *args: Any, weight: float = 1) -> "Launch":
        return Launch(self, int(start), int(stop), args, weight)


class Limit(NamedTuple):
    """Two places in an int64 array on the device. A launch stops at the smaller, and changes neither."""

    counts: Array
    first: int
    second: int


@dataclass(frozen=True, eq=False)
class Launch:
    """A kernel, the items start..stop that it covers, its arrays and scalars, and a factor on its cost."""

    kernel: Kernel
    start: int
    stop: int
    args: tuple[Any, ...]
    weight: float = 1
    limit: Limit | None = None

    def up_to(self, counts: Array, first: int, second: int | None = None) -> "Launch":
        """Stop at `counts[first]` and `counts[second]` too, as they are when it runs."""
        return replace(self, limit=Limit(counts, first, first if second is None else second))

    def identity(self) -> tuple[Any, ...]:
        """Equal for launches that differ only in their range."""
        return self.kernel, *map(id, self.args)


class Repeat(NamedTuple):
    """Launches that run `times` over, and that are prepared and stored only once.

    Their arguments are the same in every turn, so whatever tells the turns apart must be in an array.
    """

    launches: Sequence[Launch]
    times: int


def kernel(cost: float, grain: int = 64) -> Callable[[Function], Kernel]:
    """Make a kernel of a function of one item."""
    return lambda function: Kernel(inline(function), cost, grain=grain)


def looped(turns: Function) -> Callable[[Function], Kernel]:
    """Make a kernel of `function(i, turn, *args)`, to be launched over one item, with a limit.

    Turn after turn it covers `turns(turn, *args)` items, until that is negative. One CPU thread, or one
    block of a GPU, does it all.
    """

    def make(function: Function) -> Kernel:
        item, size = inline(function), inline(turns)

        @inline
        @named(f"loop{function.__name__}_{source_hash(function)}")
        def span(start: int, stop: int, *args: Any) -> None:
            turn = count = 0
            while count >= 0:
                count = size(turn, *args)
                for i in range(count):
                    item(i, turn, *args)
                turn += 1

        return Kernel(item, 1, span=span, turns=size)

    return make


def elementwise(read: Function, write: Function, **options: Any) -> Kernel:
    """The kernel `write(i, read(i, *args), *args)`, for work that only streams through memory.

    A GPU thread reads several items before it writes any, or too few loads would be in flight.
    """

    def item(i: int, *args: Any) -> None:
        write(i, read(i, *args), *args)

    return Kernel(inline(named(f"each{read.__name__}")(item)), grain=1024, halves=(read, write), **options)


@kernel(cost=0.5)
def fill(i: int, array: Array, value: Any) -> None:
    array[i] = value
