"""Finds the tangent plane that stands for an analytic collider at each particle, in an iterate's records."""

import functools
from typing import NamedTuple

from ....runtime.compiling import Function, inline, named, source_hash
from ....runtime.intrinsics import load_row, store_row
from ....runtime.kernels import Kernel, kernel
from ....runtime.kinds import DeviceArray
from ...contact.collider_arrays import FRICTION as FRICTION_COEFFICIENT
from ...contact.collider_arrays import SINK_DEPTH, SIZE, THICKNESS, ColliderArrays
from ...contact.coulomb import PARTING_SPEED
from ...contact.distances import is_built_in
from ...contact.poses import collider_move_at, in_own_axes, in_world_axes, offset_in, relative_motion
from ...contact.tracing import SAME_FACE, is_same_face, tracer_for
from ...particles.rows import nudge, vector_at
from ...vectors import Vector, add_scaled, dot, subtract
from ..frame import (
    DURATION,
    IS_FIRST,
    PENALTY_FACTOR,
    PROJECTS,
    Frame,
    inverse_mass,
    split_row,
)
from .inertia import inertial_stiffness
from .penalty import LEAST_PENALTY
from .records import (
    ANCHOR,
    FRICTION,
    LEVEL,
    MODE,
    NORMAL_FORCE,
    OPEN,
    PLANE,
    RECORD_SIZE,
    STIFFNESS,
    STUCK,
)

# A particle that is projected out of a collider keeps this share of its depth, so that it still touches.
_PROJECTED_DEPTH = 1e-6
# Two colliders pinch a particle if the cosine between one normal and the other's opposite is above this.
_OPPOSED = 0.9


class Pinches(NamedTuple):
    """Two numbers for each collider and free particle, from the last first guess.

    Attributes:
        is_pressing: Whether the guess is in the collider, or the step starts in it under the same plane.
        reliefs: How far the collider's plane is drawn back, since another leaves the particle no room.
    """

    is_pressing: DeviceArray
    reliefs: DeviceArray


@inline
def penalty_of(i: int, frame: Frame) -> float:
    """Return the stiffness of a particle's contacts, in N/m."""
    inertia = inertial_stiffness(i, frame)
    return frame.settings[PENALTY_FACTOR] * (frame.stiffness[i] + inertia) + LEAST_PENALTY * inertia


@inline
def record_offset(collider: int, i: int, frame: Frame) -> int:
    """Return where an iterate has the record of one collider and particle."""
    return len(frame.positions) + RECORD_SIZE * (collider * len(frame.stiffness) + i)


def _plane_finder(shape: Function) -> Function:
    """Return a function that finds the tangent plane for a particle, on a collider of this shape."""
    trace = tracer_for(shape)

    @inline
    @named(f"find_plane_on_{shape.__name__}_{source_hash(shape)}")
    def find_plane(end: Vector, motion: Vector, parameters: DeviceArray) -> tuple[float, float, Vector]:
        """Return the gap at the path's start, and the gap and the normal at its end, in the shape's axes.

        A step may pass right through a collider. If the path came in by another face than the one nearest its
        end, the gap and the normal are those of the face by which it came in.
        """
        size = load_row(parameters, SIZE)
        thickness = parameters[THICKNESS]
        tolerance = parameters[SINK_DEPTH]
        start = subtract(end, motion)
        start_distance, _ = shape(start, size)
        distance, normal = shape(end, size)
        gap = distance - thickness
        entry = trace(start, motion, size, thickness, tolerance)
        if entry.gap < 0:
            # One face falls away from its tangent plane only if it is convex, and as its turning explains.
            explained = max((1 - entry.share) * dot(subtract(normal, entry.normal), motion), 0.0)
            is_other_piece = gap - entry.gap > explained + tolerance
            if is_other_piece or not is_same_face(entry.normal, normal):
                gap = entry.gap
                normal = entry.normal
        return start_distance - thickness, gap, normal

    return find_plane


