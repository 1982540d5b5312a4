"""Contacts between surfaces as energy: a penalty and friction on each one's weighted sum of four moves.

What couples the points of one element goes into the matrix, whose pattern has room for it. What couples the
two sides has none, so conjugate gradients add that to each product.
"""

from typing import Any, NamedTuple

import numpy as np

from ...arrays import to_device, to_host
from ...arrays.convert import convert
from ...arrays.rows import stable_order
from ...runtime.compiling import inline
from ...runtime.intrinsics import load_row, store_row
from ...runtime.kernels import kernel
from ...runtime.kinds import Array, Device, i64
from ...runtime.programs import prepare
from ..contact import records
from ..linear.entries import Pattern, entry_at
from ..particles.assembly import add_block
from ..particles.rows import nudge
from ..vectors import Vector, add_scaled, dot, scale
from .contacts import ANCHOR, FORCE, OPEN, PLANE, RECORD, SLIDING, SLOPES, STUCK, respond, stiffness_block
from .frame import FIRMNESS, INVERSE_H2, IS_FIRST, Frame
from .objective import TOTALS, Objective, add_up

# Over the material's stiffness. Between two free sides, a penalty far beyond their inertia stalls the solve.
# A face on an analytic collider has its corners' own contacts beside it, and needs less.
_ON_MESH, _ON_SHAPE, _MOST_OVER_INERTIA = 30.0, 2.0, 300.0


class _Listed(NamedTuple):
    """A contact's particles, weights and record; and each free particle's corners of them, as 4 c + k.

    A collider's vertex stands as the spare particle.
    """

    points: Array
    values: Array
    on_shape: Array
    starts: Array
    corners: Array
    stiffening: float


class _Iterates(NamedTuple):
    """`forces` has rows of four, with the penalty last; `blocks` rows of 12, with the mode in the fourth."""

    base: Array
    trial: Array
    forces: Array
    blocks: Array
    terms: Array


@inline
def _relative(c: int, listed: _Listed, moves: Array) -> Vector:
    total = 0.0, 0.0, 0.0
    for k in range(4):
        move = load_row(moves, 4 * i64(listed.points[4 * c + k]))[:3]
        total = add_scaled(total, listed.values[records.VALUES * c + k], move)
    return total


@inline
def _penalty(c: int, listed: _Listed, frame: Frame) -> float:
    compliance = net = size = 0.0
    for k in range(4):
        weight = listed.values[records.VALUES * c + k] * (listed.points[4 * c + k] < len(frame.stiffness))
        net, size = net + weight, size + abs(weight)
    for k in range(4):
        i = i64(listed.points[4 * c + k])
        if i < len(frame.stiffness):
            inertia, own = frame.settings[INVERSE_H2] / frame.positions[4 * i + 3], frame.stiffness[i]
            firm = min(own, _MOST_OVER_INERTIA * inertia)
            if abs(net) > 0.99 * size:
                firm = min(frame.settings[FIRMNESS], _ON_SHAPE if listed.on_shape[c] else _ON_MESH) * (
                    own + inertia
                )
            compliance += abs(listed.values[records.VALUES * c + k]) / (firm + 30 * inertia)
    return listed.stiffening * size / compliance


@kernel(cost=60)
def _respond(c: int, listed: _Listed, frame: Frame, now: _Iterates) -> None:
    at, move, penalty = RECORD * c, _relative(c, listed, frame.trial), _penalty(c, listed, frame)
    plane = load_row(listed.values, records.VALUES * c + records.PLANE)
    drag = load_row(listed.values, records.VALUES * c + records.DRAG)
    level = -plane[3] - dot(plane[:3], drag[:3])
    store_row(now.trial, at + PLANE, (*plane[:3], level))
    store_row(now.trial, at + ANCHOR, (*scale(-1.0, drag[:3]), drag[3]))
    if frame.settings[IS_FIRST]:
        push = max(penalty * (level - dot(plane[:3], move)), 0.0)
        store_row(now.base, at + PLANE, (*plane[:3], level))
        store_row(now.base, at + FORCE, (0.0, 0.0, 0.0, drag[3] * push))
        store_row(now.base, at + SLOPES, (0.0, 0.0, push, STUCK if push > 0 else OPEN))
    found = respond(at, penalty, now.base, now.trial, move, _relative(c, listed, frame.base))
    store_row(now.forces, 4 * c, (*found.force, penalty))
    terms = now.terms
    terms[c, 0], terms[c, 1], terms[c, 3] = (
        found.stored + found.friction,
        found.stored + found.former,
        found.stored,
    )
    terms[c, 7], terms[c, 8] = found.mode == SLIDING, found.mode != now.blocks[12 * c + 3]


@inline
def _weight(corner: int, listed: _Listed) -> float:
    return listed.values[records.VALUES * (corner >> 2) + (corner & 3)]


@kernel(cost=10)
def _add_forces(i: int, listed: _Listed, forces: Array, gradients: Array) -> None:
    for at in range(listed.starts[i], listed.starts[i + 1]):
        corner = listed.corners[at]
        nudge(gradients, 4 * i, -_weight(corner, listed), load_row(forces, 4 * (corner >> 2))[:3])


