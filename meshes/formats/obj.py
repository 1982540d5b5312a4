"""Reading and writing Wavefront OBJ.

The format has its own reader because trimesh splits vertices at texture seams and triangulates polygons,
and meshio refuses such seams.
"""

import re
from typing import IO

import numpy as np

from ...arrays.arguments import MAX_ITEMS
from ...arrays.rows import Rows, starts_of
from ..mesh import Mesh, checked_points, element_rows, face_node_uvs, has_midpoints, set_uvs, vertex_uvs
from . import obj_scanner as scanner
from .cursor import Cursor
from .obj_materials import referenced_files as referenced_files
from .parsed_numbers import Numbers
from .source import Source
from .text import excerpt
from .textures import optional_uvs, uv_values

_LINE_START = rb"(?i)(?<![^\r\n])[ \t]*"
_GEOMETRY_STATEMENT = re.compile(_LINE_START + rb"[vfl][\s,\\]*[-+.0-9]")
_PLANAR_VERTEX = re.compile(_LINE_START + rb"v[ \t]+[^\s#\\]+[ \t]+[^\s#\\]+[ \t]*(#[^\r\n]*)?[\r\n]")
_SPATIAL_VERTEX = re.compile(_LINE_START + rb"v(?:(?:[ \t]|\\\s+)+[^\s#\\]+){3}")
_PLANAR_SEARCH_BYTES = 1 << 16
_OBSOLETE_FACE = re.compile(rb"(?m)^[ \t]*fo ")
# A byte that is not UTF-8 has become an escape such as \xfc in the text.
_STATEMENT_AFTER_STRAY_BYTES = re.compile(_LINE_START + rb"(?:\\x[0-9a-f]{2}[ \t]*)+[vfl]t?[ \t]+[-+.0-9]")

_CAUSES = {
    scanner.FEW_COORDINATES: "vertex with fewer than 3 coordinates (is the file truncated?)",
    scanner.FEW_FACE_VERTICES: "face with fewer than 3 vertices (is the file truncated?)",
    scanner.FEW_LINE_VERTICES: "line with fewer than 2 vertices (is the file truncated?)",
    scanner.BAD_INDEX: "{token!r} is not a vertex index",
    scanner.ZERO_INDEX: "vertex index 0 does not exist: OBJ is 1-based",
    scanner.BEFORE_FIRST: "vertex index {token} is out of range: it reaches back past the first vertex",
    scanner.PAST_LAST: "vertex index {token} is out of range ({vertices} vertices)",
    scanner.BAD_KEYWORD: "{token!r} is not a statement: a space must follow v, f and l",
    scanner.CUT_SHORT: "the file is truncated inside its last element",
}


def _find_dimension(data: bytes) -> int:
    """Return 2 if the vertices have no z, as libigl writes a planar mesh, and otherwise 3."""
    is_planar = _PLANAR_VERTEX.search(data, 0, _PLANAR_SEARCH_BYTES) and not _SPATIAL_VERTEX.search(data)
    return 2 if is_planar else 3


def _scan(cursor: Cursor, dimension: int, num_vertices: int, geometry: scanner.Geometry) -> np.void:
    """Scan the text into `geometry` and return its counts, or fail at the first problem.

    `num_vertices` is MAX_ITEMS while the vertices have yet to be counted.
    """
    counts = np.zeros(1, scanner.COUNTS)
    outcome, start, stop = scanner.scan_obj(
        cursor.padded_bytes, cursor.size, num_vertices, dimension, geometry, counts
    )
    token = excerpt(cursor.data[start:stop][:40])
    if outcome == scanner.PAST_LAST and num_vertices == MAX_ITEMS:
        cursor.fail(f"vertex index {token} is out of range", start)
    if outcome != scanner.DONE:
        cursor.fail(_CAUSES[outcome].format(token=token, vertices=num_vertices), start)
    return counts[0]


def _allocate_geometry(counts: np.void) -> scanner.Geometry:
    """Return empty arrays with room for what a scan has counted."""
    return scanner.Geometry(
        coordinates=np.empty(counts["coordinates"], np.float64),
        offsets=np.empty(counts["coordinates"], np.int64),
        corners=np.empty(counts["corners"], np.int32),
        face_lengths=np.empty(counts["faces"], np.int32),
        segment_ends=np.empty(counts["segment_ends"], np.int32),
    )


def _check_other_statements(cursor: Cursor, counts: np.void) -> None:
    """Fail if the statements that the scan skipped are all that there is, or if they hold geometry."""
    if counts["coordinates"] == 0 and counts["corners"] == 0 and counts["segment_ends"] == 0:
        cursor.source.fail_as_other()
    # Each pattern is slow, so a plain search comes first.
    obsolete_face = _OBSOLETE_FACE.search(cursor.data) if b"fo " in cursor.data else None
    if obsolete_face:
        cursor.fail("'fo' is obsolete; write faces as 'f'", obsolete_face.start())
    # Skipping such a vertex would shift the numbers of all that follow.
    hidden = _STATEMENT_AFTER_STRAY_BYTES.search(cursor.data) if b"\\x" in cursor.data else None
    if hidden:
        cursor.fail("a byte that is not UTF-8 comes before the statement; save it as UTF-8", hidden.start())


