"""The term for contact between surfaces: a penalty and friction on a weighted sum of four points' moves.

What couples the points on one side of a contact goes into the matrix, whose pattern has room for it because
they share an element. What couples the two sides has no room there, so it is added to each product of
conjugate gradients.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ....arrays import to_device, to_host
from ....arrays.rows import stable_order
from ....runtime.compiling import inline
from ....runtime.devices import assign
from ....runtime.intrinsics import load_row, store_row
from ....runtime.kernels import kernel
from ....runtime.kinds import Device, DeviceArray, i64
from ....runtime.programs import launch, prepare
from ...contact import records as detected
from ...contact.contacts import Contacts
from ...elements.potential import Block
from ...linear.entries import Pattern, entry_at
from ...particles.assembly import add_block
from ...particles.rows import nudge, vector_at
from ...state import State
from ...vectors import Vector, add_scaled, dot, scale, subtract
from ..contact_lists import ContactList
from ..frame import PENALTY_FACTOR, Frame, Iterates, split_row, zeros
from ..hessian import LinearSystem
from ..multipliers import ContactForces, PairMemory
from ..totals import COMPARABLE_ENERGY, ENERGY, NUM_SWITCHED, NUM_TOTALS, NUM_TURNED, PENALTY_ENERGY, add_up
from .penalty import contact_block, respond
from .records import (
    ANCHOR,
    BOUND,
    FRICTION,
    LEVEL,
    MODE,
    NORMAL_FORCE,
    OPEN,
    PLANE,
    RECORD_SIZE,
    SLIDING,
    STUCK,
)
from .term import Term

_CONTACTS_PER_PARTIAL_SUM = 256
# A contact's Hessian takes three rows of four. The first ends with the mode at which it was worked out.
_BLOCK_SIZE = 12
_BLOCK_MODE = 3
# A detected contact's `plane` has its normal, and then the gap before any motion. Its `drag` has what a
# moving collider adds to the relative motion, and then the coefficient of friction.
_START_GAP = 3
_COEFFICIENT = 3
# A contact's spring is two rows of four: its firm and soft penalties and its multiplier, and its friction.
_SPRING_SIZE = 8
_START_FRICTION = 4


class _Contacts(NamedTuple):
    """The listed contacts, as kernels take them. Point k of contact c is called corner 4 c + k.

    Attributes:
        points: Each corner's particle. A collider's vertex stands as the spare particle.
        values: As in `ContactList`, but flat.
        springs: Each contact's penalties, its multiplier, and the friction that it starts the step with.
        starts, corners: Free particle i is at `corners[starts[i]:starts[i + 1]]`.
    """

    points: DeviceArray
    values: DeviceArray
    springs: DeviceArray
    starts: DeviceArray
    corners: DeviceArray


class _Results(NamedTuple):
    """What the kernels work out for each contact.

    Attributes:
        base, trial: Its records in the two iterates.
        forces: Rows of its force and its penalty.
        blocks: Its Hessian with respect to the relative motion.
        shares: Its shares of the `Totals`.
    """

    base: DeviceArray
    trial: DeviceArray
    forces: DeviceArray
    blocks: DeviceArray
    shares: DeviceArray


@inline
def _weight(corner: int, contacts: _Contacts) -> float:
    return contacts.values[detected.VALUES_PER_CONTACT * (corner >> 2) + (corner & 3)]


@inline
def _relative_move(c: int, contacts: _Contacts, moves: DeviceArray) -> Vector:
    """Return the weighted sum of the moves of a contact's points."""
    total = 0.0, 0.0, 0.0
    for k in range(4):
        move = vector_at(moves, i64(contacts.points[4 * c + k]))
        total = add_scaled(total, contacts.values[detected.VALUES_PER_CONTACT * c + k], move)
    return total


