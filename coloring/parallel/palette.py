"""The colors that each clique holds, as bits. Items that share no clique can use them at the same time.

One array has three parts: each clique's first 64 colors; how many of its words are full; and
further words, one for every 16 members. A color beyond those is looked up among the members,
who are then few beside that color's number. So memory is linear, and colors have no cap.

`graph` is `(*incidence.arrays, palette, colors)`, where an item not yet colored has -1.
"""

from typing import Any

import numpy as np

from ...arrays.casts import i64, u32, u64
from ...arrays.compiling import inline
from ...arrays.devices import Array, empty
from ...arrays.intrinsics import count_bits
from ...arrays.kernels import Launch, fill, kernel
from .incidence import Incidence

Graph = tuple[Array, ...]

FULL = u64(2**64 - 1)
_MEMBERS_A_WORD = 16


def new_graph(incidence: Incidence) -> Graph:
    """With room for a palette and colors, which `clearing` makes ready."""
    words = 2 * incidence.cliques.size + incidence.cliques.entries.size // _MEMBERS_A_WORD
    device = incidence.device
    return *incidence.arrays, empty(words, np.uint64, device), empty(incidence.num_items, np.int32, device)


def clearing(graph: Graph) -> tuple[Launch, Launch]:
    palette, colors = graph[-2:]
    return fill.over(0, palette.size, palette, 0), fill.over(0, colors.size, colors, -1)


@inline
def bit_of(color: int) -> Any:
    return u64(1) << u64(color & 63)


@inline
def lowest_clear(word: Any) -> Any:
    return count_bits(word & ~(word + u64(1)))


@inline
def _place_of(clique_starts: Array, clique: int, word: int) -> int:
    """Where the palette holds a clique's word after the first, or -1 if it has no room for it."""
    place = clique_starts[clique] // _MEMBERS_A_WORD + word - 1
    has_room = place < clique_starts[clique + 1] // _MEMBERS_A_WORD
    return 2 * (len(clique_starts) - 1) + place if has_room else -1


@inline
def _high_word(graph: Graph, clique: int, word: int) -> Any:
    _, _, clique_starts, members, palette, colors = graph
    place = _place_of(clique_starts, clique, word)
    if place >= 0:
        return palette[place]
    held = u64(0)
    for at in range(clique_starts[clique], clique_starts[clique + 1]):
        if colors[members[at]] >> 6 == word:
            held |= bit_of(colors[members[at]])
    return held


@inline
def taken_around(graph: Graph, item: int, word: int) -> Any:
    """Which of the 64 colors from 64 * `word` the item or a neighbor has."""
    item_starts, memberships, _, _, palette, _ = graph
    taken = u64(0)
    for at in range(u64(item_starts[u32(item)]), u64(item_starts[u32(item + 1)])):
        clique = memberships[at]
        if clique >= 0:
            taken |= _high_word(graph, i64(clique), word) if word else palette[u32(clique)]
    return taken


@inline
def mark(graph: Graph, item: int, color: int, held: bool) -> None:
    """Note in the item's cliques that it holds `color`, or that it no longer does."""
    item_starts, memberships, clique_starts, _, palette, _ = graph
    bit = bit_of(color)
    for at in range(u64(item_starts[u32(item)]), u64(item_starts[u32(item + 1)])):
        place = i64(memberships[at])
        if place >= 0 and color >= 64:
            place = _place_of(clique_starts, place, color >> 6)
        if place >= 0:
            palette[u64(place)] = palette[u64(place)] | bit if held else palette[u64(place)] & ~bit


@inline
def _first_open_word(graph: Graph, item: int) -> int:
    """Skips the words that one clique fills alone, which keeps a hub linear. Colors must only be added."""
    item_starts, memberships, clique_starts, _, palette, _ = graph
    first = 1
    for at in range(item_starts[item], item_starts[item + 1]):
        clique = i64(memberships[at])
        if clique >= 0 and clique_starts[clique + 1] - clique_starts[clique] > 64:
            counter = len(clique_starts) - 1 + clique
            word = max(i64(palette[counter]), 1)
            while _high_word(graph, clique, word) == FULL:
                word += 1
            palette[counter], first = word, max(first, word)
    return first


@inline
def take_lowest(graph: Graph, item: int) -> None:
    """Give an uncolored item the lowest color that no neighbor has."""
    word, taken = 0, taken_around(graph, item, 0)
    while taken == FULL:
        word = word + 1 if word else _first_open_word(graph, item)
        taken = taken_around(graph, item, word)
    color = 64 * word + lowest_clear(taken)
    graph[5][u32(item)] = color
    mark(graph, item, color, True)


@kernel(cost=6)
def _note_colors(clique: int, clique_starts: Array, members: Array, colors: Array, palette: Array) -> None:
    for at in range(u64(clique_starts[clique]), u64(clique_starts[clique + 1])):
        color = i64(colors[u32(members[at])])
        place = _place_of(clique_starts, clique, color >> 6) if color >= 64 else clique
        if place >= 0:
            palette[u64(place)] |= bit_of(color)


@kernel(cost=0.5)
def _copy_color(item: int, given: Array, colors: Array) -> None:
    colors[item] = given[item]


def restoring(graph: Graph, given: Array) -> tuple[Launch, ...]:
    """Launches that make `graph` hold the `given` colors."""
    _, _, clique_starts, members, palette, colors = graph
    return (
        fill.over(0, palette.size, palette, 0),
        _copy_color.over(0, colors.size, given, colors),
        _note_colors.over(0, clique_starts.size - 1, clique_starts, members, given, palette),
    )
