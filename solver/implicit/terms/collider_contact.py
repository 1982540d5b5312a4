"""The term for contact between particles and analytic colliders, which is an augmented Lagrangian.

It is a stiff penalty about the last step's contact force, the multiplier. Each iterate has a record for each
collider and free particle, with the collider's tangent plane where that particle is.
"""

import functools
from typing import NamedTuple

import numpy as np

from ....arrays import to_device, to_host
from ....runtime.compiling import Function, inline, named, source_hash
from ....runtime.devices import assign
from ....runtime.intrinsics import atomic_max, load_row, store_row
from ....runtime.kernels import Kernel, Launch, kernel
from ....runtime.kinds import DeviceArray
from ....runtime.programs import launch, prepare
from ...contact.collider_arrays import FRICTION as FRICTION_COEFFICIENT
from ...contact.collider_arrays import SAFE_DEPTH, SINK_DEPTH, SIZE, THICKNESS, ColliderArrays
from ...contact.colliders import Colliders
from ...contact.coulomb import PARTING_SPEED
from ...contact.distances import plane as plane_distance
from ...contact.poses import collider_move_at, in_own_axes, in_world_axes, offset_in, relative_motion
from ...contact.tracing import SAME_FACE, is_same_face, tracer_for
from ...particles.assembly import add_block
from ...particles.particles import Particles
from ...particles.rows import nudge, vector_at
from ...vectors import Vector, add, add_scaled, dot, subtract
from ..frame import (
    DURATION,
    IS_FIRST,
    PENALTY_FACTOR,
    PROJECTS,
    Frame,
    Step,
    inverse_mass,
    split_row,
    zeros,
)
from .inertia import inertial_stiffness
from .penalty import LEAST_PENALTY, contact_block, respond
from .records import (
    ANCHOR,
    FRICTION,
    LEVEL,
    MODE,
    NORMAL_FORCE,
    NUM_MODES,
    OPEN,
    PLANE,
    RECORD_SIZE,
    SLIDING,
    STIFFNESS,
    STUCK,
)
from .term import Term

# A firm collider's penalty, as a multiple of the material's stiffness.
_FIRM_PENALTY_FACTOR = 3000.0
# A particle that is projected out of a collider keeps this share of its depth, so that it still touches.
_PROJECTED_DEPTH = 1e-6
# Two colliders pinch a particle if the cosine between one normal and the other's opposite is above this.
_OPPOSED = 0.9


class ColliderSums(NamedTuple):
    """One particle's sums over the colliders.

    Attributes:
        force: The contacts' forces, added to the force that the sum started from.
        new_depth: How deep the trial is in any collider that the base doesn't touch.
        modes: The contacts' modes, as the digits of one number.
    """

    force: Vector
    penalty_energy: float
    friction_energy: float
    comparable_friction_energy: float
    new_depth: float
    modes: float
    is_sliding: bool


@inline
def _penalty(i: int, frame: Frame) -> float:
    """Return the stiffness of a particle's contacts, in N/m."""
    inertia = inertial_stiffness(i, frame)
    return frame.settings[PENALTY_FACTOR] * (frame.stiffness[i] + inertia) + LEAST_PENALTY * inertia


@inline
def _record_offset(collider: int, i: int, frame: Frame) -> int:
    """Return where an iterate has the record of one collider and particle."""
    return len(frame.positions) + RECORD_SIZE * (collider * len(frame.stiffness) + i)


@inline
def _new_depth(at: int, i: int, frame: Frame) -> float:
    """Return how deep a particle's trial is in a collider that its base doesn't touch, and otherwise 0."""
    plane = load_row(frame.trial, at + PLANE)
    is_new = frame.base[at + MODE] == OPEN
    return plane[LEVEL] - dot(plane[:3], load_row(frame.trial, 4 * i)[:3]) if is_new else 0.0


@inline
def sum_colliders(i: int, frame: Frame, num_colliders: int, move: Vector, force: Vector) -> ColliderSums:
    """Return a particle's sums at the trial, where its move is `move`, and complete its records there."""
    penalty_energy = friction_energy = comparable_friction_energy = new_depth = modes = 0.0
    is_sliding = False
    for collider in range(num_colliders):
        at = _record_offset(collider, i, frame)
        new_depth = max(new_depth, _new_depth(at, i, frame))
        contact = respond(at, _penalty(i, frame), frame.base, frame.trial, move, vector_at(frame.base, i))
        force = add(force, contact.force)
        penalty_energy += contact.penalty_energy
        friction_energy += contact.friction_energy
        comparable_friction_energy += contact.comparable_friction_energy
        modes = NUM_MODES * modes + contact.mode
        is_sliding |= contact.mode == SLIDING
    return ColliderSums(
        force, penalty_energy, friction_energy, comparable_friction_energy, new_depth, modes, is_sliding
    )