@kernel(cost=60)
def _respond(c: int, contacts: _Contacts, frame: Frame, out: _Results) -> None:
    """Work out a contact's record, its force and its shares of the totals, at the trial."""
    at = RECORD_SIZE * c
    move = _relative_move(c, contacts, frame.trial)
    firm_penalty, soft_penalty, multiplier, _ = load_row(contacts.springs, _SPRING_SIZE * c)
    start_friction, _ = split_row(contacts.springs, _SPRING_SIZE * c + _START_FRICTION)
    penalty = firm_penalty if frame.settings[PENALTY_FACTOR] else soft_penalty
    plane = load_row(contacts.values, detected.VALUES_PER_CONTACT * c + detected.PLANE)
    drag = load_row(contacts.values, detected.VALUES_PER_CONTACT * c + detected.DRAG)
    level = multiplier / penalty - plane[_START_GAP] - dot(plane[:3], drag[:3])
    anchor = subtract(scale(1 / penalty, start_friction), drag[:3])
    store_row(out.trial, at + PLANE, (*plane[:3], level))
    store_row(out.trial, at + ANCHOR, (*anchor, drag[_COEFFICIENT]))

    response = respond(at, penalty, out.base, out.trial, move, _relative_move(c, contacts, frame.base))
    store_row(out.forces, 4 * c, (*response.force, penalty))
    out.shares[c, ENERGY] = response.penalty_energy + response.friction_energy
    out.shares[c, COMPARABLE_ENERGY] = response.penalty_energy + response.comparable_friction_energy
    out.shares[c, PENALTY_ENERGY] = response.penalty_energy
    out.shares[c, NUM_TURNED] = response.mode == SLIDING
    out.shares[c, NUM_SWITCHED] = response.mode != out.blocks[_BLOCK_SIZE * c + _BLOCK_MODE]


@kernel(cost=10)
def _gather_forces(i: int, contacts: _Contacts, forces: DeviceArray, gradients: DeviceArray) -> None:
    """Subtract the forces of a particle's contacts from its gradient."""
    for at in range(contacts.starts[i], contacts.starts[i + 1]):
        corner = contacts.corners[at]
        nudge(gradients, 4 * i, -_weight(corner, contacts), vector_at(forces, corner >> 2))


@kernel(cost=20)
def _linearize(c: int, out: _Results) -> None:
    """Store a contact's Hessian at the trial, and its mode there."""
    _, penalty = split_row(out.forces, 4 * c)
    x, y, z = contact_block(RECORD_SIZE * c, penalty, out.trial)
    store_row(out.blocks, _BLOCK_SIZE * c, (*x, out.trial[RECORD_SIZE * c + MODE]))
    store_row(out.blocks, _BLOCK_SIZE * c + 4, (*y, 0.0))
    store_row(out.blocks, _BLOCK_SIZE * c + 8, (*z, 0.0))


@inline
def _scaled_block(c: int, factor: float, contact_blocks: DeviceArray) -> Block:
    """Return a contact's stored Hessian, times `factor`."""
    return (
        scale(factor, vector_at(contact_blocks, 3 * c)),
        scale(factor, vector_at(contact_blocks, 3 * c + 1)),
        scale(factor, vector_at(contact_blocks, 3 * c + 2)),
    )


@kernel(cost=60)
def _add_same_side(
    i: int, contacts: _Contacts, contact_blocks: DeviceArray, pattern: Pattern, blocks: DeviceArray
) -> None:
    """Add to row i of the matrix what couples particle i to the points on its own side of each contact."""
    num_free = len(contacts.starts) - 1
    for at in range(contacts.starts[i], contacts.starts[i + 1]):
        corner = contacts.corners[at]
        c = corner >> 2
        if contact_blocks[_BLOCK_SIZE * c + _BLOCK_MODE] == OPEN:
            continue
        weight = _weight(corner, contacts)
        for other in range(4 * c, 4 * c + 4):
            j = i64(contacts.points[other])
            factor = weight * _weight(other, contacts)
            if factor > 0 and j < num_free:  # Weights of one sign are on one side.
                add_block(blocks, entry_at(pattern, i, j), _scaled_block(c, factor, contact_blocks))


