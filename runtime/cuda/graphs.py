"""CUDA graphs, whose size doesn't grow with the number of turns that a loop takes."""

import itertools
import operator
import weakref
from collections.abc import Sequence

from .api import OUR_STREAM, checked, driver
from .calls import Call, Loop
from .captures import beside_captures
from .gpus import Gpu

# A loop of at most this many turns is unrolled. With the first and the last substep, which are outside the
# loop, that keeps a step of ten substeps in one graph.
_MAX_UNROLLED_TURNS = 8
# A longer loop gets a graph of this many turns and a graph of one, which hold no more copies between them.
_TURNS_PER_GRAPH = _MAX_UNROLLED_TURNS - 1

_status_of = operator.itemgetter(0)


class Graphs:
    """Calls and loops in a row, as one graph, or as a few that are launched over and over.

    A short loop is unrolled. A long one gets a graph of several turns, and a graph of one turn for the
    remainder. Graphs are built node by node, since any thread that waited for the GPU would break a capture.
    """

    def __init__(self, parts: Sequence[Call | Loop], gpu: Gpu) -> None:
        self._executables: list[driver.CUgraphExec] = []
        self._times: list[int] = []  # How many times in a row each executable is launched.
        finalizer = weakref.finalize(self, _destroy, gpu, self._executables)
        finalizer.atexit = False

        pending: list[Call] = []
        for part in parts:
            if isinstance(part, Call):
                pending.append(part)
            elif part.times <= _MAX_UNROLLED_TURNS:
                pending += part.calls * part.times
            else:
                self._add_graph(pending, times=1)
                pending = []
                full_graphs, remaining_turns = divmod(part.times, _TURNS_PER_GRAPH)
                self._add_graph(part.calls * _TURNS_PER_GRAPH, times=full_graphs)
                self._add_graph(part.calls, times=remaining_turns)
        self._add_graph(pending, times=1)

    def _add_graph(self, calls: Sequence[Call], times: int) -> None:
        """Append a graph of `calls`, if there are any, that is to be launched `times` in a row."""
        if calls:
            self._executables.append(_instantiate(calls))
            self._times.append(times)

    def launch(self) -> None:
        """Start all the graphs on our stream."""
        if self._times == [1]:
            checked(driver.cuGraphLaunch(self._executables[0], OUR_STREAM))
            return
        # These iterators run no Python code between launches, so Ctrl-C can't leave half of a step done.
        in_order = itertools.chain(*map(itertools.repeat, self._executables, self._times))
        results = map(driver.cuGraphLaunch, in_order, itertools.repeat(OUR_STREAM))
        for failure in filter(_status_of, results):
            checked(failure)


def _instantiate(calls: Sequence[Call]) -> driver.CUgraphExec:
    """Return an executable graph in which each call waits for the one before."""
    settings = driver.CUDA_KERNEL_NODE_PARAMS()
    settings.gridDimY = settings.gridDimZ = 1
    settings.blockDimY = settings.blockDimZ = 1
    dependencies: list[driver.CUgraphNode] = []
    with beside_captures():
        graph = checked(driver.cuGraphCreate(0))
        try:
            for call in calls:
                settings.func = call.function
                settings.gridDimX = call.blocks
                settings.blockDimX = call.threads
                settings.kernelParams = call.parameters
                node = checked(driver.cuGraphAddKernelNode(graph, dependencies, len(dependencies), settings))
                dependencies = [node]
            return checked(driver.cuGraphInstantiate(graph, 0))
        finally:
            checked(driver.cuGraphDestroy(graph))


def _destroy(gpu: Gpu, executables: list[driver.CUgraphExec]) -> None:
    """Free graphs. The garbage collector may call this at any time, even during another library's capture."""
    if gpu.is_open:  # A reset of the context has destroyed its graphs.
        with beside_captures():
            for executable in executables:
                checked(driver.cuGraphExecDestroy(executable))
