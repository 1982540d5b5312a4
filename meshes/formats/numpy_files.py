"""Meshes and graphs in NumPy's .npy and .npz."""

import io
import math
from collections.abc import Collection
from typing import Any

import numpy as np

from ...arrays.rows import Rows, index_rows
from ..mesh import Mesh
from ..problems import MeshFileError
from ..topology import CELL_CORNERS
from .elements import Elements
from .numpy_arrays import Archive, Header, opened_arrays, opened_npy
from .off import polygons_and_lines
from .source import Source

# The names of arrays, in lower case, that hold positions. Of several, the earliest here is read.
_POINT_NAMES = ("points", "vertices", "verts", "positions", "v")
# Graphs use these for ids and features too, so they count only for floats in two or three columns.
_AMBIGUOUS_POINT_NAMES = ("nodes", "coords", "coordinates", "pos", "x")
# The kind of element in an array of each name. One called "elements" may be of any kind.
_KIND_OF_NAME = {
    **dict.fromkeys(("faces", "triangles", "tris", "quads", "f"), "faces"),
    **dict.fromkeys(("cells", "tets", "tetrahedra", "tetra", "hexahedra", "t"), "cells"),
    **dict.fromkeys(("lines", "edges", "springs", "e", "edge_index"), "lines"),
}
_ELEMENT_NAMES = {"elements", *_KIND_OF_NAME}
_MESH_NAMES = {"labels", "num_nodes", *_ELEMENT_NAMES}
# These are all the arrays that SciPy's load_npz looks at.
_SPARSE_NAMES = {
    "format",
    "shape",
    "data",
    "indices",
    "indptr",
    "offsets",
    "row",
    "col",
    "coords",
    "_is_array",
}
# What NumPy, SciPy and `Mesh` may raise for arrays of the wrong shapes or types.
_BAD_ARRAY_ERRORS = (TypeError, ValueError, LookupError, AttributeError, ArithmeticError, NotImplementedError)


def stored_shape(source: Source) -> tuple[int, ...]:
    """Return the shape of the array in an .npy file, without reading its values."""
    with opened_npy(source) as (_, header):
        return header.shape


def stored_rows(source: Source, start: int, stop: int) -> np.ndarray:
    """Return `array[start:stop]` of the 1-D or 2-D array in an .npy file. No other rows are read."""
    with opened_npy(source) as (file, header):
        row_shape = header.shape[1:]
        width = math.prod(row_shape)
        row_count = stop - start

        def read_values(first: int, count: int) -> np.ndarray:
            file.seek(header.start + first * header.dtype.itemsize)
            return np.fromfile(file, header.dtype, count)

        if header.fortran_order and width > 1:
            total_rows = header.shape[0]
            columns = [read_values(column * total_rows + start, row_count) for column in range(width)]
            return np.column_stack(columns)
        return read_values(start * width, row_count * width).reshape(row_count, *row_shape)


def require_elements(source: Source, shape: tuple[int, ...], highest: int) -> None:
    """Refuse the arrays that people save for graphs, but whose rows are not elements.

    `highest` is the array's largest value.
    """
    if len(shape) != 2:
        return
    row_count, width = shape
    if row_count == 2 and width > 4:
        source.fail(f"an array of shape {shape} may be two elements or an edge list; transpose an edge list")
    if row_count == width and width > 2 and highest <= 1:
        source.fail("this looks like an adjacency matrix; save its edges, np.argwhere(matrix)")


def _checked_rows(source: Source, table: np.ndarray, name: str, num_nodes: int | None) -> Rows:
    """Return a table of indices as rows with no padding. With no `num_nodes`, its indices imply the count."""
    if table.dtype.kind == "f" and table.size:
        source.fail(f"{name} must hold integer indices, not {table.dtype}")
    if table.dtype.kind in "iu" and num_nodes is None:
        source.declared_count(int(table.max(initial=0)) + 1)
    rows = index_rows(table, name, num_nodes)
    return rows.keeping(rows.entries >= 0)


def _add_named(
    source: Source, elements: Elements, name: str, table: np.ndarray, num_nodes: int | None
) -> None:
    """Add the elements of an array whose name tells their kind."""
    rows = _checked_rows(source, table, name, num_nodes)
    kind = _KIND_OF_NAME[name]
    if kind == "cells" and rows.width == 3:  # Some libraries call triangles cells.
        kind = "faces"
    if kind == "lines" and rows.size and rows.width != 2:
        source.fail(f"{name} must have shape (m, 2), not {table.shape}")
    elements.add(kind, rows)


def _add_unnamed(source: Source, elements: Elements, table: np.ndarray, num_nodes: int | None) -> None:
    """Add elements of no stated kind: as cells if all rows have a cell's length, or as faces and lines.

    For vertex colors the kind makes no difference.
    """
    rows = _checked_rows(source, table, "the array", num_nodes)
    require_elements(source, table.shape, rows.entries.max(initial=0))
    short_rows = np.flatnonzero(rows.lengths() < 2)
    if short_rows.size:
        source.fail(f"row {short_rows[0]} has fewer than 2 vertices (-1 is padding)")
    if rows.width in CELL_CORNERS:
        elements.add("cells", rows)
    else:
        polygons_and_lines(elements, rows)


def _is_sparse_matrix(names: Collection[str]) -> bool:
    """Return whether arrays of these names are what SciPy's save_npz writes."""
    return all(name in names for name in ("format", "shape", "data"))


