"""Moves mesh colliders' vertices, which follow the particles in the contacts' arrays."""

import math
import zlib

import numpy as np

from ...arrays import to_device
from ...runtime.devices import assign
from ...runtime.intrinsics import load_row, store_row
from ...runtime.kernels import Launch, kernel
from ...runtime.kinds import Device, DeviceArray
from ..particles.rows import vector_at
from ..vectors import add, add_scaled, dot, scale, subtract
from .colliders import PlacedCollider
from .counts import LAGGING, MOVING_POINTS, OPEN, SUBSTEPS_AHEAD, interval_length, set_flag
from .paths import BEHIND, Paths
from .poses import POSITION, SHARE_DONE, SHARE_OF_SUBSTEP, Pose, collider_move_at, in_world_axes
from .shapes import Collider, geometry_of
from .surfaces import TriangleMesh
from .zones import PINCHED_SHARE


def posed_points(pose: Pose) -> np.ndarray:
    """Return a mesh collider's vertices in the world's axes."""
    return pose.points @ pose.rotation.T + pose.position


def posed_mesh(placed: PlacedCollider) -> TriangleMesh:
    """Return a mesh collider as it is posed."""
    return TriangleMesh(posed_points(placed.pose), geometry_of(placed.collider).triangles)


def checksum_of(collider: Collider) -> int:
    """Return a number that tells whether a saved state is of a collider with the same mesh."""
    geometry = geometry_of(collider)
    return zlib.crc32(geometry.points.tobytes() + geometry.triangles.tobytes())


@kernel(cost=8)
def _aim_vertex(
    i: int,
    first_point: int,
    keyframes: DeviceArray,
    largest_deformation: DeviceArray,
    pose: DeviceArray,
    paths: Paths,
    allowance: float,
    parting: DeviceArray,
    counts: DeviceArray,
) -> None:
    """Let a vertex's path end where the collider's pose and deformation put it when the interval ends.

    A vertex that was held back catches up at a bounded speed, or it would fling what had held it. The bound
    follows the collider's fastest part, so that a dent fills as quickly as the hand that made it can leave.
    A row of `keyframes` is a vertex in the collider's own axes, before the step and after it.
    """
    vertex = i - first_point
    before = keyframes[vertex, 0], keyframes[vertex, 1], keyframes[vertex, 2]
    after = keyframes[vertex, 3], keyframes[vertex, 4], keyframes[vertex, 5]
    deformation = subtract(after, before)
    offset = in_world_axes(pose, add_scaled(after, pose[SHARE_DONE] - 1.0, deformation))
    rigid_move = collider_move_at(pose, offset)
    move_in_substep = add_scaled(rigid_move, pose[SHARE_OF_SUBSTEP], in_world_axes(pose, deformation))
    end = add_scaled(add(offset, load_row(pose, POSITION)[:3]), counts[SUBSTEPS_AHEAD], move_in_substep)

    substeps = interval_length(counts)
    planned_move = scale(substeps, move_in_substep)
    lag = subtract(subtract(end, vector_at(paths.start, i)), planned_move)
    largest_move = substeps * pose[SHARE_OF_SUBSTEP] * largest_deformation[0]
    own_move = math.sqrt(dot(planned_move, planned_move))
    most_catching_up = max(own_move, largest_move) + max(allowance, substeps * parting[0])
    share_of_lag_left = 1 - most_catching_up / math.sqrt(dot(lag, lag))
    if share_of_lag_left > 0:
        end = add_scaled(end, -share_of_lag_left, lag)
        set_flag(counts, LAGGING)
    mark = BEHIND if dot(lag, lag) > (PINCHED_SHARE * allowance) ** 2 else 0.0
    store_row(paths.end, 4 * i, (*end, mark))


class MeshBody:
    """A mesh collider as a surface, whose vertices are the points from `first_point` up to `end_point`."""

    def __init__(self, placed: PlacedCollider, first_point: int, device: Device) -> None:
        self.placed = placed
        self.num_points = len(placed.pose.points)
        self.first_point = first_point
        self.end_point = first_point + self.num_points
        self.checksum = checksum_of(placed.collider)
        self._uploaded_before = placed.pose.points
        self._uploaded_after = placed.pose.points
        self._keyframes = to_device(np.hstack([self._uploaded_before, self._uploaded_after]), device)
        self._largest_deformation = to_device(np.zeros(1), device)

    @property
    def rows(self) -> slice:
        """Its vertices' rows in an array that has one for each point."""
        return slice(self.first_point, self.end_point)

    def upload_points(self) -> None:
        """Give the device the vertices before and after the next step, unless it has them."""
        before = self.placed.pose.points
        after = self.placed.goal.points
        if before is not self._uploaded_before or after is not self._uploaded_after:
            self._uploaded_before = before
            self._uploaded_after = after
            assign(self._keyframes, np.hstack([before, after]))
            assign(self._largest_deformation, np.linalg.norm(after - before, axis=1).max(keepdims=True))

    def aim_vertices(
        self, paths: Paths, allowance: float, parting: DeviceArray, counts: DeviceArray
    ) -> Launch:
        """Return the launch that sets the ends of its vertices' paths for an interval."""
        motion = self._keyframes, self._largest_deformation, self.placed.arrays.pose
        args = self.first_point, *motion, paths, allowance, parting, counts
        return _aim_vertex.over(self.first_point, self.end_point, *args).up_to(counts, OPEN, MOVING_POINTS)
