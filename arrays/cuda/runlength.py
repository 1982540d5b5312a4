"""Run-length encoding: count the runs that start in each tile, scan, then write each run's start."""

import numpy as np

from ..devices import Array
from .runtime import BLOCK, block_kernel, configured, cuda, device_function, scratch
from .scan import scan
from .tiles import (
    ALL_LANES,
    ROUNDS,
    WARP,
    WARPS,
    first_item,
    store_block_sum,
    sum_of_earlier_warps,
    tile_count,
)


@device_function
def starts_run(values: Array, i: int) -> bool:
    return i < values.size and (i == 0 or values[i] != values[i - 1])


@block_kernel
def count_runs(values: Array, runs_in_tile: Array) -> None:
    totals = cuda.shared.array(WARPS, np.int32)
    first = first_item(ROUNDS)
    runs = 0
    for turn in range(ROUNDS):
        runs += starts_run(values, first + turn * WARP)
    store_block_sum(np.int32(runs), totals, runs_in_tile)


@block_kernel
def write_runs(values: Array, runs_through_tile: Array, run_values: Array, run_starts: Array) -> None:
    totals = cuda.shared.array(WARPS, np.int32)
    heads = cuda.local.array(ROUNDS, np.uint32)
    first = first_item(ROUNDS)
    runs = 0
    for turn in range(ROUNDS):
        heads[turn] = cuda.ballot_sync(ALL_LANES, starts_run(values, first + turn * WARP))
        runs += cuda.popc(heads[turn])

    run = np.int64(sum_of_earlier_warps(np.int32(runs), totals))
    if cuda.blockIdx.x > 0:
        run += runs_through_tile[cuda.blockIdx.x - 1]
    for turn in range(ROUNDS):
        if (heads[turn] >> (cuda.threadIdx.x & 31)) & 1:
            mine = run + cuda.popc(np.uint32(heads[turn] & cuda.lanemask_lt()))
            run_values[mine] = values[first + turn * WARP]
            run_starts[mine] = first + turn * WARP
        run += cuda.popc(heads[turn])


@block_kernel
def measure_runs(run_starts: Array, runs_through_tile: Array, run_lengths: Array, run_count: Array) -> None:
    runs = runs_through_tile[runs_through_tile.size - 1]
    if cuda.grid(1) == 0:
        run_count[0] = runs
    for run in range(cuda.grid(1), runs, cuda.gridDim.x * BLOCK):
        run_lengths[run] = (run_starts[run + 1] if run + 1 < runs else run_starts.size) - run_starts[run]


def encode(values: Array, run_values: Array, run_lengths: Array, run_count: Array) -> None:
    tiles = tile_count(values.size)
    runs = scratch("runs in tile", tiles, np.int32)
    run_starts = scratch("run starts", values.size, np.int32)
    configured(count_runs, tiles)(values, runs)
    scan(runs, runs, True)
    configured(write_runs, tiles)(values, runs, run_values, run_starts)
    configured(measure_runs, tiles)(run_starts, runs, run_lengths, run_count)
