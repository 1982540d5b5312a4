"""Prefix sums in two passes: sum each tile, then scan each tile from the sum of those before it.

No block ever waits for another, so nothing depends on how the GPU schedules them.
"""

from ...runtime.cuda.api import cuda
from ...runtime.cuda.compiling import block_kernel
from ...runtime.cuda.plans import scratch
from ...runtime.intrinsics import like
from ...runtime.kinds import DeviceArray, GpuArray, u32
from ...runtime.programs import launch
from .tiles import (
    ALL_LANES,
    ITEMS_PER_THREAD,
    LAST_LANE,
    TILE,
    WARP,
    WARPS,
    first_item,
    first_item_of,
    store_block_sum,
    sum_of_earlier_tiles,
    sum_of_earlier_warps,
    tile_count,
    tile_from_the_end,
    warp_scan,
)

# With up to this many tiles, each block adds up the earlier tiles' sums itself, sparing a launch.
MOST_UNSCANNED = TILE


@block_kernel
def sum_tiles(values: GpuArray, tile_sums: GpuArray) -> None:
    """Store the sum of each tile of `values`."""
    warp_totals = cuda.shared.array(WARPS, values.dtype)
    tile = tile_from_the_end()
    first = u32(first_item_of(tile, ITEMS_PER_THREAD))
    total = values.dtype.type(0)
    for k in range(ITEMS_PER_THREAD):
        i = u32(first + k * WARP)
        if i < u32(values.size):
            total = like(total, total + values[i])
    store_block_sum(total, warp_totals, tile_sums, tile)


@block_kernel
def scan_tiles(
    values: GpuArray, tile_sums: GpuArray, is_scanned: bool, out: GpuArray, inclusive: bool
) -> None:
    """Scan each tile of `values` into `out`, beginning with the sum of the tiles before it."""
    warp_totals = cuda.shared.array(WARPS, values.dtype)
    items = cuda.local.array(ITEMS_PER_THREAD, values.dtype)
    first = u32(first_item(ITEMS_PER_THREAD))
    count = u32(values.size)
    zero = values.dtype.type(0)
    for k in range(ITEMS_PER_THREAD):
        i = u32(first + k * WARP)
        items[k] = values[i] if i < count else zero
    earlier_tiles = sum_of_earlier_tiles(tile_sums, is_scanned)

    # Each warp scans its own part in place, carrying its total from one set of 32 items to the next.
    carry = zero
    for k in range(ITEMS_PER_THREAD):
        inclusive_sum = like(zero, carry + warp_scan(items[k]))
        items[k] = inclusive_sum
        if not inclusive:
            # Subtracting the item instead would round differently, and turn infinities into NaN.
            from_lane_before = cuda.shfl_up_sync(ALL_LANES, inclusive_sum, 1)
            items[k] = from_lane_before if cuda.threadIdx.x & LAST_LANE else carry
        carry = cuda.shfl_sync(ALL_LANES, inclusive_sum, LAST_LANE)

    offset = like(zero, sum_of_earlier_warps(carry, warp_totals) + earlier_tiles)
    for k in range(ITEMS_PER_THREAD):
        i = u32(first + k * WARP)
        if i < count:
            out[i] = offset + items[k]


def scan_if_many(tile_sums: DeviceArray, level: int = 0) -> bool:
    """Make `tile_sums` ready for `sum_of_earlier_tiles`, and return its `is_scanned`."""
    if tile_sums.size <= MOST_UNSCANNED:
        return False
    scan(tile_sums, tile_sums, inclusive=True, level=level)
    return True


def scan(values: DeviceArray, out: DeviceArray, inclusive: bool, level: int = 0) -> None:
    """Launch a scan of a 1-D array that is not empty. Each `level` of recursion has its own scratch."""
    num_tiles = tile_count(values.size)
    tile_sums = scratch(f"tile sums {level}", num_tiles, values.dtype)
    if num_tiles > 1:
        launch("cuda", sum_tiles.over(0, num_tiles, values, tile_sums))
    is_scanned = scan_if_many(tile_sums, level + 1)
    launch("cuda", scan_tiles.over(0, num_tiles, values, tile_sums, is_scanned, out, inclusive))
