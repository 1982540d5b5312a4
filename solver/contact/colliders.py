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
from ..particles.particles import Particles, narrowed
from ..particles.rows import FARTHEST, STEP, ParticleRows, nudge
from ..state import Role, State, Values
from ..vectors import ONE, ZERO, dot, subtract
from .copies import index_of
from .coulomb import ANY_DEPTH, correction, displace, motion_of
from .poses import (
    COURSE_SIZE,
    POSE_SIZE,
    Pose,
    carried,
    in_own_axes,
    in_world_axes,
    move_on,
    offset_in,
    planned_motion,
)
from .shapes import Collider, MeshCollider, checked_rotation

FRICTION, THICKNESS, SLACK, LEAST_EDGE = range(4, 8)
SAME_FACE = np.float32(0.7)


class Tables(NamedTuple):
    """A collider's size, friction and thickness; its pose in this substep; each particle's correction.

    `totals` adds the corrections up over a step.
    """

    numbers: Array
    pose: Array
    corrections: Array
    totals: Array


@functools.cache
def _kernel(shape: Function) -> Kernel:
    built_in = shape.__closure__ is None

    @inline
    @named(f"collide{shape.__name__}_{source_hash(shape)}")
    def collide(i: int, state: ParticleRows, tables: Tables, first: bool, only: Array) -> None:
        if (len(only) and not only[i]) or not state.positions[4 * i + 3]:
            return
        numbers, pose, corrections, totals = tables
        offset = offset_in(pose, i, state.positions, state.remainders)
        distance, outward = shape(in_own_axes(pose, offset), load_row(numbers, 0))
        before, gap = load_row(corrections, 4 * i)[:3], distance - numbers[THICKNESS]
        was_touching = dot(before, before) > ZERO
        if gap < ZERO or was_touching:
            if first or not was_touching:
                before = ZERO * gap, ZERO * gap, ZERO * gap
            motion = subtract(motion_of(4 * i, state), carried(pose, offset))
            if gap < ZERO:
                # Near an edge the nearest way out may be through the side. It must leave as it came in.
                earlier, entry = shape(in_own_axes(pose, subtract(offset, motion)), load_row(numbers, 0))
                if dot(entry, outward) < SAME_FACE * dot(entry, entry):
                    outward, gap = (
                        entry,
                        earlier - numbers[THICKNESS] + dot(entry, in_own_axes(pose, motion)),
                    )
            normal = in_world_axes(pose, outward)
            after = correction(
                gap, normal, motion, before, numbers[FRICTION], state.settings[STEP], ANY_DEPTH
            )
            displace(4 * i, ONE, subtract(after, before), state)
            nudge(totals, 4 * i, ONE, subtract(after, before))
            store_row(corrections, 4 * i, (*after, gap))

    return Kernel(collide, 4 if built_in else 20, cached=built_in)


class ColliderInputs(NamedTuple):
    """All that the host has been told of one collider for the next step."""

    pose: Pose
    goal: Pose
    numbers: np.ndarray


class Placed:
    """A collider in one simulation."""

    def __init__(self, shape: Collider, tables: Tables) -> None:
        self.shape: Any = shape
        self.distance: Any = shape._shape
        self.tables = tables
        self.numbers = self.uploaded = self.first_numbers = shape._numbers
        self.pose = self.goal = self.given_pose = _pose_of(shape)
        self.is_moving = False


def _pose_of(shape: Collider) -> Pose:
    return Pose(shape._position, shape._rotation, shape._points if isinstance(shape, MeshCollider) else None)


def _declare_poses(state: State, component: str, placed: Placed) -> None:
    """Declare where a collider is, and where the next step is to take it."""
    state.declare(f"{component}.position", Role.INPUT, lambda: placed.pose.position)
    state.declare(f"{component}.rotation", Role.INPUT, lambda: placed.pose.rotation)
    state.declare(f"{component}.has_goal", Role.INPUT, lambda: placed.goal is not placed.pose)
    state.declare(f"{component}.goal_position", Role.INPUT, lambda: placed.goal.position)
    state.declare(f"{component}.goal_rotation", Role.INPUT, lambda: placed.goal.rotation)
    if placed.pose.points is not None:
        state.declare(f"{component}.points", Role.INPUT, lambda: placed.pose.points)
        state.declare(f"{component}.goal_points", Role.INPUT, lambda: placed.goal.points)

    def load(values: Values) -> None:
        def pose_named(prefix: str) -> Pose:
            points = None if placed.pose.points is None else values[f"{prefix}points"]
            return Pose(values[f"{prefix}position"], values[f"{prefix}rotation"], points)

        placed.pose = pose_named(f"{component}.")
        placed.goal = pose_named(f"{component}.goal_") if values[f"{component}.has_goal"] else placed.pose
        placed.is_moving = True  # So that the pose is uploaded.

    state.declare_loader(component, load)


