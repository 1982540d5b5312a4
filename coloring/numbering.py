"""Numberings that keep a colored sweep in the cache. Our solvers use them too.

An *order* lists the old index of each new one. Its inverse, the *ranks*, lists the new index of each old one.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..arrays.libraries import Library, library_of
from ..arrays.rows import Rows, frozen, row_span, stable_order
from ..runtime.compiling import compiled
from ..runtime.devices import to_host
from ..runtime.kinds import Array
from .problem import Problem, num_nodes_used, particle_rows
from .record import build_arrays_with_overflow
from .result import Coloring, arrays_of, new_coloring, provenance_of, unedited_arrays
from .serial.conflicts import Conflicts, conflicts_of, is_crowded, neighbor, neighborhood

# Two numberings are compared on a sample of at most this many pairs.
_MAX_SAMPLED_PAIRS = 100_003
# A given numbering is kept unless its pairs lie more than this many times as far apart as in ours.
_TOLERATED_SPREAD = 4


@compiled
def _breadth_first(conflicts: Conflicts, roots: np.ndarray, order: np.ndarray, is_seen: np.ndarray) -> None:
    """Fill `order` by a search from each of `roots` that is not yet reached. `order` is the queue too."""
    head = 0
    tail = 0
    for root in roots:
        if not is_seen[root]:
            order[tail] = root
            is_seen[root] = True
            tail += 1
        while head < tail:
            if not is_crowded(conflicts, order[head]):
                for at in range(*neighborhood(conflicts, order[head])):
                    other = neighbor(conflicts, at)
                    if not is_seen[other]:
                        order[tail] = other
                        is_seen[other] = True
                        tail += 1
            head += 1


def _total_spread(pairs: np.ndarray) -> int:
    """Return the sum over (m, 2) pairs of how far apart their two indices are."""
    return np.abs(np.diff(pairs)).sum()


def local_order(elements: Rows, count: int, keep_if_local: bool = False) -> np.ndarray:
    """Return `count` nodes in breadth-first order, so that neighbors are close and a thread has one patch.

    `keep_if_local` is for elements that are pairs: it returns the given order unless that is far worse.
    """
    conflicts = conflicts_of(Problem(count, elements))
    given_order = np.arange(count, dtype=np.int32)
    order = given_order.copy()
    # The first search ends on the rim, and a search from the rim has narrow fronts.
    for _ in range(2):
        roots = order[::-1].copy()
        _breadth_first(conflicts, roots, order, np.zeros(count, bool))
    if not keep_if_local:
        return order
    pairs = elements.table()[:: 1 + elements.size // _MAX_SAMPLED_PAIRS]
    is_local = _total_spread(pairs) <= _TOLERATED_SPREAD * _total_spread(inverse(order)[pairs])
    return given_order if is_local else order


def matrix_order(matrix: Any) -> np.ndarray:
    """Return the rows of a CSR matrix in an order that keeps coupled rows close, as `local_order` does.

    Columns beyond the last row are not listed.
    """
    num_rows, num_columns = matrix.shape
    entries = matrix.tocoo(copy=False)
    pairs = Rows.uniform(np.column_stack([entries.row, entries.col]))
    order = local_order(pairs, num_columns, keep_if_local=True)
    return order[order < num_rows]


def inverse(order: np.ndarray) -> np.ndarray:
    """Return the inverse of a permutation, as int32."""
    ranks = np.empty(len(order), np.int32)
    ranks[order] = np.arange(len(order), dtype=np.int32)
    return ranks


@compiled
def _find_lowest_nodes(rows: Rows, lowest: np.ndarray) -> None:
    """Lower `lowest[row]` to the lowest node of each row."""
    for row in range(rows.size):
        for at in range(*row_span(rows, row)):
            if rows.entries[at] >= 0:
                lowest[row] = min(lowest[row], rows.entries[at])


def nearby_rows(rows: Rows, num_nodes: int) -> np.ndarray:
    """Return the rows in the order of their lowest nodes, so that a sweep moves steadily through memory."""
    lowest = np.full(rows.size, num_nodes, np.int32)  # Empty rows keep this, and come last.
    _find_lowest_nodes(rows, lowest)
    return stable_order(lowest, num_nodes + 1)


def renamed(rows: Rows, ranks: np.ndarray) -> Rows:
    """Return the rows with each node replaced by its new number in `ranks`. Padding stays -1."""
    entries = np.append(ranks, np.int32(-1))[rows.entries]
    entries.flags.writeable = False
    return rows._replace(entries=entries)


def in_solve_order(nearby: np.ndarray, coloring: Coloring) -> np.ndarray:
    """Return the items sorted by color, and within a color as they are listed in `nearby`.

    Clusters and the overflow run in turn, and so keep their own order. The overflow comes last.
    """
    arrays = arrays_of(coloring)
    if arrays.clusters is not None:
        return to_host(arrays.order).copy()
    # The sort takes the overflow's color -1 for padding, and leaves those items out.
    grouped = nearby[stable_order(to_host(arrays.colors)[nearby], arrays.num_colors)]
    return grouped if arrays.overflow is None else np.concatenate([grouped, arrays.overflow])


@dataclass(frozen=True, eq=False)
class Renumbering:
    """The result of `renumber`. Its arrays are int32, and of the library that the rows came from.

    Attributes:
        rows: The rows in their new order, with the nodes' new numbers, padded with -1.
        items, nodes: The old index of each new row, and of each new node.
        item_ranks, node_ranks: The new index of each old one.
        coloring: The same groups in the new numbering. The old coloring does not suit the new rows.
    """

    rows: Array
    items: Array
    nodes: Array
    item_ranks: Array
    node_ranks: Array
    coloring: Coloring


def _is_coloring_of_rows(coloring: Coloring, rows: Rows, min_nodes: int) -> bool:
    """Return whether a coloring is of the rows rather than of their nodes, or raise if it could be either."""
    of_constraints = provenance_of(coloring).of_constraints
    if of_constraints is not None:
        return of_constraints
    arrays = arrays_of(coloring)
    fits_rows = arrays.num_items == rows.size
    fits_nodes = arrays.num_items >= min_nodes and arrays.clusters is None
    if fits_rows and fits_nodes and arrays.num_items > 0:
        raise ValueError(
            f"{arrays.num_items} colors may be the rows' or the nodes'; pass constraints=True or False"
        )
    return bool(fits_rows)


def reordered_coloring(
    coloring: Coloring, order: np.ndarray, of_rows: bool | None = None, library: Library | None = None
) -> Coloring:
    """Return the coloring whose item i is the item `order[i]` of `coloring`, with all that is known of it.

    `of_rows` and `library`, if they are given, replace its own.
    """
    arrays = arrays_of(coloring)
    made = provenance_of(coloring)

    def reordered(values: np.ndarray | None) -> np.ndarray | None:
        return None if values is None else frozen(values[order])

    colors = to_host(arrays.colors)[order]
    new_arrays = build_arrays_with_overflow(colors, reordered(arrays.weights), reordered(arrays.clusters))
    fixed_items = None if made.fixed_items is None else np.sort(inverse(order)[made.fixed_items])
    static_vertices = reordered(made.static_vertices)
    provenance = replace(
        made,
        of_constraints=made.of_constraints if of_rows is None else bool(of_rows),
        fixed_items=fixed_items,
        static_vertices=static_vertices,
    )
    return new_coloring(new_arrays, provenance, reordered(coloring.labels), library or Library())


def renumber(
    rows: Any, coloring: Coloring, *, constraints: bool | None = None, num_nodes: int | None = None
) -> Renumbering:
    """Lay out rows and nodes so that a colored sweep reads memory in order.

    With a coloring of the rows, `coloring.offsets` cuts the new rows into its groups; with one of the nodes,
    it cuts the new nodes. Any overflow comes last.

    Args:
        rows: Constraints or elements, as for `color_constraints`.
        coloring: Of those rows, or of their nodes.
        constraints: Whether it is of the rows. It is needed only for a coloring that you made or loaded, when
            there are as many rows as nodes.
        num_nodes: The node count, if it exceeds the highest index plus one.

    >>> rows = np.array([[0, 3], [1, 2], [3, 1]])
    >>> new = renumber(rows, Coloring([0, 0, 1]))
    >>> np.array_equal(new.nodes[new.rows], rows[new.items])
    True
    """
    if not isinstance(coloring, Coloring):
        raise TypeError(f"renumber takes rows and then a Coloring, not a {type(coloring).__name__}")
    old_rows, num_nodes = particle_rows(rows, num_nodes)
    num_items = unedited_arrays(coloring).num_items
    nodes_used = num_nodes_used(old_rows)
    if constraints is None:
        constraints = _is_coloring_of_rows(coloring, old_rows, num_nodes or nodes_used)
    if constraints:
        fits = num_items == old_rows.size
        num_nodes = num_nodes or nodes_used
    else:
        fits = num_items >= nodes_used and num_nodes in (None, num_items)
        num_nodes = num_nodes or num_items
    if not fits:
        raise ValueError(
            f"there are {num_items} colors, for {old_rows.size} rows on {max(nodes_used, num_nodes)} nodes"
        )

    nodes = local_order(old_rows, num_nodes)
    items = nearby_rows(renamed(old_rows, inverse(nodes)), num_nodes).copy()
    if constraints:
        items = in_solve_order(items, coloring)
    else:
        nodes = in_solve_order(nodes, coloring)
    node_ranks = inverse(nodes)
    new_rows = renamed(old_rows.picked(items), node_ranks).table().copy()
    library = library_of(rows)
    return Renumbering(
        rows=library.array(new_rows),
        items=library.array(items),
        nodes=library.array(nodes),
        item_ranks=library.array(inverse(items)),
        node_ranks=library.array(node_ranks),
        coloring=reordered_coloring(coloring, items if constraints else nodes, constraints, library),
    )
