"""Tetrahedra and outer surfaces of volume meshes."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..arrays.rows import starts_of
from .mesh import Mesh, corner_uvs, polygons, polyhedra, set_uvs
from .topology import HEXAHEDRON, PYRAMID, TETRAHEDRON, WEDGE
from .uvs import padded_uvs

# The corners of the parts of each kind of cell, in VTK's numbering. Triangles are padded with -1.
# Any one cut into tetrahedra has a slant, so a cell takes the mean of several. Each quad is then cut along
# both of its diagonals, whichever cell it is seen from. The number is a tetrahedron's share in that mean.
_TETRAHEDRA = {
    TETRAHEDRON: {(0, 1, 2, 3): 1.0},
    PYRAMID: dict.fromkeys([(0, 1, 2, 4), (0, 2, 3, 4), (0, 1, 3, 4), (1, 2, 3, 4)], 1 / 2),
    WEDGE: dict.fromkeys(
        [(0, 1, 2, 3), (0, 1, 2, 4), (0, 1, 2, 5), (0, 3, 4, 5), (1, 3, 4, 5), (2, 3, 4, 5)], 1 / 3
    )
    | dict.fromkeys(
        [(1, 2, 3, 4), (2, 0, 4, 5), (0, 1, 5, 3), (2, 1, 5, 3), (0, 2, 3, 4), (1, 0, 4, 5)], 1 / 6
    ),
    HEXAHEDRON: dict.fromkeys([(0, 1, 3, 4), (2, 3, 1, 6), (5, 4, 6, 1), (7, 6, 4, 3), (1, 3, 4, 6)], 1 / 2)
    | dict.fromkeys([(1, 2, 0, 5), (3, 0, 2, 7), (4, 7, 5, 0), (6, 5, 7, 2), (0, 2, 7, 5)], 1 / 2),
}
_FACES = {
    TETRAHEDRON: [(0, 2, 1, -1), (0, 1, 3, -1), (1, 2, 3, -1), (0, 3, 2, -1)],
    PYRAMID: [(0, 3, 2, 1), (0, 1, 4, -1), (1, 2, 4, -1), (2, 3, 4, -1), (3, 0, 4, -1)],
    WEDGE: [(0, 1, 2, -1), (3, 5, 4, -1), (0, 3, 4, 1), (1, 4, 5, 2), (2, 5, 3, 0)],
    HEXAHEDRON: [(0, 3, 2, 1), (4, 5, 6, 7), (0, 1, 5, 4), (1, 2, 6, 5), (2, 3, 7, 6), (3, 0, 4, 7)],
}
# This order reverses a quad or a triangle, and leaves a triangle's padding at the end.
_TURNED_OVER = [2, 1, 0, 3]


def _parts_of_cells(
    mesh: Mesh, table: Mapping[int, Sequence[Sequence[int]]]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (m, 4) nodes of the parts that `table` lists for every cell, and each part's cell."""
    cells = polyhedra(mesh)
    kinds = cells.lengths()
    starts = starts_of(kinds)
    parts = [np.empty((0, 4), np.int32)]
    cell_of_part = [np.empty(0, int)]
    for kind in np.flatnonzero(np.bincount(kinds)).tolist():
        local_corners = np.array(table[kind])
        nodes = cells.entries[starts[kinds == kind, None, None] + local_corners]
        parts.append(np.where(local_corners < 0, np.int32(-1), nodes).reshape(-1, 4))
        cell_of_part.append(np.repeat(np.flatnonzero(kinds == kind), len(local_corners)))
    return np.concatenate(parts), np.concatenate(cell_of_part)


class Tetrahedra(NamedTuple):
    """Rows of four corners, the cell that each is from, and the share of its own volume that counts."""

    corners: np.ndarray
    cells: np.ndarray
    shares: np.ndarray


def tetrahedra_of(mesh: Mesh) -> Tetrahedra:
    """Return tetrahedra on the corners of the mesh's cells. They overlap in a cell that is none itself."""
    corners, cells = _parts_of_cells(mesh, {kind: list(parts) for kind, parts in _TETRAHEDRA.items()})
    counts = np.bincount(polyhedra(mesh).lengths())
    shares = [
        np.tile(list(_TETRAHEDRA[kind].values()), counts[kind]) for kind in np.flatnonzero(counts).tolist()
    ]
    return Tetrahedra(corners, cells, np.concatenate([np.zeros(0), *shares]))


def _corner_sets(faces: np.ndarray) -> np.ndarray:
    """Return each face's corners in order, with -1 for a repeat, such as a collapsed hexahedron has."""
    corners = np.sort(faces, axis=1)
    corners[:, 1:][corners[:, 1:] == corners[:, :-1]] = -1
    return np.sort(corners, axis=1)


