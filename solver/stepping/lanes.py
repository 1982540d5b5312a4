"""Reading data that is stored in blocks of LANES items, one field after another.

That is a run of SIMD vectors for a CPU, and a coalesced read for a warp. Particles are stored as
4 * index, the offset of their row, since an x86 address can scale by 4 or 8 but not by 16.
"""

from typing import Any, NamedTuple

import numpy as np

from ...arrays import to_device, to_host
from ...arrays.rows import spans, starts_of
from ...coloring.groups import group_by_color
from ...runtime.compiling import inline
from ...runtime.kinds import Device, u64
from ...runtime.lanes import LANES


class PaddedGroups(NamedTuple):
    """Items by color, with each color starting a new block: `order[j]` has place `slots[j]` of `total`."""

    order: np.ndarray
    slots: np.ndarray
    total: int
    spans: list[tuple[int, int]]


def padded_groups(colors: np.ndarray, device: Device) -> PaddedGroups:
    """The groups are built on `device`. Items of one color keep their order."""
    groups = group_by_color(to_device(colors, device))
    sizes = groups.sizes().astype(np.int64)
    padded = -(-sizes // LANES) * LANES
    starts = starts_of(padded)
    ranges = list(zip(starts.tolist(), (starts + sizes).tolist(), strict=True))
    return PaddedGroups(to_host(groups.order), spans(starts, sizes), int(padded.sum()), ranges)


@inline
def field(k: int, data: Any, first: int) -> Any:
    return data[u64(first + k * LANES)]


@inline
def row_of_lane(k: int, lanes: Any, lane: int) -> Any:
    """The k-th particle that `gather` fetched for a lane."""
    first = 4 * k * LANES + lane
    return lanes[first], lanes[first + LANES], lanes[first + 2 * LANES], lanes[first + 3 * LANES]


@inline
def point_of_lane(k: int, lanes: Any, lane: int) -> Any:
    return row_of_lane(k, lanes, lane)[:3]
