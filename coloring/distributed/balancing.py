"""Even out the groups across ranks, with the serial balancer and no conflicts to mend.

In each round the ranks are put in a random order, and a node may move only if its rank comes before
the ranks of all its neighbors. So two neighbors on two ranks never move at once.
"""

import numpy as np

from ..loads import is_even, load_ratio
from ..serial.balancing import even_out
from ..serial.conflicts import Conflicts
from .halo import Halo

_MAX_ROUNDS = 64

# A round is idle unless it brings the deviation of the loads below this fraction of the best coloring's.
_PROGRESS = 0.9
_IDLE_ROUNDS_BEFORE_ONE_RANK = 2
_MAX_IDLE_ROUNDS = 10

# The first round may spend a half of the budget, and each later one an eighth.
_FIRST_BUDGET_DIVISOR = 2
_LATER_BUDGET_DIVISOR = 8


def _frozen_nodes(halo: Halo, conflicts: Conflicts, precedence: np.ndarray) -> np.ndarray:
    """Mark what may not move in this round: crowded nodes, ghosts, and the neighbors of earlier ranks."""
    is_frozen = conflicts.crowded.copy() if conflicts.crowded.size else np.zeros(len(conflicts.degrees), bool)
    is_frozen[halo.part.num_owned :] = True
    for rank, span in halo.readers.items():
        if precedence[rank] < precedence[halo.team.rank]:
            is_frozen[halo.exports[span]] = True
    return is_frozen


def even_out_across(
    halo: Halo,
    conflicts: Conflicts,
    colors: np.ndarray,
    num_colors: int,
    weights: np.ndarray | None,
    target: float,
    rng: np.ndarray,
    budget: int,
    seed: int,
) -> np.ndarray:
    """Recolor in place toward `target`, and return the loads over all ranks. Ghosts' `weights` are zero."""
    team = halo.team
    owned_colors = colors[: halo.part.num_owned]  # A view, which follows the recoloring.
    owned_weights = None if weights is None else weights[: halo.part.num_owned]

    def count_own_loads() -> np.ndarray:
        return np.bincount(owned_colors, owned_weights, num_colors).astype(float)

    own_loads = count_own_loads()
    rank_totals = np.array(team.all_gather(own_loads.sum()))
    loads = team.sum(own_loads)
    loaded_ranks = np.flatnonzero(rank_totals)
    if len(loaded_ranks) == 0:
        return loads
    own_fraction = rank_totals[team.rank] / rank_totals.sum()

    best_colors = colors.copy()
    best_loads = loads
    idle_rounds = 0
    for round_number in range(_MAX_ROUNDS):
        precedence = np.random.default_rng([seed, team.rounds]).permutation(team.size)
        if round_number == 0:
            # A color of a sweep takes as long as its busiest rank, so each starts with its own loads.
            loads_to_even = own_loads
            round_target = target
            round_budget = budget // _FIRST_BUDGET_DIVISOR
        else:
            # Each rank mends its share of what is left, aiming past the target to make up for any that
            # can't. A share can be too small to move an item by, so if that stalls, one rank mends all.
            fraction = own_fraction
            if idle_rounds >= _IDLE_ROUNDS_BEFORE_ONE_RANK:
                leader = loaded_ranks[precedence[loaded_ranks].argmin()]
                fraction = 1.0 if team.rank == leader else 0.0
            loads_to_even = loads * fraction
            round_target = (1 + target) / 2
            round_budget = budget // _LATER_BUDGET_DIVISOR

        colors_before = owned_colors.copy()
        if loads_to_even.any():
            restricted = conflicts._replace(crowded=_frozen_nodes(halo, conflicts, precedence))
            even_out(restricted, colors, loads_to_even, weights, round_target, rng, round_budget)
        halo.send_changes(colors, owned_colors != colors_before)
        loads = team.sum(count_own_loads())
        if is_even(loads, target, by_count=weights is None):
            return loads

        idle_rounds = 0 if loads.std() < _PROGRESS * best_loads.std() else idle_rounds + 1
        if load_ratio(loads) <= load_ratio(best_loads):
            best_colors[:] = colors
            best_loads = loads
        if idle_rounds >= _MAX_IDLE_ROUNDS:
            break
    colors[:] = best_colors
    return best_loads
