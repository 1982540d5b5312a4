"""Owners for nodes in any numbering, and the new numbering in which each rank has one range."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...arrays.arguments import integer_array
from ...arrays.rows import Rows, spans, stable_order, stacked
from ...meshes.mesh import checked_points
from ...runtime.devices import host_view
from ..problem import Problem
from ..serial.conflicts import conflicts_of
from .directory import fetch_values, own_slice, send_rows
from .ownership import even_ranges, ranges_of_lengths
from .team import Team

# The most indices that rank 0 gathers for METIS, which then needs a few gigabytes.
MAX_GATHERED = 100_000_000

_HALVINGS_PER_CUT = 24  # Points that are closer than this many halvings can resolve count as tied.


@dataclass(frozen=True)
class Repartition:
    """A new numbering of the nodes, in which each rank owns one range. Each rank has a slice of both maps.

    Attributes:
        homes: The range of old ids for which each rank keeps the new ones.
        new_ids: The new id of each old id in this rank's range of `homes`.
        ranges: The range of new ids that each rank owns.
        old_ids: The old id of each new id in this rank's range of `ranges`.
    """

    homes: np.ndarray
    new_ids: np.ndarray
    ranges: np.ndarray
    old_ids: np.ndarray

    def renumber_rows(self, team: Team, rows: Rows) -> Rows:
        """Return rows of old ids as rows of new ones."""
        entries = fetch_values(team, self.homes, self.new_ids, rows.entries)
        entries.flags.writeable = False
        return rows._replace(entries=entries)


def _adjacency(problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    """Return a graph for METIS, in CSR form. If the elements are too large to list, each becomes a chain."""
    conflicts = conflicts_of(problem)
    if conflicts.is_implied:
        entries = problem.cliques.entries
        row_of_entry = problem.cliques.row_of_entry()
        in_one_row = row_of_entry[:-1] == row_of_entry[1:]
        links = np.column_stack([entries[:-1], entries[1:]])[in_one_row]
        conflicts = conflicts_of(Problem(problem.num_items, Rows.uniform(links)))
    return conflicts.starts, conflicts.members


def _run_metis(shares: list[Rows], num_nodes: int) -> np.ndarray:
    """Return the owner of every node, given every rank's share of the elements."""
    owners = np.zeros(num_nodes, np.int32)
    num_ranks = len(shares)
    if num_nodes > num_ranks > 1:
        try:
            import pymetis
        except ImportError as error:
            raise ValueError("partition=True needs PyMetis, which the extra [mpi] has") from error
        elements = stacked([Rows.from_lengths(share.entries, share.lengths()) for share in shares])
        adjacency = pymetis.CSRAdjacency(*_adjacency(Problem(num_nodes, elements)))
        _, owners[:] = pymetis.part_graph(num_ranks, adjacency=adjacency)
    return owners


def _owners_by_graph(team: Team, rows: Rows, num_nodes: int) -> tuple[np.ndarray, np.ndarray]:
    """Have METIS choose the owners on rank 0. Return even ranges, and the owners of this rank's range."""
    num_indices = max(team.sum_of_counts(len(rows.entries)), num_nodes)
    if num_indices > MAX_GATHERED:
        raise ValueError(
            f"partition=True gathers the graph on one rank, and {num_indices:,} indices are too many; "
            "pass the nodes' coordinates as partition, or give owners"
        )
    shares = team.gather(rows._replace(entries=rows.entries.astype(np.int32)))
    homes = even_ranges(num_nodes, team.size)
    if team.rank == 0:
        owners = _run_metis(shares, num_nodes)
        counts = np.diff(homes)
    else:
        owners = np.empty(0, np.int32)
        counts = np.zeros(team.size, np.int64)
    return homes, team.all_to_all(owners, counts).values


