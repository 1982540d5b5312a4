"""What an engine may ask beyond validity: colors that are fixed, a cap on a group, and a cap on colors."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..arrays.arguments import integer_array, whole_number
from ..arrays.rows import spans, stable_order
from ..runtime.compiling import compiled
from ..runtime.devices import host_view
from .checking import clashing_pairs
from .groups import MOST_GAPS, compact_numbers
from .loads import checked_weights
from .options import Options
from .policy import solve, solve_rows
from .problem import Problem
from .random import random_state
from .result import Coloring
from .serial.balancing import even_out
from .serial.clusters import problem_of_runs
from .serial.conflicts import Conflicts, conflicts_of, is_crowded, neighbor, neighborhood
from .serial.efforts import EFFORTS
from .serial.first_fit import fit_around
from .serial.orderings import ordered


@dataclass(frozen=True)
class Limits:
    max_colors: int | None
    max_group_size: int | None
    fixed: Any

    def __post_init__(self) -> None:
        for name in ("max_colors", "max_group_size"):
            if getattr(self, name) is not None:
                whole_number(getattr(self, name), name, 1)

    def __bool__(self) -> bool:
        return not (self.max_colors is None and self.max_group_size is None and self.fixed is None)


def _among(problem: Problem, chosen: np.ndarray) -> Problem:
    """The conflicts of the items that a mask marks."""
    return problem if chosen.all() else problem_of_runs(problem, np.where(chosen, np.cumsum(chosen) - 1, -1))


def _checked_fixed(problem: Problem, limits: Limits) -> np.ndarray:
    count = problem.num_items
    if limits.fixed is None:
        return np.full(count, -1, np.int32)
    if len(given := host_view(integer_array(limits.fixed, "fixed"), "fixed")) != count:
        raise ValueError(f"fixed has {len(given)} values for {count} items; use -1 for an item that is free")
    most = min(limits.max_colors or np.inf, count + MOST_GAPS // 2)
    if len(bad := np.flatnonzero((given >= most) | (given < -1))):
        cause = (
            f"max_colors is {most}" if given[bad[0]] >= most == limits.max_colors else "it is out of range"
        )
        raise ValueError(f"item {bad[0]} is fixed to color {given[bad[0]]}, but {cause}")
    fixed = given.astype(np.int32)
    apart = np.where(fixed < 0, fixed.max(initial=0) + 1 + np.arange(count, dtype=np.int32), fixed)
    if len(pairs := clashing_pairs(problem, apart)):
        first, second = pairs[0]
        items = f"items {first} and {second}"
        if problem.labels is not None:
            items += " (labelled {!r} and {!r})".format(*problem.labels[pairs[0]].tolist())
        raise ValueError(f"{items} conflict, but are both fixed to color {fixed[first]}")
    if (sizes := np.bincount(fixed[fixed >= 0], minlength=1)).max() > (limits.max_group_size or count):
        raise ValueError(
            f"{sizes.max()} items are fixed to color {sizes.argmax()}, "
            f"but max_group_size is {limits.max_group_size}"
        )
    return fixed


def _around(conflicts: Conflicts, fixed: np.ndarray, free: np.ndarray, algorithm: str) -> np.ndarray:
    """The better of first-fit around the fixed items, and the `free` coloring, renamed and mended."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import min_weight_full_bipartite_matching

    order = ordered(conflicts, "greedy" if algorithm == "parallel" else algorithm)
    held, count = fixed >= 0, int(max(fixed.max(), free.max())) + 1
    # A color may always keep its own name or swap it, so a full matching exists.
    votes = coo_array((np.ones(held.sum()), (free[held], fixed[held])), shape=(count, count))
    choices = votes + 1e-3 * votes.T.astype(bool) + coo_array((np.full(count, 1e-3), [np.arange(count)] * 2))
    renamed = min_weight_full_bipartite_matching(choices.tocsr(), maximize=True)[1].astype(np.int32)[free]
    found = fit_around(conflicts, order, fixed), fit_around(conflicts, order, fixed, renamed)
    return min(found, key=np.max)


@compiled
def _move_down(
    conflicts: Conflicts,
    items: np.ndarray,
    colors: np.ndarray,
    room: np.ndarray,
    choices: np.ndarray,
    taken: np.ndarray,
) -> None:
    for item in items:
        if is_crowded(conflicts, item):
            continue
        for at in range(*neighborhood(conflicts, item)):
            taken[colors[neighbor(conflicts, at)]] = item
        for color in choices:
            if color >= colors[item]:
                break
            if room[color] > 0 and taken[color] != item:
                room[color], room[colors[item]] = room[color] - 1, room[colors[item]] + 1
                colors[item] = color
                break


def _pack(conflicts: Conflicts, colors: np.ndarray, movable: np.ndarray, size: int, below: int) -> None:
    """Move each marked item, in the order of their colors, to the lowest color that is free and has room."""
    room = size - np.bincount(colors).astype(np.int64)
    order = stable_order(colors, len(room))
    choices = np.flatnonzero(room[:below] > 0)
    _move_down(conflicts, order[movable[order]], colors, room, choices, np.full(len(room), -1, np.int32))


def _largest_first(colors: np.ndarray) -> np.ndarray:
    return np.argsort(np.argsort(-np.bincount(colors), kind="stable")).astype(np.int32)[colors]


