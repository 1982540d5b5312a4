"""Conjugate gradients that run until a user's tolerance is met.

The residual that the iteration carries drifts from the true one. So a solve is a series of *runs*, each of
which starts from the true residual, and is ended on the device by the carried one.
"""

import functools
import math
from collections.abc import Callable

import numpy as np

from ....arrays import to_host
from ....runtime.compiling import inline
from ....runtime.devices import assign
from ....runtime.intrinsics import add_in_any_order, pointer_to
from ....runtime.kernels import Kernel, Launch, kernel
from ....runtime.kinds import DeviceArray, u64
from ....runtime.programs import launch, prepare
from ...vectors import ZERO
from ..blocks import FILE_ROUNDING, sized_kernel
from ..norms import (
    DIAGONAL_TERM,
    NUM_RESIDUAL_NORMS,
    RESIDUAL,
    SCALED_RESIDUAL,
    SOLUTION,
    Norms,
    SumsOfSquares,
    make_squared_norms,
)
from ..solutions import not_finite_error
from ..stopping import ROUNDING_SLACK, Callback, Outcome, Progress, StoppingRule
from .conjugate import (
    ALPHA,
    BETA,
    BREAKDOWN_CURVATURE,
    ITERATIONS_DONE,
    ITERATIONS_LEFT,
    MAX_SERIAL_SUMS,
    NUM_SCALARS,
    UNKNOWNS_PER_CPU_PART,
    ConjugateGradients,
)
from .cycle import product_launch
from .definite import NOT_DEFINITE_MESSAGE

_GPU_BATCH = 4  # Iterations that a GPU runs before the host looks.
_DIVERGENCE_FACTOR = 1e8  # The growth of the relative residual at which a run is abandoned.
_CURVATURE_ROUNDING = 1000  # The machine epsilons by which p . A p may be negative, beside p . D p.

# The places in `state` that follow the scalars of the iteration.
_TOLERANCE = NUM_SCALARS  # A run ends when the relative residual falls to this,
_DIVERGENCE_LIMIT = NUM_SCALARS + 1  # or rises to this.
_B_NORM = NUM_SCALARS + 2
_SCALED_B_NORM = NUM_SCALARS + 3
_ROUNDING = NUM_SCALARS + 4  # The relative size of rounding error, or 0 if it is not watched.
_PREVIOUS_RELATIVE_RESIDUAL = NUM_SCALARS + 5
_HISTORY = NUM_SCALARS + 6  # A ring of |r| and |D^-1 r| for each of the latest _GPU_BATCH iterations.


