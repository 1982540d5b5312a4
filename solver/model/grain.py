"""Chooses the warp's direction for cloth that was given no grain and no pattern.

The warp runs up the cloth. But the way up one face follows its wrinkles, the more so the nearer the cloth is
to level. So the choice is made from the overall shape of each *panel*: a connected piece of the mesh.
"""

from typing import NamedTuple

import numpy as np

from ..elements.geometry import TINY_DIVISOR, dots, lengths, spokes

_UP = np.array([0.0, 1.0, 0.0])
_ACROSS = np.array([1.0, 0.0, 0.0])  # The grain of the level parts of a panel, such as a shoulder.

# A panel is flat, or at worst crumpled, if it strays from its plane by at most this share of its width, as
# root mean squares. It must also cover this share of the rectangle that it spans, which a belt does not.
_FLAT_SHARE = 0.1
_CRUMPLED_SHARE = 0.3
_COVERED_SHARE = 0.5
# A plane hangs, or a face lies level, if it is within the angle that has this sine.
_SMALL_SINE = np.sin(np.radians(10))
# A plane is level if the sine of its slope is under this, or if wrinkles cause this share of the variance of
# the panel's heights.
_LEVEL_SINE = np.sin(np.radians(2))
_LEVEL_WRINKLE_SHARE = 0.2
# A curved panel is steep if the mean squared sine of its faces' slopes is over this. A ball's is 2/3, and
# that of a tube on its side is 1/2.
_STEEP_SQUARED_SINE = 0.4
# A panel flares, as a wide skirt does, if a bowl fits its heights with under this share of a plane's error.
_FLARED_ERROR_SHARE = 1 / 3
# Level panels are scraps, such as buttons, if together they have at most this share of the area.
_SCRAP_SHARE = 0.02


class _Panels(NamedTuple):
    """The panels of a mesh: the one that each triangle is in, and its share of that panel's area."""

    of_triangle: np.ndarray
    shares: np.ndarray

    def mean(self, by_triangle: np.ndarray) -> np.ndarray:
        """Return each panel's mean of values that have a row for each triangle, weighted by area."""
        columns = by_triangle.reshape(len(by_triangle), -1).T
        means = [np.bincount(self.of_triangle, self.shares * column) for column in columns]
        return np.column_stack(means).reshape(-1, *by_triangle.shape[1:])

    def centered(self, by_corner: np.ndarray) -> np.ndarray:
        """Return (m, 3, k) values at the triangles' corners, less their panel's mean."""
        return by_corner - self.mean(by_corner.mean(axis=1))[self.of_triangle, None]

    def covariances(self, by_corner: np.ndarray) -> np.ndarray:
        """Return each panel's (k, k) covariance of (m, 3, k) values at the triangles' corners."""
        offsets = self.centered(by_corner)
        return self.mean(offsets.transpose(0, 2, 1) @ offsets / 3)


