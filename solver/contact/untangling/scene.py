"""The elements that untangling works on, and the searches for those that cross or are near."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ....runtime.compiling import compiled, inline
from ...vectors import Vector
from ..closest import closest, pierces
from .boxes import boxes_of, overlaps


class Arrangement(NamedTuple):
    """Where all the points are, and a row for each crossing there with its edge's and triangle's numbers."""

    points: np.ndarray
    crossings: np.ndarray


class Nearest(NamedTuple):
    """Where pairs of elements are closest, as arrays of what `Closest` has for one pair."""

    weights: np.ndarray
    normals: np.ndarray
    distances: np.ndarray


@inline
def _point(points: np.ndarray, i: int) -> Vector:
    return points[i, 0], points[i, 1], points[i, 2]


@compiled
def _test_crossings(
    points: np.ndarray,
    edges: np.ndarray,
    triangles: np.ndarray,
    pairs: np.ndarray,
    is_crossing: np.ndarray,
) -> None:
    for k in range(len(pairs)):
        edge = pairs[k, 0]
        triangle = pairs[k, 1]
        p, q = edges[edge, 0], edges[edge, 1]
        r, s, t = triangles[triangle, 0], triangles[triangle, 1], triangles[triangle, 2]
        are_disjoint = (p != r) & (p != s) & (p != t) & (q != r) & (q != s) & (q != t)
        is_crossing[k] = are_disjoint and pierces(
            _point(points, p), _point(points, q), _point(points, r), _point(points, s), _point(points, t)
        )


@compiled
def _measure(points: np.ndarray, ids: np.ndarray, are_edges: bool, results: np.ndarray) -> None:
    for k in range(len(ids)):
        a, b, c, d = ids[k, 0], ids[k, 1], ids[k, 2], ids[k, 3]
        corners = _point(points, a), _point(points, b), _point(points, c), _point(points, d)
        weights, normal, distance = closest(corners, are_edges)
        results[k, 0], results[k, 1], results[k, 2], results[k, 3] = weights
        results[k, 4], results[k, 5], results[k, 6] = normal
        results[k, 7] = distance


def nearest(points: np.ndarray, ids: np.ndarray, are_edges: bool) -> Nearest:
    """Return where the pairs are closest. A row of `ids` is a vertex and a triangle, or two edges."""
    results = np.empty((len(ids), 8))
    _measure(np.ascontiguousarray(points), np.ascontiguousarray(ids, np.int64), are_edges, results)
    return Nearest(results[:, :4], results[:, 4:7], results[:, 7])


def dots(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the dot product of each pair of rows."""
    return np.einsum("...x,...x->...", first, second)


def norms(vectors: np.ndarray) -> np.ndarray:
    """Return the length of each row."""
    return np.sqrt(dots(vectors, vectors))


def unit(vectors: np.ndarray) -> np.ndarray:
    """Return each row scaled to a length of 1. A row of zeros stays so."""
    return vectors / np.maximum(norms(vectors), 1e-150)[..., None]


def area_normals(corners: np.ndarray) -> np.ndarray:
    """Return each triangle's normal times twice its area, given an (m, 3, 3) array of its corners."""
    return np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])


def components(pairs: np.ndarray, count: int) -> np.ndarray:
    """Return the connected component of each of `count` nodes, which rows of two join."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(len(pairs), bool), pairs.T), shape=(count, count))
    return connected_components(graph, directed=False)[1]


def signed_components(
    pairs: np.ndarray, are_opposed: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return each node's component, and a sign for each node that differs across just the opposed pairs.

    The sign is 0 throughout a component where that can't be, such as a Moebius strip's faces.
    """
    # Node n + count stands for node n with its sign flipped.
    first = pairs[:, 0]
    second = pairs[:, 1] + count * are_opposed
    joins = np.column_stack([first, second])
    as_given, flipped = components(np.vstack([joins, (joins + count) % (2 * count)]), 2 * count).reshape(
        2, -1
    )
    _, labels = np.unique(np.minimum(as_given, flipped), return_inverse=True)
    return labels, np.sign(flipped - as_given)


def equal_neighbors(keys: np.ndarray) -> np.ndarray:
    """Return rows of two places, for each key that occurs exactly twice."""
    order = np.argsort(keys, kind="stable")
    _, firsts, counts = np.unique(keys[order], return_index=True, return_counts=True)
    return order[firsts[counts == 2, None] + np.arange(2)]


