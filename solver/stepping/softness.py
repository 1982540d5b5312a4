"""How soft too few sweeps leave a material: foreseen from its stiffness, and measured from its forces.

A converged substep applies just the forces that its positions imply. One that is cut short has strained the
material more than its forces account for, and the ratio of the two is how many times too soft it is.
"""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from ...arrays import to_device, to_host
from ...runtime.compiling import inline
from ...runtime.intrinsics import like, load_row, store_row
from ...runtime.kernels import Launch, kernel
from ...runtime.kinds import Array
from ...runtime.programs import prepare
from ..model.model import Model
from ..particles.particles import Particles
from ..particles.rows import INVERSE_H2, SOFTNESS, SPLIT, ParticleRows
from ..vectors import ONE, TINY, TWO, ZERO, dot, quotient, scale

_FOLD = 64
_COARSE, _SURELY = np.float32(16), np.float32(1e6)


def highest_frequency(model: Model, of_one_element: bool) -> float:
    """In radians a second: a typical particle's, in the stiffest body, under all its elements or just one."""
    if not (is_free := model.inverse_masses > 0).any():
        return 0.0
    extent, squares = (
        float(np.ptp(model.points, axis=0).max()),
        model.structure.stiffness[is_free] * model.inverse_masses[is_free],
    )
    if of_one_element:
        valences = sum(
            np.bincount(part.indices.ravel(), minlength=len(is_free)) for part in model.structure.materials
        )
        squares /= np.maximum(valences * np.ones(len(is_free)), 1)[is_free]
    # An infinitely stiff material counts as one that its own weight strains by 1%.
    spacing = np.maximum(model.structure.spacing[is_free], 1e-3 * extent + 1e-30)
    squares = np.where(np.isinf(squares), 9.81 * extent / 0.01 / spacing**2, squares)
    bodies = model.structure.bodies[is_free]
    counts = np.maximum(np.bincount(bodies), 1)
    # A few slivers would swamp a plain mean, and they soften only themselves.
    typical = (np.bincount(bodies, squares**0.25) / counts) ** 4
    return math.sqrt((np.bincount(bodies, np.minimum(squares, 30 * typical[bodies])) / counts).max())


class Probe(Protocol):
    """Its `launches` write `rows` rows of `terms`, by `compared`."""

    rows: int

    def launches(self, terms: Array, first: int) -> list[Launch]: ...


@inline
def compared(unbalanced: Any, overlap: Any, applied: Any, noise: Any) -> Any:
    """From u . u, u . a and a . a for the unbalanced force u and the applied one a, and rounding's u . u."""
    kept = quotient(max(unbalanced - noise, ZERO), unbalanced)
    return kept * unbalanced, kept * overlap, applied + noise / like(noise, 8), ZERO


class _Loads(NamedTuple):
    applied: Array
    accelerations: Array
    epsilon: Any
    spacing: Any


@kernel(cost=3)
def _weigh(i: int, state: ParticleRows, loads: _Loads, terms: Array) -> None:
    """The sum is positive if the material bears weight, or moves particles by more than rounding does.

    In free fall all forces are noise, and their ratio means nothing.
    """
    applied, accelerations, epsilon, spacing = loads
    point, move = load_row(state.positions, 4 * i)[:3], load_row(applied, 4 * i)[:3]
    pull, scaled = load_row(accelerations, 4 * i)[:3], scale(ONE / epsilon, move)
    noise = spacing * spacing + (ZERO if state.settings[SPLIT] else _COARSE * _COARSE * dot(point, point))
    borne = -quotient(dot(move, pull) * state.settings[INVERSE_H2], dot(pull, pull))
    evidence = min(quotient(dot(scaled, scaled), noise), _SURELY) + TWO * TWO * borne
    store_row(terms, 4 * i, (ZERO, ZERO, ZERO, evidence - ONE))


@kernel(cost=2 * _FOLD)
def _fold(part: int, terms: Array, fewer: Array) -> None:
    a = b = c = d = ZERO * terms[0]
    for i in range(part, len(terms) // 4, len(fewer) // 4):
        row = load_row(terms, 4 * i)
        a, b, c, d = a + row[0], b + row[1], c + row[2], d + row[3]
    store_row(fewer, 4 * part, (a, b, c, d))


@kernel(cost=1)
def _report(_: int, totals: Array, status: Array) -> None:
    """Along the applied forces, unless far more is unbalanced across them."""
    applied = max(totals[2], TINY)
    percent = like(applied, 100) * max(
        ONE + totals[1] / applied, math.sqrt(totals[0] / applied) / like(applied, 3)
    )
    status[SOFTNESS] = np.int32(
        min(percent, like(percent, 2e9)) if percent > ZERO and totals[3] > ZERO else ZERO
    )


class Gauge:
    """`measure` leaves the softness in the particles' status, as a percentage, and doesn't wait for it."""

    def __init__(self, model: Model, particles: Particles, probes: Sequence[Probe]) -> None:
        spacing = particles.dtype.type(2 * model.structure.spacing.mean() if particles.count else 0)
        loads = _Loads(
            particles.correction_rows, particles.acceleration_rows, np.finfo(particles.dtype).eps, spacing
        )
        firsts = np.cumsum([particles.num_free, *(probe.rows for probe in probes)]).tolist()
        counts = [max(firsts[-1], 1)]
        while counts[-1] > 1:
            counts.append(-(-counts[-1] // _FOLD))
        levels = [to_device(np.zeros(4 * count, particles.dtype), particles.device) for count in counts]
        self._totals = levels[-1]
        self.measure = prepare(
            particles.device,
            _weigh.over(0, particles.num_free, particles.rows, loads, levels[0]),
            *(
                each
                for probe, first in zip(probes, firsts, strict=False)
                for each in probe.launches(levels[0], first)
            ),
            *(_fold.over(0, fewer.size // 4, terms, fewer) for terms, fewer in itertools.pairwise(levels)),
            _report.over(0, 1, self._totals, particles.status),
        )

    def error(self) -> float:
        self.measure()
        unbalanced, _, applied, loaded = to_host(self._totals).tolist()
        return math.sqrt(unbalanced / applied) if applied and loaded > 0 else 0.0
