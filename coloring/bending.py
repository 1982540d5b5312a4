"""Which vertices a bending energy couples, however a solver cuts polygons into triangles.

A hinge is two triangles on one edge. If two faces share two corners, some cut makes an edge of those, and
any other corner of each face can then be the tip of its triangle. So each corner of a face conflicts with
the face's *ring*: the other corners of the faces that share two with it.
"""

from typing import Any, NamedTuple

import numpy as np

from ..arrays.rows import Rows, spans, stacked, starts_of
from ..meshes.mesh import Mesh, all_elements, assigned_hinges, polygons
from ..meshes.topology import MAX_HINGES, unique_edges

# Listing the pairs of a face and its ring is quadratic. It may cost this much for each corner of the mesh,
# plus an allowance that covers both caps of a cylinder with a thousand sides.
_PAIRS_PER_CORNER = 16
_PAIR_ALLOWANCE = 2_000_000
# Beyond that, a ring is cut into this many arcs, and each is colored as one clique with the face.
_MAX_ARCS = 16

_LOW_HALF = 0xFFFFFFFF  # The bits of a key from `_pair_keys` that hold its second number.


class LargeFaces(NamedTuple):
    """Faces whose conflicts are too many to list, and are colored as cliques that overstate them.

    Attributes:
        corners, rings: A row for each such face. Every corner conflicts with every vertex of the ring.
        true_cliques: All other conflicts of the mesh.
        lower_bound: A bound that doesn't rest on the overstated cliques.
    """

    corners: Rows
    rings: Rows
    true_cliques: Rows
    lower_bound: int

    def clashes(self, colors: np.ndarray) -> np.ndarray:
        """Pair each vertex of a ring with a corner of its face that has the same color, if one does."""
        corner_keys = _pair_keys(self.corners.row_of_entry(), colors[self.corners.entries])
        ring_keys = _pair_keys(self.rings.row_of_entry(), colors[self.rings.entries])
        order = np.argsort(corner_keys)
        places = order[_search_clamped(corner_keys[order], ring_keys)]
        pairs = np.column_stack([self.corners.entries[places], self.rings.entries])
        return pairs[corner_keys[places] == ring_keys]


