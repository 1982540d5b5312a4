"""Compares the forces that XPBD's constraints applied with those that their strains imply.

A sample of the constraints is projected again, each on far heavier copies of its particles. Those then move
in proportion to the force that is still owed: all of it with no multipliers, and the rest with them.
"""

from typing import NamedTuple

import numpy as np

from ...arrays import to_device
from ...runtime.intrinsics import like, load_row, store_row
from ...runtime.kernels import Launch, kernel
from ...runtime.kinds import Array, i64
from ...runtime.lanes import LANES
from ..particles.particles import Particles
from ..particles.rows import INVERSE_H2, SPLIT, point_from
from ..stepping.lanes import field
from ..stepping.softness import compared
from ..vectors import ONE, ZERO, dot, scale, subtract
from .batches import Arrays, Batch, place_of, projecting

_LIGHTNESS = np.float32(1e-6)
_RIGID_ENOUGH = np.float32(2e-3)  # The strain that an infinitely stiff constraint may be left with.
_COARSE = np.float32(16)
_IMPLIED, _OWED, _REAL = range(3)


class _Sample(NamedTuple):
    """Where each is in its batch; how many each of the three copies takes up; the constraints' sizes."""

    slots: Array
    reaches: Array
    padded: int
    particles: int
    parameters: int
    multipliers: int
    is_anchored: bool


@kernel(cost=30)
def _copy_out(j: int, sample: _Sample, real: Arrays, copies: Arrays) -> None:
    (_, _, padded, arity, parameters, multipliers, is_anchored), copy = sample, j // sample.padded
    slot = sample.slots[min(j - copy * padded, len(sample.slots) - 1)]
    first = load_row(real.positions, field(0, real.indices, place_of(slot, arity)))[:3]
    if j == 0:
        copies.settings[INVERSE_H2] = real.settings[INVERSE_H2]
    if j < padded:  # The square of the coordinates that were rounded, beyond those within the element.
        sample.reaches[j] = ZERO if real.settings[SPLIT] else dot(first, first) / _COARSE
    for k in range(arity):
        offset, at = field(k, real.indices, place_of(slot, arity)), 4 * (j * arity + k)
        point = point_from(first if is_anchored else scale(ZERO, first), offset, real.positions, real.moves)
        point = (
            point if i64(offset) + 4 < len(real.positions) else scale(ZERO, first)
        )  # Padding has no place.
        weight = real.positions[i64(offset) + 3] * (ONE if copy == _REAL else _LIGHTNESS)
        store_row(copies.positions, at, (*point, weight))
        store_row(copies.moves, at, (ZERO, ZERO, ZERO, ZERO))
    for k in range(parameters):
        copies.values[place_of(j, parameters) + k * LANES] = field(k, real.values, place_of(slot, parameters))
    for k in range(multipliers):
        held = field(k, real.multipliers, place_of(slot, multipliers))
        copies.multipliers[place_of(j, multipliers) + k * LANES] = ZERO if copy == _IMPLIED else held


@kernel(cost=20)
def _compare(
    j: int, sample: _Sample, copies: Arrays, epsilon: float, weight: float, terms: Array, first: int
) -> None:
    unbalanced = overlap = applied = correction = size = ZERO * epsilon
    apart = 4 * sample.padded * sample.particles
    # As accelerations, whose squares neither vanish nor overflow.
    unit = copies.settings[INVERSE_H2] / _LIGHTNESS
    for at in range(4 * j * sample.particles, 4 * (j + 1) * sample.particles, 4):
        row, real = load_row(copies.positions, at), load_row(copies.moves, at + _REAL * apart)[:3]
        owed = scale(unit, load_row(copies.moves, at + _OWED * apart)[:3])
        given = subtract(scale(unit, load_row(copies.moves, at)[:3]), owed)
        unbalanced, overlap, applied = (
            unbalanced + dot(owed, owed),
            overlap + dot(owed, given),
            applied + dot(given, given),
        )
        correction, size = correction + dot(real, real), max(size, dot(row[:3], row[:3]))
    is_rigid = like(unit, 4) * unbalanced > correction * unit * unit
    doubt = _RIGID_ENOUGH if is_rigid else like(unit, 4) * epsilon
    if correction <= doubt * doubt * (size if is_rigid else size + sample.reaches[j]):
        unbalanced = overlap = ZERO * unit
    a, b, c, d = compared(unbalanced, overlap, applied, ZERO)
    store_row(terms, 4 * (first + j), (weight * a, weight * b, weight * c, d))


class Probe:
    def __init__(self, batch: Batch, particles: Particles) -> None:
        kind, total, dtype = batch.kind, len(batch.slots), particles.dtype
        self.rows = min(total, min(max(total // 16, 256), 4096))
        chosen = np.sort(np.random.default_rng(0).choice(batch.slots, self.rows, replace=False))
        padded, self._batch = -(-self.rows // LANES) * LANES, batch
        sizes = kind.particles, kind.parameters, kind.multipliers
        tables = (
            to_device(table, particles.device) for table in (chosen.astype(np.int64), np.zeros(padded, dtype))
        )
        self._sample = _Sample._make([*tables, padded, *sizes, kind.is_translation_invariant])
        offsets = 4 * np.arange(3 * padded * kind.particles, dtype=np.uint32).reshape(
            -1, LANES, kind.particles
        )
        rows, moves, values, multipliers = (
            np.zeros(3 * padded * n, dtype) for n in (4 * sizes[0], 4 * sizes[0], *sizes[1:])
        )
        settings = (np.arange(particles.settings.size) == SPLIT).astype(dtype)
        arrays = rows, moves, offsets.transpose(0, 2, 1).ravel(), values, multipliers, settings
        self._copies = Arrays._make(to_device(array, particles.device) for array in arrays)
        self._numbers = np.finfo(dtype).eps, dtype.type(total / self.rows)

    def launches(self, terms: Array, first: int) -> list[Launch]:
        count = 3 * self._sample.padded
        return [
            _copy_out.over(0, count, self._sample, self._batch.arrays, self._copies),
            projecting(self._batch.kind).over(0, count, self._copies, True, False),
            _compare.over(0, self.rows, self._sample, self._copies, *self._numbers, terms, first),
        ]
