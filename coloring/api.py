"""The public functions that color, balance and check. Each first turns its input into a `Problem`."""

import sys
import warnings
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from ..arrays.arguments import one_of, whole_number
from ..arrays.libraries import library_of
from ..runtime.devices import to_host
from ..runtime.foreign import on_gpu
from .advice import describe_missed_target
from .checking import Verdict, find_conflicts, valid_colors
from .limits import Limits, balance_within_limits, solve_rows_within_limits, solve_within_limits
from .options import Options
from .parallel.sources import gpu_constraint_problem, gpu_vertex_problem
from .policy import solve, solve_clusters, solve_moving_items, solve_rows
from .problem import constraint_problem, moved_rows, problem_of, vertex_problem, within, without_static
from .record import Provenance
from .result import Coloring, arrays_of, is_limited, new_coloring, provenance_of, unwrap_colors
from .serial.blocks import find_blocks
from .serial.clusters import find_clusters

# A miss is large if the ratio is this factor above the target, and the groups differ by over a few items.
_LARGE_MISS = 1.25
_FEW_ITEMS = 4


def _require_gpu_support(options: Options, limits: Limits, name: str) -> None:
    """Refuse the options that can't run on the GPU, where the argument called `name` is."""
    if limits.are_given:
        raise ValueError(
            f"max_colors, max_group_size and fixed work on the host; copy the {name} with to_host"
        )
    if options.algorithm != "parallel":
        raise TypeError(
            f'{name} is on the GPU, where only algorithm="parallel" runs; use that, or copy it with to_host'
        )


def _warning_if_uneven(coloring: Coloring) -> Coloring:
    """Return a coloring, and warn the user's own code if it has missed its balance target by far."""
    caller = sys._getframe(2).f_globals.get("__name__", "")
    # Our own callers say it in their own words, and fixed items can't move, as the user knows.
    if coloring.target is None or caller.startswith("colorsweep.") or is_limited(coloring):
        return coloring
    arrays = arrays_of(coloring)
    # A cluster moves as a whole, so it counts as one item.
    num_movable = (
        arrays.num_items if arrays.clusters is None else int(to_host(arrays.clusters).max(initial=0)) + 1
    )
    mean_weight = arrays.loads.sum() / max(num_movable, 1)
    if coloring.ratio > _LARGE_MISS * coloring.target and np.ptp(arrays.loads) > _FEW_ITEMS * mean_weight:
        warnings.warn(describe_missed_target(coloring), stacklevel=3)
    return coloring


def color(
    source: Any,
    *,
    bending: bool = False,
    distance: int = 1,
    static: Any = None,
    num_nodes: int | None = None,
    algorithm: str = "mcs",
    effort: str = "default",
    balance: float | None = 1.05,
    weights: ArrayLike | None = None,
    max_colors: int | None = None,
    max_group_size: int | None = None,
    fixed: ArrayLike | None = None,
    seed: int = 0,
) -> Coloring:
    """Color vertices so that no two in one element share a color.

    Args:
        source: A Mesh, an (m, k) array of elements padded with -1, a mesh of trimesh, meshio or
            scikit-fem, a NetworkX graph, or a square SciPy sparse matrix.
        bending: Also keep apart the four vertices of each hinge, however polygons are cut into
            triangles.
        distance: With 2, also keep apart vertices that have a neighbor in common.
        static: Indices, or a mask, of vertices that no item changes. They cause no conflict, and are spread
            evenly over the groups.
        num_nodes: For an array, the node count if it exceeds the highest index plus one.
        algorithm: The order of the first pass: "mcs", "greedy", "smallest-last", "dsatur", or "natural",
            which is the input's own.
            "parallel" runs on CPU threads, or on the GPU for an array that is there.
        effort: "fast" is that pass alone. "default" and "best" then search for fewer colors.
        balance: The ratio of largest group to smallest to aim for. If the fewest colors found
            can't reach it and a few more can, the result has more, but never more than the first
            pass. None gives the fewest outright. See `Coloring.balanced`.
        weights: Each item's cost, to balance by in place of counts.
        max_colors: Items that find no place in so many colors go to `Coloring.overflow`, to be run in turn.
        max_group_size: The most items of one color. It takes as many colors as that needs.
        fixed: A color for each item, which it keeps, or -1 for one that is free.
        seed: One seed gives one result, on any machine.

    >>> color([[0, 1, 2], [0, 2, 3], [0, 3, 1]])
    <Coloring: 4 items, 4 colors, ratio 1.000>
    """
    options = Options(effort=effort, target=balance, seed=seed, algorithm=algorithm)
    limits = Limits(max_colors, max_group_size, fixed)
    if on_gpu(source):
        _require_gpu_support(options, limits, "elements")
        if bending:
            raise ValueError("bending finds hinges on the host; on the GPU, add the hinges as rows")
        problem = gpu_vertex_problem(source, num_nodes)
    else:
        problem = vertex_problem(source, num_nodes, bending)
    problem = without_static(within(distance, problem), static)

    if limits.are_given:
        solution = solve_within_limits(problem, options, weights, limits)
    elif problem.is_static is not None:
        solution = solve_moving_items(problem, options, weights)
    else:
        solution = solve(problem, options, weights)
    provenance = Provenance(
        lower_bound=solution.lower_bound,
        target=balance,
        loads_before=solution.loads_before,
        effort=effort,
        of_constraints=False,
        static_vertices=problem.is_static,
        bending=bool(bending),
        distance=distance,
        fixed_items=solution.fixed_items,
        max_group_size=max_group_size,
    )
    return _warning_if_uneven(new_coloring(solution.arrays, provenance, problem.labels, library_of(source)))


