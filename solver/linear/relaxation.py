"""Gauss-Seidel on rows of a sparse matrix, whether they are all of it or one MPI rank's.

Saad, "Iterative Methods for Sparse Linear Systems", second edition: Eq. 4.7, and for SOR Eq. 4.12.
"""

import functools
import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

from ...arrays.arguments import real_number, unsettable
from ...arrays.layouts import require_disjoint
from ...runtime.devices import empty
from ...runtime.intrinsics import pointer_to, stack_array
from ...runtime.kernels import Kernel, Launch
from ...runtime.kinds import Array, i64, u64
from ...runtime.programs import launch, prepare
from ..vectors import ONE
from .blocks import copying, multiplying, sized_kernel
from .matrix import OrderedMatrix, Scaled, subtracting
from .norms import Norms, SumsOfSquares, squaring
from .solutions import Solution, checked_vectors, columns_of, count_of, not_finite, require_alike, solved
from .stopping import Goal, Outcome, Progress

_CHUNK = 32
_WIDTH = 4  # Vectors that share one pass over the matrix.
_MOST_SUMS = 2048  # Partial sums of each norm that the host adds up.
_DIVERGED = 1e12  # The growth of the scaled residual at which a solve is abandoned.
_LEAST_PATIENCE = 20


class Work(NamedTuple):
    """x and b in solve order, with b divided by the diagonal. Several vectors are interleaved."""

    x: Array
    b: Array


@functools.cache
def _relaxing(k: int, width: int) -> Kernel:
    size, copy, subtract = k * width, copying(k * width), subtracting(k, k, width)

    @sized_kernel(k, width, cost=0.7 + k * size / 3)
    def relax(row: int, matrix: Scaled, work: Work, omega: float) -> None:
        solved, x = stack_array(work.x, size), pointer_to(work.x, row * size)
        copy(solved, pointer_to(work.b, row * size))
        subtract(solved, matrix, matrix.starts[u64(row)], matrix.starts[u64(row + 1)], work.x)
        for i in range(size):
            x[i] = solved[i] if omega == ONE else x[i] + omega * (solved[i] - x[i])

    return relax


@functools.cache
def _measuring(k: int) -> Kernel:
    copy, subtract, squares_of = copying(k), subtracting(k, k), squaring(k)

    @sized_kernel(k, cost=_CHUNK * (0.7 + k * k / 3))
    def sum_as_float64(
        part: int, matrix: Scaled, work: Work, factors: Array, sums: Array, strided: bool
    ) -> None:
        """Sum the squares of `Norms` over some rows."""
        residual = scaled_residual = diagonal_term = solution = 0.0
        change = stack_array(work.x, k)
        for turn in range(_CHUNK):
            row = turn * sums.shape[1] + part if strided else part * _CHUNK + turn
            if row < len(matrix.starts) - 1:
                x, diagonal = pointer_to(work.x, row * k), pointer_to(matrix.diagonal, row * k * k)
                copy(change, pointer_to(work.b, row * k))
                subtract(change, matrix, matrix.starts[u64(row)], matrix.starts[u64(row + 1)], work.x)
                for i in range(k):
                    change[i] -= x[i]
                squares, product_squares = squares_of(change, diagonal, factors[1], factors[0])
                scaled_residual += squares
                residual += product_squares
                squares, product_squares = squares_of(x, diagonal, factors[3], factors[2])
                solution += squares
                diagonal_term += product_squares
        sums[0, part] = residual
        sums[1, part] = scaled_residual
        sums[2, part] = diagonal_term
        sums[3, part] = solution

    return sum_as_float64


