"""The colors of large cliques, as words of 64 bits in a hash table, so that a hub is never walked."""

from typing import Any

import numpy as np

from ...arrays.casts import i64, u64
from ...arrays.compiling import compiled, inline
from .tables import CROWD, CROWDED_LINKS, CURSOR, LENGTH, NONE, START, TARGET, Tables


@inline
def _home(keys: np.ndarray, key: int) -> Any:
    mixed = u64(key) * u64(0x9E3779B97F4A7C15)
    return i64(mixed >> u64(32) ^ mixed >> u64(8)) & len(keys) - 1


@inline
def _slot(keys: np.ndarray, key: int) -> Any:
    slot = _home(keys, key)
    while keys[slot] != key and keys[slot] != 0:
        slot = slot + 1 & len(keys) - 1
    return slot


@inline
def _key(clique: int, word: int) -> Any:
    return i64(clique) + 1 << 32 | word


@inline
def crowd_word(tables: Tables, clique: int, word: int) -> Any:
    """Which of the 64 colors from 64 * `word` the clique holds."""
    return tables.words[_slot(tables.keys, _key(clique, word))]


@compiled
def toggle(keys: np.ndarray, words: np.ndarray, clique: int, color: int) -> None:
    """Record that a clique has gained or lost a color."""
    if color == NONE:
        return
    key, mask = _key(clique, color >> 6), len(keys) - 1
    gap = _slot(keys, key)
    keys[gap] = key
    words[gap] ^= u64(1) << u64(color & 63)
    if words[gap]:
        return
    # Empty words leave, so that the table never has more entries than the cliques have members.
    slot = gap + 1 & mask
    while keys[slot]:
        if slot - _home(keys, keys[slot]) & mask >= slot - gap & mask:
            keys[gap], words[gap], gap = keys[slot], words[slot], slot
        slot = slot + 1 & mask
    keys[gap], words[gap] = 0, 0


@inline
def toggle_members(tables: Tables, clique: int) -> None:
    """Enter a whole clique in the table, or take it out."""
    head = tables.cliques[clique]
    head[CURSOR] = head[CURSOR] == 0
    for at in range(head[START], head[START] + head[LENGTH]):
        toggle(tables.keys, tables.words, i64(clique), i64(tables.colors[tables.clique_links[at, TARGET]]))


@compiled
def _enter(tables: Tables, cliques: np.ndarray) -> None:
    for clique in cliques:
        if tables.cliques[clique, LENGTH] > CROWD and not tables.cliques[clique, CURSOR]:
            toggle_members(tables, i64(clique))


@compiled
def _rehash(keys: np.ndarray, words: np.ndarray, new_keys: np.ndarray, new_words: np.ndarray) -> None:
    for old in range(len(keys)):
        if keys[old]:
            slot = _slot(new_keys, keys[old])
            new_keys[slot], new_words[slot] = keys[old], words[old]


def with_crowds(tables: Tables, cliques: np.ndarray) -> Tables:
    """Enter those of `cliques` that have just become large, in a table that stays half empty."""
    if (slots := 2 * int(tables.tally[CROWDED_LINKS])) > len(tables.keys):
        keys, words = (np.zeros(1 << slots.bit_length(), kind) for kind in (np.int64, np.uint64))
        _rehash(tables.keys, tables.words, keys, words)
        tables = tables._replace(keys=keys, words=words)
    if slots:
        _enter(tables, cliques)
    return tables
