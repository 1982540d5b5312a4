"""Move items between colors, and remember what to report or undo."""

import numpy as np

from ...runtime.compiling import compiled, inline
from ...runtime.kinds import i64
from .crowds import toggle_color
from .tables import (
    BEFORE_TRIAL,
    BEFORE_UPDATE,
    CROWD_CURSOR,
    CROWDED_LINKS,
    EVICTIONS_LEFT,
    FIRST,
    LENGTH,
    NEXT,
    NONE,
    NUM_COLORS,
    NUM_TOUCHED,
    NUM_TRIED,
    PREVIOUS,
    SAVED_OFFSET,
    SCRATCH,
    SIZE,
    START,
    TARGET,
    Tables,
)


@inline
def set_color(tables: Tables, item: int, color: int) -> None:
    """Give an item a color or NONE, put it first in that color's chain, and tell its crowds."""
    items = tables.items
    groups = tables.groups
    old_color = i64(tables.colors[item])
    tables.colors[item] = color
    if old_color != NONE:
        previous = items[item, PREVIOUS]
        following = items[item, NEXT]
        groups[old_color, SIZE] -= 1
        if previous == NONE:
            groups[old_color, FIRST] = following
        else:
            items[previous, NEXT] = following
        if following != NONE:
            items[following, PREVIOUS] = previous
    if color != NONE:
        following = groups[color, FIRST] if groups[color, SIZE] else NONE
        items[item, PREVIOUS] = NONE
        items[item, NEXT] = following
        groups[color, FIRST] = item
        groups[color, SIZE] += 1
        if following != NONE:
            items[following, PREVIOUS] = item
    if tables.counters[CROWDED_LINKS]:
        for at in range(items[item, START], items[item, START] + items[item, LENGTH]):
            clique = i64(tables.item_links[at, TARGET])
            if tables.cliques[clique, CROWD_CURSOR]:
                toggle_color(tables, clique, old_color)
                toggle_color(tables, clique, color)


@inline
def _list_as_touched(tables: Tables, item: int, color_before: int) -> None:
    """List an item among those that this update touches, with its color so far, unless it is listed."""
    if not tables.items[item, BEFORE_UPDATE]:
        tables.items[item, BEFORE_UPDATE] = color_before + SAVED_OFFSET
        tables.touched[tables.counters[NUM_TOUCHED]] = item
        tables.counters[NUM_TOUCHED] += 1


@inline
def touch(tables: Tables, item: int) -> None:
    """Count an item as near this update's change: it may move for balance, and is reported if it changes."""
    _list_as_touched(tables, item, i64(tables.colors[item]))


@inline
def try_color(tables: Tables, item: int, color: int) -> None:
    """Give an item a color or NONE as part of a trial, which `end_trial` keeps or undoes."""
    if not tables.items[item, BEFORE_TRIAL]:
        tables.items[item, BEFORE_TRIAL] = tables.colors[item] + SAVED_OFFSET
        tables.tried[tables.counters[NUM_TRIED]] = item
        tables.counters[NUM_TRIED] += 1
    set_color(tables, item, color)


@compiled
def end_trial(tables: Tables, keep: bool) -> None:
    """Keep all the moves of the trial, or undo them all."""
    # Going backward, undoing leaves the chains much as they were.
    for at in range(tables.counters[NUM_TRIED] - 1, -1, -1):
        item = i64(tables.tried[at])
        color_before = tables.items[item, BEFORE_TRIAL] - SAVED_OFFSET
        tables.items[item, BEFORE_TRIAL] = 0
        tables.items[item, SCRATCH] = 0
        if keep:
            tables.counters[EVICTIONS_LEFT] -= color_before != NONE and color_before != tables.colors[item]
            _list_as_touched(tables, item, color_before)
        else:
            set_color(tables, item, color_before)
    tables.counters[NUM_TRIED] = 0


@compiled
def adopt_colors(tables: Tables, colors: np.ndarray) -> None:
    """Give all items their first colors, which must be valid and have no gaps."""
    for item in range(len(colors)):
        set_color(tables, item, i64(colors[item]))
        tables.counters[NUM_COLORS] = max(tables.counters[NUM_COLORS], colors[item] + 1)


@compiled
def touch_all(tables: Tables, num_items: int) -> None:
    for item in range(num_items):
        touch(tables, item)


@compiled
def end_update(tables: Tables) -> int:
    """Leave at the start of `touched` the items that went from one color to another, and return how many."""
    num_changed = 0
    for at in range(tables.counters[NUM_TOUCHED]):
        item = tables.touched[at]
        before = tables.items[item, BEFORE_UPDATE] - SAVED_OFFSET
        after = tables.colors[item]
        tables.items[item, BEFORE_UPDATE] = 0
        # To spare a branch, every item is written, and only a changed one advances the end.
        tables.touched[num_changed] = item
        num_changed += (before != after) & (before != NONE) & (after != NONE)
    tables.counters[NUM_TOUCHED] = 0
    return num_changed
