"""Shrinks the overflow of a coloring with a cap on its colors, by a walk that never lets it grow.

An item with no color takes one that is free. If none is, it takes one that only one neighbor has, and that
neighbor goes on in its place. The vacancy wanders so until it meets a free color.
"""

import numpy as np

from ...runtime.compiling import compiled
from ...runtime.kinds import i64
from ..random import random_below
from .conflicts import Conflicts, is_crowded, neighbor, neighborhood

_STEPS_PER_WALK = 24
# The search ends after so many rounds in a row in which no item has found a color.
_MAX_IDLE_ROUNDS = 12

# What `holders` has for a color that no neighbor has, and for one that can't be taken.
_NOBODY = -1
_BLOCKED = -2


@compiled
def _walk_from_each(
    conflicts: Conflicts,
    colors: np.ndarray,
    overflow: np.ndarray,
    is_fixed: np.ndarray,
    room: np.ndarray,
    holders: np.ndarray,
    rng: np.ndarray,
) -> tuple[int, int]:
    """Take one walk from each item of `overflow`, and list at its start the items that then have no color.

    `room` counts the items that each color can still take. Returns how many are listed, and the work.
    """
    num_left = 0
    work = 0
    for first_item in overflow:
        item = i64(first_item)
        lost_color = -1
        for _ in range(_STEPS_PER_WALK):
            if is_crowded(conflicts, item):
                break
            holders[:] = _NOBODY
            for at in range(*neighborhood(conflicts, item)):
                other = i64(neighbor(conflicts, at))
                if colors[other] >= 0:
                    can_leave = holders[colors[other]] == _NOBODY and not is_fixed[other]
                    holders[colors[other]] = other if can_leave else _BLOCKED
            work += conflicts.degrees[item] + len(holders)

            # Choose a free color, or else one at random among those with a single holder.
            chosen = -1
            num_choices = 0
            for color in range(len(holders)):
                if holders[color] == _NOBODY and room[color] > 0:
                    chosen = color
                    break
                if holders[color] >= 0 and color != lost_color:  # Taking that back would undo the last step.
                    num_choices += 1
                    chosen = color if random_below(rng, num_choices) == 0 else chosen
            if chosen < 0:
                break
            colors[item] = chosen
            if holders[chosen] == _NOBODY:
                room[chosen] -= 1
                break
            item = holders[chosen]
            colors[item] = -1
            lost_color = chosen
        if colors[item] < 0:
            overflow[num_left] = item
            num_left += 1
    return num_left, work


def shrink_overflow(
    conflicts: Conflicts,
    colors: np.ndarray,
    is_fixed: np.ndarray,
    room: np.ndarray,
    rng: np.ndarray,
    budget: int,
) -> None:
    """Find colors, in place, for as many of the items that have -1 as `budget` allows.

    `room` has a place for each color under the cap, and counts the items that it can still take.
    """
    overflow = np.flatnonzero(colors < 0)
    holders = np.empty(len(room), np.int64)
    idle_rounds = 0
    while len(overflow) and budget > 0 and idle_rounds < _MAX_IDLE_ROUNDS:
        num_left, work = _walk_from_each(conflicts, colors, overflow, is_fixed, room, holders, rng)
        idle_rounds = idle_rounds + 1 if num_left == len(overflow) else 0
        overflow = overflow[:num_left]
        budget -= work
