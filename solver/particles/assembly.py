"""Sums the elements' forces and Hessians, a color at a time, so that no sum needs an atomic."""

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
from ...runtime.kinds import Array, i64, u64
from ...runtime.programs import launch
from ..elements.potential import Block, Potential, Potentials
from ..linear.entries import Pattern, entry_at
from ..linear.matrix import moved
from ..model.model import Model
from ..vectors import ZERO, add, scale
from .loads import loads_of
from .particles import Particles
from .ramps import Ramped, ramped
from .rows import point_from

FORCES, EXACT, SEMIDEFINITE = range(3)
"""What a pass over the elements sums: the energy and its gradient, or one of two Hessians."""

# A thread takes this many neighboring elements in turn, and finds their particles in its cache.
_RUN = {"cpu": 128, "cuda": 1}


class Sums(NamedTuple):
    """`gradients` has rows of four, whose last is energy. `blocks` are the matrix's, on its pattern."""

    positions: Array
    moves: Array
    gradients: Array
    blocks: Array


class _Elements(NamedTuple):
    """In solve order. `places` has the matrix's entry for each pair of an element's particles, or -1."""

    starts: Array
    indices: Array
    values: Array
    places: Array


@inline
def _item(k: int, data: Array, first: int) -> Any:
    return data[u64(first + k)]


@inline
def _point(k: int, anchor: Any, offsets: Any, sums: Sums) -> Any:
    return point_from(anchor, offsets[k], sums.positions, sums.moves)


@inline
def _add_gradient(k: int, offsets: Any, energy: Any, gradients: Any, sums: Sums) -> int:
    """The first particle keeps the energy. Any other that is fixed may be shared within a color."""
    totals = sums.gradients
    if k == 0 or sums.positions[offsets[k] + 3]:
        row = load_row(totals, offsets[k])
        stored = row[3] if k else row[3] + energy
        store_row(totals, offsets[k], (*add(row[:3], gradients[k]), stored))
    return 0


@inline
def add_block(blocks: Array, place: int, rows: Block) -> None:
    out = pointer_to(blocks, 9 * i64(place))
    for i in range(3):
        for j in range(3):
            out[3 * i + j] += rows[i][j]


