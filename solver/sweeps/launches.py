"""The kernels that call a user's function, and their launches for one coloring."""

import functools
import itertools
import weakref
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import overload

from ...arrays import to_device
from ...coloring import Coloring
from ...coloring.result import arrays_of, unedited_arrays
from ...runtime.compiling import Function, inline
from ...runtime.devices import cuda_runtime, view
from ...runtime.kernels import Kernel, Launch
from ...runtime.kinds import Array, Device, DeviceArray

# We can't know how many nanoseconds a user's function takes. Guessing high wastes a microsecond a color.
_ITEM_COST = 20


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


def _keep_result(results: DeviceArray, item: int, result: Any) -> None:
    """Store the number that an item has returned, or 0 for None. `results` is empty if it has none."""
    raise NotImplementedError("for compiled code only")


@overload(_keep_result, target="generic", jit_options={"forceinline": True})
def _typed_keep_result(results, item, result):  # type: ignore[no-untyped-def]  # Numba compares signatures.
    def keep_number(results, item, result):  # type: ignore[no-untyped-def]
        if len(results):
            results[item] = result

    def keep_number_or_zero(results, item, result):  # type: ignore[no-untyped-def]
        if len(results):
            results[item] = 0
            if result is not None:
                results[item] = result

    if isinstance(result, types.Optional) and isinstance(result.type, types.Number | types.Boolean):
        return keep_number_or_zero
    if isinstance(result, types.Number | types.Boolean):
        return keep_number
    return lambda results, item, result: None


class _SweepKernels(NamedTuple):
    """The kernels that call a user's function: on one item, and on all items of one cluster in turn."""

    by_item: Kernel
    by_cluster: Kernel


@functools.cache
def _make_kernels(update: Function) -> _SweepKernels:
    """Return the kernels that call `update(item, *args)`."""

    @inline
    def one_item(place: int, order: DeviceArray, results: DeviceArray, *args: Any) -> None:
        item = order[place]
        _keep_result(results, item, update(item, *args))

    @inline
    def one_cluster(
        cluster: int,
        order: DeviceArray,
        starts: DeviceArray,
        is_backward: bool,
        results: DeviceArray,
        *args: Any,
    ) -> None:
        first = starts[cluster]
        last = starts[cluster + 1] - 1
        for place in range(first, last + 1):
            item = order[first + last - place if is_backward else place]
            _keep_result(results, item, update(item, *args))

    return _SweepKernels(
        by_item=Kernel(one_item, _ITEM_COST, grain=16, cached=False),
        by_cluster=Kernel(one_cluster, _ITEM_COST, grain=1, cached=False),
    )


def launches_by_color(
    coloring: Coloring, update: Function, device: Device, results: DeviceArray, args: tuple[Any, ...]
) -> tuple[list[Launch], list[Launch]]:
    """Return a launch for each color and then one for the overflow: for a forward and a backward sweep.

    The two lists differ only in the direction in which a cluster, or the overflow, runs through its items.
    If `update` returns a number, it is stored in `results` under its item.
    """
    kernels = _make_kernels(update)
    arrays = _arrays_on_device(coloring, device)
    own = unedited_arrays(coloring, wait=False)
    has_clusters = own.cluster_offsets is not None
    color_offsets = np.cumsum([0, *own.sizes]) if own.cluster_offsets is None else own.cluster_offsets
    spans = list(itertools.pairwise(color_offsets.tolist()))
    items_per_thread = own.num_items / max(color_offsets[-1], 1) if has_clusters else 1

    def make_launches(is_backward: bool) -> list[Launch]:
        """Return one of the two lists."""
        if has_clusters:
            kernel = kernels.by_cluster
            kernel_args = (arrays.order, arrays.cluster_starts, is_backward, results, *args)
        else:
            kernel = kernels.by_item
            kernel_args = (arrays.order, results, *args)
        launches = [Launch(kernel, start, stop, kernel_args, items_per_thread) for start, stop in spans]
        if arrays.overflow is not None:
            overflow_args = (arrays.overflow, arrays.overflow_starts, is_backward, results, *args)
            launches.append(Launch(kernels.by_cluster, 0, 1, overflow_args))
        return launches

    return make_launches(is_backward=False), make_launches(is_backward=True)
