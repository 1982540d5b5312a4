"""The public `HaloExchange`, by which users run their own colored sweeps over ranks."""

import itertools
from typing import Any, NamedTuple

import numpy as np

from ...arrays.arguments import whole_number
from ...arrays.rows import Rows, frozen, index_rows, spans
from ...runtime.devices import view
from .directory import fetch_values, send_rows
from .result import DistributedColoring, layout_of
from .routing import route_elements
from .shares import checked_share
from .team import Team, mpi

# The local nodes whose values go to each other rank, or come from it, in the order of the message.
_NodesByRank = dict[int, np.ndarray]


class _LocalMesh(NamedTuple):
    """The nodes that a rank holds, and when it writes them.

    Attributes:
        nodes: The global id of each local node.
        rows: The elements or constraints, in local nodes.
        written, write_colors: The rank writes local node `written[i]` during color `write_colors[i]`.
    """

    nodes: np.ndarray
    rows: Rows
    written: np.ndarray
    write_colors: np.ndarray


def _mesh_of_vertices(team: Team, source: Any, coloring: DistributedColoring) -> _LocalMesh:
    """Return this rank's vertices, followed by their neighbors, and every element that touches the former."""
    layout = layout_of(coloring)
    repartition = layout.repartition
    rows, ranges = checked_share(team, source, None, layout.ranges)
    if repartition is not None:
        rows = repartition.renumber_rows(team, rows)
    part, problem = route_elements(team, rows, ranges)
    ghosts = part.ghosts
    if repartition is not None:
        ghosts = fetch_values(team, ranges, repartition.old_ids, ghosts)
    nodes = np.concatenate([coloring.nodes, ghosts])
    return _LocalMesh(nodes, problem.cliques, np.arange(len(coloring.colors)), coloring.colors)


def _mesh_of_constraints(source: Any, colors: np.ndarray, static: np.ndarray) -> _LocalMesh:
    """Return this rank's constraints, and all the particles that they use."""
    rows = index_rows(source, "rows", wide=True)
    if rows.size != len(colors):
        raise ValueError(f"there are {len(colors)} colors for {rows.size} rows")
    is_particle = rows.entries >= 0
    is_moved = is_particle & ~np.isin(rows.entries, static)
    nodes = np.unique(rows.entries[is_particle]).astype(np.int64)
    local_entries = np.where(is_particle, np.searchsorted(nodes, rows.entries), -1)
    local_rows = rows._replace(entries=local_entries.astype(np.int32))
    return _LocalMesh(nodes, local_rows, local_entries[is_moved], colors[local_rows.row_of_entry()[is_moved]])


def _group_by_color_and_rank(
    num_colors: int, colors: np.ndarray, ranks: np.ndarray, nodes: np.ndarray
) -> list[_NodesByRank]:
    """Return the nodes of each color and rank, in the order that they are given in."""
    groups: list[_NodesByRank] = [{} for _ in range(num_colors)]
    order = np.lexsort([ranks, colors])
    starts = np.flatnonzero(np.diff(colors[order], prepend=-1) | np.diff(ranks[order], prepend=-1))
    for start, stop in itertools.pairwise([*starts.tolist(), len(order)]):
        first = order[start]
        groups[colors[first]][int(ranks[first])] = nodes[order[start:stop]]
    return groups


