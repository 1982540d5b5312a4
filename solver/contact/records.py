"""The list of contacts: each is a plane that a weighted sum of four points' motions must not pass.

relative motion = drag + sum(weight[k] * motion of particle[k])
constraint:       gap + dot(normal, relative motion) >= 0
"""

from typing import NamedTuple

from ...runtime.compiling import inline
from ...runtime.intrinsics import atomic_add, load_row, store_row
from ...runtime.kinds import DeviceArray, Real
from ..vectors import Vector
from .closest import PointIds, Weights
from .counts import CONTACTS

# The columns of a contact's row of `Records.ids`, after its four points.
KIND = 4
COLLIDER = 5
STATUS = 6
IDS_PER_CONTACT = 8

# The columns of its row of `Records.values`, after its four weights. Each vector and the number after it are
# read in one load.
PLANE = 4  # The normal.
GAP = 7
DRAG = 8
FRICTION_COEFFICIENT = 11
IMPULSE = 12  # What the contact has pushed so far in this substep, as mass times distance.
GUARDED_GAP = 15
ANCHOR = 16  # The relative motion at which it last stuck. Friction undoes what it has slipped from there.
VALUES_PER_CONTACT = 20

# The kinds of contact.
VERTEX_AND_TRIANGLE = 0
TWO_EDGES = 1
ON_SHAPE = 2  # A triangle or an edge on an analytic collider.

# A contact's status.
IDLE = 0  # It is well open.
CLOSING = 1  # It may soon have to push, so every pass looks at it.
ACTIVE = 2  # It has pushed.
GUARD_ONLY = 3  # It never will, and is listed only for the guard to check.

NO_COLLIDER = -1


class Records(NamedTuple):
    """The contacts, as a row of int32 and a row of float64 for each."""

    ids: DeviceArray
    values: DeviceArray


class Contact(NamedTuple):
    """One contact, as detection finds it.

    Attributes:
        collider: The collider's place in the simulation's list, or NO_COLLIDER for self-collision.
        gap: How far the elements may approach along the normal from where they start.
        drag: What the collider's own motion adds to the relative motion.
        guarded_gap: The distance that the guard keeps between the elements, whatever the solver does.
    """

    points: PointIds
    kind: int
    collider: int
    status: int
    weights: Weights
    normal: Vector
    gap: Real
    drag: Vector
    friction: Real
    guarded_gap: Real


class ContactOutput(NamedTuple):
    """Where detection puts its contacts. Points from `num_particles` on are not particles."""

    records: Records
    counts: DeviceArray
    num_particles: int


@inline
def point_ids_of(records: Records, contact: int) -> PointIds:
    """Return a contact's four points."""
    return load_row(records.ids, IDS_PER_CONTACT * contact)


@inline
def append_contact(output: ContactOutput, contact: Contact) -> None:
    """Add a contact to the list. A full list goes on counting, so that the host learns the room it needs."""
    ids, values = output.records
    i = atomic_add(output.counts, CONTACTS, 1)
    if IDS_PER_CONTACT * i < len(ids):
        store_row(ids, IDS_PER_CONTACT * i, contact.points)
        store_row(ids, IDS_PER_CONTACT * i + KIND, (contact.kind, contact.collider, contact.status, 0))
        row = VALUES_PER_CONTACT * i
        store_row(values, row, contact.weights)
        store_row(values, row + PLANE, (*contact.normal, contact.gap))
        store_row(values, row + DRAG, (*contact.drag, contact.friction))
        store_row(values, row + IMPULSE, (0.0, 0.0, 0.0, contact.guarded_gap))
