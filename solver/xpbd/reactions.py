"""The forces that XPBD's constraints put on pins.

Until it converges those are less than its strains imply, and a rigid constraint's strain implies nothing. So
a substep is taken again on the host, with pins that can just move, and how far they go is the impulse.
"""

import dataclasses
import functools

import numpy as np

from ...arrays import to_host
from ...runtime.kernels import Kernel
from ...runtime.programs import launch
from ..elements.projection import ConstraintType
from ..particles.particles import Particles
from ..particles.rows import GRAVITY, INVERSE_H2, SPLIT
from .batches import Arrays, Batch, projecting

# Too small for a constraint on pins alone to act.
_WEIGHT = 1e-100


@functools.cache
def _in_turn(kind: ConstraintType) -> Kernel:
    """On one thread, since constraints of one color may share a pin."""
    return dataclasses.replace(projecting(kind), span=None, grain=2**31)


def pulls_on_pins(
    batches: list[Batch], particles: Particles, iterations: int, step: float, loss: float
) -> np.ndarray:
    rows, moves, velocities, accelerations = (
        to_host(array).reshape(-1, 4).astype(float)
        for array in (
            particles.position_rows,
            particles.remainder_rows,
            particles.velocity_rows,
            particles.acceleration_rows,
        )
    )
    is_free = rows[:, 3:] > 0
    rows[:, :3] += (moves + step * (velocities + is_free * (step * accelerations - loss * velocities)))[:, :3]
    rows[:-1, 3] = np.maximum(rows[:-1, 3], _WEIGHT)
    impulses, settings = np.zeros(rows.size), np.zeros(GRAVITY + 3)
    settings[[INVERSE_H2, SPLIT]], copies = (step**-2, 1), []
    for batch in batches:
        indices, values = to_host(batch.arrays.indices), to_host(batch.arrays.values).astype(float)
        copies.append(
            Arrays(rows.ravel(), impulses, indices, values, np.zeros(batch.arrays.multipliers.size), settings)
        )
    sweep = [
        _in_turn(batch.kind).over(*span, arrays, True, True)
        for batch, arrays in zip(batches, copies, strict=True)
        for span in batch.spans
    ]
    launch("cpu", *sweep * iterations)
    return impulses.reshape(-1, 4)[particles.rank, :3] / (_WEIGHT * step**2)
