"""Finds the element that each of some points lies in or beside, and the weights by which it carries them."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...runtime.compiling import compiled, inline
from ..elements.geometry import areas, has_shape, signed_volumes
from ..elements.kind import Elements
from ..elements.nearest import vertex_triangle_weights
from ..vectors import Vector, add_scaled, cross, dot, subtract

# Lists of candidates are made for this many points at a time, which bounds their memory.
_POINTS_AT_ONCE = 8192
# A point is as good as inside an element if it is within this share of the element's size.
_ROUNDING = 1e-9


class Embedding(NamedTuple):
    """How a model carries some points.

    Attributes:
        weights: A SciPy sparse matrix, with a row for each point and a column for each particle.
        distances: How far each point is from the element that carries it.
        radii, owners: That element's size, and the mesh's face or cell that it is part of.
    """

    weights: Any
    distances: np.ndarray
    radii: np.ndarray
    owners: np.ndarray


@inline
def _point(points: np.ndarray, i: int) -> Vector:
    return points[i, 0], points[i, 1], points[i, 2]


@inline
def _distance_to_triangle(point: Vector, a: Vector, b: Vector, c: Vector) -> float:
    _, _, of_b, of_c = vertex_triangle_weights(point, a, b, c)
    gap = add_scaled(add_scaled(subtract(point, a), of_b, subtract(b, a)), of_c, subtract(c, a))
    return math.sqrt(dot(gap, gap))


@compiled
def _locate(points: np.ndarray, simplices: np.ndarray, targets: np.ndarray, out: np.ndarray) -> None:
    """Write each target's four barycentric coordinates in its simplex, and then its distance from it."""
    for i in range(len(targets)):
        target = _point(targets, i)
        corners = simplices[i]
        is_solid = corners[3] >= 0
        origin = _point(points, corners[0])
        edge1 = subtract(_point(points, corners[1]), origin)
        edge2 = subtract(_point(points, corners[2]), origin)
        edge3 = subtract(_point(points, corners[3]), origin) if is_solid else cross(edge1, edge2)
        arm = subtract(target, origin)
        determinant = dot(edge1, cross(edge2, edge3))
        out[i, 1] = dot(arm, cross(edge2, edge3)) / determinant
        out[i, 2] = dot(arm, cross(edge3, edge1)) / determinant
        out[i, 3] = dot(arm, cross(edge1, edge2)) / determinant if is_solid else 0.0
        out[i, 0] = 1 - out[i, 1] - out[i, 2] - out[i, 3]

        distance = np.inf
        for opposite in range(4):
            if out[i, opposite] < 0 if is_solid else opposite == 3:
                a = _point(points, corners[(opposite + 1) % 4])
                b = _point(points, corners[(opposite + 2) % 4])
                c = _point(points, corners[(opposite + 3) % 4])
                distance = min(distance, _distance_to_triangle(target, a, b, c))
        out[i, 4] = distance if distance < np.inf else 0.0


