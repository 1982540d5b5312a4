"""The meshes that `simulate --collider` puts in the way, which may move."""

import math
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ..meshes import Mesh
from ..meshes.animated import load_animation
from ..meshes.formats.animation import Animation
from ..meshes.mesh import rebuilt
from ..solver import MeshCollider
from .terminal import note

Transform = Callable[[np.ndarray], np.ndarray]

# Points in rows, times one of these, have y up.
TO_Y_UP = {"y": np.eye(3), "z": np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]])}


def load_collider(path: Path, fps: float, max_nodes: int | None) -> Animation:
    with warnings.catch_warnings():  # A split seam or a doubled face does a collider no harm.
        warnings.filterwarnings("ignore", ".*(coincident vertices|stored twice)")
        return load_animation(path, fps, max_nodes)


def into_scene(path: Path, collider: Mesh, main: Mesh, up: str, stage: Transform) -> Transform:
    """Return the function that takes a collider's points to where the solver sees them.

    `stage` does that for the points of `main`, the simulated mesh. Units and axes are converted only where
    both formats have them, as USD and glTF do.
    """
    ratio = collider._meters / main._meters if collider._meters and main._meters else 1.0
    if ratio != 1:
        note(f"{path} has units of {collider._meters:g} m, and is converted to those of the simulated mesh")
    rotation = np.eye(3)
    if collider._up and main._up:
        rotation = TO_Y_UP[collider._up] @ TO_Y_UP[main._up].T
    elif collider._up not in (None, up):
        note(f"{path} has {collider._up} up, and is taken as it stands, with {up} up; see --up")
    return lambda points: stage((points * ratio) @ rotation)


class Body:
    """A mesh collider, and its pose in any frame.

    Attributes:
        last_moving_frame: After this frame it stands still. It is 0 if the body never moves.
    """

    def __init__(
        self, path: Path, animation: Animation, fps: float, place: Transform, surface: dict[str, Any]
    ) -> None:
        self._animation = animation
        self._fps = fps
        self._place = place
        self.last_moving_frame = math.ceil(animation.seconds * fps)
        try:
            self.mesh = rebuilt(animation.mesh, self.points_in(0))
            self.collider = MeshCollider(self.mesh, **surface)
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None

    def points_in(self, frame: int) -> np.ndarray:
        return self._place(self._animation.points_at(frame / self._fps))

    def poses_until(self, frame: int) -> np.ndarray:
        """Return its points in every frame up to this one, or only in the first if it never moves."""
        count = frame + 1 if self.last_moving_frame else 1
        return np.array([self.points_in(each) for each in range(count)])
