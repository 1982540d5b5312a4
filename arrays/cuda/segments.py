"""Sorting by segment. Segments and the gaps between them are regions, numbered by one scan.

Short segments are sorted by counting each pair's rank. Otherwise all pairs are sorted by key and
then by region, which takes the same time however the segments are sized.
"""

import functools

import numpy as np

from ..devices import Array, empty, to_host
from ..intrinsics import add_to, like, raise_to
from ..kernels import enqueue, fill, kernel
from ..radix import ordered_bits
from ..recording import check_after, current_recording
from ..sort import SegmentError, check_segments
from .runtime import scratch
from .scan import scan
from .sort import sort_pairs

_FAULTY, _HAS_LONG = 0, 1
_BY_RANK = 256

# A mark counts starts in its low half and ends in its high half.
_END = 1 << 32


@kernel(cost=2)
def _mark_segment(segment: int, starts: Array, ends: Array, marks: Array, facts: Array) -> None:
    start, end = starts[segment], ends[segment]
    if not 0 <= start <= end < len(marks):
        raise_to(facts, _FAULTY, 1)
    elif start < end:
        add_to(marks, start, 1)
        add_to(marks, end, _END)
        if end - start > _BY_RANK:
            raise_to(facts, _HAS_LONG, 1)


@kernel(cost=1)
def _find_overlap(i: int, marks: Array, facts: Array) -> None:
    if (marks[i] & (_END - 1)) - (marks[i] >> 32) > 1:
        raise_to(facts, _FAULTY, 1)


@kernel(cost=30)
def _rank_in_segment(i: int, keys: Array, marks: Array, order: Array) -> None:
    own, key, place = marks[i], ordered_bits(keys[i]), i
    if own & (_END - 1) > own >> 32:
        other = i - 1
        while other >= 0 and marks[other] == own:
            place, other = place - (ordered_bits(keys[other]) > key), other - 1
        other = i + 1
        while marks[other] == own:
            place, other = place + (ordered_bits(keys[other]) < key), other + 1
    order[place] = i


@kernel(cost=1)
def _take_keys(i: int, keys: Array, marks: Array, taken: Array, order: Array) -> None:
    """Keys outside all segments are made equal, so that a stable sort leaves them in order."""
    taken[i], order[i] = keys[i] if marks[i] & (_END - 1) > marks[i] >> 32 else like(keys[i], 0), i


@kernel(cost=3)
def _take_regions(i: int, marks: Array, order: Array, regions: Array) -> None:
    regions[i] = (marks[order[i]] & (_END - 1)) + (marks[order[i]] >> 32)


@kernel(cost=3)
def _gather_pair(i: int, keys: Array, values: Array, order: Array, to_keys: Array, to_values: Array) -> None:
    to_keys[i], to_values[i] = keys[order[i]], values[order[i]]


@kernel(cost=1)
def _put_back(i: int, keys: Array, values: Array, facts: Array, to_keys: Array, to_values: Array) -> None:
    if not facts[_FAULTY]:
        to_keys[i], to_values[i] = keys[i], values[i]


def _report(facts: Array, starts: Array, ends: Array, count: int) -> None:
    if to_host(facts)[_FAULTY]:
        check_segments(to_host(starts), to_host(ends), count)
        raise SegmentError("segments were out of range or overlapped, so they were not sorted")


def sort_segments(keys: Array, values: Array, starts: Array, ends: Array) -> None:
    count, recording = keys.size, current_recording()
    # A recording reports faults after its last step, so each sort in it keeps its own.
    facts = empty(2, np.int32, "cuda") if recording else scratch("segment facts", 2, np.int32)
    marks, order = scratch("marks", count + 1, np.int64), scratch("segment order", count, np.int32)
    taken = scratch("segment keys", count, keys.dtype), scratch("segment values", count, values.dtype)
    clear = fill.over(0, 2, facts, 0), fill.over(0, count + 1, marks, 0)
    enqueue("cuda", *clear, _mark_segment.over(0, starts.size, starts, ends, marks, facts))
    scan(marks, marks, True)
    enqueue("cuda", _find_overlap.over(0, count, marks, facts))
    known = facts if recording else to_host(facts)
    check_after(functools.partial(_report, known, starts, ends, count))

    if not recording and not known[_HAS_LONG]:
        enqueue("cuda", _rank_in_segment.over(0, count, keys, marks, order))
    elif count:
        regions = scratch("regions", count, np.uint32)
        enqueue("cuda", _take_keys.over(0, count, keys, marks, taken[0], order))
        sort_pairs(taken[0], order, 0, 8 * keys.dtype.itemsize)
        enqueue("cuda", _take_regions.over(0, count, marks, order, regions))
        sort_pairs(regions, order, 0, (2 * starts.size).bit_length())
    gather = _gather_pair.over(0, count, keys, values, order, *taken)
    enqueue("cuda", gather, _put_back.over(0, count, *taken, facts, keys, values))
