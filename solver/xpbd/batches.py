"""Constraints stored in solve order, and the two drivers that gather, project and scatter them."""

import functools
from typing import Any, NamedTuple

import numpy as np

from ...arrays import to_device
from ...runtime.compiling import inline, named, source_hash
from ...runtime.intrinsics import like, load_row, pointer_to, stack_array, store_row, unrolled
from ...runtime.kernels import Kernel, Launch
from ...runtime.kinds import Array
from ...runtime.lanes import (
    LANES,
    ROW_LANES,
    each_lane,
    flush_subnormals,
    gather_anchors,
    gather_from_anchors,
    gather_held,
    restore_subnormals,
    scatter_added,
)
from ..elements.projection import Constraints, ConstraintType
from ..particles.particles import Particles, narrowed
from ..particles.ramps import ramped
from ..particles.rows import INVERSE_H2, SPLIT, corrected
from ..stepping.lanes import field, padded_groups, row_of_lane
from ..vectors import ZERO, add, scale, subtract


class Arrays(NamedTuple):
    positions: Array
    moves: Array
    indices: Array
    values: Array
    multipliers: Array
    settings: Array


@inline
def place_of(i: int, fields: int) -> int:
    lane = i & (LANES - 1)
    return (i - lane) * fields + lane


@inline
def _field_or_zero(k: int, data: Any, first: int, wanted: bool, example: Any) -> Any:
    return data[np.uint64(first + k * LANES)] if wanted else like(example, 0)


@inline
def _row(k: int, state: Array, offsets: Any) -> Any:
    return load_row(state, offsets[k])


@inline
def _point(k: int, anchor: Any, rows: Any, moves: Any) -> Any:
    return add(subtract(rows[k][:3], anchor), moves[k][:3])


@inline
def _point_of_row(k: int, rows: Any) -> Any:
    return rows[k][0], rows[k][1], rows[k][2]


@inline
def _weight_of_row(k: int, rows: Any) -> Any:
    return rows[k][3]


