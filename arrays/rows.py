"""Rows of indices, of one length or of many: elements, constraints, adjacency."""

import itertools
import warnings
from typing import Any, NamedTuple

import numpy as np

from ..runtime.compiling import compiled, inline
from ..runtime.devices import host_view
from .arguments import MAX_ID, MAX_ITEMS

_MOST_CORNERS = 27


def frozen(array: np.ndarray) -> np.ndarray:
    """A read-only view."""
    result = array.view()
    result.flags.writeable = False
    return result


def starts_of(lengths: np.ndarray) -> np.ndarray:
    """Where each of some runs starts, if they are laid end to end."""
    return np.cumsum(lengths) - lengths


def spans(starts: Any, lengths: np.ndarray, step: int = 1) -> np.ndarray:
    """`lengths[k]` numbers from `starts[k]` on, for each k in turn."""
    return np.repeat(starts - step * starts_of(lengths), lengths) + step * np.arange(
        lengths.sum(dtype=np.int64)
    )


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
    def uniform(table: np.ndarray, dtype: Any = np.int32) -> "Rows":
        entries = np.ascontiguousarray(table, dtype).reshape(-1)
        starts = np.zeros(0 if table.shape[1] else len(table) + 1, np.int64)
        return Rows(frozen(entries), frozen(starts), table.shape[1], len(table))

    @staticmethod
    def ragged(entries: np.ndarray, starts: np.ndarray, dtype: Any = np.int32) -> "Rows":
        entries, starts = np.ascontiguousarray(entries, dtype), np.ascontiguousarray(starts, np.int64)
        return Rows(frozen(entries), frozen(starts), 0, len(starts) - 1)

    @staticmethod
    def from_lengths(entries: np.ndarray, lengths: np.ndarray, dtype: Any = np.int32) -> "Rows":
        if len(lengths) and (lengths.strides == (0,) or lengths.min() == lengths.max()):
            return Rows.uniform(entries.reshape(len(lengths), lengths[0]), dtype)
        return Rows.ragged(entries, np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)]), dtype)

    def lengths(self) -> np.ndarray:
        return np.full(self.size, self.width, np.int64) if self.width else np.diff(self.starts)

    def row_of_entry(self) -> np.ndarray:
        return np.repeat(np.arange(self.size, dtype=np.int32), self.lengths())

    def keeping(self, keep: np.ndarray) -> "Rows":
        """Only the entries marked in `keep`. Rows keep their numbers, even if emptied."""
        if keep.all():
            return self
        lengths = np.bincount(self.row_of_entry()[keep], minlength=self.size)
        return Rows.from_lengths(self.entries[keep], lengths)

    def picked(self, chosen: np.ndarray) -> "Rows":
        """Some rows, by mask or by number."""
        if self.width:
            return Rows.uniform(self.table()[chosen])
        lengths = self.lengths()[chosen]
        return Rows.from_lengths(self.entries[spans(self.starts[:-1][chosen], lengths)], lengths)

    def table(self, least_width: int = 0) -> np.ndarray:
        """The rows as a read-only 2-D array, padded with -1."""
        if self.width:
            return self.entries.reshape(self.size, self.width)
        lengths = self.lengths()
        table = np.full((self.size, lengths.max(initial=least_width)), -1, np.int32)
        table[np.arange(table.shape[1]) < lengths[:, None]] = self.entries
        return frozen(table)


def stacked(parts: list[Rows]) -> Rows:
    """The rows of all the parts, in order."""
    filled = [part for part in parts if part.size]
    if len(filled) < 2:
        return (filled or parts)[0]
    entries = np.concatenate([part.entries for part in filled])
    return Rows.from_lengths(entries, np.concatenate([part.lengths() for part in filled]))


@inline
def row_span(rows: Rows, row: int) -> tuple[Any, Any]:
    """Where a row starts and stops in `rows.entries`. Unsigned indices spare Numba a wraparound test."""
    if rows.width:
        return np.uint64(row * rows.width), np.uint64((row + 1) * rows.width)
    return np.uint64(rows.starts[row]), np.uint64(rows.starts[row + 1])


def _integers(array: np.ndarray, name: str) -> np.ndarray:
    if array.size and array.dtype.kind not in "iu":
        raise TypeError(f"{name} must hold integer indices, not {array.dtype}")
    return array


def _first_outside(entries: np.ndarray, low: int, limit: int) -> int | None:
    if entries.size == 0 or (int(entries.min()) >= low and int(entries.max()) < limit):
        return None
    return int(np.argmax((entries < low) | (entries >= limit)))


def _range_text(limit: int | None, most: int = MAX_ITEMS) -> str:
    return f"0 to {most - 1}" if limit is None else f"there are {limit} nodes"


