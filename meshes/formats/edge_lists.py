"""Reading edge lists in CSV or plain text.

Whole numbers are node indices from 0, just as they are written. Anything else is a node's name.
"""

import contextlib
import re
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ...arrays.rows import Rows
from ..mesh import Mesh
from ..problems import MeshFileError
from .cursor import Cursor
from .delimited import COMMENT, SPREADSHEET_ERROR, lines_of, split_rows, whole
from .edge_checks import check_is_edge_list
from .edge_columns import NEEDS_HEADER, Layout, find_layout
from .edge_names import (
    COMMENT_AMONG_NAMES,
    MIN_HEADER_NAME_LENGTH,
    graph_of_names,
    is_name,
    read_names_without_header,
)
from .signatures import other_kind
from .source import Source

_HASHTAG = re.compile(r"#[^\W\d]\w*")
# A file with this many lines is large, and its layout is sought in them alone.
_TOP_OF_LARGE_FILE = re.compile(rb"(?:[^\n]*+\n){2000}")


def _join_continued_lines(lines: list[str]) -> None:
    """Join each line that ends in a backslash to the next, in place. Blank lines keep the numbering."""
    for index in reversed(range(len(lines) - 1)):
        line = lines[index]
        if line.endswith(" \\") and not COMMENT.match(line):
            lines[index] = line[:-1] + lines[index + 1]
            lines[index + 1] = ""


def _end_cells(
    source: Source, lines: list[str], layout: Layout, comment: re.Pattern[str]
) -> Iterator[tuple[int, str]]:
    """Yield the line number and the text of each end of each edge, in turn."""
    first_column, second_column = layout.columns
    for line, cells in split_rows(source, lines, layout.delimiter, layout.first_line, comment):
        if cells == layout.header:  # Files joined with `cat` repeat their header.
            continue
        has_both_columns = len(cells) > max(layout.columns)
        if has_both_columns and not cells[first_column] and not cells[second_column]:
            continue  # The row holds only a note.
        if not (has_both_columns and cells[first_column] and cells[second_column]):
            source.fail("an edge needs two ends (is the file truncated?)", line)
        yield line, cells[first_column]
        yield line, cells[second_column]


def _has_hashtags(body: list[str], layout: Layout) -> bool:
    """Return whether an end is a name such as #news. An edge that is commented out, as in #1,2, is not."""
    if not (layout.is_named and layout.header and layout.delimiter):
        return False
    for line in body:
        if "#" not in line or COMMENT_AMONG_NAMES.match(line):
            continue
        cells = line.split(layout.delimiter)
        is_edge = len(cells) == len(layout.header) and cells != layout.header
        if is_edge and any(_HASHTAG.fullmatch(cells[column].strip()) for column in layout.columns):
            return True
    return False


def _parse_with_numpy(lines: list[str], layout: Layout, path: Path | None = None) -> np.ndarray | None:
    """Return the (m, 2) edges if they are all plain integers, which is the usual case, or else None.

    With a `path`, NumPy reads that file, and `lines` need only be its first.
    """
    body = lines[layout.first_line :]
    text = "\n".join(body)
    if '"' in text:  # NumPy would split a quoted cell.
        return None
    if "#" in text and (SPREADSHEET_ERROR.search(text) or _has_hashtags(body, layout)):
        return None  # NumPy would take it for a comment.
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


def _are_in_range(source: Source, edges: np.ndarray) -> bool:
    """Return whether no index is negative, and none implies more nodes than the file may declare."""
    return bool(edges.min(initial=0) >= 0 and edges.max(initial=0) < source.most_declared_nodes())


def _parse_index(source: Source, cell: str, line: int) -> int:
    """Return the node index in a cell, or fail at its line."""
    index = whole(cell)
    if index is None:
        source.fail(f"vertex index {cell[:40]!r} is not a plain whole number", line)
    if index < 0:
        source.fail(f"negative vertex index {index}", line)
    source.declared_count(index + 1, line)
    return index


