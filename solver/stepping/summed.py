"""Constraints on sums in XPBD and VBD, where their forces are part of each substep's accelerations.

Forces that are taken at a substep's start keep momentum and energy, give the exact shape at rest, and need no
memory. But they are unstable if the substep is too long. So `substeps="auto"` keeps it short enough, and in a
longer one a constraint is only as stiff as is stable.
"""

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from ...runtime.intrinsics import load_row, store_row
from ...runtime.kernels import Launch, kernel
from ...runtime.kinds import DeviceArray, Real, u64
from ..elements.summed import Summed
from ..model.model import Model
from ..particles.particles import Particles
from ..particles.rows import INVERSE_H2, INVERSE_MASS
from ..particles.summed import Incidence, LaidOut, Weights, gathered, summed_of, weighted_pair
from ..vectors import ONE, ZERO, add_scaled
from .substeps import substep_for_stiffness


class _Material(NamedTuple):
    """What decides each constraint's multiplier.

    Attributes:
        safe_compliances: The least stable compliance, over h**2 and over the pieces' squared gradients. Those
            grow as a body stretches.
        least_violation: C counts as no less than this.
    """

    targets: DeviceArray
    stiffness: DeviceArray
    safe_compliances: DeviceArray
    least_violation: Real


@kernel(cost=1)
def _find_multiplier(
    i: int,
    weights: Weights,
    measures: DeviceArray,
    material: _Material,
    settings: DeviceArray,
    out: DeviceArray,
) -> None:
    total, squared_gradients = weighted_pair(i, weights, measures)
    stiffness = material.stiffness[i]
    safe_compliance = material.safe_compliances[i] * squared_gradients / settings[INVERSE_H2]
    stiffness /= max(stiffness * safe_compliance, ONE)
    out[u64(2 * i)] = stiffness * max(total - material.targets[i], material.least_violation)


@kernel(cost=1)
def _accelerate(
    i: int,
    incidence: Incidence,
    gradients: DeviceArray,
    loads: DeviceArray,
    positions: DeviceArray,
    before: DeviceArray,
    after: DeviceArray,
) -> None:
    """Write a particle's acceleration, given what it is without these constraints."""
    gradient, _ = gathered(i, incidence, gradients, loads)
    acceleration = add_scaled(load_row(before, 4 * i)[:3], -positions[4 * i + INVERSE_MASS], gradient)
    store_row(after, 4 * i, (*acceleration, ZERO))


def _safe_compliances(summed: Summed, model: Model) -> np.ndarray:
    """Return each constraint's least stable compliance at rest, over h**2."""
    return summed.inverse_mass_bounds(model.points, model.inverse_masses) / summed.most_squared_phase


def substep_for_summed(model: Model) -> float:
    """Return the longest substep at which a model's constraints on sums keep their stiffness."""
    substep = math.inf
    for summed in summed_of(model):
        squares = summed.stiffness * _safe_compliances(summed, model)
        if summed.only_pulls:  # Each tendon counts, while a few soft volumes among many do not.
            groups = np.arange(len(squares))
        else:
            first_pieces = summed.weights.indices[summed.weights.indptr[:-1]]
            groups = model.structure.bodies[summed.pieces.indices[first_pieces, 0]]
        substep = min(substep, substep_for_stiffness(squares, groups, lambda r: np.maximum(r - 1, 0)))
    return substep


class ExplicitSummed:
    """A model's constraints on sums.

    Attributes:
        accelerations: Rows of the particles' own accelerations plus those from these constraints.
    """

    def __init__(self, constraints: list[Summed], model: Model, particles: Particles) -> None:
        self._particles = particles
        self.accelerations = particles.new_rows()
        self.kinds = [LaidOut(summed, particles) for summed in constraints]
        self._safe_compliances = [_safe_compliances(kind.summed, model) for kind in self.kinds]
        self.launches: list[Launch] = []
        for kind, compliances in zip(self.kinds, self._safe_compliances, strict=True):
            self.launches += self._launches_of(kind, compliances, model.points)

    def _launches_of(self, kind: LaidOut, safe_compliances: np.ndarray, points: np.ndarray) -> list[Launch]:
        particles = self._particles
        summed = kind.summed
        squared_gradients = summed.weights @ np.square(summed.piece_gradients(points)).sum(axis=(1, 2))
        material = _Material(
            targets=kind.targets,
            stiffness=kind.stiffness,
            safe_compliances=kind.on_device((safe_compliances / squared_gradients)[kind.order]),
            least_violation=particles.dtype.type(0 if summed.only_pulls else -np.inf),
        )
        to_multipliers = kind.weights, kind.pieces.measures, material, particles.settings, kind.multipliers
        before = self.accelerations if self.launches else particles.acceleration_rows
        to_particles = kind.incidence, kind.pieces.gradients, kind.loads, particles.position_rows, before
        return [
            kind.measuring(particles.remainder_rows),
            _find_multiplier.over(0, len(kind.order), *to_multipliers, weight=kind.pieces_per_constraint),
            kind.spreading(kind.multipliers, kind.loads),
            _accelerate.over(
                0, particles.num_free, *to_particles, self.accelerations, weight=kind.corners_per_particle
            ),
        ]

    def as_applied(self, substep: float) -> list[Summed]:
        """Return the constraints with the stiffness that they have in substeps of this length."""
        return [
            dataclasses.replace(
                kind.summed, stiffness=1 / np.maximum(1 / kind.summed.stiffness, safe * substep**2)
            )
            for kind, safe in zip(self.kinds, self._safe_compliances, strict=True)
        ]

    def tendon_softness(self, substep: float) -> float:
        """Return how many times too soft the worst tendon is in substeps of this length."""
        pairs = zip(self.kinds, self._safe_compliances, strict=True)
        ratios = [(kind.summed.stiffness * safe).max() for kind, safe in pairs if kind.summed.only_pulls]
        return max(float(max(ratios, default=0)) * substep**2, 1.0)
