"""Lets contacts be listed and guarded once in several substeps, at a rate that follows the motion.

An *interval* is a run of substeps that share one list of contacts. The list is made in its first substep,
along the straight paths on which the points are then bound. Its other substeps only push those contacts
apart. After its last, the guard checks the straight paths to where the points really ended, so the guarantee
does not depend on how long an interval is.

The device chooses each length from the particles' speed, and ends an interval early if they leave their
paths. So the host never waits, and a run repeats.
"""

import math
from typing import NamedTuple

import numpy as np

from ...runtime.intrinsics import atomic_add, store_row
from ...runtime.kernels import kernel
from ...runtime.kinds import DeviceArray, i64
from ..particles.counter import LEFT
from ..particles.rows import INVERSE_MASS, STEP, ParticleRows, corrected, nudge, vector_at
from ..vectors import ZERO, add_scaled, dot, subtract
from . import counts as slots
from .colliders import PlacedCollider
from .counts import MOST_PASSES, as_flag, interval_length, is_stopped
from .faces import ColliderFaces
from .fixed_point import to_fixed
from .guarded import GuardedSurfaces
from .paths import Paths, exact_position
from .records import GUARD_ONLY, IDS_PER_CONTACT, STATUS, Records

# In this many seconds, gravity takes a point less than a tenth of a millimeter off a straight path.
_LONGEST_INTERVAL = 1 / 240
# In an interval, a point may travel so many times the distance by which it may stray from its path.
_TRAVEL_OVER_STRAYING = 4.0
# An interval ends before a particle has strayed by the reach, within which all that it may meet is listed.
_STRAYING_IN_ALLOWANCES = 2.0
# On a shape, a face that travels four times this far leaves its contact's plane by about the sink depth.
_STRAYING_IN_SINKS = 10.0
# An interval gets about this many passes at least, so a short one takes several in each substep.
_LEAST_PASSES_PER_INTERVAL = 8

# A step with many substeps offers about this many places for an interval to end, since the launches that
# list and guard contacts cost a GPU time even when they are skipped. A stride is laid out in full, though.
_ENDS_OFFERED = 48
_LONGEST_STRIDE = 8

PARTICLES_PER_STRAY = 32
"""One particle in so many may leave its path without ending the interval."""

