"""Rows of indices, of one length or of many: elements, constraints, adjacency."""

import itertools
import warnings
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ..runtime.compiling import compiled, inline
from ..runtime.devices import host_view
from .arguments import MAX_ID, MAX_ITEMS

_MOST_CORNERS = 27  # The largest common element is a quadratic hexahedron.
_RARE_REPEATS = 0.1  # If fewer columns than this share repeat an index, they look like elements.


def frozen(array: np.ndarray) -> np.ndarray:
    """Return a read-only view of `array`."""
    result = array.view()
    result.flags.writeable = False
    return result


def starts_of(lengths: np.ndarray) -> np.ndarray:
    """Return where each run starts, if runs of these lengths are laid end to end."""
    return np.cumsum(lengths) - lengths


def spans(starts: np.ndarray | int, lengths: np.ndarray, step: int = 1) -> np.ndarray:
    """Return ranges laid end to end. Range k has `lengths[k]` numbers, `step` apart, from `starts[k]`."""
    # One range counts through the whole result, and each part of it is shifted to begin at its own start.
    shifts = starts - step * starts_of(lengths)
    total = lengths.sum(dtype=np.int64)
    return np.repeat(shifts, lengths) + step * np.arange(total)


class Rows(NamedTuple):
    """Checked indices, as kernels take them. An entry of -1 is padding.

    With a `width`, row r is `entries[r * width:(r + 1) * width]`; with a width of 0 it is
    `entries[starts[r]:starts[r + 1]]`, so one huge polygon doesn't widen every triangle.
    """

    entries: np.ndarray
    starts: np.ndarray
    width: int
    size: int

    @staticmethod
    def uniform(table: np.ndarray, dtype: DTypeLike = np.int32) -> "Rows":
        """Return the rows of a 2-D array."""
        num_rows, width = table.shape
        entries = np.ascontiguousarray(table, dtype).reshape(-1)
        # A width of 0 means ragged rows, so a table with no columns needs starts.
        starts = np.zeros(0 if width else num_rows + 1, np.int64)
        return Rows(frozen(entries), frozen(starts), width, num_rows)

    @staticmethod
    def ragged(entries: np.ndarray, starts: np.ndarray, dtype: DTypeLike = np.int32) -> "Rows":
        """Return rows in compressed form, where `starts` has one number more than there are rows."""
        entries = np.ascontiguousarray(entries, dtype)
        starts = np.ascontiguousarray(starts, np.int64)
        return Rows(frozen(entries), frozen(starts), 0, len(starts) - 1)

    @staticmethod
    def from_lengths(entries: np.ndarray, lengths: np.ndarray, dtype: DTypeLike = np.int32) -> "Rows":
        """Return `entries` cut into rows of these lengths. They are uniform if the lengths are all equal."""
        is_broadcast = lengths.strides == (0,)
        if len(lengths) and (is_broadcast or lengths.min() == lengths.max()):
            return Rows.uniform(entries.reshape(len(lengths), lengths[0]), dtype)
        return Rows.ragged(entries, np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)]), dtype)

    def lengths(self) -> np.ndarray:
        """Return the number of entries in each row, padding included."""
        return np.full(self.size, self.width, np.int64) if self.width else np.diff(self.starts)

    def row_of_entry(self) -> np.ndarray:
        """Return the number of the row that each entry is in."""
        return np.repeat(np.arange(self.size, dtype=np.int32), self.lengths())

    def keeping(self, keep: np.ndarray) -> "Rows":
        """Return only the entries marked in `keep`. Rows keep their numbers, even if emptied."""
        if keep.all():
            return self
        lengths = np.bincount(self.row_of_entry()[keep], minlength=self.size)
        return Rows.from_lengths(self.entries[keep], lengths)

    def picked(self, chosen: np.ndarray) -> "Rows":
        """Return the rows that `chosen` selects, which is a mask or an array of row numbers."""
        if self.width:
            return Rows.uniform(self.table()[chosen])
        lengths = self.lengths()[chosen]
        return Rows.from_lengths(self.entries[spans(self.starts[:-1][chosen], lengths)], lengths)

    def table(self, least_width: int = 0) -> np.ndarray:
        """Return the rows as a read-only 2-D array. Ragged ones get padding, to at least `least_width`."""
        if self.width:
            return self.entries.reshape(self.size, self.width)
        lengths = self.lengths()
        table = np.full((self.size, lengths.max(initial=least_width)), -1, np.int32)
        table[np.arange(table.shape[1]) < lengths[:, None]] = self.entries
        return frozen(table)


