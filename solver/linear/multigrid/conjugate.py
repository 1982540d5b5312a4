"""Conjugate gradients, preconditioned by a V-cycle M^-1. One iteration is

    z = M^-1 r
    rho = r . z,  beta = rho / (the last rho)
    p = z + beta p
    q = A p
    alpha = rho / (p . q)
    x += alpha p,  r -= alpha q

The scalars stay on the device, so an iteration is one program. After the last iteration, further ones change
nothing, so a GPU can run ahead of the host.
"""

import functools
import itertools
import math
from collections.abc import Callable

import numpy as np

from ....arrays import to_host
from ....runtime.compiling import inline
from ....runtime.devices import assign, empty
from ....runtime.intrinsics import add_in_any_order, like
from ....runtime.kernels import Kernel, Launch, fill, kernel
from ....runtime.kinds import DeviceArray, Real, i64, u64
from ....runtime.programs import launch, prepare
from ..blocks import sized_kernel
from ..norms import FOLD, reduction_sizes
from .cycle import LevelVectors, product_launch, v_cycle_launches
from .hierarchy import Hierarchy

# The places of the scalars in the float64 array `state`.
RHO = 0
ALPHA = 1
BETA = 2
BREAKDOWN_CURVATURE = 3  # The p . A p that ended the iteration by not being positive and finite, or 0.
ITERATIONS_LEFT = 4  # It is 0 once the iteration has ended, for whatever reason.
ITERATIONS_DONE = 5
NUM_SCALARS = 6

# The three dot products of an iteration.
_R_DOT_Z, _P_DOT_Q, _R_DOT_R = range(3)

UNKNOWNS_PER_CPU_PART = 1024
"""How many unknowns go into one partial sum on the CPU."""
MAX_SERIAL_SUMS = 32
"""The most partial sums that one thread adds up at the end of a reduction."""
_UNKNOWNS_PER_GPU_PART = 8
_MAX_GPU_PARTS = 1 << 16


@kernel(cost=0.3 * UNKNOWNS_PER_CPU_PART, grain=1)
def _partial_dot(part: int, a: DeviceArray, b: DeviceArray, sums: DeviceArray, is_strided: bool) -> None:
    """Sum one part of a . b in float64. The parts don't depend on the threads, so neither does the total.

    A part is a run of consecutive unknowns, or with `is_strided`, as suits a GPU, evenly spaced ones.
    """
    total = 0.0
    if is_strided:
        for i in range(part, len(a), len(sums)):
            total += np.float64(a[i]) * b[i]
    else:
        start = part * UNKNOWNS_PER_CPU_PART
        stop = min((part + 1) * UNKNOWNS_PER_CPU_PART, len(a))
        for i in range(u64(start), u64(stop)):
            total = add_in_any_order(total, np.float64(a[i]) * b[i])
    sums[part] = total


@inline
def _strided_sum(sums: DeviceArray, first: int, step: int) -> float:
    """Return the total of `sums[first::step]`."""
    total = 0.0
    for i in range(first, len(sums), step):
        total += sums[i]
    return total


@kernel(cost=FOLD)
def _fold(part: int, sums: DeviceArray, folded: DeviceArray) -> None:
    """Compute one number of `folded`, as the total of evenly spaced partial sums."""
    folded[part] = _strided_sum(sums, part, len(folded))


@kernel(cost=1)
def _update_scalars(which_dot: int, sums: DeviceArray, state: DeviceArray) -> None:
    """Finish a dot product, and update the scalars that depend on it. The launch's one item says which.

    A dot product that is not positive and finite ends the iteration.
    """
    dot = _strided_sum(sums, 0, 1)
    is_positive = 0 < dot < math.inf
    if state[ITERATIONS_LEFT] == 0:
        state[ALPHA] = 0
        state[BETA] = 0
    elif which_dot == _R_DOT_R:
        if not is_positive:
            state[ITERATIONS_LEFT] = 0
        state[ITERATIONS_DONE] += 1
    elif not is_positive:
        state[ALPHA] = 0
        state[BETA] = 0
        state[ITERATIONS_LEFT] = 0
        state[BREAKDOWN_CURVATURE] = dot if which_dot == _P_DOT_Q else 0
    elif which_dot == _P_DOT_Q:
        state[ALPHA] = state[RHO] / dot
    else:
        state[BETA] = dot / state[RHO] if state[ITERATIONS_DONE] else 0
        state[RHO] = dot


