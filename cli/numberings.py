"""The ways in which a mesh's vertices may be those of a saved coloring.

A numbering gives each vertex of the mesh its number in the saved file, or -1 if it has none. It need not
be the identity, since two flags of `color` change the numbers between the input and the outputs:

    the input's vertices  --weld-->  merged vertices  --renumber-->  vertices in solve order

The user may then come with the mesh from any of those three stages, and no file says which it is. A
coloring from `--renumber`, for one, suits both the original mesh and the renumbered one. So this module
lists every numbering that could be right, and `matching.py` chooses among them.

How the way back from a renumbering is found depends on what the saved file has room for:

    .npz, .json       `vertex_map`, which has the saved number of each of the input's vertices
    .csv of vertices  labels, which are each vertex's index in the input
    .ply, .vtu        the renumbered mesh itself, to be laid over the one at hand
    constraints       nothing is needed, since the vertices' new order depends only on the mesh
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..coloring.numbering import inverse
from ..meshes import Mesh
from ..meshes.mesh import element_rows
from ..meshes.welding import weld_vertices
from .pairing import pair_equal_rows
from .renumbering import local_element_orders, local_vertex_order
from .saved import SavedColoring


class Numbering(NamedTuple):
    """One way to find a mesh's vertices in a saved coloring, and what it assumes.

    Attributes:
        saved_vertices: For each of the mesh's vertices, its number in the saved file, or -1.
        is_by_label: The vertices were found by their labels.
        is_renumbered: The mesh is taken for the input of `--renumber`, and the file for its output.
        is_welded: The mesh is taken for the input of `--weld`, so several vertices share a number.
    """

    saved_vertices: np.ndarray
    is_by_label: bool = False
    is_renumbered: bool = False
    is_welded: bool = False


def can_weld(mesh: Mesh) -> bool:
    """Return whether the mesh has positions, and has not been welded yet."""
    return mesh.points is not None and mesh.vertex_map is None


def file_numbers(mesh: Mesh) -> np.ndarray:
    """Return each vertex's index in the mesh's file. A welded vertex has that of its first copy."""
    if mesh.vertex_map is None:
        return np.arange(mesh.num_nodes)
    _, first_copies = np.unique(mesh.vertex_map, return_index=True)
    return first_copies


def _numbers_from_pairs(vertices: np.ndarray, saved_vertices: np.ndarray, count: int) -> np.ndarray | None:
    """Return numbers for `count` vertices, in which `vertices[i]` has `saved_vertices[i]`, and others -1.

    Pairs may repeat. Return None if they give a vertex two numbers, or two vertices one number.
    """
    numbers = np.full(count, -1)
    numbers[vertices] = saved_vertices
    is_consistent = np.array_equal(numbers[vertices], saved_vertices)
    assigned = numbers[numbers >= 0]
    if is_consistent and len(np.unique(assigned)) == len(assigned):
        return numbers
    return None


def _numbers_by_label(saved: SavedColoring, mesh: Mesh, of: str) -> np.ndarray | None:
    """Find each vertex by its label. Return None if either side has no labels, or has one twice."""
    if saved.labels is None or mesh.labels is None:
        return None
    if of == "vertices" and len(saved.labels) != len(saved.colors):
        return None
    if np.array_equal(saved.labels, mesh.labels):
        return np.arange(len(mesh.labels))
    # Labels are compared as text, since a CSV can't tell 7 from "7".
    number_of_label = {str(label): number for number, label in enumerate(saved.labels.tolist())}
    labels = [str(label) for label in mesh.labels.tolist()]
    if len(number_of_label) < len(saved.labels) or len(set(labels)) < len(labels):
        return None
    return np.array([number_of_label.get(label, -1) for label in labels], int)


def _numbers_by_vertex_map(saved_map: np.ndarray, mesh: Mesh) -> np.ndarray | None:
    """Follow a saved `vertex_map`. Return None unless it merges just the vertices that the mesh has merged.

    Both it and the mesh's own map start from the vertices of the mesh's file.
    """
    mesh_map = np.arange(mesh.num_nodes) if mesh.vertex_map is None else mesh.vertex_map
    if len(saved_map) != len(mesh_map):
        return None
    return _numbers_from_pairs(mesh_map, saved_map, mesh.num_nodes)


def _numbers_by_element_order(saved_mesh: Mesh, mesh: Mesh, bending: bool) -> np.ndarray | None:
    """Lay the mesh's elements, in the order that `--renumber` gives them, over those of a saved mesh.

    Corners that meet are the same vertex. Unlike positions, this tells apart the vertices on the two sides
    of a seam. A vertex in no saved element gets -1. Return None if the elements don't fit.
    """
    orders = local_element_orders(mesh, local_vertex_order(mesh, bending))
    saved_elements = element_rows(saved_mesh)
    corners = [np.empty(0, np.int32)]
    saved_corners = [np.empty(0, np.int32)]
    for kind, rows in element_rows(mesh).items():
        saved_rows = saved_elements[kind]
        if len(rows.entries) == len(saved_rows.entries):  # PLY holds neither cells nor midpoints.
            corners.append(rows.picked(orders[kind]).entries)
            saved_corners.append(saved_rows.entries)
    return _numbers_from_pairs(np.concatenate(corners), np.concatenate(saved_corners), mesh.num_nodes)


def _numbers_by_geometry(saved_mesh: Mesh, mesh: Mesh, of: str, bending: bool) -> np.ndarray | None:
    """Find the vertices in a saved mesh: by their elements if possible, and the rest by position.

    Return None if any is left over.
    """
    # A file of colored constraints has those in solve order, so only one of vertices can be laid over.
    numbers = _numbers_by_element_order(saved_mesh, mesh, bending) if of == "vertices" else None
    if numbers is None:
        numbers = np.full(mesh.num_nodes, -1)
    is_unmatched = numbers < 0
    unused_numbers = np.setdiff1d(np.arange(mesh.num_nodes), numbers)
    partners = pair_equal_rows(mesh.points[is_unmatched], saved_mesh.points[unused_numbers])
    if (partners < 0).any():
        return None
    numbers[is_unmatched] = unused_numbers[partners]
    return numbers


def _numbers_by_index_labels(saved_labels: np.ndarray, mesh: Mesh) -> np.ndarray | None:
    """Find each vertex's index in its file among a renumbered CSV's labels. Return None if one is missing."""
    numbers = pair_equal_rows(file_numbers(mesh)[:, None], saved_labels[:, None])
    return numbers if (numbers >= 0).all() else None


def _renumbering_attempts(saved: SavedColoring, mesh: Mesh, of: str) -> Iterator[np.ndarray | None]:
    """Yield the numbers that `--renumber` gave to this mesh, by each kind of evidence that the file has.

    Where the evidence doesn't fit the mesh, yield None.
    """
    if saved.vertex_map is not None:  # It is the whole answer, so nothing else is tried.
        yield _numbers_by_vertex_map(saved.vertex_map, mesh)
        return
    if of != "vertices":
        yield inverse(local_vertex_order(mesh, bending=False))
    elif saved.labels is not None and saved.labels.dtype.kind == "i":
        yield _numbers_by_index_labels(saved.labels, mesh)
    if saved.mesh is not None and mesh.points is not None and saved.mesh.num_nodes == mesh.num_nodes:
        yield _numbers_by_geometry(saved.mesh, mesh, of, saved.bending)


def _one_to_one_numberings(saved: SavedColoring, mesh: Mesh, of: str) -> Iterator[Numbering]:
    """Yield the numberings in which just these vertices were colored: the identity, then renumberings."""
    if of == "vertices" and len(saved.colors) != mesh.num_nodes:
        return
    identity = np.arange(mesh.num_nodes)
    yield Numbering(identity)

    # Only our own files are renumbered, and one that holds these very points is for this very mesh.
    has_same_points = saved.mesh is not None and np.array_equal(saved.mesh.points, mesh.points)
    if not saved.is_ours or has_same_points:
        return
    for numbers in _renumbering_attempts(saved, mesh, of):
        if numbers is None:
            continue
        # Faces and cells may have been reordered even if no vertex was.
        if of in ("faces", "cells") or (numbers != identity).any():
            yield Numbering(numbers, is_renumbered=True)


def _numberings_colored_unwelded(saved: SavedColoring, mesh: Mesh, of: str) -> Iterator[Numbering]:
    """Yield the numbering in which the mesh is welded, but was colored as its file has it, if that can be."""
    if mesh.vertex_map is None or saved.weld or saved.vertex_map is not None:
        return
    if of != "vertices" or len(saved.colors) == len(mesh.vertex_map):
        yield Numbering(file_numbers(mesh))


def _numberings_colored_welded(saved: SavedColoring, mesh: Mesh, of: str) -> Iterator[Numbering]:
    """Yield the numberings in which the mesh is not welded, but was when it was colored."""
    if not (saved.is_ours and can_weld(mesh)):
        return
    welded_mesh = weld_vertices(mesh)
    if welded_mesh.num_nodes == mesh.num_nodes:
        return
    for numbering in _one_to_one_numberings(saved, welded_mesh, of):
        # Each copy of a merged vertex gets that vertex's number.
        numbers = numbering.saved_vertices[welded_mesh.vertex_map]
        yield numbering._replace(saved_vertices=numbers, is_welded=True)


def possible_numberings(saved: SavedColoring, mesh: Mesh, of: str) -> Iterator[Numbering]:
    """Yield each numbering that the file allows, the plainest first. Labels leave only one.

    Each is worked out only when it is asked for, so a caller that stops early saves time.
    """
    numbers = _numbers_by_label(saved, mesh, of)
    if numbers is not None:
        yield Numbering(numbers, is_by_label=True)
        return
    yield from _one_to_one_numberings(saved, mesh, of)
    yield from _numberings_colored_unwelded(saved, mesh, of)
    yield from _numberings_colored_welded(saved, mesh, of)