def stacked(parts: list[Rows]) -> Rows:
    """Return the rows of all the parts, in order."""
    filled = [part for part in parts if part.size]
    if len(filled) < 2:
        return (filled or parts)[0]
    entries = np.concatenate([part.entries for part in filled])
    return Rows.from_lengths(entries, np.concatenate([part.lengths() for part in filled]))


@inline
def row_span(rows: Rows, row: int) -> tuple[Any, Any]:
    """Return where a row starts and stops in `rows.entries`, unsigned to spare Numba a wraparound test."""
    if rows.width:
        return np.uint64(row * rows.width), np.uint64((row + 1) * rows.width)
    return np.uint64(rows.starts[row]), np.uint64(rows.starts[row + 1])


def _require_integers(array: np.ndarray, name: str) -> None:
    if array.size and array.dtype.kind not in "iu":
        raise TypeError(f"{name} must hold integer indices, not {array.dtype}")


def _first_outside(entries: np.ndarray, low: int, limit: int) -> int | None:
    """Return the position of the first entry that is not in `range(low, limit)`, or None."""
    if entries.size == 0 or (int(entries.min()) >= low and int(entries.max()) < limit):
        return None
    return int(np.argmax((entries < low) | (entries >= limit)))


def _range_text(limit: int | None, default_limit: int = MAX_ITEMS) -> str:
    return f"0 to {default_limit - 1}" if limit is None else f"there are {limit} nodes"


def _repeats_in_rows(table: np.ndarray) -> np.ndarray:
    """Return for each row whether it holds an index twice. Padding doesn't count."""
    ordered = np.sort(table, axis=1)
    return ((ordered[:, 1:] == ordered[:, :-1]) & (ordered[:, 1:] >= 0)).any(axis=1)


def _other_reading(table: np.ndarray) -> str | None:
    """Return what else a table of indices looks like, and how to pass that; or None."""
    num_rows, width = table.shape
    if num_rows == width > 2 and table.min() >= 0 and (table.max() <= 1 or np.array_equal(table, table.T)):
        return "an adjacency matrix, pass scipy.sparse.csr_array of it"
    is_short_and_wide = num_rows <= _MOST_CORNERS and width > max(num_rows, 4)
    if is_short_and_wide and _repeats_in_rows(table.T).mean() < _RARE_REPEATS:
        return f"{width} elements of {num_rows}, one a column, pass its transpose"
    return None


def _warn_of_other_readings(table: np.ndarray, name: str) -> None:
    """Warn if a table was probably meant as something else, since an element seldom holds a node twice."""
    num_rows, width = table.shape
    if not 1 < num_rows <= width:
        return
    reading = _other_reading(table)
    if reading and _repeats_in_rows(table).any():
        warnings.warn(
            f"{name} is read as {num_rows} rows of {width} indices, in which some repeat; if it is {reading}",
            stacklevel=5,  # This points at the caller of the function that called `index_rows`.
        )


class _UncheckedRows(NamedTuple):
    """A user's indices in one flat array, with the `shape` of their table or else the rows' `lengths`."""

    entries: np.ndarray
    shape: tuple[int, ...] | None = None
    lengths: Any = None


def _flattened(source: Any, name: str) -> _UncheckedRows:
    """Read any of the forms of rows that `index_rows` takes."""
    if isinstance(source, Rows):
        if source.width and source.size:
            return _UncheckedRows(source.entries, shape=(source.size, source.width))
        return _UncheckedRows(source.entries, lengths=source.lengths())

    if isinstance(source, list | tuple) and all(hasattr(row, "__len__") for row in source):
        for row in (*source[:1], *source[-1:]):
            first_entry = next(iter(row), 0)
            if np.ndim(first_entry):
                raise ValueError(
                    f"{name} must be rows of indices; to mix arrays of rows, pass [*first, *second]"
                )
        entries = host_view(list(itertools.chain.from_iterable(source)), name)
        return _UncheckedRows(entries, lengths=np.fromiter(map(len, source), np.int64, len(source)))

    table = host_view(source, name)
    if table.shape == (0,):
        return _UncheckedRows(table, shape=(0, 0))
    if table.ndim != 2:
        raise ValueError(f"{name} must be an (m, k) array of indices, not of shape {table.shape}")
    _require_integers(table, name)
    _warn_of_other_readings(table, name)
    return _UncheckedRows(table.reshape(-1), shape=table.shape)


