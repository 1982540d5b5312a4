"""Which stages run: order, assign, reduce, balance, group."""

import numpy as np
from numpy.typing import ArrayLike

from ..arrays.rows import Rows
from .groups import grouped_by_sizes
from .loads import checked_weights, is_even
from .options import Options
from .parallel.policy import color_in_parallel
from .problem import Problem, problem_of_rows
from .random import random_state
from .result import Coloring
from .serial.bounds import lower_bound
from .serial.clusters import problem_of_runs
from .serial.conflicts import conflicts_of
from .serial.dealing import dealt
from .serial.efforts import EFFORTS, balanced, reduced
from .serial.first_fit import first_fit, fit_small_elements
from .serial.masks import Masks, even_out_masks, fitted_on_masks
from .serial.orderings import ordered


def _serially(
    problem: Problem, options: Options, weights: np.ndarray | None, given: np.ndarray | None
) -> Coloring:
    is_bare = (options.algorithm, options.effort, options.target) == ("natural", "fast", None)
    if is_bare and problem.memberships is None and (colors := fit_small_elements(problem)) is not None:
        coloring = Coloring(colors, weights=weights)
        return coloring._note(lower_bound=min(coloring.num_colors, 2))
    conflicts, effort, state = conflicts_of(problem), EFFORTS[options.effort], random_state(options.seed)
    first = first_fit(conflicts, ordered(conflicts, options.algorithm)) if given is None else given
    bound = lower_bound(conflicts, first, effort.bounding.on(conflicts))
    tight = reduced(conflicts, first, bound, effort, state) if given is None else given
    even = balanced(conflicts, tight, int(first.max(initial=-1)) + 1, effort, options.target, weights, state)
    grouped = Coloring(even, weights=weights)._note(lower_bound=bound)
    return grouped if even is tight else grouped._note(loads_before=np.bincount(tight, weights))


def solve(
    problem: Problem,
    options: Options,
    weights: ArrayLike | None,
    runs: np.ndarray | None = None,
    given: np.ndarray | None = None,
) -> Coloring:
    """Color `problem`, or only balance the `given` colors. With `runs`, whole runs are the items."""
    loads = checked_weights(weights, problem.num_items)
    if runs is not None:
        of_runs = solve(problem_of_runs(problem, runs), options, np.bincount(runs, loads), given=given)
        coloring = Coloring(of_runs._colors[runs], weights=loads, clusters=runs)
        before = of_runs.loads_before if loads is not None else of_runs.loads_before.astype(np.int64)
        coloring._note(lower_bound=of_runs.lower_bound, loads_before=before)
    elif options.algorithm == "parallel":
        coloring = color_in_parallel(problem, options.effort, options.target, loads, options.seed)
    else:
        coloring = _serially(problem, options, loads, given)
    bound = problem.true_bound(coloring.lower_bound)
    return coloring._note(lower_bound=bound, target=options.target, labels=problem.labels)


def _on_masks(masks: Masks, target: float | None, weights: np.ndarray | None) -> Coloring:
    before = masks.sizes.copy() if weights is None else np.bincount(masks.colors, weights)
    if target is not None and weights is None:
        even_out_masks(masks, target)
    coloring = Coloring._of_groups(grouped_by_sizes(masks.colors, masks.sizes), weights)
    return coloring._note(lower_bound=masks.busiest, loads_before=before)


def solve_rows(rows: Rows, num_particles: int, options: Options, weights: ArrayLike | None) -> Coloring:
    """`solve` for constraints. It walks their conflicts only where one pass on bits falls short."""
    loads, is_fast, target = checked_weights(weights, rows.size), options.effort == "fast", options.target
    quick = None
    if options.algorithm in ("mcs", "natural"):
        if (masks := fitted_on_masks(rows, num_particles)) is not None:
            quick = _on_masks(masks, target, loads) if is_fast or len(masks.sizes) == masks.busiest else None
        elif target is not None and (colors := dealt(rows, num_particles)) is not None:
            quick = Coloring(colors, weights=loads)._note(lower_bound=int(colors.max()) + 1)
    if quick is not None:
        if target is None or is_even(quick._loads, target, loads is None):
            return quick._note(target=target)
        if is_fast:
            return solve(problem_of_rows(rows, num_particles), options, loads, given=quick._colors)._note(
                loads_before=quick.loads_before
            )
    return solve(problem_of_rows(rows, num_particles), options, loads)
