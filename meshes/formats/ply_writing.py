"""Writing binary little-endian PLY."""

from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import numpy as np

from ...arrays.rows import Rows, spans, starts_of
from ..mesh import Mesh, checked_points, element_rows, face_node_uvs, has_midpoints, vertex_uvs
from .ply_header import STANDARD_TYPES

Columns = dict[str, Any]
"""An element's properties by name: an array with a number for each record, or `Rows` with a list for each."""

_TYPE_NAMES = {np.dtype(code): name for name, code in STANDARD_TYPES.items()}


class _Field(NamedTuple):
    """The bytes of one field of all records, and how many each record has: one number, or one for each."""

    data: np.ndarray
    sizes: int | np.ndarray


def _little_endian_bytes(values: np.ndarray) -> np.ndarray:
    """Return a row of bytes for each value."""
    return values.astype(values.dtype.newbyteorder("<"))[:, None].view(np.uint8)


def _length_type(rows: Rows) -> np.dtype:
    """Return the type in which the lengths of these lists are written."""
    fits_a_byte = rows.lengths().max(initial=0) < 256
    return np.dtype("u1" if fits_a_byte else "<i4")


def _fields(column: np.ndarray | Rows) -> list[_Field]:
    """Return the fields that store a property: its values, after their lengths if it is a list."""
    if not isinstance(column, Rows):
        return [_Field(_little_endian_bytes(column), column.itemsize)]
    length_type = _length_type(column)
    lengths = _little_endian_bytes(column.lengths().astype(length_type))
    list_sizes = column.entries.itemsize * (column.width or column.lengths())
    return [_Field(lengths, length_type.itemsize), _Field(_little_endian_bytes(column.entries), list_sizes)]


def _num_records(columns: Columns) -> int:
    first_column = next(iter(columns.values()))
    return first_column.size


def _pack_records(columns: Columns) -> bytes:
    """Return an element's records, with the properties interleaved."""
    fields = [field for column in columns.values() for field in _fields(column)]
    count = _num_records(columns)
    if all(np.ndim(field.sizes) == 0 for field in fields):  # All records have one size.
        return np.hstack([field.data.reshape(count, field.sizes) for field in fields]).tobytes()

    field_sizes = [np.broadcast_to(field.sizes, count) for field in fields]
    record_sizes = np.sum(field_sizes, axis=0)
    data = np.empty(record_sizes.sum(), np.uint8)
    starts = starts_of(record_sizes)
    for field, sizes in zip(fields, field_sizes, strict=True):
        data[spans(starts, sizes)] = field.data.reshape(-1)
        starts += sizes
    return data.tobytes()


def _declarations(element_name: str, columns: Columns) -> Iterator[str]:
    """Yield the lines of the header that declare an element and its properties."""
    yield f"element {element_name} {_num_records(columns)}"
    for name, column in columns.items():
        if isinstance(column, Rows):
            length_type = _TYPE_NAMES[_length_type(column)]
            yield f"property list {length_type} {_TYPE_NAMES[column.entries.dtype]} {name}"
        else:
            yield f"property {_TYPE_NAMES[column.dtype]} {name}"


def ply_elements(mesh: Mesh) -> dict[str, Columns]:
    """Return the columns of a mesh's "vertex" and "face" elements, and of "edge" if it has lines."""
    rows = element_rows(mesh)
    if mesh.points is None or rows["cells"].size or has_midpoints(mesh):
        raise ValueError("PLY holds no graphs, volume cells or elements above first order")
    x, y, z = checked_points(mesh.points).T
    elements: dict[str, Columns] = {
        "vertex": {"x": x, "y": y, "z": z},
        "face": {"vertex_indices": rows["faces"]},
    }
    if len(mesh.lines):
        elements["edge"] = {"vertex1": mesh.lines[:, 0], "vertex2": mesh.lines[:, 1]}
    return elements


def write_elements(elements: dict[str, Columns], comments: list[str], file: IO[bytes]) -> None:
    """Write a whole PLY file of these elements, with the comments in its header."""
    header = ["ply", "format binary_little_endian 1.0"]
    header.extend(f"comment {comment}" for comment in comments)
    for name, columns in elements.items():
        header.extend(_declarations(name, columns))
    header.append("end_header")
    file.write("".join(f"{line}\n" for line in header).encode())
    for columns in elements.values():
        file.write(_pack_records(columns))


def write_ply(mesh: Mesh, file: IO[bytes]) -> None:
    """Write a mesh. Its UVs go on the vertices if that loses nothing, and otherwise on the faces' corners."""
    elements = ply_elements(mesh)
    uvs_of_vertices = vertex_uvs(mesh)
    uvs_of_corners = face_node_uvs(mesh)
    if uvs_of_vertices is not None:
        elements["vertex"] |= {"s": uvs_of_vertices[:, 0], "t": uvs_of_vertices[:, 1]}
    elif uvs_of_corners is not None:
        lengths = 2 * element_rows(mesh)["faces"].lengths()
        elements["face"]["texcoord"] = Rows.from_lengths(uvs_of_corners.reshape(-1), lengths, np.float64)
    write_elements(elements, [], file)
