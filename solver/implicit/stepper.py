"""One step of implicit Euler or BDF2: its inertial targets, its first guess, and the state that it leaves.

With c = w**2 / (1 + 2 w) and b = (1 + w) / (1 + 2 w), where w is this step's length over the last one's, BDF2
is an Euler step of length b h from a state that has gone on by c times its last change. Euler has w = 0.
"""

import math
from typing import NamedTuple

import numpy as np

from ...arrays import to_device
from ...runtime.devices import assign
from ...runtime.intrinsics import load_row, store_row
from ...runtime.kernels import kernel
from ...runtime.kinds import Array
from ...runtime.programs import prepare
from ..contact.colliders import Colliders
from ..contact.contacts import Contacts
from ..model.model import Model
from ..particles.particles import Particles
from ..state import Role, State
from ..vectors import add, add_scaled, scale, subtract
from .contacts import keep_forces
from .frame import Frame
from .newton import minimize
from .objective import Objective, Totals
from .surfaces import Surfaces

_STEP, _DURATION, _CARRIED, _KEPT, _SHARE, _GUESS, _NUMBERS = range(7)
_ACCELERATING, _COASTING, _STAYING = range(3)
_MOST_ITERATIONS = 60
_ROUGH = 0.1, 15  # A tolerance and iterations.


class _Motion(NamedTuple):
    """In rows of four. `moved`, `gained` in velocity and acceleration `borne` are the last step's."""

    velocities: Array
    accelerations: Array
    pin_targets: Array
    moved: Array
    gained: Array
    borne: Array
    numbers: Array


@kernel(cost=6)
def _predict(i: int, frame: Frame, motion: _Motion) -> None:
    (step, _, carried, kept), at = load_row(motion.numbers, 0), 4 * i
    if not frame.positions[at + 3]:
        left = subtract(load_row(motion.pin_targets, at)[:3], load_row(frame.positions, at)[:3])
        store_row(frame.base, at, (*scale(motion.numbers[_SHARE], left), 0.0))
        return
    velocity = add_scaled(load_row(motion.velocities, at)[:3], carried, load_row(motion.gained, at)[:3])
    guess = add_scaled(scale(step * kept, velocity), carried, load_row(motion.moved, at)[:3])
    target = add_scaled(guess, step * step, load_row(motion.accelerations, at)[:3])
    if motion.numbers[_GUESS] == _ACCELERATING:
        guess = add_scaled(target, step * step, load_row(motion.borne, at)[:3])
    elif motion.numbers[_GUESS] == _STAYING:
        guess = 0.0, 0.0, 0.0
    store_row(frame.targets, at, (*target, 0.0))
    store_row(frame.base, at, (*guess, 0.0))


@kernel(cost=6)
def _arrive(i: int, frame: Frame, motion: _Motion) -> None:
    (step, duration, carried, _), at = load_row(motion.numbers, 0), 4 * i
    move, row = load_row(frame.base, at)[:3], load_row(frame.positions, at)
    position, velocity = add(row[:3], move), scale(1 / duration, move)
    if row[3]:
        velocity = scale(1 / step, add_scaled(move, -carried, load_row(motion.moved, at)[:3]))
        store_row(motion.gained, at, (*subtract(velocity, load_row(motion.velocities, at)[:3]), 0.0))
        store_row(
            motion.borne,
            at,
            (*scale(1 / (step * step), subtract(move, load_row(frame.targets, at)[:3])), 0.0),
        )
        store_row(motion.moved, at, (*move, 0.0))
    else:
        target = load_row(motion.pin_targets, at)[:3]
        position = target if subtract(target, row[:3]) == move else position
    store_row(frame.positions, at, (*position, row[3]))
    store_row(motion.velocities, at, (*velocity, 0.0))


