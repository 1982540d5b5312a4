"""VBD's vertex solve, and its data: blocks of LANES vertices of one color, with their corners.

Slot j of a block holds the j-th corner of each of its vertices, one field after another, padded
to the block's busiest vertex. A CPU takes a slot as SIMD vectors. On a GPU each warp takes a
share of the slots, so several threads work for one vertex and every read is coalesced.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from ...arrays import to_device
from ...arrays.rows import spans, stable_order, starts_of
from ...runtime.compiling import Function, inline, named, source_hash
from ...runtime.intrinsics import like, load_row, pointer_to, stack_array, unrolled
from ...runtime.kernels import Kernel, Launch
from ...runtime.kinds import Array, u64
from ...runtime.lanes import (
    LANES,
    ROW_LANES,
    each_lane,
    flush_subnormals,
    gather,
    gather_anchors,
    gather_from_anchors,
    gather_held,
    restore_subnormals,
    scatter_added,
)
from ..elements.corners import Corners, Term, added
from ..particles.newton import SUMS, newton_step
from ..particles.particles import Particles, narrowed
from ..particles.ramps import ramped
from ..particles.rows import SPLIT, STEP, ParticleRows, corrected, point_from
from ..stepping.lanes import field, padded_groups, point_of_lane
from ..vectors import ZERO, subtract

_SLOTS, _INDICES, _VALUES = range(3)
# Vertices are sorted by valence within windows this long: less padding, and still near in memory.
_WINDOW = 512


class Layout(NamedTuple):
    """`table[block, term]` has the number of slots, and where their `indices` and `values` start."""

    vertices: Array
    table: Array
    indices: Array
    values: Array


@inline
def _nothing_in_lanes(block: int, stack: Any, sums: Any, state: ParticleRows, layout: Layout) -> None:
    for at in range(SUMS * LANES):
        sums[at] = ZERO


@inline
def _zero(k: int, example: Any) -> Any:
    return like(example, 0)


@inline
def _nothing_in_share(i: int, share: int, shares: int, own: Any, state: ParticleRows, layout: Layout) -> Any:
    return unrolled(SUMS, _zero, (own.point[0],))


@inline
def _neighbor(k: int, anchor: Any, state: ParticleRows, indices: Array, first: int) -> Any:
    if state.settings[SPLIT]:
        return point_from(anchor, field(k, indices, first), state.positions, state.moves)
    return load_row(state.positions, field(k, indices, first))[:3]


def _with_term(
    in_lanes: Function, in_share: Function, number: int, term: Term, name: str
) -> tuple[Function, Function]:
    """Extend the two drivers' sums over corners by one more kind of corner."""
    respond, particles, others, num_values = (
        term.function,
        term.particles,
        term.particles - 1,
        term.parameters,
    )

    @inline
    @named(f"add_lane_{name}")
    def add_lane(lane: int, lanes: Any, sums: Any, values: Array, first: int) -> None:
        found = respond(
            unrolled(particles, point_of_lane, (lanes, lane)),
            unrolled(num_values, field, (values, first + lane)),
        )
        for k in range(SUMS):
            sums[k * LANES + lane] += found[k]

    @inline
    @named(f"sum_lanes_{name}")
    def sum_lanes(block: int, stack: Any, sums: Any, state: ParticleRows, layout: Layout) -> None:
        in_lanes(block, stack, sums, state, layout)
        (lanes, anchors), unused = stack, stack_array(state.moves, ROW_LANES)
        high, low = pointer_to(state.positions, 0), pointer_to(state.moves, 0)
        is_split = state.settings[SPLIT] != ZERO
        for slot in range(layout.table[block, number, _SLOTS]):
            for k in range(others):
                at = pointer_to(
                    layout.indices, layout.table[block, number, _INDICES] + (slot * others + k) * LANES
                )
                if is_split:
                    gather_from_anchors(
                        pointer_to(lanes, (k + 1) * ROW_LANES), anchors, unused, high, low, at
                    )
                else:
                    gather(pointer_to(lanes, (k + 1) * ROW_LANES), high, at)
            each_lane(
                add_lane,
                (
                    lanes,
                    sums,
                    layout.values,
                    layout.table[block, number, _VALUES] + slot * num_values * LANES,
                ),
            )

    @inline
    @named(f"sum_share_{name}")
    def sum_share(i: int, share: int, shares: int, own: Any, state: ParticleRows, layout: Layout) -> Any:
        sums, block, lane = (in_share(i, share, shares, own, state, layout), u64(i >> 5), i & (LANES - 1))
        # Each kind starts on another share, so that no thread gets all the odd slots.
        slot = (share + 3 * number) & (shares - 1)
        while slot < layout.table[block, number, _SLOTS]:
            first = layout.table[block, number, _INDICES] + slot * others * LANES + lane
            points = (own.point,) + unrolled(others, _neighbor, (own.anchor, state, layout.indices, first))  # noqa: RUF005
            first = layout.table[block, number, _VALUES] + slot * num_values * LANES + lane
            sums = added(sums, respond(points, unrolled(num_values, field, (layout.values, first))))
            slot += shares
        return sums

    return sum_lanes, sum_share


@inline
def _relax_lane(lane: int, lanes: Any, sums: Any, step: Any) -> None:
    lag, weight = (
        subtract(point_of_lane(1, lanes, lane), point_of_lane(2, lanes, lane)),
        lanes[3 * LANES + lane],
    )
    found = newton_step(weight, lag, unrolled(SUMS, field, (sums, lane)), step)
    lanes[lane], lanes[LANES + lane], lanes[2 * LANES + lane] = found


