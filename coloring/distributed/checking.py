"""Check any coloring that is spread over ranks, against the elements themselves."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...arrays.arguments import MAX_ID, integer_array
from ...runtime.devices import host_view
from ..checking import MAX_NAMED, Verdict, clashing_pairs, describe_conflicts
from ..groups import compact_numbers
from ..result import Coloring
from .constraints import constraints_as_elements, gather_static
from .directory import send_home
from .halo import Halo
from .ownership import even_ranges, ranges_of_lengths
from .result import DistributedColoring, Layout, layout_of
from .routing import route_elements
from .shares import checked_share
from .team import Team


@dataclass(frozen=True, eq=False)
class DistributedVerdict(Verdict):
    """The result of `check`. It is true, on every rank, if the whole coloring is valid.

    Attributes:
        conflicts: As in `Verdict`, in int64 global ids: the pairs whose lower node this rank owns.
        num_conflicts: The number of conflicts over all ranks.
    """

    num_conflicts: int
    # The first few conflicts over all ranks. Each row has two nodes and their color.
    _first: np.ndarray = field(repr=False)

    def __bool__(self) -> bool:
        return self.num_conflicts == 0

    def __str__(self) -> str:
        return describe_conflicts(self.num_conflicts, self._first[:, :2])


def first_conflicts(verdict: DistributedVerdict) -> np.ndarray:
    """Return the first few conflicts over all ranks, as rows of two nodes and their color."""
    return verdict._first


def owned_colors(colors: Any) -> np.ndarray:
    """Check the colors of this rank's nodes, given as an array or a coloring, and return them as int64."""
    given = colors.colors if isinstance(colors, DistributedColoring | Coloring) else colors
    array = host_view(integer_array(given, "colors"), "colors")
    if array.size and not 0 <= int(array.min()) <= int(array.max()) <= MAX_ID:
        bad = int(array.argmin() if array.min() < 0 else array.argmax())
        raise ValueError(f"colors must be from 0 to 2**63 - 1, but colors[{bad}] is {array[bad]}")
    return array.astype(np.int64)


def _is_partitioned(colors: Any) -> bool:
    """Return whether these are the colors of scattered nodes, rather than of one range of them."""
    return isinstance(colors, DistributedColoring) and layout_of(colors).repartition is not None


def _concatenate_on_root(team: Team, array: np.ndarray) -> np.ndarray:
    """Return all ranks' arrays end to end on rank 0, and an empty array on the others."""
    return np.concatenate([array[:0], *team.gather(array)])


def colors_in_use(team: Team, colors: np.ndarray) -> np.ndarray:
    """Return the different values among all ranks' `colors`, sorted."""
    in_use = np.unique(_concatenate_on_root(team, np.unique(colors)))
    return np.asarray(team.broadcast(in_use))


def verdict_on(
    team: Team, source: Any, colors: np.ndarray, num_nodes: int | None = None
) -> DistributedVerdict:
    """Find the conflicts in a coloring of vertices, of which each rank has one slice, in rank order."""
    rows, ranges = checked_share(team, source, num_nodes, ranges_of_lengths(team, len(colors)))
    part, problem = route_elements(team, rows, ranges)
    del rows
    with_ghosts = np.concatenate([colors, Halo(team, part).ghost_values(colors)])
    local_pairs = clashing_pairs(problem, compact_numbers(with_ghosts))
    pairs = np.sort(part.global_ids(local_pairs), axis=1)

    # Several ranks may see a conflict. The owner of its lower node reports it.
    lower_nodes = pairs[:, 0]
    pairs = pairs[(lower_nodes >= part.start) & (lower_nodes < part.stop)]
    pairs = pairs[np.lexsort([pairs[:, 1], pairs[:, 0]])]

    own_first = pairs[:MAX_NAMED]
    with_colors = np.column_stack([own_first, colors[own_first[:, 0] - part.start]])
    first = team.broadcast(_concatenate_on_root(team, with_colors)[:MAX_NAMED])
    return DistributedVerdict(pairs, team.sum_of_counts(len(pairs)), first)


def adopt_colors(team: Team, matrix: Any, ranges: np.ndarray, colors: Any) -> DistributedColoring:
    """Return a user's colors of this rank's rows, renumbered from 0 with no gaps. A conflict is an error."""
    given = owned_colors(colors)
    if team.largest(_is_partitioned(colors)):
        given = send_home(team, ranges, colors.nodes, given)
    if len(given) != matrix.shape[0]:
        raise ValueError(f"there are {len(given)} colors for {matrix.shape[0]} rows")
    verdict = verdict_on(team, matrix, given)
    if not verdict:
        raise ValueError(f"the coloring has {verdict}")
    in_use = colors_in_use(team, given)
    compact = np.searchsorted(in_use, given).astype(np.int32)
    sizes = team.sum(np.bincount(compact, minlength=len(in_use)))
    return DistributedColoring(team, Layout(ranges), compact, sizes)


def check(
    comm: Any,
    source: Any,
    colors: Any,
    *,
    num_nodes: int | None = None,
    constraints: bool = False,
    static: Any = None,
) -> DistributedVerdict:
    """Find the conflicts in a coloring of which each rank has one slice, in rank order.

    `colors` is a DistributedColoring or an array. The other arguments are as for `color`; the
    elements need not be shared out as they were then. With `constraints`, the colors are those of this
    rank's rows, as for `color_constraints`.
    """
    team = Team(comm)
    with team.together():
        own = owned_colors(colors)
        team.roll_call({"constraints": bool(constraints), "partitioning": _is_partitioned(colors)})
        if constraints:
            elements, ranges = constraints_as_elements(team, source, gather_static(team, static), num_nodes)
            num_rows = ranges[team.rank + 1] - ranges[team.rank]
            if len(own) != num_rows:
                raise ValueError(f"there are {len(own)} colors for {num_rows} rows")
            return verdict_on(team, elements, own)
        if static is not None:
            raise ValueError("static applies to constraint colorings; pass constraints=True")
        if _is_partitioned(colors):
            own = send_home(team, even_ranges(colors.num_nodes, team.size), colors.nodes, own)
        return verdict_on(team, source, own, num_nodes)
