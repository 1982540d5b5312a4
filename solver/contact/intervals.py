"""Lets contacts be listed and guarded once in several substeps, at a rate that follows the motion.

An *interval* is a run of substeps that share one list of contacts. The list is made in its first substep,
along the straight paths on which the points are then bound. Its other substeps only push those contacts
apart. After its last, the guard checks the straight paths to where the points really ended, so the guarantee
does not depend on how long an interval is.

The device chooses each length from the fastest particle, and ends an interval early if a particle leaves its
path. So the host never waits, and a run repeats.
"""

import math
from typing import NamedTuple

import numpy as np

from ...runtime.intrinsics import atomic_max, store_row
from ...runtime.kernels import kernel
from ...runtime.kinds import DeviceArray, i64
from ..particles.counter import LEFT
from ..particles.rows import INVERSE_MASS, STEP, ParticleRows, corrected, nudge, vector_at
from ..vectors import ZERO, add_scaled, dot, subtract
from . import counts as slots
from .colliders import PlacedCollider
from .counts import MOST_PASSES, as_flag, interval_length, is_stopped, set_flag
from .fixed_point import to_fixed
from .paths import Paths, exact_position

# In this many seconds, gravity takes a point less than a tenth of a millimeter off a straight path.
_LONGEST_INTERVAL = 1 / 240
# In an interval, a point may travel so many times the distance by which it may stray from its path.
_TRAVEL_OVER_STRAYING = 4.0
# An interval gets about this many passes at least, so a short one takes several in each substep.
_LEAST_PASSES_PER_INTERVAL = 8

# A step with many substeps offers about this many places for an interval to end, since the launches that
# list and guard contacts cost a GPU time even when they are skipped. A stride is laid out in full, though.
_ENDS_OFFERED = 48
_LONGEST_STRIDE = 8

PARTICLES_PER_CHUNK = 64
_PACE_SCALE = 2.0**30  # The integer for traveling a whole interval's distance in one substep.

# The entries of the limits, which the host sets for each step.
_MOST_SUBSTEPS = 0
_MOST_STRAYING = 1
NUM_LIMITS = 2

# The events after which `schedule` has something to decide.
SPEED_MEASURED = 0
CONTACTS_LISTED = 1
PASSES_DONE = 2
POINTS_CHECKED = 3
LIST_EXTENDED = 4
PATHS_CHECKED = 5


class Pacing(NamedTuple):
    """What the length of an interval depends on, besides the particles' speed.

    Attributes:
        limits: The most substeps in an interval, and how far a point may stray from its path in one.
        counter: The step's counter of substeps.
        stride: An interval can end only where the substeps that are left are a multiple of this.
    """

    limits: DeviceArray
    counter: DeviceArray
    stride: int


