"""VTK's cell types, for its legacy and XML files."""

from typing import Any

import numpy as np

from ...arrays.rows import Rows
from ..mesh import Mesh, element_rows, polygons, polyhedra
from ..topology import CELL_CORNERS
from .cursor import Numbers
from .elements import Elements, windows

POLY_VERTEX, POLY_LINE, STRIP, POLYGON = 2, 4, 6, 7

# For each kind, the type of an element of so many nodes.
_TYPES = {
    "lines": {2: 3, 3: 21},
    "faces": {3: 5, 4: 9, 6: 22, 7: 34, 8: 23, 9: 28},
    "cells": {4: 10, 8: 12, 6: 13, 5: 14, 10: 24, 20: 25, 15: 26, 13: 27, 27: 29, 18: 32},
}
# For each type, its kind, its corners and its node count.
_SHAPES = {
    code: (
        kind,
        CELL_CORNERS[nodes] if kind == "cells" else 2 if kind == "lines" else 3 if nodes in (3, 6, 7) else 4,
        nodes,
    )
    for kind, codes in _TYPES.items()
    for nodes, code in codes.items()
}
_SHAPES |= {8: ("faces", 4, 4), 11: ("cells", 8, 8), 30: ("faces", 4, 6), 31: ("cells", 6, 12)}
_SHAPES |= {33: ("cells", 8, 24), 35: ("lines", 2, 4), 37: ("cells", 5, 19)}
# Lagrange and Bezier cells have any order, even another along each axis.
_ANY_ORDER = [
    ("lines", 2),
    ("faces", 3),
    ("faces", 4),
    ("cells", 4),
    ("cells", 8),
    ("cells", 6),
    ("cells", 5),
]
_SHAPES |= {first + k: (*shape, 0) for first in (68, 75) for k, shape in enumerate(_ANY_ORDER)}
FACE_TYPES = [POLYGON, *(code for code, shape in _SHAPES.items() if shape[0] == "faces")]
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
    types.refuse(~np.isin(codes, known), "cell type {} is not supported")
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
            kind, corners, nodes = _SHAPES[code]
            is_wrong = lengths != nodes if nodes else lengths < corners
            types.refuse(
                chosen & is_wrong, f"a cell of type {{}} must have {nodes or f'at least {corners}'} nodes"
            )
            ordered = cells.table()[:, _CORNERS[code]] if code in _CORNERS else cells
            elements.add(kind, ordered, corners=corners, positions=positions)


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
    corners = (
        np.full(rows.size, 2)
        if kind == "lines"
        else (polygons if kind == "faces" else polyhedra)(mesh).lengths()
    )
    for nodes in np.flatnonzero(np.bincount(lengths)).tolist():
        chosen = (lengths == nodes) & ((kind != "faces") | (nodes <= 4) | (corners < nodes))
        if not chosen.any():
            continue
        if nodes not in _TYPES[kind] or (corners[chosen] != _SHAPES[_TYPES[kind][nodes]][1]).any():
            raise ValueError(
                f"the mesh's {kind} of {nodes} nodes can't be written as VTU, which takes up to second order"
            )
        if kind == "cells" and nodes > CELL_CORNERS[nodes]:
            own = np.repeat(chosen, lengths)
            entries[own] = _in_vtk_order(entries[own].reshape(-1, nodes), mesh.points).reshape(-1)
        codes[chosen] = _TYPES[kind][nodes]
    return rows._replace(entries=entries), codes
