"""What users pass in, as items and the sets of them that must all differ in color."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays.arguments import whole_number
from ..arrays.rows import Rows, frozen, index_rows, node_indices, transposed
from ..arrays.sparse import is_sparse, sound, stored_entries
from ..meshes.foreign import from_other_library
from ..meshes.mesh import Mesh, all_elements
from ..runtime.devices import device_of, host_view, to_device, to_host
from ..runtime.foreign import is_a
from ..runtime.kinds import Device
from .bending import LargeFaces, bending_cliques, incidence


@dataclass(frozen=True)
class Problem:
    """`num_items` to color, and `cliques`: rows of items that all conflict with each other.

    To color vertices, the cliques are the elements. To color constraints, they are the
    particles, each listing the constraints that move it; `memberships` then holds the reverse,
    and each clique lists an item only once. For `algorithm="parallel"`, the rows may be on the GPU.

    With `large_faces`, some cliques hold items that don't conflict. A coloring of them is safe, but a
    check or a lower bound must not rely on them.
    """

    num_items: int
    cliques: Rows
    memberships: Rows | None = None
    labels: np.ndarray | None = None
    large_faces: LargeFaces | None = None

    @property
    def device(self) -> Device:
        return device_of(cliques=self.cliques.entries)

    def true_bound(self, bound_of_cliques: int) -> int:
        """Return a lower bound on the colors, given one that was proved for `cliques`."""
        if self.large_faces is None:
            return bound_of_cliques
        return min(bound_of_cliques, self.large_faces.lower_bound)


def _highest(rows: Rows) -> int:
    return int(rows.entries.max(initial=-1))


def _native(source: Any) -> Any:
    """Other libraries' meshes and graphs as a Mesh, in their own node order."""
    if is_a(source, "networkx", "Graph"):
        index = {node: i for i, node in enumerate(source)}
        ends = np.fromiter((index[end] for edge in source.edges() for end in edge), np.int32)
        return Mesh(lines=ends.reshape(-1, 2), num_nodes=len(index), labels=_label_array(list(index)))
    if is_sparse(source):
        if source.ndim != 2 or source.shape[0] != source.shape[1]:
            raise ValueError(f"a matrix must be square to be a graph, not of shape {source.shape}")
        entries = stored_entries(source)
        return Mesh(lines=np.column_stack([entries.row, entries.col]), num_nodes=source.shape[0])
    return from_other_library(source, with_points=False)


def _label_array(labels: list[Any]) -> np.ndarray:
    """A plain array if that keeps the labels as they are, and an object array if not."""
    if {type(label) for label in labels} in ({int}, {str}) and (plain := np.array(labels)).tolist() == labels:
        return plain
    return np.fromiter(labels, object, len(labels))


def vertex_problem(source: Any, num_nodes: int | None, bending: bool) -> Problem:
    if num_nodes is not None:
        num_nodes = whole_number(num_nodes, "num_nodes")
    source = _native(source)
    if isinstance(source, Mesh):
        if num_nodes not in (None, source.num_nodes):
            raise ValueError(f"num_nodes is {num_nodes}, but the mesh has {source.num_nodes} nodes")
        cliques, large_faces = bending_cliques(source) if bending else (all_elements(source), None)
        return Problem(source.num_nodes, cliques, labels=source.labels, large_faces=large_faces)
    rows = index_rows(source, "elements", num_nodes)
    if bending:
        if rows.size and rows.width != 3:
            # Rows of four could be quads or tetrahedra, and their hinges differ.
            raise ValueError("bending needs triangles, or a Mesh with faces")
        return vertex_problem(Mesh(faces=rows, num_nodes=num_nodes), None, bending)
    return Problem(_highest(rows) + 1 if num_nodes is None else num_nodes, rows)


