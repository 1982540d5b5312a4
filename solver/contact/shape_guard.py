"""The guard that keeps edges and triangles from passing through a sphere, a capsule or a box.

An interval is safe if every face keeps away from every skeleton along its straight path. All faces are
checked, so that doesn't depend on the list of contacts. If pushing has not made an interval safe, the corners
of the unsafe faces are *carried*: they move as the collider does, which can't bring them nearer to it.
"""

import math
from typing import NamedTuple

import numpy as np

from ...arrays import to_device
from ...runtime.compiling import inline
from ...runtime.intrinsics import atomic_max, load_row, store_row
from ...runtime.kernels import kernel, looped
from ...runtime.kinds import DeviceArray, i64
from ..particles.particles import Particles
from ..particles.rows import vector_at
from ..vectors import add, dot, quotient, scale, subtract
from . import counts as slots
from .counts import set_flag
from .distances import is_built_in
from .faces import ColliderFaces, Faces
from .fixed_point import add_fixed
from .paths import CARRIED, IS_SUPPORTED, MASS, Paths
from .response import ROWS_PER_COLLIDER
from .skeletons import farthest_along, first_hit, from_skeleton
from .spans import (
    END,
    SPAN_SIZE,
    START,
    carried_move,
    collider_of,
    corners_seen_from,
    frame_of,
    in_world,
    seen_from,
    skeleton_of,
)
from .zones import JUST_HELD

# A face keeps this share of a shape's radius from its skeleton. Contacts are listed long before that.
_KEPT_SHARE = 0.3

_NO_CARRIER = 0
_STOP = -1


class ShapeGuard(NamedTuple):
    """The arrays with which faces are guarded against shapes.

    Attributes:
        spans: Those of the shapes that are guarded.
        carriers: For each particle that is about to be carried, one more than the number of the span.
        held: As in `Zones`, whose array it is if there are zones.
        collider_impulses: As in `PushSums`.
        impulse_scale: The integer there for a kilogram meter.
    """

    faces: Faces
    spans: DeviceArray
    carriers: DeviceArray
    held: DeviceArray
    collider_impulses: DeviceArray
    impulse_scale: float


def shape_guard_for(
    faces: list[ColliderFaces],
    particles: Particles,
    *,
    spans: DeviceArray,
    held: DeviceArray,
    collider_impulses: DeviceArray,
    impulse_scale: float,
) -> ShapeGuard | None:
    """Return the guard of the faces against the built-in shapes, or None if none can sink into those."""
    of_shapes = [each.faces for each in faces if is_built_in(each.placed.signed_distance)]
    if not of_shapes:
        return None
    return ShapeGuard(
        # Each shape has the faces above some size, so the longest list has them all.
        faces=max(of_shapes, key=lambda faces: faces.corners.shape[0]),
        spans=spans[: SPAN_SIZE * len(of_shapes)],
        carriers=to_device(np.zeros(particles.count, np.int32), particles.device),
        held=held,
        collider_impulses=collider_impulses,
        impulse_scale=impulse_scale,
    )


@inline
def _next_unsafe_face(face: int, group: int, shape: int, guard: ShapeGuard, paths: Paths) -> int:
    """Return the first of a group's faces from `face` on that is unsafe against a shape, or else _STOP."""
    corners = guard.faces.corners
    start = frame_of(guard.spans, shape, START)
    end = frame_of(guard.spans, shape, END)
    skeleton = skeleton_of(guard.spans, shape)

    # The plane under the shared corner nearly always parts the whole group from the skeleton, all the way.
    shared = corners[guard.faces.group_starts[group], 0]
    outward = from_skeleton(seen_from(start, vector_at(paths.start, shared)), skeleton)
    normal = scale(quotient(1.0, math.sqrt(dot(outward, outward))), outward)
    level = dot(normal, farthest_along(normal, skeleton)) + _KEPT_SHARE * skeleton.radius
    start_normal = in_world(start, normal)
    end_normal = in_world(end, normal)
    start_level = level + dot(start_normal, start.position)
    end_level = level + dot(end_normal, end.position)

    for candidate in range(face, guard.faces.group_starts[group + 1]):
        ids = corners[candidate, 0], corners[candidate, 1], corners[candidate, 2], shared
        least_gap = math.inf
        for k in range(3):
            least_gap = min(least_gap, dot(start_normal, vector_at(paths.start, ids[k])) - start_level)
            least_gap = min(least_gap, dot(end_normal, vector_at(paths.end, ids[k])) - end_level)
        if least_gap < 0:
            starts = corners_seen_from(start, paths.start, ids)
            ends = corners_seen_from(end, paths.end, ids)
            is_hit, _ = first_hit(starts, ends, skeleton, _KEPT_SHARE)
            if is_hit:
                return candidate
    return _STOP