def _find_panels(triangles: np.ndarray, areas: np.ndarray) -> _Panels:
    """Return the sets of triangles that are joined through their vertices."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    count = triangles.max() + 1
    ends = triangles[:, :2].ravel(), triangles[:, 1:].ravel()
    graph = coo_array((np.ones(len(ends[0]), bool), ends), shape=(count, count))
    _, piece_of_vertex = connected_components(graph, directed=False)
    _, panel_of = np.unique(piece_of_vertex[triangles[:, 0]], return_inverse=True)
    return _Panels(panel_of, areas / np.maximum(np.bincount(panel_of, areas), TINY_DIVISOR)[panel_of])


def _fit_errors(panels: _Panels, heights: np.ndarray, terms: list[np.ndarray]) -> np.ndarray:
    """Return each panel's mean squared error, when a sum of `terms` is fitted to its corners' heights."""
    covariances = panels.covariances(np.stack([heights, *terms], axis=-1))
    with_terms = covariances[:, 1:, :1]
    explained = with_terms.transpose(0, 2, 1) @ np.linalg.pinv(covariances[:, 1:, 1:]) @ with_terms
    return covariances[:, 0, 0] - explained[:, 0, 0]


def _is_flared(panels: _Panels, corners: np.ndarray) -> np.ndarray:
    """Mark the panels that slope away from some upright axis on all sides, as a cone or part of one does."""
    offsets = panels.centered(corners)
    sizes = np.sqrt(panels.mean(np.square(offsets).sum(axis=(1, 2))))
    x, y, z = offsets.transpose(2, 0, 1) / np.where(sizes > 0, sizes, 1)[panels.of_triangle, None]
    plane_errors = _fit_errors(panels, y, [x, z])
    bowl_errors = _fit_errors(panels, y, [x, z, x * x + z * z])
    return bowl_errors < _FLARED_ERROR_SHARE * plane_errors


class _Planes(NamedTuple):
    """The plane that fits each panel best.

    Attributes:
        uphill: The way up the plane. It is y itself if the plane hangs.
        thickness: How far the panel strays from the plane, over its width. It is infinite for a panel that
            only rims the plane.
        is_level: Whether the plane has no slope that stands out from the panel's wrinkles.
    """

    uphill: np.ndarray
    thickness: np.ndarray
    is_level: np.ndarray


def _fit_planes(panels: _Panels, corners: np.ndarray, vector_areas: np.ndarray) -> _Planes:
    """Fit a plane to each panel, by its principal axes. A vector area is a normal times an area."""
    covariances = panels.covariances(corners)
    variances, axes = np.linalg.eigh(covariances)
    off_plane, across_width, along_length = np.maximum(variances, 0).T
    normals = axes[:, :, 0]
    normal_y = normals[:, 1]

    uphill = _UP - normal_y[:, None] * normals
    is_lost_in_wrinkles = off_plane * normal_y**2 > _LEVEL_WRINKLE_SHARE * covariances[:, 1, 1]
    is_level = (lengths(uphill) < _LEVEL_SINE) | is_lost_in_wrinkles
    uphill[np.abs(normal_y) < _SMALL_SINE] = _UP

    covered = np.bincount(panels.of_triangle, np.abs(dots(vector_areas, normals[panels.of_triangle])))
    # Points that are spread evenly over a length s have a variance of s**2 / 12.
    spanned = 12 * np.sqrt(across_width * along_length)
    thickness = np.sqrt(off_plane) / np.maximum(np.sqrt(across_width), TINY_DIVISOR)
    thickness[covered < _COVERED_SHARE * spanned] = np.inf
    return _Planes(uphill, thickness, is_level)


def default_grain(points: np.ndarray, triangles: np.ndarray, face_of: np.ndarray) -> np.ndarray:
    """Return a direction in space for each triangle, whose projection onto it is the warp.

    A panel that wraps around, as a skirt, a shirt or a ball does, takes y. Any other takes the one direction
    that leads up its plane.

    Raises:
        ValueError: If a panel lies level, since no direction then leads up it.
    """
    if len(triangles) == 0:
        return np.zeros((0, 3))
    edge1, edge2 = spokes(points, triangles)
    vector_areas = np.cross(edge1, edge2) / 2
    areas = lengths(vector_areas)
    slope_sines = lengths(vector_areas[:, [0, 2]]) / np.maximum(areas, TINY_DIVISOR)
    corners = points[triangles]
    panels = _find_panels(triangles, areas)
    planes = _fit_planes(panels, corners, vector_areas)

    is_crumpled_flat = planes.is_level & (planes.thickness <= _CRUMPLED_SHARE)  # Only its wrinkles are steep.
    is_steep = (panels.mean(slope_sines**2) > _STEEP_SQUARED_SINE) & ~is_crumpled_flat
    wraps_around = (planes.thickness > _FLAT_SHARE) & (is_steep | _is_flared(panels, corners))
    in_wrapping_panel = wraps_around[panels.of_triangle]
    in_level_panel = (planes.is_level & ~wraps_around)[panels.of_triangle]
    if areas[in_level_panel].sum() > _SCRAP_SHARE * areas.sum():
        face = face_of[np.flatnonzero(in_level_panel & (areas > 0))[0]]
        raise ValueError(
            f"the default grain runs up the cloth, so it has no direction in face {face}, whose panel lies "
            "level; give one that lies along the cloth, such as grain=(1, 0, 0)"
        )

    directions = planes.uphill[panels.of_triangle]
    directions[in_wrapping_panel] = _UP
    directions[in_level_panel | (in_wrapping_panel & (slope_sines < _SMALL_SINE))] = _ACROSS
    return directions
