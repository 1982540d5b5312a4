"""Rendering a scene to an image: first its triangles, then its lines, and last its dots."""

import numpy as np

from ..runtime.compiling import compiled
from .palette import UNCOLORED, palette
from .raster import Camera, Fragments, light_triangles, rasterize
from .scene import Scene, sample_indices

_MOST_LINE_PIXELS = 30_000_000  # Beyond this, lines only cover each other.
_GHOST_GRAY = 232  # The silhouette of what was cut away.
_GOLDEN_FRACTION = 0.618034  # Its multiples spread evenly over an interval.


@compiled
def _draw_strokes(
    points: np.ndarray, ends: np.ndarray, radius: float, lift: float, nearness: np.ndarray, ids: np.ndarray
) -> None:
    """Drag a ball along each line, and write the line's index into `ids` wherever the ball is nearest.

    A line of no length is a dot. The ball is `lift` pixels nearer to the camera than the line.
    """
    height, width = ids.shape
    reach = int(radius)
    for stroke in range(len(ends)):
        a = points[ends[stroke, 0]]
        b = points[ends[stroke, 1]]
        steps = int(max(abs(b[0] - a[0]), abs(b[1] - a[1]))) + 1
        for step in range(steps):
            t = (step + 0.5) / steps
            column = round(a[0] + t * (b[0] - a[0]))
            row = round(a[1] + t * (b[1] - a[1]))
            center_z = a[2] + t * (b[2] - a[2]) + lift
            for y in range(max(row - reach, 0), min(row + reach + 1, height)):
                for x in range(max(column - reach, 0), min(column + reach + 1, width)):
                    bulge_squared = radius**2 - (x - column) ** 2 - (y - row) ** 2
                    if bulge_squared < 0:
                        continue
                    z = center_z + np.sqrt(bulge_squared)
                    if z > nearness[y, x]:
                        nearness[y, x] = z
                        ids[y, x] = stroke


