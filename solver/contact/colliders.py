"""Keeps particles out of colliders, which move evenly from one pose to the next over a step."""

import functools
from typing import Any, NamedTuple

import numpy as np

from ...arrays import to_device, to_host
from ...arrays.arguments import checked_vector
from ...arrays.rows import frozen
from ...meshes.mesh import checked_points
from ...runtime.compiling import Function, inline, named, source_hash
from ...runtime.devices import assign, host_view
from ...runtime.intrinsics import load_row, store_row
from ...runtime.kernels import Kernel, Launch, fill
from ...runtime.kinds import Array
from ..particles import Particles, narrowed
from ..state import FARTHEST, STEP, State, nudge, point_from
from ..vectors import ONE, ZERO, Vector, add, add_scaled, dot, scale, subtract
from .coulomb import ANY_DEPTH, correction, displace, motion_of
from .shapes import Collider, MeshCollider, checked_rotation

# A pose is rows of four: the collider's axes and its position; then how far it moved in the substep,
# as a matrix on offsets from that position, and a shift. Both are exactly zero at rest, so nothing creeps.
_AXES, POSITION, _TURN, _SHIFT, POSE = 0, 12, 16, 28, 32
# The rows of the position and the shift end with the share of the step that is done, and the substep's own.
DONE, SHARE = POSITION + 3, _SHIFT + 3
FRICTION, THICKNESS, SLACK, LEAST_EDGE = range(4, 8)
SAME_FACE = np.float32(0.7)


class Tables(NamedTuple):
    """A collider's size, friction and thickness; its pose in each substep; each particle's correction.

    `totals` adds the corrections up over a step.
    """

    numbers: Array
    poses: Array
    corrections: Array
    totals: Array


@inline
def _times(poses: Array, first: int, vector: Vector) -> Vector:
    x, y, z = load_row(poses, first), load_row(poses, first + 4), load_row(poses, first + 8)
    return dot(x[:3], vector), dot(y[:3], vector), dot(z[:3], vector)


@inline
def offset_in(poses: Array, pose: int, i: int, positions: Array, moves: Array) -> Vector:
    """From the collider's position to particle i."""
    return point_from(load_row(poses, pose + POSITION)[:3], 4 * i, positions, moves)


@inline
def in_own_axes(poses: Array, pose: int, vector: Vector) -> Vector:
    return _times(poses, pose + _AXES, vector)


@inline
def in_world_axes(poses: Array, pose: int, vector: Vector) -> Vector:
    two = add_scaled(scale(vector[0], load_row(poses, pose)[:3]), vector[1], load_row(poses, pose + 4)[:3])
    return add_scaled(two, vector[2], load_row(poses, pose + 8)[:3])


@inline
def carried(poses: Array, pose: int, offset: Vector) -> Vector:
    """How far the collider's own point at `offset` came in the substep."""
    return add(_times(poses, pose + _TURN, offset), load_row(poses, pose + _SHIFT)[:3])


@functools.cache
def _kernel(shape: Function) -> Kernel:
    built_in = shape.__closure__ is None

    @inline
    @named(f"collide{shape.__name__}_{source_hash(shape)}")
    def collide(i: int, state: State, tables: Tables, pose: int, first: bool, only: Array) -> None:
        if (len(only) and not only[i]) or not state.positions[4 * i + 3]:
            return
        numbers, poses, corrections, totals = tables
        offset = offset_in(poses, pose, i, state.positions, state.moves)
        distance, outward = shape(in_own_axes(poses, pose, offset), load_row(numbers, 0))
        before, gap = load_row(corrections, 4 * i)[:3], distance - numbers[THICKNESS]
        was_touching = dot(before, before) > ZERO
        if gap < ZERO or was_touching:
            if first or not was_touching:
                before = ZERO * gap, ZERO * gap, ZERO * gap
            motion = subtract(motion_of(4 * i, state), carried(poses, pose, offset))
            if gap < ZERO:
                # Near an edge the nearest way out may be through the side. It must leave as it came in.
                earlier, entry = shape(
                    in_own_axes(poses, pose, subtract(offset, motion)), load_row(numbers, 0)
                )
                if dot(entry, outward) < SAME_FACE * dot(entry, entry):
                    outward, gap = (
                        entry,
                        earlier - numbers[THICKNESS] + dot(entry, in_own_axes(poses, pose, motion)),
                    )
            normal = in_world_axes(poses, pose, outward)
            after = correction(
                gap, normal, motion, before, numbers[FRICTION], state.settings[STEP], ANY_DEPTH
            )
            displace(4 * i, ONE, subtract(after, before), state)
            nudge(totals, 4 * i, ONE, subtract(after, before))
            store_row(corrections, 4 * i, (*after, gap))

    return Kernel(collide, 4 if built_in else 20, cached=built_in)


