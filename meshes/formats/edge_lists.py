"""Edge lists in CSV or text. Whole numbers are indices from 0, just as written; anything else is a name."""

import itertools
import re
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..mesh import Mesh
from .delimited import COMMENT, DELIMITERS, SPREADSHEET_ERROR, column_name, split_rows, text_lines, whole
from .source import Source

_MOST_TITLES = 100
_ENDS = [("source", "target"), ("from", "to"), ("src", "dst"), ("source", "destination"), ("start", "end")]
_ENDS += [("u", "v"), ("i", "j"), ("row", "col"), ("row", "column"), ("tail", "head"), ("a", "b")]
_ENDS += [
    (stem + a, stem + b)
    for stem in ("", "v", "n", "p", "id")
    for a, b in ("01", "12", "ab")
    if stem or a == "a"
]
_ROW_NUMBERS = ("", "id", "index", "idx", "edge", "edgeid", "no", "nr", "unnamed0")
_COMMENT_AMONG_NAMES = re.compile(r"\s*(#|%|//)(\s|$)")  # A name may be a hashtag.
_NUMBER = re.compile(r"[-+]?[0-9][0-9.,]*([eE][-+]?[0-9]+)?")


class _Layout(NamedTuple):
    first_line: int
    delimiter: str | None
    columns: tuple[int, int]
    header: list[str] | None


def _named_columns(row: list[str]) -> tuple[int, int] | None:
    names = [column_name(cell) for cell in row]
    # "FromNodeId" is "from", and "vertex_1" is "v1".
    short = [re.sub("(?<=.)(node|vertex|particle)?(id|index|idx)?$", "", name, count=1) for name in names]
    short = [re.sub("^(node|vertex|particle|point|index)(?=[012ab]$)", "v", name) for name in short]
    return next(((short.index(a), short.index(b)) for a, b in _ENDS if a in short and b in short), None)


def _layout(source: Source, lines: list[str], delimiter: str | None) -> _Layout | None:
    """Where the edges start and which columns hold them, if the file is split at `delimiter`."""
    above: list[str] = []
    top = (k for k, line in enumerate(lines) if line.strip() and not COMMENT.match(line))
    for k in itertools.islice(top, _MOST_TITLES):
        for _, row in split_rows(source, [lines[k]], delimiter):
            if len(row) > 1 and (columns := _named_columns(row)):
                return _Layout(k + 1, delimiter, columns, row)
            if k and COMMENT.match(lines[k - 1]):  # NumPy writes its header as a comment.
                names = lines[k - 1].lstrip("#%/ ").split(delimiter)
                if len(names) == len(row) and (columns := _named_columns(names)):
                    return _Layout(k, delimiter, columns, names)
            # pandas and R write the number of each row first.
            skip = int(len(row) > 2 and len(above) > 2 and column_name(above[0]) in _ROW_NUMBERS)
            if len(row) > 1 and all(
                _NUMBER.fullmatch(cell.partition("#")[0].strip()) for cell in row[skip : skip + 2]
            ):
                return _Layout(k, delimiter, (skip, skip + 1), above or None)
            if len(row) > 1 and row[1] and (whole(row[0]) is not None or SPREADSHEET_ERROR.match(row[0])):
                return _Layout(k, delimiter, (0, 1), None)  # A damaged edge, which is then reported.
            above = row
    return None


def _ends(
    source: Source, lines: list[str], layout: _Layout, comment: re.Pattern[str]
) -> Iterator[tuple[int, str]]:
    for number, row in split_rows(source, lines, layout.delimiter, layout.first_line, comment):
        # Files joined with `cat` repeat their header, and a row may hold only a note.
        if row != layout.header and any(row[k] for k in layout.columns if k < len(row)):
            if len(row) <= max(layout.columns) or not all(row[k] for k in layout.columns):
                source.fail("an edge needs two ends (is the file truncated?)", number)
            yield from ((number, row[k]) for k in layout.columns)


def _plain_indices(lines: list[str], layout: _Layout) -> np.ndarray | None:
    """The usual case, at the speed of NumPy's parser. None leaves the file to `_ends`."""
    body = lines[layout.first_line :]
    if SPREADSHEET_ERROR.search("".join(body)):  # NumPy would take it for a comment.
        return None
    try:
        with warnings.catch_warnings(action="error"):
            return np.loadtxt(body, np.int64, delimiter=layout.delimiter, usecols=layout.columns, ndmin=2)
    except (ValueError, OverflowError, Warning):
        return None


def _doubts(source: Source, lines: list[str], layout: _Layout, pairs: np.ndarray) -> None:
    rows = [
        row for _, row in itertools.islice(split_rows(source, lines, layout.delimiter, layout.first_line), 50)
    ]
    after = max(layout.columns) + 1
    third: list[Any] = [whole(row[after]) if len(row) > after else None for row in rows]
    name = column_name(layout.header[after]) if layout.header and len(layout.header) > after else "k"
    could_be_vertex = re.fullmatch(r"[kcw]|[a-z]*[23]", name) and None not in third
    if could_be_vertex and all(
        0 <= end <= pairs.max() + 1 and end not in pair
        for end, pair in zip(third, pairs.tolist()[:50], strict=False)
    ):
        source.warn("only two columns are read; if its rows are triangles or cells, save them as .npy")
    if (
        len(pairs) > 2
        and not layout.header
        and pairs[0, 1] == len(pairs) - 1
        and pairs[0, 0] >= pairs[1:].max()
    ):
        source.warn(
            "its first row is read as an edge; if that holds the counts of nodes and edges, remove it"
        )


def read_edge_list(source: Source) -> Mesh:
    lines = text_lines(source)
    if not (layouts := [layout for delimiter in DELIMITERS if (layout := _layout(source, lines, delimiter))]):
        if (first := next(split_rows(source, lines, None), None)) is None:
            return Mesh(num_nodes=0)
        source.fail(
            "no edges were found; if nodes have names, start with the header 'source,target'", first[0]
        )
    layout = min(layouts, key=lambda layout: layout.first_line - (layout.header is not None))
    pairs = _plain_indices(lines, layout)
    if pairs is None or pairs.min(initial=0) < 0 or pairs.max(initial=0) >= source.max_nodes:
        ends = list(_ends(source, lines, layout, COMMENT))
        if ends and layout.header and not any(_NUMBER.fullmatch(cell) for _, cell in ends):
            ends = list(_ends(source, lines, layout, _COMMENT_AMONG_NAMES))
            index = {name: k for k, name in enumerate(dict.fromkeys(cell for _, cell in ends))}
            source.node_count(len(index))
            pairs = np.array([index[cell] for _, cell in ends]).reshape(-1, 2)
            return Mesh(
                lines=pairs, labels=np.array(list(index), object if max(map(len, index)) > 99 else str)
            )
        pairs = np.array([_index(source, cell, number) for number, cell in ends], np.int64).reshape(-1, 2)
    if len(pairs):
        _doubts(source, lines, layout, pairs)
    return Mesh(lines=pairs)


def _index(source: Source, cell: str, line: int) -> int:
    if (index := whole(cell)) is None:
        source.fail(f"vertex index {cell[:40]!r} is not a plain whole number", line)
    if index < 0:
        source.fail(f"negative vertex index {index}", line)
    return source.node_count(index + 1, line) - 1
