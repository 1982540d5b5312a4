"""Where surfaces start from, and what is kept of that when a simulation is copied or built again.

Two things can't be worked out from the particles and the colliders' poses. In a pinch, a mesh collider's
vertices are behind its pose, which may be on the far side of the cloth. And pairs that are pressed together
have sides, though they may be as near as pairs that were placed touching. So both are kept, for each surface
that stays. Surface 0 is the model where it meets itself, and the others are the mesh colliders.
"""

import numpy as np

from ...arrays import to_host
from ..particles.particles import Particles
from ..particles.rows import FARTHEST
from ..state import Role, State, Values
from .meshes import MeshBody, posed_points
from .tangles import MOST_PARTNERS, NO_PARTNER

# As a share of the least clearance. A lag below it is rounding, and is within the gap that the guard keeps.
_ROUNDING = 0.05


def _largest_first(partners: np.ndarray) -> np.ndarray:
    """Return rows of partners as `Tangles` has them."""
    return np.sort(partners, axis=1)[:, ::-1][:, :MOST_PARTNERS].astype(np.int32)


def _component_of(body: MeshBody) -> str:
    return f"mesh_contacts.{body.placed.number}"


class Placement:
    """Works on host arrays with a row for each point: the particles, a spare one, and the bodies' vertices.

    Attributes:
        is_searched: For each surface, whether the pairs that were placed touching or crossed are known.
    """

    def __init__(self, particles: Particles, bodies: list[MeshBody], self_thickness: float) -> None:
        self._particles = particles
        self._bodies = bodies
        self._self_thickness = self_thickness
        sizes = [particles.count + 1, *(body.num_points for body in bodies)]
        self._surface_of = np.repeat(np.arange(len(sizes)), sizes)
        self.is_searched = np.zeros(len(sizes), bool)

    def _as_posed(self) -> np.ndarray:
        """Return the points, with every collider at the pose that it was given."""
        particles = self._particles
        origin = to_host(particles.origin)
        rows = to_host(particles.position_rows).astype(float) + to_host(particles.remainder_rows)
        of_bodies = [posed_points(body.placed.pose) - origin for body in self._bodies]
        return np.vstack([rows.reshape(-1, 4)[:, :3], *of_bodies])

    def start(self, last: np.ndarray, least_clearance: float) -> np.ndarray:
        """Return the points to start from, given where the last step left them.

        Colliders that were held back stay so, unless the user has put all free particles somewhere else.
        """
        start = self._as_posed()
        if not last.any() or not (np.abs(last) < FARTHEST).all():  # There was no step, or it blew up.
            return start
        distances = np.abs(start - last).max(axis=1)
        is_free = to_host(self._particles.position_rows)[3::4] > 0
        has_any_stayed = (distances[: len(is_free)][is_free] < least_clearance).any()
        if self.is_searched.any() or has_any_stayed:
            for body in self._bodies:
                if distances[body.rows].max() > _ROUNDING * least_clearance:
                    start[body.rows] = last[body.rows]
        return start

    def _surfaces_of_pairs(self, partners: np.ndarray) -> np.ndarray:
        """Return the surface for each slot of `partners`. One point of every pair is the model's."""
        return np.maximum(self._surface_of[:, None], self._surface_of[partners])

    def merged(self, kept: np.ndarray, found: np.ndarray) -> tuple[np.ndarray, bool]:
        """Return the partners kept for searched surfaces and found for the others, and if any were found."""
        kept = np.where(self.is_searched[self._surfaces_of_pairs(kept)], kept, NO_PARTNER)
        found = np.where(self.is_searched[self._surfaces_of_pairs(found)], NO_PARTNER, found)
        return _largest_first(np.hstack([kept, found])), bool((found >= 0).any())

    # Saved arrays have the particles in the mesh's numbering, the spare row, and then the bodies' vertices.

    def _saved_order(self) -> np.ndarray:
        """Return the point that each row of a saved array is for."""
        particles = self._particles
        return np.concatenate([particles.rank, np.arange(particles.spare, len(self._surface_of))])

    def saved_points(self, points: np.ndarray) -> np.ndarray:
        """Return a row for each point, in the saved order."""
        return points[self._saved_order()]

    def saved_partners(self, partners: np.ndarray) -> np.ndarray:
        """Return the points' partners, with both the rows and their entries in the saved order."""
        order = self._saved_order()
        row_of_point = np.full(len(order) + 1, NO_PARTNER)  # The last is for empty slots.
        row_of_point[order] = np.arange(len(order))
        return row_of_point[partners[order]]

    def declare(self, state: State) -> None:
        """Declare which surfaces have been searched, and where each body's rows are in the saved arrays."""
        state.declare("contacts.is_placed", Role.INPUT, lambda: bool(self.is_searched.any()))
        meets_itself = self._self_thickness > 0
        state.declare(
            "contacts.is_self_searched", Role.INPUT, lambda: meets_itself and bool(self.is_searched[0])
        )
        for surface, body in enumerate(self._bodies, 1):
            self._declare_body(state, surface, body)

    def _declare_body(self, state: State, surface: int, body: MeshBody) -> None:
        component = _component_of(body)
        state.declare(f"{component}.first_point", Role.INPUT, lambda: body.first_point)
        state.declare(f"{component}.checksum", Role.INPUT, lambda: body.checksum)
        state.declare(f"{component}.is_searched", Role.INPUT, lambda: bool(self.is_searched[surface]))

    def load(self, values: Values) -> tuple[np.ndarray, np.ndarray]:
        """Return the start and the partners that saved values give the surfaces that there are now.

        The particles and the colliders must have been loaded first.
        """
        particles = self._particles
        saved_start = values["contacts.start"]
        self.is_searched[0] = values["contacts.is_self_searched"] or not self._self_thickness
        # For each saved row, this has its point now, or -1 if its collider has left or has another mesh.
        points = np.full(len(saved_start), -1)
        points[: particles.count + 1] = np.append(particles.rank, particles.spare)
        for surface, body in enumerate(self._bodies, 1):
            component = _component_of(body)
            if values.get(f"{component}.checksum") == body.checksum:
                first_row = values[f"{component}.first_point"]
                points[first_row : first_row + body.num_points] = np.arange(body.first_point, body.end_point)
                self.is_searched[surface] = values[f"{component}.is_searched"]
        was_placed = bool(values["contacts.is_placed"])
        self.is_searched &= was_placed
        stays = points >= 0

        start = self._as_posed()
        start[points[stays]] = saved_start[stays] + particles.shift_from(values)

        partners = np.full((len(start), MOST_PARTNERS), NO_PARTNER)
        if was_placed and "contacts.partners" in values:
            saved_partners = values["contacts.partners"]
            partners[points[stays]] = np.append(points, NO_PARTNER)[saved_partners[stays]]
            surfaces = self._surfaces_of_pairs(partners)
            if not self._self_thickness:
                partners[surfaces == 0] = NO_PARTNER
            if np.count_nonzero(partners >= 0) < np.count_nonzero(saved_partners >= 0):
                # Count the tangles that are left again, or they could grow to the size of those that went.
                self.is_searched[surfaces[partners >= 0]] = False
        return start, _largest_first(partners)