class Placed:
    """A collider in one simulation. A pose is a position, a rotation, and a mesh's points or None."""

    def __init__(self, shape: Collider, tables: Tables) -> None:
        self.shape: Any = shape
        self.distance: Any = shape._shape
        self.tables = tables
        self.numbers = self.uploaded = self.first_numbers = shape._numbers
        self.pose = self.goal = self.given_pose = _pose_of(shape)
        self.is_moving = False


def _pose_of(shape: Collider) -> Any:
    return shape._position, shape._rotation, shape._points if isinstance(shape, MeshCollider) else None


class Colliders:
    """`placed` has them all, and `analytic` and `meshes` those of each sort."""

    def __init__(self, colliders: Any, particles: Particles, substeps: int) -> None:
        self.shapes = (colliders,) if isinstance(colliders, Collider) else tuple(colliders)
        if not all(isinstance(shape, Collider) for shape in self.shapes):
            raise TypeError(
                "colliders must be a list of Plane, Sphere, Capsule, Box, SignedDistance or MeshCollider"
            )
        self._particles, self._substeps, self._origin = particles, substeps, to_host(particles.origin)
        self.placed = [Placed(shape, self._tables_of(shape)) for shape in self.shapes]
        self.analytic = [placed for placed in self.placed if placed.distance]
        self.meshes = [placed for placed in self.placed if not placed.distance]

    def _tables_of(self, shape: Collider) -> Tables:
        pose, particles = _pose_of(shape), self._particles
        rows = (np.zeros(particles.state.size, particles.dtype) for _ in range(2))
        tables = self._numbers_of(shape._numbers), self._path(pose, pose, 0, 1), *rows
        return Tables(*(to_device(table, particles.device) for table in tables))

    def _numbers_of(self, numbers: np.ndarray) -> np.ndarray:
        return narrowed(numbers, self._particles.dtype, "a collider's size")

    def _find(self, collider: Any) -> Placed | None:
        """The collider itself, or else the copy of it that a copied simulation has."""
        alike = [
            placed for placed in self.placed if placed.shape._identity == getattr(collider, "_identity", 0)
        ]
        return min(alike, key=lambda placed: placed.shape is not collider, default=None)

    def placed_as(self, collider: Any) -> Placed:
        if (placed := self._find(collider)) is None:
            raise ValueError("the collider must be one of those that the solver was made with")
        return placed

    def saved(self) -> list[Any]:
        self.notice_assignments()
        rows = self._particles.saved_rows
        return [
            (p.shape, p.pose, p.goal, rows(p.tables.corrections), rows(p.tables.totals)) for p in self.placed
        ]

    def restore(self, saved: list[Any]) -> None:
        for shape, pose, goal, corrections, totals in saved:
            if placed := self._find(shape):
                placed.pose, placed.goal, placed.is_moving = pose, goal, True
                self._particles.restore_rows(placed.tables.corrections, corrections)
                self._particles.restore_rows(placed.tables.totals, totals)

    def orders(self) -> list[Any]:
        """All that the host has been told of the next step."""
        return [(placed.pose, placed.goal, placed.numbers) for placed in self.placed]

    def follow(self, orders: list[Any]) -> None:
        for placed, order in zip(self.placed, orders, strict=True):
            (placed.pose, placed.goal, placed.numbers), placed.is_moving = order, True

    def _path(self, start: Any, end: Any, first: float, last: float) -> np.ndarray:
        """The pose at the end of each substep, from one share of the way to another."""
        shares = np.linspace(first, last, self._substeps + 1)[:, None]
        rotations, table = np.tile(start[1], (len(shares), 1, 1)), np.zeros((self._substeps, POSE // 4, 4))
        if not np.array_equal(start[1], end[1]):
            from scipy.spatial.transform import Rotation

            turn = Rotation.from_matrix(end[1] @ start[1].T).as_rotvec()
            rotations = Rotation.from_rotvec(shares * turn).as_matrix() @ start[1]
            table[:, _TURN // 4 : _SHIFT // 4, :3] = np.eye(3) - rotations[0] @ rotations[1].T
        table[:, :3, :3] = rotations[1:].transpose(0, 2, 1)
        table[:, POSITION // 4, :3] = start[0] + shares[1:] * (end[0] - start[0]) - self._origin
        table[:, _SHIFT // 4, :3] = (end[0] - start[0]) * (last - first) / self._substeps
        table[:, DONE // 4, 3], table[:, SHARE // 4, 3] = shares[1:, 0], (last - first) / self._substeps
        return narrowed(table.reshape(-1), self._particles.dtype, "a collider's position")

    def move(self, collider: Collider, position: Any, rotation: Any, points: Any) -> None:
        placed = self.placed_as(collider)
        self.notice_assignments()
        if points is not None:
            if placed.distance:
                raise TypeError(f"only a MeshCollider has points to move, not a {type(collider).__name__}")
            points, wanted = host_view(points, "points"), placed.goal[2].shape
            if points.shape != wanted:
                raise ValueError(f"points must have the collider's shape, {wanted}, not {points.shape}")
            if np.abs(points := frozen(checked_points(points).copy())).max() >= FARTHEST:
                raise ValueError("points are out of range; use SI units")
        placed.goal = (
            placed.goal[0] if position is None else checked_vector(position, "position"),
            placed.goal[1] if rotation is None else checked_rotation(rotation),
            placed.goal[2] if points is None else points,
        )

    def notice_assignments(self) -> None:
        for placed in self.placed:
            if (shape := placed.shape)._numbers is not placed.numbers:
                self._numbers_of(shape._numbers)
                parts = zip(placed.goal, placed.given_pose, new := _pose_of(shape), strict=True)
                goal = tuple(goal if np.array_equal(was, now) else now for goal, was, now in parts)
                if not placed.distance and not np.array_equal(placed.given_pose[2], new[2]):
                    placed.pose = goal  # Another mesh can't be reached by moving.
                placed.goal, placed.given_pose, placed.numbers = goal, new, shape._numbers

    def need_rebuilding(self) -> bool:
        """For another function, for any change to a mesh, or for a shape so small that more faces count."""
        return any(
            placed.distance is not placed.shape._shape
            or placed.shape._numbers[LEAST_EDGE] < 0.7 * placed.first_numbers[LEAST_EDGE]
            or (not placed.distance and placed.shape._numbers is not placed.first_numbers)
            for placed in self.placed
        )

    def place(self, first: float = 0, last: float = 1) -> None:
        """Set the substeps' poses for this part of the step."""
        for placed in self.placed:
            if placed.uploaded is not placed.numbers:
                assign(placed.tables.numbers, self._numbers_of(placed.numbers))
                placed.uploaded = placed.numbers
            if placed.is_moving or placed.goal is not placed.pose:
                assign(placed.tables.poses, self._path(placed.pose, placed.goal, first, last))

    def end_step(self) -> None:
        for placed in self.placed:
            placed.pose, placed.is_moving = placed.goal, placed.goal is not placed.pose

    def clearing(self) -> list[Launch]:
        zero = self._particles.dtype.type(0)
        return [fill.over(0, p.tables.totals.size, p.tables.totals, zero) for p in self.analytic]

    def launches(self, substep: int, first: bool, only: Array) -> list[Launch]:
        """Unless `only` is empty, they leave out the particles for which it has zero."""
        count, state = self._particles.num_free, self._particles.arrays
        return [
            _kernel(p.distance).over(0, count, state, p.tables, substep * POSE, first, only)
            for p in self.analytic
        ]
