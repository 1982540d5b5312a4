"""Reading vectors of real numbers, one in each column: right-hand sides, and near-null modes."""

import math

import numpy as np

from .delimited import COMMENT, split_rows, text_lines
from .matrix_market import read_matrix
from .numpy_arrays import opened_arrays
from .source import Source

VECTOR_TYPES = (".npy", ".mtx", ".mm", ".txt", ".csv", ".tsv", ".dat")
_COLUMNS_ALWAYS_READ = 16  # This is enough for the six rigid modes, or for a few right-hand sides.


def _parse_number(cell: str) -> float | None:
    """Return the real number in a cell, or None if it holds anything else."""
    try:  # Python alone takes 1_000 for a number, and Fortran writes 1D3.
        return float(cell.replace("_", "?").lower().replace("d", "e"))
    except ValueError:
        return None


def _parse_finite(source: Source, cell: str, line: int) -> float:
    """Return the finite number in a cell, or fail at its line. A negative zero becomes zero."""
    value = _parse_number(cell)
    if value is None or not math.isfinite(value):
        advice = "; write decimals with a point" if "," in cell else ""
        source.fail(f"{cell[:40]!r} is not a finite number{advice}", line)
    return value or 0.0


def _find_delimiter(lines: list[str]) -> str | None:
    """Return the delimiter of the last row, which is not a title, or None for white space."""
    rows_from_end = (line for line in reversed(lines) if line.strip() and not COMMENT.match(line))
    last_row = next(rows_from_end, "")
    return next((delimiter for delimiter in ";\t," if delimiter in last_row), None)


def _read_text(source: Source, size: int) -> np.ndarray:
    """Read a table of `size` rows, or one vector that is written as a single row."""
    lines = [line.partition(" #")[0] for line in text_lines(source)]
    rows: list[list[float]] = []
    first_line = 0
    for line, cells in split_rows(source, lines, _find_delimiter(lines)):
        if not rows:
            # A number with a decimal comma is no title, and is reported below.
            is_title = _parse_number(cells[0].partition(",")[0]) is None
            if is_title:
                continue
            first_line = line
        row = [_parse_finite(source, cell, line) for cell in cells if cell]
        if rows and len(row) != len(rows[0]):
            source.fail(f"this row has {len(row)} numbers, and the first has {len(rows[0])}", line)
        rows.append(row)
    if not rows:
        source.fail("it holds no numbers")
    if len(rows) == size:
        return np.array(rows)
    if len(rows) == 1:
        return np.array(rows[0])
    source.fail(f"{len(rows):,} rows of numbers start here, but the matrix has {size:,} rows", first_line)


def _read_npy(source: Source) -> np.ndarray:
    """Read the one array of a .npy file."""
    with opened_arrays(source) as stored:
        if not isinstance(stored, np.ndarray) or stored.dtype.kind not in "biuf":
            source.fail("it must hold one array of real numbers")
        return stored


def _read_matrix_market(source: Source, size: int) -> np.ndarray:
    """Read a Matrix Market file as a dense array, unless that would be too large."""
    matrix = read_matrix(source, size)
    max_values = max(_COLUMNS_ALWAYS_READ * size, source.most_declared_nodes())
    if math.prod(matrix.shape) > max_values:  # Its zeros take no room in the file.
        limit = f"the limit is {max_values:,} values (--max-nodes raises it)"
        source.fail(f"a matrix of shape {matrix.shape} is too large to be vectors; {limit}")
    return matrix.toarray()


def read_vectors(source: Source, size: int, several: bool = False) -> np.ndarray:
    """Read vectors for a matrix of `size` rows, as float64 of shape (size,) or (size, k).

    A text file must have one column, unless `several` is true.
    """
    if source.suffix not in VECTOR_TYPES:
        source.fail(f"unknown file type; vectors are read from {' '.join(VECTOR_TYPES)}")
    source.refuse_stand_in()
    if source.suffix == ".npy":
        values = _read_npy(source)
    elif source.suffix in (".mtx", ".mm"):
        values = _read_matrix_market(source, size)
    else:
        values = _read_text(source, size)
        if values.ndim == 2 and values.shape[1] > 1 and not several:
            source.fail(
                f"it has {values.shape[1]} columns, which may be an index or decimal commas; "
                "write one number a line, with a point, or give several right-hand sides as .npy or .mtx"
            )
    is_one_vector = values.ndim == 2 and 1 in values.shape and values.size == size
    if is_one_vector:
        values = values.ravel()
    if values.ndim not in (1, 2) or len(values) != size:
        source.fail(f"it has shape {values.shape}, but the matrix has {size:,} rows")
    return values.astype(float)
