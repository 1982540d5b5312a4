"""A whole mesh and its coloring in solve order, for `color --renumber`."""

from typing import Any

import numpy as np

from ..coloring import Coloring
from ..coloring.numbering import in_solve_order, inverse, local_order, nearby_rows, renamed
from ..coloring.problem import vertex_problem
from ..meshes import Mesh
from ..meshes.mesh import assembled, corner_counts, element_rows


def _sorted_pairs(rows: np.ndarray) -> np.ndarray:
    """An order of edges or hinges that doesn't depend on how each is turned."""
    return np.lexsort(np.sort(rows.reshape(len(rows), rows.shape[1] // 2, 2)).reshape(rows.shape).T)


def _permuted(coloring: Coloring, items: np.ndarray) -> Coloring:
    clusters = None if coloring._clusters is None else coloring._clusters[items]
    new = Coloring._with_overflow(coloring._colors[items], clusters=clusters)
    facts = {
        name: getattr(coloring, name)
        for name in ("lower_bound", "loads_before", "target", "_max_group_size", "_bending", "_effort")
    }
    return new._note(**facts, _fixed=None if coloring._fixed is None else inverse(items)[coloring._fixed])


def renumbered(mesh: Mesh, coloring: Coloring, of: str, bending: bool) -> tuple[Mesh, Coloring, np.ndarray]:
    """And the new index of each of the file's vertices. Edges and hinges are derived, so they stay sorted."""
    near = local_order(vertex_problem(mesh, None, bending).cliques, mesh.num_nodes)
    nodes = in_solve_order(near, coloring) if of == "vertices" else near
    ranks, rows, orders = inverse(nodes), dict[str, Any](), {"vertices": nodes}
    for kind, part in element_rows(mesh).items():
        nearby = nearby_rows(renamed(part, inverse(near)), mesh.num_nodes)
        orders[kind] = in_solve_order(nearby, coloring) if kind == of else nearby
        rows[kind] = renamed(part.picked(orders[kind]), ranks)
    points, labels = (None if values is None else values[nodes] for values in (mesh.points, mesh.labels))
    corners = {kind: each[orders[kind]] for kind, each in corner_counts(mesh).items() if each is not None}
    uvs = None if mesh.uvs is None else mesh.uvs[orders["faces"]]
    new = assembled(points, rows, corners, labels=labels, num_nodes=mesh.num_nodes, uvs=uvs)
    if of not in orders:
        orders[of] = _sorted_pairs(ranks[getattr(mesh, of)])[inverse(_sorted_pairs(getattr(new, of)))]
    return new, _permuted(coloring, orders[of]), ranks if mesh.vertex_map is None else ranks[mesh.vertex_map]
