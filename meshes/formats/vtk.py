"""Reading legacy VTK files, in ASCII or in binary.

The format has its own reader because meshio drops voxels, and refuses polygonal data.
"""

import math
import re

import numpy as np

from ...arrays.rows import Rows, spans
from ...runtime.compiling import compiled
from ..mesh import Mesh
from .cursor import Cursor
from .elements import Elements
from .parsed_numbers import Numbers
from .source import Source
from .text import excerpt
from .textures import optional_uvs, uv_values
from .vtk_cells import POLY_LINE, POLY_VERTEX, POLYGON, STRIP, add_cells, rows_from_ends, uniform_types
from .vtk_grids import add_grid_cells, lattice_indices, lattice_points
from .vtu import read_vtu

_HEADER = re.compile(rb"(?i)\b(?P<encoding>ASCII|BINARY)\s+(?:#[^\r\n]*\s+)*DATASET\s+(?P<dataset>\S+)")
_HEADER_SEARCH_BYTES = 4096
_STRUCTURED_DATASETS = ("STRUCTURED_POINTS", "STRUCTURED_GRID", "RECTILINEAR_GRID")
_UNSTRUCTURED_DATASETS = ("UNSTRUCTURED_GRID", "POLYDATA")

_C_TYPES = {
    "char": "i1",
    "signed_char": "i1",
    "unsigned_char": "u1",
    "short": "i2",
    "unsigned_short": "u2",
    "int": "i4",
    "unsigned_int": "u4",
    "long": "i8",
    "unsigned_long": "u8",
    "float": "f4",
    "double": "f8",
    "vtkidtype": "i4",
}
# Each also has a name with its size, such as "vtktypeint64".
_TYPES = _C_TYPES | {f"vtktype{np.dtype(code).name}": code for code in _C_TYPES.values()}

# The sections of POLYDATA, and the type of the cells in each.
_POLYDATA_SECTIONS = {
    "VERTICES": POLY_VERTEX,
    "LINES": POLY_LINE,
    "POLYGONS": POLYGON,
    "TRIANGLE_STRIPS": STRIP,
}
# The geometry ends at these keywords, or at the end of the file, where the next word is "".
_ENDS_OF_GEOMETRY = ("POINT_DATA", "CELL_DATA", "")
_NEXT_SECTION = re.compile(
    rb"(?<=[\r\n])(POINTS|DIMENSIONS|CELLS|CELL_TYPES|VERTICES|LINES|POLYGONS|TRIANGLE_STRIPS) +[0-9]"
)
_CELL_SECTION = re.compile(rb"[\r\n]\s*(?:CELLS|POLYGONS|LINES|TRIANGLE_STRIPS) +\d+ +\d+\s*[\r\n]")
_UV_SECTION = re.compile(rb"TEXTURE_COORDINATES[ \t]+\S+[ \t]+(?P<width>[23])[ \t]+(?P<type>\w+)")
_COMPONENT_NAMES = re.compile(rb"\s*COMPONENT_NAMES")
_BLANK_LINE = re.compile(rb"(?:\r\n|\r(?!\n)|\n)[ \t]*[\r\n]")


def _skip_metadata(cursor: Cursor, num_components: int) -> None:
    """Skip the METADATA that may follow an array, which ends at a blank line. The mark stays where it is."""
    start = cursor.offset
    mark = cursor.mark
    if cursor.word().upper() == "METADATA":
        if _COMPONENT_NAMES.match(cursor.data, cursor.offset):
            cursor.peek()  # This moves to the keyword.
            for _ in range(num_components):  # Each has a line, which is blank if it has no name.
                cursor.rest_of_line()
        blank_line = _BLANK_LINE.search(cursor.data, cursor.offset)
        cursor.offset = blank_line.end() if blank_line else cursor.size
    else:
        cursor.offset = start
    cursor.mark = mark


def _read_array(cursor: Cursor, count: int, what: str, type_name: str, width: int = 1) -> Numbers:
    """Read the `count` tuples of `width` numbers that follow a section's first line, as a flat array."""
    if type_name.lower() not in _TYPES:
        cursor.fail(f"{type_name[:40]!r} is not a type of number")
    if cursor.is_binary:
        cursor.rest_of_line()
    big_endian_type = ">" + _TYPES[type_name.lower()]
    numbers = cursor.numbers(count, what, width, big_endian_type)
    cursor.require_no_more(count, what)
    _skip_metadata(cursor, width)
    return numbers


def _skip_field(cursor: Cursor) -> None:
    """Skip a FIELD section, whose keyword has been read."""
    _field_name = cursor.word()
    for _ in range(cursor.count("arrays")):
        array_name = cursor.word()
        if array_name == "NULL_ARRAY":
            continue
        width = cursor.count("components")
        count = cursor.count("tuples")
        type_name = cursor.word()
        if type_name.lower() not in _TYPES:  # Strings and bits are taken to end at the next section.
            next_section = _NEXT_SECTION.search(cursor.data, cursor.offset)
            cursor.offset = next_section.start() if next_section else cursor.size
            return
        _read_array(cursor, count, "values", type_name, max(width, 1))