@functools.cache
def _sum_squares_kernel(k: int) -> Kernel:
    """Return the kernel that sums one part of the squares of a vector, and of its product with `blocks`.

    `blocks` is a block diagonal matrix. The sums go to the rows `vector_norm` and `product_norm` of `sums`.
    A part is a run of consecutive rows, or with `is_strided`, as suits a GPU, evenly spaced ones.
    """
    squared_norms = make_squared_norms(k)

    @sized_kernel(k, cost=0.3 * k * UNKNOWNS_PER_CPU_PART, grain=1)
    def sum_as_float64(
        part: int,
        vector: DeviceArray,
        blocks: DeviceArray,
        vector_norm: int,
        product_norm: int,
        factors: DeviceArray,
        sums: DeviceArray,
        is_strided: bool,
    ) -> None:
        num_rows = len(vector) // k
        num_parts = sums.shape[1]
        factor = factors[vector_norm]
        product_factor = factors[product_norm]
        total = 0.0
        product_total = 0.0
        if is_strided:
            for row in range(part, num_rows, num_parts):
                values = pointer_to(vector, row * k)
                block = pointer_to(blocks, row * k * k)
                squares, product_squares = squared_norms(values, block, factor, product_factor)
                total += squares
                product_total += product_squares
        else:
            for row in range(num_rows * part // num_parts, num_rows * (part + 1) // num_parts):
                values = pointer_to(vector, row * k)
                block = pointer_to(blocks, row * k * k)
                squares, product_squares = squared_norms(values, block, factor, product_factor)
                total = add_in_any_order(total, squares)
                product_total = add_in_any_order(product_total, product_squares)
        sums[vector_norm, part] = total
        sums[product_norm, part] = product_total

    return sum_as_float64


@inline
def _finish_norm(sums: DeviceArray, norm: int) -> float:
    """Return one of the norms, from the partial sums of its squares."""
    total = 0.0
    for part in range(sums.shape[1]):
        total += sums[norm, part]
    return math.sqrt(total)


@inline
def _history_index(iteration: int) -> int:
    """Return where `state` holds |r| after an iteration of the current run. |D^-1 r| follows it."""
    return _HISTORY + NUM_RESIDUAL_NORMS * (iteration % _GPU_BATCH)


@kernel(cost=1)
def _test_convergence(_: int, sums: DeviceArray, state: DeviceArray) -> None:
    """Count an iteration, record both norms of its residual, and end the run if they say so."""
    if state[ITERATIONS_LEFT] == 0:
        state[ALPHA] = 0
        state[BETA] = 0
        return
    residual = _finish_norm(sums, RESIDUAL)
    scaled_residual = _finish_norm(sums, SCALED_RESIDUAL)
    index = _history_index(int(state[ITERATIONS_DONE]))
    state[index] = residual
    state[index + 1] = scaled_residual

    tolerance = state[_TOLERANCE]
    relative_residual = max(residual / state[_B_NORM], scaled_residual / state[_SCALED_B_NORM])
    should_continue = tolerance < relative_residual < state[_DIVERGENCE_LIMIT]

    # Rounding makes a singular system inconsistent, and past that level x would run away along a null
    # vector. So stop if the residual rises where `Progress.is_at_rounding_level` would hold.
    rounding = state[_ROUNDING]
    if rounding > 0 and relative_residual > state[_PREVIOUS_RELATIVE_RESIDUAL]:
        allowed = max(tolerance * state[_B_NORM], rounding * _finish_norm(sums, DIAGONAL_TERM))
        allowed_scaled = max(tolerance * state[_SCALED_B_NORM], rounding * _finish_norm(sums, SOLUTION))
        if residual <= allowed and scaled_residual <= allowed_scaled:
            should_continue = False

    state[_PREVIOUS_RELATIVE_RESIDUAL] = relative_residual
    state[ITERATIONS_LEFT] = state[ITERATIONS_LEFT] - 1 if should_continue else 0
    state[ITERATIONS_DONE] += 1


@kernel(cost=0.7)
def _subtract(i: int, r: DeviceArray, q: DeviceArray) -> None:
    """Set r -= q for one unknown."""
    r[u64(i)] -= q[u64(i)]


@kernel(cost=0.5)
def _solve_fixed_unknown(
    i: int, scales: DeviceArray, diagonal: DeviceArray, k: int, b: DeviceArray, x: DeviceArray
) -> None:
    """Set x_i = b_i / A_ii if unknown i is fixed.

    No residual then lies in its equation, and so its column need not be symmetric.
    """
    if scales[u64(i)] == ZERO:
        x[i] = b[i] / diagonal[i * k + i % k]


def _choose_unit(given: Norms, dtype: np.dtype) -> float:
    """Return what to divide b and x0 by, so that nothing overflows or vanishes.

    It is a power of two, which changes no digit. A penalty makes b 1e30 times the size of x, so the unit
    lies midway between |b| and |D^-1 b|. `given` has those as its residuals, and the norms of x0.
    """

    def exponent_of(number: float) -> int:
        return math.frexp(number)[1]

    limits = np.finfo(dtype)
    exponent = (exponent_of(given.residual) + exponent_of(given.scaled_residual)) // 2
    # A guess that is wrong in a penalty row has a residual far above b, which must fit as well.
    headroom_bits = 16
    guess_exponent = exponent_of(max(given.diagonal_term, given.solution))
    exponent = max(exponent, guess_exponent - limits.maxexp + headroom_bits)
    # Both the unit and its reciprocal must be normal numbers.
    exponent = min(max(exponent, limits.minexp + 1), limits.maxexp - 3)
    return math.ldexp(1, exponent)


class ConjugateGradientsToTolerance(ConjugateGradients):
    """Conjugate gradients whose iterations each end by testing both norms of the residual, on the device."""

    state_size = _HISTORY + NUM_RESIDUAL_NORMS * _GPU_BATCH

    def solve(
        self,
        callback: Callback | None,
        x: DeviceArray,
        b: DeviceArray,
        x0: DeviceArray | None,
        rule: StoppingRule,
    ) -> Outcome:
        """Solve for one column `b`, and write the result to `x`, which starts as zeros.

        `callback` is given the number of iterations and the relative residual whenever the host reads them.
        """
        guess = x if x0 is None else x0
        given = self._measure_after(self.load_launch(b, out=self.r), self.load_launch(guess, out=self.x))
        if not math.isfinite(given.solution):
            raise not_finite_error(guess, "x0")
        if not (math.isfinite(given.residual) and math.isfinite(given.scaled_residual)):
            raise not_finite_error(b, "b")
        if given.scaled_residual == 0:
            return Outcome.for_zero_b()

        unit = _choose_unit(given, rule.dtype)
        progress = Progress(rule, b_norm=given.residual / unit, scaled_b_norm=given.scaled_residual / unit)
        load_b = self.load_launch(b, out=self.r, factor=1 / unit)
        load_guess = self.load_launch(guess, out=self.x, factor=1 / unit)
        subtract_A_x = self._subtract_product_launches()
        norms = self._measure_after(load_b, load_guess, self._fixed_unknowns_launch(), *subtract_A_x)
        progress.record(norms.residual, norms.scaled_residual)

        # Start again from the true residual for as long as a run at least halves it.
        has_stalled = False
        while progress.should_continue() and not has_stalled:
            before = progress.relative_residual
            self._run(progress, callback)
            norms = self._measure_after(load_b, *subtract_A_x)
            progress.replace_latest(norms.residual, norms.scaled_residual)
            has_halved = progress.relative_residual < before / 2
            has_stalled = progress.iterations < rule.maxiter and not has_halved
        launch(self.matrix.device, self.store_launch(self.x, out=x, factor=unit))
        return progress.outcome(norms, has_stalled, unit)

    def stopping_launches(self) -> list[Launch]:
        """Return the launches that measure an iteration's residual, and decide whether it was the last."""
        test = _test_convergence.over(0, 1, self._sums.folded, self.state)
        if self._watches_rounding:
            return [*self._all_norms_launches(), test]
        return [self._residual_squares_launch(), *self._sums.fold_launches(NUM_RESIDUAL_NORMS), test]

    def _run(self, progress: Progress, callback: Callback | None) -> None:
        """Iterate until the carried residual meets the rule, or has fallen further than it can be trusted."""
        state = self._initial_state(progress)
        assign(self.state, state)
        batch = _GPU_BATCH if self.matrix.device == "cuda" else 1
        while state[ITERATIONS_LEFT]:
            num_recorded = int(state[ITERATIONS_DONE])
            for _ in range(batch):
                self.iterate()
            state = to_host(self.state)
            for iteration in range(num_recorded, int(state[ITERATIONS_DONE])):
                index = _history_index(iteration)
                progress.record(residual=float(state[index]), scaled_residual=float(state[index + 1]))
            if callback is not None:
                callback(progress.iterations, progress.relative_residual)
        if self._shows_indefinite(state[BREAKDOWN_CURVATURE]):
            raise ValueError(
                f"{NOT_DEFINITE_MESSAGE}: it is indefinite, as iteration {progress.iterations + 1} found "
                "x^T A x < 0"
            )

    def _initial_state(self, progress: Progress) -> np.ndarray:
        """Return the scalars, on the host, with which a run starts from the latest residual of `progress`."""
        rule = progress.rule
        epsilon = float(np.finfo(rule.dtype).eps)
        # Far below the rounding of the residual that it started from, the carried one means nothing.
        lowest_trusted = epsilon * progress.relative_residual / 16
        state = np.zeros(self.state_size)
        state[ITERATIONS_LEFT] = rule.maxiter - progress.iterations
        state[_TOLERANCE] = max(rule.rtol, lowest_trusted)
        state[_DIVERGENCE_LIMIT] = _DIVERGENCE_FACTOR * progress.relative_residual
        state[_B_NORM] = progress.b_norm
        state[_SCALED_B_NORM] = progress.scaled_b_norm
        state[_ROUNDING] = ROUNDING_SLACK * epsilon if self._watches_rounding else 0
        # A first step often raises the residual, though it lowers the error.
        state[_PREVIOUS_RELATIVE_RESIDUAL] = math.inf
        return state

    def _shows_indefinite(self, curvature: float) -> bool:
        """Return whether the curvature p . A p of the current p is too negative to be rounding error.

        Along a null vector of a semi-definite matrix, rounding may make it slightly negative.
        """
        if not curvature < 0:
            return False
        p = to_host(self.p).astype(float)
        scales = to_host(self.finest.scales)
        tolerance = max(FILE_ROUNDING, _CURVATURE_ROUNDING * float(np.finfo(scales.dtype).eps))
        return bool(curvature < -tolerance * np.sum(scales * p * p))

    def _fixed_unknowns_launch(self) -> Launch:
        """Return the launch that solves for the fixed unknowns of x, while r holds b."""
        finest = self.finest
        return _solve_fixed_unknown.over(
            0, finest.num_unknowns, finest.scales, finest.matrix.diagonal, finest.block_size, self.r, self.x
        )

    def _subtract_product_launches(self) -> list[Launch]:
        """Return the launches that subtract A x from r, by way of q."""
        return [product_launch(self.finest, self.x, self.q), _subtract.over(0, self.r.size, self.r, self.q)]

    # The norms of r and x.

    @property
    def _watches_rounding(self) -> bool:
        """Whether each iteration also takes the norms of x. Float64 is too far from rounding to need them."""
        return bool(self.matrix.dtype == np.float32)

    @functools.cached_property
    def _sums(self) -> SumsOfSquares:
        """The sums for the norms. They are made on demand, since the base class's constructor needs them."""
        return SumsOfSquares(self.matrix.device, self.num_parts, MAX_SERIAL_SUMS)

    def _squares_launch(
        self, vector: DeviceArray, blocks: DeviceArray, vector_norm: int, product_norm: int
    ) -> Launch:
        """Return the launch that sums the squares of `vector` and of `blocks @ vector` into these rows."""
        sums = self._sums
        is_strided = self.matrix.device == "cuda"
        return _sum_squares_kernel(self.matrix.block_size).over(
            0, self.num_parts, vector, blocks, vector_norm, product_norm, sums.factors, sums.parts, is_strided
        )

    def _residual_squares_launch(self) -> Launch:
        """Return the launch that sums the squares of r and of D^-1 r."""
        return self._squares_launch(self.r, self.finest.matrix.inverse_diagonal, RESIDUAL, SCALED_RESIDUAL)

    def _all_norms_launches(self) -> list[Launch]:
        """Return the launches that sum and fold the squares of all four norms."""
        solution_squares = self._squares_launch(self.x, self.finest.matrix.diagonal, SOLUTION, DIAGONAL_TERM)
        return [self._residual_squares_launch(), solution_squares, *self._sums.fold_launches()]

    @functools.cached_property
    def _sum_all_squares(self) -> Callable[[], None]:
        """The program that runs `_all_norms_launches`."""
        return prepare(self.matrix.device, *self._all_norms_launches())

    def _measure_after(self, *launches: Launch) -> Norms:
        """Run `launches`, and return the norms of the r and the x that they leave."""
        launch(self.matrix.device, *launches)
        return self._sums.measure(self._sum_all_squares)
