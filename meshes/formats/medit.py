"""Medit's .mesh and .meshb. meshio leaves out elements above first order."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..mesh import Mesh
from .cursor import Cursor, Numbers
from .elements import Elements, Shape
from .source import Source

# Each keyword's kind; and by order, its node count and its code in a binary file.
_FAMILIES = {
    "edges p": ("lines", {2: 5, 3: 25, 4: 92, 5: 93}),
    "triangles p": ("faces", {3: 6, 6: 24, 10: 90, 15: 91}),
    "quadrilaterals q": ("faces", {4: 7, 9: 27, 16: 88, 25: 89}),
    "tetrahedra p": ("cells", {4: 8, 10: 30, 20: 96, 35: 97}),
    "pyramids p": ("cells", {5: 49, 14: 87, 30: 100, 55: 101}),
    "prisms p": ("cells", {6: 9, 18: 86, 40: 102, 75: 103}),
    "hexahedra q": ("cells", {8: 10, 27: 33, 64: 98, 125: 99}),
}
_SHAPES: dict[str, Shape] = {}
_KEYWORDS = {3: "dimension", 4: "vertices", 46: "polyhedra", 47: "polygons", 54: "end"}
for _family, (_kind, _codes) in _FAMILIES.items():
    for _order, (_nodes, _code) in enumerate(_codes.items(), 1):
        _KEYWORDS[_code] = _family[:-2] + f"{_family[-1]}{_order}" * (_order > 1)
        _SHAPES[_KEYWORDS[_code]] = Shape(_kind, _nodes, min(_codes))
_UNSUPPORTED = re.compile(rf"({'|'.join(_SHAPES)})[pq]\d|poly(gons|hedra)")
_SHAPES |= {"quadrangles": _SHAPES["quadrilaterals"], "hexaedra": _SHAPES["hexahedra"]}
_SHAPES |= dict.fromkeys(["wedges", "pentahedra"], _SHAPES["prisms"])
_SHAPES |= {f"{name[:-1]}ons": _SHAPES[name] for name in ("tetrahedra", "hexahedra")}
_NUMBERS = re.compile(rb"(?:\s*+[-+.0-9][^\s#]*+)*+")

Sections = Iterator[tuple[str, Any]]
"""Keywords, each with its rows of numbers but for the reference that ends them."""


def _dimension(cursor: Cursor, dimension: int) -> int:
    if dimension not in (2, 3):
        cursor.fail(f"the dimension must be 2 or 3, not {dimension}")
    return dimension


def _text_sections(cursor: Cursor) -> Sections:
    dimension = 3
    while keyword := cursor.word().lower():
        if keyword == "dimension":
            dimension = _dimension(cursor, cursor.count("dimensions"))
        elif keyword == "vertices" or keyword in _SHAPES:
            count, is_points = cursor.count(keyword), keyword == "vertices"
            width = dimension if is_points else _SHAPES[keyword].nodes
            # Lines matter only where they have other columns than they should.
            if (rows := cursor.records(cursor.node_count(count) if is_points else count, width + 1)) is None:
                rows = cursor.table(count, keyword).columns(0, width + (not is_points), keyword)
                cursor.require_no_more(count, keyword)
            yield keyword, rows[:, :width]
        elif keyword == "meshversionformatted" or _UNSUPPORTED.fullmatch(keyword):
            cursor.word()
            yield keyword, None
        elif keyword != "end" and cursor.is_at_number():  # Some other section.
            cursor.at = _NUMBERS.match(cursor.data, cursor.at).end()  # type: ignore[union-attr]
        else:
            cursor.at = cursor.mark
            if cursor.line() == [cursor.token_at(cursor.mark)] and keyword == "end":
                yield keyword, None


def _binary_sections(cursor: Cursor) -> Sections:
    order = "<" if cursor.data[0] else ">"

    def number(size: int) -> int:
        return int(cursor.numbers(1, "numbers of a header", dtype=f"{order}u{size}").values[0])

    cursor.at, dimension = 4, 3
    if not 1 <= (version := number(4)) <= 4:
        cursor.fail(f"version {version} of the format is not supported")
    yield "meshversionformatted", None
    real, whole = f"{order}f{4 if version == 1 else 8}", 8 if version == 4 else 4
    while (keyword := _KEYWORDS.get(number(4), "")) != "end":
        following, rows = number(4 if version < 3 else 8), None
        if keyword == "dimension":
            dimension = _dimension(cursor, number(4))
        elif keyword == "vertices" or keyword in _SHAPES:
            count, is_points = number(whole), keyword == "vertices"
            row = (real, dimension) if is_points else (f"{order}i{whole}", _SHAPES[keyword].nodes)
            record: Any = [("row", *row), ("reference", f"i{whole}")]
            rows = cursor.numbers(cursor.node_count(count) if is_points else count, keyword, dtype=record)[
                "row"
            ]
        elif not following:
            break
        elif following < cursor.at:
            cursor.fail("a section points back at an earlier one")
        else:
            cursor.at = following
        yield keyword, rows
    yield "end", None


def read_medit(source: Source) -> Mesh:
    is_binary = source.data[:4] in (b"\1\0\0\0", b"\0\0\0\1")
    cursor = Cursor.binary(source) if is_binary else Cursor.text(source)
    points, keywords, sections = None, set(), list[tuple[Shape, Numbers]]()
    for keyword, rows in (_binary_sections if is_binary else _text_sections)(cursor):
        if keyword == "vertices" and keyword in keywords:
            cursor.fail("there is a second Vertices section")
        keywords.add(keyword)
        if keyword == "end":
            break
        if _UNSUPPORTED.fullmatch(keyword) and keyword not in _SHAPES:
            cursor.fail(f"{keyword} are not supported")
        if keyword == "vertices":
            points = rows.reals("coordinate")
        elif rows is not None:
            sections.append((_SHAPES[keyword], rows))
    if points is None:
        if "meshversionformatted" not in keywords:
            source.fail_as_other()
        source.fail("there is no Vertices section (is the file truncated?)")
    if "end" not in keywords:
        source.warn("there is no End; if the file is truncated, elements are missing")
    elements = Elements()
    for shape, rows in sections:
        elements.add(shape.kind, rows.indices(len(points), 1), corners=shape.corners)
    return elements.mesh(np.ascontiguousarray(points))
