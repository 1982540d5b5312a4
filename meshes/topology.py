"""Edges, triangles and hinges from elements, in linear time."""

from typing import Any

import numpy as np

from ..arrays.rows import Rows, spans, starts_of
from ..runtime.compiling import compiled
from ..runtime.kinds import u32, u64

MAX_HINGES = 200_000_000
_SHORT = 48  # Lists up to this long are sorted by insertion.

# A cell's kind follows from its node count. Second-order cells list their corners first.
CELL_CORNERS = {4: 4, 10: 4, 5: 5, 13: 5, 14: 5, 6: 6, 15: 6, 18: 6, 8: 8, 20: 8, 27: 8}
# Complete cells of orders 3 to 10. Where two kinds have one count, a file says which it means.
ANY_CELL_CORNERS = {
    nodes: corners
    for n in range(4, 12)
    for nodes, corners in {
        n**3: 8,
        n * n * (n + 1) // 2: 6,
        n * (n + 1) * (2 * n + 1) // 6: 5,
        n * (n + 1) * (n + 2) // 6: 4,
    }.items()
} | CELL_CORNERS
_CELL_SIDES = {
    4: "01 12 20 03 13 23",
    5: "01 12 23 30 04 14 24 34",
    6: "01 12 20 34 45 53 03 14 25",
    8: "01 12 23 30 45 56 67 74 04 15 26 37",
}


def polygon_sides(faces: Rows) -> np.ndarray:
    lengths = faces.lengths()
    starts = starts_of(lengths)
    following = np.roll(faces.entries, -1)
    following[starts + lengths - 1] = faces.entries[starts]
    return np.column_stack([faces.entries, following])


def cell_sides(cells: Rows) -> np.ndarray:
    """Of cells that have only their corners."""
    lengths = cells.lengths()
    starts = starts_of(lengths)
    sides = [np.empty((0, 2), np.int32)]
    for nodes in np.flatnonzero(np.bincount(lengths)).tolist():
        corners = np.array([[int(end) for end in side] for side in _CELL_SIDES[nodes].split()])
        sides.append(cells.entries[starts[lengths == nodes, None, None] + corners].reshape(-1, 2))
    return np.concatenate(sides)


def fan_triangles(faces: Rows) -> np.ndarray:
    if faces.width == 3:
        return faces.table()
    lengths = faces.lengths()
    apex = np.repeat(starts_of(lengths), lengths - 2)
    second = apex + spans(1, lengths - 2)
    return faces.entries[np.column_stack([apex, second, second + 1])]


@compiled
def _file_sides(
    first: np.ndarray, second: np.ndarray, tags: np.ndarray, starts: np.ndarray, keys: np.ndarray
) -> None:
    for side in range(len(first)):
        starts[u32(min(first[side], second[side]) + 2)] += 1
    for node in range(2, len(starts)):
        starts[node] += starts[node - 1]
    for side in range(len(first)):
        slot = u32(min(first[side], second[side]) + 1)
        keys[u64(starts[slot])] = max(first[side], second[side]) << 32 | tags[side]
        starts[slot] += 1
    for node in range(len(starts) - 2):
        if starts[node + 1] - starts[node] <= _SHORT:
            for place in range(starts[node] + 1, starts[node + 1]):
                key = keys[u64(place)]
                while place > starts[node] and keys[u64(place - 1)] > key:
                    keys[u64(place)], place = keys[u64(place - 1)], place - 1
                keys[u64(place)] = key


def _sides_by_node(first: Any, second: Any, tags: Any, num_nodes: int) -> tuple[np.ndarray, np.ndarray]:
    """Sides filed under their lower end, as sorted keys: the higher end above a 32-bit tag."""
    starts, keys = np.zeros(num_nodes + 2, np.int64), np.empty(len(first), np.int64)
    _file_sides(*(np.require(column, np.int32, ["C", "W"]) for column in (first, second, tags)), starts, keys)
    for hub in np.flatnonzero(np.diff(starts[:-1]) > _SHORT).tolist():
        keys[starts[hub] : starts[hub + 1]].sort()
    return starts[:-1], keys


def unique_edges(pairs: np.ndarray, num_nodes: int) -> np.ndarray:
    starts, keys = _sides_by_node(pairs[:, 0], pairs[:, 1], np.zeros(len(pairs), np.int32), num_nodes)
    low, high = (
        np.repeat(np.arange(num_nodes, dtype=np.int32), np.diff(starts)),
        (keys >> 32).astype(np.int32),
    )
    keep = low != high
    keep[1:] &= (low[1:] != low[:-1]) | (high[1:] != high[:-1])
    return np.column_stack([low[keep], high[keep]])


@compiled
def _pair_triangles(starts: np.ndarray, keys: np.ndarray, apexes: np.ndarray, hinges: np.ndarray) -> int:
    """Returns the number of hinges, and writes them if there is room for all."""
    found = 0
    for low in range(len(starts) - 1):
        sharing, previous = 0, -1
        for key in keys[starts[low] : starts[low + 1]]:
            high, apex = key >> 32, key & 0xFFFFFFFF
            if key == previous or low == high or (apex == low) | (apex == high):
                continue
            sharing, previous = sharing if high == previous >> 32 else 0, key
            if len(hinges):
                for k in range(sharing):
                    row = u64(found + k)
                    hinges[row, 0], hinges[row, 1], hinges[row, 2], hinges[row, 3] = (
                        low,
                        high,
                        apexes[k],
                        apex,
                    )
            apexes[sharing] = apex
            found, sharing = found + sharing, sharing + 1
    return found


def hinges(triangles: np.ndarray, num_nodes: int) -> np.ndarray:
    corners = np.concatenate([*triangles.T, *triangles.T[:2]])
    count = len(triangles)
    first, second, apex = (corners[k * count : (k + 3) * count] for k in range(3))
    starts, keys = _sides_by_node(first, second, apex, num_nodes)
    apexes = np.empty(np.diff(starts).max(initial=0), np.int32)
    found = _pair_triangles(starts, keys, apexes, np.empty((0, 4), np.int32))
    if found > MAX_HINGES:
        raise ValueError(f"so many triangles share an edge that the mesh would have {found:,} hinges")
    result = np.empty((found, 4), np.int32)
    _pair_triangles(starts, keys, apexes, result)
    return result
