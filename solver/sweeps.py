"""A user's own update, run over the colors."""

import functools
import inspect
import itertools
import sys
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from ..arrays import to_device
from ..arrays.arguments import one_of, scalar, whole_number
from ..arrays.libraries import Library
from ..coloring import Coloring
from ..coloring.groups import compact_numbers
from ..coloring.limits import overflow_as_colors
from ..coloring.problem import problem_of
from ..runtime.compiling import Function, inline
from ..runtime.devices import cuda_runtime, device_of, view
from ..runtime.kernels import Kernel, Launch, Repeat
from ..runtime.kinds import Array
from ..runtime.programs import launch, prepare
from ..runtime.snapshots import python_function, require_no_raise, snapshot

Step = TypeVar("Step")

DIRECTIONS = ("forward", "backward", "symmetric")

# We can't know what a user's function costs. Guessing high wastes a microsecond a color.
_COST = 20

_on_devices: "weakref.WeakKeyDictionary[Coloring, dict[Any, tuple[Array, ...]]]" = weakref.WeakKeyDictionary()


def checked_coloring(source: Any, colors: Any, **options: Any) -> Coloring:
    """A user's coloring for a solver that runs items singly.

    Clusters unfold into more colors, in the same order: the first item of each, then the second... So does
    an overflow.
    """
    coloring = Coloring.from_colors(source, colors, **options)._for(Library())
    if coloring._is_limited:
        defaults: Any = {"constraints": False, "static": None, "num_nodes": None, "bending": False}
        unfolded = overflow_as_colors(problem_of(source, **defaults | options), coloring._colors)
        return Coloring(compact_numbers(unfolded))
    if coloring.clusters is None:
        return coloring
    starts, turn = coloring.cluster_starts, np.empty(len(coloring.order), np.int64)
    turn[coloring.order] = np.arange(len(turn)) - np.repeat(starts[:-1], np.diff(starts))
    return Coloring(compact_numbers(coloring.colors * (turn.max(initial=0) + 1) + turn))


def directed(forward: list[Step], backward: list[Step], direction: str) -> list[Step]:
    """Return one sweep in `direction`, from its steps as they run forward and as they run backward."""
    one_of(direction, "direction", DIRECTIONS)
    if direction == "forward":
        return forward
    return backward[::-1] if direction == "backward" else forward + backward[::-1]


def _argument(value: Any, name: str) -> Any:
    if (number := scalar(value, name)) is not None:
        return number
    if isinstance(value, list | tuple | str) or value is None:
        raise TypeError(f"{name} must be an array or a number, not a {type(value).__name__}")
    return view(value, name)


@functools.cache
def _kernels(update: Function) -> tuple[Kernel, Kernel]:
    """For single items, and for clusters."""

    @inline
    def one_item(place: int, order: Array, *args: Any) -> None:
        update(order[place], *args)

    @inline
    def one_cluster(cluster: int, order: Array, starts: Array, backward: bool, *args: Any) -> None:
        first, last = starts[cluster], starts[cluster + 1] - 1
        for place in range(first, last + 1):
            update(order[first + last - place if backward else place], *args)

    return Kernel(one_item, _COST, grain=16, cached=False), Kernel(
        one_cluster, 4 * _COST, grain=4, cached=False
    )


class Sweep:
    """A function of one item, compiled to run over a coloring. `sweep` makes one."""

    def __init__(self, function: Function) -> None:
        self._function = function = python_function(function, "a sweep")
        functools.update_wrapper(self, function)
        self._signature = inspect.signature(function)
        if taken := {"iterations", "direction"} & self._signature.parameters.keys():
            raise TypeError(f"{function.__name__} has a parameter {min(taken)}, which the sweep itself takes")

    def __reduce__(self) -> Any:
        """By name where it has taken its function's, since pickle could not find the function."""
        module = sys.modules.get(self._function.__module__)
        is_global = getattr(module, self._function.__qualname__, None) is self
        return self._function.__qualname__ if is_global else (Sweep, (self._function,))

    def _launches(
        self, coloring: Coloring, args: tuple[Any, ...], direction: str, iterations: int
    ) -> tuple[Any, ...]:
        """The device, and then the launches."""
        if not isinstance(coloring, Coloring):
            raise TypeError(f"a sweep takes a Coloring first, not a {type(coloring).__name__}")
        bound = self._signature.bind(0, *args)
        bound.apply_defaults()
        names = [*list(self._signature.parameters)[1:], *["args"] * len(args)]
        args = tuple(map(_argument, bound.args[1:], names))
        device = device_of(
            **{name: arg for name, arg in zip(names, args, strict=False) if getattr(arg, "ndim", 0)}
        )

        require_no_raise(update := snapshot(self._function), device)
        by_item, by_cluster = _kernels(update)
        copies = _on_devices.setdefault(coloring, {})
        if (place := cuda_runtime().current_gpu() if device == "cuda" else device) not in copies:
            tables = [coloring._order, coloring._cluster_starts]
            if coloring._overflow is not None:  # It runs as one cluster.
                tables += [coloring._overflow, np.array([0, len(coloring._overflow)], np.int32)]
            copies[place] = tuple(
                view(to_device(table, device), "coloring") for table in tables if table is not None
            )
        if coloring._unedited(wait=False)._clusters is None:
            kernel, ends = by_item, np.cumsum([0, *coloring._sizes])
            ways = [(copies[place][0], *args)] * 2
        else:
            kernel, ends = by_cluster, coloring._cluster_offsets
            ways = [(*copies[place], backward, *args) for backward in (False, True)]
        spans = list(itertools.pairwise(ends.tolist()))
        forward, backward = ([Launch(kernel, *span, way) for span in spans] for way in ways)
        if coloring._overflow is not None:
            for launches, is_backward in ((forward, False), (backward, True)):
                launches.append(Launch(by_cluster, 0, 1, (*copies[place][1:], is_backward, *args)))
        return device, Repeat(directed(forward, backward, direction), whole_number(iterations, "iterations"))

    def __call__(
        self, coloring: Coloring, *args: Any, iterations: int = 1, direction: str = "forward"
    ) -> None:
        """Call the function on every item, color by color and then the overflow, on the arrays' device."""
        launch(*self._launches(coloring, args, direction, iterations))

    def prepare(
        self, coloring: Coloring, *args: Any, iterations: int = 1, direction: str = "forward"
    ) -> Callable[[], None]:
        """The same call, to repeat on the same arrays with no set-up. On CUDA it is one graph."""
        return prepare(*self._launches(coloring, args, direction, iterations), graph=True)


def sweep(function: Function) -> Sweep:
    """Compile `function(i, *args)`, the update of item i, for CPU threads and for CUDA.

    It may use what Numba compiles for both, and can't allocate arrays. No bounds are checked, and
    it is for you to color by everything that it reads and writes.

    >>> from colorsweep.coloring import color
    >>> @sweep
    ... def smooth(i, x):
    ...     if 0 < i < len(x) - 1:
    ...         x[i] = (x[i - 1] + x[i + 1]) / 2
    >>> x = np.array([0.0, 9, 9, 3])
    >>> smooth(color([[0, 1], [1, 2], [2, 3]]), x, iterations=30)
    >>> x.round(6).tolist()
    [0.0, 1.0, 2.0, 3.0]
    """
    return Sweep(function)
