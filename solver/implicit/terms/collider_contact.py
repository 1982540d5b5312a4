"""The term for contact between particles and analytic colliders, which is an augmented Lagrangian.

It is a stiff penalty about the last step's contact force, the multiplier. Each iterate has a record for each
collider and free particle, with the collider's tangent plane where that particle is.
"""

from typing import NamedTuple

import numpy as np

from ....arrays import to_device, to_host
from ....runtime.compiling import inline
from ....runtime.devices import assign
from ....runtime.intrinsics import atomic_max, load_row, store_row
from ....runtime.kernels import Launch, kernel
from ....runtime.kinds import DeviceArray
from ....runtime.programs import launch, prepare
from ...contact.collider_arrays import SAFE_DEPTH, ColliderArrays
from ...contact.colliders import Colliders
from ...contact.distances import plane as plane_distance
from ...particles.assembly import add_block
from ...particles.particles import Particles
from ...particles.rows import nudge, vector_at
from ...vectors import Vector, add, add_scaled, dot
from ..frame import (
    Frame,
    Step,
    inverse_mass,
    split_row,
    zeros,
)
from .collider_planes import Pinches, locating, penalty_of, record_offset, relieve_pinches, stopping
from .penalty import contact_block, respond
from .records import (
    FRICTION,
    LEVEL,
    MODE,
    NORMAL_FORCE,
    NUM_MODES,
    OPEN,
    PLANE,
    SLIDING,
)
from .term import Term

# A firm collider's penalty, as a multiple of the material's stiffness.
_FIRM_PENALTY_FACTOR = 3000.0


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
        at = record_offset(collider, i, frame)
        new_depth = max(new_depth, _new_depth(at, i, frame))
        contact = respond(at, penalty_of(i, frame), frame.base, frame.trial, move, vector_at(frame.base, i))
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
        at = record_offset(collider, i, frame)
        add_block(blocks, entry, contact_block(at, penalty_of(i, frame), frame.trial))
        modes = NUM_MODES * modes + frame.trial[at + MODE]
    return modes


@inline
def normal_forces_on(i: int, frame: Frame, num_colliders: int) -> Vector:
    """Return the sum of the colliders' normal forces on a free particle, in the base."""
    force = 0.0, 0.0, 0.0
    for collider in range(num_colliders):
        at = record_offset(collider, i, frame)
        normal, _ = split_row(frame.base, at + PLANE)
        force = add_scaled(force, frame.base[at + NORMAL_FORCE], normal)
    return force


@kernel(cost=3)
def _keep_forces(i: int, frame: Frame, arrays: ColliderArrays, collider: int, weight: DeviceArray) -> None:
    """Keep a contact's force as the next step's multiplier, and add it to the collider's totals.

    Force times `weight` is mass times distance, which is how the other solvers count it.
    """
    at = record_offset(collider, i, frame)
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
    normal_force = frame.base[record_offset(collider, i, frame) + NORMAL_FORCE]
    if normal_force - multiplier > penalty_of(i, frame) * arrays.parameters[SAFE_DEPTH]:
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
        num_records = max(len(self._colliders) * particles.num_free, 1)
        self._pinches = Pinches(zeros(num_records, particles.device), zeros(num_records, particles.device))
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
            locating(placed.signed_distance).over(0, num_free, frame, placed.arrays, number, self._pinches)
            for number, placed in enumerate(self._colliders)
        ]
        if self._colliders:  # One is enough, so that adding a second compiles nothing.
            launches.append(relieve_pinches.over(0, num_free, frame, len(self._colliders), self._pinches))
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

    def stop_at_entries(self) -> None:
        """Let no path in the base sink into a collider. A solve that has not converged may leave some."""
        num_free = self._particles.num_free
        stops = [
            stopping(placed.signed_distance).over(0, num_free, self._frame, placed.arrays, number)
            for number, placed in enumerate(self._colliders)
            if placed.signed_distance is not plane_distance
        ]
        launch(self._particles.device, *stops)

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
