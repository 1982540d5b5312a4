"""The star of a vertex: just the colored items that meet at it, for a close-up of one that is buried.

Shapes are returned under the names that the report's page has for the arrays of a scene.
"""

import numpy as np

from ..arrays.rows import Rows
from ..meshes.mesh import Mesh, polygons, polyhedra
from ..meshes.volumes import surface_of
from .cutaway import centers, per_triangle
from .hubs import Hubs

_MOST_ITEMS = 2000
_SHRINK_FACTOR = 0.62  # Gaps between the elements let the far ones show.


def _shrunk_apart(points: np.ndarray, rows: Rows) -> tuple[np.ndarray, Rows]:
    """Return new points and rows, in which each row has points of its own, drawn in toward its center."""
    row_centers = centers(points, rows)[rows.row_of_entry()]
    new_points = row_centers + _SHRINK_FACTOR * (points[rows.entries] - row_centers)
    new_rows = rows._replace(entries=np.arange(len(rows.entries), dtype=np.int32))
    return new_points, new_rows


def star_of(hubs: Hubs, vertex: int, points: np.ndarray, colors: np.ndarray) -> dict[str, np.ndarray]:
    """Return the shapes of the items at `vertex`. `points` are the scene's, and `colors` the items'."""
    mesh = hubs.mesh
    items = hubs.items_at(vertex)[:_MOST_ITEMS]
    if hubs.of == "vertices":  # The vertex is dot 0, and a gray line runs from it to each of the others.
        nodes = np.append(vertex, items)
        dots = np.arange(len(nodes))
        return {
            "points": points[nodes],
            "dots": dots,
            "dotGroups": colors[nodes],
            "lines": np.column_stack([np.zeros(len(items), int), dots[1:]]),
            "lineGroups": np.full(len(items), -1),
        }
    if hubs.of in ("edges", "hinges"):
        ends = getattr(mesh, hubs.of)[items, :2].ravel()
        return {"points": points[ends], "lines": np.arange(len(ends)), "lineGroups": colors[items]}

    if hubs.of == "cells":
        new_points, cells = _shrunk_apart(points, polyhedra(mesh).picked(items))
        shell, owners = surface_of(Mesh(new_points, cells=cells))
    else:
        new_points, faces = _shrunk_apart(points, polygons(mesh).picked(items))
        shell = Mesh(new_points, faces=faces)
        owners = np.arange(len(items))
    patches = per_triangle(colors[items[owners]], shell)
    return {"points": new_points, "triangles": shell.triangles, "patches": patches}
