"""What an engine may ask beyond validity: colors that are fixed, a cap on a group, and a cap on colors."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from ..arrays.arguments import integer_array, whole_number
from ..arrays.rows import Rows
from ..runtime.compiling import compiled
from ..runtime.devices import host_view, to_host
from .checking import clashing_pairs
from .groups import MAX_GAPS, compact_numbers, group_by_counting
from .loads import checked_weights, is_even
from .options import DEFAULT_TARGET, Options
from .packing import cap_colors, split_large_groups
from .policy import solve, solve_rows
from .problem import Problem, problem_of_rows
from .random import random_state
from .record import Solution, arrays_of_groups, build_arrays_with_overflow
from .serial.balancing import even_out
from .serial.clusters import problem_of_clusters
from .serial.conflicts import Conflicts, conflicts_of, is_crowded, neighbor, neighborhood
from .serial.efforts import EFFORTS
from .serial.first_fit import fit_around_fixed
from .serial.masks import even_out_masks, fit_on_masks
from .serial.orderings import order_items
from .serial.overflow import shrink_overflow

# The weight of a choice that only has to be possible. It is far below one item's vote.
_FALLBACK_VOTE = 1e-3


@dataclass(frozen=True)
class Limits:
    """The arguments of these names to `color`. `fixed` is checked later, against the problem."""

    max_colors: int | None
    max_group_size: int | None
    fixed: ArrayLike | None

    def __post_init__(self) -> None:
        if self.max_colors is not None:
            whole_number(self.max_colors, "max_colors", 1)
        if self.max_group_size is not None:
            whole_number(self.max_group_size, "max_group_size", 1)

    @property
    def are_given(self) -> bool:
        """Whether the user has set any limit."""
        return self.max_colors is not None or self.max_group_size is not None or self.fixed is not None


def _subproblem(problem: Problem, is_chosen: np.ndarray) -> Problem:
    """Return the problem of the items that a mask marks, numbered from 0 in their order."""
    if is_chosen.all():
        return problem
    return problem_of_clusters(problem, np.where(is_chosen, np.cumsum(is_chosen) - 1, -1))


def _require_fixed_in_range(given: np.ndarray, max_colors: int | None) -> None:
    """Refuse a fixed color below -1, beyond `max_colors`, or so high that it leaves too many gaps."""
    limit = min(max_colors or np.inf, len(given) + MAX_GAPS // 2)
    bad_items = np.flatnonzero((given >= limit) | (given < -1))
    if len(bad_items):
        item = bad_items[0]
        exceeds_max_colors = given[item] >= limit and limit == max_colors
        cause = f"max_colors is {limit}" if exceeds_max_colors else "it is out of range"
        raise ValueError(f"item {item} is fixed to color {given[item]}, but {cause}")


def _require_fixed_apart(problem: Problem, fixed: np.ndarray) -> None:
    """Refuse two items that conflict and are fixed to one color."""
    # Each free item gets a color to itself, so that only fixed ones can clash.
    unique_colors = fixed.max(initial=0) + 1 + np.arange(len(fixed), dtype=np.int32)
    pairs = clashing_pairs(problem, np.where(fixed < 0, unique_colors, fixed))
    if len(pairs):
        first, second = pairs[0]
        items = f"items {first} and {second}"
        if problem.labels is not None:
            first_label, second_label = problem.labels[pairs[0]].tolist()
            items += f" (labelled {first_label!r} and {second_label!r})"
        raise ValueError(f"{items} conflict, but are both fixed to color {fixed[first]}")


def _fixed_colors(num_items: int, limits: Limits) -> np.ndarray:
    """Return each item's fixed color as int32, or -1 if it is free. They must be in range."""
    if limits.fixed is None:
        return np.full(num_items, -1, np.int32)
    given = host_view(integer_array(limits.fixed, "fixed"), "fixed")
    if len(given) != num_items:
        raise ValueError(
            f"fixed has {len(given)} values for {num_items} items; use -1 for an item that is free"
        )
    _require_fixed_in_range(given, limits.max_colors)
    return given.astype(np.int32)


def _checked_fixed(problem: Problem, limits: Limits) -> np.ndarray:
    """Return the fixed colors, once they are known to suit the conflicts and the other limits."""
    fixed = _fixed_colors(problem.num_items, limits)
    if limits.fixed is None:
        return fixed
    _require_fixed_apart(problem, fixed)
    sizes = np.bincount(fixed[fixed >= 0], minlength=1)
    if sizes.max() > (limits.max_group_size or problem.num_items):
        raise ValueError(
            f"{sizes.max()} items are fixed to color {sizes.argmax()}, "
            f"but max_group_size is {limits.max_group_size}"
        )
    return fixed


