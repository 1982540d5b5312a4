"""Reading a table of stitches, each of which sews a vertex to another or to a point on an edge."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..mesh import Mesh
from .delimited import COMMENT, DELIMITERS, column_name, split_rows, text_lines, whole
from .source import Source

_COLUMNS = ("vertex", "start", "end", "along")
_NUMBER = re.compile(r"[-+]?[0-9][-+0-9.,eE]*")
_EXPECTED = "a stitch has the columns vertex, start, end and along, or just two vertices"


class Stitches(NamedTuple):
    """Rows of (vertex, start, end), and how far `along` from its start to its end each vertex is sewn.

    A stitch between two vertices has the second as both its start and its end.
    """

    rows: np.ndarray
    along: np.ndarray


def _find_delimiter(lines: list[str]) -> str | None:
    """Return the delimiter that most lines have, or None for white space."""
    rows = [line for line in lines if line.strip() and not COMMENT.match(line)]
    for delimiter in DELIMITERS:
        if delimiter and 2 * sum(delimiter in row for row in rows) >= len(rows):
            return delimiter
    return None


def _without_empty_end(cells: list[str]) -> list[str]:
    """Return a row without the empty cells with which a spreadsheet pads it."""
    return cells[: max(index for index, cell in enumerate(cells) if cell) + 1]


def _named_columns(cells: list[str]) -> list[int] | None:
    """Return where a header has our columns, or None if the row is no such header."""
    names = [column_name(cell) for cell in cells]
    if not set(_COLUMNS) <= set(names):
        return None
    return [names.index(name) for name in _COLUMNS]


def _is_mostly_numbers(cells: list[str]) -> bool:
    """Return whether a row is data, if perhaps with a bad cell, and not a title or a header."""
    filled = [cell for cell in cells if cell]
    return 2 * sum(_NUMBER.fullmatch(cell) is not None for cell in filled) >= len(filled)


def _rows_of_stitches(source: Source) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and the two or four cells of each stitch."""
    lines = text_lines(source)
    table = list(split_rows(source, lines, _find_delimiter(lines)))
    header_line, header = next(((line, cells) for line, cells in table if _named_columns(cells)), (0, []))
    columns = _named_columns(header)
    if columns is None:  # Then the stitches start at the first row that is mostly numbers.
        starts = (line for line, cells in table if _is_mostly_numbers(cells))
        header_line = next(starts, len(lines) + 1) - 1

    for line, cells in table:
        if line <= header_line or cells == header:  # Files joined with `cat` repeat their header.
            continue
        cells = _without_empty_end(cells)
        if columns is not None:
            if len(cells) > len(header):
                source.fail(f"this row has {len(cells)} cells, and the header has {len(header)}", line)
            cells = [cells[column] if column < len(cells) else "" for column in columns]
            if not any(cells):  # The row holds only a note.
                continue
            cells = _without_empty_end(cells)
        if len(cells) not in (2, 4):
            source.fail(f"{_EXPECTED}, but this row has {len(cells)}", line)
        yield line, cells


def _parse_vertex(source: Source, cell: str, line: int, count: int) -> int:
    """Return the index in a cell, or fail unless it is that of one of `count` vertices."""
    index = whole(cell)
    if index is None:
        source.fail(f"vertex index {cell[:40]!r} is not a plain whole number", line)
    if not 0 <= index < count:
        source.fail(f"vertex {index} is outside the mesh, whose vertices are 0 to {count - 1}", line)
    return index


def _parse_along(source: Source, cell: str, line: int) -> float:
    """Return the share of an edge in a cell. It is at most 1, so a comma can only be a decimal one."""
    try:
        along = float(cell.partition("#")[0].replace(",", "."))
    except ValueError:
        along = np.nan
    if not 0 <= along <= 1:
        source.fail(f"along must be a number from 0 to 1, not {cell[:40]!r}", line)
    return along


def read_stitches(source: Source, mesh: Mesh) -> Stitches:
    """Read the stitches of a mesh. The table numbers its vertices from 0, as the mesh's own file has them.

    Stitches whose two sides welding has already merged are left out.

    Raises:
        MeshFileError: With the line of the first stitch that does not fit the mesh.
    """
    source.refuse_stand_in()
    nodes = np.arange(mesh.num_nodes) if mesh.vertex_map is None else mesh.vertex_map
    sides = set(map(tuple, Mesh(mesh.points, faces=mesh.triangles).edges.tolist()))
    is_in_cloth = np.bincount(mesh.edges.ravel(), minlength=mesh.num_nodes) > 0
    table = list(_rows_of_stitches(source))
    if not table:
        source.fail(f"it holds no stitches; {_EXPECTED}")

    rows = []
    shares = []
    for line, cells in table:
        given = [_parse_vertex(source, cell, line, len(nodes)) for cell in cells[:3]]
        along = _parse_along(source, cells[3], line) if len(cells) == 4 else 0.0
        if given[0] in given[1:]:
            source.fail(f"vertex {given[0]} is sewn to itself", line)
        for index in given:
            if not is_in_cloth[nodes[index]]:
                source.fail(f"vertex {index} is in no face and no line, so there is nothing to sew", line)
        vertex, start, end = nodes[[given[0], given[1], given[-1]]].tolist()
        if start != end and (min(start, end), max(start, end)) not in sides:
            source.fail(f"no edge joins {given[1]} and {given[2]} (vertices count from 0)", line)
        if vertex not in (start, end):
            rows.append((vertex, start, end))
            shares.append(along)
    return Stitches(np.array(rows, int).reshape(-1, 3), np.array(shares))
