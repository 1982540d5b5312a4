"""Send each element to every rank that owns one of its nodes."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...arrays.arguments import MAX_ITEMS
from ...arrays.rows import Rows, row_span
from ...runtime.compiling import compiled, inline
from ...runtime.kinds import i64, u64
from ..problem import Problem
from .team import Team

# In a well-ordered mesh nearly every run of so many rows stays whole, which one vectorized loop shows.
_ROWS_PER_RUN = 256


@dataclass(frozen=True)
class Part:
    """A rank's nodes, and its ghosts: the other ranks' nodes that share an element with them.

    Locally the owned nodes are numbered from 0, and the ghosts follow, in the order of their ids.

    Attributes:
        ranges: The range of global ids that each rank owns.
        start, num_owned: The first global id of this rank's range, and its length.
        ghosts: The global ids of the ghosts, ascending.
    """

    ranges: np.ndarray
    start: int
    num_owned: int
    ghosts: np.ndarray

    @property
    def stop(self) -> int:
        return self.start + self.num_owned

    def global_ids(self, nodes: np.ndarray) -> np.ndarray:
        """Return the int64 global ids of local nodes."""
        ids = nodes.astype(np.int64) + self.start
        is_ghost = nodes >= self.num_owned
        ids[is_ghost] = self.ghosts[nodes[is_ghost] - self.num_owned]
        return ids


def part_and_local_ids(team: Team, ranges: np.ndarray, ids: np.ndarray) -> tuple[Part, np.ndarray]:
    """Return the part whose ghosts are the other ranks' nodes among `ids`, and `ids` as local nodes.

    Padding stays -1.
    """
    start, stop = ranges[team.rank : team.rank + 2].tolist()
    num_owned = stop - start
    foreign = np.flatnonzero((ids >= stop) | ((ids < start) & (ids >= 0)))
    ghosts, ghost_numbers = np.unique(ids[foreign].astype(np.int64), return_inverse=True)
    if num_owned + len(ghosts) > MAX_ITEMS:
        raise ValueError(f"a rank may have at most {MAX_ITEMS:,} nodes and neighbors of them; use more ranks")
    local = np.full(len(ids), -1, np.int32)
    np.subtract(ids, np.int64(start), out=local, where=ids >= 0, casting="unsafe")
    local[foreign] = num_owned + ghost_numbers
    return Part(ranges, start, num_owned, ghosts), local


@inline
def _are_owned(rows: Rows, first: int, last: int, start: int, stop: int) -> bool:
    """Return whether each entry from `first` up to `last` is padding, or an id from `start` up to `stop`."""
    are_owned = True
    for at in range(first, last):  # It has no branch, so that it is vectorized.
        node = rows.entries[at]
        are_owned &= (node < stop) & ((node >= start) | (node < 0))
    return are_owned


@inline
def _count_interior_rows(rows: Rows, row: int, start: int, stop: int) -> int:
    """Return how many rows from `row` on are seen to have only owned nodes: a whole run, one or none."""
    first, last = row_span(rows, row)
    if row % _ROWS_PER_RUN == 0 and row + _ROWS_PER_RUN <= rows.size:
        _, last_of_run = row_span(rows, row + _ROWS_PER_RUN - 1)
        if _are_owned(rows, first, last_of_run, start, stop):
            return _ROWS_PER_RUN
    return i64(_are_owned(rows, first, last, start, stop))


@inline
def _owner_of(ranges: np.ndarray, node: int) -> int:
    """Return the rank whose range has a global id, by binary search."""
    low = 0
    high = len(ranges) - 1
    while high - low > 1:
        middle = (low + high) // 2
        if ranges[middle] <= node:
            low = middle
        else:
            high = middle
    return low


class _Outbox(NamedTuple):
    """The rows to send, sorted by the rank that they go to.

    Attributes:
        entries, lengths: The rows' entries, and their lengths. One that is empty is not written.
        next_entry, next_row: Where each rank's next row goes in those. Started from zero, they count.
        latest_row: The row that each rank was last given, so that it gets none twice. It starts as -1.
    """

    entries: np.ndarray
    lengths: np.ndarray
    next_entry: np.ndarray
    next_row: np.ndarray
    latest_row: np.ndarray


@compiled
def _fill_outbox(rows: Rows, ranges: np.ndarray, rank: int, outbox: _Outbox) -> None:
    """Add each row that is not interior to this rank to the outbox, once for each owner of its nodes."""
    row = 0
    while row < rows.size:
        num_interior = _count_interior_rows(rows, row, ranges[rank], ranges[rank + 1])
        if num_interior:
            row += num_interior
            continue
        first, last = row_span(rows, row)
        length = i64(last - first)
        for at in range(first, last):
            if rows.entries[at] < 0:
                continue
            owner = _owner_of(ranges, rows.entries[at])
            if outbox.latest_row[owner] == row:
                continue
            outbox.latest_row[owner] = row
            if len(outbox.entries):
                for k in range(length):
                    outbox.entries[outbox.next_entry[owner] + k] = rows.entries[first + u64(k)]
            if len(outbox.lengths):
                outbox.lengths[outbox.next_row[owner]] = length
            outbox.next_entry[owner] += length
            outbox.next_row[owner] += 1
        row += 1


@compiled
def _copy_interior_rows(
    rows: Rows, start: int, stop: int, entries: np.ndarray, lengths: np.ndarray
) -> tuple[int, int]:
    """Copy the rows that have only owned nodes, in local numbers. Return how many entries and rows they are.

    If `lengths` is empty, it is not written.
    """
    num_entries = u64(0)
    num_rows = 0
    row = 0
    while row < rows.size:
        num_interior = _count_interior_rows(rows, row, start, stop)
        if num_interior:
            first, _ = row_span(rows, row)
            _, last = row_span(rows, row + num_interior - 1)
            for k in range(last - first):
                entries[num_entries + k] = max(rows.entries[first + k] - start, -1)
            num_entries += last - first
            if len(lengths):
                for offset in range(num_interior):
                    first, last = row_span(rows, row + offset)
                    lengths[num_rows + offset] = last - first
        num_rows += num_interior
        row += max(num_interior, 1)
    return i64(num_entries), num_rows


def _exchange_boundary_rows(
    team: Team, rows: Rows, ranges: np.ndarray, is_ragged: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Send out the rows that are not interior. Return the entries that arrive, and if ragged, the lengths."""
    nothing = np.empty(0, np.int64)

    def fill(entries: np.ndarray, lengths: np.ndarray, next_entry: np.ndarray, next_row: np.ndarray) -> None:
        latest_row = np.full(team.size, -1, np.int64)
        _fill_outbox(rows, ranges, team.rank, _Outbox(entries, lengths, next_entry, next_row, latest_row))

    # The first pass only counts.
    entry_counts = np.zeros(team.size, np.int64)
    row_counts = np.zeros(team.size, np.int64)
    fill(nothing, nothing, entry_counts, row_counts)
    entries = np.empty(entry_counts.sum(), np.int64)
    lengths = np.empty(row_counts.sum(), np.int64) if is_ragged else nothing
    if len(entries):
        fill(entries, lengths, np.cumsum(entry_counts) - entry_counts, np.cumsum(row_counts) - row_counts)

    if ranges[-1] <= MAX_ITEMS:  # The ids fit in half the bytes.
        entries = entries.astype(np.int32)
    received_entries = team.all_to_all(entries, entry_counts).values
    received_lengths = team.all_to_all(lengths, row_counts).values if is_ragged else nothing
    return received_entries, received_lengths


