"""The inertial term, m |move - target|**2 / (2 h**2), and the integrators that set its h and its targets.

Let w be this step's duration over the last one's, c = w**2 / (1 + 2 w) and b = (1 + w) / (1 + 2 w). BDF2 is
then an Euler step of h = b * duration, from a state that has gone on by c times its last change. Implicit
Euler itself has w = 0.
"""

import math
from typing import NamedTuple

import numpy as np

from ....runtime.compiling import inline
from ....runtime.devices import assign
from ....runtime.intrinsics import load_row, store_row
from ....runtime.kernels import Launch, kernel
from ....runtime.kinds import DeviceArray
from ....runtime.programs import prepare
from ...particles.particles import Particles
from ...particles.rows import vector_at
from ...state import Role, State
from ...vectors import Vector, add, add_scaled, dot, scale, subtract
from ..frame import INVERSE_H2, Frame, Step, inverse_mass, split_row, zeros
from .term import Term

ACCELERATING, COASTING, STAYING = range(3)
"""The first guesses: a particle keeps the last step's acceleration, its velocity, or its place."""

# BDF2 is unstable in a step that is much longer than the last, so such a step is Euler's.
_MOST_BDF2_RATIO = 2.1
# `_Motion.settings` holds the fields of a `Step`, and then the kind of guess.
_PIN_SHARE = Step._fields.index("pin_share")
_GUESS = len(Step._fields)


class _Motion(NamedTuple):
    """The particles' motion, in rows of four, and the settings of the step.

    Attributes:
        accelerations: Those due to gravity and the user's forces.
        last_internal_accelerations: Those due to all other forces, in the last step.
    """

    velocities: DeviceArray
    accelerations: DeviceArray
    pin_targets: DeviceArray
    last_moves: DeviceArray
    last_velocity_changes: DeviceArray
    last_internal_accelerations: DeviceArray
    settings: DeviceArray


@inline
def inertial_stiffness(i: int, frame: Frame) -> float:
    """Return m / h**2 for a particle that is not a pin."""
    return frame.settings[INVERSE_H2] / inverse_mass(frame.positions, i)


@inline
def inertial_potential(stiffness: float, move: Vector, target: Vector) -> float:
    """Return the term's energy, less the target's own square, which in a long step would swamp the rest."""
    return stiffness * (dot(move, move) / 2 - dot(move, target))


@inline
def internal_acceleration(i: int, frame: Frame) -> Vector:
    """Return a free particle's acceleration in the base, less that of gravity and the user's forces."""
    return scale(frame.settings[INVERSE_H2], subtract(vector_at(frame.base, i), vector_at(frame.targets, i)))


@kernel(cost=6)
def _predict(i: int, frame: Frame, motion: _Motion) -> None:
    """Set a particle's inertial target, and put the first guess at its move in the base."""
    _, h, extrapolation, velocity_kept = load_row(motion.settings, 0)
    if not inverse_mass(frame.positions, i):
        way_left = subtract(vector_at(motion.pin_targets, i), vector_at(frame.positions, i))
        store_row(frame.base, 4 * i, (*scale(motion.settings[_PIN_SHARE], way_left), 0.0))
        return

    velocity = vector_at(motion.velocities, i)
    velocity = add_scaled(velocity, extrapolation, vector_at(motion.last_velocity_changes, i))
    coasting = add_scaled(scale(h * velocity_kept, velocity), extrapolation, vector_at(motion.last_moves, i))
    target = add_scaled(coasting, h * h, vector_at(motion.accelerations, i))
    guess = coasting
    if motion.settings[_GUESS] == ACCELERATING:
        guess = add_scaled(target, h * h, vector_at(motion.last_internal_accelerations, i))
    elif motion.settings[_GUESS] == STAYING:
        guess = 0.0, 0.0, 0.0
    store_row(frame.targets, 4 * i, (*target, 0.0))
    store_row(frame.base, 4 * i, (*guess, 0.0))


