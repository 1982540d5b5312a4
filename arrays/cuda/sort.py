"""A stable radix sort (Satish, Harris and Garland 2009).

Each pass counts digits by tile, scans the counts, and moves the pairs.
"""

import functools
from typing import Any

import numpy as np

from ...runtime.compiling import named
from ...runtime.cuda.api import cuda
from ...runtime.cuda.compiling import BLOCK, block_kernel, device_function
from ...runtime.cuda.plans import scratch
from ...runtime.kernels import Kernel
from ...runtime.kinds import DeviceArray, GpuArray, u32
from ...runtime.programs import launch
from ..radix import DIGIT_BITS, DIGITS, digit_fields, digit_of
from .scan import scan
from .tiles import (
    ALL_LANES,
    WARP,
    WARP_BITS,
    WARPS,
    first_item,
    sum_of_earlier_warps,
    tile_count,
    warp_scan,
)

assert DIGITS == BLOCK, "one thread looks after each digit"

DIGIT_MASK = DIGITS - 1
NUM_TALLIES = WARPS * DIGITS  # A block has a tally of each digit for each warp, at `warp * DIGITS + digit`.

# Larger tiles write longer runs of each digit. A tile's pairs must fit in static shared memory.
_ITEMS_PER_THREAD_BY_PAIR_BYTES = {8: 16, 12: 12, 16: 8}


@device_function
def lanes_with(digit: int) -> Any:
    """Return a mask of the lanes of this warp that have the same digit."""
    lanes = u32(ALL_LANES)
    for bit in range(DIGIT_BITS):
        is_set = u32(digit & (1 << bit)) != 0
        lanes_with_bit = u32(cuda.ballot_sync(ALL_LANES, is_set))
        lanes = u32(lanes & (lanes_with_bit if is_set else u32(~lanes_with_bit)))
    return lanes


@device_function
def rank_in_warp(digit: int, tallies: GpuArray) -> Any:
    """Return how many items of this digit the warp has met before this one, and add to its tally."""
    warp = cuda.threadIdx.x >> WARP_BITS
    slot = u32(warp * DIGITS + digit)
    peers = lanes_with(digit)
    in_earlier_lanes = cuda.popc(u32(peers & cuda.lanemask_lt()))
    in_earlier_calls = tallies[slot]
    cuda.syncwarp(ALL_LANES)
    if in_earlier_lanes == 0:  # The first lane with each digit counts for them all.
        tallies[slot] = in_earlier_calls + cuda.popc(peers)
    cuda.syncwarp(ALL_LANES)
    return in_earlier_calls + in_earlier_lanes


@device_function
def tallies_to_places(tallies: GpuArray) -> Any:
    """Turn each warp's tally of each digit into where those items start in the sorted tile.

    The whole block must call this. Thread d looks after digit d, and gets back where that digit starts.
    """
    warp_totals = cuda.shared.array(WARPS, np.int32)
    digit = cuda.threadIdx.x
    digit_count = np.int32(0)
    for warp in range(WARPS):
        digit_count = np.int32(digit_count + tallies[u32(warp * DIGITS + digit)])
    inclusive_sum = warp_scan(digit_count)
    digit_start = np.int32(sum_of_earlier_warps(inclusive_sum, warp_totals) + inclusive_sum - digit_count)

    place = digit_start
    for warp in range(WARPS):
        slot = u32(warp * DIGITS + digit)
        tally = tallies[slot]
        tallies[slot] = place
        place = np.int32(place + tally)
    return digit_start


@functools.cache
def counting_kernel(items_per_thread: int) -> Kernel:
    """Return the kernel that counts the keys of each digit in each tile."""

    @block_kernel
    @named(f"count_digits_{items_per_thread}")
    def count_digits(keys: GpuArray, shift: int, mask: int, counts: GpuArray) -> None:
        """Fill `counts` by digit and then by tile, so that its scan says where each tile's digits go."""
        histogram = cuda.shared.array(DIGITS, np.int32)
        thread_keys = cuda.local.array(items_per_thread, keys.dtype)
        first = u32(first_item(items_per_thread))
        last = u32(keys.size - 1)
        histogram[cuda.threadIdx.x] = 0
        for k in range(items_per_thread):
            thread_keys[k] = keys[min(u32(first + k * WARP), last)]
        cuda.syncthreads()

        for k in range(items_per_thread):
            if u32(first + k * WARP) <= last:
                cuda.atomic.add(histogram, digit_of(thread_keys[k], shift, mask), 1)
        cuda.syncthreads()

        digit = cuda.threadIdx.x
        if digit <= mask:
            counts[u32(digit * cuda.gridDim.x + cuda.blockIdx.x)] = histogram[digit]

    return count_digits


