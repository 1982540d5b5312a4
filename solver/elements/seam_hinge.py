"""Hinges across a seam, between two triangles that have each an edge of their own.

Such a hinge is made of three vectors: the first triangle's edge, and each triangle's *arm*, which goes from
its edge to its tip, square to the edge at rest. None of them crosses the seam. So the angle is the same
however wide the seam's gap is, and however the two edges are staggered.

Each vector is a weighted sum of the six points, and its weights add up to zero. So the parameters hold only
the last five, and any of the points may come first.
"""

import dataclasses
import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from ...runtime.compiling import inline
from ...runtime.intrinsics import unrolled
from ...runtime.kinds import Real
from ..vectors import ZERO, Vector, add_scaled, scale, subtract
from .corners import Corners
from .custom import Custom
from .hinge import dihedral, hinge_angles
from .invariance import translation_invariant
from .kind import Elements
from .potential import Potentials
from .projection import Constraints, ConstraintType
from .ramp import Ramp, eased, progress_at
from .tuples import Reals, Vectors

# A hinge takes hold in this last share of the time that its seam takes to close. Until then it does nothing.
_GRIPPING_SHARE = 0.2
_GRIP = 1  # The column of the solvers' parameters that has the grip. The stiffness comes before it.


@inline
def _weighted_sum(points: Vectors, weights: Reals) -> Vector:
    total = scale(weights[0], subtract(points[1], points[0]))
    total = add_scaled(total, weights[1], subtract(points[2], points[0]))
    total = add_scaled(total, weights[2], subtract(points[3], points[0]))
    total = add_scaled(total, weights[3], subtract(points[4], points[0]))
    return add_scaled(total, weights[4], subtract(points[5], points[0]))


@inline
def _all_weights(weights: Reals) -> Reals:
    a, b, c, d, e = weights
    return -(a + b + c + d + e), a, b, c, d, e


@inline
def _gradient(k: int, of_edge: Reals, of_left: Reals, of_right: Reals, gradients: Vectors) -> Vector:
    """Return the gradient for point k, from its weights in the three vectors and the gradients for those."""
    edge, left, right = gradients
    return add_scaled(add_scaled(scale(of_edge[k], edge), of_left[k], left), of_right[k], right)


@translation_invariant
@inline
def seam_fold(points: Vectors, parameters: Reals) -> tuple[Real, Vectors]:
    """Return a hinge's angle from rest times its grip, and the gradients of that.

    The parameters are the grip, the cosine and the sine of the rest angle, and the three vectors' weights.
    """
    grip = parameters[0]
    edge = _weighted_sum(points, parameters[3:8])
    left = _weighted_sum(points, parameters[8:13])
    right = _weighted_sum(points, parameters[13:])
    fold, (_, for_edge, for_left, for_right) = dihedral(
        (scale(ZERO, edge), edge, left, right), parameters[1:3]
    )
    gradients = scale(grip, for_edge), scale(grip, for_left), scale(grip, for_right)
    of_edge = _all_weights(parameters[3:8])
    of_left = _all_weights(parameters[8:13])
    of_right = _all_weights(parameters[13:])
    return grip * fold, unrolled(6, _gradient, (of_edge, of_left, of_right, gradients))


@functools.cache
def _with_repeats(kind: ConstraintType) -> ConstraintType:
    """Return a type whose rows may repeat a particle, as two triangles do at the tip of a dart."""
    return dataclasses.replace(kind, may_repeat_particles=True)


