"""Reading the pair of .node and .ele files that TetGen and Triangle write.

The format has its own reader because meshio discards node numbers, and hangs on an empty file.
"""

import dataclasses
from pathlib import Path

import numpy as np

from ..mesh import Mesh
from .cursor import Cursor
from .elements import Elements, Shape
from .node_tags import NodeTags
from .parsed_numbers import Numbers, Table
from .source import Source

_SHAPES_BY_NODES = {
    3: Shape("faces", nodes=3, corners=3),
    6: Shape("faces", nodes=6, corners=3),
    4: Shape("cells", nodes=4, corners=4),
    10: Shape("cells", nodes=10, corners=4),
}
# Triangle lists each midpoint opposite a corner, and a Mesh lists them along the edges 01, 12 and 20.
_QUADRATIC_TRIANGLE_ORDER = [0, 1, 2, 5, 3, 4]


def _sibling_path(source: Source, suffix: str) -> Path:
    """Return the file of the pair that has this extension, or the name that it should have if missing."""
    name = source.path.name
    stem = name[: name.lower().rindex(source.suffix)]
    for compression in ("", ".gz"):
        for spelling in (suffix, suffix.upper(), suffix.title()):
            path = source.path.with_name(stem + spelling + compression)
            if path.exists():
                return path
    return source.path.with_name(stem + suffix)


def referenced_files(source: Source) -> list[Path]:
    """Return the other file of the pair, if it is there."""
    other = _sibling_path(source, ".ele" if source.suffix == ".node" else ".node")
    return [other] if other.exists() else []


def _open_file_of_pair(source: Source, suffix: str) -> Cursor:
    """Return a cursor over the file of the pair that has this extension."""
    if source.suffix != suffix:
        path = _sibling_path(source, suffix)
        if not path.exists():
            source.fail(f"{path.name} must be beside it")
        source = dataclasses.replace(source, path=path)
    cursor = Cursor.text(source)
    if not cursor.is_at_number():
        source.fail_as_other()
    return cursor


def _read_header(cursor: Cursor, default_width: int) -> list[str]:
    """Return the first line's words: the number of rows, their width, and the numbers of extra columns.

    The width is the dimension in a .node file, and the nodes of an element in an .ele file.
    """
    words = " ".join(cursor.line()).replace(",", " ").split()
    if len(words) < 2:
        words.append(str(default_width))
    return words


def _read_rows(cursor: Cursor, count: int, what: str, width: int, extra_counts: list[str]) -> Table:
    """Read `count` rows of `width` columns, and of as many more as the words in `extra_counts` add up to.

    Commas separate numbers if that gives every row its declared columns. If not, they may be decimal commas,
    and they stay to be reported.
    """
    if cursor.data.find(b",", cursor.offset) >= 0:
        without_commas = cursor.replacing(b",", b" ")
        table = without_commas.table(count, what)
        num_extras = sum(cursor.count("attributes", word) for word in extra_counts)
        if (table.lengths == width + num_extras).all():
            without_commas.require_no_more(count, what)
            return table
    table = cursor.table(count, what)
    cursor.require_no_more(count, what)
    return table


def _read_nodes(cursor: Cursor) -> Numbers:
    """Read a .node file, and return a row for each node: its tag, and its two or three coordinates."""
    count, dimension, *extra_counts = _read_header(cursor, default_width=3)
    num_nodes = cursor.node_count(cursor.count("nodes", count))
    if dimension not in ("2", "3"):
        cursor.fail(f"the dimension must be 2 or 3, not {dimension[:40]!r}")
    width = 1 + int(dimension)
    return _read_rows(cursor, num_nodes, "nodes", width, extra_counts).columns(0, width, "nodes")


def _read_elements(cursor: Cursor, dimension: int) -> Numbers:
    """Read an .ele file, and return a row of node tags for each element."""
    count, node_count, *extra_counts = _read_header(cursor, default_width=dimension + 1)
    num_elements = cursor.count("elements", count)
    nodes_per_element = cursor.count("nodes in an element", node_count)
    if nodes_per_element not in _SHAPES_BY_NODES:
        cursor.fail(f"an element must have 3, 4, 6 or 10 nodes, not {nodes_per_element}")
    width = 1 + nodes_per_element  # Each row starts with the element's own number.
    return _read_rows(cursor, num_elements, "elements", width, extra_counts).columns(1, width, "elements")


def read_tetgen(source: Source) -> Mesh:
    """Read a mesh from either file of the pair. Node tags become labels, unless they count up from 0."""
    nodes = _read_nodes(_open_file_of_pair(source, ".node"))
    tags = NodeTags(nodes[:, 0])
    points = nodes[:, 1:].reals("coordinate")

    cursor = _open_file_of_pair(source, ".ele")
    rows = tags.indices(_read_elements(cursor, dimension=points.shape[1]))
    shape = _SHAPES_BY_NODES[rows.shape[1]]
    if shape.nodes == len(_QUADRATIC_TRIANGLE_ORDER):
        rows = rows[:, _QUADRATIC_TRIANGLE_ORDER]
    elements = Elements()
    elements.add(shape.kind, rows, corners=shape.corners)

    are_indices = np.array_equal(tags.values, np.arange(len(points)))
    return elements.mesh(points, labels=None if are_indices else tags.values)
