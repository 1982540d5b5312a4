"""Programs on CUDA: a thread for each item of a `Kernel`."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

from ..compiling import Function, inline, named
from ..intrinsics import unrolled
from ..kernels import Kernel, Launch, Limit, Repeat
from .api import cuda
from .compiling import BLOCK, cuda_kernel
from .launching import Start, joined, prepared, repeated

ITEM_BLOCK = 128
TAIL = 256
# The ranges of a tail are parameters of its kernel, so that launching one needs no copy to the GPU.
_MOST_SPANS = 16
# A launch with a limit often has little to do, so its threads take several items each.
_MOST_BLOCKS = 1024


@functools.cache
def item_kernel(kernel: Kernel) -> Any:
    item: Any = kernel.item

    @named(f"cuda_{kernel.name}")
    def entry(start: int, stop: int, args: tuple[Any, ...]) -> None:
        i = start + cuda.grid(1)
        if i < stop:
            item(i, *args)

    return cuda_kernel(entry, kernel.cached)


@functools.cache
def limited_kernel(kernel: Kernel) -> Any:
    item: Any = kernel.item

    @named(f"cuda_limited_{kernel.name}")
    def entry(start: int, stop: int, limit: Limit, args: tuple[Any, ...]) -> None:
        last = min(stop, min(limit.counts[limit.first], limit.counts[limit.second]))
        for i in range(start + cuda.grid(1), last, cuda.gridsize(1)):
            item(i, *args)

    return cuda_kernel(entry, kernel.cached)


@functools.cache
def loop_kernel(kernel: Kernel) -> Any:
    item: Any = kernel.item
    turns: Any = kernel.turns

    @named(f"cuda_loop_{kernel.name}")
    def entry(limit: Limit, args: tuple[Any, ...]) -> None:
        turn, count = 0, min(limit.counts[limit.first], limit.counts[limit.second]) - 1
        while count >= 0:
            count = turns(turn, *args)
            cuda.syncthreads()
            for i in range(cuda.threadIdx.x, count, TAIL):
                item(i, turn, *args)
            cuda.syncthreads()
            turn += 1

    return cuda_kernel(entry, kernel.cached, TAIL)


@functools.cache
def elementwise_kernel(kernel: Kernel, read: Function, write: Function) -> Any:
    grain, turns = kernel.grain, kernel.grain // BLOCK

    @inline
    def read_turn(turn: int, first: int, stop: int, args: tuple[Any, ...]) -> Any:
        return read(first + turn * BLOCK if first + turn * BLOCK < stop else first, *args)

    @named(f"cuda_elementwise_{kernel.name}")
    def entry(start: int, stop: int, args: tuple[Any, ...]) -> None:
        first = start + cuda.blockIdx.x * grain + cuda.threadIdx.x
        if first < stop:
            held = unrolled(turns, read_turn, (first, stop, args))
            for turn in range(turns):
                if first + turn * BLOCK < stop:
                    write(first + turn * BLOCK, held[turn], *args)

    return cuda_kernel(entry, kernel.cached)


@functools.cache
def tail_kernel(kernel: Kernel) -> Any:
    """One block runs several small colors, with a barrier in place of each launch."""
    item: Any = kernel.item

    @named(f"cuda_tail_{kernel.name}")
    def entry(count: int, starts: tuple[int, ...], stops: tuple[int, ...], args: tuple[Any, ...]) -> None:
        for turn in range(count):
            i = starts[turn] + cuda.threadIdx.x
            if i < stops[turn]:
                item(i, *args)
            cuda.syncthreads()

    return cuda_kernel(entry, kernel.cached, TAIL)


def _in_tails(launches: Sequence[Launch]) -> list[tuple[Launch, ...]]:
    """Each launch alone, but for neighbors that are small and differ only in their range."""

    def tail_of(launch: Launch) -> Any:
        is_small = launch.kernel.item is not None and launch.stop - launch.start <= TAIL and not launch.limit
        return launch.identity() if is_small else object()

    runs = [tuple(run) for _, run in itertools.groupby(launches, tail_of)]
    return [run[first : first + _MOST_SPANS] for run in runs for first in range(0, len(run), _MOST_SPANS)]


def compiled_form(kernel: Kernel) -> tuple[Any, int, int]:
    """The CUDA kernel, and the threads and the items of each of its blocks."""
    if kernel.cooperative:
        return kernel.cooperative, BLOCK, 1
    if kernel.halves:
        return elementwise_kernel(kernel, *kernel.halves), BLOCK, kernel.grain
    return (
        (*kernel.blocks(), kernel.grain) if kernel.blocks else (item_kernel(kernel), ITEM_BLOCK, ITEM_BLOCK)
    )


def _prepared_group(group: tuple[Launch, ...]) -> Start:
    kernel, start, stop, args = group[0].kernel, group[0].start, group[0].stop, group[0].args
    if len(group) > 1:
        unused = (0,) * (_MOST_SPANS - len(group))
        starts = tuple(launch.start for launch in group) + unused
        stops = tuple(launch.stop for launch in group) + unused
        return prepared(tail_kernel(kernel), 1, TAIL, (len(group), starts, stops, args))
    if kernel.turns:
        return prepared(loop_kernel(kernel), 1, TAIL, (group[0].limit, args))
    if limit := group[0].limit:
        blocks = min(-(-(stop - start) // ITEM_BLOCK), _MOST_BLOCKS)
        return prepared(limited_kernel(kernel), blocks, ITEM_BLOCK, (start, stop, limit, args))
    compiled, threads, items = compiled_form(kernel)
    return prepared(
        compiled, -(-(stop - start) // items), threads, args if kernel.cooperative else (start, stop, args)
    )


def starts_of(stretches: Sequence[Repeat], graph: bool) -> tuple[list[Start], Start]:
    """Return the work step by step, as a recording takes it, and as a whole.

    The kernels are the same with a graph and without. The compiler may fuse other multiply-adds in a
    kernel's tail form than in its item form, so mixing the two would change the last bits.
    """
    ready: dict[tuple[Launch, ...], Start] = {}
    steps: list[Start] = []
    for launches, times in stretches:
        groups = _in_tails(launches)
        ready |= {group: _prepared_group(group) for group in dict.fromkeys(groups) if group not in ready}
        one_turn = [ready[group] for group in groups]
        steps += one_turn if times == 1 else [repeated(joined(one_turn), times)]
    return steps, joined(steps, graph) if graph or len(steps) > 1 else steps[0]
