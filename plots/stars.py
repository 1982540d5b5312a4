"""A vertex that is buried in a volume or a graph, with just the colored items that meet at it."""

import numpy as np

from ..arrays.rows import Rows
from ..meshes.mesh import Mesh, polygons, polyhedra
from ..meshes.volumes import surface_of
from .cutaway import centers
from .hubs import Hubs

_MOST_ITEMS = 2000
_SHRUNK = 0.62  # Gaps let the far ones show.


def _apart(points: np.ndarray, rows: Rows) -> tuple[np.ndarray, Rows]:
    """Each row on points of its own, drawn in toward its center."""
    middles = centers(points, rows)[rows.row_of_entry()]
    own = rows._replace(entries=np.arange(len(rows.entries), dtype=np.int32))
    return middles + _SHRUNK * (points[rows.entries] - middles), own


def star_of(hubs: Hubs, vertex: int, points: np.ndarray, colors: np.ndarray) -> dict[str, np.ndarray]:
    """Shapes under the names that the page has for a scene's."""
    mesh, items = hubs.mesh, hubs.items_at(vertex)[:_MOST_ITEMS]
    if hubs.of in ("cells", "faces"):
        places, rows = _apart(points, (polyhedra if hubs.of == "cells" else polygons)(mesh).picked(items))
        if hubs.of == "cells":
            shell, owners = surface_of(Mesh(places, cells=rows))
        else:
            shell, owners = Mesh(places, faces=rows), np.arange(len(items))
        patches = colors[items[owners]].repeat(polygons(shell).lengths() - 2)
        return {"points": places, "triangles": shell.triangles, "patches": patches}
    if hubs.of == "vertices":
        dots = np.arange(len(nodes := np.append(vertex, items)))
        spokes = {"lines": np.column_stack([0 * dots, dots])[1:], "lineGroups": np.full(len(items), -1)}
        return {"points": points[nodes], "dots": dots, "dotGroups": colors[nodes], **spokes}
    ends = getattr(mesh, hubs.of)[items, :2].ravel()
    return {"points": points[ends], "lines": np.arange(len(ends)), "lineGroups": colors[items]}
