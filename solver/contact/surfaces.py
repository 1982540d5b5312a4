"""What can collide: a model's triangles, the outsides of its solids, its ropes, and mesh colliders.

Each triangle and edge is owned by the one of its vertices that has the fewest edges. A vertex with what it
owns is a patch, and its edges reach all the patch's points. The tree holds patches, which are a sixth as many
as the elements, and each pair of elements comes up in only one pair of patches.

Body 0 is the model, and the other bodies are the mesh colliders.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...arrays.rows import Rows, stable_order
from ...meshes import topology
from ...runtime.compiling import inline
from ...runtime.kinds import DeviceArray, u64
from ..elements.geometry import lengths, spokes
from ..elements.kind import Surface
from ..model.model import Model
from .closest import PointIds

# The columns of `Patches.table`.
VERTEX = 0
TRIANGLES = 1  # The patch's first row of `Patches.triangles`. The next patch's is its end.
EDGES = 2  # The same for `Patches.edges`.
BODY = 3

LONGEST_EDGE = 3
"""The column of `Surfaces.rest` that has the length of a point's longest edge."""


class Patches(NamedTuple):
    """The patches in the tree's order, which has the model's first.

    Attributes:
        table: A row for each patch, and one more that ends the last patch's triangles and edges.
        triangles: Rows of three points, of which the first is the owner.
        edges: Rows of two points, likewise.
    """

    table: DeviceArray
    triangles: DeviceArray
    edges: DeviceArray


class Surfaces(NamedTuple):
    """All that can collide, on the host. Points are numbered as in `Paths`.

    Attributes:
        num_model_patches: How many of the patches are the model's.
        rest: A row for each point, with its position at rest and the length of its longest edge.
        pieces: The connected component that each point is in.
        edge_length: The median length of the model's edges, or 0 if it has none.
    """

    patches: Patches
    num_model_patches: int
    rest: np.ndarray
    pieces: np.ndarray
    edge_length: float
    has_ropes: bool


class TriangleMesh(NamedTuple):
    """A mesh collider's vertices in the world's axes, and its triangles."""

    points: np.ndarray
    triangles: np.ndarray


class ModelElements(NamedTuple):
    """A model's triangles, the springs that collide as ropes, and all its springs."""

    triangles: np.ndarray
    ropes: np.ndarray
    springs: np.ndarray


def _distinct_triangles(triangles: np.ndarray) -> np.ndarray:
    """Return each triangle once, leaving out those that repeat a vertex."""
    ascending = np.sort(triangles, axis=1)
    return np.unique(ascending[(np.diff(ascending, axis=1) > 0).all(axis=1)], axis=0)


def elements_of(model: Model) -> ModelElements:
    """Return the elements of a model that take part in contact, in the mesh's numbering."""
    parts = [Surface(), *(part.surface(model.points) for part in model.parts)]
    triangles = _distinct_triangles(np.concatenate([part.triangles for part in parts]))
    springs = np.concatenate([part.lines for part in parts])
    inside = np.concatenate([part.inside for part in parts])
    # A spring between bodies is a stitch or a tie, not a thing in the way.
    is_in_body = np.bincount(np.append(triangles, inside), minlength=len(model.points)) > 0
    ropes = springs[~is_in_body[springs].all(axis=1)]
    return ModelElements(triangles, ropes, springs)


def edges_of(triangles: np.ndarray, ropes: np.ndarray, num_points: int) -> np.ndarray:
    """Return the triangles' sides and the ropes, each once."""
    sides = topology.polygon_sides(Rows.uniform(triangles))
    return topology.unique_edges(np.vstack([sides, ropes]), num_points)


