"""Conjugate gradients that run until a user's tolerance is met."""

import functools
import math
from collections.abc import Callable

import numpy as np

from ....arrays import to_host
from ....runtime.compiling import inline
from ....runtime.devices import assign
from ....runtime.intrinsics import add_in_any_order, pointer_to
from ....runtime.kernels import Kernel, Launch, kernel
from ....runtime.kinds import Array, u64
from ....runtime.programs import launch, prepare
from ...vectors import ZERO
from ..blocks import FILE_ROUNDING, sized_kernel
from ..norms import Norms, SumsOfSquares, squaring
from ..solutions import not_finite
from ..stopping import ROUNDING_SLACK, Goal, Outcome, Progress
from .conjugate import ALPHA, BETA, CHUNK, CURVATURE, DONE, LEFT, MOST_SUMS, SCALARS, ConjugateGradients
from .cycle import product
from .definite import INDEFINITE

# After the scalars of the iteration, the state has what it stops on, and a ring of its latest residuals.
_GOAL, _LIMIT, _LOAD, _SCALED_LOAD, _NOISE, _PREVIOUS, _HISTORY = range(SCALARS, SCALARS + 7)
_AHEAD = 4  # Iterations that a GPU runs before the host looks.
_DIVERGED = 1e8  # The growth of the relative residual at which a run is abandoned.


