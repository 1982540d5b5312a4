"""Turn a color for each item into a list of each color's items, on the device where the colors are."""

from typing import NamedTuple

import numpy as np

from ..arrays import array_scan, radix_sort_pairs, runlength_encode, to_device, to_host
from ..arrays.layouts import first_rows
from ..arrays.radix import DIGITS
from ..runtime.compiling import compiled
from ..runtime.devices import device_of, empty, scratch
from ..runtime.kernels import fill, kernel
from ..runtime.kinds import Device, DeviceArray, GpuArray, u32
from ..runtime.programs import launch
from ..runtime.recording import refuse_while_recording

# Colors may leave gaps, but each unused one still costs an offset. So a color may exceed the number of items
# by only this much.
MAX_GAPS = 1 << 16

_INT32_MAX = 2**31 - 1


class Groups(NamedTuple):
    """The items of each color, as int32 arrays.

    Attributes:
        colors: A copy of the color of each item.
        order: The items, sorted by color, and ascending within a color.
        offsets: Color k is `order[offsets[k]:offsets[k + 1]]`.
        host_offsets: `offsets` on the host, or None if that would take a wait for the GPU.
    """

    colors: DeviceArray
    order: DeviceArray
    offsets: DeviceArray
    host_offsets: np.ndarray | None

    def sizes(self) -> np.ndarray:
        """Return the number of items of each color."""
        return np.diff(to_host(self.offsets) if self.host_offsets is None else self.host_offsets)


@kernel(cost=1)
def _number_items(item: int, colors: GpuArray, keys: GpuArray, order: GpuArray) -> None:
    """Make an item and its color a pair to be sorted."""
    keys[item] = colors[item]
    order[item] = item


@kernel(cost=1)
def _scatter_sizes(
    run: int, run_colors: GpuArray, run_lengths: GpuArray, num_runs: GpuArray, sizes: GpuArray
) -> None:
    """Store the length of one run of the sorted colors as the size of its color."""
    if run < num_runs[0]:
        sizes[run_colors[run]] = run_lengths[run]


def _checked_highest(colors: np.ndarray) -> int:
    """Return the highest color, or raise ValueError if any is negative or leaves too many gaps."""
    lowest = int(colors.min())
    highest = int(colors.max())
    if lowest < 0 or highest >= min(colors.size + MAX_GAPS, _INT32_MAX):
        bad = lowest if lowest < 0 else highest
        raise ValueError(f"colors must count up from 0, but {colors.size} items include the color {bad}")
    return highest


def _group_by_radix_sort(
    colors: DeviceArray, order: DeviceArray, highest: int, device: Device
) -> DeviceArray:
    """Fill `order` with the items sorted by color, and return the offsets, which are on `device`."""
    num_items = colors.size
    keys = scratch("sorted colors", num_items, np.int32, device)
    run_colors = scratch("run colors", num_items, np.int32, device)
    run_lengths = scratch("run lengths", num_items, np.int32, device)
    num_runs = scratch("runs", 1, np.int32, device)
    sizes = empty(highest + 2, np.int32, device)  # The spare last place becomes the last offset.
    if device == "cpu":
        keys[:] = colors
        order[:] = np.arange(num_items, dtype=np.int32)
        sizes[:] = 0
    else:
        launch(
            device, _number_items.over(0, num_items, colors, keys, order), fill.over(0, sizes.size, sizes, 0)
        )
    radix_sort_pairs(keys, order, end_bit=highest.bit_length())
    runlength_encode(keys, run_colors, run_lengths, num_runs)
    if device == "cpu":
        sizes[run_colors[: num_runs[0]]] = run_lengths[: num_runs[0]]
    else:
        max_runs = min(num_items, highest + 1)
        launch(device, _scatter_sizes.over(0, max_runs, run_colors, run_lengths, num_runs, sizes))
    return array_scan(sizes, sizes, inclusive=False)