def color_constraints(
    rows: Any,
    *,
    static: Any = None,
    cluster: int | Literal["auto"] | None = None,
    num_nodes: int | None = None,
    algorithm: str = "mcs",
    effort: str = "default",
    balance: float | None = 1.05,
    weights: ArrayLike | None = None,
    max_colors: int | None = None,
    max_group_size: int | None = None,
    fixed: ArrayLike | None = None,
    seed: int = 0,
) -> Coloring:
    """Color constraints so that no two that move one particle share a color.

    Args:
        rows: Each constraint's particles: an (m, k) array padded with -1, a list of lists, or
            the rows of a SciPy sparse matrix.
        static: Indices, or a mask, of particles that are only read. They cause no conflict.
        cluster: Join up to this many neighboring constraints into a cluster that one thread
            solves in turn, and color the clusters. See `Coloring.clusters`. "auto" makes blocks that fit a
            CPU's cache, which is the quickest schedule for a few threads.
        num_nodes: The particle count, to check indices against.

    The other arguments are as for `color`.

    >>> color_constraints([[0, 1], [0, 2], [0, 3]], static=[0]).num_colors
    1
    """
    options = Options(effort=effort, target=balance, seed=seed, algorithm=algorithm)
    limits = Limits(max_colors, max_group_size, fixed)
    if on_gpu(rows):
        _require_gpu_support(options, limits, "rows")
        if cluster is not None:
            raise ValueError(
                "clusters are grown on the host; copy the rows with to_host, or leave cluster out"
            )
        solution = solve(gpu_constraint_problem(rows, static, num_nodes), options, weights)
    elif cluster is not None:
        if limits.are_given:
            raise ValueError("cluster can't go with max_colors, max_group_size or fixed")
        problem = constraint_problem(rows, static, num_nodes)
        if isinstance(cluster, str):
            one_of(cluster, "cluster, if it is no number,", ["auto"])
            clusters = find_blocks(problem)
        else:
            clusters = find_clusters(problem, whole_number(cluster, "cluster", 1))
        solution = solve_clusters(problem, options, weights, clusters)
    elif limits.are_given:
        solution = solve_rows_within_limits(*moved_rows(rows, static, num_nodes), options, weights, limits)
    else:
        moved, num_particles = moved_rows(rows, static, num_nodes)
        solution = solve_rows(moved, num_particles, options, weights)
    provenance = Provenance(
        lower_bound=solution.lower_bound,
        target=balance,
        loads_before=solution.loads_before,
        effort=effort,
        of_constraints=True,
        has_static=static is not None,
        fixed_items=solution.fixed_items,
        max_group_size=max_group_size,
    )
    return _warning_if_uneven(new_coloring(solution.arrays, provenance, library=library_of(rows)))


def balance(
    source: Any,
    colors: Any,
    target: float | None = 1.05,
    *,
    bending: bool = False,
    distance: int = 1,
    num_nodes: int | None = None,
    constraints: bool = False,
    static: Any = None,
    effort: str = "default",
    weights: ArrayLike | None = None,
    seed: int = 0,
) -> Coloring:
    """Even out the groups of a valid coloring, as a new Coloring.

    It never adds a color or makes the ratio worse, and keeps to the limits that the coloring was made
    with. The arguments are as for `check` and `color`.

    >>> balance([[0, 1]], [0, 1, 0, 0], num_nodes=4).sizes.tolist()
    [2, 2]
    """
    options = Options(effort=effort, target=target, seed=seed)
    problem = problem_of(source, constraints, static, num_nodes, bending, distance)
    if weights is None and isinstance(colors, Coloring):
        weights = arrays_of(colors).weights
    checked, clusters = valid_colors(problem, unwrap_colors(colors))
    library = library_of(source, colors.colors if isinstance(colors, Coloring) else colors)

    max_group_size = None
    if isinstance(colors, Coloring) and is_limited(colors):
        before = provenance_of(colors)
        max_group_size = before.max_group_size
        is_fixed = np.zeros(problem.num_items, bool)
        if before.fixed_items is not None:
            is_fixed[before.fixed_items] = True
        # The checked colors are renumbered, which would break the fixed ones and lose the overflow.
        original = to_host(arrays_of(colors).colors)
        solution = balance_within_limits(
            problem, original, is_fixed, max_group_size, options, weights, before.lower_bound
        )
    elif clusters is not None:
        solution = solve_clusters(problem, options, weights, clusters, given_colors=checked)
    else:
        solution = solve(problem, options, weights, given_colors=checked)
    provenance = Provenance(
        lower_bound=solution.lower_bound,
        target=target,
        loads_before=solution.loads_before,
        of_constraints=bool(constraints),
        static_vertices=problem.is_static,
        bending=bool(bending),
        distance=distance,
        fixed_items=solution.fixed_items,
        max_group_size=max_group_size,
    )
    return _warning_if_uneven(new_coloring(solution.arrays, provenance, problem.labels, library))


def check(
    source: Any,
    colors: Any,
    *,
    bending: bool = False,
    distance: int = 1,
    num_nodes: int | None = None,
    constraints: bool = False,
    static: Any = None,
) -> Verdict:
    """Find the conflicts in a Coloring, an array of colors, or a dictionary of them by label.

    `source`, `bending`, `distance`, `static` and `num_nodes` are as for `color`. With `constraints`,
    the items are the rows of `source`, as for `color_constraints`. An overflow conflicts with nothing.

    >>> print(check([[0, 1], [1, 2]], [0, 1, 1]))
    1 conflict: items 1 and 2
    >>> bool(check([[0, 1], [1, 2]], [0, 1], constraints=True))
    True
    """
    problem = problem_of(source, constraints, static, num_nodes, bending, distance)
    library = library_of(source, colors)
    return Verdict(library.array(find_conflicts(problem, unwrap_colors(colors))))
