"""Edges, triangles and hinges from elements, in linear time."""

import numpy as np

from ..arrays.rows import Rows, spans, starts_of
from ..runtime.compiling import compiled
from ..runtime.kinds import u32, u64

MAX_HINGES = 200_000_000
_LONGEST_INSERTION_SORT = 48  # A node with more sides than this has them sorted by NumPy.

# A side's sort key has the side's higher end in its upper 32 bits, and a tag in its lower 32.
_TAG_BITS = 32
_TAG_MASK = 0xFFFFFFFF

# A kind of cell goes by its number of corners.
TETRAHEDRON = 4
PYRAMID = 5
WEDGE = 6
HEXAHEDRON = 8

# The kind of a cell of first or second order, by its node count. Its corners come first among its nodes.
CELL_CORNERS = {
    4: TETRAHEDRON,
    10: TETRAHEDRON,
    5: PYRAMID,
    13: PYRAMID,
    14: PYRAMID,
    6: WEDGE,
    15: WEDGE,
    18: WEDGE,
    8: HEXAHEDRON,
    20: HEXAHEDRON,
    27: HEXAHEDRON,
}


def _higher_order_cells() -> dict[int, int]:
    """Return the kind of each complete cell of order 3 to 10, by its node count.

    Where two kinds have the same count, the later entry wins, and a file says which kind it means.
    """
    kinds = {}
    for order in range(3, 11):
        n = order + 1  # The nodes along one side.
        kinds[n**3] = HEXAHEDRON
        kinds[n * n * (n + 1) // 2] = WEDGE
        kinds[n * (n + 1) * (2 * n + 1) // 6] = PYRAMID
        kinds[n * (n + 1) * (n + 2) // 6] = TETRAHEDRON
    return kinds


ANY_CELL_CORNERS = _higher_order_cells() | CELL_CORNERS

# The corners at the ends of each side, in VTK's numbering.
_CELL_SIDES = {
    TETRAHEDRON: [(0, 1), (1, 2), (2, 0), (0, 3), (1, 3), (2, 3)],
    PYRAMID: [(0, 1), (1, 2), (2, 3), (3, 0), (0, 4), (1, 4), (2, 4), (3, 4)],
    WEDGE: [(0, 1), (1, 2), (2, 0), (3, 4), (4, 5), (5, 3), (0, 3), (1, 4), (2, 5)],
    HEXAHEDRON: [
        *[(0, 1), (1, 2), (2, 3), (3, 0)],  # The bottom.
        *[(4, 5), (5, 6), (6, 7), (7, 4)],  # The top.
        *[(0, 4), (1, 5), (2, 6), (3, 7)],
    ],
}


def corner_mask(elements: Rows, corner_counts: np.ndarray) -> np.ndarray:
    """Return whether each of `elements.entries` is a corner, given that corners come first in a row."""
    lengths = elements.lengths()
    return spans(0, lengths) < np.repeat(corner_counts, lengths)


def corners_only(elements: Rows, corner_counts: np.ndarray | None) -> Rows:
    """Return the elements without their higher-order nodes. With no counts, all nodes are corners."""
    if corner_counts is None:
        return elements
    return Rows.from_lengths(elements.entries[corner_mask(elements, corner_counts)], corner_counts)


def polygon_sides(faces: Rows) -> np.ndarray:
    """Return the (entries, 2) sides of polygons: each corner, and the next one around its face."""
    lengths = faces.lengths()
    starts = starts_of(lengths)
    following = np.roll(faces.entries, -1)
    following[starts + lengths - 1] = faces.entries[starts]
    return np.column_stack([faces.entries, following])


def cell_sides(cells: Rows) -> np.ndarray:
    """Return the (m, 2) sides of cells that have only their corners. A shared side comes once a cell."""
    lengths = cells.lengths()
    starts = starts_of(lengths)
    sides = [np.empty((0, 2), np.int32)]
    for kind in np.flatnonzero(np.bincount(lengths)).tolist():
        local_sides = np.array(_CELL_SIDES[kind])
        sides.append(cells.entries[starts[lengths == kind, None, None] + local_sides].reshape(-1, 2))
    return np.concatenate(sides)


def fan_triangles(faces: Rows) -> np.ndarray:
    """Return the (m, 3) triangles of a fan around the first corner of each polygon."""
    if faces.width == 3:
        return faces.table()
    lengths = faces.lengths()
    first = np.repeat(starts_of(lengths), lengths - 2)
    second = first + spans(1, lengths - 2)
    return faces.entries[np.column_stack([first, second, second + 1])]


@compiled
def _bucket_sides(
    first: np.ndarray, second: np.ndarray, tags: np.ndarray, starts: np.ndarray, keys: np.ndarray
) -> None:
    """Fill `keys` by a counting sort of the sides on their lower ends, and sort each short bucket.

    `starts` comes as num_nodes + 2 zeros. Counting two places ahead makes `starts[node + 1]` the next free
    slot of a node's bucket. Once the buckets are full, that is where the bucket ends and the next one starts.
    """
    for side in range(len(first)):
        starts[u32(min(first[side], second[side]) + 2)] += 1
    for node in range(2, len(starts)):
        starts[node] += starts[node - 1]

    for side in range(len(first)):
        cursor = u32(min(first[side], second[side]) + 1)
        keys[u64(starts[cursor])] = (max(first[side], second[side]) << _TAG_BITS) | tags[side]
        starts[cursor] += 1

    for node in range(len(starts) - 2):
        if starts[node + 1] - starts[node] <= _LONGEST_INSERTION_SORT:
            for slot in range(starts[node] + 1, starts[node + 1]):
                key = keys[u64(slot)]
                while slot > starts[node] and keys[u64(slot - 1)] > key:
                    keys[u64(slot)] = keys[u64(slot - 1)]
                    slot -= 1
                keys[u64(slot)] = key


def _as_kernel_input(column: np.ndarray) -> np.ndarray:
    """Return a contiguous, writable int32 array. Numba would compile anew for any other type."""
    return np.require(column, np.int32, ["C", "W"])


def _sides_by_node(
    first: np.ndarray, second: np.ndarray, tags: np.ndarray, num_nodes: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return `starts` and `keys` for the sides from `first` to `second`, each of which carries a tag.

    `keys[starts[node] : starts[node + 1]]` are the sorted keys of the sides whose lower end is `node`.
    """
    starts = np.zeros(num_nodes + 2, np.int64)
    keys = np.empty(len(first), np.int64)
    _bucket_sides(_as_kernel_input(first), _as_kernel_input(second), _as_kernel_input(tags), starts, keys)
    starts = starts[:-1]
    for node in np.flatnonzero(np.diff(starts) > _LONGEST_INSERTION_SORT).tolist():
        keys[starts[node] : starts[node + 1]].sort()
    return starts, keys


def unique_edges(pairs: np.ndarray, num_nodes: int) -> np.ndarray:
    """Return each of the (m, 2) pairs once, low index first, in sorted order. Loops are left out."""
    starts, keys = _sides_by_node(
        pairs[:, 0], pairs[:, 1], tags=np.zeros(len(pairs), np.int32), num_nodes=num_nodes
    )
    low = np.repeat(np.arange(num_nodes, dtype=np.int32), np.diff(starts))
    high = (keys >> _TAG_BITS).astype(np.int32)
    is_kept = low != high
    is_kept[1:] &= (low[1:] != low[:-1]) | (high[1:] != high[:-1])
    return np.column_stack([low[is_kept], high[is_kept]])


@compiled
def _pair_triangles(starts: np.ndarray, keys: np.ndarray, apexes: np.ndarray, hinges: np.ndarray) -> int:
    """Return the number of hinges, and write them to `hinges` unless that is empty.

    The tag in each key is the side's apex: the opposite vertex of its triangle. `apexes` is scratch space
    for those of the triangles that have been met so far on the current edge.
    """
    hinge_count = 0
    for low in range(len(starts) - 1):
        apex_count = 0
        previous_key = -1
        for key in keys[starts[low] : starts[low + 1]]:
            high = key >> _TAG_BITS
            apex = key & _TAG_MASK
            # Skip a triangle that repeats the one before, or that repeats a vertex.
            if key == previous_key or low == high or (apex == low) | (apex == high):
                continue
            is_same_edge = high == previous_key >> _TAG_BITS
            apex_count = apex_count if is_same_edge else 0
            previous_key = key
            if len(hinges):
                for earlier in range(apex_count):
                    row = u64(hinge_count + earlier)
                    hinges[row, 0] = low
                    hinges[row, 1] = high
                    hinges[row, 2] = apexes[earlier]
                    hinges[row, 3] = apex
            apexes[apex_count] = apex
            hinge_count += apex_count
            apex_count += 1
    return hinge_count


def hinges(triangles: np.ndarray, num_nodes: int) -> np.ndarray:
    """Return an (m, 4) row for each pair of triangles on one edge: its two ends, then the two apexes."""
    # Three overlapping views of this array go through the rotations abc, bca and cab of every triangle.
    a, b, c = triangles.T
    columns = np.concatenate([a, b, c, a, b])
    count = len(triangles)
    starts, keys = _sides_by_node(
        first=columns[: 3 * count],
        second=columns[count : 4 * count],
        tags=columns[2 * count :],
        num_nodes=num_nodes,
    )

    # The first pass only counts, and the second writes.
    apexes = np.empty(np.diff(starts).max(initial=0), np.int32)
    hinge_count = _pair_triangles(starts, keys, apexes, np.empty((0, 4), np.int32))
    if hinge_count > MAX_HINGES:
        raise ValueError(f"so many triangles share an edge that the mesh would have {hinge_count:,} hinges")
    result = np.empty((hinge_count, 4), np.int32)
    _pair_triangles(starts, keys, apexes, result)
    return result
