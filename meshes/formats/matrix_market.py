"""Matrix Market, as a graph or with its values.

SciPy reads the entries where they are plain. It would refuse a comment among them, and take 1,5 or 1D3 for 1.
"""

import io
import re
from typing import Any, NamedTuple

import numpy as np

from ...arrays.rows import Rows
from ...runtime.compiling import compiled, inline
from ...runtime.kinds import u64
from ..mesh import Mesh
from .cursor import Cursor
from .source import Source

_VALUES = {"pattern": 0, "real": 1, "double": 1, "integer": 1, "unsigned-integer": 1, "complex": 2}
_MIRRORS = {"general": 0, "symmetric": 1, "hermitian": 1, "skew-symmetric": -1}
_BANNER = re.compile(rb"(?i)\s*[%#]*MatrixMarket(?![^ \t])")
_LF, _CR, _SPACE, _PLUS, _MINUS, _POINT, _ZERO, _E = b"\n\r +-.0e"


class _Header(NamedTuple):
    is_dense: bool
    field: str
    symmetry: str
    shape: tuple[int, int]
    entries: str


def _opened(source: Source) -> tuple[Cursor, _Header]:
    if (banner := _BANNER.match((cursor := Cursor.text(source)).data)) is None:
        source.fail_as_other()
    cursor.at = banner.end()
    _, layout, field, symmetry = [*cursor.rest_of_line().lower().split(), *[""] * 4][:4]
    if layout not in ("coordinate", "array") or field not in _VALUES:
        cursor.fail("it must start with a line such as '%%MatrixMarket matrix coordinate real general'")
    while (words := cursor.line()) and sum(word.lstrip("+-").isdigit() for word in words[:2]) < 2:
        pass  # A comment, or one wrapped onto a line of its own.
    rows, columns, entries = [*" ".join(words).partition("%")[0].split(), "", "", ""][:3]
    shape = cursor.count("rows", rows), cursor.count("columns", columns)
    return cursor, _Header(layout == "array", field, symmetry or "general", shape, entries)


def _without_comments(cursor: Cursor) -> Cursor:
    return cursor.replacing(b"%", b"#")


def _dense(cursor: Cursor, header: _Header) -> tuple[np.ndarray, np.ndarray]:
    """The places and the values of the entries other than zero."""
    (rows, columns), offset = header.shape, int(header.symmetry == "skew-symmetric")
    is_whole, width = header.symmetry == "general", max(_VALUES[header.field], 1)
    count = rows * columns if is_whole else (rows - offset) * (rows - offset + 1) // 2
    cursor = _without_comments(cursor)
    values = cursor.numbers(count, "entries", width).reals("entry").reshape(-1, width)
    cursor.require_no_more(count, "entries")
    places = np.indices((columns, rows)).reshape(2, -1) if is_whole else np.triu_indices(rows, offset)
    filled = values.any(axis=1)
    return np.column_stack([places[1], places[0]])[filled], values[filled, 0]  # Columns come in turn.


@inline
def _past_digits(text: np.ndarray, at: int) -> int:
    while _ZERO <= text[u64(at)] <= _ZERO + 9:
        at += 1
    return at


@inline
def _past_spaces(text: np.ndarray, at: int) -> int:
    while text[u64(at)] == _SPACE:
        at += 1
    return at


@compiled
def _are_plain(text: np.ndarray, at: int) -> bool:
    """Whether each line is two indices and a decimal number. The text must end in a line feed."""
    while at < len(text):
        at = _past_spaces(text, at)
        for k in range(0 if text[at] <= _CR else 3):
            first = at + (k > 1 and text[at] == _MINUS)
            at = _past_digits(text, first)
            if k > 1 and text[at] == _POINT:
                at = _past_digits(text, at + 1)
            if k > 1 and at > first and text[at] | 0x20 == _E:
                first = at + 1 + (text[at + 1] == _MINUS or text[at + 1] == _PLUS)
                at = _past_digits(text, first)
            if at == first or text[at] > _SPACE:
                return False
            at = _past_spaces(text, at)
        at += text[at] == _CR
        if text[at] != _LF:
            return False
        at += 1
    return True


@compiled
def _are_digits(text: np.ndarray) -> bool:
    others = np.uint8(0)
    for at in range(len(text)):
        others |= np.uint8((text[at] > _SPACE) & ((text[at] < _ZERO) | (text[at] > _ZERO + 9)))
    return not others