@kernel(cost=40)
def _multiply_across(
    i: int,
    contacts: _Contacts,
    contact_blocks: DeviceArray,
    place: DeviceArray,
    p: DeviceArray,
    q: DeviceArray,
) -> None:
    """Add to q = A p what couples particle i to the points on the other side of each contact."""
    num_free = len(contacts.starts) - 1
    row = 3 * i64(place[i])
    for at in range(contacts.starts[i], contacts.starts[i + 1]):
        corner = contacts.corners[at]
        c = corner >> 2
        if contact_blocks[_BLOCK_SIZE * c + _BLOCK_MODE] == OPEN:
            continue
        weight = _weight(corner, contacts)
        other_side = 0.0, 0.0, 0.0
        for other in range(4 * c, 4 * c + 4):
            j = i64(contacts.points[other])
            factor = weight * _weight(other, contacts)
            if factor < 0 and j < num_free:
                column = 3 * i64(place[j])
                other_side = add_scaled(other_side, factor, (p[column], p[column + 1], p[column + 2]))
        x, y, z = _scaled_block(c, 1.0, contact_blocks)
        q[row] += dot(x, other_side)
        q[row + 1] += dot(y, other_side)
        q[row + 2] += dot(z, other_side)


def _on_device(
    listed: ContactList, springs: np.ndarray, num_free: int, spare: int, device: Device
) -> _Contacts:
    """Return the contacts as kernels take them, with the corners of each free particle."""
    points = np.minimum(listed.points, spare).ravel()
    corners = np.flatnonzero((points < num_free) & (listed.weights.ravel() != 0))
    starts = np.append(0, np.cumsum(np.bincount(points[corners], minlength=num_free)))
    return _Contacts(
        points=to_device(points, device),
        values=to_device(listed.values.ravel(), device),
        springs=to_device(springs.ravel(), device),
        starts=to_device(starts, device),
        corners=to_device(corners[stable_order(points[corners], num_free)], device),
    )


def _springs(forces: ContactForces, soft_penalties: np.ndarray) -> np.ndarray:
    """Return the rows of `_Contacts.springs`."""
    padding = np.zeros(len(soft_penalties))
    return np.column_stack(
        [forces.penalties, soft_penalties, forces.multipliers, padding, forces.start_frictions, padding]
    )


def _first_records(listed: ContactList, forces: ContactForces, moves: np.ndarray) -> np.ndarray:
    """Return records with the contacts' last forces at these moves, for Newton's method to go on from."""
    records = np.zeros((len(listed.ids), RECORD_SIZE))
    records[:, PLANE : PLANE + 3] = listed.normals
    records[:, PLANE + LEVEL] = forces.normal_forces / forces.penalties - listed.approaches(moves)
    records[:, FRICTION : FRICTION + 3] = forces.frictions
    records[:, FRICTION + BOUND] = listed.values[:, detected.FRICTION_COEFFICIENT] * forces.normal_forces
    records[:, NORMAL_FORCE] = forces.normal_forces
    records[:, MODE] = np.where(forces.normal_forces > 0, STUCK, OPEN)
    return records


