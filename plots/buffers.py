"""A scene as compressed binary arrays, no larger than a browser can draw."""

import base64
import zlib
from dataclasses import replace
from typing import Any

import numpy as np

from ..meshes.mesh import Mesh, element_rows
from .scene import Scene, evenly, item_centers

MOST_TRIANGLES = 1_500_000
MOST_LINES = 100_000
MOST_DOTS = 100_000


def _packed(array: np.ndarray, dtype: str) -> str:
    return base64.b64encode(zlib.compress(np.ascontiguousarray(array, dtype).tobytes(), 1)).decode("ascii")


def _coarsened(scene: Scene) -> Scene:
    """The vertices in each box of a grid merge into one, and the triangles that collapse are dropped."""
    boxes, triangles, kept = MOST_TRIANGLES**0.5, scene.triangles, np.arange(len(scene.triangles))
    while len(kept) > MOST_TRIANGLES:
        keys = np.floor(scene.points * boxes).astype(np.int64) @ (1 << 40, 1 << 20, 1)
        _, first, box = np.unique(keys, return_index=True, return_inverse=True)
        triangles = first[box][scene.triangles]
        kept = np.flatnonzero((triangles != np.roll(triangles, 1, axis=1)).all(axis=1))
        boxes *= 0.9 * (MOST_TRIANGLES / max(len(kept), 1)) ** 0.5
    return replace(scene, triangles=triangles[kept], patches=scene.patches[kept])


def is_volume(mesh: Mesh) -> bool:
    return mesh.points is not None and element_rows(mesh)["cells"].size > 0


def viewer_data(scene: Scene, mesh: Mesh, colors: np.ndarray, of: str) -> dict[str, Any]:
    """The arrays that the page draws, and a note on whatever they leave out."""
    notes = [scene.note]
    if len(scene.triangles) > MOST_TRIANGLES:
        scene = _coarsened(scene)
        notes.append("The surface is simplified, so patches that touch may share a color.")
    lines, dots = evenly(len(scene.lines), MOST_LINES), evenly(len(scene.dots), MOST_DOTS)
    for name, drawn, whole in (("lines", lines, scene.lines), ("dots", dots, scene.dots)):
        if len(drawn) < len(whole):
            notes.append(f"{len(drawn):,} of {len(whole):,} {name} are drawn.")

    # Most of a volume's items are buried, so an isolated group is shown by its items' centers.
    inside, inside_groups, sampled = np.empty((0, 3)), colors[:0], ""
    if is_volume(mesh) and of not in ("faces", "hinges"):
        sample = evenly(len(colors), min(MOST_DOTS * (int(colors.max(initial=0)) + 1), 1_000_000))
        inside, inside_groups = item_centers(mesh, scene.points, of)[sample], colors[sample]
        if len(sample) < len(colors):
            sampled = f"Only {len(sample) / len(colors):.0%} of them are drawn."

    indices = {
        "triangles": scene.triangles,
        "removed": scene.removed[:MOST_TRIANGLES],
        "lines": scene.lines[lines],
        "dots": scene.dots[dots],
    }
    used = np.zeros(len(scene.points), bool)
    for rows in indices.values():
        used[rows] = True
    numbers = np.cumsum(used, dtype=np.int32) - 1
    integers = {name: numbers[rows] for name, rows in indices.items()} | {
        "patches": scene.patches,
        "lineGroups": scene.line_groups[lines],
        "dotGroups": scene.dot_groups[dots],
        "insideGroups": inside_groups,
    }
    return {
        "floats": {"points": _packed(scene.points[used], "<f4"), "inside": _packed(inside, "<f4")},
        "integers": {name: _packed(array, "<i4") for name, array in integers.items()},
        "toward": scene.toward.tolist(),
        "sampled": sampled,
        "note": " ".join(filter(None, notes)),
    }
