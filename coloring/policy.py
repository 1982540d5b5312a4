"""Decide which stages of a coloring run: order, assign, reduce, balance and group."""

import numpy as np
from numpy.typing import ArrayLike

from ..arrays.rows import Rows
from ..runtime.devices import to_host
from .groups import group_by_counting
from .loads import checked_weights, is_even
from .options import Options
from .parallel.policy import color_in_parallel
from .problem import Problem, problem_of_rows
from .random import random_state
from .record import Solution, arrays_of_groups, build_arrays
from .serial.bounds import lower_bound
from .serial.clusters import problem_of_clusters
from .serial.conflicts import conflicts_of
from .serial.dealing import deal_colors
from .serial.efforts import EFFORTS, balance_colors, reduce_colors
from .serial.first_fit import first_fit, fit_small_elements
from .serial.masks import even_out_masks, fit_on_masks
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


def _color_rows_on_bits(
    rows: Rows, num_particles: int, options: Options, weights: np.ndarray | None
) -> Solution | None:
    """Color constraints in one pass that lists no conflicts, or return None if that falls short.

    Unless the effort is "fast", the pass must reach the lower bound. The result may be uneven.
    """
    masks = fit_on_masks(rows, num_particles)
    if masks is None:  # There are hubs, which need more colors than the masks hold.
        colors = None if options.target is None else deal_colors(rows, num_particles)
        if colors is None:
            return None
        return Solution(build_arrays(colors, weights), lower_bound=int(colors.max()) + 1)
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
    if options.algorithm in ("mcs", "natural"):
        quick = _color_rows_on_bits(rows, num_particles, options, item_weights)
    if quick is not None:
        if options.target is None or is_even(quick.arrays.loads, options.target, item_weights is None):
            return quick
        if options.effort == "fast":
            problem = problem_of_rows(rows, num_particles)
            balanced = solve(problem, options, item_weights, given_colors=to_host(quick.arrays.colors))
            loads_before = quick.arrays.loads if quick.loads_before is None else quick.loads_before
            return balanced._replace(loads_before=loads_before)
    return solve(problem_of_rows(rows, num_particles), options, item_weights)
