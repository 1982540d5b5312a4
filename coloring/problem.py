"""Turn what users pass in into items, and the sets of them that must all differ in color."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays.arguments import whole_number
from ..arrays.rows import Rows, frozen, index_rows, node_indices, transposed
from ..arrays.sparse import is_sparse, sound, stored_entries
from ..meshes.foreign import from_other_library
from ..meshes.mesh import Mesh, all_elements
from ..runtime.devices import device_of, host_view, to_device, to_host
from ..runtime.foreign import is_a, on_gpu
from ..runtime.kinds import Device
from .bending import LargeFaces, bending_cliques, incidence_matrix

# With more particles than this for each entry of the rows, tables by particle would be mostly empty, so the
# particles are renumbered.
MAX_PARTICLES_PER_ENTRY = 8


@dataclass(frozen=True)
class Problem:
    """The items to color, and the conflicts among them.

    For `algorithm="parallel"`, the rows may be on the GPU.

    Attributes:
        num_items: The number of vertices, constraints or clusters.
        cliques: Rows of items that all conflict with each other. To color vertices, they are the elements.
            To color constraints, they are the particles, each listing the constraints that move it.
        memberships: The cliques of each item, or None. Constraints always have them. If they are given,
            each clique lists an item only once.
        labels: Each item's name in its source, or None.
        large_faces: If it is not None, some cliques hold items that don't conflict. A coloring of them is
            safe, but a check or a lower bound must not rely on them.
        is_static: The mask of the vertices that have been taken out of the cliques, or None.
    """

    num_items: int
    cliques: Rows
    memberships: Rows | None = None
    labels: np.ndarray | None = None
    large_faces: LargeFaces | None = None
    is_static: np.ndarray | None = None

    @property
    def device(self) -> Device:
        return device_of(cliques=self.cliques.entries)

    def true_bound(self, bound_of_cliques: int) -> int:
        """Return a lower bound on the colors, given one that was proved for `cliques`."""
        if self.large_faces is None:
            return bound_of_cliques
        return min(bound_of_cliques, self.large_faces.lower_bound)


def num_nodes_used(rows: Rows) -> int:
    """Return the highest index in the rows, plus one."""
    return int(rows.entries.max(initial=-1)) + 1


def _as_mesh_if_foreign(source: Any) -> Any:
    """Return another library's mesh, graph or matrix as a Mesh in its own node order, and all else as is."""
    if is_a(source, "networkx", "Graph"):
        index_of = {node: i for i, node in enumerate(source)}
        ends = np.fromiter((index_of[end] for edge in source.edges() for end in edge), np.int32)
        return Mesh(lines=ends.reshape(-1, 2), num_nodes=len(index_of), labels=_label_array(list(index_of)))
    if is_sparse(source):
        if source.ndim != 2 or source.shape[0] != source.shape[1]:
            raise ValueError(f"a matrix must be square to be a graph, not of shape {source.shape}")
        entries = stored_entries(source)
        return Mesh(lines=np.column_stack([entries.row, entries.col]), num_nodes=source.shape[0])
    return from_other_library(source, with_points=False)


def _label_array(labels: list[Any]) -> np.ndarray:
    """Return the labels as a plain array if that keeps them as they are, and as an object array if not."""
    if {type(label) for label in labels} in ({int}, {str}):
        plain = np.array(labels)
        if plain.tolist() == labels:
            return plain
    return np.fromiter(labels, object, len(labels))


def vertex_problem(source: Any, num_nodes: int | None, bending: bool) -> Problem:
    """Check any source that `color` takes on the host, and return the problem of coloring its vertices."""
    if num_nodes is not None:
        num_nodes = whole_number(num_nodes, "num_nodes")
    source = _as_mesh_if_foreign(source)
    if isinstance(source, Mesh):
        if num_nodes not in (None, source.num_nodes):
            raise ValueError(f"num_nodes is {num_nodes}, but the mesh has {source.num_nodes} nodes")
        if not bending:
            return Problem(source.num_nodes, all_elements(source), labels=source.labels)
        cliques, large_faces = bending_cliques(source)
        return Problem(source.num_nodes, cliques, labels=source.labels, large_faces=large_faces)
    rows = index_rows(source, "elements", num_nodes)
    if bending:
        if rows.size and rows.width != 3:
            # Rows of four could be quads or tetrahedra, and their hinges differ.
            raise ValueError("bending needs triangles, or a Mesh with faces")
        return vertex_problem(Mesh(faces=rows, num_nodes=num_nodes), None, bending)
    return Problem(num_nodes_used(rows) if num_nodes is None else num_nodes, rows)


def _closed_neighborhoods(problem: Problem) -> Rows:
    """Return a row for each item, on the host: the item and all that truly conflict with it, ascending."""
    import scipy.sparse

    num_items = problem.num_items
    large_faces = problem.large_faces
    cliques = problem.cliques if large_faces is None else large_faces.true_cliques
    cliques = cliques._replace(entries=to_host(cliques.entries), starts=to_host(cliques.starts))
    cliques = cliques.keeping(cliques.entries >= 0)
    starts = np.concatenate([[0], np.cumsum(cliques.lengths())])
    marks = np.ones(starts[-1], bool)
    incidence = scipy.sparse.csr_array((marks, cliques.entries, starts), (cliques.size, num_items))
    adjacency = (incidence.T @ incidence + scipy.sparse.eye_array(num_items, dtype=bool)).tocsr()
    if large_faces is not None:
        corners = incidence_matrix(large_faces.corners, num_items)
        corner_to_ring = corners.T @ incidence_matrix(large_faces.rings, num_items)
        adjacency = (adjacency + corner_to_ring + corner_to_ring.T).tocsr()
    adjacency.sort_indices()
    return Rows.ragged(adjacency.indices, adjacency.indptr)


