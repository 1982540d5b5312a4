"""The term for loads on triangles, such as pressure and wind. Its energy is minus the work that they do.

A conservative load is taken at the iterate, and its work on the way there by Simpson's rule, which is exact
for a pressure. Any other load is lagged: it keeps the shape that the step starts from, and is linear in the
new velocity.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from ....arrays import to_host
from ....runtime.compiling import inline, named, source_hash
from ....runtime.devices import assign
from ....runtime.intrinsics import store_row, unrolled
from ....runtime.kernels import Kernel, Launch, kernel
from ....runtime.kinds import DeviceArray, i64
from ....runtime.programs import prepare
from ...elements.load import Load
from ...elements.potential import Block
from ...linear.entries import Pattern, entry_at
from ...model.model import Model
from ...particles.assembly import add_block
from ...particles.loads import SUMS, Fans, Gatherer, corner_of, sums_of, value_of
from ...particles.particles import Particles
from ...particles.rows import vector_at
from ...vectors import Vector, add, add_scaled, dot, scale, subtract
from ..frame import DURATION, Frame, Step, zeros
from .term import Term


class _Sums(NamedTuple):
    """Each particle's sums of force and damping over its triangles, and the velocities that they are at.

    Attributes:
        start, middle, end: Those of the conservative loads, at three places along the move.
        lagged: Those of the other loads, at the start.
    """

    start: DeviceArray
    middle: DeviceArray
    end: DeviceArray
    lagged: DeviceArray
    velocities: DeviceArray


@kernel(cost=2)
def _damp_velocity(i: int, velocities: DeviceArray, velocity_kept: DeviceArray, out: DeviceArray) -> None:
    store_row(out, 4 * i, (*scale(velocity_kept[0], vector_at(velocities, i)), 0.0))


@kernel(cost=2)
def _move_along(i: int, frame: Frame, share: float, points: DeviceArray) -> None:
    """Write where a particle is after a share of the trial's move."""
    point = add_scaled(vector_at(frame.positions, i), share, vector_at(frame.trial, i))
    store_row(points, 4 * i, (*point, 0.0))


@inline
def _force(i: int, sums: DeviceArray) -> Vector:
    return sums_of(i, sums)[:3]


@inline
def _damping(i: int, factor: float, sums: DeviceArray) -> Block:
    """Return a particle's damping matrix, -df/dv, times `factor`."""
    _, _, _, xx, xy, xz, yy, yz, zz = sums_of(i, sums)
    return scale(factor, (xx, xy, xz)), scale(factor, (xy, yy, yz)), scale(factor, (xz, yz, zz))


@inline
def _times(rows: Block, vector: Vector) -> Vector:
    return dot(rows[0], vector), dot(rows[1], vector), dot(rows[2], vector)


@kernel(cost=8)
def _force_and_work(i: int, frame: Frame, sums: _Sums, out: DeviceArray) -> None:
    """Write the force of all loads on a particle at the trial, and the work that they do on the way."""
    move = vector_at(frame.trial, i)
    end_force = _force(i, sums.end)
    mean_force = scale(1 / 6, add_scaled(add(_force(i, sums.start), end_force), 4.0, _force(i, sums.middle)))

    damping = _damping(i, 1.0, sums.lagged)
    force_at_rest = add(_force(i, sums.lagged), _times(damping, vector_at(sums.velocities, i)))
    drag = scale(1 / frame.settings[DURATION], _times(damping, move))

    work = dot(move, add_scaled(add(mean_force, force_at_rest), -0.5, drag))
    store_row(out, 4 * i, (*add(end_force, subtract(force_at_rest, drag)), work))


@kernel(cost=10)
def _add_damping(i: int, frame: Frame, sums: _Sums, pattern: Pattern, blocks: DeviceArray) -> None:
    """Add the lagged loads' Hessian, which has only diagonal blocks."""
    add_block(blocks, entry_at(pattern, i, i), _damping(i, 1 / frame.settings[DURATION], sums.lagged))


