"""One contact with Coulomb friction, as a step of projected Gauss-Seidel on positions."""

import math

import numpy as np

from ...runtime.compiling import inline
from ...runtime.intrinsics import load_row
from ...runtime.kinds import Real
from ..particles.rows import STEP, ParticleRows, corrected, nudge
from ..vectors import ONE, ZERO, Vector, add_scaled, dot, quotient, scale, subtract

PARTING_SPEED = np.float32(0.5)
"""The speed in m/s at which an overlap from before the substep is undone. At once, things would fly apart."""
ANY_DEPTH = np.float32(1e30)
"""As `gentle_depth`, this has every old overlap undone at the parting speed."""


@inline
def contact_correction(
    gap: Real,
    normal: Vector,
    motion: Vector,
    earlier: Vector,
    friction: Real,
    substep: Real,
    gentle_depth: Real,
) -> Vector:
    """Return the whole of what a contact adds to this substep's relative motion.

    Args:
        gap: The gap along the normal as it stands, which is negative for an overlap.
        motion: The relative motion as it stands.
        earlier: The correction of earlier iterations, which `gap` and `motion` include.
        substep: The substep's length in seconds.
        gentle_depth: An old overlap is undone at the parting speed up to this depth, and at once beyond it.
    """
    free_motion = subtract(motion, earlier)
    free_rise = dot(normal, free_motion)
    depth_at_start = -(gap - dot(normal, motion))
    least_rise = min(depth_at_start, max(PARTING_SPEED * substep, depth_at_start - gentle_depth))
    push = max(least_rise - free_rise, ZERO)
    # Friction undoes the slip, as far as Coulomb's cone lets it.
    slip = add_scaled(free_motion, -free_rise, normal)
    share_undone = min(quotient(friction * push, math.sqrt(dot(slip, slip))), ONE)
    return add_scaled(scale(push, normal), -share_undone, slip)


@inline
def motion_of(particle: int, state: ParticleRows) -> Vector:
    """Return how far a particle has come in this substep."""
    row = 4 * particle
    correction = subtract(load_row(corrected(state), row)[:3], load_row(state.predicted, row)[:3])
    return add_scaled(correction, state.settings[STEP], load_row(state.velocities, row)[:3])


@inline
def displace(particle: int, change: Vector, state: ParticleRows) -> None:
    """Move a particle, and its own inertial target too, or VBD's next sweep would undo this."""
    nudge(corrected(state), 4 * particle, ONE, change)
    if state.has_own_targets:
        nudge(state.inertial_targets, 4 * particle, ONE, change)
