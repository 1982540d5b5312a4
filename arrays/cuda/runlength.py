"""Run-length encoding: count the runs that start in each tile, then write each run's start."""

import numpy as np

from ...runtime.cuda.api import cuda
from ...runtime.cuda.compiling import BLOCK, block_kernel, device_function
from ...runtime.cuda.plans import scratch
from ...runtime.kernels import fill
from ...runtime.kinds import Array, DeviceArray, GpuArray, u32
from ...runtime.programs import launch
from ..layouts import window
from .scan import scan_if_many
from .tiles import (
    ALL_LANES,
    ITEMS_PER_THREAD,
    LAST_LANE,
    WARP,
    WARPS,
    first_item,
    first_item_of,
    sum_of_earlier_tiles,
    sum_of_earlier_warps,
    tile_count,
    tile_from_the_end,
)


@device_function
def find_run_heads(values: GpuArray, first: int, items: GpuArray, head_lanes: GpuArray) -> np.int32:
    """Load this thread's `items`, and return the number of runs that start in its warp's part of the tile.

    `head_lanes[k]` gets a bit for each lane of the warp whose item k starts a run.
    """
    last = values.size - 1
    # Past the end, the last value repeats, and so starts no run.
    for k in range(ITEMS_PER_THREAD):
        items[k] = values[u32(min(first + k * WARP, last))]

    # The shuffle rotates, so lane 0 receives the last lane's item k, which comes just before its item k + 1.
    before_lane_zero = values[u32(min(max(first - 1, 0), last))]
    num_runs = 0
    for k in range(ITEMS_PER_THREAD):
        rotated = cuda.shfl_sync(ALL_LANES, items[k], (cuda.threadIdx.x - 1) & LAST_LANE)
        previous = rotated if cuda.threadIdx.x & LAST_LANE else before_lane_zero
        is_head = (items[k] != previous) | (first + k == 0)  # The first item of all starts a run too.
        head_lanes[k] = cuda.ballot_sync(ALL_LANES, is_head)
        num_runs += cuda.popc(head_lanes[k])
        before_lane_zero = rotated
    return np.int32(num_runs)


@block_kernel
def count_runs(values: GpuArray, runs_in_tile: GpuArray) -> None:
    """Store the number of runs that start in each tile."""
    warp_totals = cuda.shared.array(WARPS, np.int32)
    items = cuda.local.array(ITEMS_PER_THREAD, values.dtype)
    head_lanes = cuda.local.array(ITEMS_PER_THREAD, np.uint32)
    tile = tile_from_the_end()
    runs_in_warp = find_run_heads(values, first_item_of(tile, ITEMS_PER_THREAD), items, head_lanes)
    runs_before = sum_of_earlier_warps(runs_in_warp, warp_totals)
    if cuda.threadIdx.x == BLOCK - 1:
        runs_in_tile[tile] = runs_before + runs_in_warp


@block_kernel
def write_runs(
    values: GpuArray,
    runs_in_tile: GpuArray,
    is_scanned: bool,
    run_values: GpuArray,
    run_starts: GpuArray,
    run_count: GpuArray,
) -> None:
    """Store the value and the start of each run, and the number of runs."""
    warp_totals = cuda.shared.array(WARPS, np.int32)
    items = cuda.local.array(ITEMS_PER_THREAD, values.dtype)
    head_lanes = cuda.local.array(ITEMS_PER_THREAD, np.uint32)
    first = first_item(ITEMS_PER_THREAD)
    runs_in_warp = find_run_heads(values, first, items, head_lanes)
    in_earlier_warps = np.int64(sum_of_earlier_warps(runs_in_warp, warp_totals))
    runs_before = in_earlier_warps + sum_of_earlier_tiles(runs_in_tile, is_scanned)

    for k in range(ITEMS_PER_THREAD):
        is_head = (head_lanes[k] >> (cuda.threadIdx.x & LAST_LANE)) & 1
        if is_head:
            in_earlier_lanes = cuda.popc(u32(head_lanes[k] & cuda.lanemask_lt()))
            run = u32(runs_before + in_earlier_lanes)
            run_values[run] = items[k]
            run_starts[run] = first + k * WARP
        runs_before += cuda.popc(head_lanes[k])
    if cuda.grid(1) == cuda.gridsize(1) - 1:
        run_count[0] = runs_before


@block_kernel
def measure_runs(run_starts: GpuArray, run_count: GpuArray, run_lengths: GpuArray) -> None:
    """Store the length of each run. `run_starts` is as long as the values, and the last run ends there."""
    num_runs = run_count[0]
    for run in range(cuda.grid(1), num_runs, cuda.gridDim.x * BLOCK):
        end = run_starts[run + 1] if run + 1 < num_runs else run_starts.size
        run_lengths[run] = end - run_starts[run]


def _as_signed(array: Array) -> DeviceArray:
    """Return a view of integers as signed ones, since Numba shuffles no unsigned numbers."""
    return window(array, array.shape, array.strides, dtype=np.dtype(f"i{array.dtype.itemsize}"))


def encode(
    values: DeviceArray, run_values: DeviceArray, run_lengths: DeviceArray, run_count: DeviceArray
) -> None:
    """Launch the encoding of checked arrays."""
    if values.size == 0:
        launch("cuda", fill.over(0, 1, run_count, 0))
        return
    values = _as_signed(values)
    run_values = _as_signed(run_values)
    num_tiles = tile_count(values.size)
    runs_in_tile = scratch("runs in tile", num_tiles, np.int32)
    run_starts = scratch("run starts", values.size, np.int32)
    launch("cuda", count_runs.over(0, num_tiles, values, runs_in_tile))
    is_scanned = scan_if_many(runs_in_tile)
    outputs = run_values, run_starts, run_count
    launch("cuda", write_runs.over(0, num_tiles, values, runs_in_tile, is_scanned, *outputs))
    launch("cuda", measure_runs.over(0, num_tiles, run_starts, run_count, run_lengths))
