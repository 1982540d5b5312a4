"""Edge lists in CSV or text. Whole numbers are indices from 0, just as written; anything else is a name."""

import contextlib
import itertools
import re
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ...arrays.rows import Rows
from ..mesh import Mesh
from ..problems import MeshFileError
from .cursor import Cursor
from .delimited import COMMENT, SPREADSHEET_ERROR, column_name, lines_of, split_rows, whole
from .edge_columns import NEEDS_HEADER, Layout, find_layout
from .edge_names import COMMENT_AMONG_NAMES, graph_of_names, is_name, without_header
from .signatures import other_kind
from .source import Source

_HASHTAG = re.compile(r"#[^\W\d]\w*")
_TOP = re.compile(rb"(?:[^\n]*+\n){2000}")


def _join_continued(lines: list[str]) -> None:
    for k in range(len(lines) - 2, -1, -1):
        if lines[k].endswith(" \\") and not COMMENT.match(lines[k]):
            lines[k], lines[k + 1] = lines[k][:-1] + lines[k + 1], ""


def _ends(
    source: Source, lines: list[str], layout: Layout, comment: re.Pattern[str]
) -> Iterator[tuple[int, str]]:
    for number, row in split_rows(source, lines, layout.delimiter, layout.first_line, comment):
        has_room = len(row) > max(layout.columns)
        # Files joined with `cat` repeat their header, and a row may hold only a note.
        if row == layout.header or (has_room and not any(row[k] for k in layout.columns)):
            continue
        if not has_room or not all(row[k] for k in layout.columns):
            source.fail("an edge needs two ends (is the file truncated?)", number)
        yield from ((number, row[k]) for k in layout.columns)


def _has_hashtags(body: list[str], layout: Layout) -> bool:
    """Whether an end is a name such as #news. An edge that is commented out, as in #1,2, has none."""
    if not (layout.is_named and layout.delimiter):
        return False
    rows = (
        line.split(layout.delimiter) for line in body if "#" in line and not COMMENT_AMONG_NAMES.match(line)
    )
    full = (row for row in rows if len(row) == len(layout.header or ()) and row != layout.header)
    return any(_HASHTAG.fullmatch(row[k].strip()) for row in full for k in layout.columns)


def _plain_indices(lines: list[str], layout: Layout, path: Path | None = None) -> np.ndarray | None:
    """The usual case, at the speed of NumPy's parser, or None. With a `path`, `lines` are its first."""
    text = "\n".join(body := lines[layout.first_line :])
    # NumPy would split a quoted cell, and take an error or a hashtag for a comment.
    if '"' in text or ("#" in text and (SPREADSHEET_ERROR.search(text) or _has_hashtags(body, layout))):
        return None
    try:
        with warnings.catch_warnings(action="error"):
            return np.loadtxt(
                path or lines,
                np.int32,
                skiprows=layout.first_line,
                delimiter=layout.delimiter,
                usecols=layout.columns,
                ndmin=2,
            )
    except (ValueError, OverflowError, Warning):
        return None


def _doubts(source: Source, lines: list[str], layout: Layout, pairs: np.ndarray) -> None:
    """Other tables of whole numbers read as edges too, and would give a coloring of another graph."""
    top = itertools.islice(split_rows(source, lines, layout.delimiter, layout.first_line), 50)
    rows = [[whole(cell) for cell in row] for _, row in top if row != layout.header]
    width = min(len(row) if None not in row else row.index(None) for row in rows)
    if len(pairs) == 2 and width > 4 and not layout.header:
        source.fail("it has two long rows; an edge list needs a row for each edge", layout.first_line + 1)
    if len(rows[0]) == len(pairs) > 2 and width > 2 and pairs.max() <= 1:
        source.fail("this looks like an adjacency matrix; list its edges instead", layout.first_line + 1)
    after = max(layout.columns) + 1
    third = column_name(layout.header[after]) if layout.header and len(layout.header) > after else "k"
    if width > after and re.fullmatch(r"[kc]|[a-z]*[23]", third):
        differ = sum(len({row[after], *(row[k] for k in layout.columns)}) == 3 for row in rows)
        varies = len(rows) == 1 or len({row[after] for row in rows}) > 1
        if len(layout.header or ()) > after or (varies and 10 * differ >= 9 * len(rows)):
            source.warn("only two columns are read; if its rows are triangles or cells, save them as .npy")
    elif not layout.header and len({len(row) for row in rows if None not in row}) > 1:
        source.warn("only two columns are read; if its rows list neighbors, give each edge a row")
    elif width > 2 and layout.header and layout.header[0] and not layout.is_named:
        names = " and ".join(repr(layout.header[k][:40]) for k in layout.columns)
        source.warn(
            f"the ends of edges are taken from {names}; to choose, call the columns source and target"
        )
    if (
        len(pairs) > 2
        and not layout.header
        and pairs[0, 1] == len(pairs) - 1
        and pairs[0, 0] >= pairs[1:].max()
    ):
        source.warn("its first row is read as an edge; if it holds the counts of nodes and edges, remove it")


