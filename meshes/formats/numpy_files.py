"""Meshes and graphs in NumPy's .npy and .npz."""

import io
import math
from collections.abc import Collection
from typing import Any

import numpy as np

from ...arrays.rows import index_rows
from ..mesh import Mesh
from ..problems import MeshFileError
from ..topology import CELL_CORNERS
from .elements import Elements
from .numpy_arrays import Archive, opened_arrays, opened_npy
from .off import polygons_and_lines
from .source import Source

_POINTS = ("points", "vertices", "verts", "positions", "v")
_MAYBE_POINTS = ("nodes", "coords", "coordinates", "pos", "x")  # Graphs use these for ids and features too.
_KINDS = dict.fromkeys(("faces", "triangles", "tris", "quads", "f"), "faces")
_KINDS |= dict.fromkeys(("cells", "tets", "tetrahedra", "tetra", "hexahedra", "t"), "cells")
_KINDS |= dict.fromkeys(("lines", "edges", "springs", "e", "edge_index"), "lines")
_MESH_NAMES = {"elements", "labels", "num_nodes", *_KINDS}
# All that SciPy's load_npz looks at.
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


def stored_shape(source: Source) -> tuple[int, ...]:
    """Of the array in an .npy file."""
    with opened_npy(source) as (_, header):
        return header.shape


def stored_rows(source: Source, start: int, stop: int) -> np.ndarray:
    """Some rows of the 1-D or 2-D array in an .npy file. No others are read."""
    with opened_npy(source) as (file, (shape, by_column, dtype, first)):
        width = math.prod(shape[1:])

        def read(at: int, count: int) -> np.ndarray:
            file.seek(first + at * dtype.itemsize)
            return np.fromfile(file, dtype, count)

        if by_column and width > 1:
            return np.column_stack([read(k * shape[0] + start, stop - start) for k in range(width)])
        return read(start * width, (stop - start) * width).reshape(stop - start, *shape[1:])


def require_elements(source: Source, shape: tuple[int, ...], highest: int) -> None:
    """Refuse the arrays that people save for graphs, but whose rows are not elements."""
    if len(shape) == 2 and shape[0] == 2 and shape[1] > 4:
        source.fail(f"an array of shape {shape} may be two elements or an edge list; transpose an edge list")
    if len(shape) == 2 and shape[0] == shape[1] > 2 and highest <= 1:
        source.fail("this looks like an adjacency matrix; save its edges, np.argwhere(matrix)")


def _rows(source: Source, table: np.ndarray, name: str, limit: int | None) -> Any:
    if table.dtype.kind == "f" and table.size:
        source.fail(f"{name} must hold integer indices, not {table.dtype}")
    if table.dtype.kind in "iu" and limit is None:
        source.declared_count(int(table.max(initial=0)) + 1)
    rows = index_rows(table, name, limit)
    return rows.keeping(rows.entries >= 0)


def _add_unnamed(source: Source, elements: Elements, table: np.ndarray, limit: int | None) -> None:
    """Rows of a cell's length are taken for cells. For vertex colors the kind makes no difference."""
    rows = _rows(source, table, "the array", limit)
    require_elements(source, table.shape, rows.entries.max(initial=0))
    if (short := np.flatnonzero(rows.lengths() < 2)).size:
        source.fail(f"row {short[0]} has fewer than 2 vertices (-1 is padding)")
    elements.add("cells", rows) if rows.width in CELL_CORNERS else polygons_and_lines(elements, rows)


def _is_sparse(names: Collection[str]) -> bool:
    return all(name in names for name in ("format", "shape", "data"))


def _sparse(source: Source, arrays: dict[str, Any]) -> Mesh:
    import scipy.sparse

    if len(shape := arrays["shape"].tolist()) != 2 or shape[0] != shape[1]:
        source.fail(f"the matrix is not square ({' x '.join(map(str, shape))}), so it is no graph")
    source.declared_count(shape[0])
    # SciPy takes only a file, and would unpack the original with no limit.
    checked = io.BytesIO()
    np.savez(checked, **arrays)
    checked.seek(0)
    matrix = scipy.sparse.load_npz(checked)
    if hasattr(matrix, "check_format"):
        matrix.check_format()
    entries = matrix.tocoo()
    return Mesh(
        lines=np.column_stack([entries.row, entries.col])[entries.row != entries.col], num_nodes=shape[0]
    )


