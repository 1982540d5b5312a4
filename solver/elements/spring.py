"""Springs, whose energy is stiffness / 2 * (length - rest length)**2."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...runtime.compiling import inline
from ...runtime.kinds import Real
from ..vectors import ONE, TWO, ZERO, dot, quotient, scale, subtract
from .columns import sqrt
from .corners import Corners, derived_corners
from .invariance import translation_invariant
from .kind import Elements, Surface
from .potential import (
    Block,
    Curvature,
    Evaluation,
    Potential,
    Potentials,
    outer,
    plus_diagonal,
    stiffness_of,
)
from .projection import Constraints, scalar_constraint
from .tuples import Reals, Vectors


@inline
def evaluate_spring(points: Vectors, parameters: Reals, is_exact: bool) -> Evaluation:
    """Return a spring's energy, gradients and curvature."""
    stiffness, rest_length = parameters
    edge = subtract(points[1], points[0])
    length = sqrt(dot(edge, edge))
    inverse_length = quotient(ONE, length)
    energy = stiffness * (length - rest_length) * (length - rest_length) / TWO
    tension_per_length = stiffness * (ONE - rest_length * inverse_length)
    gradients = scale(-tension_per_length, edge), scale(tension_per_length, edge)
    # A compressed spring would buckle: its stiffness across its direction is negative.
    transverse_stiffness = tension_per_length if is_exact or tension_per_length > ZERO else ZERO
    return energy, gradients, (stiffness, transverse_stiffness, scale(inverse_length, edge))


@inline
def spring_block(curvature: Curvature, a: int, b: int) -> Block:
    """Return the block of a spring's Hessian for its ends a and b."""
    stiffness, transverse_stiffness, direction = curvature
    sign = ONE if a == b else -ONE
    lengthwise = outer(sign * (stiffness - transverse_stiffness), direction, direction)
    return plus_diagonal(lengthwise, sign * transverse_stiffness)


@translation_invariant
def stretch(points: Vectors, parameters: Reals) -> tuple[Real, Vectors]:
    """Return the distance between two points less the rest length, and the gradients of that."""
    rest_length = parameters[0]
    edge = subtract(points[1], points[0])
    length = math.sqrt(dot(edge, edge))
    direction = scale(quotient(ONE, length), edge)
    return length - rest_length, (scale(-ONE, direction), direction)


SPRING_POTENTIAL = Potential(
    "spring", evaluate_spring, spring_block, particles=2, cost=8, is_translation_invariant=True
)
SPRING_CONSTRAINT = scalar_constraint(stretch, particles=2, parameters=1, is_inequality=False)


@dataclass(frozen=True, eq=False)
class Springs(Elements):
    """Springs between pairs of particles. `compliance` is in m/N, and `rest_length` in meters."""

    compliance: np.ndarray
    rest_length: np.ndarray

    def potentials(self, points: np.ndarray) -> Iterator[Potentials]:
        values = np.column_stack([stiffness_of(self.compliance), self.rest_length])
        yield Potentials(SPRING_POTENTIAL, self.indices, values)

    def constraints(self, points: np.ndarray) -> Iterator[Constraints]:
        values = np.column_stack([self.compliance, self.rest_length])
        yield Constraints(SPRING_CONSTRAINT, self.indices, values)

    def corners(self, points: np.ndarray) -> Iterator[Corners]:
        """Return both ends under one term, since a spring is the same from either."""
        (springs,) = self.potentials(points)
        both_ways = np.vstack([self.indices, self.indices[:, ::-1]])
        doubled = Potentials(SPRING_POTENTIAL, both_ways, np.tile(springs.values, (2, 1)))
        yield derived_corners(doubled, slot=0)

    def stiffness(self, points: np.ndarray) -> np.ndarray:
        """Return each spring's constant. The default would count the tension that it has at `points` too."""
        return 1 / self.compliance

    def surface(self, points: np.ndarray) -> Surface:
        return Surface(lines=self.indices)