@functools.cache
def _summing_squares(k: int) -> Kernel:
    squares_of = squaring(k)

    @sized_kernel(k, cost=0.3 * k * CHUNK, grain=1)
    def sum_as_float64(
        part: int,
        vector: Array,
        blocks: Array,
        own: int,
        other: int,
        factors: Array,
        sums: Array,
        strided: bool,
    ) -> None:
        """Sum the squares of a vector into row `own`, and those of its product with `blocks` into `other`."""
        nodes, parts = len(vector) // k, sums.shape[1]
        factor, product_factor = factors[own], factors[other]
        total = 0.0
        product_total = 0.0
        if strided:
            for node in range(part, nodes, parts):
                values, block = pointer_to(vector, node * k), pointer_to(blocks, node * k * k)
                squares, product_squares = squares_of(values, block, factor, product_factor)
                total += squares
                product_total += product_squares
        else:
            for node in range(nodes * part // parts, nodes * (part + 1) // parts):
                values, block = pointer_to(vector, node * k), pointer_to(blocks, node * k * k)
                squares, product_squares = squares_of(values, block, factor, product_factor)
                total = add_in_any_order(total, squares)
                product_total = add_in_any_order(product_total, product_squares)
        sums[own, part] = total
        sums[other, part] = product_total

    return sum_as_float64


@inline
def _norm(sums: Array, row: int) -> float:
    total = 0.0
    for part in range(sums.shape[1]):
        total += sums[row, part]
    return math.sqrt(total)


@kernel(cost=1)
def _take_residuals(_: int, sums: Array, state: Array) -> None:
    """Record both norms of the residual, and end the run if the relative residual says so."""
    if state[LEFT] == 0:
        state[ALPHA] = state[BETA] = 0
        return
    residual = _norm(sums, 0)
    scaled_residual = _norm(sums, 1)
    slot = _HISTORY + 2 * (int(state[DONE]) % _AHEAD)
    state[slot] = residual
    state[slot + 1] = scaled_residual
    relative = max(residual / state[_LOAD], scaled_residual / state[_SCALED_LOAD])
    goes_on = state[_GOAL] < relative < state[_LIMIT]
    # Rounding makes a singular system inconsistent. Past that level, x would run away along a null vector.
    if state[_NOISE] > 0 and relative > state[_PREVIOUS]:
        allowed = max(state[_GOAL] * state[_LOAD], state[_NOISE] * _norm(sums, 2))
        allowed_scaled = max(state[_GOAL] * state[_SCALED_LOAD], state[_NOISE] * _norm(sums, 3))
        if residual <= allowed and scaled_residual <= allowed_scaled:
            goes_on = False
    state[_PREVIOUS] = relative
    state[LEFT] = state[LEFT] - 1 if goes_on else 0
    state[DONE] += 1


@kernel(cost=0.7)
def _subtract(i: int, r: Array, q: Array) -> None:
    r[u64(i)] -= q[u64(i)]


@kernel(cost=0.5)
def _set_fixed(i: int, scales: Array, diagonal: Array, k: int, b: Array, x: Array) -> None:
    """Then no residual lies in a row that holds only its diagonal, and its column need not be symmetric."""
    if scales[u64(i)] == ZERO:
        x[i] = b[i] / diagonal[i * k + i % k]


def _unit_for(given: Norms, dtype: np.dtype) -> float:
    """What to divide b and x0 by, so that nothing overflows or vanishes. A power of two changes no digit.

    A penalty makes b 1e30 times the size of x, so the unit lies midway between |b| and |D^-1 b|.
    """
    kind = np.finfo(dtype)
    exponent = (math.frexp(given.residual)[1] + math.frexp(given.scaled_residual)[1]) // 2
    # A guess that is wrong in a penalty row has a residual far above b, which must fit as well.
    guess_exponent = math.frexp(max(given.diagonal_term, given.solution))[1]
    exponent = max(exponent, guess_exponent - kind.maxexp + 16)
    return math.ldexp(1, min(max(exponent, kind.minexp + 1), kind.maxexp - 3))


class SolvingIteration(ConjugateGradients):
    """Each iteration ends by measuring its residual in both norms, on the device."""

    state_size = _HISTORY + 2 * _AHEAD

    @functools.cached_property
    def _squares(self) -> SumsOfSquares:
        return SumsOfSquares(self._matrix.device, self._sums[0].size, MOST_SUMS)

    def _squaring(self, vector: Array, blocks: Array, own: str, other: str) -> Launch:
        squares, matrix = self._squares, self._matrix
        rows = Norms._fields.index(own), Norms._fields.index(other)
        args = vector, blocks, *rows, squares.factors, squares.parts, matrix.device == "cuda"
        return _summing_squares(matrix.k).over(0, squares.parts.shape[1], *args)

    def _squaring_residual(self) -> Launch:
        return self._squaring(self._r, self._finest.matrix.inverse, "residual", "scaled_residual")

    def _measuring(self) -> list[Launch]:
        solution = self._squaring(self._x, self._finest.matrix.diagonal, "solution", "diagonal_term")
        return [self._squaring_residual(), solution, *self._squares.folds()]

    @property
    def _watches_rounding(self) -> bool:
        """It takes the norms of x in each iteration, which float64 is too far from rounding to need."""
        return bool(self._matrix.dtype == np.float32)

    def _ending(self) -> list[Launch]:
        take = _take_residuals.over(0, 1, self._squares.folded, self._state)
        if self._watches_rounding:
            return [*self._measuring(), take]
        return [self._squaring_residual(), *self._squares.folds(2), take]

    @functools.cached_property
    def _measure(self) -> Callable[[], None]:
        return prepare(self._matrix.device, *self._measuring())

    def _norms_after(self, *launches: Launch) -> Norms:
        launch(self._matrix.device, *launches)
        return self._squares.norms(self._measure)

    def solve(
        self, watch: Callable[[int, float], None], x: Array, b: Array, x0: Array | None, goal: Goal
    ) -> Outcome:
        """Write the solution to `x`, which starts as zeros."""
        finest, size = self._finest, self._r.size
        start = x if x0 is None else x0
        given = self._norms_after(self._permute(b, self._r, 1, True), self._permute(start, self._x, 1, True))
        if not math.isfinite(given.solution):
            raise not_finite(start, "x0")
        if not (math.isfinite(given.residual) and math.isfinite(given.scaled_residual)):
            raise not_finite(b, "b")
        if not given.scaled_residual:
            return Outcome.of_zero_load()

        unit = _unit_for(given, goal.dtype)
        progress = Progress(goal, Norms(given.residual / unit, given.scaled_residual / unit, 0, 0))
        load = self._permute(b, self._r, 1 / unit, True)
        fix = _set_fixed.over(0, size, finest.scales, finest.matrix.diagonal, finest.k, self._r, self._x)
        subtract_product = product(finest, self._x, self._q), _subtract.over(0, size, self._r, self._q)
        norms = self._norms_after(load, self._permute(start, self._x, 1 / unit, True), fix, *subtract_product)
        progress.add(norms.residual, norms.scaled_residual)

        # The residual that the iteration carries drifts from the true one, so start again while that helps.
        has_stalled = False
        while progress.should_go_on() and not has_stalled:
            before = progress.latest
            self._run(progress, watch)
            norms = self._norms_after(load, *subtract_product)
            progress.replace_latest(norms.residual, norms.scaled_residual)
            has_stalled = progress.iterations < goal.maxiter and not progress.latest < before / 2
        launch(self._matrix.device, self._permute(x, self._x, unit, False))
        return progress.outcome(norms, has_stalled, unit)

    def _run(self, progress: Progress, watch: Callable[[int, float], None]) -> None:
        """Iterate until the carried residual meets the goal, or has fallen further than it can be trusted."""
        goal = progress.goal
        epsilon = float(np.finfo(goal.dtype).eps)
        state = np.zeros(self.state_size)
        state[_GOAL] = max(goal.rtol, epsilon * progress.latest / 16)
        state[_LIMIT] = _DIVERGED * progress.latest
        state[_LOAD] = progress.load.residual
        state[_SCALED_LOAD] = progress.load.scaled_residual
        state[_NOISE] = ROUNDING_SLACK * epsilon if self._watches_rounding else 0
        state[_PREVIOUS] = math.inf  # A first step often raises the residual, though it lowers the error.
        state[LEFT] = goal.maxiter - progress.iterations
        assign(self._state, state)
        while state[LEFT]:
            seen = int(state[DONE])
            for _ in range(_AHEAD if self._matrix.device == "cuda" else 1):
                self._iterate()
            state = to_host(self._state)
            for iteration in range(seen, int(state[DONE])):
                slot = _HISTORY + 2 * (iteration % _AHEAD)
                progress.add(float(state[slot]), float(state[slot + 1]))
            watch(progress.iterations, progress.latest)
        if state[CURVATURE] < 0:
            # Along a null vector of a semi-definite matrix, rounding may make it slightly negative.
            p, scales = to_host(self._p).astype(float), to_host(self._finest.scales)
            doubt = max(FILE_ROUNDING, 1000 * float(np.finfo(scales.dtype).eps))
            if state[CURVATURE] < -doubt * np.sum(scales * p * p):
                number = progress.iterations + 1
                raise ValueError(f"{INDEFINITE}: it is indefinite, as iteration {number} found x^T A x < 0")
