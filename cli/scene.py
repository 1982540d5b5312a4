"""Setting up what `simulate` simulates: the mesh in the solver's coordinates, its model and its obstacles."""

import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays.arguments import real_number
from ..meshes import Mesh
from ..meshes.mesh import set_units, set_vertex_map, units_of, with_points
from ..solver import Collider, Model
from .bodies import Body
from .garments import GarmentFlags, Sewing, find_sewing
from .materials import PHYSICAL_CONSTANTS, make_model
from .obstacles import Obstacles
from .parsing import AUTO, NONE
from .patterns import Pattern, find_pattern
from .pins import choose_pins
from .placement import Placement
from .resuming import SavedRun

# A file with no units is taken to be in meters if the longest side of its bounding box is between these.
_SMALLEST_IN_METERS = 0.01
_LARGEST_IN_METERS = 10.0
_ROUNDING = 1 + 1e-5  # A mesh that was made at one of those sizes may be stored just beyond it.


@dataclass(frozen=True)
class SceneFlags:
    """The flags that say what is simulated. `material` has those of material and load that were given."""

    fps: float
    pin: str
    scale: float | None
    up: str | None
    obstacles: Obstacles
    garment: GarmentFlags
    material: dict[str, Any]
    weld: bool | float
    max_nodes: int | None


@dataclass(frozen=True)
class Scene:
    """All that is simulated.

    Attributes:
        flags: The flags that it was made from, with the file's own scale and axis where none was given.
            The scale is None if the mesh is only shown, at 1 m across.
        is_without_units: Whether neither the file nor `--scale` said how large the mesh is.
        file_mesh: The mesh in its file's units and axes.
        solver_mesh: The same mesh in the solver's coordinates, where `placement` takes it. It lacks the
            lines that a table of stitches repeats.
        connected: The indices of the vertices that are on some edge.
        edge_length: The length of the median edge, in meters.
        sewing, pattern: The stitches and the flat rest shape, if it has them.
        bodies, shapes: The colliders from files, and the spheres and the ground.
        self_collision_options: The solver's arguments for self-collision.
    """

    flags: SceneFlags
    is_without_units: bool
    is_solid: bool
    file_mesh: Mesh
    solver_mesh: Mesh
    placement: Placement
    connected: np.ndarray
    edge_length: float
    pins: np.ndarray
    sewing: Sewing | None
    pattern: Pattern | None
    model: Model
    bodies: list[Body]
    shapes: list[Collider]
    self_collision_options: dict[str, float]

    @property
    def thickness(self) -> float:
        """How far self-collision keeps the mesh's surfaces apart, in meters, or 0 if it is off."""
        return self.self_collision_options.get("self_collision", 0.0)

    def contact_options(self) -> dict[str, Any]:
        """Return the solver's arguments for all contact. The bodies come first among its colliders."""
        colliders = [*(body.collider for body in self.bodies), *self.shapes]
        return {"colliders": colliders, **self.self_collision_options}


def edge_lengths(mesh: Mesh, points: np.ndarray) -> np.ndarray:
    """Return the length of each of the mesh's edges, with its vertices at `points`."""
    return np.linalg.norm(points[mesh.edges[:, 0]] - points[mesh.edges[:, 1]], axis=1)


def _assumed_scale(file: Path, extent: float, material: dict[str, Any]) -> float | None:
    """Return the scale of a file that has no units: 1 if it could be in meters, and None if it is only shown.

    Raises:
        ValueError: If its size is unknown, and a physical constant was given that needs it.
    """
    if _SMALLEST_IN_METERS / _ROUNDING <= extent <= _LARGEST_IN_METERS * _ROUNDING:
        return 1.0
    constants = [name for name in PHYSICAL_CONSTANTS if name in material]
    if constants:
        raise ValueError(
            f"{file} has no units, and at {extent:.4g} across it is unlikely to be in meters; "
            f"--{constants[0]} needs its true size, so give --scale in meters a unit, such as 0.01 for "
            "centimeters or 1 for meters"
        )
    return None


