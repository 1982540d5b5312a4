"""Chooses Implicit's substeps, so that BDF2 doesn't visibly damp slow motion.

BDF2 gives a vibration of frequency omega a damping ratio of (omega h)**3 / 4. In a vibration, a substep's
move dx changes the acceleration by da = -omega**2 dx. So Rayleigh's quotient, -sum(m da . dx) /
sum(m dx . dx), is the squared frequency of whatever dominates the motion, however long the substep was.

Both dx and da are first smoothed over a few frames. That leaves each vibration's quotient as it is, but keeps
a fast one of no visible size from passing, together with a slow one, for one of middling speed.

Each body has two motions, which are judged apart so that neither hides the other: that of its center of
mass, and that about its center.
"""

import math
from typing import NamedTuple

import numpy as np

from ...arrays import to_host
from ...runtime.devices import assign
from ...runtime.intrinsics import store_row
from ...runtime.kernels import kernel
from ...runtime.kinds import DeviceArray
from ...runtime.programs import prepare
from ..model.model import Model
from ..particles.particles import Particles
from ..particles.rows import vector_at
from ..state import Role, State
from ..vectors import add_scaled, scale, subtract
from .frame import DURATION, Frame, inverse_mass, zeros
from .objective import Objective
from .terms.inertia import internal_acceleration

MOST_SUBSTEPS = 32
"""The most substeps that "auto" gives one step."""
FIRST_SUBSTEPS = 4
"""The count of a first step, which has no motion to go by, and starts with a substep of Euler."""

# The damping ratio that BDF2 may add. It takes 50 substeps a period, and 0.3% of the swing in each period.
_DAMPING_RATIO = 5e-4
# It may also add this share of the damping that was asked for.
_SHARE_OF_DAMPING = 0.1
# A vibration whose period is under this many frames is left to die out. A frame is a step, up to 1/60 s.
_FEWEST_FRAMES_A_PERIOD = 5
_LONGEST_FRAME = 1 / 60
# A slow motion that is mixed with such vibrations takes at most this many substeps a frame, until they die.
_MOST_SUBSTEPS_IF_MIXED = 2
# A vibration is also left to die out if its amplitude is under this share of its body's size.
_LEAST_AMPLITUDE = 1e-5
# The motion is smoothed over this many frames.
_SMOOTHING_FRAMES = 3
# What was measured fades over this many seconds, which carries it past the turning points of a swing.
_MEMORY = 0.25
# With nothing left to follow, the count falls sooner.
_MEMORY_AT_REST = 0.05
# BDF2 needs substeps that grow no faster than this. Up to this many are taken for that reason alone.
_MOST_GROWTH = 2
_MOST_SUBSTEPS_FOR_GROWTH = 8
# The row of `_Motions` that is for the centers.
_CENTER = 0


class _Motions(NamedTuple):
    """Means by mass over each body. Row 0 is for its center, and row 1 for the motion about that.

    Attributes:
        squared_speeds: Those of v . v, for the smoothed velocity v.
        restoring: Those of -v . da/dt, which in a vibration is omega**2 times the squared speed.
        squared_jerks: Those of da/dt . da/dt, which is omega**2 times that again.
    """

    squared_speeds: np.ndarray
    restoring: np.ndarray
    squared_jerks: np.ndarray


def _is_slow(motions: _Motions, fastest: float) -> np.ndarray:
    """Return which motions vibrate at less than `fastest`, in bodies that as a whole do too."""
    excess = motions.restoring - fastest**2 * motions.squared_speeds
    return (motions.restoring > 0) & (excess < 0) & (excess.sum(axis=0) < 0)


def _is_visible(motions: _Motions, least_amplitudes: np.ndarray) -> np.ndarray:
    """Return which motions are large enough to follow. An amplitude is a speed over omega."""
    return motions.squared_speeds**2 > least_amplitudes**2 * motions.restoring


class _Smoothed(NamedTuple):
    """The motion of the last few frames, in rows of four.

    Attributes:
        jerks: The rates of change of the internal accelerations. Each row ends with a mass, or 0 for a pin.
        new_share: Its one entry is the weight of the newest substep.
    """

    velocities: DeviceArray
    jerks: DeviceArray
    new_share: DeviceArray


@kernel(cost=6)
def _smooth(i: int, frame: Frame, last_accelerations: DeviceArray, smoothed: _Smoothed) -> None:
    """Blend a particle's move in the base, and the change in its acceleration, into its smoothed motion."""
    per_mass = inverse_mass(frame.positions, i)
    if not per_mass:
        store_row(smoothed.velocities, 4 * i, (0.0, 0.0, 0.0, 0.0))
        store_row(smoothed.jerks, 4 * i, (0.0, 0.0, 0.0, 0.0))
        return
    old_share = 1 - smoothed.new_share[0]
    weight = smoothed.new_share[0] / frame.settings[DURATION]
    move = vector_at(frame.base, i)
    change = subtract(internal_acceleration(i, frame), vector_at(last_accelerations, i))
    velocity = add_scaled(scale(old_share, vector_at(smoothed.velocities, i)), weight, move)
    jerk = add_scaled(scale(old_share, vector_at(smoothed.jerks, i)), weight, change)
    store_row(smoothed.velocities, 4 * i, (*velocity, 0.0))
    store_row(smoothed.jerks, 4 * i, (*jerk, 1 / per_mass))


def _body_sizes(model: Model, num_bodies: int) -> np.ndarray:
    """Return the longest side of each body's box at rest."""
    lows = np.full((num_bodies, 3), np.inf)
    highs = np.full((num_bodies, 3), -np.inf)
    np.minimum.at(lows, model.structure.bodies, model.points)
    np.maximum.at(highs, model.structure.bodies, model.points)
    return (highs - lows).max(axis=1)