def mesh_arrays(source: Source, archive: Archive, frames: str | None = None) -> dict[str, np.ndarray]:
    """Unpack only the arrays that make the mesh, under names in lower case, with the positions as "points".

    `frames` names the array of positions, if that is known. An animation stands in its first frame.
    """
    stored_names = {name.lower(): name for name in archive.headers}
    if list(stored_names) == ["arr_0"]:
        stored_names = {"elements": stored_names["arr_0"]}
    headers = {name: archive.headers[stored] for name, stored in stored_names.items()}
    if _is_sparse(headers):
        return {name: archive.read(stored_names[name]) for name in headers if name in _SPARSE_NAMES}
    if "colors" in headers and "offsets" in headers:
        source.fail("this is a coloring, not a mesh")
    if not headers.keys() & {"elements", *_KINDS}:
        source.fail(f"it has no array called faces, cells, edges or elements, only {sorted(headers)[:8]}")

    arrays = {name: archive.read(stored_names[name]) for name in headers if name in _MESH_NAMES}
    others = {name: header for name, header in headers.items() if name not in _MESH_NAMES}
    tables = [
        name
        for name, header in others.items()
        if header.shape[1:] in ((2,), (3,)) and header.dtype.kind == "f"
    ]
    named = [name for name in _POINTS if name in others] + [name for name in _MAYBE_POINTS if name in tables]
    if frames is not None:
        arrays["points"] = archive.read_first(frames)
    elif named:
        shape = headers[named[0]].shape
        read = archive.read_first if len(shape) == 3 and shape[0] else archive.read
        arrays["points"] = read(stored_names[named[0]])
    elif tables:
        source.warn(f"its array {tables[0]!r} is left out; if it holds the positions, call it points")
    for name, header in others.items():
        if len(header.shape) == 2 and header.dtype.kind in "iu" and name not in _POINTS:
            source.warn(f"its array {name!r} is left out; call elements faces, cells, edges or elements")
    return arrays


def _mesh(source: Source, arrays: dict[str, np.ndarray]) -> Mesh:
    if _is_sparse(arrays):
        return _sparse(source, arrays)
    if "edge_index" in arrays:
        arrays = arrays | {"edge_index": arrays["edge_index"].T}
    points = arrays.get("points")
    limit = None
    if points is not None:
        limit = source.node_count(len(points))
    elif "num_nodes" in arrays:
        limit = source.declared_count(arrays["num_nodes"].item())
    elements = Elements()
    for name, table in arrays.items():
        if name in _KINDS and table.ndim:
            rows = _rows(source, table, name, limit)
            if _KINDS[name] == "cells" and rows.width == 3:  # Some libraries call triangles cells.
                elements.add("faces", rows)
            elif _KINDS[name] == "lines" and rows.size and rows.width != 2:
                source.fail(f"{name} must have shape (m, 2), not {table.shape}")
            else:
                elements.add(_KINDS[name], rows)
        elif name == "elements":
            _add_unnamed(source, elements, table, limit)
    return elements.mesh(points, labels=arrays.get("labels"), num_nodes=limit)


def read_numpy(source: Source) -> Mesh:
    with opened_arrays(source) as stored:
        arrays = mesh_arrays(source, stored) if isinstance(stored, Archive) else {"elements": stored}
    return mesh_of(source, arrays)


def mesh_of(source: Source, arrays: dict[str, np.ndarray]) -> Mesh:
    """Make a mesh of what `mesh_arrays` returns."""
    try:
        return _mesh(source, arrays)
    except MeshFileError:
        raise
    except (
        TypeError,
        ValueError,
        LookupError,
        AttributeError,
        ArithmeticError,
        NotImplementedError,
    ) as error:
        source.fail(str(error))
