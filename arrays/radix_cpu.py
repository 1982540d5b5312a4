"""The CPU's radix sort.

Each pass over memory costs several passes in cache. So a long array is first scattered into buckets
by its highest bits that vary, and each bucket is then sorted, lowest digit first, while in cache.

A pass moves the pairs between their own arrays and spare ones of the same length. `to_spare` asks for
the result to be left in the spare arrays. Only bits `begin_bit` up to `end_bit` of a key count.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..runtime.compiling import compiled, inline
from ..runtime.devices import spare_like
from ..runtime.intrinsics import prefetch, stack_array
from ..runtime.kernels import kernel
from ..runtime.kinds import Pointer, i64, u32, u64
from ..runtime.programs import launch
from .radix import digit_of, ordered_bits
from .segments import check_segments

_MOST_IN_CACHE = 1 << 17  # A range of up to this many pairs is short, and one thread sorts it.
_MOST_BY_INSERTION = 24
_MOST_DIGIT_BITS = 11
_MOST_DIGITS = 1 << _MOST_DIGIT_BITS
_CACHE_LINE = 16  # In items of 4 bytes.

_PARTS = 16  # Work is cut into this many parts for the threads to share.
_BUCKET_SIZE = 1 << 13  # A long array is scattered into buckets of about this many pairs.
_MOST_BUCKET_BITS = 10
_MOST_SINGLE_PASS_BITS = 8  # If no more bits than this vary, scattering into buckets is the whole sort.


class _Pairs(NamedTuple):
    """Contiguous keys, and their values viewed as unsigned integers."""

    keys: np.ndarray
    values: np.ndarray

    def between(self, start: int, stop: int) -> "_Pairs":
        return _Pairs(self.keys[start:stop], self.values[start:stop])


@inline
def _insertion_sort(keys: np.ndarray, values: np.ndarray, start: int, stop: int, key_mask: Any) -> None:
    """Sort a few pairs in place, by the bits of their keys that are set in `key_mask`."""
    for i in range(start + u64(1), stop):
        key = keys[i]
        value = values[i]
        place = i
        while place > start and ordered_bits(keys[place - u64(1)]) & key_mask > ordered_bits(key) & key_mask:
            keys[place] = keys[place - u64(1)]
            values[place] = values[place - u64(1)]
            place -= u64(1)
        keys[place] = key
        values[place] = value


@inline
def _scatter(
    keys: np.ndarray,
    values: np.ndarray,
    start: int,
    stop: int,
    shift: int,
    mask: int,
    places: Pointer,
    to_keys: np.ndarray,
    to_values: np.ndarray,
    is_out_of_cache: bool,
) -> None:
    """Copy each pair to the next free place for its digit, which `places` keeps."""
    for i in range(start, stop):
        key = keys[i]
        value = values[i]
        digit = digit_of(key, shift, mask)
        place = places[digit]
        to_keys[place] = key
        to_values[place] = value
        places[digit] = place + u32(1)
        if is_out_of_cache:  # The hardware follows far fewer streams than there are digits.
            prefetch(to_keys, i64(place) + _CACHE_LINE)
            prefetch(to_values, i64(place) + _CACHE_LINE)


@inline
def _sort_range(
    keys: np.ndarray,
    values: np.ndarray,
    spare_keys: np.ndarray,
    spare_values: np.ndarray,
    start: int,
    stop: int,
    begin_bit: int,
    end_bit: int,
    to_spare: bool,
) -> None:
    """Sort the pairs from `start` up to `stop` on one thread, lowest digit first."""
    count = i64(stop - start)
    places = stack_array(u32(0), _MOST_DIGITS)
    if count <= _MOST_BY_INSERTION and begin_bit < end_bit:
        key_mask = ~u64(0) >> u64(64 - end_bit + begin_bit) << u64(begin_bit)
        _insertion_sort(keys, values, start, stop, key_mask)
        begin_bit = end_bit  # No bits are left for the passes below.
    for i in range(i64(start), i64(stop), _CACHE_LINE):
        prefetch(spare_keys, i)
        prefetch(spare_values, i)

    # Each pass clears and scans a counter for every digit, so few pairs call for narrow digits.
    if count > _MOST_DIGITS:
        most_bits = _MOST_DIGIT_BITS
    elif count > 128:
        most_bits = 8
    else:
        most_bits = 6

    while begin_bit < end_bit:
        # The bits that are left are shared evenly among the fewest passes. Both divisions round up.
        passes_left = -((begin_bit - end_bit) // most_bits)
        digit_bits = -((begin_bit - end_bit) // passes_left)
        mask = (1 << digit_bits) - 1

        # `places` first counts the keys of each digit, and then says where they go.
        for digit in range(mask + 1):
            places[digit] = 0
        for i in range(start, stop):
            places[digit_of(keys[i], begin_bit, mask)] += u32(1)
        digits_differ = places[digit_of(keys[start], begin_bit, mask)] < count
        if digits_differ:
            place = u32(start)
            for digit in range(mask + 1):
                digit_count = places[digit]
                places[digit] = place
                place = u32(place + digit_count)
            _scatter(keys, values, start, stop, begin_bit, mask, places, spare_keys, spare_values, False)
            keys, spare_keys = spare_keys, keys
            values, spare_values = spare_values, values
            to_spare = not to_spare
        begin_bit += digit_bits

    if to_spare:
        for i in range(start, stop):
            spare_keys[i], spare_values[i] = keys[i], values[i]


@compiled
def _sort_short(
    keys: np.ndarray,
    values: np.ndarray,
    spare_keys: np.ndarray,
    spare_values: np.ndarray,
    begin_bit: int,
    end_bit: int,
) -> None:
    """Sort whole arrays that fit in the cache, in place."""
    _sort_range(keys, values, spare_keys, spare_values, u64(0), u64(len(keys)), begin_bit, end_bit, False)


@inline
def _part_span(part: int, count: int) -> tuple[Any, Any]:
    """Return where one of the equal parts of `count` items starts and stops."""
    return u64(count * part // _PARTS), u64(count * (part + 1) // _PARTS)


@kernel(cost=0.3, grain=1)
def _find_varying_bits(part: int, keys: np.ndarray, varying_by_part: np.ndarray) -> None:
    """Find the bits in which any key of this part differs from the first key of all."""
    first = ordered_bits(keys[0])
    varying = first ^ first  # This is zero in the type that the loop gives.
    for i in range(*_part_span(part, len(keys))):
        varying |= ordered_bits(keys[i]) ^ first
    varying_by_part[part] = varying


@kernel(cost=1, grain=1)
def _count_digits(part: int, keys: np.ndarray, shift: int, counts: np.ndarray) -> None:
    """Count this part's keys by digit, in its own row of `counts`."""
    histogram = counts[part]
    for i in range(*_part_span(part, len(keys))):
        histogram[digit_of(keys[i], shift, len(histogram) - 1)] += u32(1)


