"""A field's values as the colors of a GIF."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..meshes.fields import data_elements, real_array
from ..meshes.mesh import Mesh, polygons
from .raster import Fragments
from .scale import drawn_bar, scale_of

# The palette has each level of the map and NaN's gray, in each light; then grays from black to white.
_LEVELS, _GRAYS = 36, 30
_LIGHTS = np.linspace(0.85, 1.03, 6)  # Lightness carries the value, so shading must stay slight.
_FULL_LIGHT = 4
_BLACK = (_LEVELS + 1) * len(_LIGHTS)
_UNKNOWN = (150, 150, 150)


def _colors(shares: np.ndarray, lights: Any) -> np.ndarray:
    levels = np.where(np.isnan(shares), _LEVELS, (shares.clip(0, 1) * _LEVELS).clip(max=_LEVELS - 1))
    return levels.astype(int) * len(_LIGHTS) + lights


def _grays(brightness: np.ndarray) -> np.ndarray:
    return _BLACK + (brightness * (_GRAYS - 1)).round().astype(int)


def _outlines(seen: Fragments) -> np.ndarray:
    """Which covered pixels lie just behind a nearer surface. They show folds, as slight shading can't."""
    depth = np.pad(np.where(seen.covered, seen.nearness, np.nan), 1, constant_values=np.nan)
    middle, jump = depth[1:-1, 1:-1], max(depth.shape[1] / 80, 4)
    found = np.zeros(middle.shape, bool)
    for one, other in ((depth[:-2, 1:-1], depth[2:, 1:-1]), (depth[1:-1, :-2], depth[1:-1, 2:])):
        found |= (np.maximum(one, other) - middle > jump) & (one + other - 2 * middle > jump)
    return found[seen.covered]


class FieldColors:
    """`surface` is what is drawn of `mesh`, and `owners` are the cells of its faces, if it is a solid."""

    def __init__(self, mesh: Mesh, surface: Mesh, owners: Any, field: ArrayLike, frames: int) -> None:
        self._values, (kind, count) = real_array(field, "field"), data_elements(mesh)
        if self._values.shape not in ((frames, count), (frames, mesh.num_nodes)):
            raise ValueError(
                f"field must have shape {(frames, count)} by {kind[:-1]} or {(frames, mesh.num_nodes)} "
                f"by vertex, not {self._values.shape}"
            )
        # For each triangle and then each half of a line's ribbon, the columns that it shows; -1 for none.
        if self._values.shape[1] == count:
            faces = polygons(surface)
            columns = np.repeat(np.arange(faces.size) if owners is None else owners, faces.lengths() - 2)
            self._columns = np.append(columns, np.full(2 * len(surface.lines), -1))[:, None]
        else:
            ribbons = surface.lines[:, [0, 1, 1, 0, 1, 0]].reshape(-1, 3)
            self._columns = np.vstack([surface.triangles, ribbons])
        self._scale = scale_of(self._values[:, np.unique(self._columns[self._columns >= 0])])

    @staticmethod
    def palette() -> np.ndarray:
        from matplotlib import colormaps

        levels = np.vstack([255 * colormaps["viridis"](np.linspace(0, 1, _LEVELS))[:, :3], _UNKNOWN])
        lit = (levels[:, None] * _LIGHTS[:, None]).reshape(-1, 3)
        return (
            np.vstack([lit, np.linspace(0, 255, _GRAYS)[:, None].repeat(3, 1)]).clip(0, 255).astype(np.uint8)
        )

    def bar(self, label: str, size: int) -> np.ndarray:
        ink, along = drawn_bar(self._scale, label, size)
        return np.where(np.isnan(along), _grays(1 - ink), _colors(along, _FULL_LIGHT)).astype(np.uint8)

    def paint(self, frame: int, seen: Fragments, brightness: np.ndarray, props: int) -> np.ndarray:
        """The color of each covered pixel. The first `props` triangles are the colliders'."""
        light, own = brightness[seen.triangle], seen.triangle >= props
        low, high = self._scale.ticks[[0, -1]]
        values = np.append(self._values[frame].astype(float), np.nan).clip(-1e300, 1e300)
        corners = values[self._columns[seen.triangle[own] - props]]
        shown = corners[:, 0] if corners.shape[1] == 1 else (corners * seen.weights[own]).sum(axis=1)
        pixels = _grays(0.62 + 0.33 * light)
        lights = (light[own] * (len(_LIGHTS) - 1)).round().astype(int)
        pixels[own] = _colors((shown.clip(low, high) - low) / (high - low), lights)
        pixels[own & _outlines(seen)] = _BLACK + 2
        return pixels
