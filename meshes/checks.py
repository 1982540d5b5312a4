"""Checks of the arrays that a mesh is made from, and their conversion to what a `Mesh` stores."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from ..arrays.rows import Rows, frozen, index_rows
from ..runtime.devices import host_view
from ..runtime.kinds import Array
from .topology import ANY_CELL_CORNERS, CELL_CORNERS


def checked_points(points: ArrayLike, name: str = "points") -> np.ndarray:
    """Return a float64 (n, 3) copy of finite 2-D or 3-D points. 2-D points get z = 0."""
    array = host_view(points, name)
    if array.shape == (0,):
        array = array.reshape(0, 3)
    if array.ndim != 2 or array.shape[1] not in (2, 3):
        raise ValueError(f"{name} must be an (n, 3) or (n, 2) array, not of shape {array.shape}")
    result = np.zeros((len(array), 3))
    result[:, : array.shape[1]] = array
    if not np.isfinite(result).all():
        row = int(np.argmin(np.isfinite(result).all(axis=1)))
        raise ValueError(f"{name} must be finite, but row {row} is {result[row].tolist()}")
    return result


def are_stored_points(points: Array) -> bool:
    """Return whether `points` already is what `checked_points` would make of it, and so needs no copy."""
    if not isinstance(points, np.ndarray) or points.shape[1:] != (3,) or points.dtype != float:
        return False
    return bool(points.flags.carray and np.isfinite(points).all())


def checked_labels(labels: ArrayLike | None, count: int) -> np.ndarray | None:
    """Return a read-only copy of the labels of `count` nodes, or None if none are given."""
    if labels is None:
        return None
    array = np.array(labels)
    if array.shape != (count,):
        raise ValueError(f"labels must have one value a node ({count}), not shape {array.shape}")
    return frozen(array)


def _checked_elements(
    source: Array,
    name: str,
    num_nodes: int | None,
    *,
    is_allowed: Callable[[np.ndarray], np.ndarray],
    allowed_in_words: str,
) -> Rows:
    """Return elements as read-only rows with no padding.

    Args:
        source: An array padded with -1, a list of lists, `Rows`, or None for no elements.
        name: What errors call the elements.
        num_nodes: The limit on their indices, if it is known.
        is_allowed: Tells for each of an array of node counts whether an element may have that many.
        allowed_in_words: The same rule, for the error.
    """
    rows = index_rows([] if source is None else source, name, num_nodes)
    is_internal = isinstance(source, Rows)  # Rows come from our own code, read-only and with no padding.
    if not is_internal:
        rows = rows.keeping(rows.entries >= 0)

    # Where all rows have one width, the first stands for them all.
    lengths = np.full(min(rows.size, 1), rows.width) if rows.width else rows.lengths()
    fits = is_allowed(lengths)
    if not fits.all():
        row = int(np.argmin(fits))
        raise ValueError(f"{name} need {allowed_in_words} vertices, but row {row} has {lengths[row]}")

    if is_internal:
        return rows
    # With a copy, the caller can't change indices that have been checked.
    return rows._replace(entries=frozen(rows.entries.copy()))


def checked_rows_of_width(source: Array, name: str, num_nodes: int | None, width: int) -> Rows:
    """Return elements that must all have exactly `width` nodes."""
    return _checked_elements(
        source, name, num_nodes, is_allowed=lambda lengths: lengths == width, allowed_in_words=str(width)
    )


def checked_faces(source: Array, num_nodes: int | None) -> Rows:
    """Return faces, which must have at least three nodes each."""
    return _checked_elements(
        source, "faces", num_nodes, is_allowed=lambda lengths: lengths >= 3, allowed_in_words="at least 3"
    )


def checked_lines(source: Array, num_nodes: int | None, *, may_have_midpoints: bool) -> Rows:
    """Return lines, which have two ends, and further nodes after those only if they `may_have_midpoints`."""
    if not may_have_midpoints:
        return checked_rows_of_width(source, "lines", num_nodes, width=2)
    return _checked_elements(
        source, "lines", num_nodes, is_allowed=lambda lengths: lengths >= 2, allowed_in_words="2"
    )


def checked_cells(source: Array, num_nodes: int | None) -> Rows:
    """Return cells, each of which must have the node count of a known kind of cell."""
    return _checked_elements(
        source,
        "cells",
        num_nodes,
        is_allowed=lambda lengths: np.isin(lengths, list(ANY_CELL_CORNERS)),
        allowed_in_words=" or ".join(map(str, sorted(CELL_CORNERS))),
    )


def stored_corner_counts(counts: np.ndarray | None, rows: Rows) -> np.ndarray | None:
    """Return a read-only count of corners for each element, or None if all their nodes are corners.

    `counts` has a value for each element, or one for them all.
    """
    if counts is None or (counts == (rows.width or rows.lengths())).all():
        return None
    return frozen(np.broadcast_to(counts, rows.size).astype(np.int32))


def face_corner_counts(faces: Rows, quadratic: ArrayLike) -> np.ndarray | None:
    """Return the stored corner counts of faces, given the `quadratic` argument of `Mesh`."""
    is_marked = host_view(quadratic, "quadratic")
    if is_marked.dtype != bool or is_marked.shape not in ((), (faces.size,)):
        raise ValueError(f"quadratic must be True, False, or one of those for each of {faces.size} faces")
    if not is_marked.any():
        return None
    # A second-order triangle has 6 or 7 nodes, and a quad 8 or 9: a corner and a midpoint for each side,
    # and perhaps a center.
    lengths = faces.lengths()
    is_quadratic = is_marked & (lengths >= 6) & (lengths <= 9)
    return stored_corner_counts(np.where(is_quadratic, lengths // 2, lengths), faces)


def cell_corner_counts(cells: Rows) -> np.ndarray | None:
    """Return the stored corner counts of cells, as their node counts imply them."""
    lengths = [cells.width] if cells.width else cells.lengths()
    distinct_lengths, kind_of_cell = np.unique(lengths, return_inverse=True)
    corners_of_kind = np.array([ANY_CELL_CORNERS.get(length, 0) for length in distinct_lengths], int)
    return stored_corner_counts(corners_of_kind[kind_of_cell], cells)
