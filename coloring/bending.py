"""Which vertices a bending energy couples, however a solver cuts polygons into triangles.

A hinge is two triangles on one edge. If two faces share two corners, some cut makes an edge of those, and
any other corner of each face can then be the tip of its triangle. So each corner of a face conflicts with
the face's *ring*: the other corners of the faces that share two with it.
"""

from typing import Any, NamedTuple

import numpy as np

from ..arrays.rows import Rows, spans, stacked, starts_of
from ..meshes.mesh import Mesh, all_elements, polygons
from ..meshes.topology import MAX_HINGES, unique_edges

# Listing the pairs of a face and its ring is quadratic. It may cost this much for each corner of the mesh,
# plus an allowance that covers both caps of a cylinder with a thousand sides.
_PAIRS_A_CORNER = 16
_PAIR_ALLOWANCE = 2_000_000
# Beyond that, a ring is cut into this many arcs, and each is colored as one clique with the face.
_ARCS = 16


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
        corner_keys = _keys(self.corners.row_of_entry(), colors[self.corners.entries])
        ring_keys = _keys(self.rings.row_of_entry(), colors[self.rings.entries])
        order = np.argsort(corner_keys)
        places = order[_nearest(corner_keys[order], ring_keys)]
        pairs = np.column_stack([self.corners.entries[places], self.rings.entries])
        return pairs[corner_keys[places] == ring_keys]


def _keys(high: np.ndarray, low: np.ndarray) -> np.ndarray:
    return high.astype(np.int64) << 32 | low


def _nearest(ascending: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Return the place of each wanted value, or some other valid place if it is absent."""
    return np.minimum(np.searchsorted(ascending, wanted), len(ascending) - 1)


def incidence(rows: Rows, num_nodes: int) -> Any:
    """Return a sparse matrix that is True where a row holds a node. The rows must have no padding."""
    import scipy.sparse

    marks = np.ones(len(rows.entries), bool)
    return scipy.sparse.csr_array((marks, (rows.row_of_entry(), rows.entries)), (rows.size, num_nodes))


def _rows_of(matrix: Any) -> Rows:
    matrix.sort_indices()
    return Rows.ragged(matrix.indices, matrix.indptr)


def _neighbors(faces: Rows, num_nodes: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each two faces that share at least two corners. Each face's corners must be ascending."""
    import scipy.sparse

    # Pairing all faces around the tip of a cone would be quadratic. So each face leaves out its busiest
    # corner. Two faces that share two corners still meet, at the less busy of those.
    owners = faces.row_of_entry()
    valences = np.bincount(faces.entries, minlength=num_nodes)
    ranks = _keys(valences[faces.entries], faces.entries)
    busiest = np.maximum.reduceat(ranks, starts_of(faces.lengths())) & 0xFFFFFFFF
    others = incidence(faces.keeping(faces.entries != busiest[owners]), num_nodes).astype(np.int32)
    meeting = np.bincount(others.indices)
    if (count := int(meeting @ (meeting - 1)) // 2) > MAX_HINGES:
        raise ValueError(f"so many faces share corners that bending would compare {count:,} pairs of them")
    shared = scipy.sparse.triu(others @ others.T, 1)

    corner_keys = _keys(owners, faces.entries)
    are_neighbors = shared.data > 1
    for face, other in ((shared.row, shared.col), (shared.col, shared.row)):
        wanted = _keys(face, busiest[other])
        are_neighbors |= corner_keys[_nearest(corner_keys, wanted)] == wanted
    return shared.row[are_neighbors], shared.col[are_neighbors]


def _listed_pairs(corners: Rows, rings: Rows, num_nodes: int) -> Rows:
    """Return each corner of each face with each vertex of its ring."""
    partners = rings.picked(corners.row_of_entry())
    pairs = np.column_stack([np.repeat(corners.entries, partners.lengths()), partners.entries])
    return Rows.uniform(unique_edges(pairs, num_nodes))


def _arc_cliques(corners: Any, rings: Rows, num_nodes: int) -> Rows:
    """Return each face, given as a row of a sparse matrix, joined with each arc of its ring."""
    lengths = rings.lengths()
    arc_counts = np.minimum(lengths, _ARCS)
    face_of_arc = np.repeat(np.arange(rings.size), arc_counts)
    turn = spans(0, arc_counts)
    arc_lengths = (lengths[face_of_arc] + turn) // arc_counts[face_of_arc]
    arcs = Rows.from_lengths(rings.entries, arc_lengths)
    return _rows_of(corners[face_of_arc] + incidence(arcs, num_nodes))


def _polygon_cliques(mesh: Mesh) -> tuple[Rows, LargeFaces | None]:
    import scipy.sparse

    count = mesh.num_nodes
    holds = incidence(polygons(mesh), count)
    faces = _rows_of(holds)
    sizes = faces.lengths()

    # Conflicts go both ways, so only the larger of two neighbors takes the other into its ring.
    first, second = _neighbors(faces, count)
    larger = np.where(sizes[first] >= sizes[second], first, second)
    smaller = first + (second - larger)
    # Two quads take each other, so that every vertex of a regular mesh is in as many cliques. The parallel
    # colorer orders vertices by that number, and would otherwise break the mesh's pattern.
    are_quads = (sizes[first] == 4) & (sizes[second] == 4)
    larger, smaller = np.append(larger, smaller[are_quads]), np.append(smaller, larger[are_quads])
    takes = scipy.sparse.csr_array((np.ones(len(larger), bool), (larger, smaller)), (faces.size, faces.size))
    rings = _rows_of((takes @ holds) > holds)

    costs = sizes * rings.lengths()
    cheapest_first = np.argsort(costs, kind="stable")
    is_listed = np.empty(faces.size, bool)
    budget = _PAIRS_A_CORNER * len(faces.entries) + _PAIR_ALLOWANCE
    is_listed[cheapest_first] = np.cumsum(costs[cheapest_first]) <= budget
    pairs = _listed_pairs(faces.picked(is_listed), rings.picked(is_listed), count)
    true_cliques = stacked([all_elements(mesh), pairs])
    if is_listed.all():
        return true_cliques, None

    # Any two neighbors are a true clique together.
    widest = np.argmax(sizes[first] + sizes[second])
    bound = len(np.unique(faces.picked(np.array([first[widest], second[widest]])).entries))
    large = LargeFaces(faces.picked(~is_listed), rings.picked(~is_listed), true_cliques, bound)
    return stacked([true_cliques, _arc_cliques(holds[~is_listed], large.rings, count)]), large


def is_cut_by_solver(mesh: Mesh) -> bool:
    """Whether the mesh's hinges depend on how its faces are cut into triangles."""
    faces = polygons(mesh)
    return mesh._hinges is None and faces.size > 0 and faces.lengths().max() > 3


def bending_cliques(mesh: Mesh) -> tuple[Rows, LargeFaces | None]:
    """Return sets of vertices that must all differ in color, and the faces for which those overstate."""
    if is_cut_by_solver(mesh):
        return _polygon_cliques(mesh)
    if mesh._hinges is not None:
        return stacked([all_elements(mesh), mesh._hinges]), None
    # The other five pairs of a hinge already share a triangle.
    return stacked([all_elements(mesh), Rows.uniform(mesh.hinges[:, 2:])]), None
