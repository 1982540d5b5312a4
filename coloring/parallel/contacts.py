"""Colors for rows that change at every step, such as contacts."""

import numpy as np

from ...arrays.casts import u32, u64
from ...arrays.compiling import compiled
from ...arrays.devices import Array, Device
from ...arrays.intrinsics import prefetch
from ...arrays.layouts import reshaped
from .incidence import constraint_incidence, even_lists
from .order import shuffled
from .palette import FULL, bit_of, lowest_clear
from .rounds import fitted

# Each pass over the rows still left hands out 64 colors. A hub would make that quadratic.
_MOST_PASSES = 8
# Shuffled rows miss the cache, so they are fetched this many turns early.
_AHEAD = 16


@compiled
def _fit_one_word(
    rows: np.ndarray, order: np.ndarray, base: int, held: np.ndarray, colors: np.ndarray
) -> int:
    """First-fit among 64 colors from `base`. Rows that none suits move to the front; returns how many."""
    left = 0
    for place in range(len(order)):
        coming = order[u32(min(place + _AHEAD, len(order) - 1))]
        prefetch(rows, coming * rows.shape[1])
        prefetch(colors, coming)
        row, taken = u32(order[place]), u64(0)
        for k in range(rows.shape[1]):
            taken |= held[u32(rows[row, k] + 1)]
        if taken == FULL:
            order[left] = row
            left += 1
            continue
        color = lowest_clear(taken)
        colors[row] = base + color
        for k in range(rows.shape[1]):
            held[u32(rows[row, k] + 1)] |= bit_of(color)
        held[0] = 0  # Padding lands here, which is cheaper than a branch.
    return left


def _fit_rows(rows: Array, order: Array, num_particles: int, device: Device) -> Array:
    lists = even_lists(reshaped(rows, (rows.size,)), rows.shape[0], rows.shape[1], device)
    return fitted(constraint_incidence(lists, num_particles, device), order)[-1]


def color_rows(rows: Array, num_particles: int, device: Device, seed: int = 0) -> Array:
    """int32 colors from 0, on `device`, that differ wherever two rows share a particle.

    `rows` is a contiguous (m, k) int32 array on `device`, padded with -1, and is not checked.
    The colors are first-fit's in an order that `seed` shuffles, the same on both devices.

    >>> sorted(color_rows(np.array([[0, 1], [1, 2], [3, -1]], np.int32), 4, "cpu").tolist())
    [0, 0, 1]
    """
    order, num_particles = shuffled(len(rows), seed, device), int(num_particles)
    if device == "cuda":
        return _fit_rows(rows, order, num_particles, device)
    colors = np.empty(len(rows), np.int32)
    for base in range(0, 64 * _MOST_PASSES, 64):
        order = order[: _fit_one_word(rows, order, base, np.zeros(num_particles + 1, np.uint64), colors)]
        if len(order) == 0:
            return colors
    in_turn = np.arange(len(order), dtype=np.int32)
    colors[order] = 64 * _MOST_PASSES + _fit_rows(rows[order], in_turn, num_particles, device)
    return colors
