"""Positions in a plane for a graph that has none.

Every connected piece is placed by its distances to a few far-apart pivots, all pieces at once. Small pieces
then relax until distances in the plane match those in the graph. Last, the pieces are packed in rows.

In between, the nodes are sorted by piece, the largest piece first, and `sizes` has each piece's node count.
"""

from typing import TYPE_CHECKING

import numpy as np

from ..arrays.rows import spans, starts_of

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# Pieces up to this size start as a ring: there may be too many to give each an eigenproblem.
_LARGEST_RING = 6
_MOST_RELAXED_PIECES = 100
_MOST_RELAXED_PAIRS = 2_000_000  # Of nodes, over all pieces. Relaxing one is quadratic in its size.
_RELAXATIONS = 50


def _place_on_rings(sizes: np.ndarray) -> np.ndarray:
    """Return (n, 2) positions that space each piece's nodes evenly around the unit circle."""
    angles = 2 * np.pi * spans(0, sizes) / np.repeat(sizes, sizes)
    return np.column_stack([np.cos(angles), np.sin(angles)])


def _distances_to_pivots(graph: "csr_array", sizes: np.ndarray) -> np.ndarray:
    """Return (pivots, n) hop counts from each node to the pivots of its piece, with some noise.

    A piece's first pivot is its first node, and each later one is the farthest from all those before.
    """
    from scipy.sparse.csgraph import dijkstra

    starts = starts_of(sizes)
    num_nodes = sizes.sum()
    num_pivots = int(np.clip(1_000_000 // num_nodes, 8, 32))
    # Hop counts are whole numbers. Without noise many nodes would land on one spot, and every tie for
    # the next pivot would go to the same branch.
    distances = np.random.default_rng(0).uniform(-0.5, 0.5, (num_pivots, num_nodes))
    pivots = starts
    to_nearest_pivot = np.full(num_nodes, np.inf)
    for row in distances:
        row += dijkstra(graph, indices=pivots, min_only=True)
        to_nearest_pivot = np.minimum(to_nearest_pivot, row)
        largest_in_piece = np.maximum.reduceat(to_nearest_pivot, starts)
        farthest = np.flatnonzero(to_nearest_pivot == np.repeat(largest_in_piece, sizes))
        pivots = farthest[np.searchsorted(farthest, starts)]
    return distances


def _place_by_pivots(graph: "csr_array", sizes: np.ndarray) -> np.ndarray:
    """Return (n, 2) positions: each piece's two principal components of the squared distances to pivots."""
    starts = starts_of(sizes)

    def less_mean_of_piece(values: np.ndarray) -> np.ndarray:
        return values - np.repeat(np.add.reduceat(values, starts) / sizes, sizes)

    # Center the squared distances twice: over each piece's nodes, and over the pivots.
    centered = np.array([less_mean_of_piece(row**2) for row in _distances_to_pivots(graph, sizes)])
    centered -= centered.mean(axis=0)

    # Each piece has a pivots-by-pivots Gram matrix. `eigh` puts its largest eigenvalues last.
    gram = np.array([np.add.reduceat(row * centered, starts, axis=1) for row in centered])
    eigenvalues, eigenvectors = np.linalg.eigh(gram.transpose(2, 0, 1))
    largest_two = slice(None, -3, -1)
    axes = eigenvectors[:, :, largest_two] * np.maximum(eigenvalues[:, None, largest_two], 1e-12) ** -0.25
    axes *= np.where(axes[:, :1] < 0, -1, 1)  # An eigenvector's sign is arbitrary.
    terms = [row[:, None] * np.repeat(axes[:, pivot], sizes, axis=0) for pivot, row in enumerate(centered)]
    return np.sum(terms, axis=0)


def _relax(graph: "csr_array", initial: np.ndarray) -> np.ndarray:
    """Return one piece's positions after stress majorization.

    Each other node would have a node as far away as it is in the graph. The node moves toward the mean of
    those places, weighted by the inverse squares of the distances.
    """
    from scipy.sparse.csgraph import dijkstra
    from scipy.spatial.distance import cdist

    hops = dijkstra(graph)
    np.fill_diagonal(hops, np.inf)
    weights = 1 / hops**2
    weighted_hops = 1 / hops
    total_weights = weights.sum(axis=1, keepdims=True)
    positions = initial * hops[0, 1:].max() / np.ptp(initial, axis=0).max()
    for _ in range(_RELAXATIONS):
        repulsion = weighted_hops / (cdist(positions, positions) + 1e-9)
        np.fill_diagonal(repulsion, 0)
        weighted_sums = (weights - repulsion) @ positions + repulsion.sum(axis=1, keepdims=True) * positions
        targets = weighted_sums / total_weights
        positions = 0.2 * positions + 0.8 * targets  # A full step makes two nodes swap for ever.
    return positions


def _pack_squares(sides: np.ndarray) -> np.ndarray:
    """Return the lower left corners of squares laid in rows, from the top down. `sides` are descending."""
    width = max(sides[0], np.sqrt((sides**2).sum()))
    corners = np.empty((len(sides), 2))
    first = 0
    top = 0.0
    while first < len(sides):
        right_ends = np.cumsum(sides[first : first + int(width)])  # No side is under 1, so no more can fit.
        count = int(np.searchsorted(right_ends, width, side="right"))
        row = slice(first, first + count)
        corners[row, 0] = right_ends[:count] - sides[row]
        corners[row, 1] = top - sides[row]
        top -= sides[first]
        first += count
    return corners


def _pack_pieces(positions: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return the positions with each piece scaled into a square of its own, with room for its nodes."""
    starts = starts_of(sizes)
    low = np.minimum.reduceat(positions, starts)
    high = np.maximum.reduceat(positions, starts)
    sides = np.ceil(np.sqrt(sizes))
    gap = 0.8
    zoom = (sides - gap) / np.maximum((high - low).max(axis=1), 1e-12)
    shift = _pack_squares(sides) + sides[:, None] / 2 - zoom[:, None] * (low + high) / 2
    return positions * np.repeat(zoom, sizes)[:, None] + np.repeat(shift, sizes, axis=0)


def graph_layout(edges: np.ndarray, num_nodes: int) -> np.ndarray:
    """Return (num_nodes, 3) points with z = 0, the same on every call. `edges` are as in `Mesh.edges`."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    points = np.zeros((num_nodes, 3))
    if num_nodes == 0:
        return points
    graph = csr_array((np.ones(len(edges)), tuple(edges.T)), shape=(num_nodes, num_nodes))
    _, piece_of_node = connected_components(graph, directed=False)
    sizes = np.bincount(piece_of_node)
    order = np.lexsort((piece_of_node, -sizes[piece_of_node]))
    graph = (graph + graph.T)[order][:, order]
    sizes = np.sort(sizes)[::-1]

    positions = _place_on_rings(sizes)
    large_sizes = sizes[sizes > _LARGEST_RING]
    if len(large_sizes):
        nodes = slice(large_sizes.sum())
        positions[nodes] = _place_by_pivots(graph[nodes, nodes], large_sizes)

    pairs_left = _MOST_RELAXED_PAIRS
    first_sizes = sizes[:_MOST_RELAXED_PIECES]
    for start, size in zip(starts_of(first_sizes).tolist(), first_sizes.tolist(), strict=True):
        if size > 3 and size**2 <= pairs_left:
            nodes = slice(start, start + size)
            positions[nodes] = _relax(graph[nodes, nodes], positions[nodes])
            pairs_left -= size**2
    points[order, :2] = _pack_pieces(positions, sizes)
    return points
