"""Deal out as many colors as the busiest particle needs, in turn, so that groups are even from the start.

Where hubs force far more colors than other particles need, nearly every row can take the color that it is
dealt. A particle has a few bits for each of its rows, which stand for colors modulo their number. So a color
may look taken when it is free, but never the reverse.

Particle p keeps its bits in `words[word_starts[p]:word_starts[p + 1]]`.
"""

import numpy as np

from ...arrays.rows import Rows, row_span, stable_order
from ...runtime.compiling import compiled, inline
from ...runtime.intrinsics import prefetch, trailing_zeros
from ...runtime.kinds import i64, u32, u64
from ..palette import bit_of

_ROWS_PER_WORD = 8
# The dealer passes over at most this many colors that have had more than their share.
_MAX_SKIPS = 8
# A row is at a hub unless the degrees of its particles add up to less than the colors divided by this.
_HUB_DIVISOR = 8
# How many rows ahead of the next each of a row's three loads is asked for.
_PREFETCH_STEP = 8


@compiled
def _count_degrees(rows: Rows, degrees: np.ndarray, last_row: np.ndarray, degree_sums: np.ndarray) -> None:
    """Count the rows at each particle, and then add up those degrees over the particles of each row."""
    for row in range(rows.size):
        for at in range(*row_span(rows, row)):
            particle = rows.entries[at]
            if particle >= 0 and last_row[u32(particle)] != row:
                last_row[u32(particle)] = row
                degrees[u32(particle)] += 1
    for row in range(rows.size):
        for at in range(*row_span(rows, row)):
            particle = rows.entries[at]
            degree_sums[row] += degrees[u32(particle)] if particle >= 0 else 0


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


@compiled
def _deal(
    rows: Rows,
    order: np.ndarray,
    word_starts: np.ndarray,
    words: np.ndarray,
    colors: np.ndarray,
    sizes: np.ndarray,
) -> bool:
    """Give each row the color that is due, or the next free one after it. Return whether all found one."""
    num_colors = len(sizes)
    due_color = 0
    for place in range(len(order)):
        _prefetch_rows(rows, order, place, word_starts, words)
        for _ in range(_MAX_SKIPS):
            if sizes[due_color] * num_colors <= place:  # It has not had more than its share.
                break
            due_color = due_color + 1 if due_color + 1 < num_colors else 0

        # Search a word at a time from the due color on, and wrap around once.
        start, stop = row_span(rows, i64(order[place]))
        color = due_color
        words_left = num_colors // 64 + 2
        while True:
            taken = u64(0)
            for at in range(start, stop):
                particle = rows.entries[at]
                taken |= words[_word_index(word_starts, particle, color)] if particle >= 0 else u64(0)
            free_from_color = ~taken >> u64(color & 63)
            if free_from_color and color + trailing_zeros(free_from_color) < num_colors:
                break
            if not words_left:
                return False
            words_left -= 1
            next_word_color = (color | 63) + 1
            color = next_word_color if next_word_color < num_colors else 0
        color += trailing_zeros(free_from_color)

        colors[order[place]] = color
        sizes[color] += 1
        due_color = due_color + 1 if due_color + 1 < num_colors else 0
        for at in range(start, stop):
            if rows.entries[at] >= 0:
                words[_word_index(word_starts, rows.entries[at], color)] |= bit_of(color)
    return True


def deal_colors(rows: Rows, num_particles: int) -> np.ndarray | None:
    """Return colors of the rows that meet the lower bound, or None if some row finds none."""
    degrees = np.zeros(num_particles, np.int32)
    degree_sums = np.zeros(rows.size, np.int64)
    _count_degrees(rows, degrees, np.full(num_particles, -1, np.int32), degree_sums)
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
    succeeded = _deal(rows, order, word_starts, words, colors, np.zeros(num_colors, np.int64))
    return colors if succeeded else None
