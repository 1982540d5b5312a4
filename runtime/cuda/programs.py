"""Programs on CUDA: the forms of CUDA kernel that a `Kernel` is compiled to, and the choice among them.

| Form          | For                                              | A thread takes                  |
|---------------|--------------------------------------------------|---------------------------------|
| item          | an ordinary launch                               | one item                        |
| limited       | a launch whose length is read on the device      | items a whole grid apart        |
| loop          | a `looped` kernel, in one block                  | items a block apart, each turn  |
| elementwise   | an `elementwise` kernel                          | a few items, read before writes |
| tail          | a run of small launches, such as the last colors | one item of each launch         |
"""

import functools
import itertools
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from ..compiling import Function, inline, named
from ..intrinsics import unrolled
from ..kernels import Kernel, Launch, Limit, Repeat
from .api import Dispatcher, cuda
from .compiling import BLOCK, cuda_kernel
from .launching import GpuWork, joined, prepared, repeated

# The threads in each block of the item form and of the limited form.
_ITEM_THREADS = 128
# The threads in the only block of the tail form and of the loop form.
_SINGLE_BLOCK_THREADS = 256
# The ranges of a tail are parameters of its kernel, so that launching one needs no copy to the GPU.
_MAX_TAIL_LAUNCHES = 16
# A launch with a limit often has little to do, so its threads take several items each.
_MAX_LIMITED_BLOCKS = 1024


@functools.cache
def _item_form(kernel: Kernel) -> Dispatcher:
    """Return the CUDA kernel that has a thread for each item."""
    item: Any = kernel.item

    @named(f"cuda_{kernel.name}")
    def entry(start: int, stop: int, args: tuple[Any, ...]) -> None:
        i = start + cuda.grid(1)
        if i < stop:
            item(i, *args)

    return cuda_kernel(entry, kernel.cached)


@functools.cache
def _limited_form(kernel: Kernel) -> Dispatcher:
    """Return the CUDA kernel that runs a grid-stride loop up to the counts of a `Limit`."""
    item: Any = kernel.item

    @named(f"cuda_limited_{kernel.name}")
    def entry(start: int, stop: int, limit: Limit, args: tuple[Any, ...]) -> None:
        limited_stop = min(stop, min(limit.counts[limit.first], limit.counts[limit.second]))
        for i in range(start + cuda.grid(1), limited_stop, cuda.gridsize(1)):
            item(i, *args)

    return cuda_kernel(entry, kernel.cached)


@functools.cache
def _loop_form(kernel: Kernel) -> Dispatcher:
    """Return the CUDA kernel in which one block takes all the turns of a `looped` kernel."""
    item: Any = kernel.item
    items_in_turn: Any = kernel.turns

    @named(f"cuda_loop_{kernel.name}")
    def entry(limit: Limit, args: tuple[Any, ...]) -> None:
        turn = 0
        # A limit of 0 makes this negative, which skips the launch.
        count = min(limit.counts[limit.first], limit.counts[limit.second]) - 1
        while count >= 0:
            count = items_in_turn(turn, *args)
            cuda.syncthreads()  # Every thread has the count before an item can change it.
            for i in range(cuda.threadIdx.x, count, _SINGLE_BLOCK_THREADS):
                item(i, turn, *args)
            cuda.syncthreads()
            turn += 1

    return cuda_kernel(entry, kernel.cached, threads=_SINGLE_BLOCK_THREADS)


@functools.cache
def _elementwise_form(kernel: Kernel, read: Function, write: Function) -> Dispatcher:
    """Return the CUDA kernel in which a thread reads all its items, a block apart, and then writes them."""
    items_per_block = kernel.grain
    items_per_thread = items_per_block // BLOCK

    @inline
    def read_item(k: int, first: int, stop: int, args: tuple[Any, ...]) -> Any:
        """Read the thread's item k. Past the end, read its first again, so that no load is under a branch."""
        i = first + k * BLOCK
        return read(i if i < stop else first, *args)

    @named(f"cuda_elementwise_{kernel.name}")
    def entry(start: int, stop: int, args: tuple[Any, ...]) -> None:
        first = start + cuda.blockIdx.x * items_per_block + cuda.threadIdx.x
        if first < stop:
            values = unrolled(items_per_thread, read_item, (first, stop, args))
            for k in range(items_per_thread):
                i = first + k * BLOCK
                if i < stop:
                    write(i, values[k], *args)

    return cuda_kernel(entry, kernel.cached)


