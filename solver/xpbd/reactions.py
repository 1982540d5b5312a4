"""The forces that XPBD's constraints put on pins.

Until it converges those are less than its strains imply, and a rigid constraint's strain implies nothing. So
a substep is taken again on the host, with pins that can just move, and how far they go is the impulse. At
rest, the forces that were carried into that substep are those that it carries out.
"""

import dataclasses
import functools

import numpy as np

from ...arrays import to_host
from ...runtime.kernels import Kernel
from ...runtime.kinds import DeviceArray
from ...runtime.programs import launch
from ..elements.projection import ConstraintType
from ..particles.particles import Particles
from ..particles.rows import INVERSE_H2, INVERSE_MASS, IS_SPLIT, NUM_SETTINGS
from .batches import Batch
from .carrying import CARRY_LIMIT, CarriedForces
from .kernels import BatchArrays, Carrying, projecting

# This is too small for a constraint on pins alone to act.
_PIN_INVERSE_MASS = 1e-100


@functools.cache
def _projecting_in_turn(kind: ConstraintType) -> Kernel:
    """Return a kernel that runs on one thread, since constraints of one color may share a pin."""
    return dataclasses.replace(projecting(kind), span=None, grain=2**31)


def _in_float64(rows: DeviceArray) -> np.ndarray:
    return to_host(rows).reshape(-1, 4).astype(float)


def _predicted_rows(
    particles: Particles, carried: CarriedForces, h: float, velocity_loss: float, other_forces: np.ndarray
) -> np.ndarray:
    """Return the position rows as the next substep would predict them, with pins that can just move."""
    rows = _in_float64(particles.position_rows)
    velocities = _in_float64(particles.velocity_rows)
    forces = _in_float64(carried.carried_rows) + _in_float64(carried.bending_rows)
    forces[particles.rank, :3] += other_forces
    accelerations = _in_float64(particles.acceleration_rows) + rows[:, [INVERSE_MASS]] * forces
    gains = h * accelerations - velocity_loss * velocities
    is_free = rows[:, [INVERSE_MASS]] > 0
    moves = _in_float64(particles.remainder_rows) + h * (velocities + np.where(is_free, gains, 0))
    rows[:, :3] += moves[:, :3]
    inverse_masses = rows[: particles.count, INVERSE_MASS]
    np.maximum(inverse_masses, _PIN_INVERSE_MASS, out=inverse_masses)
    return rows


def pulls_on_pins(
    batches: list[Batch],
    particles: Particles,
    carried: CarriedForces,
    iterations: int,
    h: float,
    velocity_loss: float,
    other_forces: np.ndarray,
) -> np.ndarray:
    """Return the force on each pin in a substep of `h` seconds, as (n, 3) in the mesh's numbering.

    The rows of free particles mean nothing. `other_forces` are those that are in no acceleration or sweep.
    """
    positions = _predicted_rows(particles, carried, h, velocity_loss, other_forces).ravel()
    moves = np.zeros(positions.size)
    settings = np.zeros(NUM_SETTINGS)
    settings[INVERSE_H2] = h**-2
    settings[IS_SPLIT] = 1  # The moves then go to the remainders, where none of their digits is lost.

    copies = [
        BatchArrays(
            positions=positions,
            remainders=moves,
            offsets=to_host(batch.arrays.offsets),
            values=to_host(batch.arrays.values).astype(float),
            multipliers=to_host(batch.arrays.multipliers).astype(float),
            settings=settings,
        )
        for batch in batches
    ]
    forces = np.zeros(positions.size)
    launches = []
    for iteration in range(iterations):
        is_last = iteration == iterations - 1
        carrying = Carrying(forces, CARRY_LIMIT, is_first=iteration == 0, sums_forces=is_last, sums_all=False)
        for batch, arrays in zip(batches, copies, strict=True):
            kernel = _projecting_in_turn(batch.kind)
            launches += [kernel.over(start, stop, arrays, carrying) for start, stop in batch.color_ranges]
    launch("cpu", *launches)
    forces += moves / (_PIN_INVERSE_MASS * h**2)
    return forces.reshape(-1, 4)[particles.rank, :3]
