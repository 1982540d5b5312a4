"""The .node and .ele pair of TetGen, and of Triangle.

meshio discards node numbers, and hangs on an empty file.
"""

import dataclasses
from pathlib import Path

import numpy as np

from ..mesh import Mesh
from .cursor import Cursor, Table
from .elements import Elements, Tags
from .source import Source

_KINDS = {3: ("faces", 3), 6: ("faces", 3), 4: ("cells", 4), 10: ("cells", 4)}


def _beside(source: Source, suffix: str) -> Path:
    """The file of the pair that has this extension, or the name that it should have if it is missing."""
    stem = source.path.name[: source.path.name.lower().rindex(source.suffix)]
    endings = [
        ending + packed for packed in ("", ".gz") for ending in (suffix, suffix.upper(), suffix.title())
    ]
    names = [source.path.with_name(stem + ending) for ending in endings]
    return next(filter(Path.exists, names), names[0])


def referenced_files(source: Source) -> list[Path]:
    """Return the other file of the pair, if it is there."""
    other = _beside(source, ".ele" if source.suffix == ".node" else ".node")
    return [other] if other.exists() else []


def _part(source: Source, suffix: str) -> Cursor:
    if source.suffix != suffix:
        if not (found := _beside(source, suffix)).exists():
            source.fail(f"{found.name} must be beside it")
        source = dataclasses.replace(source, path=found)
    if not (cursor := Cursor.text(source)).is_at_number():
        source.fail_as_other()
    return cursor


def _header(cursor: Cursor) -> list[str]:
    return " ".join(cursor.line()).replace(",", " ").split()


def _rows(cursor: Cursor, count: int, what: str, width: int, extras: list[str]) -> Table:
    """Commas part numbers if that gives every row its declared columns. If not, they may be decimal ones."""
    if cursor.data.find(b",", cursor.at) >= 0:
        spaced = cursor.replacing(b",", b" ")
        table = spaced.table(count, what)
        if (table.lengths == width + sum(cursor.count("attributes", n) for n in extras)).all():
            spaced.require_no_more(count, what)
            return table
    table = cursor.table(count, what)
    cursor.require_no_more(count, what)
    return table


def read_tetgen(source: Source) -> Mesh:
    cursor = _part(source, ".node")
    count, dimension, *extras = words if len(words := _header(cursor)) > 1 else [*words, "3"]
    num_nodes = cursor.node_count(cursor.count("nodes", count))
    if dimension not in ("2", "3"):
        cursor.fail(f"the dimension must be 2 or 3, not {dimension[:40]!r}")
    nodes = _rows(cursor, num_nodes, "nodes", width := 1 + int(dimension), extras).columns(0, width, "nodes")
    tags, points = Tags(nodes[:, 0]), nodes[:, 1:].reals("coordinate")

    cursor = _part(source, ".ele")
    count, size, *extras = words if len(words := _header(cursor)) > 1 else [*words, str(width)]
    num_elements, width = cursor.count("elements", count), cursor.count("nodes in an element", size)
    if width not in _KINDS:
        cursor.fail(f"an element must have 3, 4, 6 or 10 nodes, not {width}")
    rows = tags.rows(
        _rows(cursor, num_elements, "elements", 1 + width, extras).columns(1, 1 + width, "elements")
    )
    elements, (kind, corners) = Elements(), _KINDS[width]
    # Triangle lists each midpoint opposite a corner.
    elements.add(kind, rows[:, [0, 1, 2, 5, 3, 4]] if width == 6 else rows, corners=corners)
    return elements.mesh(
        points, labels=None if np.array_equal(tags.values, np.arange(num_nodes)) else tags.values
    )
