"""Stitches: springs from a vertex to a point on an edge, which shorten until their ends meet, and then hold.

A stitch's *thread* is the vector between its ends. It is a weighted sum of three points, and the weights add
up to zero. So the parameters hold only the last two, and any of the points may come first.
"""

import dataclasses
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from ...runtime.compiling import inline
from ...runtime.intrinsics import like
from ...runtime.kinds import Real
from ..vectors import ONE, ZERO, Vector, add_scaled, dot, quotient, scale, subtract
from .corners import Corners, derived_corners
from .geometry import lengths
from .kind import Elements, Surface
from .potential import Block, Curvature, Evaluation, Potential, Potentials, stiffness_of
from .projection import Constraints, ConstraintType, Projection
from .ramp import Ramp, eased, progress_at
from .spring import evaluate_spring, spring_block
from .tuples import Reals, Vectors


@inline
def _thread(points: Vectors, last_weights: Reals) -> tuple[Vector, Vector]:
    """Return a stitch's thread, and all three weights."""
    second, third = last_weights
    thread = add_scaled(scale(second, subtract(points[1], points[0])), third, subtract(points[2], points[0]))
    return thread, (-second - third, second, third)


@inline
def _shared_out(weights: Vector, vector: Vector) -> Vectors:
    return scale(weights[0], vector), scale(weights[1], vector), scale(weights[2], vector)


@inline
def evaluate_stitch(points: Vectors, parameters: Reals, is_exact: bool) -> Evaluation:
    """Return a stitch's energy, gradients and curvature, which are those of a spring along its thread."""
    thread, weights = _thread(points, parameters[2:])
    energy, gradients, curvature = evaluate_spring((scale(ZERO, thread), thread), parameters[:2], is_exact)
    return energy, _shared_out(weights, gradients[1]), (curvature, weights)


@inline
def stitch_block(curvature: Curvature, a: int, b: int) -> Block:
    """Return the block of a stitch's Hessian for its points a and b."""
    of_spring, weights = curvature
    x, y, z = spring_block(of_spring, 0, 0)
    factor = weights[a] * weights[b]
    return scale(factor, x), scale(factor, y), scale(factor, z)


@inline
def project_stitch(
    points: Vectors, inverse_masses: Reals, parameters: Reals, multipliers: Reals, inverse_h2: Real
) -> Projection:
    """Return the `Projection` of one stitch, whose multipliers are the force on its thread.

    A closed stitch is so short that it may turn right round in a substep, and a scalar multiplier would then
    pull the wrong way. So the force so far is taken back, and the whole of it is found again.
    """
    compliance, rest_length = parameters[:2]
    thread, weights = _thread(points, parameters[2:])
    mobilities = (
        weights[0] * inverse_masses[0],
        weights[1] * inverse_masses[1],
        weights[2] * inverse_masses[2],
    )
    inverse_mass = dot(weights, mobilities)
    h2 = ONE / inverse_h2
    unforced = add_scaled(thread, -inverse_mass * h2, multipliers)
    length = math.sqrt(dot(unforced, unforced))
    alpha_tilde = compliance * inverse_h2
    tension = quotient(length - rest_length, inverse_mass + alpha_tilde) * inverse_h2
    force = scale(-tension, scale(quotient(ONE, length), unforced))
    moves = _shared_out(mobilities, scale(h2, subtract(force, multipliers)))
    return moves, force, _shared_out(weights, force), like(inverse_h2, quotient(alpha_tilde, inverse_mass))


STITCH_POTENTIAL = Potential(
    "stitch", evaluate_stitch, stitch_block, particles=3, cost=16, is_translation_invariant=True
)
STITCH_CONSTRAINT = ConstraintType(
    "stitch",
    project_stitch,
    particles=3,
    parameters=4,
    multipliers=3,
    cost=6,
    is_translation_invariant=True,
    may_repeat_particles=True,
)


def _no_rows() -> np.ndarray:
    return np.empty(0)


