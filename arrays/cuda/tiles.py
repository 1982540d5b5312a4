"""How a block of threads shares a tile of items, and sums over warps and blocks.

A block takes TILE consecutive items, and each warp a consecutive part of those, 32 at a time. So a thread's
item k is `first_item(...) + k * WARP`, every access is coalesced, and a warp meets its items in order.

Two habits run through the kernels. They cast indices to uint32, since Numba would compute them in 64 bits and
test them for wraparound. And they load all of a thread's items before they use any, so that the loads are in
flight together.
"""

from typing import Any

from ...runtime.cuda.api import cuda
from ...runtime.cuda.compiling import BLOCK, device_function
from ...runtime.intrinsics import like
from ...runtime.kinds import GpuArray, u32

WARP_BITS = 5
WARP = 1 << WARP_BITS
LAST_LANE = WARP - 1  # It is also the mask that gives a thread's lane.
ALL_LANES = 0xFFFFFFFF
WARPS = BLOCK // WARP
ITEMS_PER_THREAD = 16
TILE = BLOCK * ITEMS_PER_THREAD


def tile_count(count: int, tile: int = TILE) -> int:
    """Return the number of tiles that `count` items need."""
    return -(-count // tile)


@device_function
def first_item_of(tile: int, items_per_thread: int) -> int:
    """Return the index of this thread's first item in tile number `tile`."""
    warp = cuda.threadIdx.x >> WARP_BITS
    lane = cuda.threadIdx.x & LAST_LANE
    return (tile * WARPS + warp) * (WARP * items_per_thread) + lane


@device_function
def first_item(items_per_thread: int) -> int:
    """Return the index of this thread's first item, where blocks take the tiles in order."""
    return first_item_of(cuda.blockIdx.x, items_per_thread)


@device_function
def tile_from_the_end() -> int:
    """Return this block's tile, where blocks take the tiles in reverse.

    A first pass that runs backward leaves in the cache what the second pass reads first.
    """
    return cuda.gridDim.x - 1 - cuda.blockIdx.x


@device_function
def warp_scan(value: Any) -> Any:
    """Return the sum of `value` over this lane and those before it. The whole warp must call this."""
    for step in range(WARP_BITS):
        distance = 1 << step
        before = cuda.shfl_up_sync(ALL_LANES, value, distance)
        if (cuda.threadIdx.x & LAST_LANE) >= distance:
            value = like(value, value + before)
    return value


@device_function
def sum_of_earlier_warps(total: Any, warp_totals: GpuArray) -> Any:
    """Return the sum over the warps before this one, given each warp's `total` in its last lane.

    The whole block must call this. `warp_totals` is shared memory for WARPS values.
    """
    warp = cuda.threadIdx.x >> WARP_BITS
    if (cuda.threadIdx.x & LAST_LANE) == LAST_LANE:
        warp_totals[warp] = total
    cuda.syncthreads()
    before = like(total, 0)
    for other in range(WARPS):
        if other < warp:
            before = like(total, before + warp_totals[other])
    return before


@device_function
def store_block_sum(value: Any, warp_totals: GpuArray, sums: GpuArray, place: int) -> None:
    """Sum `value` over the block into `sums[place]`. The whole block must call this."""
    total = warp_scan(value)
    before = sum_of_earlier_warps(total, warp_totals)
    if cuda.threadIdx.x == BLOCK - 1:
        sums[place] = before + total


@device_function
def sum_of_earlier_tiles(tile_sums: GpuArray, is_scanned: bool) -> Any:
    """Return the sum of `tile_sums` before this block's. The whole block must call this.

    If `is_scanned`, they have been replaced by their inclusive scan. If not, there are at most TILE of them.
    """
    warp_totals = cuda.shared.array(WARPS, tile_sums.dtype)
    zero = tile_sums.dtype.type(0)
    if is_scanned:
        return tile_sums[cuda.blockIdx.x - 1] if cuda.blockIdx.x else zero

    thread_total = zero
    for k in range(ITEMS_PER_THREAD):
        tile = u32(k * BLOCK + cuda.threadIdx.x)
        if tile < u32(cuda.blockIdx.x):
            thread_total = like(zero, thread_total + tile_sums[tile])
    warp_total = warp_scan(thread_total)
    if (cuda.threadIdx.x & LAST_LANE) == LAST_LANE:
        warp_totals[cuda.threadIdx.x >> WARP_BITS] = warp_total
    cuda.syncthreads()

    total = zero
    for warp in range(WARPS):
        total = like(zero, total + warp_totals[warp])
    return total
