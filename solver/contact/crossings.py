"""Counts the edges that pass through triangles, on the host."""

import numpy as np

from ...runtime.programs import launch
from ..model.model import Model
from . import counts as c
from .broad import Paths
from .colliders import Colliders
from .detector import Detector, fresh_counts
from .meshes import posed
from .surfaces import surfaces_of
from .tangles import PLACE


class Census:
    def __init__(self, model: Model, colliders: Colliders) -> None:
        self._meshes = colliders.meshes
        meshes = [(posed(placed.pose), placed.shape._triangles) for placed in self._meshes]
        surfaces = surfaces_of(model, np.arange(len(model.points)), meshes)
        self._padding = np.zeros(len(meshes) + 1)
        self._detector = Detector(surfaces, self._padding, 1e-6 * (surfaces.edge or 1), True, "cpu")

    def count(self, positions: np.ndarray) -> int:
        points = np.vstack([positions, np.zeros((1, 3)), *(posed(placed.pose) for placed in self._meshes)])
        rows, detector = np.column_stack([points, np.ones(len(points))]).ravel(), self._detector
        paths = Paths(rows, rows, np.empty_like(rows), rows)
        while True:
            counts = fresh_counts(len(points), detector.count)
            launch("cpu", *detector.pairing(paths, counts))
            if counts[c.PAIRS] <= detector.room:
                break
            detector.make_room(2 * int(counts[c.PAIRS]))
        launch("cpu", *detector.searching(PLACE, paths, (self._padding, 0.0), counts, c.ALWAYS))
        return int(counts[c.CROSSED])
