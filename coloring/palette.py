"""The colors that each clique holds, as bits, and first-fit on them. All four colorers use these.

Colors are kept in words of 64: color c is bit `c & 63` of word `c >> 6`. A clique has room for one word for
every 16 members. A color beyond its words is looked up among the members, who are then few beside that
color's number. So memory is linear, and colors have no cap.
"""

from typing import NamedTuple, TypeAlias

import numpy as np

from ..arrays.rows import Rows, row_span
from ..runtime.compiling import compiled, inline
from ..runtime.devices import empty, to_host
from ..runtime.intrinsics import count_bits
from ..runtime.kernels import Launch, fill
from ..runtime.kinds import DeviceArray, i64, u32, u64
from .problem import Problem

Bits: TypeAlias = int
"""A set of up to 64 colors or items in compiled code, as the bits of a uint64."""

ALL_BITS = u64(2**64 - 1)
MEMBERS_PER_WORD = 16


@inline
def bit_of(color: int) -> Bits:
    """Return the bit that stands for a color in its word."""
    return u64(1) << u64(color & 63)


@inline
def lowest_clear(bits: Bits) -> int:
    """Return the position of the lowest bit that is 0, or 64 if there is none."""
    trailing_ones = bits & ~(bits + u64(1))
    return count_bits(trailing_ones)


@inline
def place_of_word(start: int, stop: int, word: int) -> int:
    """Return where a clique whose members lie from `start` up to `stop` keeps a word, or -1 if it can't."""
    place = start // MEMBERS_PER_WORD + word
    return place if place < stop // MEMBERS_PER_WORD else -1


@inline
def colors_among(members: DeviceArray, start: int, stop: int, colors: DeviceArray, word: int) -> Bits:
    """Return the colors of one word that `members[start:stop]` have, by looking at each of them."""
    bits = u64(0)
    for at in range(start, stop):
        if colors[members[at]] >> 6 == word:
            bits |= bit_of(colors[members[at]])
    return bits


class Palette(NamedTuple):
    """The colors in each clique, for cliques that don't change.

    Items that share no clique can use it at the same time.

    Attributes:
        memberships: The cliques of each item.
        cliques: The items of each clique.
        words: uint64, in three parts: each clique's first 64 colors; each clique's first word that may not
            be full; and the further words, placed by `place_of_word`.
        colors: The int32 color of each item, or -1 for one that is not yet colored.
    """

    memberships: Rows
    cliques: Rows
    words: DeviceArray
    colors: DeviceArray


def new_palette(problem: Problem) -> Palette:
    """Allocate the palette of a problem that has memberships. It must be cleared before it is used."""
    assert problem.memberships is not None
    cliques = problem.cliques
    device = problem.device
    num_words = 2 * cliques.size + cliques.entries.size // MEMBERS_PER_WORD
    return Palette(
        memberships=problem.memberships,
        cliques=cliques,
        words=empty(num_words, np.uint64, device),
        colors=empty(problem.num_items, np.int32, device),
    )


def clearing_launches(palette: Palette) -> tuple[Launch, Launch]:
    """Return the launches that take every color out of a palette."""
    clear_words = fill.over(0, palette.words.size, palette.words, 0)
    clear_colors = fill.over(0, palette.colors.size, palette.colors, -1)
    return clear_words, clear_colors


@inline
def _place_in_palette(cliques: Rows, clique: int, word: int) -> int:
    """Return the index in `Palette.words` of one word of a clique, or -1 if that word is not stored."""
    if word == 0:
        return clique
    place = place_of_word(cliques.starts[clique], cliques.starts[clique + 1], word - 1)
    return 2 * cliques.size + place if place >= 0 else -1


@inline
def _colors_in_clique(palette: Palette, clique: int, word: int) -> Bits:
    """Return the colors of one word that a clique holds."""
    cliques = palette.cliques
    place = _place_in_palette(cliques, clique, word)
    if place >= 0:
        return palette.words[u64(place)]
    return colors_among(
        cliques.entries, cliques.starts[clique], cliques.starts[clique + 1], palette.colors, word
    )


