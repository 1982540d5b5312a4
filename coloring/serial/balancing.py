"""Even out the groups' loads without adding a color.

Every change moves load from one color to a lighter one, and no more than their difference. So
the heaviest never grows, the lightest never shrinks, and the ratio never gets worse.
"""

from typing import NamedTuple

import numpy as np

from ...runtime.compiling import compiled, inline
from ...runtime.kinds import i64, u32
from ..loads import is_even
from ..random import random_below
from .conflicts import Conflicts, is_crowded, neighbor, neighborhood

_MAX_MOVE_PASSES = 8
_MAX_CHAIN_PASSES = 400
_MAX_FEW_MOVE_PASSES = 16
# Single moves give way to chains once a pass leaves more than this fraction of the loads' deviation.
_STALLED_FRACTION = 0.7
# Tells a change that only trades two loads from one that evens them, in spite of rounding.
_SLACK = 1e-9
# With very many colors, an item looks at only this many more than it has neighbors.
_EXTRA_CANDIDATES = 8
# The room for a Kempe chain starts small, and doubles after every cycle of passes.
_FIRST_CHAIN_ROOM = 8
_MAX_CHAIN_ROOM = 64
_PASSES_PER_CYCLE = 4
# A chain is given up at an item with more than this many neighbors for each place of its room.
_MAX_DEGREE_PER_PLACE = 256
_WORK_PER_LINK = 4  # What an item of a chain costs besides its neighbors, in visits to a neighbor.


class _Groups(NamedTuple):
    """Each item's color and weight, and each color's load. `weights` is empty if all items count alike."""

    colors: np.ndarray
    weights: np.ndarray
    loads: np.ndarray


@inline
def _weight(weights: np.ndarray, item: int) -> float:
    return weights[item] if len(weights) else 1.0


@compiled
def _move_items(
    conflicts: Conflicts,
    groups: _Groups,
    floor: float,
    light_colors: np.ndarray,
    forbidden_for: np.ndarray,
    max_moves: int,
    slack: float,
) -> int:
    """Move items from colors with loads above `floor` to the lightest free one of `light_colors`.

    `forbidden_for[color]` is the last item that had a neighbor of that color. A negative `slack` also allows
    moves that only trade two loads. Returns the number of moves.
    """
    colors, weights, loads = groups
    num_moves = 0
    cursor = 0
    for item in range(len(colors)):
        if num_moves == max_moves:
            break
        current = u32(colors[item])
        if loads[current] <= floor or is_crowded(conflicts, item):
            continue
        start, stop = neighborhood(conflicts, item)
        for at in range(start, stop):
            forbidden_for[u32(colors[neighbor(conflicts, at)])] = item
        best = current
        for _ in range(min(len(light_colors), i64(stop - start) + _EXTRA_CANDIDATES)):
            cursor = cursor + 1 if cursor + 1 < len(light_colors) else 0
            color = u32(light_colors[u32(cursor)])
            best = color if (forbidden_for[color] != item) & (loads[color] < loads[best]) else best
        weight = _weight(weights, item)
        if weight > 0 and loads[best] + weight * (1 + slack) < loads[current]:
            colors[item] = best
            loads[current] -= weight
            loads[best] += weight
            num_moves += 1
    return num_moves


@compiled
def _swap_chains(
    conflicts: Conflicts,
    groups: _Groups,
    light_colors: np.ndarray,
    chain: np.ndarray,
    in_chain: np.ndarray,
    rng: np.ndarray,
    allow_neutral: bool,
    budget: int,
) -> int:
    """Swap the two colors of connected two-color pieces (Kempe chains) that fit in `chain`.

    Each item in turn starts a chain of its own color and a random one of `light_colors`. `allow_neutral`
    also makes swaps that gain nothing, which open the way for others. Returns the work done.
    """
    colors, weights, loads = groups
    work = 0
    first_item = random_below(rng, len(colors))
    for step in range(len(colors)):
        item = first_item + step - (len(colors) if first_item + step >= len(colors) else 0)
        heavy = colors[item]
        light = light_colors[random_below(rng, len(light_colors))]
        gap = loads[heavy] - loads[light]
        if heavy == light or gap < 0 or (gap == 0 and not allow_neutral):
            continue
        if work > budget:
            break

        # Grow the chain breadth first. `transfer` is the load that a swap would move from heavy to light.
        chain[0] = item
        in_chain[item] = True
        head = 0
        tail = 1
        transfer = 0.0
        while head < tail < len(chain) and not is_crowded(conflicts, chain[head]):
            link = u32(chain[head])
            if conflicts.degrees[link] > _MAX_DEGREE_PER_PLACE * len(chain):
                break
            opposite = heavy + light - colors[link]
            transfer += _weight(weights, link) if opposite == light else -_weight(weights, link)
            work += conflicts.degrees[link] + _WORK_PER_LINK
            head += 1
            for at in range(*neighborhood(conflicts, link)):
                other = neighbor(conflicts, at)
                if colors[other] == opposite and not in_chain[other] and tail < len(chain):
                    chain[tail] = other
                    in_chain[other] = True
                    tail += 1

        # Only a whole chain can be swapped without making a conflict.
        is_whole = head == tail
        should_swap = is_whole and (0 <= transfer <= gap if allow_neutral else 0 < transfer < gap)
        for place in range(tail):
            link = u32(chain[place])
            in_chain[link] = False
            if should_swap:
                colors[link] = heavy + light - colors[link]
        if should_swap:
            loads[heavy] -= transfer
            loads[light] += transfer
    return work + len(colors)


