"""Converting between a mesh's elements and VTK's typed cells, for both its legacy and its XML files."""

from typing import NamedTuple

import numpy as np

from ...arrays.rows import Rows
from ..mesh import Mesh, element_rows, polygons, polyhedra
from ..topology import CELL_CORNERS
from .base_cursor import BaseCursor
from .elements import Elements, Shape, windows
from .parsed_numbers import Numbers

# The types that are not of one shape.
_EMPTY_CELL = 0
_VERTEX = 1
POLY_VERTEX = 2
POLY_LINE = 4
STRIP = 6
POLYGON = 7

_PIXEL = 8
_VOXEL = 11
# Those two list their corners in raster order. These permutations give a quad's and a hexahedron's.
_FROM_RASTER_ORDER = {_PIXEL: [0, 1, 3, 2], _VOXEL: [0, 1, 3, 2, 4, 5, 7, 6]}

# The types that are written as well as read. No two of one kind have the same number of nodes.
_WRITTEN_SHAPES = {
    3: Shape("lines", nodes=2, corners=2),
    21: Shape("lines", nodes=3, corners=2),
    5: Shape("faces", nodes=3, corners=3),
    22: Shape("faces", nodes=6, corners=3),
    34: Shape("faces", nodes=7, corners=3),
    9: Shape("faces", nodes=4, corners=4),
    23: Shape("faces", nodes=8, corners=4),
    28: Shape("faces", nodes=9, corners=4),
    10: Shape("cells", nodes=4, corners=4),
    24: Shape("cells", nodes=10, corners=4),
    14: Shape("cells", nodes=5, corners=5),
    27: Shape("cells", nodes=13, corners=5),
    13: Shape("cells", nodes=6, corners=6),
    26: Shape("cells", nodes=15, corners=6),
    32: Shape("cells", nodes=18, corners=6),
    12: Shape("cells", nodes=8, corners=8),
    25: Shape("cells", nodes=20, corners=8),
    29: Shape("cells", nodes=27, corners=8),
}
_TYPES_BY_KIND_AND_NODES = {(shape.kind, shape.nodes): code for code, shape in _WRITTEN_SHAPES.items()}

_READ_ONLY_SHAPES = {
    35: Shape("lines", nodes=4, corners=2),
    _PIXEL: Shape("faces", nodes=4, corners=4),
    30: Shape("faces", nodes=6, corners=4),
    37: Shape("cells", nodes=19, corners=5),
    31: Shape("cells", nodes=12, corners=6),
    _VOXEL: Shape("cells", nodes=8, corners=8),
    33: Shape("cells", nodes=24, corners=8),
}

# Lagrange and Bezier cells may have any order, and even another along each axis. Each of the two families
# numbers these shapes in turn from its first type.
_FIRST_LAGRANGE_TYPE = 68
_FIRST_BEZIER_TYPE = 75
_ANY_NODES = 0
_ANY_ORDER_FAMILY = (
    Shape("lines", _ANY_NODES, corners=2),
    Shape("faces", _ANY_NODES, corners=3),
    Shape("faces", _ANY_NODES, corners=4),
    Shape("cells", _ANY_NODES, corners=4),
    Shape("cells", _ANY_NODES, corners=8),
    Shape("cells", _ANY_NODES, corners=6),
    Shape("cells", _ANY_NODES, corners=5),
)

_SHAPES = (
    _WRITTEN_SHAPES
    | _READ_ONLY_SHAPES
    | dict(enumerate(_ANY_ORDER_FAMILY, _FIRST_LAGRANGE_TYPE))
    | dict(enumerate(_ANY_ORDER_FAMILY, _FIRST_BEZIER_TYPE))
)
_KNOWN_TYPES = [_EMPTY_CELL, _VERTEX, POLY_VERTEX, POLY_LINE, STRIP, POLYGON, *_SHAPES]

FACE_TYPES = [POLYGON, *(code for code, shape in _SHAPES.items() if shape.kind == "faces")]
"""The types of cell that each give one face."""

# For a second-order cell of so many corners, a word for each further node in VTK's order.
# Its digits are the corners that the node lies amid.
_MIDPOINT_CORNERS = {
    4: "01 12 20 03 13 23",
    5: "01 12 23 30 04 14 24 34 0123",
    6: "01 12 20 34 45 53 03 14 25 0143 1254 2035",
    8: "01 12 23 30 45 56 67 74 04 15 26 37 0374 1265 0154 2376 0123 4567 01234567",
}
# The order of a mesh's midpoints is judged from about this many of its cells.
_SAMPLE_CELLS = 200


class TypedCells(NamedTuple):
    """Cells as VTK has them: their nodes in its order, and a uint8 type for each."""

    rows: Rows
    types: np.ndarray


def uniform_types(code: int, count: int, cursor: BaseCursor) -> Numbers:
    """Return types for `count` cells whose section implies their type. Errors will point to the mark."""
    return Numbers(np.full(count, code), None, cursor)


def _refuse_wrong_lengths(types: Numbers, is_chosen: np.ndarray, lengths: np.ndarray, shape: Shape) -> None:
    """Fail at the first of the chosen cells that has a number of nodes which its shape can't have."""
    if shape.nodes == _ANY_NODES:
        is_wrong = lengths < shape.corners
        expected = f"at least {shape.corners}"
    else:
        is_wrong = lengths != shape.nodes
        expected = str(shape.nodes)
    types.refuse(is_chosen & is_wrong, f"a cell of type {{}} must have {expected} nodes")


