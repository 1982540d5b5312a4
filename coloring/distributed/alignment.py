"""Renumber each rank's colors to suit its neighbors'.

Ranks that color a regular mesh on their own find the same pattern under other numbers. Mending the
seam node by node would cost colors that no search wins back; renumbering leaves nothing to mend.
"""

import numpy as np

from .halo import Halo, span_length

# These bound what rank 0 gathers. Patterns with more colors than this are not found by first-fit.
_MAX_COLORS = 64
_MAX_NEIGHBORS = 8


def _best_permutation(votes: np.ndarray) -> np.ndarray:
    """Return a new number for each color, so that the sum of `votes[old, new]` is high.

    It makes the swap of two numbers that gains most, until none gains.
    """
    old_numbers = np.arange(len(votes))
    new_numbers = np.arange(len(votes), dtype=np.int32)
    while True:
        # `change[a, b]` is what color a would gain by taking the number of color b.
        change = votes[:, new_numbers] - votes[old_numbers, new_numbers][:, None]
        gains = change + change.T
        first, second = np.unravel_index(gains.argmax(), gains.shape)
        if gains[first, second] <= 0:
            return new_numbers
        new_numbers[[first, second]] = new_numbers[[second, first]]


def _count_matches(halo: Halo, colors: np.ndarray, num_colors: int) -> dict[int, np.ndarray]:
    """Return a table for each of the lower ranks that own the most of this rank's ghosts.

    `table[a, b]` counts the ghosts that have color a here and color b on their owner.
    """
    pairs = colors[halo.part.num_owned :] * num_colors + halo.ghost_values(colors)
    lower_ranks = [rank for rank in halo.owners if rank < halo.team.rank]
    lower_ranks.sort(key=lambda rank: (-span_length(halo.owners[rank]), rank))
    return {
        rank: np.bincount(pairs[halo.owners[rank]], minlength=num_colors**2).reshape(num_colors, num_colors)
        for rank in lower_ranks[:_MAX_NEIGHBORS]
    }


def align_colors(halo: Halo, colors: np.ndarray) -> np.ndarray:
    """Return this rank's own coloring of its nodes and ghosts, renumbered to agree with the lower ranks'."""
    team = halo.team
    num_colors = team.max_plus_one(colors)
    if team.size == 1 or not 1 < num_colors <= _MAX_COLORS:
        return colors
    # Rank 0 chooses for each rank in turn, given its choices for the lower ones.
    permutations: list[np.ndarray] = []
    for matches in team.gather(_count_matches(halo, colors, num_colors)):
        votes = np.zeros((num_colors, num_colors), np.int64)
        for neighbor, table in matches.items():
            votes[:, permutations[neighbor]] += table
        permutations.append(_best_permutation(votes))
    return team.broadcast(np.array(permutations))[team.rank].take(colors)
