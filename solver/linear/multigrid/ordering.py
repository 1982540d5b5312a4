"""The colors and the solve order of a level's rows, which are found on the host."""

from typing import NamedTuple

import numpy as np

from ....arrays.rows import stable_order
from ....coloring.numbering import matrix_order
from ....coloring.problem import vertex_problem
from ....coloring.serial.conflicts import conflicts_of, conflicts_of_graph
from ....coloring.serial.first_fit import first_fit
from ..entries import Pattern
from ..matrix import Ordering

_NUM_SAMPLED_ENTRIES = 1009


class ColoredRows(NamedTuple):
    """A coloring of a level's rows, and the solve order that follows from it.

    Attributes:
        colors: The color of each given row.
        color_offsets: Where each color starts in solve order, and last the number of rows.
    """

    ordering: Ordering
    colors: np.ndarray
    color_offsets: list[int]


def locality_order(pattern: Pattern) -> np.ndarray:
    """Return an order of the rows in which neighbors are close.

    It is the given order, if a sample of the entries shows neighbors about as close in it as they are in a
    cubic grid of n rows, where they are up to n^(2/3) apart.
    """
    num_entries = len(pattern.indices)
    sample = np.arange(0, num_entries, 1 + num_entries // _NUM_SAMPLED_ENTRIES)
    rows = np.searchsorted(pattern.starts, sample.astype(np.int32), side="right") - 1
    distances = np.abs(rows - pattern.indices[sample])
    if distances.sum() <= len(sample) * pattern.num_rows ** (2 / 3):
        return np.arange(pattern.num_rows, dtype=np.int32)
    return matrix_order(pattern.as_matrix())


def color_rows(pattern: Pattern, visit_order: np.ndarray, symmetrize: bool) -> ColoredRows:
    """Color the rows by first-fit in `visit_order`, which each color then keeps.

    Without `symmetrize`, a row avoids only the colors of its own entries' columns. That is quicker, and is
    enough for a symmetric pattern. Any other pattern may be left with conflicts.
    """
    if symmetrize:
        conflicts = conflicts_of(vertex_problem(pattern.as_matrix(), None, False))
    else:
        conflicts = conflicts_of_graph(pattern.starts.astype(np.int64), pattern.indices)
    colors = first_fit(conflicts, visit_order)
    color_sizes = np.bincount(colors)
    solve_order = visit_order[stable_order(colors[visit_order], len(color_sizes))]
    return ColoredRows(
        ordering=Ordering.from_order(solve_order, is_split=True),
        colors=colors,
        color_offsets=[0, *np.cumsum(color_sizes).tolist()],
    )
