"""What happens between a solver's sweeps: Chebyshev acceleration, and recording residuals."""

import numpy as np

from ...arrays import to_device, to_host
from ...runtime.devices import assign
from ...runtime.kernels import Launch, kernel
from ...runtime.kinds import Array, u64
from ..particles.counter import LEFT, TOTAL
from ..particles.particles import Particles
from ..particles.rows import ParticleRows, corrected
from ..state import Role, State
from ..vectors import ONE, ZERO

_CHUNK = 256


@kernel(cost=0.4)
def _keep(item: int, state: ParticleRows, kept: Array) -> None:
    kept[u64(item)] = corrected(state)[u64(item)]


@kernel(cost=0.4)
def _extrapolate(item: int, state: ParticleRows, two_back: Array, weight: float) -> None:
    i, x = u64(item), corrected(state)
    x[i] = two_back[i] = x[i] + (weight - ONE) * (x[i] - two_back[i])


@kernel(cost=_CHUNK)
def _measure(
    chunk: int, state: ParticleRows, kept: Array, squares: Array, counter: Array, iteration: int
) -> None:
    x = corrected(state)
    total = x[0] * ZERO
    for i in range(u64(chunk * _CHUNK), u64(min((chunk + 1) * _CHUNK, len(kept)))):
        change, kept[i] = x[i] - kept[i], x[i]
        total += change * change
    iterations = len(squares) // counter[TOTAL]
    squares[(counter[TOTAL] - counter[LEFT]) * iterations + iteration, chunk] = total


class Chebyshev:
    """The semi-iterative method: each iterate is pushed on along its change over two sweeps.

    Wang 2015, as Eq. 18 and 19 of "Vertex Block Descent".
    """

    def __init__(self, particles: Particles, spectral_radius: float, iterations: int) -> None:
        kept = [
            to_device(np.zeros(particles.position_rows.size, particles.dtype), particles.device)
            for _ in range(2)
        ]
        self._starts = [_keep.over(0, particles.position_rows.size, particles.rows, rows) for rows in kept]
        self._pushes: list[Launch] = []
        weight = 1.0
        for n in range(iterations):
            weight = (
                1
                if n == 0
                else 2 / (2 - spectral_radius**2)
                if n == 1
                else 4 / (4 - spectral_radius**2 * weight)
            )
            args = particles.rows, kept[n % 2], particles.dtype.type(weight)
            self._pushes.append(_extrapolate.over(0, 4 * particles.num_free, *args))

    def around(self, sweep: list[Launch]) -> list[list[Launch]]:
        """The launches of each iteration."""
        return [[*self._starts * (n == 0), *sweep, push] for n, push in enumerate(self._pushes)]


class Residuals:
    """How far each sweep moved the particles."""

    def __init__(self, particles: Particles, substeps: int, iterations: int) -> None:
        self._particles, self._shape = particles, (substeps, iterations)
        self._chunks = -(-particles.position_rows.size // _CHUNK)
        self._kept = to_device(np.zeros(particles.position_rows.size, particles.dtype), particles.device)
        self._squares = to_device(
            np.zeros((substeps * iterations, self._chunks), particles.dtype), particles.device
        )

    def start(self) -> list[Launch]:
        return [_keep.over(0, self._kept.size, self._particles.rows, self._kept)]

    def record(self, counter: Array, iteration: int) -> Launch:
        arrays = self._particles.rows, self._kept, self._squares
        return _measure.over(0, self._chunks, *arrays, counter, iteration)

    def declare(self, state: State) -> None:
        """Declare the last step's residuals."""
        state.declare("residuals.squares", Role.REPORT, lambda: to_host(self._squares).copy(), self._load)

    def _load(self, squares: np.ndarray) -> None:
        if squares.shape == self._squares.shape:  # The number of substeps may have changed.
            assign(self._squares, squares.astype(self._squares.dtype))

    def read(self) -> np.ndarray:
        squares = to_host(self._squares).sum(axis=1, dtype=float)
        return np.sqrt(squares / max(self._particles.num_free, 1)).reshape(self._shape)
