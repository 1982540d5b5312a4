"""OFF, with any of its prefixes for colors, normals and texture coordinates.

trimesh triangulates polygons, and meshio refuses them.
"""

import re

import numpy as np

from ...arrays.rows import Rows
from ..mesh import Mesh
from ..problems import MeshFileError
from .cursor import Cursor
from .elements import Elements
from .records import streamed
from .source import Source


def polygons_and_lines(elements: Elements, rows: Rows) -> None:
    """OFF and PLY writers store a loose edge as a face of two vertices."""
    if rows.width > 2:
        elements.add("faces", rows)
        return
    lengths = rows.lengths()
    elements.add("faces", rows if (lengths > 2).all() else rows.picked(lengths > 2))
    elements.add("lines", rows.picked(lengths == 2))


def _mesh(cursor: Cursor) -> Mesh:
    dimension = 3
    while (word := cursor.peek()) and not re.match(r"[0-9]+$", word):
        # Some exporters leave out the line break, as in "OFF490 518 0".
        if header := re.match(r"(?:ST)?C?N?(4?)(n?)OFF(?=[0-9]*$)", word, re.ASCII):
            cursor.at += header.end()
            if header[1] or (header[2] and (dimension := cursor.count("dimensions")) not in (2, 3)):
                cursor.fail("only 2-D and 3-D coordinates are supported", cursor.at)
        else:
            cursor.line()
    counts, declared = cursor.line(), cursor.mark
    if len(counts) == 1:  # Each count has a line of its own.
        counts += cursor.line()
        counts += cursor.line() if len(counts) == 2 else []
    counts += ["", ""]
    num_vertices, num_faces = (
        cursor.node_count(cursor.count("vertices", counts[0])),
        cursor.count("faces", counts[1]),
    )
    layouts = [(num_vertices, [False] * dimension), (num_faces, [True])]
    if len(counts) > 5:  # The vertices start on this line.
        rest, cursor.at = cursor.at, declared
        for _ in range(3):
            cursor.word()
    if found := streamed(cursor, layouts):
        points = np.column_stack([axis.reals("coordinate") for axis, _ in found[0]])
        corners, lengths = found[1][0]
    else:
        cursor.at, cursor.mark = rest if len(counts) > 5 else cursor.at, declared
        points = cursor.table(num_vertices, "vertices").columns(0, dimension, "vertices").reals("coordinate")
        faces = cursor.table(num_faces, "faces")
        lengths = faces.columns(0, 1, "faces").integers("face size")[:, 0]
        faces.refuse(lengths < 1, "a face has {} vertices")
        corners = faces.lists(1, lengths, "faces")
        cursor.require_no_more(num_faces, "faces")
    polygons_and_lines(
        elements := Elements(), Rows.from_lengths(corners.indices(num_vertices), np.asarray(lengths))
    )
    return elements.mesh(points)


def read_off(source: Source) -> Mesh:
    cursor = Cursor.text(source)
    try:
        return _mesh(cursor)
    except MeshFileError:
        if b"OFF" not in cursor.data and not source.start[:1].isdigit():  # The keyword may be left out.
            source.fail_as_other()
        raise
