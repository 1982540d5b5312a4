"""Measures how far a substep's sweeps were from converged, and so how soft they leave the material.

A converged substep applies just the forces that its positions imply. One that is cut short has strained the
material more than its forces account for, and the ratio of the two is how many times too soft it is.

With a for the applied force and u for the unbalanced one, which is the implied force less a, each sample
writes a row of four *terms*: u . u, u . a, a . a, and evidence that the material bears any load at all. The
first three are weighted by compliance, so a tiny, stiff element counts only for the little that it gives.
"""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from ...arrays import to_device, to_host
from ...runtime.compiling import inline
from ...runtime.intrinsics import like, load_row, store_row
from ...runtime.kernels import Launch, kernel
from ...runtime.kinds import DeviceArray, Real
from ...runtime.programs import prepare
from ..model.model import Model
from ..particles.particles import Particles
from ..particles.rows import INVERSE_H2, IS_SPLIT, SOFTNESS_PERCENT, ParticleRows, vector_at
from ..vectors import ONE, TINY, TWO, ZERO, dot, quotient, scale

ROUNDING_MARGIN = np.float32(16)
"""A factor of safety in the estimates of what rounding alone could have caused."""

# Each pass of the sum leaves one row of terms in this many.
_FAN_IN = 64
# The most evidence of load that one particle may give.
_MOST_EVIDENCE = np.float32(1e6)


class Probe(Protocol):
    """A solver's own way to compare the applied forces with the implied ones, at `num_samples` places."""

    num_samples: int

    def launches(self, terms: DeviceArray, first_row: int) -> list[Launch]:
        """Return the launches that write a row of `terms` for each sample, from `first_row` on."""


@inline
def terms_above_noise(u_u: Real, u_a: Real, a_a: Real, noise: Real) -> tuple[Real, Real, Real, Real]:
    """Return a sample's terms, without the share of u . u that is only rounding's `noise`."""
    real_share = quotient(max(u_u - noise, ZERO), u_u)
    return real_share * u_u, real_share * u_a, a_a + noise / like(noise, 8), ZERO


class _LoadInputs(NamedTuple):
    """The particles' last corrections and accelerations, their type's epsilon, and an element's size."""

    corrections: DeviceArray
    accelerations: DeviceArray
    epsilon: Real
    element_size: Real


@kernel(cost=3)
def _find_evidence_of_load(i: int, particles: ParticleRows, inputs: _LoadInputs, terms: DeviceArray) -> None:
    """Write a term that is positive if the material bears a particle, or moves it more than rounding does.

    In free fall all forces are noise, and their ratio means nothing.
    """
    point = vector_at(particles.positions, i)
    correction = vector_at(inputs.corrections, i)
    acceleration = vector_at(inputs.accelerations, i)

    # These lengths are in units of epsilon.
    in_roundings = scale(ONE / inputs.epsilon, correction)
    noise = inputs.element_size * inputs.element_size
    if not particles.settings[IS_SPLIT]:
        noise += ROUNDING_MARGIN * ROUNDING_MARGIN * dot(point, point)
    above_noise = min(quotient(dot(in_roundings, in_roundings), noise), _MOST_EVIDENCE)

    along_load = dot(correction, acceleration) * particles.settings[INVERSE_H2]
    share_borne = -quotient(along_load, dot(acceleration, acceleration))
    store_row(terms, 4 * i, (ZERO, ZERO, ZERO, above_noise + TWO * TWO * share_borne - ONE))


@kernel(cost=2 * _FAN_IN)
def _sum_rows(part: int, terms: DeviceArray, sums: DeviceArray) -> None:
    """Write one row of `sums`, from evenly spaced rows of `terms`."""
    u_u = u_a = a_a = evidence = ZERO * terms[0]  # This has the terms' type.
    for i in range(part, len(terms) // 4, len(sums) // 4):
        row = load_row(terms, 4 * i)
        u_u += row[0]
        u_a += row[1]
        a_a += row[2]
        evidence += row[3]
    store_row(sums, 4 * part, (u_u, u_a, a_a, evidence))


@kernel(cost=1)
def _report_softness(_: int, totals: DeviceArray, status: DeviceArray) -> None:
    """Put the softness in the status. It is that along the applied forces, unless far more lies across."""
    u_u, u_a, a_a, evidence = load_row(totals, 0)
    a_a = max(a_a, TINY)
    along = ONE + u_a / a_a
    across = math.sqrt(u_u / a_a) / like(a_a, 3)
    percent = like(a_a, 100) * max(along, across)
    is_meaningful = percent > ZERO and evidence > ZERO
    status[SOFTNESS_PERCENT] = np.int32(min(percent, like(percent, 2e9)) if is_meaningful else ZERO)


class ResidualEstimator:
    """The launches that sum a solver's probes.

    Attributes:
        measure: Leaves the softness in the particles' status, as a percentage, and doesn't wait for it.
    """

    def __init__(self, model: Model, particles: Particles, probes: Sequence[Probe]) -> None:
        dtype = particles.dtype
        inputs = _LoadInputs(
            corrections=particles.correction_rows,
            accelerations=particles.acceleration_rows,
            epsilon=np.finfo(dtype).eps,
            element_size=dtype.type(2 * model.structure.spacing.mean() if particles.count else 0),
        )

        # The first level has a row for each free particle and each sample, and the last has one row.
        level_sizes = [max(particles.num_free + sum(probe.num_samples for probe in probes), 1)]
        while level_sizes[-1] > 1:
            level_sizes.append(-(-level_sizes[-1] // _FAN_IN))
        levels = [to_device(np.zeros(4 * size, dtype), particles.device) for size in level_sizes]
        self._totals = levels[-1]

        launches = [_find_evidence_of_load.over(0, particles.num_free, particles.rows, inputs, levels[0])]
        first_row = particles.num_free
        for probe in probes:
            launches += probe.launches(levels[0], first_row)
            first_row += probe.num_samples
        for terms, sums in itertools.pairwise(levels):
            launches.append(_sum_rows.over(0, sums.size // 4, terms, sums))
        launches.append(_report_softness.over(0, 1, self._totals, particles.status))
        self.measure = prepare(particles.device, *launches)

    def error(self) -> float:
        """Return the unbalanced force as a share of the applied one, or 0 if there is no load."""
        self.measure()
        u_u, _, a_a, evidence = to_host(self._totals).tolist()
        return math.sqrt(u_u / a_a) if a_a and evidence > 0 else 0.0

    def softness(self) -> float:
        """Return how many times too far the material gives along its load, or 1 if there is no load."""
        self.measure()
        _, u_a, a_a, evidence = to_host(self._totals).tolist()
        return 1 + u_a / max(a_a, float(TINY)) if evidence > 0 else 1.0
