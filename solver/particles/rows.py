"""The particles as kernels see them: flat arrays with a row of four numbers for each.

A particle's *offset* is where its row starts, which is four times its number.
"""

from typing import Any, NamedTuple

import numpy as np

from ...runtime.compiling import inline
from ...runtime.intrinsics import load_row, pointer_to, store_row
from ...runtime.kinds import DeviceArray, Pointer, Real, i64, u64
from ..vectors import Vector, add, add_scaled, subtract

# The entries of `ParticleRows.settings`.
STEP = 0  # The substep's length h, in seconds.
INVERSE_H = 1
INVERSE_H2 = 2
VELOCITY_LOSS = 3  # The share of its velocity that damping takes from a particle in a substep.
IS_SPLIT = 4  # 1 if corrections go to the remainders, and 0 if they go to the positions.
GRAVITY = 5  # The first of three.
NUM_SETTINGS = 8

# The entries of the status that the host reads after a step.
HAS_BLOWN_UP = 0
SOFTNESS_PERCENT = 1

INVERSE_MASS = 3
"""The column of `ParticleRows.positions` that follows x, y and z."""

FARTHEST = np.float32(1e9)
"""A coordinate far beyond any real scene, and short of where squared areas overflow float32."""


class ParticleRows(NamedTuple):
    """The particles' arrays, as kernels take them.

    A particle is at its position plus its remainder. A short substep's corrections may be too small to
    change a float32 coordinate, so if the settings say IS_SPLIT, they are added to the remainder. Reading
    both makes a sweep a third slower, so otherwise a sweep sees and corrects only the position.

    Attributes:
        positions: x, y, z and the inverse mass.
        remainders: What rounding has left out of the positions.
        predicted: The `corrected` rows as the prediction left them, before any constraint added to them.
        inertial_targets: Where inertia pulls the `corrected` rows. Unless `has_own_targets`, it is the same
            array as `predicted`.
    """

    positions: DeviceArray
    remainders: DeviceArray
    predicted: DeviceArray
    velocities: DeviceArray
    inertial_targets: DeviceArray
    settings: DeviceArray
    has_own_targets: bool


@inline
def corrected(particles: ParticleRows) -> Pointer:
    """Return a pointer to the rows that corrections go to: the remainders if split, else the positions."""
    if particles.settings[IS_SPLIT]:
        return pointer_to(particles.remainders, 0)
    return pointer_to(particles.positions, 0)


@inline
def entry_of(k: int, data: DeviceArray, first: int) -> Any:
    """Return entry k of the run that starts at `first`. With `unrolled`, it reads the run as a tuple."""
    return data[u64(first + k)]


@inline
def vector_at(rows: DeviceArray | Pointer, i: int) -> Vector:
    """Return the first three numbers of particle i's row."""
    x, y, z, _ = load_row(rows, 4 * i64(i))
    return x, y, z


@inline
def nudge(rows: DeviceArray | Pointer, offset: int, factor: Real, change: Vector) -> None:
    """Add `factor * change` to the row at `offset`, and keep its fourth number."""
    row = load_row(rows, offset)
    store_row(rows, offset, (*add_scaled(row[:3], factor, change), row[3]))


@inline
def point_from(anchor: Vector, offset: int, positions: DeviceArray, remainders: DeviceArray) -> Vector:
    """Return where a particle is, as seen from `anchor`. If that is near it, no digit is lost."""
    rounded = subtract(load_row(positions, offset)[:3], anchor)
    return add(rounded, load_row(remainders, offset)[:3])


@inline
def rounded_sum(position: Real, move: Real) -> tuple[Real, Real]:
    """Return the sum of a coordinate and a much smaller move, and what its rounding left out."""
    total = position + move
    return total, move - (total - position)