@kernel(cost=4, grain=1)
def _scatter_part(
    part: int,
    keys: np.ndarray,
    values: np.ndarray,
    shift: int,
    places: np.ndarray,
    to_keys: np.ndarray,
    to_values: np.ndarray,
) -> None:
    """Copy this part's pairs into the buckets, at the places in its own row of `places`."""
    start, stop = _part_span(part, len(keys))
    mask = places.shape[1] - 1
    _scatter(keys, values, start, stop, shift, mask, places[part], to_keys, to_values, True)


@kernel(cost=6, grain=1)
def _sort_short_ranges(
    part: int,
    first_ranges: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    keys: np.ndarray,
    values: np.ndarray,
    spare_keys: np.ndarray,
    spare_values: np.ndarray,
    begin_bit: int,
    end_bit: int,
    to_spare: bool,
) -> None:
    """Sort each short range from number `first_ranges[part]` up to the first of the next part."""
    for k in range(first_ranges[part], first_ranges[part + 1]):
        if 0 < stops[k] - starts[k] <= _MOST_IN_CACHE:
            start, stop = u64(starts[k]), u64(stops[k])
            _sort_range(keys, values, spare_keys, spare_values, start, stop, begin_bit, end_bit, to_spare)


def _sort_ranges(
    pairs: _Pairs,
    spare: _Pairs,
    starts: np.ndarray,
    stops: np.ndarray,
    begin_bit: int,
    end_bit: int,
    to_spare: bool,
) -> None:
    """Sort ranges that don't overlap: the short ones in parallel, and each long one on all threads."""
    lengths = stops - starts
    short_pairs_so_far = np.cumsum(np.where(lengths <= _MOST_IN_CACHE, lengths, 0))
    num_short_pairs = int(short_pairs_so_far[-1])
    if num_short_pairs:
        # Each part takes whole ranges, with about an equal share of the pairs.
        share_ends = np.arange(1, _PARTS + 1) * num_short_pairs // _PARTS
        first_ranges = np.concatenate([[0], np.searchsorted(short_pairs_so_far, share_ends, "right")])
        args = first_ranges, starts, stops, *pairs, *spare, begin_bit, end_bit, to_spare
        launch("cpu", _sort_short_ranges.over(0, _PARTS, *args, weight=num_short_pairs / _PARTS))
    for k in np.flatnonzero(lengths > _MOST_IN_CACHE):
        start, stop = starts[k], stops[k]
        _sort_long(pairs.between(start, stop), spare.between(start, stop), begin_bit, end_bit, to_spare)


