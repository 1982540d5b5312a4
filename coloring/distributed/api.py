"""The public functions that color over ranks. They check the input, and send each rank its part."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...arrays.arguments import MAX_ID, one_of, whole_number
from ...runtime.devices import host_view
from ..loads import checked_weights
from ..options import Options
from ..serial.conflicts import conflicts_of
from ..serial.orderings import ORDERINGS
from .constraints import constraints_as_elements, gather_static
from .directory import fetch_values, own_slice
from .halo import Halo
from .ownership import checked_ranges
from .partitioning import Repartition, repartition_nodes
from .policy import solve_across
from .result import DistributedColoring, Layout
from .routing import route_elements
from .shares import checked_share
from .team import Team


def _require_same_call(
    team: Team, options: Options, ownership: Any, owners: Any, partition: Any, weights: ArrayLike | None
) -> None:
    """Check that the owners are chosen in at most one way, and that all ranks have the same settings."""
    is_given = {
        "ownership": ownership is not None,
        "owners": owners is not None,
        "partition": partition is not False,
    }
    if sum(is_given.values()) > 1:
        raise ValueError("give only one of ownership, owners and partition")
    team.roll_call(
        {
            "algorithm": options.algorithm,
            "effort": options.effort,
            "balance": None if options.target is None else float(options.target),
            "seed": options.seed,
            **{f"whether to give {name}": answer for name, answer in is_given.items()},
            "whether partition is True": partition is True,
            "whether to give weights": weights is not None,
        }
    )


def _send_weights_to_owners(team: Team, weights: ArrayLike, repartition: Repartition) -> np.ndarray:
    """Return the weights of the nodes that this rank comes to own, given weights in the user's numbering."""
    checked = np.asarray(checked_weights(weights, host_view(weights, "weights").size))
    homes, home_weights = own_slice(team, checked, int(repartition.ranges[-1]), "weights")
    return fetch_values(team, homes, home_weights, repartition.old_ids)


def color_on(
    team: Team,
    source: Any,
    options: Options,
    num_nodes: int | None = None,
    ownership: Any = None,
    weights: ArrayLike | None = None,
    owners: Any = None,
    partition: Any = False,
    static: np.ndarray | None = None,
) -> DistributedColoring:
    """Do what `color` does, inside `team.together()`. `static` is only recorded, as in `Layout`."""
    one_of(options.algorithm, "algorithm", ORDERINGS)
    if partition is None or isinstance(partition, bool | np.bool_):
        partition = bool(partition)
    _require_same_call(team, options, ownership, owners, partition, weights)
    given_ranges = None if ownership is None else checked_ranges(team, ownership)
    rows, ranges = checked_share(team, source, num_nodes, given_ranges)

    repartition = None
    if owners is not None or partition is not False:
        repartition = repartition_nodes(team, rows, int(ranges[-1]), owners, partition)
        rows = repartition.renumber_rows(team, rows)
        ranges = repartition.ranges
        if weights is not None:
            weights = _send_weights_to_owners(team, weights, repartition)

    part, problem = route_elements(team, rows, ranges)
    own_weights = checked_weights(weights, part.num_owned)
    halo = Halo(team, part)
    conflicts = conflicts_of(problem)
    del problem, rows  # They are as large as the input.
    found, bound = solve_across(halo, conflicts, options, own_weights)
    layout = Layout(part.ranges, repartition, static)
    own_colors = found.colors[: part.num_owned]
    return DistributedColoring(team, layout, own_colors, found.sizes, own_weights, bound, options.target)


def color(
    comm: Any,
    source: Any,
    *,
    num_nodes: int | None = None,
    ownership: Any = None,
    owners: ArrayLike | None = None,
    partition: Any = False,
    algorithm: str = "mcs",
    effort: str = "default",
    balance: float | None = 1.05,
    weights: ArrayLike | None = None,
    seed: int = 0,
) -> DistributedColoring:
    """Color nodes so that no two in one element share a color, and give each rank its own nodes' colors.

    Bad input on any rank raises the same error on all.

    Args:
        comm: An mpi4py communicator.
        source: Any share of the edges or elements, as an (m, k) array of global ids padded with -1,
            or a list of lists. Or this rank's rows of a square SciPy sparse matrix, with all its columns.
        num_nodes: The node count over all ranks, if it exceeds the highest id plus one.
        ownership: This rank's (start, stop), or every rank's start and then the node count. By default
            a rank owns its rows of a matrix, and an even share otherwise.
        owners: The rank of each node, from any partitioner: all of them on every rank, or a slice on each.
        partition: True has METIS choose the owners, on rank 0. For a graph that is too large for that, pass
            the nodes' coordinates, laid out as `owners` is.
        weights: The cost of each node that this rank owns, or with `owners` or `partition`, laid out alike.
        seed: With the same shares on as many ranks, one seed gives one result.

    The other arguments are as for `colorsweep.coloring.color`, and must be the same on every rank.
    """
    team = Team(comm)
    with team.together():
        options = Options(effort, balance, seed, algorithm)
        return color_on(team, source, options, num_nodes, ownership, weights, owners, partition)


def color_constraints(
    comm: Any,
    rows: Any,
    *,
    static: Any = None,
    num_nodes: int | None = None,
    algorithm: str = "mcs",
    effort: str = "default",
    balance: float | None = 1.05,
    weights: ArrayLike | None = None,
    seed: int = 0,
) -> DistributedColoring:
    """Color each rank's constraints so that no two that move one particle share a color, on any rank.

    Args:
        rows: This rank's constraints, as an (m, k) array of global ids padded with -1, or a list of lists.
        static: Global ids, or a mask, of particles that are only read. Any rank may name them.
        num_nodes: The particle count, to check ids against.
        weights: The cost of each of this rank's rows.

    The other arguments are as for `color`.
    """
    team = Team(comm)
    with team.together():
        options = Options(effort, balance, seed, algorithm)
        static_ids = gather_static(team, static)
        if num_nodes is not None:
            num_nodes = whole_number(num_nodes, "num_nodes", 0, MAX_ID)
        elements, ranges = constraints_as_elements(team, rows, static_ids, num_nodes)
        ownership = ranges[team.rank : team.rank + 2]
        return color_on(team, elements, options, ownership=ownership, weights=weights, static=static_ids)
