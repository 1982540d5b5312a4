"""The term for constraints on sums, such as tendons and the volumes around vertices.

Their Hessian has two parts. Each piece's curvature, times its load, goes into the matrix. The stiffness times
dC/dx dC/dx^T would fill the matrix, so it is added to each product of conjugate gradients. Multigrid then
sees a compressible solid, whose soft motions are those of the real one.
"""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ....runtime.compiling import inline, named, source_hash
from ....runtime.intrinsics import load_row, store_row
from ....runtime.kernels import Kernel, Launch, kernel
from ....runtime.kinds import DeviceArray, i64
from ....runtime.programs import prepare
from ...elements.potential import Potential
from ...elements.summed import Summed
from ...linear.entries import Pattern, entry_at
from ...particles.assembly import add_block
from ...particles.particles import Particles
from ...particles.summed import Incidence, LaidOut, Pieces, Weights, gathered, reading, weighted_pair
from ...vectors import add, dot, scale
from ..frame import Frame
from .term import Term

if TYPE_CHECKING:
    from ..hessian import LinearSystem


class _Material(NamedTuple):
    """What decides each constraint's multiplier.

    Attributes:
        energy_shares: One over the sum of its corners' weights, among which its energy is shared.
        active_stiffness: Its stiffness at the last trial, which is 0 if it was slack.
    """

    targets: DeviceArray
    stiffness: DeviceArray
    energy_shares: DeviceArray
    active_stiffness: DeviceArray
    only_pulls: bool


@kernel(cost=1)
def _find_multiplier(
    i: int, weights: Weights, measures: DeviceArray, material: _Material, out: DeviceArray
) -> None:
    """Write a constraint's multiplier, and the share of its energy for each unit of weight."""
    total, _ = weighted_pair(i, weights, measures)
    C = total - material.targets[i]
    stiffness = 0.0 if material.only_pulls and C < 0 else material.stiffness[i]
    material.active_stiffness[i] = stiffness
    out[2 * i] = stiffness * C
    out[2 * i + 1] = stiffness * C * C / 2 * material.energy_shares[i]


@kernel(cost=1)
def _add_gradient(
    i: int, incidence: Incidence, gradients: DeviceArray, loads: DeviceArray, out: DeviceArray
) -> None:
    gradient, energy = gathered(i, incidence, gradients, loads)
    row = load_row(out, 4 * i)
    store_row(out, 4 * i, (*add(row[:3], gradient), row[3] + energy))


@functools.cache
def _adding_curvature(potential: Potential, num_parameters: int) -> Kernel:
    """Return the kernel that adds the loaded curvatures of a particle's pieces to its row of the matrix."""
    read = reading(potential, num_parameters)
    evaluate = potential.evaluate
    block = potential.block
    arity = potential.particles

    @inline
    @named(f"add_curvature_{potential.name}_{source_hash(evaluate)}")
    def add_curvature(
        i: int,
        incidence: Incidence,
        pieces: Pieces,
        loads: DeviceArray,
        frame: Frame,
        pattern: Pattern,
        blocks: DeviceArray,
        is_exact: bool,
    ) -> None:
        num_free = len(pattern.starts) - 1
        for at in range(incidence.starts[i], incidence.starts[i + 1]):
            piece = i64(incidence.pieces[at])
            points, parameters = read(piece, pieces, frame.positions, frame.trial)
            _, _, curvature = evaluate(points, parameters, is_exact)
            load = loads[2 * piece]
            for b in range(arity):
                other = i64(pieces.offsets[piece * arity + b]) >> 2
                if other < num_free:
                    row1, row2, row3 = block(curvature, incidence.corners[at] - piece * arity, b)
                    loaded = scale(load, row1), scale(load, row2), scale(load, row3)
                    add_block(blocks, entry_at(pattern, i, other), loaded)

    return Kernel(add_curvature, cost=15 * arity)


