"""A simulation as an animated GIF."""

import os
from dataclasses import dataclass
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
from ..meshes.writing import atomic_write
from .fields import FieldColors
from .raster import Camera, light_triangles, rasterize, with_ribbons
from .scenery import Scenery

# A pixel of a GIF is an index into a palette. Without a field, the palette has three ramps from dark to
# light. Its last two entries are those of the pins and the paper, with a field too.
_RAMP_LENGTH = 84
_FRONT_RAMP, _BACK_RAMP, _SCENERY_RAMP = range(3)
_RAMP_COLORS = [(70, 150, 225), (240, 175, 80), (215, 215, 215)]
_PIN = len(_RAMP_COLORS) * _RAMP_LENGTH
_PAPER = _PIN + 1
_PIN_AND_PAPER_COLORS = np.array([(200, 30, 40), (255, 255, 255)], np.uint8)

# Colliders are set back by these pixels, since flat faces cut into a round shape between their vertices.
_SCENERY_SETBACK = 3
_LINE_HALF_WIDTH = 1.2  # In pixels.
_MOST_FRAMES_SAMPLED = 40  # To aim the camera.


def _ramps() -> np.ndarray:
    """Return the palette's three ramps, as rows of 8-bit RGB."""
    brightness = np.linspace(0.3, 1.05, _RAMP_LENGTH)[:, None]
    return np.vstack([brightness * color for color in _RAMP_COLORS]).astype(np.uint8)


def _draw_pins(image: np.ndarray, projected_pins: np.ndarray) -> None:
    """Draw a square of three pixels a side at each pin, in front of everything."""
    height, width = image.shape
    columns, rows = projected_pins[:, :2].round().astype(int).T
    for down in (-1, 0, 1):
        for right in (-1, 0, 1):
            image[(rows + down).clip(0, height - 1), (columns + right).clip(0, width - 1)] = _PIN


@dataclass(frozen=True)
class _Renderer:
    """What stays the same from one frame to the next. `surface` has the faces and lines to draw."""

    camera: Camera
    surface: Mesh
    pins: np.ndarray
    scenery: Scenery
    field_colors: FieldColors | None

    def render(self, frame: int, positions: np.ndarray) -> np.ndarray:
        """Return the palette's entry for each pixel of a frame, in which the mesh is at `positions`."""
        camera = self.camera
        scenery_points = camera.project(self.scenery.points_in(frame)) - (0, 0, _SCENERY_SETBACK)
        points = np.vstack([camera.project(positions), scenery_points])
        # The colliders' triangles come first, then the mesh's, and last those of its lines.
        num_scenery = len(self.scenery.triangles)
        triangles = np.vstack([self.scenery.triangles + len(positions), self.surface.triangles])
        points, triangles = with_ribbons(points, triangles, self.surface.lines[:, :2], _LINE_HALF_WIDTH)
        fragments = rasterize(camera, points, triangles)
        brightness, is_front = light_triangles(points, triangles)

        image = np.full(fragments.covered.shape, _PAPER, np.uint8)
        if self.field_colors is None:
            ramps = np.where(is_front, _FRONT_RAMP, _BACK_RAMP)
            ramps[:num_scenery] = _SCENERY_RAMP
            entries = brightness * (_RAMP_LENGTH - 1) + ramps * _RAMP_LENGTH
            image[fragments.covered] = entries[fragments.triangle]
        else:
            image[fragments.covered] = self.field_colors.paint(frame, fragments, brightness, num_scenery)
        _draw_pins(image, points[self.pins])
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

    `fps` is the number of frames in a second.

    Args:
        field: Scalars that color the surface, on one scale, which is drawn below with `label`. They are
            (frames, m) by cell, or by face if there are no cells, or else (frames, n) by vertex. NaN is gray.
    """
    from PIL import Image

    mesh = as_mesh(mesh, "save_animation")
    frames = checked_frames(mesh, positions)
    one_of(Path(path).suffix.lower(), f"the extension of {path}", [".gif"])
    pins = node_indices(pins, "pins", mesh.num_nodes)
    size = whole_number(size, "size", 16, 8192)
    centiseconds = max(2, round(100 / real_number(fps, "fps")))  # A GIF's unit of time.

    surface, owners = surface_of(mesh) if len(mesh.cells) else (mesh, None)
    if field is None:
        field_colors = None
        color_bar = np.empty((0, size), np.uint8)
        palette = np.vstack([_ramps(), _PIN_AND_PAPER_COLORS])
    else:
        field_colors = FieldColors(mesh, surface, owners, field, len(frames))
        color_bar = field_colors.color_bar(label, size)
        palette = np.vstack([field_colors.palette(), _PIN_AND_PAPER_COLORS])

    sampled = np.linspace(0, len(frames) - 1, min(len(frames), _MOST_FRAMES_SAMPLED)).astype(int)
    scenery = Scenery(colliders or (), frames[sampled].reshape(-1, 3), len(frames))
    camera = Camera.framing(scenery.framed_points, width=size, height=size - len(color_bar))
    renderer = _Renderer(camera, surface, pins, scenery, field_colors)

    def image_of(frame: int) -> Image.Image:
        image = Image.fromarray(np.vstack([renderer.render(frame, frames[frame]), color_bar]))
        image.putpalette(palette.tobytes())
        return image

    with atomic_write(path) as file:
        image_of(0).save(
            file,
            "GIF",
            save_all=True,
            append_images=map(image_of, range(1, len(frames))),
            duration=10 * centiseconds,
            loop=0,
            optimize=False,
        )
