"""The kernel that gathers a constraint's particles, projects it, and scatters the moves.

It has two forms with the same effect. A GPU thread takes one constraint, and a CPU takes a block of LANES.
"""

import functools
from typing import NamedTuple

from ...runtime.compiling import Function, inline, named, source_hash
from ...runtime.intrinsics import like, load_row, pointer_to, stack_array, store_row, unrolled
from ...runtime.kernels import Kernel
from ...runtime.kinds import DeviceArray, Pointer, Real, u64
from ...runtime.lanes import (
    LANES,
    ROW_LANES,
    each_lane,
    flush_subnormals,
    gather_anchors,
    gather_and_save,
    gather_from_anchors,
    restore_subnormals,
    scatter_added,
)
from ..elements.projection import ConstraintType
from ..particles.rows import INVERSE_H2, INVERSE_MASS, IS_SPLIT, corrected
from ..stepping.lanes import field, first_field, row_of_lane, set_point_of_lane
from ..vectors import ZERO, Vector, add, scale, subtract

Row = tuple[Real, Real, Real, Real]


class BatchArrays(NamedTuple):
    """What the kernel reads and writes.

    Attributes:
        positions, remainders, settings: Those of `ParticleRows`.
        offsets, values, multipliers: Each constraint's particles, parameters and multipliers, in blocks.
    """

    positions: DeviceArray
    remainders: DeviceArray
    offsets: DeviceArray
    values: DeviceArray
    multipliers: DeviceArray
    settings: DeviceArray


# `unrolled` calls each of these with k = 0, 1, ... to make a tuple.


@inline
def _multiplier(k: int, multipliers: DeviceArray, first: int, is_stored: bool, any_real: Real) -> Real:
    return field(k, multipliers, first) if is_stored else like(any_real, 0)


@inline
def _row(k: int, rows: DeviceArray | Pointer, offsets: tuple[int, ...]) -> Row:
    return load_row(rows, offsets[k])


@inline
def _point(k: int, rows: tuple[Row, ...]) -> Vector:
    x, y, z, _ = rows[k]
    return x, y, z


@inline
def _point_from(k: int, anchor: Vector, rows: tuple[Row, ...], remainders: tuple[Row, ...]) -> Vector:
    return add(subtract(rows[k][:3], anchor), remainders[k][:3])


@inline
def _inverse_mass(k: int, rows: tuple[Row, ...]) -> Real:
    return rows[k][INVERSE_MASS]


def _one_at_a_time(kind: ConstraintType, name: str) -> Function:
    """Return the function that projects one constraint."""
    project = kind.project
    arity = kind.particles
    num_values = kind.parameters
    num_multipliers = kind.multipliers
    is_anchored = kind.is_translation_invariant

    @inline
    @named(f"solve_{name}")
    def solve(i: int, arrays: BatchArrays, reads_multipliers: bool, stores_multipliers: bool) -> None:
        inverse_h2 = arrays.settings[INVERSE_H2]
        iterate = corrected(arrays)
        first_multiplier = first_field(i, num_multipliers)

        offsets = unrolled(arity, field, (arrays.offsets, first_field(i, arity)))
        rows = unrolled(arity, _row, (arrays.positions, offsets))
        points = unrolled(arity, _point, (rows,))
        old_iterate = rows
        if arrays.settings[IS_SPLIT]:
            old_iterate = unrolled(arity, _row, (iterate, offsets))
            anchor = points[0] if is_anchored else scale(ZERO, points[0])
            points = unrolled(arity, _point_from, (anchor, rows, old_iterate))

        where = arrays.multipliers, first_multiplier, reads_multipliers, inverse_h2
        moves, multipliers = project(
            points,
            unrolled(arity, _inverse_mass, (rows,)),
            unrolled(num_values, field, (arrays.values, first_field(i, num_values))),
            unrolled(num_multipliers, _multiplier, where),
            inverse_h2,
        )

        for k in range(arity):
            if rows[k][INVERSE_MASS] > 0:  # Constraints of one color may share a pinned particle.
                old = old_iterate[k]
                store_row(iterate, offsets[k], (*add(old[:3], moves[k]), old[3]))
        if stores_multipliers:
            for k in range(num_multipliers):
                arrays.multipliers[u64(first_multiplier + k * LANES)] = multipliers[k]

    return solve


