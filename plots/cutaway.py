"""Opening a volume, by taking out the quarter that is nearest to the camera."""

from typing import NamedTuple

import numpy as np

from ..arrays.rows import Rows, spans, stacked
from ..meshes.mesh import Mesh, element_rows, polygons, polyhedra
from ..meshes.topology import cell_sides
from ..meshes.volumes import surface_of


class Cutaway(NamedTuple):
    """The part of a mesh that is left to draw.

    Attributes:
        shell: The faces and lines.
        owners: For each face, the cell or face of the whole mesh that it shows, or -1.
        hidden: The vertices that are out of sight.
        removed: Triangles that outline what was cut away.
        note: A sentence that tells the viewer what is missing.
    """

    shell: Mesh
    owners: np.ndarray
    hidden: np.ndarray = np.empty(0, np.int32)
    removed: np.ndarray = np.empty((0, 3), np.int32)
    note: str = ""


def centers(points: np.ndarray, rows: Rows) -> np.ndarray:
    """Return the mean of each row's points."""
    row_of_entry = rows.row_of_entry()
    lengths = rows.lengths()
    sums = [np.bincount(row_of_entry, coordinates[rows.entries], rows.size) for coordinates in points.T]
    return np.column_stack([total / lengths for total in sums])


def per_triangle(face_values: np.ndarray, mesh: Mesh) -> np.ndarray:
    """Repeat the value of each of the mesh's faces for each triangle that the face is cut into."""
    return face_values.repeat(polygons(mesh).lengths() - 2)


def pair_keys(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Pack pairs of vertex indices into single integers, which sort as the pairs do."""
    return first.astype(np.int64) << 32 | second


def _is_outside_cut(element_centers: np.ndarray, toward: np.ndarray) -> np.ndarray:
    """Return the mask of the elements that stay: all but those beyond the median along two axes."""
    depth_axis = int(toward.argmax())
    side_axis = 2 if depth_axis == 0 else 0

    def is_beyond_median(axis: int) -> np.ndarray:
        # The margin keeps a layer whole when rounding alone sets its cells apart.
        return element_centers[:, axis] > np.median(element_centers[:, axis]) + 1e-9

    return ~(is_beyond_median(depth_axis) & is_beyond_median(side_axis))


def _cut_faces(mesh: Mesh, points: np.ndarray, toward: np.ndarray) -> Cutaway:
    """Show the faces alone, since cells would bury them. An open sheet hides nothing, and stays whole."""
    faces = polygons(mesh)
    # On a closed surface all three sides of each triangle are hinges, and two triangles share each.
    is_closed = 0 < 3 * len(mesh.triangles) <= 2 * len(mesh.hinges)
    is_kept = _is_outside_cut(centers(points, faces), toward) if is_closed else np.ones(faces.size, bool)
    return Cutaway(
        shell=Mesh(points, faces=faces.picked(is_kept)),
        owners=np.flatnonzero(is_kept),
        removed=Mesh(points, faces=faces.picked(~is_kept)).triangles,
        note="The cells are left out" + ("." if is_kept.all() else ", and a quarter is cut away."),
    )


def _free_lines(mesh: Mesh, cell_corners: Rows) -> np.ndarray:
    """Return the lines that are no cell's side. Meshers add the others to mark curves."""
    lines = mesh.lines[:, :2]
    if len(lines) == 0:
        return lines
    is_on_a_line = np.bincount(lines.reshape(-1), minlength=mesh.num_nodes) > 0
    sides = cell_sides(cell_corners)
    candidates = sides[is_on_a_line[sides[:, 0]]]
    line_keys = pair_keys(*np.sort(lines).T)
    side_keys = pair_keys(*np.sort(candidates).T)
    return lines[~np.isin(line_keys, side_keys)]


def _outer_midpoints(cells: Rows, cell_corners: Rows, outer_cells: np.ndarray) -> np.ndarray:
    """Return the nodes of `outer_cells` that come after their corners. Only second-order cells have any."""
    is_outer = np.bincount(outer_cells, minlength=cells.size) > 0
    outer = cells.picked(is_outer)
    num_nodes = outer.lengths()
    num_corners = cell_corners.lengths()[is_outer]
    place_in_cell = spans(0, num_nodes)
    return outer.entries[place_in_cell >= num_corners.repeat(num_nodes)]


def cut_open(mesh: Mesh, points: np.ndarray, of: str, toward: np.ndarray) -> Cutaway:
    """Return what is seen of a mesh that has cells, at `points`, by a camera in the direction `toward`."""
    if of in ("faces", "hinges"):
        return _cut_faces(mesh, points, toward)
    cells = element_rows(mesh)["cells"]
    cell_corners = polyhedra(mesh)
    is_kept = _is_outside_cut(centers(points, cells), toward)
    surface, owners_among_kept = surface_of(Mesh(points, cells=cell_corners.picked(is_kept)))
    owners = np.flatnonzero(is_kept)[owners_among_kept]
    removed, _ = surface_of(Mesh(points, cells=cell_corners.picked(~is_kept)))

    # A face with a vertex in no cell, such as cloth that hangs from a solid, is drawn too.
    faces = polygons(mesh)
    is_in_cell = np.bincount(cells.entries, minlength=mesh.num_nodes) > 0
    is_free_face = np.bincount(faces.row_of_entry(), ~is_in_cell[faces.entries], faces.size) > 0
    shown_faces = stacked([polygons(surface), faces.picked(is_free_face)])

    # The midpoints of second-order cells at the surface are seen as dots.
    is_hidden = is_in_cell.copy()
    is_hidden[_outer_midpoints(cells, cell_corners, owners)] = False
    return Cutaway(
        shell=Mesh(points, faces=shown_faces, lines=_free_lines(mesh, cell_corners)),
        owners=np.append(owners, np.full(is_free_face.sum(), -1)),
        hidden=np.flatnonzero(is_hidden),
        removed=removed.triangles,
        note="" if is_kept.all() else "A quarter is cut away to show the inside.",
    )