def stride_for(substeps: int) -> int:
    """Return `Pacing.stride` for a step of so many substeps."""
    return min(max(substeps // _ENDS_OFFERED, 1), _LONGEST_STRIDE)


def passes_for(length: int) -> int:
    """Return how many passes each substep takes in an interval of so many."""
    return min(math.ceil(_LEAST_PASSES_PER_INTERVAL / length), MOST_PASSES)


def _travel_of(placed: PlacedCollider, model_size: float) -> float:
    """Return a bound on how far a collider's surface moves in the next step."""
    pose = placed.pose
    goal = placed.goal
    if goal is pose:
        return 0.0
    travel = float(np.linalg.norm(goal.position - pose.position))
    if placed.is_mesh:
        travel += float(np.linalg.norm(goal.points - pose.points, axis=1).max())
        radius = np.linalg.norm(goal.points, axis=1).max()
    else:  # A SignedDistance has no size that we know, but only what is near the model matters.
        radius = np.linalg.norm(placed.definition.geometry.size) + model_size
    cosine = (np.trace(goal.rotation @ pose.rotation.T) - 1) / 2
    return travel + float(radius * np.arccos(np.clip(cosine, -1, 1)))


def limits_for(
    dt: float, substeps: int, most_straying: float, colliders: list[PlacedCollider], model_size: float
) -> tuple[float, float]:
    """Return `Pacing.limits` for a step of `dt` seconds, in which these colliders move to their goals."""
    most_substeps = substeps * min(_LONGEST_INTERVAL / dt, 1)
    travel = max((_travel_of(placed, model_size) for placed in colliders), default=0.0)
    if travel:
        most_substeps = min(most_substeps, substeps * _TRAVEL_OVER_STRAYING * most_straying / travel)
    return max(math.floor(most_substeps), 1), most_straying


@kernel(cost=2 * PARTICLES_PER_CHUNK, grain=1)
def measure_pace(chunk: int, state: ParticleRows, limits: DeviceArray, counts: DeviceArray) -> None:
    """Find the largest share of an interval's distance that a particle travels in one substep."""
    first = chunk * PARTICLES_PER_CHUNK
    num_particles = len(state.positions) // 4 - 1
    largest_square = 0.0
    for i in range(first, min(first + PARTICLES_PER_CHUNK, num_particles)):
        velocity = vector_at(state.velocities, i)
        largest_square = max(largest_square, dot(velocity, velocity))
    distance = _TRAVEL_OVER_STRAYING * limits[_MOST_STRAYING]
    pace = state.settings[STEP] * math.sqrt(largest_square) / distance
    atomic_max(counts, slots.PACE, to_fixed(_PACE_SCALE * pace))


@kernel(cost=1)
def schedule(event: int, counts: DeviceArray, pacing: Pacing) -> None:
    """Set the counts for the launches that follow an event. The one item that it covers is the event."""
    has_just_begun = counts[slots.SUBSTEPS_DONE] == 1
    if event == SPEED_MEASURED and has_just_begun:
        most_substeps = min(
            i64(_PACE_SCALE) // max(counts[slots.PACE], 1), i64(pacing.limits[_MOST_SUBSTEPS])
        )
        most_strides = max(most_substeps // pacing.stride, 1)
        # Share what is left of the step evenly, so that its last interval is not a short one.
        substeps_left = pacing.counter[LEFT]
        strides_left = (substeps_left + pacing.stride - 1) // pacing.stride
        intervals_left = (strides_left + most_strides - 1) // most_strides
        later_strides = strides_left - strides_left // intervals_left
        counts[slots.SUBSTEPS_AHEAD] = substeps_left - later_strides * pacing.stride - 1
        counts[slots.INTERVAL_ENDS] = 0
        counts[slots.PACE] = 0
    elif event == CONTACTS_LISTED and has_just_begun:
        has_work = counts[slots.OPEN] != 0 and counts[slots.HAS_CONTACTS] != 0
        for k in range(MOST_PASSES):
            is_needed = k * interval_length(counts) < _LEAST_PASSES_PER_INTERVAL
            counts[slots.PASSES + k] = as_flag(has_work and is_needed)
    elif event == PASSES_DONE:
        ends = counts[slots.SUBSTEPS_AHEAD] == 0 or counts[slots.HAS_STRAYED] != 0
        if ends:
            counts[slots.SUBSTEPS_AHEAD] = 0
        counts[slots.INTERVAL_ENDS] = as_flag(ends)
        counts[slots.OPEN] = as_flag(ends and not is_stopped(counts))
        counts[slots.HAS_STRAYED] = 0
    elif event == POINTS_CHECKED:
        # Some point strays in nearly every interval, so only its own contacts are listed again. A single
        # substep is retried instead, since it may be long, and pushing is all that keeps its surfaces apart.
        extends = counts[slots.UNSAFE] != 0 and not has_just_begun
        if extends:
            counts[slots.UNSAFE] = 0
        counts[slots.EXTENDING] = as_flag(extends)
        counts[slots.OPEN] = as_flag(extends)
    elif event == LIST_EXTENDED:
        counts[slots.EXTENDING] = 0
        counts[slots.OPEN] = as_flag(counts[slots.INTERVAL_ENDS] != 0 and not is_stopped(counts))
    elif event == PATHS_CHECKED:
        counts[slots.IS_MENDED] = as_flag(counts[slots.OPEN] != 0 and not has_just_begun)


@kernel(cost=3)
def foresee_end(i: int, state: ParticleRows, paths: Paths, counts: DeviceArray) -> None:
    """Let a particle's path end where its velocity takes it in the rest of the interval."""
    time_ahead = counts[slots.SUBSTEPS_AHEAD] * state.settings[STEP]
    position = exact_position(i, state.positions, state.remainders)
    store_row(paths.end, 4 * i, (*add_scaled(position, time_ahead, vector_at(state.velocities, i)), 0.0))


@kernel(cost=3)
def check_straying(
    i: int, state: ParticleRows, paths: Paths, limits: DeviceArray, counts: DeviceArray
) -> None:
    """Flag HAS_STRAYED if a particle is so far off its path that it might meet what was not listed."""
    share_done = counts[slots.SUBSTEPS_DONE] / interval_length(counts)
    start = vector_at(paths.start, i)
    foreseen = add_scaled(start, share_done, subtract(vector_at(paths.end, i), start))
    strayed = subtract(exact_position(i, state.positions, state.remainders), foreseen)
    if dot(strayed, strayed) > limits[_MOST_STRAYING] ** 2:
        set_flag(counts, slots.HAS_STRAYED)


@kernel(cost=1)
def note_unmended(i: int, state: ParticleRows, unmended: DeviceArray) -> None:
    """Remember where the substeps left a particle, before the guard moves it."""
    store_row(unmended, 4 * i, (*vector_at(corrected(state), i), ZERO))


@kernel(cost=2)
def spread_mending(i: int, state: ParticleRows, unmended: DeviceArray, counts: DeviceArray) -> None:
    """Let what the guard has moved a particle count as a move over the whole interval.

    The next prediction turns a correction into velocity over one substep, which would fling the particle.
    """
    if state.positions[4 * i + INVERSE_MASS]:
        move = subtract(vector_at(corrected(state), i), vector_at(unmended, i))
        nudge(state.predicted, 4 * i, 1 - 1 / counts[slots.SUBSTEPS_DONE], move)
