"""VBD's vertex solve: sum the force and the Hessian over a vertex's corners, and take a Newton step.

Slot k of a block is the k-th corner of each of its vertices. A CPU takes a slot as SIMD vectors. On a GPU
each warp takes a *share* of the slots, so several threads work for one vertex and every read is coalesced.

A model may have any mix of terms, so the sum is built as a chain. Each link calls the one before it, and then
adds the corners of its own term.
"""

import functools
from typing import Any

from ...runtime.compiling import Function, inline, named, source_hash
from ...runtime.intrinsics import load_row, pointer_to, stack_array, unrolled
from ...runtime.kernels import Kernel
from ...runtime.kinds import DeviceArray, Pointer, Real, u64
from ...runtime.lanes import (
    LANES,
    ROW_LANES,
    each_lane,
    flush_subnormals,
    gather,
    gather_anchors,
    gather_and_save,
    gather_from_anchors,
    restore_subnormals,
    scatter_added,
)
from ..elements.corners import Response, Term, added
from ..elements.tuples import zero_like
from ..particles.newton import SUMS, newton_step
from ..particles.rows import INVERSE_MASS, IS_SPLIT, STEP, ParticleRows, corrected, point_from
from ..stepping.lanes import LANE_BITS, field, point_of_lane, set_point_of_lane
from ..vectors import ZERO, Vector, subtract
from .records import FIRST_NEIGHBOR, FIRST_VALUE, NUM_SLOTS, BlockArrays, Vertex

# The lanes hold some rows for each vertex. While corners are summed, those are the vertex and then a corner's
# other points. For the Newton step they are these three, and the step then replaces the first.
_VERTEX, _INERTIAL_TARGET, _ITERATE = range(3)


# The sum over a whole block, for a CPU.


@inline
def _clear_block_sums(
    block: int, lanes: Pointer, anchors: Pointer, sums: Pointer, particles: ParticleRows, arrays: BlockArrays
) -> None:
    for at in range(SUMS * LANES):
        sums[at] = ZERO


def _block_sum_with(sum_earlier: Function, number: int, term: Term, name: str) -> Function:
    """Return the link that adds term `number` to a block's `sums`. Its vertices are already in `lanes`."""
    respond = term.function
    arity = term.particles
    num_neighbors = arity - 1
    num_values = term.parameters

    @inline
    @named(f"add_lane_{name}")
    def add_lane(lane: int, lanes: Pointer, sums: Pointer, values: DeviceArray, first_value: int) -> None:
        points = unrolled(arity, point_of_lane, (lanes, lane))
        response = respond(points, unrolled(num_values, field, (values, first_value + lane)))
        for k in range(SUMS):
            sums[k * LANES + lane] += response[k]

    @inline
    @named(f"sum_block_{name}")
    def sum_block(
        block: int,
        lanes: Pointer,
        anchors: Pointer,
        sums: Pointer,
        particles: ParticleRows,
        arrays: BlockArrays,
    ) -> None:
        sum_earlier(block, lanes, anchors, sums, particles, arrays)
        positions = pointer_to(particles.positions, 0)
        remainders = pointer_to(particles.remainders, 0)
        is_split = particles.settings[IS_SPLIT] != ZERO
        discarded_remainders = stack_array(positions, ROW_LANES)
        for slot in range(arrays.table[block, number, NUM_SLOTS]):
            for k in range(num_neighbors):
                first = arrays.table[block, number, FIRST_NEIGHBOR] + (slot * num_neighbors + k) * LANES
                offsets = pointer_to(arrays.neighbors, first)
                into = pointer_to(lanes, (k + 1) * ROW_LANES)
                if is_split:
                    gather_from_anchors(into, anchors, discarded_remainders, positions, remainders, offsets)
                else:
                    gather(into, positions, offsets)
            first_value = arrays.table[block, number, FIRST_VALUE] + slot * num_values * LANES
            each_lane(add_lane, (lanes, sums, arrays.values, first_value))

    return sum_block


@inline
def _step_lane(lane: int, lanes: Pointer, sums: Pointer, h: Real) -> None:
    """Leave a vertex's Newton step in place of its point."""
    to_target = subtract(point_of_lane(_INERTIAL_TARGET, lanes, lane), point_of_lane(_ITERATE, lanes, lane))
    inverse_mass = lanes[INVERSE_MASS * LANES + lane]
    move = newton_step(inverse_mass, to_target, unrolled(SUMS, field, (sums, lane)), h)
    set_point_of_lane(_VERTEX, lanes, lane, move)


