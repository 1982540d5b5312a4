"""Starts each substep with the forces that the last one ended with.

Plain XPBD forgets its multipliers at every substep. With r = (omega h)**2 for a constraint of frequency
omega, that leaves the material too soft by about r / 2. If the multipliers are carried over, and their forces
are applied before the sweep, a body at rest needs no correction at all, so its shape is exact.

The carried force lags the strain by about r / 2 substeps, and a lag of more than one feeds vibrations. So
each constraint carries only the share min(1, CARRY_LIMIT / r). A stiffer one is then plain XPBD in part, and
softens only itself.

Bending is far softer than stretching, and costs more. Where it is slow enough, it is solved only once in
every few substeps, on a copy of the particles that is moved ahead, and its forces are held in between.
"""

import math

import numpy as np

from ...arrays import to_device
from ...runtime.devices import assign
from ...runtime.intrinsics import store_row
from ...runtime.kernels import Launch, kernel
from ...runtime.kinds import DeviceArray
from ..contact.counts import ALL
from ..particles.counter import LEFT
from ..particles.particles import Particles
from ..particles.rows import (
    INVERSE_H,
    INVERSE_H2,
    INVERSE_MASS,
    IS_SPLIT,
    NUM_SETTINGS,
    STEP,
    ParticleRows,
    corrected,
    nudge,
    vector_at,
)
from ..state import Role, State
from ..vectors import ZERO, add, add_scaled, subtract
from .batches import Batch
from .kernels import Carrying

CARRY_LIMIT = 2.0
"""The largest r at which a constraint carries all of its multiplier."""

# The same for bending that is solved over a longer interval, whose lag the look-ahead makes up for.
# Ten or so such constraints overlap, so a sheet has modes that are much faster than any one of them.
_SLOW_CARRY_LIMIT = 0.05
# The look-ahead goes to the middle of the interval, and on by this share of the interval.
_EXTRA_LEAD = 0.2
_MOST_SUBSTEPS_HELD = 8

# The entries of the schedule of slow bending, on the device.
_INTERVAL = 0  # The number of substeps for which its forces are held.
_GATE = 1  # ALL in a substep that solves it, and 0 in the others.


@kernel(cost=2)
def _apply_carried(
    i: int, particles: ParticleRows, carried: DeviceArray, bending: DeviceArray, holds_bending: bool
) -> None:
    """Move a particle by the last substep's forces, and clear them for this substep's to be summed."""
    h = particles.settings[STEP]
    force = add(vector_at(carried, i), vector_at(bending, i))
    nudge(corrected(particles), 4 * i, h * h * particles.positions[4 * i + INVERSE_MASS], force)
    store_row(carried, 4 * i, (ZERO, ZERO, ZERO, ZERO))
    if not holds_bending:
        store_row(bending, 4 * i, (ZERO, ZERO, ZERO, ZERO))


@kernel(cost=1)
def _open_gate_if_due(_: int, schedule: DeviceArray, counter: DeviceArray) -> None:
    """Count the intervals back from the step's last substep, so that every step ends with fresh forces."""
    schedule[_GATE] = ALL if (counter[LEFT] - 1) % schedule[_INTERVAL] == 0 else 0


@kernel(cost=2)
def _look_ahead(
    i: int, particles: ParticleRows, settings: DeviceArray, remainders: DeviceArray, bending: DeviceArray
) -> None:
    """Move a particle's copy on by `settings[STEP]` seconds, and clear its force from bending."""
    correction = subtract(vector_at(corrected(particles), i), vector_at(particles.predicted, i))
    velocity = add_scaled(vector_at(particles.velocities, i), particles.settings[INVERSE_H], correction)
    remainder = add_scaled(vector_at(particles.remainders, i), settings[STEP], velocity)
    store_row(remainders, 4 * i, (*remainder, ZERO))
    store_row(bending, 4 * i, (ZERO, ZERO, ZERO, ZERO))


