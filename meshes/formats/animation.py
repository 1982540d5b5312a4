"""What the readers of moving meshes return."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..mesh import Mesh


class Animation(NamedTuple):
    """A mesh whose poses are worked out one at a time, so that a long run needs no more memory.

    Attributes:
        mesh: The mesh at the start.
        seconds: How long it moves. This is 0 for a mesh that stands still.
        points_at: Gives the (n, 3) points at a time in seconds from the start. The last pose lasts.
    """

    mesh: Mesh
    seconds: float
    points_at: Callable[[float], np.ndarray]


def standing_still(mesh: Mesh) -> Animation:
    """Return an animation in which `mesh`, which must have points, never moves."""
    points = np.asarray(mesh.points)
    return Animation(mesh, seconds=0.0, points_at=lambda time: points)
