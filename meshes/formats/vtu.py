"""Reading VTK's XML files, and writing .vtu. The points of a file's pieces are numbered in turn.

The format has its own reader because meshio keeps only the last piece, and reads only .vtu.
"""

import base64
import html
import math
from collections.abc import Mapping, Sequence
from typing import IO
from xml.etree.ElementTree import Element

import numpy as np

from ...arrays.rows import Rows, stacked
from ..fields import Fields
from ..mesh import Mesh, checked_points, element_rows
from .elements import Elements
from .source import Source
from .textures import joined_uvs, optional_uvs, uv_values
from .vtk_cells import (
    FACE_TYPES,
    POLY_LINE,
    POLYGON,
    STRIP,
    TypedCells,
    add_cells,
    rows_from_ends,
    typed_cells,
    uniform_types,
)
from .vtk_grids import add_grid_cells, lattice_indices, lattice_points
from .vtu_data import CORNER_UV, grid_data
from .vtu_document import ARRAY_TYPES, STRUCTURED_DATASETS, Document, named

# The sections of a piece that hold cells, and the type of their cells. Those of "Cells" have their own.
_CELL_SECTIONS = {"Cells": None, "Lines": POLY_LINE, "Polys": POLYGON, "Strips": STRIP}
_TYPE_NAMES = {dtype: name for name, dtype in ARRAY_TYPES.items()}
_MAX_SCALAR_COMPONENTS = 4  # VTK allows no more in the array that is marked as the Scalars.


def _image_points(document: Document, first_indices: np.ndarray, sizes: list[int]) -> np.ndarray:
    """Return the points of a piece of ImageData, whose indices along x, y and z start at `first_indices`."""
    image = document.root[0]
    origin = document.attribute_numbers(image, "Origin", 3, default="0 0 0").reals("Origin")
    spacing = document.attribute_numbers(image, "Spacing", 3, default="1 1 1").reals("Spacing")
    direction = document.attribute_numbers(image, "Direction", 9, default="1 0 0 0 1 0 0 0 1")
    rotation = direction.reals("Direction").reshape(3, 3)
    return origin + ((first_indices + lattice_indices(sizes)) * spacing) @ rotation.T


def _grid_points(
    document: Document, piece: Element, first_indices: np.ndarray, sizes: list[int]
) -> np.ndarray:
    """Return the (n, 3) points of a structured piece that has `sizes` points along x, y and z."""
    dataset = document.root.get("type")
    if dataset == "StructuredGrid":
        coordinates = document.numbers(piece, "Points/DataArray", 3 * math.prod(sizes))
        return coordinates.reals("coordinate").reshape(-1, 3)
    if dataset == "RectilinearGrid":
        axes = [
            document.numbers(piece, f"Coordinates/DataArray[{number}]", size).reals("coordinate")
            for number, size in enumerate(sizes, 1)
        ]
        return lattice_points(axes)
    return _image_points(document, first_indices, sizes)


def _read_structured(document: Document) -> Mesh:
    """Read the pieces of one of `STRUCTURED_DATASETS`."""
    elements = Elements()
    point_blocks = [np.empty((0, 3))]
    first_node = 0
    for piece in document.pieces:
        # The extent is the first and the last index along each axis.
        extent = document.attribute_numbers(piece, "Extent", 6).integers("extent")
        first_indices, last_indices = extent.reshape(3, 2).T
        sizes = np.maximum(last_indices - first_indices + 1, 0).tolist()
        # One size may be huge if another is 0.
        document.source.declared_count(first_node + max(math.prod(sizes), *sizes))
        point_blocks.append(_grid_points(document, piece, first_indices, sizes))
        add_grid_cells(elements, sizes, first_node)
        first_node += math.prod(sizes)
    return elements.mesh(np.concatenate(point_blocks))


def _read_points(document: Document, piece: Element, num_points: int) -> np.ndarray:
    """Return the (n, 3) points of an unstructured piece, which may store only x and y."""
    is_planar = piece.find("Points/DataArray[@NumberOfComponents='2']") is not None
    width = 2 if is_planar else 3
    coordinates = document.numbers(piece, "Points/DataArray", width * num_points).reals("coordinate")
    return checked_points(coordinates.reshape(-1, width))