class Colliders:
    """`placed` has them all, and `analytic` and `meshes` those of each sort."""

    def __init__(self, colliders: tuple[Collider, ...], particles: Particles, substeps: int) -> None:
        self.shapes = colliders
        self._particles, self._substeps, self._origin = particles, substeps, to_host(particles.origin)
        # All colliders' poses are one array, so that one launch moves them all.
        count = len(self.shapes)
        self._poses = to_device(np.zeros(POSE_SIZE * count, particles.dtype), particles.device)
        self._courses = to_device(np.zeros(COURSE_SIZE * count), particles.device)
        self.placed = [Placed(shape, self._tables_of(shape, n)) for n, shape in enumerate(self.shapes)]
        self._upload_motion((0, 1))
        self.analytic = [placed for placed in self.placed if placed.distance]
        self.meshes = [placed for placed in self.placed if not placed.distance]

    def _tables_of(self, shape: Collider, number: int) -> Tables:
        particles, device = self._particles, self._particles.device
        return Tables(
            numbers=to_device(self._numbers_of(shape._numbers), device),
            pose=self._poses[POSE_SIZE * number : POSE_SIZE * (number + 1)],
            corrections=to_device(np.zeros(particles.position_rows.size, particles.dtype), device),
            totals=to_device(np.zeros(particles.position_rows.size, particles.dtype), device),
        )

    def _numbers_of(self, numbers: np.ndarray) -> np.ndarray:
        return narrowed(numbers, self._particles.dtype, "a collider's size")

    def placed_as(self, collider: Any) -> Placed:
        index = index_of(collider, self.shapes) if isinstance(collider, Collider) else None
        if index is None:
            raise ValueError("the collider must be one of those in the simulation's `colliders`")
        return self.placed[index]

    def declare(self, state: State) -> None:
        """Declare each collider's variables, as the component "colliders.N" for its place in the list."""
        for number, placed in enumerate(self.placed):
            component = f"colliders.{number}"
            _declare_poses(state, component, placed)
            tables = placed.tables
            self._particles.declare_rows(
                state, f"{component}.corrections", Role.PHYSICAL, tables.corrections, 4
            )
            self._particles.declare_rows(state, f"{component}.total_corrections", Role.REPORT, tables.totals)

    def inputs(self) -> list[ColliderInputs]:
        """Return all that the host has been told of the next step."""
        return [ColliderInputs(placed.pose, placed.goal, placed.numbers) for placed in self.placed]

    def set_inputs(self, inputs: list[ColliderInputs]) -> None:
        """Go back to what `inputs` returned, so that a step can be taken again."""
        for placed, given in zip(self.placed, inputs, strict=True):
            placed.pose = given.pose
            placed.goal = given.goal
            placed.numbers = given.numbers
            placed.is_moving = True

    def _upload_motion(self, shares: tuple[float, float]) -> None:
        """Put every collider where the first substep ends, on its way between two shares of the step."""
        if not self.placed:
            return
        motions = [planned_motion(p.pose, p.goal, shares, self._substeps, self._origin) for p in self.placed]
        poses, courses = map(np.concatenate, zip(*motions, strict=True))
        assign(self._poses, narrowed(poses, self._particles.dtype, "a collider's position"))
        if self._substeps > 1:
            narrowed(courses, self._particles.dtype, "a collider's position")
            assign(self._courses, courses)

    def move(self, collider: Collider, position: Any, rotation: Any, points: Any) -> None:
        placed = self.placed_as(collider)
        self.notice_assignments()
        if points is not None:
            if placed.distance:
                raise TypeError(f"only a MeshCollider has points to move, not a {type(collider).__name__}")
            points, wanted = host_view(points, "points"), placed.goal.points.shape
            if points.shape != wanted:
                raise ValueError(f"points must have the collider's shape, {wanted}, not {points.shape}")
            if np.abs(points := frozen(checked_points(points).copy())).max() >= FARTHEST:
                raise ValueError("points are out of range; use SI units")
        placed.goal = Pose(
            placed.goal.position if position is None else checked_vector(position, "position"),
            placed.goal.rotation if rotation is None else checked_rotation(rotation),
            placed.goal.points if points is None else points,
        )

    def notice_assignments(self) -> None:
        for placed in self.placed:
            if (shape := placed.shape)._numbers is not placed.numbers:
                self._numbers_of(shape._numbers)
                parts = zip(placed.goal, placed.given_pose, new := _pose_of(shape), strict=True)
                goal = Pose._make(goal if np.array_equal(was, now) else now for goal, was, now in parts)
                if not placed.distance and not np.array_equal(placed.given_pose.points, new.points):
                    placed.pose = goal  # Another mesh can't be reached by moving.
                placed.goal, placed.given_pose, placed.numbers = goal, new, shape._numbers

    def need_rebuilding(self) -> bool:
        """For another function, for any change to a mesh, or for a shape so small that more faces count."""
        return bool(self.placed) and any(
            placed.distance is not placed.shape._shape
            or placed.shape._numbers[LEAST_EDGE] < 0.7 * placed.first_numbers[LEAST_EDGE]
            or (not placed.distance and placed.shape._numbers is not placed.first_numbers)
            for placed in self.placed
        )

    def place(self, first: float = 0, last: float = 1) -> None:
        """Set the substeps' poses for this part of the step."""
        is_any_moving = False
        for placed in self.placed:
            if placed.uploaded is not placed.numbers:
                assign(placed.tables.numbers, self._numbers_of(placed.numbers))
                placed.uploaded = placed.numbers
            is_any_moving |= placed.is_moving or placed.goal is not placed.pose
        if is_any_moving:
            self._upload_motion((first, last))

    def end_step(self) -> None:
        for placed in self.placed:
            placed.pose, placed.is_moving = placed.goal, placed.goal is not placed.pose

    def clearing(self) -> list[Launch]:
        zero = self._particles.dtype.type(0)
        return [fill.over(0, p.tables.totals.size, p.tables.totals, zero) for p in self.analytic]

    def moving(self, counter: Array) -> Launch:
        """Return the launch that brings the colliders to their next poses, for any substep but the first."""
        return move_on.over(0, len(self.placed), self._poses, self._courses, counter)

    def launches(self, first: bool, only: Array) -> list[Launch]:
        """Unless `only` is empty, they leave out the particles for which it has zero."""
        count, state = self._particles.num_free, self._particles.rows
        return [_kernel(p.distance).over(0, count, state, p.tables, first, only) for p in self.analytic]