def _repeats_in_rows(table: np.ndarray) -> np.ndarray:
    ordered = np.sort(table, axis=1)
    return ((ordered[:, 1:] == ordered[:, :-1]) & (ordered[:, 1:] >= 0)).any(axis=1)


def _warn_of_other_readings(table: np.ndarray, name: str) -> None:
    """An element seldom holds a node twice, so rows that do were probably meant as something else."""
    if table.ndim != 2 or table.size == 0 or not 1 < table.shape[0] <= table.shape[1]:
        return
    (rows, width), other = table.shape, None
    if rows == width > 2 and table.min() >= 0 and (table.max() <= 1 or np.array_equal(table, table.T)):
        other = "an adjacency matrix, pass scipy.sparse.csr_array of it"
    elif rows <= _MOST_CORNERS and width > max(rows, 4) and _repeats_in_rows(table.T).mean() < 0.1:
        other = f"{width} elements of {rows}, one a column, pass its transpose"
    if other and _repeats_in_rows(table).any():
        message = f"{name} is read as {rows} rows of {width} indices, in which some repeat; if it is {other}"
        warnings.warn(message, stacklevel=4)


def index_rows(source: Any, name: str, limit: int | None = None, *, wide: bool = False) -> Rows:
    """Check an (m, k) array padded with -1, or a list of lists, whose indices lie below `limit`.

    `wide` allows indices of 64 bits, and gives int64 entries unless they are int32 already.
    """
    if isinstance(source, Rows):
        entries, shape = source.entries, (source.size, source.width) if source.width and source.size else None
        lengths = source.lengths() if shape is None else entries[:0]
    elif isinstance(source, list | tuple) and all(hasattr(row, "__len__") for row in source):
        if any(np.ndim(next(iter(row), 0)) for row in (*source[:1], *source[-1:])):
            raise ValueError(f"{name} must be rows of indices; to mix arrays of rows, pass [*first, *second]")
        entries = host_view(list(itertools.chain.from_iterable(source)), name)
        lengths, shape = np.fromiter(map(len, source), np.int64, len(source)), None
    else:
        table = host_view(source, name)
        if table.ndim != 2 and table.shape != (0,):
            raise ValueError(f"{name} must be an (m, k) array of indices, not of shape {table.shape}")
        _warn_of_other_readings(_integers(table, name), name)
        entries, shape = table.reshape(-1), table.shape if table.ndim == 2 else (0, 0)
    most = MAX_ID if wide else MAX_ITEMS
    bad = _first_outside(_integers(entries, name), -1, most if limit is None else limit)
    if bad is not None:
        row = bad // shape[1] if shape else int(np.searchsorted(np.cumsum(lengths), bad, side="right"))
        raise ValueError(
            f"{name}: index {entries[bad]} in row {row} is out of range ({_range_text(limit, most)})"
        )
    dtype = np.int64 if wide and entries.dtype != np.int32 else np.int32
    return (
        Rows.uniform(entries.reshape(shape), dtype) if shape else Rows.from_lengths(entries, lengths, dtype)
    )


def node_indices(source: Any, name: str, limit: int | None = None, may_repeat: bool = False) -> np.ndarray:
    """Check a list of indices, or a boolean mask over all nodes. Returns int32 indices."""
    if isinstance(source, set | frozenset):
        source = sorted(source)
    indices = np.atleast_1d(host_view([] if source is None else source, name))
    if indices.ndim != 1:
        raise ValueError(f"{name} must be a list of indices, not of shape {indices.shape}")
    if indices.dtype == bool:
        if limit is not None and len(indices) != limit:
            raise ValueError(f"{name} is a mask of {len(indices)} values, but there are {limit} nodes")
        indices = np.flatnonzero(indices)
    elif (
        not may_repeat
        and len(indices) > 2
        and indices.dtype.kind in "iu"
        and 0 <= indices.min() <= indices.max() <= 1
    ):
        raise ValueError(f"{name} holds only 0 and 1, and repeats them; if it is a mask, make it bool")
    bad = _first_outside(_integers(indices, name), 0, MAX_ITEMS if limit is None else limit)
    if bad is not None:
        raise ValueError(f"{name}: index {indices[bad]} is out of range ({_range_text(limit)})")
    return indices.astype(np.int32)


@compiled
def _transpose(rows: Rows, starts: np.ndarray, last_row: np.ndarray, entries: np.ndarray) -> int:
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
    """For each node, the rows that hold it: each once, in ascending order."""
    starts, entries = np.zeros(num_nodes + 2, np.int64), np.empty(len(rows.entries), np.int32)
    used = _transpose(rows, starts, np.full(num_nodes, -1, np.int32), entries)
    return Rows.ragged(entries[:used], starts[:-1])


def stable_order(keys: np.ndarray, num_keys: int) -> np.ndarray:
    """The stable argsort of keys below `num_keys`, in linear time."""
    return transposed(Rows.uniform(keys[:, None]), num_keys).entries
