"""How much work each effort may do, and the search for the fewest colors that balance."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..groups import compact_numbers
from ..loads import is_even
from .balancing import even_out
from .conflicts import Conflicts
from .first_fit import fit_as_numbered
from .reduction import eviction_search
from .tabu import MAX_TABLE_SIZE, tabu_search

# Groups that average less than a warp take no longer for being uneven, so evening them out is
# never worth another color.
WARP_SIZE = 32

# A tabu search that succeeds does so early, so the budget goes to this many short ones, and not one long one.
_TABU_RESTARTS = 8


@dataclass(frozen=True)
class Budget:
    """An amount of work: so many passes over the graph, and an allowance that lets small graphs do more."""

    passes: float = 0
    allowance: int = 0

    def on(self, conflicts: Conflicts) -> int:
        """Return the budget for a graph, in visits to a neighbor."""
        return int(self.passes * conflicts.size) + self.allowance


@dataclass(frozen=True)
class Effort:
    """The work that each stage of the serial colorer may do.

    Attributes:
        bounding: For the lower bound.
        balancing: For swapping Kempe chains.
        reducing: For all the searches for fewer colors by eviction, together.
        head_start: How far one such search may run ahead of an even pace through its budget.
        tabu: For all the tabu searches together, in visits to a neighbor.
        patience: Among MPI ranks, the rounds that a search may go without a gain.
    """

    bounding: Budget
    balancing: Budget
    reducing: Budget = Budget()
    head_start: Budget = Budget()
    tabu: int = 0
    patience: int = 0


EFFORTS = {
    "fast": Effort(
        bounding=Budget(passes=0.02, allowance=10_000),
        balancing=Budget(passes=4, allowance=100_000),
    ),
    "default": Effort(
        bounding=Budget(passes=0.5, allowance=300_000),
        balancing=Budget(passes=20, allowance=1_000_000),
        reducing=Budget(passes=12, allowance=2_000_000),
        head_start=Budget(passes=0.5, allowance=1_000_000),
        patience=150,
    ),
    "best": Effort(
        bounding=Budget(passes=50, allowance=30_000_000),
        balancing=Budget(passes=100, allowance=20_000_000),
        reducing=Budget(passes=600, allowance=400_000_000),
        head_start=Budget(passes=40, allowance=100_000_000),
        tabu=600_000_000,
        patience=1000,
    ),
}


def reduce_colors(
    conflicts: Conflicts, colors: np.ndarray, bound: int, effort: Effort, rng: np.ndarray
) -> np.ndarray:
    """Take colors away one at a time, until the lower `bound` is reached or a search fails.

    Returns the coloring with the fewest colors, which may be `colors` itself.
    """
    budget = effort.reducing.on(conflicts)
    head_start = effort.head_start.on(conflicts)
    tabu_budget = effort.tabu
    while budget > 0 and not conflicts.crowded.size:
        num_colors = int(colors.max(initial=-1)) + 1
        if num_colors <= bound:
            break
        fewer, work = eviction_search(conflicts, colors, rng, head_start, budget)
        budget -= work
        while fewer is None and tabu_budget > 0 and num_colors * len(colors) <= MAX_TABLE_SIZE:
            fewer, work = tabu_search(conflicts, colors, rng, effort.tabu // _TABU_RESTARTS)
            tabu_budget -= work
        if fewer is None:
            break
        colors = compact_numbers(fewer)
    if effort.reducing.passes and colors.max(initial=-1) + 1 > bound:
        return min(colors, fit_as_numbered(conflicts), key=np.max)
    return colors


def color_counts_to_try(min_colors: int, max_colors: int, num_items: int) -> range:
    """Return the numbers of colors that are worth trying for the sake of balance. The first always is."""
    worthwhile = min(max_colors, num_items // WARP_SIZE)
    return range(min_colors, max(min_colors, worthwhile) + 1)


def fewest_that_balance(
    colors: np.ndarray,
    color_counts: range,
    balance: Callable[[np.ndarray, int, int], np.ndarray],
    budget: int,
    target: float,
    by_count: bool,
) -> np.ndarray:
    """Return a balanced copy of `colors`, in the first of `color_counts` that meets the target.

    If none does, the copy has the very first count. `balance(colors, num_colors, budget)` must recolor in
    place, and return the loads.
    """
    with_fewest = colors.copy()
    if is_even(balance(with_fewest, color_counts[0], budget), target, by_count):
        return with_fewest
    # The coloring is too rigid. Each color given back lets more items move.
    with_more = with_fewest.copy()
    for num_colors in color_counts[1:]:
        budget //= 2
        if is_even(balance(with_more, num_colors, budget), target, by_count=False):
            return with_more
    return with_fewest


def balance_colors(
    conflicts: Conflicts,
    colors: np.ndarray,
    max_colors: int,
    effort: Effort,
    target: float | None,
    weights: np.ndarray | None,
    rng: np.ndarray,
) -> np.ndarray:
    """Return `colors` itself if it is even, or a copy with the fewest colors that balance, up to a limit."""
    by_count = weights is None
    if target is None or is_even(np.bincount(colors, weights), target, by_count):
        return colors

    def balance(trial: np.ndarray, num_colors: int, budget: int) -> np.ndarray:
        loads = np.bincount(trial, weights, num_colors)
        return even_out(conflicts, trial, loads, weights, target, rng, budget)

    color_counts = color_counts_to_try(int(colors.max()) + 1, max_colors, len(colors))
    budget = effort.balancing.on(conflicts)
    return compact_numbers(fewest_that_balance(colors, color_counts, balance, budget, target, by_count))
