"""Texture coordinates. They are kept as a row for each entry of the faces, since seams split no vertex."""

import numpy as np
from numpy.typing import ArrayLike

from ..arrays.rows import Rows, frozen
from ..runtime.devices import host_view


def whole_faces(faces: Rows, corners: np.ndarray) -> np.ndarray | None:
    """A read-only copy in which a face that lacks one number has none, or None if no face has any."""
    corners = np.array(corners, float)
    if (missing := np.isnan(corners)).any():
        owners = faces.row_of_entry()
        corners[np.isin(owners, owners[missing.any(axis=1)])] = np.nan
    return None if np.isnan(corners).all() else frozen(corners)


def _filled(faces: Rows) -> np.ndarray:
    lengths = faces.lengths()
    return np.arange(lengths.max(initial=0 if faces.size else 3)) < lengths[:, None]


def checked_uvs(uvs: ArrayLike | None, faces: Rows, num_nodes: int) -> np.ndarray | None:
    if uvs is None:
        return None
    array, filled = host_view(uvs, "uvs"), _filled(faces)
    if array.dtype.kind not in "iuf":
        raise TypeError(f"uvs must hold real numbers, not {array.dtype}")
    if array.shape not in (shapes := ((num_nodes, 2), (*filled.shape, 2))):
        raise ValueError(
            f"uvs must have shape {shapes[0]} by vertex or {shapes[1]} by corner, not {array.shape}"
        )
    corners = array[faces.entries if array.ndim == 2 else filled]
    if np.isinf(corners).any():
        raise ValueError("uvs must be finite, or NaN for a face that has none")
    return whole_faces(faces, corners)


def padded(faces: Rows, corners: np.ndarray) -> np.ndarray:
    """As (faces, k, 2)."""
    filled = _filled(faces)
    table = np.full((*filled.shape, 2), np.nan)
    table[filled] = corners
    return table


def by_vertex(faces: Rows, corners: np.ndarray, num_nodes: int) -> np.ndarray | None:
    """As (n, 2), with 0 off the faces; or None if there is a seam or a face that has none."""
    table = np.zeros((num_nodes, 2))
    table[faces.entries] = corners
    return table if np.array_equal(table[faces.entries], corners) else None
