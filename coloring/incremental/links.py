"""Join items to cliques and part them, and find an element by its vertices.

A batch of links is two arrays of one length, `items` and `cliques`. The links of a new element lie side by
side.
"""

import numpy as np

from ...arrays.rows import spans
from ...runtime.compiling import compiled, inline
from ...runtime.intrinsics import prefetch
from ...runtime.kinds import i64
from .crowds import toggle_color, toggle_crowd
from .groups import set_color, touch
from .lists import prefetch_row, value_ahead
from .tables import (
    CREDIT,
    CROWD_CURSOR,
    CROWD_SIZE,
    CROWDED_LINKS,
    HOLDER,
    LARGEST_CLIQUE,
    LENGTH,
    NONE,
    NUM_EMPTIED,
    PARTNER,
    PLACE,
    SCRATCH,
    SIZE,
    START,
    TARGET,
    Tables,
)

# Each link made or broken pays for this many steps toward dropping a color.
_CREDIT_PER_LINK = 16


@inline
def _resize_clique(tables: Tables, clique: int, change: int) -> None:
    """Change a clique's length by 1 or -1, and keep the counters that depend on it up to date."""
    cliques_of_size = tables.cliques_of_size
    counters = tables.counters
    old_size = tables.cliques[clique, LENGTH]
    new_size = old_size + change
    tables.cliques[clique, LENGTH] = new_size
    cliques_of_size[old_size] -= 1
    cliques_of_size[new_size] += 1
    largest = counters[LARGEST_CLIQUE]
    if new_size > largest or (old_size == largest and cliques_of_size[old_size] == 0):
        counters[LARGEST_CLIQUE] = new_size
    old_crowded = old_size if old_size > CROWD_SIZE else 0
    new_crowded = new_size if new_size > CROWD_SIZE else 0
    counters[CROWDED_LINKS] += new_crowded - old_crowded
    counters[CREDIT] += _CREDIT_PER_LINK


@inline
def _end_of_run(values: np.ndarray, start: int) -> int:
    """Return where the run of equal values that begins at `start` stops."""
    stop = start + 1
    while stop < len(values) and values[stop] == values[start]:
        stop += 1
    return stop


@compiled
def add_links(tables: Tables, items: np.ndarray, cliques: np.ndarray, are_elements: bool) -> None:
    """Add a batch of links to the lists of both their ends, which must have room.

    With `are_elements`, each run of `cliques` is a whole element, which will not grow.
    """
    start = 0
    while start < len(items):
        stop = _end_of_run(cliques, start)
        is_edge = are_elements and stop - start == 2
        for at in range(start, stop):
            later = value_ahead(items, at)
            prefetch_row(tables.item_links, tables.items[later, START] + tables.items[later, LENGTH])
            item = items[at]
            clique = i64(cliques[at])
            place_in_item = tables.items[item, LENGTH]
            place_in_clique = tables.cliques[clique, LENGTH]
            item_link = tables.items[item, START] + place_in_item
            clique_link = tables.cliques[clique, START] + place_in_clique
            # In an edge, `at` is `start` or `start + 1`, and this picks the other.
            partner = items[2 * start + 1 - at] if is_edge else NONE
            tables.item_links[item_link, TARGET] = clique
            tables.item_links[item_link, PLACE] = place_in_clique
            tables.item_links[item_link, PARTNER] = partner
            tables.clique_links[clique_link, TARGET] = item
            tables.clique_links[clique_link, PLACE] = place_in_item
            tables.items[item, LENGTH] += 1
            _resize_clique(tables, clique, i64(1))
        start = stop


@compiled
def uncolor_clashes(tables: Tables, items: np.ndarray, cliques: np.ndarray, losers: np.ndarray) -> int:
    """In each new element, leave each color with the vertex that is in the most elements.

    The other vertices lose their colors, and are listed in `losers`. Returns how many they are.
    """
    groups = tables.groups
    num_losers = 0
    start = 0
    while start < len(items):
        stop = _end_of_run(cliques, start)
        for at in range(start, stop):
            prefetch(tables.colors, value_ahead(items, at))
            item = i64(items[at])
            touch(tables, item)
            color = tables.colors[item]
            if color == NONE:
                continue
            winner = item
            rival = groups[color, HOLDER] - 1
            if rival != NONE:
                is_busier = tables.items[item, LENGTH] > tables.items[rival, LENGTH]
                winner = item if is_busier else rival
                loser = rival if is_busier else item
                set_color(tables, loser, i64(NONE))
                losers[num_losers] = loser
                num_losers += 1
            groups[color, HOLDER] = winner + 1
        for at in range(start, stop):
            if tables.colors[items[at]] != NONE:
                groups[tables.colors[items[at]], HOLDER] = 0
        start = stop
    return num_losers


@inline
def _touch_members(tables: Tables, clique: int) -> None:
    """Touch all the items of a clique, unless it is as large as a crowd."""
    start = tables.cliques[clique, START]
    length = tables.cliques[clique, LENGTH]
    if length <= CROWD_SIZE:
        for at in range(start, start + length):
            touch(tables, i64(tables.clique_links[at, TARGET]))


@compiled
def touch_cliques(tables: Tables, cliques: np.ndarray) -> None:
    for clique in cliques:
        _touch_members(tables, i64(clique))


