"""What can collide: a model's triangles, the outsides of its solids, its ropes, and mesh colliders.

Each triangle and edge belongs to the least busy of its vertices. A vertex with what it owns is a
patch, and its edges reach all of it. The tree holds patches, which are a sixth as many as the
elements, and each pair of elements comes up once.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...arrays.rows import Rows, stable_order
from ...meshes import topology
from ...runtime.compiling import inline
from ...runtime.kinds import Array, u64
from ..elements.geometry import lengths, spokes
from ..elements.kind import Surface
from ..model.model import Model

VERTEX, TRIANGLES, EDGES, BODY = range(4)


class Patches(NamedTuple):
    """A row of `table` is a patch's vertex, its first rows of `triangles` and `edges`, and its body.

    Body 0 is the model, whose patches come first. An edge starts at its owner.
    """

    table: Array
    triangles: Array
    edges: Array


class Surfaces(NamedTuple):
    """Points are the particles in the solver's order, a spare one, and then the mesh colliders' vertices.

    Attributes:
        own: How many patches are the model's.
        rest: A row for each point: where it is at rest, and its longest edge.
        pieces: Which connected piece each point is in.
        edge: The model's typical edge length.
    """

    patches: Patches
    own: int
    rest: np.ndarray
    pieces: np.ndarray
    edge: float
    has_ropes: bool


def _distinct(triangles: np.ndarray) -> np.ndarray:
    ascending = np.sort(triangles, axis=1)
    return np.unique(ascending[(np.diff(ascending, axis=1) > 0).all(axis=1)], axis=0)


def elements_of(model: Model) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Its triangles, its ropes, and all its springs."""
    parts = [Surface(), *(part.surface(model.points) for part in model.parts)]
    triangles, springs, inside = map(np.concatenate, zip(*parts, strict=True))
    triangles = _distinct(triangles)
    # A spring between bodies is a stitch or a tie, not a thing in the way.
    in_body = np.bincount(np.append(triangles, inside), minlength=len(model.points)) > 0
    return triangles, springs[~in_body[springs].all(axis=1)], springs


def edges_of(triangles: np.ndarray, ropes: np.ndarray, count: int) -> np.ndarray:
    return topology.unique_edges(np.vstack([topology.polygon_sides(Rows.uniform(triangles)), ropes]), count)


def _halving_order(points: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """By group, and then so that each aligned run of 2**k points is compact, as in a k-d tree."""
    order = np.argsort(groups, kind="stable")
    places, begins = np.arange(len(order)), np.diff(groups[order], prepend=-1) != 0
    for level in range(len(order).bit_length(), 2, -1):
        firsts = np.flatnonzero(begins := begins | (places % (1 << level) == 0))
        runs, here = np.cumsum(begins) - 1, points[order]
        low = np.minimum.reduceat(here, firsts)
        extent = np.maximum.reduceat(here, firsts) - low
        axis = extent.argmax(axis=1)[runs]
        share = (here[places, axis] - low[runs, axis]) / (2 * extent[runs, axis] + 1e-300)
        order = order[np.argsort(runs + share, kind="stable")]
    return order


def _tree_order(points: np.ndarray, pieces: np.ndarray, bodies: np.ndarray) -> np.ndarray:
    """Pieces stay whole, since those that are near now may part."""
    _, firsts, piece, sizes = np.unique(pieces, return_index=True, return_inverse=True, return_counts=True)
    centers = np.column_stack([np.bincount(piece, column) for column in points.T]) / sizes[:, None]
    return _halving_order(points, np.argsort(_halving_order(centers, bodies[firsts]))[piece])


def surfaces_of(model: Model, rank: np.ndarray, meshes: Sequence[tuple[np.ndarray, np.ndarray]]) -> Surfaces:
    """`meshes` are the colliders' points and triangles."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    triangles, ropes, springs = (rank[rows] for rows in elements_of(model))
    points = np.zeros((len(rank) + 1, 3))
    points[rank] = model.points
    bodies = np.repeat(np.arange(len(meshes) + 1), [len(points), *(len(mesh[0]) for mesh in meshes)])
    for more, faces in meshes:
        triangles, points = np.vstack([triangles, _distinct(faces) + len(points)]), np.vstack([points, more])
    count = len(points)
    edges = edges_of(triangles, ropes, count)
    links, sizes = np.vstack([edges, springs]), lengths(*spokes(points, edges))
    pieces = connected_components(coo_array((np.ones(len(links)), links.T), (count, count)), directed=False)[
        1
    ]
    longest, valence = np.zeros(count), np.bincount(edges.ravel(), minlength=count)
    np.maximum.at(longest, edges, sizes[:, None])

    # A particle with no edge still meets triangles.
    vertices = np.flatnonzero(
        (valence > 0) | (np.arange(count) < len(rank)) & (np.bincount(pieces)[pieces] == 1)
    )
    vertices = vertices[_tree_order(points[vertices], pieces[vertices], bodies[vertices])]
    patch_of, table, owned = np.zeros(count, np.int32), np.zeros((len(vertices) + 1, 4), np.int32), []
    patch_of[vertices], table[:-1, VERTEX], table[:-1, BODY] = (
        np.arange(len(vertices)),
        vertices,
        bodies[vertices],
    )
    for column, rows in ((TRIANGLES, triangles), (EDGES, edges)):
        rows = np.sort(valence[rows].astype(np.int64) << 32 | rows, axis=1).astype(np.int32)
        table[1:, column] = np.cumsum(np.bincount(owners := patch_of[rows[:, 0]], minlength=len(vertices)))
        owned.append(np.ascontiguousarray(rows[stable_order(owners, len(vertices))]))
    own_sizes = sizes[(edges[:, 0] < len(rank)) & (sizes > 0)]
    return Surfaces(
        Patches(table, *owned),
        int(np.count_nonzero(vertices < len(rank))),
        np.column_stack([points, longest]),
        pieces.astype(np.int32),
        float(np.median(own_sizes)) if len(own_sizes) else 0.0,
        len(ropes) > 0,
    )


@inline
def rows_of(patch: Any, column: int, table: Array) -> Any:
    return range(u64(table[u64(patch), column]), u64(table[u64(patch) + u64(1), column]))


@inline
def size_of(patch: Any, column: int, table: Array) -> int:
    return table[u64(patch) + u64(1), column] - table[u64(patch), column]


@inline
def count_pairs(a: int, b: int, table: Array) -> int:
    faces = size_of(a, TRIANGLES, table) + size_of(b, TRIANGLES, table)
    return faces + size_of(a, EDGES, table) * size_of(b, EDGES, table)


@inline
def pair_of(k: int, a: int, b: int, patches: Patches) -> Any:
    """Two patches' kth pair of elements: its points, whether they are edges, and whether they share none."""
    table, triangles, edges = patches
    of_a, of_b = size_of(a, TRIANGLES, table), size_of(b, TRIANGLES, table)
    if k < of_a + of_b:
        row = u64(table[a, TRIANGLES] + k if k < of_a else table[b, TRIANGLES] + k - of_a)
        ids = table[b if k < of_a else a, VERTEX], triangles[row, 0], triangles[row, 1], triangles[row, 2]
    else:
        turn, across = np.uint32(k - of_a - of_b), np.uint32(size_of(b, EDGES, table))
        one, other = u64(table[a, EDGES] + turn // across), u64(table[b, EDGES] + turn % across)
        ids = edges[one, 0], edges[one, 1], edges[other, 0], edges[other, 1]
    p, q, r, s = ids
    return ids, k >= of_a + of_b, (p != q) & (p != r) & (p != s) & (q != r) & (q != s)
