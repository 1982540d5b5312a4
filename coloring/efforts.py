"""How much work each effort may do, and the search for the fewest colors that balance."""

from dataclasses import dataclass

import numpy as np

from .balancing import even_out, is_even
from .bounds import lower_bound
from .chance import random_state
from .conflicts import Conflicts
from .groups import compact_numbers
from .reduction import evict
from .tabu import MOST_CELLS, tabu_search

# Groups that average less than a warp take no longer for being uneven, so evening them out is
# never worth another color.
WARP = 32


@dataclass(frozen=True)
class Budget:
    """Work in visits to a neighbor: so many passes over the graph, and an allowance for small ones."""

    passes: float = 0
    allowance: int = 0

    def on(self, conflicts: Conflicts) -> int:
        return int(self.passes * conflicts.size) + self.allowance


@dataclass(frozen=True)
class Effort:
    bounding: Budget
    balancing: Budget
    reducing: Budget = Budget()
    stalling: Budget = Budget()
    tabu: int = 0


EFFORTS = {
    "fast": Effort(Budget(0.02, 10_000), Budget(4, 100_000)),
    "default": Effort(
        Budget(0.5, 300_000), Budget(20, 1_000_000), Budget(12, 2_000_000), Budget(0.5, 1_000_000)
    ),
    "best": Effort(
        Budget(50, 30_000_000),
        Budget(100, 20_000_000),
        Budget(600, 400_000_000),
        Budget(40, 100_000_000),
        600_000_000,
    ),
}


def _reduced(
    conflicts: Conflicts, colors: np.ndarray, bound: int, effort: Effort, state: np.ndarray
) -> np.ndarray:
    budget, advance, tabu_budget = effort.reducing.on(conflicts), effort.stalling.on(conflicts), effort.tabu
    while budget > 0 and (count := int(colors.max(initial=-1)) + 1) > bound and not conflicts.crowded.size:
        fewer, work = evict(conflicts, colors, state, advance, budget)
        budget -= work
        # A tabu search that succeeds does so early, so several short ones beat one long one.
        while fewer is None and tabu_budget > 0 and count * len(colors) <= MOST_CELLS:
            fewer, work = tabu_search(conflicts, colors, state, effort.tabu // 8)
            tabu_budget -= work
        if fewer is None:
            break
        colors = compact_numbers(fewer)
    return colors


@dataclass(frozen=True)
class Outcome:
    colors: np.ndarray
    unbalanced: np.ndarray
    lower_bound: int


def improved(
    conflicts: Conflicts,
    colors: np.ndarray,
    effort: Effort,
    target: float | None,
    weights: np.ndarray | None,
    seed: int,
    reduce: bool = True,
) -> Outcome:
    """From a valid coloring, one with the fewest colors found that balance, and never more than it has."""
    state, most = random_state(seed), int(colors.max(initial=-1)) + 1
    bound = lower_bound(conflicts, colors, effort.bounding.on(conflicts))
    tight = _reduced(conflicts, colors, bound, effort, state) if reduce else colors
    if target is None:
        return Outcome(tight, tight, bound)

    budget, fewest = effort.balancing.on(conflicts), int(tight.max(initial=-1)) + 1
    if is_even(np.bincount(tight, weights), target, weights is None):
        return Outcome(tight, tight, bound)
    first = tight.copy()
    if not even_out(conflicts, first, fewest, weights, target, state, budget):
        # Too rigid: each color given back lets more items move.
        looser = first.copy()
        for count in range(fewest + 1, min(most, len(colors) // WARP) + 1):
            budget //= 2
            even_out(conflicts, looser, count, weights, target, state, budget)
            if is_even(np.bincount(looser, weights, count), target, by_count=False):
                return Outcome(looser, tight, bound)
    return Outcome(compact_numbers(first), tight, bound)
