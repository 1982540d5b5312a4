"""One contact with Coulomb friction, as a step of projected Gauss-Seidel on positions."""

import math
from typing import Any

import numpy as np

from ...runtime.compiling import inline
from ...runtime.intrinsics import load_row
from ..particles.rows import STEP, ParticleRows, corrected, nudge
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
def motion_of(offset: Any, state: ParticleRows) -> Vector:
    """How far a particle has come in this substep."""
    correction = subtract(load_row(corrected(state), offset)[:3], load_row(state.predicted, offset)[:3])
    return add_scaled(correction, state.settings[STEP], load_row(state.velocities, offset)[:3])


@inline
def displace(offset: Any, share: Any, change: Vector, state: ParticleRows) -> None:
    """Move a particle, and its own inertial target too, or VBD's next sweep would undo this."""
    nudge(corrected(state), offset, share, change)
    if state.has_own_targets:
        nudge(state.inertial_targets, offset, share, change)
