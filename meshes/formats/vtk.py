"""Legacy VTK, ASCII and binary. meshio drops voxels, and refuses polygonal data."""

import math
import re
from typing import Any

import numpy as np

from ...arrays.rows import Rows, spans
from ...runtime.compiling import compiled
from ..mesh import Mesh
from .cursor import Cursor, Numbers
from .elements import Elements
from .source import Source
from .text import excerpt
from .textures import optional_uvs, uv_values
from .vtk_cells import POLY_LINE, POLY_VERTEX, POLYGON, STRIP, add_cells, rows_from_ends
from .vtk_grids import add_grid, lattice
from .vtu import read_vtu

_HEADER = re.compile(rb"(?i)\b(ASCII|BINARY)\s+(?:#[^\r\n]*\s+)*DATASET\s+(\S+)")
_GRIDS = ("STRUCTURED_POINTS", "STRUCTURED_GRID", "RECTILINEAR_GRID")
_TYPES = {
    "char": "i1",
    "short": "i2",
    "int": "i4",
    "long": "i8",
    "float": "f4",
    "double": "f8",
    "vtkidtype": "i4",
}
_TYPES |= {"unsigned_char": "u1", "unsigned_short": "u2", "unsigned_int": "u4", "unsigned_long": "u8"}
_TYPES |= {f"vtktype{np.dtype(code).name}": code for code in _TYPES.values()} | {"signed_char": "i1"}
_SECTIONS = {"VERTICES": POLY_VERTEX, "LINES": POLY_LINE, "POLYGONS": POLYGON, "TRIANGLE_STRIPS": STRIP}
_NEXT_SECTION = re.compile(
    rf"(?<=[\r\n])(POINTS|DIMENSIONS|CELLS|CELL_TYPES|{'|'.join(_SECTIONS)}) +[0-9]".encode()
)
_TEXTURE = re.compile(rb"TEXTURE_COORDINATES[ \t]+\S+[ \t]+([23])[ \t]+(\w+)")
_NAMES = re.compile(rb"\s*COMPONENT_NAMES")
_BLANK_LINE = re.compile(rb"(?:\r\n|\r(?!\n)|\n)[ \t]*[\r\n]")


@compiled
def _find_counts(numbers: np.ndarray, places: np.ndarray) -> int:
    """Where each list's length stands. Returns where the last list ends, or -1 if one runs past the end."""
    at = 0
    for row in range(len(places)):
        if at >= len(numbers) or not 0 <= numbers[at] < len(numbers) - at:
            return -1
        places[row], at = at, at + 1 + numbers[at]
    return at


def _array(cursor: Cursor, count: int, what: str, kind: str, width: int = 1) -> Numbers:
    if kind.lower() not in _TYPES:
        cursor.fail(f"{kind[:40]!r} is not a type of number")
    if cursor.is_binary:
        cursor.rest_of_line()
    numbers = cursor.numbers(count, what, width, ">" + _TYPES[kind.lower()])
    declared = cursor.mark
    cursor.require_no_more(count, what)
    resume = cursor.at
    if cursor.word().upper() == "METADATA":  # It ends at a blank line.
        if _NAMES.match(cursor.data, cursor.at):
            cursor.peek()
            for _ in range(width):  # Each has a line, which is blank if it has no name.
                cursor.rest_of_line()
        blank = _BLANK_LINE.search(cursor.data, cursor.at)
        resume = blank.end() if blank else cursor.size
    cursor.at, cursor.mark = resume, declared
    return numbers


def _skip_field(cursor: Cursor) -> None:
    cursor.word()
    for _ in range(cursor.count("arrays")):
        if cursor.word() == "NULL_ARRAY":
            continue
        width, count, kind = cursor.count("components"), cursor.count("tuples"), cursor.word()
        if kind.lower() not in _TYPES:  # Strings and bits, which end where the next section starts.
            found = _NEXT_SECTION.search(cursor.data, cursor.at)
            cursor.at = found.start() if found else cursor.size
            return
        _array(cursor, count, "values", kind, max(width, 1))


def _cells(cursor: Cursor, what: str, num_points: int) -> Rows:
    count, total = cursor.count(what), cursor.count("indices")
    resume, declared = cursor.at, cursor.mark
    if cursor.word().upper() == "OFFSETS":
        ends = _array(cursor, count, "offsets", cursor.word())
        if cursor.word().upper() != "CONNECTIVITY":
            cursor.fail("CONNECTIVITY must follow OFFSETS (is the file truncated?)")
        return rows_from_ends(_array(cursor, total, "indices", cursor.word()).indices(num_points), ends[1:])
    cursor.at, cursor.mark = resume, declared
    numbers = _array(cursor, total, f"numbers of {what}", "int")
    whole, places = numbers.integers("vertex index"), np.empty(min(count, total), np.int64)
    if count > total or _find_counts(whole, places) != total:
        cursor.fail(
            f"{count:,} {what} of {total:,} numbers are declared, but their lengths don't add up to that"
        )
    return Rows.from_lengths(numbers[spans(places + 1, whole[places])].indices(num_points), whole[places])


def _uvs(cursor: Cursor, count: int) -> np.ndarray | None:
    """From the point data, at or after the section that the cursor has just come to."""
    if (start := cursor.data.find(b"POINT_DATA", cursor.mark)) < 0:
        return None
    found = _TEXTURE.search(cursor.data, start)
    if found is None or cursor.data.find(b"CELL_DATA", start, found.start()) >= 0:
        return None
    cursor.mark, cursor.at = found.span()
    numbers = _array(cursor, count, "texture coordinates", excerpt(found[2]), width := int(found[1]))
    return uv_values(numbers).reshape(-1, width)[:, :2]


