"""Lists that grow inside one array. A full list moves to the end, with twice the room.

`heads` is `tables.items` or `tables.cliques`, with a row for the owner of each list, and `links` is the array
that holds those lists.
"""

import numpy as np

from ...arrays.rows import Rows, row_span
from ...runtime.compiling import compiled, inline
from ...runtime.intrinsics import prefetch
from ...runtime.kinds import i64
from .tables import CAPACITY, LENGTH, SCRATCH, START, grow

# A batch lands all over tables far larger than the cache, so loops prefetch this many steps ahead.
PREFETCH_DISTANCE = 16


@inline
def prefetch_row(table: np.ndarray, row: int) -> None:
    prefetch(table, i64(row) * table.shape[1])


@inline
def value_ahead(values: np.ndarray, at: int) -> int:
    """Return the value that a loop at place `at` should prefetch for: a later one, or else the last."""
    return i64(values[min(i64(at) + PREFETCH_DISTANCE, len(values) - 1)])


@compiled
def _list_distinct(rows: Rows, heads: np.ndarray, row_of_entry: np.ndarray, nodes: np.ndarray) -> int:
    """List each row's nodes once each, and return the number of entries. SCRATCH marks those of a row."""
    count = 0
    for row in range(rows.size):
        row_start = count
        for at in range(*row_span(rows, row)):
            prefetch_row(heads, value_ahead(rows.entries, at))
            node = rows.entries[at]
            if node >= 0 and not heads[node, SCRATCH]:
                heads[node, SCRATCH] = 1
                row_of_entry[count] = row
                nodes[count] = node
                count += 1
        for place in range(row_start, count):
            heads[nodes[place], SCRATCH] = 0
    return count


def distinct_entries(rows: Rows, heads: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the row and the node of each entry, less padding and repeats. `heads` has a row a node."""
    row_of_entry = np.empty(len(rows.entries), np.int32)
    nodes = np.empty(len(rows.entries), np.int32)
    count = _list_distinct(rows, heads, row_of_entry, nodes)
    return row_of_entry[:count], nodes[:count]


@inline
def _new_capacity(heads: np.ndarray, owner: int, spare_links: int) -> int:
    """Return the capacity with which a list must move to take SCRATCH more links, or 0 if it can stay."""
    needed = heads[owner, LENGTH] + heads[owner, SCRATCH]
    capacity = heads[owner, CAPACITY]
    return max(needed + spare_links, 2 * capacity) if needed > capacity else 0


@compiled
def _count_room(heads: np.ndarray, owners: np.ndarray, spare_links: int) -> int:
    """Count each owner's new links in its SCRATCH, and return the room needed by the lists that move."""
    room = 0
    for at in range(len(owners)):
        prefetch_row(heads, value_ahead(owners, at))
        # An owner may come many times, so what it needed before is replaced.
        room -= _new_capacity(heads, owners[at], spare_links)
        heads[owners[at], SCRATCH] += 1
        room += _new_capacity(heads, owners[at], spare_links)
    return room


@compiled
def _move_full_lists(
    heads: np.ndarray, links: np.ndarray, owners: np.ndarray, spare_links: int, end: int
) -> None:
    """Move the lists that are too small for their new links to `end` and beyond, and clear SCRATCH."""
    for at in range(len(owners)):
        prefetch_row(links, heads[value_ahead(owners, at), START])
        owner = owners[at]
        capacity = _new_capacity(heads, owner, spare_links)
        if capacity:
            for place in range(heads[owner, LENGTH]):
                for column in range(links.shape[1]):
                    links[end + place, column] = links[heads[owner, START] + place, column]
            heads[owner, START] = end
            heads[owner, CAPACITY] = capacity
            end += capacity
        heads[owner, SCRATCH] = 0


def make_room(
    heads: np.ndarray, links: np.ndarray, end: int, owners: np.ndarray, spare_links: int
) -> tuple[np.ndarray, int]:
    """Make room for one more link for each entry of `owners`. A list that moves gets `spare_links` more.

    Returns `links`, which may have grown, and the new `end` of its used part.
    """
    room = _count_room(heads, owners, spare_links)
    links = grow(links, end + room)
    _move_full_lists(heads, links, owners, spare_links, end)
    return links, end + room
