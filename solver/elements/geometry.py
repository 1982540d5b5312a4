"""Measures of many elements at once, in NumPy."""

import numpy as np

TINY_DIVISOR = 1e-300
"""A floor for a length that is divided by, so that a vector of no length stays zero."""

# An element is flat to within float32's precision if it has this share of the square or cube of its size.
_FLAT = 1e-6


def dots(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the dot product of each pair of rows."""
    return np.einsum("ij,ij->i", first, second)


def lengths(vectors: np.ndarray) -> np.ndarray:
    """Return the length of each row."""
    return np.sqrt(dots(vectors, vectors))


def spokes(points: np.ndarray, elements: np.ndarray) -> list[np.ndarray]:
    """Return the edges from each element's first vertex, as an (m, 3) array for each of its others."""
    first = points.take(elements[:, 0], axis=0)
    return [points.take(column, axis=0) - first for column in elements.T[1:]]


def distances(points: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Return the distance between the two points of each pair."""
    (edges,) = spokes(points, pairs)
    return lengths(edges)


def areas(points: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """Return the area of each triangle."""
    edge1, edge2 = spokes(points, triangles)
    return lengths(np.cross(edge1, edge2)) / 2


def signed_volumes(points: np.ndarray, tetrahedra: np.ndarray) -> np.ndarray:
    """Return the volume of each tetrahedron, which is negative if its edges are left-handed."""
    edge1, edge2, edge3 = spokes(points, tetrahedra)
    return dots(edge1, np.cross(edge2, edge3)) / 6


def has_shape(points: np.ndarray, elements: np.ndarray, measures: np.ndarray) -> np.ndarray:
    """Return a mask of the triangles or tetrahedra that are not flat, given their areas or volumes."""
    longest = np.max([lengths(edges) for edges in spokes(points, elements)], axis=0)
    dimension = elements.shape[1] - 1
    return np.abs(measures) > _FLAT * longest**dimension


def edge_keys(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Return an integer for each edge that is the same both ways. They sort by the lower vertex first."""
    return np.minimum(starts, ends).astype(np.int64) << 32 | np.maximum(starts, ends)