def _kd_order(points: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return an order by group, in which each aligned run of 2**k points is compact, as in a k-d tree."""
    order = np.argsort(groups, kind="stable")
    places = np.arange(len(order))
    starts_run = np.diff(groups[order], prepend=-1) != 0
    # Sort each run along its longest axis, and halve it, down to the eight children of one node.
    for level in range(len(order).bit_length(), 2, -1):
        starts_run |= places % (1 << level) == 0
        run_starts = np.flatnonzero(starts_run)
        run_of = np.cumsum(starts_run) - 1
        ordered = points[order]
        low = np.minimum.reduceat(ordered, run_starts)
        extent = np.maximum.reduceat(ordered, run_starts) - low
        axis = extent.argmax(axis=1)[run_of]
        # This is at most a half, so that one sort orders all runs and mixes none.
        along = (ordered[places, axis] - low[run_of, axis]) / (2 * extent[run_of, axis] + 1e-300)
        order = order[np.argsort(run_of + along, kind="stable")]
    return order


def _tree_order(points: np.ndarray, pieces: np.ndarray, bodies: np.ndarray) -> np.ndarray:
    """Return the order of the tree's leaves. Pieces stay whole, since those that are near now may part."""
    _, firsts, piece_of, sizes = np.unique(pieces, return_index=True, return_inverse=True, return_counts=True)
    centers = np.column_stack([np.bincount(piece_of, column) for column in points.T]) / sizes[:, None]
    rank_of_piece = np.argsort(_kd_order(centers, bodies[firsts]))
    return _kd_order(points, rank_of_piece[piece_of])


def _pieces(links: np.ndarray, num_points: int) -> np.ndarray:
    """Return the connected component of each point."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(len(links)), links.T), (num_points, num_points))
    _, labels = connected_components(graph, directed=False)
    return labels


def _patches(
    vertices: np.ndarray, bodies: np.ndarray, valence: np.ndarray, triangles: np.ndarray, edges: np.ndarray
) -> Patches:
    """Return a patch for each of `vertices`, given each point's body and number of edges."""
    patch_of = np.zeros(len(valence), np.int32)
    patch_of[vertices] = np.arange(len(vertices))
    table = np.zeros((len(vertices) + 1, 4), np.int32)
    table[:-1, VERTEX] = vertices
    table[:-1, BODY] = bodies[vertices]
    by_patch = {}
    for column, elements in ((TRIANGLES, triangles), (EDGES, edges)):
        # Sort each element's points by valence and then by number. The cast drops the valence again.
        keys = (valence[elements].astype(np.int64) << 32) | elements
        owner_first = np.sort(keys, axis=1).astype(np.int32)
        owners = patch_of[owner_first[:, 0]]
        table[1:, column] = np.cumsum(np.bincount(owners, minlength=len(vertices)))
        by_patch[column] = np.ascontiguousarray(owner_first[stable_order(owners, len(vertices))])
    return Patches(table, by_patch[TRIANGLES], by_patch[EDGES])


def surfaces_of(model: Model, rank: np.ndarray, meshes: Sequence[TriangleMesh]) -> Surfaces:
    """Return the surfaces of a model and of mesh colliders. `rank` has each vertex's number as a particle."""
    num_particles = len(rank)
    triangles, ropes, springs = (rank[rows] for rows in elements_of(model))
    points = np.zeros((num_particles + 1, 3))
    points[rank] = model.points
    bodies = np.repeat(np.arange(len(meshes) + 1), [len(points), *(len(mesh.points) for mesh in meshes)])
    for mesh in meshes:
        triangles = np.vstack([triangles, _distinct_triangles(mesh.triangles) + len(points)])
        points = np.vstack([points, mesh.points])
    num_points = len(points)

    edges = edges_of(triangles, ropes, num_points)
    edge_lengths = lengths(*spokes(points, edges))
    longest_edge = np.zeros(num_points)
    np.maximum.at(longest_edge, edges, edge_lengths[:, None])
    model_lengths = edge_lengths[(edges[:, 0] < num_particles) & (edge_lengths > 0)]

    pieces = _pieces(np.vstack([edges, springs]), num_points)
    valence = np.bincount(edges.ravel(), minlength=num_points)
    # A particle with no edge still meets triangles.
    is_loose = (np.arange(num_points) < num_particles) & (np.bincount(pieces)[pieces] == 1)
    vertices = np.flatnonzero((valence > 0) | is_loose)
    vertices = vertices[_tree_order(points[vertices], pieces[vertices], bodies[vertices])]
    return Surfaces(
        patches=_patches(vertices, bodies, valence, triangles, edges),
        num_model_patches=int(np.count_nonzero(vertices < num_particles)),
        rest=np.column_stack([points, longest_edge]),
        pieces=pieces.astype(np.int32),
        edge_length=float(np.median(model_lengths)) if len(model_lengths) else 0.0,
        has_ropes=len(ropes) > 0,
    )


@inline
def rows_of(patch: int, column: int, table: DeviceArray) -> range:
    """Return the rows of a patch's TRIANGLES or EDGES."""
    return range(u64(table[u64(patch), column]), u64(table[u64(patch) + u64(1), column]))


@inline
def count_rows(patch: int, column: int, table: DeviceArray) -> int:
    """Return how many TRIANGLES or EDGES a patch has."""
    return table[u64(patch) + u64(1), column] - table[u64(patch), column]


@inline
def count_element_pairs(a: int, b: int, table: DeviceArray) -> int:
    """Return how many vertex-triangle and edge-edge pairs two patches have between them."""
    with_triangles = count_rows(a, TRIANGLES, table) + count_rows(b, TRIANGLES, table)
    return with_triangles + count_rows(a, EDGES, table) * count_rows(b, EDGES, table)


@inline
def element_pair(k: int, a: int, b: int, patches: Patches) -> tuple[PointIds, bool, bool]:
    """Return two patches' kth pair of elements: its points, whether they are edges, and if they share none.

    First come a's triangles with b's vertex, then b's triangles with a's vertex, and then all pairs of edges.
    """
    table, triangles, edges = patches
    triangles_of_a = count_rows(a, TRIANGLES, table)
    with_triangles = triangles_of_a + count_rows(b, TRIANGLES, table)
    are_edges = k >= with_triangles
    if are_edges:
        # Division is much quicker in 32 bits.
        edge_pair = np.uint32(k - with_triangles)
        edges_of_b = np.uint32(count_rows(b, EDGES, table))
        of_a = u64(table[a, EDGES] + edge_pair // edges_of_b)
        of_b = u64(table[b, EDGES] + edge_pair % edges_of_b)
        ids = edges[of_a, 0], edges[of_a, 1], edges[of_b, 0], edges[of_b, 1]
    else:
        is_of_a = k < triangles_of_a
        row = u64(table[a, TRIANGLES] + k if is_of_a else table[b, TRIANGLES] + k - triangles_of_a)
        vertex = table[b if is_of_a else a, VERTEX]
        ids = vertex, triangles[row, 0], triangles[row, 1], triangles[row, 2]
    p, q, r, s = ids
    return ids, are_edges, (p != q) & (p != r) & (p != s) & (q != r) & (q != s)
