"""Deal out as many colors as the busiest particle needs, in turn, so that groups are even from the start.

Where hubs force far more colors than other particles need, nearly every row can take the color that it is
dealt. A particle has a few bits for each of its rows, which stand for colors modulo their number. So a color
may look taken when it is free, but never the reverse.

Particle p keeps its bits in `words[word_starts[p]:word_starts[p + 1]]`.
"""

from typing import NamedTuple

import numpy as np

from ...arrays.rows import Rows, row_span, stable_order
from ...runtime.compiling import compiled, inline
from ...runtime.intrinsics import prefetch, trailing_zeros
from ...runtime.kinds import i64, u32, u64
from ..palette import Bits, bit_of

_ROWS_PER_WORD = 8
# A row looks in at most so many words for a color that lacks its share, and then takes any that is free.
_MAX_OPEN_WORDS = 12
# A row is at a hub unless the degrees of its particles add up to less than the colors divided by this.
_HUB_DIVISOR = 8
# How many rows ahead of the next each of a row's three loads is asked for.
_PREFETCH_STEP = 8


@compiled
def _count_degrees(rows: Rows, degrees: np.ndarray, degree_sums: np.ndarray) -> None:
    """Count the rows at each particle, and then add up those degrees over the particles of each row.

    `degrees` has the last row that was counted in its second column, so that both are in one cache line.
    """
    for row in range(rows.size):
        for at in range(*row_span(rows, row)):
            prefetch(
                degrees, 2 * i64(rows.entries[min(at + u64(4 * _PREFETCH_STEP), u64(len(rows.entries) - 1))])
            )
            particle = rows.entries[at]
            if particle >= 0 and degrees[u32(particle), 1] != row + 1:
                degrees[u32(particle), 1] = row + 1
                degrees[u32(particle), 0] += 1
    for row in range(rows.size):
        for at in range(*row_span(rows, row)):
            particle = rows.entries[at]
            degree_sums[row] += degrees[u32(particle), 0] if particle >= 0 else 0


@inline
def _word_index(word_starts: np.ndarray, particle: int, color: int) -> int:
    """Return the index of the word in which a particle keeps a color's bit."""
    start = word_starts[u32(particle)]
    num_words = u32(word_starts[u32(particle + 1)] - start)
    return u64(start + u32(color >> 6) % num_words)


@inline
def _prefetch_rows(
    rows: Rows, order: np.ndarray, place: int, word_starts: np.ndarray, words: np.ndarray
) -> None:
    """Ask early for what later rows will read: their particles, where those keep words, and the words.

    Each of the three loads depends on the one before, so each is asked for at its own distance.
    """
    if place + 3 * _PREFETCH_STEP < len(order):
        far_start, _ = row_span(rows, i64(order[place + 3 * _PREFETCH_STEP]))
        prefetch(rows.entries, i64(far_start))
        for at in range(*row_span(rows, i64(order[place + 2 * _PREFETCH_STEP]))):
            prefetch(word_starts, max(i64(rows.entries[at]), 0))
        for at in range(*row_span(rows, i64(order[place + _PREFETCH_STEP]))):
            prefetch(words, i64(word_starts[max(rows.entries[at], 0)]))


class _Deck(NamedTuple):
    """The colors that are being dealt. A color is *open* until it has had its share of the rows.

    Attributes:
        sizes: The number of rows that each color has.
        open_bits: The open colors, as words of bits.
        next_words: For each word, a later one before which none has an open color. They form a ring.
    """

    sizes: np.ndarray
    open_bits: np.ndarray
    next_words: np.ndarray


@inline
def _open_colors_below(deck: _Deck, share: int) -> int:
    """Open the colors that have fewer rows than `share`, and return how many more rows they will take."""
    room = 0
    for word in range(len(deck.open_bits)):
        deck.open_bits[word] = 0
        deck.next_words[word] = (word + 1) % len(deck.open_bits)
    for color in range(len(deck.sizes)):
        if deck.sizes[color] < share:
            deck.open_bits[color >> 6] |= bit_of(color)
            room += share - deck.sizes[color]
    return room


@inline
def _next_open_word(deck: _Deck, word: int) -> int:
    """Return the next word that has an open color, of which there must be one, and shorten the way there."""
    found = deck.next_words[word]
    while not deck.open_bits[found]:
        found = deck.next_words[found]
    while word != found:
        following = deck.next_words[word]
        deck.next_words[word] = found
        word = following
    return found


