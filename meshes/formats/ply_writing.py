"""Writing binary PLY."""

from collections.abc import Iterator
from typing import IO, Any

import numpy as np

from ...arrays.rows import Rows, spans, starts_of
from ..mesh import Mesh, checked_points, element_rows, has_midpoints, vertex_uvs
from .ply import TYPE_NAMES


def _bytes(values: np.ndarray) -> np.ndarray:
    return values.astype(values.dtype.newbyteorder("<"))[:, None].view(np.uint8)


def _records(columns: dict[str, Any]) -> bytes:
    """Little-endian records. A list is given as Rows."""
    parts: list[tuple[np.ndarray, Any]] = []  # Bytes, and how many of them each record has.
    for column in columns.values():
        is_list = isinstance(column, Rows)
        head = _bytes(column.lengths().astype(_length_type(column)) if is_list else column)
        parts.append((head, head.shape[1]))
        if is_list:
            parts.append(
                (_bytes(column.entries), column.entries.itemsize * (column.width or column.lengths()))
            )
    count = len(parts[0][0])
    if not any(np.ndim(size) for _, size in parts):
        return np.hstack([part.reshape(count, size) for part, size in parts]).tobytes()
    sizes = [np.broadcast_to(size, count) for _, size in parts]
    totals = np.sum(sizes, axis=0)
    data, starts = np.empty(totals.sum(), np.uint8), starts_of(totals)
    for (part, _), size in zip(parts, sizes, strict=True):
        data[spans(starts, size)] = part.reshape(-1)
        starts += size
    return data.tobytes()


def _length_type(rows: Rows) -> np.dtype:
    return np.dtype("u1" if rows.lengths().max(initial=0) < 256 else "<i4")


def _declarations(name: str, columns: dict[str, Any]) -> Iterator[str]:
    names = {np.dtype(code): name for name, code in TYPE_NAMES.items()}
    yield f"element {name} {next(iter(columns.values())).size}"
    for key, column in columns.items():
        kind = names[column.entries.dtype if isinstance(column, Rows) else column.dtype]
        if isinstance(column, Rows):
            kind = f"list {names[_length_type(column)]} {kind}"
        yield f"property {kind} {key}"


def ply_elements(mesh: Mesh) -> dict[str, dict[str, Any]]:
    """The columns of each element."""
    rows = element_rows(mesh)
    if mesh.points is None or rows["cells"].size or has_midpoints(mesh):
        raise ValueError("PLY holds no graphs, volume cells or elements above first order")
    found: dict[str, dict[str, Any]] = {
        "vertex": dict(zip("xyz", checked_points(mesh.points).T, strict=True))
    }
    found["face"] = {"vertex_indices": rows["faces"]}
    return found | (
        {"edge": {"vertex1": mesh.lines[:, 0], "vertex2": mesh.lines[:, 1]}} if len(mesh.lines) else {}
    )


def write_elements(elements: dict[str, dict[str, Any]], comments: list[str], file: IO[bytes]) -> None:
    header = ["ply", "format binary_little_endian 1.0", *(f"comment {comment}" for comment in comments)]
    header += [line for name, columns in elements.items() for line in _declarations(name, columns)]
    file.write("\n".join([*header, "end_header", ""]).encode())
    for columns in elements.values():
        file.write(_records(columns))


def write_ply(mesh: Mesh, file: IO[bytes]) -> None:
    elements = ply_elements(mesh)
    if (uvs := vertex_uvs(mesh)) is not None:
        elements["vertex"] |= {"s": uvs[:, 0], "t": uvs[:, 1]}
    elif mesh._uvs is not None:
        lengths = 2 * element_rows(mesh)["faces"].lengths()
        elements["face"]["texcoord"] = Rows.from_lengths(mesh._uvs.reshape(-1), lengths, np.float64)
    write_elements(elements, [], file)
