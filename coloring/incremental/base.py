"""What incremental colorings of vertices and of constraints have in common: items in cliques."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...arrays.arguments import MAX_ITEMS, unsettable
from ...arrays.rows import frozen, node_indices
from ..checking import valid_colors
from ..loads import load_ratio
from ..options import Options
from ..problem import Problem
from ..record import Provenance, build_arrays, trivial_bound
from ..result import Coloring, new_coloring, unwrap_colors
from .crowds import update_crowds
from .groups import adopt_colors, end_update, touch_all
from .links import add_links, unlink_items
from .lists import make_room
from .locking import Lockable, uninterrupted
from .search import STEPS_TO_DROP, STEPS_TO_PLACE, drop_colors, even_out_touched, fill_gaps, place_items
from .tables import (
    CREDIT,
    EVICTIONS_LEFT,
    LARGEST_CLIQUE,
    MOVES_LEFT,
    NONE,
    NUM_COLORS,
    SIZE,
    NumberPool,
    empty_tables,
    reserve_items,
)

_SPARE_LINKS = 2  # For each vertex or particle, so that its list needn't move at the first change.
_TIDYING_PASSES = 16
# For each row or item that an update is given, it may recolor so many older items to save a color, and one
# to even out the groups. The smallest update may recolor a few more, or it could seldom save a color.
_EVICTIONS_PER_ROW = 3
_SPARE_EVICTIONS = 12


@dataclass(frozen=True, eq=False)
class Recoloring:
    """What an update of an incremental coloring did.

    Attributes:
        added: int32 numbers of the new constraints, in the order that they were given.
        changed: int32 items, ascending, that were there before and now have another color.
    """

    added: np.ndarray
    changed: np.ndarray


class IncrementalBase(Lockable):
    """A coloring of items in cliques, with the steps that its subclasses make their updates of."""

    def __init__(self, balance: float | None, seed: int) -> None:
        super().__init__()
        Options(seed=seed)  # This only checks the seed.
        self.balance = balance
        self._tables = empty_tables(int(seed))
        self._item_numbers = NumberPool()
        self._labels: np.ndarray | None = None
        self._costs = np.zeros(64, np.int64)  # Room for the search.
        # Where the used part of each array of links ends.
        self._item_links_end = 0
        self._clique_links_end = 0

    seed = static = num_nodes = unsettable("make a new one")

    @property
    def balance(self) -> float | None:
        """The ratio that updates move the groups toward, or None. It may be changed."""
        return self._target

    @balance.setter
    def balance(self, balance: float | None) -> None:
        Options(target=balance)  # This only checks the target.
        self._target = None if balance is None else float(balance)

    def _adopt(self, problem: Problem, colors: Any) -> None:
        """Check the first colors and take them, once the items are linked."""
        checked, clusters = valid_colors(problem, unwrap_colors(colors))
        if clusters is not None:
            raise ValueError("an incremental coloring can't start from a coloring of clusters")
        adopt_colors(self._tables, checked)
        self._tables.counters[CREDIT] = 0  # Only changes pay for dropping colors, and not the first links.

    def _new_items(self, count: int) -> np.ndarray:
        """Add items that have no links and no color yet, and return their numbers."""
        items = self._item_numbers.take(count)
        self._tables = reserve_items(self._tables, self._item_numbers.end)
        self._tables.colors[items] = NONE
        return items

    def _link(self, items: np.ndarray, cliques: np.ndarray, *, are_elements: bool) -> None:
        """Link each of `items` to the clique at the same place of `cliques`."""
        tables = self._tables
        # The lists of vertices and particles grow, while those of elements and constraints never do.
        spare_for_items = _SPARE_LINKS if are_elements else 0
        spare_for_cliques = 0 if are_elements else _SPARE_LINKS
        item_links, self._item_links_end = make_room(
            tables.items, tables.item_links, self._item_links_end, items, spare_for_items
        )
        clique_links, self._clique_links_end = make_room(
            tables.cliques, tables.clique_links, self._clique_links_end, cliques, spare_for_cliques
        )
        tables = tables._replace(item_links=item_links, clique_links=clique_links)
        add_links(tables, items, cliques, are_elements)
        self._tables = update_crowds(tables, cliques)

    def _allow_changes_for(self, num_rows: int) -> None:
        """Set how many older items the update that is starting may recolor, given its size."""
        self._tables.counters[EVICTIONS_LEFT] = _EVICTIONS_PER_ROW * num_rows + _SPARE_EVICTIONS
        self._tables.counters[MOVES_LEFT] = num_rows

    def _place(self, uncolored: np.ndarray) -> None:
        """Find colors for items that have none."""
        place_items(self._tables, uncolored, self._costs)

    def _checked_items(self, source: Any, name: str) -> np.ndarray:
        """Check a user's indices or mask of items to remove. Each must be present, and listed once."""
        items = node_indices(source, name, self._item_numbers.end)
        self._refuse_removed(items, name)
        ascending = np.sort(items)
        repeated = ascending[1:][ascending[1:] == ascending[:-1]]
        if len(repeated):
            raise ValueError(f"{name}: {repeated[0]} is listed twice")
        return items

    def _refuse_removed(self, items: np.ndarray, name: str) -> None:
        """Raise ValueError if any of `items`, which may hold padding, has been removed."""
        if self._item_numbers.num_free:
            removed = items[(items >= 0) & (self._tables.colors[items] == NONE)]
            if len(removed):
                raise ValueError(f"{name}: {removed[0]} has been removed")

    def _remove_items(self, items: np.ndarray) -> Recoloring:
        """Remove checked items, and finish the update."""
        self._allow_changes_for(len(items))
        unlink_items(self._tables, items)
        fill_gaps(self._tables)
        self._item_numbers.give_back(items)
        return self._finish_removal()

    def _finish_removal(self) -> Recoloring:
        """Try to drop colors, which a removal may have made possible, and finish the update."""
        drop_colors(self._tables, STEPS_TO_DROP, on_credit=True, costs=self._costs)
        return self._finish_update()

    def _finish_update(self, added: np.ndarray | None = None, balancing_passes: int = 1) -> Recoloring:
        """Even out the groups with the items that the update touched, and report what it did."""
        if self._target not in (None, math.inf):
            for _ in range(balancing_passes):
                if not even_out_touched(self._tables, self._target):
                    break
        num_changed = end_update(self._tables)
        changed = np.sort(self._tables.touched[:num_changed])
        return Recoloring(np.empty(0, np.int32) if added is None else added, changed)

    @uninterrupted
    def tidy(self) -> Recoloring:
        """Drop colors and even out the groups everywhere, in time proportional to the whole mesh."""
        self._allow_changes_for(MAX_ITEMS * _TIDYING_PASSES)
        drop_colors(self._tables, STEPS_TO_PLACE, on_credit=False, costs=self._costs)
        touch_all(self._tables, self._item_numbers.end)
        return self._finish_update(balancing_passes=_TIDYING_PASSES)

    @property
    def colors(self) -> np.ndarray:
        """The int32 color of each item, or -1 if it was removed. A read-only view, until the next update."""
        with self._lock:
            return frozen(self._tables.colors[: self._item_numbers.end])

    @property
    def num_colors(self) -> int:
        return int(self._tables.counters[NUM_COLORS])

    @property
    def sizes(self) -> np.ndarray:
        """The number of items of each color. No color is empty."""
        with self._lock:
            return self._tables.groups[: self.num_colors, SIZE].copy()

    @property
    def ratio(self) -> float:
        """The size of the largest group over that of the smallest."""
        return load_ratio(self.sizes)

    @uninterrupted
    def coloring(self, *, compact: bool | None = None) -> Coloring:
        """Return the present groups, in time proportional to the items. Later updates leave them alone.

        A Coloring has no gaps, so while there are removed items `compact` must be given. With False
        they stay in it with a weight of 0, and a sweep must skip them. With True they are left out,
        and item i is the one numbered `labels[i]`.
        """
        num_removed = self._item_numbers.num_free
        if compact is None and num_removed:
            raise ValueError(
                "items have been removed: pass compact=False and skip them in the sweep, "
                "or compact=True and find the others by its labels"
            )
        colors = self.colors.copy()
        is_present = colors != NONE
        labels = self._labels
        if compact:
            arrays = build_arrays(colors[is_present])
            labels = frozen(np.flatnonzero(is_present).astype(np.int32))
        else:
            # The removed items are dealt out over the colors, which keeps the sizes even.
            colors[~is_present] = np.arange(num_removed) % max(self.num_colors, 1)
            arrays = build_arrays(colors, weights=is_present if num_removed else None)
        bound = max(trivial_bound(arrays), int(self._tables.counters[LARGEST_CLIQUE]))
        return new_coloring(arrays, Provenance(lower_bound=bound, target=self._target), labels)

    def __repr__(self) -> str:
        count = self._item_numbers.end - self._item_numbers.num_free
        return f"<{type(self).__name__}: {count} items, {self.num_colors} colors, ratio {self.ratio:.3f}>"
