"""The ways in which a mesh's vertices may be those of a saved coloring.

A numbering gives each vertex of the mesh its number in the saved file, or -1 if it has none. A coloring
from `--renumber` suits two meshes, the original and the renumbered one, and no file says which it is.
So there may be several numberings, and `matching.py` chooses among them.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..coloring.numbering import inverse
from ..meshes import Mesh
from ..meshes.mesh import element_rows
from ..meshes.welding import welded
from .pairing import paired
from .renumbering import nearby_elements, nearby_vertices
from .saved import SavedColoring


class Numbering(NamedTuple):
    """`is_renumbered` takes the mesh for the input of `--renumber`, and `is_welded` for that of `--weld`."""

    saved_vertices: np.ndarray
    is_by_label: bool = False
    is_renumbered: bool = False
    is_welded: bool = False


def file_numbers(mesh: Mesh) -> np.ndarray:
    """Return each vertex's index in the mesh's file. A welded vertex has that of its first copy."""
    if mesh.vertex_map is None:
        return np.arange(mesh.num_nodes)
    return np.unique(mesh.vertex_map, return_index=True)[1]


def _by_label(saved_labels: np.ndarray, labels: np.ndarray) -> np.ndarray | None:
    """Labels are compared as text, since a CSV can't tell 7 from "7". Repeated labels tell nothing."""
    if np.array_equal(saved_labels, labels):
        return np.arange(len(labels))
    number_of = {str(label): number for number, label in enumerate(saved_labels.tolist())}
    names = [str(label) for label in labels.tolist()]
    if len(number_of) < len(saved_labels) or len(set(names)) < len(names):
        return None
    return np.array([number_of.get(name, -1) for name in names], int)


def _by_vertex_map(vertex_map: np.ndarray, mesh: Mesh) -> np.ndarray | None:
    """The map starts from the file's vertices, and must merge exactly those that the mesh has merged."""
    own_map = np.arange(mesh.num_nodes) if mesh.vertex_map is None else mesh.vertex_map
    if len(vertex_map) != len(own_map):
        return None
    return _one_to_one(own_map, vertex_map, mesh.num_nodes)


def _one_to_one(vertices: np.ndarray, saved_vertices: np.ndarray, count: int) -> np.ndarray | None:
    """Return the numbering that pairs the two lists, or None if they contradict each other."""
    numbers = np.full(count, -1)
    numbers[vertices] = saved_vertices
    known = numbers[numbers >= 0]
    if np.array_equal(numbers[vertices], saved_vertices) and len(np.unique(known)) == len(known):
        return numbers
    return None


def _by_element_order(saved_mesh: Mesh, mesh: Mesh, bending: bool) -> np.ndarray | None:
    """Lay the elements, in the order that `--renumber` gives them, over those of a colored mesh file.

    Unlike positions, this tells apart the vertices on the two sides of a seam.
    """
    orders = nearby_elements(mesh, nearby_vertices(mesh, bending))
    own = [np.empty(0, np.int32)]
    theirs = [np.empty(0, np.int32)]
    for kind, rows in element_rows(mesh).items():
        saved_rows = element_rows(saved_mesh)[kind]
        if len(rows.entries) == len(saved_rows.entries):  # PLY holds neither cells nor midpoints.
            own.append(rows.picked(orders[kind]).entries)
            theirs.append(saved_rows.entries)
    return _one_to_one(np.concatenate(own), np.concatenate(theirs), mesh.num_nodes)


def _by_geometry(saved_mesh: Mesh, mesh: Mesh, of: str, bending: bool) -> np.ndarray | None:
    """Find the vertices in a colored mesh file: by their elements if possible, and the rest by position."""
    numbers = _by_element_order(saved_mesh, mesh, bending) if of == "vertices" else None
    if numbers is None:
        numbers = np.full(mesh.num_nodes, -1)
    left = numbers < 0
    unused = np.setdiff1d(np.arange(mesh.num_nodes), numbers)
    found = paired(mesh.points[left], saved_mesh.points[unused])
    if (found < 0).any():
        return None
    numbers[left] = unused[found]
    return numbers


def _renumberings(saved: SavedColoring, mesh: Mesh, of: str) -> Iterator[np.ndarray | None]:
    """Yield what the file shows of a renumbering of this mesh, or None where that doesn't fit."""
    if saved.vertex_map is not None:
        yield _by_vertex_map(saved.vertex_map, mesh)
        return
    if of != "vertices":
        # The vertices of colored constraints get an order that depends only on the mesh.
        yield inverse(nearby_vertices(mesh, bending=False))
    elif saved.labels is not None and saved.labels.dtype.kind == "i":
        # A renumbered CSV labels each vertex with its index in the original file.
        numbers = paired(file_numbers(mesh)[:, None], saved.labels[:, None])
        yield numbers if (numbers >= 0).all() else None
    if saved.mesh is not None and mesh.points is not None and saved.mesh.num_nodes == mesh.num_nodes:
        yield _by_geometry(saved.mesh, mesh, of, saved.bending)


def _has_same_points(saved: SavedColoring, mesh: Mesh) -> bool:
    return saved.mesh is not None and np.array_equal(saved.mesh.points, mesh.points)


def _as_it_is(saved: SavedColoring, mesh: Mesh, of: str) -> Iterator[Numbering]:
    if of == "vertices" and len(saved.colors) != mesh.num_nodes:
        return
    yield Numbering(np.arange(mesh.num_nodes))
    if saved.is_ours and not _has_same_points(saved, mesh):
        for numbers in _renumberings(saved, mesh, of):
            if numbers is None:
                continue
            # Faces and cells may have been reordered even if no vertex was.
            if of in ("faces", "cells") or (numbers != np.arange(mesh.num_nodes)).any():
                yield Numbering(numbers, is_renumbered=True)


def numberings(saved: SavedColoring, mesh: Mesh, of: str) -> Iterator[Numbering]:
    """Yield each numbering that the file allows, the plainest first. Labels leave only one."""
    if saved.labels is not None and mesh.labels is not None:
        has_label_for_each = of != "vertices" or len(saved.labels) == len(saved.colors)
        if has_label_for_each and (numbers := _by_label(saved.labels, mesh.labels)) is not None:
            yield Numbering(numbers, is_by_label=True)
            return
    yield from _as_it_is(saved, mesh, of)
    if mesh.vertex_map is not None and not saved.weld and saved.vertex_map is None:
        # The mesh is welded now, but may have been colored as its file has it.
        has_color_for_each = of != "vertices" or len(saved.colors) == len(mesh.vertex_map)
        if has_color_for_each:
            yield Numbering(file_numbers(mesh))
    if saved.is_ours and mesh.points is not None and mesh.vertex_map is None:
        merged = welded(mesh)
        if merged.num_nodes < mesh.num_nodes:
            for each in _as_it_is(saved, merged, of):
                yield each._replace(saved_vertices=each.saved_vertices[merged.vertex_map], is_welded=True)
