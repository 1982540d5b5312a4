"""Turning node tags, the arbitrary numbers by which Gmsh, Abaqus and TetGen name nodes, into indices."""

import functools
from typing import NamedTuple

import numpy as np

from ...arrays.rows import frozen
from ...runtime.compiling import compiled
from ...runtime.kinds import u64
from .parsed_numbers import Numbers

# Tags that are spread more thinly than this are found by binary search, and not in a table.
_MAX_TABLE_ENTRIES_PER_TAG = 4
# This stands for infinity in the range of no tags.
_HUGE_TAG = 2**62


@compiled
def _look_up_tags(
    tags: np.ndarray, starts: np.ndarray, width: int, lowest_tag: int, table: np.ndarray, indices: np.ndarray
) -> bool:
    """Fill `indices` with the nodes of `width` tags from each start. Return False if `table` lacks one."""
    for row in range(len(starts)):
        for column in range(width):
            tag = tags[u64(starts[row] + column)]
            entry = u64(tag - lowest_tag)
            if entry >= u64(len(table)) or table[entry] < 0:
                return False
            indices[u64(row * width + column)] = table[entry]
    return True


class _SortedTags(NamedTuple):
    """The distinct tags in ascending order, and the first node that has each."""

    tags: np.ndarray
    nodes: np.ndarray


class NodeTags:
    """The tags of a file's nodes, which must all differ. `values` has them in the file's order."""

    def __init__(self, definitions: Numbers) -> None:
        tags = definitions.integers("node tag")
        self.values = tags
        self._lowest_tag = int(tags.min(initial=_HUGE_TAG))
        tag_range = int(tags.max(initial=-_HUGE_TAG)) - self._lowest_tag + 1

        # The table has the node of each tag from the lowest on, or -1. It stays empty if tags are sparse.
        self._table = np.empty(0, np.int32)
        if 0 < tag_range <= _MAX_TABLE_ENTRIES_PER_TAG * len(tags):
            self._table = np.full(tag_range, -1, np.int32)
            self._table[tags - self._lowest_tag] = np.arange(len(tags), dtype=np.int32)

        may_repeat = np.count_nonzero(self._table >= 0) < len(tags)
        if may_repeat:
            is_repeat = np.ones(len(tags), bool)
            is_repeat[self._sorted.nodes] = False
            definitions.refuse(is_repeat, "node tag {} is defined twice")

    @functools.cached_property
    def _sorted(self) -> _SortedTags:
        tags, nodes = np.unique(self.values, return_index=True)
        return _SortedTags(tags, nodes)

    def indices(self, references: Numbers) -> np.ndarray:
        """Return the int32 index of the node that each tag names, or fail at one that is not defined."""
        wanted = references.integers("node tag")
        tags, nodes = self._sorted
        ranks = np.searchsorted(tags, wanted)
        # A tag above all others ranks past the end, so the array gets one more entry to index.
        is_undefined = (ranks == len(tags)) | (np.append(tags, 0)[ranks] != wanted)
        references.refuse(is_undefined, "node tag {} is not defined")
        del is_undefined  # It is as long as the result, for which it makes room.
        return nodes.astype(np.int32)[ranks]

    def indices_at(self, numbers: Numbers, starts: np.ndarray, width: int) -> np.ndarray:
        """Return a row of node indices for each start, from the `width` tags that begin there in `numbers`.

        `numbers` must hold native signed integers.
        """
        indices = np.empty(len(starts) * width, np.int32)
        if _look_up_tags(frozen(numbers.values), starts, width, self._lowest_tag, self._table, indices):
            return indices.reshape(-1, width)
        return self.indices(numbers[starts[:, None] + np.arange(width)])