def _count_below_cut(team: Team, coordinates: np.ndarray, low: float, high: float, wanted: int) -> int:
    """Return how many of this rank's sorted `coordinates` are among the `wanted` lowest of all ranks'.

    All of those are at least `low` and below `high`. The cut is found by halving, so no rank sees another's.
    """
    for _ in range(_HALVINGS_PER_CUT):
        cut = low / 2 + high / 2
        if team.sum_of_counts(int(np.searchsorted(coordinates, cut))) <= wanted:
            low = cut
        else:
            high = cut
    # Points that tie, as on a lattice, are shared out in rank order.
    own_below, own_up_to_high = np.searchsorted(coordinates, [low, high])
    own_tied = own_up_to_high - own_below
    below, tied = np.array(team.all_gather([own_below, own_tied])).T
    still_wanted = wanted - below.sum() - tied[: team.rank].sum()
    return int(own_below + np.clip(still_wanted, 0, own_tied))


def _owners_by_coordinates(team: Team, points: np.ndarray) -> np.ndarray:
    """Return an owner for each of this rank's points, by recursive coordinate bisection."""
    # Until a range of ranks is split, its first rank stands for all of it.
    owners = np.zeros(len(points), np.int32)
    unsplit = [(0, team.size)]
    while unsplit:
        first_rank, end_rank = unsplit.pop()
        if end_rank - first_rank < 2:
            continue
        inside = np.flatnonzero(owners == first_rank)
        own_points = points[inside]
        own_box = [own_points.min(axis=0, initial=np.inf), own_points.max(axis=0, initial=-np.inf)]
        boxes = np.array(team.all_gather(own_box))
        num_points = team.sum_of_counts(len(own_points))
        if num_points == 0:
            continue
        lows = boxes[:, 0].min(axis=0)
        highs = boxes[:, 1].max(axis=0)
        axis = int(np.argmax(highs - lows))

        middle_rank = (first_rank + end_rank) // 2
        wanted = num_points * (middle_rank - first_rank) // (end_rank - first_rank)
        order = np.argsort(own_points[:, axis], kind="stable")
        above_all = np.nextafter(highs[axis], np.inf)
        num_below = _count_below_cut(team, own_points[order, axis], lows[axis], above_all, wanted)
        owners[inside[order[num_below:]]] = middle_rank
        unsplit += [(first_rank, middle_rank), (middle_rank, end_rank)]
    return owners


def _checked_owners(team: Team, owners: Any, num_nodes: int) -> tuple[np.ndarray, np.ndarray]:
    """Check a user's `owners`. Return the ranges of their slices, and this rank's slice."""
    homes, own = own_slice(team, host_view(integer_array(owners, "owners"), "owners"), num_nodes, "owners")
    bad = np.flatnonzero((own < 0) | (own >= team.size))
    if len(bad):
        node = homes[team.rank] + bad[0]
        raise ValueError(f"node {node} has the owner {own[bad[0]]}, of {team.size} ranks")
    return homes, own


def _number_by_owner(team: Team, homes: np.ndarray, owners: np.ndarray) -> Repartition:
    """Number the nodes by owner, and then by old id. This rank has the `owners` of its range of `homes`."""
    _, old_ids = send_rows(team, owners, homes[team.rank] + np.arange(len(owners)))
    ranges = ranges_of_lengths(team, len(old_ids))

    # Each owner tells each home the first new id of the nodes that came from there.
    one_each = np.ones(team.size, np.int64)
    sent_counts = np.bincount(owners, minlength=team.size)
    received_counts = team.all_to_all(sent_counts, one_each).values
    first_id_by_home = ranges[team.rank] + np.cumsum(received_counts) - received_counts
    first_id_by_owner = team.all_to_all(first_id_by_home, one_each).values
    new_ids = np.empty(len(owners), np.int64)
    new_ids[stable_order(owners, team.size)] = spans(first_id_by_owner, sent_counts)
    return Repartition(homes, new_ids, ranges, old_ids)


def repartition_nodes(team: Team, rows: Rows, num_nodes: int, owners: Any, partition: Any) -> Repartition:
    """Return the new numbering for the argument `owners` or `partition` of `color`."""
    if partition is True:
        homes, home_owners = _owners_by_graph(team, rows, num_nodes)
    elif owners is None:
        homes, points = own_slice(team, checked_points(partition, "partition"), num_nodes, "partition")
        home_owners = _owners_by_coordinates(team, points)
    else:
        homes, home_owners = _checked_owners(team, owners, num_nodes)
    return _number_by_owner(team, homes, home_owners.astype(np.int32))
