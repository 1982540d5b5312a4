"""Hinges: two triangles on one edge, which resist folding.

The energy is that of Grinspun et al. 2003, "Discrete Shells", and the gradients those of Bridson et al. 2003.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...runtime.compiling import inline
from ..vectors import ONE, ZERO, add, add_scaled, cross, dot, quotient, scale, subtract
from .angles import angle
from .corners import Corners
from .custom import Custom
from .geometry import dots, lengths, spokes
from .invariance import translation_invariant
from .kind import Elements
from .potential import Potentials
from .projection import Constraints

# A triangle lower than a thousandth of a percent of its hinge has no normal worth trusting.
FLAT = np.float32(1e-10)


@translation_invariant
@inline
def dihedral(points: Any, parameters: Any) -> Any:
    """How far a hinge has folded from its rest angle, whose cosine and sine are the parameters.

    With both zero, the hinge is free.
    """
    edge, left, right = (
        subtract(points[1], points[0]),
        subtract(points[2], points[0]),
        subtract(points[3], points[0]),
    )
    left_normal, right_normal = cross(edge, left), cross(right, edge)
    edge2, left2, right2 = dot(edge, edge), dot(left_normal, left_normal), dot(right_normal, right_normal)
    length = math.sqrt(edge2)

    # Turning back by the rest angle before measuring keeps the result within half a turn.
    sine, cosine = length * dot(left_normal, right), dot(left_normal, right_normal)
    rest_cosine, rest_sine = parameters
    value = angle(sine * rest_cosine - cosine * rest_sine, cosine * rest_cosine + sine * rest_sine)

    least = FLAT * edge2 * edge2
    weight = length if (left2 > least) & (right2 > least) else ZERO
    left_gradient = scale(quotient(weight, left2), left_normal)
    right_gradient = scale(quotient(weight, right2), right_normal)
    # The edge's ends carry the tips' reactions by the lever rule.
    lever = -quotient(ONE, edge2)
    end = add_scaled(scale(lever * dot(left, edge), left_gradient), lever * dot(right, edge), right_gradient)
    start = scale(-ONE, add(end, add(left_gradient, right_gradient)))
    return value, (start, end, left_gradient, right_gradient)


@dataclass(frozen=True, eq=False)
class Hinges(Elements):
    """Rows are the edge's two ends, then the two tips. `rest` is the rest angle's cosine and sine."""

    compliance: np.ndarray
    rest: np.ndarray

    def _as_scalars(self) -> Custom:
        return Custom(self.indices, self.compliance, self.rest, dihedral)

    def energy(self, points: np.ndarray, positions: np.ndarray) -> float:
        return self._as_scalars().energy(points, positions)

    def constraints(self, points: np.ndarray) -> Iterator[Constraints]:
        return self._as_scalars().constraints(points)

    def corners(self, points: np.ndarray) -> Iterator[Corners]:
        # Half a turn leaves a hinge's angle as it is, so two of its four corners stand for all.
        both_ways = np.vstack([self.indices, self.indices[:, [1, 0, 3, 2]]])
        doubled = Custom(both_ways, np.tile(self.compliance, 2), np.tile(self.rest, (2, 1)), dihedral)
        return doubled.corners(points, slots=[0, 2])

    def potentials(self, points: np.ndarray) -> Iterator[Potentials]:
        return self._as_scalars().potentials(points)

    def stiffness(self, points: np.ndarray) -> np.ndarray:
        return self._as_scalars().stiffness(points)


def hinges_at_rest(
    points: np.ndarray, rows: np.ndarray, per_rigidity: np.ndarray
) -> tuple[Hinges, np.ndarray]:
    """The hinges that have a shape and some rigidity, and a mask of which `rows` those are."""
    edge, left, right = spokes(points, rows)
    left_normal, right_normal, length = np.cross(edge, left), np.cross(right, edge), lengths(edge)
    doubled_areas = np.stack([lengths(left_normal), lengths(right_normal)])
    sound = (doubled_areas.min(axis=0) ** 2 > float(FLAT) * length**4) & (per_rigidity < np.inf)
    rest = np.arctan2(length * dots(left_normal, right), dots(left_normal, right_normal))[sound]
    # With a hinge stiffness of rigidity * length**2 / area, a sheet bends alike at any resolution.
    compliance = doubled_areas.sum(axis=0)[sound] / 2 / length[sound] ** 2 * per_rigidity[sound]
    return Hinges(rows[sound], compliance, np.column_stack([np.cos(rest), np.sin(rest)])), sound
