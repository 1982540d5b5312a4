"""The sum of a whole vector, or of the products of two: each block sums a tile, and so on up."""

import functools
from typing import Any

import numpy as np

from ...runtime.compiling import named
from ...runtime.cuda.api import cuda
from ...runtime.cuda.compiling import block_kernel
from ...runtime.cuda.plans import scratch
from ...runtime.kernels import Kernel
from ...runtime.kinds import DeviceArray, GpuArray, u32
from ...runtime.programs import launch
from .tiles import ITEMS_PER_THREAD, WARP, WARPS, first_item, store_block_sum, tile_count


@functools.cache
def summing_kernel(sum_type: Any, is_product: bool) -> Kernel:
    """Return a kernel that sums each tile of `a`, or of the products of `a` and `b`, in `sum_type`."""

    @block_kernel
    @named(f"sum_as_{sum_type.__name__}_{is_product}")
    def sum_terms(a: GpuArray, b: GpuArray, tile_sums: GpuArray) -> None:
        a_items = cuda.local.array(ITEMS_PER_THREAD, a.dtype)
        b_items = cuda.local.array(ITEMS_PER_THREAD, a.dtype)
        first = u32(first_item(ITEMS_PER_THREAD))
        last = u32(a.size - 1)
        for k in range(ITEMS_PER_THREAD):
            i = min(u32(first + k * WARP), last)
            a_items[k], b_items[k] = a[i], b[i]

        total = sum_type(0)
        for k in range(ITEMS_PER_THREAD):
            if u32(first + k * WARP) <= last:
                total += sum_type(a_items[k]) * sum_type(b_items[k]) if is_product else sum_type(a_items[k])
        store_block_sum(total, cuda.shared.array(WARPS, sum_type), tile_sums, cuda.blockIdx.x)

    return sum_terms


def add_up(factors: list[DeviceArray], out: DeviceArray, level: int = 0) -> None:
    """Launch the sum of one vector, or of the products of two, in 64 bits."""
    a, b = factors[0], factors[-1]
    sum_type = np.float64 if a.dtype.kind == "f" else np.int64
    is_product = len(factors) == 2
    num_tiles = tile_count(a.size)
    tile_sums = out if num_tiles == 1 else scratch(f"sums {level}", num_tiles, sum_type)
    launch("cuda", summing_kernel(sum_type, is_product).over(0, num_tiles, a, b, tile_sums))
    if num_tiles > 1:
        add_up([tile_sums], out, level + 1)