PARTICLES_PER_CHUNK = 64
_PACE_SCALE = 2.0**60  # The integer for traveling a whole interval's distance in one substep.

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
        most_strays: So many particles may leave their paths before it ends early. The guard sees to them.
    """

    limits: DeviceArray
    counter: DeviceArray
    stride: int
    most_strays: int


def stride_for(substeps: int) -> int:
    """Return `Pacing.stride` for a step of so many substeps."""
    return min(max(substeps // _ENDS_OFFERED, 1), _LONGEST_STRIDE)


def passes_for(length: int) -> int:
    """Return how many passes each substep takes in an interval of so many."""
    return min(math.ceil(_LEAST_PASSES_PER_INTERVAL / length), MOST_PASSES)


def straying_allowed(faces: list[ColliderFaces], guarded: GuardedSurfaces | None) -> float:
    """Return how far a particle may leave the path along which contacts were listed, until the next list."""
    lengths = [_STRAYING_IN_SINKS * each.placed.definition.geometry.sink_depth for each in faces]
    if guarded:
        lengths.append(_STRAYING_IN_ALLOWANCES * guarded.allowance)
    return min(lengths)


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
    """Sum the mean fourth power of the share of an interval's distance that a particle travels in a substep.

    The fast particles decide that mean, but a few that tremble in a pinch don't.
    """
    first = chunk * PARTICLES_PER_CHUNK
    num_particles = len(state.positions) // 4 - 1
    pace_per_speed = state.settings[STEP] / (_TRAVEL_OVER_STRAYING * limits[_MOST_STRAYING])
    total = 0.0
    for i in range(first, min(first + PARTICLES_PER_CHUNK, num_particles)):
        velocity = vector_at(state.velocities, i)
        square = min(pace_per_speed * pace_per_speed * dot(velocity, velocity), 1.0)
        total += square * square
    atomic_add(counts, slots.PACE, to_fixed(_PACE_SCALE * total / num_particles))


@kernel(cost=1)
def schedule(event: int, counts: DeviceArray, pacing: Pacing) -> None:
    """Set the counts for the launches that follow an event. The one item that it covers is the event."""
    has_just_begun = counts[slots.SUBSTEPS_DONE] == 1
    if event == SPEED_MEASURED and has_just_begun:
        allowed_by_pace = math.sqrt(math.sqrt(_PACE_SCALE / max(counts[slots.PACE], 1)))
        most_substeps = i64(min(allowed_by_pace, pacing.limits[_MOST_SUBSTEPS]))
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
        ends = counts[slots.SUBSTEPS_AHEAD] == 0 or counts[slots.STRAYS] > pacing.most_strays
        counts[slots.SUBSTEPS_CUT] = counts[slots.SUBSTEPS_AHEAD] if ends else 0
        counts[slots.IS_CUT] = as_flag(counts[slots.SUBSTEPS_CUT] != 0)
        counts[slots.SUBSTEPS_AHEAD] -= counts[slots.SUBSTEPS_CUT]
        counts[slots.INTERVAL_ENDS] = as_flag(ends)
        counts[slots.OPEN] = as_flag(ends and not is_stopped(counts))
        counts[slots.STRAYS] = 0
        # The guard's trouble is nearly always local. But a single substep may be a long one, in which whole
        # piles are pressed together, and so all its contacts are listed and pushed again.
        counts[slots.EXTENDING] = as_flag(not has_just_begun)
    elif event == POINTS_CHECKED:
        counts[slots.WAS_OPEN] = counts[slots.OPEN]
        counts[slots.OPEN] = min(counts[slots.UNSAFE], counts[slots.EXTENDING])
        if counts[slots.OPEN]:
            counts[slots.UNSAFE] = 0
    elif event == LIST_EXTENDED:
        counts[slots.OPEN] = 0 if is_stopped(counts) else counts[slots.WAS_OPEN]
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
    """Count a particle that is so far off its path that it might meet what was not listed."""
    share_done = counts[slots.SUBSTEPS_DONE] / interval_length(counts)
    start = vector_at(paths.start, i)
    foreseen = add_scaled(start, share_done, subtract(vector_at(paths.end, i), start))
    strayed = subtract(exact_position(i, state.positions, state.remainders), foreseen)
    if dot(strayed, strayed) > limits[_MOST_STRAYING] ** 2:
        atomic_add(counts, slots.STRAYS, 1)


@kernel(cost=2)
def cut_listed_path(i: int, paths: Paths, counts: DeviceArray) -> None:
    """Shorten a point's listed path with its interval. The list covers any first part of the paths too."""
    share_done = counts[slots.SUBSTEPS_DONE] / (counts[slots.SUBSTEPS_DONE] + counts[slots.SUBSTEPS_CUT])
    start = vector_at(paths.start, i)
    end = add_scaled(start, share_done, subtract(vector_at(paths.listed_end, i), start))
    store_row(paths.listed_end, 4 * i, (*end, 0.0))


@kernel(cost=1)
def note_unmended(i: int, state: ParticleRows, unmended: DeviceArray) -> None:
    """Remember where the substeps left a particle, before the guard moves it."""
    store_row(unmended, 4 * i, (*vector_at(corrected(state), i), ZERO))


@kernel(cost=1)
def retire_contact(contact: int, records: Records) -> None:
    """Keep a contact for the guard to check, but let only those that are listed after it push."""
    records.ids[IDS_PER_CONTACT * contact + STATUS] = GUARD_ONLY


@kernel(cost=2)
def spread_mending(i: int, state: ParticleRows, unmended: DeviceArray, counts: DeviceArray) -> None:
    """Let what the guard has moved a particle count as a move over the whole interval.

    The next prediction turns a correction into velocity over one substep, which would fling the particle.
    """
    if state.positions[4 * i + INVERSE_MASS]:
        move = subtract(vector_at(corrected(state), i), vector_at(unmended, i))
        nudge(state.predicted, 4 * i, 1 - 1 / counts[slots.SUBSTEPS_DONE], move)
