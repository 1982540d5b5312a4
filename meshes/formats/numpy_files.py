"""NumPy's .npy and .npz, with no pickles."""

import contextlib
import math
import os
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO, Any

import numpy as np

from ...arrays.rows import index_rows
from ..mesh import Mesh
from ..problems import MeshFileError
from ..topology import CELL_CORNERS
from .elements import Elements
from .off import polygons_and_lines
from .source import Source

_BROKEN = ValueError, TypeError, SyntaxError, EOFError, OSError, MemoryError, RuntimeError, OverflowError
_POINTS = ("points", "vertices", "verts", "positions", "v")
_MAYBE_POINTS = ("nodes", "coords", "coordinates", "pos", "x")  # Graphs use these for ids and features too.
_KINDS = dict.fromkeys(("faces", "triangles", "tris", "quads", "f"), "faces")
_KINDS |= dict.fromkeys(("cells", "tets", "tetrahedra", "tetra", "hexahedra", "t"), "cells")
_KINDS |= dict.fromkeys(("lines", "edges", "springs", "e", "edge_index"), "lines")


def _header(source: Source, file: IO[bytes], size: int) -> tuple[tuple[int, ...], bool, np.dtype]:
    """The shape, whether it is stored by column, and the type."""
    major, _ = np.lib.format.read_magic(file)
    read_header = np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0
    shape, by_column, dtype = read_header(file)
    if dtype.hasobject:
        source.fail("it holds pickled objects, not plain arrays")
    if math.prod(shape) * max(dtype.itemsize, 1) > size - file.tell():
        source.fail(f"the file is truncated: it declares an array of shape {shape}")
    return shape, by_column, dtype


def _array(source: Source, file: IO[bytes], size: int) -> np.ndarray:
    _header(source, file, size)
    file.seek(0)
    return np.lib.format.read_array(file)


@contextlib.contextmanager
def _opened(source: Source) -> Iterator[IO[bytes]]:
    with source.unpacked() as path, path.open("rb") as file:
        try:
            yield file
        except MeshFileError:
            raise
        except (*_BROKEN, zipfile.BadZipFile, zlib.error, tokenize.TokenError):
            if source.start[:2] not in ("", "P", "PK") and not "\\x93NUMPY".startswith(source.start[:9]):
                source.fail_as_other()
            source.fail("not a NumPy file of plain arrays, or a truncated one")


def stored_shape(source: Source) -> tuple[int, ...]:
    """Of the array in an .npy file."""
    with _opened(source) as file:
        return _header(source, file, os.fstat(file.fileno()).st_size)[0]


def stored_rows(source: Source, start: int, stop: int) -> np.ndarray:
    """Some rows of the 1-D or 2-D array in an .npy file. No others are read."""
    with _opened(source) as file:
        shape, by_column, dtype = _header(source, file, os.fstat(file.fileno()).st_size)
        first, width = file.tell(), math.prod(shape[1:])

        def read(at: int, count: int) -> np.ndarray:
            file.seek(first + at * dtype.itemsize)
            return np.fromfile(file, dtype, count)

        if by_column and width > 1:
            return np.column_stack([read(k * shape[0] + start, stop - start) for k in range(width)])
        return read(start * width, (stop - start) * width).reshape(stop - start, *shape[1:])


def stored_arrays(source: Source) -> np.ndarray | dict[str, np.ndarray]:
    with _opened(source) as file:
        if not zipfile.is_zipfile(file) or file.seek(0) or file.read(2) != b"PK":
            file.seek(0)
            return _array(source, file, os.fstat(file.fileno()).st_size)
        with zipfile.ZipFile(file) as archive:
            members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
            return {m.filename[:-4]: _array(source, archive.open(m), m.file_size) for m in members}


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
        source.node_count(int(table.max(initial=0)) + 1)
    rows = index_rows(table, name, limit)
    return rows.keeping(rows.entries >= 0)


def _add_unnamed(source: Source, elements: Elements, table: np.ndarray, limit: int | None) -> None:
    """Rows of a cell's length are taken for cells. For vertex colors the kind makes no difference."""
    rows = _rows(source, table, "the array", limit)
    require_elements(source, table.shape, rows.entries.max(initial=0))
    if (short := np.flatnonzero(rows.lengths() < 2)).size:
        source.fail(f"row {short[0]} has fewer than 2 vertices (-1 is padding)")
    elements.add("cells", rows) if rows.width in CELL_CORNERS else polygons_and_lines(elements, rows)


def _sparse(source: Source, arrays: dict[str, np.ndarray]) -> Mesh:
    import scipy.sparse

    if len(shape := arrays["shape"].tolist()) != 2 or shape[0] != shape[1]:
        source.fail(f"the matrix is not square ({' x '.join(map(str, shape))}), so it is no graph")
    source.node_count(shape[0])
    with _opened(source) as file:
        matrix = scipy.sparse.load_npz(file)
    if hasattr(matrix, "check_format"):
        matrix.check_format()
    entries = matrix.tocoo()
    return Mesh(
        lines=np.column_stack([entries.row, entries.col])[entries.row != entries.col], num_nodes=shape[0]
    )


def _mesh(source: Source, stored: Any) -> Mesh:
    arrays = (
        {"elements": stored} if isinstance(stored, np.ndarray) else {k.lower(): v for k, v in stored.items()}
    )
    if {"format", "shape", "data"} <= arrays.keys():
        return _sparse(source, arrays)
    if "edge_index" in arrays:
        arrays["edge_index"] = arrays["edge_index"].T
    if list(arrays) == ["arr_0"]:
        arrays = {"elements": arrays["arr_0"]}
    if "colors" in arrays and "offsets" in arrays:
        source.fail("this is a coloring, not a mesh")
    if not arrays.keys() & {"elements", *_KINDS}:
        source.fail(f"it has no array called faces, cells, edges or elements, only {sorted(arrays)[:8]}")
    tables = [
        name for name, array in arrays.items() if array.shape[1:] in ((2,), (3,)) and array.dtype.kind == "f"
    ]
    named = [name for name in _POINTS if name in arrays] + [name for name in _MAYBE_POINTS if name in tables]
    points = arrays[named[0]] if named else None
    if points is not None and points.ndim == 3 and len(points):  # An animation stands in its first frame.
        points = points[0]
    if tables and not named and tables[0] not in ("elements", *_KINDS):
        source.warn(f"its array {tables[0]!r} is left out; if it holds the positions, call it points")
    limit = (
        len(points) if points is not None else arrays["num_nodes"].item() if "num_nodes" in arrays else None
    )
    source.node_count(limit or 0)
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
        elif table.ndim == 2 and table.dtype.kind in "iu" and name not in _POINTS:
            source.warn(f"its array {name!r} is left out; call elements faces, cells, edges or elements")
    return elements.mesh(points, labels=arrays.get("labels"), num_nodes=limit)


def read_numpy(source: Source) -> Mesh:
    return mesh_of(source, stored_arrays(source))


def mesh_of(source: Source, stored: Any) -> Mesh:
    try:
        return _mesh(source, stored)
    except MeshFileError:
        raise
    except (TypeError, ValueError, KeyError, AttributeError) as error:
        source.fail(str(error))
