"""Springs."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...runtime.compiling import inline
from ..vectors import ONE, TWO, ZERO, dot, quotient, scale, subtract
from .corners import Corners, Term, corner_response, stiffness_of
from .geometry import lengths, spokes
from .invariance import translation_invariant
from .kind import Elements, Surface, stored
from .potential import Block, Potential, Potentials, block_sum, isotropic, outer
from .projection import Constraints, scalar_constraint


@translation_invariant
def stretch(points: Any, parameters: Any) -> Any:
    """The distance between two points, less the rest length."""
    span = subtract(points[1], points[0])
    length = math.sqrt(dot(span, span))
    direction = scale(quotient(ONE, length), span)
    return length - parameters[0], (scale(-ONE, direction), direction)


@inline
def spring_response(points: Any, parameters: Any) -> Any:
    stiffness, rest = parameters
    span = subtract(points[1], points[0])
    inverse = quotient(ONE, math.sqrt(dot(span, span)))
    tension = stiffness * (ONE - rest * inverse)
    across = tension if tension > ZERO else ZERO  # A compressed spring would buckle.
    return corner_response(scale(tension, span), across, stiffness - across, scale(inverse, span))


@inline
def spring_energy(points: Any, parameters: Any, is_exact: bool) -> Any:
    stiffness, rest = parameters
    span = subtract(points[1], points[0])
    length = math.sqrt(dot(span, span))
    inverse = quotient(ONE, length)
    tension = stiffness * (ONE - rest * inverse)
    across = tension if is_exact or tension > ZERO else ZERO
    energy = stiffness * (length - rest) * (length - rest) / TWO
    return energy, (scale(-tension, span), scale(tension, span)), (stiffness, across, scale(inverse, span))


@inline
def spring_block(curvature: Any, a: int, b: int) -> Block:
    (stiffness, across, axis), sign = curvature, ONE if a == b else -ONE
    return block_sum(
        isotropic(sign * across, scale(ZERO, axis)), outer(sign * (stiffness - across), axis, axis)
    )


SPRING_ENERGY = Potential("spring", spring_energy, spring_block, 2, cost=8)
DISTANCE = scalar_constraint(stretch, 2, 1, False)
SPRING = Term("spring", spring_response, 2, 2, cost=2)


@dataclass(frozen=True, eq=False)
class Springs(Elements):
    compliance: np.ndarray
    rest_length: np.ndarray

    def energy(self, points: np.ndarray, positions: np.ndarray) -> float:
        return stored(lengths(*spokes(positions, self.indices)) - self.rest_length, self.compliance)

    def constraints(self, points: np.ndarray) -> Iterator[Constraints]:
        yield Constraints(DISTANCE, self.indices, np.column_stack([self.compliance, self.rest_length]))

    def corners(self, points: np.ndarray) -> Iterator[Corners]:
        values = np.column_stack([stiffness_of(self.compliance), self.rest_length])
        yield Corners(SPRING, np.vstack([self.indices, self.indices[:, ::-1]]), np.tile(values, (2, 1)))

    def potentials(self, points: np.ndarray) -> Iterator[Potentials]:
        values = np.column_stack([stiffness_of(self.compliance), self.rest_length])
        yield Potentials(SPRING_ENERGY, self.indices, values)

    def stiffness(self, points: np.ndarray) -> np.ndarray:
        return 1 / self.compliance

    def surface(self, points: np.ndarray) -> Surface:
        return Surface(lines=self.indices)
