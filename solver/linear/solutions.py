"""Right-hand sides and solutions, as every linear solver takes and gives them."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from ...arrays import to_device, to_host
from ...arrays.arguments import typed, warn
from ...arrays.layouts import window
from ...arrays.libraries import library_of
from ...runtime.devices import device_of, view
from ...runtime.kinds import Array, DeviceArray
from ...runtime.recording import current_recording, refuse_while_recording
from ..errors import ConvergenceWarning
from .matrix import OrderedMatrix
from .stopping import Outcome, StoppingRule
from .ties import Ties

SolveColumn = Callable[[DeviceArray, DeviceArray, DeviceArray | None, StoppingRule], Outcome]
"""A function `(x, b, x0, rule)` on arrays of shape (n, 1). It writes the solution to x, which starts as 0."""

ApplyOperator = Callable[[DeviceArray, DeviceArray], None]
"""A function `(out, vectors)` that writes a linear operator's product to `out`, which starts as zeros."""

SciPyOperator: TypeAlias = Any
"""A `scipy.sparse.linalg.LinearOperator`."""


@dataclass(frozen=True, eq=False)
class Solution:
    """What a solver's `solve` found. With several right-hand sides, each array has a column for each.

    Attributes:
        residuals: ‖b - A x‖, at the start and after each iteration.
        converged: Whether the solve succeeded, for every right-hand side.
        relative_residuals: What `rtol` is compared with, at the same times. It is the larger of
            ‖b - A x‖ / ‖b‖ and the same ratio with each row divided by its diagonal.
    """

    x: Array
    residuals: np.ndarray
    converged: bool
    relative_residuals: np.ndarray


def checked_vectors(
    matrix: OrderedMatrix, values: Array, name: str, *, writable: bool = False
) -> DeviceArray:
    """Return a user's vector, or array with one in each column, as kernels take it; or raise.

    On the CPU, an input of another type is converted to the matrix's.
    """
    if device_of(values=values) != matrix.device:
        raise ValueError(f"{name} must be on the solver's device, {matrix.device}; move it with to_device")
    # A replay would not see changes to an array that had been converted.
    if matrix.device == "cpu" and not writable and current_recording() is None:
        values = np.asarray(view(values, name), matrix.dtype)
    array = typed(view(values, name, writable=writable), name, [matrix.dtype])
    if array.ndim not in (1, 2):
        raise ValueError(f"{name} must be 1-D, or have a vector in each column, not of shape {array.shape}")
    if array.shape[0] != matrix.num_unknowns:
        unit = "values" if array.ndim == 1 else "rows"
        raise ValueError(f"{name} has {array.shape[0]} {unit}, but A has {matrix.num_unknowns} rows")
    return array


def require_shape_of_b(x: DeviceArray, name: str, b: DeviceArray) -> None:
    """Raise unless `x`, which the user knows as `name`, has the shape of `b`."""
    if x.shape != b.shape:
        raise ValueError(f"{name} has shape {x.shape}, but b has {b.shape}")


def count_columns(vectors: DeviceArray) -> int:
    """Return how many vectors a 1-D or 2-D array holds."""
    return 1 if vectors.ndim == 1 else int(vectors.shape[1])


def view_columns(vectors: DeviceArray, first: int, count: int = 1) -> DeviceArray:
    """Return a 2-D view of `count` columns from `first` on. A 1-D array is one column."""
    if isinstance(vectors, np.ndarray):
        return vectors[:, None] if vectors.ndim == 1 else vectors[:, first : first + count]
    gpu_vectors: Any = vectors  # It is Numba's device array, which has strides.
    row_stride = gpu_vectors.strides[0]
    column_stride = vectors.dtype.itemsize if vectors.ndim == 1 else gpu_vectors.strides[1]
    return window(vectors, (vectors.shape[0], count), (row_stride, column_stride), first * column_stride)


def not_finite_error(vector: DeviceArray, name: str) -> ValueError:
    """Return the error for a vector whose norm is not finite. It names the first bad value, if any is."""
    values = to_host(vector).ravel()
    bad_rows = np.flatnonzero(~np.isfinite(values))
    if not len(bad_rows):
        return ValueError(f"{name} must be finite")
    return ValueError(f"{name} must be finite, but has {values[bad_rows[0]]} in row {bad_rows[0]}")


def _stack_histories(histories: list[list[float]], ndim: int) -> np.ndarray:
    """Return an array with a column for each history, or the only history if `ndim` is 1.

    A history that ended early repeats its last value.
    """
    longest = max(map(len, histories), default=1)
    table = np.empty((longest, len(histories)))
    for column, history in zip(table.T, histories, strict=True):
        column[: len(history)] = history
        column[len(history) :] = history[-1]
    return table if ndim == 2 else table[:, 0]


