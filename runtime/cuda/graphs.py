"""CUDA graphs, whose size doesn't grow with the number of turns that a loop takes."""

import itertools
import operator
import weakref
from collections.abc import Sequence
from typing import Any

from .api import OUR_STREAM, checked, driver
from .calls import Call, Loop
from .captures import beside_captures
from .gpus import Gpu

# Graphs hold at most this many copies of a loop's calls. With the first and the last substep, which are
# outside the loop, that keeps a step of ten substeps in one graph.
_MOST_COPIES = 8

_status_of = operator.itemgetter(0)


class Graphs:
    """Calls and loops in a row, as one graph, or as a few that are launched over and over.

    A short loop is written out. A long one gets a graph of several turns, and a graph of one turn for the
    remainder. Graphs are built node by node, since any thread that waited for the GPU would break a capture.
    """

    def __init__(self, work: Sequence[Call | Loop], gpu: Gpu) -> None:
        self._executables: list[Any] = []
        self._times: list[int] = []
        weakref.finalize(self, _destroy, gpu, self._executables).atexit = False
        calls: list[Call] = []
        for part in work:
            if isinstance(part, Call):
                calls.append(part)
            elif part.times <= _MOST_COPIES:
                calls += part.calls * part.times
            else:
                turns = _MOST_COPIES - 1
                self._add(calls, 1)
                self._add(part.calls * turns, part.times // turns)
                self._add(part.calls, part.times % turns)
                calls = []
        self._add(calls, 1)

    def _add(self, calls: Sequence[Call], times: int) -> None:
        if calls:
            self._executables.append(_instantiated(calls))
            self._times.append(times)

    def launch(self) -> None:
        if self._times == [1]:
            checked(driver.cuGraphLaunch(self._executables[0], OUR_STREAM))
            return
        # These iterators run no Python code between launches, so Ctrl-C can't leave half of a step done.
        in_order = itertools.chain(*map(itertools.repeat, self._executables, self._times))
        launched = map(driver.cuGraphLaunch, in_order, itertools.repeat(OUR_STREAM))
        for failed in filter(_status_of, launched):
            checked(failed)


def _instantiated(calls: Sequence[Call]) -> Any:
    """Return an executable graph in which each call waits for the one before."""
    node = driver.CUDA_KERNEL_NODE_PARAMS()
    node.gridDimY = node.gridDimZ = node.blockDimY = node.blockDimZ = 1
    previous: list[Any] = []
    with beside_captures():
        graph = checked(driver.cuGraphCreate(0))
        try:
            for call in calls:
                node.func = call.function
                node.gridDimX = call.blocks
                node.blockDimX = call.threads
                node.kernelParams = call.pointers
                previous = [checked(driver.cuGraphAddKernelNode(graph, previous, len(previous), node))]
            return checked(driver.cuGraphInstantiate(graph, 0))
        finally:
            checked(driver.cuGraphDestroy(graph))


def _destroy(gpu: Gpu, executables: list[Any]) -> None:
    """The garbage collector may call this at any time, even in the middle of another library's capture."""
    if gpu.is_open:  # A reset of the context has destroyed its graphs.
        with beside_captures():
            for executable in executables:
                checked(driver.cuGraphExecDestroy(executable))
