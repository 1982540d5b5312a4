"""The stages in order: conflicts, ordering, first-fit, balancing, groups."""

from typing import Any

import numpy as np

from ..arrays.arguments import one_of, real_number
from .balancing import even_out
from .checking import compact_colors, verdict_on
from .conflicts import Conflicts, conflicts_of
from .first_fit import first_fit
from .orderings import ORDERINGS, largest_first
from .result import Coloring
from .sources import Problem, constraint_problem, problem_of, vertex_problem


def _target_ratio(value: float, name: str) -> float:
    if real_number(value, name, infinite=True) < 1:
        raise ValueError(f"{name} is the largest group over the smallest, so at least 1, not {value}")
    return float(value)


def _finish(conflicts: Conflicts, colors: np.ndarray, target: float | None) -> Coloring:
    sizes_before = np.bincount(colors)
    if target is not None:
        even_out(conflicts, colors, target)
    coloring = Coloring(colors)
    coloring.sizes_before = sizes_before
    return coloring


def _color(problem: Problem, algorithm: str, balance: float | None) -> Coloring:
    ordering = ORDERINGS[one_of(algorithm, "algorithm", ORDERINGS)]
    target = None if balance is None else _target_ratio(balance, "balance")
    conflicts = conflicts_of(problem)
    order = largest_first(conflicts) if conflicts.crowded.size else ordering(conflicts)
    return _finish(conflicts, first_fit(conflicts, order), target)


def color(
    source: Any,
    *,
    bending: bool = False,
    num_nodes: int | None = None,
    algorithm: str = "mcs",
    balance: float | None = 1.05,
) -> Coloring:
    """Color vertices so that no two in one element share a color."""
    return _color(vertex_problem(source, num_nodes, bending), algorithm, balance)


def color_constraints(
    rows: Any,
    *,
    static: Any = None,
    num_nodes: int | None = None,
    algorithm: str = "mcs",
    balance: float | None = 1.05,
) -> Coloring:
    """Color constraints so that no two that move one particle share a color."""
    return _color(constraint_problem(rows, static, num_nodes), algorithm, balance)


def balance(
    source: Any,
    colors: Any,
    target: float = 1.05,
    *,
    bending: bool = False,
    num_nodes: int | None = None,
    constraints: bool = False,
    static: Any = None,
) -> Coloring:
    """Even out the groups of a valid coloring."""
    target = _target_ratio(target, "target")
    problem = problem_of(source, constraints, static, num_nodes, bending)
    colors = compact_colors(colors, problem)
    if not (verdict := verdict_on(problem, colors)):
        raise ValueError(f"only a valid coloring can be balanced, and this has {verdict}")
    return _finish(conflicts_of(problem), colors, target)