@dataclass(frozen=True, eq=False)
class Seams(Elements):
    """Stitches, whose rows are a vertex and an edge's two ends. One between two vertices repeats the second.

    Attributes:
        compliance: In m/N.
        duration: The seconds that each takes to close.
        gap: The length in meters at which they stop.
        gap_share: The share of self-collision's thickness that the gap is set to.
        along: How far along its edge each is sewn, from 0 to 1.
        angle: The angle of the fold at each, from which `model/seams.py` makes the seam's hinges.
        start: The time at which each starts to close.
        opening: Its length until then, or NaN for the length that it has in the model's points.
    """

    compliance: np.ndarray
    duration: np.ndarray
    gap: float = 0.0
    gap_share: float = 1.0
    along: np.ndarray = field(default_factory=_no_rows)
    angle: np.ndarray = field(default_factory=_no_rows)
    start: np.ndarray = field(default_factory=_no_rows)
    opening: np.ndarray = field(default_factory=_no_rows)

    def __post_init__(self) -> None:
        """Complete the stitches of an older checkpoint, which are pairs and have no field after `gap`."""
        if self.indices.shape[1] == 2 and not len(self.along):
            zeros = np.zeros(len(self.indices))
            vars(self).update(along=zeros, angle=zeros, start=zeros, opening=zeros + np.nan)
            vars(self).update(indices=self.indices[:, [0, 1, 1]])

    @property
    def _weights(self) -> np.ndarray:
        return np.column_stack([np.full(len(self.along), -1.0), 1 - self.along, self.along])

    def lengths(self, positions: np.ndarray) -> np.ndarray:
        """Return the distance between each stitch's ends."""
        vertex, start, end = positions[self.indices.T]
        return lengths(start - vertex + self.along[:, None] * (end - start))

    def _rest_lengths(self, points: np.ndarray, time: float) -> np.ndarray:
        opening = np.where(np.isnan(self.opening), self.lengths(points), self.opening)
        return eased(opening, np.minimum(opening, self.gap), progress_at(time, self.start, self.duration))

    def with_thickness(self, thickness: float) -> Self:
        return dataclasses.replace(self, gap=self.gap_share * thickness)

    def at(self, points: np.ndarray, time: float) -> Self:
        """Return stitches that keep the lengths that these have at `time`."""
        return dataclasses.replace(self, opening=self._rest_lengths(points, time), gap=math.inf)

    def _ramped(self, points: np.ndarray, material: np.ndarray, slot: int = 0) -> tuple[np.ndarray, Ramp]:
        """Return the closed stitches' parameters, with point `slot` first, and their ramp from open."""
        last_weights = np.roll(self._weights, -slot, axis=1)[:, 1:]
        opened, closed = (
            np.column_stack([material, self._rest_lengths(points, time), last_weights])
            for time in (-math.inf, math.inf)
        )
        return closed, Ramp(opened, self.start, self.duration)

    def potentials(self, points: np.ndarray) -> Iterator[Potentials]:
        yield Potentials(STITCH_POTENTIAL, self.indices, *self._ramped(points, stiffness_of(self.compliance)))

    def constraints(self, points: np.ndarray) -> Iterator[Constraints]:
        yield Constraints(STITCH_CONSTRAINT, self.indices, *self._ramped(points, self.compliance))

    def corners(self, points: np.ndarray) -> Iterator[Corners]:
        """Return the corners that have a weight, all under one term."""
        parts = [self.taking(weights != 0) for weights in self._weights.T]
        rows = np.vstack([np.roll(part.indices, -slot, axis=1) for slot, part in enumerate(parts)])
        values, ramps = zip(
            *(part._ramped(points, stiffness_of(part.compliance), slot) for slot, part in enumerate(parts)),
            strict=True,
        )
        ramp = Ramp(*map(np.concatenate, zip(*ramps, strict=True)))
        yield derived_corners(Potentials(STITCH_POTENTIAL, rows, np.vstack(values), ramp), slot=0)

    def energy(self, points: np.ndarray, positions: np.ndarray) -> float:
        """Return the energy at time 0."""
        return Elements.energy(self.at(points, 0), points, positions)

    def stiffness(self, points: np.ndarray) -> np.ndarray:
        squares = self._weights**2
        return np.divide(squares, self.compliance[:, None], out=np.zeros_like(squares), where=squares > 0)

    def surface(self, points: np.ndarray) -> Surface:
        return Surface(lines=self.indices[:, :2])
