"""Wavefront OBJ.

Stock loaders serve renderers: they split vertices at texture seams and triangulate. A coloring
made through one is wrong in the file's numbering, so this reader is our own.
"""

import codecs
import math
import re
from pathlib import Path
from typing import IO

import numpy as np

from ..arrays.arguments import MAX_ITEMS
from ..arrays.rows import Rows
from . import obj_scanner as scanner
from .mesh import Mesh, checked_points, element_rows
from .problems import MeshFileError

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


def _text_of(path: Path) -> bytes:
    data = path.read_bytes()
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        data = data.decode("utf-16", errors="replace").encode()
    if not data.isascii():
        # Files joined with `cat` have byte-order marks in the middle; pasted text has no-break spaces.
        data = data.replace(codecs.BOM_UTF8, b"").replace("\xa0".encode(), b" ")
    if b"\0" in data.rstrip(b"\0"):
        raise MeshFileError(path, "this is binary data, not OBJ text", _line_at(data, data.index(b"\0")))
    return data


def _line_at(data: bytes, offset: int) -> int:
    return 1 + data.count(b"\n", 0, offset) + data.count(b"\r", 0, offset) - data.count(b"\r\n", 0, offset)


def _shown(token: bytes) -> str:
    return token[:40].decode(errors="replace")


def _number(data: bytes, start: int, stop: int, path: Path) -> float:
    token = data[start:stop]
    try:
        value = float(token.replace(b"_", b"?"))  # Python alone takes 1_000 for a number.
    except ValueError:
        is_comma = re.fullmatch(rb"[-+]?\d*,\d+([eE][-+]?\d+)?", token)
        cause = "has a decimal comma; OBJ numbers use a point" if is_comma else "is not a number"
    else:
        if math.isfinite(value):
            return value
        cause = "is not finite"
    raise MeshFileError(path, f"coordinate {_shown(token)!r} {cause}", _line_at(data, start))


def read_obj(path: Path) -> Mesh:
    data = _text_of(path)
    text, counts = np.frombuffer(data + b"\n\n\n", np.uint8), np.zeros(6, np.int64)

    def scan(vertices: int) -> list[np.ndarray]:
        sizes = [counts[0], 2 * counts[0], *counts[2:5]]
        arrays = list(map(np.empty, sizes, [np.float64, np.int64, np.int32, np.int32, np.int32]))
        problem, start, stop = scanner.scan_obj(text, len(data), vertices, *arrays, counts)
        if problem == scanner.PAST_LAST and vertices == MAX_ITEMS:
            raise MeshFileError(
                path, f"vertex index {_shown(data[start:stop])} is out of range", _line_at(data, start)
            )
        if problem != scanner.DONE:
            cause = _CAUSES[problem].format(token=_shown(data[start:stop]), vertices=vertices)
            raise MeshFileError(path, cause, _line_at(data, start))
        return arrays

    scan(MAX_ITEMS)
    if counts[0] == 0 and counts[2] + counts[4] == 0 and counts[5] > 0:
        raise MeshFileError(path, "no vertices were found; is it an OBJ file?")
    coordinates, hard_tokens, corners, face_lengths, segments = scan(int(counts[0]) // 3)
    starts, stops = hard_tokens[: counts[1]].reshape(-1, 2).T.tolist()
    coordinates[np.isnan(coordinates)] = [
        _number(data, *span, path) for span in zip(starts, stops, strict=True)
    ]
    faces = Rows.from_lengths(corners, face_lengths)
    return Mesh(coordinates.reshape(-1, 3), faces=faces, lines=segments.reshape(-1, 2))


def write_obj(mesh: Mesh, file: IO[bytes]) -> None:
    rows = element_rows(mesh)
    if mesh.points is None or rows["cells"].size:
        raise ValueError("OBJ holds only points with faces and lines, not graphs or volume cells")
    points = checked_points(mesh.points)
    file.write(("v %r %r %r\n" * len(points) % tuple(points.reshape(-1).tolist())).encode())
    for keyword, kind in (("f", "faces"), ("l", "lines")):
        layout = "".join(f"{keyword}{' %d' * length}\n" for length in rows[kind].lengths().tolist())
        file.write((layout % tuple((rows[kind].entries + 1).tolist())).encode())