@kernel(cost=15)
def check_group(group: int, guard: ShapeGuard, paths: Paths, counts: DeviceArray) -> None:
    """Flag the interval as unsafe, and a face's corners as suspect, for each unsafe face of a group."""
    for shape in range(len(guard.spans) // SPAN_SIZE):
        face = i64(guard.faces.group_starts[group]) - 1
        while True:
            face = _next_unsafe_face(face + 1, group, shape, guard, paths)
            if face == _STOP:
                break
            set_flag(counts, slots.UNSAFE)
            for k in range(3):
                atomic_max(paths.is_suspect, guard.faces.corners[face, k], 1)


@inline
def _choose_carriers(group: int, turn: int, guard: ShapeGuard, paths: Paths, counts: DeviceArray) -> None:
    """Have the corners of a group's unsafe faces carried. If none of a face's can be, it is pinched."""
    for shape in range(len(guard.spans) // SPAN_SIZE):
        face = i64(guard.faces.group_starts[group]) - 1
        while True:
            face = _next_unsafe_face(face + 1, group, shape, guard, paths)
            if face == _STOP:
                break
            is_pinched = True
            for k in range(3):
                i = i64(guard.faces.corners[face, k])
                if paths.start[4 * i + MASS] < math.inf and paths.end[4 * i + IS_SUPPORTED] != CARRIED:
                    atomic_max(guard.carriers, i, shape + 1)
                    atomic_max(counts, slots.LAST_MERGE_TURN, turn)
                    is_pinched = False
            if is_pinched:
                set_flag(counts, slots.PINCHED)


@inline
def _carry_particle(i: int, guard: ShapeGuard, paths: Paths, counts: DeviceArray) -> None:
    """End a particle's path where its carrier takes it, and count that as the collider's doing."""
    if guard.carriers[i] == _NO_CARRIER:
        return
    shape = i64(guard.carriers[i]) - 1
    guard.carriers[i] = _NO_CARRIER
    start = load_row(paths.start, 4 * i)
    move = carried_move(start[:3], frame_of(guard.spans, shape, START), frame_of(guard.spans, shape, END))
    end = add(start[:3], move)
    change = subtract(end, vector_at(paths.end, i))
    store_row(paths.end, 4 * i, (*end, CARRIED))
    guard.held[i] = JUST_HELD
    set_flag(counts, slots.HAS_HELD)
    # Impulses are counted as if over one substep, and this change is made over the whole interval.
    factor = -start[MASS] * guard.impulse_scale / counts[slots.SUBSTEPS_DONE]
    add_fixed(
        guard.collider_impulses, 4 * ROWS_PER_COLLIDER * collider_of(guard.spans, shape), factor, change
    )


def _items_in_turn(turn: int, guard: ShapeGuard, paths: Paths, counts: DeviceArray) -> int:
    """Return how many groups or particles a turn of `carry` covers, or _STOP if no carrier was chosen."""
    if turn == 0:
        return 1
    if turn % 2:
        return len(guard.faces.longest_edges)
    return len(guard.carriers) if counts[slots.LAST_MERGE_TURN] == turn - 1 else _STOP


@looped(_items_in_turn)
def carry(i: int, turn: int, guard: ShapeGuard, paths: Paths, counts: DeviceArray) -> None:
    """Carry particles until no face is unsafe. That changes their other faces' paths, so it takes turns."""
    if turn == 0:
        counts[slots.LAST_MERGE_TURN] = 0
    elif turn % 2:
        _choose_carriers(i, turn, guard, paths, counts)
    else:
        _carry_particle(i, guard, paths, counts)
