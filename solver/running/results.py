"""The forces that a user reads from a plan. They are worked out on the host, in the mesh's numbering."""

from typing import Any

import numpy as np

from ...arrays import to_host
from ...arrays.rows import frozen
from ..contact.shapes import Collider
from ..model.changes import first_particles_of_tendons
from .plan import Plan


def external_forces(plan: Plan[Any]) -> np.ndarray:
    """Return the (n, 3) sums of the user's forces and the particles' weights."""
    return to_host(plan.particles.forces()) + np.outer(plan.model.masses, plan.settings.gravity)


def reactions(plan: Plan[Any]) -> np.ndarray:
    """Return the (n, 3) forces that the pins put on the body. They balance all others on those particles."""
    loads = external_forces(plan)
    if plan.loads:
        loads += plan.particles.host_rows(plan.loads.forces)[:, :3]
    is_free = plan.model.inverse_masses[:, None] > 0
    return frozen(np.where(is_free, 0, -loads - plan.forces_on_pins()))


def tendon_tensions(plan: Plan[Any]) -> np.ndarray:
    """Return the pull of each of the model's tendons. One in a frozen copy has none."""
    first_particles = first_particles_of_tendons(plan.model)
    is_live = np.ones(len(first_particles), bool)
    if plan.model.copy_numbers is not None:
        is_live = ~np.isin(plan.model.copy_numbers[first_particles], plan.layout.frozen_copies)
    tensions = np.zeros(len(is_live))
    for summed in plan.applied_summed():
        if summed.only_pulls:
            tensions[is_live] = summed.stiffness * summed.violations(plan.particles.exact_positions())
    return frozen(tensions)


def contact_force(plan: Plan[Any], collider: Collider) -> np.ndarray:
    """Return the mean force that the model put on a collider over the last step."""
    placed = plan.colliders.placed_as(collider)
    is_free = plan.model.inverse_masses > 0
    corrections = plan.particles.host_rows(placed.arrays.total_corrections)[is_free, :3]
    # Both impulses are mass times distance, summed over the substeps.
    from_particles = -(plan.model.masses[is_free] @ corrections)
    from_surfaces = plan.contacts.impulse_on(placed) if plan.contacts else 0
    dt = plan.clock.last_step
    # A substep's force is that over h**2, so the mean over the substeps is the sum times substeps / dt**2.
    return (from_surfaces + from_particles) * (plan.substeps / dt**2 if dt else 0.0)
