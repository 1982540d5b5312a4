"""Write and read colorings as JSON, CSV and plain text, for solvers in any language."""

import csv
import io
import itertools
import json
import re
from typing import IO, Any, NamedTuple

import numpy as np

from ...meshes.formats.cursor import Cursor
from ...meshes.formats.delimited import DELIMITERS, column_name, split_rows, text_lines, whole
from ...meshes.formats.source import Source

ITEM_NAMES = {"vertices": "vertex", "edges": "edge", "faces": "face", "cells": "cell", "hinges": "hinge"}
ITEM_KINDS_BY_NAME = {name: kind for kind, name in ITEM_NAMES.items()}

# The names that a column of item numbers or of colors may have, as `column_name` gives them, best first.
_INDEX_NAMES = (
    *ITEM_NAMES.values(),
    "item",
    "index",
    "idx",
    "node",
    "id",
    "vertexid",
    "nodeid",
    "",
    "particle",
    "constraint",
    "point",
    "row",
    "i",
    "vertexindex",
    "nodeindex",
    "unnamed0",
)
_COLOR_NAMES = ("color", "colour", "colors", "colours", "colorid", "group")
# The other columns that we write or read, which therefore don't number the items.
_KNOWN_NAMES = re.compile(
    "|".join([*_COLOR_NAMES, "cluster", "label", "v[0-9]+", "formatversion", "bending", "weld"])
)
# What holds for a whole file. CSV has no place for that, so each is a constant column.
_SETTINGS = ("bending", "weld", "format_version")
_INTEGER_ARRAYS = {
    "colors",
    "order",
    "offsets",
    "clusters",
    "cluster_starts",
    "cluster_offsets",
    "elements",
    "overflow",
    "fixed",
}

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n", "'")  # With the quote that guards against them.
_MAX_LINES_BEFORE_TABLE = 100
_MAX_QUOTED = 40  # An error shows at most this many characters of a cell.


def write_json(arrays: dict[str, np.ndarray], file: IO[bytes]) -> None:
    """Write one JSON object, with a line for each array."""
    if np.array_equal(arrays.get("target", 1), np.inf):  # JSON has no such number, and it asks for nothing.
        del arrays["target"]
    members = (
        f"{json.dumps(name)}: {json.dumps(array.tolist(), allow_nan=False)}" for name, array in arrays.items()
    )
    file.write(("{\n" + ",\n".join(members) + "\n}\n").encode())


def _holds_whole_floats(array: np.ndarray) -> bool:
    """Return whether an array is of floats that are all exact whole numbers."""
    return bool(array.dtype.kind == "f" and (np.abs(array) < 2**53).all() and not (array % 1).any())


def read_json(source: Source) -> dict[str, np.ndarray]:
    """Return the members of a JSON object as arrays, or a bare list as the colors."""
    cursor = Cursor.text(source)
    try:
        tree = json.loads(cursor.data.decode())
    except json.JSONDecodeError as error:
        if error.doc.startswith("\\x", error.pos):
            source.fail("JSON must be UTF-8, and this line is not", error.lineno)
        source.fail(f"broken or truncated JSON: {error.msg}", error.lineno)
    except (ValueError, RecursionError) as error:
        source.fail(f"broken JSON: {error}")
    members = tree if isinstance(tree, dict) else {"colors": tree}
    arrays = {}
    for name, value in members.items():
        try:
            arrays[name] = np.array(value, np.int64 if value == [] else None)
        except ValueError:  # It is ragged, which matters only in a member that we need.
            if name in ("colors", "clusters", "elements"):
                source.fail(f"{name} must be a list of numbers, or of rows of one length")
    for name in arrays.keys() & _INTEGER_ARRAYS:  # Some languages write every number with a point.
        if _holds_whole_floats(arrays[name]):
            arrays[name] = arrays[name].astype(np.int64)
    return arrays


def _guard_label(label: Any) -> Any:
    """Put a quote before a label that starts like a formula, which a spreadsheet would run."""
    if isinstance(label, str) and label.lstrip(" ").startswith(_FORMULA_STARTS):
        return f"'{label}"
    return label