class SubstepChooser:
    """Follows the motion through each step, and chooses the next step's count from it."""

    def __init__(self, model: Model, particles: Particles, objective: Objective) -> None:
        self._objective = objective
        self._particles = particles
        self._bodies = particles.in_order(model.structure.bodies)[: particles.num_free]
        self._num_bodies = int(model.structure.bodies.max(initial=-1)) + 1
        sizes = _body_sizes(model, self._num_bodies)
        self._least_amplitudes = _LEAST_AMPLITUDE * np.where(sizes > 0, sizes, objective.extent or 1.0)
        self._smoothed = _Smoothed(particles.new_rows(), particles.new_rows(), zeros(1, particles.device))
        last_accelerations = objective.inertia.last_internal_accelerations
        smoothing = _smooth.over(0, particles.num_free, objective.frame, last_accelerations, self._smoothed)
        self._smooth = prepare(particles.device, smoothing)

        self._has_measured = False
        self._substeps_per_second = 0.0
        self._peak_squared_speeds = np.zeros((2, self._num_bodies))

    def count(self, dt: float) -> int:
        """Return how many substeps a step of `dt` seconds takes."""
        if not self._has_measured:
            return FIRST_SUBSTEPS
        wanted = dt * self._substeps_per_second
        last_substep = self._objective.inertia.last_duration
        if last_substep:
            wanted = max(wanted, min(dt / (_MOST_GROWTH * last_substep), _MOST_SUBSTEPS_FOR_GROWTH))
        return max(math.ceil(min(wanted, MOST_SUBSTEPS) - 1e-9), 1)

    def follow(self, dt: float, is_landing: bool) -> None:
        """Take in the substep that was just solved, before the particles move. It is part of a step of `dt`.

        An impact makes the motion before it obsolete.
        """
        smoothing_time = _SMOOTHING_FRAMES * min(dt, _LONGEST_FRAME)
        new_share = 1.0 if is_landing else -math.expm1(-self._objective.step.duration / smoothing_time)
        assign(self._smoothed.new_share, np.array([new_share]))
        self._smooth()

    def review(self, dt: float, damping: float, is_landing: bool) -> None:
        """Work out how short the substeps must be, at the end of a step of `dt` seconds.

        Args:
            damping: The rate at which the user has asked velocities to decay, in 1/s.
            is_landing: Whether there has just been an impact, which is no vibration of a body's center.
        """
        motions = self._motions()
        fade = math.exp(-dt / _MEMORY)
        self._peak_squared_speeds = np.maximum(motions.squared_speeds, fade * self._peak_squared_speeds)

        frame = min(dt, _LONGEST_FRAME)
        fastest = 2 * math.pi / (_FEWEST_FRAMES_A_PERIOD * frame)
        is_followed = _is_slow(motions, fastest) & _is_visible(motions, self._least_amplitudes)
        if is_landing:
            is_followed[_CENTER] = False

        # At a turning point only the overtones move. Dividing by the peak keeps them from deciding.
        omega = np.sqrt(motions.restoring[is_followed] / self._peak_squared_speeds[is_followed])
        damping_ratio = _DAMPING_RATIO + _SHARE_OF_DAMPING * damping / (2 * omega)
        rates = omega / np.cbrt(4 * damping_ratio)
        is_mixed = (motions.squared_jerks > fastest**2 * motions.restoring)[is_followed]
        rates[is_mixed] = np.minimum(rates[is_mixed], _MOST_SUBSTEPS_IF_MIXED / frame)

        wanted = float(rates.max(initial=0))
        kept = fade if is_followed.any() else math.exp(-dt / _MEMORY_AT_REST)
        self._substeps_per_second = max(wanted, kept * self._substeps_per_second)
        self._has_measured = True

    def _motions(self) -> _Motions:
        """Return the bodies' smoothed motions."""
        size = 4 * len(self._bodies)
        velocities = to_host(self._smoothed.velocities)[:size].reshape(-1, 4)[:, :3].T
        rows = to_host(self._smoothed.jerks)[:size].reshape(-1, 4)
        jerks = rows[:, :3].T
        masses = rows[:, 3]
        body_masses = np.bincount(self._bodies, masses, self._num_bodies)
        weights = masses / np.where(body_masses > 0, body_masses, 1)[self._bodies]

        def means(values: np.ndarray) -> np.ndarray:
            return np.bincount(self._bodies, weights * values, self._num_bodies)

        def parts(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            """Return each body's mean of some vectors, and each particle's difference from its body's."""
            centers = np.array([means(component) for component in vectors])
            return centers, vectors - centers[:, self._bodies]

        def products(one: tuple[np.ndarray, ...], other: tuple[np.ndarray, ...]) -> np.ndarray:
            of_centers = (one[0] * other[0]).sum(axis=0)
            about_centers = means((one[1] * other[1]).sum(axis=0))
            return np.array([of_centers, about_centers], float)

        velocity = parts(velocities)
        jerk = parts(jerks)
        return _Motions(products(velocity, velocity), -products(velocity, jerk), products(jerk, jerk))

    def declare(self, state: State) -> None:
        """Declare what is remembered of the motion."""
        role = Role.WARM_START
        self._particles.declare_rows(state, "motion.velocities", role, self._smoothed.velocities)
        self._particles.declare_rows(state, "motion.jerks", role, self._smoothed.jerks)
        state.declare_attribute("motion.has_measured", role, self, "_has_measured")
        state.declare_attribute("motion.substeps_per_second", role, self, "_substeps_per_second")
        state.declare(
            "motion.peak_squared_speeds",
            role,
            read=lambda: self._peak_squared_speeds,
            write=lambda peaks: setattr(self, "_peak_squared_speeds", peaks),
        )
