"""Pressure and wind. Each particle gathers from its own triangles, so no color or atomic is needed."""

import functools
from typing import Any, NamedTuple

import numpy as np

from ...arrays import to_device
from ...arrays.rows import stable_order
from ...runtime.compiling import inline, named, source_hash
from ...runtime.devices import assign
from ...runtime.intrinsics import like, load_row, store_row, unrolled
from ...runtime.kernels import Kernel, Launch, kernel
from ...runtime.kinds import Array, i64
from ..elements.corners import added
from ..elements.load import Load, Loads
from ..model.model import Model
from ..vectors import ONE, ZERO, add_scaled, subtract
from .particles import Particles, narrowed
from .rows import RATE, STEP, ParticleRows, corrected, nudge

SUMS = 12
"""A particle's force, and its damping's upper triangle, take three rows of four."""


class Fans(NamedTuple):
    """A particle's rows of `corners` each have the offsets of a triangle's next two, and of its `values`."""

    starts: Array
    corners: Array
    values: Array


@inline
def value_of(k: int, values: Array, first: int) -> Any:
    return values[first + k]


@inline
def corner_of(row: int, own: Any, fans: Fans, points: Array) -> Any:
    """The two edges from the point `own`, and where the triangle's values start."""
    b, c, first, _ = load_row(fans.corners, 4 * row)
    return subtract(load_row(points, b)[:3], own), subtract(load_row(points, c)[:3], own), i64(first)


@inline
def sums_of(i: int, sums: Array) -> Any:
    return load_row(sums, SUMS * i) + load_row(sums, SUMS * i + 4) + load_row(sums, SUMS * i + 8)[:1]


@functools.cache
def _gathering(load: Load) -> Kernel:
    respond, parameters = load.respond, load.parameters

    @inline
    @named(f"gather_{load.name}_{source_hash(respond)}")
    def gather(i: int, fans: Fans, points: Array, speeds: Array, sums: Array, is_first: bool) -> None:
        own, speed, total = load_row(points, 4 * i)[:3], load_row(speeds, 4 * i)[:3], sums_of(i, sums)
        if is_first:
            total = unrolled(9, _zero, (own[0],))
        for row in range(i64(fans.starts[i]), i64(fans.starts[i + 1])):
            first, second, at = corner_of(row, own, fans, points)
            total = added(
                total, respond(first, second, speed, unrolled(parameters, value_of, (fans.values, at)))
            )
        store_row(sums, SUMS * i, total[:4])
        store_row(sums, SUMS * i + 4, total[4:8])
        sums[SUMS * i + 8] = total[8]

    return Kernel(gather, 12.0 * parameters + 15)


@inline
def _zero(k: int, example: Any) -> Any:
    return like(example, 0)


def loads_of(model: Model) -> list[Loads]:
    return [found for part in model.parts for found in part.loads(model.points) if len(found.indices)]


class Gatherer:
    """A model's loads on the solver's device."""

    def __init__(self, model: Model, particles: Particles) -> None:
        self._particles = particles
        self.fans = [(found.load, self._fans_of(found)) for found in loads_of(model)]

    def _values_of(self, found: Loads) -> np.ndarray:
        return narrowed(found.values, self._particles.dtype, f"the {found.load.name}").ravel()

    def _fans_of(self, found: Loads) -> Fans:
        particles = self._particles
        rows = particles.rank[found.indices[:, [0, 1, 2, 1, 2, 0, 2, 0, 1]].reshape(-1, 3)]
        order = stable_order(rows[:, 0].copy(), particles.count)
        corners = np.column_stack([4 * rows[order, 1:], order // 3 * found.load.parameters, 0 * order])
        starts = np.append(0, np.cumsum(np.bincount(rows[:, 0], minlength=particles.count)))
        tables = starts, corners.astype(np.uint32).ravel(), self._values_of(found)
        return Fans(*(to_device(table, particles.device) for table in tables))

    def update(self, model: Model) -> None:
        """Take the values of a model that has the same loads on the same triangles."""
        for (_, fans), values in zip(self.fans, list(map(self._values_of, loads_of(model))), strict=True):
            assign(fans.values, values)

    def rows(self, width: int = 4) -> Array:
        particles = self._particles
        return to_device(np.zeros(width * (particles.count + 1), particles.dtype), particles.device)

    def launches(
        self, points: Array, speeds: Array, sums: Array, has_energy: bool | None = None
    ) -> list[Launch]:
        """They write `sums`, for all the loads, or just those with or without an energy."""
        chosen = [each for each in self.fans if has_energy in (None, each[0].couple is not None)]
        return [
            _gathering(load).over(0, self._particles.count, fans, points, speeds, sums, number == 0)
            for number, (load, fans) in enumerate(chosen)
        ]


@kernel(cost=3)
def _look_ahead(i: int, state: ParticleRows, points: Array, speeds: Array, num_solved: int) -> None:
    """Where the substep will start its sweeps. Loads on the last shape would resist all turning."""
    gained = subtract(load_row(corrected(state), 4 * i)[:3], load_row(state.predicted, 4 * i)[:3])
    rate = state.settings[RATE] if i < num_solved else ZERO
    speed = add_scaled(load_row(state.velocities, 4 * i)[:3], rate, gained)
    store_row(speeds, 4 * i, (*speed, ZERO))
    store_row(
        points, 4 * i, (*add_scaled(load_row(state.positions, 4 * i)[:3], state.settings[STEP], speed), ZERO)
    )


@kernel(cost=3)
def _apply(i: int, state: ParticleRows, sums: Array, forces: Array, accelerations: Array) -> None:
    """Drag that could more than stop a particle in a substep is approached over several, so it can't ring."""
    total, weight, last = sums_of(i, sums), state.positions[4 * i + 3], load_row(forces, 4 * i)[:3]
    lag = ONE - ONE / max(state.settings[STEP] * weight * (total[3] + total[6] + total[8]), ONE)
    force = add_scaled(total[:3], lag, subtract(last, total[:3]))
    store_row(forces, 4 * i, (*force, ZERO))
    nudge(accelerations, 4 * i, weight, force)


class Loading:
    """For XPBD and VBD, where loads are part of each substep's accelerations."""

    def __init__(self, model: Model, particles: Particles) -> None:
        self._particles, self._gatherer = particles, Gatherer(model, particles)
        self.forces, self._points, self._speeds, self._sums = map(self._gatherer.rows, (4, 4, 4, SUMS))
        self.update = self._gatherer.update

    def launches(self, is_first: bool) -> list[Launch]:
        particles, state = self._particles, self._particles.rows
        return [
            _look_ahead.over(
                0, particles.count, state, self._points, self._speeds, particles.num_free * (not is_first)
            ),
            *self._gatherer.launches(self._points, self._speeds, self._sums),
            particles.accelerating(),
            _apply.over(0, particles.count, state, self._sums, self.forces, particles.acceleration_rows),
        ]