def write_csv(arrays: dict[str, np.ndarray], file: IO[bytes]) -> None:
    """Write a header, and then a row for each item."""
    num_items = len(arrays["colors"])
    index_name = ITEM_NAMES.get(str(arrays.get("of")), "item")
    columns = {index_name: list(range(num_items)), "color": arrays["colors"].tolist()}
    if "clusters" in arrays:
        columns["cluster"] = arrays["clusters"].tolist()
    if "elements" in arrays:
        for k, corners in enumerate(arrays["elements"].T.tolist()):
            columns[f"v{k}"] = corners
    elif "labels" in arrays:
        columns["label"] = [_guard_label(label) for label in arrays["labels"].tolist()]
    for name in _SETTINGS:
        if arrays.get(name):
            columns[name] = [int(arrays[name])] * num_items
    text = io.TextIOWrapper(file, "utf-8", "backslashreplace", newline="")
    writer = csv.writer(text)
    writer.writerow(columns)
    writer.writerows(zip(*columns.values(), strict=True))
    text.detach()


class _Layout(NamedTuple):
    """How a table is laid out.

    Attributes:
        first_row: The index among the file's lines of the first row of values.
        delimiter: What separates the cells, or None for white space.
        names: The name of each column.
    """

    first_row: int
    delimiter: str | None
    names: list[str]


def _require_only_title(source: Source, lines_above: list[str], delimiter: str | None, width: int) -> None:
    """Refuse a line just above a table of bare numbers, if it has the table's own width.

    Such a line names other columns than ours, or is a damaged first row.
    """
    rows_above = list(split_rows(source, lines_above, delimiter))
    if not rows_above:
        return
    line, row = rows_above[-1]
    cells = [cell for cell in row if cell]
    is_title = cells[0].startswith("sep=") or (width == 1 and " " in cells[0])
    if len(cells) == width and not is_title:
        quoted = cells[-1][:_MAX_QUOTED]
        source.fail(f"there is no column called color, and {quoted!r} is no color either", line)


def _ways_to_split(source: Source, line: str) -> list[tuple[str | None, list[str]]]:
    """Return each delimiter with a line's cells under it: the most cells first, and white space last."""

    def rank(split: tuple[str | None, list[str]]) -> int:
        delimiter, cells = split
        return 0 if delimiter is None else -len(cells)

    splits = []
    for delimiter in DELIMITERS:
        for _, cells in split_rows(source, [line], delimiter):
            splits.append((delimiter, cells))
    return sorted(splits, key=rank)


def _find_layout(source: Source, lines: list[str]) -> _Layout:
    """Find a table's header, or else its first row, if that is a bare color or an index and a color."""
    for k, line in enumerate(lines[:_MAX_LINES_BEFORE_TABLE]):
        for delimiter, cells in _ways_to_split(source, line):
            names = [column_name(cell) for cell in cells]
            # A title may have the word "color" too, so a header split at spaces must start with an index.
            if any(name in _COLOR_NAMES for name in names) and (delimiter or names[0] in _INDEX_NAMES):
                return _Layout(k + 1, delimiter, names)
            while not cells[-1]:
                cells.pop()
            if len(cells) <= 2 and all(whole(cell) is not None for cell in cells):
                _require_only_title(source, lines[:k], delimiter, len(cells))
                return _Layout(k, delimiter, ["item", "color"] if len(cells) == 2 else ["color"])
    source.fail("there is no column called color")