@kernel(cost=20)
def _linearize(c: int, now: _Iterates) -> None:
    x, y, z = stiffness_block(RECORD * c, now.forces[4 * c + 3], now.trial)
    store_row(now.blocks, 12 * c, (*x, now.trial[RECORD * c + SLOPES + 3]))
    store_row(now.blocks, 12 * c + 4, (*y, 0.0))
    store_row(now.blocks, 12 * c + 8, (*z, 0.0))


@inline
def _block(c: int, factor: float, blocks: Array) -> Any:
    x, y, z = load_row(blocks, 12 * c), load_row(blocks, 12 * c + 4), load_row(blocks, 12 * c + 8)
    return scale(factor, x[:3]), scale(factor, y[:3]), scale(factor, z[:3])


@kernel(cost=60)
def _add_blocks(i: int, listed: _Listed, own: Array, pattern: Pattern, blocks: Array) -> None:
    """Weights of one sign are on one side."""
    for at in range(listed.starts[i], listed.starts[i + 1]):
        c, weight = listed.corners[at] >> 2, _weight(listed.corners[at], listed)
        for other in range(4 * c, 4 * c + 4 * (own[12 * c + 3] != OPEN)):
            j, factor = i64(listed.points[other]), weight * _weight(other, listed)
            if factor > 0 and j < len(listed.starts) - 1:
                add_block(blocks, entry_at(pattern, i, j), _block(c, factor, own))


@kernel(cost=40)
def _couple(i: int, listed: _Listed, own: Array, place: Array, p: Array, q: Array) -> None:
    row = 3 * i64(place[i])
    for at in range(listed.starts[i], listed.starts[i + 1]):
        c, weight, across = listed.corners[at] >> 2, _weight(listed.corners[at], listed), (0.0, 0.0, 0.0)
        if own[12 * c + 3] == OPEN:
            continue
        for other in range(4 * c, 4 * c + 4):
            j, factor = i64(listed.points[other]), weight * _weight(other, listed)
            if factor < 0 and j < len(listed.starts) - 1:
                column = 3 * i64(place[j])
                across = add_scaled(across, factor, (p[column], p[column + 1], p[column + 2]))
        x, y, z = _block(c, 1.0, own)
        q[row], q[row + 1], q[row + 2] = (
            q[row] + dot(x, across),
            q[row + 1] + dot(y, across),
            q[row + 2] + dot(z, across),
        )


class Pairs:
    """`ids` and `values` are rows of the contacts' records. Penalties are `stiffening` times the usual."""

    def __init__(
        self, ids: np.ndarray, values: np.ndarray, stiffening: float, objective: Objective, device: Device
    ) -> None:
        frame, (pattern, blocks, *vectors), count = objective.frame, objective.hessian.arrays, len(ids)
        free, spare = frame.stiffness.size, frame.positions.size // 4 - 1
        points = np.minimum(ids[:, :4], spare).ravel()
        corners = np.flatnonzero((points < free) & (values[:, :4].ravel() != 0))
        starts = np.append(0, np.cumsum(np.bincount(points[corners], minlength=free)))
        tables = (
            points,
            values.ravel(),
            ids[:, records.KIND] == records.ON_SHAPE,
            starts,
            corners[stable_order(points[corners], free)],
        )
        listed = _Listed._make([*(to_device(table, device) for table in tables), stiffening])
        shapes = RECORD * count, RECORD * count, 4 * count, 12 * count, (count, TOTALS), RECORD * count
        *arrays, best = (to_device(np.zeros(shape), device) for shape in shapes)
        self._now = now = _Iterates._make(arrays)
        self._sums = to_device(np.zeros((-(-count // 256), TOTALS)), device)
        self._colliders, self._shares = (
            ids[:, records.COLLIDER],
            (values[:, :4] * (ids[:, :4] < spare)).sum(axis=1),
        )
        self._evaluate = prepare(
            device,
            _respond.over(0, count, listed, frame, now),
            _add_forces.over(0, free, listed, now.forces, objective.out.gradients),
            add_up.over(0, self._sums.shape[0], now.terms, self._sums),
        )
        adding = _add_blocks.over(0, free, listed, now.blocks, pattern, blocks)
        self.assemble = prepare(device, _linearize.over(0, count, now), adding)
        is_coupled = (self._colliders < 0).any()
        self.couple = (
            prepare(device, _couple.over(0, free, listed, now.blocks, *vectors)) if is_coupled else None
        )
        self.accept, self.remember, self.recall = (
            prepare(device, convert.over(0, best.size, *pair))
            for pair in ((now.trial, now.base), (now.trial, best), (best, now.base))
        )

    def evaluate(self) -> np.ndarray:
        """Adds to the gradient. Returns what it adds to the Totals."""
        self._evaluate()
        return to_host(self._sums).sum(axis=0)

    def add_forces(self, weight: float, on_colliders: np.ndarray) -> None:
        forces, chosen = to_host(self._now.forces).reshape(-1, 4)[:, :3], self._colliders >= 0
        np.subtract.at(
            on_colliders, self._colliders[chosen], weight * self._shares[chosen, None] * forces[chosen]
        )
