"""Decide which stages of a coloring run: order, assign, reduce, balance and group."""

import numpy as np
from numpy.typing import ArrayLike

from ..arrays.rows import Rows
from ..runtime.devices import to_device, to_host
from .groups import compact_numbers, group_by_counting
from .loads import checked_weights, is_even
from .options import Options
from .parallel.policy import color_in_parallel
from .problem import Problem, problem_of_rows
from .random import random_state
from .record import Solution, arrays_of_groups, build_arrays
from .serial.bounds import lower_bound
from .serial.clusters import problem_of_clusters
from .serial.conflicts import conflicts_of, is_walk_cheap
from .serial.dealing import deal_colors
from .serial.efforts import EFFORTS, WARP_SIZE, balance_colors, reduce_colors
from .serial.first_fit import first_fit, fit_small_elements
from .serial.masks import Masks, even_out_masks, fit_on_masks
from .serial.orderings import order_items


def _color_serially(
    problem: Problem, options: Options, weights: np.ndarray | None, given_colors: np.ndarray | None
) -> Solution:
    """Run the serial stages. With `given_colors`, only the bound and the balancing run."""
    is_bare_first_fit = options.algorithm == "natural" and options.effort == "fast" and options.target is None
    if is_bare_first_fit and problem.memberships is None:
        colors = fit_small_elements(problem)
        if colors is not None:
            arrays = build_arrays(colors, weights)
            # First-fit takes a second color only where there is a conflict.
            return Solution(arrays, lower_bound=min(arrays.num_colors, 2))

    conflicts = conflicts_of(problem)
    effort = EFFORTS[options.effort]
    rng = random_state(options.seed)
    first_pass = given_colors
    if first_pass is None:
        first_pass = first_fit(conflicts, order_items(conflicts, options.algorithm))
    bound = lower_bound(conflicts, first_pass, effort.bounding.on(conflicts))
    fewest = given_colors
    if fewest is None:
        fewest = reduce_colors(conflicts, first_pass, bound, effort, rng)
    max_colors = int(first_pass.max(initial=-1)) + 1
    balanced = balance_colors(conflicts, fewest, max_colors, effort, options.target, weights, rng)
    loads_before = None if balanced is fewest else np.bincount(fewest, weights)
    return Solution(build_arrays(balanced, weights), bound, loads_before)


def solve(
    problem: Problem, options: Options, weights: ArrayLike | None, given_colors: np.ndarray | None = None
) -> Solution:
    """Color a problem, or only balance `given_colors`, which must be valid and have no gaps."""
    item_weights = checked_weights(weights, problem.num_items)
    if options.algorithm == "parallel":
        solution = color_in_parallel(problem, options.effort, options.target, item_weights, options.seed)
    else:
        solution = _color_serially(problem, options, item_weights, given_colors)
    return solution._replace(lower_bound=problem.true_bound(solution.lower_bound))


def solve_moving_items(problem: Problem, options: Options, weights: ArrayLike | None) -> Solution:
    """Color a problem with static vertices. The others are balanced alone, since only they are any work."""
    assert problem.is_static is not None
    item_weights = checked_weights(weights, problem.num_items)
    moving = solve(problem, options, ~problem.is_static * (1.0 if item_weights is None else item_weights))
    colors = to_host(moving.arrays.colors).copy()
    lightest_first = np.argsort(moving.arrays.loads, kind="stable")
    colors[problem.is_static] = np.resize(lightest_first, np.count_nonzero(problem.is_static))
    arrays = build_arrays(to_device(compact_numbers(colors), problem.device), item_weights)
    loads_before = moving.loads_before
    if loads_before is not None and item_weights is None:  # The weights were then counts.
        loads_before = loads_before.astype(np.int64)
    return Solution(arrays, moving.lower_bound, loads_before)


def solve_clusters(
    problem: Problem,
    options: Options,
    weights: ArrayLike | None,
    clusters: np.ndarray,
    given_colors: np.ndarray | None = None,
) -> Solution:
    """Color whole clusters, given the cluster of each item, or only balance their `given_colors`."""
    item_weights = checked_weights(weights, problem.num_items)
    cluster_weights = np.bincount(clusters, item_weights)
    of_clusters = solve(problem_of_clusters(problem, clusters), options, cluster_weights, given_colors)
    loads_before = of_clusters.arrays.loads if of_clusters.loads_before is None else of_clusters.loads_before
    if item_weights is None:  # The clusters' weights are then counts.
        loads_before = loads_before.astype(np.int64)
    arrays = build_arrays(of_clusters.arrays.colors[clusters], item_weights, clusters)
    return Solution(arrays, problem.true_bound(of_clusters.lower_bound), loads_before)


def _dealt_solution(
    rows: Rows, num_particles: int, weights: np.ndarray | None
) -> tuple[Solution | None, bool]:
    """Deal out colors to rows that have hubs. Also return whether a search may even them out."""
    dealt = deal_colors(rows, num_particles)
    if dealt is None:
        return None, True
    arrays = arrays_of_groups(group_by_counting(dealt.colors, dealt.sizes), weights)
    # Groups that fit in a warp gain nothing from being even, so they are not worth a walk around the hubs.
    may_search = is_walk_cheap(dealt.num_conflicts, len(rows.entries)) or dealt.sizes.mean() >= WARP_SIZE
    return Solution(arrays, lower_bound=len(dealt.sizes)), bool(may_search)


def _masks_solution(masks: Masks, options: Options, weights: np.ndarray | None) -> Solution | None:
    """Balance the colors of one pass on masks, or return None if the effort asks for fewer of them."""
    if options.effort != "fast" and len(masks.sizes) != masks.max_degree:
        return None
    loads_before = masks.sizes.copy() if weights is None else np.bincount(masks.colors, weights)
    if options.target is not None and weights is None:
        even_out_masks(masks, options.target)
    arrays = arrays_of_groups(group_by_counting(masks.colors, masks.sizes), weights)
    return Solution(arrays, masks.max_degree, loads_before)


def solve_rows(rows: Rows, num_particles: int, options: Options, weights: ArrayLike | None) -> Solution:
    """Color constraints. Their conflicts are walked only where one pass on bits falls short."""
    item_weights = checked_weights(weights, rows.size)
    quick = None
    may_search = True
    if options.algorithm in ("mcs", "natural"):
        masks = fit_on_masks(rows, num_particles)
        if masks is not None:
            quick = _masks_solution(masks, options, item_weights)
        elif (
            options.target is not None or options.algorithm == "mcs"
        ):  # Hubs need more colors than masks hold.
            quick, may_search = _dealt_solution(rows, num_particles, item_weights)
    if quick is not None:
        if options.target is None or is_even(quick.arrays.loads, options.target, item_weights is None):
            return quick
        if not may_search and item_weights is None:  # Dealing has evened out the counts as far as hubs allow.
            return quick
        if options.effort == "fast":
            problem = problem_of_rows(rows, num_particles)
            balanced = solve(problem, options, item_weights, given_colors=to_host(quick.arrays.colors))
            loads_before = quick.arrays.loads if quick.loads_before is None else quick.loads_before
            return balanced._replace(loads_before=loads_before)
    return solve(problem_of_rows(rows, num_particles), options, item_weights)