class _Carriers:
    """The triangles and tetrahedra of a model that are not flat, in trees of those of about one size."""

    def __init__(self, points: np.ndarray, parts: Sequence[Elements]) -> None:
        from scipy.spatial import KDTree

        self._points = points = np.array(points)
        self._parts = parts
        # A row has four corners, of which a triangle's last is -1, and then its part, its row and its owner.
        tables = [np.empty((0, 7), np.int64)]
        for number, part in enumerate(parts):
            simplices = part.simplices()
            if simplices is not None:
                rows = np.flatnonzero(has_shape(points, simplices, _measures(points, simplices)))
                corners = np.pad(simplices[rows], [(0, 0), (0, 4 - simplices.shape[1])], constant_values=-1)
                owners = rows if part.owners is None else part.owners[rows]
                tables.append(np.column_stack([corners, np.full(len(rows), number), rows, owners]))
        table = np.vstack(tables)
        if len(table) == 0:
            raise ValueError(
                "only faces of cloth and cells of a solid can carry points, and the model has none"
            )
        self._corners = table[:, :4]
        self._part_numbers, self._rows, self._owners = table[:, 4:].T

        corner_points = points[np.where(self._corners < 0, self._corners[:, :1], self._corners)]
        centers = corner_points.mean(axis=1)
        self._radii = np.linalg.norm(corner_points - centers[:, None], axis=2).max(axis=1)
        self._all = KDTree(centers)
        sizes = np.floor(np.log2(self._radii))
        classes = [np.flatnonzero(sizes == size) for size in np.unique(sizes)]
        self._trees = [(KDTree(centers[members]), members) for members in classes]

    def _located(self, targets: np.ndarray, carriers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each target's barycentric coordinates in its carrier, and its distance from it."""
        out = np.empty((len(targets), 5))
        _locate(self._points, self._corners[carriers], np.array(targets, order="C"), out)
        return out[:, :4], np.where(out[:, 4] > _ROUNDING * self._radii[carriers], out[:, 4], 0)

    def _candidates(self, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return pairs of a target and a carrier, among which are all that are nearest."""
        _, reach = self._located(targets, self._all.query(targets)[1])
        target_lists = []
        carrier_lists = []
        for tree, members in self._trees:
            found = tree.query_ball_point(targets, (reach + self._radii[members].max()) * (1 + _ROUNDING))
            target_lists.append(np.repeat(np.arange(len(targets)), [len(each) for each in found]))
            carrier_lists.append(members[np.fromiter(itertools.chain.from_iterable(found), int)])
        return np.concatenate(target_lists), np.concatenate(carrier_lists)

    def embed(self, targets: np.ndarray) -> Embedding:
        """Return the embedding of some points."""
        from scipy.sparse import csr_array

        which, carriers = self._candidates(targets)
        L, distances = self._located(targets[which], carriers)
        # Outside an element, large weights would magnify its strain, so a sliver loses to its neighbors.
        costs = distances * np.abs(L).sum(axis=1)
        by_cost = np.lexsort([carriers, costs, which])
        best = by_cost[np.flatnonzero(np.diff(which[by_cost], prepend=-1))]
        # The tetrahedra of a hexahedron overlap, and the mean of those that serve has its symmetry.
        is_of_best_cell = self._owners[carriers] == self._owners[carriers[best]][which]
        is_used = is_of_best_cell & (costs <= costs[best][which] * (1 + _ROUNDING))
        num_used = np.bincount(which[is_used])

        weights = csr_array((len(targets), len(self._points)))
        for number in np.unique(self._part_numbers[carriers[is_used]]):
            own = np.flatnonzero(is_used & (self._part_numbers[carriers] == number))
            width = np.count_nonzero(self._corners[carriers[own[0]]] >= 0)
            particles, values = self._parts[number].interpolation(
                self._points, self._rows[carriers[own]], targets[which[own]], L[own, :width]
            )
            places = np.repeat(which[own], values.shape[1]), particles.ravel()
            weights += csr_array(((values / num_used[which[own], None]).ravel(), places), weights.shape)
        return Embedding(weights, distances[best], self._radii[carriers[best]], self._owners[carriers[best]])


def _measures(points: np.ndarray, simplices: np.ndarray) -> np.ndarray:
    """Return the areas of triangles, or the volumes of tetrahedra."""
    return areas(points, simplices) if simplices.shape[1] == 3 else signed_volumes(points, simplices)


def embed(points: np.ndarray, parts: Sequence[Elements], targets: np.ndarray) -> Embedding:
    """Return how a model's `parts`, which are at rest at `points`, carry the (m, 3) targets."""
    from scipy.sparse import csr_array, vstack

    carriers = _Carriers(points, parts)
    batches = [Embedding(csr_array((0, len(points))), np.zeros(0), np.zeros(0), np.zeros(0, int))]
    for start in range(0, len(targets), _POINTS_AT_ONCE):
        batches.append(carriers.embed(targets[start : start + _POINTS_AT_ONCE]))
    weights, *columns = zip(*batches, strict=True)
    return Embedding(vstack(weights, format="csr"), *map(np.concatenate, columns))


def require_near(embedding: Embedding, targets: np.ndarray, noun: str) -> None:
    """Raise ValueError if any target is farther from the model than the element beside it is large."""
    strays = np.flatnonzero(embedding.distances > embedding.radii)
    if len(strays):
        first = strays[0]
        place = ", ".join(f"{x:.4g}" for x in targets[first])
        others = f", and so are {len(strays) - 1:,} more" if len(strays) > 1 else ""
        raise ValueError(
            f"{noun} {first}, at ({place}), is far outside the body, "
            f"by {embedding.distances[first]:.3g} m{others}"
        )
