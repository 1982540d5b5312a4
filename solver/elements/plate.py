"""Bending that doesn't depend on how a sheet is cut into triangles.

A hinge sees curvature only across its own edge. Here the folds at a triangle's three sides give its whole
curvature tensor k, and the energy is rigidity * area * |k|**2 / 2. That takes six particles: the triangle's,
and the tips of its neighbors. At a free side the fold is whatever costs least, as at a real plate's edge.
"""

from typing import Any

import numpy as np

from ..vectors import add_scaled, scale
from .custom import Custom
from .geometry import areas, lengths
from .hinge import Hinges, dihedral
from .invariance import translation_invariant

# Spreading each fold over its two triangles is up to 46% too stiff, and fitting a quadratic to the six points
# is up to 27% too soft. Their errors tend to cancel, so we blend the two.
_FITTED = 0.45


@translation_invariant
def plate_mode(points: Any, parameters: Any) -> Any:
    """A weighted sum of the folds. Side k is opposite corner k, and tip k is across it.

    The parameters are each side's weight, and the cosine and sine of its rest angle.
    """
    a, b, c, x, y, z = points
    first, (b1, c1, a1, x1) = dihedral((b, c, a, x), parameters[1:3])
    second, (c2, a2, b2, y2) = dihedral((c, a, b, y), parameters[4:6])
    third, (a3, b3, c3, z3) = dihedral((a, b, c, z), parameters[7:9])
    u, v, w = parameters[0], parameters[3], parameters[6]
    return u * first + v * second + w * third, (
        add_scaled(add_scaled(scale(u, a1), v, a2), w, a3),
        add_scaled(add_scaled(scale(u, b1), v, b2), w, b3),
        add_scaled(add_scaled(scale(u, c1), v, c2), w, c3),
        scale(u, x1),
        scale(v, y2),
        scale(w, z3),
    )


def _tensors(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The symmetric part of each outer product, as three numbers whose squares sum to its square."""
    (a, b), (c, d) = np.moveaxis(left, -1, 0), np.moveaxis(right, -1, 0)
    return np.stack([a * c, b * d, (a * d + b * c) / np.sqrt(2)], axis=-1)


def _curvatures(points: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """For each triangle, the matrix from folds to curvature. Its neighbors are unfolded into its plane."""
    corners, is_free = points[rows[:, :3]], rows[:, 3:, None] < 0
    starts, ends = np.roll(corners, -1, axis=1), np.roll(corners, -2, axis=1)
    tips = np.where(is_free, starts + ends - corners, points[rows[:, 3:]])
    sides = (ends - starts) / np.linalg.norm(ends - starts, axis=2, keepdims=True)
    own, far = corners - starts, tips - starts
    (own_along, own_height), (far_along, far_height) = (
        (np.sum(arm * sides, axis=2), np.linalg.norm(np.cross(arm, sides), axis=2)) for arm in (own, far)
    )
    across = np.cross(np.cross(sides[:, 0], sides[:, 1]), sides[:, 0])
    axes = np.stack([sides[:, 0], across / lengths(across)[:, None]], axis=2)
    tangents = sides @ axes
    normals = tangents[..., ::-1] * [1, -1]  # Outward.
    spread = _tensors(normals, normals) * (2 / (own_height + far_height))[..., None]

    # The fold that a quadratic surface makes: each tip's height over the side, divided by its distance.
    length = np.linalg.norm(ends - starts, axis=2)
    sags = own_along * (own_along - length) / own_height + far_along * (far_along - length) / far_height
    folds = (
        _tensors(normals, normals) * (own_height + far_height)[..., None] / 2
        + _tensors(tangents, normals) * (far_along - own_along)[..., None]
        + _tensors(tangents, tangents) * sags[..., None] / 2
    )
    # Six points near a conic fit many quadratics.
    agreement = np.linalg.svd(folds @ spread.transpose(0, 2, 1), compute_uv=False)[:, -1]
    is_sound = (agreement > 0.03)[:, None, None]
    fitted = np.linalg.inv(np.where(is_sound, folds, np.eye(3)))
    return spread.transpose(0, 2, 1) + _FITTED * is_sound * (fitted - spread.transpose(0, 2, 1))


def _at_rest(points: np.ndarray, rows: np.ndarray, rest: np.ndarray, per_rigidity: np.ndarray) -> Custom:
    """`rows` are triangles and their tips, with -1 at a free side. `rest` is (n, 3, 2), as for hinges."""
    modes = _curvatures(points, rows)  # The energy is the sum of the squares of these three rows.
    for side in range(3):
        column = modes[:, :, side] * (rows[:, 3 + side, None] < 0)
        column /= np.maximum(lengths(column), 1e-300)[:, None]
        modes -= column[:, :, None] * (column[:, None] @ modes)
    _, sizes, modes = np.linalg.svd(modes * (rows[:, None, 3:] >= 0))
    triangle, mode = np.nonzero(np.arange(3) < np.count_nonzero(rows[:, 3:] >= 0, axis=1)[:, None])
    weights = modes[triangle, mode] * (rows[triangle, 3:] >= 0)
    compliance = per_rigidity[triangle] / (areas(points, rows[triangle, :3]) * sizes[triangle, mode] ** 2)
    values = np.concatenate([weights[..., None], rest[triangle]], axis=2).reshape(-1, 9)
    return Custom(rows[triangle], compliance, values, plate_mode)


def as_plates(
    points: np.ndarray, triangles: np.ndarray, per_rigidity: np.ndarray, hinges: Hinges
) -> tuple[Custom, Hinges]:
    """And what is left of the hinges: those on a side of many triangles, or round a vertex of only three."""
    count = len(points)

    def keys(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.minimum(first, second).astype(np.int64) * count + np.maximum(first, second)

    starts, ends = np.roll(triangles, -1, axis=1), np.roll(triangles, -2, axis=1)
    order = np.argsort(hinge_keys := keys(*hinges.indices.T[:2]))
    low, high = (np.searchsorted(hinge_keys[order], keys(starts, ends), side) for side in ("left", "right"))
    own = order[np.minimum(low, len(order) - 1)]
    first, _, left, right = np.moveaxis(hinges.indices[own], 2, 0)
    is_joined = (high - low == 1) & ((left == triangles) | (right == triangles))
    tips = np.where(is_joined, left + right - triangles, -1)
    is_plate = ~((tips == np.roll(tips, 1, axis=1)) & is_joined).any(axis=1) & is_joined.any(axis=1)
    # Swapping a hinge's ends, or its tips, turns its angle over.
    signs = np.where((first == starts) == (left == triangles), 1, -1)
    rest = hinges.rest[own] * np.stack([is_joined, signs * is_joined], axis=2)
    rows = np.hstack([triangles, tips]).astype(np.int32)
    plates = _at_rest(points, rows[is_plate], rest[is_plate], per_rigidity[is_plate])
    shares = 1 - np.bincount(own[is_joined & is_plate[:, None]], minlength=len(order)) / 2
    kept = shares > 0
    return plates, Hinges(hinges.indices[kept], hinges.compliance[kept] / shares[kept], hinges.rest[kept])
