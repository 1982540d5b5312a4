"""A collider's pose in the present substep, and its even motion from one substep to the next."""

from typing import Any, NamedTuple

import numpy as np

from ...runtime.compiling import inline
from ...runtime.intrinsics import load_row
from ...runtime.kernels import kernel
from ...runtime.kinds import Array
from ..particles.counter import LEFT
from ..particles.rows import point_from
from ..vectors import Vector, add, add_scaled, dot, scale

# A pose is rows of four: the collider's axes and its position; then how far it moved in the substep,
# as a matrix on offsets from that position, and a shift. Both are exactly zero at rest, so nothing creeps.
_AXES, POSITION, _TURN, _SHIFT, POSE_SIZE = 0, 12, 16, 28, 32
# The rows of the position and the shift end with the share of the step that is done, and the substep's own.
DONE, SHARE = POSITION + 3, _SHIFT + 3

# A course is what the later substeps' poses follow from, in float64. It starts with the present axes. Then
# come the position and the share done at the end, and one substep's rotation, shift and share.
_END, _ROTATION, _STRIDE, COURSE_SIZE = 12, 16, 28, 32


class Pose(NamedTuple):
    """Where a collider is, on the host. `points` are a mesh's vertices in its own axes, or None."""

    position: np.ndarray
    rotation: np.ndarray
    points: Any


@inline
def _times(rows: Array, first: int, vector: Vector) -> Vector:
    x, y, z = load_row(rows, first), load_row(rows, first + 4), load_row(rows, first + 8)
    return dot(x[:3], vector), dot(y[:3], vector), dot(z[:3], vector)


@inline
def offset_in(pose: Array, i: int, positions: Array, moves: Array) -> Vector:
    """Return the vector from the collider's position to particle i."""
    return point_from(load_row(pose, POSITION)[:3], 4 * i, positions, moves)


@inline
def in_own_axes(pose: Array, vector: Vector) -> Vector:
    return _times(pose, _AXES, vector)


@inline
def in_world_axes(pose: Array, vector: Vector) -> Vector:
    x, y, z = load_row(pose, _AXES), load_row(pose, _AXES + 4), load_row(pose, _AXES + 8)
    return add_scaled(add_scaled(scale(vector[0], x[:3]), vector[1], y[:3]), vector[2], z[:3])


@inline
def carried(pose: Array, offset: Vector) -> Vector:
    """Return how far the collider's own point at `offset` came in the substep."""
    return add(_times(pose, _TURN, offset), load_row(pose, _SHIFT)[:3])


def planned_motion(
    start: Pose, goal: Pose, shares: tuple[float, float], substeps: int, origin: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the pose at the end of the first substep, and the course of the others.

    The substeps cover the way from `start` to `goal` between two `shares` of it.
    """
    first, last = shares
    share = (last - first) / substeps
    travel = goal.position - start.position
    axes, rotation = start.rotation, np.eye(3)
    if not np.array_equal(start.rotation, goal.rotation):
        from scipy.spatial.transform import Rotation

        whole_turn = Rotation.from_matrix(goal.rotation @ start.rotation.T).as_rotvec()
        rotation = Rotation.from_rotvec(share * whole_turn).as_matrix()
        axes = Rotation.from_rotvec((first + share) * whole_turn).as_matrix() @ start.rotation

    course = np.zeros((COURSE_SIZE // 4, 4))
    course[:3, :3] = axes.T
    course[_END // 4] = *(start.position + last * travel - origin), last
    course[_ROTATION // 4 : _STRIDE // 4, :3] = rotation
    course[_STRIDE // 4] = *(share * travel), share

    pose = course.copy()
    pose[POSITION // 4] -= (substeps - 1) * course[_STRIDE // 4]
    pose[_TURN // 4 : _SHIFT // 4, :3] = np.eye(3) - rotation.T
    return pose.ravel(), course.ravel()


@kernel(cost=20)
def move_on(collider: int, poses: Array, courses: Array, counter: Array) -> None:
    """Take a collider from the last substep's pose to this one's."""
    pose, course = POSE_SIZE * collider, COURSE_SIZE * collider
    for axis in range(0, 12, 4):
        turned = _times(courses, course + _ROTATION, load_row(courses, course + axis)[:3])
        for k in range(3):
            courses[course + axis + k] = turned[k]
            poses[pose + _AXES + axis + k] = turned[k]
    # Counting back from the end makes the last substep arrive exactly.
    still_to_come = counter[LEFT] - 1
    for k in range(4):
        poses[pose + POSITION + k] = (
            courses[course + _END + k] - still_to_come * courses[course + _STRIDE + k]
        )
