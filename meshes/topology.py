"""Edges, triangles and hinges from elements, in linear time."""

import numpy as np

from ..arrays.rows import Rows, stable_order

MAX_HINGES = 200_000_000

# A cell's kind follows from its node count. Second-order cells list their corners first.
CELL_CORNERS = {4: 4, 10: 4, 5: 5, 13: 5, 14: 5, 6: 6, 15: 6, 18: 6, 8: 8, 20: 8, 27: 8}
_CELL_SIDES = {
    4: "01 12 20 03 13 23",
    5: "01 12 23 30 04 14 24 34",
    6: "01 12 20 34 45 53 03 14 25",
    8: "01 12 23 30 45 56 67 74 04 15 26 37",
}


def _row_starts(lengths: np.ndarray) -> np.ndarray:
    return np.cumsum(lengths) - lengths


def polygon_sides(faces: Rows) -> np.ndarray:
    lengths = faces.lengths()
    starts = _row_starts(lengths)
    following = np.roll(faces.entries, -1)
    following[starts + lengths - 1] = faces.entries[starts]
    return np.column_stack([faces.entries, following])


def cell_sides(cells: Rows) -> np.ndarray:
    lengths = cells.lengths()
    starts = _row_starts(lengths)
    sides = [np.empty((0, 2), np.int32)]
    for nodes in np.flatnonzero(np.bincount(lengths)).tolist():
        corners = np.array([[int(end) for end in side] for side in _CELL_SIDES[CELL_CORNERS[nodes]].split()])
        sides.append(cells.entries[starts[lengths == nodes, None, None] + corners].reshape(-1, 2))
    return np.concatenate(sides)


def fan_triangles(faces: Rows) -> np.ndarray:
    if faces.width == 3:
        return faces.table()
    lengths = faces.lengths()
    apex = np.repeat(_row_starts(lengths), lengths - 2)
    second = apex + 1 + np.arange(len(apex)) - np.repeat(_row_starts(lengths - 2), lengths - 2)
    return faces.entries[np.column_stack([apex, second, second + 1])]


def _sorted_columns(columns: list[np.ndarray], num_nodes: int) -> list[np.ndarray]:
    """The columns of a table, with its rows sorted and repeats removed."""
    order = stable_order(columns[-1], num_nodes)
    for column in columns[-2::-1]:
        order = order.take(stable_order(column.take(order), num_nodes))
    columns = [column.take(order) for column in columns]
    is_new = np.ones(len(order), bool)
    is_new[1:] = np.logical_or.reduce([column[1:] != column[:-1] for column in columns])
    return [column[is_new] for column in columns]


def unique_edges(pairs: np.ndarray, num_nodes: int) -> np.ndarray:
    low, high = np.minimum(pairs[:, 0], pairs[:, 1]), np.maximum(pairs[:, 0], pairs[:, 1])
    proper = low != high
    return np.column_stack(_sorted_columns([low[proper], high[proper]], num_nodes))


def hinges(triangles: np.ndarray, num_nodes: int) -> np.ndarray:
    a, b, c = triangles.T
    proper = triangles[(a != b) & (b != c) & (c != a)]
    first, second, apex = (np.roll(proper, -turn, axis=1).reshape(-1) for turn in range(3))
    low, high, apex = _sorted_columns([np.minimum(first, second), np.maximum(first, second), apex], num_nodes)

    # Each triangle on an edge pairs with all those after it.
    edge_ends = np.flatnonzero(np.append((low[1:] != low[:-1]) | (high[1:] != high[:-1]), True)[: len(low)])
    partners = np.repeat(edge_ends, np.diff(edge_ends, prepend=-1)) - np.arange(len(low))
    if partners.sum() > MAX_HINGES:
        worst = int(partners.argmax())
        raise ValueError(
            f"edge {low[worst]}-{high[worst]} has {partners[worst] + 1} triangles; "
            f"the mesh would have more than {MAX_HINGES:,} hinges"
        )
    left = np.repeat(np.arange(len(low)), partners)
    right = left + 1 + np.arange(len(left)) - _row_starts(partners)[left]
    return np.column_stack([low[left], high[left], apex[left], apex[right]])