def _triple(cursor: Cursor, what: str) -> np.ndarray:
    """Three numbers that are text even in a binary file."""
    first = cursor.line_at() or 1
    return (
        Cursor(cursor.source, " ".join(cursor.word() for _ in range(3)).encode(), first)
        .numbers(3, what)
        .reals(what)
    )


def _grid(cursor: Cursor, dataset: str) -> Mesh:
    found: dict[str, Any] = {"ORIGIN": np.zeros(3), "SPACING": np.ones(3)}
    while (keyword := cursor.word().upper().replace("ASPECT_RATIO", "SPACING")) not in (
        "",
        "POINT_DATA",
        "CELL_DATA",
    ):
        if keyword == "FIELD":
            _skip_field(cursor)
        elif keyword == "DIMENSIONS":
            found[keyword] = [cursor.count("points along an axis") for _ in range(3)]
            cursor.declared_count(max(math.prod(found[keyword]), *found[keyword]))
        elif keyword in ("ORIGIN", "SPACING"):
            found[keyword] = _triple(cursor, keyword.lower())
        elif re.fullmatch("POINTS|[XYZ]_COORDINATES", keyword):
            count, width = cursor.count("points"), 3 if keyword == "POINTS" else 1
            found[keyword] = _array(cursor, count, "points", cursor.word(), width).reals("coordinate")
        else:
            cursor.fail(f"{keyword[:40]!r} is not a section that can come here")
    if (sizes := found.get("DIMENSIONS")) is None:
        cursor.source.fail("there are no DIMENSIONS (is the file truncated?)")

    def given(name: str, count: int) -> np.ndarray:
        if len(found.get(name, ())) != count:
            cursor.source.fail(
                f"its {name} are missing, or don't fit its DIMENSIONS (is the file truncated?)"
            )
        return found[name]

    if dataset == "STRUCTURED_GRID":
        points = given("POINTS", 3 * math.prod(sizes)).reshape(-1, 3)
    elif dataset == "RECTILINEAR_GRID":
        points = lattice(
            [given(f"{axis}_COORDINATES", size) for axis, size in zip("XYZ", sizes, strict=True)]
        )
    else:
        points = found["ORIGIN"] + found["SPACING"] * lattice(list(map(np.arange, sizes)))
    add_grid(elements := Elements(), sizes)
    return elements.mesh(points)


def _unstructured(cursor: Cursor) -> Mesh:
    source = cursor.source
    points, untyped, elements, added = None, None, Elements(), 0
    has_cells = False
    while keyword := cursor.word().upper():
        if keyword in ("POINT_DATA", "CELL_DATA"):
            break
        has_cells |= keyword == "CELLS" or keyword in _SECTIONS
        if keyword == "FIELD":
            _skip_field(cursor)
        elif keyword == "POINTS" and points is None:
            count = cursor.node_count(cursor.count("points"))
            points = _array(cursor, count, "points", cursor.word(), 3).reals("coordinate").reshape(-1, 3)
        elif keyword == "CELLS" and points is not None and untyped is None:
            untyped = _cells(cursor, "cells", len(points))
        elif keyword == "CELL_TYPES" and untyped is not None:
            if (count := cursor.count("cell types")) != untyped.size:
                cursor.fail(f"there are {count:,} cell types for {untyped.size:,} cells")
            add_cells(elements, untyped, _array(cursor, count, "cell types", "int"), added)
            added, untyped = added + count, None
        elif keyword in _SECTIONS and points is not None:
            rows = _cells(cursor, keyword.lower(), len(points))
            add_cells(elements, rows, Numbers(np.full(rows.size, _SECTIONS[keyword]), None, cursor), added)
            added += rows.size
        else:  # Its data might be cells.
            cursor.fail(f"{keyword[:40]!r} is not a section that can come here")
    if points is None or untyped is not None:
        source.fail(
            f"there is no {'POINTS' if points is None else 'CELL_TYPES'} section (is the file truncated?)"
        )
    if re.compile(rb"[\r\n]\s*(?:CELLS|POLYGONS|LINES|TRIANGLE_STRIPS) +\d+ +\d+\s*[\r\n]").search(
        cursor.data, cursor.at
    ):
        cursor.fail(f"cells come after {keyword}, and must come before it")
    if not has_cells:
        source.warn("it has points but no cells; if the file is truncated, they are missing")
    return elements.mesh(points)


def read_vtk(source: Source) -> Mesh:
    """Its first bytes say whether it is legacy or XML, whatever its extension."""
    if source.start.startswith("<"):
        return read_vtu(source)
    if not re.match(r"#\s*vtk", source.start, re.IGNORECASE):
        source.fail_as_other()
    header = _HEADER.search(source.data, 0, 4096)
    cursor = Cursor.binary(source) if header and header[1].upper() == b"BINARY" else Cursor.text(source)
    if (header := _HEADER.search(cursor.data, 0, 4096)) is None:
        cursor.fail("the header must go on with ASCII or BINARY, and then DATASET")
    if (dataset := excerpt(header[2]).upper()) not in ("UNSTRUCTURED_GRID", "POLYDATA", *_GRIDS):
        cursor.fail(f"{dataset[:40]} is not supported; convert it to an UNSTRUCTURED_GRID", header.start(2))
    cursor.at = header.end()
    mesh = _grid(cursor, dataset) if dataset in _GRIDS else _unstructured(cursor)
    with optional_uvs(source):
        mesh.uvs = _uvs(cursor, mesh.num_nodes)
    return mesh
