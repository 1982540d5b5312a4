"""A small z-buffer renderer. Matplotlib's 3-D axes sort whole polygons, slowly and often wrongly.

A projected point is (column, row, nearness), all in pixels. Rows count downward, and nearness grows toward
the camera.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..runtime.compiling import compiled

_MARGIN = 0.04  # The share of the image that is left empty at each side.
_TO_LIGHT = (-0.36, -0.48, 0.8)  # A unit vector in projected axes: left, up, and toward the camera.

# The camera's azimuth about y and its elevation, in degrees.
_THREE_QUARTER_VIEW = (25, 15)
_VIEW_BY_FLAT_AXIS = ((80, 5), (10, 65), (10, 5))


def view_direction(points: np.ndarray) -> np.ndarray:
    """Return the unit vector toward the camera: for a three-quarter view, or facing points that lie flat."""
    extent = np.array([np.ptp(axis) for axis in points.T]) if len(points) else np.zeros(3)
    is_flat = extent.min() < 0.1 * np.median(extent)
    degrees = _VIEW_BY_FLAT_AXIS[int(extent.argmin())] if is_flat else _THREE_QUARTER_VIEW
    azimuth, elevation = np.radians(degrees)
    horizontal = np.cos(elevation)
    return np.array([np.sin(azimuth) * horizontal, np.sin(elevation), np.cos(azimuth) * horizontal])


@dataclass(frozen=True)
class Camera:
    """An orthographic view with y up, of an image that is `width` by `height` pixels."""

    matrix: np.ndarray
    shift: np.ndarray
    width: int
    height: int

    @staticmethod
    def framing(points: np.ndarray, width: int, height: int, toward: np.ndarray | None = None) -> "Camera":
        """Return a view that holds all `points`, from the direction `toward` or that of `view_direction`."""
        if len(points) == 0:
            points = np.zeros((1, 3))
        if toward is None:
            toward = view_direction(points)
        right = np.array([toward[2], 0, -toward[0]]) / np.hypot(toward[0], toward[2])
        down = np.cross(right, toward)
        rotation = np.column_stack([right, down, toward])

        rotated = points @ rotation
        low = rotated.min(axis=0)
        high = rotated.max(axis=0)
        length_per_pixel = ((high - low)[:2] / (width, height)).max() or 1
        zoom = (1 - 2 * _MARGIN) / length_per_pixel
        shift = (width / 2, height / 2, 0) - zoom * (low + high) / 2
        return Camera(zoom * rotation, shift, width, height)

    def project(self, points: np.ndarray) -> np.ndarray:
        """Return the column, row and nearness of each of the (n, 3) points."""
        return points @ self.matrix + self.shift


@compiled
def _draw_triangles(
    points: np.ndarray, triangles: np.ndarray, nearness: np.ndarray, ids: np.ndarray, weights: np.ndarray
) -> None:
    """Scan-convert triangles of projected points, keeping the nearest at each pixel.

    `nearness` is the z-buffer. `ids` gets the triangle at each pixel, and `weights` its barycentric weights.
    """
    height, width = ids.shape
    for triangle in range(len(triangles)):
        a = points[triangles[triangle, 0]]
        b = points[triangles[triangle, 1]]
        c = points[triangles[triangle, 2]]
        doubled_area = (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0])
        if doubled_area == 0:
            continue
        top = int(min(a[1], b[1], c[1]))
        bottom = int(max(a[1], b[1], c[1]))
        for y in range(max(top, 0), min(bottom + 1, height)):
            # Find where the row crosses the sides, since a sliver's bounding box is mostly empty.
            left = np.inf
            right = -np.inf
            for p, q in ((a, b), (b, c), (c, a)):
                if p[1] != q[1] and min(p[1], q[1]) <= y <= max(p[1], q[1]):
                    crossing = p[0] + (y - p[1]) / (q[1] - p[1]) * (q[0] - p[0])
                    left = min(left, crossing)
                    right = max(right, crossing)
            if left > right:
                continue
            # The two tolerances keep rounding from opening cracks between triangles.
            for x in range(max(int(left), 0), min(int(right + 1e-6) + 1, width)):
                u = ((b[0] - x) * (c[1] - y) - (b[1] - y) * (c[0] - x)) / doubled_area
                v = ((c[0] - x) * (a[1] - y) - (c[1] - y) * (a[0] - x)) / doubled_area
                w = 1 - u - v
                z = u * a[2] + v * b[2] + w * c[2]
                if min(u, v, w) >= -1e-9 and z > nearness[y, x]:
                    nearness[y, x] = z
                    ids[y, x] = triangle
                    weights[y, x, 0], weights[y, x, 1], weights[y, x, 2] = u, v, w


@dataclass(frozen=True)
class Fragments:
    """What the camera sees of some triangles.

    Attributes:
        covered: The (height, width) mask of the pixels that show a triangle.
        triangle: The index of the triangle at each covered pixel.
        weights: The three barycentric weights at each covered pixel.
        nearness: The whole (height, width) z-buffer. It is -inf where nothing is drawn.
    """

    covered: np.ndarray
    triangle: np.ndarray
    weights: np.ndarray
    nearness: np.ndarray


def rasterize(camera: Camera, projected: np.ndarray, triangles: np.ndarray) -> Fragments:
    """Find the nearest triangle at each pixel. The triangles index the `projected` points."""
    shape = camera.height, camera.width
    ids = np.full(shape, -1, np.int32)
    weights = np.empty((*shape, 3), np.float32)
    nearness = np.full(shape, -np.inf)
    _draw_triangles(projected, np.array(triangles, np.int32, order="C"), nearness, ids, weights)
    covered = ids >= 0
    return Fragments(covered, ids[covered], weights[covered], nearness)


def with_ribbons(
    projected: np.ndarray, triangles: np.ndarray, lines: np.ndarray, half_width: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the projected points and the triangles, followed by those of a ribbon for each line.

    A ribbon is two thin triangles that face the camera. `half_width` is in pixels.
    """
    ends = projected[lines]
    along = ends[:, 1, :2] - ends[:, 0, :2]
    along[~along.any(axis=1)] = 1, 0  # A line that is seen end on becomes a square.
    along *= half_width / np.hypot(*along.T)[:, None]
    across = along[:, ::-1] * (1, -1)
    ends[:, :, :2] += along[:, None] * [[-1], [1]]  # Longer ribbons leave no gap where two meet.

    offset = np.pad(across, ((0, 0), (0, 1)))[:, None]
    lift = np.array([0, 0, half_width])  # A line must show in front of the surface that it lies on.
    corners = np.concatenate([ends + offset, ends - offset], axis=1) + lift
    first_corners = len(projected) + 4 * np.arange(len(lines))[:, None]
    ribbons = first_corners + np.array([0, 1, 3, 0, 3, 2])
    return (
        np.concatenate([projected, corners.reshape(-1, 3)]),
        np.concatenate([triangles, ribbons.reshape(-1, 3)]),
    )


class Lighting(NamedTuple):
    """Each triangle's brightness from 0 to 1, and whether its front faces the camera."""

    brightness: np.ndarray
    is_front: np.ndarray


def light_triangles(projected: np.ndarray, triangles: np.ndarray) -> Lighting:
    """Shade the visible side of each triangle by Lambert's law."""
    a, b, c = projected[triangles.T]
    normals = np.cross(c - a, b - a)  # The projected axes are left-handed, since rows count downward.
    normals /= np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-30)
    is_front = normals[:, 2] >= 0
    cosines = np.where(is_front, 1, -1) * (normals @ _TO_LIGHT)
    return Lighting(np.clip(cosines, 0, 1), is_front)