def _nodes_have_names(ends: list[tuple[int, str]]) -> bool:
    """Return whether most ends are names, or all of one column. A few among numbers are likelier mistakes."""
    are_names = [is_name(cell) for _, cell in ends]
    if 2 * sum(are_names) > len(are_names):
        return True
    has_several_edges = len(are_names) > 2
    return has_several_edges and (all(are_names[0::2]) or all(are_names[1::2]))


def _read_names_under_header(source: Source, lines: list[str], layout: Layout, header: list[str]) -> Mesh:
    """Read edges between named nodes. Fail unless it is clear that the header is not one of them."""
    ends = [cell for _, cell in _end_cells(source, lines, layout, COMMENT_AMONG_NAMES)]
    titles = [header[column] for column in layout.columns]
    may_be_edge = max(map(len, titles)) < MIN_HEADER_NAME_LENGTH or not set(titles).isdisjoint(ends)
    if not layout.is_named or may_be_edge:
        source.fail(NEEDS_HEADER, layout.first_line)
    return graph_of_names(source, ends)


def _read_table(source: Source, lines: list[str]) -> Mesh:
    """Read a table of indices, or one of names under a header."""
    layout = find_layout(source, lines)
    if layout is None:
        return Mesh(num_nodes=0)
    edges = _parse_with_numpy(lines, layout)
    if edges is None or not _are_in_range(source, edges):
        ends = list(_end_cells(source, lines, layout, COMMENT))
        if layout.header and (_nodes_have_names(ends) or _has_hashtags(lines[layout.first_line :], layout)):
            return _read_names_under_header(source, lines, layout, layout.header)
        edges = np.array([_parse_index(source, cell, line) for line, cell in ends], np.int64).reshape(-1, 2)
    if len(edges):
        check_is_edge_list(source, lines, layout, edges)
    return Mesh(lines=edges)


def _read_large_plain_file(source: Source, data: bytes) -> Mesh | None:
    """Read a large file of plain indices, or return None for any other. `data` is its text.

    NumPy reads a file by its path far faster than it reads a list of lines.
    """
    top = _TOP_OF_LARGE_FILE.match(data)
    if top is None:
        return None
    # NumPy would see the file as it is on disk, and would unpack it if its name ended in ".gz".
    is_as_on_disk = data is source.data and not source.is_packed
    if not is_as_on_disk or source.path.suffix.lower() != source.suffix:
        return None
    if b"\\" in data or data.find(b'"', top.end()) >= 0 or data.find(b"#", top.end()) >= 0:
        return None

    lines = lines_of(top[0])
    with contextlib.suppress(MeshFileError):  # Reading the whole file may tell more.
        if read_names_without_header(source, lines, is_last_resort=False):
            return None
        layout = find_layout(source, lines)
        if layout is None:
            return None
        edges = _parse_with_numpy(lines, layout, source.path.absolute())
        if edges is not None and _are_in_range(source, edges):
            check_is_edge_list(source, lines, layout, edges)
            return Mesh(lines=Rows.uniform(edges))
    return None


def read_edge_list(source: Source) -> Mesh:
    """Read a table with a row for each edge as a graph."""
    if other_kind(source.start, source.suffix):  # Its rows of numbers would pass for edges.
        source.fail_as_other()
    data = Cursor.text(source).data
    graph = _read_large_plain_file(source, data)
    if graph is not None:
        return graph

    lines = lines_of(data)
    _join_continued_lines(lines)
    graph = read_names_without_header(source, lines, is_last_resort=False)
    if graph is not None:
        return graph
    try:
        return _read_table(source, lines)
    except MeshFileError as error:
        if error.cause == NEEDS_HEADER:
            graph = read_names_without_header(source, lines, is_last_resort=True)
        if graph is None:
            raise
        return graph
