"""The .node and .ele pair of TetGen, and of Triangle."""

import dataclasses

import numpy as np

from ..mesh import Mesh
from .elements import Elements, rows_of_tags
from .source import Cursor, Source, Table

_KINDS = {3: "faces", 6: "faces", 4: "cells", 10: "cells"}


def _part(source: Source, suffix: str) -> Cursor:
    if source.path.suffix.lower() != suffix:
        names = [source.path.with_suffix(ending) for ending in (suffix, suffix.upper(), suffix.title())]
        if (found := next(filter(lambda path: path.exists(), names), None)) is None:
            source.fail(f"{names[0].name} must be beside it")
        source = dataclasses.replace(source, path=found)
    return source.open().as_text("TetGen")


def _rows(cursor: Cursor, count: int, what: str) -> Table:
    table = cursor.table(count, what)
    cursor.require_no_more(count, what)
    return table


def read_tetgen(source: Source) -> Mesh:
    cursor = _part(source, ".node")
    count, dimension = [*cursor.line(), "3"][:2] if cursor.peek() else ("", "")
    num_nodes = cursor.node_count(cursor.count("nodes", count))
    if dimension not in ("2", "3"):
        cursor.fail(f"the dimension must be 2 or 3, not {dimension[:40]!r}")
    nodes = _rows(cursor, num_nodes, "nodes").columns(0, 1 + int(dimension), "nodes")
    tags = nodes[:, 0].integers("node tag")

    cursor = _part(source, ".ele")
    count, corners = [*cursor.line(), str(int(dimension) + 1)][:2] if cursor.peek() else ("", "")
    num_elements, width = cursor.count("elements", count), cursor.count("nodes in an element", corners)
    if width not in _KINDS:
        cursor.fail(f"an element must have 3, 4, 6 or 10 nodes, not {width}")
    used, elements = _rows(cursor, num_elements, "elements").columns(1, 1 + width, "elements"), Elements()
    rows = rows_of_tags(tags, nodes[:, 0], used)
    # Triangle lists each midpoint opposite a corner.
    elements.add(_KINDS[width], rows[:, [0, 1, 2, 5, 3, 4]] if width == 6 else rows, quadratic=True)
    labels = None if np.array_equal(tags, np.arange(num_nodes)) else tags
    return elements.mesh(nodes[:, 1:].reals("coordinate"), labels=labels)
