"""Where VBD's sweeps start: short of free fall, by the share of its weight that each vertex last bore.

Under a stiff load free fall is the worst guess, and what the sweeps leave of it acts as a soft material. This
is the adaptive initialization of "Vertex Block Descent".
"""

import numpy as np

from ...arrays import to_device, to_host
from ...runtime.devices import assign
from ...runtime.intrinsics import load_row
from ...runtime.kernels import Launch, kernel
from ...runtime.kinds import Array
from ..particles.particles import Particles
from ..particles.rows import STEP, ParticleRows, corrected, nudge
from ..state import Role, State
from ..vectors import ONE, ZERO, dot, quotient, subtract

# What the sweeps leave undone would pass for support, and go on lifting a vertex or slowing its fall. So the
# share fades, and more so for each substep's worth of speed.
_KEPT, _RISING, _FALLING = np.float32(0.95), np.float32(0.05), np.float32(0.004)


@kernel(cost=2)
def _note(i: int, state: ParticleRows, accelerations: Array, shares: Array) -> None:
    step, pull = state.settings[STEP], load_row(accelerations, 4 * i)[:3]
    correction = subtract(load_row(corrected(state), 4 * i)[:3], load_row(state.predicted, 4 * i)[:3])
    per_gain = quotient(ONE, step * dot(pull, pull))
    share = min(max(-dot(correction, pull) * per_gain / step, ZERO), ONE)
    fall = dot(load_row(state.velocities, 4 * i)[:3], pull) * per_gain - share
    shares[i] = max(share * (_KEPT - max(-_RISING * fall, _FALLING * fall)), ZERO)


@kernel(cost=2)
def _hold_back(i: int, state: ParticleRows, accelerations: Array, shares: Array) -> None:
    step = state.settings[STEP]
    nudge(corrected(state), 4 * i, -shares[i] * step * step, load_row(accelerations, 4 * i)[:3])


class Start:
    def __init__(self, particles: Particles) -> None:
        self._particles = particles
        self.shares = to_device(np.zeros(particles.num_free, particles.dtype), particles.device)
        args = 0, particles.num_free, particles.rows, particles.acceleration_rows, self.shares
        self.note: Launch = _note.over(*args)
        self.hold_back: Launch = _hold_back.over(*args)

    def forget(self) -> None:
        assign(self.shares, np.zeros(self.shares.size, self._particles.dtype))

    def declare(self, state: State) -> None:
        """Declare the share of its weight that each vertex last bore, which is 0 for a fixed one."""
        state.declare("vbd.support", Role.WARM_START, self._saved, self._load, array=self.shares)

    def _saved(self) -> np.ndarray:
        particles = self._particles
        return np.pad(to_host(self.shares), (0, particles.count - particles.num_free))[particles.rank]

    def _load(self, shares: np.ndarray) -> None:
        assign(self.shares, self._particles.in_order(shares)[: self._particles.num_free])
