"""Tetrahedra and outer surfaces of volume meshes."""

import numpy as np

from ..arrays.rows import starts_of
from .mesh import Mesh, corner_uvs, has_midpoints, polygons, polyhedra, with_uvs
from .uvs import padded

_TETRAHEDRA = {4: "0123", 5: "0124 0234", 6: "0123 1234 2345", 8: "0126 0236 0376 0746 0456 0516"}
_FACES = {4: "021 013 123 032", 5: "0321 014 124 234 304", 6: "012 354 0341 1452 2530"}
_FACES[8] = "0321 4567 0154 1265 2376 3047"


def _parts(mesh: Mesh, table: dict[int, str]) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's parts of up to four corners, padded with -1, and the cell that each is from."""
    cells, found, owners = polyhedra(mesh), [np.empty((0, 4), np.int32)], [np.empty(0, int)]
    sizes = cells.lengths()
    starts = starts_of(sizes)
    for nodes in np.flatnonzero(np.bincount(sizes)).tolist():
        corners = np.array([[*map(int, part), -1][:4] for part in table[nodes].split()])
        picked = cells.entries[starts[sizes == nodes, None, None] + corners]
        found.append(np.where(corners < 0, np.int32(-1), picked).reshape(-1, 4))
        owners.append(np.repeat(np.flatnonzero(sizes == nodes), len(corners)))
    return np.concatenate(found), np.concatenate(owners)


def tetrahedra_of(mesh: Mesh) -> tuple[np.ndarray, np.ndarray]:
    """Tetrahedra that fill the cells, and the cell that each is from."""
    if has_midpoints(mesh, ["cells"]):
        raise ValueError(
            "the mesh has cells of second or higher order, and only linear ones can be simulated"
        )
    return _parts(mesh, _TETRAHEDRA)


def _surface_uvs(mesh: Mesh, outer: np.ndarray) -> np.ndarray | None:
    """For (m, 4) outer faces, the UVs of those of the mesh's own faces that have the same corners."""
    if (corners := corner_uvs(mesh)) is None or not (fits := polygons(mesh).lengths() <= 4).any():
        return None
    own = polygons(mesh).picked(fits)
    uvs, table = padded(own, corners[np.repeat(fits, polygons(mesh).lengths())]), own.table()
    table = np.pad(table, [(0, 0), (0, 4 - table.shape[1])], constant_values=-1)
    keys = np.sort(np.vstack([table, outer]), axis=1)
    _, firsts, numbers = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    twins = firsts[numbers.reshape(-1)[len(table) :]]
    is_found = twins < len(table)
    twins, result = twins[is_found], np.full((len(outer), 4, 2), np.nan)
    places = (outer[is_found, :, None] == table[twins, None]).argmax(axis=2)
    result[is_found] = uvs[twins[:, None], places.clip(max=uvs.shape[1] - 1)]
    return result[outer >= 0]


def surface_of(mesh: Mesh) -> tuple[Mesh, np.ndarray]:
    """The faces that belong to one cell only, on the same points and facing out, and their cells."""
    faces, owners = _parts(mesh, _FACES)
    ascending = np.sort(faces, axis=1)
    order = np.lexsort(ascending.T)
    differs = np.concatenate([[True], np.diff(ascending[order], axis=0).any(axis=1), [True]])
    outer = order[(differs[:-1] & differs[1:])[: len(order)]]
    faces, owners = faces[outer], owners[outer]

    # Files disagree on which way round a cell's corners go.
    cells, (a, b, c) = mesh.cells[owners], mesh.points[faces[:, :3].T]
    centers = (mesh.points[cells] * (cells >= 0)[:, :, None]).sum(axis=1) / (cells >= 0).sum(axis=1)[:, None]
    inward = (np.cross(b - a, c - a) * (centers - a)).sum(axis=1) > 0
    faces[inward] = faces[inward][:, [2, 1, 0, 3]]
    return with_uvs(Mesh(mesh.points, faces=faces), _surface_uvs(mesh, faces)), owners
