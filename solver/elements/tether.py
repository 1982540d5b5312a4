"""Tethers: no particle may be further from its nearest pin than it is along the surface, at rest.

A sweep carries a pin's pull only a few edges, and a tether carries it all the way. Kim, Chentanez and
Mueller-Fischer 2012, "Long Range Attachments".
"""

import dataclasses
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ...runtime.compiling import inline
from ..vectors import ONE, ZERO, dot, quotient, scale, subtract
from .corners import Corners, Term
from .geodesics import nearest_sources
from .geometry import lengths, spokes
from .invariance import translation_invariant
from .kind import Elements, stored
from .potential import Potential, Potentials
from .projection import Constraints, scalar_constraint
from .spring import spring_block, spring_energy, spring_response

_GIVE = 1e-5 / 9.81  # The strain of a tether, for each m/s^2 that it gives its particle.


@translation_invariant
def slack(points: Any, parameters: Any) -> Any:
    span = subtract(points[1], points[0])
    length = math.sqrt(dot(span, span))
    direction = scale(quotient(ONE, length), span)
    return parameters[0] - length, (direction, scale(-ONE, direction))


@inline
def _if_taut(points: Any, parameters: Any) -> Any:
    (stiffness, most), span = parameters, subtract(points[1], points[0])
    return stiffness if dot(span, span) > most * most else ZERO * stiffness, most


@inline
def tether_response(points: Any, parameters: Any) -> Any:
    return spring_response(points, _if_taut(points, parameters))


@inline
def tether_energy(points: Any, parameters: Any, is_exact: bool) -> Any:
    return spring_energy(points, _if_taut(points, parameters), is_exact)


TETHER_ENERGY = Potential("tether", tether_energy, spring_block, 2, cost=8, switches=True)
SLACK = scalar_constraint(slack, 2, 1, True)
TETHER = Term("tether", tether_response, 2, 2, cost=2)


@dataclass(frozen=True, eq=False)
class Tethers(Elements):
    """A row is a particle and its pin, or itself if it has none. `was_pin` says for which pins."""

    masses: np.ndarray
    stretch: np.ndarray
    distances: np.ndarray
    was_pin: np.ndarray

    is_material = False

    def for_pins(self, points: np.ndarray, pins: np.ndarray, parts: Iterable[Elements]) -> Self:
        own = self.indices[:, 0]
        if np.array_equal(is_pin := np.isin(own, pins), self.was_pin):
            return self
        triangles, lines, _ = map(np.concatenate, zip(*(part.surface(points) for part in parts), strict=True))
        shapes = np.concatenate([part.surface_at_rest(points) for part in parts])
        sources, distances = (
            each[own] for each in nearest_sources(points, triangles, shapes, lines, own[is_pin])
        )
        rows = np.column_stack([own, np.where(sources < 0, own, sources)])
        return dataclasses.replace(self, indices=rows, distances=distances, was_pin=is_pin)

    def _rows(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Those that hold something, with their compliances and lengths."""
        kept = (self.indices[:, 0] != self.indices[:, 1]) & (self.distances > 0) & (self.masses > 0)
        most = self.distances[kept] * (1 + self.stretch[kept])
        return self.indices[kept], _GIVE * most / self.masses[kept], most

    def energy(self, points: np.ndarray, positions: np.ndarray) -> float:
        rows, compliance, most = self._rows()
        return stored(np.maximum(lengths(*spokes(positions, rows)) - most, 0), compliance)

    def constraints(self, points: np.ndarray) -> Iterator[Constraints]:
        rows, compliance, most = self._rows()
        yield Constraints(SLACK, rows, np.column_stack([compliance, most]))

    def corners(self, points: np.ndarray) -> Iterator[Corners]:
        rows, compliance, most = self._rows()
        yield Corners(TETHER, rows, np.column_stack([1 / compliance, most]))

    def potentials(self, points: np.ndarray) -> Iterator[Potentials]:
        rows, compliance, most = self._rows()
        yield Potentials(TETHER_ENERGY, rows, np.column_stack([1 / compliance, most]))

    def stiffness(self, points: np.ndarray) -> np.ndarray:
        """None: each has one free end, so it converges at once."""
        return np.zeros(len(self.indices))
