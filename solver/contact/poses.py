"""A collider's pose in the present substep, and its even motion from one substep to the next."""

from typing import Any, NamedTuple

import numpy as np

from ...runtime.compiling import inline
from ...runtime.intrinsics import load_row
from ...runtime.kernels import kernel
from ...runtime.kinds import DeviceArray
from ..particles.counter import LEFT
from ..particles.rows import point_from
from ..vectors import Vector, add, add_scaled, dot, scale, subtract

# A pose is rows of four, at these offsets. The collider's motion in the substep is stored as a turn and a
# shift that are exactly zero at rest, so that nothing creeps.
_AXES = 0  # Three rows.
POSITION = 12
SHARE_DONE = 15  # The share of the step that is done at the substep's end.
_TURN = 16  # Three rows: the matrix that takes an offset from the position to how far the turn moved it.
_SHIFT = 28
SHARE_OF_SUBSTEP = 31  # The substep's share of the step.
POSE_SIZE = 32

# A course is what the later substeps' poses follow from, in float64. It starts with the present axes too.
_END = 12  # The position and the share done, after the last substep.
_ROTATION = 16  # Three rows: one substep's rotation.
_STRIDE = 28  # One substep's shift and share.
COURSE_SIZE = 32


class Pose(NamedTuple):
    """Where a collider is, on the host. `points` are a mesh's vertices in its own axes, or None."""

    position: np.ndarray
    rotation: np.ndarray
    points: Any


@inline
def _matrix_times(rows: DeviceArray, first: int, vector: Vector) -> Vector:
    """Return the product of a vector with the matrix whose three rows start at `first`."""
    x, y, z = load_row(rows, first), load_row(rows, first + 4), load_row(rows, first + 8)
    return dot(x[:3], vector), dot(y[:3], vector), dot(z[:3], vector)


@inline
def _transpose_times(rows: DeviceArray, first: int, vector: Vector) -> Vector:
    """Return the product of a vector with the transpose of that matrix."""
    x, y, z = load_row(rows, first), load_row(rows, first + 4), load_row(rows, first + 8)
    return add_scaled(add_scaled(scale(vector[0], x[:3]), vector[1], y[:3]), vector[2], z[:3])


@inline
def offset_in(pose: DeviceArray, i: int, positions: DeviceArray, moves: DeviceArray) -> Vector:
    """Return the vector from the collider's position to particle i."""
    return point_from(load_row(pose, POSITION)[:3], 4 * i, positions, moves)


@inline
def in_own_axes(pose: DeviceArray, vector: Vector) -> Vector:
    """Turn a vector from the world's axes into the collider's."""
    return _matrix_times(pose, _AXES, vector)


@inline
def in_world_axes(pose: DeviceArray, vector: Vector) -> Vector:
    """Turn a vector from the collider's axes into the world's."""
    return _transpose_times(pose, _AXES, vector)


@inline
def collider_move_at(pose: DeviceArray, offset: Vector) -> Vector:
    """Return how far the collider's own point at `offset` came in the substep."""
    return add(_matrix_times(pose, _TURN, offset), load_row(pose, _SHIFT)[:3])


@inline
def relative_motion(pose: DeviceArray, offset: Vector, motion: Vector) -> Vector:
    """Return the substep's motion, as the collider sees it, of a point that came to `offset` by `motion`.

    It leads from where the point would be if the collider had carried it. That is exact for any turn, so the
    path starts on the right side of a thin collider.
    """
    without_shift = subtract(motion, load_row(pose, _SHIFT)[:3])
    return add(without_shift, _transpose_times(pose, _TURN, subtract(offset, without_shift)))


@inline
def axis_after(k: int, substeps: int, pose: DeviceArray) -> Vector:
    """Return the collider's axis k in float64, so many substeps later. A negative number is earlier."""
    axis = add(load_row(pose, _AXES + 4 * k)[:3], (0.0, 0.0, 0.0))
    for _ in range(abs(substeps)):
        turn = _transpose_times(pose, _TURN, axis) if substeps > 0 else _matrix_times(pose, _TURN, axis)
        axis = subtract(axis, turn)
    return axis


@inline
def position_after(substeps: int, pose: DeviceArray) -> Vector:
    """Return the collider's position, likewise."""
    return add_scaled(load_row(pose, POSITION)[:3], 1.0 * substeps, load_row(pose, _SHIFT)[:3])


def planned_motion(
    start: Pose, goal: Pose, shares: tuple[float, float], substeps: int, origin: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the pose at the end of the first substep, and the course of the others.

    The substeps cover the way from `start` to `goal` between two `shares` of it.
    """
    first, last = shares
    share = (last - first) / substeps
    travel = goal.position - start.position
    axes = start.rotation
    rotation = np.eye(3)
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

    pose = course.copy()  # The two are laid out alike, and only the position and the turn differ.
    pose[POSITION // 4] -= (substeps - 1) * course[_STRIDE // 4]
    pose[_TURN // 4 : _SHIFT // 4, :3] = np.eye(3) - rotation.T
    return pose.ravel(), course.ravel()


@kernel(cost=20)
def move_on(collider: int, poses: DeviceArray, courses: DeviceArray, counter: DeviceArray) -> None:
    """Take a collider from the last substep's pose to this one's."""
    pose = POSE_SIZE * collider
    course = COURSE_SIZE * collider
    for axis in range(0, 3 * 4, 4):
        turned = _matrix_times(courses, course + _ROTATION, load_row(courses, course + axis)[:3])
        for k in range(3):
            courses[course + axis + k] = turned[k]
            poses[pose + _AXES + axis + k] = turned[k]
    # Counting back from the end makes the last substep arrive exactly.
    still_to_come = counter[LEFT] - 1
    for k in range(4):
        poses[pose + POSITION + k] = (
            courses[course + _END + k] - still_to_come * courses[course + _STRIDE + k]
        )
