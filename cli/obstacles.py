"""What `simulate` puts in the mesh's way."""

import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

AUTO = "auto"
_NUMBERS = re.compile(r"(,?[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?)+,?")
_MOST_WORDS = {"--ground": 1, "--sphere": 4, "--self-collision": 1}


def with_optional_values(args: Sequence[str]) -> list[str]:
    """Join each of these flags to the numbers after it, or to AUTO: in Typer a value can't be optional."""
    joined, rest = list[str](), list(args)
    while rest:
        word, values = rest.pop(0), list[str]()
        if word == "--":
            return [*joined, word, *rest]
        while (
            len(values) < _MOST_WORDS.get(word, 0)
            and rest
            and (rest[0] == AUTO or _NUMBERS.fullmatch(rest[0]))
        ):
            values.append(rest.pop(0))
        joined.append(f"{word}={','.join(values) or AUTO}" if word in _MOST_WORDS else word)
    return joined


def _numbers(text: str, count: int, flag: str, wanted: str) -> list[float]:
    try:
        if len(numbers := [float(word) for word in text.split(",") if word]) == count:
            return numbers
    except ValueError:
        pass
    raise ValueError(f"{flag} takes {wanted}, or nothing, not {text!r}")


@dataclass(frozen=True)
class Obstacles:
    ground: str | None
    spheres: list[str]
    self_collision: str | None
    friction: float
    files: list[Path]

    def bodies(
        self,
        count: int,
        fps: float,
        edge: float,
        stage: Callable[[Any], Any],
        max_nodes: int,
        main: Any,
        up: str,
    ) -> list[Any]:
        """Each file's collider, with its staged points in `count` frames, or in one if it is still."""
        from ..meshes.animated import load_animated
        from ..meshes.mesh import rebuilt
        from ..solver import MeshCollider
        from .exports import TO_Y_UP
        from .terminal import note

        found = []
        for file in self.files:
            with warnings.catch_warnings():  # A split seam or a doubled face does a collider no harm.
                warnings.filterwarnings("ignore", ".*(coincident vertices|stored twice)")
                mesh, frames = load_animated(file, count, fps, max_nodes)
            # Only where both files say how they are laid out can one be taken into the other's frame.
            if mesh._meters and main._meters:
                frames = frames * (mesh._meters / main._meters)
            if mesh._up and main._up:
                frames = frames @ TO_Y_UP[mesh._up] @ TO_Y_UP[main._up].T
            elif mesh._up not in (None, up):
                note(f"{file} has {mesh._up} up, and is taken as it stands, with {up} up; see --up")
            frames = stage(frames[:1] if (frames == frames[0]).all() else frames)
            try:
                body = MeshCollider(rebuilt(mesh, frames[0]), friction=self.friction, thickness=0.2 * edge)
            except ValueError as error:
                raise ValueError(f"{file}: {error}") from None
            found.append((body, frames))
        return found

    def options(
        self, points: Any, edge: float, stage: Callable[[Any], Any], scale: float, bodies: list[Any]
    ) -> dict[str, Any]:
        """The solver's arguments. `points` and `edge` are staged already, and `stage` takes a point there."""
        from ..arrays.arguments import real_number
        from ..solver import Plane, Sphere

        thickness = None
        if self.self_collision == AUTO:
            thickness = 0.4 * edge
        elif self.self_collision is not None:
            (given_thickness,) = _numbers(self.self_collision, 1, "--self-collision", "a thickness")
            thickness = real_number(given_thickness, "--self-collision") * scale
        low, high = points.min(axis=0), points.max(axis=0)
        extent, colliders = (high - low).max(), [body for body, _ in bodies]
        floor = min([low[1], *(frames[0, :, 1].min() for _, frames in bodies)])
        surface = {"friction": self.friction, "thickness": 0.1 * edge}
        for text in self.spheres:
            radius = extent / 4
            center = (low + high) / 2
            center[1] = low[1] - 1.2 * radius
            if text != AUTO:
                *given, size = _numbers(text, 4, "--sphere", "X,Y,Z,RADIUS")
                center, radius = stage(given), real_number(size, "the radius of --sphere") * scale
            colliders.append(Sphere(center, radius, **surface))
            floor = min(floor, center[1] - radius)
        if self.ground is not None:
            height = floor - 0.1 * extent * (floor == low[1])
            if self.ground != AUTO:
                height = stage(_numbers(self.ground, 1, "--ground", "a height") * 3)[1]
            colliders.append(Plane((0, height, 0), **surface))
        contacts = {} if thickness is None else {"self_collision": thickness, "self_friction": self.friction}
        return {"colliders": colliders, **contacts}
