"""Sums the elements' gradients and Hessians, a color at a time, so that no sum needs an atomic.

What is colored is a run: a few neighboring elements of one kind, which one thread takes in turn.
"""

import functools
import itertools
from typing import Any, NamedTuple

import numpy as np

from ...arrays import to_device
from ...arrays.rows import Rows, stacked
from ...coloring import color_constraints
from ...coloring.numbering import nearby_rows
from ...runtime.compiling import compiled, inline, named, source_hash
from ...runtime.intrinsics import load_row, pointer_to, store_row, unrolled
from ...runtime.kernels import Kernel, Launch
from ...runtime.kinds import DeviceArray, Pointer, Real, i64
from ...runtime.programs import launch
from ..elements.potential import Block, Potential, Potentials
from ..linear.entries import Pattern, entry_at
from ..linear.matrix import moved
from ..model.model import Model
from ..vectors import ZERO, Vector, add, scale
from .loads import loads_of
from .particles import Particles
from .ramps import Ramped, ramped
from .rows import entry_of, point_from
from .summed import summed_of
from .tables import Table

FORCES, EXACT, SEMIDEFINITE = range(3)
"""What a pass over the elements sums: the energy and its gradient, or one of two Hessians."""

# A CPU thread finds the particles of a long run in its cache. A GPU needs a thread for each element.
_RUN_LENGTH = {"cpu": 128, "cuda": 1}
# Summing the Hessian costs about this many times as much as summing the forces.
_HESSIAN_COST = 4
# The Hessian of an element of more particles than this is too much code to compile without a loop.
_MOST_UNROLLED = 6
# The column of a row of positions that follows x, y and z.
_INVERSE_MASS = 3


class Sums(NamedTuple):
    """The arrays that a pass reads and adds to. All but `blocks` have a row of four for each particle.

    Attributes:
        positions, moves: A particle is at the sum of its rows of these.
        gradients: Each particle's gradient, and the energy of the elements whose first particle it is.
        blocks: The matrix's 3 x 3 blocks, in the order of its pattern.
    """

    positions: DeviceArray
    moves: DeviceArray
    gradients: DeviceArray
    blocks: DeviceArray


class _Elements(NamedTuple):
    """The elements of one kind, run after run.

    Attributes:
        run_starts: Each run's first element, and then the number of elements.
        offsets: Where the rows of each element's particles start.
        parameters: Each element's parameters.
        entries: The matrix's entry for each pair of an element's particles, or -1 if either is fixed.
    """

    run_starts: DeviceArray
    offsets: DeviceArray
    parameters: DeviceArray
    entries: DeviceArray


class _Color(NamedTuple):
    """A range of runs, of which no two write to the same particle."""

    kernel: Kernel
    start: int
    stop: int
    elements: _Elements


class _Runs(NamedTuple):
    """An order for some elements, where each run starts in it, and which run each color starts with."""

    order: np.ndarray
    starts: np.ndarray
    color_starts: np.ndarray


@inline
def _point(k: int, origin: Vector, offsets: tuple[int, ...], sums: Sums) -> Vector:
    return point_from(origin, offsets[k], sums.positions, sums.moves)


@inline
def _add_gradient(
    k: int, offsets: tuple[int, ...], energy: Real, gradients: tuple[Vector, ...], sums: Sums
) -> int:
    """Add an element's gradient at its particle k, and its energy at its first. `unrolled` needs a result.

    A fixed particle is skipped unless it is the first, since other runs of this color may have it too.
    """
    if k == 0 or sums.positions[offsets[k] + _INVERSE_MASS]:
        x, y, z, total_energy = load_row(sums.gradients, offsets[k])
        if k == 0:
            total_energy += energy
        store_row(sums.gradients, offsets[k], (*add((x, y, z), gradients[k]), total_energy))
    return 0


@inline
def add_block(blocks: DeviceArray, entry: int, block: Block) -> None:
    """Add a 3 x 3 block to one entry of the matrix."""
    out = pointer_to(blocks, 9 * i64(entry))
    for row in range(3):
        for column in range(3):
            out[3 * row + column] += block[row][column]