@inline
def add_collider_blocks(i: int, frame: Frame, num_colliders: int, blocks: DeviceArray, entry: int) -> float:
    """Add the Hessians of a particle's contacts to a block. Return their modes, as in `ColliderSums`."""
    modes = 0.0
    for collider in range(num_colliders):
        at = _record_offset(collider, i, frame)
        add_block(blocks, entry, contact_block(at, _penalty(i, frame), frame.trial))
        modes = NUM_MODES * modes + frame.trial[at + MODE]
    return modes


@inline
def normal_forces_on(i: int, frame: Frame, num_colliders: int) -> Vector:
    """Return the sum of the colliders' normal forces on a free particle, in the base."""
    force = 0.0, 0.0, 0.0
    for collider in range(num_colliders):
        at = _record_offset(collider, i, frame)
        normal, _ = split_row(frame.base, at + PLANE)
        force = add_scaled(force, frame.base[at + NORMAL_FORCE], normal)
    return force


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
def _locating(shape: Function) -> Kernel:
    """Return the kernel that finds each particle's tangent plane on a collider of this shape."""
    find_plane = _plane_finder(shape)

    @inline
    @named(f"locate{shape.__name__}_{source_hash(shape)}")
    def locate(i: int, frame: Frame, arrays: ColliderArrays, collider: int, reliefs: DeviceArray) -> None:
        """Write the plane and the anchor of the trial's record. This may move the trial along the normal."""
        if not inverse_mass(frame.positions, i):
            return
        at = _record_offset(collider, i, frame)
        penalty = _penalty(i, frame)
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
        gap -= min(start_gap + PARTING_SPEED * frame.settings[DURATION], 0.0)  # An old overlap parts gently.
        if not frame.settings[IS_FIRST]:
            gap += reliefs[collider * len(frame.stiffness) + i]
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

    is_built_in = shape.__closure__ is None
    return Kernel(locate, cost=15 if is_built_in else 60, cached=is_built_in)


@inline
def _pressed_depth(at: int, move: Vector, frame: Frame) -> float:
    """Return how far a move presses into the plane of the trial's record, with the multiplier's share."""
    normal, level = split_row(frame.trial, at + PLANE)
    return level - dot(normal, move)


@kernel(cost=4)
def _relieve_pinches(i: int, frame: Frame, num_colliders: int, reliefs: DeviceArray) -> None:
    """At a first guess, draw back the planes of two colliders that leave a particle no room between them.

    No motion can undo their overlap, so the firm penalty would turn it into an enormous force. They are drawn
    back until they press only as hard as the material would, if it were squeezed by that much.
    """
    if not (frame.settings[IS_FIRST] and inverse_mass(frame.positions, i)):
        return
    num_free = len(frame.stiffness)
    penalty = _penalty(i, frame)
    yielding = min((frame.stiffness[i] + inertial_stiffness(i, frame)) / penalty, 1.0)
    for b in range(num_colliders):
        reliefs[b * num_free + i] = 0.0
        at_b = _record_offset(b, i, frame)
        normal_b, _ = split_row(frame.trial, at_b + PLANE)
        for a in range(b):
            at_a = _record_offset(a, i, frame)
            normal_a, _ = split_row(frame.trial, at_a + PLANE)
            move = vector_at(frame.trial, i)
            depth_a = _pressed_depth(at_a, move, frame)
            depth_b = _pressed_depth(at_b, move, frame)
            last_depths = (frame.base[at_a + NORMAL_FORCE] + frame.base[at_b + NORMAL_FORCE]) / penalty
            overlap = depth_a + depth_b - last_depths
            if overlap > 0 and dot(normal_a, normal_b) < -_OPPOSED:
                relief = (depth_a + depth_b - yielding * overlap) / 2
                reliefs[a * num_free + i] += relief
                reliefs[b * num_free + i] += relief
                frame.trial[at_a + PLANE + LEVEL] -= relief
                frame.trial[at_b + PLANE + LEVEL] -= relief
                nudge(frame.trial, 4 * i, (depth_a - depth_b) / 2, normal_a)  # It starts midway.


