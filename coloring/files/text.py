"""Colorings as JSON, CSV and plain text, for solvers in any language."""

import csv
import io
import itertools
import json
import re
from typing import IO, Any

import numpy as np

from ...meshes.formats.cursor import Cursor
from ...meshes.formats.delimited import DELIMITERS, column_name, split_rows, text_lines, whole
from ...meshes.formats.source import Source

ITEM_NAMES = {"vertices": "vertex", "edges": "edge", "faces": "face", "cells": "cell", "hinges": "hinge"}
ITEM_KINDS_BY_NAME = {name: of for of, name in ITEM_NAMES.items()}
_INDEX_NAMES = (*ITEM_NAMES.values(), "item", "index", "idx", "node", "id", "vertexid", "nodeid", "")
_INDEX_NAMES += ("particle", "constraint", "point", "row", "i", "vertexindex", "nodeindex", "unnamed0")
_COLOR_NAMES = ("color", "colour", "colors", "colours", "colorid", "group")
_INDEX_ARRAYS = {"colors", "order", "offsets", "clusters", "cluster_starts", "cluster_offsets", "elements"}
_INDEX_ARRAYS |= {"overflow", "fixed"}
_KNOWN_NAMES = re.compile(
    "|".join([*_COLOR_NAMES, "cluster", "label", "v[0-9]+", "formatversion", "bending", "weld"])
)
_FLAGS = ("bending", "weld")


def write_json(arrays: dict[str, np.ndarray], file: IO[bytes]) -> None:
    if np.array_equal(arrays.get("target", 1), np.inf):  # JSON has no such number, and it asks for nothing.
        del arrays["target"]
    members = (f"{json.dumps(name)}: {json.dumps(a.tolist(), allow_nan=False)}" for name, a in arrays.items())
    file.write(("{\n" + ",\n".join(members) + "\n}\n").encode())


def read_json(source: Source) -> dict[str, np.ndarray]:
    cursor = Cursor.text(source)
    try:
        tree = json.loads(cursor.data.decode())
    except json.JSONDecodeError as error:
        if error.doc.startswith("\\x", error.pos):
            source.fail("JSON must be UTF-8, and this line is not", error.lineno)
        source.fail(f"broken or truncated JSON: {error.msg}", error.lineno)
    except (ValueError, RecursionError) as error:
        source.fail(f"broken JSON: {error}")
    arrays = {}
    for name, value in (tree if isinstance(tree, dict) else {"colors": tree}).items():
        try:
            arrays[name] = np.array(value, np.int64 if value == [] else None)
        except ValueError:
            if name in ("colors", "clusters", "elements"):
                source.fail(f"{name} must be a list of numbers, or of rows of one length")
    for name in arrays.keys() & _INDEX_ARRAYS:  # Some languages write every number with a point.
        if (
            (array := arrays[name]).dtype.kind == "f"
            and (np.abs(array) < 2**53).all()
            and not (array % 1).any()
        ):
            arrays[name] = array.astype(np.int64)
    return arrays


def _as_text(label: Any) -> Any:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{label}" if isinstance(label, str) and label.lstrip(" ")[:1] in tuple("=+-@\t\r\n'") else label


def write_csv(arrays: dict[str, np.ndarray], file: IO[bytes]) -> None:
    """A row an item. What holds for all of them is a constant column, since CSV has no place for it."""
    count, columns = len(arrays["colors"]), {}
    columns[ITEM_NAMES.get(str(arrays.get("of")), "item")] = list(range(count))
    columns["color"] = arrays["colors"].tolist()
    if "clusters" in arrays:
        columns["cluster"] = arrays["clusters"].tolist()
    if "elements" in arrays:
        columns |= {f"v{k}": column for k, column in enumerate(arrays["elements"].T.tolist())}
    elif (labels := arrays.get("labels")) is not None:
        columns["label"] = [*map(_as_text, labels.tolist())]
    columns |= {name: [int(arrays[name])] * count for name in (*_FLAGS, "format_version") if arrays.get(name)}
    text = io.TextIOWrapper(file, "utf-8", "backslashreplace", newline="")
    writer = csv.writer(text)
    writer.writerow(columns)
    writer.writerows(zip(*columns.values(), strict=True))
    text.detach()