def within(distance: int, problem: Problem) -> Problem:
    """The problem in which vertices conflict up to `distance` elements apart.

    At 2, each vertex with its neighbors is a clique. That lists the graph, and not its square.
    """
    if whole_number(distance, "distance", 1, 2) == 1:
        return problem
    import scipy.sparse

    count, large = problem.num_items, problem.large_faces
    cliques = problem.cliques if large is None else large.true_cliques
    entries, starts = to_host(cliques.entries), to_host(cliques.starts)
    elements = cliques._replace(entries=entries, starts=starts).keeping(entries >= 0)
    starts = np.concatenate([[0], np.cumsum(elements.lengths())])
    holds = scipy.sparse.csr_array(
        (np.ones(starts[-1], bool), elements.entries, starts), (elements.size, count)
    )
    near = (holds.T @ holds + scipy.sparse.eye_array(count, dtype=bool)).tocsr()
    if large is not None:
        across = incidence(large.corners, count).T @ incidence(large.rings, count)
        near = (near + across + across.T).tocsr()
    near.sort_indices()
    rows = Rows.ragged(near.indices, near.indptr)
    if problem.device == "cuda":
        rows = rows._replace(entries=to_device(rows.entries), starts=to_device(rows.starts))
    return Problem(count, rows, rows, problem.labels)


def static_indices(static: Any, num_particles: int, num_nodes: int | None) -> np.ndarray:
    if static is not None and not isinstance(static, set | frozenset):
        static = host_view(static, "static")
    if np.ndim(static) == 1 and static.dtype == bool and len(static) < num_particles:
        raise ValueError(f"static is a mask of {len(static)} values, but rows use {num_particles} particles")
    return node_indices(static, "static", num_nodes)


def particle_rows(source: Any, num_nodes: int | None) -> tuple[Rows, int | None]:
    """Each constraint's particles, and the particle count if it is known."""
    if isinstance(from_other_library(source, with_points=False), Mesh):
        raise TypeError("constraints are rows of particles: pass mesh.edges, .faces, .cells or .hinges")
    if num_nodes is not None:
        num_nodes = whole_number(num_nodes, "num_nodes")
    if is_sparse(source):
        matrix = sound(source) if source.format == "csr" else stored_entries(source).tocsr()
        if num_nodes not in (None, matrix.shape[1]):
            raise ValueError(f"num_nodes is {num_nodes}, but the matrix has {matrix.shape[1]} columns")
        source, num_nodes = Rows.ragged(matrix.indices[: matrix.nnz], matrix.indptr), matrix.shape[1]
    return index_rows(source, "rows", num_nodes), num_nodes


def moved_rows(source: Any, static: Any, num_nodes: int | None) -> tuple[Rows, int]:
    """The particles that each constraint moves, in some numbering, and their count."""
    rows, num_nodes = particle_rows(source, num_nodes)
    entries, num_particles = rows.entries, _highest(rows) + 1
    if len(fixed := static_indices(static, num_particles, num_nodes)):
        entries = np.where(np.isin(entries, fixed), np.int32(-1), entries)
    if num_particles > 8 * len(entries):  # Sparse ids: tables by particle would be mostly empty.
        moves, entries = entries >= 0, entries.copy()
        ids, entries[moves] = np.unique(entries[moves], return_inverse=True)
        num_particles = len(ids)
    return rows._replace(entries=frozen(entries)), num_particles


def problem_of_rows(rows: Rows, num_particles: int) -> Problem:
    return Problem(rows.size, transposed(rows, num_particles), rows)


def constraint_problem(source: Any, static: Any, num_nodes: int | None) -> Problem:
    return problem_of_rows(*moved_rows(source, static, num_nodes))


def problem_of(
    source: Any, constraints: bool, static: Any, num_nodes: int | None, bending: bool, distance: int = 1
) -> Problem:
    if constraints and whole_number(distance, "distance", 1, 2) == 2:
        raise ValueError("distance=2 applies to vertex colorings")
    if constraints and bending:
        raise ValueError("bending applies to vertex colorings; for constraints, add the hinges as rows")
    if static is not None and not constraints:
        raise ValueError("static applies to constraint colorings; pass constraints=True")
    return (
        constraint_problem(source, static, num_nodes)
        if constraints
        else within(distance, vertex_problem(source, num_nodes, bending))
    )
