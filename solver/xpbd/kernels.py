"""The kernel that gathers a constraint's particles, projects it, and scatters the moves.

It has two forms with the same effect. A GPU thread takes one constraint, and a CPU takes a block of LANES.
"""

import functools
from typing import NamedTuple

from ...runtime.compiling import Function, inline, named, source_hash
from ...runtime.intrinsics import load_row, pointer_to, stack_array, store_row, unrolled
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
from ..particles.rows import INVERSE_H2, INVERSE_MASS, IS_SPLIT, corrected, nudge
from ..stepping.lanes import field, first_field, row_of_lane, set_point_of_lane
from ..vectors import ONE, ZERO, Vector, add, scale, subtract

Row = tuple[Real, Real, Real, Real]


class BatchArrays(NamedTuple):
    """What the kernel reads and writes.

    Attributes:
        positions, remainders, settings: Those of `ParticleRows`.
        offsets, values: Each constraint's particles and parameters, in blocks.
        multipliers: Likewise its multipliers, and then the share of them that the next substep starts with.
    """

    positions: DeviceArray
    remainders: DeviceArray
    offsets: DeviceArray
    values: DeviceArray
    multipliers: DeviceArray
    settings: DeviceArray


class Carrying(NamedTuple):
    """What a sweep takes from the last substep, and hands to the next. `carrying.py` has the method.

    Attributes:
        forces: Rows to which each constraint adds the forces that it carries over.
        limit: The largest (omega h)**2 at which a constraint carries all of its multipliers.
        is_first: Whether the multipliers are the last substep's, and not the last sweep's.
        sums_forces: Whether to add to `forces` at all.
        sums_all: Whether to add the whole forces, and not only the share that is carried.
    """

    forces: DeviceArray
    limit: Real
    is_first: bool
    sums_forces: bool
    sums_all: bool


# `unrolled` calls each of these with k = 0, 1, ... to make a tuple.


@inline
def _multiplier(k: int, multipliers: DeviceArray | Pointer, first: int, share: Real) -> Real:
    return share * field(k, multipliers, first)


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


@inline
def _leave_in_lane(
    k: int, lanes: Pointer, lane: int, rows: tuple[Row, ...], factor: Real, vectors: tuple[Vector, ...]
) -> int:
    """Store a particle's move or force times `factor`, or zero if the particle is fixed."""
    inverse_mass = rows[k][INVERSE_MASS]
    zero = ZERO * inverse_mass
    # A NaN times no inverse mass would spread through the spare particle, to every other body.
    set_point_of_lane(
        k, lanes, lane, scale(factor, vectors[k]) if inverse_mass > ZERO else (zero, zero, zero)
    )
    return 0


def _one_at_a_time(kind: ConstraintType, name: str) -> Function:
    """Return the function that projects one constraint."""
    project = kind.project
    arity = kind.particles
    num_values = kind.parameters
    num_multipliers = kind.multipliers
    is_anchored = kind.is_translation_invariant
    may_repeat = kind.may_repeat_particles

    @inline
    @named(f"solve_{name}")
    def solve(i: int, arrays: BatchArrays, carrying: Carrying) -> None:
        inverse_h2 = arrays.settings[INVERSE_H2]
        iterate = corrected(arrays)
        first_multiplier = first_field(i, num_multipliers + 1)

        offsets = unrolled(arity, field, (arrays.offsets, first_field(i, arity)))
        rows = unrolled(arity, _row, (arrays.positions, offsets))
        points = unrolled(arity, _point, (rows,))
        old_iterate = rows
        if arrays.settings[IS_SPLIT]:
            old_iterate = unrolled(arity, _row, (iterate, offsets))
            anchor = points[0] if is_anchored else scale(ZERO, points[0])
            points = unrolled(arity, _point_from, (anchor, rows, old_iterate))

        old_share = field(num_multipliers, arrays.multipliers, first_multiplier) if carrying.is_first else ONE
        where = arrays.multipliers, first_multiplier, old_share
        moves, multipliers, forces, inverse_squared_phase = project(
            points,
            unrolled(arity, _inverse_mass, (rows,)),
            unrolled(num_values, field, (arrays.values, first_field(i, num_values))),
            unrolled(num_multipliers, _multiplier, where),
            inverse_h2,
        )

        share = min(carrying.limit * inverse_squared_phase, ONE)
        for k in range(arity):
            if rows[k][INVERSE_MASS] > 0:  # Constraints of one color may share a pinned particle.
                old = load_row(iterate, offsets[k]) if may_repeat else old_iterate[k]
                store_row(iterate, offsets[k], (*add(old[:3], moves[k]), old[3]))
                if carrying.sums_forces:
                    nudge(carrying.forces, offsets[k], ONE if carrying.sums_all else share, forces[k])
        for k in range(num_multipliers):
            arrays.multipliers[u64(first_multiplier + k * LANES)] = multipliers[k]
        arrays.multipliers[u64(first_multiplier + num_multipliers * LANES)] = share

    return solve