def _common_width(team: Team, rows: Rows) -> int:
    """Return the length of every row on every rank, or 0 if they may differ."""
    widths = set(team.all_gather(rows.width if len(rows.entries) else None)) - {None}
    return int(widths.pop()) if len(widths) == 1 else 0


def route_elements(team: Team, rows: Rows, ranges: np.ndarray) -> tuple[Part, Problem]:
    """Return this rank's part, and every element that touches its nodes, in local numbers."""
    width = _common_width(team, rows)
    is_ragged = width == 0
    received, received_lengths = _exchange_boundary_rows(team, rows, ranges, is_ragged)
    part, received = part_and_local_ids(team, ranges, received)

    # The room of rows that left is never touched, and so takes no memory.
    entries = np.empty(len(rows.entries) + len(received), np.int32)
    lengths = np.empty(rows.size if is_ragged else 0, np.int64)
    num_entries, num_rows = _copy_interior_rows(rows, part.start, part.stop, entries, lengths)
    entries = entries[: num_entries + len(received)]
    entries[num_entries:] = received
    if is_ragged:
        elements = Rows.from_lengths(entries, np.concatenate([lengths[:num_rows], received_lengths]))
    else:
        elements = Rows.uniform(entries.reshape(-1, width))
    return part, Problem(part.num_owned + len(part.ghosts), elements)