@functools.cache
def _entering(k: int, width: int) -> Kernel:
    size, multiply = k * width, multiplying(k, k, width)

    @sized_kernel(k, width, cost=1.5 * size)
    def enter(given: int, x: Array, b: Array, place: Array, inverse: Array, work: Work) -> None:
        row, load = i64(place[u64(given)]), stack_array(inverse, size)
        for i in range(size):
            at = u64(given * k + i // width), i % width
            work.x[u64(row * size + i)], load[i] = x[at], b[at]
        multiply(pointer_to(work.b, row * size), pointer_to(inverse, row * k * k), load)

    return enter


@functools.cache
def _leaving(k: int, width: int) -> Kernel:
    size = k * width

    @sized_kernel(k, width, cost=size)
    def leave(given: int, own: Array, place: Array, x: Array) -> None:
        for i in range(size):
            x[u64(given * k + i // width), i % width] = own[u64(i64(place[u64(given)]) * size + i)]

    return leave


def checked_omega(omega: Any) -> float:
    if real_number(omega, "omega") >= 2:
        raise ValueError(f"omega must be below 2, not {omega}")
    return float(omega)


class Relaxation(ABC):
    """Rows in solve order, with work vectors. In x, the rows' own unknowns come first."""

    def __init__(self, matrix: OrderedMatrix, omega: float) -> None:
        self._matrix, self._omega = matrix, omega
        self._works: dict[int, Work] = {}
        self._work(1)

    A = device = threaded = block = unsettable("make a new one")

    @property
    def omega(self) -> float:
        return self._omega

    @abstractmethod
    def _sweeps(self, direction: str, iterations: int, width: int = 1) -> Callable[[], None]:
        """What runs them on the work vectors."""

    def _work(self, width: int) -> Work:
        if width not in self._works:
            matrix = self._matrix
            counts = matrix.ordering.place.size, matrix.rows
            self._works[width] = Work(
                *(empty(n * matrix.k * width, matrix.dtype, matrix.device) for n in counts)
            )
        return self._works[width]

    def _relax(self, ends: list[int], width: int = 1) -> list[Launch]:
        matrix = self._matrix
        relax, args = (
            _relaxing(matrix.k, width),
            (matrix.scaled, self._work(width), matrix.dtype.type(self._omega)),
        )
        return [relax.over(*span, *args, weight=matrix.weight) for span in itertools.pairwise(ends)]

    def _whole_norms(self, norms: Norms) -> Norms:
        """From the norms over these rows, those over all."""
        return norms

    def _enter(self, x: Array, b: Array) -> Launch:
        matrix, width = self._matrix, count_of(x)
        args = x, b, matrix.ordering.place, matrix.scaled.inverse, self._work(width)
        return _entering(matrix.k, width).over(0, matrix.rows, *args, weight=matrix.is_threaded)

    def _leave(self, x: Array) -> Launch:
        matrix, width = self._matrix, count_of(x)
        args = self._work(width).x, matrix.ordering.place, x
        return _leaving(matrix.k, width).over(0, matrix.rows, *args, weight=matrix.is_threaded)

    def _load(self, x: Array, b: Array) -> None:
        launch(self._matrix.device, self._enter(x, b))

    def sweep(self, x: Array, b: Array, iterations: int = 1, *, direction: str = "forward") -> None:
        """Improve `x` in place. `direction` is "forward", "backward" or "symmetric", which is both.

        `x` and `b` are vectors, or have one in each column.
        """
        x, b = checked_vectors(self._matrix, x, "x", True), checked_vectors(self._matrix, b, "b")
        require_alike(x, "x", b)
        require_disjoint(x=x, b=b)
        grouped = count_of(b) - count_of(b) % _WIDTH
        for first in (*range(0, grouped, _WIDTH), *range(grouped, count_of(b))):
            width = _WIDTH if first < grouped else 1
            sweeps, part = self._sweeps(direction, iterations, width), columns_of(x, first, width)
            self._load(part, columns_of(b, first, width))
            sweeps()
            launch(self._matrix.device, self._leave(part))

    def solve(
        self,
        b: Array,
        x0: Array | None = None,
        *,
        rtol: float | None = None,
        maxiter: int = 10_000,
        direction: str = "forward",
    ) -> Solution:
        """Sweep from `x0`, or zero, until the residual is small. It stops early if it diverges.

        Both |b - A x| <= rtol |b| and |D^-1 (b - A x)| <= rtol |D^-1 b| must hold, where D is the diagonal
        of A, so that penalty rows can't end the solve early. `b` is a vector, or has one in each column.
        `rtol` defaults to 1e-8. In float32 the default is 1e-5, or else as far as rounding allows.

        A solve that fails gives a ConvergenceWarning, and `converged` is then False. Gauss-Seidel is only
        sure to converge for a symmetric positive definite or a diagonally dominant matrix.
        """
        return solved(self._matrix, functools.partial(self._solve_one, direction), b, x0, rtol, maxiter)

    def _watch(self, iteration: int, residual: float) -> None:  # noqa: B027
        """For the command's display of progress. It is given the relative residual."""

    def _measurer(self) -> Callable[[], Norms]:
        """What finds the norms of the work vectors."""
        matrix = self._matrix
        parts = -(-matrix.rows // _CHUNK)
        squares = SumsOfSquares(matrix.device, parts, _MOST_SUMS)
        args = matrix.scaled, self._work(1), squares.factors, squares.parts, matrix.device == "cuda"
        summing = _measuring(matrix.k).over(0, parts, *args, weight=matrix.weight)
        measure = prepare(matrix.device, summing, *squares.folds())
        return lambda: self._whole_norms(squares.norms(measure))

    def _patience(self, progress: Progress, norms: Norms) -> float:
        """How many sweeps may find no lower residual, before rounding is taken to have stopped the solve.

        The slower a solve is, the longer noise can hide its progress. The sweeps so far show how slow it is,
        unless x0 was close. The size of x does too, since a sweep adds only about D^-1 b to a smooth x.
        """
        speedup = self._omega / (2 - self._omega)
        sweeps_to_build_x = norms.solution / progress.load.scaled_residual / speedup
        return max(_LEAST_PATIENCE, progress.iterations / 10, sweeps_to_build_x / 10)

    def _solve_one(self, direction: str, x: Array, b: Array, x0: Array | None, goal: Goal) -> Outcome:
        one_sweep, measure = self._sweeps(direction, 1), self._measurer()
        self._load(x, b)
        norms = measure()
        if not norms.are_finite():
            raise self._not_finite(b, "b")
        if not (norms.residual and norms.scaled_residual):
            return Outcome.of_zero_load()
        progress = Progress(goal, norms)
        if x0 is not None:
            self._load(x0, b)
            norms = measure()
            if not norms.are_finite():
                raise self._not_finite(x0, "x0")
        progress.add(norms.residual, norms.scaled_residual)

        limit = _DIVERGED * max(norms.scaled_residual, progress.load.scaled_residual)
        lowest = math.inf
        lowest_at = 0
        has_stalled = False
        while progress.should_go_on() and norms.scaled_residual < limit:
            one_sweep()
            norms = measure()
            progress.add(norms.residual, norms.scaled_residual)
            self._watch(progress.iterations, progress.latest)
            if progress.latest < lowest:
                lowest = progress.latest
                lowest_at = progress.iterations
            waited = progress.iterations - lowest_at
            has_stalled = waited >= self._patience(progress, norms) and progress.is_at_rounding(norms)
            if has_stalled and goal.accepts_rounding:
                break
        launch(self._matrix.device, self._leave(x))
        return progress.outcome(norms, has_stalled)

    def _not_finite(self, vector: Array, name: str) -> ValueError:
        return not_finite(vector, name)