def _in_lanes(kind: ConstraintType, name: str) -> Function:
    """Return the function that projects a range of constraints, a block at a time."""
    project = kind.project
    arity = kind.particles
    num_values = kind.parameters
    num_multipliers = kind.multipliers
    is_anchored = kind.is_translation_invariant
    rows_size = arity * ROW_LANES
    multipliers_size = num_multipliers * LANES

    @inline
    @named(f"solve_lane_{name}")
    def solve_lane(
        lane: int,
        lanes: Pointer,
        lane_multipliers: Pointer,
        values: DeviceArray,
        first_value: int,
        inverse_h2: Real,
    ) -> None:
        """Project one constraint of a gathered block, and leave its moves in place of its points."""
        rows = unrolled(arity, row_of_lane, (lanes, lane))
        moves, multipliers = project(
            unrolled(arity, _point, (rows,)),
            unrolled(arity, _inverse_mass, (rows,)),
            unrolled(num_values, field, (values, first_value + lane)),
            unrolled(num_multipliers, field, (lane_multipliers, lane)),
            inverse_h2,
        )
        zero = ZERO * inverse_h2
        for k in range(arity):
            # A NaN times no inverse mass would spread through the spare particle, to every other body.
            move = moves[k] if rows[k][INVERSE_MASS] > ZERO else (zero, zero, zero)
            set_point_of_lane(k, lanes, lane, move)
        for k in range(num_multipliers):
            lane_multipliers[k * LANES + lane] = multipliers[k]

    @inline
    @named(f"solve_lanes_{name}")
    def solve_lanes(
        start: int, stop: int, arrays: BatchArrays, reads_multipliers: bool, stores_multipliers: bool
    ) -> None:
        positions = pointer_to(arrays.positions, 0)
        remainders = pointer_to(arrays.remainders, 0)
        iterate = corrected(arrays)
        all_offsets = arrays.offsets
        multipliers = arrays.multipliers
        inverse_h2 = arrays.settings[INVERSE_H2]
        is_split = arrays.settings[IS_SPLIT] != ZERO
        float_mode = flush_subnormals()

        lanes = stack_array(positions, rows_size)
        old_iterate = stack_array(positions, rows_size)
        lane_multipliers = stack_array(positions, multipliers_size)
        anchors = stack_array(positions, ROW_LANES)
        for at in range(ROW_LANES):
            anchors[at] = ZERO

        for first in range(start, stop, LANES):
            for k in range(arity):
                into = pointer_to(lanes, k * ROW_LANES)
                saved = pointer_to(old_iterate, k * ROW_LANES)
                offsets = pointer_to(all_offsets, first * arity + k * LANES)
                if not is_split:
                    gather_and_save(into, saved, positions, offsets)
                elif is_anchored and k == 0:
                    gather_anchors(into, anchors, saved, positions, remainders, offsets)
                else:
                    gather_from_anchors(into, anchors, saved, positions, remainders, offsets)
            first_multiplier = first * num_multipliers
            zero = like(inverse_h2, 0)
            for at in range(multipliers_size):
                lane_multipliers[at] = multipliers[u64(first_multiplier + at)] if reads_multipliers else zero

            each_lane(solve_lane, (lanes, lane_multipliers, arrays.values, first * num_values, inverse_h2))

            # A pinned particle is stored back with the bits it had, which no other thread can notice.
            for k in range(arity):
                moves = pointer_to(lanes, k * ROW_LANES)
                saved = pointer_to(old_iterate, k * ROW_LANES)
                scatter_added(moves, saved, iterate, pointer_to(all_offsets, first * arity + k * LANES))
            if stores_multipliers:
                for at in range(multipliers_size):
                    multipliers[u64(first_multiplier + at)] = lane_multipliers[at]
        restore_subnormals(float_mode)

    return solve_lanes


@functools.cache
def projecting(kind: ConstraintType) -> Kernel:
    """Return the kernel `(i, arrays, reads_multipliers, stores_multipliers)` for a type of constraint.

    Multipliers that are not read start from zero. If positions are split, a constraint that is invariant to
    translation sees its points from its first one, the *anchor*, so that the remainders keep their digits.
    """
    name = f"{kind.name}_{source_hash(kind.project)}"
    return Kernel(
        item=_one_at_a_time(kind, name),
        span=_in_lanes(kind, name),
        cost=kind.cost,
        grain=LANES,
        cached=kind.is_cacheable,
    )
