"""Reading OFF files, with any of the prefixes for colors, normals and texture coordinates.

The format has its own reader because trimesh triangulates polygons, and meshio refuses them.
"""

import re
from typing import NamedTuple

import numpy as np

from ...arrays.rows import Rows
from ..mesh import Mesh
from ..problems import MeshFileError
from .cursor import Cursor, padded_words
from .elements import Elements
from .parsed_numbers import Numbers
from .records import RecordLayout, read_records
from .source import Source

# A count may follow at once, since some exporters leave out the line break, as in "OFF490 518 0".
_KEYWORD = re.compile(r"(?:ST)?C?N?(?P<homogeneous>4?)(?P<has_dimension>n?)OFF(?=[0-9]*$)", re.ASCII)
_NUM_COUNTS = 3  # The header counts vertices, faces and edges.


class _Body(NamedTuple):
    """What follows the header: the points, all faces' vertex numbers in turn, and each face's length."""

    points: np.ndarray
    corners: Numbers
    face_lengths: np.ndarray


def polygons_and_lines(elements: Elements, rows: Rows) -> None:
    """Add rows of three or more vertices as faces, and rows of two as lines. Drop shorter ones.

    Writers of OFF and PLY store a loose edge as a face of two vertices.
    """
    if rows.width > 2:
        elements.add("faces", rows)
        return
    lengths = rows.lengths()
    is_face = lengths > 2
    elements.add("faces", rows if is_face.all() else rows.picked(is_face))
    elements.add("lines", rows.picked(lengths == 2))


def _read_dimension(cursor: Cursor) -> int:
    """Read everything before the counts, and return the number of coordinates of a vertex."""
    dimension = 3
    while word := cursor.peek():
        if re.match(r"[0-9]+$", word):
            break
        keyword = _KEYWORD.match(word)
        if keyword is None:
            cursor.line()
            continue
        cursor.offset += keyword.end()
        if keyword["has_dimension"] and not keyword["homogeneous"]:
            dimension = cursor.count("dimensions")
        if keyword["homogeneous"] or dimension not in (2, 3):
            cursor.fail("only 2-D and 3-D coordinates are supported", cursor.offset)
    return dimension


def _read_as_records(cursor: Cursor, dimension: int, num_vertices: int, num_faces: int) -> _Body | None:
    """Read the body without regard to lines, or return None if it holds any numbers but those needed."""
    layouts = [
        RecordLayout(num_vertices, is_list=[False] * dimension),
        RecordLayout(num_faces, is_list=[True]),
    ]
    runs = read_records(cursor, layouts)
    if runs is None:
        return None
    axes, (faces,) = runs
    points = np.column_stack([axis.numbers.reals("coordinate") for axis in axes])
    return _Body(points, faces.numbers, np.asarray(faces.lengths))


def _read_as_lines(cursor: Cursor, dimension: int, num_vertices: int, num_faces: int) -> _Body:
    """Read the body with a line for each vertex and face, and ignore further columns such as colors."""
    points = cursor.table(num_vertices, "vertices").columns(0, dimension, "vertices").reals("coordinate")
    faces = cursor.table(num_faces, "faces")
    lengths = faces.columns(0, 1, "faces").integers("face size")[:, 0]
    faces.refuse(lengths < 1, "a face has {} vertices")
    corners = faces.lists(1, lengths, "faces")
    cursor.require_no_more(num_faces, "faces")
    return _Body(points, corners, lengths)


def _read_mesh(cursor: Cursor) -> Mesh:
    """Read the header and the body."""
    dimension = _read_dimension(cursor)
    counts = cursor.line()
    counts_start = cursor.mark
    if len(counts) == 1:  # Each count has a line of its own.
        counts += cursor.line()
        if len(counts) == 2:
            counts += cursor.line()
    next_line_start = cursor.offset
    vertex_count, face_count = padded_words(counts, 2)
    num_vertices = cursor.node_count(cursor.count("vertices", vertex_count))
    num_faces = cursor.count("faces", face_count)

    if len(counts) > _NUM_COUNTS:  # The vertices may start on the line of the counts.
        cursor.offset = counts_start
        for _ in range(_NUM_COUNTS):
            cursor.word()
    body = _read_as_records(cursor, dimension, num_vertices, num_faces)
    if body is None:
        cursor.offset = next_line_start
        cursor.mark = counts_start
        body = _read_as_lines(cursor, dimension, num_vertices, num_faces)

    elements = Elements()
    polygons_and_lines(elements, Rows.from_lengths(body.corners.indices(num_vertices), body.face_lengths))
    return elements.mesh(body.points)


def read_off(source: Source) -> Mesh:
    """Read an OFF file as a mesh of polygons and lines."""
    cursor = Cursor.text(source)
    try:
        return _read_mesh(cursor)
    except MeshFileError:
        # The keyword may be left out, and then the file starts with its counts.
        if b"OFF" not in cursor.data and not source.start[:1].isdigit():
            source.fail_as_other()
        raise