@functools.cache
def locating(shape: Function) -> Kernel:
    """Return the kernel that finds each particle's tangent plane on a collider of this shape."""
    find_plane = _plane_finder(shape)

    @inline
    @named(f"locate{shape.__name__}_{source_hash(shape)}")
    def locate(i: int, frame: Frame, arrays: ColliderArrays, collider: int, pinches: Pinches) -> None:
        """Write the plane and the anchor of the trial's record. This may move the trial along the normal."""
        if not inverse_mass(frame.positions, i):
            return
        at = record_offset(collider, i, frame)
        penalty = penalty_of(i, frame)
        coefficient = arrays.parameters[FRICTION_COEFFICIENT]
        last_friction, last_normal_force = split_row(arrays.corrections, 4 * i)
        last_depth = last_normal_force / penalty

        # Find the gap and the normal.
        move = vector_at(frame.trial, i)
        offset = offset_in(arrays.pose, i, frame.positions, frame.trial)
        collider_move = collider_move_at(arrays.pose, offset)
        relative_move = subtract(move, collider_move)
        start_gap, gap, own_normal = find_plane(
            in_own_axes(arrays.pose, offset),
            in_own_axes(arrays.pose, relative_motion(arrays.pose, offset, move)),
            arrays.parameters,
        )
        normal = in_world_axes(arrays.pose, own_normal)
        starts_under_plane = 2 * start_gap < gap - dot(normal, relative_move) < 0
        gap -= min(start_gap + PARTING_SPEED * frame.settings[DURATION], 0.0)  # An old overlap parts gently.
        if frame.settings[IS_FIRST]:
            pinches.is_pressing[collider * len(frame.stiffness) + i] = gap < last_depth or starts_under_plane
        else:
            gap += pinches.reliefs[collider * len(frame.stiffness) + i]
        depth = last_depth - gap

        # A slide along a curved surface would lift a contact far beyond the penalty's reach. So a particle
        # that is expected to touch is moved along the normal, to the depth that is expected of it.
        base_plane = load_row(frame.base, at + PLANE)
        expected_depth = 0.0
        if frame.settings[IS_FIRST]:
            if gap * gap < dot(relative_move, relative_move):
                expected_depth = last_depth
        elif frame.base[at + MODE] == OPEN:
            if frame.settings[PROJECTS]:
                expected_depth = _PROJECTED_DEPTH * depth
        elif not dot(base_plane[:3], normal) < SAME_FACE:
            expected_depth = base_plane[LEVEL] - dot(base_plane[:3], move)
        if expected_depth > 0:
            move = add_scaled(move, depth - expected_depth, normal)
            depth = expected_depth
            store_row(frame.trial, 4 * i, (*move, 0.0))

        anchor = add_scaled(collider_move, 1 / penalty, last_friction)
        store_row(frame.trial, at + PLANE, (*normal, depth + dot(normal, move)))
        store_row(frame.trial, at + ANCHOR, (*anchor, coefficient))
        if frame.settings[IS_FIRST]:  # The base's record starts from the last step's forces.
            mode = STUCK if last_normal_force > 0 else OPEN
            store_row(frame.base, at + PLANE, (*normal, last_depth + dot(normal, move)))
            store_row(frame.base, at + FRICTION, (*last_friction, coefficient * last_normal_force))
            store_row(frame.base, at + STIFFNESS, (0.0, 0.0, last_normal_force, mode))

    return Kernel(locate, cost=15 if is_built_in(shape) else 60, cached=is_built_in(shape))


@kernel(cost=4)
def relieve_pinches(i: int, frame: Frame, num_colliders: int, pinches: Pinches) -> None:
    """At a first guess, draw back the planes of two colliders that leave a particle no room between them.

    No motion can undo their overlap, so the firm penalty would turn it into an enormous force. They are drawn
    back until they press only as hard as the material would, if it were squeezed by that much.
    """
    if not (frame.settings[IS_FIRST] and inverse_mass(frame.positions, i)):
        return
    is_pressing, reliefs = pinches
    num_free = len(frame.stiffness)
    penalty = penalty_of(i, frame)
    yielding = min((frame.stiffness[i] + inertial_stiffness(i, frame)) / penalty, 1.0)
    for b in range(num_colliders):
        reliefs[b * num_free + i] = 0.0
        at_b = record_offset(b, i, frame)
        normal_b, level_b = split_row(frame.trial, at_b + PLANE)
        for a in range(b):
            at_a = record_offset(a, i, frame)
            normal_a, level_a = split_row(frame.trial, at_a + PLANE)
            move = vector_at(frame.trial, i)
            depth_a = level_a - dot(normal_a, move)
            depth_b = level_b - dot(normal_b, move)
            last_depths = (frame.base[at_a + NORMAL_FORCE] + frame.base[at_b + NORMAL_FORCE]) / penalty
            overlap = depth_a + depth_b - last_depths
            # A plane stands for its collider only nearby, so its depth alone proves nothing.
            do_both_press = is_pressing[a * num_free + i] and is_pressing[b * num_free + i]
            if do_both_press and overlap > 0 and dot(normal_a, normal_b) < -_OPPOSED:
                relief = (depth_a + depth_b - yielding * overlap) / 2
                reliefs[a * num_free + i] += relief
                reliefs[b * num_free + i] += relief
                frame.trial[at_a + PLANE + LEVEL] -= relief
                frame.trial[at_b + PLANE + LEVEL] -= relief
                nudge(frame.trial, 4 * i, (depth_a - depth_b) / 2, normal_a)  # It starts midway.


@functools.cache
def stopping(shape: Function) -> Kernel:
    """Return the kernel that keeps the base's paths from passing through a collider of this shape."""
    trace = tracer_for(shape)

    @inline
    @named(f"stop_at_{shape.__name__}_{source_hash(shape)}")
    def stop(i: int, frame: Frame, arrays: ColliderArrays, collider: int) -> None:
        """End a path that sinks in where it enters. Its contact's force was no true one, and is dropped."""
        if not inverse_mass(frame.positions, i):
            return
        parameters = arrays.parameters
        move = vector_at(frame.base, i)
        offset = offset_in(arrays.pose, i, frame.positions, frame.base)
        motion = relative_motion(arrays.pose, offset, move)
        own_motion = in_own_axes(arrays.pose, motion)
        start = subtract(in_own_axes(arrays.pose, offset), own_motion)
        size = load_row(parameters, SIZE)
        entry = trace(start, own_motion, size, parameters[THICKNESS], parameters[SINK_DEPTH])
        if entry.is_blocked:
            nudge(frame.base, 4 * i, entry.share - 1, motion)
            at = record_offset(collider, i, frame)
            store_row(frame.base, at + FRICTION, (0.0, 0.0, 0.0, 0.0))
            store_row(frame.base, at + STIFFNESS, (0.0, 0.0, 0.0, OPEN))

    return Kernel(stop, cost=15 if is_built_in(shape) else 60, cached=is_built_in(shape))
