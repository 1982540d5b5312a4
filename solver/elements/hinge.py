"""Hinges: two triangles on one edge, which resist folding.

The energy is that of Grinspun et al. 2003, "Discrete Shells", and the gradients those of Bridson et al. 2003.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...runtime.compiling import inline
from ...runtime.kinds import Real
from ..vectors import ONE, ZERO, add, add_scaled, cross, dot, quotient, scale, subtract
from .angles import angle
from .corners import Corners
from .custom import Custom, ScalarElements
from .geometry import dots, lengths, spokes
from .invariance import translation_invariant
from .tuples import Reals, Vectors

# A triangle whose height is under 1e-5 of its hinge's length has no normal worth trusting.
_MIN_SQUARED_ASPECT = np.float32(1e-10)


@translation_invariant
@inline
def dihedral(points: Vectors, parameters: Reals) -> tuple[Real, Vectors]:
    """Return the angle by which a hinge has folded from its rest angle, and the gradients of that.

    The points are the start and the end of the edge, then the left and the right tip. The parameters are the
    cosine and the sine of the rest angle. With both zero, the hinge is free.
    """
    rest_cosine, rest_sine = parameters
    edge = subtract(points[1], points[0])
    left = subtract(points[2], points[0])
    right = subtract(points[3], points[0])
    left_normal = cross(edge, left)
    right_normal = cross(right, edge)
    edge_squared = dot(edge, edge)
    left_normal_squared = dot(left_normal, left_normal)
    right_normal_squared = dot(right_normal, right_normal)
    length = math.sqrt(edge_squared)

    # Both are times the lengths of the two normals, which cancel in the angle.
    sine = length * dot(left_normal, right)
    cosine = dot(left_normal, right_normal)
    # Turning back by the rest angle before measuring keeps the result within half a turn.
    fold = angle(sine * rest_cosine - cosine * rest_sine, cosine * rest_cosine + sine * rest_sine)

    # A tip's gradient is its triangle's unit normal over its height.
    threshold = _MIN_SQUARED_ASPECT * edge_squared * edge_squared
    has_normals = (left_normal_squared > threshold) & (right_normal_squared > threshold)
    length_or_zero = length if has_normals else ZERO
    left_gradient = scale(quotient(length_or_zero, left_normal_squared), left_normal)
    right_gradient = scale(quotient(length_or_zero, right_normal_squared), right_normal)

    # The edge's ends carry the tips' reactions by the lever rule.
    lever = -quotient(ONE, edge_squared)
    from_left = scale(lever * dot(left, edge), left_gradient)
    end_gradient = add_scaled(from_left, lever * dot(right, edge), right_gradient)
    start_gradient = scale(-ONE, add(end_gradient, add(left_gradient, right_gradient)))
    return fold, (start_gradient, end_gradient, left_gradient, right_gradient)


@dataclass(frozen=True, eq=False)
class Hinges(ScalarElements):
    """Hinges, whose rows are the edge's two ends and then the two tips.

    Attributes:
        compliance: In radians per N m.
        rest: The cosine and the sine of each rest angle.
    """

    compliance: np.ndarray
    rest: np.ndarray

    def as_custom(self, points: np.ndarray) -> Custom:
        return Custom(self.indices, self.compliance, self.rest, dihedral)

    def corners(self, points: np.ndarray) -> Iterator[Corners]:
        """Return all four corners under two terms, since half a turn leaves a hinge's angle as it is."""
        both_ways = np.vstack([self.indices, self.indices[:, [1, 0, 3, 2]]])
        doubled = Custom(both_ways, np.tile(self.compliance, 2), np.tile(self.rest, (2, 1)), dihedral)
        return doubled.corners(points, slots=[0, 2])

    def peak_stiffness(self, points: np.ndarray) -> np.ndarray:
        """Return the omega**2 that each hinge's projection reports at `points`, if all its masses are 1."""
        edge, left, right = spokes(points, self.indices)
        squared_length = dots(edge, edge)
        left_normal = np.cross(edge, left)
        right_normal = np.cross(right, edge)
        left_gradient = left_normal * (np.sqrt(squared_length) / dots(left_normal, left_normal))[:, None]
        right_gradient = right_normal * (np.sqrt(squared_length) / dots(right_normal, right_normal))[:, None]
        on_end = dots(left, edge)[:, None] * left_gradient + dots(right, edge)[:, None] * right_gradient
        end_gradient = -on_end / squared_length[:, None]
        start_gradient = -(end_gradient + left_gradient + right_gradient)
        gradients = start_gradient, end_gradient, left_gradient, right_gradient
        return sum(dots(gradient, gradient) for gradient in gradients) / self.compliance


def hinge_angles(points: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return the angle of the hinge in each row, which is 0 if it is flat."""
    edge, left, right = spokes(points, rows)
    left_normal = np.cross(edge, left)
    return np.arctan2(lengths(edge) * dots(left_normal, right), dots(left_normal, np.cross(right, edge)))


def can_fold(corners: np.ndarray) -> np.ndarray:
    """Return a mask of the (m, 3, 3) triangles whose normals a hinge on any of their sides can trust."""
    sides = np.roll(corners, 1, axis=1) - corners
    normals = np.cross(sides[:, 0], sides[:, 1])
    longest_squared = np.sum(sides**2, axis=2).max(axis=1)
    return dots(normals, normals) > float(_MIN_SQUARED_ASPECT) * longest_squared**2


def hinges_at_rest(
    points: np.ndarray, rows: np.ndarray, bend_compliance: np.ndarray
) -> tuple[Hinges, np.ndarray]:
    """Return the hinges that have a shape and some rigidity, and a mask of which `rows` those are.

    `bend_compliance` is 1 / the flexural rigidity, for each row.
    """
    edge, left, right = spokes(points, rows)
    length = lengths(edge)
    left_normal = np.cross(edge, left)
    right_normal = np.cross(right, edge)
    doubled_areas = np.stack([lengths(left_normal), lengths(right_normal)])
    has_normals = doubled_areas.min(axis=0) ** 2 > float(_MIN_SQUARED_ASPECT) * length**4
    is_kept = has_normals & (bend_compliance < np.inf)

    rest_angle = hinge_angles(points, rows[is_kept])
    rest = np.column_stack([np.cos(rest_angle), np.sin(rest_angle)])
    # With a hinge stiffness of rigidity * length**2 / area, a sheet bends alike at any resolution.
    area = doubled_areas.sum(axis=0)[is_kept] / 2
    compliance = area / length[is_kept] ** 2 * bend_compliance[is_kept]
    return Hinges(rows[is_kept], compliance, rest), is_kept
