"""The vertices that `--pin` holds still.

Throughout, `connected` has the indices of the vertices that are on some edge. Stray ones don't count.
"""

import numpy as np

from ..arrays.rows import node_indices
from ..meshes import Mesh
from .terminal import note

_LEVEL_SHARE = 0.02  # A mesh is level if its height is at most this share of its extent.
_TOP_SHARE = 0.03  # The share of the height that counts as the top.


def _parse_indices(text: str) -> np.ndarray:
    """Return the whole numbers between commas or spaces."""
    try:
        return np.array([int(word) for word in text.replace(",", " ").split()], np.int64)
    except (ValueError, OverflowError):
        raise ValueError(f"--pin takes top, corners, none or indices such as 0,31, not {text!r}") from None


def _heights(points: np.ndarray) -> np.ndarray:
    """Return each point's y. A level sheet has no top, so its far edge serves: that is -z, or else -x."""
    extent = np.ptp(points, axis=0)
    if extent[1] > _LEVEL_SHARE * extent.max():
        return points[:, 1]
    return -points[:, 2 if extent[2] else 0]


def choose_pins(choice: str, points: np.ndarray, connected: np.ndarray) -> np.ndarray:
    """Return the vertices that the flag's value names. `points` have y up."""
    if choice == "none":
        return connected[:0]
    if choice not in ("top", "corners"):
        return _parse_indices(choice)
    points = points[connected]
    heights = _heights(points)
    top = np.flatnonzero(heights >= heights.max() - _TOP_SHARE * np.ptp(heights))
    if choice == "top":
        return connected[top]
    # The corners are the points of the top that lie farthest along its two upward diagonals.
    widest_axis = np.ptp(points[top], axis=0).argmax()
    across = points[top, widest_axis]
    left = top[(heights[top] - across).argmax()]
    right = top[(heights[top] + across).argmax()]
    return connected[np.unique([left, right])]


def pins_in_file(choice: str | None, mesh: Mesh) -> np.ndarray | None:
    """Return the vertices that `--pin` names for `color` and `check`, with y up, or None for none."""
    if choice in (None, "none"):
        return None
    if choice in ("top", "corners"):
        if mesh.points is None or not len(mesh.edges):
            raise ValueError(f"--pin {choice} needs a mesh with positions and edges; give indices")
        return choose_pins(choice, mesh.points, np.unique(mesh.edges))
    return node_indices(np.unique(_parse_indices(str(choice))), "--pin", mesh.num_nodes)


def note_loose_pieces(mesh: Mesh, sewn_pairs: np.ndarray, pins: np.ndarray, connected: np.ndarray) -> None:
    """Tell the user if there are pins, but some pieces of the mesh, as they are sewn, have none."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    if len(pins) == 0:
        return
    pairs = np.vstack([mesh.edges, sewn_pairs])
    graph = coo_array((np.ones(len(pairs), bool), pairs.T), shape=(mesh.num_nodes, mesh.num_nodes))
    _, piece_of_vertex = connected_components(graph, directed=False)
    pieces = np.unique(piece_of_vertex[connected])
    loose = np.setdiff1d(pieces, piece_of_vertex[pins])
    if loose.size:
        note(f"no pin holds {loose.size:,} of the mesh's {pieces.size:,} pieces, which fall")