@kernel(cost=3)
def _keep_forces(i: int, frame: Frame, arrays: ColliderArrays, collider: int, weight: DeviceArray) -> None:
    """Keep a contact's force as the next step's multiplier, and add it to the collider's totals.

    Force times `weight` is mass times distance, which is how the other solvers count it.
    """
    at = _record_offset(collider, i, frame)
    normal, _ = split_row(frame.base, at + PLANE)
    friction, _ = split_row(frame.base, at + FRICTION)
    normal_force = frame.base[at + NORMAL_FORCE]
    store_row(arrays.corrections, 4 * i, (*friction, normal_force))
    force = add_scaled(friction, normal_force, normal)
    nudge(arrays.total_corrections, 4 * i, weight[0] * inverse_mass(frame.positions, i), force)


@kernel(cost=2)
def _note_too_deep(
    i: int, frame: Frame, arrays: ColliderArrays, collider: int, is_too_deep: DeviceArray
) -> None:
    """Set a flag if the penalty has let a particle sink so deep that it might leave by another way."""
    if not inverse_mass(frame.positions, i):
        return
    _, multiplier = split_row(arrays.corrections, 4 * i)
    normal_force = frame.base[_record_offset(collider, i, frame) + NORMAL_FORCE]
    if normal_force - multiplier > _penalty(i, frame) * arrays.parameters[SAFE_DEPTH]:
        atomic_max(is_too_deep, 0, 1)


class ColliderContact(Term):
    """Contact with the analytic colliders, and its friction.

    Its launches only find the tangent planes. The rest acts on each particle alone, and `particle_sums` adds
    it.

    Attributes:
        is_firm: Whether the penalty is far stiffer than the material. If not, it only outweighs inertia.
    """

    def __init__(self, colliders: Colliders, particles: Particles, frame: Frame) -> None:
        self._colliders = colliders.analytic
        self._particles = particles
        self._frame = frame
        self._force_weight = zeros(1, particles.device)
        self._reliefs = zeros(max(len(self._colliders) * particles.num_free, 1), particles.device)
        self.is_firm = True
        self._is_too_deep = to_device(np.zeros(1, np.int64), particles.device)
        depth_checks = [
            _note_too_deep.over(0, particles.num_free, frame, placed.arrays, number, self._is_too_deep)
            for number, placed in enumerate(self._colliders)
            if placed.signed_distance is not plane_distance
        ]
        self._check_depths = prepare(particles.device, *depth_checks) if depth_checks else None

    @property
    def penalty_factor(self) -> float:
        """The penalty as a multiple of the material's stiffness."""
        return _FIRM_PENALTY_FACTOR if self.is_firm else 0.0

    def begin(self, step: Step) -> None:
        self.is_firm = True

    def gradient_launches(self) -> list[Launch]:
        num_free = self._particles.num_free
        frame = self._frame
        launches = [
            _locating(placed.signed_distance).over(0, num_free, frame, placed.arrays, number, self._reliefs)
            for number, placed in enumerate(self._colliders)
        ]
        if len(self._colliders) > 1:
            launches.append(_relieve_pinches.over(0, num_free, frame, len(self._colliders), self._reliefs))
        return launches

    def raise_multipliers_if_deep(self) -> bool:
        """Make the base's forces the multipliers, if it has sunk too deep. Return whether it had.

        Solving again then takes out nearly all of that depth.
        """
        if self._check_depths is None:
            return False
        self._check_depths()
        if not to_host(self._is_too_deep)[0]:
            return False
        assign(self._is_too_deep, np.zeros(1, np.int64))
        self.count_forces(0.0)
        launch(self._particles.device, *self.arrival_launches())
        return True

    def count_forces(self, weight: float) -> None:
        assign(self._force_weight, np.array([weight]))

    def arrival_launches(self) -> list[Launch]:
        num_free = self._particles.num_free
        return [
            _keep_forces.over(0, num_free, self._frame, placed.arrays, number, self._force_weight)
            for number, placed in enumerate(self._colliders)
        ]

    def forget(self, is_moved: bool) -> None:
        if is_moved:
            for placed in self._colliders:
                self._particles.clear_rows(placed.arrays.corrections)