class _Table:
    """The rows of a delimited file, in the file's order, read column by column."""

    def __init__(self, source: Source) -> None:
        lines = text_lines(source)
        layout = _find_layout(source, lines)
        numbered_rows = list(split_rows(source, lines, layout.delimiter, layout.first_row))
        self.names = layout.names
        self._source = source
        self._header_line = layout.first_row  # Messages count lines from 1.
        self._line_numbers = [line for line, _ in numbered_rows]
        self._rows = [cells for _, cells in numbered_rows]

    def _whole_numbers(self, k: int) -> list[int | None]:
        """Return column k, with None for a cell that is missing or is not a whole number."""
        return [whole(cells[k]) if k < len(cells) else None for cells in self._rows]

    def column(self, name: str) -> np.ndarray:
        """Return the int64 values of the column with this name."""
        k = self.names.index(name)
        values = self._whole_numbers(k)
        if None in values:
            bad_row = values.index(None)
            cells = self._rows[bad_row]
            quoted = cells[k][:_MAX_QUOTED] if k < len(cells) else ""
            self._source.fail(f"{quoted!r} under {name!r} is not a whole number", self._line_numbers[bad_row])
        return np.array(values, np.int64)

    def first_present(self, choices: tuple[str, ...]) -> str | None:
        """Return the first of some names that a column has, or None."""
        return next((name for name in choices if name in self.names), None)

    def _refuse_unnamed_index(self) -> None:
        """Refuse a column of an unknown name that is a shuffle of the row numbers, and so may be an index."""
        row_numbers = list(range(len(self._rows)))
        for k, name in enumerate(self.names):
            values = self._whole_numbers(k)
            if not _KNOWN_NAMES.fullmatch(name) and values != row_numbers and set(values) == set(row_numbers):
                self._source.fail(
                    f"the column {name!r} may number the items; call it item if so, or remove it",
                    self._header_line,
                )

    def row_of_each_item(self) -> np.ndarray:
        """Return the rows in the order of their items. A user may have sorted them by color."""
        index_name = self.first_present(_INDEX_NAMES)
        if index_name is None:
            self._refuse_unnamed_index()
            return np.arange(len(self._rows))
        items = self.column(index_name)
        order = np.argsort(items, kind="stable")
        wrong = np.flatnonzero(items[order] != np.arange(len(items)))
        if wrong.size:
            row = order[wrong[0]]
            self._source.fail(
                f"items count from 0, each once, but {items[row]} stands for {wrong[0]}",
                self._line_numbers[row],
            )
        return order

    def labels(self) -> np.ndarray | None:
        """Return the column of labels, as integers if they all are, or None if a row has the wrong length."""
        if any(len(cells) != len(self.names) for cells in self._rows):
            return None
        k = self.names.index("label")
        labels = [cells[k].removeprefix("'") for cells in self._rows]
        if all(str(whole(label)) == label for label in labels):
            return np.array([int(label) for label in labels])
        return np.array(labels)


def read_csv(source: Source) -> dict[str, np.ndarray]:
    """Return the columns that we know in a delimited table, as arrays in the order of the items."""
    table = _Table(source)
    order = table.row_of_each_item()
    arrays = {}
    color_name = table.first_present(_COLOR_NAMES)
    if color_name is not None:
        arrays["colors"] = table.column(color_name)[order]
    if "cluster" in table.names:
        arrays["clusters"] = table.column("cluster")[order]
    corners: list[np.ndarray] = []
    while f"v{len(corners)}" in table.names:
        corners.append(table.column(f"v{len(corners)}"))
    if corners:
        arrays["elements"] = np.column_stack(corners)[order]
    item_name = table.first_present(tuple(ITEM_KINDS_BY_NAME))
    if item_name is not None:
        arrays["of"] = np.array(ITEM_KINDS_BY_NAME[item_name])
    for name in _SETTINGS:
        if column_name(name) in table.names and len(order):
            arrays[name] = table.column(column_name(name)).max()
    if "format_version" in arrays and "label" in table.names:  # Only our own files' labels are trusted.
        labels = table.labels()
        if labels is not None:
            arrays["labels"] = labels[order]
    return arrays


def read_text(source: Source) -> dict[str, np.ndarray]:
    """Return colors in any layout of white space, or a table if it has a header or is `index color` pairs."""
    rows = (cells for _, cells in split_rows(source, text_lines(source), None))
    first_rows = list(itertools.islice(rows, 2))
    if not first_rows:
        source.fail("the file is empty: it has no colors")
    is_pairs = len(first_rows) > 1 and all(len(cells) == 2 for cells in itertools.chain(first_rows, rows))
    has_header = any(column_name(cell) in _COLOR_NAMES for cell in first_rows[0])
    if has_header or is_pairs:
        return read_csv(source)
    return {"colors": Cursor.text(source).table(None, "colors").numbers.integers("color")}
