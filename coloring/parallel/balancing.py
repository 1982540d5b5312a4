"""Even out the groups' loads, moving the items of one color at a time, since those don't conflict.

Threads that raced for the room in a light color would give a different result each run. So each
worker gets its own share of every load, and a slice of every color, and evens out only its share.
A move keeps both loads between what they were, so the ratio never gets worse.
"""

from typing import NamedTuple

import numpy as np

from ...arrays import to_device
from ...arrays.convert import convert
from ...runtime.compiling import inline
from ...runtime.kernels import Launch, fill, kernel
from ...runtime.kinds import Device, DeviceArray, i64, u32, u64
from ...runtime.programs import launch
from ..loads import is_even
from ..palette import Palette, bit_of, lowest_clear, mark_around, mark_in_clique, taken_around
from ..record import ColorArrays, build_arrays

# A worker's shares of the heaviest and lightest colors must differ by this many items, to tell them apart.
_SPREAD_PER_WORKER = 8
# A worker's slice of a color must hold this many items, to have enough to move.
_ITEMS_PER_SLICE = 32
# With very many colors, an item looks at only this many words of them.
_MAX_WORDS = 4
# Weights become integers, whose sums are exact on both devices. This is their total.
_TOTAL_WEIGHT = 2.0**50
# After this many passes, moves that only trade two shares are allowed, which open the way for others.
_STRICT_PASSES = 2


class _Pass(NamedTuple):
    """The arguments of one pass over the items.

    Attributes:
        number: Counts the passes, so that each looks at other slices and words.
        floor: A load. Only shares above a worker's share of it give items away.
        min_gain: 1 if a move must make two shares more even, or 0 if it may just trade them.
        offsets, order: Group k is `order[offsets[k]:offsets[k + 1]]`.
        weights: The integer weight of each item. It is empty if all count alike.
        shares: Of shape (workers, colors): each worker's share of each color's load.
    """

    number: int
    floor: int
    min_gain: int
    offsets: DeviceArray
    order: DeviceArray
    weights: DeviceArray
    shares: DeviceArray


@inline
def _lightest_free(palette: Palette, item: int, shares: DeviceArray, worker: int, pass_number: int) -> int:
    """Return the free color with the worker's smallest share, or the item's own if none is smaller."""
    num_colors = shares.shape[1]
    num_words = (num_colors + 63) >> 6
    best = i64(palette.colors[u32(item)])
    for step in range(min(num_words, _MAX_WORDS)):
        word = (_MAX_WORDS * (item + pass_number) + step) % num_words if num_words > _MAX_WORDS else step
        taken = taken_around(palette, item, word)
        while lowest_clear(taken) < min(64, num_colors - 64 * word):
            color = 64 * word + lowest_clear(taken)
            taken |= bit_of(color)
            best = color if shares[u64(worker), u64(color)] < shares[u64(worker), u64(best)] else best
    return best


@kernel(cost=6)
def _mark_members(clique: int, palette: Palette) -> None:
    """Set the bits of the colors that a clique's members have."""
    cliques = palette.cliques
    for at in range(u64(cliques.starts[clique]), u64(cliques.starts[clique + 1])):
        mark_in_clique(palette, clique, i64(palette.colors[u32(cliques.entries[at])]), True)


@kernel(cost=40, grain=1)
def _move_slice(task: int, this_pass: _Pass, palette: Palette) -> None:
    """Move one worker's slice of one group to lighter colors. `task` is `group * workers + worker`."""
    shares = this_pass.shares
    weights = this_pass.weights
    num_workers = len(shares)
    group = task // num_workers
    worker = task % num_workers
    group_start = i64(this_pass.offsets[group])
    group_size = i64(this_pass.offsets[group + 1] - this_pass.offsets[group])
    slice_number = (worker + this_pass.number) % num_workers
    start = group_start + group_size * slice_number // num_workers
    stop = group_start + group_size * (slice_number + 1) // num_workers
    share_of_floor = (this_pass.floor + worker) // num_workers
    for place in range(start, stop):
        item = i64(this_pass.order[u64(place)])
        current = i64(palette.colors[u64(item)])
        if shares[worker, current] > share_of_floor:
            best = _lightest_free(palette, item, shares, worker, this_pass.number)
            weight = weights[item] if len(weights) else 1
            if weight > 0 and shares[worker, current] - shares[worker, best] >= weight + this_pass.min_gain:
                mark_around(palette, item, current, False)
                mark_around(palette, item, best, True)
                palette.colors[item] = best
                shares[worker, current] -= weight
                shares[worker, best] += weight


def _as_integers(weights: np.ndarray) -> np.ndarray:
    """Return weights or loads, scaled to add up to _TOTAL_WEIGHT, and rounded to int64."""
    return np.round(weights / weights.sum() * _TOTAL_WEIGHT).astype(np.int64)


def _pass_launches(
    palette: Palette, arrays: ColorArrays, integer_weights: DeviceArray, pass_number: int, device: Device
) -> list[Launch]:
    """Return the launches of one pass: one for each group that may give items away."""
    by_count = arrays.weights is None
    loads = arrays.loads.astype(np.int64) if by_count else _as_integers(arrays.loads)
    mean_load = max(int(loads.sum()) // arrays.num_colors, 1)
    mean_size = arrays.num_items // arrays.num_colors
    spread_in_items = mean_size * int(np.ptp(loads)) // mean_load
    num_workers = max(min(mean_size // _ITEMS_PER_SLICE, spread_in_items // _SPREAD_PER_WORKER), 1)
    # These shares differ by at most one from worker to worker, and add up to the loads exactly.
    shares = to_device((loads + np.arange(num_workers)[:, None]) // num_workers, device)
    # At first only colors above the mean give.
    floor = mean_load if pass_number == 0 else int(loads.min())

    if num_workers > 1:
        sizes = arrays.sizes
        offsets = arrays.offsets
        giving_groups = np.flatnonzero(loads > floor).tolist()
    else:  # One worker takes all colors as one group, in one launch, as a hub's may be thousands.
        sizes = np.array([arrays.num_items])
        offsets = to_device(np.array([0, arrays.num_items], np.int32), device)
        giving_groups = [0]
    this_pass = _Pass(
        number=pass_number,
        floor=floor,
        min_gain=0 if by_count and pass_number >= _STRICT_PASSES else 1,
        offsets=offsets,
        order=arrays.order,
        weights=integer_weights,
        shares=shares,
    )
    return [
        _move_slice.over(
            k * num_workers, (k + 1) * num_workers, this_pass, palette, weight=sizes[k] / num_workers
        )
        for k in giving_groups
    ]


def even_out_in_lanes(
    palette: Palette, arrays: ColorArrays, target: float, max_passes: int, device: Device
) -> ColorArrays:
    """Move items until the groups are even or the passes are spent. This overwrites `palette`."""
    weights = arrays.weights
    by_count = weights is None
    if is_even(arrays.loads, target, by_count):
        return arrays
    integer_weights = to_device(np.empty(0, np.int64) if weights is None else _as_integers(weights), device)
    launch(
        device,
        fill.over(0, palette.words.size, palette.words, 0),
        convert.over(0, arrays.num_items, arrays.colors, palette.colors),
        _mark_members.over(0, palette.cliques.size, palette),
    )
    for pass_number in range(max_passes):
        launch(device, *_pass_launches(palette, arrays, integer_weights, pass_number, device))
        loads_before = arrays.loads
        arrays = build_arrays(palette.colors, weights)
        if is_even(arrays.loads, target, by_count):
            break
        if pass_number > _STRICT_PASSES and np.array_equal(arrays.loads, loads_before):
            break
    return arrays
