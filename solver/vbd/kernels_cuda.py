"""VBD on CUDA: a block of threads takes 32 vertices, and each of its warps a share of their corners."""

from typing import Any

from ...runtime.compiling import Function, inline, named
from ...runtime.cuda.api import cuda
from ...runtime.cuda.compiling import cuda_kernel
from ...runtime.intrinsics import load_row, store_row, unrolled
from ...runtime.kinds import GpuArray, Real, u64
from ...runtime.lanes import LANES
from ..elements.corners import Response
from ..particles.newton import SUMS, newton_step
from ..particles.rows import INVERSE_MASS, IS_SPLIT, STEP, ParticleRows, corrected
from ..stepping.lanes import LANE_BITS
from ..vectors import ZERO, add, scale, subtract
from .records import BlockArrays, Vertex

# On an H200, 8 is within 20% of the best from 4,000 to 150,000 vertices, and 1 is up to 4 times slower.
SHARES = 8


@inline
def _place_in_shared(share: int, k: int, lane: int) -> int:
    """Return where a thread leaves number k of its sum. Share 0 keeps its own in registers."""
    return u64(((share - 1) * SUMS + k) * LANES + lane)


@inline
def _total(k: int, own_sum: Response, shared_sums: GpuArray, lane: int, num_shares: int) -> Real:
    total = own_sum[k]
    for share in range(1, num_shares):
        total += shared_sums[_place_in_shared(share, k, lane)]
    return total


def sharing_kernel(sum_share: Function, name: str, is_cacheable: bool, is_anchored: bool) -> tuple[Any, int]:
    """Return the CUDA kernel that steps vertices, and the number of threads in each of its blocks."""
    num_shares = SHARES
    shared_size = (num_shares - 1) * SUMS * LANES

    @named(f"cuda_relax_{num_shares}_{name}")
    def relax(start: int, stop: int, args: tuple[ParticleRows, BlockArrays]) -> None:
        particles, arrays = args
        shared_sums = cuda.shared.array(shared_size, particles.remainders.dtype)
        lane = cuda.threadIdx.x & (LANES - 1)
        share = cuda.threadIdx.x >> LANE_BITS
        i = start + cuda.blockIdx.x * LANES + lane

        offset = arrays.vertices[u64(i)]
        row = load_row(particles.positions, offset)
        iterate = load_row(corrected(particles), offset)
        point = row[:3]
        anchor = point if is_anchored else scale(ZERO, point)
        if particles.settings[IS_SPLIT]:
            point = add(subtract(point, anchor), iterate[:3])

        own_sum = sum_share(i, share, num_shares, Vertex(anchor, point), particles, arrays)
        if share > 0:
            for k in range(SUMS):
                shared_sums[_place_in_shared(share, k, lane)] = own_sum[k]
        cuda.syncthreads()

        if share == 0 and i < stop:
            total = unrolled(SUMS, _total, (own_sum, shared_sums, lane, num_shares))
            to_target = subtract(load_row(particles.inertial_targets, offset)[:3], iterate[:3])
            move = newton_step(row[INVERSE_MASS], to_target, total, particles.settings[STEP])
            store_row(corrected(particles), offset, (*add(iterate[:3], move), iterate[3]))

    return cuda_kernel(relax, is_cacheable), num_shares * LANES
