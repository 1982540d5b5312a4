"""The meshes that `simulate --collider` puts in the way, which may move."""

import math
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np

from ..meshes import Mesh
from ..meshes.animated import load_animation
from ..meshes.formats.animation import Animation
from ..meshes.mesh import units_of, with_points
from ..solver import MeshCollider
from .placement import TO_Y_UP, Placement
from .terminal import note

Transform = Callable[[np.ndarray], np.ndarray]


def load_collider(path: Path, fps: float, collider_fps: float | None, max_nodes: int | None) -> Animation:
    """Load a collider's mesh, with its motion if it has any. The rates are the values of their flags."""
    with warnings.catch_warnings():  # A split seam or a doubled face does a collider no harm.
        warnings.filterwarnings("ignore", ".*(coincident vertices|stored twice)")
        return load_animation(path, collider_fps or fps, max_nodes, overrides_fps=collider_fps is not None)


def collider_transform(path: Path, collider: Mesh, simulated: Mesh, placement: Placement) -> Transform:
    """Return the function that takes a collider's points to the solver's coordinates.

    It takes them to the units and axes of the `simulated` mesh, and from there by that mesh's `placement`.
    Units and axes are converted only where both formats have them, as USD and glTF do.
    """
    own = units_of(collider)
    wanted = units_of(simulated)
    unit_ratio = 1.0
    if own.meters and wanted.meters:
        unit_ratio = own.meters / wanted.meters
    if unit_ratio != 1:
        note(f"{path} has units of {own.meters:g} m, and is converted to those of the simulated mesh")
    rotation = np.eye(3)
    if own.up and wanted.up:
        rotation = TO_Y_UP[own.up] @ TO_Y_UP[wanted.up].T
    elif own.up not in (None, placement.up):
        note(f"{path} has {own.up} up, and is taken as it stands, with {placement.up} up; see --up")
    return lambda points: placement.to_solver((points * unit_ratio) @ rotation)


class Body:
    """A mesh collider, and its pose in any frame. All its points are in the solver's coordinates.

    Attributes:
        mesh, collider: The body in frame 0, as a Mesh and as the solver takes it.
        seconds: How long it moves.
        last_moving_frame: After this frame it stands still. It is 0 if the body never moves.
    """

    def __init__(
        self,
        path: Path,
        animation: Animation,
        fps: float,
        to_solver: Transform,
        *,
        friction: float,
        thickness: float,
    ) -> None:
        self._animation = animation
        self._fps = fps
        self._to_solver = to_solver
        self.seconds = animation.seconds
        self.last_moving_frame = math.ceil(animation.seconds * fps)
        try:
            self.mesh = with_points(animation.mesh, self.points_in(0))
            self.collider = MeshCollider(self.mesh, friction=friction, thickness=thickness)
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None

    def points_in(self, frame: int) -> np.ndarray:
        """Return its (n, 3) points in one frame."""
        return self._to_solver(self._animation.points_at(frame / self._fps))

    def poses_in(self, frames: list[int]) -> np.ndarray:
        """Return its points in each of these frames, or only in the first if it never moves."""
        return np.array([self.points_in(frame) for frame in (frames if self.last_moving_frame else [0])])
