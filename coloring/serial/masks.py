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
_MIN_ENTRIES_TO_SAMPLE = 1 << 20
_SAMPLE_STRIDE = 61  # It is prime, so that it meets every column of a table.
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
    rows: Rows, words: np.ndarray, first_color: int, is_blank: bool, colors: np.ndarray, sizes: np.ndarray
) -> int:
    """Hand out the 64 colors from `first_color` to the rows that have none. Return how many found none.

    With `is_blank`, no row has a color yet, and `colors` is uninitialized.
    """
    num_uncolored = 0
    for row in range(rows.size):
        if not is_blank and colors[row] >= 0:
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


@compiled
def _mark_fixed(rows: Rows, words: np.ndarray, colors: np.ndarray, sizes: np.ndarray) -> bool:
    """Mark the color of each row that has one at its particles.

    Returns False if two such rows conflict, or if one lists a particle twice, which looks the same.
    """
    clashes = u64(0)
    for row in range(rows.size):
        color = i64(colors[row])
        if color >= 0:
            for at in range(*row_span(rows, row)):
                if rows.entries[at] >= 0:
                    place = (u64(color >> 6), u32(rows.entries[at] + 1))
                    clashes |= words[place] & bit_of(color)
                    words[place] |= bit_of(color)
            sizes[u64(color)] += 1
    return clashes == 0


def _has_plain_hub(rows: Rows) -> bool:
    """Return whether a sample of the entries shows a particle with more rows than masks have colors.

    It spares a large graph with hubs the passes that would fail, each of which misses the cache throughout.
    """
    if len(rows.entries) < _MIN_ENTRIES_TO_SAMPLE:
        return False
    sample = rows.entries[::_SAMPLE_STRIDE]
    particles, counts = np.unique(sample[sample >= 0], return_counts=True)
    if counts.max(initial=0) * _SAMPLE_STRIDE <= 64 * _MAX_WORDS:
        return False
    suspect = particles[counts.argmax()]
    places = np.flatnonzero(rows.entries == suspect)
    rows_at_suspect = places // rows.width if rows.width else np.searchsorted(rows.starts, places, "right")
    return len(np.unique(rows_at_suspect)) > 64 * _MAX_WORDS


def fit_on_masks(rows: Rows, num_particles: int, fixed: np.ndarray | None = None) -> Masks | None:
    """Run first-fit on the rows in their own order, around those whose `fixed` color is not -1.

    Returns None if it takes more colors than masks hold, or if fixed rows conflict.
    """
    if _has_plain_hub(rows):
        return None
    words = np.zeros((_MAX_WORDS, num_particles + 1), np.uint64)  # Pages that stay zero cost nothing.
    sizes = np.zeros(64 * _MAX_WORDS, np.int64)
    if fixed is None:
        colors = np.empty(rows.size, np.int32)
    else:
        colors = fixed.copy()
        if fixed.max() >= len(sizes) or not _mark_fixed(rows, words, colors, sizes):
            return None
    for word in range(_MAX_WORDS):
        num_uncolored = _fit_one_word(
            rows, words[word], 64 * word, word == 0 and fixed is None, colors, sizes
        )
        if num_uncolored == 0:
            sizes = np.trim_zeros(sizes, "b")
            used_words = words[: max((len(sizes) + 63) // 64, 1)]
            # A row that moves no particle still needs a color.
            max_degree = max(_max_degree(used_words), min(rows.size, 1))
            return Masks(rows, used_words, colors, sizes, max_degree)
    return None


@compiled
def _move_rows(masks: Masks, movable: np.ndarray, floor: int, ceiling: int, light_colors: np.ndarray) -> None:
    """Move rows from colors with more than `floor` items to colors with fewer than `ceiling`.

    `light_colors` has the latter as words of bits, and is kept up to date. Only the rows that `movable`
    lists may move, or all if it is empty.
    """
    rows = masks.rows
    words = masks.words
    colors = masks.colors
    sizes = masks.sizes
    for place in range(len(movable) or rows.size):
        row = movable[place] if len(movable) else place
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


def even_out_masks(masks: Masks, target: float, movable: np.ndarray | None = None) -> None:
    """Move single rows, or only the `movable` ones, until the groups are even or a pass gains little."""
    if movable is None:
        movable = np.empty(0, np.int64)
    elif len(movable) == 0:
        return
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
        _move_rows(masks, movable, floor, ceiling, _pack_into_words(sizes < ceiling, len(masks.words)))
        if not is_early and sizes.std() > _STALLED_FRACTION * deviation_before:
            return
