"""The stages of a coloring over ranks: a serial first pass, rounds on the border, fewer colors, balance."""

from typing import NamedTuple

import numpy as np

from ..options import Options
from ..random import random_state
from ..serial.bounds import lower_bound
from ..serial.conflicts import Conflicts
from ..serial.efforts import EFFORTS, Effort, color_counts_to_try, fewest_that_balance
from ..serial.first_fit import first_fit, fit_as_numbered
from ..serial.orderings import order_items
from .alignment import align_colors
from .balancing import even_out_across
from .halo import Halo
from .rounds import evict_across, resolve_conflicts

_SEED_STEP_PER_RANK = 0x9E3779B97F4A7C15  # 2**64 over the golden ratio, which spreads the seeds evenly.


class RankColors(NamedTuple):
    """The colors of this rank's nodes and then its ghosts, and the size of each color over all ranks."""

    colors: np.ndarray
    sizes: np.ndarray

    @property
    def num_colors(self) -> int:
        return len(self.sizes)


def _drop_unused_colors(halo: Halo, colors: np.ndarray) -> RankColors:
    """Renumber the colors so that each is in use on some rank."""
    num_colors = halo.team.max_plus_one(colors)
    sizes = halo.team.sum(np.bincount(colors[: halo.part.num_owned], minlength=num_colors))
    is_used = sizes > 0
    if is_used.all():
        return RankColors(colors, sizes)
    new_numbers = np.cumsum(is_used, dtype=np.int32) - 1
    return RankColors(new_numbers.take(colors), sizes[is_used])


def _join_colorings(halo: Halo, conflicts: Conflicts, colors: np.ndarray, seed: int) -> RankColors:
    """Make one valid coloring from each rank's coloring of its own graph."""
    colors = align_colors(halo, colors)
    resolve_conflicts(halo, conflicts, colors, seed)
    return _drop_unused_colors(halo, colors)


def _reduce_colors(
    halo: Halo, conflicts: Conflicts, best: RankColors, bound: int, effort: Effort, rng: np.ndarray, seed: int
) -> RankColors:
    """Take colors away one at a time, until the lower `bound` is reached or a search fails on any rank."""
    team = halo.team
    budget = effort.reducing.on(conflicts)
    while best.num_colors > bound:
        must_stop = budget <= 0 or conflicts.crowded.size > 0
        if team.largest(must_stop):
            break
        fewer, work = evict_across(halo, conflicts, best.colors, best.sizes, effort, rng, budget, seed)
        if fewer is None:
            break
        best = _drop_unused_colors(halo, fewer)
        budget -= work

    # A structured mesh's own numbering may give a pattern that no search finds.
    if effort.reducing.passes and best.num_colors > bound:
        as_numbered = fit_as_numbered(conflicts)
        if team.max_plus_one(as_numbered) < best.num_colors:
            joined = _join_colorings(halo, conflicts, as_numbered, seed)
            if joined.num_colors < best.num_colors:
                return joined
    return best


def solve_across(
    halo: Halo, conflicts: Conflicts, options: Options, weights: np.ndarray | None
) -> tuple[RankColors, int]:
    """Color the graph of which this rank has `conflicts`. Return the coloring and its lower bound."""
    team = halo.team
    effort = EFFORTS[options.effort]
    seed = int(options.seed)
    rng = random_state((seed + team.rank * _SEED_STEP_PER_RANK) % 2**64)

    own_colors = first_fit(conflicts, order_items(conflicts, options.algorithm))
    # A rank's graph is part of the whole, so its bound holds for the whole.
    bound = team.largest(lower_bound(conflicts, own_colors, effort.bounding.on(conflicts)))
    best = _join_colorings(halo, conflicts, own_colors, seed)
    del own_colors
    max_colors = best.num_colors
    best = _reduce_colors(halo, conflicts, best, bound, effort, rng, seed)

    target = options.target
    if target is None or best.num_colors <= 1:
        return best, bound
    # A ghost's weight counts on its owner.
    padded_weights = None if weights is None else np.pad(weights, (0, len(halo.part.ghosts)))

    def balance(colors: np.ndarray, num_colors: int, budget: int) -> np.ndarray:
        return even_out_across(halo, conflicts, colors, num_colors, padded_weights, target, rng, budget, seed)

    color_counts = color_counts_to_try(best.num_colors, max_colors, int(halo.part.ranges[-1]))
    budget = effort.balancing.on(conflicts)
    balanced = fewest_that_balance(best.colors, color_counts, balance, budget, target, weights is None)
    return _drop_unused_colors(halo, balanced), bound
