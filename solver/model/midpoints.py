"""Quadratic tetrahedra for a volume mesh: its own, or linear ones with a node added to each edge."""

from typing import NamedTuple

import numpy as np

from ...meshes.mesh import Mesh, has_midpoints, polyhedra
from ...meshes.topology import TETRAHEDRON
from ...meshes.volumes import cut_at_centers
from ..elements.geometry import edge_keys
from ..elements.quadratic import EDGES

# Gmsh numbers the last two edges the other way round from VTK, Abaqus and Medit.
_FROM_GMSH = [0, 1, 2, 3, 4, 5, 6, 7, 9, 8]


class QuadraticMesh(NamedTuple):
    """All the nodes, the rows of ten, the mesh's cell that each is part of, and the pinned nodes."""

    points: np.ndarray
    tets: np.ndarray
    cells: np.ndarray
    pins: np.ndarray


def _with_nodes_between(
    points: np.ndarray, pins: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the points and the pins, with a node at the middle of each row of nodes, which -1 pads."""
    is_node = rows >= 0
    middles = (points[rows] * is_node[:, :, None]).sum(axis=1) / is_node.sum(axis=1, keepdims=True)
    is_between_pins = (np.isin(rows, pins) | ~is_node).all(axis=1)
    return np.vstack([points, middles]), np.append(pins, len(points) + np.flatnonzero(is_between_pins))


def _own_tetrahedra(mesh: Mesh, points: np.ndarray) -> np.ndarray:
    """Return a higher-order mesh's cells in VTK's order. A Mesh keeps them in whichever it was given."""
    is_other = (polyhedra(mesh).lengths() != TETRAHEDRON) | ((mesh.cells >= 0).sum(axis=1) != 10)
    if is_other.any():
        cell = is_other.argmax()
        raise ValueError(
            f"of meshes of higher order, only those of ten-node tetrahedra can be simulated, "
            f"and cell {cell} has "
            f"{np.count_nonzero(mesh.cells[cell] >= 0)} nodes; mesh it with linear cells, and pass order=2"
        )

    def distance_from_straight(tets: np.ndarray) -> float:
        return float(np.abs(points[tets[:, EDGES]].mean(axis=2) - points[tets[:, 4:]]).sum())

    return min(np.array(mesh.cells), mesh.cells[:, _FROM_GMSH], key=distance_from_straight)


def quadratic_mesh(mesh: Mesh, points: np.ndarray, pins: np.ndarray) -> QuadraticMesh:
    """Return the mesh as quadratic tetrahedra. Its own vertices keep their numbers."""
    if has_midpoints(mesh, ["cells"]):
        return QuadraticMesh(points, _own_tetrahedra(mesh, points), np.arange(len(mesh.cells)), pins)
    (corners, cells, _), centers = cut_at_centers(mesh)
    for rows in centers:
        points, pins = _with_nodes_between(points, pins, rows)
    ends = corners[:, EDGES].reshape(-1, 2)
    _, first_of_edge, edge_of_side = np.unique(edge_keys(*ends.T), return_index=True, return_inverse=True)
    tets = np.hstack([corners, len(points) + edge_of_side.reshape(-1, 6)]).astype(np.int32)
    points, pins = _with_nodes_between(points, pins, ends[first_of_edge])
    return QuadraticMesh(points, tets, cells, pins)
