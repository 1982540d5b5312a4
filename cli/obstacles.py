"""What `simulate` puts in the mesh's way, from its flags. Lengths in a flag are in the file's units."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..arrays.arguments import real_number
from ..meshes import Mesh
from ..meshes.sequences import is_sequence, sequence_files
from ..solver import Collider, Plane, Sphere
from .bodies import Body, collider_transform, load_collider
from .parsing import AUTO, NONE
from .placement import Placement
from .terminal import warnings_as_notes

# Thicknesses, as shares of the simulated mesh's median edge.
_SHAPE_THICKNESS = 0.1
_BODY_THICKNESS = 0.2
_SELF_THICKNESS = 0.4
_GARMENT_THICKNESS = 0.001  # In meters. Layers of real cloth lie about this far apart.


def _parse_numbers(text: str, count: int, flag: str, expected: str) -> list[float]:
    """Return the `count` numbers between a flag's commas. `expected` describes them in the error."""
    try:
        numbers = [float(word) for word in text.split(",") if word]
    except ValueError:
        numbers = []
    if len(numbers) != count:
        raise ValueError(f"{flag} takes {expected}, or nothing, not {text!r}")
    return numbers


def _place_sphere(
    text: str, low: np.ndarray, high: np.ndarray, placement: Placement
) -> tuple[np.ndarray, float]:
    """Return a sphere's center and radius. By default it lies just under the box from `low` to `high`."""
    if text == AUTO:
        radius = (high - low).max() / 4
        center = (low + high) / 2
        center[1] = low[1] - 1.2 * radius
        return center, radius
    x, y, z, radius = _parse_numbers(text, 4, "--sphere", "X,Y,Z,RADIUS")
    return placement.to_solver([x, y, z]), real_number(radius, "the radius of --sphere") * placement.scale


@dataclass(frozen=True)
class Obstacles:
    """The flags `--ground`, `--sphere`, `--collider`, `--collider-fps`, `--self-collision` and `--friction`.

    A flag that was given with no value has AUTO. In the methods, `edge_length` is that of the simulated
    mesh's median edge, in meters.
    """

    ground: str | None
    spheres: list[str]
    files: list[Path]
    fps: float | None
    self_collision: str | None
    friction: float

    def __post_init__(self) -> None:
        if self.fps is None:
            return
        real_number(self.fps, "--collider-fps")
        if not any(is_sequence(path) or path.suffix.lower() == ".npz" for path in self.files):
            raise ValueError(
                "--collider-fps needs a --collider that is an .npz or numbered files, such as 'body_####.obj'"
            )

    def input_files(self) -> list[Path]:
        """Return the colliders' files, with every one of a sequence. Raise if a sequence has a gap."""
        return [
            file for path in self.files for file in (sequence_files(path) if is_sequence(path) else [path])
        ]

    def load_bodies(
        self, simulated: Mesh, placement: Placement, edge_length: float, fps: float, max_nodes: int | None
    ) -> list[Body]:
        """Return a body for each of the files. `simulated` is the main mesh, as its file has it."""
        with warnings_as_notes():
            animations = [load_collider(path, fps, self.fps, max_nodes) for path in self.files]
        thickness = _BODY_THICKNESS * edge_length
        bodies = []
        for path, animation in zip(self.files, animations, strict=True):
            to_solver = collider_transform(path, animation.mesh, simulated, placement)
            bodies.append(Body(path, animation, fps, to_solver, friction=self.friction, thickness=thickness))
        return bodies

    def self_collision_options(
        self, placement: Placement, edge_length: float, is_garment: bool
    ) -> dict[str, float]:
        """Return the solver's arguments for self-collision. Only a garment has it unasked."""
        if self.self_collision == NONE or (self.self_collision is None and not is_garment):
            return {}
        if self.self_collision is None:
            thickness = min(_GARMENT_THICKNESS, _SELF_THICKNESS * edge_length)
        elif self.self_collision == AUTO:
            thickness = _SELF_THICKNESS * edge_length
        else:
            (given,) = _parse_numbers(self.self_collision, 1, "--self-collision", "a thickness")
            thickness = real_number(given, "--self-collision") * placement.scale
        return {"self_collision": thickness, "self_friction": self.friction}

    def make_shapes(
        self, points: np.ndarray, bodies: list[Body], placement: Placement, edge_length: float
    ) -> list[Collider]:
        """Return the spheres and the ground. `points` are the simulated ones, as the solver sees them."""
        low = points.min(axis=0)
        high = points.max(axis=0)
        thickness = _SHAPE_THICKNESS * edge_length
        shapes: list[Collider] = []
        lowest = min([low[1], *(body.points_in(0)[:, 1].min() for body in bodies)])
        for text in self.spheres:
            center, radius = _place_sphere(text, low, high, placement)
            shapes.append(Sphere(center, radius, friction=self.friction, thickness=thickness))
            lowest = min(lowest, center[1] - radius)
        if self.ground is None:
            return shapes

        if self.ground != AUTO:
            (given,) = _parse_numbers(self.ground, 1, "--ground", "a height")
            height = placement.to_solver([given, given, given])[1]  # This holds whichever axis is up.
        elif lowest == low[1]:  # Nothing is under the mesh, so it gets some room to fall.
            height = lowest - 0.1 * (high - low).max()
        else:
            height = lowest
        return [*shapes, Plane((0, height, 0), friction=self.friction, thickness=thickness)]