def cut_at_centers(mesh: Mesh) -> tuple[Tetrahedra, list[np.ndarray]]:
    """Return tetrahedra that don't overlap, and that have each cell's symmetry.

    A cell that is no tetrahedron gets a new node at its center, and so does each of its quads. The new nodes
    follow the mesh's own. The list has a table for either sort, of the corners around each, padded with -1.
    """
    cells = polyhedra(mesh)
    is_cut = cells.lengths() != TETRAHEDRON
    if not is_cut.any():
        return tetrahedra_of(mesh), []
    faces, cell_of_face = _parts_of_cells(mesh, _FACES)
    is_needed = is_cut[cell_of_face] & (_corner_sets(faces)[:, 1] >= 0)
    faces = faces[is_needed]
    cell_of_face = cell_of_face[is_needed]
    corner_sets = _corner_sets(faces)
    is_quad = corner_sets[:, 0] >= 0
    quads, quad_of_face = np.unique(corner_sets[is_quad], axis=0, return_inverse=True)

    quad_centers = np.repeat(mesh.num_nodes + quad_of_face.ravel(), 4)
    fans = np.column_stack(
        [faces[is_quad].ravel(), np.roll(faces[is_quad], -1, axis=1).ravel(), quad_centers]
    )
    bases = np.vstack([corner_sets[~is_quad, 1:], fans])
    cell_of_base = np.concatenate([cell_of_face[~is_quad], np.repeat(cell_of_face[is_quad], 4)])
    cell_centers = mesh.num_nodes + len(quads) + np.cumsum(is_cut) - 1
    table = cells.table()
    corners = np.vstack([table[~is_cut, :4], np.column_stack([bases, cell_centers[cell_of_base]])])
    owners = np.concatenate([np.flatnonzero(~is_cut), cell_of_base])
    return Tetrahedra(corners.astype(np.int32), owners, np.ones(len(owners))), [quads, table[is_cut]]


def _unshared_faces(faces: np.ndarray) -> np.ndarray:
    """Return the indices of the (m, 4) faces whose set of corners no other face has."""
    corner_sets = _corner_sets(faces)
    order = np.lexsort(corner_sets.T)
    # Entry k tells whether the k-th face in sorted order differs from the one before it.
    differs = np.concatenate([[True], np.diff(corner_sets[order], axis=0).any(axis=1), [True]])
    differs_from_both_neighbors = differs[:-1] & differs[1:]
    return order[differs_from_both_neighbors[: len(order)]]


def _point_inward(points: np.ndarray, faces: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Return whether each face's normal points at the center of its cell, the same row of `cells`."""
    is_node = cells >= 0
    centers = (points[cells] * is_node[:, :, None]).sum(axis=1) / is_node.sum(axis=1)[:, None]
    a, b, c = points[faces[:, :3].T]
    return (np.cross(b - a, c - a) * (centers - a)).sum(axis=1) > 0


def rows_among(faces: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return the first row of `known` that has the corners of each of `faces`, in any order, or -1."""
    # The known rows come first, so a set of corners first appears among them if it does so at all.
    corner_sets = np.sort(np.vstack([known, faces]), axis=1)
    _, first_row_of_set, set_of_row = np.unique(corner_sets, axis=0, return_index=True, return_inverse=True)
    rows = first_row_of_set[set_of_row.ravel()[len(known) :]]
    return np.where(rows < len(known), rows, -1)


def _surface_uvs(mesh: Mesh, outer_faces: np.ndarray) -> np.ndarray | None:
    """Return a (u, v) for each corner of the (m, 4) outer faces, or None if the mesh offers none.

    An outer face takes the UVs of its twin: the first of `mesh.faces` that has the same corners. One with
    no twin gets NaN.
    """
    all_uvs = corner_uvs(mesh)
    if all_uvs is None:
        return None
    mesh_faces = polygons(mesh)
    lengths = mesh_faces.lengths()
    is_candidate = lengths <= 4
    if not is_candidate.any():
        return None
    candidate_rows = mesh_faces.picked(is_candidate)
    candidate_uvs = padded_uvs(candidate_rows, all_uvs[np.repeat(is_candidate, lengths)])
    candidates = candidate_rows.table()
    candidates = np.pad(candidates, [(0, 0), (0, 4 - candidates.shape[1])], constant_values=-1)

    twins = rows_among(outer_faces, candidates)
    has_twin = twins >= 0
    twins = twins[has_twin]

    # A twin may list the corners in another order. Padding is clipped into range here, and dropped below.
    corner_in_twin = (outer_faces[has_twin, :, None] == candidates[twins, None]).argmax(axis=2)
    corner_in_twin = corner_in_twin.clip(max=candidate_uvs.shape[1] - 1)
    uvs = np.full((len(outer_faces), 4, 2), np.nan)
    uvs[has_twin] = candidate_uvs[twins[:, None], corner_in_twin]
    return uvs[outer_faces >= 0]


def surface_of(mesh: Mesh) -> tuple[Mesh, np.ndarray]:
    """Return the faces that belong to one cell only, as a mesh on the same points, and each one's cell.

    The faces point outward.
    """
    faces, cell_of_face = _parts_of_cells(mesh, _FACES)
    outer = _unshared_faces(faces)
    faces = faces[outer]
    cell_of_face = cell_of_face[outer]

    # Files disagree on which way round a cell's corners go, so the geometry decides.
    is_inward = _point_inward(mesh.points, faces, mesh.cells[cell_of_face])
    faces[is_inward] = faces[is_inward][:, _TURNED_OVER]
    surface = Mesh(mesh.points, faces=faces)
    set_uvs(surface, _surface_uvs(mesh, faces))
    return surface, cell_of_face
