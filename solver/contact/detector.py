"""The arrays and launches that find what is near what."""

import numpy as np

from ...arrays import to_device, to_host
from ...runtime.devices import assign, empty
from ...runtime.kernels import Launch
from ...runtime.kinds import Array, Device
from ..linear.matrix import moved
from . import broad, tangles
from . import counts as c
from .broad import CHUNK, Pairs, Paths, Tree
from .surfaces import Surfaces

_PAIRS_A_PATCH = 48


def fresh_counts(points: int, patches: int) -> np.ndarray:
    counts = np.zeros(c.COUNTS, np.int64)
    counts[[c.ALWAYS, c.OPEN, c.OUTDATED]], counts[c.DRIFT :] = c.ALL, -c.ALL
    counts[[c.POINTS, c.PATCHES]] = points, patches
    return counts


class Detector:
    """`padding` is for each body's boxes. Without `meets_itself`, the model is paired only with colliders."""

    def __init__(
        self, surfaces: Surfaces, padding: np.ndarray, edge: float, meets_itself: bool, device: Device
    ) -> None:
        self.patches, self.own, self._device = moved(surfaces.patches, device), surfaces.own, device
        self.count, self._points = len(surfaces.patches.table) - 1, len(surfaces.rest)
        self._first_partner, self._levels = 0 if meets_itself else self.own, broad.level_starts(self.count)
        boxes = np.full(48 * self._levels[-1], np.inf)
        arrays = np.zeros(8 * self._points), boxes, self._levels, padding, np.zeros(4)
        self._tree = Tree._make([*(to_device(array, device) for array in arrays), edge])
        sizes = tangles.SLOTS * self._points, tangles.SLOTS * self._points, self.count
        self.tangles = tangles.Tangles._make(to_device(np.full(size, -1, np.int32), device) for size in sizes)
        self._spans = to_device(np.zeros((self.own, 4), np.int64), device)
        self.make_room(_PAIRS_A_PATCH * self.own + 1)

    def make_room(self, room: int) -> None:
        patches, near = empty((2 * room, 2), np.int32, self._device), empty(2 * room, np.int64, self._device)
        self.room, self.pairs = room, Pairs(self._spans, patches, near, empty(2 * room, float, self._device))
        self.forget_pairs()

    def forget_pairs(self) -> None:
        assign(self._spans, np.zeros((self.own, 4), np.int64))

    def partners(self) -> np.ndarray:
        """Return a copy on the host of the points that each point is tangled with, as a row for each."""
        return to_host(self.tangles.partners).reshape(-1, tangles.SLOTS).copy()

    def set_partners(self, partners: np.ndarray) -> None:
        assign(self.tangles.partners, partners.ravel())
        assign(self.tangles.found, partners.ravel())

    def pairing(self, paths: Paths, counts: Array) -> list[Launch]:
        """They list the pairs of patches again, if the last list no longer serves."""
        tree, sizes = self._tree, np.diff(self._levels)[:-1]
        listing = broad.list_pairs.over(0, self.own, tree, self.pairs, counts, self._first_partner)
        return [
            broad.survey.over(0, -(-self._points // CHUNK), paths, tree, counts).up_to(counts, c.OPEN),
            broad.decide.over(0, 1, tree, counts),
            broad.make_room.over(0, self._points, paths, tree).up_to(counts, c.RELIST, c.POINTS),
            broad.bound_patch.over(0, self.count, self.patches, tree).up_to(counts, c.RELIST, c.PATCHES),
            *(
                broad.refit.over(0, size, level, tree).up_to(counts, c.RELIST)
                for level, size in enumerate(sizes)
            ),
            listing.up_to(counts, c.RELIST),
        ]

    def searching(
        self, task: int, paths: Paths, gaps: tuple[Array, float], counts: Array, gate: int
    ) -> list[Launch]:
        """For tangles. Any task but FOLLOW starts from nothing, and so drops what has parted."""
        (partners, found, _), points = self.tangles, self._points
        args = task, self.patches, self.pairs, paths.start, self.tangles, gaps, counts
        return [
            tangles.adopt.over(0, points * (task != tangles.FOLLOW), partners, found, True).up_to(
                counts, gate
            ),
            tangles.mark.over(0, self.count, self.patches, self.tangles).up_to(counts, gate),
            tangles.find.over(0, self.room, *args).up_to(counts, gate, c.PAIRS),
            tangles.adopt.over(0, points, found, partners, False).up_to(counts, gate),
        ]