@inline
def _update_direction_span(start: int, stop: int, z: DeviceArray, p: DeviceArray, state: DeviceArray) -> None:
    """Set p = z + beta p on a range of unknowns. With a beta of zero, p may be uninitialized."""
    beta = like(z[0], state[BETA])
    if state[ITERATIONS_LEFT]:
        for i in range(u64(start), u64(stop)):
            p[i] = z[i] + beta * p[i] if beta else z[i]


@inline
def _update_direction_item(i: int, z: DeviceArray, p: DeviceArray, state: DeviceArray) -> None:
    """Set p = z + beta p for one unknown."""
    _update_direction_span(i, i + 1, z, p, state)


@inline
def _take_step_span(
    start: int, stop: int, p: DeviceArray, q: DeviceArray, x: DeviceArray, r: DeviceArray, state: DeviceArray
) -> None:
    """Set x += alpha p and r -= alpha q on a range of unknowns."""
    alpha = like(p[0], state[ALPHA])
    if alpha:
        for i in range(u64(start), u64(stop)):
            new_x = x[i] + alpha * p[i]
            new_r = r[i] - alpha * q[i]
            x[i] = new_x
            r[i] = new_r


@inline
def _take_step_item(
    i: int, p: DeviceArray, q: DeviceArray, x: DeviceArray, r: DeviceArray, state: DeviceArray
) -> None:
    """Set x += alpha p and r -= alpha q for one unknown."""
    _take_step_span(i, i + 1, p, q, x, r, state)


_update_direction = Kernel(_update_direction_item, cost=0.5, span=_update_direction_span)
_take_step = Kernel(_take_step_item, cost=1, span=_take_step_span)


@functools.cache
def _load_kernel(k: int) -> Kernel:
    """Return the kernel that copies one row of a given column into solve order, times a factor."""

    @sized_kernel(k, cost=1.5 * k)
    def load(given_row: int, place: DeviceArray, column: DeviceArray, out: DeviceArray, factor: Real) -> None:
        row = i64(place[u64(given_row)])
        for i in range(k):
            out[u64(row * k + i)] = factor * column[u64(given_row * k + i), 0]

    return load


@functools.cache
def _store_kernel(k: int) -> Kernel:
    """Return the kernel that copies one row of a vector in solve order to a given column, times a factor."""

    @sized_kernel(k, cost=1.5 * k)
    def store(
        given_row: int, place: DeviceArray, vector: DeviceArray, out: DeviceArray, factor: Real
    ) -> None:
        row = i64(place[u64(given_row)])
        for i in range(k):
            out[u64(given_row * k + i), 0] = factor * vector[u64(row * k + i)]

    return store


