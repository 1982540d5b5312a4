"""Reading Matrix Market files, as a graph or as a matrix with its values."""

import re
from typing import Any, NamedTuple

import numpy as np

from ...arrays.rows import Rows
from ..mesh import Mesh
from .cursor import Cursor, padded_words
from .matrix_market_scipy import read_with_scipy
from .source import Source

_BANNER = re.compile(rb"(?i)\s*[%#]*MatrixMarket(?![^ \t])")
_NUMBERS_PER_VALUE = {"pattern": 0, "real": 1, "double": 1, "integer": 1, "unsigned-integer": 1, "complex": 2}
# The factor that gives A[j, i] from A[i, j], or 0 if the file lists both triangles.
_MIRROR_FACTORS = {"general": 0, "symmetric": 1, "hermitian": 1, "skew-symmetric": -1}


class _Header(NamedTuple):
    """The banner and the size line. `entry_count` is still text, since a dense matrix has none."""

    is_dense: bool
    field: str
    symmetry: str
    num_rows: int
    num_columns: int
    entry_count: str

    @property
    def shape(self) -> tuple[int, int]:
        return self.num_rows, self.num_columns


class _Entries(NamedTuple):
    """The (n, 2) rows and columns of a matrix's entries, from 0, and their (n,) values if those were read."""

    indices: np.ndarray
    values: np.ndarray | None


def _read_size_line(cursor: Cursor) -> list[str]:
    """Return the words of the first line that starts with two integers, or none if there is no such line.

    This skips comments, even one that was wrapped onto a line with no "%".
    """
    while words := cursor.line():
        if len(words) >= 2 and all(word.lstrip("+-").isdigit() for word in words[:2]):
            return " ".join(words).partition("%")[0].split()
    return []


def _read_header(cursor: Cursor) -> _Header:
    """Read the banner and the size line, and leave the cursor at the first entry."""
    banner = _BANNER.match(cursor.data)
    if banner is None:
        cursor.source.fail_as_other()
    cursor.offset = banner.end()
    _, layout, field, symmetry = padded_words(cursor.rest_of_line().lower().split(), 4)
    if layout not in ("coordinate", "array") or field not in _NUMBERS_PER_VALUE:
        cursor.fail("it must start with a line such as '%%MatrixMarket matrix coordinate real general'")
    row_count, column_count, entry_count = padded_words(_read_size_line(cursor), 3)
    return _Header(
        is_dense=layout == "array",
        field=field,
        symmetry=symmetry or "general",
        num_rows=cursor.count("rows", row_count),
        num_columns=cursor.count("columns", column_count),
        entry_count=entry_count,
    )


def _without_comments(cursor: Cursor) -> Cursor:
    """Return a copy of the cursor that takes "%" for the start of a comment, as the scanners do "#"."""
    return cursor.replacing(b"%", b"#")


def _read_dense_entries(cursor: Cursor, header: _Header) -> _Entries:
    """Read the nonzero entries of the "array" layout, which lists values column by column.

    With a symmetry it lists only the lower triangle, and for a skew-symmetric matrix not the diagonal.
    """
    is_general = header.symmetry == "general"
    first_diagonal = 1 if header.symmetry == "skew-symmetric" else 0
    if is_general:
        count = header.num_rows * header.num_columns
    else:
        side = header.num_rows - first_diagonal
        count = side * (side + 1) // 2
    width = max(_NUMBERS_PER_VALUE[header.field], 1)
    cursor = _without_comments(cursor)
    values = cursor.numbers(count, "entries", width).reals("entry").reshape(-1, width)
    cursor.require_no_more(count, "entries")

    if is_general:
        columns, rows = np.indices((header.num_columns, header.num_rows)).reshape(2, -1)
    else:
        columns, rows = np.triu_indices(header.num_rows, first_diagonal)
    is_nonzero = values.any(axis=1)
    return _Entries(np.column_stack([rows, columns])[is_nonzero], values[is_nonzero, 0])


