"""Work described once for both devices: kernels, and their launches."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from .compiling import Function, inline, named, source_hash
from .kinds import DeviceArray, Scalar

# The items of an `elementwise` kernel that one block of a GPU takes, which is four for each thread.
_ELEMENTWISE_GRAIN = 1024


@dataclass(frozen=True, eq=False)
class Kernel:
    """A function of one item, to be run over a range of items that don't conflict.

    Attributes:
        item: The function `item(i, *args)`, under `inline`. It is None if each device has another form.
        cost: Roughly the nanoseconds that an item takes on one core. It decides when threads pay.
        span: A faster CPU loop `span(start, stop, *args)`, with the same effect as a loop over `item`.
        grain: Threads split a range at multiples of this from its start.
        cached: Whether the code may be cached on disk. We can't see edits to what a user's
            function calls, so those are compiled anew in each process.
        blocks: Stands in for `item` on CUDA. It returns a CUDA kernel `(start, stop, args)` that takes
            `grain` items in each block, and the number of threads in such a block.
        halves: The functions that read and that write an item of an `elementwise` kernel.
        cooperative: A CUDA kernel with no CPU twin, whose items are whole blocks. See `block_kernel`.
        turns: The function that gives the number of items in each turn of a `looped` kernel.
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
        """An identifier that no other kernel of ours has, made of the module, the function and its hash."""
        function = self.item or self.span
        assert function is not None, "a cooperative kernel is compiled under its function's own name"
        module = str(function.__module__).removeprefix("colorsweep.").replace(".", "_")
        return f"{module}_{function.__name__}_{source_hash(function)}"

    def over(self, start: int, stop: int, *args: Any, weight: float = 1) -> "Launch":
        """Return a launch over the items from `start` up to `stop`, at `weight` times the usual cost."""
        return Launch(self, int(start), int(stop), args, weight)


class Limit(NamedTuple):
    """Two indices into an int64 array on the device. A launch stops at the smaller of the counts there."""

    counts: DeviceArray
    first: int
    second: int


@dataclass(frozen=True, eq=False)
class Launch:
    """A kernel with the range of items that it is to cover, and with its arguments.

    Attributes:
        args: The arrays, numbers and tuples of those that follow the item's number in each call.
        weight: A factor on the kernel's cost, for items whose size depends on the launch.
        limit: Counts on the device that may stop the launch before `stop`. It must not change them.
    """

    kernel: Kernel
    start: int
    stop: int
    args: tuple[Any, ...]
    weight: float = 1
    limit: Limit | None = None

    def up_to(self, counts: DeviceArray, first: int, second: int | None = None) -> "Launch":
        """Return a launch that also stops at `counts[first]` and `counts[second]`, read when it runs."""
        return replace(self, limit=Limit(counts, first, first if second is None else second))

    def identity(self) -> tuple[Any, ...]:
        """Return a key that is equal for launches of one kernel on the same arguments, over any range."""
        return self.kernel, *map(id, self.args)


class Repeat(NamedTuple):
    """Launches that run `times` over, and that are prepared and stored only once.

    Their arguments are the same in every turn, so whatever tells the turns apart must be in an array.
    """

    launches: Sequence[Launch]
    times: int


def kernel(cost: float, grain: int = 64) -> Callable[[Function], Kernel]:
    """Return a decorator that makes a `Kernel` of a function of one item."""
    return lambda function: Kernel(inline(function), cost, grain=grain)


def looped(turns: Function) -> Callable[[Function], Kernel]:
    """Return a decorator that makes a kernel of `function(i, turn, *args)`, for work of unknown length.

    Turn after turn it covers `turns(turn, *args)` items, until that is negative. One CPU thread, or one
    block of a GPU, does it all. Launch it over one item, with a limit.
    """

    def make_kernel(function: Function) -> Kernel:
        item = inline(function)
        items_in_turn = inline(turns)

        @inline
        @named(f"loop{function.__name__}_{source_hash(function)}")
        def run_all_turns(start: int, stop: int, *args: Any) -> None:
            turn = 0
            count = 0
            while count >= 0:
                count = items_in_turn(turn, *args)
                for i in range(count):
                    item(i, turn, *args)
                turn += 1

        return Kernel(item, cost=1, span=run_all_turns, turns=items_in_turn)

    return make_kernel


def elementwise(read: Function, write: Function, **options: Any) -> Kernel:
    """Return the kernel `write(i, read(i, *args), *args)`, for work that only streams through memory.

    A GPU thread reads several items before it writes any, or too few loads would be in flight.
    `options` are other fields of the `Kernel`.
    """

    @inline
    @named(f"each{read.__name__}")
    def item(i: int, *args: Any) -> None:
        write(i, read(i, *args), *args)

    return Kernel(item, grain=_ELEMENTWISE_GRAIN, halves=(read, write), **options)


@kernel(cost=0.5)
def fill(i: int, array: DeviceArray, value: Scalar) -> None:
    """Set every item of a vector to `value`."""
    array[i] = value
