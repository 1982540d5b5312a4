"""Right-hand sides and solutions, as every linear solver takes and gives them."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...arrays import to_device, to_host
from ...arrays.arguments import typed, warn
from ...arrays.layouts import window
from ...arrays.libraries import library_of
from ...runtime.devices import device_of, view
from ...runtime.kinds import Array
from ...runtime.recording import current_recording, refuse_while_recording
from ..errors import ConvergenceWarning
from .matrix import OrderedMatrix
from .stopping import Goal, Outcome
from .ties import Ties

SolveOne = Callable[[Array, Array, Array | None, Goal], Outcome]
"""`(x, b, x0, goal)`, on single columns. It writes x."""


@dataclass(frozen=True, eq=False)
class Solution:
    """What a solver's `solve` found. With several right-hand sides, each array has a column for each.

    Attributes:
        residuals: |b - A x|, at the start and after each iteration.
        converged: Whether the solve succeeded, for every right-hand side.
        relative_residuals: What `rtol` is compared with, at the same times. It is the larger of
            |b - A x| / |b| and the same ratio with each row divided by its diagonal.
    """

    x: Array
    residuals: np.ndarray
    converged: bool
    relative_residuals: np.ndarray


def checked_vectors(matrix: OrderedMatrix, values: Any, name: str, writable: bool = False) -> Array:
    """One vector, or one in each column."""
    if device_of(values=values) != matrix.device:
        raise ValueError(f"{name} must be on the solver's device, {matrix.device}; move it with to_device")
    # A replay would not see changes to an array that had been converted.
    if matrix.device == "cpu" and not writable and current_recording() is None:
        values = np.asarray(view(values, name), matrix.dtype)
    array = typed(view(values, name, writable=writable), name, [matrix.dtype])
    if array.ndim not in (1, 2):
        raise ValueError(f"{name} must be 1-D, or have a vector in each column, not of shape {array.shape}")
    if array.shape[0] != (size := matrix.rows * matrix.k):
        unit = "values" if array.ndim == 1 else "rows"
        raise ValueError(f"{name} has {array.shape[0]} {unit}, but A has {size} rows")
    return array


def require_alike(x: Array, name: str, b: Array) -> None:
    if x.shape != b.shape:
        raise ValueError(f"{name} has shape {x.shape}, but b has {b.shape}")


def count_of(vectors: Array) -> int:
    return 1 if vectors.ndim == 1 else int(vectors.shape[1])


def columns_of(vectors: Array, first: int, count: int = 1) -> Array:
    """Some of the vectors, as kernels take them: in two dimensions."""
    if isinstance(vectors, np.ndarray):
        return vectors[:, None] if vectors.ndim == 1 else vectors[:, first : first + count]
    strides = (*vectors.strides, vectors.dtype.itemsize)[:2]
    return window(vectors, (vectors.shape[0], count), strides, first * strides[1])


def not_finite(vector: Array, name: str) -> ValueError:
    values = to_host(vector).ravel()
    rows = np.flatnonzero(~np.isfinite(values))
    return ValueError(
        f"{name} must be finite" + (f", but has {values[rows[0]]} in row {rows[0]}" if len(rows) else "")
    )


def _table_of(histories: list[list[float]], ndim: int) -> np.ndarray:
    """A column for each history. One that ended early repeats its last value."""
    table = np.empty((max(map(len, histories), default=1), len(histories)))
    for column, history in zip(table.T, histories, strict=True):
        column[: len(history)] = history
        column[len(history) :] = history[-1]
    return table if ndim == 2 else table[:, 0]


def _warn_of_failure(outcomes: list[Outcome], failed: list[int], goal: Goal) -> None:
    """One warning for the whole call, about the first column that failed."""
    first = outcomes[failed[0]]
    iterations = len(first.residuals) - 1
    which = ""
    if len(outcomes) > 1:
        which = f" for {len(failed)} of {len(outcomes)} right-hand sides, first in column {failed[0]}"
    warn(
        f"the solve did not converge{which}: {first.failure} (after iteration {iterations:,} the relative "
        f"residual is {first.relative_residuals[-1]:.1e}, and rtol is {goal.rtol:g})",
        ConvergenceWarning,
    )


def _with_ties_balanced(
    ties: Ties, solve_one: SolveOne, x: Array, b: Array, outcomes: list[Outcome], goal: Goal
) -> Array:
    """Return x after going on with each converged column as far as `ties` asks. `outcomes` is updated."""
    device = device_of(x=x)
    solutions = to_host(x).reshape(x.shape[0], count_of(x))
    loads = to_host(b).reshape(solutions.shape)

    def solve_from(column: int, start: np.ndarray, tighter: Goal) -> tuple[np.ndarray, Outcome]:
        new_x = to_device(np.zeros((len(start), 1), start.dtype), device)
        outcome = solve_one(new_x, columns_of(b, column), to_device(start[:, None].copy(), device), tighter)
        return to_host(new_x)[:, 0], outcome

    for column, outcome in enumerate(outcomes):
        if not outcome.failure:
            solutions[:, column], outcomes[column] = ties.refined(
                functools.partial(solve_from, column), solutions[:, column], loads[:, column], outcome, goal
            )
    return to_device(solutions.reshape(x.shape), device)


def solved(matrix: OrderedMatrix, solve_one: SolveOne, b: Any, x0: Any, rtol: Any, maxiter: Any) -> Solution:
    refuse_while_recording("solve")
    library = library_of(b, x0)
    goal = Goal.checked(rtol, maxiter, matrix.dtype)
    b = checked_vectors(matrix, b, "b")
    if x0 is not None:
        require_alike(x0 := checked_vectors(matrix, x0, "x0"), "x0", b)
    x = to_device(np.zeros(b.shape, matrix.dtype), matrix.device)
    outcomes = [
        solve_one(columns_of(x, i), columns_of(b, i), None if x0 is None else columns_of(x0, i), goal)
        for i in range(count_of(b))
    ]
    if matrix.ties is not None:
        x = _with_ties_balanced(matrix.ties, solve_one, x, b, outcomes, goal)
    failed = [column for column, outcome in enumerate(outcomes) if outcome.failure]
    if failed:
        _warn_of_failure(outcomes, failed, goal)
    return Solution(
        x=library.array(x),
        residuals=_table_of([outcome.residuals for outcome in outcomes], b.ndim),
        converged=not failed,
        relative_residuals=_table_of([outcome.relative_residuals for outcome in outcomes], b.ndim),
    )


def operator_of(matrix: OrderedMatrix, apply: Callable[[Array, Array], Any], transposed: Any) -> Any:
    """A SciPy operator, from functions `(out, vectors)` on the device. `out` starts as zeros."""
    from scipy.sparse.linalg import LinearOperator

    def on_host(function: Any) -> Callable[[np.ndarray], np.ndarray]:
        def call(vectors: np.ndarray) -> np.ndarray:
            if np.iscomplexobj(vectors):
                return call(vectors.real) + 1j * call(vectors.imag)
            given = np.asarray(vectors).astype(matrix.dtype, casting="same_kind", order="C", copy=False)
            function(out := to_device(np.zeros_like(given), matrix.device), to_device(given, matrix.device))
            return to_host(out)

        return call

    shape, forward, backward = (matrix.rows * matrix.k,) * 2, on_host(apply), on_host(transposed)
    return LinearOperator(shape, forward, backward, matmat=forward, rmatmat=backward, dtype=matrix.dtype)
