"""What happens between a solver's sweeps: Chebyshev acceleration, and recording residuals.

The kernels here take one number of a row as an item. A row's fourth number never changes, so it adds nothing.
"""

import numpy as np

from ...arrays import to_device, to_host
from ...runtime.devices import assign
from ...runtime.kernels import Launch, kernel
from ...runtime.kinds import DeviceArray, Real, u64
from ..particles.counter import LEFT, TOTAL
from ..particles.particles import Particles
from ..particles.rows import ParticleRows, corrected
from ..state import Role, State
from ..vectors import ONE, ZERO

# One thread sums the squares of this many numbers.
_CHUNK = 256


@kernel(cost=0.4)
def _copy_iterate(item: int, particles: ParticleRows, copy: DeviceArray) -> None:
    copy[u64(item)] = corrected(particles)[u64(item)]


@kernel(cost=0.4)
def _extrapolate(item: int, particles: ParticleRows, two_back: DeviceArray, omega: Real) -> None:
    """Push the iterate on along its change over two sweeps, and keep it for the sweep after the next."""
    i = u64(item)
    x = corrected(particles)
    x[i] = two_back[i] = x[i] + (omega - ONE) * (x[i] - two_back[i])


@kernel(cost=_CHUNK)
def _sum_squared_changes(
    chunk: int,
    particles: ParticleRows,
    previous: DeviceArray,
    squares: DeviceArray,
    counter: DeviceArray,
    iteration: int,
) -> None:
    """Sum how far a chunk of the iterate is from the previous one, which it then replaces."""
    x = corrected(particles)
    total = x[0] * ZERO  # This has the particles' type.
    for i in range(u64(chunk * _CHUNK), u64(min((chunk + 1) * _CHUNK, len(previous)))):
        change = x[i] - previous[i]
        previous[i] = x[i]
        total += change * change
    substep = counter[TOTAL] - counter[LEFT]
    iterations = len(squares) // counter[TOTAL]
    squares[substep * iterations + iteration, chunk] = total


def _chebyshev_weights(spectral_radius: float, iterations: int) -> list[float]:
    """Return the weight omega of each iteration."""
    weights = [1.0, 2 / (2 - spectral_radius**2)]
    while len(weights) < iterations:
        weights.append(4 / (4 - spectral_radius**2 * weights[-1]))
    return weights[:iterations]


def with_chebyshev(
    sweep: list[Launch], particles: Particles, spectral_radius: float, iterations: int
) -> list[list[Launch]]:
    """Return the launches of each iteration of Chebyshev's semi-iterative method around a sweep.

    It is that of Wang 2015, as Eq. 18 and 19 of "Vertex Block Descent" give it.
    """
    rows = particles.rows
    # Even and odd iterations each find the iterate of two sweeps ago in an array of their own.
    earlier = [particles.new_rows(), particles.new_rows()]
    launches = []
    for number, weight in enumerate(_chebyshev_weights(spectral_radius, iterations)):
        omega = particles.dtype.type(weight)
        push = _extrapolate.over(0, 4 * particles.num_free, rows, earlier[number % 2], omega)
        launches.append([*sweep, push])
    launches[0] = [_copy_iterate.over(0, copy.size, rows, copy) for copy in earlier] + launches[0]
    return launches


class Residuals:
    """The record of how far each sweep of the last step moved the particles."""

    def __init__(self, particles: Particles, substeps: int, iterations: int) -> None:
        self._particles = particles
        self._iterations = iterations
        self._previous = particles.new_rows()
        self._num_chunks = -(-self._previous.size // _CHUNK)
        self.resize(substeps)

    def resize(self, substeps: int) -> None:
        """Make room for another number of substeps. Launches that were made before are then void."""
        squares = np.zeros((substeps * self._iterations, self._num_chunks), self._particles.dtype)
        self._squares = to_device(squares, self._particles.device)

    def start(self) -> list[Launch]:
        """Return the launches that note where a substep's sweeps start."""
        return [_copy_iterate.over(0, self._previous.size, self._particles.rows, self._previous)]

    def record(self, counter: DeviceArray, iteration: int) -> Launch:
        """Return the launch that measures one iteration of the counter's substep."""
        return _sum_squared_changes.over(
            0, self._num_chunks, self._particles.rows, self._previous, self._squares, counter, iteration
        )

    def declare(self, state: State, may_resize: bool) -> None:
        """Declare the last step's residuals."""
        state.declare(
            "residuals.squares",
            Role.REPORT,
            lambda: to_host(self._squares).copy(),
            self._load,
            has_any_length=may_resize,
        )

    def _load(self, squares: np.ndarray) -> None:
        if squares.shape == self._squares.shape:  # The number of substeps may have changed.
            assign(self._squares, squares.astype(self._squares.dtype))

    def read(self) -> np.ndarray:
        """Return the free particles' root mean square move, for each substep and iteration."""
        squares = to_host(self._squares).sum(axis=1, dtype=float)
        return np.sqrt(squares / max(self._particles.num_free, 1)).reshape(-1, self._iterations)