@functools.cache
def projecting(kind: ConstraintType) -> Kernel:
    project, arity, num_values, num_multipliers = (
        kind.project,
        kind.particles,
        kind.parameters,
        kind.multipliers,
    )
    name = f"{kind.name}_{source_hash(project)}"
    lane_values = arity * ROW_LANES
    lane_multipliers = num_multipliers * LANES
    # A user's constraint may depend on where its points are. Ours see them from the first.
    is_anchored = kind.is_translation_invariant

    @inline
    @named(f"solve_{name}")
    def solve(i: int, arrays: Arrays, read: bool, keep: bool) -> None:
        state, _, indices, values, multipliers, settings = arrays
        own, inverse_h2, work = place_of(i, num_multipliers), settings[INVERSE_H2], corrected(arrays)
        offsets = unrolled(arity, field, (indices, place_of(i, arity)))
        rows = before = unrolled(arity, _row, (state, offsets))
        points = unrolled(arity, _point_of_row, (rows,))
        if settings[SPLIT]:
            before = unrolled(arity, _row, (work, offsets))
            points = unrolled(
                arity, _point, (points[0] if is_anchored else scale(ZERO, points[0]), rows, before)
            )
        more, updated = project(
            points,
            unrolled(arity, _weight_of_row, (rows,)),
            unrolled(num_values, field, (values, place_of(i, num_values))),
            unrolled(num_multipliers, _field_or_zero, (multipliers, own, read, inverse_h2)),
            inverse_h2,
        )
        for k in range(arity):
            if rows[k][3] > 0:  # Constraints of one color may share a pinned particle.
                store_row(work, offsets[k], (*add(before[k][:3], more[k]), before[k][3]))
        if keep:
            for k in range(num_multipliers):
                multipliers[np.uint64(own + k * LANES)] = updated[k]

    @inline
    @named(f"solve_lane_{name}")
    def solve_lane(
        lane: int, lanes: Any, held: Any, values: Array, first_value: int, inverse_h2: Any
    ) -> None:
        rows = unrolled(arity, row_of_lane, (lanes, lane))
        more, updated = project(
            unrolled(arity, _point_of_row, (rows,)),
            unrolled(arity, _weight_of_row, (rows,)),
            unrolled(num_values, field, (values, first_value + lane)),
            unrolled(num_multipliers, field, (held, lane)),
            inverse_h2,
        )
        for k in range(arity):
            first = 4 * k * LANES + lane
            # A NaN times no inverse mass would spread through the spare particle, to every other body.
            move = more[k] if rows[k][3] > ZERO else (ZERO * inverse_h2, ZERO * inverse_h2, ZERO * inverse_h2)
            lanes[first], lanes[first + LANES], lanes[first + 2 * LANES] = move
        for k in range(num_multipliers):
            held[k * LANES + lane] = updated[k]

    @inline
    @named(f"solve_lanes_{name}")
    def solve_lanes(start: int, stop: int, arrays: Arrays, read: bool, keep: bool) -> None:
        state, moves, indices, values, multipliers, settings = arrays
        high, low, inverse_h2 = pointer_to(state, 0), pointer_to(moves, 0), settings[INVERSE_H2]
        is_split, work, mode = settings[SPLIT] != ZERO, corrected(arrays), flush_subnormals()
        lanes, before = stack_array(state, lane_values), stack_array(state, lane_values)
        held, anchors = stack_array(state, lane_multipliers), stack_array(state, ROW_LANES)
        for at in range(ROW_LANES):
            anchors[at] = ZERO
        for block in range(start, stop, LANES):
            own = block * num_multipliers
            for k in range(arity):
                into, kept = pointer_to(lanes, k * ROW_LANES), pointer_to(before, k * ROW_LANES)
                offsets = pointer_to(indices, block * arity + k * LANES)
                if not is_split:
                    gather_held(into, kept, high, offsets)
                elif is_anchored and k == 0:
                    gather_anchors(into, anchors, kept, high, low, offsets)
                else:
                    gather_from_anchors(into, anchors, kept, high, low, offsets)
            for at in range(lane_multipliers):
                held[at] = multipliers[np.uint64(own + at)] if read else like(inverse_h2, 0)
            each_lane(solve_lane, (lanes, held, values, block * num_values, inverse_h2))
            # A pinned particle is stored back with the bits it had, which no other thread can notice.
            for k in range(arity):
                found, kept = pointer_to(lanes, k * ROW_LANES), pointer_to(before, k * ROW_LANES)
                scatter_added(found, kept, work, pointer_to(indices, block * arity + k * LANES))
            if keep:
                for at in range(lane_multipliers):
                    multipliers[np.uint64(own + at)] = held[at]
        restore_subnormals(mode)

    return Kernel(solve, kind.cost, solve_lanes, LANES, cached=kind.is_cacheable)


class Batch:
    """The constraints of one type, on the solver's device."""

    def __init__(self, form: Constraints, rows: np.ndarray, colors: np.ndarray, particles: Particles) -> None:
        """`colors` are those of the form's `rows`."""
        order, slots, total, self.spans = padded_groups(colors, particles.device)
        # Padding repeats a color's last constraint. Its lanes store the same result again, and a
        # user's function never sees made-up points.
        source = np.zeros(total, np.int64)
        source[slots] = np.arange(len(slots))
        source, kind = rows[order[np.maximum.accumulate(source)]], form.kind

        def in_blocks(table: np.ndarray) -> np.ndarray:
            return table.take(source, axis=0).reshape(-1, LANES, table.shape[1]).transpose(0, 2, 1).ravel()

        self.kind, self.slots = kind, slots
        tables = (
            in_blocks(4 * np.append(particles.rank, particles.spare).astype(np.uint32)[form.indices]),
            in_blocks(
                narrowed(form.values, particles.dtype, f"a {kind.name} constraint's stiffness or size")
            ),
            np.zeros(total * kind.multipliers, particles.dtype),
        )
        indices, values, multipliers = (to_device(table, particles.device) for table in tables)
        self.arrays = Arrays(
            particles.position_rows,
            particles.remainder_rows,
            indices,
            values,
            multipliers,
            particles.settings,
        )
        self.ramps = ramped(form, values, in_blocks, particles.device)

    def sweep(self, read: bool, keep: bool) -> list[Launch]:
        """One launch a color. Multipliers start at zero unless they are `read`."""
        return [projecting(self.kind).over(*span, self.arrays, read, keep) for span in self.spans]
