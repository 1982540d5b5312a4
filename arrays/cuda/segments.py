"""Sorting by segment.

A warp sorts a short segment by counting each pair's rank. Otherwise segments and the gaps between
them are regions, numbered by one scan, and all pairs are sorted by key and then by region, which
takes the same time however the segments are sized.
"""

import functools

import numpy as np

from ...runtime.compiling import inline
from ...runtime.cuda.api import cuda
from ...runtime.cuda.compiling import block_kernel, device_function
from ...runtime.cuda.plans import scratch
from ...runtime.devices import empty, to_host
from ...runtime.intrinsics import atomic_add, atomic_max, like
from ...runtime.kernels import fill, kernel
from ...runtime.kinds import DeviceArray, GpuArray, u32
from ...runtime.programs import launch, planned
from ...runtime.recording import check_after, current_recording
from ..radix import ordered_bits
from ..segments import SegmentError, check_segments
from .scan import scan
from .sort import sort_pairs
from .tiles import ALL_LANES, LAST_LANE, WARP, WARP_BITS, WARPS, tile_count

# These are the places in an array of flags, which kernels raise about the segments as a whole.
_FAULTY = 0
_HAS_LONG = 1
_OUT_OF_ORDER = 2
_NUM_FLAGS = 3

_PAIRS_PER_LANE = 8
_LONGEST_SHORT = _PAIRS_PER_LANE * WARP
_PAIRS_PER_BLOCK = WARPS * _LONGEST_SHORT

# A mark is an int64 that counts segments' starts in its low half and their ends in its high half. After a
# scan, mark i counts those at or before pair i.
_HALF_BITS = 32
_ONE_START = 1
_ONE_END = 1 << _HALF_BITS


@inline
def _starts_and_ends(mark: int) -> tuple[int, int]:
    """Return the two counts in a mark."""
    return mark & (_ONE_END - 1), mark >> _HALF_BITS


@kernel(cost=2)
def _flag_segment(segment: int, starts: GpuArray, ends: GpuArray, count: int, flags: GpuArray) -> None:
    """Raise the flags that apply to one segment."""
    start, end = starts[segment], ends[segment]
    if not 0 <= start <= end <= count:
        atomic_max(flags, _FAULTY, 1)
    if end - start > _LONGEST_SHORT:
        atomic_max(flags, _HAS_LONG, 1)
    if segment > 0 and start < ends[segment - 1]:
        atomic_max(flags, _OUT_OF_ORDER, 1)


@kernel(cost=2)
def _mark_segment(segment: int, starts: GpuArray, ends: GpuArray, marks: GpuArray) -> None:
    """Mark where a segment starts and ends, unless it is empty or out of range."""
    start, end = starts[segment], ends[segment]
    if 0 <= start < end < len(marks):
        atomic_add(marks, start, _ONE_START)
        atomic_add(marks, end, _ONE_END)


@kernel(cost=1)
def _find_overlap(i: int, marks: GpuArray, flags: GpuArray) -> None:
    """Flag a fault if pair i is in more than one segment."""
    num_started, num_ended = _starts_and_ends(marks[i])
    if num_started - num_ended > 1:
        atomic_max(flags, _FAULTY, 1)


@device_function
def _sorted_place(key_bits: GpuArray, base: int, length: int, own: int, start: int) -> int:
    """Return `start`, plus how many of the `length` keys from `base` on go before the one at `base + own`."""
    key = key_bits[u32(base + own)]
    place = start
    # Equal keys count only if they come earlier, which keeps the sort stable. Adding each comparison,
    # rather than branching on it, keeps the lanes together.
    before = base
    after = u32(base + own + 1)
    while before < u32(base + own):
        place = u32(place + (key_bits[before] <= key))
        before = u32(before + 1)
    while after < u32(base + length):
        place = u32(place + (key_bits[after] < key))
        after = u32(after + 1)
    return place


@block_kernel
def sort_by_rank(
    keys: GpuArray, values: GpuArray, starts: GpuArray, ends: GpuArray, bits_like: GpuArray
) -> None:
    """Sort one short segment with each warp. `bits_like` only gives the type of the keys' ordered bits."""
    key_bits = cuda.shared.array(_PAIRS_PER_BLOCK, bits_like.dtype)
    lane_keys = cuda.local.array(_PAIRS_PER_LANE, keys.dtype)
    lane_values = cuda.local.array(_PAIRS_PER_LANE, values.dtype)
    segment = cuda.grid(1) >> WARP_BITS
    if segment >= starts.size:
        return
    start = u32(starts[segment])
    length = u32(ends[segment] - starts[segment])
    lane = u32(cuda.threadIdx.x & LAST_LANE)
    warp = cuda.threadIdx.x >> WARP_BITS
    base = u32(warp * _LONGEST_SHORT)  # This warp's part of `key_bits` starts here.

    for k in range(_PAIRS_PER_LANE):
        own = u32(k * WARP + lane)
        if own < length:
            lane_keys[k], lane_values[k] = keys[u32(start + own)], values[u32(start + own)]
    for k in range(_PAIRS_PER_LANE):
        own = u32(k * WARP + lane)
        if own < length:
            key_bits[u32(base + own)] = ordered_bits(lane_keys[k])
    cuda.syncwarp(ALL_LANES)

    for k in range(_PAIRS_PER_LANE):
        own = u32(k * WARP + lane)
        if own < length:
            place = _sorted_place(key_bits, base, length, own, start)
            keys[place], values[place] = lane_keys[k], lane_values[k]


