"""The connected pieces of a surface, and whether each encloses a volume."""

from typing import NamedTuple

import numpy as np

from .geometry import dots


class Shells(NamedTuple):
    """`pieces` numbers each triangle's piece, in the order of their lowest vertices.

    Attributes:
        volumes: Of each piece; negative if its normals point in, and 0 if it is flat.
        open_sides: Rows of two vertices and a piece, for each side that has an odd number of triangles.
        crossed_sides: The same for the other sides along which more triangles run one way than back.
    """

    triangles: np.ndarray
    pieces: np.ndarray
    volumes: np.ndarray
    open_sides: np.ndarray
    crossed_sides: np.ndarray

    def is_closed(self) -> np.ndarray:
        return ~np.isin(np.arange(len(self.volumes)), self.open_sides[:, 2])


def shells_of(points: np.ndarray, triangles: np.ndarray) -> Shells:
    """Triangles that repeat a vertex, or one another, are left out."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    turned = np.take_along_axis(triangles, (triangles.argmin(axis=1)[:, None] + np.arange(3)) % 3, axis=1)
    triangles = np.unique(turned[(turned != np.roll(turned, 1, axis=1)).all(axis=1)], axis=0)
    starts, ends, count = triangles.ravel(), np.roll(triangles, -1, axis=1).ravel(), len(triangles)
    keys = np.minimum(starts, ends).astype(np.int64) * len(points) + np.maximum(starts, ends)
    _, firsts, side_of = np.unique(keys, return_index=True, return_inverse=True)
    links = np.arange(3 * count) // 3, firsts[side_of] // 3
    pieces = connected_components(coo_array((np.ones(3 * count), links), (count, count)), directed=False)[1]

    origins = points[triangles[np.unique(pieces, return_index=True)[1], 0]][pieces]
    a, b, c = (points[column] - origins for column in triangles.T)
    volumes, sizes = (
        np.bincount(pieces, each)
        for each in (dots(a, np.cross(b, c)) / 6, np.linalg.norm(np.cross(b - a, c - a), axis=1))
    )
    sides = np.column_stack([starts[firsts], ends[firsts], pieces[firsts // 3]])
    is_open, surplus = np.bincount(side_of) % 2 == 1, np.bincount(side_of, np.sign(ends - starts))
    volumes = np.where(np.abs(volumes) > 1e-9 * sizes**1.5, volumes, 0)
    return Shells(triangles, pieces, volumes, sides[is_open], sides[~is_open & (surplus != 0)])
