"""A volume with the quarter nearest to the camera taken out."""

from typing import NamedTuple

import numpy as np

from ..arrays.rows import Rows, spans, stacked
from ..meshes.mesh import Mesh, element_rows, polygons, polyhedra
from ..meshes.topology import cell_sides
from ..meshes.volumes import surface_of


class Cutaway(NamedTuple):
    """What is left to draw.

    Attributes:
        shell: The faces and lines.
        owners: For each face, the cell or face of the whole mesh that it shows, or -1.
        hidden: The vertices that are out of sight.
        removed: Triangles that outline what was cut away.
    """

    shell: Mesh
    owners: np.ndarray
    hidden: np.ndarray = np.empty(0, np.int32)
    removed: np.ndarray = np.empty((0, 3), np.int32)
    note: str = ""


def centers(points: np.ndarray, rows: Rows) -> np.ndarray:
    owners, lengths = rows.row_of_entry(), rows.lengths()
    return np.column_stack(
        [np.bincount(owners, axis[rows.entries], rows.size) / lengths for axis in points.T]
    )


def _outside_cut(middles: np.ndarray, toward: np.ndarray) -> np.ndarray:
    depth = int(toward.argmax())
    across = 2 if depth == 0 else 0
    # The margin keeps a layer whole when rounding alone sets its cells apart.
    beyond = [middles[:, axis] > np.median(middles[:, axis]) + 1e-9 for axis in (depth, across)]
    return ~(beyond[0] & beyond[1])


def _cut_faces(mesh: Mesh, points: np.ndarray, toward: np.ndarray) -> Cutaway:
    """The faces alone, since cells would bury them. An open sheet hides nothing, and stays whole."""
    faces = polygons(mesh)
    closed = 0 < 3 * len(mesh.triangles) <= 2 * len(mesh.hinges)
    keep = _outside_cut(centers(points, faces), toward) if closed else np.ones(faces.size, bool)
    note = "The cells are left out" + ("." if keep.all() else ", and a quarter is cut away.")
    kept, removed = Mesh(points, faces=faces.picked(keep)), Mesh(points, faces=faces.picked(~keep))
    return Cutaway(kept, np.flatnonzero(keep), removed=removed.triangles, note=note)


def _free_lines(mesh: Mesh, cells: Rows) -> np.ndarray:
    """The lines that are no cell's side. Meshers add the others to mark curves."""
    lines = mesh.lines[:, :2]
    if len(lines) == 0:
        return lines
    sides, is_end = cell_sides(cells), np.bincount(lines.reshape(-1), minlength=mesh.num_nodes) > 0
    keys = [np.sort(pairs).astype(np.int64) @ (1 << 32, 1) for pairs in (lines, sides[is_end[sides[:, 0]]])]
    return lines[~np.isin(keys[0], keys[1])]


def cut_open(mesh: Mesh, points: np.ndarray, of: str, toward: np.ndarray) -> Cutaway:
    if of in ("faces", "hinges"):
        return _cut_faces(mesh, points, toward)
    cells, linear, faces = element_rows(mesh)["cells"], polyhedra(mesh), polygons(mesh)
    keep = _outside_cut(centers(points, cells), toward)
    surface, owners = surface_of(Mesh(points, cells=linear.picked(keep)))
    owners = np.flatnonzero(keep)[owners]

    in_cell = np.bincount(cells.entries, minlength=mesh.num_nodes) > 0
    free = np.bincount(faces.row_of_entry(), ~in_cell[faces.entries], faces.size) > 0
    shell = Mesh(
        points, faces=stacked([polygons(surface), faces.picked(free)]), lines=_free_lines(mesh, linear)
    )

    # The midpoints of second-order cells at the surface are seen as dots.
    outer = cells.picked(is_outer := np.bincount(owners, minlength=cells.size) > 0)
    hidden, lengths, corners = in_cell, outer.lengths(), linear.lengths()[is_outer]
    place = spans(0, lengths)
    hidden[outer.entries[place >= corners.repeat(lengths)]] = False
    note = "" if keep.all() else "A quarter is cut away to show the inside."
    removed = surface_of(Mesh(points, cells=linear.picked(~keep)))[0].triangles
    return Cutaway(shell, np.append(owners, np.full(free.sum(), -1)), np.flatnonzero(hidden), removed, note)
