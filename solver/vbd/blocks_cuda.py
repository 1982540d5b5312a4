"""VBD on CUDA: a block of threads takes 32 vertices, and each of its warps a share of their corners."""

from typing import Any, NamedTuple

from ...runtime.compiling import Function, inline, named
from ...runtime.cuda.api import cuda
from ...runtime.cuda.compiling import cuda_kernel
from ...runtime.intrinsics import load_row, store_row, unrolled
from ...runtime.kinds import Array, u64
from ...runtime.lanes import LANES
from ..particles.newton import SUMS, newton_step
from ..particles.rows import SPLIT, STEP, corrected
from ..vectors import ZERO, Vector, add, scale, subtract

# On an H200, 8 is within 20% of the best from 4,000 to 150,000 vertices, and 1 is up to 4 times slower.
SHARES = 8


class _Own(NamedTuple):
    """Where a vertex's corners are seen from, and the vertex as seen from there."""

    anchor: Vector
    point: Vector


@inline
def _total(k: int, sums: Any, partial: Array, lane: int, shares: int) -> Any:
    total = sums[k]
    for share in range(shares - 1):
        total += partial[u64((share * SUMS + k) * LANES + lane)]
    return total


def sharing_kernel(in_share: Function, name: str, cached: bool, is_anchored: bool) -> tuple[Any, int]:
    """The kernel, and its threads a block."""
    shares, partial_sums = SHARES, (SHARES - 1) * SUMS * LANES

    @named(f"cuda_relax_{shares}_{name}")
    def relax(start: int, stop: int, args: tuple[Any, ...]) -> None:
        state, layout = args
        partial = cuda.shared.array(partial_sums, state.moves.dtype)
        lane, share = cuda.threadIdx.x & (LANES - 1), cuda.threadIdx.x >> 5
        i = start + cuda.blockIdx.x * LANES + lane
        offset = layout.vertices[u64(i)]
        row, before = load_row(state.positions, offset), load_row(corrected(state), offset)
        anchor, point = row[:3] if is_anchored else scale(ZERO, row[:3]), row[:3]
        if state.settings[SPLIT]:
            point = add(subtract(point, anchor), before[:3])
        sums = in_share(i, share, shares, _Own(anchor, point), state, layout)
        if share:
            for k in range(SUMS):
                partial[u64(((share - 1) * SUMS + k) * LANES + lane)] = sums[k]
        cuda.syncthreads()
        if share == 0 and i < stop:
            totals = unrolled(SUMS, _total, (sums, partial, lane, shares))
            lag = subtract(load_row(state.inertial_targets, offset)[:3], before[:3])
            found = newton_step(row[3], lag, totals, state.settings[STEP])
            store_row(corrected(state), offset, (*add(before[:3], found), before[3]))

    return cuda_kernel(relax, cached), shares * LANES
