"""Running a user's own update function over the items of a coloring, one color at a time."""

import functools
import inspect
import itertools
import sys
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..arrays import to_device
from ..arrays.arguments import one_of, scalar, whole_number
from ..arrays.libraries import Library
from ..coloring import Coloring
from ..coloring.groups import compact_numbers
from ..coloring.limits import overflow_as_colors
from ..coloring.problem import problem_of
from ..coloring.result import (
    arrays_of,
    is_limited,
    unedited_arrays,
    with_library,
)
from ..runtime.compiling import Function, inline
from ..runtime.devices import cuda_runtime, device_of, view
from ..runtime.kernels import Kernel, Launch, Repeat
from ..runtime.kinds import Array, Device, DeviceArray
from ..runtime.programs import launch, prepare
from ..runtime.snapshots import python_function, require_no_raise, snapshot

Step = TypeVar("Step")

DIRECTIONS = ("forward", "backward", "symmetric")

# We can't know how many nanoseconds a user's function takes. Guessing high wastes a microsecond a color.
_ITEM_COST = 20
_CLUSTER_COST = 4 * _ITEM_COST


def checked_coloring(source: Any, colors: Coloring | Array, **options: Any) -> Coloring:
    """Check a user's coloring of `source`, and return plain colors, for a solver that runs items singly.

    Clusters unfold into more colors that keep their order: the first item of each cluster, then the second,
    and so on. So does an overflow. `source` and `options` are as `Coloring.from_colors` takes them.
    """
    coloring = with_library(Coloring.from_colors(source, colors, **options), Library())
    if is_limited(coloring):
        defaults: dict[str, Any] = {"constraints": False, "static": None, "num_nodes": None, "bending": False}
        problem = problem_of(source, **(defaults | options))
        return Coloring(compact_numbers(overflow_as_colors(problem, np.asarray(arrays_of(coloring).colors))))
    if coloring.clusters is None:
        return coloring

    starts = coloring.cluster_starts
    num_items = len(coloring.order)
    place_in_cluster = np.empty(num_items, np.int64)
    place_in_cluster[coloring.order] = np.arange(num_items) - np.repeat(starts[:-1], np.diff(starts))
    largest_cluster = place_in_cluster.max(initial=0) + 1
    return Coloring(compact_numbers(coloring.colors * largest_cluster + place_in_cluster))


def in_direction(forward: list[Step], backward: list[Step], direction: str) -> list[Step]:
    """Return the steps of one sweep in `direction`.

    Both lists have a step for each color, from the first color to the last. They differ if a step must
    itself run another way in a backward sweep.
    """
    one_of(direction, "direction", DIRECTIONS)
    if direction == "forward":
        return forward
    if direction == "backward":
        return backward[::-1]
    return forward + backward[::-1]


class _ColoringArrays(NamedTuple):
    """The arrays of a coloring that the kernels read, on one device. What it doesn't have is None.

    Attributes:
        order: The items, color by color.
        cluster_starts: Where each cluster starts in `order`.
        overflow: The items that have no color, and so must run one after another.
        overflow_starts: The two ends of `overflow`, with which it runs as one cluster.
    """

    order: DeviceArray | None
    cluster_starts: DeviceArray | None
    overflow: DeviceArray | None
    overflow_starts: DeviceArray | None


# For each coloring that is alive, its arrays on the CPU and on each GPU that has swept it.
_arrays_by_coloring: "weakref.WeakKeyDictionary[Coloring, dict[object, _ColoringArrays]]" = (
    weakref.WeakKeyDictionary()
)


def _arrays_on_device(coloring: Coloring, device: Device) -> _ColoringArrays:
    """Return the coloring's arrays on `device`. They are copied there only once."""

    def on_device(array: Array | None) -> DeviceArray | None:
        return None if array is None else view(to_device(array, device), "coloring")

    copies = _arrays_by_coloring.setdefault(coloring, {})
    key = cuda_runtime().current_gpu() if device == "cuda" else device
    if key not in copies:
        overflow = arrays_of(coloring).overflow
        overflow_starts = None if overflow is None else np.array([0, len(overflow)], np.int32)
        copies[key] = _ColoringArrays(
            order=on_device(arrays_of(coloring).order),
            cluster_starts=on_device(arrays_of(coloring).cluster_starts),
            overflow=on_device(overflow),
            overflow_starts=on_device(overflow_starts),
        )
    return copies[key]


class _SweepKernels(NamedTuple):
    """The kernels that call a user's function: on one item, and on all items of one cluster in turn."""

    by_item: Kernel
    by_cluster: Kernel


@functools.cache
def _make_kernels(update: Function) -> _SweepKernels:
    """Return the kernels that call `update(item, *args)`."""

    @inline
    def one_item(place: int, order: DeviceArray, *args: Any) -> None:
        update(order[place], *args)

    @inline
    def one_cluster(
        cluster: int, order: DeviceArray, starts: DeviceArray, is_backward: bool, *args: Any
    ) -> None:
        first = starts[cluster]
        last = starts[cluster + 1] - 1
        for place in range(first, last + 1):
            update(order[first + last - place if is_backward else place], *args)

    return _SweepKernels(
        by_item=Kernel(one_item, _ITEM_COST, grain=16, cached=False),
        by_cluster=Kernel(one_cluster, _CLUSTER_COST, grain=4, cached=False),
    )


