"""Prefix sums in three steps: sum each tile, scan the sums, scan each tile from its sum.

No block ever waits for another, so nothing depends on how the GPU schedules them.
"""

from ..devices import Array
from ..intrinsics import like
from .launching import launch_blocks
from .runtime import block_kernel, cuda, scratch
from .tiles import (
    ALL_LANES,
    ROUNDS,
    WARP,
    WARPS,
    first_item,
    store_block_sum,
    sum_of_earlier_warps,
    tile_count,
    warp_scan,
)


@block_kernel
def sum_tiles(values: Array, sums: Array) -> None:
    totals = cuda.shared.array(WARPS, values.dtype)
    first = first_item(ROUNDS)
    total = values.dtype.type(0)
    for turn in range(ROUNDS):
        if first + turn * WARP < values.size:
            total = like(total, total + values[first + turn * WARP])
    store_block_sum(total, totals, sums)


@block_kernel
def scan_tiles(values: Array, scanned_sums: Array, out: Array, inclusive: bool) -> None:
    totals = cuda.shared.array(WARPS, values.dtype)
    held = cuda.local.array(ROUNDS, values.dtype)
    first = first_item(ROUNDS)
    zero = values.dtype.type(0)
    for turn in range(ROUNDS):
        held[turn] = values[first + turn * WARP] if first + turn * WARP < values.size else zero

    carry = zero
    for turn in range(ROUNDS):
        through = like(zero, carry + warp_scan(held[turn]))
        # Subtracting the item instead would round differently, and turn infinities into NaN.
        before = cuda.shfl_up_sync(ALL_LANES, through, 1)
        held[turn] = through if inclusive else (before if cuda.threadIdx.x & 31 else carry)
        carry = cuda.shfl_sync(ALL_LANES, through, WARP - 1)

    base = sum_of_earlier_warps(carry, totals)
    if cuda.blockIdx.x > 0:
        base = like(zero, base + scanned_sums[cuda.blockIdx.x - 1])
    for turn in range(ROUNDS):
        if first + turn * WARP < values.size:
            out[first + turn * WARP] = base + held[turn]


def scan(values: Array, out: Array, inclusive: bool, level: int = 0) -> None:
    tiles = tile_count(values.size)
    sums = scratch(f"tile sums {level}", tiles, values.dtype)
    if tiles > 1:
        launch_blocks(sum_tiles, tiles, values, sums)
        scan(sums, sums, True, level + 1)
    launch_blocks(scan_tiles, tiles, values, sums, out, inclusive)
