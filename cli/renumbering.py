"""A whole mesh and its coloring in solve order, for `color --renumber`."""

import copy
from typing import NamedTuple

import numpy as np

from ..coloring import Coloring
from ..coloring.numbering import in_solve_order, inverse, local_order, nearby_rows, renamed
from ..coloring.problem import vertex_problem
from ..meshes import Mesh
from ..meshes.mesh import assembled, corner_counts, element_rows, item_rows
from .pairing import paired_rows

# A mesh file doesn't list these. They are found from its elements, and always come sorted.
DERIVED_KINDS = ("edges", "hinges")


class Renumbered(NamedTuple):
    """A new mesh, the coloring of its items, and the new index of each of the old mesh's vertices."""

    mesh: Mesh
    coloring: Coloring
    ranks: np.ndarray


def nearby_vertices(mesh: Mesh, bending: bool) -> np.ndarray:
    """Return the order that the vertices get, or that they get within each color if they are colored."""
    return local_order(vertex_problem(mesh, None, bending).cliques, mesh.num_nodes)


def nearby_elements(mesh: Mesh, vertices: np.ndarray) -> dict[str, np.ndarray]:
    """Return the order in which faces, cells and lines follow those vertices."""
    ranks = inverse(vertices)
    return {
        kind: nearby_rows(renamed(rows, ranks), mesh.num_nodes) for kind, rows in element_rows(mesh).items()
    }


def _permuted(coloring: Coloring, items: np.ndarray) -> Coloring:
    clusters = None if coloring._clusters is None else coloring._clusters[items]
    new = Coloring._with_overflow(coloring._colors[items], clusters=clusters)
    facts = {
        name: getattr(coloring, name)
        for name in ("lower_bound", "loads_before", "target", "_max_group_size", "_bending", "_effort")
    }
    return new._note(**facts, _fixed=None if coloring._fixed is None else inverse(items)[coloring._fixed])


def _reordered(mesh: Mesh, orders: dict[str, np.ndarray]) -> Mesh:
    """Return the mesh with its vertices and each kind of element in the given order."""
    vertices = orders["vertices"]
    ranks = inverse(vertices)
    rows = {kind: renamed(part.picked(orders[kind]), ranks) for kind, part in element_rows(mesh).items()}
    corners = {kind: each[orders[kind]] for kind, each in corner_counts(mesh).items() if each is not None}
    points = None if mesh.points is None else mesh.points[vertices]
    labels = None if mesh.labels is None else mesh.labels[vertices]
    uvs = None if mesh.uvs is None else mesh.uvs[orders["faces"]]
    return assembled(points, rows, corners, labels=labels, num_nodes=mesh.num_nodes, uvs=uvs)


def renumbered(mesh: Mesh, coloring: Coloring, of: str, bending: bool) -> Renumbered:
    """Put colored vertices, faces or cells in solve order. Edges and hinges stay sorted, as plots need."""
    vertices = nearby_vertices(mesh, bending)
    orders = {"vertices": vertices, **nearby_elements(mesh, vertices)}
    if of not in DERIVED_KINDS:
        orders[of] = in_solve_order(orders[of], coloring)
    new = _reordered(mesh, orders)
    ranks = inverse(orders["vertices"])
    if of in DERIVED_KINDS:
        orders[of] = paired_rows(getattr(new, of), ranks[getattr(mesh, of)], of)
    return Renumbered(new, _permuted(coloring, orders[of]), ranks)


def with_rows_in_solve_order(mesh: Mesh, coloring: Coloring, of: str) -> tuple[Mesh, Coloring]:
    """Return a copy of the mesh whose edges or hinges come color by color, and their coloring."""
    rows = item_rows(mesh, of)
    order = in_solve_order(nearby_rows(rows, mesh.num_nodes), coloring)
    ordered = copy.copy(mesh)
    setattr(ordered, of, rows.picked(order))
    return ordered, _permuted(coloring, order)
