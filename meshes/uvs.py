"""Texture coordinates.

A mesh stores a (u, v) for each entry of its faces, not for each vertex, so that a seam splits no vertex.
"""

import numpy as np
from numpy.typing import ArrayLike

from ..arrays.rows import Rows, frozen
from ..runtime.devices import host_view


def stored_uvs(faces: Rows, uvs: np.ndarray) -> np.ndarray | None:
    """Return a read-only copy of (entries, 2) UVs, or None if no face has any.

    A face with even one NaN counts as having no UVs, so all of its values become NaN.
    """
    uvs = np.array(uvs, float)
    is_missing = np.isnan(uvs)
    if is_missing.any():
        face_of_entry = faces.row_of_entry()
        incomplete_faces = face_of_entry[is_missing.any(axis=1)]
        uvs[np.isin(face_of_entry, incomplete_faces)] = np.nan
    return None if np.isnan(uvs).all() else frozen(uvs)


def _entry_mask(faces: Rows) -> np.ndarray:
    """Return a mask in the shape of `Mesh.faces`, which is False at the padding."""
    lengths = faces.lengths()
    width = lengths.max() if faces.size else 3
    return np.arange(width) < lengths[:, None]


def checked_uvs(uvs: ArrayLike | None, faces: Rows, num_nodes: int) -> np.ndarray | None:
    """Check a user's UVs, given by vertex or by corner, and return them as a mesh stores them."""
    if uvs is None:
        return None
    array = host_view(uvs, "uvs")
    if array.dtype.kind not in "iuf":
        raise TypeError(f"uvs must hold real numbers, not {array.dtype}")

    is_entry = _entry_mask(faces)
    shape_by_vertex = (num_nodes, 2)
    shape_by_corner = (*is_entry.shape, 2)
    if array.shape == shape_by_vertex:
        by_entry = array[faces.entries]
    elif array.shape == shape_by_corner:
        by_entry = array[is_entry]
    else:
        raise ValueError(
            f"uvs must have shape {shape_by_vertex} by vertex or {shape_by_corner} by corner, "
            f"not {array.shape}"
        )
    if np.isinf(by_entry).any():
        raise ValueError("uvs must be finite, or NaN for a face that has none")
    return stored_uvs(faces, by_entry)


def padded_uvs(faces: Rows, uvs: np.ndarray) -> np.ndarray:
    """Return (entries, 2) UVs as a (faces, k, 2) table that is padded with NaN."""
    is_entry = _entry_mask(faces)
    table = np.full((*is_entry.shape, 2), np.nan)
    table[is_entry] = uvs
    return table


def uvs_by_vertex(faces: Rows, uvs: np.ndarray, num_nodes: int) -> np.ndarray | None:
    """Return (entries, 2) UVs as an (n, 2) table, or None if there is a seam or a face that has none.

    A vertex that is in no face gets (0, 0).
    """
    table = np.zeros((num_nodes, 2))
    table[faces.entries] = uvs
    return table if np.array_equal(table[faces.entries], uvs) else None