@kernel(cost=2)
def _change_of_piece(
    i: int, pieces: Pieces, arity: int, place: DeviceArray, p: DeviceArray, changes: DeviceArray
) -> None:
    """Write how fast a piece's measure changes along the direction p."""
    change = 0.0
    for corner in range(i * arity, (i + 1) * arity):
        particle = i64(pieces.offsets[corner]) >> 2
        if particle < len(place):
            at = 3 * i64(place[particle])
            change += dot(load_row(pieces.gradients, 4 * corner)[:3], (p[at], p[at + 1], p[at + 2]))
    changes[2 * i] = change


@kernel(cost=1)
def _change_of_multiplier(
    i: int, weights: Weights, changes: DeviceArray, active_stiffness: DeviceArray, out: DeviceArray
) -> None:
    out[2 * i] = active_stiffness[i] * weighted_pair(i, weights, changes)[0]


@kernel(cost=1)
def _add_product(
    i: int,
    incidence: Incidence,
    gradients: DeviceArray,
    changes: DeviceArray,
    place: DeviceArray,
    q: DeviceArray,
) -> None:
    product, _ = gathered(i, incidence, gradients, changes)
    for axis in range(3):
        q[3 * i64(place[i]) + axis] += product[axis]


class SummedTerm(Term):
    """The constraints of one kind. `gradients` are the rows that the elements' own are summed in."""

    def __init__(self, summed: Summed, particles: Particles, frame: Frame, gradients: DeviceArray) -> None:
        self.kind = kind = LaidOut(summed, particles)
        self.is_nonsmooth = summed.only_pulls
        self._particles = particles
        self._frame = frame
        self._gradients = gradients
        corner_weights = summed.weights.sum(axis=1) * summed.pieces.potential.particles
        self._material = _Material(
            targets=kind.targets,
            stiffness=kind.stiffness,
            energy_shares=kind.on_device(1 / corner_weights[kind.order]),
            active_stiffness=kind.on_device(np.zeros(len(kind.order))),
            only_pulls=summed.only_pulls,
        )

    def gradient_launches(self) -> list[Launch]:
        kind = self.kind
        to_multipliers = kind.weights, kind.pieces.measures, self._material, kind.multipliers
        to_particles = kind.incidence, kind.pieces.gradients, kind.loads, self._gradients
        return [
            kind.measuring(self._frame.trial),
            _find_multiplier.over(0, len(kind.order), *to_multipliers, weight=kind.pieces_per_constraint),
            kind.spreading(kind.multipliers, kind.loads),
            _add_gradient.over(0, self._particles.count, *to_particles, weight=kind.corners_per_particle),
        ]

    def hessian_launches(self, pattern: Pattern, blocks: DeviceArray, is_exact: bool) -> list[Launch]:
        kind = self.kind
        pieces = kind.summed.pieces
        adding = _adding_curvature(pieces.potential, pieces.values.shape[1])
        arguments = kind.incidence, kind.pieces, kind.loads, self._frame, pattern, blocks, is_exact
        return [adding.over(0, self._particles.num_free, *arguments, weight=kind.corners_per_particle)]

    def connect(self, system: "LinearSystem") -> None:
        """Prepare the products, once the linear system has its arrays."""
        kind = self.kind
        num_pieces, arity = kind.indices.shape
        of_pieces = kind.on_device(np.zeros(2 * num_pieces))
        of_constraints = kind.on_device(np.zeros(2 * len(kind.order)))
        to_constraints = kind.weights, of_pieces, self._material.active_stiffness, of_constraints
        to_particles = kind.incidence, kind.pieces.gradients, of_pieces, system.place, system.q
        self._add_products = prepare(
            self._particles.device,
            _change_of_piece.over(
                0, num_pieces, kind.pieces, arity, system.place, system.p, of_pieces, weight=arity
            ),
            _change_of_multiplier.over(
                0, len(kind.order), *to_constraints, weight=kind.pieces_per_constraint
            ),
            kind.spreading(of_constraints, of_pieces),
            _add_product.over(0, self._particles.num_free, *to_particles, weight=kind.corners_per_particle),
            graph=True,
        )

    def matrix_free_products(self) -> list[Callable[[], None]]:
        return [self._add_products]
