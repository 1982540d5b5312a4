"""Gauss-Seidel and SOR on rows of a sparse matrix, whether they are all of it or one MPI rank's."""

import functools
import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable

from ...arrays.arguments import real_number, unsettable
from ...arrays.layouts import require_disjoint
from ...runtime.devices import empty
from ...runtime.kernels import Launch
from ...runtime.kinds import Array, DeviceArray
from ...runtime.programs import launch, prepare
from .matrix import OrderedMatrix
from .norms import Norms, SumsOfSquares
from .relaxation_kernels import (
    ROWS_PER_PART,
    WorkVectors,
    load_kernel,
    relax_kernel,
    store_kernel,
    sum_squares_kernel,
)
from .solutions import (
    Solution,
    checked_vectors,
    count_columns,
    not_finite_error,
    require_shape_of_b,
    solve_each_column,
    view_columns,
)
from .stopping import Callback, Outcome, Progress, StoppingRule

_BATCH_WIDTH = 4  # Vectors that share one pass over the matrix.
_MAX_HOST_SUMS = 2048  # Partial sums of each norm that the host adds up.
_DIVERGENCE_FACTOR = 1e12  # The growth of the scaled residual at which a solve is abandoned.
_MIN_PATIENCE = 20  # Sweeps with no lower residual that any solve is allowed.


def checked_omega(omega: float) -> float:
    """Return the user's SOR weight as a float, or raise unless it is between 0 and 2."""
    if real_number(omega, "omega") >= 2:
        raise ValueError(f"omega must be below 2, not {omega}")
    return float(omega)


def _batches(num_columns: int) -> list[tuple[int, int]]:
    """Return the first column and the width of each pass: full batches, and then the rest one by one."""
    num_batched = num_columns - num_columns % _BATCH_WIDTH
    full = [(first, _BATCH_WIDTH) for first in range(0, num_batched, _BATCH_WIDTH)]
    single = [(first, 1) for first in range(num_batched, num_columns)]
    return full + single


