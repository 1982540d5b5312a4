"""One contact with Coulomb friction, as a step of projected Gauss-Seidel on positions."""

import math
from typing import Any

import numpy as np

from ...arrays.compiling import inline
from ...arrays.devices import Array
from ...arrays.intrinsics import load_row, store_row
from ..vectors import ONE, ZERO, Vector, add_scaled, dot, quotient, scale, subtract

# In m/s. An overlap that was there before a substep, if undone at once, would throw things apart.
PARTING_SPEED = np.float32(0.5)
ANY_DEPTH = np.float32(1e30)


@inline
def correction(
    gap: Any, normal: Vector, motion: Vector, before: Vector, friction: Any, step: Any, deepest: Any
) -> Vector:
    """The whole of what a contact adds to this substep's relative `motion`.

    `gap` and `motion` are as they stand, with the correction of earlier iterations, `before`, in them.
    An old overlap is undone gently, except for what of it is beyond `deepest`.
    """
    free = subtract(motion, before)
    approach, first_gap = dot(normal, free), gap - dot(normal, motion)
    push = max(min(-first_gap, max(PARTING_SPEED * step, -first_gap - deepest)) - approach, ZERO)
    slip = add_scaled(free, -approach, normal)
    held = min(quotient(friction * push, math.sqrt(dot(slip, slip))), ONE)
    return add_scaled(scale(push, normal), -held, slip)


@inline
def motion_of(offset: Any, row: Any, guesses: Array, velocities: Array, step: Any) -> Vector:
    """How far a particle has come in this substep."""
    return add_scaled(
        subtract(row[:3], load_row(guesses, offset)[:3]), step, load_row(velocities, offset)[:3]
    )


@inline
def displace(offset: Any, share: Any, change: Vector, state: Array, aims: Array, feed: bool) -> None:
    """Move a particle. With `feed`, move where inertia aims it too, or VBD's next sweep would undo this."""
    row = load_row(state, offset)
    store_row(state, offset, (*add_scaled(row[:3], share, change), row[3]))
    if feed:
        store_row(aims, offset, (*add_scaled(load_row(aims, offset)[:3], share, change), row[3]))
