"""Choose colors near a change: place items, drop the last color, and even out the groups.

An item takes the lightest color that is free. If none is, it evicts the neighbors of the cheapest, who
do the same in turn. That is a trial: if it runs too long it is undone, and so leaves no trace.
Colors are handled a word of 64 at a time, and `costs` is room for an int64 for each color of a word.
"""

import numpy as np

from ...runtime.compiling import compiled, inline
from ...runtime.intrinsics import prefetch, trailing_zeros
from ...runtime.kinds import i64, u32, u64
from ..palette import Bits
from ..random import random_below
from .crowds import colors_in_crowd
from .groups import end_trial, set_color, touch, try_color
from .lists import PREFETCH_DISTANCE, prefetch_row, value_ahead
from .tables import (
    BEFORE_UPDATE,
    CREDIT,
    CROWD_CURSOR,
    CROWDED_LINKS,
    EVICTIONS_LEFT,
    FAILURES,
    FIRST,
    LARGEST_CLIQUE,
    LENGTH,
    MOVES_LEFT,
    NONE,
    NUM_COLORS,
    NUM_EMPTIED,
    NUM_TOUCHED,
    NUM_TRIED,
    PARTNER,
    SAVED_OFFSET,
    SCRATCH,
    SIZE,
    START,
    TARGET,
    Tables,
)

# These are the steps that one item's trial may take. Dropping a color gives up sooner than adding one is put
# off, so that a color which goes is not needed again at once.
STEPS_TO_PLACE = 512
STEPS_TO_DROP = 128

_MAX_MOVABLE_LINKS = 256  # An item in more cliques than this moves only when it must.
_LINKS_PER_STEP = 16  # Walking so many of an item's links counts as one more step of work.
_PREFETCHED_LINKS = 8
# Evicting an item costs this much, and as much again for each eviction that it has made in this trial.
_EVICTION_COST = 2
_FORBIDDEN = 1 << 40  # The bit of a cost that rules a color out.
_MAX_DOUBLINGS = 7


@inline
def _num_words(num_colors: int) -> int:
    return (num_colors + 63) >> 6


@inline
def _bit_in_word(color: int, word: int) -> Bits:
    """Return a color's bit if it lies in `word`, and 0 if it lies in another or is NONE."""
    return u64(color >> 6 == word) << u64(color & 63)


@inline
def _free_colors(tables: Tables, item: int, word: int, num_colors: int) -> Bits:
    """Return the colors of one word, and below `num_colors`, that no neighbor of the item has."""
    links = tables.item_links
    cliques = tables.cliques
    colors = tables.colors
    taken = u64(0)
    start = u64(tables.items[item, START])
    for at in range(start, start + u64(tables.items[item, LENGTH])):
        clique = u32(links[at, TARGET])
        if links[at, PARTNER] != NONE:
            taken |= _bit_in_word(colors[u32(links[at, PARTNER])], word)
        elif cliques[clique, CROWD_CURSOR]:
            taken |= colors_in_crowd(tables, clique, word)
        else:
            clique_start = u64(cliques[clique, START])
            for place in range(clique_start, clique_start + u64(cliques[clique, LENGTH])):
                taken |= _bit_in_word(colors[u32(tables.clique_links[place, TARGET])], word)
    unused_bits = max(64 * word + 64 - num_colors, 0)
    return ~taken & (~u64(0) >> u64(unused_bits))


@inline
def _lightest(groups: np.ndarray, word: int, candidates: Bits) -> int:
    """Return the color with the fewest items among some of one word, or NONE if there are no candidates."""
    best = i64(NONE)
    while candidates:
        color = 64 * word + trailing_zeros(candidates)
        best = color if best == NONE or groups[color, SIZE] < groups[best, SIZE] else best
        candidates &= candidates - u64(1)
    return best


@inline
def _largest_crowd(tables: Tables, item: int) -> int:
    """Return the largest crowd that an item is in, or NONE."""
    cliques = tables.cliques
    largest = i64(NONE)
    if tables.counters[CROWDED_LINKS]:
        start = tables.items[item, START]
        for at in range(start, start + tables.items[item, LENGTH]):
            clique = i64(tables.item_links[at, TARGET])
            if not cliques[clique, CROWD_CURSOR]:
                continue
            if largest == NONE or cliques[clique, LENGTH] > cliques[largest, LENGTH]:
                largest = clique
    return largest


@compiled
def _find_free_color(tables: Tables, item: int, num_colors: int) -> int:
    """Return the lightest free color of the first word that has any, or NONE if no color is free."""
    num_words = _num_words(num_colors)
    word = 0
    crowd = NONE
    if num_words > 1:
        crowd = _largest_crowd(tables, item)
        if crowd == NONE:
            word = random_below(tables.rng, num_words)
        else:  # A hub goes on from its last find, rather than pass its full words again.
            word = (tables.cliques[crowd, CROWD_CURSOR] - 1) % num_words
    for _ in range(num_words):
        free = _free_colors(tables, item, word, num_colors)
        if free:
            if crowd != NONE:
                tables.cliques[crowd, CROWD_CURSOR] = word + 1
            return _lightest(tables.groups, word, free)
        word = word + 1 if word + 1 < num_words else 0
    return NONE


