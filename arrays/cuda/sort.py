"""A stable radix sort. Each pass counts digits by tile, scans the counts, and moves the pairs."""

import numpy as np

from ..devices import Array
from ..radix import DIGIT_BITS, DIGITS, digit_fields, digit_of
from .runtime import BLOCK, block_kernel, configured, cuda, device_function, scratch
from .scan import scan
from .tiles import ALL_LANES, WARP, WARPS, first_item, sum_of_earlier_warps, tile_count, warp_scan

# A tile of 8-byte keys and 8-byte values must fit in 48 KB of static shared memory.
ROUNDS = 8
TILE = BLOCK * ROUNDS

assert DIGITS == BLOCK, "one thread looks after each digit"


@block_kernel
def count_digits(keys: Array, shift: int, mask: int, counts: Array) -> None:
    histogram = cuda.shared.array(DIGITS, np.int32)
    held = cuda.local.array(ROUNDS, keys.dtype)
    first = first_item(ROUNDS)
    histogram[cuda.threadIdx.x] = 0
    for turn in range(ROUNDS):
        held[turn] = keys[min(first + turn * WARP, keys.size - 1)]
    cuda.syncthreads()
    for turn in range(ROUNDS):
        if first + turn * WARP < keys.size:
            cuda.atomic.add(histogram, digit_of(held[turn], shift, mask), 1)
    cuda.syncthreads()
    if cuda.threadIdx.x <= mask:
        counts[cuda.threadIdx.x * cuda.gridDim.x + cuda.blockIdx.x] = histogram[cuda.threadIdx.x]


@device_function
def lanes_with(digit: int) -> np.uint32:
    """The lanes of this warp that hold the same digit."""
    lanes = np.uint32(ALL_LANES)
    for bit in range(DIGIT_BITS):
        is_set = (digit >> bit) & 1 != 0
        voters = cuda.ballot_sync(ALL_LANES, is_set)
        lanes = np.uint32(lanes & np.uint32(voters if is_set else ~voters))
    return lanes


@block_kernel
def move_pairs(
    keys: Array, values: Array, shift: int, mask: int, starts: Array, out_keys: Array, out_values: Array
) -> None:
    # Pairs are sorted within the tile first, so that each digit leaves as one coalesced run.
    tile_keys = cuda.shared.array(TILE, keys.dtype)
    tile_values = cuda.shared.array(TILE, values.dtype)
    seen = cuda.shared.array((WARPS, DIGITS), np.int32)
    tile_to_out = cuda.shared.array(DIGITS, np.int32)
    totals = cuda.shared.array(WARPS, np.int32)
    held_keys = cuda.local.array(ROUNDS, keys.dtype)
    held_values = cuda.local.array(ROUNDS, values.dtype)
    ranks = cuda.local.array(ROUNDS, np.int32)
    thread, warp, first = cuda.threadIdx.x, cuda.threadIdx.x >> 5, first_item(ROUNDS)

    for turn in range(ROUNDS):
        i = np.uint32(min(first + turn * WARP, keys.size - 1))
        held_keys[turn], held_values[turn] = keys[i], values[i]
    start = starts[thread * cuda.gridDim.x + cuda.blockIdx.x] if thread <= mask else np.int32(0)
    for other in range(WARPS):
        seen[other, thread] = 0
    cuda.syncthreads()

    for turn in range(ROUNDS):
        # Items past the end take the last digit, so they rank behind every real one.
        digit = digit_of(held_keys[turn], shift, mask) if first + turn * WARP < keys.size else np.uint32(mask)
        lanes = lanes_with(digit)
        ahead = cuda.popc(np.uint32(lanes & cuda.lanemask_lt()))
        earlier = seen[warp, digit]
        ranks[turn] = earlier + ahead
        cuda.syncwarp(ALL_LANES)
        if ahead == 0:
            seen[warp, digit] = earlier + cuda.popc(lanes)
        cuda.syncwarp(ALL_LANES)
    cuda.syncthreads()

    total = np.int32(0)
    for other in range(WARPS):
        total = np.int32(total + seen[other, thread])
    through = warp_scan(total)
    place = np.int32(sum_of_earlier_warps(through, totals) + through - total)
    tile_to_out[thread] = start - place
    for other in range(WARPS):
        place, seen[other, thread] = np.int32(place + seen[other, thread]), place
    cuda.syncthreads()

    for turn in range(ROUNDS):
        if first + turn * WARP < keys.size:
            slot = np.uint32(seen[warp, digit_of(held_keys[turn], shift, mask)] + ranks[turn])
            tile_keys[slot], tile_values[slot] = held_keys[turn], held_values[turn]
    cuda.syncthreads()

    for turn in range(ROUNDS):
        slot = np.uint32(turn * BLOCK + thread)
        if cuda.blockIdx.x * TILE + slot < keys.size:
            target = np.uint32(tile_to_out[digit_of(tile_keys[slot], shift, mask)] + slot)
            out_keys[target], out_values[target] = tile_keys[slot], tile_values[slot]


@block_kernel
def copy_pairs(keys: Array, values: Array, out_keys: Array, out_values: Array) -> None:
    first = first_item(ROUNDS)
    for turn in range(ROUNDS):
        i = first + turn * WARP
        if i < keys.size:
            out_keys[i], out_values[i] = keys[i], values[i]


def sort_pairs(keys: Array, values: Array, begin_bit: int, end_bit: int) -> None:
    tiles = tile_count(keys.size, TILE)
    source = keys, values
    target = scratch("sorted keys", keys.size, keys.dtype), scratch("sorted values", keys.size, values.dtype)
    for shift, mask in digit_fields(begin_bit, end_bit):
        counts = scratch("digit counts", (mask + 1) * tiles, np.int32)
        configured(count_digits, tiles)(source[0], shift, mask, counts)
        scan(counts, counts, False)
        configured(move_pairs, tiles)(*source, shift, mask, counts, *target)
        source, target = target, source
    if source[0] is not keys:
        configured(copy_pairs, tiles)(*source, keys, values)