def _place(
    file: Path, mesh: Mesh, connected: np.ndarray, flags: SceneFlags, saved: SavedRun | None
) -> tuple[Placement, SceneFlags]:
    """Return where the solver sees the mesh, and the flags with the scale and axis that the file implies."""
    points = mesh.points[connected]
    extent = float(np.ptp(points, axis=0).max())
    units = units_of(mesh)
    scale: float | None
    if flags.scale is not None:
        scale = real_number(flags.scale, "--scale")
    elif saved and "--scale" not in saved.record.flags:  # It was saved at 1 m across, and goes on so.
        scale = None
    elif units.meters is not None:
        scale = real_number(units.meters, f"{file}: metersPerUnit")
    else:
        scale = _assumed_scale(file, extent, flags.material)
    up = flags.up or units.up or "y"
    placement = Placement(points.mean(axis=0), up, 1 / extent if scale is None else scale)
    return placement, replace(flags, up=up, scale=scale)


def make_scene(file: Path, mesh: Mesh, flags: SceneFlags, saved: SavedRun | None, is_static: bool) -> Scene:
    """Place the mesh, and make its obstacles, pins and model. A `saved` run keeps its size and its model."""
    flags.garment.require_cloth(mesh)
    connected = np.flatnonzero(np.bincount(mesh.edges.reshape(-1)))
    is_without_units = flags.scale is None and units_of(mesh).meters is None
    placement, flags = _place(file, mesh, connected, flags, saved)
    solver_mesh = with_points(mesh, placement.to_solver(mesh.points))
    lengths = edge_lengths(mesh, mesh.points)
    edge_length = float(np.median(lengths[lengths > 0]) * placement.scale)

    obstacles = flags.obstacles
    # An earlier release did nothing unasked for a garment, and its runs go on so.
    has_defaults = saved is None or saved.record.dressing is not None
    has_body = has_defaults and bool(obstacles.files)
    if mesh.vertex_map is not None:  # A table of stitches has the file's numbers.
        set_vertex_map(solver_mesh, mesh.vertex_map)
    sewing = find_sewing(file, solver_mesh, flags.garment, has_body, flags.fps)
    if sewing:
        solver_mesh.lines = sewing.lines
    pattern_choice = flags.garment.pattern or (AUTO if sewing and has_defaults else NONE)
    pattern = find_pattern(file, solver_mesh, pattern_choice, placement.scale)

    bodies = obstacles.load_bodies(mesh, placement, edge_length, flags.fps, flags.max_nodes)
    is_garment = sewing is not None and has_body and not is_static
    self_collision_options = obstacles.self_collision_options(placement, edge_length, is_garment)
    shapes = obstacles.make_shapes(solver_mesh.points[connected], bodies, placement, edge_length)

    pins = choose_pins(flags.pin, solver_mesh.points, connected)
    if saved:
        model = saved.sim.model
    else:
        with warnings.catch_warnings():  # Reading the file has warned of this already.
            warnings.filterwarnings("ignore", "some faces are stored twice")
            model = make_model(solver_mesh, pins, flags.material, placement.rotation, sewing, pattern)

    # USD outputs state their units. The bodies were converted by the file's own, so this comes after them.
    if flags.scale:
        set_units(mesh, units_of(mesh)._replace(meters=flags.scale))
    return Scene(
        flags=flags,
        is_without_units=is_without_units,
        is_solid=len(mesh.cells) > 0,
        file_mesh=mesh,
        solver_mesh=solver_mesh,
        placement=placement,
        connected=connected,
        edge_length=edge_length,
        pins=pins,
        sewing=sewing,
        pattern=pattern,
        model=model,
        bodies=bodies,
        shapes=shapes,
        self_collision_options=self_collision_options,
    )
