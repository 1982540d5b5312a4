"""A scene as compressed binary arrays for the report, no larger than a browser can draw."""

import base64
import zlib
from dataclasses import replace
from typing import Any

import numpy as np

from ..meshes.mesh import Mesh, element_rows
from .scene import Scene, item_centers, sample_indices

MOST_TRIANGLES = 1_500_000
MOST_LINES = 100_000
MOST_DOTS = 100_000
_MOST_INSIDE_DOTS = 1_000_000  # Over all groups, of which the page shows one at a time.

_KEY_OF_GRID_CELL = (1 << 40, 1 << 20, 1)  # The dot product with this packs three indices into one integer.


def _pack(array: np.ndarray, dtype: str) -> str:
    """Return the array's bytes, compressed and in base 64, as `unpack` in page/data.js reads them."""
    compressed = zlib.compress(np.ascontiguousarray(array, dtype).tobytes(), level=1)
    return base64.b64encode(compressed).decode("ascii")


def _simplified(scene: Scene) -> Scene:
    """Return the scene with at most `MOST_TRIANGLES` triangles, by vertex clustering.

    The vertices in each cell of a grid merge into one, and the triangles that collapse are dropped. The
    grid gets coarser until few enough are left.
    """
    resolution = MOST_TRIANGLES**0.5
    triangles = scene.triangles
    kept = np.arange(len(triangles))
    while len(kept) > MOST_TRIANGLES:
        keys = np.floor(scene.points * resolution).astype(np.int64) @ _KEY_OF_GRID_CELL
        _, first_vertex_in_cell, cell_of_vertex = np.unique(keys, return_index=True, return_inverse=True)
        triangles = first_vertex_in_cell[cell_of_vertex][scene.triangles]
        has_three_corners = (triangles != np.roll(triangles, 1, axis=1)).all(axis=1)
        kept = np.flatnonzero(has_three_corners)
        resolution *= 0.9 * (MOST_TRIANGLES / max(len(kept), 1)) ** 0.5
    return replace(scene, triangles=triangles[kept], patches=scene.patches[kept])


def _within_limits(scene: Scene) -> Scene:
    """Return as much of the scene as a browser can draw. Its note says what is left out."""
    notes = [scene.note]
    if len(scene.triangles) > MOST_TRIANGLES:
        scene = _simplified(scene)
        notes.append("The surface is simplified, so patches that touch may share a color.")
    lines = sample_indices(len(scene.lines), MOST_LINES)
    if len(lines) < len(scene.lines):
        notes.append(f"{len(lines):,} of {len(scene.lines):,} lines are drawn.")
    dots = sample_indices(len(scene.dots), MOST_DOTS)
    if len(dots) < len(scene.dots):
        notes.append(f"{len(dots):,} of {len(scene.dots):,} dots are drawn.")
    return replace(
        scene,
        removed=scene.removed[:MOST_TRIANGLES],
        lines=scene.lines[lines],
        line_groups=scene.line_groups[lines],
        dots=scene.dots[dots],
        dot_groups=scene.dot_groups[dots],
        note=" ".join(note for note in notes if note),
    )


def is_volume(mesh: Mesh) -> bool:
    return mesh.points is not None and element_rows(mesh)["cells"].size > 0


def viewer_data(scene: Scene, mesh: Mesh, colors: np.ndarray, of: str) -> dict[str, Any]:
    """Return the arrays that the page draws, and notes on whatever they leave out."""
    scene = _within_limits(scene)

    # Most of a volume's items are buried, so an isolated group is shown by a dot at each item's center.
    inside_points = np.empty((0, 3))
    inside_groups = colors[:0]
    inside_note = ""
    if is_volume(mesh) and of not in ("faces", "hinges"):
        num_groups = int(colors.max(initial=0)) + 1
        sample = sample_indices(len(colors), min(MOST_DOTS * num_groups, _MOST_INSIDE_DOTS))
        inside_points = item_centers(mesh, scene.points, of)[sample]
        inside_groups = colors[sample]
        if len(sample) < len(colors):
            inside_note = f"Only {len(sample) / len(colors):.0%} of them are drawn."

    # The page gets only the points that some shape uses.
    is_used = scene.drawn_mask()
    is_used[scene.removed] = True
    new_index = np.cumsum(is_used, dtype=np.int32) - 1
    floats = {"points": scene.points[is_used], "inside": inside_points}
    integers = {
        "triangles": new_index[scene.triangles],
        "removed": new_index[scene.removed],
        "lines": new_index[scene.lines],
        "dots": new_index[scene.dots],
        "patches": scene.patches,
        "lineGroups": scene.line_groups,
        "dotGroups": scene.dot_groups,
        "insideGroups": inside_groups,
    }
    return {
        "floats": {name: _pack(array, "<f4") for name, array in floats.items()},
        "integers": {name: _pack(array, "<i4") for name, array in integers.items()},
        "toward": scene.toward.tolist(),
        "sampled": inside_note,
        "note": scene.note,
    }
