"""Loads in a step's energy.

One that has an energy is taken at the iterate, and its work on the way there by Simpson's rule, which is
exact for a pressure. Any other keeps the shape that the step starts from, and is linear in the new velocity.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from ...arrays import to_device, to_host
from ...runtime.compiling import inline, named, source_hash
from ...runtime.devices import assign
from ...runtime.intrinsics import load_row, store_row, unrolled
from ...runtime.kernels import Kernel, Launch, kernel
from ...runtime.kinds import Array, i64
from ...runtime.programs import prepare
from ..elements.load import Load
from ..linear.entries import Pattern, entry_at
from ..model.model import Model
from ..particles.assembly import add_block
from ..particles.loads import SUMS, Fans, Gatherer, corner_of, sums_of, value_of
from ..particles.particles import Particles
from ..vectors import Vector, add, add_scaled, dot, scale, subtract
from .frame import DURATION, Frame


class _Sums(NamedTuple):
    """Of the loads with an energy, at three places along the move; and of the others, at these speeds."""

    first: Array
    middle: Array
    last: Array
    lagged: Array
    speeds: Array


@kernel(cost=2)
def _start(i: int, velocities: Array, kept: Array, speeds: Array) -> None:
    store_row(speeds, 4 * i, (*scale(kept[0], load_row(velocities, 4 * i)[:3]), 0.0))


@kernel(cost=2)
def _along(i: int, frame: Frame, share: float, points: Array) -> None:
    point = add_scaled(load_row(frame.positions, 4 * i)[:3], share, load_row(frame.trial, 4 * i)[:3])
    store_row(points, 4 * i, (*point, 0.0))


@inline
def _damping(i: int, factor: float, sums: _Sums) -> tuple[Vector, Vector, Vector]:
    _, _, _, a, b, c, d, e, f = sums_of(i, sums.lagged)
    return scale(factor, (a, b, c)), scale(factor, (b, d, e)), scale(factor, (c, e, f))


@inline
def _times(rows: Any, vector: Vector) -> Vector:
    return dot(rows[0], vector), dot(rows[1], vector), dot(rows[2], vector)


@kernel(cost=8)
def _combine(i: int, frame: Frame, sums: _Sums, loads: Array) -> None:
    move, last = load_row(frame.trial, 4 * i)[:3], sums_of(i, sums.last)[:3]
    mean = scale(1 / 6, add_scaled(add(sums_of(i, sums.first)[:3], last), 4.0, sums_of(i, sums.middle)[:3]))
    damping = _damping(i, 1.0, sums)
    at_rest = add(sums_of(i, sums.lagged)[:3], _times(damping, load_row(sums.speeds, 4 * i)[:3]))
    resistance = scale(1 / frame.settings[DURATION], _times(damping, move))
    work = dot(move, add_scaled(add(mean, at_rest), -0.5, resistance))
    store_row(loads, 4 * i, (*add(last, subtract(at_rest, resistance)), work))


@kernel(cost=10)
def _add_damping(i: int, frame: Frame, sums: _Sums, pattern: Pattern, blocks: Array) -> None:
    add_block(blocks, entry_at(pattern, i, i), _damping(i, 1 / frame.settings[DURATION], sums))


@functools.cache
def _coupling(load: Load) -> Kernel:
    couple: Any = load.couple
    parameters = load.parameters

    @inline
    @named(f"couple_{load.name}_{source_hash(couple)}")
    def add_blocks(i: int, fans: Fans, points: Array, pattern: Pattern, blocks: Array) -> None:
        own = load_row(points, 4 * i)[:3]
        for row in range(i64(fans.starts[i]), i64(fans.starts[i + 1])):
            first, second, at = corner_of(row, own, fans, points)
            found = couple(first, second, unrolled(parameters, value_of, (fans.values, at)))
            for k in range(2):
                other = i64(fans.corners[4 * row + k]) >> 2
                if other < len(pattern.starts) - 1:
                    add_block(blocks, entry_at(pattern, i, other), found[k])

    return Kernel(add_blocks, 150)


class Loads:
    """`forces` has each particle's force at the trial, and the work that it has done in the step."""

    def __init__(self, model: Model, particles: Particles, frame: Frame) -> None:
        self._particles, self._frame = particles, frame
        self._gatherer = gatherer = Gatherer(model, particles)
        self._sums = sums = _Sums._make(map(gatherer.rows, (SUMS, SUMS, SUMS, SUMS, 4)))
        self.forces, self._points, self.update = gatherer.rows(), gatherer.rows(), gatherer.update
        self.lags = any(load.couple is None for load, _ in gatherer.fans)
        self._kept = to_device(np.zeros(1), particles.device)
        self._begin = prepare(
            particles.device,
            _start.over(0, particles.count, particles.velocity_rows, self._kept, sums.speeds),
            *gatherer.launches(particles.position_rows, sums.speeds, sums.first, has_energy=True),
            *gatherer.launches(particles.position_rows, sums.speeds, sums.lagged, has_energy=False),
        )

    def begin(self, kept: float) -> None:
        """`kept` is the share of the velocities that damping leaves."""
        assign(self._kept, np.array([kept]))
        self._begin()

    def lagging_at_rest(self) -> np.ndarray:
        """The forces of the loads that have no energy, in the mesh's order."""
        self.begin(0.0)
        return to_host(self._sums.lagged).reshape(-1, SUMS)[self._particles.rank, :3]

    def _at(self, share: float, work: list[Launch]) -> list[Launch]:
        return [_along.over(0, self._particles.count * bool(work), self._frame, share, self._points), *work]

    def evaluating(self) -> list[Launch]:
        sums, launches = self._sums, []
        for share, out in ((0.5, sums.middle), (1.0, sums.last)):
            launches += self._at(
                share, self._gatherer.launches(self._points, sums.speeds, out, has_energy=True)
            )
        return [*launches, _combine.over(0, self._particles.count, self._frame, sums, self.forces)]

    def assembling(self, pattern: Pattern, blocks: Array, is_exact: bool) -> list[Launch]:
        """A pressure's Hessian is indefinite by itself."""
        free = self._particles.num_free
        coupling = [
            _coupling(load).over(0, free, fans, self._points, pattern, blocks)
            for load, fans in self._gatherer.fans
            if is_exact and load.couple
        ]
        damping = _add_damping.over(0, free * self.lags, self._frame, self._sums, pattern, blocks)
        return [damping, *self._at(1.0, coupling)]