def _graph_of_sparse_matrix(source: Source, arrays: dict[str, Any]) -> Mesh:
    """Return the graph with a line for each entry off the diagonal of a saved SciPy matrix."""
    import scipy.sparse

    shape = arrays["shape"].tolist()
    if len(shape) != 2 or shape[0] != shape[1]:
        source.fail(f"the matrix is not square ({' x '.join(map(str, shape))}), so it is no graph")
    num_nodes = source.declared_count(shape[0])

    # SciPy takes only a file, and would unpack the original with no limit, so it gets a copy in memory.
    copy = io.BytesIO()
    np.savez(copy, **arrays)
    copy.seek(0)
    matrix = scipy.sparse.load_npz(copy)
    if hasattr(matrix, "check_format"):  # Only the compressed formats have it.
        matrix.check_format()
    entries = matrix.tocoo()
    pairs = np.column_stack([entries.row, entries.col])[entries.row != entries.col]
    return Mesh(lines=pairs, num_nodes=num_nodes)


def _looks_like_points(header: Header) -> bool:
    """Return whether an array is of floats in two or three columns."""
    return header.shape[1:] in ((2,), (3,)) and header.dtype.kind == "f"


def _name_of_points(source: Source, headers: dict[str, Header]) -> str | None:
    """Return which array holds the positions. If none is named so, warn of one that looks as if it did."""
    lookalikes = [name for name, header in headers.items() if _looks_like_points(header)]
    for name in _POINT_NAMES:
        if name in headers:
            return name
    for name in _AMBIGUOUS_POINT_NAMES:
        if name in lookalikes:
            return name
    if lookalikes:
        source.warn(f"its array {lookalikes[0]!r} is left out; if it holds the positions, call it points")
    return None


def _read_points(archive: Archive, stored_name: str) -> np.ndarray:
    """Return an array of positions, or its first frame if it is an animation."""
    shape = archive.headers[stored_name].shape
    is_animation = len(shape) == 3 and shape[0] > 0
    return archive.read_first(stored_name) if is_animation else archive.read(stored_name)


def mesh_arrays(source: Source, archive: Archive, frames_name: str | None = None) -> dict[str, np.ndarray]:
    """Unpack only the arrays that make the mesh, under names in lower case, with the positions as "points".

    `frames_name` is the stored name of the positions, if they are known to be frames. An animation stands in
    its first frame.
    """
    stored_names = archive.names_by_lower_case()
    if list(stored_names) == ["arr_0"]:  # This is numpy.savez's name for an array that was given none.
        stored_names = {"elements": stored_names["arr_0"]}
    headers = {name: archive.headers[stored] for name, stored in stored_names.items()}
    if _is_sparse_matrix(headers):
        return {name: archive.read(stored_names[name]) for name in headers if name in _SPARSE_NAMES}
    if "colors" in headers and "offsets" in headers:
        source.fail("this is a coloring, not a mesh")
    if _ELEMENT_NAMES.isdisjoint(headers):
        source.fail(f"it has no array called faces, cells, edges or elements, only {sorted(headers)[:8]}")

    arrays = {name: archive.read(stored_names[name]) for name in headers if name in _MESH_NAMES}
    unread = {name: header for name, header in headers.items() if name not in _MESH_NAMES}
    if frames_name is not None:
        arrays["points"] = archive.read_first(frames_name)
    else:
        points_name = _name_of_points(source, unread)
        if points_name is not None:
            arrays["points"] = _read_points(archive, stored_names[points_name])

    for name, header in unread.items():
        if len(header.shape) == 2 and header.dtype.kind in "iu" and name not in _POINT_NAMES:
            source.warn(f"its array {name!r} is left out; call elements faces, cells, edges or elements")
    return arrays


def _mesh_of_elements(source: Source, arrays: dict[str, np.ndarray]) -> Mesh:
    """Return the mesh of some arrays of elements, with the points, labels and node count that are given."""
    if "edge_index" in arrays:  # Unlike the others, it has a column for each edge.
        arrays = arrays | {"edge_index": arrays["edge_index"].T}
    points = arrays.get("points")
    num_nodes = None
    if points is not None:
        num_nodes = source.node_count(len(points))
    elif "num_nodes" in arrays:
        num_nodes = source.declared_count(arrays["num_nodes"].item())

    elements = Elements()
    for name, table in arrays.items():
        if name in _KIND_OF_NAME and table.ndim:  # A scalar called "t" or "e" is something else.
            _add_named(source, elements, name, table, num_nodes)
        elif name == "elements":
            _add_unnamed(source, elements, table, num_nodes)
    return elements.mesh(points, labels=arrays.get("labels"), num_nodes=num_nodes)


def mesh_of(source: Source, arrays: dict[str, np.ndarray]) -> Mesh:
    """Make a mesh of what `mesh_arrays` returns, or raise a MeshFileError."""
    try:
        if _is_sparse_matrix(arrays):
            return _graph_of_sparse_matrix(source, arrays)
        return _mesh_of_elements(source, arrays)
    except MeshFileError:
        raise
    except _BAD_ARRAY_ERRORS as error:
        source.fail(str(error))


def read_numpy(source: Source) -> Mesh:
    """Read an .npy of elements, an .npz of named arrays, or an .npz of a SciPy sparse matrix."""
    with opened_arrays(source) as stored:
        arrays = mesh_arrays(source, stored) if isinstance(stored, Archive) else {"elements": stored}
    return mesh_of(source, arrays)
