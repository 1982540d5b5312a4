"""Reading Medit's .mesh and .meshb files.

The format has its own reader because meshio leaves out elements above first order.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..mesh import Mesh
from .cursor import Cursor
from .elements import Elements, Shape
from .parsed_numbers import Numbers
from .source import Source


class _Family(NamedTuple):
    """One shape of element, at orders 1 to 4.

    Above first order, a keyword is `keyword` with `letter` and the order, as in "trianglesp2". For each
    order, `node_counts` has the number of nodes, and `codes` what stands for the keyword in a binary file.
    """

    keyword: str
    letter: str
    kind: str
    node_counts: tuple[int, ...]
    codes: tuple[int, ...]

    @property
    def keywords(self) -> list[str]:
        """The keyword of each order."""
        return [self.keyword, *(f"{self.keyword}{self.letter}{order}" for order in (2, 3, 4))]


_FAMILIES = (
    _Family("edges", "p", "lines", node_counts=(2, 3, 4, 5), codes=(5, 25, 92, 93)),
    _Family("triangles", "p", "faces", node_counts=(3, 6, 10, 15), codes=(6, 24, 90, 91)),
    _Family("quadrilaterals", "q", "faces", node_counts=(4, 9, 16, 25), codes=(7, 27, 88, 89)),
    _Family("tetrahedra", "p", "cells", node_counts=(4, 10, 20, 35), codes=(8, 30, 96, 97)),
    _Family("pyramids", "p", "cells", node_counts=(5, 14, 30, 55), codes=(49, 87, 100, 101)),
    _Family("prisms", "p", "cells", node_counts=(6, 18, 40, 75), codes=(9, 86, 102, 103)),
    _Family("hexahedra", "q", "cells", node_counts=(8, 27, 64, 125), codes=(10, 33, 98, 99)),
)
_STANDARD_SHAPES = {
    keyword: Shape(family.kind, nodes, corners=family.node_counts[0])
    for family in _FAMILIES
    for keyword, nodes in zip(family.keywords, family.node_counts, strict=True)
}
_OTHER_SPELLINGS = {
    "quadrangles": "quadrilaterals",
    "tetrahedrons": "tetrahedra",
    "wedges": "prisms",
    "pentahedra": "prisms",
    "hexaedra": "hexahedra",
    "hexahedrons": "hexahedra",
}
_SHAPES = _STANDARD_SHAPES | {other: _STANDARD_SHAPES[usual] for other, usual in _OTHER_SPELLINGS.items()}

_KEYWORDS_BY_CODE = {3: "dimension", 4: "vertices", 46: "polyhedra", 47: "polygons", 54: "end"} | {
    code: keyword for family in _FAMILIES for code, keyword in zip(family.codes, family.keywords, strict=True)
}
# These are elements too, so they must not be skipped as other sections are.
_OTHER_ELEMENTS = re.compile(rf"({'|'.join(_STANDARD_SHAPES)})[pq]\d|poly(gons|hedra)")
_RUN_OF_NUMBERS = re.compile(rb"(?:\s*+[-+.0-9][^\s#]*+)*+")

# A binary file starts with the int32 1, which tells its byte order.
_BYTE_ORDERS = {b"\1\0\0\0": "<", b"\0\0\0\1": ">"}
_INT32_BYTES = 4


class _Section(NamedTuple):
    """A keyword in lower case. Vertices and elements have `rows`, without the reference that ends each."""

    keyword: str
    rows: Numbers | None = None


def _checked_dimension(cursor: Cursor, dimension: int) -> int:
    if dimension not in (2, 3):
        cursor.fail(f"the dimension must be 2 or 3, not {dimension}")
    return dimension


def _read_text_rows(cursor: Cursor, keyword: str, dimension: int) -> Numbers:
    """Read the count and the rows of a section of vertices or elements in text."""
    count = cursor.count(keyword)
    if keyword == "vertices":
        cursor.node_count(count)
        width = dimension
        min_columns = width  # A vertex may lack its reference.
    else:
        width = _SHAPES[keyword].nodes
        min_columns = width + 1
    rows = cursor.records(count, width + 1)
    if rows is None:  # Lines matter only where they have other columns than they should.
        rows = cursor.table(count, keyword).columns(0, min_columns, keyword)
        cursor.require_no_more(count, keyword)
    return rows[:, :width]


def _text_sections(cursor: Cursor) -> Iterator[_Section]:
    """Yield the sections of a text file that matter to its mesh, and skip the others."""
    dimension = 3
    while keyword := cursor.word().lower():
        if keyword == "dimension":
            dimension = _checked_dimension(cursor, cursor.count("dimensions"))
        elif keyword == "vertices" or keyword in _SHAPES:
            yield _Section(keyword, _read_text_rows(cursor, keyword, dimension))
        elif keyword == "meshversionformatted" or _OTHER_ELEMENTS.fullmatch(keyword):
            cursor.word()
            yield _Section(keyword)
        elif keyword != "end" and cursor.is_at_number():  # This is some other section.
            cursor.skip(_RUN_OF_NUMBERS)
        else:  # The rest of the line is skipped. "End" counts only if no other word follows it.
            cursor.offset = cursor.mark
            words = cursor.line()
            if keyword == "end" and words == [cursor.token_at(cursor.mark)]:
                yield _Section(keyword)


def _binary_sections(cursor: Cursor, byte_order: str) -> Iterator[_Section]:
    """Yield the sections of a binary file. One whose code is not known has the keyword ""."""

    def read_unsigned(num_bytes: int) -> int:
        numbers = cursor.numbers(1, "numbers of a header", dtype=f"{byte_order}u{num_bytes}")
        return int(numbers.values[0])

    def read_rows(count: int, keyword: str, item_type: str, width: int) -> Numbers:
        record_type = np.dtype([("row", byte_order + item_type, width), ("reference", integer_type)])
        return cursor.numbers(count, keyword, dtype=record_type)["row"]

    cursor.offset = _INT32_BYTES
    version = read_unsigned(_INT32_BYTES)
    if not 1 <= version <= 4:
        cursor.fail(f"version {version} of the format is not supported")
    yield _Section("meshversionformatted")

    # Each version widens one more kind of number to 64 bits.
    real_type = "f8" if version >= 2 else "f4"
    offset_bytes = 8 if version >= 3 else 4
    integer_bytes = 8 if version >= 4 else 4
    integer_type = f"i{integer_bytes}"

    dimension = 3
    while True:
        keyword = _KEYWORDS_BY_CODE.get(read_unsigned(_INT32_BYTES), "")
        if keyword == "end":
            break
        next_section = read_unsigned(offset_bytes)
        if keyword == "dimension":
            dimension = _checked_dimension(cursor, read_unsigned(_INT32_BYTES))
        elif keyword == "vertices":
            count = cursor.node_count(read_unsigned(integer_bytes))
            yield _Section(keyword, read_rows(count, keyword, real_type, dimension))
        elif keyword in _SHAPES:
            count = read_unsigned(integer_bytes)
            yield _Section(keyword, read_rows(count, keyword, integer_type, _SHAPES[keyword].nodes))
        elif next_section == 0:  # No section follows.
            break
        elif next_section < cursor.offset:
            cursor.fail("a section points back at an earlier one")
        else:
            cursor.offset = next_section
            yield _Section(keyword)
    yield _Section("end")


def read_medit(source: Source) -> Mesh:
    """Read a Medit file as a mesh. Its first bytes say whether it is text or binary."""
    byte_order = _BYTE_ORDERS.get(source.data[:_INT32_BYTES])
    if byte_order is None:
        cursor = Cursor.text(source)
        sections = _text_sections(cursor)
    else:
        cursor = Cursor.binary(source)
        sections = _binary_sections(cursor, byte_order)

    points = None
    element_sections = []
    keywords_seen = set()
    for keyword, rows in sections:
        keywords_seen.add(keyword)
        if keyword == "end":
            break
        if rows is None:
            if _OTHER_ELEMENTS.fullmatch(keyword):
                cursor.fail(f"{keyword} are not supported")
        elif keyword == "vertices":
            if points is not None:
                cursor.fail("there is a second Vertices section")
            points = rows.reals("coordinate")
        else:
            element_sections.append((_SHAPES[keyword], rows))

    if points is None:
        if "meshversionformatted" not in keywords_seen:
            source.fail_as_other()
        source.fail("there is no Vertices section (is the file truncated?)")
    if "end" not in keywords_seen:
        source.warn("there is no End; if the file is truncated, elements are missing")
    elements = Elements()
    for shape, rows in element_sections:
        elements.add(shape.kind, rows.indices(len(points), base=1), corners=shape.corners)
    return elements.mesh(np.ascontiguousarray(points))