@functools.cache
def _kernel(potential: Potential, num_parameters: int) -> Kernel:
    """Return the kernel that sums one run of a potential's elements."""
    evaluate = potential.evaluate
    block = potential.block
    arity = potential.particles
    num_pairs = arity * arity
    is_translation_invariant = potential.is_translation_invariant
    name = f"{potential.name}_{source_hash(evaluate)}"

    @inline
    @named(f"add_pair_{name}")
    def add_pair(pair: int, curvature: Any, entries: Pointer, blocks: DeviceArray) -> int:
        if entries[pair] >= 0:
            add_block(blocks, entries[pair], block(curvature, pair // arity, pair % arity))
        return 0

    @inline
    @named(f"add_pair_of_row_{name}")
    def add_pair_of_row(b: int, a: int, curvature: Any, entries: Pointer, blocks: DeviceArray) -> int:
        if entries[a * arity + b] >= 0:
            add_block(blocks, entries[a * arity + b], block(curvature, a, b))
        return 0

    @inline
    @named(f"add_all_pairs_{name}")
    def add_all_pairs(curvature: Any, entries: Pointer, blocks: DeviceArray) -> None:
        unrolled(num_pairs, add_pair, (curvature, entries, blocks))

    @inline
    @named(f"add_row_after_row_{name}")
    def add_row_after_row(curvature: Any, entries: Pointer, blocks: DeviceArray) -> None:
        for a in range(arity):
            unrolled(arity, add_pair_of_row, (a, curvature, entries, blocks))

    add_hessian = add_all_pairs if arity <= _MOST_UNROLLED else add_row_after_row

    @inline
    @named(f"assemble_{name}")
    def assemble(run: int, elements: _Elements, sums: Sums, what: int) -> None:
        """Add the FORCES, or the EXACT or SEMIDEFINITE Hessians, of the elements in a run."""
        for i in range(i64(elements.run_starts[run]), i64(elements.run_starts[run + 1])):
            offsets = unrolled(arity, entry_of, (elements.offsets, i * arity))
            # Points measured from the first lose no digits. But a user's constraint may need the world's.
            first = load_row(sums.positions, offsets[0])[:3]
            origin = first if is_translation_invariant else scale(ZERO, first)
            points = unrolled(arity, _point, (origin, offsets, sums))
            parameters = unrolled(num_parameters, entry_of, (elements.parameters, i * num_parameters))
            energy, gradients, curvature = evaluate(points, parameters, what != SEMIDEFINITE)
            if what == FORCES:
                unrolled(arity, _add_gradient, (offsets, energy, gradients, sums))
            else:
                add_hessian(curvature, pointer_to(elements.entries, i * num_pairs), sums.blocks)

    return Kernel(assemble, potential.cost * _RUN_LENGTH["cpu"], grain=1, cached=potential.is_cacheable)


@compiled
def _find_entries(pattern: Pattern, indices: np.ndarray, entries: np.ndarray) -> None:
    """Write the matrix's entry for each pair of each element's particles, or -1 if either is fixed."""
    num_free = len(pattern.starts) - 1
    for i in range(len(indices)):
        for a, row in enumerate(indices[i]):
            for b, column in enumerate(indices[i]):
                entries[i, a, b] = entry_at(pattern, row, column) if max(row, column) < num_free else -1


def _pattern_of(tables: list[np.ndarray], num_free: int) -> Pattern:
    """Return the pattern that has the diagonal, and each pair of free particles in a row of any table."""
    import scipy.sparse

    diagonal = np.arange(num_free, dtype=np.int32)[:, None]
    rows = stacked([Rows.uniform(table) for table in (diagonal, *tables)])
    shape = rows.size, int(rows.entries.max(initial=num_free)) + 1
    starts = np.append(0, np.cumsum(rows.lengths()))
    incidence = scipy.sparse.csr_array((np.ones(len(rows.entries), bool), rows.entries, starts), shape)
    adjacency = (incidence.T.tocsr()[:num_free] @ incidence)[:, :num_free]
    adjacency.sort_indices()
    return Pattern(adjacency.indptr.astype(np.int32), adjacency.indices.astype(np.int32))


def _colored_runs(indices: np.ndarray, particles: Particles) -> _Runs:
    """Group neighboring elements into runs, and color those by the particles that they write to."""
    count, arity = indices.shape
    spare = particles.spare
    length = _RUN_LENGTH[particles.device]
    is_written = (indices < particles.num_free) | (np.arange(arity) == 0)
    written = np.where(is_written, indices, spare)
    nearby_order = nearby_rows(Rows.uniform(written), spare)

    # Each run gets one row with all of its particles, in which -1 stands for a repeat.
    padded = np.pad(written[nearby_order], ((0, -count % length), (0, 0)), constant_values=spare)
    rows = np.sort(padded.reshape(-1, length * arity), axis=1)
    is_repeat = rows[:, 1:] == rows[:, :-1]
    rows[:, 1:][is_repeat] = -1
    coloring = color_constraints(rows, static=[spare], balance=None, effort="fast")

    padded_order = (coloring.order[:, None] * length + np.arange(length)).ravel()
    order = nearby_order[padded_order[padded_order < count]]
    lengths = np.minimum(count - coloring.order * length, length)
    return _Runs(order, np.append(0, np.cumsum(lengths)), coloring.offsets)


def gradients_at(model: Model, positions: np.ndarray, time: float, wanted: np.ndarray) -> np.ndarray:
    """Return the elements' (n, 3) gradient, worked out on the host. It is whole only in the mask `wanted`."""
    rows = np.zeros((len(positions) + 1, 4))  # The last is the spare row, for padding of -1.
    rows[:-1, :3] = positions
    rows[:-1, _INVERSE_MASS] = 1  # Pins get their gradients too.
    is_wanted = np.append(wanted, False)
    gradients = np.zeros(rows.size)
    sums = Sums(positions=rows.ravel(), moves=np.zeros(rows.size), gradients=gradients, blocks=np.zeros(0))
    for part in model.parts:
        for group in part.at(model.points, time).potentials(model.points):
            is_needed = is_wanted[group.indices].any(axis=1)
            if not is_needed.any():
                continue
            offsets = 4 * (group.indices[is_needed] % len(rows)).astype(np.uint32)
            one_run = _Elements(
                run_starts=np.array([0, len(offsets)]),
                offsets=offsets.ravel(),
                parameters=group.values[is_needed].astype(float).ravel(),
                entries=np.zeros(0, np.int32),
            )
            launch("cpu", _kernel(group.potential, group.values.shape[1]).over(0, 1, one_run, sums, FORCES))
    return gradients.reshape(-1, 4)[:-1, :3]


class Assembly:
    """A model's elements on the solver's device, to be evaluated at the particles' positions plus `moves`.

    Attributes:
        pattern: The matrix's, on the host. It has a row of blocks for each free particle, with room for the
            loads and the pieces of summed constraints, as well as the elements.
        tables: The parameters of each potential.
        ramps: The elements' parameters that change with time.
        has_one_sided_elements: Whether any element's stiffness comes and goes.
    """

    def __init__(self, model: Model, particles: Particles, moves: DeviceArray) -> None:
        self._particles = particles
        groups = [group for part in model.parts for group in part.potentials(model.points)]
        groups = [group for group in groups if len(group.indices)]
        self.has_one_sided_elements = any(group.potential.switches for group in groups)

        numbers = np.append(particles.rank, np.int32(particles.spare))  # Padding of -1 is the spare row.
        element_tables = [numbers[group.indices] for group in groups]
        load_tables = [particles.rank[loads.indices] for loads in loads_of(model)]
        piece_tables = [particles.rank[summed.pieces.indices] for summed in summed_of(model)]
        self.pattern = _pattern_of(element_tables + load_tables + piece_tables, particles.num_free)
        self.sums = Sums(
            positions=particles.position_rows,
            moves=moves,
            gradients=to_device(np.zeros(particles.position_rows.size), particles.device),
            blocks=to_device(np.zeros(9 * len(self.pattern.indices)), particles.device),
        )

        self.ramps: list[Ramped] = []
        self.tables: dict[Potential, Table] = {}
        self._colors: list[_Color] = []
        for group, indices in zip(groups, element_tables, strict=True):
            self._add_group(group, indices)

    def _add_group(self, group: Potentials, indices: np.ndarray) -> None:
        """Color the elements of one potential, whose particles are `indices`, and put them on the device."""
        device = self._particles.device
        count, arity = indices.shape
        runs = _colored_runs(indices, self._particles)
        indices = indices[runs.order]
        entries = np.empty((count, arity, arity), np.int32)
        _find_entries(self.pattern, indices, entries)
        on_host = _Elements(
            run_starts=runs.starts,
            offsets=4 * indices.astype(np.uint32).ravel(),
            parameters=group.values[runs.order].astype(float, copy=False).ravel(),
            entries=entries.ravel(),
        )
        elements = moved(on_host, device)
        table = self.tables[group.potential] = Table(
            elements.parameters, lambda rows: rows[runs.order].ravel()
        )
        self.ramps += ramped(group, *table, device)

        kernel = _kernel(group.potential, group.values.shape[1])
        for start, stop in itertools.pairwise(runs.color_starts):
            self._colors.append(_Color(kernel, start, stop, elements))

    def launches(self, what: int) -> list[Launch]:
        """Return the launches that add the FORCES, or the EXACT or SEMIDEFINITE Hessian, to `sums`."""
        weight = 1 if what == FORCES else _HESSIAN_COST
        return [
            color.kernel.over(color.start, color.stop, color.elements, self.sums, what, weight=weight)
            for color in self._colors
        ]