@inline
def taken_around(palette: Palette, item: int, word: int) -> Bits:
    """Return the colors of one word that the item or any of its neighbors has."""
    start, stop = row_span(palette.memberships, item)
    taken = u64(0)
    for at in range(start, stop):
        clique = palette.memberships.entries[at]
        if clique >= 0:
            taken |= _colors_in_clique(palette, i64(clique), word) if word else palette.words[u32(clique)]
    return taken


@inline
def mark_in_clique(palette: Palette, clique: int, color: int, is_taken: bool) -> None:
    """Set or clear a color's bit in one clique, if the clique stores that word."""
    words = palette.words
    place = _place_in_palette(palette.cliques, clique, color >> 6)
    if place >= 0:
        bits = words[u64(place)]
        words[u64(place)] = bits | bit_of(color) if is_taken else bits & ~bit_of(color)


@inline
def mark_around(palette: Palette, item: int, color: int, is_taken: bool) -> None:
    """Record in all of an item's cliques that it has taken `color`, or has given it up."""
    start, stop = row_span(palette.memberships, item)
    for at in range(start, stop):
        if palette.memberships.entries[at] >= 0:
            mark_in_clique(palette, i64(palette.memberships.entries[at]), color, is_taken)


@inline
def _first_open_word(palette: Palette, item: int) -> int:
    """Return the first word after word 0 that none of the item's cliques is known to fill alone.

    Each large clique remembers how far it is full, which keeps a hub linear. That holds only while colors
    are added and never taken away.
    """
    cliques = palette.cliques
    start, stop = row_span(palette.memberships, item)
    first_open = 1
    for at in range(start, stop):
        clique = i64(palette.memberships.entries[at])
        if clique >= 0 and cliques.starts[clique + 1] - cliques.starts[clique] > 64:
            word = max(i64(palette.words[cliques.size + clique]), 1)
            while _colors_in_clique(palette, clique, word) == ALL_BITS:
                word += 1
            palette.words[cliques.size + clique] = word
            first_open = max(first_open, word)
    return first_open


@inline
def take_lowest(palette: Palette, item: int) -> None:
    """Give an uncolored item the lowest color that no neighbor has. This is the first-fit rule."""
    word = 0
    taken = taken_around(palette, item, 0)
    while taken == ALL_BITS:
        word = word + 1 if word else _first_open_word(palette, item)
        taken = taken_around(palette, item, word)
    color = 64 * word + lowest_clear(taken)
    palette.colors[u32(item)] = color
    mark_around(palette, item, color, True)


@compiled
def _fit_items(order: np.ndarray, palette: Palette) -> None:
    for item in order:
        take_lowest(palette, i64(item))


def fit_serially(problem: Problem, order: np.ndarray) -> Palette:
    """Return a palette with the colors that first-fit gives the items of `order`, on the host."""
    palette = new_palette(problem)
    palette.words[:] = 0
    palette.colors[:] = -1
    _fit_items(order, palette)
    return palette


@compiled
def _take_preferred(order: np.ndarray, preferred: np.ndarray, palette: Palette) -> None:
    """Give each uncolored item its preferred color, if it has one and no neighbor has taken it."""
    for item in order:
        color = i64(preferred[item])
        wants_color = color >= 0 and palette.colors[item] < 0
        if wants_color and not taken_around(palette, i64(item), color >> 6) & bit_of(color):
            palette.colors[item] = color
            mark_around(palette, i64(item), color, True)


def fit_with_preferences(problem: Problem, order: np.ndarray, preferences: list[np.ndarray]) -> np.ndarray:
    """Return the colors of first-fit, once the items have taken their preferred colors where those are free.

    Each of `preferences` has a color or -1 for each item, and an earlier array outranks a later one.
    """
    palette = fit_serially(problem, order[:0])
    for preferred in preferences:
        _take_preferred(order, preferred, palette)
    colors = to_host(palette.colors)
    _fit_items(order[colors[order] < 0], palette)
    return colors