def _read_uvs(cursor: Cursor, num_uvs: int, num_corners: int) -> np.ndarray:
    """Return the (num_corners, 2) texture coordinates of the faces' corners, with NaN for those with none."""
    values = np.empty(2 * num_uvs)
    offsets = np.empty(2 * num_uvs, np.int64)
    uv_of_corner = np.full(num_corners, -1, np.int64)
    bad_corner = scanner.scan_uvs(cursor.padded_bytes, cursor.size, values, offsets, uv_of_corner)
    if bad_corner >= 0:
        cursor.fail(f"{cursor.token_at(bad_corner)[:40]!r} names none of the {num_uvs:,} vt", bad_corner)
    # An index of -1 picks the row of NaN at the end.
    uvs = np.append(uv_values(Numbers(values, offsets, cursor)), [np.nan, np.nan]).reshape(-1, 2)
    return uvs[uv_of_corner]


def read_obj(source: Source) -> Mesh:
    """Read an OBJ file as a mesh with its UVs. One pass counts what it holds, and a second stores it."""
    cursor = Cursor.text(source)
    if cursor.peek() and not _GEOMETRY_STATEMENT.search(cursor.data):
        source.fail_as_other()
    dimension = _find_dimension(cursor.data)

    no_room = _allocate_geometry(np.zeros(1, scanner.COUNTS)[0])
    counts = _scan(cursor, dimension, MAX_ITEMS, no_room)
    if counts["other_statements"]:
        _check_other_statements(cursor, counts)
    num_vertices = source.node_count(int(counts["coordinates"]) // 3)
    geometry = _allocate_geometry(counts)
    _scan(cursor, dimension, num_vertices, geometry)

    points = Numbers(geometry.coordinates, geometry.offsets, cursor).reals("coordinate").reshape(-1, 3)
    faces = Rows.from_lengths(geometry.corners, geometry.face_lengths)
    mesh = Mesh(points, faces=faces, lines=geometry.segment_ends.reshape(-1, 2))
    if counts["uvs"]:
        with optional_uvs(source):
            set_uvs(mesh, _read_uvs(cursor, int(counts["uvs"]), len(geometry.corners)))
    return mesh


def _write_formatted(file: IO[bytes], template: str, values: np.ndarray) -> None:
    """Write a template that has a % field for each of the values. One formatting is faster than many."""
    file.write((template % tuple(values.reshape(-1).tolist())).encode())


def _write_elements(file: IO[bytes], keyword: str, rows: Rows) -> None:
    """Write a statement for each row, with its vertices numbered from 1."""
    template = "".join(f"{keyword}{' %d' * length}\n" for length in rows.lengths().tolist())
    _write_formatted(file, template, rows.entries + 1)


def _write_textured_faces(file: IO[bytes], mesh: Mesh, uvs_of_corners: np.ndarray) -> None:
    """Write the `vt` statements, and the faces with an index into them at each corner that has UVs."""
    faces = element_rows(mesh)["faces"]
    has_uv = ~np.isnan(uvs_of_corners[:, 0])
    uv_indices = faces.entries.astype(np.int64)
    uvs = vertex_uvs(mesh)
    if uvs is None:  # Corners with equal UVs share a vt, which keeps the islands whole.
        # As complex numbers, the pairs can be sorted as a flat array.
        distinct, uv_indices[has_uv] = np.unique(uvs_of_corners[has_uv] @ (1, 1j), return_inverse=True)
        uvs = np.column_stack([distinct.real, distinct.imag])
    _write_formatted(file, "vt %r %r\n" * len(uvs), uvs)

    lengths = faces.lengths()
    face_has_uvs = has_uv[starts_of(lengths)]  # All of a face's corners have UVs, or none do.
    template = "".join(
        f"f{(' %d/%d' if is_textured else ' %d') * length}\n"
        for is_textured, length in zip(face_has_uvs.tolist(), lengths.tolist(), strict=True)
    )
    is_written = np.column_stack([np.ones_like(has_uv), has_uv])
    indices = np.column_stack([faces.entries, uv_indices])[is_written]
    _write_formatted(file, template, indices + 1)


def write_obj(mesh: Mesh, file: IO[bytes]) -> None:
    """Write a mesh's points, faces, lines and texture coordinates, with every digit of each number."""
    rows = element_rows(mesh)
    if mesh.points is None or rows["cells"].size or has_midpoints(mesh):
        raise ValueError("OBJ holds no graphs, volume cells or elements above first order")
    points = checked_points(mesh.points)
    if not len(points):  # A file of no bytes is taken for one that was emptied by accident.
        file.write(b"# An empty mesh\n")
    _write_formatted(file, "v %r %r %r\n" * len(points), points)
    uvs_of_corners = face_node_uvs(mesh)
    if uvs_of_corners is None:
        _write_elements(file, "f", rows["faces"])
    else:
        _write_textured_faces(file, mesh, uvs_of_corners)
    _write_elements(file, "l", rows["lines"])