def _split(conflicts: Conflicts, colors: np.ndarray, held: np.ndarray, size: int) -> np.ndarray:
    """Cut large groups into full ones, and pack those that are not full."""
    sizes = np.bincount(colors)
    turn, rests = np.empty(len(colors), np.int64), sizes % size * (sizes > size)
    turn[stable_order(2 * colors + ~held, 2 * len(sizes))] = spans(0, sizes)
    # Each group's rest comes from another part of the mesh, so that the rests can share colors.
    kept = np.bincount(colors[held], minlength=len(sizes))[colors]
    free = np.maximum(sizes[colors] - kept, 1)
    turn = np.where(held, turn, kept + (turn - kept + free * colors // len(sizes)) % free)
    is_rest, more = turn >= (sizes - rests)[colors], np.maximum(sizes // size - 1, 0)
    first_new, first_rest = len(sizes) + np.cumsum(more) - more, len(sizes) + more.sum()
    cut = np.where(turn < size, colors, first_new[colors] + turn // size - 1)
    cut = np.where(is_rest, first_rest + colors, cut).astype(np.int32)
    if not held.any():
        cut = _largest_first(cut)
    _pack(conflicts, cut, ~held & (np.bincount(cut) < size)[cut], size, len(cut) + MOST_GAPS)
    return cut


def _without_gaps(colors: np.ndarray, fixed: np.ndarray) -> np.ndarray:
    """But for those below a fixed color."""
    kept = np.arange(fixed.max(initial=-1) + 1, dtype=np.int32)
    return compact_numbers(np.concatenate([colors, kept]))[: len(colors)]


def evened(
    problem: Problem, colors: np.ndarray, held: np.ndarray, size: int | None, options: Options, weights: Any
) -> Coloring:
    """Balance all but the items that are `held`, and the overflow, which has the color -1."""
    weights, grouped = checked_weights(weights, len(colors)), colors >= 0
    own, own_weights = colors[grouped], None if weights is None else weights[grouped]
    before = np.bincount(own, own_weights)
    if options.target is not None and len(own):
        conflicts = conflicts_of(_among(problem, grouped))
        if held.any():  # Kernels leave crowded items alone.
            conflicts = conflicts._replace(
                crowded=held[grouped] | (conflicts.crowded if conflicts.crowded.size else False)
            )
        budget, state = EFFORTS[options.effort].balancing.on(conflicts), random_state(options.seed)
        even_out(conflicts, own, before, own_weights, options.target, state, budget)
        if size is None or np.bincount(own).max() <= size:  # By weight, the largest group may grow.
            (colors := colors.copy())[grouped] = own
    facts = {"loads_before": before, "target": options.target, "labels": problem.labels}
    fixed = np.flatnonzero(held).astype(np.int32) if held.any() else None
    return Coloring._with_overflow(colors, weights)._note(**facts, _fixed=fixed, _max_group_size=size)


def _solve(problem: Problem, options: Options, weights: Any) -> Coloring:
    """Just as with no limits."""
    if problem.memberships is None or problem.memberships is problem.cliques:
        return solve(problem, options, weights)
    return solve_rows(problem.memberships, problem.cliques.size, options, weights)


def solve_within(problem: Problem, options: Options, weights: Any, limits: Limits) -> Coloring:
    fixed, count = _checked_fixed(problem, limits), problem.num_items
    held, size, most = fixed >= 0, limits.max_group_size or max(count, 1), limits.max_colors
    if not held.any():
        plain = _solve(problem, options, weights)
        if plain._sizes.max(initial=0) <= size and plain.num_colors <= (most or count):
            return plain._note(_max_group_size=limits.max_group_size)
    tight, conflicts = _solve(problem, replace(options, target=None), weights), conflicts_of(problem)
    colors = _around(conflicts, fixed, tight._colors, options.algorithm) if held.any() else tight._colors
    if np.bincount(colors).max() > size:
        starts = [colors]
        if not held.any():  # In an uneven coloring, the small groups all lie at the hubs, and can't merge.
            starts.append(_solve(problem, replace(options, target=1.05), None)._colors)
        colors = min(
            (_without_gaps(_split(conflicts, start, held, size), fixed) for start in starts), key=np.max
        )
    colors = _without_gaps(colors, fixed)
    if most is not None and colors.max() >= most:
        if not held.any():  # The largest groups stay.
            colors = _largest_first(colors)
        for movable in (~held, colors >= most):
            _pack(conflicts, colors, movable, size, most)
        colors[colors >= most] = -1
    bound = max(tight.lower_bound, int(fixed.max()) + 1, -(-count // size))
    return evened(problem, colors, held, limits.max_group_size, options, weights)._note(lower_bound=bound)


@compiled
def _level(conflicts: Conflicts, levels: np.ndarray) -> None:
    highest = -1
    for item in range(len(levels)):
        if is_crowded(conflicts, item):
            levels[item] = highest + 1
        else:
            for at in range(*neighborhood(conflicts, item)):
                if neighbor(conflicts, at) < item:
                    levels[item] = max(levels[item], levels[neighbor(conflicts, at)] + 1)
        highest = max(highest, levels[item])


def overflow_as_colors(problem: Problem, colors: np.ndarray) -> np.ndarray:
    """Further colors for the items that have -1, which give the same result as running them in turn."""
    levels = np.zeros(np.count_nonzero(colors < 0), np.int32)
    _level(conflicts_of(_among(problem, colors < 0)), levels)
    (unfolded := colors.copy())[colors < 0] = colors.max(initial=-1) + 1 + levels
    return unfolded
