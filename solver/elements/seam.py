"""Seams: springs that shorten until their ends meet, and then hold."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .corners import Corners
from .geometry import lengths, spokes
from .kind import Elements, Surface
from .potential import Potentials
from .projection import Constraints
from .ramp import Ramp, eased
from .spring import Springs


@dataclass(frozen=True, eq=False)
class Seams(Elements):
    """Each goes from its length in the model's points to `gap`, in `duration` seconds from time 0."""

    compliance: np.ndarray
    duration: np.ndarray
    gap: float = 0.0

    def with_thickness(self, thickness: float) -> Self:
        return dataclasses.replace(self, gap=thickness)

    def at(self, points: np.ndarray, time: float) -> Springs:
        first = lengths(*spokes(points, self.indices))
        rest = eased(first, np.minimum(first, self.gap), np.minimum(time / self.duration, 1))
        return Springs(self.indices, self.compliance, rest)

    def _ramped(self, points: np.ndarray, form: str) -> Iterator[Any]:
        (first,), (last,) = (getattr(self.at(points, time), form)(points) for time in (0, np.inf))
        yield dataclasses.replace(last, ramp=Ramp(first.values, np.resize(self.duration, len(last.values))))

    def energy(self, points: np.ndarray, positions: np.ndarray) -> float:
        return self.at(points, 0).energy(points, positions)

    def constraints(self, points: np.ndarray) -> Iterator[Constraints]:
        return self._ramped(points, "constraints")

    def corners(self, points: np.ndarray) -> Iterator[Corners]:
        return self._ramped(points, "corners")

    def potentials(self, points: np.ndarray) -> Iterator[Potentials]:
        return self._ramped(points, "potentials")

    def stiffness(self, points: np.ndarray) -> np.ndarray:
        return 1 / self.compliance

    def surface(self, points: np.ndarray) -> Surface:
        return Surface(lines=self.indices)
