"""Compares the forces that XPBD's constraints applied with those that their strains imply.

A sample of the constraints is projected again, each on three copies of its particles:

- On far heavier particles and with no multipliers, the moves are in proportion to the implied force.
- On such particles and with the multipliers, they are in proportion to the force that is still unbalanced.
- On particles of the real masses, they show whether what is left to correct is more than rounding.
"""

from typing import NamedTuple

import numpy as np

from ...arrays import to_device
from ...runtime.intrinsics import like, load_row, store_row
from ...runtime.kernels import Launch, kernel
from ...runtime.kinds import DeviceArray, Real, i64
from ...runtime.lanes import LANES
from ..particles.particles import Particles
from ..particles.rows import INVERSE_H2, INVERSE_MASS, IS_SPLIT, NUM_SETTINGS, point_from, vector_at
from ..stepping.lanes import field, first_field, in_blocks, whole_blocks
from ..stepping.softness import ROUNDING_MARGIN, terms_above_noise
from ..vectors import ONE, ZERO, dot, quotient, scale, subtract
from .batches import Batch
from .kernels import BatchArrays, Carrying, projecting

_IMPLIED, _UNBALANCED, _REAL = range(3)
_NUM_COPIES = 3
# The factor on the heavy copies' inverse masses.
_HEAVY = np.float32(1e-6)
# With this as its limit, the share that a heavy copy would carry tells its constraint's 1 / (omega h)**2.
_CARRY_LIMIT = np.float32(1e-12)
_SHARE_TO_COMPLIANCE = _HEAVY / _CARRY_LIMIT
# A rigid constraint counts as having this.
_LEAST_COMPLIANCE = np.float32(1e-6)
# The strain that an infinitely stiff constraint may be left with.
_RIGID_ENOUGH = np.float32(2e-3)
# One constraint in this many is sampled, within these bounds on the count.
_SAMPLE_EVERY = 16
_FEWEST_SAMPLES = 1024
_MOST_SAMPLES = 4096


class _Sample(NamedTuple):
    """The sampled constraints.

    Attributes:
        slots: Where each is in its batch.
        rounded_squares: For each, the squared size of the coordinates that were rounded, beyond those within
            the element.
        copy_size: The constraints that each of the three copies takes up, which are whole blocks.
        arity, num_values, num_multipliers: A constraint's numbers of fields in each array of its batch.
        is_anchored: Whether a constraint may see its points from its first one.
    """

    slots: DeviceArray
    rounded_squares: DeviceArray
    copy_size: int
    arity: int
    num_values: int
    num_multipliers: int
    is_anchored: bool


@kernel(cost=30)
def _make_copy(j: int, sample: _Sample, real: BatchArrays, copies: BatchArrays) -> None:
    """Fill in constraint j of the copies, and particles of its own for it. Padding repeats the last."""
    copy = j // sample.copy_size
    slot = sample.slots[min(j - copy * sample.copy_size, len(sample.slots) - 1)]
    first_offset = first_field(slot, sample.arity)
    first_point = load_row(real.positions, field(0, real.offsets, first_offset))[:3]
    origin = scale(ZERO, first_point)
    anchor = first_point if sample.is_anchored else origin
    if j == 0:
        copies.settings[INVERSE_H2] = real.settings[INVERSE_H2]
    if copy == 0:
        is_split = real.settings[IS_SPLIT]
        sample.rounded_squares[j] = ZERO if is_split else dot(first_point, first_point) / ROUNDING_MARGIN

    for k in range(sample.arity):
        offset = field(k, real.offsets, first_offset)
        is_spare = i64(offset) + 4 >= len(real.positions)  # It stands for no particle, and has no place.
        point = origin if is_spare else point_from(anchor, offset, real.positions, real.remainders)
        inverse_mass = real.positions[i64(offset) + INVERSE_MASS] * (ONE if copy == _REAL else _HEAVY)
        own_offset = 4 * (j * sample.arity + k)
        store_row(copies.positions, own_offset, (*point, inverse_mass))
        store_row(copies.remainders, own_offset, (ZERO, ZERO, ZERO, ZERO))

    for k in range(sample.num_values):
        value = field(k, real.values, first_field(slot, sample.num_values))
        copies.values[first_field(j, sample.num_values) + k * LANES] = value
    for k in range(sample.num_multipliers):
        multiplier = field(k, real.multipliers, first_field(slot, sample.num_multipliers))
        at = first_field(j, sample.num_multipliers) + k * LANES
        copies.multipliers[at] = ZERO if copy == _IMPLIED else multiplier


