"""Matrix Market. Each stored entry off the diagonal is an edge, even a zero, which a sweep reads."""

import numpy as np

from ..mesh import Mesh
from .source import Cursor, Source

_VALUES = {"pattern": 0, "real": 1, "double": 1, "integer": 1, "unsigned-integer": 1, "complex": 2}


def _dense(cursor: Cursor, size: int, width: int, symmetry: str) -> np.ndarray:
    """A dense matrix stores every entry, so only those other than zero are edges."""
    offset = int(symmetry == "skew-symmetric")
    count = size * size if symmetry == "general" else (size - offset) * (size - offset + 1) // 2
    filled = cursor.numbers(count, "entries", width).reals("entry").reshape(-1, width).any(axis=1)
    cursor.require_no_more(count, "entries")
    places = (
        np.indices((size, size)).reshape(2, -1) if symmetry == "general" else np.triu_indices(size, offset)
    )
    return np.column_stack([places[1], places[0]])[filled]  # Columns come one after another.


def read_matrix_market(source: Source) -> Mesh:
    cursor = source.text("Matrix Market")
    cursor = Cursor(source, cursor.data[: cursor.size].replace(b"%", b"#"))
    cursor.at = len(cursor.data) - len(cursor.data.lstrip())
    banner, _, layout, field, symmetry = [*cursor.rest_of_line().lower().split(), *[""] * 5][:5]
    if banner.lstrip("#") != "matrixmarket" or layout not in ("coordinate", "array") or field not in _VALUES:
        cursor.fail("it must start with a line such as '%%MatrixMarket matrix coordinate real general'")
    while (words := cursor.line()) and sum(word.lstrip("+-").isdigit() for word in words[:2]) < 2:
        pass  # A comment, wrapped onto a line of its own.
    rows, columns, entries = [*words, "", "", ""][:3]
    if (size := cursor.count("rows", rows)) != cursor.count("columns", columns):
        cursor.fail(f"the matrix is not square ({size} x {int(columns)}), so it is no graph")
    cursor.node_count(size)
    if layout == "array":
        pairs = _dense(cursor, size, max(_VALUES[field], 1), symmetry or "general")
    else:
        table = cursor.table(count := cursor.count("entries", entries), "entries")
        table.require(2 + _VALUES[field], "entries")
        pairs = table.columns(0, 2, "entries").indices(size, 1)
        cursor.require_no_more(count, "entries")
    return Mesh(lines=pairs[pairs[:, 0] != pairs[:, 1]], num_nodes=size)