def _require_title(source: Source, above: list[str], delimiter: str | None, width: int) -> None:
    """A line of the table's own width above it names other columns, or is a damaged first row."""
    for line, row in list(split_rows(source, above, delimiter))[-1:]:
        cells = [cell for cell in row if cell]
        is_title = cells[0].startswith("sep=") or (width == 1 and " " in cells[0])
        if len(cells) == width and not is_title:
            source.fail(f"there is no column called color, and {cells[-1][:40]!r} is no color either", line)


def _header(source: Source, lines: list[str]) -> tuple[int, str | None, list[str]]:
    """The line that the rows start on, their delimiter, and the names of the columns."""
    for k, line in enumerate(lines[:100]):
        splits = [(d, row) for d in DELIMITERS for _, row in split_rows(source, [line], d)]
        for delimiter, row in sorted(splits, key=lambda split: -len(split[1]) * (split[0] is not None)):
            names = [column_name(cell) for cell in row]
            if any(name in _COLOR_NAMES for name in names) and (delimiter or names[0] in _INDEX_NAMES):
                return k + 1, delimiter, names
            while not row[-1]:
                row.pop()
            if len(row) < 3 and all(whole(cell) is not None for cell in row):
                _require_title(source, lines[:k], delimiter, len(row))
                return k, delimiter, ["item", "color"][-len(row) :]
    source.fail("there is no column called color")


def read_csv(source: Source) -> dict[str, np.ndarray]:
    lines = text_lines(source)
    first, delimiter, names = _header(source, lines)
    rows = list(split_rows(source, lines, delimiter, first))

    def column(*choices: str) -> np.ndarray | None:
        if (k := next((names.index(name) for name in choices if name in names), None)) is None:
            return None
        values = [whole(row[k]) if k < len(row) else None for _, row in rows]
        if None in values:
            line, row = rows[values.index(None)]
            source.fail(f"{''.join(row[k : k + 1])[:40]!r} under {names[k]!r} is not a whole number", line)
        return np.array(values, np.int64)

    order = np.arange(len(rows))
    if (items := column(*_INDEX_NAMES)) is not None:  # The rows may have been sorted by color.
        order = np.argsort(items, kind="stable")
        if (wrong := np.flatnonzero(items[order] != np.arange(len(rows)))).size:
            row = order[wrong[0]]
            source.fail(
                f"items count from 0, each once, but {items[row]} stands for {wrong[0]}", rows[row][0]
            )
    else:
        for k, name in enumerate(names):
            cells = [whole(row[k]) if k < len(row) else None for _, row in rows]
            if not _KNOWN_NAMES.fullmatch(name) and cells != order.tolist() and set(cells) == set(order):
                source.fail(
                    f"the column {name!r} may number the items; call it item if so, or remove it", first
                )
    found = {"colors": column(*_COLOR_NAMES), "clusters": column("cluster")}
    arrays = {name: values[order] for name, values in found.items() if values is not None}
    corners = [
        column(name) for name in itertools.takewhile(names.__contains__, (f"v{k}" for k in itertools.count()))
    ]
    if corners:
        arrays["elements"] = np.column_stack(corners)[order]  # type: ignore[arg-type]
    if kind := next((name for name in ITEM_KINDS_BY_NAME if name in names), None):
        arrays["of"] = np.array(ITEM_KINDS_BY_NAME[kind])
    for name in (*_FLAGS, "format_version"):
        if (values := column(column_name(name))) is not None and len(values):
            arrays[name] = values.max()
    if "format_version" in arrays and "label" in names:
        labels = [row[names.index("label")].removeprefix("'") for _, row in rows if len(row) == len(names)]
        is_number = all(str(whole(label)) == label for label in labels)
        if len(labels) == len(rows):
            arrays["labels"] = np.array([*map(int, labels)] if is_number else labels)[order]
    return arrays


def read_text(source: Source) -> dict[str, np.ndarray]:
    """Colors in any layout of white space, or a table if it has a header or is `index color` pairs."""
    rows = (row for _, row in split_rows(source, text_lines(source), None))
    top = list(itertools.islice(rows, 2))
    if not top:
        source.fail("the file is empty: it has no colors")
    is_pairs = len(top) > 1 and all(len(row) == 2 for row in itertools.chain(top, rows))
    if (top and any(column_name(cell) in _COLOR_NAMES for cell in top[0])) or is_pairs:
        return read_csv(source)
    return {"colors": Cursor.text(source).table(None, "colors").numbers.integers("color")}