def _count_cells(document: Document, piece: Element, section: str) -> int:
    """Return the number of cells that a piece declares for one of `_CELL_SECTIONS`."""
    attribute = f"NumberOf{section}"
    if piece.get(attribute) is None and piece.find(section) is not None:
        document.fail(piece, f"the piece has {section}, but no {attribute}")
    return document.count(piece, attribute)


def _add_section(
    elements: Elements, document: Document, piece: Element, section: str, first_node: int, first_position: int
) -> int:
    """Add the cells in one of a piece's `_CELL_SECTIONS`, and return their number.

    `first_node` and `first_position` are the numbers of points and of cells that came before them.
    """
    num_cells = _count_cells(document, piece, section)
    if num_cells == 0:
        return 0
    num_points = document.count(piece, "NumberOfPoints")
    ends = document.numbers(piece, named(section, "offsets"), num_cells)
    last_end = int(ends[-1:].integers("offset")[0])
    indices = document.numbers(piece, named(section, "connectivity"), max(last_end, 0)).indices(num_points)
    implied_type = _CELL_SECTIONS[section]
    if implied_type is None:
        types = document.numbers(piece, named(section, "types"), num_cells)
    else:
        types = uniform_types(implied_type, num_cells, ends.cursor)
    add_cells(elements, rows_from_ends(indices + first_node, ends), types, first_position)
    return num_cells


def _read_unstructured(document: Document) -> Mesh:
    """Read the pieces of an UnstructuredGrid or of PolyData."""
    point_counts = [document.count(piece, "NumberOfPoints") for piece in document.pieces]
    document.source.node_count(sum(point_counts))
    elements = Elements()
    point_blocks = [np.empty((0, 3))]
    first_node = 0
    num_cells = 0
    for piece, num_points in zip(document.pieces, point_counts, strict=True):
        if num_points:
            point_blocks.append(_read_points(document, piece, num_points))
        for section in _CELL_SECTIONS:
            num_cells += _add_section(elements, document, piece, section, first_node, num_cells)
        first_node += num_points
    return elements.mesh(np.concatenate(point_blocks))


def _read_uv_array(
    document: Document, piece: Element, data_tag: str, name: str | None, count: int
) -> np.ndarray | None:
    """Return the (count, k) array of this name in a piece's PointData or CellData, if there and k > 1."""
    if not name:
        return None
    for number, array in enumerate(piece.findall(f"{data_tag}[1]/DataArray"), 1):
        if array.get("Name") != name:
            continue
        width = document.count(array, "NumberOfComponents")
        if width > 1:
            numbers = document.numbers(piece, f"{data_tag}/DataArray[{number}]", count * width)
            return uv_values(numbers).reshape(count, width)
    return None


def _read_uvs(document: Document, mesh: Mesh) -> np.ndarray | None:
    """Return the UVs by corner that `write_vtu` stores where there are seams, or else VTK's own by vertex."""
    num_faces = element_rows(mesh)["faces"].size
    uv_parts = []
    for piece in document.pieces:
        num_cells = document.count(piece, "NumberOfCells")
        num_points = document.count(piece, "NumberOfPoints")
        by_cell = _read_uv_array(document, piece, "CellData", CORNER_UV, num_cells)
        if by_cell is not None and len(document.pieces) == 1 and num_faces:
            types = document.numbers(piece, named("Cells", "types"), num_cells).integers("cell type")
            by_corner = by_cell[np.isin(types, FACE_TYPES)].reshape(num_faces, -1, 2)
            return by_corner[:, : mesh.faces.shape[1]]
        point_data = piece.find("PointData")
        name = None if point_data is None else point_data.get("TCoords")
        by_vertex = _read_uv_array(document, piece, "PointData", name, num_points)
        uv_parts.append((num_points, None if by_vertex is None else by_vertex[:, :2]))
    return joined_uvs(uv_parts)


