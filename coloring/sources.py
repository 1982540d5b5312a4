"""What users pass in, as items and the sets of them that must all differ in color."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays.arguments import whole_number
from ..arrays.rows import Rows, index_rows, node_indices, transposed
from ..meshes.mesh import Mesh, all_elements


@dataclass(frozen=True)
class Problem:
    """`num_items` to color, and `cliques`: rows of items that all conflict with each other.

    To color vertices, the cliques are the elements. To color constraints, they are the
    particles, each listing the constraints that move it; `memberships` then holds the reverse.
    """

    num_items: int
    cliques: Rows
    memberships: Rows | None = None


def _highest(rows: Rows) -> int:
    return int(rows.entries.max(initial=-1))


def vertex_problem(source: Any, num_nodes: int | None, bending: bool) -> Problem:
    if num_nodes is not None:
        num_nodes = whole_number(num_nodes, "num_nodes")
    if isinstance(source, Mesh):
        if num_nodes not in (None, source.num_nodes):
            raise ValueError(f"num_nodes is {num_nodes}, but the mesh has {source.num_nodes} nodes")
        return Problem(source.num_nodes, all_elements(source, bending))
    rows = index_rows(source, "elements", num_nodes)
    if bending:
        if rows.size and rows.width != 3:
            # Rows of four could be quads or tetrahedra, and their hinges differ.
            raise ValueError("bending needs triangles, or a Mesh with faces")
        return vertex_problem(Mesh(faces=rows, num_nodes=num_nodes), None, bending)
    return Problem(_highest(rows) + 1 if num_nodes is None else num_nodes, rows)


def constraint_problem(source: Any, static: Any, num_nodes: int | None) -> Problem:
    if isinstance(source, Mesh):
        raise TypeError("constraints are rows of particles: pass mesh.edges, .faces, .cells or .hinges")
    if num_nodes is not None:
        num_nodes = whole_number(num_nodes, "num_nodes")
    rows = index_rows(source, "rows", num_nodes)
    num_particles = _highest(rows) + 1
    if getattr(static, "dtype", None) == np.bool_ and len(static) < num_particles:
        raise ValueError(f"static is a mask of {len(static)} values, but rows use {num_particles} particles")
    moves = rows.entries >= 0
    if len(fixed := node_indices(static, "static", num_nodes)):
        moves &= ~np.isin(rows.entries, fixed)
    entries = np.where(moves, rows.entries, np.int32(-1))
    if num_particles > 8 * len(entries):  # Sparse ids: tables by particle would be mostly empty.
        ids, entries[moves] = np.unique(entries[moves], return_inverse=True)
        num_particles = len(ids)
    entries.flags.writeable = False
    rows = rows._replace(entries=entries)
    return Problem(rows.size, transposed(rows, num_particles), rows)


def problem_of(source: Any, constraints: bool, static: Any, num_nodes: int | None, bending: bool) -> Problem:
    if constraints and bending:
        raise ValueError("bending applies to vertex colorings; for constraints, add the hinges as rows")
    if static is not None and not constraints:
        raise ValueError("static applies to constraint colorings; pass constraints=True")
    return (
        constraint_problem(source, static, num_nodes)
        if constraints
        else vertex_problem(source, num_nodes, bending)
    )
