"""Carries a solver's colors over to a model whose graph has changed.

An unconverged sweep's result depends on its order, so a fresh coloring would make the whole model twitch.
Throughout, `rows` has a row of particles for each element, padded with -1.
"""

from typing import Any

import numpy as np

from ...coloring import IncrementalColoring, IncrementalConstraintColoring, color_constraints
from ...coloring.groups import compact_numbers
from ..model.model import Model

_UNCOLORED = -1


def hubs(rows: np.ndarray, is_fixed: np.ndarray) -> np.ndarray:
    """Return a mask of the fixed particles that are in more rows than any free one.

    Only those may be shared within a color. The others are colored as if they were free, so that letting go
    of one changes no graph.
    """
    valences = np.bincount(rows.ravel() + 1, minlength=len(is_fixed) + 1)[1:]  # Padding is counted first.
    return is_fixed & (valences > valences[~is_fixed].max(initial=0))


def without(rows: np.ndarray, is_left_out: np.ndarray) -> np.ndarray:
    """Return rows in which some particles have become padding."""
    return np.where(np.append(is_left_out, True)[rows], -1, rows)


# Colors of constraints, for XPBD.


def _is_repeat(keys: np.ndarray, row_of_key: np.ndarray) -> np.ndarray:
    """Return whether each key has come before, in another row. A row may have a particle twice."""
    _, first, group = np.unique(keys, return_index=True, return_inverse=True)
    return row_of_key[first[group]] != row_of_key


def shared_in_colors(rows: np.ndarray, colors: np.ndarray, among: np.ndarray) -> np.ndarray:
    """Return a mask of the entries of `rows` whose particle is in an earlier row of the same color.

    Only the particles that the mask `among` marks are looked at, and only in rows that have a color.
    """
    is_looked_at = np.append(among, False)[rows] & (colors != _UNCOLORED)[:, None]
    row, column = np.nonzero(is_looked_at)
    color_and_particle = colors[row].astype(np.int64) * len(among) + rows[row, column]
    is_shared = np.zeros(rows.shape, bool)
    is_shared[row, column] = _is_repeat(color_and_particle, row)
    return is_shared


def _inherited_colors(old_rows: np.ndarray, old_colors: np.ndarray, new_rows: np.ndarray) -> np.ndarray:
    """Return the color that each new row had among the old ones, if it was there."""
    if np.array_equal(old_rows, new_rows):
        return old_colors.copy()
    all_rows = np.ascontiguousarray(np.concatenate([old_rows, new_rows]))
    all_colors = np.append(old_colors, np.full(len(new_rows), _UNCOLORED))
    as_bytes = all_rows.view(f"V{all_rows.strides[0]}").ravel()
    _, first_of_group, group = np.unique(as_bytes, return_index=True, return_inverse=True)
    return all_colors[first_of_group[group[len(old_rows) :]]]


def _completed_colors(rows: np.ndarray, colors: np.ndarray, is_fixed: np.ndarray) -> np.ndarray:
    """Return valid colors for constraints, with as few changes to `colors` as will do. It may edit them."""
    colors[shared_in_colors(rows, colors, ~is_fixed).any(axis=1)] = _UNCOLORED
    is_new = colors == _UNCOLORED
    if not is_new.any():
        return colors

    static = hubs(rows, is_fixed)
    options: dict[str, Any] = {"num_nodes": len(is_fixed), "balance": None}
    has_order_to_keep = is_new.mean() <= 0.5 and not static[rows].any(axis=1).all()
    if not has_order_to_keep:
        return color_constraints(rows, static=static, **options).colors

    static[rows[shared_in_colors(rows, colors, is_fixed)]] = True
    kept_rows = rows[~is_new]
    live = IncrementalConstraintColoring(
        kept_rows, compact_numbers(colors[~is_new]), static=static, **options
    )
    added = live.add_constraints(rows[is_new]).added
    colors[~is_new] = live.colors[: len(kept_rows)]
    colors[is_new] = live.colors[added]
    return colors


def carried_constraint_colors(old: Model, old_colors: np.ndarray, new: Model) -> np.ndarray:
    """Return colors for `new.rows` that keep those of `old.rows` where they can."""
    # Each type of constraint has colors of its own, and inherits from the first unused batch of that type.
    old_batches = []
    first_row = 0
    for constraints in old.structure.constraints:
        old_batches.append((constraints, old_colors[first_row : first_row + len(constraints.indices)]))
        first_row += len(constraints.indices)

    new_colors = [np.zeros(0, np.int32)]
    first_color = 0
    for constraints in new.structure.constraints:
        colors = np.full(len(constraints.indices), _UNCOLORED)
        for number, (old_constraints, their_colors) in enumerate(old_batches):
            if old_constraints.kind is constraints.kind:
                colors = _inherited_colors(old_constraints.indices, their_colors, constraints.indices)
                del old_batches[number]
                break
        colors = _completed_colors(constraints.indices, colors, new.inverse_masses == 0)
        new_colors.append(first_color + compact_numbers(colors))
        first_color = new_colors[-1].max() + 1
    return np.concatenate(new_colors).astype(np.int32)


# Colors of vertices, for VBD.


def clashes(rows: np.ndarray, colors: np.ndarray) -> np.ndarray:
    """Return a mask of the entries of `rows` whose color another vertex of the same row has."""
    row_colors = colors[rows]
    is_clash = np.zeros(rows.shape, bool)
    for column in range(rows.shape[1]):
        other = rows[:, [column]]
        is_clash |= (row_colors == row_colors[:, [column]]) & (rows != other) & (other >= 0)
    return is_clash & (rows >= 0)


def carried_vertex_colors(old_colors: np.ndarray, new: Model) -> np.ndarray:
    """Return colors for a model's particles that keep the old ones where they can."""
    rows = without(new.rows, new.inverse_masses == 0)
    has_clash = clashes(rows, old_colors).any(axis=1)
    if not has_clash.any():
        return old_colors
    live = IncrementalColoring(rows[~has_clash], old_colors, num_nodes=len(old_colors), balance=None)
    live.add_elements(rows[has_clash])
    return live.colors.copy()