@functools.cache
def moving_kernel(items_per_thread: int) -> Kernel:
    """Return the kernel that moves each pair to its place in the order of one digit."""
    tile_size = BLOCK * items_per_thread

    @block_kernel
    @named(f"move_pairs_{items_per_thread}")
    def move_pairs(
        keys: GpuArray,
        values: GpuArray,
        shift: int,
        mask: int,
        starts: GpuArray,
        out_keys: GpuArray,
        out_values: GpuArray,
    ) -> None:
        """Sort a tile in shared memory, so that each digit leaves as one coalesced run.

        `starts` is the exclusive scan of what `count_digits` stored.
        """
        tile_keys = cuda.shared.array(tile_size, keys.dtype)
        tile_values = cuda.shared.array(tile_size, values.dtype)
        tallies = cuda.shared.array(NUM_TALLIES, np.uint16)
        # For each digit, this is what takes a place in the sorted tile to one in the output.
        out_offsets = cuda.shared.array(DIGITS, np.int32)
        thread_keys = cuda.local.array(items_per_thread, keys.dtype)
        ranks_and_digits = cuda.local.array(items_per_thread, np.uint32)  # They share a register.
        thread = u32(cuda.threadIdx.x)
        first = u32(first_item(items_per_thread))
        last = u32(keys.size - 1)

        # Load the keys, and where this thread's digit starts in the output.
        for k in range(items_per_thread):
            thread_keys[k] = keys[min(u32(first + k * WARP), last)]
        out_start = starts[u32(min(thread, u32(mask)) * cuda.gridDim.x + cuda.blockIdx.x)]
        for warp in range(WARPS):
            tallies[u32(warp * DIGITS + thread)] = 0
        cuda.syncthreads()

        # Rank each key among those of its digit in its warp.
        for k in range(items_per_thread):
            # Items past the end take the last digit, so they rank behind every real one.
            is_real = u32(first + k * WARP) <= last
            digit = digit_of(thread_keys[k], shift, mask) if is_real else u32(mask)
            ranks_and_digits[k] = rank_in_warp(digit, tallies) << DIGIT_BITS | digit
        cuda.syncthreads()
        out_offsets[thread] = out_start - tallies_to_places(tallies)
        cuda.syncthreads()

        # Put the pairs in order in shared memory.
        for k in range(items_per_thread):
            warp_start = tallies[u32((thread >> WARP_BITS) * DIGITS + (ranks_and_digits[k] & DIGIT_MASK))]
            rank = ranks_and_digits[k] >> DIGIT_BITS
            slot = u32(warp_start + rank)
            value = values[min(u32(first + k * WARP), last)]
            tile_keys[slot], tile_values[slot] = thread_keys[k], value
        cuda.syncthreads()

        # Write them out, with neighboring threads on neighboring pairs.
        for k in range(items_per_thread):
            slot = u32(k * BLOCK + thread)
            if u32(cuda.blockIdx.x * tile_size + slot) <= last:
                target = u32(out_offsets[digit_of(tile_keys[slot], shift, mask)] + slot)
                out_keys[target], out_values[target] = tile_keys[slot], tile_values[slot]

    return move_pairs


@block_kernel
def copy_pairs(keys: GpuArray, values: GpuArray, out_keys: GpuArray, out_values: GpuArray) -> None:
    for i in range(cuda.grid(1), keys.size, cuda.gridDim.x * BLOCK):
        out_keys[i], out_values[i] = keys[i], values[i]


def sort_pairs(keys: DeviceArray, values: DeviceArray, begin_bit: int, end_bit: int) -> None:
    """Launch a sort in place of one pair or more, by bits `begin_bit` up to `end_bit` of their keys."""
    items_per_thread = _ITEMS_PER_THREAD_BY_PAIR_BYTES[keys.dtype.itemsize + values.dtype.itemsize]
    num_tiles = tile_count(keys.size, BLOCK * items_per_thread)
    from_keys, from_values = keys, values
    to_keys = scratch("sorted keys", keys.size, keys.dtype)
    to_values = scratch("sorted values", keys.size, values.dtype)
    for shift, mask in digit_fields(begin_bit, end_bit):
        counts = scratch("digit counts", (mask + 1) * num_tiles, np.int32)
        launch("cuda", counting_kernel(items_per_thread).over(0, num_tiles, from_keys, shift, mask, counts))
        scan(counts, counts, inclusive=False)
        args = from_keys, from_values, shift, mask, counts, to_keys, to_values
        launch("cuda", moving_kernel(items_per_thread).over(0, num_tiles, *args))
        from_keys, to_keys = to_keys, from_keys
        from_values, to_values = to_values, from_values
    if from_keys is not keys:
        launch("cuda", copy_pairs.over(0, num_tiles, from_keys, from_values, keys, values))
