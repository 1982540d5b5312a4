"""Tethers: no particle may be further from its nearest pin than it is along the surface, at rest.

A sweep carries a pin's pull only a few edges, and a tether carries it all the way. Kim, Chentanez and
Mueller-Fischer 2012, "Long Range Attachments".
"""

import dataclasses
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from ...runtime.compiling import inline
from ...runtime.kinds import Real
from ..vectors import ONE, ZERO, dot, quotient, scale, subtract
from .corners import Corners, derived_corners
from .geodesics import nearest_sources
from .invariance import translation_invariant
from .kind import Elements
from .potential import Evaluation, Potential, Potentials
from .projection import Constraints, scalar_constraint
from .spring import Springs, evaluate_spring, spring_block
from .tuples import Reals, Vectors

# A tether's strain for each m/s^2 that it gives its particle. The particle's own weight strains it by 1e-5.
_STRAIN_PER_ACCELERATION = 1e-5 / 9.81


@inline
def evaluate_tether(points: Vectors, parameters: Reals, is_exact: bool) -> Evaluation:
    """Return the `Evaluation` of a spring that has no stiffness unless it is taut."""
    stiffness, max_length = parameters
    edge = subtract(points[1], points[0])
    stiffness_if_taut = stiffness if dot(edge, edge) > max_length * max_length else ZERO * stiffness
    return evaluate_spring(points, (stiffness_if_taut, max_length), is_exact)


@translation_invariant
def slack(points: Vectors, parameters: Reals) -> tuple[Real, Vectors]:
    """Return how much further apart two points may go, and the gradients of that."""
    max_length = parameters[0]
    edge = subtract(points[1], points[0])
    length = math.sqrt(dot(edge, edge))
    direction = scale(quotient(ONE, length), edge)
    return max_length - length, (direction, scale(-ONE, direction))


TETHER_POTENTIAL = Potential(
    "tether", evaluate_tether, spring_block, particles=2, cost=8, is_translation_invariant=True, switches=True
)
TETHER_CONSTRAINT = scalar_constraint(slack, particles=2, parameters=1, is_inequality=True)


@dataclass(frozen=True, eq=False)
class Tethers(Elements):
    """A tether for each particle. Its row is the particle and its pin, or the particle twice if it has none.

    Attributes:
        masses: The particle's, in kilograms.
        stretch: The strain at which the tether becomes taut.
        distances: From the particle to its pin along the surface at rest, in meters.
        was_pin: Whether the particle was a pin when the rows and the distances were worked out.
    """

    masses: np.ndarray
    stretch: np.ndarray
    distances: np.ndarray
    was_pin: np.ndarray

    is_material = False

    def for_pins(self, points: np.ndarray, pins: np.ndarray, parts: Iterable[Elements]) -> Self:
        """Return these tethers with each particle tied to the nearest of `pins`."""
        particles = self.indices[:, 0]
        is_pin = np.isin(particles, pins)
        if np.array_equal(is_pin, self.was_pin):
            return self
        surfaces = [part.surface(points) for part in parts]
        nearest_pins, distances = nearest_sources(
            points,
            triangles=np.concatenate([surface.triangles for surface in surfaces]),
            rest_corners=np.concatenate([part.surface_at_rest(points) for part in parts]),
            lines=np.concatenate([surface.lines for surface in surfaces]),
            sources=particles[is_pin],
        )
        pin_of = nearest_pins[particles]
        rows = np.column_stack([particles, np.where(pin_of < 0, particles, pin_of)])
        return dataclasses.replace(self, indices=rows, distances=distances[particles], was_pin=is_pin)

    def _when_taut(self) -> Springs:
        """Return the tethers that hold something, as the springs that they are while they are taut."""
        has_pin = self.indices[:, 0] != self.indices[:, 1]
        holds = has_pin & (self.distances > 0) & (self.masses > 0)
        max_length = self.distances[holds] * (1 + self.stretch[holds])
        compliance = _STRAIN_PER_ACCELERATION * max_length / self.masses[holds]
        return Springs(self.indices[holds], compliance, max_length)

    def potentials(self, points: np.ndarray) -> Iterator[Potentials]:
        taut = self._when_taut()
        values = np.column_stack([1 / taut.compliance, taut.rest_length])
        yield Potentials(TETHER_POTENTIAL, taut.indices, values)

    def constraints(self, points: np.ndarray) -> Iterator[Constraints]:
        taut = self._when_taut()
        values = np.column_stack([taut.compliance, taut.rest_length])
        yield Constraints(TETHER_CONSTRAINT, taut.indices, values)

    def corners(self, points: np.ndarray) -> Iterator[Corners]:
        """Return only the particle's end of each tether, since no force moves the pin."""
        (tethers,) = self.potentials(points)
        yield derived_corners(tethers, slot=0)

    def stiffness(self, points: np.ndarray) -> np.ndarray:
        """Return zeros. A tether has one free end, so it converges at once and calls for no substeps."""
        return np.zeros(len(self.indices))
