"""Keeps the particles of XPBD and VBD out of the analytic colliders, along the whole path of each substep.

A particle whose path meets a collider is pushed back above the tangent plane where it came in. That bends its
path, maybe into another collider, or into another part of a concave one. So a last pass, the backstop, cuts
short any path that would still pass through. A path that is only cut short can meet nothing new.

A particle that is far from a collider notes a clear ball around itself, and is passed over while in that.
"""

import functools
import math
from typing import NamedTuple

from ...runtime.compiling import Function, inline, named, source_hash
from ...runtime.intrinsics import like, load_row, store_row
from ...runtime.kernels import Kernel
from ...runtime.kinds import DeviceArray, Real
from ..particles.rows import INVERSE_MASS, STEP, ParticleRows, nudge, vector_at
from ..vectors import ONE, TWO, ZERO, Vector, add, dot, scale, subtract
from .collider_arrays import FRICTION, SAFE_DEPTH, SINK_DEPTH, SIZE, THICKNESS, ColliderArrays
from .coulomb import ANY_DEPTH, contact_correction, displace, motion_of
from .distances import FAR_AWAY, Size, is_built_in, level_of, plane
from .poses import in_own_axes, in_world_axes, offset_in, relative_motion
from .tracing import Entry, is_same_face, sure_gap, tracer_for

# The passes over a collider's particles.
FIRST_PUSH = 0  # The first of a substep.
REVISION = 1  # It takes back whatever part of the substep's push is not needed any more.
BACKSTOP = 2


class ClearBalls(NamedTuple):
    """For each particle, a ball that the collider doesn't reach. They are forgotten at every step.

    Attributes:
        balls: A row with the center in the collider's own axes, and the squared radius.
        least_levels: A user's function need not be a distance, so its ball holds only where the function is
            at least this. That takes one call of it, where a distance and a normal take seven.
    """

    balls: DeviceArray
    least_levels: DeviceArray


@inline
def _add_correction(i: int, change: Vector, state: ParticleRows, arrays: ColliderArrays) -> None:
    """Move a particle, and count that as the collider's doing."""
    displace(i, change, state)
    nudge(arrays.total_corrections, 4 * i, ONE, change)


@inline
def _push_above(
    i: int,
    gap: Real,
    outward: Vector,
    motion: Vector,
    earlier: Vector,
    state: ParticleRows,
    arrays: ColliderArrays,
) -> None:
    """Keep a particle above a plane, with friction, in place of its `earlier` correction in this substep."""
    normal = in_world_axes(arrays.pose, outward)
    friction = arrays.parameters[FRICTION]
    correction = contact_correction(gap, normal, motion, earlier, friction, state.settings[STEP], ANY_DEPTH)
    _add_correction(i, subtract(correction, earlier), state, arrays)
    store_row(arrays.corrections, 4 * i, (*correction, gap))


@inline
def _is_left_out(i: int, state: ParticleRows, only: DeviceArray) -> bool:
    """Return whether a particle is a late pin, or is not among the only ones that a pass is for."""
    return state.positions[4 * i + INVERSE_MASS] == ZERO or (len(only) > 0 and only[i] == 0)


@inline
def _push_off_plane(
    i: int, state: ParticleRows, arrays: ColliderArrays, clear: ClearBalls, which: int, only: DeviceArray
) -> None:
    """Push a particle out of a plane. None can be passed, and its gap costs no more than a ball's test."""
    if _is_left_out(i, state, only):
        return
    pose = arrays.pose
    offset = offset_in(pose, i, state.positions, state.remainders)
    distance, outward = plane(in_own_axes(pose, offset), load_row(arrays.parameters, SIZE))
    gap = distance - arrays.parameters[THICKNESS]
    stored = vector_at(arrays.corrections, i)
    if gap < ZERO or dot(stored, stored) > ZERO:
        zero = like(gap, 0)
        earlier = (zero, zero, zero) if which == FIRST_PUSH else stored
        _push_above(
            i, gap, outward, relative_motion(pose, offset, motion_of(i, state)), earlier, state, arrays
        )


@inline
def _stands_for_entry(gap: Real, outward: Vector, entry: Entry, motion: Vector, tolerance: Real) -> bool:
    """Return whether the tangent plane under a path's end stops the path as the plane of its entry does."""
    start_gap = gap - dot(outward, motion)
    least_start_gap = min(entry.gap - dot(entry.normal, motion), ZERO) - tolerance
    return (
        is_same_face(entry.normal, outward) and gap <= entry.gap + tolerance and start_gap >= least_start_gap
    )