def _pair_keys(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Pack pairs of 32-bit numbers into int64 keys, which sort by the first number and then by the second."""
    return (first.astype(np.int64) << 32) | second


def _search_clamped(ascending: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Return the place of each wanted value, or some other valid place if it is absent."""
    return np.minimum(np.searchsorted(ascending, wanted), len(ascending) - 1)


def incidence_matrix(rows: Rows, num_nodes: int) -> Any:
    """Return a sparse matrix that is True where a row holds a node. The rows must have no padding."""
    import scipy.sparse

    marks = np.ones(len(rows.entries), bool)
    return scipy.sparse.csr_array((marks, (rows.row_of_entry(), rows.entries)), (rows.size, num_nodes))


def _sorted_rows(matrix: Any) -> Rows:
    """Return the columns of each row of a CSR matrix, ascending."""
    matrix.sort_indices()
    return Rows.ragged(matrix.indices, matrix.indptr)


def _neighboring_faces(faces: Rows, num_nodes: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each two faces that share at least two corners. Each face's corners must be ascending."""
    import scipy.sparse

    # Pairing all faces around the tip of a cone would be quadratic. So each face leaves out its busiest
    # corner. Two faces that share two corners still meet, at the less busy of those.
    face_of_corner = faces.row_of_entry()
    valences = np.bincount(faces.entries, minlength=num_nodes)
    valence_keys = _pair_keys(valences[faces.entries], faces.entries)
    busiest_corner = np.maximum.reduceat(valence_keys, starts_of(faces.lengths())) & _LOW_HALF
    is_kept = faces.entries != busiest_corner[face_of_corner]
    kept_corners = incidence_matrix(faces.keeping(is_kept), num_nodes).astype(np.int32)
    faces_at_node = np.bincount(kept_corners.indices)
    num_pairs = int(faces_at_node @ (faces_at_node - 1)) // 2
    if num_pairs > MAX_HINGES:
        raise ValueError(
            f"so many faces share corners that bending would compare {num_pairs:,} pairs of them"
        )
    shared = scipy.sparse.triu(kept_corners @ kept_corners.T, 1)

    # Faces that share only one kept corner are neighbors too, if either has the other's busiest corner.
    corner_keys = _pair_keys(face_of_corner, faces.entries)
    are_neighbors = shared.data > 1
    for face, other_face in ((shared.row, shared.col), (shared.col, shared.row)):
        wanted = _pair_keys(face, busiest_corner[other_face])
        are_neighbors |= corner_keys[_search_clamped(corner_keys, wanted)] == wanted
    return shared.row[are_neighbors], shared.col[are_neighbors]


def _find_rings(face_matrix: Any, sizes: np.ndarray, first: np.ndarray, second: np.ndarray) -> Rows:
    """Return the ring of each face, given the faces' incidence matrix and the pairs that are neighbors."""
    import scipy.sparse

    # Conflicts go both ways, so only the larger of two neighbors takes the other into its ring.
    first_is_larger = sizes[first] >= sizes[second]
    larger = np.where(first_is_larger, first, second)
    smaller = np.where(first_is_larger, second, first)
    # Two quads take each other, so that every vertex of a regular mesh is in as many cliques. The parallel
    # colorer orders vertices by that number, and would otherwise break the mesh's pattern.
    are_quads = (sizes[first] == 4) & (sizes[second] == 4)
    takers = np.append(larger, smaller[are_quads])
    taken = np.append(smaller, larger[are_quads])
    takes = scipy.sparse.csr_array((np.ones(len(takers), bool), (takers, taken)), (len(sizes), len(sizes)))
    # On booleans, `>` is the difference of sets: the neighbors' corners, less the face's own.
    return _sorted_rows((takes @ face_matrix) > face_matrix)


def _affordable_faces(faces: Rows, rings: Rows) -> np.ndarray:
    """Return a mask of the faces whose pairs with their rings fit in the budget, taken cheapest first."""
    costs = faces.lengths() * rings.lengths()
    cheapest_first = np.argsort(costs, kind="stable")
    budget = _PAIRS_PER_CORNER * len(faces.entries) + _PAIR_ALLOWANCE
    is_affordable = np.empty(faces.size, bool)
    is_affordable[cheapest_first] = np.cumsum(costs[cheapest_first]) <= budget
    return is_affordable


def _list_ring_pairs(corners: Rows, rings: Rows, num_nodes: int) -> Rows:
    """Return each corner of each face with each vertex of its ring."""
    partners = rings.picked(corners.row_of_entry())
    pairs = np.column_stack([np.repeat(corners.entries, partners.lengths()), partners.entries])
    return Rows.uniform(unique_edges(pairs, num_nodes))


def _arc_cliques(face_matrix: Any, rings: Rows, num_nodes: int) -> Rows:
    """Return each face, given as a row of an incidence matrix, joined with each arc of its ring."""
    ring_lengths = rings.lengths()
    arc_counts = np.minimum(ring_lengths, _MAX_ARCS)
    face_of_arc = np.repeat(np.arange(rings.size), arc_counts)
    # The lengths (n + k) // m, for k from 0 to m - 1, are nearly equal and add up to n.
    arc_in_ring = spans(0, arc_counts)
    arc_lengths = (ring_lengths[face_of_arc] + arc_in_ring) // arc_counts[face_of_arc]
    arcs = Rows.from_lengths(rings.entries, arc_lengths)
    return _sorted_rows(face_matrix[face_of_arc] + incidence_matrix(arcs, num_nodes))


def _polygon_cliques(mesh: Mesh) -> tuple[Rows, LargeFaces | None]:
    """Return cliques that cover the hinges of every cut of a mesh's polygons, and any large faces."""
    num_nodes = mesh.num_nodes
    face_matrix = incidence_matrix(polygons(mesh), num_nodes)
    faces = _sorted_rows(face_matrix)
    sizes = faces.lengths()
    first, second = _neighboring_faces(faces, num_nodes)
    rings = _find_rings(face_matrix, sizes, first, second)

    is_listed = _affordable_faces(faces, rings)
    pairs = _list_ring_pairs(faces.picked(is_listed), rings.picked(is_listed), num_nodes)
    true_cliques = stacked([all_elements(mesh), pairs])
    if is_listed.all():
        return true_cliques, None

    # Any two neighbors are a true clique together, so the largest pair bounds the colors.
    largest_pair = np.argmax(sizes[first] + sizes[second])
    pair_corners = faces.picked(np.array([first[largest_pair], second[largest_pair]])).entries
    large_faces = LargeFaces(
        corners=faces.picked(~is_listed),
        rings=rings.picked(~is_listed),
        true_cliques=true_cliques,
        lower_bound=len(np.unique(pair_corners)),
    )
    arcs = _arc_cliques(face_matrix[~is_listed], large_faces.rings, num_nodes)
    return stacked([true_cliques, arcs]), large_faces


def is_cut_by_solver(mesh: Mesh) -> bool:
    """Return whether the mesh's hinges depend on how its faces are cut into triangles."""
    faces = polygons(mesh)
    return assigned_hinges(mesh) is None and faces.size > 0 and faces.lengths().max() > 3


def bending_cliques(mesh: Mesh) -> tuple[Rows, LargeFaces | None]:
    """Return sets of vertices that must all differ in color, and the faces for which those overstate."""
    if is_cut_by_solver(mesh):
        return _polygon_cliques(mesh)
    hinges = assigned_hinges(mesh)
    if hinges is not None:
        return stacked([all_elements(mesh), hinges]), None
    # Only the two tips of a hinge are a new conflict. Its other five pairs already share a triangle.
    tips = mesh.hinges[:, 2:]
    return stacked([all_elements(mesh), Rows.uniform(tips)]), None