@dataclass
class Scene:
    """The surfaces of a model and of its mesh colliders. Points are numbered as in `Paths`.

    Attributes:
        placed: Where the points were placed.
        rest: Where they are at rest.
        is_free: For each point, whether it may be moved.
        bodies: For each point, 0 if it is the model's, and otherwise the number of its collider from 1.
        pieces: For each point, the connected piece that it is in.
        vertices: The points that are on a surface. These and the elements are in the order of `Patches`.
        links: Pairs of the model's points that its elements join, those inside solids included.
        wound_triangles: The colliders' triangles again, with their corners in the order of their meshes.
        thickness: For each body, how far from it the model's surfaces stay.
        touch_distance: Of two elements that are nearer than this, neither counts as in front.
        edge_length: The model's typical edge length.
    """

    placed: np.ndarray
    rest: np.ndarray
    is_free: np.ndarray
    bodies: np.ndarray
    pieces: np.ndarray
    vertices: np.ndarray
    edges: np.ndarray
    triangles: np.ndarray
    links: np.ndarray
    wound_triangles: np.ndarray
    thickness: np.ndarray
    meets_itself: bool
    touch_distance: float
    edge_length: float

    @cached_property
    def piece_sizes(self) -> np.ndarray:
        """For each point, the diagonal of the box around its piece. For a collider's point it is infinite."""
        boxes = np.full((self.pieces.max() + 1, 6), np.inf)
        np.minimum.at(boxes, self.pieces, np.hstack([self.placed, -self.placed]))
        diagonals = norms(boxes[:, :3] + boxes[:, 3:])[self.pieces]
        return np.where(self.bodies == 0, np.maximum(diagonals, self.touch_distance), np.inf)

    @cached_property
    def wings(self) -> np.ndarray:
        """For each edge, two of the triangles that it is a side of, with -1 for any that it lacks."""
        count = len(self.placed)
        sides = np.sort(self.triangles[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2), axis=1)
        side_keys = sides @ [count, 1]
        order = np.argsort(side_keys, kind="stable")
        edge_keys = np.sort(self.edges, axis=1) @ [count, 1]
        places = np.searchsorted(side_keys[order], edge_keys)[:, None] + [0, 1]
        is_side = np.append(side_keys[order], [-1, -1])[places] == edge_keys[:, None]
        return np.where(is_side, np.append(order // 3, [-1, -1])[places], -1)

    def points_of(self, crossings: np.ndarray) -> np.ndarray:
        """Return five points for each crossing: its edge's ends, and its triangle's corners."""
        return np.hstack([self.edges[crossings[:, 0]], self.triangles[crossings[:, 1]]])

    def weights_of(self, points: np.ndarray, crossings: np.ndarray) -> np.ndarray:
        """Return where each crossing is, as weights of its five points. The triangle's are negated."""
        corners = points[self.points_of(crossings)]
        p, q, a, b, c = corners.transpose(1, 0, 2)
        normals = area_normals(corners[:, 2:])
        along = dots(normals, a - p) / dots(normals, q - p)
        at = p + along[:, None] * (q - p)
        areas = [dots(np.cross(u - at, v - at), normals) for u, v in ((b, c), (c, a), (a, b))]
        return np.column_stack([1 - along, along, *(-area / dots(normals, normals) for area in areas)])

    def _pairs(
        self, points: np.ndarray, is_moved: np.ndarray, first: np.ndarray, second: np.ndarray, margin: float
    ) -> np.ndarray:
        """Return the pairs of elements of two arrays that may be within `margin`, if either has moved."""
        is_first_moved = is_moved[first].any(axis=1)
        is_first_met = ((self.bodies[first[:, 0]] > 0) | self.meets_itself) & ~is_first_moved
        is_second_met = (self.bodies[second[:, 0]] > 0) | self.meets_itself

        def search(
            queries: np.ndarray, is_query: np.ndarray, others: np.ndarray, is_other: np.ndarray
        ) -> np.ndarray:
            query_numbers = np.flatnonzero(is_query)
            other_numbers = np.flatnonzero(is_other)
            i, j = overlaps(boxes_of(points[queries[query_numbers]], margin), points, others[other_numbers])
            return np.column_stack([query_numbers[i], other_numbers[j]])

        by_first = search(first, is_first_moved, second, is_second_met)
        by_second = search(second, is_moved[second].any(axis=1), first, is_first_met)
        return np.vstack([by_first, by_second[:, ::-1]])

    def _crossings(self, points: np.ndarray, is_moved: np.ndarray) -> np.ndarray:
        """Return the crossings that have a moved point."""
        pairs = np.ascontiguousarray(self._pairs(points, is_moved, self.edges, self.triangles, 0.0))
        is_crossing = np.empty(len(pairs), bool)
        _test_crossings(points, self.edges, self.triangles, pairs, is_crossing)
        return pairs[is_crossing]

    def as_placed(self) -> Arrangement:
        """Return the points as they were placed, with their crossings."""
        return Arrangement(self.placed, self._crossings(self.placed, self.bodies == 0))

    def moved(self, before: Arrangement, points: np.ndarray) -> Arrangement:
        """Return other points with their crossings. Only the elements that have moved are searched again."""
        is_moved = (points != before.points).any(axis=1)
        stays = ~is_moved[self.points_of(before.crossings)].any(axis=1)
        return Arrangement(points, np.vstack([before.crossings[stays], self._crossings(points, is_moved)]))

    def near_pairs(
        self, points: np.ndarray, is_moved: np.ndarray, are_edges: bool, reach: float
    ) -> np.ndarray:
        """Return four points for each pair of elements that has a moved point, and may be within `reach`."""
        first, second = (self.edges, self.edges) if are_edges else (self.vertices[:, None], self.triangles)
        pairs = self._pairs(points, is_moved, first, second, reach)
        if are_edges:  # Each pair comes up both ways round.
            pairs = pairs[pairs[:, 0] < pairs[:, 1]]
        first = first[pairs[:, 0]]
        second = second[pairs[:, 1]]
        are_disjoint = (first[:, :, None] != second[:, None]).all(axis=(1, 2))
        return np.hstack([first, second])[are_disjoint]