def _renumber_to_match(colors: np.ndarray, fixed: np.ndarray) -> np.ndarray:
    """Return `colors` under the permutation that gives the most fixed items the color that they must have."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import min_weight_full_bipartite_matching

    is_fixed = fixed >= 0
    count = int(max(fixed.max(), colors.max())) + 1
    # `votes[a, b]` counts the items that have color a and are fixed to b.
    votes = coo_array((np.ones(is_fixed.sum()), (colors[is_fixed], fixed[is_fixed])), shape=(count, count))
    # A color may always keep its own number or swap it, so a full matching exists.
    swaps = _FALLBACK_VOTE * votes.T.astype(bool)
    keeps = coo_array((np.full(count, _FALLBACK_VOTE), (np.arange(count), np.arange(count))))
    _, new_numbers = min_weight_full_bipartite_matching((votes + swaps + keeps).tocsr(), maximize=True)
    return new_numbers.astype(np.int32)[colors]


def _color_around_fixed(
    conflicts: Conflicts, fixed: np.ndarray, unlimited_colors: np.ndarray, algorithm: str
) -> np.ndarray:
    """Return a coloring that keeps the fixed colors: whichever of two has fewer colors.

    One is plain first-fit around the fixed items. The other starts from a coloring that ignores them,
    renumbered to suit them, and colors again only the items that clash with them.
    """
    order = order_items(conflicts, "greedy" if algorithm == "parallel" else algorithm)
    plain = fit_around_fixed(conflicts, order, fixed)
    mended = fit_around_fixed(conflicts, order, fixed, preferred=_renumber_to_match(unlimited_colors, fixed))
    return min(plain, mended, key=np.max)


def _close_gaps(colors: np.ndarray, fixed: np.ndarray) -> np.ndarray:
    """Renumber the colors to leave no gaps, except below a fixed color, which must keep its number."""
    reserved = np.arange(fixed.max(initial=-1) + 1, dtype=np.int32)
    return compact_numbers(np.concatenate([colors, reserved]))[: len(colors)]


def balance_within_limits(
    problem: Problem,
    colors: np.ndarray,
    is_fixed: np.ndarray,
    max_group_size: int | None,
    options: Options,
    weights: ArrayLike | None,
    lower_bound: int,
) -> Solution:
    """Even out a copy of `colors` without moving the fixed items, or the overflow, whose color is -1."""
    item_weights = checked_weights(weights, len(colors))
    is_grouped = colors >= 0
    grouped_colors = colors[is_grouped]
    grouped_weights = None if item_weights is None else item_weights[is_grouped]
    loads_before = np.bincount(grouped_colors, grouped_weights)
    if options.target is not None and len(grouped_colors):
        conflicts = conflicts_of(_subproblem(problem, is_grouped))
        if is_fixed.any():  # Kernels leave crowded items alone, so the fixed ones are marked as such.
            is_immovable = is_fixed[is_grouped]
            if conflicts.crowded.size:
                is_immovable |= conflicts.crowded
            conflicts = conflicts._replace(crowded=is_immovable)
        budget = EFFORTS[options.effort].balancing.on(conflicts)
        rng = random_state(options.seed)
        even_out(conflicts, grouped_colors, loads_before, grouped_weights, options.target, rng, budget)
        # Balancing by weight may make the largest group larger. Its result is dropped if that breaks the cap.
        if max_group_size is None or np.bincount(grouped_colors).max() <= max_group_size:
            colors = colors.copy()
            colors[is_grouped] = grouped_colors
    return Solution(
        arrays=build_arrays_with_overflow(colors, item_weights),
        lower_bound=lower_bound,
        loads_before=loads_before,
        fixed_items=np.flatnonzero(is_fixed).astype(np.int32) if is_fixed.any() else None,
    )


def _solve_unlimited(problem: Problem, options: Options, weights: ArrayLike | None) -> Solution:
    """Return just the coloring that `color` or `color_constraints` gives with no limits."""
    # A problem of vertices has no memberships, or at distance 2 is its own transpose.
    if problem.memberships is None or problem.memberships is problem.cliques:
        return solve(problem, options, weights)
    return solve_rows(problem.memberships, problem.cliques.size, options, weights)


def solve_within_limits(
    problem: Problem, options: Options, weights: ArrayLike | None, limits: Limits
) -> Solution:
    """Color a problem so that it keeps to the limits: the fixed colors first, and then each cap."""
    num_items = problem.num_items
    fixed = _checked_fixed(problem, limits)
    is_fixed = fixed >= 0
    has_fixed = is_fixed.any()
    max_size = limits.max_group_size or max(num_items, 1)
    max_colors = limits.max_colors
    if not has_fixed:
        usual = _solve_unlimited(problem, options, weights)
        groups_fit = usual.arrays.sizes.max(initial=0) <= max_size
        if groups_fit and usual.arrays.num_colors <= (max_colors or num_items):
            return usual

    fewest = _solve_unlimited(problem, replace(options, target=None), weights)
    conflicts = conflicts_of(problem)
    colors = to_host(fewest.arrays.colors)
    if has_fixed:
        colors = _color_around_fixed(conflicts, fixed, colors, options.algorithm)
    if np.bincount(colors).max() > max_size:
        candidates = [colors]
        if not has_fixed:  # In an uneven coloring, the small groups all lie at the hubs, and can't merge.
            even = _solve_unlimited(problem, replace(options, target=DEFAULT_TARGET), None)
            candidates.append(to_host(even.arrays.colors))
        splits = (split_large_groups(conflicts, candidate, is_fixed, max_size) for candidate in candidates)
        colors = min((_close_gaps(split, fixed) for split in splits), key=np.max)
    colors = _close_gaps(colors, fixed)
    if max_colors is not None and colors.max() >= max_colors:
        colors = cap_colors(conflicts, colors, is_fixed, max_size, max_colors)
        room = max_size - np.bincount(colors[colors >= 0], minlength=max_colors).astype(np.int64)
        budget = EFFORTS[options.effort].balancing.on(conflicts)
        shrink_overflow(conflicts, colors, is_fixed, room, random_state(options.seed), budget)

    groups_needed = -(-num_items // max_size)  # The quotient, rounded up.
    bound = max(fewest.lower_bound, int(fixed.max()) + 1, groups_needed)
    return balance_within_limits(problem, colors, is_fixed, limits.max_group_size, options, weights, bound)


def _solve_on_masks(rows: Rows, num_particles: int, options: Options, limits: Limits) -> Solution | None:
    """Color constraints around fixed ones with no list of conflicts, or return None if that falls short.

    Unless the effort is "fast", the result must reach the lower bound and the balance target.
    """
    fixed = _fixed_colors(rows.size, limits)
    fixed_items = np.flatnonzero(fixed >= 0).astype(np.int32)
    masks = fit_on_masks(rows, num_particles, fixed) if len(fixed_items) else None
    if masks is None:
        return None
    bound = max(masks.max_degree, int(fixed.max()) + 1)
    loads_before = masks.sizes.copy()
    if options.target is not None:
        even_out_masks(masks, options.target, movable=np.flatnonzero(fixed < 0))
    sizes = masks.sizes
    is_within_caps = len(sizes) <= (limits.max_colors or np.inf) and sizes.max() <= (
        limits.max_group_size or np.inf
    )
    is_best = len(sizes) == bound and (
        options.target is None or is_even(sizes, options.target, by_count=True)
    )
    if not is_within_caps or not (is_best or options.effort == "fast"):
        return None
    return Solution(
        arrays_of_groups(group_by_counting(masks.colors, sizes), None), bound, loads_before, fixed_items
    )


def solve_rows_within_limits(
    rows: Rows, num_particles: int, options: Options, weights: ArrayLike | None, limits: Limits
) -> Solution:
    """Color constraints so that they keep to the limits. Fixed colors first get one pass on masks."""
    if limits.fixed is not None and weights is None and options.algorithm in ("mcs", "natural"):
        quick = _solve_on_masks(rows, num_particles, options, limits)
        if quick is not None:
            return quick
    return solve_within_limits(problem_of_rows(rows, num_particles), options, weights, limits)


@compiled
def _schedule_levels(conflicts: Conflicts, levels: np.ndarray) -> None:
    """Put each item one level above all its neighbors that come before it. `levels` starts as zeros."""
    highest = -1
    for item in range(len(levels)):
        if is_crowded(conflicts, item):  # Its neighbors are too many to visit, so it goes above all.
            levels[item] = highest + 1
        else:
            for at in range(*neighborhood(conflicts, item)):
                other = neighbor(conflicts, at)
                if other < item:
                    levels[item] = max(levels[item], levels[other] + 1)
        highest = max(highest, levels[item])


def overflow_as_colors(problem: Problem, colors: np.ndarray) -> np.ndarray:
    """Return `colors` with further ones for the items that have -1.

    A sweep of those colors gives the same result as running the items in turn.
    """
    in_overflow = colors < 0
    levels = np.zeros(np.count_nonzero(in_overflow), np.int32)
    _schedule_levels(conflicts_of(_subproblem(problem, in_overflow)), levels)
    unfolded = colors.copy()
    unfolded[in_overflow] = colors.max(initial=-1) + 1 + levels
    return unfolded
