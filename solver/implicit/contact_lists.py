"""A round's contacts on the host: their order, their depths, and how stiff each may be."""

from typing import NamedTuple

import numpy as np

from ...arrays import to_host
from ..contact import records
from ..contact.records import IDS_PER_CONTACT, VALUES_PER_CONTACT, Records
from .multipliers import pair_keys
from .terms.penalty import LEAST_PENALTY

# Where one side is fixed, a penalty is at most a multiple of the material's stiffness. A face on an analytic
# collider has its corners' own contacts beside it, and needs less than one on a mesh.
_FACTOR_ON_MESH = 30.0
_FACTOR_ON_SHAPE = 2.0
# Between two free sides, a penalty beyond this multiple of their inertia stalls the solve.
_MOST_OVER_INERTIA = 300.0
# The two sides' weights have opposite signs. If the free points' weights cancel less than this, one is fixed.
_ONE_SIDED = 0.99
# A particle is pinched if the forces of fixed surfaces on it cancel to less than this share of their sum.
_PINCHED = 0.3


class Penalties(NamedTuple):
    """Stiffnesses for each contact, in N/m.

    Attributes:
        inertial: One that only outweighs inertia. It serves for as long as the colliders are soft.
        softest, stiffest: The bounds on the one that serves after that.
    """

    inertial: np.ndarray
    softest: np.ndarray
    stiffest: np.ndarray


class ContactList(NamedTuple):
    """Contacts on the host, as rows of the arrays that `contact.records` describes."""

    ids: np.ndarray
    values: np.ndarray

    @staticmethod
    def that_can_push(found: Records, count: int, num_free: int) -> "ContactList":
        """Return those among the `count` found, in an order that doesn't depend on the threads."""
        rows = max(count, 1)
        listed = ContactList(
            to_host(found.ids[: IDS_PER_CONTACT * rows]).reshape(-1, IDS_PER_CONTACT)[:count],
            to_host(found.values[: VALUES_PER_CONTACT * rows]).reshape(-1, VALUES_PER_CONTACT)[:count],
        )
        can_move = ((listed.points < num_free) & (listed.weights != 0)).any(axis=1)
        return listed._sorted(np.flatnonzero(can_move & (listed.ids[:, records.STATUS] == records.IDLE)))

    def _sorted(self, chosen: np.ndarray) -> "ContactList":
        order = chosen[np.argsort(pair_keys(self.ids[chosen]), kind="stable")]
        return ContactList(self.ids[order], self.values[order])

    def with_those_of(self, other: "ContactList", is_wanted: np.ndarray) -> "ContactList":
        """Return these contacts, and the wanted ones of `other` that are not among them."""
        wanted = np.flatnonzero(is_wanted)
        added = wanted[~np.isin(pair_keys(other.ids[wanted]), pair_keys(self.ids))]
        if not len(added):
            return self
        both = ContactList(
            np.vstack([self.ids, other.ids[added]]), np.vstack([self.values, other.values[added]])
        )
        return both._sorted(np.arange(len(both.ids)))

    @property
    def points(self) -> np.ndarray:
        """Each contact's four points."""
        return self.ids[:, :4]

    @property
    def weights(self) -> np.ndarray:
        """The weights of those points' moves in the relative motion."""
        return self.values[:, :4]

    @property
    def normals(self) -> np.ndarray:
        """The directions in which the contacts push that motion."""
        return self.values[:, records.PLANE : records.PLANE + 3]

    @property
    def guarded_gaps(self) -> np.ndarray:
        """The distances that the guard keeps, by which depths are judged."""
        return self.values[:, records.GUARDED_GAP]

    @property
    def is_on_shape(self) -> np.ndarray:
        """Whether each contact is between a face and an analytic collider."""
        return self.ids[:, records.KIND] == records.ON_SHAPE

    def approaches(self, moves: np.ndarray) -> np.ndarray:
        """Return how far the particles' moves close each contact. The last move is the spare particle's."""
        corner_moves = moves[np.minimum(self.points, len(moves) - 1)]
        return -np.einsum("cx,cx->c", self.normals, np.einsum("ck,ckx->cx", self.weights, corner_moves))

    def depths(self, moves: np.ndarray) -> np.ndarray:
        """Return how far each contact is pressed in after those moves, and its collider's."""
        drags = self.values[:, records.DRAG : records.DRAG + 3]
        gaps = self.values[:, records.GAP] + np.einsum("cx,cx->c", self.normals, drags)
        return self.approaches(moves) - gaps

    def penalties(self, stiffness: np.ndarray, inertia: np.ndarray, normal_forces: np.ndarray) -> Penalties:
        """Return for each contact the weighted harmonic means of what suits its free points.

        Args:
            stiffness, inertia: The material's stiffness at each free particle, and its mass over h**2.
            normal_forces: The contacts' last forces.
        """
        is_free = self.points < len(stiffness)
        particles = np.where(is_free, self.points, 0)
        weights = self.weights * is_free
        shares = np.abs(weights) / np.abs(weights).sum(axis=1, keepdims=True)
        has_fixed_side = np.abs((np.sign(weights) * shares).sum(axis=1)) > _ONE_SIDED

        def means(of_points: np.ndarray) -> np.ndarray:
            return 1 / (shares / of_points).sum(axis=1)

        material = stiffness[particles]
        inertial = inertia[particles]
        least = LEAST_PENALTY * inertial
        factors = np.where(self.is_on_shape, _FACTOR_ON_SHAPE, _FACTOR_ON_MESH)[:, None]
        against_fixed = factors * (material + inertial)
        against_free = np.minimum(material, _MOST_OVER_INERTIA * inertial)
        softest = means(least + has_fixed_side[:, None] * material)
        stiffest = means(least + np.where(has_fixed_side[:, None], against_fixed, against_free))

        # Between two fixed surfaces, a stiffer contact opens no gap, and only presses harder on the other.
        forces = weights * (has_fixed_side * normal_forces)[:, None]
        is_pinched = has_fixed_side & _is_pinched(particles, forces, self.normals)
        return Penalties(means(least), softest, np.where(is_pinched, softest, stiffest))


def _is_pinched(particles: np.ndarray, forces: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """Return whether each contact pushes a particle on which these forces on the points nearly cancel."""
    gross = np.bincount(particles.ravel(), np.abs(forces).ravel())
    net = [np.bincount(particles.ravel(), (forces * axis[:, None]).ravel()) for axis in normals.T]
    cancels = np.linalg.norm(net, axis=0) < _PINCHED * gross
    return (cancels[particles] & (forces != 0)).any(axis=1)
