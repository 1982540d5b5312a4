"""Gives each body back the linear and angular momentum that VBD's sweeps would lose.

A material's forces can't move its own body rigidly. A sweep that has not converged does, as if the body had
added mass, so cloth would stick to a slope and a pushed block would take only part of its impulse. So the
rigid part of the material's moves is taken out again. Contacts move the inertial targets too, and so are not
counted among those moves.

That leaves a converged substep as it is: implicit Euler, which still slows a spin a little. The last stage
gives that back, to the velocities alone.
"""

from typing import NamedTuple

import numpy as np

from ...arrays import to_device
from ...runtime.intrinsics import like, store_row
from ...runtime.kernels import Launch, kernel
from ...runtime.kinds import DeviceArray
from ..model.model import Model
from ..particles.particles import Particles
from ..particles.rigid import RigidFit, RigidMotions, rigid_part
from ..particles.rows import INVERSE_H, INVERSE_MASS, STEP, ParticleRows, corrected, nudge, vector_at
from ..vectors import ONE, ZERO, add_scaled, subtract

# Pins are in a straight row if they are this close to one, as a share of the model's size.
_STRAIGHT = 1e-6


class MomentumLaunches(NamedTuple):
    """The launches that follow a sweep, and those that end a substep."""

    after_sweep: list[Launch]
    after_substep: list[Launch]


@kernel(cost=2)
def _measure_moves(
    i: int, particles: ParticleRows, points: DeviceArray, moves: DeviceArray, is_substep_over: bool
) -> None:
    """Write how far the material has moved a particle, and the point about which that must have no moment.

    Implicit Euler has none about the present points. Angular momentum is kept if there is none about the
    points at which the substep began.
    """
    point = vector_at(particles.positions, i)
    if is_substep_over:
        point = add_scaled(point, -particles.settings[STEP], vector_at(particles.velocities, i))
    move = subtract(vector_at(corrected(particles), i), vector_at(particles.inertial_targets, i))
    store_row(points, 4 * i, (*point, ZERO))
    store_row(moves, 4 * i, (*move, ZERO))


@kernel(cost=3)
def _remove_rigid_moves(
    i: int,
    particles: ParticleRows,
    points: DeviceArray,
    motions: RigidMotions,
    is_loose: DeviceArray,
    is_substep_over: bool,
) -> None:
    """Take the rigid part of the moves out of a particle's position, or at the end out of its velocity."""
    inverse_mass = particles.positions[4 * i + INVERSE_MASS]
    if not is_loose[motions.body_of[i]] or inverse_mass == 0:
        return
    x, y, z = rigid_part(motions, points, i)
    move = like(inverse_mass, x), like(inverse_mass, y), like(inverse_mass, z)
    if is_substep_over:
        nudge(particles.velocities, 4 * i, -particles.settings[INVERSE_H], move)
    else:
        nudge(corrected(particles), 4 * i, -ONE, move)


def _loose_bodies(model: Model, is_fixed: np.ndarray) -> np.ndarray:
    """Return whether each body can move rigidly: nothing ties it, and any pins are in one straight row."""
    bodies = model.structure.bodies
    num_bodies = int(bodies.max(initial=-1)) + 1
    pinned = bodies[is_fixed]
    pins = model.points[is_fixed]
    sums = np.zeros((num_bodies, 3))
    np.add.at(sums, pinned, pins)
    counts = np.maximum(np.bincount(pinned, minlength=num_bodies), 1)
    arms = pins - (sums / counts[:, None])[pinned]
    covariances = np.zeros((num_bodies, 3, 3))
    np.add.at(covariances, pinned, arms[:, :, None] * arms[:, None])
    squared_widths = np.linalg.eigvalsh(covariances)[:, 1] / counts

    size = np.ptp(model.points, axis=0).max() if num_bodies else 0.0
    is_loose = squared_widths <= (_STRAIGHT * size) ** 2
    for part in model.parts:
        is_loose[bodies[part.anchors()]] = False
        if not part.is_material:  # It may tie one body to another, as a tether does to a pin.
            is_between = (bodies[part.indices] != bodies[part.indices[:, :1]]).any(axis=1)
            is_loose[bodies[part.indices[is_between]]] = False
    return is_loose & (np.bincount(bodies[~is_fixed], minlength=num_bodies) > 0)


def keeping_momentum(model: Model, particles: Particles) -> MomentumLaunches:
    """Return the launches that keep the bodies' momenta. There are none if every body is clamped."""
    is_loose = _loose_bodies(model, particles.is_fixed())
    if not is_loose.any():
        return MomentumLaunches([], [])
    rows = particles.rows
    points = particles.new_rows()
    moves = particles.new_rows()
    fit = RigidFit(model, particles, points, moves)
    loose = to_device(is_loose.astype(np.int32), particles.device)

    def launches(is_substep_over: bool) -> list[Launch]:
        return [
            _measure_moves.over(0, particles.count, rows, points, moves, is_substep_over),
            *fit.launches,
            _remove_rigid_moves.over(
                0, particles.num_free, rows, points, fit.motions, loose, is_substep_over
            ),
        ]

    return MomentumLaunches(after_sweep=launches(False), after_substep=launches(True))