def _named_graph(source: Source, lines: list[str], layout: Layout) -> Mesh:
    ends = [cell for _, cell in _ends(source, lines, layout, COMMENT_AMONG_NAMES)]
    # "a,b" is likelier an edge than a header.
    titles = [layout.header[k] for k in layout.columns] if layout.header else []
    if not layout.is_named or max(map(len, titles)) < 3 or not set(titles).isdisjoint(ends):
        source.fail(NEEDS_HEADER, layout.first_line)
    return graph_of_names(source, ends)


def _large_and_plain(source: Source, data: bytes) -> Mesh | None:
    """NumPy reads a file by its name far sooner than it does a list of lines."""
    if not (top := _TOP.match(data)) or data is not source.data or source.is_packed or b"\\" in data:
        return None
    if any(data.find(mark, top.end()) >= 0 for mark in b'"#') or source.path.suffix.lower() != source.suffix:
        return None
    with contextlib.suppress(MeshFileError):  # The whole file may tell more.
        if without_header(source, lines := lines_of(top[0]), False):
            return None
        layout = find_layout(source, lines)
        pairs = layout and _plain_indices(lines, layout, source.path.absolute())
        if layout and pairs is not None and pairs.min() >= 0 and pairs.max() < source.most_declared_nodes():
            _doubts(source, lines, layout, pairs)
            return Mesh(lines=Rows.uniform(pairs))
    return None


def read_edge_list(source: Source) -> Mesh:
    if other_kind(source.start, source.suffix):  # Its rows of numbers would pass for edges.
        source.fail_as_other()
    if mesh := _large_and_plain(source, data := Cursor.text(source).data):
        return mesh
    _join_continued(lines := lines_of(data))
    if mesh := without_header(source, lines, False):
        return mesh
    try:
        return _from_lines(source, lines)
    except MeshFileError as error:
        if error.cause == NEEDS_HEADER and (mesh := without_header(source, lines, True)):
            return mesh
        raise


def _from_lines(source: Source, lines: list[str]) -> Mesh:
    if (layout := find_layout(source, lines)) is None:
        return Mesh(num_nodes=0)
    pairs = _plain_indices(lines, layout)
    if pairs is None or pairs.min(initial=0) < 0 or pairs.max(initial=0) >= source.most_declared_nodes():
        ends = list(_ends(source, lines, layout, COMMENT))
        names = [is_name(cell) for _, cell in ends]
        # A few names among numbers are likelier mistakes, unless they fill a column.
        is_named = 2 * sum(names) > len(names) or (len(names) > 2 and (all(names[::2]) or all(names[1::2])))
        if layout.header and (is_named or _has_hashtags(lines[layout.first_line :], layout)):
            return _named_graph(source, lines, layout)
        pairs = np.array([_index(source, cell, number) for number, cell in ends], np.int64).reshape(-1, 2)
    if len(pairs):
        _doubts(source, lines, layout, pairs)
    return Mesh(lines=pairs)


def _index(source: Source, cell: str, line: int) -> int:
    if (index := whole(cell)) is None:
        source.fail(f"vertex index {cell[:40]!r} is not a plain whole number", line)
    if index < 0:
        source.fail(f"negative vertex index {index}", line)
    return source.declared_count(index + 1, line) - 1
