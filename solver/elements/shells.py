"""The connected pieces of a surface, and whether each encloses a volume."""

from typing import NamedTuple

import numpy as np

from .geometry import dots, edge_keys

_FLAT = 1e-9  # A piece is flat if its volume is under this share of (twice its area)**1.5.


class FaultySides(NamedTuple):
    """Some sides of a surface: the two vertices of each, and the piece that it is in."""

    pairs: np.ndarray
    pieces: np.ndarray


class Shells(NamedTuple):
    """A surface, divided into its connected pieces.

    Attributes:
        triangles: Each starts at its lowest vertex, and they are sorted.
        pieces: The piece of each triangle. Pieces are numbered in the order of their lowest vertices.
        volumes: The volume of each piece. It is negative if its normals point in, and 0 if it is flat.
        open_sides: The sides that have an odd number of triangles.
        crossed_sides: The other sides along which more triangles run one way than back.
    """

    triangles: np.ndarray
    pieces: np.ndarray
    volumes: np.ndarray
    open_sides: FaultySides
    crossed_sides: FaultySides

    def is_closed(self) -> np.ndarray:
        """Return a mask of the pieces that have no open side."""
        return ~np.isin(np.arange(len(self.volumes)), self.open_sides.pieces)


def _distinct_triangles(triangles: np.ndarray) -> np.ndarray:
    """Return each triangle once, starting at its lowest vertex, and none that repeats a vertex."""
    from_lowest = (triangles.argmin(axis=1)[:, None] + np.arange(3)) % 3
    rotated = np.take_along_axis(triangles, from_lowest, axis=1)
    has_three_vertices = (rotated != np.roll(rotated, 1, axis=1)).all(axis=1)
    return np.unique(rotated[has_three_vertices], axis=0)


def _enclosed_volumes(points: np.ndarray, triangles: np.ndarray, pieces: np.ndarray) -> np.ndarray:
    """Return the signed volume of each piece, as a sum of tetrahedra on one of its own vertices."""
    _, first_triangles = np.unique(pieces, return_index=True)
    origins = points[triangles[first_triangles, 0]][pieces]
    a = points[triangles[:, 0]] - origins
    b = points[triangles[:, 1]] - origins
    c = points[triangles[:, 2]] - origins
    volumes = np.bincount(pieces, dots(a, np.cross(b, c)) / 6)
    doubled_areas = np.bincount(pieces, np.linalg.norm(np.cross(b - a, c - a), axis=1))
    return np.where(np.abs(volumes) > _FLAT * doubled_areas**1.5, volumes, 0)


def shells_of(points: np.ndarray, triangles: np.ndarray) -> Shells:
    """Return the pieces of a surface. Triangles that repeat a vertex, or one another, are left out."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    triangles = _distinct_triangles(triangles)
    count = len(triangles)

    # Half-edges 3 t, 3 t + 1 and 3 t + 2 go round triangle t.
    starts = triangles.ravel()
    ends = np.roll(triangles, -1, axis=1).ravel()
    _, first_half_edge, side_of = np.unique(edge_keys(starts, ends), return_index=True, return_inverse=True)
    first_triangle = first_half_edge // 3

    # Every triangle is linked to the first triangle on each of its sides.
    links = np.arange(3 * count) // 3, first_triangle[side_of]
    _, pieces = connected_components(coo_array((np.ones(3 * count), links), (count, count)), directed=False)

    pairs = np.column_stack([starts[first_half_edge], ends[first_half_edge]])
    piece_of_side = pieces[first_triangle]
    is_open = np.bincount(side_of) % 2 == 1
    is_crossed = ~is_open & (np.bincount(side_of, np.sign(ends - starts)) != 0)
    return Shells(
        triangles,
        pieces,
        volumes=_enclosed_volumes(points, triangles, pieces),
        open_sides=FaultySides(pairs[is_open], piece_of_side[is_open]),
        crossed_sides=FaultySides(pairs[is_crossed], piece_of_side[is_crossed]),
    )
