"""Warp's three stages of coloring: assign, balance and group."""

import enum
import warnings
from typing import Any

import numpy as np

from ..arrays.arguments import MAX_ITEMS, real_number, vector, whole_number
from ..coloring import Coloring, color
from ..coloring.checking import valid_colors
from ..coloring.loads import load_ratio, meets
from ..coloring.problem import vertex_problem
from ..coloring.random import random_state
from ..coloring.serial.balancing import even_out, move_few
from ..coloring.serial.conflicts import conflicts_of
from ..coloring.serial.efforts import EFFORTS
from ..runtime.devices import host_view
from ..runtime.kinds import Array
from .errors import raising_as_warp


class GraphColoringAlgorithm(enum.IntEnum):
    """The order in which the first pass colors the nodes."""

    MCS = 0
    GREEDY = 1


def _checked_edges(edges: Array) -> np.ndarray:
    """Return the edges as an (edge_count, 2) array on the host."""
    pairs = host_view(edges, "edges")
    if pairs.ndim != 2 or pairs.shape[1] != 2:
        raise ValueError(f"edges must have shape (edge_count, 2), not {pairs.shape}")
    if pairs.size and pairs.min() < 0:  # The colorers would take a -1 for padding.
        raise ValueError(f"edge {pairs.argmin() // 2} has the negative end {pairs.min()}")
    return pairs


def _checked_colors(node_colors: Array, color_count: int | None, writable: bool) -> np.ndarray:
    """Return an int32 view of the colors. If `color_count` is given, all must be from 0 up to it."""
    host_view(node_colors, "node_colors")  # This refuses an array that is on the GPU.
    colors = vector(node_colors, "node_colors", [np.int32], writable=writable)
    if color_count is not None:
        whole_number(color_count, "color_count")
        out_of_range = np.flatnonzero((colors < 0) | (colors >= color_count))
        if out_of_range.size:
            node = out_of_range[0]
            raise ValueError(f"node {node} has color {colors[node]}, but color_count is {color_count}")
    return colors


def graph_coloring_assign(
    edges: Array, node_colors: Array, algorithm: GraphColoringAlgorithm = GraphColoringAlgorithm.MCS
) -> int:
    """Fill `node_colors` as `colorsweep.coloring.color` does, and return the number of colors."""
    with raising_as_warp():
        colors = _checked_colors(node_colors, color_count=None, writable=True)
        if len(colors) == 0:
            raise ValueError("node_colors is empty, so there is no graph to color")
        algorithm_name = GraphColoringAlgorithm(algorithm).name.lower()
        coloring = color(_checked_edges(edges), num_nodes=len(colors), algorithm=algorithm_name)
    colors[:] = coloring.colors
    return coloring.num_colors


def _rebalance(
    edges: np.ndarray, colors: np.ndarray, num_colors: int, target: float, most_changes: int
) -> tuple[np.ndarray, bool]:
    """Even out the groups, changing the color of at most `most_changes` nodes.

    Unlike `balance`, this keeps the colors' numbers, and fills up unused colors.

    Returns the new colors, and whether the limit kept them from a better ratio that was asked for.
    """
    problem = vertex_problem(edges, len(colors), False)
    valid_colors(problem, colors)

    def ratio_of(candidate: np.ndarray) -> float:
        return load_ratio(np.bincount(candidate, minlength=num_colors))

    if meets(ratio_of(colors), target):
        return colors, False
    conflicts = conflicts_of(problem)
    candidates = [colors]

    if most_changes < len(colors):  # Single moves get the most from few changes.
        limited = colors.copy()
        move_few(conflicts, limited, num_colors, target, most_changes)
        candidates.append(limited)

    unlimited = colors.copy()
    loads = np.bincount(unlimited, minlength=num_colors)
    budget = EFFORTS["default"].balancing.on(conflicts)
    even_out(conflicts, unlimited, loads, None, target, random_state(0), budget)
    if np.count_nonzero(unlimited != colors) <= most_changes:
        candidates.append(unlimited)

    best = min(candidates, key=ratio_of)
    attainable = max(target, ratio_of(unlimited))
    return best, not meets(ratio_of(best), attainable)


def graph_coloring_balance(
    edges: Array,
    node_colors: Array,
    color_count: int,
    target_max_min_ratio: float,
    *,
    max_iterations: int | None = None,
) -> float:
    """Even out a valid coloring in place, and return the largest group's size over the smallest's.

    At most `max_iterations` nodes change color, with a warning if more would have helped.
    """
    limit = MAX_ITEMS if max_iterations is None else whole_number(max_iterations, "max_iterations")
    with raising_as_warp():
        colors = _checked_colors(node_colors, color_count, writable=True)
        target = real_number(target_max_min_ratio, "target_max_min_ratio", zero=True, infinite=True)
        balanced, hit_limit = _rebalance(_checked_edges(edges), colors, color_count, max(target, 1), limit)
        colors[:] = balanced
    ratio = load_ratio(np.bincount(colors, minlength=color_count))
    if hit_limit:
        message = f"balancing stopped at its {limit}-iteration limit, at a ratio of {ratio:g}, not {target:g}"
        warnings.warn(message, stacklevel=2)
    return ratio


def graph_coloring_get_groups(
    node_colors: Array, color_count: int, return_wp_array: bool = True, device: Any = "cpu"
) -> tuple[Array, ...]:
    """Return each color's nodes, as Warp arrays on `device` or else as NumPy arrays."""
    with raising_as_warp():
        if color_count == 0:
            return ()
        groups = Coloring(_checked_colors(node_colors, color_count, writable=False)).groups
    num_unused_at_end = color_count - len(groups)
    groups += [np.empty(0, np.int32)] * num_unused_at_end
    if not return_wp_array:
        return tuple(groups)
    try:
        import warp
    except ImportError as error:
        raise ImportError("Warp arrays need warp-lang; pass return_wp_array=False for NumPy's") from error
    return tuple(warp.array(group, dtype=warp.int32, device=device) for group in groups)
