"""From a color for each item to each color's items, on the device where the colors are."""

import numpy as np

from ..arrays import array_scan, radix_sort_pairs, runlength_encode, to_device, to_host
from ..arrays.devices import Array, Device, assign, device_of, empty, scratch
from ..arrays.intrinsics import raise_to
from ..arrays.kernels import kernel, run
from ..arrays.recording import refuse_while_recording

# Colors may leave gaps, but each unused one still costs an offset.
_MOST_GAPS = 1 << 16

# Enough threads to fill a GPU, and few enough that their atomics cost little.
_SURVEYORS = 1 << 18


@kernel(cost=1)
def _survey(
    first: int, stride: int, colors: Array, copy: Array, keys: Array, order: Array, extremes: Array
) -> None:
    lowest = highest = np.int64(colors[first])
    for i in range(first, len(colors), stride):
        color = np.int64(colors[i])
        copy[i], keys[i], order[i] = color, color, i
        lowest, highest = min(lowest, color), max(highest, color)
    raise_to(extremes, 0, highest)
    raise_to(extremes, 1, ~lowest)


@kernel(cost=1)
def _place_sizes(run: int, run_colors: Array, run_lengths: Array, sizes: Array) -> None:
    sizes[run_colors[run]] = run_lengths[run]


def _fill(colors: Array, copy: Array, keys: Array, order: Array, device: Device) -> tuple[int, int]:
    """Copy the colors twice and number the items. Returns the lowest and the highest color."""
    if device == "cpu":
        copy[:], keys[:], order[:] = colors, colors, np.arange(colors.size, dtype=np.int32)
        return int(colors.min()), int(colors.max())
    threads = min(colors.size, _SURVEYORS)
    extremes = scratch("extremes", 2, np.int64, device)
    assign(extremes, np.full(2, np.iinfo(np.int64).min))
    run(device, _survey.over(0, threads, threads, colors, copy, keys, order, extremes))
    highest, inverted_lowest = to_host(extremes).tolist()
    return ~inverted_lowest, highest


def group_by_color(colors: Array) -> tuple[Array, Array, Array]:
    """An int32 copy of the colors, `order` and `offsets`: color k is `order[offsets[k]:offsets[k + 1]]`."""
    refuse_while_recording("a coloring")
    device = device_of(colors=colors)
    if colors.size == 0:
        return (
            empty(0, np.int32, device),
            empty(0, np.int32, device),
            to_device(np.zeros(1, np.int32), device),
        )
    both = empty(2 * colors.size, np.int32, device)  # On a GPU, each allocation costs as much as the sort.
    copy, order = both[: colors.size], both[colors.size :]
    keys = scratch("sorted colors", colors.size, np.int32, device)
    lowest, highest = _fill(colors, copy, keys, order, device)
    if lowest < 0 or highest >= colors.size + _MOST_GAPS:
        bad = lowest if lowest < 0 else highest
        raise ValueError(f"colors must count up from 0, but {colors.size} items include the color {bad}")

    radix_sort_pairs(keys, order, end_bit=highest.bit_length())
    run_colors, run_lengths = (scratch(name, colors.size, np.int32, device) for name in ("colors", "sizes"))
    runs = runlength_encode(keys, run_colors, run_lengths)
    sizes = to_device(np.zeros(highest + 2, np.int32), device)
    if device == "cpu":
        sizes[run_colors[:runs]] = run_lengths[:runs]
    else:
        run(device, _place_sizes.over(0, runs, run_colors, run_lengths, sizes))
    return copy, order, array_scan(sizes, sizes, inclusive=False)


def compact_numbers(numbers: np.ndarray, what: str = "color") -> np.ndarray:
    """Integers renumbered in order as int32, to count from 0 with no gaps. It may be the same array."""
    if numbers.size and numbers.min() < 0:
        raise ValueError(f"item {numbers.argmin()} has no {what}: its value is {numbers.min()}")
    if numbers.size == 0 or numbers.max() > len(numbers):
        return np.unique(numbers, return_inverse=True)[1].astype(np.int32)
    numbers = np.require(numbers, np.int32, ["C", "W"])
    used = np.zeros(numbers.max() + 1, bool)
    used[numbers] = True
    return numbers if used.all() else (np.cumsum(used, dtype=np.int32) - 1).take(numbers)