@compiled
def _locate_lists(numbers: np.ndarray, starts: np.ndarray) -> int:
    """Fill `starts` with the position of each list's length, which its entries follow in `numbers`.

    Returns the position after the last list, or -1 if one runs past the end.
    """
    position = 0
    for row in range(len(starts)):
        if position >= len(numbers) or not 0 <= numbers[position] < len(numbers) - position:
            return -1
        starts[row] = position
        position += 1 + numbers[position]
    return position


def _read_cells_with_offsets(cursor: Cursor, num_offsets: int, num_indices: int, num_points: int) -> Rows:
    """Read cells as an array of OFFSETS, whose keyword has been read, and one of CONNECTIVITY."""
    offsets = _read_array(cursor, num_offsets, "offsets", type_name=cursor.word())
    if cursor.word().upper() != "CONNECTIVITY":
        cursor.fail("CONNECTIVITY must follow OFFSETS (is the file truncated?)")
    indices = _read_array(cursor, num_indices, "indices", type_name=cursor.word()).indices(num_points)
    return rows_from_ends(indices, ends=offsets[1:])


def _read_cells(cursor: Cursor, what: str, num_points: int) -> Rows:
    """Read a section of cells, whose keyword has been read, in either of the format's layouts."""
    count = cursor.count(what)
    total = cursor.count("indices")
    start = cursor.offset
    mark = cursor.mark
    if cursor.word().upper() == "OFFSETS":
        return _read_cells_with_offsets(cursor, count, total, num_points)
    cursor.offset = start
    cursor.mark = mark

    # In the older layout, each cell is its length and then its nodes.
    numbers = _read_array(cursor, total, f"numbers of {what}", "int")
    integers = numbers.integers("vertex index")
    starts = np.empty(min(count, total), np.int64)
    if count > total or _locate_lists(integers, starts) != total:
        declared = f"{count:,} {what} of {total:,} numbers are declared"
        cursor.fail(f"{declared}, but their lengths don't add up to that")
    lengths = integers[starts]
    return Rows.from_lengths(numbers[spans(starts + 1, lengths)].indices(num_points), lengths)


def _read_coordinates(cursor: Cursor, count: int, width: int) -> np.ndarray:
    """Read a type's name, and then `count` points of `width` coordinates as a flat array."""
    type_name = cursor.word()
    return _read_array(cursor, count, "points", type_name, width).reals("coordinate")


def _read_text_vector(cursor: Cursor, what: str) -> np.ndarray:
    """Read three numbers that are text even in a binary file."""
    line = cursor.line_at() or 1
    text = " ".join(cursor.word() for _ in range(3))
    return Cursor(cursor.source, text.encode(), line).numbers(3, what).reals(what)


def _read_grid_sections(cursor: Cursor) -> tuple[list[int], dict[str, np.ndarray]]:
    """Read a structured dataset, and return its points along each axis, and its flat arrays by keyword."""
    sizes = None
    arrays = {"ORIGIN": np.zeros(3), "SPACING": np.ones(3)}
    while True:
        keyword = cursor.word().upper().replace("ASPECT_RATIO", "SPACING")
        if keyword in _ENDS_OF_GEOMETRY:
            break
        if keyword == "FIELD":
            _skip_field(cursor)
        elif keyword == "DIMENSIONS":
            sizes = [cursor.count("points along an axis") for _ in range(3)]
            cursor.declared_count(max(math.prod(sizes), *sizes))  # One size may be huge if another is 0.
        elif keyword in ("ORIGIN", "SPACING"):
            arrays[keyword] = _read_text_vector(cursor, keyword.lower())
        elif keyword == "POINTS":
            arrays[keyword] = _read_coordinates(cursor, cursor.count("points"), width=3)
        elif keyword in ("X_COORDINATES", "Y_COORDINATES", "Z_COORDINATES"):
            arrays[keyword] = _read_coordinates(cursor, cursor.count("points"), width=1)
        else:
            cursor.fail(f"{keyword[:40]!r} is not a section that can come here")
    if sizes is None:
        cursor.source.fail("there are no DIMENSIONS (is the file truncated?)")
    return sizes, arrays


def _read_structured(cursor: Cursor, dataset: str) -> Mesh:
    """Read the geometry of one of `_STRUCTURED_DATASETS`."""
    sizes, arrays = _read_grid_sections(cursor)

    def required_array(keyword: str, length: int) -> np.ndarray:
        """Return a section's array, or fail unless it has this length."""
        if len(arrays.get(keyword, ())) != length:
            problem = "are missing, or don't fit its DIMENSIONS"
            cursor.source.fail(f"its {keyword} {problem} (is the file truncated?)")
        return arrays[keyword]

    if dataset == "STRUCTURED_GRID":
        points = required_array("POINTS", 3 * math.prod(sizes)).reshape(-1, 3)
    elif dataset == "RECTILINEAR_GRID":
        axes = [required_array(f"{axis}_COORDINATES", size) for axis, size in zip("XYZ", sizes, strict=True)]
        points = lattice_points(axes)
    else:
        points = arrays["ORIGIN"] + arrays["SPACING"] * lattice_indices(sizes)
    elements = Elements()
    add_grid_cells(elements, sizes)
    return elements.mesh(points)