class Stepper:
    """`solve` changes no state until `arrive` is called."""

    def __init__(
        self, model: Model, particles: Particles, colliders: Colliders, contacts: Contacts | None
    ) -> None:
        self.objective, self._particles, self._colliders = (
            Objective(model, particles, colliders),
            particles,
            colliders,
        )
        frame, device = self.objective.frame, particles.device
        self._history = [to_device(np.zeros(particles.position_rows.size), device) for _ in range(3)]
        rows = particles.velocity_rows, particles.acceleration_rows, particles.pin_target_rows, *self._history
        self._motion = motion = _Motion._make([*rows, to_device(np.zeros(_NUMBERS), device)])
        self._predict = prepare(device, _predict.over(0, particles.count, frame, motion))
        self._weight = to_device(np.zeros(1), device)
        self.surfaces = Surfaces(contacts, particles, self.objective) if contacts else None
        self._arrive = prepare(
            device,
            _arrive.over(0, particles.count, frame, motion),
            *(
                keep_forces.over(0, particles.num_free, frame, p.tables, n, self._weight)
                for n, p in enumerate(colliders.analytic)
            ),
        )
        self._numbers = np.zeros(_NUMBERS)
        self._last_duration = self._last_effort = 0.0

    def _guess(self, kind: int) -> Totals:
        self._numbers[_GUESS] = kind
        assign(self._motion.numbers, self._numbers)
        self._predict()
        return self.objective.evaluate(0, is_first=True)

    def _best_guess(self) -> Totals:
        """The last step's acceleration, unless that touches a collider or strains much more than that did."""
        found = self._guess(_ACCELERATING)
        if not found.pressed and found.stored <= 4 * self._last_effort + found.inertia + self.objective.noise:
            return found
        guesses = found, self._guess(_COASTING), self._guess(_STAYING)
        best = int(np.argmin(np.nan_to_num([each.energy - each.pressed for each in guesses], nan=np.inf)))
        return guesses[best] if best == _STAYING else self._guess(best)

    def solve(
        self,
        duration: float,
        share: float,
        damping: float,
        is_bdf2: bool,
        tolerance: float,
        stays: bool = False,
    ) -> float:
        """Returns the error. Pins go `share` of the way that is left. With `stays`, the guess is no move."""
        # BDF2 is unstable where a step is much longer than the last.
        ratio = duration / self._last_duration if is_bdf2 and duration < 2.1 * self._last_duration else 0.0
        step, objective = duration * (1 + ratio) / (1 + 2 * ratio), self.objective
        self._numbers[:_GUESS] = (
            step,
            duration,
            ratio**2 / (1 + 2 * ratio),
            math.exp(-damping * step),
            share,
        )
        objective.begin(step, duration)
        if objective.loads:
            objective.loads.begin(self._numbers[_KEPT])
        if self.surfaces:
            self.surfaces.begin(duration)
        if not math.isfinite((found := self._guess(_STAYING) if stays else self._best_guess()).energy):
            return math.nan
        error = math.nan
        for is_rough in self.surfaces.rounds() if self.surfaces else [False]:
            if self.surfaces:
                found = objective.evaluate(0, is_first=True)
            if found.intruding:  # Firm colliders would flatten all that the guess has pushed into them.
                objective.make_colliders(firm=False)
                minimize(objective, objective.evaluate(0, is_first=True), 0.3, 4)
                objective.make_colliders(firm=True)
                found = objective.evaluate(0, is_first=True)
            work = (max(tolerance, _ROUGH[0]), _ROUGH[1]) if is_rough else (tolerance, _MOST_ITERATIONS)
            self._found, error = minimize(objective, found, *work)
        return error

    def arrive(self, substep: float = 0.0) -> None:
        """`substep` is the length of one that is not cut, in which forces on colliders are counted."""
        assign(self._weight, np.array([weight := substep * self._numbers[_DURATION]]))
        if self.surfaces:
            self.surfaces.arrive(weight)
        self._arrive()
        self._last_duration, self._last_effort = (
            self._numbers[_DURATION],
            self._found.stored + self._found.inertia,
        )

    def forget(self, is_moved: bool) -> None:
        """The state was assigned, so the last step says nothing of the next."""
        self._last_duration = 0.0
        if is_moved:
            for array in (
                self._motion.borne,
                *(placed.tables.corrections for placed in self._colliders.analytic),
            ):
                assign(array, np.zeros(array.size))

    def declare(self, state: State) -> None:
        """Declare what is remembered of the last step, for BDF2 and for the first guess, and the Hessian."""
        motion = self._motion
        self._particles.declare_rows(state, "history.moves", Role.WARM_START, motion.moved)
        self._particles.declare_rows(state, "history.velocity_changes", Role.WARM_START, motion.gained)
        self._particles.declare_rows(state, "history.internal_accelerations", Role.WARM_START, motion.borne)
        state.declare_attribute("history.duration", Role.WARM_START, self, "_last_duration")
        state.declare_attribute("history.energy", Role.WARM_START, self, "_last_effort")
        self.objective.hessian.declare(state)
