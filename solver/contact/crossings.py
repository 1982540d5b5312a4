"""Counts the edges that pass through triangles, on the host."""

import numpy as np

from ...runtime.programs import launch
from ..model.model import Model
from . import counts as slots
from .colliders import Colliders
from .detector import Detector, fresh_counts
from .meshes import posed_mesh, posed_points
from .paths import Paths
from .surfaces import surfaces_of
from .tangles import PLACE, TouchDistances

_BOX_SCALE = 1e-6  # In edge lengths. Nothing moves, so the points' boxes need next to no margin.


class CrossingCounter:
    """Counts crossings within a model, and between it and its mesh colliders, with a detector of its own."""

    def __init__(self, model: Model, colliders: Colliders) -> None:
        self._meshes = colliders.meshes
        in_mesh_order = np.arange(len(model.points))
        surfaces = surfaces_of(model, in_mesh_order, [posed_mesh(placed) for placed in self._meshes])
        zero_for_each_body = np.zeros(len(self._meshes) + 1)
        self._never_touching = TouchDistances(when_placed=0.0, until_parted=zero_for_each_body)
        self._detector = Detector(
            surfaces,
            padding=zero_for_each_body,
            edge_length=_BOX_SCALE * (surfaces.edge_length or 1),
            meets_itself=True,
            device="cpu",
        )

    def count(self, positions: np.ndarray) -> int:
        """Return the number of crossings with the model at `positions`, and the colliders at their poses."""
        detector = self._detector
        spare = np.zeros((1, 3))
        points = np.vstack([positions, spare, *(posed_points(placed.pose) for placed in self._meshes)])
        masses = np.ones(len(points))
        rows = np.column_stack([points, masses]).ravel()
        none_suspect = np.zeros(len(points), np.int32)
        paths = Paths(start=rows, end=rows, listed_end=rows.copy(), last_move=rows, is_suspect=none_suspect)
        while True:
            counts = fresh_counts(len(points), detector.num_patches)
            launch("cpu", *detector.update_pairs(paths, counts))
            if counts[slots.PAIRS] <= detector.capacity:
                break
            detector.allocate_pairs(2 * int(counts[slots.PAIRS]))
        launch("cpu", *detector.search_tangles(PLACE, paths, self._never_touching, counts, slots.ALWAYS))
        return int(counts[slots.CROSSINGS])
