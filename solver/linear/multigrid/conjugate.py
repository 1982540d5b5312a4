"""Preconditioned conjugate gradients, with its scalars on the device.

An iteration is one program. After the last, further ones change nothing, so a GPU can run ahead of the host.
"""

import functools
import math
from collections.abc import Callable

import numpy as np

from ....arrays import to_host
from ....runtime.compiling import inline
from ....runtime.devices import assign, empty
from ....runtime.intrinsics import add_in_any_order, like
from ....runtime.kernels import Kernel, Launch, fill, kernel
from ....runtime.kinds import Array, i64, u64
from ....runtime.programs import launch, prepare
from ..blocks import sized_kernel
from .cycle import Vectors, cycle, product
from .hierarchy import Hierarchy

SCALARS = 6
RHO, ALPHA, BETA, CURVATURE, LEFT, DONE = range(SCALARS)  # Their places in the state.
CHUNK = 1024
MOST_SUMS = 32  # Partial sums that one thread adds up.


@kernel(cost=0.3 * CHUNK, grain=1)
def _partial_dot(part: int, a: Array, b: Array, sums: Array, strided: bool) -> None:
    """The parts don't depend on the threads, so neither does the sum."""
    total = 0.0
    if strided:
        for i in range(part, len(a), len(sums)):
            total += np.float64(a[i]) * b[i]
    else:
        for i in range(u64(part * CHUNK), u64(min((part + 1) * CHUNK, len(a)))):
            total = add_in_any_order(total, np.float64(a[i]) * b[i])
    sums[part] = total


@inline
def _total(sums: Array, first: int, step: int) -> float:
    total = 0.0
    for i in range(first, len(sums), step):
        total += sums[i]
    return total


@kernel(cost=64)
def _fold(part: int, sums: Array, fewer: Array) -> None:
    fewer[part] = _total(sums, part, len(fewer))


@kernel(cost=1)
def _take_sum(stage: int, sums: Array, state: Array) -> None:
    """Stage 0 has r . z, 1 has p . A p, and 2 has r . r."""
    total = _total(sums, 0, 1)
    if state[LEFT] == 0:
        state[ALPHA] = state[BETA] = 0
    elif stage == 2:
        if not 0 < total < math.inf:
            state[LEFT] = 0
        state[DONE] += 1
    elif not 0 < total < math.inf:
        state[ALPHA] = state[BETA] = state[LEFT] = 0
        state[CURVATURE] = total if stage else 0
    elif stage == 1:
        state[ALPHA] = state[RHO] / total
    else:
        state[BETA], state[RHO] = total / state[RHO] if state[DONE] else 0, total


@inline
def _turn_span(start: int, stop: int, z: Array, p: Array, state: Array) -> None:
    beta = like(z[0], state[BETA])
    if state[LEFT]:
        for i in range(u64(start), u64(stop)):
            p[i] = z[i] + beta * p[i] if beta else z[i]


@inline
def _advance_span(start: int, stop: int, p: Array, q: Array, x: Array, r: Array, state: Array) -> None:
    alpha = like(p[0], state[ALPHA])
    if alpha:
        for i in range(u64(start), u64(stop)):
            x[i], r[i] = x[i] + alpha * p[i], r[i] - alpha * q[i]


@inline
def _turn_item(i: int, z: Array, p: Array, state: Array) -> None:
    _turn_span(i, i + 1, z, p, state)


@inline
def _advance_item(i: int, p: Array, q: Array, x: Array, r: Array, state: Array) -> None:
    _advance_span(i, i + 1, p, q, x, r, state)


_turn = Kernel(_turn_item, cost=0.5, span=_turn_span)
_advance = Kernel(_advance_item, cost=1, span=_advance_span)


@functools.cache
def _permuting(k: int, is_inward: bool) -> Kernel:
    @sized_kernel(k, is_inward, cost=1.5 * k)
    def permute(given: int, place: Array, vector: Array, own: Array, factor: float) -> None:
        for i in range(k):
            outer, inner = u64(given * k + i), u64(i64(place[u64(given)]) * k + i)
            if is_inward:
                own[inner] = factor * vector[outer, 0]
            else:
                vector[outer, 0] = factor * own[inner]

    return permute