def within(distance: int, problem: Problem) -> Problem:
    """Return the problem in which vertices conflict up to `distance` elements apart.

    At 2, each vertex with its neighbors is a clique. That lists the graph, and not its square.
    """
    if whole_number(distance, "distance", 1, 2) == 1:
        return problem
    rows = _closed_neighborhoods(problem)
    if problem.device == "cuda":
        rows = rows._replace(entries=to_device(rows.entries), starts=to_device(rows.starts))
    # Being neighbors is symmetric, so the rows are their own transpose.
    return Problem(problem.num_items, cliques=rows, memberships=rows, labels=problem.labels)


def static_indices(static: Any, num_particles: int, num_nodes: int | None) -> np.ndarray:
    """Check a user's indices or mask of static particles, for rows that use `num_particles`."""
    if static is not None and not isinstance(static, set | frozenset):
        static = host_view(static, "static")
    if np.ndim(static) == 1 and static.dtype == bool and len(static) < num_particles:
        raise ValueError(f"static is a mask of {len(static)} values, but rows use {num_particles} particles")
    return node_indices(static, "static", num_nodes)


def without_static(problem: Problem, static: Any) -> Problem:
    """Return a problem of vertices in which those of a user's `static` conflict with nothing."""
    if static is None:
        return problem
    is_static = np.zeros(problem.num_items, bool)
    is_static[static_indices(to_host(static) if on_gpu(static) else static, 0, problem.num_items)] = True

    def moving_only(rows: Rows) -> Rows:
        rows = rows._replace(entries=to_host(rows.entries), starts=to_host(rows.starts))
        return rows.keeping((rows.entries >= 0) & ~is_static[rows.entries])

    cliques = moving_only(problem.cliques)
    if problem.device == "cuda":
        cliques = cliques._replace(entries=to_device(cliques.entries), starts=to_device(cliques.starts))
    large_faces = problem.large_faces
    if large_faces is not None:
        parts = map(moving_only, (large_faces.corners, large_faces.rings, large_faces.true_cliques))
        corners, rings, true_cliques = parts
        large_faces = LargeFaces(corners, rings, true_cliques, max(int(corners.lengths().max()), 1))
    return Problem(problem.num_items, cliques, None, problem.labels, large_faces, frozen(is_static))


def particle_rows(source: Any, num_nodes: int | None) -> tuple[Rows, int | None]:
    """Check a user's constraints. Return the particles of each, and the particle count if it is known."""
    if isinstance(from_other_library(source, with_points=False), Mesh):
        raise TypeError("constraints are rows of particles: pass mesh.edges, .faces, .cells or .hinges")
    if num_nodes is not None:
        num_nodes = whole_number(num_nodes, "num_nodes")
    if is_sparse(source):
        matrix = sound(source) if source.format == "csr" else stored_entries(source).tocsr()
        if num_nodes not in (None, matrix.shape[1]):
            raise ValueError(f"num_nodes is {num_nodes}, but the matrix has {matrix.shape[1]} columns")
        source = Rows.ragged(matrix.indices[: matrix.nnz], matrix.indptr)
        num_nodes = matrix.shape[1]
    return index_rows(source, "rows", num_nodes), num_nodes


def moved_rows(source: Any, static: Any, num_nodes: int | None) -> tuple[Rows, int]:
    """Return the particles that each constraint moves, and their count.

    Static particles become padding. The others may be renumbered.
    """
    rows, num_nodes = particle_rows(source, num_nodes)
    entries = rows.entries
    num_particles = num_nodes_used(rows)
    static_particles = static_indices(static, num_particles, num_nodes)
    if len(static_particles):
        entries = np.where(np.isin(entries, static_particles), np.int32(-1), entries)
    if num_particles > MAX_PARTICLES_PER_ENTRY * len(entries):
        is_moved = entries >= 0
        particles, new_numbers = np.unique(entries[is_moved], return_inverse=True)
        entries = entries.copy()
        entries[is_moved] = new_numbers
        num_particles = len(particles)
    return rows._replace(entries=frozen(entries)), num_particles


def problem_of_rows(rows: Rows, num_particles: int) -> Problem:
    """Return the problem of coloring checked rows, so that no two with a particle in common share a color."""
    return Problem(rows.size, cliques=transposed(rows, num_particles), memberships=rows)


def constraint_problem(source: Any, static: Any, num_nodes: int | None) -> Problem:
    """Check any rows that `color_constraints` takes on the host, and return the problem of coloring them."""
    rows, num_particles = moved_rows(source, static, num_nodes)
    return problem_of_rows(rows, num_particles)


def problem_of(
    source: Any, constraints: bool, static: Any, num_nodes: int | None, bending: bool, distance: int = 1
) -> Problem:
    """Return the problem of vertices or of constraints that the arguments of `check` describe."""
    if not constraints:
        return without_static(within(distance, vertex_problem(source, num_nodes, bending)), static)
    if whole_number(distance, "distance", 1, 2) == 2:
        raise ValueError("distance=2 applies to vertex colorings")
    if bending:
        raise ValueError("bending applies to vertex colorings; for constraints, add the hinges as rows")
    return constraint_problem(source, static, num_nodes)
