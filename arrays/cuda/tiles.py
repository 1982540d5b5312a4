"""How a block of threads shares a tile of items, and sums over warps and blocks.

A block takes TILE consecutive items and each warp a consecutive part of those, 32 at a time, so
that every access is coalesced and items are met in order.
"""

from typing import Any

from ..intrinsics import like
from .runtime import BLOCK, cuda, device_function

WARP = 32
WARPS = BLOCK // WARP
ROUNDS = 16
TILE = BLOCK * ROUNDS
ALL_LANES = 0xFFFFFFFF


def tile_count(count: int, tile: int = TILE) -> int:
    return -(-count // tile)


@device_function
def first_item(rounds: int) -> int:
    """The item that this thread takes in its first round; each later one is WARP further on."""
    return (cuda.blockIdx.x * WARPS + (cuda.threadIdx.x >> 5)) * (WARP * rounds) + (cuda.threadIdx.x & 31)


@device_function
def warp_scan(value: Any) -> Any:
    """The sum of `value` over this lane and those before it."""
    for step in range(5):
        before = cuda.shfl_up_sync(ALL_LANES, value, 1 << step)
        if (cuda.threadIdx.x & 31) >= 1 << step:
            value = like(value, value + before)
    return value


@device_function
def sum_of_earlier_warps(total: Any, totals: Any) -> Any:
    """Given each warp's `total` in its last lane, the sum over the warps before this one.

    The whole block must call this. `totals` is shared memory for WARPS values.
    """
    warp = cuda.threadIdx.x >> 5
    if (cuda.threadIdx.x & 31) == WARP - 1:
        totals[warp] = total
    cuda.syncthreads()
    before = like(total, 0)
    for other in range(WARPS):
        if other < warp:
            before = like(total, before + totals[other])
    return before


@device_function
def store_block_sum(value: Any, totals: Any, sums: Any) -> None:
    """Sum `value` over the block into `sums[block]`. The whole block must call this."""
    total = warp_scan(value)
    before = sum_of_earlier_warps(total, totals)
    if cuda.threadIdx.x == BLOCK - 1:
        sums[cuda.blockIdx.x] = before + total