def _warn_of_failure(outcomes: list[Outcome], failed_columns: list[int], rule: StoppingRule) -> None:
    """Give one warning for the whole call, about the first column that failed."""
    first_column = failed_columns[0]
    first = outcomes[first_column]
    which = ""
    if len(outcomes) > 1:
        which = (
            f" for {len(failed_columns)} of {len(outcomes)} right-hand sides, first in column {first_column}"
        )
    warn(
        f"the solve did not converge{which}: {first.failure} (after iteration {first.iterations:,} the "
        f"relative residual is {first.relative_residuals[-1]:.1e}, and rtol is {rule.rtol:g})",
        ConvergenceWarning,
    )


def _refine_for_ties(
    ties: Ties,
    solve_column: SolveColumn,
    x: DeviceArray,
    b: DeviceArray,
    outcomes: list[Outcome],
    rule: StoppingRule,
) -> DeviceArray:
    """Return x after going on with each converged column as far as `ties` asks. `outcomes` is updated."""
    device = device_of(x=x)
    host_x = to_host(x).reshape(x.shape[0], count_columns(x))
    host_b = to_host(b).reshape(host_x.shape)

    def solve_from(column: int, guess: np.ndarray, tighter_rule: StoppingRule) -> tuple[np.ndarray, Outcome]:
        """Solve for one column again, from a guess on the host, and return the result on the host."""
        new_x = to_device(np.zeros((len(guess), 1), guess.dtype), device)
        x0 = to_device(guess[:, None].copy(), device)
        outcome = solve_column(new_x, view_columns(b, column), x0, tighter_rule)
        return to_host(new_x)[:, 0], outcome

    for column, outcome in enumerate(outcomes):
        if not outcome.failure:
            host_x[:, column], outcomes[column] = ties.refine(
                functools.partial(solve_from, column), host_x[:, column], host_b[:, column], outcome, rule
            )
    return to_device(host_x.reshape(x.shape), device)


def solve_each_column(
    matrix: OrderedMatrix,
    solve_column: SolveColumn,
    b: Array,
    x0: Array | None,
    rtol: float | None,
    maxiter: int,
) -> Solution:
    """Do a solver's public `solve`: check the arguments, solve for each column of b, and warn of failure."""
    refuse_while_recording("solve")
    library = library_of(b, x0)
    rule = StoppingRule.from_arguments(rtol, maxiter, matrix.dtype)
    b = checked_vectors(matrix, b, "b")
    if x0 is not None:
        x0 = checked_vectors(matrix, x0, "x0")
        require_shape_of_b(x0, "x0", b)

    x: DeviceArray = to_device(np.zeros(b.shape, matrix.dtype), matrix.device)
    outcomes = []
    for column in range(count_columns(b)):
        guess = None if x0 is None else view_columns(x0, column)
        outcomes.append(solve_column(view_columns(x, column), view_columns(b, column), guess, rule))
    if matrix.ties is not None:
        x = _refine_for_ties(matrix.ties, solve_column, x, b, outcomes, rule)

    failed_columns = [column for column, outcome in enumerate(outcomes) if outcome.failure]
    if failed_columns:
        _warn_of_failure(outcomes, failed_columns, rule)
    return Solution(
        x=library.array(x),
        residuals=_stack_histories([outcome.residuals for outcome in outcomes], b.ndim),
        converged=not failed_columns,
        relative_residuals=_stack_histories([outcome.relative_residuals for outcome in outcomes], b.ndim),
    )


def as_scipy_operator(
    matrix: OrderedMatrix, apply: ApplyOperator, apply_transposed: ApplyOperator
) -> SciPyOperator:
    """Return a SciPy operator of the matrix's shape and type, from two functions that run on its device."""
    from scipy.sparse.linalg import LinearOperator

    def multiply_on_host(function: ApplyOperator, vectors: np.ndarray) -> np.ndarray:
        """Return the product of one of the two operators with real or complex vectors on the host."""
        if np.iscomplexobj(vectors):
            return multiply_on_host(function, vectors.real) + 1j * multiply_on_host(function, vectors.imag)
        vectors = np.asarray(vectors).astype(matrix.dtype, casting="same_kind", order="C", copy=False)
        out = to_device(np.zeros_like(vectors), matrix.device)
        function(out, to_device(vectors, matrix.device))
        return to_host(out)

    multiply = functools.partial(multiply_on_host, apply)
    multiply_transposed = functools.partial(multiply_on_host, apply_transposed)
    return LinearOperator(
        shape=(matrix.num_unknowns, matrix.num_unknowns),
        matvec=multiply,
        rmatvec=multiply_transposed,
        matmat=multiply,
        rmatmat=multiply_transposed,
        dtype=matrix.dtype,
    )
