"""Where surfaces start from, and what is kept of that when a simulation is copied or built again.

Two things can't be worked out from the particles and the colliders' poses. In a pinch, a mesh collider's
vertices are behind its pose, which may be on the far side of the cloth. And pairs that are pressed together
have sides, though they may be as near as pairs that were placed touching. So both are kept, for each surface
that stays. Surface 0 is the model where it meets itself, and the others are the mesh colliders.
"""

from typing import Any

import numpy as np

from ...arrays import to_host
from ..particles.particles import Particles
from ..particles.rows import FARTHEST
from .colliders import Colliders
from .meshes import Body, checksum_of, posed
from .tangles import SLOTS

# As a share of the least thickness. A lag below it is rounding, and is within the gap that the guard keeps.
_ROUNDING = 0.05
_NO_CHECKSUM = -1


def _largest_first(partners: np.ndarray) -> np.ndarray:
    """Return rows of partners as `Tangles` has them."""
    return np.sort(partners, axis=1)[:, ::-1][:, :SLOTS].astype(np.int32)


class Placement:
    """Works on host arrays with a row for each point: the particles, a spare one, and the bodies' vertices.

    Attributes:
        is_searched: For each surface, whether the pairs that were placed touching or crossed are known.
    """

    def __init__(
        self, particles: Particles, colliders: Colliders, bodies: list[Body], self_thickness: float
    ) -> None:
        self._particles = particles
        self._colliders = colliders
        self._bodies = bodies
        self._self_thickness = self_thickness
        sizes = [particles.count + 1, *(body.last - body.first for body in bodies)]
        self._surface_of = np.repeat(np.arange(len(sizes)), sizes)
        self.is_searched = np.zeros(len(sizes), bool)

    def _as_posed(self) -> np.ndarray:
        """Return the points, with every collider at the pose that it was given."""
        particles = self._particles
        origin = to_host(particles.origin)
        own = (to_host(particles.state).astype(float) + to_host(particles.moves)).reshape(-1, 4)[:, :3]
        return np.vstack([own, *(posed(body.placed.pose) - origin for body in self._bodies)])

    def start(self, last: np.ndarray, least: float) -> np.ndarray:
        """Return the points to start from, given where the last step left them and the least thickness.

        Colliders that were held back stay so, unless the user has put all free particles somewhere else.
        """
        start = self._as_posed()
        if not last.any() or not (np.abs(last) < FARTHEST).all():  # There was no step, or it blew up.
            return start
        distances = np.abs(start - last).max(axis=1)
        is_free = to_host(self._particles.state)[3::4] > 0
        if self.is_searched.any() or (distances[: len(is_free)][is_free] < least).any():
            for body in self._bodies:
                if distances[body.first : body.last].max() > _ROUNDING * least:
                    start[body.first : body.last] = last[body.first : body.last]
        return start

    def _surfaces_of_pairs(self, partners: np.ndarray) -> np.ndarray:
        """Return the surface for each slot of `partners`. One point of every pair is the model's."""
        return np.maximum(self._surface_of[:, None], self._surface_of[partners])

    def merged(self, kept: np.ndarray, found: np.ndarray) -> tuple[np.ndarray, bool]:
        """Return the partners kept for searched surfaces and found for the others, and if any were found."""
        kept = np.where(self.is_searched[self._surfaces_of_pairs(kept)], kept, -1)
        found = np.where(self.is_searched[self._surfaces_of_pairs(found)], -1, found)
        return _largest_first(np.hstack([kept, found])), bool((found >= 0).any())

    def saved(self, start: np.ndarray, partners: np.ndarray | None) -> dict[str, Any]:
        """Return the rows in the mesh's numbering, with a key that says which surfaces have been searched.

        A collider that has been assigned another mesh has no rows, and None in the key.
        """
        particles = self._particles
        rows = [particles.rank, np.array([particles.spare])]
        keys: list[Any] = []
        for body, is_searched in zip(self._bodies, self.is_searched[1:], strict=True):
            if checksum_of(body.placed.shape) == body.checksum:
                rows.append(np.arange(body.first, body.last))
                keys.append((body.placed.shape._identity, body.checksum if is_searched else _NO_CHECKSUM))
            else:
                keys.append(None)
        order = np.concatenate(rows)
        saved = {
            "key": (self._self_thickness if self.is_searched[0] else 0.0, keys),
            "is_placed": bool(self.is_searched.any()),
            "origin": to_host(particles.origin).copy(),
            "start": start[order],
        }
        if partners is not None:
            numbers = np.full(len(start) + 1, -1)  # The last is for empty slots.
            numbers[order] = np.arange(len(order))
            saved["partners"] = numbers[partners[order]]
        return saved

    def restore(self, saved: dict[str, Any]) -> tuple[np.ndarray, np.ndarray]:
        """Return the start and the partners, for the surfaces that there are now.

        The colliders must have been restored first.
        """
        particles = self._particles
        self_thickness, keys = saved["key"]
        self.is_searched[0] = self_thickness > 0 or not self._self_thickness
        rows = [particles.rank, np.array([particles.spare])]
        for key, (placed, size) in zip(keys, self._colliders.restored_meshes, strict=True):
            if key is None:
                continue
            if placed is None:
                rows.append(np.full(size, -1))
                continue
            number = self._colliders.meshes.index(placed)
            body = self._bodies[number]
            rows.append(np.arange(body.first, body.last))
            self.is_searched[1 + number] = key[1] == body.checksum
        self.is_searched &= bool(saved["is_placed"])
        # For each saved row, this has its point now, or -1.
        points = np.concatenate(rows)
        stays = points >= 0

        start = self._as_posed()
        shift = saved["origin"].astype(float) - to_host(particles.origin)
        start[points[stays]] = saved["start"][stays] + shift

        partners = np.full((len(start), SLOTS), -1)
        if saved["is_placed"] and "partners" in saved:
            partners[points[stays]] = np.append(points, -1)[saved["partners"][stays]]
            surfaces = self._surfaces_of_pairs(partners)
            if not self._self_thickness:
                partners[surfaces == 0] = -1
            if None in keys or np.count_nonzero(partners >= 0) < np.count_nonzero(saved["partners"] >= 0):
                # Count the tangles that are left again, or they could grow to the size of those that went.
                self.is_searched[surfaces[partners >= 0]] = False
        return start, _largest_first(partners)
