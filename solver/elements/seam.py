"""Seams: springs that shorten until their ends meet, and then hold."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Self, TypeVar

import numpy as np

from .corners import Corners
from .geometry import distances
from .kind import Elements, Surface
from .potential import Potentials
from .projection import Constraints
from .ramp import Ramp, eased
from .spring import Springs

_Record = TypeVar("_Record", Potentials, Constraints, Corners)


@dataclass(frozen=True, eq=False)
class Seams(Elements):
    """Stitches, each of which shortens from its length in the model's points to `gap`.

    Attributes:
        compliance: In m/N.
        duration: The seconds, from time 0, that each takes to close.
        gap: The length in meters at which they stop.
    """

    compliance: np.ndarray
    duration: np.ndarray
    gap: float = 0.0

    def with_thickness(self, thickness: float) -> Self:
        return dataclasses.replace(self, gap=thickness)

    def at(self, points: np.ndarray, time: float) -> Springs:
        """Return the springs that the stitches are after `time` seconds."""
        open_length = distances(points, self.indices)
        closed_length = np.minimum(open_length, self.gap)
        progress = np.minimum(time / self.duration, 1)
        return Springs(self.indices, self.compliance, eased(open_length, closed_length, progress))

    def _ramped(
        self, method: Callable[[Springs, np.ndarray], Iterable[_Record]], points: np.ndarray
    ) -> _Record:
        """Return what a method of `Springs` gives for the closed stitches, with a ramp from the open ones."""
        (opened,) = method(self.at(points, 0), points)
        (closed,) = method(self.at(points, np.inf), points)
        durations = np.resize(self.duration, len(closed.values))  # Corners list every stitch twice.
        return dataclasses.replace(closed, ramp=Ramp(opened.values, durations))

    def potentials(self, points: np.ndarray) -> Iterator[Potentials]:
        yield self._ramped(Springs.potentials, points)

    def constraints(self, points: np.ndarray) -> Iterator[Constraints]:
        yield self._ramped(Springs.constraints, points)

    def corners(self, points: np.ndarray) -> Iterator[Corners]:
        yield self._ramped(Springs.corners, points)

    def energy(self, points: np.ndarray, positions: np.ndarray) -> float:
        return self.at(points, 0).energy(points, positions)

    def stiffness(self, points: np.ndarray) -> np.ndarray:
        return self.at(points, 0).stiffness(points)

    def surface(self, points: np.ndarray) -> Surface:
        return Surface(lines=self.indices)
