"""Turns pushes at a few places into a smooth move of the points around them.

The move minimizes the differences between linked points' moves, the links' changes in length since they were
placed, and a small term in its own size that makes it fade with distance. The pushes are inequalities,
which the alternating direction method of multipliers enforces. One matrix serves all axes and iterations.
"""

from typing import Any, NamedTuple

import numpy as np

from .scene import Scene, components, dots, norms, unit

WIDTH = 5
"""The number of points in a push."""

_REACH_IN_WIDTHS = 3.0  # Points that are farther than this from every push stay exactly where they are.
# A link weighs the typical edge length over its own, within these bounds.
_LIGHTEST = 0.1
_HEAVIEST = 10.0
_PUSH_WEIGHT = 2.0
_NEIGHBORS_TRIED = 12  # Other layers are looked for among so many nearest points.


class Pushes(NamedTuple):
    """Each demands that the weighted sum of its points' moves goes at least its distance along its normal."""

    points: np.ndarray
    weights: np.ndarray
    normals: np.ndarray
    distances: np.ndarray


def padded(rows: np.ndarray, mode: str) -> np.ndarray:
    """Return rows widened to `WIDTH`: points by repeating the "edge", and weights with a "constant" zero."""
    return np.pad(rows, ((0, 0), (0, WIDTH - rows.shape[1])), mode)  # type: ignore[call-overload]


class Fabric:
    """The links along which moves spread.

    Args:
        joins_layers: Whether points that are near each other move alike, so that layers keep their order.
    """

    def __init__(self, scene: Scene, joins_layers: bool) -> None:
        from scipy.sparse import coo_array

        self._scene = scene
        own = np.unique(np.sort(scene.links, axis=1), axis=0)
        count = len(scene.placed)
        across = _near_points(scene, scene.edge_length if joins_layers else scene.touch_distance)
        across = across[~np.isin(across @ [count, 1], own @ [count, 1])]
        self.links = np.vstack([own, across])
        self._is_own = np.arange(len(self.links)) < len(own)
        self._lengths = self._lengths_at(scene.placed)
        spans = np.maximum(self._lengths, scene.edge_length / _HEAVIEST)
        self._weights = np.maximum(scene.edge_length / spans, _LIGHTEST)
        self._graph = coo_array((spans, self.links.T.astype(np.int32)), shape=(count, count)).tocsr()

    def _lengths_at(self, points: np.ndarray) -> np.ndarray:
        return norms(points[self.links[:, 0]] - points[self.links[:, 1]])

    def strains(self, points: np.ndarray) -> np.ndarray:
        """Return the largest strain of each point's links. A short link counts as one of typical length."""
        changes = np.abs(self._lengths_at(points) - self._lengths)
        of_links = self._is_own * changes / np.maximum(self._lengths, self._scene.edge_length)
        strains = np.zeros(len(points))
        np.maximum.at(strains, self.links.ravel(), of_links.repeat(2))
        return strains

    def regions(self, is_moved: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """Label the moved points. Those that are linked, or are in one row of `groups`, get one label."""
        leaders = groups[np.arange(len(groups)), is_moved[groups].argmax(axis=1)]
        pairs = np.vstack([self.links, np.column_stack([leaders.repeat(groups.shape[1]), groups.ravel()])])
        return components(pairs[is_moved[pairs].all(axis=1)], len(is_moved))

    def pushed(self, points: np.ndarray, pushes: Pushes, width: float, iterations: int) -> np.ndarray:
        """Return the points after a move that yields to the pushes, and fades over about `width` meters."""
        from scipy.sparse import coo_array, diags_array, eye_array
        from scipy.sparse.csgraph import dijkstra
        from scipy.sparse.linalg import splu

        scene = self._scene
        sources = np.unique(pushes.points[scene.is_free[pushes.points]])
        if not len(sources):
            return points
        limit = _REACH_IN_WIDTHS * width
        distances = dijkstra(self._graph, directed=False, indices=sources, limit=limit, min_only=True)
        is_moving = np.isfinite(distances) & scene.is_free
        moving = np.flatnonzero(is_moving)

        def sums_of(rows: np.ndarray, weights: np.ndarray) -> Any:
            """Return the sparse matrix that gives each row's weighted sum of the moving points' moves."""
            places = np.arange(len(rows)).repeat(rows.shape[1]), rows.ravel()
            return (
                coo_array((weights.ravel(), places), shape=(len(rows), len(points)))
                .tocsc()[:, moving]
                .tocsr()
            )

        is_used = is_moving[self.links].any(axis=1)
        links = self.links[is_used]
        differences = sums_of(links, np.tile([1.0, -1.0], (len(links), 1)))
        link_forces = differences.T @ diags_array(self._weights[is_used])
        pushed_sums = sums_of(pushes.points, pushes.weights)
        push_forces = _PUSH_WEIGHT * pushed_sums.T
        fading = (scene.edge_length / width) ** 2 * eye_array(len(moving))
        matrix = link_forces @ differences + push_forces @ pushed_sums + fading
        factors = splu(
            matrix.tocsc(), permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}
        )

        spans = points[links[:, 0]] - points[links[:, 1]]
        lengths = self._lengths[is_used, None]
        is_own = self._is_own[is_used, None]
        moves = np.zeros((len(moving), 3))
        multipliers = np.zeros(len(pushes.distances))
        for _ in range(iterations):
            wanted_differences = is_own * (lengths * unit(spans + differences @ moves) - spans)
            sums = pushed_sums @ moves
            shortfalls = pushes.distances - dots(sums, pushes.normals)
            last_multipliers = multipliers
            multipliers = np.maximum(multipliers + shortfalls, 0)
            wanted_sums = sums + (2 * multipliers - last_multipliers)[:, None] * pushes.normals
            moves = factors.solve(
                link_forces @ wanted_differences + push_forces @ wanted_sums + fading @ moves
            )
        result = points.copy()
        result[moving] += moves
        return result


def _near_points(scene: Scene, reach: float) -> np.ndarray:
    """Return pairs of the model's surface points that were placed within `reach`, the lower one first."""
    from scipy.spatial import cKDTree

    vertices = scene.vertices[scene.bodies[scene.vertices] == 0]
    points = scene.placed[vertices]
    distances, neighbors = cKDTree(points).query(points, _NEIGHBORS_TRIED, distance_upper_bound=reach)
    first, column = np.nonzero(np.isfinite(distances))
    pairs = np.sort(vertices[np.column_stack([first, neighbors[first, column]])], axis=1)
    return np.unique(pairs[pairs[:, 0] != pairs[:, 1]], axis=0)