class Relaxation(ABC):
    """The `sweep` and `solve` that Gauss-Seidel has both on one process and over MPI.

    Both load the user's vectors into work vectors in solve order, sweep there, and store x back. A subclass
    says how the sweeps run, in `_prepare_sweeps`.
    """

    def __init__(self, matrix: OrderedMatrix, omega: float) -> None:
        self._matrix = matrix
        self._omega = omega
        self._work_by_width: dict[int, WorkVectors] = {}
        self._work_vectors(width=1)

    A = device = threaded = block = unsettable("make a new one")

    @property
    def omega(self) -> float:
        return self._omega

    def sweep(self, x: Array, b: Array, iterations: int = 1, *, direction: str = "forward") -> None:
        """Improve `x` in place. `direction` is "forward", "backward" or "symmetric", which is both.

        `x` and `b` are vectors, or have one in each column.
        """
        x = checked_vectors(self._matrix, x, "x", writable=True)
        b = checked_vectors(self._matrix, b, "b")
        require_shape_of_b(x, "x", b)
        require_disjoint(x=x, b=b)
        for first, width in _batches(count_columns(b)):
            run_sweeps = self._prepare_sweeps(direction, iterations, width)
            x_batch = view_columns(x, first, width)
            self._load(x_batch, view_columns(b, first, width))
            run_sweeps()
            self._store(x_batch)

    def solve(
        self,
        b: Array,
        x0: Array | None = None,
        *,
        rtol: float | None = None,
        maxiter: int = 10_000,
        direction: str = "forward",
        callback: Callback | None = None,
    ) -> Solution:
        """Sweep from `x0`, or zero, until the residual is small. It stops early if it diverges.

        Both ‖b - A x‖ <= rtol ‖b‖ and ‖D^-1 (b - A x)‖ <= rtol ‖D^-1 b‖ must hold, where D is the diagonal
        of A, so that penalty rows can't end the solve early. `b` is a vector, or has one in each column.
        `rtol` defaults to 1e-8. In float32 the default is 1e-5, or else as far as rounding allows.
        `callback` is given the number of sweeps and the relative residual after each sweep.

        A solve that fails gives a ConvergenceWarning, and `converged` is then False. Gauss-Seidel is only
        sure to converge for a symmetric positive definite or a diagonally dominant matrix.

        It gives up after `maxiter` sweeps, whose `direction` is as for `sweep`.
        """
        solve_column = functools.partial(self._solve_column, direction, callback)
        return solve_each_column(self._matrix, solve_column, b, x0, rtol, maxiter)

    # What a subclass may replace.

    @abstractmethod
    def _prepare_sweeps(self, direction: str, iterations: int, width: int = 1) -> Callable[[], None]:
        """Return a function that runs `iterations` sweeps on the work vectors of this width."""

    def _load(self, x: DeviceArray, b: DeviceArray) -> None:
        """Fill the work vectors from 2-D arrays in the given order."""
        launch(self._matrix.device, self._load_launch(x, b))

    def _global_norms(self, local_norms: Norms) -> Norms:
        """Return the norms over the whole system, from those over this process's rows."""
        return local_norms

    def _not_finite_error(self, vector: DeviceArray, name: str) -> ValueError:
        """Return the error for an argument whose norm is not finite."""
        return not_finite_error(vector, name)

    # The work vectors, and the launches on them.

    def _work_vectors(self, width: int) -> WorkVectors:
        """Return the work vectors for `width` right-hand sides. They are allocated at their first use."""
        if width not in self._work_by_width:
            matrix = self._matrix
            row_size = matrix.block_size * width
            num_rows_and_ghosts = matrix.ordering.place.size
            self._work_by_width[width] = WorkVectors(
                x=empty(num_rows_and_ghosts * row_size, matrix.dtype, matrix.device),
                scaled_b=empty(matrix.num_rows * row_size, matrix.dtype, matrix.device),
            )
        return self._work_by_width[width]

    def _load_launch(self, x: DeviceArray, b: DeviceArray) -> Launch:
        """Return the launch that fills the work vectors from 2-D arrays in the given order."""
        matrix = self._matrix
        width = count_columns(x)
        kernel = load_kernel(matrix.block_size, width)
        arguments = x, b, matrix.ordering.place, matrix.scaled.inverse_diagonal, self._work_vectors(width)
        return kernel.over(0, matrix.num_rows, *arguments, weight=matrix.vector_weight)

    def _relax_launches(self, offsets: list[int], width: int = 1) -> list[Launch]:
        """Return a launch that relaxes the rows between each two of `offsets`, which must not conflict."""
        matrix = self._matrix
        kernel = relax_kernel(matrix.block_size, width)
        work = self._work_vectors(width)
        omega = matrix.dtype.type(self._omega)
        return [
            kernel.over(start, stop, matrix.scaled, work, omega, weight=matrix.weight)
            for start, stop in itertools.pairwise(offsets)
        ]

    def _store_launch(self, x: DeviceArray) -> Launch:
        """Return the launch that copies the iterate to a 2-D array in the given order."""
        matrix = self._matrix
        width = count_columns(x)
        kernel = store_kernel(matrix.block_size, width)
        work_x = self._work_vectors(width).x
        return kernel.over(0, matrix.num_rows, work_x, matrix.ordering.place, x, weight=matrix.vector_weight)

    def _store(self, x: DeviceArray) -> None:
        """Copy the iterate to a 2-D array in the given order."""
        launch(self._matrix.device, self._store_launch(x))

    def _prepare_measurement(self) -> Callable[[], Norms]:
        """Return a function that measures the norms of the work vectors of width 1."""
        matrix = self._matrix
        num_parts = math.ceil(matrix.num_rows / ROWS_PER_PART)
        sums = SumsOfSquares(matrix.device, num_parts, _MAX_HOST_SUMS)
        is_strided = matrix.device == "cuda"
        arguments = matrix.scaled, self._work_vectors(1), sums.factors, sums.parts, is_strided
        sum_parts = sum_squares_kernel(matrix.block_size).over(0, num_parts, *arguments, weight=matrix.weight)
        sum_squares = prepare(matrix.device, sum_parts, *sums.fold_launches())
        return lambda: self._global_norms(sums.measure(sum_squares))

    # The solve for one right-hand side.

    def _solve_column(
        self,
        direction: str,
        callback: Callback | None,
        x: DeviceArray,
        b: DeviceArray,
        x0: DeviceArray | None,
        rule: StoppingRule,
    ) -> Outcome:
        """Solve for one column `b`, and write the result to `x`, which starts as zeros."""
        sweep_once = self._prepare_sweeps(direction, 1)
        measure = self._prepare_measurement()

        # While x is zero, the residual is b.
        self._load(x, b)
        norms = measure()
        if not norms.are_finite():
            raise self._not_finite_error(b, "b")
        if norms.residual == 0 or norms.scaled_residual == 0:
            return Outcome.for_zero_b()
        progress = Progress(rule, b_norm=norms.residual, scaled_b_norm=norms.scaled_residual)

        if x0 is not None:
            self._load(x0, b)
            norms = measure()
            if not norms.are_finite():
                raise self._not_finite_error(x0, "x0")
        progress.record(norms.residual, norms.scaled_residual)

        outcome = self._sweep_until_done(sweep_once, measure, progress, norms, callback)
        self._store(x)
        return outcome

    def _sweep_until_done(
        self,
        sweep_once: Callable[[], None],
        measure: Callable[[], Norms],
        progress: Progress,
        norms: Norms,
        callback: Callback | None,
    ) -> Outcome:
        """Sweep from an iterate with these `norms` until it converges, diverges, stalls or meets maxiter."""
        divergence_limit = _DIVERGENCE_FACTOR * max(norms.scaled_residual, progress.scaled_b_norm)
        lowest_residual = math.inf
        iteration_of_lowest = 0
        has_stalled = False
        while progress.should_continue() and norms.scaled_residual < divergence_limit:
            sweep_once()
            norms = measure()
            progress.record(norms.residual, norms.scaled_residual)
            if callback is not None:
                callback(progress.iterations, progress.relative_residual)

            if progress.relative_residual < lowest_residual:
                lowest_residual = progress.relative_residual
                iteration_of_lowest = progress.iterations
            is_out_of_patience = progress.iterations - iteration_of_lowest >= self._patience(progress, norms)
            has_stalled = is_out_of_patience and progress.is_at_rounding_level(norms)
            if has_stalled and progress.rule.accepts_rounding:
                break
        return progress.outcome(norms, has_stalled)

    def _patience(self, progress: Progress, norms: Norms) -> float:
        """Return how many sweeps may find no lower residual before rounding is taken to have stopped them.

        The slower a solve is, the longer noise can hide its progress, so it gets a tenth of its length. The
        sweeps so far show how slow it is, unless x0 was close. The size of x does too, since a sweep adds
        only about D^-1 b to a smooth x.
        """
        sor_speedup = self._omega / (2 - self._omega)
        sweeps_to_build_x = norms.solution / progress.scaled_b_norm / sor_speedup
        return max(_MIN_PATIENCE, progress.iterations / 10, sweeps_to_build_x / 10)
