"""The arrays and launches of the broad phase, and of the searches for tangles."""

import math

import numpy as np

from ...arrays import to_device, to_host
from ...runtime.devices import assign, empty
from ...runtime.kernels import Launch
from ...runtime.kinds import Device, DeviceArray
from ..linear.matrix import moved
from . import broad, tangles
from . import counts as slots
from .broad import PatchPairs, Tree
from .paths import Paths, as_listed
from .surfaces import Patches, Surfaces
from .tangles import MOST_PARTNERS, NO_PARTNER, Tangles, TouchDistances

_PAIRS_PER_PATCH = 32  # The list starts with this much room.


def fresh_counts(num_points: int, num_patches: int) -> np.ndarray:
    """Return counts with which the next launches list all pairs anew."""
    counts = np.zeros(slots.NUM_SLOTS, np.int64)
    counts[[slots.ALWAYS, slots.OPEN, slots.PAIRS_OUTDATED, slots.INTERVAL_ENDS]] = slots.ALL
    counts[slots.SUBSTEPS_DONE] = 1
    counts[slots.MOTION_BOUNDS :] = -slots.ALL
    counts[slots.MOVING_POINTS] = num_points
    counts[slots.MOVING_PATCHES] = num_patches
    return counts


class Detector:
    """Finds which patches are near each other, and which elements are tangled.

    Args:
        padding: For each body, what its patches' boxes are widened by.
        edge_length: The length in which the points' boxes are measured.
        meets_itself: Whether the model is paired with itself, or only with the mesh colliders.

    Attributes:
        capacity: How many pairs of patches the list has room for.
    """

    def __init__(
        self, surfaces: Surfaces, padding: np.ndarray, edge_length: float, meets_itself: bool, device: Device
    ) -> None:
        self._device = device
        self.meets_itself = meets_itself
        self.edge_length = edge_length
        self._num_points = len(surfaces.rest)
        self.patches: Patches = moved(surfaces.patches, device)
        self.num_patches = len(surfaces.patches.table) - 1
        self.num_model_patches = surfaces.num_model_patches
        self._first_partner = 0 if meets_itself else self.num_model_patches

        self._level_starts = broad.level_starts_for(self.num_patches)
        self._tree = Tree(
            point_boxes=to_device(np.zeros(broad.POINT_BOX_SIZE * self._num_points), device),
            nodes=to_device(np.full(broad.NODE_SIZE * self._level_starts[-1], np.inf), device),  # Empty.
            level_starts=to_device(self._level_starts, device),
            padding=to_device(padding, device),
            common_move=to_device(np.zeros(4), device),
            edge_length=edge_length,
        )
        self.tangles = Tangles(
            partners=to_device(np.full(MOST_PARTNERS * self._num_points, NO_PARTNER, np.int32), device),
            found=to_device(np.full(MOST_PARTNERS * self._num_points, NO_PARTNER, np.int32), device),
            is_patch_tangled=to_device(np.zeros(self.num_patches, np.int32), device),
        )
        self._spans = to_device(np.zeros((self.num_model_patches, 4), np.int64), device)
        self.allocate_pairs(_PAIRS_PER_PATCH * self.num_model_patches + 1)

    def allocate_pairs(self, capacity: int) -> None:
        """Start an empty list with room for so many pairs. Launches that were made earlier are void."""
        self.capacity = capacity
        self.pairs = PatchPairs(
            spans=self._spans,
            patches=empty((2 * capacity, 2), np.int32, self._device),
            watched=empty(2 * capacity, np.int64, self._device),
            slack=empty(2 * capacity, float, self._device),
        )
        self.forget_pairs()

    def forget_pairs(self) -> None:
        """Let the next list inherit nothing from the present one."""
        assign(self._spans, np.zeros((self.num_model_patches, 4), np.int64))

    def partners(self) -> np.ndarray:
        """Return a copy on the host of the points that each point is tangled with, as a row for each."""
        return to_host(self.tangles.partners).reshape(-1, MOST_PARTNERS).copy()

    def set_partners(self, partners: np.ndarray) -> None:
        """Take rows like those that `partners` returns."""
        assign(self.tangles.partners, partners.ravel())
        assign(self.tangles.found, partners.ravel())

    def update_pairs(self, paths: Paths, counts: DeviceArray) -> list[Launch]:
        """Return the launches that list the pairs of patches again, if the last list no longer serves."""
        tree = self._tree
        num_chunks = math.ceil(self._num_points / broad.POINTS_PER_CHUNK)
        bound_motion = broad.bound_motion.over(0, num_chunks, paths, tree, counts)
        bound_points = broad.bound_point.over(0, self._num_points, as_listed(paths), tree)
        bound_patches = broad.bound_patch.over(0, self.num_patches, self.patches, tree)
        sizes_below_root = np.diff(self._level_starts)[:-1]
        refits = [broad.refit_node.over(0, size, level, tree) for level, size in enumerate(sizes_below_root)]
        list_pairs = broad.list_pairs.over(
            0, self.num_model_patches, tree, self.pairs, counts, self._first_partner
        )
        return [
            bound_motion.up_to(counts, slots.OPEN),
            broad.decide_to_relist.over(0, 1, tree, counts),
            bound_points.up_to(counts, slots.RELISTING, slots.MOVING_POINTS),
            bound_patches.up_to(counts, slots.RELISTING, slots.MOVING_PATCHES),
            *(refit.up_to(counts, slots.RELISTING) for refit in refits),
            list_pairs.up_to(counts, slots.RELISTING),
        ]

    def search_tangles(
        self, search: int, paths: Paths, touching: TouchDistances, counts: DeviceArray, flag: int
    ) -> list[Launch]:
        """Return the launches that gather partners in `tangles.found`, if the slot `flag` is set.

        Any search but FOLLOW starts from nothing, and so drops what has parted.
        """
        launches = []
        if search != tangles.FOLLOW:
            clear = tangles.overwrite_partners.over(
                0, self._num_points, self.tangles.partners, self.tangles.found, True
            )
            launches.append(clear.up_to(counts, flag))
        mark = tangles.mark_tangled_patch.over(0, self.num_patches, self.patches, self.tangles)
        find = tangles.find_tangles.over(
            0, self.capacity, search, self.patches, self.pairs, paths.start, self.tangles, touching, counts
        )
        return [*launches, mark.up_to(counts, flag), find.up_to(counts, flag, slots.PAIRS)]

    def adopt_found_partners(self, counts: DeviceArray, flag: int) -> list[Launch]:
        """Return the launches that put what a search has found in force, if the slot `flag` is set."""
        adopt = tangles.overwrite_partners.over(
            0, self._num_points, self.tangles.found, self.tangles.partners, False
        )
        mark = tangles.mark_tangled_patch.over(0, self.num_patches, self.patches, self.tangles)
        return [adopt.up_to(counts, flag), mark.up_to(counts, flag)]

    def count_end_crossings(self, paths: Paths, touching: TouchDistances, counts: DeviceArray) -> Launch:
        """Return the launch that counts the tangles' crossings at the paths' ends, if they may have grown."""
        arguments = self.patches, self.pairs, paths.end, self.tangles, touching, counts
        count = tangles.find_tangles.over(0, self.capacity, tangles.COUNT, *arguments)
        return count.up_to(counts, slots.OPEN, slots.CHECKED_PAIRS)
