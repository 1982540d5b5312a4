"""Damping that leaves rigid motion alone: velocities decay toward each body's own translation and spin.

Those are fitted by mass, so both momenta are kept. Pins count as very heavy, so a held body comes to rest.
"""

import math

import numpy as np

from ...arrays import to_device
from ...runtime.devices import assign
from ...runtime.intrinsics import store_row
from ...runtime.kernels import kernel
from ...runtime.kinds import DeviceArray
from ...runtime.programs import prepare
from ..model.model import Model
from ..vectors import add_scaled, subtract
from .particles import Particles
from .rigid import RigidFit, RigidMotions, in_float64, rigid_part


@kernel(cost=4)
def _damp(i: int, x: DeviceArray, v: DeviceArray, motions: RigidMotions, loss: DeviceArray) -> None:
    """Bring a particle's velocity toward that of its body's rigid motion, by the share `loss[0]`."""
    velocity = in_float64(v, i)
    damped = add_scaled(velocity, loss[0], subtract(rigid_part(motions, x, i), velocity))
    store_row(v, 4 * i, (*damped, 0.0))


class MaterialDamping:
    """The prepared launches that damp all motion but each body's rigid one."""

    def __init__(self, model: Model, particles: Particles) -> None:
        self._loss = to_device(np.zeros(1), particles.device)
        self._exponent = 0.0
        x = particles.position_rows
        v = particles.velocity_rows
        fit = RigidFit(model, particles, x, v)
        damping = _damp.over(0, particles.num_free, x, v, fit.motions, self._loss)
        self._run = prepare(particles.device, *fit.launches, damping)

    def apply(self, exponent: float) -> None:
        """Multiply all but rigid motion by exp(-exponent)."""
        if exponent != self._exponent:
            assign(self._loss, np.array([-math.expm1(-exponent)]))
            self._exponent = exponent
        self._run()