@inline
def _close_gap(
    links: np.ndarray, start: int, gap: int, last: int, other_heads: np.ndarray, other_links: np.ndarray
) -> None:
    """Move the link at place `last` of the list at `start` to place `gap`, and tell its other end."""
    if gap != last:
        for column in range(links.shape[1]):
            links[start + gap, column] = links[start + last, column]
        target = links[start + gap, TARGET]
        place_in_target = links[start + gap, PLACE]
        other_links[other_heads[target, START] + place_in_target, PLACE] = gap


@inline
def _remove_link(tables: Tables, item: int, place_in_item: int, clique: int, place_in_clique: int) -> None:
    """Take one link out of the lists of both its ends."""
    items = tables.items
    cliques = tables.cliques
    item_links = tables.item_links
    clique_links = tables.clique_links
    last_in_item = items[item, LENGTH] - 1
    last_in_clique = cliques[clique, LENGTH] - 1
    _close_gap(item_links, items[item, START], place_in_item, last_in_item, cliques, clique_links)
    _close_gap(clique_links, cliques[clique, START], place_in_clique, last_in_clique, items, item_links)
    items[item, LENGTH] -= 1
    _resize_clique(tables, clique, i64(-1))
    if cliques[clique, CROWD_CURSOR]:
        toggle_color(tables, clique, i64(tables.colors[item]))
        if cliques[clique, LENGTH] <= CROWD_SIZE:
            toggle_crowd(tables, clique)


@compiled
def unlink_cliques(tables: Tables, cliques: np.ndarray) -> None:
    """Take all items out of these cliques, and touch them."""
    for clique in cliques:
        for place in range(tables.cliques[clique, LENGTH] - 1, -1, -1):
            at = tables.cliques[clique, START] + place
            item = i64(tables.clique_links[at, TARGET])
            touch(tables, item)
            _remove_link(tables, item, i64(tables.clique_links[at, PLACE]), i64(clique), place)


@compiled
def unlink_items(tables: Tables, items: np.ndarray) -> None:
    """Take items out of their cliques and their groups. The colors that this empties go on `stack`."""
    for number in items:
        item = i64(number)
        color = tables.colors[item]
        set_color(tables, item, i64(NONE))
        if tables.groups[color, SIZE] == 0:
            tables.stack[tables.counters[NUM_EMPTIED]] = color
            tables.counters[NUM_EMPTIED] += 1
        tables.counters[CREDIT] += _CREDIT_PER_LINK
        for place in range(tables.items[item, LENGTH] - 1, -1, -1):
            at = tables.items[item, START] + place
            clique = i64(tables.item_links[at, TARGET])
            _remove_link(tables, item, place, clique, i64(tables.item_links[at, PLACE]))
            _touch_members(tables, clique)


def cliques_of(tables: Tables, items: np.ndarray) -> np.ndarray:
    """Return each clique that holds any of `items`, once."""
    links = spans(tables.items[items, START], tables.items[items, LENGTH])
    return np.unique(tables.item_links[links, TARGET])


@inline
def _find_marked_element(tables: Tables, item: int, size: int) -> int:
    """Return an element of `item` that is exactly the `size` vertices marked in SCRATCH, or NONE.

    Elements that are marked in their own SCRATCH are claimed by another row, and are passed over.
    """
    items = tables.items
    cliques = tables.cliques
    wants_edge = size == 2
    for at in range(items[item, START] + items[item, LENGTH] - 1, items[item, START] - 1, -1):
        clique = i64(tables.item_links[at, TARGET])
        partner = tables.item_links[at, PARTNER]
        # The link alone rules out most elements, which saves loading their rows.
        is_edge = partner != NONE
        if is_edge != wants_edge or (wants_edge and not items[partner, SCRATCH]):
            continue
        if cliques[clique, LENGTH] == size and not cliques[clique, SCRATCH]:
            start = cliques[clique, START]
            num_matched = 0
            while num_matched < size and items[tables.clique_links[start + num_matched, TARGET], SCRATCH]:
                num_matched += 1
            if num_matched == size:
                return clique
    return i64(NONE)


@compiled
def find_elements(
    tables: Tables, row_of_entry: np.ndarray, vertices: np.ndarray, elements: np.ndarray
) -> tuple[int, int]:
    """Find a different element for each row of vertices, and list them in `elements`.

    Returns how many were found, and the first row that has none, or NONE if all have one.
    """
    items = tables.items
    num_found = 0
    missing_row = NONE
    start = 0
    while start < len(vertices) and missing_row == NONE:
        stop = _end_of_run(row_of_entry, start)
        # Mark the row's vertices, and search from the one that is in the fewest elements.
        least_busy = vertices[start]
        for at in range(start, stop):
            prefetch_row(tables.item_links, items[value_ahead(vertices, at), START])
            vertex = vertices[at]
            items[vertex, SCRATCH] = 1
            least_busy = vertex if items[vertex, LENGTH] < items[least_busy, LENGTH] else least_busy
        element = _find_marked_element(tables, least_busy, stop - start)
        if element == NONE:
            missing_row = row_of_entry[start]
        else:
            tables.cliques[element, SCRATCH] = 1
            elements[num_found] = element
            num_found += 1
        for at in range(start, stop):
            items[vertices[at], SCRATCH] = 0
        start = stop
    for at in range(num_found):
        tables.cliques[elements[at], SCRATCH] = 0
    return num_found, missing_row