class ConjugateGradients:
    """The iteration and its vectors. `ConjugateGradientsToTolerance` adds the stopping rule of a solve.

    A caller's vectors are columns of shape (unknowns, 1) in the given order.

    Attributes:
        x, r, z, p, q: The iteration's vectors, flat and in solve order.
        product: The pair (p, q), for a caller that adds terms of its own to q = A p.
        state: The scalars, on the device.
        iterate: The program that runs one iteration.
        num_parts: The number of partial sums in which a dot product is first summed.
    """

    state_size = NUM_SCALARS

    def __init__(self, hierarchy: Hierarchy) -> None:
        self.matrix = hierarchy.matrix
        self.finest = hierarchy.levels[0]
        device = self.matrix.device
        size = self.finest.num_unknowns

        # The cycle takes r as its right-hand side and leaves z. Its residual is then spent, and holds q.
        vectors = [LevelVectors.allocate(level, device) for level in hierarchy.levels]
        self.r = vectors[0].b
        self.z = vectors[0].x
        self.q = vectors[0].scaled_residual
        self.x: DeviceArray = empty(size, self.matrix.dtype, device)
        self.p: DeviceArray = empty(size, self.matrix.dtype, device)
        self.product = self.p, self.q
        self.state: DeviceArray = empty(self.state_size, float, device)

        if device == "cpu":
            num_parts = math.ceil(size / UNKNOWNS_PER_CPU_PART)
        else:
            num_parts = min(size // _UNKNOWNS_PER_GPU_PART, _MAX_GPU_PARTS)
        self.num_parts = max(num_parts, 1)
        self._partial_sums: list[DeviceArray] = [
            empty(count, float, device) for count in reduction_sizes(self.num_parts, MAX_SERIAL_SUMS)
        ]

        v_cycle = v_cycle_launches(hierarchy.levels, hierarchy.transfers, vectors, hierarchy.inverse)
        self._run_v_cycle = prepare(device, *v_cycle, graph=True)
        self._launches_through_product = [
            *v_cycle,
            *self._dot_launches(_R_DOT_Z, self.r, self.z),
            _update_direction.over(0, size, self.z, self.p, self.state),
            product_launch(self.finest, self.p, self.q),
        ]
        self._launches_after_product = [
            *self._dot_launches(_P_DOT_Q, self.p, self.q),
            _take_step.over(0, size, self.p, self.q, self.x, self.r, self.state),
            *self.stopping_launches(),
        ]
        self.iterate = prepare(
            device, *self._launches_through_product, *self._launches_after_product, graph=True
        )

    def stopping_launches(self) -> list[Launch]:
        """Return the launches that count an iteration, and decide whether it was the last."""
        return self._dot_launches(_R_DOT_R, self.r, self.r)

    def load_launch(self, column: DeviceArray, out: DeviceArray, factor: float = 1) -> Launch:
        """Return the launch that writes `factor` times a caller's column to a vector in solve order."""
        matrix = self.matrix
        return _load_kernel(matrix.block_size).over(
            0, matrix.num_rows, matrix.ordering.place, column, out, matrix.dtype.type(factor)
        )

    def store_launch(self, vector: DeviceArray, out: DeviceArray, factor: float = 1) -> Launch:
        """Return the launch that writes `factor` times a vector in solve order to a caller's column."""
        matrix = self.matrix
        return _store_kernel(matrix.block_size).over(
            0, matrix.num_rows, matrix.ordering.place, vector, out, matrix.dtype.type(factor)
        )

    def precondition(self, x: DeviceArray, b: DeviceArray) -> None:
        """Set x = M^-1 b, by one V-cycle."""
        launch(self.matrix.device, self.load_launch(b, out=self.r))
        self._run_v_cycle()
        launch(self.matrix.device, self.store_launch(self.z, out=x))

    def descend(
        self,
        x: DeviceArray,
        b: DeviceArray,
        is_enough: Callable[[list[float]], bool],
        more: Callable[[], None] | None,
    ) -> tuple[float, bool]:
        """Lower x . A x / 2 - b . x by iterating from zero, and write the result to `x`.

        Args:
            is_enough: Takes what each iteration so far has added to b . x, and returns whether to stop.
            more: For an A with terms that are not in the hierarchy's matrix, a function that adds their
                product with p to q. It finds both in `product`.

        Returns:
            b . x, or NaN if no step could be taken; and whether all the curvature p . A p was positive.
        """
        device = self.matrix.device
        state = np.zeros(self.state_size)
        state[ITERATIONS_LEFT] = math.inf
        assign(self.state, state)
        launch(device, self.load_launch(b, out=self.r), fill.over(0, self.x.size, self.x, 0.0))

        increments: list[float] = []
        while True:
            if more:
                self._iterate_through_product()
                more()
                self._iterate_after_product()
            else:
                self.iterate()
            state = to_host(self.state)
            increments.append(float(state[ALPHA] * state[RHO]))  # It is 0 if the iteration broke down.
            if not state[ITERATIONS_LEFT] or is_enough(increments):
                break
        launch(device, self.store_launch(self.x, out=x))

        # The last dot product was r . r. If that is zero, so was b, and no step was needed.
        is_stuck = not increments[0] > 0 and to_host(self._partial_sums[-1]).sum() != 0
        b_dot_x = math.nan if is_stuck else sum(increments)
        return b_dot_x, increments[-1] > 0

    @functools.cached_property
    def _iterate_through_product(self) -> Callable[[], None]:
        """The program for the first half of an iteration, which ends with q = A p."""
        return prepare(self.matrix.device, *self._launches_through_product, graph=True)

    @functools.cached_property
    def _iterate_after_product(self) -> Callable[[], None]:
        """The program for the second half of an iteration."""
        return prepare(self.matrix.device, *self._launches_after_product, graph=True)

    def _dot_launches(self, which_dot: int, a: DeviceArray, b: DeviceArray) -> list[Launch]:
        """Return the launches that compute a . b, and then update the scalars that depend on it."""
        is_strided = self.matrix.device == "cuda"
        sum_parts = _partial_dot.over(0, self.num_parts, a, b, self._partial_sums[0], is_strided)
        folds = [
            _fold.over(0, folded.size, sums, folded)
            for sums, folded in itertools.pairwise(self._partial_sums)
        ]
        update_scalars = _update_scalars.over(which_dot, which_dot + 1, self._partial_sums[-1], self.state)
        return [sum_parts, *folds, update_scalars]
