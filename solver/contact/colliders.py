"""The colliders of one simulation, which move evenly from one pose to the next over a step.

`pushing` keeps particles out of the analytic ones. Mesh colliders are surfaces, and are left to `contacts`.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ...arrays import to_device, to_host
from ...arrays.arguments import checked_vector
from ...arrays.rows import frozen
from ...meshes.mesh import checked_points
from ...runtime.devices import assign, host_view
from ...runtime.kernels import Launch, fill
from ...runtime.kinds import DeviceArray
from ..particles.particles import Particles, narrowed
from ..particles.rows import FARTHEST
from ..state import Role, State, Values
from .collider_arrays import ColliderArrays
from .copies import index_of
from .distances import is_built_in, plane
from .poses import COURSE_SIZE, POSE_SIZE, Pose, move_on, planned_motion
from .pushing import BACKSTOP, FIRST_PUSH, REVISION, ClearBalls, push_out_kernel
from .shapes import Collider, ColliderDefinition, Geometry, checked_rotation, definition_of

# A shape may shrink this far before the faces that can sink into it are chosen again.
_MOST_SHRINKING = 0.7


class ColliderInputs(NamedTuple):
    """All that the host has been told of one collider for the next step."""

    pose: Pose
    goal: Pose
    definition: ColliderDefinition


def _pose_of(geometry: Geometry) -> Pose:
    return Pose(geometry.position, geometry.rotation, geometry.points if geometry.is_mesh else None)


class PlacedCollider:
    """A collider in one simulation. Poses and definitions never change, so `is` tells if one is new.

    Attributes:
        collider: The user's object.
        number: Its place in the simulation's list.
        signed_distance: The function that the launches were compiled for, or None for a mesh.
        definition: The definition that the next step takes.
        first_definition: The one that the plan was made for.
        uploaded_definition: The one whose parameters are on the device.
        pose: Where the collider is.
        goal: Where the next step is to take it, which is `pose` itself if it is to rest.
        assigned_pose: Where its attributes put it, when they were last looked at.
        has_moved: Whether the pose on the device may be other than `pose` at rest.
    """

    def __init__(self, collider: Collider, number: int, arrays: ColliderArrays) -> None:
        self.collider = collider
        self.number = number
        self.arrays = arrays
        self.definition = definition_of(collider)
        self.first_definition = self.definition
        self.uploaded_definition = self.definition
        self.signed_distance: Any = self.definition.geometry.signed_distance
        self.pose = _pose_of(self.definition.geometry)
        self.goal = self.pose
        self.assigned_pose = self.pose
        self.has_moved = False

    @property
    def is_mesh(self) -> bool:
        return self.first_definition.geometry.is_mesh

    @property
    def is_moving(self) -> bool:
        """Whether it moves in the next step, or has only just stopped."""
        return self.has_moved or self.goal is not self.pose

    @property
    def needs_new_plan(self) -> bool:
        """Whether it has another function, is a changed mesh, or has shrunk so that more faces count."""
        first = self.first_definition
        present = definition_of(self.collider)
        if self.is_mesh:
            return present is not first
        has_shrunk = (
            present.geometry.shortest_sinking_edge < _MOST_SHRINKING * first.geometry.shortest_sinking_edge
        )
        return has_shrunk or present.geometry.signed_distance is not self.signed_distance

    def take_definition(self, definition: ColliderDefinition) -> None:
        """Go on with a new definition. Only the parts of the pose that it changes replace the goal's."""
        assigned = _pose_of(definition.geometry)
        parts = zip(self.goal, self.assigned_pose, assigned, strict=True)
        self.goal = Pose._make(of_goal if np.array_equal(old, new) else new for of_goal, old, new in parts)
        if self.is_mesh and not np.array_equal(self.assigned_pose.points, assigned.points):
            self.pose = self.goal  # Another mesh can't be reached by moving.
        self.assigned_pose = assigned
        self.definition = definition

    def declare_poses(self, state: State, component: str) -> None:
        """Declare where the collider is, and where the next step is to take it."""
        state.declare(f"{component}.position", Role.INPUT, lambda: self.pose.position)
        state.declare(f"{component}.rotation", Role.INPUT, lambda: self.pose.rotation)
        state.declare(f"{component}.has_goal", Role.INPUT, lambda: self.goal is not self.pose)
        state.declare(f"{component}.goal_position", Role.INPUT, lambda: self.goal.position)
        state.declare(f"{component}.goal_rotation", Role.INPUT, lambda: self.goal.rotation)
        if self.is_mesh:
            state.declare(f"{component}.points", Role.INPUT, lambda: self.pose.points)
            state.declare(f"{component}.goal_points", Role.INPUT, lambda: self.goal.points)

        def load(values: Values) -> None:
            def pose_named(prefix: str) -> Pose:
                points = values[f"{prefix}points"] if self.is_mesh else None
                return Pose(values[f"{prefix}position"], values[f"{prefix}rotation"], points)

            self.pose = pose_named(f"{component}.")
            self.goal = pose_named(f"{component}.goal_") if values[f"{component}.has_goal"] else self.pose
            self.has_moved = True

        state.declare_loader(component, load)


