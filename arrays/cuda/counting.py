"""A counting sort of item numbers by small keys, such as colors: one pass to count, and one to place."""

import numpy as np

from ...runtime.cuda.api import cuda
from ...runtime.cuda.compiling import BLOCK, block_kernel
from ...runtime.cuda.plans import scratch
from ...runtime.kinds import GpuArray, i64, u32
from ...runtime.programs import launch, planned
from ..radix import DIGIT_BITS, DIGITS
from .scan import scan
from .sort import DIGIT_MASK, NUM_TALLIES, rank_in_warp, tallies_to_places
from .tiles import ITEMS_PER_THREAD, WARP, WARP_BITS, WARPS, first_item, tile_count

OUT_OF_RANGE = 2**31 - 1

# A summary has the start of each of the DIGITS keys, and then these two.
_NUM_ITEMS = DIGITS
_HIGHEST_KEY = DIGITS + 1


@block_kernel
def count_keys(keys: GpuArray, copy: GpuArray, counts: GpuArray, highest_in_tile: GpuArray) -> None:
    """Copy the keys as int32, count them by key and then by tile, and find each tile's highest."""
    histogram = cuda.shared.array(DIGITS, np.int32)
    block_highest = cuda.shared.array(1, np.int32)
    thread_keys = cuda.local.array(ITEMS_PER_THREAD, np.int32)
    first = u32(first_item(ITEMS_PER_THREAD))
    last = u32(keys.size - 1)
    histogram[cuda.threadIdx.x] = 0
    if cuda.threadIdx.x == 0:
        block_highest[0] = 0

    highest = np.int32(0)
    for k in range(ITEMS_PER_THREAD):
        key = i64(keys[min(u32(first + k * WARP), last)])
        thread_keys[k] = key if 0 <= key < OUT_OF_RANGE else OUT_OF_RANGE
        highest = max(highest, thread_keys[k])
    cuda.syncthreads()

    for k in range(ITEMS_PER_THREAD):
        i = u32(first + k * WARP)
        if i <= last:
            copy[i] = thread_keys[k]
            # The mask keeps a large key within the histogram, whose counts are then never used.
            cuda.atomic.add(histogram, u32(thread_keys[k] & DIGIT_MASK), 1)
    cuda.atomic.max(block_highest, 0, highest)
    cuda.syncthreads()

    counts[u32(cuda.threadIdx.x * cuda.gridDim.x + cuda.blockIdx.x)] = histogram[cuda.threadIdx.x]
    if cuda.threadIdx.x == 0:
        highest_in_tile[cuda.blockIdx.x] = block_highest[0]


@block_kernel
def summarize(starts: GpuArray, highest_in_tile: GpuArray, num_items: int, summary: GpuArray) -> None:
    """Fill the summary that `count` describes. One block does it all, with a thread for each key."""
    num_tiles = highest_in_tile.size
    summary[cuda.threadIdx.x] = starts[cuda.threadIdx.x * num_tiles]
    if cuda.threadIdx.x == 0:
        summary[_NUM_ITEMS] = num_items
        summary[_HIGHEST_KEY] = 0
    highest = np.int32(0)
    for tile in range(cuda.threadIdx.x, num_tiles, BLOCK):
        highest = max(highest, highest_in_tile[tile])
    cuda.syncthreads()
    cuda.atomic.max(summary, _HIGHEST_KEY, highest)


@block_kernel
def place_items(keys: GpuArray, starts: GpuArray, order: GpuArray) -> None:
    """Write each item's number at its place in the order of the keys. It ranks them as `move_pairs` does."""
    tallies = cuda.shared.array(NUM_TALLIES, np.uint16)
    # For each key, this is what takes a place in the sorted tile to one in `order`.
    out_offsets = cuda.shared.array(DIGITS, np.int32)
    ranks_and_keys = cuda.local.array(ITEMS_PER_THREAD, np.uint32)  # They share a register.
    thread = u32(cuda.threadIdx.x)
    first = u32(first_item(ITEMS_PER_THREAD))
    last = u32(keys.size - 1)

    # Past the end, the last key repeats, and ranks behind the real ones.
    for k in range(ITEMS_PER_THREAD):
        ranks_and_keys[k] = keys[min(u32(first + k * WARP), last)]
    out_start = starts[u32(thread * cuda.gridDim.x + cuda.blockIdx.x)]
    for warp in range(WARPS):
        tallies[u32(warp * DIGITS + thread)] = 0
    cuda.syncthreads()

    for k in range(ITEMS_PER_THREAD):
        ranks_and_keys[k] |= rank_in_warp(ranks_and_keys[k], tallies) << DIGIT_BITS
    cuda.syncthreads()
    out_offsets[thread] = out_start - tallies_to_places(tallies)
    cuda.syncthreads()

    for k in range(ITEMS_PER_THREAD):
        if u32(first + k * WARP) <= last:
            key = u32(ranks_and_keys[k] & DIGIT_MASK)
            rank = ranks_and_keys[k] >> DIGIT_BITS
            warp_start = out_offsets[key] + tallies[u32((thread >> WARP_BITS) * DIGITS + key)]
            order[u32(warp_start + rank)] = first + k * WARP


def _starts_scratch(num_items: int) -> GpuArray:
    """Return the scratch in which `count` leaves, for `place`, where each tile's items of each key start."""
    return scratch("key starts", DIGITS * tile_count(num_items), np.int32)


@planned
def count(keys: GpuArray, copy: GpuArray, summary: GpuArray) -> None:
    """Copy integer `keys` as int32, and fill the DIGITS + 2 numbers of `summary`.

    The last is the highest key, or OUT_OF_RANGE if one is negative or too large. If it is below
    DIGITS, the others say where each key's items start, and `place` may be called next.
    """
    num_tiles = tile_count(keys.size)
    starts = _starts_scratch(keys.size)
    highest_in_tile = scratch("highest keys", num_tiles, np.int32)
    launch("cuda", count_keys.over(0, num_tiles, keys, copy, starts, highest_in_tile))
    scan(starts, starts, inclusive=False)
    launch("cuda", summarize.over(0, 1, starts, highest_in_tile, keys.size, summary))


@planned
def place(copy: GpuArray, order: GpuArray) -> None:
    """Fill `order` with the stable argsort of the keys that this thread has just counted."""
    launch("cuda", place_items.over(0, tile_count(copy.size), copy, _starts_scratch(copy.size), order))