def _relaxing_blocks(sum_block: Function, name: str, most_particles: int, is_anchored: bool) -> Function:
    """Return the CPU's function, which steps a range of vertices a block at a time."""
    rows_size = ROW_LANES * max(most_particles, _ITERATE + 1)
    sums_size = SUMS * LANES

    @inline
    @named(f"relax_blocks_{name}")
    def relax_blocks(start: int, stop: int, particles: ParticleRows, arrays: BlockArrays) -> None:
        positions = pointer_to(particles.positions, 0)
        remainders = pointer_to(particles.remainders, 0)
        inertial_targets = pointer_to(particles.inertial_targets, 0)
        iterate = corrected(particles)
        float_mode = flush_subnormals()

        lanes = stack_array(positions, rows_size)
        sums = stack_array(positions, sums_size)
        anchors = stack_array(positions, ROW_LANES)
        old_iterate = stack_array(positions, ROW_LANES)
        for at in range(ROW_LANES):
            anchors[at] = ZERO

        for first in range(start, stop, LANES):
            vertices = pointer_to(arrays.vertices, first)
            if not particles.settings[IS_SPLIT]:
                gather_and_save(lanes, old_iterate, positions, vertices)
            elif is_anchored:
                gather_anchors(lanes, anchors, old_iterate, positions, remainders, vertices)
            else:
                gather_from_anchors(lanes, anchors, old_iterate, positions, remainders, vertices)
            sum_block(u64(first >> LANE_BITS), lanes, anchors, sums, particles, arrays)
            gather(pointer_to(lanes, _INERTIAL_TARGET * ROW_LANES), inertial_targets, vertices)
            gather(pointer_to(lanes, _ITERATE * ROW_LANES), iterate, vertices)
            each_lane(_step_lane, (lanes, sums, particles.settings[STEP]))
            scatter_added(lanes, old_iterate, iterate, vertices)
        restore_subnormals(float_mode)

    return relax_blocks


# The sum over one share of one vertex's corners, for a GPU thread.


@inline
def _empty_share(
    i: int, share: int, num_shares: int, vertex: Vertex, particles: ParticleRows, arrays: BlockArrays
) -> Response:
    return unrolled(SUMS, zero_like, (vertex.point[0],))


@inline
def _neighbor(k: int, anchor: Vector, particles: ParticleRows, neighbors: DeviceArray, first: int) -> Vector:
    offset = field(k, neighbors, first)
    if particles.settings[IS_SPLIT]:
        return point_from(anchor, offset, particles.positions, particles.remainders)
    return load_row(particles.positions, offset)[:3]


def _share_sum_with(sum_earlier: Function, number: int, term: Term, name: str) -> Function:
    """Return the link that adds term `number` to a share's sum. The number of shares is a power of two."""
    respond = term.function
    num_neighbors = term.particles - 1
    num_values = term.parameters

    @inline
    @named(f"sum_share_{name}")
    def sum_share(
        i: int, share: int, num_shares: int, vertex: Vertex, particles: ParticleRows, arrays: BlockArrays
    ) -> Response:
        total = sum_earlier(i, share, num_shares, vertex, particles, arrays)
        block = u64(i >> LANE_BITS)
        lane = i & (LANES - 1)
        # Terms start an odd number of shares apart, so that no thread gets all the leftover slots.
        slot = (share + 3 * number) & (num_shares - 1)
        while slot < arrays.table[block, number, NUM_SLOTS]:
            first = arrays.table[block, number, FIRST_NEIGHBOR] + slot * num_neighbors * LANES + lane
            others = unrolled(num_neighbors, _neighbor, (vertex.anchor, particles, arrays.neighbors, first))
            first_value = arrays.table[block, number, FIRST_VALUE] + slot * num_values * LANES + lane
            values = unrolled(num_values, field, (arrays.values, first_value))
            total = added(total, respond((vertex.point,) + others, values))  # noqa: RUF005
            slot += num_shares
        return total

    return sum_share


@functools.cache
def relaxing(terms: tuple[Term, ...]) -> Kernel:
    """Return the kernel `(particles, arrays)` that steps vertices whose corners are of these terms."""
    sum_block: Function = _clear_block_sums
    sum_share: Function = _empty_share
    name = f"{source_hash(newton_step)}"
    for number, term in enumerate(terms):
        name = f"{term.name}_{name}"
        sum_block = _block_sum_with(sum_block, number, term, name)
        sum_share = _share_sum_with(sum_share, number, term, name)
    # Corners are seen from their vertex, unless one depends on where in the world it is.
    is_anchored = all(term.is_translation_invariant for term in terms)
    is_cacheable = all(term.is_cacheable for term in terms)
    most_particles = max((term.particles for term in terms), default=0)

    @functools.cache
    def on_cuda() -> tuple[Any, int]:
        from .kernels_cuda import sharing_kernel

        return sharing_kernel(sum_share, name, is_cacheable, is_anchored)

    return Kernel(
        item=None,
        span=_relaxing_blocks(sum_block, name, most_particles, is_anchored),
        blocks=on_cuda,
        cost=4 + 8 * sum(term.cost for term in terms),
        grain=LANES,
        cached=is_cacheable,
    )
