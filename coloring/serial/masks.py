"""Color constraints in their own order, at little more than the cost of reading them.

No conflicts are listed. Each particle keeps the colors of its constraints as bits.
"""

from typing import NamedTuple

import numpy as np

from ...arrays.rows import Rows, row_span
from ...runtime.compiling import compiled, inline
from ...runtime.intrinsics import count_bits, trailing_zeros
from ...runtime.kinds import i64, u32, u64
from ..loads import is_even
from ..palette import ALL_BITS, Bits, bit_of

# Each word costs a pass over the rows. More colors than these come from hubs, which `dealing` suits.
_MAX_WORDS = 4
_MAX_PASSES = 12
# In so many first passes only colors above the mean give, so that few items move twice.
_PASSES_FROM_MEAN = 2
# Balancing stops once a later pass leaves more than this fraction of the sizes' deviation.
_STALLED_FRACTION = 0.8


class Masks(NamedTuple):
    """A coloring of constraints, with the colors at each particle.

    Attributes:
        rows: The particles of each constraint.
        words: uint64 of shape (words, particles + 1). Particle p has its colors in `words[:, p + 1]`. The
            first column is for padding, so that loops need no test for it.
        colors: The int32 color of each constraint.
        sizes: The number of constraints of each color.
        max_degree: The most constraints that one particle has, which is a lower bound on the colors.
    """

    rows: Rows
    words: np.ndarray
    colors: np.ndarray
    sizes: np.ndarray
    max_degree: int


@inline
def _taken_in_row(rows: Rows, row: int, words: np.ndarray) -> Bits:
    """Return the colors at any of a row's particles. `words` is one row of `Masks.words`."""
    words[0] = 0  # Forget what was marked on padding.
    taken = u64(0)
    for at in range(*row_span(rows, row)):
        taken |= words[u32(rows.entries[at] + 1)]
    return taken


@inline
def _mark_row(rows: Rows, row: int, words: np.ndarray, kept: Bits, added: Bits) -> None:
    """At each of a row's particles, keep only the colors in `kept`, and then add those in `added`."""
    for at in range(*row_span(rows, row)):
        place = u32(rows.entries[at] + 1)
        words[place] = (words[place] & kept) | added


@compiled
def _fit_one_word(
    rows: Rows, words: np.ndarray, first_color: int, colors: np.ndarray, sizes: np.ndarray
) -> int:
    """Hand out the 64 colors from `first_color` to the rows that have none. Return how many found none."""
    num_uncolored = 0
    for row in range(rows.size):
        if first_color and colors[row] >= 0:  # Before the first word, `colors` is uninitialized.
            continue
        taken = _taken_in_row(rows, row, words)
        if taken == ALL_BITS:
            colors[row] = -1
            num_uncolored += 1
            continue
        lowest_free_bit = ~taken & (taken + u64(1))
        _mark_row(rows, row, words, ALL_BITS, lowest_free_bit)
        colors[row] = first_color + trailing_zeros(~taken)
        sizes[u32(colors[row])] += 1
    return num_uncolored


@compiled
def _max_degree(words: np.ndarray) -> int:
    """Return the most colors, and so the most constraints, that one particle has."""
    max_degree = 0
    for column in range(1, words.shape[1]):
        degree = 0
        for word in range(len(words)):
            degree += count_bits(words[word, column])
        max_degree = max(max_degree, degree)
    return max_degree


def fit_on_masks(rows: Rows, num_particles: int) -> Masks | None:
    """Run first-fit on the rows in their own order. Return None if it takes more colors than masks hold."""
    words = np.zeros((_MAX_WORDS, num_particles + 1), np.uint64)  # Pages that stay zero cost nothing.
    colors = np.empty(rows.size, np.int32)
    sizes = np.zeros(64 * _MAX_WORDS, np.int64)
    for word in range(_MAX_WORDS):
        num_uncolored = _fit_one_word(rows, words[word], 64 * word, colors, sizes)
        if num_uncolored == 0:
            used_words = words[: word + 1]
            # A row that moves no particle still needs a color.
            max_degree = max(_max_degree(used_words), min(rows.size, 1))
            return Masks(rows, used_words, colors, sizes[sizes > 0], max_degree)
    return None


@compiled
def _move_rows(masks: Masks, floor: int, ceiling: int, light_colors: np.ndarray) -> None:
    """Move rows from colors with more than `floor` items to colors with fewer than `ceiling`.

    `light_colors` has the latter as words of bits, and is kept up to date.
    """
    rows = masks.rows
    words = masks.words
    colors = masks.colors
    sizes = masks.sizes
    for row in range(rows.size):
        current = i64(colors[row])
        if sizes[u64(current)] <= floor:
            continue
        best = current
        best_size = sizes[u64(current)] - 1
        for word in range(len(words)):
            free = ~_taken_in_row(rows, row, words[word]) & light_colors[word]
            # The lighter of two candidates does nearly as well as the lightest of all. Each is the first free
            # color from a bit that is a cheap hash of the row.
            for first_bit in (u64((row * 29) & 63), u64((row * 11 + 32) & 63)):
                if free:
                    free_from_bit = (free >> first_bit) << first_bit
                    color = 64 * word + trailing_zeros(free_from_bit if free_from_bit else free)
                    if sizes[u64(color)] < best_size:
                        best = color
                        best_size = sizes[u64(color)]
                    free &= ~bit_of(color)
        if best != current:
            _mark_row(rows, row, words[current >> 6], ~bit_of(current), u64(0))
            _mark_row(rows, row, words[best >> 6], ALL_BITS, bit_of(best))
            colors[row] = best
            sizes[u64(current)] -= 1
            sizes[u64(best)] = best_size + 1
            if best_size + 1 >= ceiling:
                light_colors[best >> 6] &= ~bit_of(best)


def _pack_into_words(is_set: np.ndarray, num_words: int) -> np.ndarray:
    """Return a mask over the colors as so many uint64 words of bits."""
    padded = np.pad(is_set, (0, 64 * num_words - len(is_set)))
    return np.packbits(padded, bitorder="little").view("<u8").astype(np.uint64)


def even_out_masks(masks: Masks, target: float) -> None:
    """Move single items, in place, until the groups are even or a pass gains little."""
    sizes = masks.sizes
    for pass_number in range(_MAX_PASSES):
        if not len(sizes) or is_even(sizes, target, by_count=True):
            return
        is_early = pass_number < _PASSES_FROM_MEAN
        if is_early:
            floor = int(sizes.mean())
            ceiling = floor + 1
        else:
            floor = int(sizes.min())
            ceiling = int(sizes.max())
        deviation_before = sizes.std()
        _move_rows(masks, floor, ceiling, _pack_into_words(sizes < ceiling, len(masks.words)))
        if not is_early and sizes.std() > _STALLED_FRACTION * deviation_before:
            return
