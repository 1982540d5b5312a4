"""The check of a segmented sort's segments, for both devices."""

import numpy as np


class SegmentError(ValueError):
    """Segments are out of range, or overlap."""


def check_segments(starts: np.ndarray, ends: np.ndarray, count: int) -> None:
    """Raise a SegmentError unless the segments lie within `count` pairs, and no two overlap."""
    out_of_range = np.flatnonzero((starts < 0) | (ends < starts) | (ends > count))
    if out_of_range.size:
        k = out_of_range[0]
        raise SegmentError(f"segment {k} runs from {starts[k]} to {ends[k]}, but there are {count} pairs")
    is_out_of_order = (starts[1:] < ends[:-1]).any()
    if not is_out_of_order:
        return

    nonempty = np.flatnonzero(starts < ends)
    by_start = nonempty[np.argsort(starts[nonempty], kind="stable")]
    overlaps = np.flatnonzero(starts[by_start[1:]] < ends[by_start[:-1]])
    if overlaps.size:
        k = overlaps[0]
        first, second = sorted(by_start[k : k + 2])
        raise SegmentError(f"segments {first} and {second} overlap")
