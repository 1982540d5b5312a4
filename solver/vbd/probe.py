"""Compares the force that VBD's last substep applied to each vertex with the one that the strains imply.

A copy of the vertices is swept again, in a substep so short that they move in proportion to their forces.
Forces are taken as accelerations, whose squares neither vanish nor overflow.
"""

from typing import NamedTuple

import numpy as np

from ...arrays import to_device
from ...arrays.convert import convert
from ...runtime.intrinsics import store_row
from ...runtime.kernels import Launch, kernel
from ...runtime.kinds import DeviceArray, Real
from ..model.model import Model
from ..particles.particles import Particles
from ..particles.rows import INVERSE_H2, IS_SPLIT, NUM_SETTINGS, STEP, ParticleRows, vector_at
from ..stepping.softness import ROUNDING_MARGIN, terms_above_noise
from ..vectors import dot, scale, subtract
from .blocks import Blocks

# In the probe's substep, inertia is this many times as stiff as the stiffest vertex.
_INERTIA_OVER_STIFFNESS = 300
# A cap on a vertex's squared frequency, which keeps that substep within float32.
_HIGHEST_SQUARED_FREQUENCY = 1e22


class _Evidence(NamedTuple):
    """What the comparison reads beside the particles.

    Attributes:
        swept: The remainders after the probe's sweep.
        corrections: How far the material moved each vertex in the last real substep.
        noise_per_meter: The acceleration that comes of rounding a coordinate of one meter.
        spacing: The size of each vertex's elements.
        weights: Each vertex's mass over its squared frequency, which turns its terms into energies.
        inverse_h2: One over the probe's substep, squared.
    """

    swept: DeviceArray
    corrections: DeviceArray
    noise_per_meter: DeviceArray
    spacing: DeviceArray
    weights: DeviceArray
    inverse_h2: Real


@kernel(cost=4)
def _compare(
    i: int, particles: ParticleRows, evidence: _Evidence, terms: DeviceArray, first_row: int
) -> None:
    """Write a vertex's terms."""
    move = subtract(vector_at(evidence.swept, i), vector_at(particles.remainders, i))
    implied = scale(evidence.inverse_h2, move)
    applied = scale(particles.settings[INVERSE_H2], vector_at(evidence.corrections, i))
    unbalanced = subtract(implied, applied)

    rounded_square = evidence.spacing[i] * evidence.spacing[i]
    if not particles.settings[IS_SPLIT]:
        point = vector_at(particles.positions, i)
        rounded_square += dot(point, point) / ROUNDING_MARGIN
    noise = evidence.noise_per_meter[i] * evidence.noise_per_meter[i] * rounded_square

    u_u = dot(unbalanced, unbalanced)
    u_a = dot(unbalanced, applied)
    a_a = dot(applied, applied)
    u_u, u_a, a_a, no_evidence = terms_above_noise(u_u, u_a, a_a, noise)
    weight = evidence.weights[i]
    store_row(terms, 4 * (first_row + i), (weight * u_u, weight * u_a, weight * a_a, no_evidence))


class VbdProbe:
    """A second set of remainders for the vertices to be swept in. Every free vertex is a sample."""

    def __init__(self, model: Model, blocks: Blocks, particles: Particles) -> None:
        self.num_samples = particles.num_free
        self._blocks = blocks
        self._particles = particles

        def on_device(array: np.ndarray) -> DeviceArray:
            return to_device(array.astype(particles.dtype), particles.device)

        squared_frequencies = np.minimum(
            particles.in_order(model.structure.stiffness * model.inverse_masses), _HIGHEST_SQUARED_FREQUENCY
        )
        inverse_h2 = _INERTIA_OVER_STIFFNESS * max(squared_frequencies.max(initial=0), 1)
        settings = np.zeros(NUM_SETTINGS)
        settings[STEP] = inverse_h2**-0.5
        settings[IS_SPLIT] = 1  # The moves then go to the remainders, and the positions stay as they are.

        masses = particles.in_order(model.masses)
        weights = np.divide(masses, squared_frequencies, np.zeros(len(masses)), where=squared_frequencies > 0)
        weights /= weights.max(initial=np.finfo(float).tiny)

        swept = particles.new_rows()
        self._copy = particles.rows._replace(
            remainders=swept, inertial_targets=particles.remainder_rows, settings=on_device(settings)
        )
        self._evidence = _Evidence(
            swept=swept,
            corrections=particles.correction_rows,
            noise_per_meter=on_device(np.finfo(particles.dtype).eps * squared_frequencies),
            spacing=on_device(particles.in_order(model.structure.spacing)),
            weights=on_device(weights),
            inverse_h2=particles.dtype.type(inverse_h2),
        )

    def launches(self, terms: DeviceArray, first_row: int) -> list[Launch]:
        """Return the launches that write a row of `terms` for each free vertex, from `first_row` on."""
        swept = self._copy.remainders
        return [
            convert.over(0, swept.size, self._particles.remainder_rows, swept),
            *self._blocks.sweep(self._copy),
            _compare.over(0, self.num_samples, self._particles.rows, self._evidence, terms, first_row),
        ]
