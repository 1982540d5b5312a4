"""A mesh painted by color."""

from typing import Any

import numpy as np

from ..meshes.mesh import Mesh, element_rows
from ..meshes.volumes import surface_of
from .palette import palette
from .raster import Camera, lighting, rasterize, with_ribbons

_UNCOLORED = (0.82, 0.82, 0.82)


def _item_on_side(sides: np.ndarray, rows: Any) -> np.ndarray:
    """For each side, a row that starts with its two ends, or -1."""
    sides = np.sort(sides, axis=1).astype(np.int64)
    wanted, keys = sides[:, 0] << 32 | sides[:, 1], rows[:, 0].astype(np.int64) << 32 | rows[:, 1]
    found = np.searchsorted(keys, wanted)
    return np.where(np.append(keys, -1)[found] == wanted, found, -1)


def painted(mesh: Mesh, colors: np.ndarray, of: str, size: int) -> np.ndarray:
    """An RGB image in which each pixel shows the color of the nearest item."""
    rows = getattr(mesh, of) if of in ("edges", "hinges") else None
    if len(mesh.cells) and of != "faces":
        mesh, cells = surface_of(mesh)
        of, colors = ("faces", colors[cells]) if of == "cells" else (of, colors)
    if len(mesh.triangles) + len(mesh.lines) == 0:  # Bare points are drawn as lines of no length.
        mesh = Mesh(mesh.points, lines=np.arange(mesh.num_nodes).repeat(2).reshape(-1, 2))
    used = np.concatenate([mesh.triangles.reshape(-1), mesh.lines.reshape(-1)])
    camera = Camera.framing(mesh.points[np.bincount(used, minlength=mesh.num_nodes) > 0], size, size)
    points, triangles, vertex = with_ribbons(
        camera.project(mesh.points), mesh.triangles, mesh.lines, size / 300
    )
    seen = rasterize(camera, points, triangles)
    corners, pixels = vertex[triangles[seen.triangle]], np.arange(len(seen.triangle))
    if of == "vertices":
        items = corners[pixels, seen.weights.argmax(axis=1)]
    elif of == "faces":
        faces = element_rows(mesh)["faces"]
        face_of = np.repeat(np.arange(faces.size), faces.lengths() - 2)
        items = np.append(face_of, np.full(2 * len(mesh.lines), -1))[seen.triangle]
    else:
        far = seen.weights.argmin(axis=1)
        sides = np.column_stack([corners[pixels, far - 1], corners[pixels, far - 2]])
        on_line = seen.triangle >= len(mesh.triangles)
        sides[on_line] = mesh.lines[(seen.triangle[on_line] - len(mesh.triangles)) // 2]
        items = _item_on_side(sides, rows)

    shades = np.vstack([palette(colors.max(initial=-1) + 1), _UNCOLORED])
    brightness = 0.5 + 0.55 * lighting(points, triangles)[0]
    image = np.ones((size, size, 3))
    image[seen.covered] = np.minimum(
        shades[np.append(colors, -1)[items]] * brightness[seen.triangle, None], 1
    )
    return image