@functools.cache
def _coupling(load: Load) -> Kernel:
    """Return the kernel that adds a conservative load's Hessian to one row of the matrix."""
    couple: Any = load.couple
    num_parameters = load.parameters

    @inline
    @named(f"couple_{load.name}_{source_hash(couple)}")
    def add_blocks(i: int, fans: Fans, points: DeviceArray, pattern: Pattern, blocks: DeviceArray) -> None:
        """Add the blocks between particle i and the other two corners of each of its triangles."""
        num_free = len(pattern.starts) - 1
        point = vector_at(points, i)
        for row in range(i64(fans.starts[i]), i64(fans.starts[i + 1])):
            first_edge, second_edge, first_value = corner_of(row, point, fans, points)
            parameters = unrolled(num_parameters, value_of, (fans.values, first_value))
            couplings = couple(first_edge, second_edge, parameters)
            for k in range(2):
                other = i64(fans.corners[4 * row + k]) >> 2  # It is stored as the offset of a row of four.
                if other < num_free:
                    add_block(blocks, entry_at(pattern, i, other), couplings[k])

    return Kernel(add_blocks, cost=150)


class Loads(Term):
    """The work of a model's loads.

    Attributes:
        forces: Rows of each particle's force at the trial, and of the work done on it in the step.
        has_lagged_loads: Whether any load has no energy, as wind has none.
    """

    def __init__(self, model: Model, particles: Particles, frame: Frame) -> None:
        self._particles = particles
        self._frame = frame
        self._gatherer = gatherer = Gatherer(model, particles)
        self._sums = sums = _Sums(
            start=gatherer.rows(SUMS),
            middle=gatherer.rows(SUMS),
            end=gatherer.rows(SUMS),
            lagged=gatherer.rows(SUMS),
            velocities=gatherer.rows(),
        )
        self._points = gatherer.rows()
        self.forces = gatherer.rows()
        self.has_lagged_loads = any(load.couple is None for load, _ in gatherer.fans)
        # A pressure cancels most of the stiffness of the tension that it makes.
        self.is_nonsmooth = any(load.couple is not None for load, _ in gatherer.fans)

        self._velocity_kept = zeros(1, particles.device)
        self._gather_at_start = prepare(
            particles.device,
            _damp_velocity.over(
                0, particles.count, particles.velocity_rows, self._velocity_kept, sums.velocities
            ),
            *gatherer.launches(particles.position_rows, sums.velocities, sums.start, has_energy=True),
            *gatherer.launches(particles.position_rows, sums.velocities, sums.lagged, has_energy=False),
        )

    def update(self, model: Model) -> None:
        """Take the strengths of a model that has the same loads on the same triangles."""
        self._gatherer.update(model)

    def _start(self, velocity_kept: float) -> None:
        """Sum the loads at the present positions, and at a share of the present velocities."""
        assign(self._velocity_kept, np.array([velocity_kept]))
        self._gather_at_start()

    def begin(self, step: Step) -> None:
        self._start(step.velocity_kept)

    def lagged_forces_at_rest(self) -> np.ndarray:
        """Return the lagged loads' forces on the model at standstill, as (n, 3) in the mesh's numbering."""
        self._start(velocity_kept=0.0)
        return to_host(self._sums.lagged).reshape(-1, SUMS)[self._particles.rank, :3]

    def _along_move(self, share: float, launches: list[Launch]) -> list[Launch]:
        """Return some launches that read the points, after one that puts those a share along the move."""
        if not launches:
            return []
        return [_move_along.over(0, self._particles.count, self._frame, share, self._points), *launches]

    def gradient_launches(self) -> list[Launch]:
        """Return the launches that fill `forces`, which `particle_sums` adds to the other terms."""
        sums = self._sums
        at_middle = self._gatherer.launches(self._points, sums.velocities, sums.middle, has_energy=True)
        at_end = self._gatherer.launches(self._points, sums.velocities, sums.end, has_energy=True)
        return [
            *self._along_move(0.5, at_middle),
            *self._along_move(1.0, at_end),
            _force_and_work.over(0, self._particles.count, self._frame, sums, self.forces),
        ]

    def hessian_launches(self, pattern: Pattern, blocks: DeviceArray, is_exact: bool) -> list[Launch]:
        """Return the launches that add the lagged loads' damping and, if exact, the others' Hessian."""
        num_free = self._particles.num_free
        launches = []
        if self.has_lagged_loads:
            launches.append(_add_damping.over(0, num_free, self._frame, self._sums, pattern, blocks))
        if is_exact:  # A pressure's Hessian is indefinite by itself.
            couplings = [
                _coupling(load).over(0, num_free, fans, self._points, pattern, blocks)
                for load, fans in self._gatherer.fans
                if load.couple
            ]
            launches += self._along_move(1.0, couplings)
        return launches