def _even_out_by_moves(
    conflicts: Conflicts, groups: _Groups, mean: float, target: float, by_count: bool
) -> None:
    """Move single items, in place, until the loads are even or a pass gains little."""
    loads = groups.loads
    for pass_number in range(_MAX_MOVE_PASSES):
        if is_even(loads, target, by_count):
            return
        # At first only colors above the mean give, so that few items move twice.
        is_first = pass_number == 0
        floor = mean if is_first else loads.min()
        ceiling = mean if is_first else loads.max()
        light_colors = np.flatnonzero(loads < ceiling)
        forbidden_for = np.full(len(loads), -1, np.int32)
        deviation_before = loads.std()
        _move_items(conflicts, groups, floor, light_colors, forbidden_for, len(groups.colors), _SLACK)
        if not is_first and loads.std() > _STALLED_FRACTION * deviation_before:
            return


def even_out(
    conflicts: Conflicts,
    colors: np.ndarray,
    loads: np.ndarray,
    weights: np.ndarray | None,
    target: float,
    rng: np.ndarray,
    budget: int,
) -> np.ndarray:
    """Recolor in place until `loads`, one a color, are even, or `budget` is spent. Return the new loads.

    Single items move first, and then Kempe chains are swapped. Only the chains count against the budget,
    which is in visits to a neighbor.
    """
    loads = loads.astype(float)
    by_count = weights is None
    groups = _Groups(colors, np.empty(0) if weights is None else weights, loads)
    mean = loads.sum() / max(len(loads), 1)
    _even_out_by_moves(conflicts, groups, mean, target, by_count)

    in_chain = np.zeros(len(colors), bool)
    for pass_number in range(_MAX_CHAIN_PASSES):
        if budget <= 0 or is_even(loads, target, by_count):
            break
        cycle, pass_in_cycle = divmod(pass_number, _PASSES_PER_CYCLE)
        # Colors up to the mean receive load, and in the last pass of a cycle any color may.
        ceiling = np.inf if pass_in_cycle == _PASSES_PER_CYCLE - 1 else max(mean, loads.min())
        light_colors = np.flatnonzero(loads <= ceiling)
        chain = np.empty(min(_FIRST_CHAIN_ROOM << cycle, _MAX_CHAIN_ROOM), np.int32)
        allow_neutral = pass_number > 1
        budget -= _swap_chains(conflicts, groups, light_colors, chain, in_chain, rng, allow_neutral, budget)
    return loads


def move_few(
    conflicts: Conflicts, colors: np.ndarray, num_colors: int, target: float, max_moves: int
) -> None:
    """Even out the groups' sizes in place by at most `max_moves` moves, from the largest groups first."""
    loads = np.bincount(colors, minlength=num_colors).astype(float)
    groups = _Groups(colors, np.empty(0), loads)
    mean = loads.mean()

    def move(floor: float, ceiling: float, count: int, slack: float) -> int:
        """Move up to `count` items from colors above `floor` to colors below `ceiling`."""
        light_colors = np.flatnonzero(loads < ceiling)
        forbidden_for = np.full(num_colors, -1, np.int32)
        return _move_items(conflicts, groups, floor, light_colors, forbidden_for, count, slack)

    for halvings in range(1, _MAX_FEW_MOVE_PASSES + 1):
        if max_moves == 0 or is_even(loads, target, by_count=True):
            return
        # Only the extremes set the ratio, so they move first. Each pass takes in colors nearer the mean.
        floor = mean + (loads.max() - mean) / 2**halvings
        ceiling = mean - (mean - loads.min()) / 2**halvings
        num_moves = move(floor, ceiling, max_moves, _SLACK)
        if num_moves == 0:  # A move that only trades two loads may open the way.
            num_moves = move(loads.min(), ceiling, 1, -_SLACK)
        max_moves -= num_moves
