"""The colors of large cliques, as the palette's words of bits, so that a hub is never walked.

A crowd's words lie in `tables.words`, at a place that follows from where its list of links lies.
"""

import numpy as np

from ...runtime.compiling import compiled, inline
from ...runtime.kinds import i64
from ..palette import MEMBERS_PER_WORD, Bits, bit_of, colors_among, place_of_word
from .tables import (
    CAPACITY,
    CROWD_CURSOR,
    CROWD_SIZE,
    CROWDED_LINKS,
    ENTERED_AT,
    LENGTH,
    NONE,
    START,
    TARGET,
    Tables,
    grow,
)


@inline
def _place_in_words(tables: Tables, clique: int, word: int) -> int:
    """Return the index in `tables.words` of one word of a crowd, or -1 if that word is not stored."""
    start = i64(tables.cliques[clique, START])
    return place_of_word(start, start + tables.cliques[clique, CAPACITY], word)


@inline
def colors_in_crowd(tables: Tables, clique: int, word: int) -> Bits:
    """Return which of the 64 colors from 64 * `word` a crowd holds."""
    place = _place_in_words(tables, clique, word)
    if place >= 0:
        return tables.words[place]
    start = i64(tables.cliques[clique, START])
    stop = start + tables.cliques[clique, LENGTH]
    return colors_among(tables.clique_links[:, TARGET], start, stop, tables.colors, word)


@inline
def toggle_color(tables: Tables, clique: int, color: int) -> None:
    """Record that a crowd has gained or lost a color."""
    if color != NONE:
        place = _place_in_words(tables, clique, color >> 6)
        if place >= 0:
            tables.words[place] ^= bit_of(color)


@inline
def toggle_crowd(tables: Tables, clique: int) -> None:
    """Make a clique a crowd and enter its members' colors, or if it is one, take them out again."""
    head = tables.cliques[clique]
    head[CROWD_CURSOR] = 0 if head[CROWD_CURSOR] else 1
    head[ENTERED_AT] = head[START]
    for at in range(head[START], head[START] + head[LENGTH]):
        toggle_color(tables, clique, i64(tables.colors[tables.clique_links[at, TARGET]]))


@compiled
def _enter_crowds(tables: Tables, cliques: np.ndarray) -> None:
    """Enter the colors of each large one of `cliques`, unless they are entered where its list lies."""
    for clique in cliques:
        head = tables.cliques[clique]
        is_entered = head[CROWD_CURSOR] != 0 and head[ENTERED_AT] == head[START]
        if head[LENGTH] > CROWD_SIZE and not is_entered:
            head[CROWD_CURSOR] = 0
            toggle_crowd(tables, i64(clique))


def update_crowds(tables: Tables, cliques: np.ndarray) -> Tables:
    """Enter those of `cliques` that have just become large, or whose lists have moved to new words.

    Returns the tables, whose `words` may have grown.
    """
    if tables.counters[CROWDED_LINKS]:
        tables = tables._replace(words=grow(tables.words, len(tables.clique_links) // MEMBERS_PER_WORD))
        _enter_crowds(tables, cliques)
    return tables
