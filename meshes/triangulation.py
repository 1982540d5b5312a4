"""Cutting polygons into triangles that cover them, and nothing else.

Most polygons become fans. The others are laid flat and cut by ear clipping: here if they are small, and in
`large_polygons` if not. An ear is a convex corner whose triangle holds no other corner.
"""

import numpy as np

from ..arrays.rows import Rows, spans, starts_of
from ..runtime.compiling import compiled, inline
from .corner_tree import NOISE
from .large_polygons import ANY_CORNERS, EARS, NEXT, PREVIOUS, large_polygon_ears
from .topology import fan_triangles

# Up to this many corners, the plain search is quicker than building a tree, though it is quadratic or worse.
_MOST_PLAIN_CORNERS = 256
# A fan's triangle may face backward by this share of its polygon's area, which rounding can account for.
_BACKWARD_TOLERANCE = 1e-9
# This is about 1 over the golden ratio, so the fractional parts of its multiples are spread irregularly.
_GOLDEN_FRACTION = 0.618
# Divisors are kept above this, since a degenerate polygon has no size.
_TINY = 1e-300
# A clipped corner has this in place of the corner before it.
_CLIPPED = -1


@inline
def _doubled_area(flat: np.ndarray, a: int, b: int, c: int) -> float:
    """Return twice the area of the triangle of three corners. It is negative if they run clockwise."""
    ab_x = flat[b, 0] - flat[a, 0]
    ab_y = flat[b, 1] - flat[a, 1]
    ac_x = flat[c, 0] - flat[a, 0]
    ac_y = flat[c, 1] - flat[a, 1]
    return ab_x * ac_y - ab_y * ac_x


@inline
def _coincide(flat: np.ndarray, a: int, b: int) -> bool:
    """Return whether two corners have the same position."""
    return (flat[a, 0] == flat[b, 0]) & (flat[a, 1] == flat[b, 1])


@compiled
def _clip_ears(
    flat: np.ndarray,
    starts: np.ndarray,
    order: np.ndarray,
    rank: np.ndarray,
    links: np.ndarray,
    triangles: np.ndarray,
) -> None:
    """Fill `triangles` with the ears of each polygon in turn.

    Args:
        flat: The (corners, 2) positions. Each polygon is counterclockwise and of unit size.
        starts: Each polygon's first corner, and at the end the number of corners.
        order: The corners, sorted by x within each polygon.
        rank: Each corner's index in `order`.
        links: (corners, 2) scratch space for each corner's neighbors on what remains of its outline.
    """
    triangle_count = 0
    for polygon in range(len(starts) - 1):
        first = starts[polygon]
        stop = starts[polygon + 1]
        for corner in range(first, stop):
            links[corner, PREVIOUS] = corner - 1
            links[corner, NEXT] = corner + 1
        links[first, PREVIOUS] = stop - 1
        links[stop - 1, NEXT] = first

        b = first  # The corner under test, between its neighbors a and c.
        remaining = stop - first
        misses = 0
        while remaining > 2:
            a = links[b, PREVIOUS]
            c = links[b, NEXT]
            # Each whole lap that clips nothing lowers the standard by one level.
            standard = misses // remaining
            area = _doubled_area(flat, a, b, c)
            clips = standard >= ANY_CORNERS or (area > NOISE if standard == EARS else abs(area) <= NOISE)

            if clips and standard == EARS:
                # Only a corner within the triangle's range of x can lie in it.
                for index in range(min(rank[a], rank[b], rank[c]), max(rank[a], rank[b], rank[c])):
                    p = order[index]
                    if links[p, PREVIOUS] < 0:  # It has been clipped.
                        continue
                    # Positions are compared, since a hole's bridge visits its ends twice.
                    if _coincide(flat, p, a) | _coincide(flat, p, b) | _coincide(flat, p, c):
                        continue
                    area_abp = _doubled_area(flat, a, b, p)
                    area_bcp = _doubled_area(flat, b, c, p)
                    area_cap = _doubled_area(flat, c, a, p)
                    if min(area_abp, area_bcp, area_cap) >= -NOISE:
                        clips = False
                        break

            if clips:
                triangles[triangle_count, 0] = a
                triangles[triangle_count, 1] = b
                triangles[triangle_count, 2] = c
                triangle_count += 1
                links[a, NEXT] = c
                links[c, PREVIOUS] = a
                links[b, PREVIOUS] = _CLIPPED
                remaining -= 1
                misses = 0
                b = links[c, NEXT]
            else:
                misses += 1
                b = c