@inline
def _cheapest_to_evict(tables: Tables, item: int, num_colors: int, costs: np.ndarray) -> int:
    """Return the color of a random word that costs least to take from the item's neighbors, or NONE."""
    items = tables.items
    cliques = tables.cliques
    word = random_below(tables.rng, _num_words(num_colors))
    for bit in range(64):
        costs[bit] = 0
    for at in range(items[item, START], items[item, START] + items[item, LENGTH]):
        clique = u32(tables.item_links[at, TARGET])
        if cliques[clique, CROWD_CURSOR]:  # A crowd's bits don't say who has a color, so none is evicted.
            taken = colors_in_crowd(tables, clique, word)
            for bit in range(64):
                costs[bit] |= _FORBIDDEN if (taken >> u64(bit)) & u64(1) else 0
            continue
        for place in range(cliques[clique, START], cliques[clique, START] + cliques[clique, LENGTH]):
            other = tables.clique_links[place, TARGET]
            color = tables.colors[other]
            if color >> 6 == word:
                costs[color & 63] += _EVICTION_COST + items[other, SCRATCH]
                costs[color & 63] |= _FORBIDDEN if items[other, LENGTH] > _MAX_MOVABLE_LINKS else 0

    # The search for the minimum starts at a random color, to break ties.
    num_bits = min(num_colors - 64 * word, 64)
    first_bit = random_below(tables.rng, num_bits)
    best = first_bit
    for step in range(1, num_bits):
        bit = (first_bit + step) % num_bits
        best = bit if costs[bit] < costs[best] else best
    return 64 * word + best if costs[best] < _FORBIDDEN else NONE


@compiled
def _try_to_place(
    tables: Tables, item: int, num_colors: int, steps_left: int, costs: np.ndarray
) -> tuple[bool, int]:
    """As part of a trial, find colors below `num_colors` for an item and for all that it evicts.

    Returns whether it did, and the work. An item's SCRATCH holds what its evictions have added to its cost.
    """
    items = tables.items
    cliques = tables.cliques
    stack = tables.stack
    try_color(tables, item, i64(NONE))
    stack[0] = item
    num_waiting = 1
    work = 0
    while 0 < num_waiting <= steps_left and tables.counters[NUM_TRIED] <= tables.counters[EVICTIONS_LEFT]:
        pick = random_below(tables.rng, num_waiting)
        num_waiting -= 1
        steps_left -= 1
        item = i64(stack[pick])
        stack[pick] = stack[num_waiting]
        work += 1 + items[item, LENGTH] // _LINKS_PER_STEP
        color = _find_free_color(tables, item, num_colors)
        if color == NONE:
            work += _num_words(num_colors)
            color = _cheapest_to_evict(tables, item, num_colors, costs)
            if color == NONE:
                return False, work
            items[item, SCRATCH] += _EVICTION_COST
            for at in range(items[item, START], items[item, START] + items[item, LENGTH]):
                clique = tables.item_links[at, TARGET]
                if cliques[clique, CROWD_CURSOR]:  # The color was chosen so that no crowd has it.
                    continue
                for place in range(cliques[clique, START], cliques[clique, START] + cliques[clique, LENGTH]):
                    other = i64(tables.clique_links[place, TARGET])
                    if tables.colors[other] == color:
                        try_color(tables, other, i64(NONE))
                        stack[num_waiting] = other
                        num_waiting += 1
        try_color(tables, item, color)
    return num_waiting == 0, work