def _in_lanes(kind: ConstraintType, name: str) -> Function:
    """Return the function that projects a range of constraints, a block at a time."""
    project = kind.project
    arity = kind.particles
    num_values = kind.parameters
    num_multipliers = kind.multipliers
    is_anchored = kind.is_translation_invariant
    may_repeat = kind.may_repeat_particles
    rows_size = arity * ROW_LANES
    multipliers_size = (num_multipliers + 1) * LANES

    @inline
    @named(f"solve_lane_{name}")
    def solve_lane(
        lane: int,
        lanes: Pointer,
        lane_forces: Pointer,
        lane_multipliers: Pointer,
        values: DeviceArray,
        first_value: int,
        inverse_h2: Real,
        carrying: Carrying,
    ) -> None:
        """Project one constraint of a gathered block, and leave its moves in place of its points."""
        rows = unrolled(arity, row_of_lane, (lanes, lane))
        stored_share = field(num_multipliers, lane_multipliers, lane)
        old_share = stored_share if carrying.is_first else ONE
        moves, multipliers, forces, inverse_squared_phase = project(
            unrolled(arity, _point, (rows,)),
            unrolled(arity, _inverse_mass, (rows,)),
            unrolled(num_values, field, (values, first_value + lane)),
            unrolled(num_multipliers, _multiplier, (lane_multipliers, lane, old_share)),
            inverse_h2,
        )
        share = min(carrying.limit * inverse_squared_phase, ONE)
        summed_share = ONE if carrying.sums_all else share
        # LLVM doesn't unroll a loop over many particles, and then the lanes wouldn't vectorize.
        unrolled(arity, _leave_in_lane, (lanes, lane, rows, ONE, moves))
        unrolled(arity, _leave_in_lane, (lane_forces, lane, rows, summed_share, forces))
        for k in range(num_multipliers):
            lane_multipliers[k * LANES + lane] = multipliers[k]
        lane_multipliers[num_multipliers * LANES + lane] = share

    @inline
    @named(f"solve_lanes_{name}")
    def solve_lanes(start: int, stop: int, arrays: BatchArrays, carrying: Carrying) -> None:
        positions = pointer_to(arrays.positions, 0)
        remainders = pointer_to(arrays.remainders, 0)
        iterate = corrected(arrays)
        summed_forces = pointer_to(carrying.forces, 0)
        all_offsets = arrays.offsets
        multipliers = arrays.multipliers
        inverse_h2 = arrays.settings[INVERSE_H2]
        is_split = arrays.settings[IS_SPLIT] != ZERO
        float_mode = flush_subnormals()

        lanes = stack_array(positions, rows_size)
        old_iterate = stack_array(positions, rows_size)
        lane_forces = stack_array(positions, rows_size)
        old_forces = stack_array(positions, ROW_LANES)
        discarded_lanes = stack_array(positions, ROW_LANES)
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
            first_multiplier = first * (num_multipliers + 1)
            for at in range(multipliers_size):
                lane_multipliers[at] = multipliers[u64(first_multiplier + at)]

            stack = lanes, lane_forces, lane_multipliers
            each_lane(solve_lane, (*stack, arrays.values, first * num_values, inverse_h2, carrying))

            # A pinned particle is stored back with the bits it had, which no other thread can notice.
            for k in range(arity):
                moves = pointer_to(lanes, k * ROW_LANES)
                saved = pointer_to(old_iterate, k * ROW_LANES)
                offsets = pointer_to(all_offsets, first * arity + k * LANES)
                if may_repeat:
                    gather_and_save(discarded_lanes, saved, iterate, offsets)
                scatter_added(moves, saved, iterate, offsets)
                if carrying.sums_forces:
                    gather_and_save(discarded_lanes, old_forces, summed_forces, offsets)
                    scatter_added(pointer_to(lane_forces, k * ROW_LANES), old_forces, summed_forces, offsets)
            for at in range(multipliers_size):
                multipliers[u64(first_multiplier + at)] = lane_multipliers[at]
        restore_subnormals(float_mode)

    return solve_lanes


@functools.cache
def projecting(kind: ConstraintType) -> Kernel:
    """Return the kernel `(i, arrays, carrying)` for a type of constraint.

    If positions are split, a constraint that is invariant to translation sees its points from its first one,
    the *anchor*, so that the remainders keep their digits.
    """
    name = f"{kind.name}_{source_hash(kind.project)}"
    return Kernel(
        item=_one_at_a_time(kind, name),
        span=_in_lanes(kind, name),
        cost=kind.cost,
        grain=LANES,
        cached=kind.is_cacheable,
    )
