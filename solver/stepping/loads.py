"""Pressure and wind in XPBD and VBD, where they are part of each substep's accelerations.

They change far more slowly than the material vibrates. So they are evaluated once in an interval of several
substeps, for the points and velocities that are foreseen at its middle, and held through it.
"""

from typing import NamedTuple

import numpy as np

from ...arrays import to_device
from ...runtime.intrinsics import like, store_row
from ...runtime.kernels import Launch, kernel
from ...runtime.kinds import DeviceArray
from ..model.model import Model
from ..particles.loads import SUMS, Gatherer, sums_of
from ..particles.particles import Particles
from ..particles.rows import (
    INVERSE_H,
    INVERSE_H2,
    INVERSE_MASS,
    STEP,
    ParticleRows,
    corrected,
    nudge,
    vector_at,
)
from ..vectors import ONE, TWO, ZERO, add, add_scaled, subtract
from .load_intervals import LAST_INTERVAL, LoadIntervals, interval_of


class _Foreseen(NamedTuple):
    """Rows of the points and the velocities for which the loads are evaluated.

    Attributes:
        last_velocities: The particles' velocities as they were when the last interval began.
    """

    points: DeviceArray
    velocities: DeviceArray
    last_velocities: DeviceArray


@kernel(cost=3)
def _look_ahead(
    i: int,
    particles: ParticleRows,
    full_carry_h2: DeviceArray,
    schedule: DeviceArray,
    foreseen: _Foreseen,
    num_corrected: int,
) -> None:
    """Find the point and the velocity at which a particle's loads are to be taken, in mid-interval.

    The point must be where the material's forces are taken, or an inflated body would resist turning, or
    spin itself up. Forces that are carried over act from the substep's start, and the rest from its end.

    The first `num_corrected` particles have corrections from the last substep that are not yet velocity.
    """
    correction = subtract(vector_at(corrected(particles), i), vector_at(particles.predicted, i))
    inverse_h = particles.settings[INVERSE_H] if i < num_corrected else ZERO
    velocity = add_scaled(vector_at(particles.velocities, i), inverse_h, correction)
    h = particles.settings[STEP]
    substeps_to_middle = like(h, interval_of(schedule) - 1) / TWO
    lead = h * (substeps_to_middle + max(ONE - full_carry_h2[i] * particles.settings[INVERSE_H2], ZERO))
    point = add(
        vector_at(particles.positions, i), add_scaled(vector_at(particles.remainders, i), lead, velocity)
    )
    store_row(foreseen.points, 4 * i, (*point, ZERO))

    last_velocity = vector_at(foreseen.last_velocities, i)
    store_row(foreseen.last_velocities, 4 * i, (*velocity, ZERO))
    if schedule[LAST_INTERVAL] and substeps_to_middle:
        # Going on for longer than the last interval took would magnify the material's vibrations.
        share = min(substeps_to_middle / like(h, schedule[LAST_INTERVAL]), ONE)
        velocity = add_scaled(velocity, share, subtract(velocity, last_velocity))
    store_row(foreseen.velocities, 4 * i, (*velocity, ZERO))


@kernel(cost=3)
def _apply(
    i: int, particles: ParticleRows, sums: DeviceArray, forces: DeviceArray, accelerations: DeviceArray
) -> None:
    """Add a particle's load to its acceleration.

    Drag that could more than stop the particle in one substep is approached over several, so it can't ring.
    """
    fx, fy, fz, damping_xx, _, _, damping_yy, _, damping_zz = sums_of(i, sums)
    inverse_mass = particles.positions[4 * i + INVERSE_MASS]
    times_stopped = particles.settings[STEP] * inverse_mass * (damping_xx + damping_yy + damping_zz)
    lag = ONE - ONE / max(times_stopped, ONE)
    force = add_scaled((fx, fy, fz), lag, subtract(vector_at(forces, i), (fx, fy, fz)))
    store_row(forces, 4 * i, (*force, ZERO))
    nudge(accelerations, 4 * i, inverse_mass, force)


class ExplicitLoads:
    """A model's loads, which are evaluated once in every few substeps and held in between.

    Attributes:
        forces: A row for each particle, with the load that it got in the last substep.
    """

    def __init__(self, model: Model, particles: Particles, substeps_without_lead: np.ndarray) -> None:
        # No substep is as long as a second, and this keeps the products within float32.
        squares = particles.in_order(np.minimum(substeps_without_lead, 1.0) ** 2)
        self._full_carry_h2 = to_device(squares.astype(particles.dtype), particles.device)
        self._particles = particles
        self._gatherer = Gatherer(model, particles)
        self.forces = particles.new_rows()
        self._foreseen = _Foreseen(particles.new_rows(), particles.new_rows(), particles.new_rows())
        self._intervals = LoadIntervals(model, particles, self._gatherer)
        self._sums = self._gatherer.rows(SUMS)

    def update(self, model: Model) -> None:
        """Take the strengths of a model that has the same loads on the same triangles."""
        self._gatherer.update(model)

    def configure(self, substep: float) -> None:
        """Take the length of a substep."""
        self._intervals.configure(substep)

    def launches(self, counter: DeviceArray, is_first: bool) -> list[Launch]:
        """Return the launches that set a substep's accelerations, given whether it is the step's first."""
        particles = self._particles
        rows = particles.rows
        num_corrected = 0 if is_first else particles.num_free
        foreseen = self._foreseen
        schedule = self._intervals.schedule
        evaluation = [
            _look_ahead.over(
                0, particles.count, rows, self._full_carry_h2, schedule, foreseen, num_corrected
            ),
            *self._gatherer.launches(foreseen.points, foreseen.velocities, self._sums),
            particles.accelerating(),
            _apply.over(0, particles.count, rows, self._sums, self.forces, particles.acceleration_rows),
        ]
        return self._intervals.when_due(evaluation, counter, is_first)