def _read_cell_types(cursor: Cursor, num_cells: int) -> Numbers:
    """Read a CELL_TYPES section, whose keyword has been read."""
    count = cursor.count("cell types")
    if count != num_cells:
        cursor.fail(f"there are {count:,} cell types for {num_cells:,} cells")
    return _read_array(cursor, count, "cell types", "int")


def _read_unstructured(cursor: Cursor) -> Mesh:
    """Read the geometry of one of `_UNSTRUCTURED_DATASETS`."""
    points = None
    untyped_cells = None  # These are CELLS whose CELL_TYPES are still to come.
    elements = Elements()
    num_cells = 0
    has_cell_section = False
    while True:
        keyword = cursor.word().upper()
        if keyword in _ENDS_OF_GEOMETRY:
            break
        if keyword == "FIELD":
            _skip_field(cursor)
        elif keyword == "POINTS" and points is None:
            count = cursor.node_count(cursor.count("points"))
            points = _read_coordinates(cursor, count, width=3).reshape(-1, 3)
        elif keyword == "CELLS" and points is not None and untyped_cells is None:
            untyped_cells = _read_cells(cursor, "cells", len(points))
            has_cell_section = True
        elif keyword == "CELL_TYPES" and untyped_cells is not None:
            add_cells(elements, untyped_cells, _read_cell_types(cursor, untyped_cells.size), num_cells)
            num_cells += untyped_cells.size
            untyped_cells = None
        elif keyword in _POLYDATA_SECTIONS and points is not None:
            cells = _read_cells(cursor, keyword.lower(), len(points))
            add_cells(
                elements, cells, uniform_types(_POLYDATA_SECTIONS[keyword], cells.size, cursor), num_cells
            )
            num_cells += cells.size
            has_cell_section = True
        else:  # It is not skipped, since its data might be cells.
            cursor.fail(f"{keyword[:40]!r} is not a section that can come here")

    if points is None:
        cursor.source.fail("there is no POINTS section (is the file truncated?)")
    if untyped_cells is not None:
        cursor.source.fail("there is no CELL_TYPES section (is the file truncated?)")
    if _CELL_SECTION.search(cursor.data, cursor.offset):
        cursor.fail(f"cells come after {keyword}, and must come before it")
    if not has_cell_section:
        cursor.source.warn("it has points but no cells; if the file is truncated, they are missing")
    return elements.mesh(points)


def _read_uvs(cursor: Cursor, num_points: int) -> np.ndarray | None:
    """Return the (num_points, 2) texture coordinates in the POINT_DATA at or after the mark, or None."""
    point_data = cursor.data.find(b"POINT_DATA", cursor.mark)
    if point_data < 0:
        return None
    section = _UV_SECTION.search(cursor.data, point_data)
    if section is None or cursor.data.find(b"CELL_DATA", point_data, section.start()) >= 0:
        return None
    cursor.mark = section.start()
    cursor.offset = section.end()
    width = int(section["width"])
    numbers = _read_array(cursor, num_points, "texture coordinates", excerpt(section["type"]), width)
    return uv_values(numbers).reshape(-1, width)[:, :2]


def _read_legacy(source: Source) -> Mesh:
    """Read a legacy file's header, its geometry and its texture coordinates."""
    header = _HEADER.search(source.data, 0, _HEADER_SEARCH_BYTES)
    is_binary = header is not None and header["encoding"].upper() == b"BINARY"
    cursor = Cursor.binary(source) if is_binary else Cursor.text(source)
    header = _HEADER.search(cursor.data, 0, _HEADER_SEARCH_BYTES)  # Decoding may have changed the bytes.
    if header is None:
        cursor.fail("the header must go on with ASCII or BINARY, and then DATASET")
    cursor.offset = header.end()

    dataset = excerpt(header["dataset"]).upper()
    if dataset in _STRUCTURED_DATASETS:
        mesh = _read_structured(cursor, dataset)
    elif dataset in _UNSTRUCTURED_DATASETS:
        mesh = _read_unstructured(cursor)
    else:
        cause = f"{dataset[:40]} is not supported; convert it to an UNSTRUCTURED_GRID"
        cursor.fail(cause, header.start("dataset"))
    with optional_uvs(source):
        mesh.uvs = _read_uvs(cursor, mesh.num_nodes)
    return mesh


def read_vtk(source: Source) -> Mesh:
    """Read any VTK file. Its first bytes say whether it is legacy or XML, whatever its extension is."""
    if source.start.startswith("<"):
        return read_vtu(source)
    if not re.match(r"#\s*vtk", source.start, re.IGNORECASE):
        source.fail_as_other()
    return _read_legacy(source)