def _launches_by_color(
    coloring: Coloring, kernels: _SweepKernels, device: Device, args: tuple[Any, ...]
) -> tuple[list[Launch], list[Launch]]:
    """Return a launch for each color and then one for the overflow: for a forward and a backward sweep.

    The two lists differ only in the direction in which a cluster, or the overflow, runs through its items.
    """
    arrays = _arrays_on_device(coloring, device)
    own = unedited_arrays(coloring, wait=False)
    has_clusters = own.cluster_offsets is not None
    color_offsets = np.cumsum([0, *own.sizes]) if own.cluster_offsets is None else own.cluster_offsets
    spans = list(itertools.pairwise(color_offsets.tolist()))

    def make_launches(is_backward: bool) -> list[Launch]:
        """Return one of the two lists."""
        if has_clusters:
            kernel = kernels.by_cluster
            kernel_args = (arrays.order, arrays.cluster_starts, is_backward, *args)
        else:
            kernel = kernels.by_item
            kernel_args = (arrays.order, *args)
        launches = [Launch(kernel, start, stop, kernel_args) for start, stop in spans]
        if arrays.overflow is not None:
            overflow_args = (arrays.overflow, arrays.overflow_starts, is_backward, *args)
            launches.append(Launch(kernels.by_cluster, 0, 1, overflow_args))
        return launches

    return make_launches(is_backward=False), make_launches(is_backward=True)


def _checked_argument(value: object, name: str) -> Any:
    """Return a user's argument as kernels take it, which is as a number or as a view of an array."""
    number = scalar(value, name)
    if number is not None:
        return number
    if isinstance(value, list | tuple | str) or value is None:
        raise TypeError(f"{name} must be an array or a number, not a {type(value).__name__}")
    return view(value, name)


class Sweep:
    """A function of one item, compiled to run over a coloring. `sweep` makes one."""

    def __init__(self, function: Function) -> None:
        function = python_function(function, "a sweep")
        self._function = function
        functools.update_wrapper(self, function)
        self._signature = inspect.signature(function)
        reserved = {"iterations", "direction"} & self._signature.parameters.keys()
        if reserved:
            raise TypeError(
                f"{function.__name__} has a parameter {min(reserved)}, which the sweep itself takes"
            )

    def __reduce__(self) -> str | tuple[Any, ...]:
        """Pickle by name if the sweep has taken its function's name, since pickle can't find the function."""
        name = self._function.__qualname__
        module = sys.modules.get(self._function.__module__)
        if getattr(module, name, None) is self:
            return name
        return Sweep, (self._function,)

    def __call__(
        self, coloring: Coloring, *args: Any, iterations: int = 1, direction: str = "forward"
    ) -> None:
        """Call the function on every item, color by color and then the overflow, on the arrays' device."""
        device, sweeps = self._plan(coloring, args, direction, iterations)
        launch(device, sweeps)

    def prepare(
        self, coloring: Coloring, *args: Any, iterations: int = 1, direction: str = "forward"
    ) -> Callable[[], None]:
        """Return a function that repeats this call on the same arrays with no set-up.

        On CUDA it is one graph.
        """
        device, sweeps = self._plan(coloring, args, direction, iterations)
        return prepare(device, sweeps, graph=True)

    def _bind(self, args: tuple[Any, ...]) -> tuple[Device, tuple[Any, ...]]:
        """Return the arrays' device, and the function's arguments after the item, with their defaults."""
        any_item = 0
        bound = self._signature.bind(any_item, *args)
        bound.apply_defaults()

        # Each value of a `*args` needs a name of its own, or `device_of` would not see them all.
        names = []
        for name, value in bound.arguments.items():
            if self._signature.parameters[name].kind is inspect.Parameter.VAR_POSITIONAL:
                names += [f"{name}[{i}]" for i in range(len(value))]
            else:
                names.append(name)

        checked_args = []
        arrays = {}
        for name, value in zip(names[1:], bound.args[1:], strict=False):
            argument = _checked_argument(value, name)
            checked_args.append(argument)
            if getattr(argument, "ndim", 0):
                arrays[name] = argument
        return device_of(**arrays), tuple(checked_args)

    def _plan(
        self, coloring: Coloring, args: tuple[Any, ...], direction: str, iterations: int
    ) -> tuple[Device, Repeat]:
        """Check a call's arguments, and return the device on which it runs and all its launches."""
        if not isinstance(coloring, Coloring):
            raise TypeError(f"a sweep takes a Coloring first, not a {type(coloring).__name__}")
        device, args = self._bind(args)
        update = snapshot(self._function)
        require_no_raise(update, device)
        forward, backward = _launches_by_color(coloring, _make_kernels(update), device, args)
        one_sweep = in_direction(forward, backward, direction)
        return device, Repeat(one_sweep, whole_number(iterations, "iterations"))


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