def _flattened(points: np.ndarray, faces: Rows, normals: np.ndarray) -> np.ndarray:
    """Return each corner's 2-D position in its polygon's plane.

    There each polygon is counterclockwise and of unit size.
    """
    lengths = faces.lengths()
    starts = starts_of(lengths)
    face_of_corner = faces.row_of_entry()
    offsets = points[faces.entries] - points[faces.entries[starts]][face_of_corner]

    # The axes come from the polygon's own corners, so that a turned or scaled mesh is cut alike. Irregular
    # weights set them askew, so that the corners of a straight side don't tie when they are sorted by x.
    weights = 1 + (spans(0, lengths) * _GOLDEN_FRACTION) % 1
    direction = np.add.reduceat(offsets * weights[:, None], starts)
    y_axes = np.cross(normals, direction)
    x_axes = np.cross(y_axes, normals)
    axes = np.stack([x_axes, y_axes], axis=1)
    axes /= np.maximum(np.linalg.norm(axes, axis=2, keepdims=True), _TINY)

    flat = np.einsum("kij,kj->ki", axes[face_of_corner], offsets)
    radii = np.maximum.reduceat(np.linalg.norm(flat, axis=1), starts)
    flat /= np.maximum(radii, _TINY)[face_of_corner, None]
    return flat


def _small_polygons_ears(flat: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Return the (m, 3) triangles, as rows of `flat`, of polygons whose corners follow one another there."""
    starts = starts_of(lengths)
    order = np.lexsort([flat[:, 1], flat[:, 0], np.repeat(starts, lengths)])  # By polygon, x, and then y.
    rank = np.empty_like(order)
    rank[order] = np.arange(len(order))
    links = np.empty((len(flat), 2), np.int64)
    triangles = np.empty((len(flat) - 2 * len(lengths), 3), np.int64)
    _clip_ears(flat, np.append(starts, len(flat)), order, rank, links, triangles)
    return triangles


def _ears(points: np.ndarray, faces: Rows, normals: np.ndarray) -> np.ndarray:
    """Cut each face by ear clipping, and return the (m, 3) triangles as indices of `faces.entries`."""
    flat = _flattened(points, faces, normals)
    lengths = faces.lengths()
    starts = starts_of(lengths)
    triangles = np.empty((len(flat) - 2 * faces.size, 3), np.int64)

    is_small = lengths <= _MOST_PLAIN_CORNERS
    if is_small.any():
        corners = spans(starts[is_small], lengths[is_small])
        ears = _small_polygons_ears(flat[corners], lengths[is_small])
        triangles[np.repeat(is_small, lengths - 2)] = corners[ears]

    for face in np.flatnonzero(~is_small):
        start = starts[face]
        ears = large_polygon_ears(flat[start : start + lengths[face]])
        first_triangle = start - 2 * face  # Each earlier face has two triangles fewer than corners.
        triangles[first_triangle : first_triangle + len(ears)] = start + ears
    return triangles


def triangle_entries(faces: Rows, points: np.ndarray | None) -> np.ndarray:
    """Return the faces' (m, 3) triangles as indices of `faces.entries`. A face of k corners gives k - 2.

    The faces keep their order. Each is a fan around its first corner, unless one of those triangles would
    face backward. With no points, all are fans.
    """
    entry_indices = np.arange(len(faces.entries), dtype=np.int32)
    triangles = fan_triangles(faces._replace(entries=entry_indices))
    if points is None or len(triangles) == faces.size:
        return triangles

    lengths = faces.lengths()
    triangle_counts = lengths - 2
    first_triangles = starts_of(triangle_counts)
    a, b, c = points[faces.entries[triangles.T]]
    with np.errstate(all="ignore"):
        # The length of each normal is twice its triangle's area, so a fan's normals add up to its face's.
        fan_normals = np.cross(b - a, c - a)
        face_normals = np.add.reduceat(fan_normals, first_triangles)
        forward = np.repeat(face_normals, triangle_counts, axis=0)
        is_backward = np.einsum("ij,ij->i", fan_normals + _BACKWARD_TOLERANCE * forward, forward) < 0
        needs_ears = np.logical_or.reduceat(is_backward, first_triangles)
        if needs_ears.any():
            corners = spans(starts_of(lengths)[needs_ears], lengths[needs_ears])
            ears = _ears(points, faces.picked(needs_ears), face_normals[needs_ears])
            triangles[np.repeat(needs_ears, triangle_counts)] = corners[ears]
    return triangles
