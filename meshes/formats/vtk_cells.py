"""VTK's cell types, for its legacy and XML files."""

from typing import Any

import numpy as np

from ...arrays.rows import Rows
from ..mesh import Mesh, element_rows
from ..topology import CELL_CORNERS
from .elements import Elements, windows
from .source import Numbers

POLY_VERTEX, POLY_LINE, STRIP, POLYGON = 2, 4, 6, 7

# For each kind, the type of an element of so many nodes.
_TYPES = {
    "lines": {2: 3, 3: 21},
    "faces": {3: 5, 4: 9, 6: 22, 7: 34, 8: 23, 9: 28},
    "cells": {4: 10, 8: 12, 6: 13, 5: 14, 10: 24, 20: 25, 15: 26, 13: 27, 27: 29, 18: 32},
}
_SHAPES = {code: (kind, [nodes]) for kind, codes in _TYPES.items() for nodes, code in codes.items()}
_SHAPES |= {8: ("faces", [4]), 11: ("cells", [8])}
# Lagrange cells of first and second order.
_SHAPES |= {68: ("lines", [2, 3]), 69: ("faces", [3, 6, 7]), 70: ("faces", [4, 9]), 71: ("cells", [4, 10])}
_SHAPES |= {72: ("cells", [8, 27]), 73: ("cells", [6, 18])}
FACE_TYPES = [POLYGON, *(code for code, (kind, _) in _SHAPES.items() if kind == "faces")]
# Pixels and voxels list their corners in raster order.
_CORNERS = {8: [0, 1, 3, 2], 11: [0, 1, 3, 2, 4, 5, 7, 6]}

# The corners that each further node of a second-order cell lies amid, in VTK's order.
_MIDDLES = {
    4: "01 12 20 03 13 23",
    5: "01 12 23 30 04 14 24 34 0123",
    6: "01 12 20 34 45 53 03 14 25 0143 1254 2035",
    8: "01 12 23 30 45 56 67 74 04 15 26 37 0374 1265 0154 2376 0123 4567 01234567",
}


def add_cells(elements: Elements, rows: Rows, types: Numbers, first: int = 0) -> None:
    """Add cells whose positions in the file count from `first`."""
    codes, lengths = types.integers("cell type"), rows.lengths()
    known = [0, 1, POLY_VERTEX, POLY_LINE, STRIP, POLYGON, *_SHAPES]
    types.refuse(
        ~np.isin(codes, known), "cell type {} is not supported; polyhedra and orders above 2 are not"
    )
    types.refuse((codes < POLY_VERTEX) & (lengths > 1), "a cell of type {} has several nodes")
    for code in np.flatnonzero(np.bincount(codes)).tolist():
        chosen = codes == code
        cells, positions = rows.picked(chosen), first + np.flatnonzero(chosen)
        if code in (POLY_LINE, STRIP):
            table, owners = windows(cells, 2 if code == POLY_LINE else 3)
            elements.add("lines" if code == POLY_LINE else "faces", table, positions=positions[owners])
        elif code == POLYGON:
            types.refuse(chosen & (lengths < 3), "a polygon has fewer than 3 vertices")
            elements.add("faces", cells, positions=positions)
        elif code in _SHAPES:
            kind, sizes = _SHAPES[code]
            wanted = " or ".join(map(str, sizes))
            types.refuse(chosen & ~np.isin(lengths, sizes), f"a cell of type {{}} must have {wanted} nodes")
            corners = cells.table()[:, _CORNERS[code]] if code in _CORNERS else cells
            elements.add(kind, corners, quadratic=True, positions=positions)


def rows_from_ends(indices: np.ndarray, ends: Numbers) -> Rows:
    lengths = np.diff(ends.integers("offset"), prepend=0)
    ends.refuse(lengths < 0, "offset {} is less than the one before it")
    if lengths.sum() != len(indices):
        ends.cursor.fail(
            f"the offsets end at {lengths.sum():,}, but there are {len(indices):,} vertex indices"
        )
    return Rows.from_lengths(indices, lengths)


def _in_vtk_order(cells: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Gmsh, Medit and TetGen each have their own order for midpoints; where the nodes lie tells which."""
    from scipy.optimize import linear_sum_assignment

    corners, sample = CELL_CORNERS[cells.shape[1]], points[cells[:: max(len(cells) // 200, 1)]]
    middles = _MIDDLES[corners].split()[: cells.shape[1] - corners]
    expected = np.stack([sample[:, [*map(int, middle)]].mean(axis=1) for middle in middles], axis=1)
    distances = np.linalg.norm(expected[:, :, None] - sample[:, None, corners:], axis=3).sum(axis=0)
    return cells[:, [*range(corners), *(corners + linear_sum_assignment(distances)[1])]]


def typed_cells(mesh: Mesh, kind: str) -> tuple[Rows, np.ndarray]:
    """A mesh's lines, faces or cells as VTK has them, and their types."""
    rows = element_rows(mesh)[kind]
    lengths, entries = rows.lengths(), rows.entries.copy()
    codes: Any = np.full(rows.size, POLYGON, np.uint8)
    for nodes in np.flatnonzero(np.bincount(lengths)).tolist():
        chosen = lengths == nodes
        if kind == "cells" and nodes not in _TYPES[kind]:
            raise ValueError(f"VTK has no cell of {nodes} nodes")
        if kind == "cells" and nodes > CELL_CORNERS[nodes]:
            own = np.repeat(chosen, lengths)
            entries[own] = _in_vtk_order(entries[own].reshape(-1, nodes), mesh.points).reshape(-1)
        if kind == "faces" and nodes > 4:
            chosen &= False if mesh._quadratic is None else mesh._quadratic
        codes[chosen] = _TYPES[kind].get(nodes, POLYGON)
    return rows._replace(entries=entries), codes