def _matching_pairs(left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the i and the j of every pair for which `left[i] == right[j]`, sorted by i."""
    order = np.argsort(right, kind="stable")
    sorted_right = right[order]
    starts = np.searchsorted(sorted_right, left, "left")
    lengths = np.searchsorted(sorted_right, left, "right") - starts
    return np.repeat(np.arange(len(left)), lengths), order[spans(starts, lengths)]


def _plan_messages(
    team: Team, mesh: _LocalMesh, num_colors: int
) -> tuple[list[_NodesByRank], list[_NodesByRank]]:
    """Return what this rank sends after each color, and what it receives.

    The ranks that read or write a node don't know of each other. All tell the rank `id % team.size`, which
    introduces them. A "source" is the node's local number on its writer, and a "target" that on a reader.
    """
    local_nodes = np.arange(len(mesh.nodes))
    readers, read_ids, targets = send_rows(team, mesh.nodes % team.size, mesh.nodes, local_nodes)
    own_ids = mesh.nodes[mesh.written]
    writers, written_ids, sources, colors = send_rows(
        team, own_ids % team.size, own_ids, mesh.written, mesh.write_colors
    )

    writes, reads = _matching_pairs(written_ids, read_ids)
    is_remote = writers[writes] != readers[reads]
    writes = writes[is_remote]
    reads = reads[is_remote]

    # Each writer hears of its readers, and tells them itself, so that both list a message in one order.
    _, destinations, sent_sources, sent_targets, sent_colors = send_rows(
        team, writers[writes], readers[reads], sources[writes], targets[reads], colors[writes]
    )
    senders, received_targets, received_colors = send_rows(team, destinations, sent_targets, sent_colors)
    sends = _group_by_color_and_rank(num_colors, sent_colors, destinations, sent_sources)
    receives = _group_by_color_and_rank(num_colors, received_colors, senders, received_targets)
    return sends, receives


class HaloExchange:
    """Keeps the copies of shared nodes alike, so that you can run your own colored sweep over ranks.

    Keep a value for each of `nodes`. For each color k, update this rank's `coloring.groups[k]`, and then call
    `update(values, k)`. The result is that of one process with the same colors.

    Args:
        source: For a coloring of vertices, any share of the elements; one that two ranks pass is listed
            twice. For a coloring of constraints, this rank's rows, as they were colored.

    Attributes:
        nodes: The int64 global id of each node that this rank holds. For vertices, `coloring.nodes` come
            first, and then their neighbors.
        rows: As int32 indices into `nodes`, padded with -1: every element that touches one of this rank's
            vertices, or this rank's constraints in their order.
    """

    def __init__(self, comm: Any, source: Any, coloring: DistributedColoring) -> None:
        team = Team(comm)
        self._team = team
        with team.together():
            if not isinstance(coloring, DistributedColoring):
                raise TypeError(f"coloring must be a DistributedColoring, not a {type(coloring).__name__}")
            layout = layout_of(coloring)
            num_ranks = len(layout.ranges) - 1
            if num_ranks != team.size:
                raise ValueError(f"the coloring is for {num_ranks} ranks, not {team.size}")
            if layout.static is None:
                mesh = _mesh_of_vertices(team, source, coloring)
            else:
                mesh = _mesh_of_constraints(source, coloring.colors, layout.static)
            self.nodes = frozen(mesh.nodes)
            self.rows = mesh.rows.table().copy()
            self._sends, self._receives = _plan_messages(team, mesh, coloring.num_colors)

    def update(self, values: np.ndarray, color: int | None = None) -> None:
        """Copy, in place, the values that one color has changed to the other ranks that hold them.

        `values` has a number or a row for each of `nodes`. With no `color`, all are sent, a color at a time.
        """
        team = self._team
        num_colors = len(self._sends)
        with team.together():
            values = view(values, "values", writable=True)
            if not isinstance(values, np.ndarray):
                raise TypeError("values must be on the host")
            if values.shape[:1] != self.nodes.shape:
                raise ValueError(
                    f"values has shape {values.shape}, but this rank holds {len(self.nodes)} nodes"
                )
            colors = range(num_colors) if color is None else [whole_number(color, "color", 0, num_colors - 1)]
            team.roll_call({"color": color, "the type of a value": (values.dtype, values.shape[1:])})
            with team.exchanging():
                for each in colors:
                    self._exchange(values, self._sends[each], self._receives[each])

    def _exchange(self, values: np.ndarray, sends: _NodesByRank, receives: _NodesByRank) -> None:
        """Send and receive the values of one color, as bytes, so that any type will do."""
        comm = self._team.comm
        outgoing = {rank: np.ascontiguousarray(values[nodes]) for rank, nodes in sends.items()}
        incoming = {rank: np.ascontiguousarray(values[nodes]) for rank, nodes in receives.items()}
        byte = mpi().BYTE
        requests = [comm.Irecv([buffer, byte], rank) for rank, buffer in incoming.items()]
        requests += [comm.Isend([message, byte], rank) for rank, message in outgoing.items()]
        mpi().Request.Waitall(requests)
        for rank, nodes in receives.items():
            values[nodes] = incoming[rank]