@inline
def _free_from(rows: Rows, row: int, word_starts: np.ndarray, words: np.ndarray, color: int) -> Bits:
    """Return the bits, in the word of `color`, of the colors from there on that seem free for a row."""
    taken = bit_of(color) - u64(1)
    for at in range(*row_span(rows, row)):
        particle = rows.entries[at]
        taken |= words[_word_index(word_starts, particle, color)] if particle >= 0 else u64(0)
    return ~taken


@inline
def _find_color(
    rows: Rows, row: int, word_starts: np.ndarray, words: np.ndarray, deck: _Deck, due: int
) -> int:
    """Return a row's first free color from the one that is `due`, which is open if possible, or else -1."""
    color = due
    for _ in range(_MAX_OPEN_WORDS):
        choices = _free_from(rows, row, word_starts, words, color) & deck.open_bits[color >> 6]
        if choices:
            return (color & ~63) + trailing_zeros(choices)
        color = 64 * _next_open_word(deck, color >> 6)
    color = due
    for _ in range(len(deck.open_bits) + 1):
        found = (color & ~63) + trailing_zeros(_free_from(rows, row, word_starts, words, color))
        if found <= color | 63 and found < len(deck.sizes):
            return found
        color = (color | 63) + 1 if color | 63 < len(deck.sizes) - 1 else 0
    return -1


@compiled
def _deal(
    rows: Rows, order: np.ndarray, word_starts: np.ndarray, words: np.ndarray, deck: _Deck, colors: np.ndarray
) -> bool:
    """Give each row the next color that it can take, going around. Return whether all found one."""
    num_colors = len(deck.sizes)
    share = len(order) // num_colors
    room = _open_colors_below(deck, share)
    due = 0
    for place in range(len(order)):
        _prefetch_rows(rows, order, place, word_starts, words)
        if room == 0:  # The rows that are left over go to one color each.
            share += 1
            room = _open_colors_below(deck, share)
        row = i64(order[place])
        color = _find_color(rows, row, word_starts, words, deck, due)
        if color < 0:
            return False
        colors[row] = color
        deck.sizes[color] += 1
        if deck.sizes[color] <= share:
            room -= 1
        if deck.sizes[color] == share:
            deck.open_bits[color >> 6] &= ~bit_of(color)
        due = color + 1 if color + 1 < num_colors else 0
        for at in range(*row_span(rows, row)):
            if rows.entries[at] >= 0:
                words[_word_index(word_starts, rows.entries[at], color)] |= bit_of(color)
    return True


class Dealt(NamedTuple):
    """Colors that meet the lower bound, their sizes, and the conflicts that a walk around all rows meets."""

    colors: np.ndarray
    sizes: np.ndarray
    num_conflicts: int


def deal_colors(rows: Rows, num_particles: int) -> Dealt | None:
    """Deal out as many colors as the busiest particle has rows, or return None if some row finds none."""
    counters = np.zeros((num_particles, 2), np.int32)
    degree_sums = np.zeros(rows.size, np.int64)
    _count_degrees(rows, counters, degree_sums)
    degrees = counters[:, 0]
    num_colors = int(degrees.max())

    # Rows at hubs go first, the busiest ahead, while they have a choice. The rest keep their order, for the
    # cache.
    last_key = 2 * num_colors
    keys = np.where(degree_sums < num_colors // _HUB_DIVISOR, last_key, np.maximum(last_key - degree_sums, 0))
    order = stable_order(keys, last_key + 1)

    word_counts = np.minimum(degrees // _ROWS_PER_WORD, num_colors // 64) + 1
    word_starts = np.append(0, np.cumsum(word_counts)).astype(np.uint32)
    words = np.zeros(word_starts[-1], np.uint64)
    colors = np.empty(rows.size, np.int32)
    num_words = (num_colors + 63) // 64
    deck = _Deck(
        np.zeros(num_colors, np.int64), np.empty(num_words, np.uint64), np.empty(num_words, np.int64)
    )
    succeeded = _deal(rows, order, word_starts, words, deck, colors)
    return Dealt(colors, deck.sizes, int(degree_sums.sum())) if succeeded else None