@inline
def _prefetch_neighbors(tables: Tables, items: np.ndarray, at: int) -> None:
    """Prefetch in two stages: the links of a far item of a batch, and the colors around a nearer one."""
    prefetch_row(tables.item_links, tables.items[value_ahead(items, at), START])
    nearer = items[min(at + PREFETCH_DISTANCE // 2, len(items) - 1)]
    head = tables.items[nearer]
    for place in range(head[START], head[START] + min(head[LENGTH], _PREFETCHED_LINKS)):
        prefetch(tables.colors, i64(tables.item_links[place, PARTNER]))


@compiled
def place_items(tables: Tables, uncolored: np.ndarray, costs: np.ndarray) -> None:
    """Color items that have no color: with a free one, or else by evictions, or else with a new one."""
    counters = tables.counters
    for at in range(len(uncolored)):
        _prefetch_neighbors(tables, uncolored, at)
        item = i64(uncolored[at])
        num_colors = counters[NUM_COLORS]
        touch(tables, item)
        might_fit = num_colors >= max(counters[LARGEST_CLIQUE], 1)
        color = _find_free_color(tables, item, num_colors) if might_fit else NONE
        if might_fit and color == NONE:
            is_placed, _ = _try_to_place(tables, item, num_colors, i64(STEPS_TO_PLACE), costs)
            end_trial(tables, is_placed)
            if is_placed:
                continue
        if color == NONE:
            color = num_colors
            counters[NUM_COLORS] += 1
        set_color(tables, item, color)


@inline
def _drop_empty_last_colors(tables: Tables) -> None:
    while tables.counters[NUM_COLORS] and tables.groups[tables.counters[NUM_COLORS] - 1, SIZE] == 0:
        tables.counters[NUM_COLORS] -= 1


@compiled
def fill_gaps(tables: Tables) -> None:
    """Give each emptied color an item of the last, so that colors count from 0 with no gaps."""
    counters = tables.counters
    _drop_empty_last_colors(tables)
    for at in range(counters[NUM_EMPTIED]):
        color = i64(tables.stack[at])
        if color < counters[NUM_COLORS]:
            item = i64(tables.groups[counters[NUM_COLORS] - 1, FIRST])
            touch(tables, item)
            set_color(tables, item, color)
            counters[EVICTIONS_LEFT] -= 1
            _drop_empty_last_colors(tables)
    counters[NUM_EMPTIED] = 0


@compiled
def drop_colors(tables: Tables, steps_per_item: int, on_credit: bool, costs: np.ndarray) -> None:
    """Empty the last color, wholly or not at all, for as long as that works.

    With `on_credit`, an attempt is made only if updates have paid for it, and its work is then charged.
    """
    counters = tables.counters
    groups = tables.groups
    min_colors = max(counters[LARGEST_CLIQUE], 1)
    for last_color in range(counters[NUM_COLORS] - 1, min_colors - 1, -1):
        if on_credit and min(counters[CREDIT], counters[EVICTIONS_LEFT]) < groups[last_color, SIZE]:
            return
        all_placed = True
        item = 0
        total_work = 0
        while all_placed and groups[last_color, SIZE]:
            item = i64(groups[last_color, FIRST])
            all_placed, work = _try_to_place(tables, item, last_color, steps_per_item, costs)
            total_work += work
        end_trial(tables, all_placed)
        # Each failure in a row costs double, or a color that can't go would take most of the time.
        counters[FAILURES] = 0 if all_placed else min(counters[FAILURES] + 1, _MAX_DOUBLINGS)
        if on_credit:
            counters[CREDIT] -= total_work << counters[FAILURES]
        if not all_placed:
            # This puts the item that failed first in its chain, so that the next attempt fails early.
            set_color(tables, item, last_color)
            return
        counters[NUM_COLORS] = last_color


@compiled
def even_out_touched(tables: Tables, target: float) -> int:
    """While the groups are uneven, move touched items to lighter ones. Return how many moved."""
    groups = tables.groups
    num_colors = tables.counters[NUM_COLORS]
    num_words = _num_words(num_colors)
    touched = tables.touched[: tables.counters[NUM_TOUCHED]]
    num_moves = 0
    word = 0
    min_size = 0
    max_size = 0
    sizes_are_stale = True
    for at in range(len(touched)):
        item = i64(touched[at])
        color = tables.colors[item]
        if color == NONE or tables.items[item, LENGTH] > _MAX_MOVABLE_LINKS:
            continue
        # An item that is new, or that has moved already, makes the caller's list no longer.
        is_unchanged = tables.items[item, BEFORE_UPDATE] - SAVED_OFFSET == color
        if is_unchanged and tables.counters[MOVES_LEFT] == 0:
            continue
        # With more colors than a word holds, each item compares its group with those of one random word.
        if sizes_are_stale or num_words > 1:
            word = random_below(tables.rng, num_words) if num_words > 1 else 0
            min_size = groups[color, SIZE]
            max_size = groups[color, SIZE]
            for other in range(64 * word, min(64 * word + 64, num_colors)):
                min_size = min(min_size, groups[other, SIZE])
                max_size = max(max_size, groups[other, SIZE])
            sizes_are_stale = False
        if max_size <= max(target * min_size, min_size + 1):
            continue
        _prefetch_neighbors(tables, touched, at)
        lighter = _lightest(groups, word, _free_colors(tables, item, word, num_colors))
        # A move between groups that are nearly level would only lengthen the caller's list. So their ratio
        # must be a quarter of the way from 1 to the target.
        if lighter != NONE and groups[color, SIZE] > groups[lighter, SIZE] * (3 + target) / 4 + 1:
            set_color(tables, item, lighter)
            tables.counters[MOVES_LEFT] -= is_unchanged
            num_moves += 1
            sizes_are_stale = True
    return num_moves
