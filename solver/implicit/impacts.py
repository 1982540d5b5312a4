"""Finds the steps in which something lands, which BDF2 must leave to Euler.

BDF2 fits a parabola through three positions. Across a sudden stop that parabola turns back, and a body
that should lie still leaves at up to 1.25 times the speed that it came with. Euler only ever loses energy.
"""

import math
from typing import NamedTuple

import numpy as np

from ...arrays import to_device, to_host
from ...runtime.compiling import inline
from ...runtime.devices import assign
from ...runtime.intrinsics import atomic_max
from ...runtime.kernels import kernel
from ...runtime.kinds import DeviceArray
from ...runtime.programs import prepare
from ..particles.particles import Particles
from ..particles.rows import vector_at
from ..vectors import Vector, dot, subtract
from .frame import DURATION, Frame, inverse_mass
from .objective import Objective
from .terms.collider_contact import normal_forces_on
from .terms.inertia import internal_acceleration

# A contact's impact changes its particle's move by at least this share of that move.
_LEAST_IMPACT = 0.01
# A tether or a strain limit has no contact force to go by, so only a jolt of this share counts.
_LEAST_SNAP = 0.25
# A smaller change of a move than this share of the model's size is noise.
_NOISE = 1e-6


class _Inputs(NamedTuple):
    """What the search reads, beside the frame.

    Attributes:
        last_accelerations: Rows of the last step's internal accelerations.
        surface_gradients: Rows of minus the forces of the contacts between surfaces.
        noise: The least change of a move that counts, in meters.
        can_snap: Whether the model has elements that go slack and taut.
    """

    last_accelerations: DeviceArray
    surface_gradients: DeviceArray
    num_colliders: int
    noise: float
    can_snap: bool


@inline
def _is_sudden(change: float, before: float, move: Vector, least_share: float, noise: float) -> bool:
    """Return whether a deflection has more than doubled, and by enough to matter beside a move."""
    is_large = change * change > least_share * least_share * dot(move, move) + noise * noise
    return is_large and change > abs(before)


@kernel(cost=10)
def _find_impact(i: int, frame: Frame, inputs: _Inputs, has_impact: DeviceArray) -> None:
    """Set `has_impact` if a particle's acceleration has jumped along the force of its contacts."""
    if not inverse_mass(frame.positions, i):
        return
    move = vector_at(frame.base, i)
    before = vector_at(inputs.last_accelerations, i)
    change = subtract(internal_acceleration(i, frame), before)
    duration_squared = frame.settings[DURATION] * frame.settings[DURATION]

    force = subtract(normal_forces_on(i, frame, inputs.num_colliders), vector_at(inputs.surface_gradients, i))
    if dot(force, force) > 0:
        to_meters = duration_squared / math.sqrt(dot(force, force))
        change_along = to_meters * dot(change, force)
        if _is_sudden(change_along, to_meters * dot(before, force), move, _LEAST_IMPACT, inputs.noise):
            atomic_max(has_impact, 0, 1)
    if inputs.can_snap:
        whole_change = duration_squared * math.sqrt(dot(change, change))
        whole_before = duration_squared * math.sqrt(dot(before, before))
        if _is_sudden(whole_change, whole_before, move, _LEAST_SNAP, inputs.noise):
            atomic_max(has_impact, 0, 1)


class ImpactDetector:
    """Looks for an impact in the step that an objective was last minimized for."""

    def __init__(self, objective: Objective, particles: Particles, num_colliders: int) -> None:
        self._particles = particles
        self._surface_contact = objective.surface_contact
        self._inputs = inputs = _Inputs(
            last_accelerations=objective.inertia.last_internal_accelerations,
            surface_gradients=particles.new_rows(),
            num_colliders=num_colliders,
            noise=_NOISE * (objective.extent or 1.0),
            can_snap=objective.elasticity.is_nonsmooth,
        )
        self._is_possible = bool(num_colliders or self._surface_contact or inputs.can_snap)
        self._has_impact = to_device(np.zeros(1, np.int32), particles.device)
        if self._is_possible:
            search = _find_impact.over(0, particles.num_free, objective.frame, inputs, self._has_impact)
            self._search = prepare(particles.device, search)

    def has_impact(self) -> bool:
        """Return whether any particle is stopped suddenly on the way to the base."""
        if not self._is_possible:
            return False
        if self._surface_contact:
            self._particles.clear_rows(self._inputs.surface_gradients)
            if self._surface_contact.current:
                self._surface_contact.current.add_gradient_to(self._inputs.surface_gradients)
        assign(self._has_impact, np.zeros(1, np.int32))
        self._search()
        return bool(to_host(self._has_impact)[0])