def add_cells(elements: Elements, rows: Rows, types: Numbers, first_position: int = 0) -> None:
    """Add cells of any types, but for vertices. `first_position` is the number of cells before these.

    Polylines become segments, and strips become triangles.
    """
    codes = types.integers("cell type")
    lengths = rows.lengths()
    types.refuse(~np.isin(codes, _KNOWN_TYPES), "cell type {} is not supported")
    types.refuse((codes <= _VERTEX) & (lengths > 1), "a cell of type {} has several nodes")
    for code in np.flatnonzero(np.bincount(codes)).tolist():
        is_chosen = codes == code
        cells = rows.picked(is_chosen)
        positions = first_position + np.flatnonzero(is_chosen)
        if code == POLY_LINE:
            segments, owners = windows(cells, 2)
            elements.add("lines", segments, positions=positions[owners])
        elif code == STRIP:
            triangles, owners = windows(cells, 3)
            elements.add("faces", triangles, positions=positions[owners])
        elif code == POLYGON:
            types.refuse(is_chosen & (lengths < 3), "a polygon has fewer than 3 vertices")
            elements.add("faces", cells, positions=positions)
        elif code in _SHAPES:
            shape = _SHAPES[code]
            _refuse_wrong_lengths(types, is_chosen, lengths, shape)
            if code in _FROM_RASTER_ORDER:
                cells = Rows.uniform(cells.table()[:, _FROM_RASTER_ORDER[code]])
            elements.add(shape.kind, cells, corners=shape.corners, positions=positions)


def rows_from_ends(indices: np.ndarray, ends: Numbers) -> Rows:
    """Split VTK's connectivity into rows, given the offset at which each row ends."""
    lengths = np.diff(ends.integers("offset"), prepend=0)
    ends.refuse(lengths < 0, "offset {} is less than the one before it")
    total = lengths.sum()
    if total != len(indices):
        ends.cursor.fail(f"the offsets end at {total:,}, but there are {len(indices):,} vertex indices")
    return Rows.from_lengths(indices, lengths)


def _in_vtk_order(cells: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return second-order cells of one shape, (m, nodes), with their midpoints in VTK's order.

    Gmsh, Medit and TetGen each have their own order. It is found by matching where the midpoints of some
    cells lie to where VTK expects them.
    """
    from scipy.optimize import linear_sum_assignment

    num_nodes = cells.shape[1]
    num_corners = CELL_CORNERS[num_nodes]
    sample = points[cells[:: max(len(cells) // _SAMPLE_CELLS, 1)]]
    expected_midpoints = []
    for digits in _MIDPOINT_CORNERS[num_corners].split()[: num_nodes - num_corners]:
        corners = [int(digit) for digit in digits]
        expected_midpoints.append(sample[:, corners].mean(axis=1))
    expected = np.stack(expected_midpoints, axis=1)
    actual = sample[:, num_corners:]
    # distances[i, j] is from VTK's midpoint i to the cells' midpoint j, summed over the sample.
    distances = np.linalg.norm(expected[:, :, None] - actual[:, None], axis=3).sum(axis=0)
    _, matches = linear_sum_assignment(distances)
    return cells[:, [*range(num_corners), *(num_corners + matches)]]


def _corner_counts(mesh: Mesh, kind: str) -> np.ndarray:
    """Return the number of corners of each of a mesh's lines, faces or cells."""
    if kind == "faces":
        return polygons(mesh).lengths()
    if kind == "cells":
        return polyhedra(mesh).lengths()
    return np.full(element_rows(mesh)[kind].size, 2)


def typed_cells(mesh: Mesh, kind: str) -> TypedCells:
    """Return a mesh's "lines", "faces" or "cells" as VTK has them, or raise if it has no type for some."""
    rows = element_rows(mesh)[kind]
    lengths = rows.lengths()
    corner_counts = _corner_counts(mesh, kind)
    entries = rows.entries.copy()
    types = np.full(rows.size, POLYGON, np.uint8)
    for num_nodes in np.flatnonzero(np.bincount(lengths)).tolist():
        is_chosen = lengths == num_nodes
        if kind == "faces" and num_nodes > 4:  # Those that have only corners stay polygons.
            is_chosen &= corner_counts < num_nodes
        if not is_chosen.any():
            continue
        code = _TYPES_BY_KIND_AND_NODES.get((kind, num_nodes))
        if code is None or (corner_counts[is_chosen] != _SHAPES[code].corners).any():
            raise ValueError(
                f"the mesh's {kind} of {num_nodes} nodes can't be written as VTU, "
                "which takes up to second order"
            )
        if kind == "cells" and num_nodes > _SHAPES[code].corners:
            is_entry = np.repeat(is_chosen, lengths)
            cells = entries[is_entry].reshape(-1, num_nodes)
            entries[is_entry] = _in_vtk_order(cells, mesh.points).reshape(-1)
        types[is_chosen] = code
    return TypedCells(rows._replace(entries=entries), types)
