"""A simulation as an animated GIF."""

import functools
import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays.arguments import one_of, real_number, whole_number
from ..arrays.rows import node_indices
from ..meshes import Mesh
from ..meshes.foreign import MeshLike, as_mesh
from ..meshes.mesh import checked_frames
from ..meshes.volumes import surface_of
from ..meshes.writing import whole_file
from .fields import FieldColors
from .raster import Camera, lighting, rasterize, with_ribbons

# The GIF's palette: ramps for the two sides of the cloth and for colliders, then pins and paper.
_SHADES = 84
_FRONT, _BACK, _SCENERY = (70, 150, 225), (240, 175, 80), (215, 215, 215)
_PIN, _PAPER = (200, 30, 40), (255, 255, 255)
_RAMP = np.linspace(0.3, 1.05, _SHADES)[:, None]
_PALETTE = np.vstack([_RAMP * _FRONT, _RAMP * _BACK, _RAMP * _SCENERY, _PIN, _PAPER]).astype(np.uint8)


def _frame(
    camera: Camera, mesh: Mesh, positions: np.ndarray, pins: np.ndarray, props: Any, paint: Any = None
) -> np.ndarray:
    # Props are set back a little, since flat faces cut into a round shape between their vertices.
    projected = np.vstack([camera.project(positions), camera.project(props[0]) - (0, 0, 3)])
    triangles = np.vstack([props[1] + len(positions), mesh.triangles])
    points, triangles = with_ribbons(projected, triangles, mesh.lines[:, :2], 1.2)
    seen = rasterize(camera, points, triangles)
    brightness, front = lighting(points, triangles)
    image = np.full(seen.covered.shape, 3 * _SHADES + 1, np.uint8)
    if paint is None:
        ramps = np.where(np.arange(len(triangles)) < len(props[1]), 2, ~front)
        image[seen.covered] = (brightness * (_SHADES - 1) + ramps * _SHADES)[seen.triangle]
    else:
        image[seen.covered] = paint(seen, brightness, len(props[1]))
    dot = np.arange(-1, 2)
    columns, rows = points[pins, :2].round().astype(int).T[:, :, None, None]
    image[(rows + dot[:, None]).clip(0, camera.height - 1), (columns + dot).clip(0, camera.width - 1)] = (
        3 * _SHADES
    )
    return image


def save_animation(
    mesh: MeshLike,
    positions: ArrayLike,
    path: str | os.PathLike[str],
    *,
    fps: float = 60,
    pins: Any = None,
    colliders: Any = (),
    size: int = 560,
    field: ArrayLike | None = None,
    label: str = "",
) -> None:
    """Draw (frames, n, 3) positions of `mesh` as a looping GIF of `size` pixels square.

    The front of the cloth is blue, its back is orange, and `pins` are red. `colliders` are gray,
    and stay where they were made, but for a pair of a MeshCollider and its points in each frame. Viewers
    show at most 50 frames a second, so faster plays a little slowly.

    Args:
        field: Scalars that color the surface, on one scale, which is drawn below with `label`. They are
            (frames, m) by cell, or by face if there are no cells, or else (frames, n) by vertex. NaN is gray.
    """
    from PIL import Image

    frames = checked_frames(mesh := as_mesh(mesh, "save_animation"), positions)
    one_of(Path(path).suffix.lower(), f"the extension of {path}", [".gif"])
    pins, size = node_indices(pins, "pins", mesh.num_nodes), whole_number(size, "size", 16, 8192)
    duration = 10 * max(2, round(100 / real_number(fps, "fps")))

    surface, owners = surface_of(mesh) if len(mesh.cells) else (mesh, None)
    colors = None if field is None else FieldColors(mesh, surface, owners, field, len(frames))
    bar = np.empty((0, size), np.uint8) if colors is None else colors.bar(label, size)
    palette = _PALETTE if colors is None else np.vstack([colors.palette(), _PALETTE[-2:]])
    sampled = frames[np.linspace(0, len(frames) - 1, min(len(frames), 40)).astype(int)]
    action = sampled.reshape(-1, 3)
    props: Any = lambda _: np.empty((0, 3)), np.empty((0, 3), np.int32)
    if colliders:
        from .scenery import scenery  # It imports the solvers.

        *props, action = scenery(colliders, action, len(frames))
    camera = Camera.framing(action, size, size - len(bar))

    def picture(frame: int) -> Image.Image:
        paint = None if colors is None else functools.partial(colors.paint, frame)
        view = _frame(camera, surface, frames[frame], pins, (props[0](frame), props[1]), paint)
        image = Image.fromarray(np.vstack([view, bar]))
        image.putpalette(palette.tobytes())
        return image

    with whole_file(path) as file:
        rest = map(picture, range(1, len(frames)))
        picture(0).save(
            file, "GIF", save_all=True, append_images=rest, duration=duration, loop=0, optimize=False
        )
