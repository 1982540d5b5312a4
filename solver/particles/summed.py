"""Constraints on sums, laid out on a device. Every pass gathers, so none needs colors or atomics.

The pieces are measured, each constraint sums its pieces, each piece sums its constraints' multipliers into
its *load*, and each particle sums the loaded gradients of its pieces.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from ...arrays.rows import Rows, stable_order
from ...coloring.numbering import nearby_rows
from ...runtime.compiling import inline, named, source_hash
from ...runtime.devices import assign
from ...runtime.intrinsics import load_row, store_row, unrolled
from ...runtime.kernels import Kernel, Launch, kernel
from ...runtime.kinds import DeviceArray, Real, i64, u64
from ..elements.potential import Potential
from ..elements.summed import Summed
from ..elements.tuples import Reals, Vectors
from ..linear.matrix import moved
from ..model.model import Model
from ..vectors import ZERO, Vector, add_scaled, dot
from .particles import Particles, narrowed
from .rows import entry_of, point_from


class Weights(NamedTuple):
    """A sparse matrix, row by row."""

    starts: DeviceArray
    columns: DeviceArray
    values: DeviceArray


class Pieces(NamedTuple):
    """The pieces' arrays. A *corner* is one particle of one piece, and corners are numbered piece by piece.

    Attributes:
        offsets: Where the row of each corner's particle starts.
        measures: Two numbers for each piece: its measure, and the sum of the squares of its gradients.
        gradients: A row of four for each corner.
    """

    offsets: DeviceArray
    parameters: DeviceArray
    measures: DeviceArray
    gradients: DeviceArray


class Incidence(NamedTuple):
    """The corners of one particle after another, and the piece of each."""

    starts: DeviceArray
    corners: DeviceArray
    pieces: DeviceArray


@inline
def _point(
    k: int, origin: Vector, offsets: tuple[int, ...], positions: DeviceArray, moves: DeviceArray
) -> Vector:
    return point_from(origin, offsets[k], positions, moves)


@inline
def _store_gradient(k: int, gradients: Vectors, rows: DeviceArray, first_corner: int) -> Real:
    """Store a corner's gradient, and return its square."""
    store_row(rows, 4 * (first_corner + k), (*gradients[k], ZERO))
    return dot(gradients[k], gradients[k])


@functools.cache
def reading(potential: Potential, num_parameters: int) -> Any:
    """Return the function that gives a piece's points, as seen from its first, and its parameters."""
    arity = potential.particles

    @inline
    @named(f"read_{potential.name}")
    def read(i: int, pieces: Pieces, positions: DeviceArray, moves: DeviceArray) -> tuple[Vectors, Reals]:
        offsets = unrolled(arity, entry_of, (pieces.offsets, i * arity))
        origin = load_row(positions, offsets[0])[:3]
        points = unrolled(arity, _point, (origin, offsets, positions, moves))
        return points, unrolled(num_parameters, entry_of, (pieces.parameters, i * num_parameters))

    return read


@functools.cache
def _measuring(potential: Potential, num_parameters: int) -> Kernel:
    """Return the kernel that writes a piece's measures and gradients."""
    read = reading(potential, num_parameters)
    evaluate = potential.evaluate
    arity = potential.particles

    @inline
    @named(f"measure_{potential.name}_{source_hash(evaluate)}")
    def measure(i: int, pieces: Pieces, positions: DeviceArray, moves: DeviceArray) -> None:
        points, parameters = read(i, pieces, positions, moves)
        value, gradients, _ = evaluate(points, parameters, True)
        total = ZERO * value
        for square in unrolled(arity, _store_gradient, (gradients, pieces.gradients, i * arity)):
            total += square
        pieces.measures[u64(2 * i)] = value
        pieces.measures[u64(2 * i + 1)] = total

    return Kernel(measure, potential.cost)


@inline
def weighted_pair(i: int, weights: Weights, pairs: DeviceArray) -> tuple[Real, Real]:
    """Return row i of the matrix times an array that has two numbers for each column."""
    first = second = ZERO * weights.values[0]
    for at in range(u64(weights.starts[i]), u64(weights.starts[i + 1])):
        place = u64(2 * i64(weights.columns[at]))
        first += weights.values[at] * pairs[place]
        second += weights.values[at] * pairs[place + u64(1)]
    return first, second


