"""The arrays behind an incremental coloring, and how they grow.

Items and cliques list each other. A clique is an element if the items are vertices, and a particle if
they are constraints. Each link knows its place in the other list, so it is removed without a search.

A *crowd* is a clique of more than CROWD_SIZE items. It is never walked: its colors are kept as bits.
A *trial* is a series of moves that is either kept or undone as a whole.
"""

from typing import NamedTuple

import numpy as np

from ...arrays.arguments import MAX_ITEMS
from ..random import random_state

NONE = -1  # No color, no item or no clique.
CROWD_SIZE = 64

# The columns that `items` and `cliques` both have. A row is the head of a list of links.
START = 0  # Where the list starts among the links.
LENGTH = 1
CAPACITY = 2  # How many links the list has room for where it is.
SCRATCH = 3  # For a kernel's own use. It is zero between uses.

# The further columns of `items`.
PREVIOUS = 4  # This and NEXT chain the items of each color.
NEXT = 5
BEFORE_UPDATE = 6  # The item's color before this update, plus SAVED_OFFSET, or 0 if it is untouched.
BEFORE_TRIAL = 7  # Likewise for this trial.
_ITEM_COLUMNS = 8
SAVED_OFFSET = 2  # It lifts NONE above zero, which means that no color is saved.

# The further columns of `cliques`.
CROWD_CURSOR = 4  # Zero unless the clique is a crowd, and then one more than the word of colors to try first.
ENTERED_AT = 5  # A crowd's START when its colors were entered as bits.
_CLIQUE_COLUMNS = 6

# The columns of `item_links` and `clique_links`.
TARGET = 0  # The clique or item at the link's other end.
PLACE = 1  # The link's place in the list of its target.
_CLIQUE_LINK_COLUMNS = 2
PARTNER = 2  # In an element of two vertices, the other vertex, which saves two cache misses; else NONE.
_ITEM_LINK_COLUMNS = 3

# The columns of `groups`.
SIZE = 0
FIRST = 1  # The first item of the color's chain. It means nothing while SIZE is zero.
HOLDER = 2  # The vertex of a new element that keeps this color, plus one. It is zero between uses.
_GROUP_COLUMNS = 3

# The places of `counters`.
NUM_COLORS = 0
LARGEST_CLIQUE = 1  # Its size, which is a lower bound on the colors.
CROWDED_LINKS = 2  # The links of all crowds together, so zero if there is no crowd.
NUM_TOUCHED = 3  # The items in `touched`.
NUM_TRIED = 4  # The items in `tried`.
NUM_EMPTIED = 5  # The emptied colors on `stack`.
CREDIT = 6  # The steps that updates have paid for, which attempts to drop a color may spend.
FAILURES = 7  # How many of those attempts have failed in a row.
EVICTIONS_LEFT = 8  # How many more items this update's trials may recolor.
MOVES_LEFT = 9  # How many more older items it may move for the sake of balance.
_NUM_COUNTERS = 10


class Tables(NamedTuple):
    """Everything that the kernels read and write. The arrays have spare rows, to grow into.

    Attributes:
        items, cliques: A row for each, with the columns above.
        item_links: The lists of each item's cliques.
        clique_links: The lists of each clique's items.
        colors: Each item's color. It is NONE for a removed item, and for one that waits for a color.
        groups: A row for each color.
        cliques_of_size: How many cliques have each size.
        touched: The items that this update has touched.
        tried: The items that this trial has moved.
        stack: Items that a trial has yet to place, or colors that a removal has emptied.
        words: The colors of the crowds, as bits.
        counters: Single int64 numbers, in the places above.
        rng: The state of the random generator.
    """

    items: np.ndarray
    item_links: np.ndarray
    cliques: np.ndarray
    clique_links: np.ndarray
    colors: np.ndarray
    groups: np.ndarray
    cliques_of_size: np.ndarray
    touched: np.ndarray
    tried: np.ndarray
    stack: np.ndarray
    words: np.ndarray
    counters: np.ndarray
    rng: np.ndarray


def empty_tables(seed: int) -> Tables:
    """Return the tables of a coloring with no items and no cliques."""
    return Tables(
        items=np.zeros((0, _ITEM_COLUMNS), np.int32),
        item_links=np.zeros((0, _ITEM_LINK_COLUMNS), np.int32),
        cliques=np.zeros((0, _CLIQUE_COLUMNS), np.int32),
        clique_links=np.zeros((0, _CLIQUE_LINK_COLUMNS), np.int32),
        colors=np.zeros(0, np.int32),
        groups=np.zeros((0, _GROUP_COLUMNS), np.int32),
        cliques_of_size=np.zeros(0, np.int32),
        touched=np.zeros(0, np.int32),
        tried=np.zeros(0, np.int32),
        stack=np.zeros(0, np.int32),
        words=np.zeros(0, np.uint64),
        counters=np.zeros(_NUM_COUNTERS, np.int64),
        rng=random_state(seed),
    )


def grow(array: np.ndarray, length: int) -> np.ndarray:
    """Return `array` if it has `length` rows, or else a copy padded with zeros to twice that many."""
    if length <= len(array):
        return array
    if length > MAX_ITEMS:
        raise MemoryError(f"an incremental coloring's tables hold at most {MAX_ITEMS} rows")
    # The spare pages cost nothing until they are written.
    larger = np.zeros((min(2 * length, MAX_ITEMS), *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger


def reserve_items(tables: Tables, num_items: int) -> Tables:
    """Return tables with room for so many items, and for as many colors."""
    if num_items < len(tables.items):
        return tables
    length = num_items + 1  # A clique's size runs from 0 to the number of items.
    return tables._replace(
        items=grow(tables.items, length),
        colors=grow(tables.colors, length),
        groups=grow(tables.groups, length),
        cliques_of_size=grow(tables.cliques_of_size, length),
        touched=grow(tables.touched, length),
        tried=grow(tables.tried, length),
        stack=grow(tables.stack, length),
    )


def reserve_cliques(tables: Tables, num_cliques: int) -> Tables:
    """Return tables with room for so many cliques."""
    return tables._replace(cliques=grow(tables.cliques, num_cliques))


class NumberPool:
    """A source of numbers from 0, which hands out those that were given back before any new one.

    Attributes:
        end: One more than the highest number that it has ever handed out.
        num_free: How many numbers below `end` have been given back.
    """

    def __init__(self) -> None:
        self.end = 0
        self.num_free = 0
        self._free = np.zeros(0, np.int32)

    def take(self, count: int) -> np.ndarray:
        """Return `count` int32 numbers that are not in use."""
        num_reused = min(count, self.num_free)
        new_end = self.end + count - num_reused
        if new_end >= MAX_ITEMS:
            raise ValueError(f"{count} more would pass the limit of {MAX_ITEMS - 1}")
        reused = self._free[self.num_free - num_reused : self.num_free]
        numbers = np.concatenate([reused, np.arange(self.end, new_end, dtype=np.int32)])
        self.end = new_end
        self.num_free -= num_reused
        return numbers

    def give_back(self, numbers: np.ndarray) -> None:
        """Make numbers that were taken free to be taken again."""
        self._free = grow(self._free, self.num_free + len(numbers))
        self._free[self.num_free : self.num_free + len(numbers)] = numbers
        self.num_free += len(numbers)