@kernel(cost=6)
def _arrive(i: int, frame: Frame, motion: _Motion) -> None:
    """Move a particle by its move in the base, and set its velocity and its history."""
    duration, h, extrapolation, _ = load_row(motion.settings, 0)
    move = vector_at(frame.base, i)
    start, per_mass = split_row(frame.positions, 4 * i)
    end = add(start, move)
    if per_mass:
        velocity = scale(1 / h, add_scaled(move, -extrapolation, vector_at(motion.last_moves, i)))
        velocity_change = subtract(velocity, vector_at(motion.velocities, i))
        acceleration = scale(1 / (h * h), subtract(move, vector_at(frame.targets, i)))
        store_row(motion.last_velocity_changes, 4 * i, (*velocity_change, 0.0))
        store_row(motion.last_internal_accelerations, 4 * i, (*acceleration, 0.0))
        store_row(motion.last_moves, 4 * i, (*move, 0.0))
    else:
        velocity = scale(1 / duration, move)
        pin_target = vector_at(motion.pin_targets, i)
        if subtract(pin_target, start) == move:
            end = pin_target  # The sum may miss it by a rounding.
    store_row(frame.positions, 4 * i, (*end, per_mass))
    store_row(motion.velocities, 4 * i, (*velocity, 0.0))


class Inertia(Term):
    """The inertial term, with the history of the last step that BDF2 and the first guess need.

    It acts on each particle alone, so `particle_sums` adds its gradient and its Hessian.
    """

    def __init__(self, particles: Particles, frame: Frame) -> None:
        self._particles = particles
        self._frame = frame
        self._settings = np.zeros(_GUESS + 1)
        self._motion = _Motion(
            velocities=particles.velocity_rows,
            accelerations=particles.acceleration_rows,
            pin_targets=particles.pin_target_rows,
            last_moves=particles.new_rows(),
            last_velocity_changes=particles.new_rows(),
            last_internal_accelerations=particles.new_rows(),
            settings=zeros(self._settings.size, particles.device),
        )
        self._predict = prepare(particles.device, _predict.over(0, particles.count, frame, self._motion))
        self.last_duration = 0.0

    @property
    def last_internal_accelerations(self) -> DeviceArray:
        """Rows of what `internal_acceleration` was in the last step."""
        return self._motion.last_internal_accelerations

    def next_step(self, duration: float, pin_share: float, damping: float, is_bdf2: bool) -> Step:
        """Return the Euler step that the integrator takes to cover `duration` seconds."""
        ratio = 0.0
        if is_bdf2 and duration < _MOST_BDF2_RATIO * self.last_duration:
            ratio = duration / self.last_duration
        h = duration * (1 + ratio) / (1 + 2 * ratio)
        extrapolation = ratio**2 / (1 + 2 * ratio)
        return Step(duration, h, extrapolation, math.exp(-damping * h), pin_share)

    def begin(self, step: Step) -> None:
        self._settings[:_GUESS] = step

    def predict(self, guess: int) -> None:
        """Set the inertial targets, and put one kind of first guess in the base."""
        self._settings[_GUESS] = guess
        assign(self._motion.settings, self._settings)
        self._predict()

    def arrival_launches(self) -> list[Launch]:
        return [_arrive.over(0, self._particles.count, self._frame, self._motion)]

    def forget(self, is_moved: bool) -> None:
        self.last_duration = 0.0
        if is_moved:
            self._particles.clear_rows(self._motion.last_internal_accelerations)

    def declare(self, state: State) -> None:
        """Declare the history of the last step."""
        motion = self._motion
        declare_rows = self._particles.declare_rows
        declare_rows(state, "history.moves", Role.WARM_START, motion.last_moves)
        declare_rows(state, "history.velocity_changes", Role.WARM_START, motion.last_velocity_changes)
        declare_rows(
            state, "history.internal_accelerations", Role.WARM_START, motion.last_internal_accelerations
        )
        state.declare_attribute("history.duration", Role.WARM_START, self, "last_duration")
