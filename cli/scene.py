"""Setting up what `simulate` simulates: the mesh in the solver's coordinates, its model and its obstacles."""

import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays.arguments import real_number
from ..meshes import Mesh
from ..meshes.mesh import set_units, units_of, with_points
from ..solver import Collider, Model
from .bodies import Body
from .materials import make_model
from .obstacles import Obstacles
from .pins import choose_pins
from .placement import Placement


@dataclass(frozen=True)
class SceneFlags:
    """The flags that say what is simulated. `material` has those of material and load that were given."""

    fps: float
    pin: str
    scale: float | None
    up: str | None
    obstacles: Obstacles
    material: dict[str, Any]
    weld: bool
    max_nodes: int | None


@dataclass(frozen=True)
class Scene:
    """All that is simulated.

    Attributes:
        flags: The flags that it was made from, with the file's own scale and axis where none was given.
        file_mesh: The mesh in its file's units and axes.
        solver_mesh: The same mesh in the solver's coordinates, where `placement` takes it.
        connected: The indices of the vertices that are on some edge.
        edge_length: The length of the median edge, in meters.
        bodies, shapes: The colliders from files, and the spheres and the ground.
        self_collision_options: The solver's arguments for self-collision.
    """

    flags: SceneFlags
    file_mesh: Mesh
    solver_mesh: Mesh
    placement: Placement
    connected: np.ndarray
    edge_length: float
    pins: np.ndarray
    model: Model
    bodies: list[Body]
    shapes: list[Collider]
    self_collision_options: dict[str, float]

    def contact_options(self) -> dict[str, Any]:
        """Return the solver's arguments for all contact. The bodies come first among its colliders."""
        colliders = [*(body.collider for body in self.bodies), *self.shapes]
        return {"colliders": colliders, **self.self_collision_options}


def edge_lengths(mesh: Mesh, points: np.ndarray) -> np.ndarray:
    """Return the length of each of the mesh's edges, with its vertices at `points`."""
    return np.linalg.norm(points[mesh.edges[:, 0]] - points[mesh.edges[:, 1]], axis=1)


def _place(
    file: Path, mesh: Mesh, connected: np.ndarray, flags: SceneFlags, use_file_units: bool
) -> tuple[Placement, SceneFlags]:
    """Return where the solver sees the mesh, and the flags with the scale and axis that the file gave."""
    up = flags.up or units_of(mesh).up or "y"
    stated_scale = flags.scale
    source_of_scale = "--scale"
    if stated_scale is None and use_file_units:
        stated_scale = units_of(mesh).meters
        source_of_scale = f"{file}: metersPerUnit"

    points = mesh.points[connected]
    if stated_scale is None:
        scale = 1 / np.ptp(points, axis=0).max()  # This makes it 1 m across.
    else:
        scale = real_number(stated_scale, source_of_scale)
    return Placement(points.mean(axis=0), up, scale), replace(flags, up=up, scale=stated_scale)


def make_scene(file: Path, mesh: Mesh, flags: SceneFlags, use_file_units: bool) -> Scene:
    """Place the mesh, and make its obstacles, pins and model.

    With no `--scale`, the file's own units count if it has any and `use_file_units` is set.
    """
    connected = np.flatnonzero(np.bincount(mesh.edges.reshape(-1)))
    placement, flags = _place(file, mesh, connected, flags, use_file_units)
    solver_mesh = with_points(mesh, placement.to_solver(mesh.points))
    lengths = edge_lengths(mesh, mesh.points)
    edge_length = float(np.median(lengths[lengths > 0]) * placement.scale)

    obstacles = flags.obstacles
    bodies = obstacles.load_bodies(mesh, placement, edge_length, flags.fps, flags.max_nodes)
    self_collision_options = obstacles.self_collision_options(placement, edge_length)
    shapes = obstacles.make_shapes(solver_mesh.points[connected], bodies, placement, edge_length)

    pins = choose_pins(flags.pin, solver_mesh.points, connected)
    with warnings.catch_warnings():  # Reading the file has warned of this already.
        warnings.filterwarnings("ignore", "some faces are stored twice")
        model = make_model(solver_mesh, pins, flags.material, placement.rotation)

    # USD outputs state their units. The bodies were converted by the file's own, so this comes after them.
    if flags.scale:
        set_units(mesh, units_of(mesh)._replace(meters=flags.scale))
    return Scene(
        flags=flags,
        file_mesh=mesh,
        solver_mesh=solver_mesh,
        placement=placement,
        connected=connected,
        edge_length=edge_length,
        pins=pins,
        model=model,
        bodies=bodies,
        shapes=shapes,
        self_collision_options=self_collision_options,
    )