def _read_sparse_entries(cursor: Cursor, header: _Header, with_values: bool) -> _Entries:
    """Read the entries of the "coordinate" layout: with SciPy if they are plain, and else with the cursor."""
    count = cursor.count("entries", header.entry_count)
    is_pattern = header.field == "pattern"
    matrix = read_with_scipy(cursor, header.shape, count, is_pattern=is_pattern, with_values=with_values)
    if matrix is not None:
        return _Entries(np.column_stack([matrix.row, matrix.col]), matrix.data if with_values else None)

    cursor = _without_comments(cursor)
    table = cursor.table(count, "entries")
    table.require_length(2 + _NUMBERS_PER_VALUE[header.field], "entries")
    index_columns = table.columns(0, 2, "entries")
    indices = index_columns.indices(max(header.shape), base=1)
    index_columns.refuse(indices >= header.shape, "index {} is out of range")
    cursor.require_no_more(count, "entries")
    values = table.columns(2, 3, "entries").reals("entry")[:, 0] if with_values else None
    return _Entries(indices, values)


def _read_entries(cursor: Cursor, header: _Header, *, with_values: bool) -> _Entries:
    """Read the entries that the file lists, in either layout."""
    if header.is_dense:
        return _read_dense_entries(cursor, header)
    return _read_sparse_entries(cursor, header, with_values)


def read_matrix_market(source: Source) -> Mesh:
    """Read a square matrix as a graph, with an edge for each stored entry off the diagonal.

    A zero that a sparse file stores is an edge too, since a sweep reads it.
    """
    cursor = Cursor.text(source)
    header = _read_header(cursor)
    if header.num_rows != header.num_columns:
        cursor.fail(f"the matrix is not square ({header.num_rows} x {header.num_columns}), so it is no graph")
    cursor.declared_count(header.num_rows)
    indices = _read_entries(cursor, header, with_values=False).indices
    is_off_diagonal = indices[:, 0] != indices[:, 1]
    edges = indices if is_off_diagonal.all() else indices.compress(is_off_diagonal, axis=0)
    return Mesh(lines=Rows.uniform(edges), num_nodes=header.num_rows)


def _check_matrix_header(cursor: Cursor, header: _Header, expected_rows: int) -> None:
    """Fail unless the header is that of a real matrix that is neither empty nor too large."""
    if _NUMBERS_PER_VALUE[header.field] != 1:
        cursor.fail(f"it is a {header.field} matrix, and real values are needed", offset=0)
    if header.symmetry not in _MIRROR_FACTORS:
        choices = ", ".join(_MIRROR_FACTORS)
        cursor.fail(f"the symmetry must be one of {choices}, not {header.symmetry[:40]!r}", offset=0)
    if header.symmetry != "general" and header.num_rows != header.num_columns:
        cursor.fail(f"a {header.symmetry} matrix must be square")
    if max(header.shape) > expected_rows:
        cursor.declared_count(max(header.shape))
    if 0 in header.shape:
        cursor.fail(f"the matrix is empty ({header.num_rows} x {header.num_columns})")


def _refuse_entries_in_both_triangles(cursor: Cursor, header: _Header, indices: np.ndarray) -> None:
    """Fail if both (i, j) and (j, i) are listed, since mirroring would then count them twice."""
    rows, columns = indices.T
    if not ((rows < columns).any() and (rows > columns).any()):
        return
    keys = indices @ [header.num_rows, 1]
    mirrored_keys = indices @ [1, header.num_rows]
    is_in_both = (keys < mirrored_keys) & np.isin(keys, mirrored_keys)
    if is_in_both.any():
        cause = f"a {header.symmetry} matrix lists one triangle, but this entry is in both"
        _without_comments(cursor).table(len(indices), "entries").refuse(is_in_both, cause)


def read_matrix(source: Source, expected_rows: int = 0) -> Any:
    """Read a real matrix as SciPy's COO array, with both of its triangles.

    However small the file is, it may declare up to `expected_rows` rows and columns.
    """
    import scipy.sparse

    cursor = Cursor.text(source)
    header = _read_header(cursor)
    _check_matrix_header(cursor, header, expected_rows)
    indices, values = _read_entries(cursor, header, with_values=True)
    assert values is not None
    mirror_factor = _MIRROR_FACTORS[header.symmetry]
    if mirror_factor:
        _refuse_entries_in_both_triangles(cursor, header, indices)
        is_off_diagonal = indices[:, 0] != indices[:, 1]
        indices = np.vstack([indices, indices[is_off_diagonal, ::-1]])
        values = np.concatenate([values, mirror_factor * values[is_off_diagonal]])
    rows, columns = indices.T
    return scipy.sparse.coo_array((values, (rows, columns)), header.shape)
