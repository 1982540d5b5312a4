"""A step's Hessian under multigrid, which is kept for as long as it serves."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...arrays import to_device, to_host
from ...runtime.compiling import inline
from ...runtime.devices import assign
from ...runtime.intrinsics import atomic_max, load_row, pointer_to, store_row
from ...runtime.kernels import kernel
from ...runtime.kinds import Array, i64, u64
from ...runtime.programs import prepare
from ..elements.potential import isotropic
from ..linear.entries import Pattern, entry_at
from ..linear.matrix import moved
from ..linear.multigrid.conjugate import ConjugateGradients
from ..linear.multigrid.hierarchy import Hierarchy
from ..model.model import Model
from ..particles.assembly import EXACT, SEMIDEFINITE, Assembly, add_block
from ..particles.particles import Particles
from ..particles.rows import point_from
from ..state import Role, State, Values
from ..vectors import Vector, dot, subtract
from .contacts import mode_of, penalty_of, record_of, stiffness_block
from .frame import DURATION, INVERSE_H2, Frame
from .loads import Loads

# In radians. A matrix that has turned by more lends stiff directions' stiffness to soft ones.
_MOST_TURN = 0.03
_PINNED = 1e4


class Linearization(NamedTuple):
    """`points` has where each particle was when the matrix was assembled, and its contacts' modes."""

    pattern: Pattern
    points: Array


@inline
def _now(i: int, frame: Frame) -> Vector:
    return point_from((0.0, 0.0, 0.0), 4 * i64(i), frame.positions, frame.trial)


@inline
def has_turned(i: int, frame: Frame, then: Linearization) -> bool:
    """Judging by its first and its last neighbor."""
    is_turned = False
    for at in (i64(then.pattern.starts[i]), i64(then.pattern.starts[i + 1]) - 1):
        other = i64(then.pattern.indices[at])
        edge = subtract(load_row(then.points, 4 * other)[:3], load_row(then.points, 4 * i)[:3])
        change = subtract(subtract(_now(other, frame), _now(i, frame)), edge)
        is_turned |= dot(change, change) > _MOST_TURN * _MOST_TURN * dot(edge, edge)
    return is_turned


@kernel(cost=60)
def _start_row(i: int, frame: Frame, then: Linearization, blocks: Array, colliders: int) -> None:
    for at in range(u64(9 * i64(then.pattern.starts[i])), u64(9 * i64(then.pattern.starts[i + 1]))):
        blocks[at] = 0
    own, modes = entry_at(then.pattern, i, i), 0.0
    weight = frame.positions[4 * i + 3]
    # A late pin keeps its row, which is then too stiff for its neighbors to move.
    inertia = frame.settings[INVERSE_H2] / weight if weight else _PINNED * frame.stiffness[i] + 1
    add_block(blocks, own, isotropic(inertia, (0.0, 0.0, 0.0)))
    for collider in range(colliders if weight else 0):
        add_block(
            blocks, own, stiffness_block(record_of(collider, i, frame), penalty_of(i, frame), frame.trial)
        )
        modes = 3 * modes + mode_of(collider, i, frame)
    store_row(then.points, 4 * i, (*_now(i, frame), modes))


@kernel(cost=20)
def _finish_row(
    i: int, then: Linearization, blocks: Array, place: Array, modes: Array, is_indefinite: Array
) -> None:
    """Checks the diagonal block, and writes the rigid motions about the first particle."""
    own = pointer_to(blocks, 9 * entry_at(then.pattern, i, i))
    a, b, c, d, e, f = own[0], own[1], own[2], own[4], own[5], own[8]
    if not (a > 0 and a * d > b * b and (a * d - b * b) * (a * f - c * c) > (a * e - b * c) ** 2):
        atomic_max(is_indefinite, 0, 1)
    turns = isotropic(0.0, subtract(load_row(then.points, 4 * i)[:3], load_row(then.points, 0)[:3]))
    out = pointer_to(modes, 18 * i64(place[i]))
    for row in range(3):
        for column in range(3):
            out[6 * row + column], out[6 * row + 3 + column] = row == column, turns[row][column]


