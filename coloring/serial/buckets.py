"""A priority queue for small integer keys: one circular list of items for each key.

`links[2 * node]` is a node's previous, and `links[2 * node + 1]` its next. Items are nodes 0 to n - 1, and
the list for key k has its head at node n + k. Each list is first in, first out.
"""

import numpy as np

from ...runtime.compiling import inline
from ...runtime.kinds import u32

_PREVIOUS = 0
_NEXT = 1


def empty_buckets(num_items: int, num_keys: int) -> np.ndarray:
    """Return the links of empty lists, in which every node is its own previous and next."""
    links = np.empty((num_items + num_keys, 2), np.uint32)
    links[:, _PREVIOUS] = links[:, _NEXT] = np.arange(len(links), dtype=np.uint32)
    return links.reshape(-1)


@inline
def first_in(links: np.ndarray, head: int) -> int:
    """Return a list's oldest item, or `head` itself if the list is empty."""
    return links[u32(2 * head + _NEXT)]


@inline
def unlink(links: np.ndarray, item: int) -> None:
    """Take an item out of its list. It does nothing to an item that has never been in one."""
    before = links[u32(2 * item + _PREVIOUS)]
    after = links[u32(2 * item + _NEXT)]
    links[u32(2 * before + _NEXT)] = after
    links[u32(2 * after + _PREVIOUS)] = before


@inline
def append(links: np.ndarray, head: int, item: int) -> None:
    """Put an item at the end of a list."""
    last = links[u32(2 * head + _PREVIOUS)]
    links[u32(2 * item + _PREVIOUS)] = last
    links[u32(2 * item + _NEXT)] = head
    links[u32(2 * last + _NEXT)] = item
    links[u32(2 * head + _PREVIOUS)] = item
