"""Make a valid coloring keep to a cap on the size of a group, or on the number of colors."""

import numpy as np

from ..arrays.rows import spans, stable_order
from ..runtime.compiling import compiled
from .groups import MAX_GAPS
from .serial.conflicts import Conflicts, is_crowded, neighbor, neighborhood


@compiled
def _move_down(
    conflicts: Conflicts,
    items: np.ndarray,
    colors: np.ndarray,
    room: np.ndarray,
    open_colors: np.ndarray,
    forbidden_for: np.ndarray,
) -> None:
    """Move each of `items` to the first of `open_colors` that is lower than its own, free, and has room.

    `room` counts the items that each color can still take. `forbidden_for[color]` is the last item that had
    a neighbor of that color.
    """
    for item in items:
        if is_crowded(conflicts, item):
            continue
        for at in range(*neighborhood(conflicts, item)):
            forbidden_for[colors[neighbor(conflicts, at)]] = item
        for color in open_colors:
            if color >= colors[item]:
                break
            if room[color] > 0 and forbidden_for[color] != item:
                room[color] -= 1
                room[colors[item]] += 1
                colors[item] = color
                break


def _pack(
    conflicts: Conflicts, colors: np.ndarray, is_movable: np.ndarray, max_size: int, color_limit: int
) -> None:
    """Move each movable item, in place, to the lowest color below `color_limit` that is free and has room.

    The items move in the order of their colors.
    """
    room = max_size - np.bincount(colors).astype(np.int64)
    order = stable_order(colors, len(room))
    open_colors = np.flatnonzero(room[:color_limit] > 0)
    forbidden_for = np.full(len(room), -1, np.int32)
    _move_down(conflicts, order[is_movable[order]], colors, room, open_colors, forbidden_for)


def _renumber_largest_first(colors: np.ndarray) -> np.ndarray:
    """Return the colors renumbered so that 0 is the largest group, 1 the next, and so on."""
    by_falling_size = np.argsort(-np.bincount(colors), kind="stable")
    return np.argsort(by_falling_size).astype(np.int32)[colors]


def _positions_in_groups(colors: np.ndarray, is_fixed: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return each item's position in its group, with the fixed items first.

    The free items are rotated, by a fraction that grows with the color. So each group ends in another part
    of the mesh, and the ends that are cut off can share colors.
    """
    positions = np.empty(len(colors), np.int64)
    fixed_first = stable_order(2 * colors + ~is_fixed, 2 * len(sizes))
    positions[fixed_first] = spans(0, sizes)
    num_fixed = np.bincount(colors[is_fixed], minlength=len(sizes))[colors]
    num_free = np.maximum(sizes[colors] - num_fixed, 1)
    rotation = num_free * colors // len(sizes)
    return np.where(is_fixed, positions, num_fixed + (positions - num_fixed + rotation) % num_free)


def split_large_groups(
    conflicts: Conflicts, colors: np.ndarray, is_fixed: np.ndarray, max_size: int
) -> np.ndarray:
    """Return colors with at most `max_size` items each. Some colors may be left unused.

    A large group is cut into full pieces and a remainder. Its first piece keeps the color, and holds the
    fixed items. The groups that are not full are then packed together.
    """
    sizes = np.bincount(colors)
    positions = _positions_in_groups(colors, is_fixed, sizes)
    remainders = np.where(sizes > max_size, sizes % max_size, 0)
    in_remainder = positions >= (sizes - remainders)[colors]

    # The old colors come first, then the further full pieces, and then the remainders.
    further_pieces = np.maximum(sizes // max_size - 1, 0)
    first_piece_color = len(sizes) + np.cumsum(further_pieces) - further_pieces
    first_remainder_color = len(sizes) + further_pieces.sum()
    split = np.where(positions < max_size, colors, first_piece_color[colors] + positions // max_size - 1)
    split = np.where(in_remainder, first_remainder_color + colors, split).astype(np.int32)

    if not is_fixed.any():
        split = _renumber_largest_first(split)
    has_room = np.bincount(split) < max_size
    _pack(conflicts, split, ~is_fixed & has_room[split], max_size, color_limit=len(split) + MAX_GAPS)
    return split


def cap_colors(
    conflicts: Conflicts, colors: np.ndarray, is_fixed: np.ndarray, max_size: int, max_colors: int
) -> np.ndarray:
    """Return colors below `max_colors`, with -1 for the items that find no place. It may change `colors`."""
    if not is_fixed.any():  # The largest groups stay.
        colors = _renumber_largest_first(colors)
    # All free items move down first. That may make room for those that began beyond the cap.
    began_beyond_cap = colors >= max_colors
    _pack(conflicts, colors, ~is_fixed, max_size, max_colors)
    _pack(conflicts, colors, began_beyond_cap, max_size, max_colors)
    colors[colors >= max_colors] = -1
    return colors