class CarriedForces:
    """The forces that one substep hands to the next, and the launches that make and use them."""

    def __init__(self, particles: Particles, batches: list[Batch], bending_frequency: float) -> None:
        """`bending_frequency` is that of a typical bending constraint, in radians a second."""
        self._particles = particles
        self._batches = batches
        self._bending_frequency = bending_frequency
        self.carried_rows = particles.new_rows()
        self.bending_rows = particles.new_rows()
        self._remainders_ahead = particles.new_rows()
        self._slow_settings = to_device(np.zeros(NUM_SETTINGS, particles.dtype), particles.device)
        self._schedule = to_device(np.array([1, 0], np.int64), particles.device)
        self._configured_substep = 0.0

    def declare(self, state: State) -> None:
        """Declare the forces, and the multipliers that they come of."""
        particles = self._particles
        particles.declare_rows(state, "xpbd.carried_forces", Role.WARM_START, self.carried_rows)
        particles.declare_rows(state, "xpbd.bending_forces", Role.WARM_START, self.bending_rows)
        for number, batch in enumerate(self._batches):
            batch.declare(state, f"xpbd.multipliers{number}")

    def forget(self) -> None:
        """Start the next substep with no forces."""
        for array in (self.carried_rows, self.bending_rows, *(b.arrays.multipliers for b in self._batches)):
            self._particles.clear_rows(array)

    def bending_interval(self, h: float) -> int:
        """Return for how many substeps of `h` seconds the forces of bending may be held."""
        if not self._bending_frequency:
            return 1
        longest = math.sqrt(_SLOW_CARRY_LIMIT) / self._bending_frequency
        return int(min(max(longest / h, 1), _MOST_SUBSTEPS_HELD))

    def configure(self, h: float) -> None:
        """Tell slow bending the length of a substep."""
        interval = self.bending_interval(h)
        if h == self._configured_substep or interval == 1:
            return
        settings = np.zeros(NUM_SETTINGS)
        settings[STEP] = h * ((interval - 1) / 2 + _EXTRA_LEAD * interval)
        settings[INVERSE_H2] = (interval * h) ** -2
        settings[IS_SPLIT] = 1  # The moves then go to the copy's remainders, and the positions stay.
        assign(self._slow_settings, settings.astype(self._particles.dtype))
        assign(self._schedule, np.array([interval, 0], np.int64))
        self._configured_substep = h

    def applying(self, holds_bending: bool) -> Launch:
        """Return the launch that comes before a substep's sweeps."""
        particles = self._particles
        return _apply_carried.over(
            0, particles.num_free, particles.rows, self.carried_rows, self.bending_rows, holds_bending
        )

    def sweep(self, holds_bending: bool, is_first: bool, is_last: bool) -> list[Launch]:
        """Return the launches of one of a substep's sweeps, which leaves out bending if that is held."""
        limit = self._particles.dtype.type(CARRY_LIMIT)
        carrying = Carrying(self.carried_rows, limit, is_first, sums_forces=is_last, sums_all=False)
        batches = [batch for batch in self._batches if not (holds_bending and batch.is_bending)]
        return [launch for batch in batches for launch in batch.sweep(batch.arrays, carrying)]

    def slow_bending(self, counter: DeviceArray) -> list[Launch]:
        """Return the launches that end each substep, and that renew the forces of bending when it is due."""
        particles = self._particles
        limit = particles.dtype.type(_SLOW_CARRY_LIMIT)
        carrying = Carrying(self.bending_rows, limit, is_first=True, sums_forces=True, sums_all=True)
        settings = self._slow_settings
        ahead = self._remainders_ahead
        launches = [_look_ahead.over(0, particles.count, particles.rows, settings, ahead, self.bending_rows)]
        for batch in self._batches:
            if batch.is_bending:
                launches += batch.sweep(batch.arrays._replace(remainders=ahead, settings=settings), carrying)
        gated = [launch.up_to(self._schedule, _GATE) for launch in launches]
        return [_open_gate_if_due.over(0, 1, self._schedule, counter), *gated]