@functools.cache
def _tail_form(kernel: Kernel) -> Dispatcher:
    """Return the CUDA kernel in which one block runs several small launches, with a barrier after each."""
    item: Any = kernel.item

    @named(f"cuda_tail_{kernel.name}")
    def entry(count: int, starts: tuple[int, ...], stops: tuple[int, ...], args: tuple[Any, ...]) -> None:
        for k in range(count):
            i = starts[k] + cuda.threadIdx.x
            if i < stops[k]:
                item(i, *args)
            cuda.syncthreads()

    return cuda_kernel(entry, kernel.cached, threads=_SINGLE_BLOCK_THREADS)


class Form(NamedTuple):
    """A CUDA kernel, and the number of threads and of items in each of its blocks."""

    dispatcher: Dispatcher
    threads: int
    items_per_block: int


def compiled_form(kernel: Kernel) -> Form:
    """Return the form of `kernel` for a launch that has no limit, and that is not part of a tail."""
    if kernel.cooperative:
        return Form(kernel.cooperative, BLOCK, items_per_block=1)
    if kernel.halves:
        return Form(_elementwise_form(kernel, *kernel.halves), BLOCK, kernel.grain)
    if kernel.blocks:
        dispatcher, threads = kernel.blocks()
        return Form(dispatcher, threads, kernel.grain)
    return Form(_item_form(kernel), _ITEM_THREADS, _ITEM_THREADS)


def _group_into_tails(launches: Sequence[Launch]) -> list[tuple[Launch, ...]]:
    """Return the launches in groups, each of which becomes one CUDA launch.

    Neighbors share a group if each fits in one block, and they differ only in their range.
    """

    def group_key(launch: Launch) -> Hashable:
        fits_one_block = launch.stop - launch.start <= _SINGLE_BLOCK_THREADS
        if fits_one_block and launch.kernel.item is not None and not launch.limit:
            return launch.identity()
        return object()  # It equals no other key.

    groups = []
    for _, neighbors in itertools.groupby(launches, group_key):
        run = tuple(neighbors)
        for first in range(0, len(run), _MAX_TAIL_LAUNCHES):
            groups.append(run[first : first + _MAX_TAIL_LAUNCHES])
    return groups


def _prepare_tail(launches: tuple[Launch, ...]) -> GpuWork:
    """Return small launches of one kernel on the same arguments as a single CUDA launch."""
    padding = (0,) * (_MAX_TAIL_LAUNCHES - len(launches))
    starts = tuple(launch.start for launch in launches) + padding
    stops = tuple(launch.stop for launch in launches) + padding
    first = launches[0]
    args = (len(launches), starts, stops, first.args)
    return prepared(_tail_form(first.kernel), 1, _SINGLE_BLOCK_THREADS, args)


def _blocks_for(launch: Launch, items_per_block: int) -> int:
    """Return the number of blocks that cover a launch's range."""
    return (launch.stop - launch.start + items_per_block - 1) // items_per_block


def _prepare_launch(launch: Launch) -> GpuWork:
    """Return one launch, in the form that suits it."""
    kernel = launch.kernel
    if kernel.turns:
        return prepared(_loop_form(kernel), 1, _SINGLE_BLOCK_THREADS, (launch.limit, launch.args))
    if launch.limit:
        blocks = min(_blocks_for(launch, _ITEM_THREADS), _MAX_LIMITED_BLOCKS)
        limited_args = (launch.start, launch.stop, launch.limit, launch.args)
        return prepared(_limited_form(kernel), blocks, _ITEM_THREADS, limited_args)
    form = compiled_form(kernel)
    args = launch.args if kernel.cooperative else (launch.start, launch.stop, launch.args)
    return prepared(form.dispatcher, _blocks_for(launch, form.items_per_block), form.threads, args)


def prepare_repeats(repeats: Sequence[Repeat], graph: bool) -> tuple[list[GpuWork], GpuWork]:
    """Return the work step by step, as a recording takes it, and as a whole.

    The kernels are the same with a graph and without. The compiler may fuse other multiply-adds in a
    kernel's tail form than in its item form, so mixing the two would change the last bits.
    """
    work_of_group: dict[tuple[Launch, ...], GpuWork] = {}
    steps: list[GpuWork] = []
    for launches, times in repeats:
        one_turn = []
        for group in _group_into_tails(launches):
            if group not in work_of_group:
                work_of_group[group] = _prepare_tail(group) if len(group) > 1 else _prepare_launch(group[0])
            one_turn.append(work_of_group[group])
        if times == 1:
            steps += one_turn
        else:
            steps.append(repeated(joined(one_turn), times))
    whole = joined(steps, graph) if graph or len(steps) > 1 else steps[0]
    return steps, whole