def _rasterize_strokes(
    projected: np.ndarray, ends: np.ndarray, radius: float, lift: float, nearness: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Add strokes to the z-buffer. Return the mask of the pixels that show one, and the stroke at each."""
    ids = np.full(nearness.shape, -1, np.int32)
    _draw_strokes(projected, np.array(ends, np.int32, order="C"), float(radius), float(lift), nearness, ids)
    covered = ids >= 0
    return covered, ids[covered]


def _ambient_occlusion(fragments: Fragments) -> np.ndarray:
    """Return a factor for each covered pixel: 1, or less where it lies deeper than those around it."""
    from scipy.ndimage import uniform_filter

    covered = fragments.covered
    window = len(covered) // 8
    sums = uniform_filter(np.where(covered, fragments.nearness, 0.0), window)[covered]
    coverage = uniform_filter(np.where(covered, 1.0, 0.0), window)[covered]
    depth_below_mean = sums / coverage - fragments.nearness[covered]
    return 1 - np.clip(2 * depth_below_mean / window, 0, 0.35)


def _groups_at_pixels(scene: Scene, fragments: Fragments) -> np.ndarray:
    """Return the group of the patch that each covered pixel shows."""
    if scene.patches.shape[1] == 1:
        return scene.patches[fragments.triangle, 0]
    # The order of the three barycentric weights tells which of the triangle's sixths holds the pixel.
    nearest_corner = fragments.weights.argmax(axis=1)
    farthest_corner = fragments.weights.argmin(axis=1)
    is_toward_previous = farthest_corner == (nearest_corner + 1) % 3
    sixth = 2 * nearest_corner + np.where(is_toward_previous, 1, 0)
    return scene.patches[fragments.triangle, sixth]


class _Canvas:
    """A square image of a scene while it is being painted."""

    def __init__(self, scene: Scene, num_colors: int, size: int) -> None:
        self._scene = scene
        self._size = size
        self._camera = Camera.framing(scene.framed_points(), size, size, scene.toward)
        self._projected = self._camera.project(scene.points)
        # Group -1 indexes the last row, which is gray.
        self._shades = (255 * np.vstack([palette(num_colors), UNCOLORED])).astype(np.float32)
        self.image = np.full((size, size, 3), 255, np.uint8)

    def paint_ghost(self) -> None:
        """Paint the silhouette of what was cut away. It hides nothing that is painted later."""
        ghost = rasterize(self._camera, self._projected, self._scene.removed)
        self.image[ghost.covered] = _GHOST_GRAY

    def paint_triangles(self) -> np.ndarray:
        """Paint the surface, and return its z-buffer."""
        scene = self._scene
        fragments = rasterize(self._camera, self._projected, scene.triangles)
        diffuse = light_triangles(self._projected, scene.triangles).brightness
        brightness = (0.55 + 0.5 * diffuse).astype(np.float32)
        lit = self._shades[_groups_at_pixels(scene, fragments)] * brightness[fragments.triangle, None]
        if len(scene.removed):  # A cut is jagged, so only a shadow tells it from the outside.
            lit *= _ambient_occlusion(fragments)[:, None]
        self.image[fragments.covered] = np.minimum(lit, 255)
        return fragments.nearness

    def paint_lines(self, nearness: np.ndarray) -> None:
        """Paint the lines. The more there are, the thinner they get, until only a sample is drawn."""
        scene = self._scene
        count = len(scene.lines)
        ends = self._projected[scene.lines[sample_indices(count, 10_000)], :2]
        mean_pixels = np.abs(ends[:, 0] - ends[:, 1]).max(axis=1).mean() + 1
        total_pixels = mean_pixels * count
        drawn = sample_indices(count, int(count * _MOST_LINE_PIXELS / total_pixels))

        is_colored = scene.line_groups.max() >= 0
        ink = 0.3 if is_colored else 0.1  # The radius times the total length, over the image's area.
        largest_radius = self._size / (300 if is_colored else 700)
        radius = np.clip(ink * self._size**2 / total_pixels, 0.5, largest_radius)
        covered, line = _rasterize_strokes(self._projected, scene.lines[drawn], radius, 1, nearness)

        groups = scene.line_groups[drawn[line]]
        # Grays that differ a little keep a dense graph's lines from merging into one blot.
        varied = 0.85 + line * _GOLDEN_FRACTION % 0.25
        self.image[covered] = self._shades[groups] * np.where(groups < 0, varied, 1)[:, None]

    def _dot_radius(self) -> float:
        """Return a radius in pixels at which dots neither crowd each other nor hide the triangles."""
        scene = self._scene
        radius = min(0.22 * self._size / np.sqrt(len(scene.dots)), self._size / 70)
        sides = scene.triangles[sample_indices(len(scene.triangles), 1000), :2]
        if len(sides):
            side_lengths = np.linalg.norm(np.diff(self._projected[sides], axis=1), axis=2)
            radius = min(radius, 0.16 * np.median(side_lengths))
        smallest = 1.0 if len(scene.dots) > 1000 else self._size / 400
        radius = max(radius, smallest)
        is_colored = scene.dot_groups.max() >= 0
        return radius if is_colored else radius * 0.4

    def paint_dots(self, nearness: np.ndarray) -> None:
        """Paint the dots, with a dark rim if they are large enough."""
        scene = self._scene
        radius = self._dot_radius()
        # Small dots on a surface must not show through it; elsewhere they belong in front of the lines.
        lift = 1 if len(scene.triangles) else self._size / 200
        ends = scene.dots[:, None].repeat(2, axis=1)
        covered, dot = _rasterize_strokes(self._projected, ends, radius, lift, nearness)

        rows, columns = np.nonzero(covered)
        centers = self._projected[scene.dots[dot], :2].round()
        distances = np.hypot(columns - centers[:, 0], rows - centers[:, 1])
        is_rim = (distances > 0.85 * radius) & (radius >= 4)
        self.image[covered] = self._shades[scene.dot_groups[dot]] * np.where(is_rim, 0.45, 1)[:, None]


def paint_scene(scene: Scene, num_colors: int, size: int) -> np.ndarray:
    """Return an 8-bit RGB image, `size` pixels square, in which each pixel shows the nearest item's group."""
    canvas = _Canvas(scene, num_colors, size)
    if len(scene.removed):
        canvas.paint_ghost()
    nearness = canvas.paint_triangles()
    if len(scene.lines):
        canvas.paint_lines(nearness)
    if len(scene.dots):
        canvas.paint_dots(nearness)
    return canvas.image