class ConjugateGradients:
    """The iteration and its vectors. `SolvingIteration` adds the stopping rule of `Multigrid.solve`."""

    state_size = SCALARS

    def __init__(self, hierarchy: Hierarchy) -> None:
        self._matrix, self._finest = matrix, finest = hierarchy.matrix, hierarchy.levels[0]
        device, size = matrix.device, finest.scales.size
        vectors = [Vectors.of(level, device) for level in hierarchy.levels]
        self._z, self._r, self._q = z, r, q = vectors[0]
        self._x, self._p = x, p = empty(size, matrix.dtype, device), empty(size, matrix.dtype, device)
        self._state = state = empty(self.state_size, float, device)
        counts = [max(-(-size // CHUNK) if device == "cpu" else min(size // 8, 1 << 16), 1)]
        while counts[-1] > MOST_SUMS:
            counts.append(-(-counts[-1] // 64))
        self._sums = [empty(count, float, device) for count in counts]
        one_cycle = cycle(hierarchy.levels, hierarchy.transfers, vectors, hierarchy.inverse)
        self._cycle = prepare(device, *one_cycle, graph=True)
        self.product = p, q
        self._halves = (
            [*one_cycle, *self._summed(0, r, z), _turn.over(0, size, z, p, state), product(finest, p, q)],
            [*self._summed(1, p, q), _advance.over(0, size, p, q, x, r, state), *self._ending()],
        )
        self._iterate = prepare(device, *self._halves[0], *self._halves[1], graph=True)

    @functools.cached_property
    def _around_product(self) -> list[Callable[[], None]]:
        return [prepare(self._matrix.device, *half, graph=True) for half in self._halves]

    def _summed(self, stage: int, a: Array, b: Array) -> list[Launch]:
        return [*self._dot(a, b), _take_sum.over(stage, stage + 1, self._sums[-1], self._state)]

    def _ending(self) -> list[Launch]:
        """The launches that count an iteration, and decide whether it was the last."""
        return self._summed(2, self._r, self._r)

    def _dot(self, a: Array, b: Array) -> list[Launch]:
        first, *rest = self._sums
        folds = [
            _fold.over(0, fewer.size, sums, fewer) for sums, fewer in zip(self._sums, rest, strict=False)
        ]
        return [_partial_dot.over(0, first.size, a, b, first, self._matrix.device == "cuda"), *folds]

    def _permute(self, vector: Array, own: Array, factor: float, is_inward: bool) -> Launch:
        matrix = self._matrix
        args = matrix.ordering.place, vector, own, matrix.dtype.type(factor)
        return _permuting(matrix.k, is_inward).over(0, matrix.rows, *args)

    def precondition(self, x: Array, b: Array) -> None:
        launch(self._matrix.device, self._permute(b, self._r, 1, True))
        self._cycle()
        launch(self._matrix.device, self._permute(x, self._z, 1, False))

    def descend(
        self, x: Array, b: Array, is_enough: Callable[[list[float]], bool], more: Callable[[], None] | None
    ) -> tuple[float, bool]:
        """Lower x A x / 2 - b x from zero, until `is_enough` of what each iteration has added to b x.

        `more` adds to `product` the part of A that is not in the matrix. Returns b x, or NaN if it could not
        start; and whether all curvature was positive.
        """
        device, state, gains = self._matrix.device, np.zeros(self._state.size), list[float]()
        state[LEFT] = math.inf
        assign(self._state, state)
        launch(device, self._permute(b, self._r, 1, True), fill.over(0, self._x.size, self._x, 0.0))
        while state[LEFT] and not (gains and is_enough(gains)):
            for part in (self._around_product[0], more, self._around_product[1]) if more else [self._iterate]:
                part()
            state = to_host(self._state)
            gains.append(float(state[ALPHA] * state[RHO]))
        launch(device, self._permute(x, self._x, 1, False))
        is_stuck = not gains[0] > 0 and to_host(self._sums[-1]).sum() != 0
        return math.nan if is_stuck else sum(gains), gains[-1] > 0