def _ball_functions(shape: Function) -> tuple[Function, Function]:
    """Return the functions that size a particle's clear ball, and that say if a point within it is clear."""
    if is_built_in(shape):
        return _radius_of_true_ball, _is_true_ball_clear
    level_at = level_of(shape)

    @inline
    def radius_of_ball(
        i: int, point: Vector, distance: Real, size: Size, thickness: Real, clear: ClearBalls
    ) -> Real:
        """Return half the sure gap, and note the level at which half of the gap would be gone."""
        level = level_at(point)
        is_flat = distance >= FAR_AWAY
        clear.least_levels[i] = level if is_flat else level * (distance + thickness) / (TWO * distance)
        return sure_gap(distance, level, size, thickness) / TWO

    @inline
    def is_ball_clear(i: int, point: Vector, clear: ClearBalls) -> bool:
        return level_at(point) >= clear.least_levels[i]

    return radius_of_ball, is_ball_clear


@inline
def _radius_of_true_ball(
    i: int, point: Vector, distance: Real, size: Size, thickness: Real, clear: ClearBalls
) -> Real:
    return distance - thickness


@inline
def _is_true_ball_clear(i: int, point: Vector, clear: ClearBalls) -> bool:
    return True


@functools.cache
def push_out_kernel(shape: Function) -> Kernel:
    """Return the kernel that makes a pass over the particles, for the colliders of one shape."""
    if shape is plane:
        return Kernel(_push_off_plane, cost=4)
    is_ours = is_built_in(shape)
    trace = tracer_for(shape)
    radius_of_ball, is_ball_clear = _ball_functions(shape)

    @inline
    @named(f"push_out_of_{shape.__name__}_{source_hash(shape)}")
    def push_out(
        i: int, state: ParticleRows, arrays: ColliderArrays, clear: ClearBalls, which: int, only: DeviceArray
    ) -> None:
        """Push particle i out to the thickness with friction, or as the backstop, cut its path short."""
        if _is_left_out(i, state, only):
            return
        pose = arrays.pose
        offset = offset_in(pose, i, state.positions, state.remainders)
        end = in_own_axes(pose, offset)
        ball = load_row(clear.balls, 4 * i)
        from_center = subtract(end, ball[:3])
        if dot(from_center, from_center) < ball[3] and is_ball_clear(i, end, clear):
            return

        size = load_row(arrays.parameters, SIZE)
        thickness = arrays.parameters[THICKNESS]
        tolerance = arrays.parameters[SINK_DEPTH]
        motion = relative_motion(pose, offset, motion_of(i, state))
        length = math.sqrt(dot(motion, motion))
        if which == BACKSTOP and length <= tolerance:
            return
        distance, outward = shape(end, size)
        gap = distance - thickness

        # A ball must hold the whole path. It must also wait until the last correction has been cleared.
        stored = vector_at(arrays.corrections, i)
        was_touching = dot(stored, stored) > ZERO
        radius = radius_of_ball(i, end, distance, size, thickness, clear)
        is_far = gap > ZERO and length < radius and not was_touching
        squared_radius = radius * radius if is_far else ZERO
        store_row(clear.balls, 4 * i, (*end, squared_radius))
        if is_far:
            return

        # A revision starts again from the path as it would be without this collider.
        zero = like(gap, 0)
        earlier = stored if which == REVISION else (zero, zero, zero)
        own_motion = in_own_axes(pose, motion)
        own_earlier = in_own_axes(pose, earlier)
        entry = trace(
            subtract(end, own_motion), subtract(own_motion, own_earlier), size, thickness, tolerance
        )
        entry = Entry(entry.share, entry.gap + dot(entry.normal, own_earlier), entry.normal, entry.is_blocked)
        ends_where_it_entered = _stands_for_entry(gap, outward, entry, own_motion, tolerance)

        if which == BACKSTOP:
            # Deep in a user's function, the next substep might find no normal to push along.
            can_be_pushed_back = ends_where_it_entered and (is_ours or gap > -arrays.parameters[SAFE_DEPTH])
            if entry.is_blocked and not can_be_pushed_back:
                change = scale(entry.share - ONE, motion)
                _add_correction(i, change, state, arrays)
                store_row(arrays.corrections, 4 * i, (*add(stored, change), entry.gap))
            return
        if not ends_where_it_entered:
            gap = entry.gap
            outward = entry.normal
        if gap < ZERO or was_touching:
            _push_above(i, gap, outward, motion, earlier, state, arrays)

    return Kernel(push_out, cost=5 if is_ours else 20, cached=is_ours)
