"""Compares the force that VBD's last substep applied to each vertex with the one that the strains imply.

A copy of the vertices is swept again, in a substep so short that they move in proportion to their forces.
"""

from typing import NamedTuple

import numpy as np

from ...arrays import to_device
from ...arrays.convert import convert
from ...runtime.intrinsics import load_row, store_row
from ...runtime.kernels import Launch, kernel
from ...runtime.kinds import Array
from ..model.model import Model
from ..particles.particles import Particles
from ..particles.rows import INVERSE_H2, SPLIT, STEP, ParticleRows
from ..stepping.softness import compared
from ..vectors import ZERO, dot, scale, subtract
from .blocks import Blocks

_COARSE = np.float32(16)


class _Rows(NamedTuple):
    """The moves after that sweep; the particles' `applied`; what rounding a meter does to an acceleration."""

    after: Array
    applied: Array
    noise: Array
    spacing: Array


@kernel(cost=4)
def _compare(i: int, state: ParticleRows, rows: _Rows, inverse_h2: float, terms: Array, first: int) -> None:
    implied = scale(inverse_h2, subtract(load_row(rows.after, 4 * i)[:3], load_row(state.moves, 4 * i)[:3]))
    applied = scale(state.settings[INVERSE_H2], load_row(rows.applied, 4 * i)[:3])
    owed, point = subtract(implied, applied), load_row(state.positions, 4 * i)[:3]
    rounded = rows.spacing[i] * rows.spacing[i] + (
        ZERO if state.settings[SPLIT] else dot(point, point) / _COARSE
    )
    noise = rows.noise[i] * rows.noise[i] * rounded
    store_row(
        terms, 4 * (first + i), compared(dot(owed, owed), dot(owed, applied), dot(applied, applied), noise)
    )


class Probe:
    def __init__(self, model: Model, blocks: Blocks, particles: Particles) -> None:
        self.rows, self._blocks, self._particles = particles.num_free, blocks, particles
        squares = np.minimum(particles.in_order(model.structure.stiffness * model.inverse_masses), 1e22)
        inverse_h2, settings = 300 * max(squares.max(initial=0), 1), np.zeros(particles.settings.size)
        settings[[STEP, SPLIT]] = inverse_h2**-0.5, 1
        sizes = np.finfo(particles.dtype).eps * squares, particles.in_order(model.structure.spacing)
        moves, settings, noise, spacing = (
            to_device(array.astype(particles.dtype), particles.device)
            for array in (np.zeros(particles.position_rows.size), settings, *sizes)
        )
        self._state = particles.rows._replace(
            moves=moves, inertial_targets=particles.remainder_rows, settings=settings
        )
        self._args = (
            particles.rows,
            _Rows(moves, particles.correction_rows, noise, spacing),
            particles.dtype.type(inverse_h2),
        )

    def launches(self, terms: Array, first: int) -> list[Launch]:
        return [
            convert.over(0, self._state.moves.size, self._particles.remainder_rows, self._state.moves),
            *self._blocks.sweep(self._state),
            _compare.over(0, self.rows, *self._args, terms, first),
        ]
