"""Data that is stored in blocks of LANES items, with one field after another in each block.

A field of a block is a run of SIMD vectors for a CPU, and a coalesced read for a warp. Particles are stored
as 4 * index, the offset of their row, since an x86 address can scale by 4 or 8 but not by 16.
"""

from typing import Any, NamedTuple

import numpy as np

from ...arrays import to_device, to_host
from ...arrays.rows import spans, starts_of
from ...coloring.groups import group_by_color
from ...runtime.compiling import inline
from ...runtime.kinds import Device, DeviceArray, Pointer, Real, u64
from ...runtime.lanes import LANES
from ..vectors import Vector

LANE_BITS = LANES.bit_length() - 1
"""An item's number, shifted right by this, is its block's."""


class PaddedGroups(NamedTuple):
    """Items sorted by color, with padding so that each color starts a new block.

    Attributes:
        order: The items, color by color.
        slots: The place of each of those, padding counted.
        num_slots: The number of places, which is a multiple of LANES.
        color_ranges: The start and stop of each color's places, without its padding.
    """

    order: np.ndarray
    slots: np.ndarray
    num_slots: int
    color_ranges: list[tuple[int, int]]


def padded_groups(colors: np.ndarray, device: Device) -> PaddedGroups:
    """Group items by their colors, working on `device`. Items of one color keep their order."""
    groups = group_by_color(to_device(colors, device))
    sizes = groups.sizes().astype(np.int64)
    padded_sizes = whole_blocks(sizes)
    starts = starts_of(padded_sizes)
    return PaddedGroups(
        order=to_host(groups.order),
        slots=spans(starts, sizes),
        num_slots=int(padded_sizes.sum()),
        color_ranges=list(zip(starts.tolist(), (starts + sizes).tolist(), strict=True)),
    )


def whole_blocks(count: Any) -> Any:
    """Return a count, or an array of them, rounded up to a multiple of LANES."""
    return -(-count // LANES) * LANES


def in_blocks(table: np.ndarray) -> np.ndarray:
    """Return a table that has a row for each item, and whole blocks of them, as a flat array in blocks."""
    return table.reshape(-1, LANES, table.shape[1]).transpose(0, 2, 1).ravel()


@inline
def first_field(i: int, num_fields: int) -> int:
    """Return where item i's first field is, in an array that has `num_fields` for each item."""
    lane = i & (LANES - 1)
    return (i - lane) * num_fields + lane


@inline
def field(k: int, data: DeviceArray | Pointer, first: int) -> Any:
    """Return field k of the item whose first field is at `first`."""
    return data[u64(first + k * LANES)]


@inline
def row_of_lane(k: int, lanes: Pointer, lane: int) -> tuple[Real, Real, Real, Real]:
    """Return the row of the k-th particle that `gather` fetched for a lane."""
    first = 4 * k * LANES + lane
    return lanes[first], lanes[first + LANES], lanes[first + 2 * LANES], lanes[first + 3 * LANES]


@inline
def point_of_lane(k: int, lanes: Pointer, lane: int) -> Vector:
    """Return that row without its inverse mass."""
    return row_of_lane(k, lanes, lane)[:3]


@inline
def set_point_of_lane(k: int, lanes: Pointer, lane: int, vector: Vector) -> None:
    """Overwrite the k-th point of a lane."""
    first = 4 * k * LANES + lane
    lanes[first], lanes[first + LANES], lanes[first + 2 * LANES] = vector
