"""Carries a solver's colors over to a model whose graph has changed.

An unconverged sweep's result depends on its order, so a fresh coloring would make the whole model twitch.
"""

from typing import Any

import numpy as np

from ...coloring import IncrementalColoring, IncrementalConstraintColoring, color_constraints
from ...coloring.groups import compact_numbers
from ..model.model import Model


def hubs(rows: np.ndarray, is_fixed: np.ndarray) -> np.ndarray:
    """Marks the fixed particles that are in more rows than any free one. A coloring may share only those.

    The others are colored as if they were free, so that letting go of one changes no graph.
    """
    valences = np.bincount(rows.ravel() + 1, minlength=len(is_fixed) + 1)[1:]
    return is_fixed & (valences > valences[~is_fixed].max(initial=0))


def _repeats(keys: np.ndarray) -> np.ndarray:
    """Marks each key that has come before."""
    order, marks = np.argsort(keys, kind="stable"), np.zeros(len(keys), bool)
    marks[order[1:]] = np.diff(keys[order]) == 0
    return marks


def shared_in_colors(rows: np.ndarray, colors: np.ndarray, among: np.ndarray) -> np.ndarray:
    """For constraints. Marks the entries of `rows`, `among` some particles, that their color already has."""
    row, column = np.nonzero(np.append(among, False)[rows] & (colors >= 0)[:, None])
    marks = np.zeros(rows.shape, bool)
    marks[row, column] = _repeats(colors[row].astype(np.int64) * len(among) + rows[row, column])
    return marks


def clashes(rows: np.ndarray, colors: np.ndarray) -> np.ndarray:
    """For vertices. Marks the entries of `rows` whose color another vertex of the row has."""
    own, marks = colors[rows], np.zeros(rows.shape, bool)
    for column in range(rows.shape[1]):
        marks |= (own == own[:, [column]]) & (rows != rows[:, [column]]) & (rows[:, [column]] >= 0)
    return marks & (rows >= 0)


def _matched(old: np.ndarray, colors: np.ndarray, new: np.ndarray) -> np.ndarray:
    """The color that each new row had, or -1."""
    if np.array_equal(old, new):
        return colors.copy()
    both = np.ascontiguousarray(np.concatenate([old, new]))
    _, firsts, same = np.unique(
        both.view(f"V{both.strides[0]}").ravel(), return_index=True, return_inverse=True
    )
    return np.append(colors, np.full(len(new), -1))[firsts[same[len(old) :]]]


def _completed(rows: np.ndarray, colors: np.ndarray, is_fixed: np.ndarray) -> np.ndarray:
    colors[shared_in_colors(rows, colors, ~is_fixed).any(axis=1)] = -1
    if not (is_new := colors < 0).any():
        return colors
    options: Any = {"static": hubs(rows, is_fixed), "num_nodes": len(is_fixed), "balance": None}
    if is_new.mean() > 0.5 or options["static"][rows].any(axis=1).all():  # No order is left to keep.
        return color_constraints(rows, **options).colors
    options["static"][rows[shared_in_colors(rows, colors, is_fixed)]] = True
    live = IncrementalConstraintColoring(rows[~is_new], compact_numbers(colors[~is_new]), **options)
    added = live.add_constraints(rows[is_new]).added
    colors[~is_new], colors[is_new] = live.colors[: len(rows) - len(added)], live.colors[added]
    return colors


def carried_constraint_colors(old: Model, colors: np.ndarray, new: Model) -> np.ndarray:
    ends = np.cumsum([len(form.indices) for form in old.structure.constraints])
    waiting, found, first = list(zip(old.structure.constraints, np.split(colors, ends), strict=False)), [], 0
    for form in new.structure.constraints:
        own = np.full(len(form.indices), -1)
        if alike := [pair for pair in waiting if pair[0].kind is form.kind]:
            waiting = [pair for pair in waiting if pair is not alike[0]]
            own = _matched(alike[0][0].indices, alike[0][1], form.indices)
        found.append(first + compact_numbers(_completed(form.indices, own, new.inverse_masses == 0)))
        first = found[-1].max() + 1
    return np.concatenate([np.zeros(0, np.int32), *found]).astype(np.int32)


def carried_vertex_colors(colors: np.ndarray, new: Model) -> np.ndarray:
    rows = np.where(np.append(new.inverse_masses > 0, False)[new.rows], new.rows, -1)
    if not (is_new := clashes(rows, colors).any(axis=1)).any():
        return colors
    live = IncrementalColoring(rows[~is_new], colors, num_nodes=len(colors), balance=None)
    live.add_elements(rows[is_new])
    return live.colors.copy()
