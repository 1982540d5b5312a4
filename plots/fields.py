"""A field's values as the colors of a GIF.

A pixel of a GIF is an index into a palette. This one has each level of the color map, and then the gray of
NaN, under each of a few lights. Grays from black to white follow, for colliders, outlines and text.
"""

import numpy as np
from numpy.typing import ArrayLike

from ..meshes.fields import data_elements, real_array
from ..meshes.mesh import Mesh, polygons
from .cutaway import per_triangle
from .raster import Fragments
from .scale import LARGEST_VALUE, draw_color_bar, scale_of

_NUM_LEVELS = 36
_NAN_LEVEL = _NUM_LEVELS
_NAN_GRAY = (150, 150, 150)
_LIGHTS = np.linspace(0.85, 1.03, 6)  # Lightness carries the value, so shading must stay slight.
_FULL_LIGHT = 4  # The index of the light that is nearest to 1.
_NUM_GRAYS = 30
_FIRST_GRAY = (_NUM_LEVELS + 1) * len(_LIGHTS)
_OUTLINE = _FIRST_GRAY + 2

_RIBBON_ENDS = [0, 1, 1, 0, 1, 0]  # The end of its line at which each corner of `with_ribbons` lies.


def _color_indices(fractions: np.ndarray, lights: np.ndarray | int) -> np.ndarray:
    """Return the palette's entries for places on the scale, from 0 to 1 or NaN, under the given lights."""
    levels = (fractions.clip(0, 1) * _NUM_LEVELS).clip(max=_NUM_LEVELS - 1)
    levels = np.where(np.isnan(fractions), _NAN_LEVEL, levels)
    return levels.astype(int) * len(_LIGHTS) + lights


def _gray_indices(brightness: np.ndarray) -> np.ndarray:
    """Return the palette's entries for grays from 0, which is black, to 1."""
    return _FIRST_GRAY + (brightness * (_NUM_GRAYS - 1)).round().astype(int)


def _is_outline(fragments: Fragments) -> np.ndarray:
    """Mark the covered pixels that lie just behind a nearer surface. They show folds, as shading can't."""
    nearness = np.pad(np.where(fragments.covered, fragments.nearness, np.nan), 1, constant_values=np.nan)
    least_jump = max(nearness.shape[1] / 80, 4)
    center = nearness[1:-1, 1:-1]
    above_and_below = nearness[:-2, 1:-1], nearness[2:, 1:-1]
    left_and_right = nearness[1:-1, :-2], nearness[1:-1, 2:]
    is_outline = np.zeros(center.shape, bool)
    for before, after in (above_and_below, left_and_right):
        is_behind = np.maximum(before, after) - center > least_jump
        # A steep slope has a nearer neighbor too, but no second difference.
        is_step = before + after - 2 * center > least_jump
        is_outline |= is_behind & is_step
    return is_outline[fragments.covered]


class FieldColors:
    """The colors that a scalar field gives to a mesh in each frame.

    Args:
        surface: What is drawn of `mesh`: its boundary if it is a solid, and else itself.
        owners: For a solid, the cell behind each of the surface's faces.
        field: The values, with a row for each frame and a column for each element or for each vertex.
    """

    def __init__(
        self, mesh: Mesh, surface: Mesh, owners: np.ndarray | None, field: ArrayLike, num_frames: int
    ) -> None:
        self._values = real_array(field, "field")
        kind, num_elements = data_elements(mesh)
        by_element = num_frames, num_elements
        by_vertex = num_frames, mesh.num_nodes

        # The mesh's triangles come first, and then two for each line's ribbon. `_columns` has the columns
        # of the field that each shows: one, or one for each corner. A ribbon has no element, and gets -1.
        if self._values.shape == by_element:
            face_columns = np.arange(polygons(surface).size) if owners is None else owners
            ribbon_columns = np.full(2 * len(surface.lines), -1)
            self._columns = np.append(per_triangle(face_columns, surface), ribbon_columns)[:, None]
        elif self._values.shape == by_vertex:
            ribbons = surface.lines[:, _RIBBON_ENDS].reshape(-1, 3)
            self._columns = np.vstack([surface.triangles, ribbons])
        else:
            raise ValueError(
                f"field must have shape {by_element} by {kind[:-1]} or {by_vertex} "
                f"by vertex, not {self._values.shape}"
            )
        shown_columns = np.unique(self._columns[self._columns >= 0])
        self._scale = scale_of(self._values[:, shown_columns])

    @staticmethod
    def palette() -> np.ndarray:
        """Return the palette as rows of 8-bit RGB."""
        from matplotlib import colormaps

        viridis = 255 * colormaps["viridis"](np.linspace(0, 1, _NUM_LEVELS))[:, :3]
        levels = np.vstack([viridis, _NAN_GRAY])
        lit_levels = (levels[:, None] * _LIGHTS[:, None]).reshape(-1, 3)
        grays = np.linspace(0, 255, _NUM_GRAYS)[:, None].repeat(3, axis=1)
        return np.vstack([lit_levels, grays]).clip(0, 255).astype(np.uint8)

    def color_bar(self, label: str, width: int) -> np.ndarray:
        """Return the pixels of a strip that shows the scale."""
        bar = draw_color_bar(self._scale, label, width)
        on_bar = _color_indices(bar.fractions, _FULL_LIGHT)
        around_bar = _gray_indices(1 - bar.ink)
        return np.where(np.isnan(bar.fractions), around_bar, on_bar).astype(np.uint8)

    def paint(self, frame: int, fragments: Fragments, brightness: np.ndarray, num_scenery: int) -> np.ndarray:
        """Return the palette's entry for each covered pixel.

        `brightness` is by triangle. The first `num_scenery` triangles are the colliders', and are gray.
        """
        is_mesh = fragments.triangle >= num_scenery
        values = np.append(self._values[frame].astype(float), np.nan)  # Column -1 reads the NaN.
        values = values.clip(-LARGEST_VALUE, LARGEST_VALUE)
        corner_values = values[self._columns[fragments.triangle[is_mesh] - num_scenery]]
        if corner_values.shape[1] == 1:
            pixel_values = corner_values[:, 0]
        else:
            pixel_values = (corner_values * fragments.weights[is_mesh]).sum(axis=1)
        low, high = self._scale.ticks[[0, -1]]
        fractions = (pixel_values.clip(low, high) - low) / (high - low)

        pixel_brightness = brightness[fragments.triangle]
        lights = (pixel_brightness[is_mesh] * (len(_LIGHTS) - 1)).round().astype(int)
        pixels = _gray_indices(0.62 + 0.33 * pixel_brightness)
        pixels[is_mesh] = _color_indices(fractions, lights)
        pixels[is_mesh & _is_outline(fragments)] = _OUTLINE
        return pixels