@functools.cache
def _kernel(terms: tuple[Term, ...]) -> Kernel:
    in_lanes, in_share, name = _nothing_in_lanes, _nothing_in_share, f"{source_hash(newton_step)}"
    for number, term in enumerate(terms):
        name = f"{term.name}_{name}"
        in_lanes, in_share = _with_term(in_lanes, in_share, number, term, name)
    lane_values, lane_sums = ROW_LANES * max([3, *(term.particles for term in terms)]), SUMS * LANES
    # A user's constraint may depend on where its points are. Ours see them from the vertex.
    is_anchored = all(term.is_translation_invariant for term in terms)
    cached = all(term.is_cacheable for term in terms)

    @inline
    @named(f"relax_lanes_{name}")
    def relax_lanes(start: int, stop: int, state: ParticleRows, layout: Layout) -> None:
        high, low = pointer_to(state.positions, 0), pointer_to(state.moves, 0)
        work, mode = corrected(state), flush_subnormals()
        lanes, sums = stack_array(state.moves, lane_values), stack_array(state.moves, lane_sums)
        anchors, before = stack_array(state.moves, ROW_LANES), stack_array(state.moves, ROW_LANES)
        for at in range(ROW_LANES):
            anchors[at] = ZERO
        for first in range(start, stop, LANES):
            vertices = pointer_to(layout.vertices, first)
            if not state.settings[SPLIT]:
                gather_held(lanes, before, high, vertices)
            elif is_anchored:
                gather_anchors(lanes, anchors, before, high, low, vertices)
            else:
                gather_from_anchors(lanes, anchors, before, high, low, vertices)
            in_lanes(u64(first >> 5), (lanes, anchors), sums, state, layout)
            gather(pointer_to(lanes, ROW_LANES), pointer_to(state.inertial_targets, 0), vertices)
            gather(pointer_to(lanes, 2 * ROW_LANES), work, vertices)
            each_lane(_relax_lane, (lanes, sums, state.settings[STEP]))
            scatter_added(lanes, before, work, vertices)
        restore_subnormals(mode)

    def on_cuda() -> Any:
        from .blocks_cuda import sharing_kernel

        return sharing_kernel(in_share, name, cached, is_anchored)

    return Kernel(
        None, 4 + 8 * sum(term.cost for term in terms), relax_lanes, LANES, cached, functools.cache(on_cuda)
    )


def _in_slots(
    corners: np.ndarray, slots: np.ndarray, lanes: np.ndarray, count: int, table: np.ndarray
) -> np.ndarray:
    values = np.zeros((count, table.shape[1], LANES), table.dtype)
    values[slots, :, lanes] = table[corners]
    return values.ravel()


class Blocks:
    """The free vertices of each color, with the corners that pull on them, on the solver's device."""

    def __init__(self, parts: list[Corners], colors: np.ndarray, particles: Particles) -> None:
        """`colors` are those of the free particles, in the solver's numbering, with no gaps."""
        rank = np.append(particles.rank, np.int32(particles.spare))
        free, owners = particles.num_free, [rank[part.indices[:, 0]] for part in parts]
        valences = [np.bincount(owner, minlength=particles.count)[:free] for owner in owners]
        window = np.arange(free) // (_WINDOW * (int(colors.max(initial=0)) + 1))
        by_valence = np.lexsort([sum(valences, np.zeros(free, int)), window])
        by_color, slots, total, ranges = padded_groups(colors[by_valence], particles.device)
        order = by_valence[by_color]
        place = np.empty(free, np.int64)
        place[order] = slots
        vertices = np.full(total, 4 * particles.spare, np.uint32)
        vertices[slots] = 4 * order

        table = np.zeros((total // LANES, len(parts), 3), np.int64)
        all_indices, all_values = [np.empty(0, np.uint32)], [np.empty(0, particles.dtype)]
        layouts = []
        for number, (part, owner, valence) in enumerate(zip(parts, owners, valences, strict=True)):
            padded = np.zeros(total, np.int64)
            padded[place] = valence
            counts = padded.reshape(-1, LANES).max(axis=1)
            firsts = starts_of(counts)
            table[:, number, _SLOTS] = counts
            table[:, number, _INDICES] = (
                sum(map(len, all_indices)) + firsts * (part.term.particles - 1) * LANES
            )
            table[:, number, _VALUES] = sum(map(len, all_values)) + firsts * part.term.parameters * LANES

            corners = stable_order(owner, len(rank))[: valence.sum()]
            at = np.repeat(place, valence)
            slot = firsts[at // LANES] + spans(0, valence)
            indices = np.full((counts.sum(), part.term.particles - 1, LANES), 4 * particles.spare, np.uint32)
            indices[slot, :, at % LANES] = 4 * rank[part.indices[corners, 1:]].astype(np.uint32)
            arranged = functools.partial(_in_slots, corners, slot, at % LANES, counts.sum())
            layouts.append((part, sum(map(len, all_values)), arranged))
            all_indices.append(indices.ravel())
            all_values.append(arranged(narrowed(part.values, particles.dtype, "a stiffness or a size")))

        arrays = vertices, table, np.concatenate(all_indices), np.concatenate(all_values)
        self._layout = Layout(*(to_device(array, particles.device) for array in arrays))
        self.ramps = [
            ramp
            for (part, first, arranged), values in zip(layouts, all_values[1:], strict=True)
            for ramp in ramped(
                part, self._layout.values[first : first + len(values)], arranged, particles.device
            )
        ]
        self._kernel, self._ranges = _kernel(tuple(part.term for part in parts)), ranges

    def sweep(self, state: ParticleRows) -> list[Launch]:
        return [self._kernel.over(*span, state, self._layout) for span in self._ranges]