def _checked_mesh_points(points: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    """Return a read-only copy of the points that a user gives a mesh collider."""
    given = host_view(points, "points")
    if given.shape != shape:
        raise ValueError(f"points must have the collider's shape, {shape}, not {given.shape}")
    checked = frozen(checked_points(given).copy())
    if np.abs(checked).max() >= FARTHEST:
        raise ValueError("points are out of range; use SI units")
    return checked


class Colliders:
    """A simulation's colliders. `placed` has them all, and `analytic` and `meshes` those of each sort."""

    def __init__(self, colliders: tuple[Collider, ...], particles: Particles, substeps: int) -> None:
        self._particles = particles
        self.substeps = substeps
        self._origin = to_host(particles.origin)
        # All colliders' poses are one array, so that one launch moves them all.
        self._poses = to_device(np.zeros(POSE_SIZE * len(colliders), particles.dtype), particles.device)
        self._courses = to_device(np.zeros(COURSE_SIZE * len(colliders)), particles.device)
        self.placed = [
            PlacedCollider(collider, number, self._new_arrays(collider, number))
            for number, collider in enumerate(colliders)
        ]
        self.analytic = [placed for placed in self.placed if not placed.is_mesh]
        self.meshes = [placed for placed in self.placed if placed.is_mesh]
        self._upload_motion((0, 1))

    def _new_arrays(self, collider: Collider, number: int) -> ColliderArrays:
        """Return the arrays of the collider at a place in the list, with no corrections yet."""
        particles = self._particles
        device = particles.device
        return ColliderArrays(
            parameters=to_device(self._parameters(definition_of(collider)), device),
            pose=self._poses[POSE_SIZE * number : POSE_SIZE * (number + 1)],
            corrections=to_device(np.zeros(particles.position_rows.size, particles.dtype), device),
            total_corrections=to_device(np.zeros(particles.position_rows.size, particles.dtype), device),
        )

    def _parameters(self, definition: ColliderDefinition) -> np.ndarray:
        """Return `ColliderArrays.parameters`, or raise an error if the particles' type can't hold them."""
        geometry = definition.geometry
        surface = definition.friction, definition.thickness, geometry.sink_depth, geometry.safe_depth
        numbers = np.concatenate([geometry.size, surface, geometry.skeleton])
        return narrowed(numbers, self._particles.dtype, "a collider's size")

    def placed_as(self, collider: object) -> PlacedCollider:
        """Return the one that a user means by `collider`, which may be its copy or its original."""
        colliders = [placed.collider for placed in self.placed]
        index = index_of(collider, colliders) if isinstance(collider, Collider) else None
        if index is None:
            raise ValueError("the collider must be one of those in the simulation's `colliders`")
        return self.placed[index]

    def declare(self, state: State) -> None:
        """Declare each collider's variables, as the component "colliders.N" for its place in the list."""
        declare_rows = self._particles.declare_rows
        for placed in self.placed:
            component = f"colliders.{placed.number}"
            placed.declare_poses(state, component)
            declare_rows(state, f"{component}.corrections", Role.PHYSICAL, placed.arrays.corrections, 4)
            declare_rows(
                state, f"{component}.total_corrections", Role.REPORT, placed.arrays.total_corrections
            )

    # What the user asks of the next step.

    def move(
        self, collider: Collider, position: ArrayLike | None, rotation: Any, points: ArrayLike | None
    ) -> None:
        """Set the goal of a collider's next step. A part that is None stays as it is."""
        placed = self.placed_as(collider)
        self.notice_assignments()
        if points is not None:
            if not placed.is_mesh:
                raise TypeError(f"only a MeshCollider has points to move, not a {type(collider).__name__}")
            points = _checked_mesh_points(points, placed.goal.points.shape)
        placed.goal = Pose(
            placed.goal.position if position is None else checked_vector(position, "position"),
            placed.goal.rotation if rotation is None else checked_rotation(rotation),
            placed.goal.points if points is None else points,
        )

    def notice_assignments(self) -> None:
        """Take on what has been assigned to the colliders' attributes."""
        for placed in self.placed:
            definition = definition_of(placed.collider)
            if definition is not placed.definition:
                self._parameters(definition)  # This refuses a size that is out of range, before any change.
                placed.take_definition(definition)

    def need_rebuilding(self) -> bool:
        """Return whether a collider's attributes have changed in a way that this plan can't follow."""
        return any(placed.needs_new_plan for placed in self.placed)

    def inputs(self) -> list[ColliderInputs]:
        """Return all that the host has been told of the next step."""
        return [ColliderInputs(placed.pose, placed.goal, placed.definition) for placed in self.placed]

    def set_inputs(self, inputs: list[ColliderInputs]) -> None:
        """Go back to what `inputs` returned, so that a step can be taken again."""
        for placed, given in zip(self.placed, inputs, strict=True):
            placed.pose = given.pose
            placed.goal = given.goal
            placed.definition = given.definition
            placed.has_moved = True

    # The host's part of a step.

    def upload_inputs(self, first: float = 0, last: float = 1) -> None:
        """Give the device any new parameters, and the motion between two shares of the step."""
        for placed in self.placed:
            if placed.uploaded_definition is not placed.definition:
                assign(placed.arrays.parameters, self._parameters(placed.definition))
                placed.uploaded_definition = placed.definition
        if any(placed.is_moving for placed in self.placed):
            self._upload_motion((first, last))

    def _upload_motion(self, shares: tuple[float, float]) -> None:
        """Put every collider where the first substep ends, on its way between two shares of the step."""
        if not self.placed:
            return
        motions = [
            planned_motion(placed.pose, placed.goal, shares, self.substeps, self._origin)
            for placed in self.placed
        ]
        poses = np.concatenate([pose for pose, _ in motions])
        assign(self._poses, narrowed(poses, self._particles.dtype, "a collider's position"))
        if self.substeps > 1:
            courses = np.concatenate([course for _, course in motions])
            # Courses stay in float64, but the poses that follow from them must be in range too.
            narrowed(courses, self._particles.dtype, "a collider's position")
            assign(self._courses, courses)

    def end_step(self) -> None:
        """Note that every collider has reached its goal."""
        for placed in self.placed:
            placed.has_moved = placed.goal is not placed.pose
            placed.pose = placed.goal

    # Launches.

    @functools.cached_property
    def _clear_balls(self) -> dict[int, ClearBalls]:
        """The analytic colliders' clear balls, by their numbers. Only XPBD and VBD ask for them."""
        particles = self._particles

        def zeros(size: int) -> DeviceArray:
            return to_device(np.zeros(size, particles.dtype), particles.device)

        counts = {
            each.number: 0 if each.signed_distance is plane else particles.num_free for each in self.analytic
        }
        return {number: ClearBalls(zeros(4 * count), zeros(count)) for number, count in counts.items()}

    def forget_clear_balls(self) -> list[Launch]:
        """Return the launches that begin a step of XPBD or VBD, before which anything may have changed."""
        zero = self._particles.dtype.type(0)
        return [fill.over(0, each.balls.size, each.balls, zero) for each in self._clear_balls.values()]

    def clear_total_corrections(self) -> list[Launch]:
        """Return the launches that zero the sums from which the forces on analytic colliders are read."""
        zero = self._particles.dtype.type(0)
        totals = [placed.arrays.total_corrections for placed in self.analytic]
        return [fill.over(0, total.size, total, zero) for total in totals]

    def move_to_next_poses(self, counter: DeviceArray) -> Launch:
        """Return the launch that brings the colliders to their next poses, for any substep but the first."""
        return move_on.over(0, len(self.placed), self._poses, self._courses, counter)

    def push_particles_out(self, is_first: bool, only: DeviceArray) -> list[Launch]:
        """Return the launches that push the free particles out of the analytic colliders, with friction.

        Args:
            is_first: Whether they are the first such launches of a substep.
            only: Unless it is empty, the particles for which it has zero are left out.
        """
        particles = self._particles
        rows = particles.rows

        def make_pass(placed: PlacedCollider, which: int) -> Launch:
            kernel = push_out_kernel(placed.signed_distance)
            clear = self._clear_balls[placed.number]
            return kernel.over(0, particles.num_free, rows, placed.arrays, clear, which, only)

        pushes = [make_pass(placed, FIRST_PUSH if is_first else REVISION) for placed in self.analytic]
        return pushes + [
            make_pass(placed, BACKSTOP) for placed in self.analytic if self._needs_backstop(placed)
        ]

    def _needs_backstop(self, placed: PlacedCollider) -> bool:
        """Return whether a later collider's push, or its own if it is concave, can send paths through it."""
        if placed.signed_distance is plane:
            return False
        return placed is not self.analytic[-1] or not is_built_in(placed.signed_distance)
