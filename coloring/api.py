"""`color`, `color_constraints` and `balance`: each makes a problem of its input, for the policy to solve."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays.arguments import whole_number
from ..arrays.libraries import library_of
from ..runtime.foreign import on_gpu
from .checking import valid_colors
from .limits import Limits, evened, solve_within
from .options import Options
from .parallel.sources import gpu_constraints, gpu_vertices
from .policy import solve, solve_rows
from .problem import constraint_problem, moved_rows, problem_of, vertex_problem, within
from .result import Coloring
from .serial.clusters import find_runs


def _require_parallel(options: Options, limits: Limits, name: str) -> None:
    if limits:
        raise ValueError(
            f"max_colors, max_group_size and fixed work on the host; copy the {name} with to_host"
        )
    if options.algorithm != "parallel":
        raise TypeError(
            f'{name} is on the GPU, where only algorithm="parallel" runs; use that, or copy it with to_host'
        )


def color(
    source: Any,
    *,
    bending: bool = False,
    distance: int = 1,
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
    options, limits = Options(effort, balance, seed, algorithm), Limits(max_colors, max_group_size, fixed)
    if on_gpu(source):
        _require_parallel(options, limits, "elements")
        if bending:
            raise ValueError("bending finds hinges on the host; on the GPU, add the hinges as rows")
    problem = (
        gpu_vertices(source, num_nodes) if on_gpu(source) else vertex_problem(source, num_nodes, bending)
    )
    problem = within(distance, problem)
    coloring = solve_within(problem, options, weights, limits) if limits else solve(problem, options, weights)
    return coloring._note(
        _of_constraints=False, _bending=bool(bending), _distance=distance, _effort=effort
    )._for(library_of(source))


def color_constraints(
    rows: Any,
    *,
    static: Any = None,
    cluster: int | None = None,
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
            solves in turn, and color the clusters. See `Coloring.clusters`.
        num_nodes: The particle count, to check indices against.

    The other arguments are as for `color`.

    >>> color_constraints([[0, 1], [0, 2], [0, 3]], static=[0]).num_colors
    1
    """
    options, limits = Options(effort, balance, seed, algorithm), Limits(max_colors, max_group_size, fixed)
    if on_gpu(rows):
        _require_parallel(options, limits, "rows")
        if cluster is not None:
            raise ValueError(
                "clusters are grown on the host; copy the rows with to_host, or leave cluster out"
            )
        coloring = solve(gpu_constraints(rows, static, num_nodes), options, weights)
    elif cluster is not None:
        if limits:
            raise ValueError("cluster can't go with max_colors, max_group_size or fixed")
        problem = constraint_problem(rows, static, num_nodes)
        coloring = solve(problem, options, weights, find_runs(problem, whole_number(cluster, "cluster", 1)))
    elif limits:
        coloring = solve_within(constraint_problem(rows, static, num_nodes), options, weights, limits)
    else:
        coloring = solve_rows(*moved_rows(rows, static, num_nodes), options, weights)
    return coloring._note(_of_constraints=True, _has_static=static is not None, _effort=effort)._for(
        library_of(rows)
    )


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
    options, problem = (
        Options(effort, target, seed),
        problem_of(source, constraints, static, num_nodes, bending, distance),
    )
    if weights is None and isinstance(colors, Coloring):
        weights = colors._weights
    given, runs = valid_colors(problem, colors)
    library = library_of(source, colors.colors if isinstance(colors, Coloring) else colors)
    if isinstance(colors, Coloring) and colors._is_limited:
        held = np.isin(np.arange(problem.num_items), [] if colors._fixed is None else colors._fixed)
        coloring = evened(problem, colors._colors, held, colors._max_group_size, options, weights)
        coloring._note(lower_bound=colors.lower_bound)
    else:
        coloring = solve(problem, options, weights, runs, given)
    facts = {"_of_constraints": bool(constraints), "_bending": bool(bending), "_distance": distance}
    return coloring._note(**facts)._for(library)