@functools.cache
def _kernel(potential: Potential, parameters: int) -> Kernel:
    evaluate, block, arity = potential.evaluate, potential.block, potential.particles
    pairs, name = arity * arity, f"{potential.name}_{source_hash(evaluate)}"
    # A user's constraint may depend on where its points are. Ours see them from the first.
    is_anchored = potential.is_translation_invariant

    @inline
    @named(f"add_pair_{name}")
    def add_pair(k: int, curvature: Any, places: Any, blocks: Array) -> int:
        if places[k] >= 0:
            add_block(blocks, places[k], block(curvature, k // arity, k % arity))
        return 0

    @inline
    @named(f"assemble_{name}")
    def assemble(run: int, elements: _Elements, sums: Sums, what: int) -> None:
        for i in range(i64(elements.starts[run]), i64(elements.starts[run + 1])):
            offsets = unrolled(arity, _item, (elements.indices, i * arity))
            first = load_row(sums.positions, offsets[0])[:3]
            points = unrolled(arity, _point, (first if is_anchored else scale(ZERO, first), offsets, sums))
            values = unrolled(parameters, _item, (elements.values, i * parameters))
            energy, gradients, curvature = evaluate(points, values, what != SEMIDEFINITE)
            if what == FORCES:
                unrolled(arity, _add_gradient, (offsets, energy, gradients, sums))
            else:
                unrolled(pairs, add_pair, (curvature, pointer_to(elements.places, i * pairs), sums.blocks))

    return Kernel(assemble, potential.cost * _RUN["cpu"], grain=1, cached=potential.is_cacheable)


@compiled
def _find_places(pattern: Pattern, indices: np.ndarray, places: np.ndarray) -> None:
    free = len(pattern.starts) - 1
    for i in range(len(indices)):
        for a, row in enumerate(indices[i]):
            for b, column in enumerate(indices[i]):
                places[i, a, b] = entry_at(pattern, row, column) if max(row, column) < free else -1


def _pattern(tables: list[np.ndarray], free: int) -> Pattern:
    import scipy.sparse

    rows = stacked([Rows.uniform(table) for table in (np.arange(free, dtype=np.int32)[:, None], *tables)])
    shape = rows.size, int(rows.entries.max(initial=free)) + 1
    starts = np.append(0, np.cumsum(rows.lengths()))
    incidence = scipy.sparse.csr_array((np.ones(len(rows.entries), bool), rows.entries, starts), shape)
    (joined := (incidence.T.tocsr()[:free] @ incidence)[:, :free]).sort_indices()
    return Pattern(joined.indptr.astype(np.int32), joined.indices.astype(np.int32))


def gradients_at(model: Model, positions: np.ndarray, time: float, wanted: np.ndarray) -> np.ndarray:
    """The elements' gradient, on the host. It is whole only for the particles in the mask `wanted`."""
    rows = np.zeros((len(positions) + 1, 4))
    rows[:-1, :3], rows[:-1, 3] = positions, 1
    sums = Sums(rows.ravel(), np.zeros(rows.size), np.zeros(rows.size), np.zeros(0))
    for part in model.parts:
        for found in part.at(model.points, time).potentials(model.points):
            near = np.append(wanted, False)[found.indices].any(axis=1)
            offsets = 4 * (found.indices[near] % len(rows)).astype(np.uint32)
            values = found.values[near].astype(float).ravel()
            elements = _Elements(np.array([0, len(offsets)]), offsets.ravel(), values, np.zeros(0, np.int32))
            launch(
                "cpu",
                _kernel(found.potential, found.values.shape[1]).over(
                    0, len(offsets) > 0, elements, sums, FORCES
                ),
            )
    return sums.gradients.reshape(-1, 4)[:-1, :3]


class Assembly:
    """A model's elements on the solver's device. The matrix has a row of blocks for each free particle."""

    def __init__(self, model: Model, particles: Particles, moves: Array) -> None:
        parts = [
            found for part in model.parts for found in part.potentials(model.points) if len(found.indices)
        ]
        tables = [np.append(particles.rank, np.int32(particles.spare))[part.indices] for part in parts]
        loaded = [particles.rank[found.indices] for found in loads_of(model)]
        self._particles, self.pattern = particles, _pattern(tables + loaded, particles.num_free)
        self.switches, self.ramps = any(part.potential.switches for part in parts), list[Ramped]()
        room = np.zeros(particles.position_rows.size), np.zeros(9 * len(self.pattern.indices))
        self.sums = Sums(
            particles.position_rows, moves, *(to_device(array, particles.device) for array in room)
        )
        self._groups = [group for pair in zip(parts, tables, strict=True) for group in self._colored(*pair)]

    def _colored(self, part: Potentials, indices: np.ndarray) -> list[tuple[Kernel, int, int, _Elements]]:
        particles, (count, arity) = self._particles, indices.shape
        written = np.where((indices < particles.num_free) | (np.arange(arity) == 0), indices, particles.spare)
        nearby, run = nearby_rows(Rows.uniform(written), particles.spare), _RUN[particles.device]
        padded = np.pad(written[nearby], ((0, -count % run), (0, 0)), constant_values=particles.spare)
        rows = np.sort(padded.reshape(-1, run * arity), axis=1)
        rows[:, 1:][rows[:, 1:] == rows[:, :-1]] = -1
        coloring = color_constraints(rows, static=[particles.spare], balance=None, effort="fast")
        ordered = (coloring.order[:, None] * run + np.arange(run)).ravel()
        order, sizes = nearby[ordered[ordered < count]], np.minimum(count - coloring.order * run, run)
        indices, places = indices[order], np.empty((count, arity, arity), np.int32)
        _find_places(self.pattern, indices, places)
        tables = 4 * indices.astype(np.uint32), part.values[order].astype(float, copy=False), places
        elements = _Elements(np.append(0, np.cumsum(sizes)), *(table.ravel() for table in tables))
        kernel, elements = _kernel(part.potential, part.values.shape[1]), moved(elements, particles.device)
        self.ramps += ramped(part, elements.values, lambda table: table[order].ravel(), particles.device)
        return [(kernel, *span, elements) for span in itertools.pairwise(coloring.offsets)]

    def launches(self, what: int) -> list[Launch]:
        weight = 1 if what == FORCES else 4
        return [
            kernel.over(start, stop, elements, self.sums, what, weight=weight)
            for kernel, start, stop, elements in self._groups
        ]
