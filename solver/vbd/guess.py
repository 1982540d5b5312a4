"""Where VBD's sweeps start: short of free fall, by the share of its weight that each vertex last bore.

Under a stiff load free fall is the worst guess, and what the sweeps leave of it acts as a soft material. This
is the adaptive initialization of "Vertex Block Descent".
"""

import numpy as np

from ...arrays import to_device, to_host
from ...runtime.devices import assign
from ...runtime.kernels import Launch, kernel
from ...runtime.kinds import DeviceArray
from ..particles.particles import Particles
from ..particles.rows import STEP, ParticleRows, corrected, nudge, vector_at
from ..state import Role, State
from ..vectors import ONE, ZERO, dot, quotient, subtract

# What the sweeps leave undone would pass for support, and go on lifting a vertex or slowing its fall. So only
# this share of the support is kept, and less for each substep's worth of speed, up or down.
_KEPT = np.float32(0.95)
_LOST_RISING = np.float32(0.05)
_LOST_FALLING = np.float32(0.004)


@kernel(cost=2)
def _measure_support(
    i: int, particles: ParticleRows, accelerations: DeviceArray, support: DeviceArray
) -> None:
    """Note the share of a vertex's free fall that the sweeps have just undone."""
    h = particles.settings[STEP]
    acceleration = vector_at(accelerations, i)
    correction = subtract(vector_at(corrected(particles), i), vector_at(particles.predicted, i))
    # A velocity's dot product with the acceleration, times this, is in substeps' worth of free fall.
    per_substep_of_fall = quotient(ONE, h * dot(acceleration, acceleration))
    undone = min(max(-dot(correction, acceleration) * per_substep_of_fall / h, ZERO), ONE)
    fall_speed = dot(vector_at(particles.velocities, i), acceleration) * per_substep_of_fall - undone
    lost = max(-_LOST_RISING * fall_speed, _LOST_FALLING * fall_speed)
    support[i] = max(undone * (_KEPT - lost), ZERO)


@kernel(cost=2)
def _apply_support(i: int, particles: ParticleRows, accelerations: DeviceArray, support: DeviceArray) -> None:
    """Take that share of the free fall back out of a vertex's prediction."""
    h = particles.settings[STEP]
    nudge(corrected(particles), 4 * i, -support[i] * h * h, vector_at(accelerations, i))


class InitialGuess:
    """The share of its weight that each free vertex last bore, and the launches that use it.

    Attributes:
        apply: Runs before a substep's sweeps.
        measure: Runs after them.
    """

    def __init__(self, particles: Particles) -> None:
        self._particles = particles
        self._support = to_device(np.zeros(particles.num_free, particles.dtype), particles.device)
        args = particles.rows, particles.acceleration_rows, self._support
        self.apply: Launch = _apply_support.over(0, particles.num_free, *args)
        self.measure: Launch = _measure_support.over(0, particles.num_free, *args)

    def forget(self) -> None:
        """Start the next substep from free fall."""
        self._particles.clear_rows(self._support)

    def declare(self, state: State) -> None:
        """Declare the support, in the mesh's numbering and with 0 for a fixed vertex."""
        state.declare("vbd.support", Role.WARM_START, self._read, self._load, array=self._support)

    def _read(self) -> np.ndarray:
        particles = self._particles
        return np.pad(to_host(self._support), (0, particles.count - particles.num_free))[particles.rank]

    def _load(self, support: np.ndarray) -> None:
        assign(self._support, self._particles.in_order(support)[: self._particles.num_free])