class PreparedContacts:
    """The arrays and programs for one list of contacts.

    Args:
        forces: What the contacts start from.
        soft_penalties: Their penalties for as long as the colliders are soft.
        moves: The particles' moves in the base, and the spare particle's.
    """

    def __init__(
        self,
        listed: ContactList,
        forces: ContactForces,
        soft_penalties: np.ndarray,
        moves: np.ndarray,
        frame: Frame,
        system: LinearSystem,
        device: Device,
    ) -> None:
        count = len(listed.ids)
        num_free = frame.stiffness.size
        spare = len(moves) - 1
        contacts = _on_device(listed, _springs(forces, soft_penalties), num_free, spare, device)
        self._start_forces = forces
        self.iterates = Iterates(RECORD_SIZE * count, device)
        assign(self.iterates.base, _first_records(listed, forces, moves).ravel())
        out = _Results(
            base=self.iterates.base,
            trial=self.iterates.trial,
            forces=zeros(4 * count, device),
            blocks=zeros(_BLOCK_SIZE * count, device),
            shares=zeros((count, NUM_TOTALS), device),
        )
        num_parts = -(-count // _CONTACTS_PER_PARTIAL_SUM)
        self._partial_sums = zeros((num_parts, NUM_TOTALS), device)
        self._device = device
        self._contacts = contacts
        self._forces = out.forces
        self._colliders = listed.ids[:, detected.COLLIDER]  # It is -1 where the model meets itself.
        self._weights_on_model = (listed.weights * (listed.points < spare)).sum(axis=1)

        self._evaluate = prepare(
            device,
            _respond.over(0, count, contacts, frame, out),
            _gather_forces.over(0, num_free, contacts, out.forces, system.gradients),
            add_up.over(0, num_parts, out.shares, self._partial_sums),
        )
        self.add_hessian = prepare(
            device,
            _linearize.over(0, count, out),
            _add_same_side.over(0, num_free, contacts, out.blocks, system.pattern, system.blocks),
        )
        self.products: list[Callable[[], None]] = []
        if (self._colliders < 0).any():
            across = _multiply_across.over(
                0, num_free, contacts, out.blocks, system.place, system.p, system.q
            )
            self.products.append(prepare(device, across))

    def add_gradient(self) -> np.ndarray:
        """Add the gradient at the trial, and return what the contacts add to the `Totals`."""
        self._evaluate()
        return to_host(self._partial_sums).sum(axis=0)

    def forces(self) -> ContactForces:
        """Return the contacts' state in the base."""
        records = to_host(self.iterates.base).reshape(-1, RECORD_SIZE)
        return self._start_forces._replace(
            normal_forces=records[:, NORMAL_FORCE], frictions=records[:, FRICTION : FRICTION + 3]
        )

    def add_gradient_to(self, rows: DeviceArray) -> None:
        """Add the gradient that was last worked out to other rows than the objective's."""
        num_free = self._contacts.starts.size - 1
        launch(self._device, _gather_forces.over(0, num_free, self._contacts, self._forces, rows))

    def count_forces(self, weight: float, on_colliders: np.ndarray) -> None:
        """Add each contact's force on its collider, times `weight`, to that collider's row."""
        has_collider = self._colliders >= 0
        forces = to_host(self._forces).reshape(-1, 4)[has_collider, :3]
        on_model = weight * self._weights_on_model[has_collider, None] * forces
        np.subtract.at(on_colliders, self._colliders[has_collider], on_model)


class SurfaceContact(Term):
    """Contact of the model's surfaces with each other and with colliders, and its friction.

    Attributes:
        current: The contacts of the present round, or None while there are none. `ContactRounds` sets them.
        memory: The forces of the pairs in the last round and the last step.
    """

    def __init__(self, contacts: Contacts) -> None:
        self.contacts = contacts
        self.current: PreparedContacts | None = None
        self.memory = PairMemory()

    def add_gradient(self) -> np.ndarray | float:
        return self.current.add_gradient() if self.current else 0.0

    def add_hessian(self) -> None:
        if self.current:
            self.current.add_hessian()

    def matrix_free_products(self) -> list[Callable[[], None]]:
        return self.current.products if self.current else []

    def iterates(self) -> list[Iterates]:
        return [self.current.iterates] if self.current else []

    def count_forces(self, weight: float) -> None:
        if self.current:
            self.current.count_forces(weight, self.contacts.host_impulses)

    def forget(self, is_moved: bool) -> None:
        if is_moved:
            self.memory.forget()

    def declare(self, state: State) -> None:
        self.memory.declare(state)