@kernel(cost=20)
def _compare(
    j: int,
    sample: _Sample,
    copies: BatchArrays,
    epsilon: Real,
    weight: Real,
    terms: DeviceArray,
    first_row: int,
) -> None:
    """Write sample j's terms, times `weight`, from the moves of its copies, which are in their remainders."""
    particles_in_copy = sample.copy_size * sample.arity
    # Forces are taken as accelerations, whose squares neither vanish nor overflow.
    to_acceleration = copies.settings[INVERSE_H2] / _HEAVY
    zero = ZERO * epsilon
    u_u = u_a = a_a = squared_move = squared_size = zero
    for i in range(j * sample.arity, (j + 1) * sample.arity):
        implied = scale(to_acceleration, vector_at(copies.remainders, i + _IMPLIED * particles_in_copy))
        unbalanced = scale(to_acceleration, vector_at(copies.remainders, i + _UNBALANCED * particles_in_copy))
        applied = subtract(implied, unbalanced)
        mass = quotient(ONE, copies.positions[4 * (i + _REAL * particles_in_copy) + INVERSE_MASS])
        u_u += mass * dot(unbalanced, unbalanced)
        u_a += mass * dot(unbalanced, applied)
        a_a += mass * dot(applied, applied)
        real_move = vector_at(copies.remainders, i + _REAL * particles_in_copy)
        squared_move += dot(real_move, real_move)
        point = vector_at(copies.positions, i)
        squared_size = max(squared_size, dot(point, point))

    share = field(sample.num_multipliers - 1, copies.multipliers, first_field(j, sample.num_multipliers))
    four = like(epsilon, 4)
    is_rigid = share == ZERO
    if is_rigid:
        negligible = _RIGID_ENOUGH * _RIGID_ENOUGH * squared_size
        u_a = u_u  # Its multipliers tell no force, and any strain is one along its load.
    else:
        negligible = (four * epsilon) * (four * epsilon) * (squared_size + sample.rounded_squares[j])
    if squared_move <= negligible:
        u_u = u_a = zero
    u_u, u_a, a_a, evidence = terms_above_noise(u_u, u_a, a_a, ZERO)
    # With the masses above, this makes each term a force squared over a stiffness, which is an energy.
    weight *= max(share * _SHARE_TO_COMPLIANCE, _LEAST_COMPLIANCE)
    store_row(terms, 4 * (first_row + j), (weight * u_u, weight * u_a, weight * a_a, evidence))


class XpbdProbe:
    """A fixed random sample of one batch's constraints, with the room for their copies."""

    def __init__(self, batch: Batch, particles: Particles) -> None:
        kind = batch.kind
        dtype = particles.dtype
        device = particles.device
        total = len(batch.slots)
        self.num_samples = min(total, min(max(total // _SAMPLE_EVERY, _FEWEST_SAMPLES), _MOST_SAMPLES))
        self._batch = batch
        self._epsilon = np.finfo(dtype).eps
        self._limit = dtype.type(_CARRY_LIMIT)
        self._weight = dtype.type(total / self.num_samples)

        def zeros(size: int) -> DeviceArray:
            return to_device(np.zeros(size, dtype), device)

        slots = np.sort(np.random.default_rng(0).choice(batch.slots, self.num_samples, replace=False))
        copy_size = whole_blocks(self.num_samples)
        self._sample = _Sample(
            slots=to_device(slots.astype(np.int64), device),
            rounded_squares=zeros(copy_size),
            copy_size=copy_size,
            arity=kind.particles,
            num_values=kind.parameters,
            num_multipliers=kind.multipliers + 1,
            is_anchored=kind.is_translation_invariant,
        )

        count = _NUM_COPIES * copy_size
        offsets = 4 * np.arange(count * kind.particles, dtype=np.uint32).reshape(count, kind.particles)
        settings = np.zeros(NUM_SETTINGS, dtype)
        settings[IS_SPLIT] = 1  # The moves then go to the remainders, where none of their digits is lost.
        self._copies = BatchArrays(
            positions=zeros(4 * offsets.size),
            remainders=zeros(4 * offsets.size),
            offsets=to_device(in_blocks(offsets), device),
            values=zeros(count * kind.parameters),
            multipliers=zeros(count * (kind.multipliers + 1)),
            settings=to_device(settings, device),
        )

    def launches(self, terms: DeviceArray, first_row: int) -> list[Launch]:
        """Return the launches that write a row of `terms` for each sample, from `first_row` on."""
        sample = self._sample
        copies = self._copies
        count = _NUM_COPIES * sample.copy_size
        carrying = Carrying(copies.remainders, self._limit, is_first=False, sums_forces=False, sums_all=False)
        return [
            _make_copy.over(0, count, sample, self._batch.arrays, copies),
            projecting(self._batch.kind).over(0, count, copies, carrying),
            _compare.over(0, self.num_samples, sample, copies, self._epsilon, self._weight, terms, first_row),
        ]
