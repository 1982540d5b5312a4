"""Tendons: cables that slide without friction through points of a body, and pull but never push.

Each point is a weighted sum of the particles of the element that it lies in. So a segment between two points
is a weighted sum too, whose weights add up to zero.
"""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ...arrays.arguments import real_numbers
from ...arrays.rows import spans
from ...runtime.compiling import inline
from ...runtime.kinds import Real
from ..vectors import ONE, Vector, add_scaled, dot, quotient, scale, subtract
from .columns import sqrt, unrolled
from .kind import SummedElements
from .potential import Block, Curvature, Evaluation, Potential, Potentials, outer, plus_diagonal
from .summed import Summed
from .tuples import Reals, Vectors

# The ends of a segment may lie in two quadratic tetrahedra.
_PARTICLES = 20
# A cable that bends pulls on more particles than it did at rest, so this leaves room.
_MOST_SQUARED_PHASE = 1.0


@inline
def _weighted_direction(k: int, weights: Reals, direction: Vector) -> Vector:
    return scale(weights[k], direction)


@inline
def evaluate_segment(points: Vectors, weights: Reals, is_exact: bool) -> Evaluation:
    """Return a segment's length, with its gradients and its curvature."""
    segment = scale(weights[1], subtract(points[1], points[0]))
    for k in range(2, _PARTICLES):
        segment = add_scaled(segment, weights[k], subtract(points[k], points[0]))
    length = sqrt(dot(segment, segment))
    inverse_length: Real = quotient(ONE, length)
    direction = scale(inverse_length, segment)
    gradients = unrolled(_PARTICLES, _weighted_direction, (weights, direction))
    return length, gradients, (weights, direction, inverse_length)


@inline
def segment_block(curvature: Curvature, a: int, b: int) -> Block:
    """Return the block of the length's Hessian for particles a and b, which resists turning."""
    weights, direction, inverse_length = curvature
    across = weights[a] * weights[b] * inverse_length
    return plus_diagonal(outer(-across, direction, direction), across)


SEGMENT = Potential(
    "segment", evaluate_segment, segment_block, particles=_PARTICLES, cost=40, is_translation_invariant=True
)


@dataclass(frozen=True, eq=False)
class Tendons(SummedElements):
    """The segments of some tendons, one tendon after another.

    Attributes:
        weights: Those of each segment's particles. A row is padded with its first particle, at no weight.
        is_first: Whether each segment is the first of its tendon.
        tension_per_meter, slack_length: The stiffness and the length of each segment's whole tendon.
    """

    weights: np.ndarray
    is_first: np.ndarray
    tension_per_meter: np.ndarray
    slack_length: np.ndarray

    adjustable = ("slack_length",)

    @property
    def name(self) -> str:
        return "tendon segments"

    @property
    def setting(self) -> np.ndarray:
        """The length of each tendon when it is just slack."""
        return self.slack_length[self.is_first]

    def _tendon_of_segments(self) -> np.ndarray:
        return np.cumsum(self.is_first) - 1

    def set_to(self, lengths: ArrayLike) -> Self:
        """Return these tendons at other lengths, which are one number or one for each."""
        checked = real_numbers(lengths, "tendon_lengths", int(self.is_first.sum()), zero=True)
        return dataclasses.replace(self, slack_length=checked[self._tendon_of_segments()])

    def summed(self, points: np.ndarray) -> Iterator[Summed]:
        from scipy.sparse import csr_array

        count = len(self.indices)
        yield Summed(
            Potentials(SEGMENT, self.indices, self.weights),
            weights=csr_array((np.ones(count), (self._tendon_of_segments(), np.arange(count)))),
            targets=self.setting,
            stiffness=self.tension_per_meter[self.is_first],
            most_squared_phase=_MOST_SQUARED_PHASE,
            only_pulls=True,
        )


def tendon_through(embedding: Any, stiffness: float, length: float) -> Tendons:
    """Return one tendon through some points, given the sparse matrix of their weights."""
    segments = (embedding[1:] - embedding[:-1]).tocsr()
    segments = segments[np.flatnonzero(np.diff(segments.indptr))]  # A point may be given twice in a row.
    widths = np.diff(segments.indptr)
    count = len(widths)
    places = np.repeat(np.arange(count), widths), spans(0, widths)
    indices = np.repeat(segments.indices[segments.indptr[:-1], None], _PARTICLES, axis=1).astype(np.int32)
    weights = np.zeros(indices.shape)
    indices[places] = segments.indices
    weights[places] = segments.data
    return Tendons(indices, weights, np.arange(count) == 0, np.full(count, stiffness), np.full(count, length))
