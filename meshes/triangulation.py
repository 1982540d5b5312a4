"""Cutting polygons into triangles that cover them, and nothing else."""

import numpy as np

from ..arrays.rows import Rows, spans, starts_of
from ..runtime.compiling import compiled, inline
from .large_polygons import large_polygon_ears
from .topology import fan_triangles

_CONVEX, _FLAT, _ANY = range(3)
# Up to this many corners, the plain search is quicker than building a tree, though it is quadratic or worse.
_MOST_PLAIN_CORNERS = 256


@inline
def _turn(flat: np.ndarray, a: int, b: int, c: int) -> float:
    return (flat[b, 0] - flat[a, 0]) * (flat[c, 1] - flat[a, 1]) - (flat[b, 1] - flat[a, 1]) * (
        flat[c, 0] - flat[a, 0]
    )


@inline
def _coincide(flat: np.ndarray, a: int, b: int) -> bool:
    return (flat[a, 0] == flat[b, 0]) & (flat[a, 1] == flat[b, 1])


@compiled
def _clip_ears(
    flat: np.ndarray,
    starts: np.ndarray,
    order: np.ndarray,
    rank: np.ndarray,
    links: np.ndarray,
    out: np.ndarray,
) -> None:
    """Each polygon is counterclockwise and of unit size. `order` sorts by x, and `rank` undoes that."""
    made, noise = 0, 1e-13
    for polygon in range(len(starts) - 1):
        first, stop = starts[polygon], starts[polygon + 1]
        for corner in range(first, stop):
            links[corner, 0], links[corner, 1] = corner - 1, corner + 1
        links[first, 0], links[stop - 1, 1] = stop - 1, first
        b, left, misses = first, stop - first, 0
        while left > 2:
            a, c = links[b, 0], links[b, 1]
            # Only a polygon that is flat or crosses itself has no ear, and is then given a worse one.
            wanted, turn = misses // left, _turn(flat, a, b, c)
            is_ear = wanted >= _ANY or (turn > noise if wanted == _CONVEX else abs(turn) <= noise)
            if is_ear and wanted == _CONVEX:
                for at in range(min(rank[a], rank[b], rank[c]), max(rank[a], rank[b], rank[c])):
                    p = order[at]
                    # A hole's bridge visits its ends twice.
                    if links[p, 0] < 0 or _coincide(flat, p, a) | _coincide(flat, p, b) | _coincide(
                        flat, p, c
                    ):
                        continue
                    if min(_turn(flat, a, b, p), _turn(flat, b, c, p), _turn(flat, c, a, p)) >= -noise:
                        is_ear = False
                        break
            if is_ear:
                out[made, 0], out[made, 1], out[made, 2] = a, b, c
                links[a, 1], links[c, 0], links[b, 0] = c, a, -1
                made, left, misses, b = made + 1, left - 1, 0, links[c, 1]
            else:
                misses, b = misses + 1, c


def _flattened(points: np.ndarray, faces: Rows, normals: np.ndarray) -> np.ndarray:
    """Each corner in its polygon's plane, where the polygon is counterclockwise and of unit size."""
    lengths, owners = faces.lengths(), faces.row_of_entry()
    starts = starts_of(lengths)
    offsets = points[faces.entries] - points[faces.entries[starts]][owners]
    # Axes from the polygon's own edges, so that a turned or scaled mesh is cut alike. They are askew, so
    # that the corners of a straight side don't tie.
    reach = np.add.reduceat(offsets * (1 + spans(0, lengths) * 0.618 % 1)[:, None], starts)
    v = np.cross(normals, reach)
    axes = np.stack([np.cross(v, normals), v], axis=1)
    axes /= np.maximum(np.linalg.norm(axes, axis=2, keepdims=True), 1e-300)
    flat = np.einsum("kij,kj->ki", axes[owners], offsets)
    flat /= np.maximum(np.maximum.reduceat(np.linalg.norm(flat, axis=1), starts), 1e-300)[owners, None]
    return flat


def _small_polygons_ears(flat: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    starts = starts_of(lengths)
    order = np.lexsort([flat[:, 1], flat[:, 0], np.repeat(starts, lengths)])
    rank, out = np.empty_like(order), np.empty((len(flat) - 2 * len(lengths), 3), np.int64)
    rank[order] = np.arange(len(order))
    _clip_ears(flat, np.append(starts, len(flat)), order, rank, np.empty((len(flat), 2), np.int64), out)
    return out


def _ears(points: np.ndarray, faces: Rows, normals: np.ndarray) -> np.ndarray:
    """For each triangle of each face in turn, where its corners are in `faces.entries`."""
    flat = _flattened(points, faces, normals)
    lengths = faces.lengths()
    starts = starts_of(lengths)
    places = np.empty((len(flat) - 2 * faces.size, 3), np.int64)
    is_small = lengths <= _MOST_PLAIN_CORNERS
    if is_small.any():
        corners = spans(starts[is_small], lengths[is_small])
        ears = _small_polygons_ears(flat[corners], lengths[is_small])
        places[np.repeat(is_small, lengths - 2)] = corners[ears]
    for face in np.flatnonzero(~is_small):
        start = starts[face]
        ears = large_polygon_ears(flat[start : start + lengths[face]])
        first_triangle = start - 2 * face
        places[first_triangle : first_triangle + len(ears)] = start + ears
    return places


def triangle_places(faces: Rows, points: np.ndarray | None) -> np.ndarray:
    """For each triangle, where its corners are in `faces.entries`. A face of k corners gives k - 2, in turn.

    A polygon is a fan around its first corner, unless one of those triangles would face backward.
    """
    places = fan_triangles(faces._replace(entries=np.arange(len(faces.entries), dtype=np.int32)))
    if points is None or len(places) == faces.size:
        return places
    counts, (a, b, c) = faces.lengths() - 2, points[faces.entries[places.T]]
    with np.errstate(all="ignore"):
        normals = np.add.reduceat(each := np.cross(b - a, c - a), starts_of(counts))
        sums = np.repeat(normals, counts, axis=0)
        is_concave = np.logical_or.reduceat(
            np.einsum("ij,ij->i", each + 1e-9 * sums, sums) < 0, starts_of(counts)
        )
        if is_concave.any():
            own = spans(starts_of(counts + 2)[is_concave], counts[is_concave] + 2)
            places[np.repeat(is_concave, counts)] = own[
                _ears(points, faces.picked(is_concave), normals[is_concave])
            ]
    return places