@dataclass(frozen=True, eq=False)
class SeamHinges(Elements):
    """Hinges, whose rows are the start, the end and the tip of one triangle, and then those of the other.

    Attributes:
        compliance: In radians per N m.
        angle: The angle at rest. It is positive if the second tip is on the side of the first's normal.
        feet: For both triangles, the share of the edge at which the arm starts.
        heights: The lengths of both arms at rest.
        start, duration: When the seam starts to close there, and the seconds that it takes.
    """

    compliance: np.ndarray
    angle: np.ndarray
    feet: np.ndarray
    heights: np.ndarray
    start: np.ndarray
    duration: np.ndarray

    @property
    def name(self) -> str:
        return "seam hinges"

    def _weights(self) -> np.ndarray:
        """Return the (m, 3, 6) weights of the edge and the two arms."""
        weights = np.zeros((len(self.indices), 3, 6))
        weights[:, 0, :2] = -1, 1
        for side, foot in enumerate(self.feet.T):
            weights[:, 1 + side, 3 * side : 3 * side + 3] = np.column_stack(
                [foot - 1, -foot, np.ones_like(foot)]
            )
        return weights

    def _gripping(self) -> tuple[np.ndarray, np.ndarray]:
        """Return when each hinge starts to take hold, and the seconds that it takes."""
        return self.start + (1 - _GRIPPING_SHARE) * self.duration, _GRIPPING_SHARE * self.duration

    def _grip_at(self, time: float) -> np.ndarray:
        return eased(0.0, 1.0, progress_at(time, *self._gripping()))

    def _as_custom(self, slot: int = 0) -> Custom:
        """Return the hinges of the closed seam, with point `slot` first."""
        grip = np.ones(len(self.indices))
        weights = np.roll(self._weights(), -slot, axis=2)[:, :, 1:].reshape(-1, 15)
        parameters = np.column_stack([grip, np.cos(self.angle), np.sin(self.angle), weights])
        return Custom(np.roll(self.indices, -slot, axis=1), self.compliance, parameters, seam_fold)

    def _ramp_to(self, values: np.ndarray) -> Ramp:
        """Return the ramp from no grip to `values`, which may list every hinge several times."""
        first = values.copy()
        first[:, _GRIP] = 0
        return Ramp(first, *(np.resize(times, len(values)) for times in self._gripping()))

    def at(self, points: np.ndarray, time: float) -> Self:
        """Return hinges that are as stiff at all times as these are at `time`."""
        grip = self._grip_at(time)
        compliance = np.divide(self.compliance, grip**2, out=np.full(len(grip), np.inf), where=grip > 0)
        return dataclasses.replace(self, compliance=compliance, start=-self.duration).taking(grip > 0)

    def potentials(self, points: np.ndarray) -> Iterator[Potentials]:
        (closed,) = self._as_custom().potentials(points)
        yield dataclasses.replace(closed, ramp=self._ramp_to(closed.values))

    def constraints(self, points: np.ndarray) -> Iterator[Constraints]:
        (closed,) = self._as_custom().constraints(points)
        ramp = self._ramp_to(closed.values)
        yield Constraints(_with_repeats(closed.kind), self.indices, closed.values, ramp, is_bending=True)

    def corners(self, points: np.ndarray) -> Iterator[Corners]:
        """Return all six corners under one term."""
        by_slot = [next(self._as_custom(slot).corners(points, slots=[0])) for slot in range(6)]
        values = np.vstack([corners.values for corners in by_slot])
        rows = np.vstack([corners.indices for corners in by_slot])
        yield Corners(by_slot[0].term, rows, values, self._ramp_to(values))

    def energy(self, points: np.ndarray, positions: np.ndarray) -> float:
        """Return the energy at time 0."""
        edge, left, right = (self._weights() @ positions[self.indices]).transpose(1, 0, 2)
        arms = np.stack([np.zeros_like(edge), edge, left, right], axis=1).reshape(-1, 3)
        folds = hinge_angles(arms, np.arange(len(arms)).reshape(-1, 4)) - self.angle
        folds -= 2 * np.pi * np.round(folds / (2 * np.pi))
        return float(
            np.sum((self._grip_at(0) * folds) ** 2 / self.with_rigid_compliance(np.inf).compliance) / 2
        )

    def stiffness(self, points: np.ndarray) -> np.ndarray:
        """Return the trace for each corner once the seam is closed. A tip's gradient is 1 / its height."""
        squares = np.sum((self._weights()[:, 1:] / self.heights[:, :, None]) ** 2, axis=1)
        return np.divide(squares, self.compliance[:, None], out=np.zeros_like(squares), where=squares > 0)

    def bending_stiffness(self, points: np.ndarray) -> np.ndarray:
        return self.stiffness(points).mean(axis=1)