@compiled
def _count_colors(colors: np.ndarray, sizes: np.ndarray) -> None:
    for color in colors:
        sizes[u32(color)] += 1


@compiled
def _place_items(colors: np.ndarray, cursors: np.ndarray, order: np.ndarray) -> None:
    """Write each item to `order` at the cursor of its color, and advance that cursor."""
    for item in range(len(colors)):
        place = cursors[u32(colors[item])]
        order[u32(place)] = item
        cursors[u32(colors[item])] = place + 1


def group_by_counting(colors: np.ndarray, sizes: np.ndarray) -> Groups:
    """Group int32 colors on the host by a counting sort, given their sizes. The result keeps `colors`."""
    offsets = np.zeros(len(sizes) + 1, np.int32)
    offsets[1:] = sizes.cumsum()
    order = np.empty(len(colors), np.int32)
    _place_items(colors, offsets.copy(), order)
    return Groups(colors, order, offsets, host_offsets=offsets)


def _group_on_cuda(colors: DeviceArray, colors_copy: GpuArray, order: GpuArray) -> Groups:
    """Group colors that are on the GPU, with one wait for it. It fills `colors_copy` and `order`."""
    from ..arrays.cuda import counting

    # The summary holds where each color's items start, and last the highest color.
    summary = empty(DIGITS + 2, np.int32, "cuda")
    counting.count(colors, colors_copy, summary)
    host_summary = to_host(summary)
    highest = int(host_summary[-1])
    if highest < DIGITS:
        counting.place(colors_copy, order)
        num_offsets = highest + 2
        return Groups(colors_copy, order, first_rows(summary, num_offsets), host_summary[:num_offsets])
    if highest >= min(colors.size + MAX_GAPS, counting.OUT_OF_RANGE):
        _checked_highest(to_host(colors))  # It raises, and names the bad color.
    offsets = _group_by_radix_sort(colors_copy, order, highest, "cuda")
    return Groups(colors_copy, order, offsets, host_offsets=None)


def group_by_color(colors: DeviceArray) -> Groups:
    """Group the items by their colors, which may be a view of any integers, on either device."""
    refuse_while_recording("a coloring")
    device = device_of(colors=colors)
    colors_copy = empty(colors.size, np.int32, device)
    order = empty(colors.size, np.int32, device)
    if colors.size == 0:
        offsets = np.zeros(1, np.int32)
        return Groups(colors_copy, order, to_device(offsets, device), host_offsets=offsets)
    if device == "cuda":
        return _group_on_cuda(colors, colors_copy, order)
    highest = _checked_highest(np.asarray(colors))
    colors_copy[:] = colors
    if highest < DIGITS:  # As on the GPU, one pass will do.
        sizes = np.zeros(highest + 1, np.int32)
        _count_colors(colors_copy, sizes)
        return group_by_counting(colors_copy, sizes)
    host_offsets = to_host(_group_by_radix_sort(colors_copy, order, highest, device))
    return Groups(colors_copy, order, host_offsets, host_offsets)


def compact_numbers(numbers: np.ndarray, what: str = "color") -> np.ndarray:
    """Return integers renumbered in order as int32, to count from 0 with no gaps.

    The result may be the same array. `what` names the numbers in the error for a negative one.
    """
    if numbers.size and numbers.min() < 0:
        raise ValueError(f"item {numbers.argmin()} has no {what}: its value is {numbers.min()}")
    if numbers.size == 0 or numbers.max() > len(numbers):  # A table by number might be huge, so sort.
        _, ranks = np.unique(numbers, return_inverse=True)
        return ranks.astype(np.int32)
    numbers = np.require(numbers, np.int32, ["C", "W"])
    is_used = np.zeros(numbers.max() + 1, bool)
    is_used[numbers] = True
    if is_used.all():
        return numbers
    new_numbers = np.cumsum(is_used, dtype=np.int32) - 1
    return new_numbers.take(numbers)