class Hessian:
    """Its aggregates are those of the model at rest, so that no result depends on when it was made.

    Attributes:
        step, stored: The h, and the elements' energy, at which it was assembled. `step` is 0 until then.
    """

    def __init__(
        self,
        model: Model,
        particles: Particles,
        assembly: Assembly,
        frame: Frame,
        colliders: int,
        loads: Loads | None,
    ) -> None:
        device, free, self._blocks = particles.device, particles.num_free, assembly.sums.blocks
        self.then = then = Linearization(
            moved(assembly.pattern, device), to_device(np.zeros(4 * free), device)
        )
        start = _start_row.over(0, free, frame, then, self._blocks, colliders)
        self._assemble = {
            what: prepare(
                device,
                start,
                *assembly.launches(what),
                *(loads.assembling(then.pattern, self._blocks, what == EXACT) if loads else []),
                graph=True,
            )
            for what in (EXACT, SEMIDEFINITE)
        }
        settings = np.zeros(frame.settings.size)
        settings[[INVERSE_H2, DURATION]] = 60.0**2, 1 / 60
        assign(frame.settings, settings)
        self._assemble[SEMIDEFINITE]()
        points = to_host(then.points).reshape(-1, 4)[:, :3]
        turns = np.cross(np.eye(3), (points - points[:1])[:, None])
        modes = np.concatenate([np.broadcast_to(np.eye(3), turns.shape), turns], axis=2)
        if not np.isfinite(values := to_host(self._blocks)).all():
            raise ValueError("the model's stiffness is not finite at rest; check your constraints' gradients")
        self._levels = levels = Hierarchy(assembly.pattern, values, 3, modes, device, modes_move=True)
        self._iteration, self._is_indefinite = (
            ConjugateGradients(levels),
            to_device(np.zeros(1, np.int32), device),
        )
        room = levels.transfers[0].basis.modes if levels.transfers else to_device(modes.ravel(), device)
        args = then, self._blocks, levels.matrix.ordering.place, room, self._is_indefinite
        self._finish = prepare(device, _finish_row.over(0, free, *args))
        self._update, self.step, self.stored = levels.updating(self._blocks), 0.0, 0.0
        self.is_exact, self._wait, self._patience = False, 0, 1
        self.pairs: Any = None

    @property
    def arrays(self) -> tuple[Any, ...]:
        """For pairs of surfaces: the pattern and its blocks; each row's place in p and in A p, and those."""
        return self.then.pattern, self._blocks, self._levels.matrix.ordering.place, *self._iteration.product

    def _take_blocks(self) -> bool:
        """Returns False if they are meant to be exact, and are plainly indefinite."""
        assign(self._is_indefinite, np.zeros(1, np.int32))
        self._finish()
        if self.is_exact and to_host(self._is_indefinite)[0]:
            return False
        self._update()
        return self._levels.is_definite or not self.is_exact

    def distrust(self) -> None:
        """The exact Hessian was indefinite. It is left alone for twice as long as it was the last time."""
        self._wait, self._patience = self._patience, min(2 * self._patience, 16)

    def assemble(self, step: float, stored: float) -> None:
        """At the trial. Semi-definite elements are too stiff, so exact ones are tried first."""
        if self.is_exact and not self._wait:
            self._patience = max(self._patience // 2, 1)
        self.step, self.stored, self.is_exact, self._wait = (
            step,
            stored,
            not self._wait,
            max(self._wait - 1, 0),
        )
        self._assemble[EXACT if self.is_exact else SEMIDEFINITE]()
        if self.pairs:
            self.pairs.assemble()
        if not self._take_blocks():
            self.distrust()
            self.assemble(step, stored)

    def solve(self, x: Array, b: Array, is_enough: Callable[[list[float]], bool]) -> float:
        """Returns b . x, or NaN if the matrix must be assembled again."""
        decrement, is_definite = self._iteration.descend(
            x.reshape(-1, 1), b.reshape(-1, 1), is_enough, self.pairs and self.pairs.couple
        )
        if self.is_exact and not is_definite:
            self.distrust()
            return math.nan
        return decrement

    def invalidate(self) -> None:
        """Have the matrix assembled again before it is next used."""
        self.step = 0.0

    def declare(self, state: State) -> None:
        """Declare the matrix and what it was assembled at. Its arrays are in this plan's own order."""
        state.declare_array("hessian.blocks", Role.WARM_START, self._blocks)
        state.declare_array("hessian.points", Role.WARM_START, self.then.points)
        state.declare_attribute("hessian.step_length", Role.WARM_START, self, "step")
        state.declare_attribute("hessian.elastic_energy", Role.WARM_START, self, "stored")
        state.declare_attribute("hessian.is_exact", Role.WARM_START, self, "is_exact")
        state.declare_attribute("hessian.assemblies_until_exact", Role.WARM_START, self, "_wait")
        state.declare_attribute("hessian.next_backoff", Role.WARM_START, self, "_patience")
        state.declare_loader("hessian", self._rebuild_levels)

    def _rebuild_levels(self, values: Values) -> None:
        self._take_blocks()
