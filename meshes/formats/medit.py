"""Medit's ASCII .mesh."""

import re

from ..mesh import Mesh
from .elements import Elements, Shape
from .source import Source

_LINES = {"edges": 2, "edgesp2": 3}
_FACES = {"triangles": 3, "quadrilaterals": 4, "trianglesp2": 6, "quadrilateralsq2": 9}
_CELLS = {"tetrahedra": 4, "pyramids": 5, "prisms": 6, "pentahedra": 6, "hexahedra": 8, "hexaedra": 8}
_CELLS |= {"tetrahedrap2": 10, "pyramidsp2": 14, "prismsp2": 18, "hexahedraq2": 27}
_SHAPES = {
    keyword: Shape(kind, nodes)
    for kind, table in (("lines", _LINES), ("faces", _FACES), ("cells", _CELLS))
    for keyword, nodes in table.items()
}
_UNSUPPORTED = re.compile(rf"({'|'.join(_SHAPES)})[pq]\d|poly(gons|hedra)")
_SHAPES |= {"quadrangles": _SHAPES["quadrilaterals"], "wedges": _SHAPES["prisms"]}
_SHAPES |= {f"{name[:-1]}ons": _SHAPES[name] for name in ("tetrahedra", "hexahedra")}


def read_medit(source: Source) -> Mesh:
    cursor, dimension, points, sections = source.text("Medit"), 3, None, []
    while keyword := cursor.word().lower():
        if keyword == "end" and not cursor.rest_of_line().partition("#")[0].strip():
            break
        if keyword == "meshversionformatted":
            cursor.word()
        elif keyword == "dimension":
            if (dimension := cursor.count("dimensions")) not in (2, 3):
                cursor.fail(f"the dimension must be 2 or 3, not {dimension}")
        elif keyword == "vertices" or keyword in _SHAPES:
            count = cursor.count(keyword)
            table = cursor.table(cursor.node_count(count) if keyword == "vertices" else count, keyword)
            if keyword != "vertices":
                sections.append((_SHAPES[keyword], table.columns(0, _SHAPES[keyword].nodes + 1, keyword)))
            elif points is not None:
                cursor.fail("there is a second Vertices section")
            else:
                points = table.columns(0, dimension, keyword).reals("coordinate")
            cursor.require_no_more(count, keyword)
        elif _UNSUPPORTED.fullmatch(keyword):
            cursor.fail(f"{keyword} are not supported; elements of first and second order are")
        elif keyword != "end":  # A line of some other section.
            cursor.rest_of_line()
    if points is None:
        source.fail("there is no Vertices section; is it a Medit file?")
    if not keyword:
        source.warn("there is no End; if the file is truncated, elements are missing")
    elements = Elements()
    for shape, rows in sections:  # The last number of a row is a reference.
        elements.add(shape.kind, rows[:, :-1].indices(len(points), 1), quadratic=True)
    return elements.mesh(points)