def index_rows(source: Any, name: str, limit: int | None = None, *, wide: bool = False) -> Rows:
    """Check an (m, k) array padded with -1, or a list of lists, whose indices lie below `limit`.

    `wide` allows indices of 64 bits, and gives int64 entries unless they are int32 already.
    """
    entries, shape, lengths = _flattened(source, name)
    _require_integers(entries, name)
    default_limit = MAX_ID if wide else MAX_ITEMS
    bad = _first_outside(entries, -1, default_limit if limit is None else limit)
    if bad is not None:
        row = bad // shape[1] if shape else int(np.searchsorted(np.cumsum(lengths), bad, side="right"))
        allowed = _range_text(limit, default_limit)
        raise ValueError(f"{name}: index {entries[bad]} in row {row} is out of range ({allowed})")

    dtype = np.int64 if wide and entries.dtype != np.int32 else np.int32
    if shape:
        return Rows.uniform(entries.reshape(shape), dtype)
    return Rows.from_lengths(entries, lengths, dtype)


def _looks_like_mask(indices: np.ndarray) -> bool:
    """Return whether these are integers that hold only 0 and 1, and so many that one must repeat."""
    return len(indices) > 2 and indices.dtype.kind in "iu" and 0 <= indices.min() <= indices.max() <= 1


def node_indices(source: Any, name: str, limit: int | None = None, may_repeat: bool = False) -> np.ndarray:
    """Check a list of indices below `limit`, or a boolean mask over all nodes, and return int32 indices.

    Unless `may_repeat`, a list of 0s and 1s is refused as a mask of the wrong type.
    """
    if isinstance(source, set | frozenset):
        source = sorted(source)
    indices = np.atleast_1d(host_view([] if source is None else source, name))
    if indices.ndim != 1:
        raise ValueError(f"{name} must be a list of indices, not of shape {indices.shape}")
    if indices.dtype == bool:
        if limit is not None and len(indices) != limit:
            raise ValueError(f"{name} is a mask of {len(indices)} values, but there are {limit} nodes")
        indices = np.flatnonzero(indices)
    elif not may_repeat and _looks_like_mask(indices):
        raise ValueError(f"{name} holds only 0 and 1, and repeats them; if it is a mask, make it bool")
    _require_integers(indices, name)
    bad = _first_outside(indices, 0, MAX_ITEMS if limit is None else limit)
    if bad is not None:
        raise ValueError(f"{name}: index {indices[bad]} is out of range ({_range_text(limit)})")
    return indices.astype(np.int32)


@compiled
def _transpose(rows: Rows, starts: np.ndarray, last_row: np.ndarray, entries: np.ndarray) -> int:
    """Fill `starts` and `entries` with the transpose by a counting sort, and return the number of entries.

    `starts` comes in as zeros, and `last_row` as -1. That keeps the last row in which each node was seen,
    so that a node that repeats within a row counts once.
    """
    # A node's count goes two places on. Summing then leaves its start one place on, to serve as its cursor,
    # and filling moves that cursor to the next node's start, which belongs there.
    for row in range(rows.size):
        for at in range(*row_span(rows, row)):
            node = rows.entries[at]
            if node >= 0 and last_row[node] != row:
                last_row[node] = row
                starts[node + 2] += 1

    for node in range(len(last_row)):
        last_row[node] = -1
        starts[node + 2] += starts[node + 1]

    for row in range(rows.size):
        for at in range(*row_span(rows, row)):
            node = rows.entries[at]
            if node >= 0 and last_row[node] != row:
                last_row[node] = row
                entries[starts[node + 1]] = row
                starts[node + 1] += 1
    return starts[len(last_row)]


def transposed(rows: Rows, num_nodes: int) -> Rows:
    """Return for each node the rows that hold it: each once, in ascending order."""
    starts = np.zeros(num_nodes + 2, np.int64)
    entries = np.empty(len(rows.entries), np.int32)
    last_row = np.full(num_nodes, -1, np.int32)
    num_entries = _transpose(rows, starts, last_row, entries)
    return Rows.ragged(entries[:num_entries], starts[:-1])


def stable_order(keys: np.ndarray, num_keys: int) -> np.ndarray:
    """Return the stable argsort of keys below `num_keys`, in linear time."""
    return transposed(Rows.uniform(keys[:, None]), num_keys).entries