def read_vtu(source: Source) -> Mesh:
    """Read a VTK XML file of any type of dataset as a mesh."""
    document = Document(source)
    if document.root.get("type") in STRUCTURED_DATASETS:
        return _read_structured(document)
    mesh = _read_unstructured(document)
    with optional_uvs(source):
        mesh.uvs = _read_uvs(document, mesh)
    return mesh


def _encode_array(name: str, values: np.ndarray) -> bytes:
    """Return the DataArray element of a 1-D or 2-D array, in base64 with a header of its size in bytes."""
    num_components = values.shape[1] if values.ndim > 1 else 1
    opening = (
        f'<DataArray type="{_TYPE_NAMES[values.dtype]}" Name="{html.escape(name)}" '
        f'NumberOfTuples="{len(values)}" NumberOfComponents="{num_components}" format="binary">'
    )
    data = values.astype(values.dtype.newbyteorder("<")).tobytes()
    header = len(data).to_bytes(8, "little")
    return opening.encode() + base64.b64encode(header + data) + b"</DataArray>\n"


def _role_attributes(tag: str, arrays: Mapping[str, np.ndarray], uv_name: str | None) -> str:
    """Return the attributes that mark the Scalars, by which viewers color at first, and the UVs."""
    if tag not in ("PointData", "CellData"):
        return ""
    attributes = ""
    for name, array in arrays.items():
        if name != uv_name and (array.ndim == 1 or array.shape[1] <= _MAX_SCALAR_COMPONENTS):
            attributes += f' Scalars="{html.escape(name)}"'
            break
    if tag == "PointData" and uv_name in arrays:
        attributes += f' TCoords="{uv_name}"'
    return attributes


def _write_arrays(
    file: IO[bytes], tag: str, arrays: Mapping[str, np.ndarray], uv_name: str | None = None
) -> None:
    """Write an XML element that holds these arrays."""
    file.write(f"<{tag}{_role_attributes(tag, arrays, uv_name)}>\n".encode())
    for name, values in arrays.items():
        file.write(_encode_array(name, values))
    file.write(f"</{tag}>\n".encode())


def write_grid(
    points: np.ndarray,
    cells: Sequence[tuple[Rows, np.ndarray]],
    file: IO[bytes],
    uvs: str | None = None,
    **data: Mapping[str, np.ndarray],
) -> None:
    """Write an UnstructuredGrid of one piece.

    Args:
        cells: Results of `typed_cells`, which are written in turn.
        uvs: The name of the array that holds texture coordinates, if there is one.
        data: Arrays by name, under any of the keywords FieldData, PointData and CellData.
    """
    rows = stacked([rows for rows, _ in cells])
    types = np.concatenate([types for _, types in cells])
    file.write(
        b'<?xml version="1.0"?>\n'
        b'<VTKFile type="UnstructuredGrid" version="1.0" byte_order="LittleEndian" header_type="UInt64">\n'
        b"<UnstructuredGrid>\n"
    )
    _write_arrays(file, "FieldData", data.pop("FieldData", {}))
    file.write(f'<Piece NumberOfPoints="{len(points)}" NumberOfCells="{rows.size}">\n'.encode())
    for tag, arrays in data.items():
        if arrays:
            _write_arrays(file, tag, arrays, uvs)
    _write_arrays(file, "Points", {"Points": points})
    offsets = np.cumsum(rows.lengths())
    _write_arrays(file, "Cells", {"connectivity": rows.entries, "offsets": offsets, "types": types})
    file.write(b"</Piece>\n</UnstructuredGrid>\n</VTKFile>\n")


def all_cells(mesh: Mesh) -> list[TypedCells]:
    """Return a mesh's volume cells, faces and lines, in that order, as `write_grid` takes them."""
    if mesh.points is None:
        raise ValueError("VTU needs positions, which a graph lacks")
    return [typed_cells(mesh, kind) for kind in ("cells", "faces", "lines")]


def write_vtu(mesh: Mesh, file: IO[bytes], fields: Fields) -> None:
    """Write a mesh with its texture coordinates and with fields that don't change in time."""
    cells = all_cells(mesh)
    points = checked_points(mesh.points)
    arguments_at = grid_data(mesh, fields)
    write_grid(points, cells, file, **arguments_at(0))