class _Reheaded(io.RawIOBase):
    """The entries under another header, with no copy of them."""

    def __init__(self, header: str, entries: memoryview) -> None:
        self._parts = [memoryview(header.encode()), entries]

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        which = not len(self._parts[0])
        size = min(len(buffer), len(part := self._parts[which]))
        buffer[:size], self._parts[which] = part[:size], part[size:]
        return size


def _by_scipy(cursor: Cursor, header: _Header, count: int, with_values: bool) -> Any:
    """The entries as they are listed, or None."""
    from scipy.io import mmread

    # SciPy crashes on a line that has a NUL byte, or no end.
    data = cursor.data if cursor.data.endswith(b"\n") else cursor.data.rstrip(b"\0") + b"\n"
    text, (rows, columns) = np.frombuffer(data, np.uint8), header.shape
    if with_values:
        field, is_safe = "real", _are_plain(text, cursor.at)
    elif header.field == "pattern":
        field, is_safe = "pattern", _are_digits(text[cursor.at :])
    else:  # It reads as much of a number as it can, so this way an index such as 2.5 is refused.
        field, is_safe = "integer", True
    if not is_safe or 4 * count > len(data):
        return None
    head = f"%%MatrixMarket matrix coordinate {field} general\n{rows} {columns} {count}\n"
    try:
        found = mmread(io.BufferedReader(_Reheaded(head, memoryview(data)[cursor.at :]), 1 << 18))
    except (ValueError, OverflowError):
        return None
    return found if not with_values or np.isfinite(found.data).all() else None


def _listed(cursor: Cursor, header: _Header, with_values: bool) -> tuple[np.ndarray, Any]:
    count = cursor.count("entries", header.entries)
    if (found := _by_scipy(cursor, header, count, with_values)) is not None:
        return np.column_stack([found.row, found.col]), found.data
    table = (cursor := _without_comments(cursor)).table(count, "entries")
    table.require(2 + _VALUES[header.field], "entries")
    numbers = table.columns(0, 2, "entries")
    pairs = numbers.indices(max(header.shape), 1)
    numbers.refuse(pairs >= header.shape, "index {} is out of range")
    cursor.require_no_more(count, "entries")
    return pairs, table.columns(2, 3, "entries").reals("entry")[:, 0] if with_values else None


def read_matrix_market(source: Source) -> Mesh:
    """Each stored entry off the diagonal is an edge, even a zero, which a sweep reads."""
    cursor, header = _opened(source)
    if (size := header.shape[0]) != header.shape[1]:
        cursor.fail(f"the matrix is not square ({size} x {header.shape[1]}), so it is no graph")
    cursor.declared_count(size)
    pairs = (_dense(cursor, header) if header.is_dense else _listed(cursor, header, False))[0]
    is_off = pairs[:, 0] != pairs[:, 1]
    return Mesh(lines=Rows.uniform(pairs if is_off.all() else pairs.compress(is_off, axis=0)), num_nodes=size)


def read_matrix(source: Source, expected_rows: int = 0) -> Any:
    """As SciPy's COO, with both triangles. However small the file is, it may declare `expected_rows`."""
    import scipy.sparse

    cursor, header = _opened(source)
    if _VALUES[header.field] != 1:
        cursor.fail(f"it is a {header.field} matrix, and real values are needed", 0)
    if (mirror := _MIRRORS.get(header.symmetry)) is None:
        cursor.fail(f"the symmetry must be one of {', '.join(_MIRRORS)}, not {header.symmetry[:40]!r}", 0)
    if mirror and header.shape[0] != header.shape[1]:
        cursor.fail(f"a {header.symmetry} matrix must be square")
    if max(header.shape) > expected_rows:
        cursor.declared_count(max(header.shape))
    if 0 in header.shape:
        cursor.fail(f"the matrix is empty ({header.shape[0]} x {header.shape[1]})")
    pairs, values = _dense(cursor, header) if header.is_dense else _listed(cursor, header, True)
    if mirror and (pairs[:, 0] < pairs[:, 1]).any() and (pairs[:, 0] > pairs[:, 1]).any():
        keys, images = (pairs @ way for way in ([header.shape[0], 1], [1, header.shape[0]]))
        if (twice := (keys < images) & np.isin(keys, images)).any():
            cause = f"a {header.symmetry} matrix lists one triangle, but this entry is in both"
            _without_comments(cursor).table(len(pairs), "entries").refuse(twice, cause)
    if mirror:
        off = pairs[:, 0] != pairs[:, 1]
        pairs, values = np.vstack([pairs, pairs[off, ::-1]]), np.concatenate([values, mirror * values[off]])
    return scipy.sparse.coo_array((values, tuple(pairs.T)), header.shape)
