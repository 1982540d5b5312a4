"""A limit on how far a triangle stretches in any direction: a stiff penalty on each singular value of F.

Limits on the edges alone would let it shear, and so stretch between them.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...runtime.compiling import inline
from ..vectors import ONE, TWO, ZERO, add_scaled, dot, quotient, scale
from . import planar
from .corners import Corners
from .kind import Deformation, Elements, stored
from .planar import columns, mobilities, moves_of, pulled_u, pulled_v, shear_mobility, sheared
from .potential import Potentials
from .projection import Constraints, ConstraintType
from .sheet import laid_out

# A limit is stiff enough for far more than it usually bears, so a solver need resolve only this share of it.
_RESOLVED = 0.05


@inline
def _principal(gradient: Any) -> Any:
    """The cosine and sine of the angle from u to the greatest stretch."""
    fu, fv = gradient
    half, skew = (dot(fu, fu) - dot(fv, fv)) / TWO, dot(fu, fv)
    most = abs(half) + math.sqrt(half * half + skew * skew) + np.float32(1e-15)
    inverse = ONE / math.sqrt(most * most + skew * skew)
    return (most * inverse, skew * inverse) if half >= ZERO else (skew * inverse, most * inverse)


@inline
def _turned(pair: Any, cosine: Any, sine: Any) -> Any:
    return add_scaled(scale(cosine, pair[0]), sine, pair[1]), add_scaled(
        scale(cosine, pair[1]), -sine, pair[0]
    )


@inline
def _turned_stress(stress: Any, cosine: Any, sine: Any) -> Any:
    uu, uv, vv = stress
    change = sine * (sine * (vv - uu) + TWO * cosine * uv)
    return uu + change, cosine * sine * (vv - uu) + (cosine * cosine - sine * sine) * uv, vv - change


@inline
def limit_law(gradient: Any, axes: Any, values: Any, is_exact: bool) -> Any:
    (stiffness, most), (cosine, sine) = values, _principal(gradient)
    fu, fv = _turned(gradient, cosine, sine)
    # Each counts as at the limit if it is within it.
    first, second = math.sqrt(dot(fu, fu)), math.sqrt(dot(fv, fv))
    high, low = max(first, most), max(second, most)
    excess, lesser = high - most, low - most
    stress = stiffness * quotient(excess, high), ZERO * most, stiffness * quotient(lesser, low)
    firm = stiffness * most
    # The difference of the stresses over that of the squares, with no cancellation.
    share = ONE if lesser > ZERO else min(quotient(excess, first - second), ONE)
    moduli = (
        quotient(firm, high * high * high) if excess > ZERO else ZERO * most,
        quotient(firm, low * low * low) if lesser > ZERO else ZERO * most,
        quotient(share * firm, high * low * (first + second)),
    )
    energy = stiffness * (excess * excess + lesser * lesser) / TWO
    return energy, (fu, fv), _turned(axes, cosine, sine), stress, moduli


@inline
def _held_back(column: Any, most: Any, mobility: Any, compliance: Any, held: Any) -> Any:
    """The step of a multiplier that only pulls, and its impulse."""
    length = math.sqrt(dot(column, column))
    step = min(quotient(most - length - compliance * held, mobility + compliance), -held)
    return step, scale(quotient(step, length), column)


@inline
def project_limit(points: Any, weights: Any, values: Any, multipliers: Any, inverse_h2: Any) -> Any:
    """The multipliers are a tensor on the triangle's axes, since the principal ones turn between sweeps."""
    gradient, axes = columns(points, values)
    cosine, sine = _principal(gradient)
    _, (fu, fv), axes, _, moduli = limit_law(gradient, axes, values[4:], False)
    pull, mobility = (fu, fv, scale(ZERO, fu), scale(ZERO, fu)), mobilities(axes, weights)
    held, compliance, most = _turned_stress(multipliers, cosine, sine), inverse_h2 / values[4], values[5]
    shear = -held[1] * inverse_h2 / (inverse_h2 + moduli[2] * shear_mobility(pull, mobility))
    pull = sheared(pull, mobility, quotient(shear, most))
    lesser, impulse = _held_back(pull[1], most, mobility[2], compliance, held[2])
    pull = pulled_v(pull, mobility, impulse)
    greater, impulse = _held_back(pull[0], most, mobility[0], compliance, held[0])
    moves = moves_of(pulled_u(pull, mobility, impulse), axes, weights)
    return moves, _turned_stress((held[0] + greater, held[1] + shear, held[2] + lesser), cosine, -sine)


LIMIT, LIMIT_ENERGY = planar.forms_of("limit", limit_law, 2, switches=True)
WITHIN_LIMIT = ConstraintType("limit", project_limit, 3, 6, 3, cost=12)


@dataclass(frozen=True, eq=False)
class StrainLimits(Elements):
    """`firmness` is in joules for a squared excess of strain. No triangle is flat. `pattern` is a Sheet's."""

    limit: np.ndarray
    firmness: np.ndarray
    pattern: Any = None

    @property
    def name(self) -> str:
        return "strain limits"

    def _axes(self, points: np.ndarray) -> np.ndarray:
        return planar.shape_gradients(*laid_out(points, self.indices, self.pattern))

    def _values(self, points: np.ndarray) -> tuple[np.ndarray, ...]:
        return self._axes(points), self.firmness, 1 + self.limit

    def _stretches(self, points: np.ndarray, positions: np.ndarray) -> tuple[np.ndarray, ...]:
        """F, its left singular vectors, its singular values, and their excess."""
        gradients = planar.deformed(positions, self.indices, self._axes(points))
        directions, stretches, _ = np.linalg.svd(gradients, full_matrices=False)
        return gradients, directions, stretches, np.maximum(stretches - 1 - self.limit[:, None], 0)

    def energy(self, points: np.ndarray, positions: np.ndarray) -> float:
        return stored(self._stretches(points, positions)[3], 1 / self.firmness[:, None])

    def deformation(self, points: np.ndarray, positions: np.ndarray) -> Deformation:
        gradients, directions, stretches, excess = self._stretches(points, positions)
        weights = self.firmness[:, None] * excess * stretches
        virials = directions * weights[:, None] @ directions.transpose(0, 2, 1)
        return Deformation(self.owners, gradients, virials, np.zeros(len(virials)))

    def constraints(self, points: np.ndarray) -> Iterator[Constraints]:
        yield Constraints(WITHIN_LIMIT, self.indices, planar.values_of(*self._values(points)))

    def corners(self, points: np.ndarray) -> Iterator[Corners]:
        yield planar.corners_of(LIMIT, self.indices, *self._values(points))

    def potentials(self, points: np.ndarray) -> Iterator[Potentials]:
        yield Potentials(LIMIT_ENERGY, self.indices, planar.values_of(*self._values(points)))

    def stiffness(self, points: np.ndarray) -> np.ndarray:
        return _RESOLVED * self.firmness[:, None] * (self._axes(points) ** 2).sum(axis=1)