@kernel(cost=1)
def _copy_key(i: int, keys: GpuArray, marks: GpuArray, to_keys: GpuArray, order: GpuArray) -> None:
    """Copy a key and its number. Keys outside all segments become 0, so a stable sort keeps their order."""
    num_started, num_ended = _starts_and_ends(marks[i])
    is_in_segment = num_started > num_ended
    to_keys[i] = keys[i] if is_in_segment else like(keys[i], 0)
    order[i] = i


@kernel(cost=3)
def _find_region(i: int, marks: GpuArray, order: GpuArray, regions: GpuArray) -> None:
    """Store the region of pair `order[i]`, which is the number of starts and ends at or before it."""
    num_started, num_ended = _starts_and_ends(marks[order[i]])
    regions[i] = num_started + num_ended


@kernel(cost=3)
def _gather_pair(
    i: int, keys: GpuArray, values: GpuArray, order: GpuArray, to_keys: GpuArray, to_values: GpuArray
) -> None:
    to_keys[i], to_values[i] = keys[order[i]], values[order[i]]


@kernel(cost=1)
def _put_back(
    i: int, keys: GpuArray, values: GpuArray, flags: GpuArray, to_keys: GpuArray, to_values: GpuArray
) -> None:
    """Copy a sorted pair to the user's arrays, which must stay as they are if the segments are faulty."""
    if not flags[_FAULTY]:
        to_keys[i], to_values[i] = keys[i], values[i]


def _raise_if_faulty(flags: DeviceArray, starts: DeviceArray, ends: DeviceArray, count: int) -> None:
    """Raise a SegmentError if a fault is flagged. The host's check gives the message, where it can."""
    if to_host(flags)[_FAULTY]:
        check_segments(to_host(starts), to_host(ends), count)
        # In a recording, later work may have overwritten the faulty segments.
        raise SegmentError("segments were out of range or overlapped, so they were not sorted")


@planned
def _flag_segments(starts: DeviceArray, ends: DeviceArray, count: int, flags: DeviceArray) -> None:
    """Set all the flags anew, except that overlaps are left to `_mark_regions`."""
    flag_each = _flag_segment.over(0, starts.size, starts, ends, count, flags)
    launch("cuda", fill.over(0, flags.size, flags, 0), flag_each)


def _mark_regions(starts: DeviceArray, ends: DeviceArray, count: int, flags: DeviceArray) -> GpuArray:
    """Return the scanned marks of `count` pairs, and flag a fault if segments overlap."""
    marks = scratch("marks", count + 1, np.int64)
    launch("cuda", fill.over(0, count + 1, marks, 0), _mark_segment.over(0, starts.size, starts, ends, marks))
    scan(marks, marks, inclusive=True)
    launch("cuda", _find_overlap.over(0, count, marks, flags))
    return marks


@planned
def _sort_short(keys: DeviceArray, values: DeviceArray, starts: DeviceArray, ends: DeviceArray) -> None:
    """Sort segments that are all valid and short."""
    bits_like = empty(0, f"u{keys.dtype.itemsize}", "cuda")
    num_blocks = tile_count(starts.size, WARPS)
    launch("cuda", sort_by_rank.over(0, num_blocks, keys, values, starts, ends, bits_like))


def _sort_regions(
    keys: DeviceArray, values: DeviceArray, marks: GpuArray, num_segments: int, flags: DeviceArray
) -> None:
    """Sort the pairs' numbers by key and then by region, and then move the pairs into that order."""
    count = keys.size
    order = scratch("segment order", count, np.int32)
    regions = scratch("regions", count, np.uint32)
    spare_keys = scratch("segment keys", count, keys.dtype)
    spare_values = scratch("segment values", count, values.dtype)

    launch("cuda", _copy_key.over(0, count, keys, marks, spare_keys, order))
    sort_pairs(spare_keys, order, 0, 8 * keys.dtype.itemsize)
    launch("cuda", _find_region.over(0, count, marks, order, regions))
    highest_region = 2 * num_segments
    sort_pairs(regions, order, 0, highest_region.bit_length())

    gather = _gather_pair.over(0, count, keys, values, order, spare_keys, spare_values)
    put_back = _put_back.over(0, count, spare_keys, spare_values, flags, keys, values)
    launch("cuda", gather, put_back)


def sort_segments(keys: DeviceArray, values: DeviceArray, starts: DeviceArray, ends: DeviceArray) -> None:
    """Check the segments, of which there is at least one, and sort each by key, in place."""
    count = keys.size
    flags = empty(_NUM_FLAGS, np.int32, "cuda")
    _flag_segments(starts, ends, count, flags)
    if current_recording() is not None:
        # The host can't look first, so this takes the general path, and reports faults after a replay.
        check_after(functools.partial(_raise_if_faulty, flags, starts, ends, count))
        has_long = True
        marks = _mark_regions(starts, ends, count, flags)
    else:
        host_flags = to_host(flags)
        _raise_if_faulty(host_flags, starts, ends, count)
        has_long = bool(host_flags[_HAS_LONG])
        may_overlap = bool(host_flags[_OUT_OF_ORDER])
        if has_long or may_overlap:
            marks = _mark_regions(starts, ends, count, flags)
        if may_overlap:
            _raise_if_faulty(flags, starts, ends, count)

    if count == 0:
        return
    if has_long:
        _sort_regions(keys, values, marks, starts.size, flags)
    else:
        _sort_short(keys, values, starts, ends)
