"""Color on a guess, tell the neighbors, and color the losers of any conflict again.

These are the rounds of Bozdag et al. (2008). The same rounds carry the serial search for fewer colors
across ranks: a node may take a ghost's color, and evicts it so.
"""

import numpy as np

from ...runtime.compiling import compiled, inline
from ...runtime.kinds import i64, u64
from ..serial.conflicts import Conflicts, neighbor, neighborhood
from ..serial.efforts import Effort
from ..serial.first_fit import fit_uncolored
from ..serial.reduction import Eviction
from .halo import Halo

# Odd multipliers that mix the bits of a number. Multiplying by an odd number is a bijection of uint64.
_FIRST_MIXER = 0x9E3779B97F4A7C15
_SECOND_MIXER = 0xD6E8FEB86659FD93
_SALT_STEP_PER_ROUND = 0xD1B54A32D192ED03

# A round of a search gains if it leaves fewer than this fraction of the fewest uncolored nodes so far.
_PROGRESS = 0.9


@inline
def _priority(global_id: int, salt: int) -> int:
    """Return a node's random priority. It is a bijection of the id, so there are no ties."""
    mixed = (u64(global_id) + salt) * u64(_FIRST_MIXER)
    return (mixed ^ (mixed >> u64(32))) * u64(_SECOND_MIXER)


@compiled
def _find_losers(
    conflicts: Conflicts,
    colors: np.ndarray,
    moved_ghosts: np.ndarray,
    has_moved: np.ndarray,
    first_id: int,
    ghost_ids: np.ndarray,
    salt: int,
    no_color: int,
    losers: np.ndarray,
    winners: np.ndarray,
) -> int:
    """Uncolor the owned nodes that lose a conflict, list each with the ghost that won, and return how many.

    A node loses to a ghost that moved to its color, unless it moved too and has the higher priority. Both
    ranks reach the same verdict.
    """
    num_owned = len(has_moved)
    num_losers = 0
    for ghost in moved_ghosts:
        if colors[ghost] == no_color:  # Its rank's search gave up.
            continue
        ghost_priority = _priority(ghost_ids[ghost - num_owned], salt)
        for at in range(*neighborhood(conflicts, ghost)):
            node = i64(neighbor(conflicts, at))
            clashes = node < num_owned and colors[node] == colors[ghost]
            if clashes and (not has_moved[node] or _priority(first_id + node, salt) < ghost_priority):
                colors[node] = no_color
                losers[num_losers] = node
                winners[num_losers] = ghost
                num_losers += 1
    return num_losers


class _Border:
    """The nodes of a rank that others have as ghosts, and the colors that those ranks know them by."""

    def __init__(
        self, halo: Halo, conflicts: Conflicts, colors: np.ndarray, no_color: int, seed: int
    ) -> None:
        self._halo = halo
        self._conflicts = conflicts
        self._colors = colors  # The caller's own array, which it changes between rounds.
        self._no_color = no_color
        self._seed = seed
        self._nodes = np.unique(halo.exports)
        self._announced = colors[self._nodes]
        self._has_moved = np.zeros(halo.part.num_owned, bool)

    def mark_all_moved(self) -> None:
        """Make the next round send every color, for neighbors that know none yet."""
        self._announced[:] = self._no_color

    def exchange(self) -> tuple[np.ndarray, np.ndarray]:
        """Run one round. Return the nodes that lost their colors, and the ghosts that took them."""
        halo = self._halo
        colors = self._colors
        self._has_moved[self._nodes] = colors[self._nodes] != self._announced
        moved_ghosts = halo.send_changes(colors, self._has_moved)
        salt = u64((self._seed + halo.team.rounds * _SALT_STEP_PER_ROUND) % 2**64)
        losers = np.empty(len(self._nodes), np.int64)
        winners = np.empty_like(losers)
        num_losers = _find_losers(
            self._conflicts,
            colors,
            moved_ghosts,
            self._has_moved,
            halo.part.start,
            halo.part.ghosts,
            salt,
            self._no_color,
            losers,
            winners,
        )
        # A loser counts as moved in the next round, even if it takes its old color back.
        self._announced = colors[self._nodes]
        return losers[:num_losers], winners[:num_losers]


def resolve_conflicts(halo: Halo, conflicts: Conflicts, colors: np.ndarray, seed: int) -> None:
    """Make the ranks' colorings one valid one, in place. It ends, since the highest priority never loses."""
    border = _Border(halo, conflicts, colors, no_color=-1, seed=seed)
    border.mark_all_moved()
    while True:
        losers, _ = border.exchange()
        if halo.team.largest(len(losers)) == 0:
            return
        fit_uncolored(conflicts, losers.astype(np.int32), colors)


def evict_across(
    halo: Halo,
    conflicts: Conflicts,
    colors: np.ndarray,
    sizes: np.ndarray,
    effort: Effort,
    rng: np.ndarray,
    budget: int,
    seed: int,
) -> tuple[np.ndarray | None, int]:
    """Search for a coloring with one color fewer. Return it, or None on all ranks, and this rank's work."""
    search = Eviction(conflicts, colors, sizes, halo.part.num_owned)
    border = _Border(halo, conflicts, search.colors, search.no_color, seed)
    head_start = effort.head_start.on(conflicts)
    uncolored = search.uncolored()
    fewest_uncolored = np.inf
    idle_rounds = 0
    while idle_rounds <= effort.patience:
        succeeded = search.place(uncolored, rng, head_start, budget - search.work)
        uncolored, winners = border.exchange()
        search.evicted_by[uncolored] = winners
        num_failed, num_uncolored = halo.team.sum([int(not succeeded), len(uncolored)])
        if num_failed:
            break
        if num_uncolored == 0:
            return search.colors, search.work
        if num_uncolored < _PROGRESS * fewest_uncolored:
            fewest_uncolored = num_uncolored
            idle_rounds = 0
        else:
            idle_rounds += 1
    return None, search.work