@kernel(cost=3)
def spread(i: int, transposed: Weights, of_constraints: DeviceArray, of_pieces: DeviceArray) -> None:
    """Sum the pairs of numbers that a piece's constraints have, of which the first is a multiplier."""
    of_pieces[u64(2 * i)], of_pieces[u64(2 * i + 1)] = weighted_pair(i, transposed, of_constraints)


@inline
def gathered(i: int, incidence: Incidence, gradients: DeviceArray, loads: DeviceArray) -> tuple[Vector, Real]:
    """Return the sum of a particle's gradients times their pieces' loads, and that of the second numbers."""
    second = ZERO * gradients[3]
    total = second, second, second
    for at in range(u64(incidence.starts[i]), u64(incidence.starts[i + 1])):
        place = u64(2 * i64(incidence.pieces[at]))
        total = add_scaled(total, loads[place], load_row(gradients, 4 * i64(incidence.corners[at]))[:3])
        second += loads[place + u64(1)]
    return total, second


def summed_of(model: Model) -> list[Summed]:
    """Return all of a model's constraints on sums."""
    return [summed for part in model.parts for summed in part.summed(model.points)]


class LaidOut:
    """Constraints of one kind on the device, with neighbors near each other in memory.

    Attributes:
        summed: The constraints as they are on the host, in the model's order.
        order: The model's number for each constraint here.
        indices: The particles of each piece here, in the solver's numbering and on the host.
        multipliers, loads: Two numbers for each constraint, and for each piece.
    """

    def __init__(self, summed: Summed, particles: Particles) -> None:
        self.summed = summed
        self._particles = particles
        indices = particles.rank[summed.pieces.indices]
        piece_order = nearby_rows(Rows.uniform(indices), particles.spare)
        self.indices = indices = indices[piece_order]
        weights = summed.weights[:, piece_order].tocsr()
        weights.sort_indices()
        self.order = np.argsort(weights.indices[weights.indptr[:-1]], kind="stable")
        weights = weights[self.order]

        self.weights = self._weights_of(weights)
        self.transposed = self._weights_of(weights.T.tocsr())
        self.targets = self.on_device(summed.targets[self.order])
        self.stiffness = self.on_device(summed.stiffness[self.order])
        self.multipliers = self.on_device(np.zeros(2 * len(self.order)))
        self.loads = self.on_device(np.zeros(2 * len(indices)))
        self.pieces = Pieces(
            offsets=moved(4 * indices.astype(np.uint32).ravel(), particles.device),
            parameters=self.on_device(summed.pieces.values[piece_order]),
            measures=self.on_device(np.zeros(2 * len(indices))),
            gradients=self.on_device(np.zeros(4 * indices.size)),
        )
        corners = stable_order(indices.ravel(), particles.count).astype(np.int32)
        starts = np.append(0, np.cumsum(np.bincount(indices.ravel(), minlength=particles.count)))
        self.incidence = moved(Incidence(starts, corners, corners // indices.shape[1]), particles.device)

    def on_device(self, values: np.ndarray) -> DeviceArray:
        """Return some numbers as a flat array on the device, in the particles' precision."""
        return moved(self._narrowed(values), self._particles.device)

    def _narrowed(self, values: np.ndarray) -> np.ndarray:
        return narrowed(values, self._particles.dtype, "a stiffness or a size").ravel()

    def _weights_of(self, matrix: Any) -> Weights:
        on_host = Weights(
            matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32), self._narrowed(matrix.data)
        )
        return moved(on_host, self._particles.device)

    def take_targets(self, summed: Summed) -> None:
        """Go on with constraints that differ only in their targets."""
        assign(self.targets, self._narrowed(summed.targets[self.order]))
        self.summed = summed

    def measuring(self, moves: DeviceArray) -> Launch:
        """Return the launch that measures the pieces at the particles' positions plus `moves`."""
        pieces = self.summed.pieces
        measure = _measuring(pieces.potential, pieces.values.shape[1])
        return measure.over(0, len(self.indices), self.pieces, self._particles.position_rows, moves)

    def spreading(self, multipliers: DeviceArray, loads: DeviceArray) -> Launch:
        """Return the launch that turns the constraints' multipliers into the pieces' loads."""
        return spread.over(0, len(self.indices), self.transposed, multipliers, loads)

    @property
    def pieces_per_constraint(self) -> float:
        """The weight of a launch over the constraints."""
        return self.summed.weights.nnz / len(self.order)

    @property
    def corners_per_particle(self) -> float:
        """The weight of a launch over the particles."""
        return 1 + self.indices.size / self._particles.count
