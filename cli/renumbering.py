"""Putting a whole mesh and its coloring in solve order, for `color --renumber`.

An order lists old indices, in the sequence that the items get. Its inverse has each item's new index.
"""

import copy
from typing import NamedTuple

import numpy as np

from ..coloring import Coloring
from ..coloring.numbering import (
    in_solve_order,
    inverse,
    local_order,
    nearby_rows,
    renamed,
    reordered_coloring,
)
from ..coloring.problem import vertex_problem
from ..meshes import Mesh
from ..meshes.mesh import assemble_mesh, corner_counts, element_rows, item_rows
from .pairing import pair_elements

# A mesh file doesn't list these. They are found from its elements, and always come sorted.
DERIVED_KINDS = ("edges", "hinges")


class Renumbered(NamedTuple):
    """A new mesh, the coloring of its items, and the new index of each of the old mesh's vertices."""

    mesh: Mesh
    coloring: Coloring
    new_indices: np.ndarray


def local_vertex_order(mesh: Mesh, bending: bool) -> np.ndarray:
    """Return the vertices breadth first. They get that order, within each color if they are colored."""
    return local_order(vertex_problem(mesh, None, bending).cliques, mesh.num_nodes)


def local_element_orders(mesh: Mesh, vertex_order: np.ndarray) -> dict[str, np.ndarray]:
    """Return orders for the faces, cells and lines, each by its earliest vertex in `vertex_order`."""
    new_indices = inverse(vertex_order)
    return {
        kind: nearby_rows(renamed(rows, new_indices), mesh.num_nodes)
        for kind, rows in element_rows(mesh).items()
    }


def reorder_mesh(mesh: Mesh, orders: dict[str, np.ndarray]) -> Mesh:
    """Return the mesh with its vertices, and each kind of element, in the order given for them."""
    vertex_order = orders["vertices"]
    new_indices = inverse(vertex_order)
    elements = {
        kind: renamed(rows.picked(orders[kind]), new_indices) for kind, rows in element_rows(mesh).items()
    }
    corners = {
        kind: counts[orders[kind]] for kind, counts in corner_counts(mesh).items() if counts is not None
    }
    points = None if mesh.points is None else mesh.points[vertex_order]
    labels = None if mesh.labels is None else mesh.labels[vertex_order]
    uvs = None if mesh.uvs is None else mesh.uvs[orders["faces"]]
    return assemble_mesh(points, elements, corners, labels=labels, num_nodes=mesh.num_nodes, uvs=uvs)


def renumber_mesh(mesh: Mesh, coloring: Coloring, of: str, bending: bool) -> Renumbered:
    """Put colored vertices, faces or cells in solve order, and all else in an order that keeps it local.

    Edges and hinges stay sorted, as plots need, even if it is they that are colored.
    """
    vertex_order = local_vertex_order(mesh, bending)
    orders = {"vertices": vertex_order, **local_element_orders(mesh, vertex_order)}
    if of not in DERIVED_KINDS:
        orders[of] = in_solve_order(orders[of], coloring)
    new_mesh = reorder_mesh(mesh, orders)
    new_indices = inverse(orders["vertices"])
    if of in DERIVED_KINDS:  # The new mesh finds its own, so each is traced to the old one by its vertices.
        orders[of] = pair_elements(getattr(new_mesh, of), new_indices[getattr(mesh, of)], of)
    return Renumbered(new_mesh, reordered_coloring(coloring, orders[of]), new_indices)


def with_rows_in_solve_order(mesh: Mesh, coloring: Coloring, of: str) -> tuple[Mesh, Coloring]:
    """Return a copy of the mesh whose edges or hinges come color by color, and their coloring."""
    rows = item_rows(mesh, of)
    order = in_solve_order(nearby_rows(rows, mesh.num_nodes), coloring)
    new_mesh = copy.copy(mesh)
    setattr(new_mesh, of, rows.picked(order))
    return new_mesh, reordered_coloring(coloring, order)
