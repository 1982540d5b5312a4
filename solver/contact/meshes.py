"""Moves mesh colliders' vertices, which follow the particles in the contacts' arrays."""

import math
import zlib

import numpy as np

from ...arrays import to_device
from ...runtime.devices import assign
from ...runtime.intrinsics import load_row, store_row
from ...runtime.kernels import Launch, kernel
from ...runtime.kinds import Array, Device
from ..vectors import add, add_scaled, dot, subtract
from .broad import Paths
from .colliders import Placed
from .counts import LAGGING, OPEN, POINTS, flag
from .poses import DONE, POSITION, SHARE, Pose, carried, in_world_axes
from .shapes import MeshCollider


def posed(pose: Pose) -> np.ndarray:
    position, rotation, points = pose
    return points @ rotation.T + position


def checksum_of(shape: MeshCollider) -> int:
    return zlib.crc32(shape._points.tobytes() + shape._triangles.tobytes())


@kernel(cost=8)
def _pose(
    i: int, first: int, ends: Array, pose: Array, paths: Paths, allowance: float, counts: Array
) -> None:
    """A vertex that was held back catches up at a bounded speed, or it would fling what had held it."""
    row = i - first
    before, after = (ends[row, 0], ends[row, 1], ends[row, 2]), (ends[row, 3], ends[row, 4], ends[row, 5])
    offset = in_world_axes(pose, add_scaled(after, pose[DONE] - 1.0, subtract(after, before)))
    end, start = add(offset, load_row(pose, POSITION)[:3]), load_row(paths.start, 4 * i)[:3]
    due = add_scaled(carried(pose, offset), pose[SHARE], in_world_axes(pose, subtract(after, before)))
    lag = subtract(subtract(end, start), due)
    left = 1 - (math.sqrt(dot(due, due)) + allowance) / math.sqrt(dot(lag, lag))
    if left > 0:
        end = add_scaled(end, -left, lag)
        flag(counts, LAGGING)
    store_row(paths.end, 4 * i, (*end, 0.0))


class Body:
    """A mesh collider, whose vertices are the points from `first` up to `last`."""

    def __init__(self, placed: Placed, first: int, device: Device) -> None:
        self.placed, self.first, self.last = placed, first, first + len(placed.pose.points)
        self.checksum = checksum_of(placed.shape)
        self._uploaded = placed.pose.points, placed.pose.points
        self._ends = to_device(np.hstack(self._uploaded), device)

    def upload(self) -> bool:
        """Its points before and after the step. Returns whether it moves, or has only just stopped."""
        placed = self.placed
        if placed.pose.points is not self._uploaded[0] or placed.goal.points is not self._uploaded[1]:
            self._uploaded = placed.pose.points, placed.goal.points
            assign(self._ends, np.hstack(self._uploaded))
        return placed.is_moving or placed.goal is not placed.pose

    def posing(self, paths: Paths, allowance: float, counts: Array) -> Launch:
        args = self.first, self._ends, self.placed.tables.pose, paths, allowance, counts
        return _pose.over(self.first, self.last, *args).up_to(counts, OPEN, POINTS)
