"""Vectors of real numbers, one in each column: right-hand sides, and near-null modes."""

import itertools
import math

import numpy as np

from .delimited import COMMENT, split_rows, text_lines
from .matrix_market import read_matrix
from .numpy_arrays import opened_arrays
from .source import Source

VECTOR_TYPES = (".npy", ".mtx", ".mm", ".txt", ".csv", ".tsv", ".dat")
_COLUMNS_ALWAYS_READ = 16  # Enough for the six rigid modes, or a few right-hand sides.


def _number(cell: str) -> float | None:
    try:  # Python alone takes 1_000 for a number, and Fortran writes 1D3.
        return float(cell.replace("_", "?").lower().replace("d", "e"))
    except ValueError:
        return None


def _from_text(source: Source, size: int) -> np.ndarray:
    lines = [line.partition(" #")[0] for line in text_lines(source)]
    last = next((line for line in reversed(lines) if line.strip() and not COMMENT.match(line)), "")
    delimiter = next((each for each in ";\t," if each in last), None)
    numbered = split_rows(source, lines, delimiter)
    table: list[list[float]] = []
    first = 0
    for line, cells in itertools.dropwhile(
        lambda row: _number(row[1][0].partition(",")[0]) is None, numbered
    ):
        cells = [cell for cell in cells if cell]
        for cell in cells:
            if (value := _number(cell)) is None or not math.isfinite(value):
                comma = "; write decimals with a point" if "," in cell else ""
                source.fail(f"{cell[:40]!r} is not a finite number{comma}", line)
        if table and len(cells) != len(table[0]):
            source.fail(f"this row has {len(cells)} numbers, and the first has {len(table[0])}", line)
        first = first if table else line
        table.append([_number(cell) or 0.0 for cell in cells])
    if not table:
        source.fail("it holds no numbers")
    if len(table) not in (1, size):
        source.fail(f"{len(table):,} rows of numbers start here, but the matrix has {size:,} rows", first)
    return np.array(table[0] if len(table) == 1 and size != 1 else table)


def read_vectors(source: Source, size: int, several: bool = False) -> np.ndarray:
    """Of shape (size,) or (size, k). Text has one column, unless there may be `several`."""
    if (suffix := source.suffix) not in VECTOR_TYPES:
        source.fail(f"unknown file type; vectors are read from {' '.join(VECTOR_TYPES)}")
    source.refuse_stand_in()
    if suffix == ".npy":
        with opened_arrays(source) as stored:
            if not isinstance(stored, np.ndarray) or stored.dtype.kind not in "biuf":
                source.fail("it must hold one array of real numbers")
            values = stored
    elif suffix in (".mtx", ".mm"):
        matrix = read_matrix(source, size)
        most = max(_COLUMNS_ALWAYS_READ * size, source.most_declared_nodes())
        if math.prod(matrix.shape) > most:  # Its zeros take no room in the file.
            limit = f"the limit is {most:,} values (--max-nodes raises it)"
            source.fail(f"a matrix of shape {matrix.shape} is too large to be vectors; {limit}")
        values = matrix.toarray()
    elif (values := _from_text(source, size)).ndim == 2 and values.shape[1] > 1 and not several:
        source.fail(
            f"it has {values.shape[1]} columns, which may be an index or decimal commas; "
            "write one number a line, with a point, or give several right-hand sides as .npy or .mtx"
        )
    values = values.ravel() if values.ndim == 2 and 1 in values.shape and values.size == size else values
    if values.ndim not in (1, 2) or len(values) != size:
        source.fail(f"it has shape {values.shape}, but the matrix has {size:,} rows")
    return values.astype(float)
