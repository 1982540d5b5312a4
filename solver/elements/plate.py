"""Bending that doesn't depend on how a sheet is cut into triangles.

A hinge sees curvature only across its own edge. Here the folds at a triangle's three sides give its whole
curvature tensor k, and the energy is rigidity * area * |k|**2 / 2. That takes a stencil of six particles: the
triangle's, and the tips of its neighbors. Side i is opposite corner i, and tip i is across that side. A free
side has -1 for its tip, and its fold is whatever costs least, as at a real plate's edge.

The energy is a sum of up to three squares, each of a weighted sum of the folds. Each such mode is one scalar
constraint.
"""

import numpy as np

from ...runtime.kinds import Real
from ..vectors import add_scaled, scale
from .custom import Custom
from .geometry import TINY_DIVISOR, areas, edge_keys, lengths
from .hinge import Hinges, dihedral
from .invariance import translation_invariant
from .tuples import Reals, Vectors

# Spreading each fold over its two triangles is up to 46% too stiff, and fitting a quadratic to the six points
# is up to 27% too soft. Their errors tend to cancel, so we blend the two.
_SHARE_OF_FIT = 0.45
# Six points near a conic fit many quadratics. The fit is used only if the two estimates agree this far.
_MIN_AGREEMENT = 0.03


@translation_invariant
def plate_mode(points: Vectors, parameters: Reals) -> tuple[Real, Vectors]:
    """Return a weighted sum of the folds at a triangle's sides, and the gradients of that.

    For each side in turn, the parameters are its weight and the cosine and sine of its rest angle.
    """
    a, b, c, tip0, tip1, tip2 = points
    weight0, cosine0, sine0, weight1, cosine1, sine1, weight2, cosine2, sine2 = parameters
    fold0, (d0_db, d0_dc, d0_da, d0_dtip) = dihedral((b, c, a, tip0), (cosine0, sine0))
    fold1, (d1_dc, d1_da, d1_db, d1_dtip) = dihedral((c, a, b, tip1), (cosine1, sine1))
    fold2, (d2_da, d2_db, d2_dc, d2_dtip) = dihedral((a, b, c, tip2), (cosine2, sine2))
    gradients = (
        add_scaled(add_scaled(scale(weight0, d0_da), weight1, d1_da), weight2, d2_da),
        add_scaled(add_scaled(scale(weight0, d0_db), weight1, d1_db), weight2, d2_db),
        add_scaled(add_scaled(scale(weight0, d0_dc), weight1, d1_dc), weight2, d2_dc),
        scale(weight0, d0_dtip),
        scale(weight1, d1_dtip),
        scale(weight2, d2_dtip),
    )
    return weight0 * fold0 + weight1 * fold1 + weight2 * fold2, gradients


