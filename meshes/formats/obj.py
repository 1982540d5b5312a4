"""Wavefront OBJ.

trimesh splits vertices at texture seams and triangulates, and meshio refuses such seams.
"""

import re
from typing import IO

import numpy as np

from ...arrays.arguments import MAX_ITEMS
from ...arrays.rows import Rows, starts_of
from ..mesh import Mesh, checked_points, element_rows, has_midpoints, vertex_uvs, with_uvs
from . import obj_scanner as scanner
from .cursor import Cursor, Numbers
from .obj_materials import referenced_files as referenced_files
from .source import Source
from .text import excerpt
from .textures import optional_uvs, uv_values

_VERTEX, _NUMBER = rb"(?i)(?<![^\r\n])[ \t]*v", rb"[ \t]+[^\s#\\]+"
_STATEMENT = re.compile(rb"(?i)(?<![^\r\n])[ \t]*[vfl][\s,\\]*[-+.0-9]")
_PLANAR = re.compile(_VERTEX + _NUMBER * 2 + rb"[ \t]*(#[^\r\n]*)?[\r\n]")
_SPATIAL = re.compile(_VERTEX + rb"(?:(?:[ \t]|\\\s+)+[^\s#\\]+){3}")
_AFTER_STRAY_BYTES = re.compile(rb"(?i)(?<![^\r\n])[ \t]*(?:\\x[0-9a-f]{2}[ \t]*)+[vfl]t?[ \t]+[-+.0-9]")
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


def _read_uvs(cursor: Cursor, count: int, corners: int) -> np.ndarray:
    values, offsets, rows = np.empty(2 * count), np.empty(2 * count, np.int64), np.full(corners, -1, np.int64)
    if (bad := scanner.scan_uvs(cursor.bytes, cursor.size, values, offsets, rows)) >= 0:
        cursor.fail(f"{cursor.token_at(bad)[:40]!r} names none of the {count:,} vt", bad)
    return np.append(uv_values(Numbers(values, offsets, cursor)), [np.nan, np.nan]).reshape(-1, 2)[rows]


def read_obj(source: Source) -> Mesh:
    cursor, counts = Cursor.text(source), np.zeros(7, np.int64)
    if cursor.peek() and not _STATEMENT.search(cursor.data):
        source.fail_as_other()
    # libigl writes a planar mesh with no z.
    axes = 2 if _PLANAR.search(cursor.data, 0, 1 << 16) and not _SPATIAL.search(cursor.data) else 3

    def scan(vertices: int) -> list[np.ndarray]:
        sizes = [counts[0], counts[0], *counts[2:5]]
        arrays = list(map(np.empty, sizes, [np.float64, np.int64, np.int32, np.int32, np.int32]))
        problem, start, stop = scanner.scan_obj(cursor.bytes, cursor.size, vertices, axes, *arrays, counts)
        token = excerpt(cursor.data[start:stop][:40])
        if problem == scanner.PAST_LAST and vertices == MAX_ITEMS:
            cursor.fail(f"vertex index {token} is out of range", start)
        if problem != scanner.DONE:
            cursor.fail(_CAUSES[problem].format(token=token, vertices=vertices), start)
        return arrays

    scan(MAX_ITEMS)
    if counts[0] == 0 and counts[2] + counts[4] == 0 and counts[5] > 0:
        source.fail_as_other()
    if counts[5] and b"fo " in cursor.data and (old := re.search(rb"(?m)^[ \t]*fo ", cursor.data)):
        cursor.fail("'fo' is obsolete; write faces as 'f'", old.start())
    # Skipped as an unknown record, such a vertex would shift the numbers of all that follow.
    if counts[5] and b"\\x" in cursor.data and (stray := _AFTER_STRAY_BYTES.search(cursor.data)):
        cursor.fail("a byte that is not UTF-8 comes before the statement; save it as UTF-8", stray.start())
    coordinates, offsets, corners, face_lengths, segments = scan(source.node_count(int(counts[0]) // 3))
    points = Numbers(coordinates, offsets, cursor).reals("coordinate").reshape(-1, 3)
    mesh = Mesh(points, faces=Rows.from_lengths(corners, face_lengths), lines=segments.reshape(-1, 2))
    if counts[6]:
        with optional_uvs(source):
            with_uvs(mesh, _read_uvs(cursor, int(counts[6]), len(corners)))
    return mesh


def _write_textured(mesh: Mesh, corners: np.ndarray, file: IO[bytes]) -> None:
    faces, known = element_rows(mesh)["faces"], ~np.isnan(corners[:, 0])
    numbers = faces.entries.astype(np.int64)
    if (uvs := vertex_uvs(mesh)) is None:  # Corners that meet share a vt, which keeps the islands whole.
        pairs, numbers[known] = np.unique(corners[known] @ (1, 1j), return_inverse=True)
        uvs = np.column_stack([pairs.real, pairs.imag])
    file.write(("vt %r %r\n" * len(uvs) % tuple(uvs.reshape(-1).tolist())).encode())
    lengths = faces.lengths()
    forms = zip(known[starts_of(lengths)].tolist(), lengths.tolist(), strict=True)
    layout = "".join(f"f{(' %d/%d' if has_uvs else ' %d') * length}\n" for has_uvs, length in forms)
    indices = np.column_stack([faces.entries, numbers])[np.column_stack([np.ones_like(known), known])]
    file.write((layout % tuple((indices + 1).tolist())).encode())


def write_obj(mesh: Mesh, file: IO[bytes]) -> None:
    rows = element_rows(mesh)
    if mesh.points is None or rows["cells"].size or has_midpoints(mesh):
        raise ValueError("OBJ holds no graphs, volume cells or elements above first order")
    points = checked_points(mesh.points)
    if not len(points):  # A file of no bytes is taken for one that was emptied by accident.
        file.write(b"# An empty mesh\n")
    file.write(("v %r %r %r\n" * len(points) % tuple(points.reshape(-1).tolist())).encode())
    if mesh._uvs is not None:
        _write_textured(mesh, mesh._uvs, file)
    for keyword, kind in (("f", "faces"), ("l", "lines"))[mesh._uvs is not None :]:
        layout = "".join(f"{keyword}{' %d' * length}\n" for length in rows[kind].lengths().tolist())
        file.write((layout % tuple((rows[kind].entries + 1).tolist())).encode())
