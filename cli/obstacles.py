"""What `simulate` puts in the mesh's way."""

import re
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
        extent, colliders = (high - low).max(), [body.collider for body in bodies]
        floor = min([low[1], *(body.points_in(0)[:, 1].min() for body in bodies)])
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