def _symmetric_outer(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return the symmetric parts of outer products of 2-vectors, each as a 3-vector of the same norm."""
    left_x, left_y = np.moveaxis(left, -1, 0)
    right_x, right_y = np.moveaxis(right, -1, 0)
    mixed = (left_x * right_y + left_y * right_x) / np.sqrt(2)
    return np.stack([left_x * right_x, left_y * right_y, mixed], axis=-1)


def _along_and_height(arms: np.ndarray, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return how far each of the (m, 3, 3) arms reaches along its side's direction, and how far from it."""
    return np.sum(arms * directions, axis=2), np.linalg.norm(np.cross(arms, directions), axis=2)


def _folds_to_curvature(points: np.ndarray, triangles: np.ndarray, tips: np.ndarray) -> np.ndarray:
    """Return each triangle's 3 x 3 matrix from its folds to its curvature.

    Its neighbors are unfolded into its plane. At a free side, the triangle's half turn stands in for one.
    """
    corners = points[triangles]
    starts = np.roll(corners, -1, axis=1)
    ends = np.roll(corners, -2, axis=1)
    tip_points = np.where(tips[:, :, None] < 0, starts + ends - corners, points[tips])
    length = np.linalg.norm(ends - starts, axis=2)
    directions = (ends - starts) / length[..., None]
    corner_along, corner_height = _along_and_height(corners - starts, directions)
    tip_along, tip_height = _along_and_height(tip_points - starts, directions)
    heights = corner_height + tip_height

    # Each side's tangent and outward normal, on two axes in the triangle's plane.
    x_axis = directions[:, 0]
    y_axis = np.cross(np.cross(x_axis, directions[:, 1]), x_axis)
    tangents = directions @ np.stack([x_axis, y_axis / lengths(y_axis)[:, None]], axis=2)
    normals = tangents[..., ::-1] * [1, -1]

    # The first estimate spreads each fold over its two triangles, as a curvature across its side.
    spread = (_symmetric_outer(normals, normals) * (2 / heights)[..., None]).transpose(0, 2, 1)

    # The second inverts the folds that a quadratic surface makes. A fold is the sum, over the corner and the
    # tip, of the point's rise above the side divided by its distance from the side.
    corner_sag = corner_along * (corner_along - length) / corner_height
    tip_sag = tip_along * (tip_along - length) / tip_height
    curvature_to_folds = (
        _symmetric_outer(normals, normals) * heights[..., None] / 2
        + _symmetric_outer(tangents, normals) * (tip_along - corner_along)[..., None]
        + _symmetric_outer(tangents, tangents) * (corner_sag + tip_sag)[..., None] / 2
    )
    agreement = np.linalg.svd(curvature_to_folds @ spread, compute_uv=False)[:, -1]
    has_fit = (agreement > _MIN_AGREEMENT)[:, None, None]
    fitted = np.linalg.inv(np.where(has_fit, curvature_to_folds, np.eye(3)))
    return spread + np.where(has_fit, _SHARE_OF_FIT, 0.0) * (fitted - spread)


def _plate_modes(
    points: np.ndarray, triangles: np.ndarray, tips: np.ndarray, rest: np.ndarray, bend_compliance: np.ndarray
) -> Custom:
    """Return the modes of these stencils. `rest` has the cosine and sine of each side's rest angle."""
    to_curvature = _folds_to_curvature(points, triangles, tips)
    joined = np.where(tips >= 0, 1.0, 0.0)

    # A free side's fold cancels as much curvature as it can, which projects its column out of the others.
    for side in range(3):
        column = to_curvature[:, :, side] * (1 - joined[:, side, None])
        column /= np.maximum(lengths(column), TINY_DIVISOR)[:, None]
        to_curvature -= column[:, :, None] * (column[:, None] @ to_curvature)

    # The modes are the right singular vectors. A triangle has as many as it has joined sides.
    _, singular_values, modes = np.linalg.svd(to_curvature * joined[:, None])
    triangle, mode = np.nonzero(np.arange(3) < joined.sum(axis=1)[:, None])
    weights = modes[triangle, mode] * joined[triangle]
    area = areas(points, triangles[triangle])
    compliance = bend_compliance[triangle] / (area * singular_values[triangle, mode] ** 2)
    parameters = np.concatenate([weights[..., None], rest[triangle]], axis=2).reshape(-1, 9)
    stencils = np.hstack([triangles, tips]).astype(np.int32)
    return Custom(stencils[triangle], compliance, parameters, plate_mode)


def _find_hinges(hinges: Hinges, starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a hinge on each of these sides, and how many it has. A side with none gets any hinge."""
    hinge_keys = edge_keys(hinges.indices[:, 0], hinges.indices[:, 1])
    order = np.argsort(hinge_keys)
    sorted_keys = hinge_keys[order]
    side_keys = edge_keys(starts, ends)
    first = np.searchsorted(sorted_keys, side_keys, "left")
    past_last = np.searchsorted(sorted_keys, side_keys, "right")
    return order[np.minimum(first, len(order) - 1)], past_last - first


def as_plates(
    points: np.ndarray, triangles: np.ndarray, bend_compliance: np.ndarray, hinges: Hinges
) -> tuple[Custom, Hinges]:
    """Return the triangles' bending as plate modes, and the hinges that those don't replace.

    Hinges are left on a side of more than two triangles, and round a vertex of only three.
    """
    starts = np.roll(triangles, -1, axis=1)
    ends = np.roll(triangles, -2, axis=1)
    hinge_of, num_hinges = _find_hinges(hinges, starts, ends)
    hinge_start, _, left_tip, right_tip = np.moveaxis(hinges.indices[hinge_of], 2, 0)
    is_left = left_tip == triangles
    is_joined = (num_hinges == 1) & (is_left | (right_tip == triangles))
    tips = np.where(is_joined, np.where(is_left, right_tip, left_tip), -1)
    repeats_a_tip = ((tips == np.roll(tips, 1, axis=1)) & is_joined).any(axis=1)
    is_plate = is_joined.any(axis=1) & ~repeats_a_tip

    # Swapping a hinge's ends, or its tips, turns its angle over. A free side gets a cosine and sine of zero.
    sine_signs = np.where((hinge_start == starts) == is_left, 1, -1)
    factors = np.stack([np.where(is_joined, 1, 0), np.where(is_joined, sine_signs, 0)], axis=2)
    rest = hinges.rest[hinge_of] * factors
    modes = _plate_modes(
        points, triangles[is_plate], tips[is_plate], rest[is_plate], bend_compliance[is_plate]
    )

    # Each of a hinge's two triangles that is a plate takes over half of its stiffness.
    num_plates = np.bincount(hinge_of[is_joined & is_plate[:, None]], minlength=len(hinges.indices))
    shares = 1 - num_plates / 2
    is_kept = shares > 0
    compliance = hinges.compliance[is_kept] / shares[is_kept]
    return modes, Hinges(hinges.indices[is_kept], compliance, hinges.rest[is_kept])