def _varying_bits(keys: np.ndarray, begin_bit: int, end_bit: int) -> int:
    """Return a mask of the bits from `begin_bit` up to `end_bit` that are not the same in all keys."""
    if begin_bit >= end_bit:
        return 0
    varying_by_part = np.zeros(_PARTS, np.uint64)
    launch("cpu", _find_varying_bits.over(0, _PARTS, keys, varying_by_part, weight=len(keys) / _PARTS))
    return int(np.bitwise_or.reduce(varying_by_part)) & ((1 << end_bit) - (1 << begin_bit))


def _scatter_into_buckets(pairs: _Pairs, spare: _Pairs, shift: int, digit_bits: int) -> np.ndarray:
    """Copy the pairs to `spare` in the order of one digit, and return the bounds of each digit's bucket."""
    count = len(pairs.keys)
    counts = np.zeros((_PARTS, 1 << digit_bits), np.uint32)
    launch("cpu", _count_digits.over(0, _PARTS, pairs.keys, shift, counts, weight=count / _PARTS))

    # Places go by digit, and within a digit by part, which keeps the sort stable.
    ends = np.cumsum(counts.T).reshape(-1, _PARTS).T
    places = (ends - counts).astype(np.uint32, order="C")
    bounds = np.append(places[0], count).astype(np.int64)
    launch("cpu", _scatter_part.over(0, _PARTS, *pairs, shift, places, *spare, weight=count / _PARTS))
    return bounds


def _sort_long(pairs: _Pairs, spare: _Pairs, begin_bit: int, end_bit: int, to_spare: bool) -> None:
    """Sort on all threads, by scattering into buckets by the highest bits that vary and sorting each."""
    varying = _varying_bits(pairs.keys, begin_bit, end_bit)
    if varying == 0:
        if to_spare:
            spare.keys[:] = pairs.keys
            spare.values[:] = pairs.values
        return
    lowest_varying = varying & -varying
    begin_bit = lowest_varying.bit_length() - 1
    end_bit = varying.bit_length()

    bucket_bits = end_bit - begin_bit
    if bucket_bits > _MOST_SINGLE_PASS_BITS:
        buckets_wanted = len(pairs.keys) // _BUCKET_SIZE
        bucket_bits = min(bucket_bits, buckets_wanted.bit_length(), _MOST_BUCKET_BITS)
    shift = end_bit - bucket_bits
    bounds = _scatter_into_buckets(pairs, spare, shift, bucket_bits)
    # The pairs are in the spare arrays at this point, so the two trade roles.
    _sort_ranges(spare, pairs, bounds[:-1], bounds[1:], begin_bit, shift, not to_spare)


def _sort_contiguous(keys: np.ndarray, values: np.ndarray, sort: Callable[[_Pairs, _Pairs], None]) -> None:
    """Call `sort(pairs, spare)` on the arrays, or on contiguous copies of them that are then copied back."""
    # Values are only moved, so one compiled sort serves all their types of one size.
    values = values.view(f"u{values.itemsize}")
    pairs = _Pairs(np.ascontiguousarray(keys), np.ascontiguousarray(values))
    spare = _Pairs(spare_like(pairs.keys, "keys"), spare_like(pairs.values, "values"))
    sort(pairs, spare)
    if pairs.keys is not keys:
        keys[:] = pairs.keys
    if pairs.values is not values:
        values[:] = pairs.values


def sort_pairs(keys: np.ndarray, values: np.ndarray, begin_bit: int, end_bit: int) -> None:
    """Sort all the pairs by key, in place."""

    def sort(pairs: _Pairs, spare: _Pairs) -> None:
        if len(keys) > _MOST_IN_CACHE:
            _sort_long(pairs, spare, begin_bit, end_bit, to_spare=False)
        else:
            _sort_short(*pairs, *spare, begin_bit, end_bit)

    _sort_contiguous(keys, values, sort)


def sort_segments(keys: np.ndarray, values: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> None:
    """Check the segments, of which there is at least one, and sort each by key, in place."""
    starts = starts.astype(np.int64)
    ends = ends.astype(np.int64)
    check_segments(starts, ends, len(keys))

    def sort(pairs: _Pairs, spare: _Pairs) -> None:
        _sort_ranges(pairs, spare, starts, ends, begin_bit=0, end_bit=8 * keys.itemsize, to_spare=False)

    _sort_contiguous(keys, values, sort)
