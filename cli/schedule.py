"""What happens in each frame of a run: sewing, then settling, and then the colliders' motion.

    frame    0 ......... sewn_frame ......... dressed_frame ................ last_frame
    phase       sewing              settling                   simulating
    gravity     none                full                       full
    damping     heavy               heavy                      --damping
    wind        none                none                       --wind
    colliders   first pose          first pose                 playing

If a collider moves, the frames before `dressed_frame` are a pre-roll. `--frames` doesn't count them and the
outputs leave them out, so that an output's frames line up with the collider's.
"""

import math
from dataclasses import dataclass

import numpy as np

from ..arrays import to_host
from .garments import GRAVITY
from .materials import wind_of
from .parsing import AUTO, NONE
from .resuming import Dressing, SavedRun, Solver
from .scene import Scene
from .takes import Clip, Take

_DEFAULT_FRAMES = 120

# A garment of size L swings at about omega = sqrt(g / L) radians a second, which sets its scales.
_CRITICAL_DAMPING = 2.0  # Times omega. With less it would swing on, and with more it would sink slowly.
_REST_SPEED = 0.01  # Times omega L. From there it has about 1% of its size left to go.
_QUIET_TIME = 0.3  # Over omega. It must be slow for this long, since a fall starts slowly too.
_LONGEST_SETTLING = 10.0  # Over omega.


def _whole_frames(seconds: float, fps: float) -> int:
    """Return how many frames cover this time, where rounding error adds none."""
    return math.ceil(seconds * fps - 1e-6)


def _plan_dressing(scene: Scene) -> Dressing:
    """Return the phases of a new run. One that neither sews nor settles is dressed at frame 0."""
    fps = scene.flags.fps
    size = float(np.ptp(scene.solver_mesh.points[scene.connected], axis=0).max())
    omega = math.sqrt(GRAVITY / size)
    settle = scene.flags.garment.settle
    if settle is None:
        settle = AUTO if scene.sewing and scene.bodies else NONE
    if settle == AUTO:
        settling_seconds = _LONGEST_SETTLING / omega
    else:
        settling_seconds = 0.0 if settle == NONE else float(settle)
    sewn_frame = _whole_frames(scene.sewing.seconds, fps) if scene.sewing else 0
    return Dressing(
        sewn_frame=sewn_frame,
        dressed_frame=sewn_frame + _whole_frames(settling_seconds, fps),
        damping=_CRITICAL_DAMPING * omega,
        rest_speed=_REST_SPEED * omega * size if settle == AUTO else 0.0,
        quiet_frames_needed=max(_whole_frames(_QUIET_TIME / omega, fps), 2),
    )


@dataclass(frozen=True)
class Schedule:
    """The phases of one run. Frames are numbered from the very start, with any pre-roll.

    Attributes:
        dressing: Where its first two phases end, which `step` keeps up to date.
        num_frames: The value of `--frames`, if that was given.
        damping: The value of `--damping`.
        is_from_earlier_release: Whether it goes on from a checkpoint of a release that had no phases.
    """

    scene: Scene
    dressing: Dressing
    num_frames: int | None
    damping: float
    is_from_earlier_release: bool

    @staticmethod
    def of(scene: Scene, num_frames: int | None, damping: float, saved: SavedRun | None) -> "Schedule":
        """Return the schedule of a new run, or that of a `saved` one as far as it has come."""
        dressing = saved.record.dressing if saved else _plan_dressing(scene)
        return Schedule(scene, dressing or Dressing(), num_frames, damping, dressing is None)

    @property
    def motion_frames(self) -> int:
        """How many frames the longest of the colliders' animations takes."""
        return max(
            (_whole_frames(body.seconds, self.scene.flags.fps) for body in self.scene.bodies), default=0
        )

    @property
    def preroll(self) -> int:
        """How many frames come before those that `--frames` counts. It falls if the cloth settles early."""
        return self.dressing.dressed_frame if self.motion_frames else 0

    @property
    def last_frame(self) -> int:
        """The frame at which the run ends. It falls if the cloth settles early."""
        if self.num_frames is not None:
            return self.preroll + self.num_frames
        if self.is_from_earlier_release:
            return _DEFAULT_FRAMES
        if self.preroll:
            return self.preroll + self.motion_frames
        return max(_DEFAULT_FRAMES, self.dressing.dressed_frame, self.motion_frames)

    def phase_of(self, frame: int) -> str:
        """Return "sewing", "settling" or "simulating": what the step that ends in this frame does."""
        if frame <= self.dressing.sewn_frame:
            return "sewing"
        return "settling" if frame <= self.dressing.dressed_frame else "simulating"

    def name_of(self, frame: int) -> str:
        """Return a frame as the user counts it, such as "frame 3" or "frame 3 of the pre-roll"."""
        return f"frame {frame} of the pre-roll" if frame < self.preroll else f"frame {frame - self.preroll}"

    def describe(self, frame: int) -> str:
        """Return how far a run at this frame has come, such as "frame 3 of 120"."""
        if frame < self.preroll:
            return self.name_of(frame)
        return f"{self.name_of(frame)} of {self.last_frame - self.preroll}"

    def _set_conditions(self, sim: Solver, frame: int) -> None:
        """Give the solver the gravity, damping and wind of a frame's phase, where it has others."""
        phase = self.phase_of(frame)
        gravity = (0.0, 0.0 if phase == "sewing" else -GRAVITY, 0.0)
        if sim.gravity != gravity:
            sim.gravity = gravity
        damping = self.damping if phase == "simulating" else max(self.damping, self.dressing.damping)
        if sim.damping != damping:
            sim.damping = damping
        wind = wind_of(self.scene.flags.material, self.scene.placement.rotation)
        if wind is not None and frame in (1, self.dressing.dressed_frame + 1):
            sim.wind = wind if phase == "simulating" else (0.0, 0.0, 0.0)

    def _move_bodies(self, sim: Solver, frame: int) -> None:
        """Send each body that still moves toward its pose in `frame`."""
        collider_frame = self.dressing.collider_frame(frame)
        # A resumed solver has colliders of its own, so they are found by their order. The bodies' come first.
        for collider, body in zip(sim.colliders, self.scene.bodies, strict=False):
            if 0 < collider_frame <= body.last_moving_frame:
                sim.move_collider(collider, points=body.points_in(collider_frame))

    def _watch_for_rest(self, moves: np.ndarray, frame: int) -> None:
        """End the settling at this frame, if the cloth has been slow for long enough.

        Its `moves` over the whole frame are measured, since velocities also hold the jitter of contact.
        """
        dressing = self.dressing
        mean_square = np.average(np.square(moves, dtype=float).sum(axis=1), weights=self.scene.model.masses)
        dressing.speed = math.sqrt(mean_square) * self.scene.flags.fps
        dressing.quiet_frames = dressing.quiet_frames + 1 if dressing.speed < dressing.rest_speed else 0
        if dressing.is_at_rest:
            dressing.dressed_frame = frame

    def step(self, sim: Solver, take: Take) -> None:
        """Simulate the take's next frame, and add it."""
        frame = take.done + 1
        if self.dressing.dressed_frame:
            self._set_conditions(sim, frame)
        self._move_bodies(sim, frame)
        before = to_host(sim.positions) if self.phase_of(frame) == "settling" else None
        sim.step(1 / self.scene.flags.fps)
        take.add(sim)
        if before is not None:
            self._watch_for_rest(take.positions[-1] - before, frame)
            take.count = self.last_frame

    def clip(self, take: Take, with_preroll: bool) -> Clip:
        """Return the frames for the outputs. A run that stopped in its pre-roll has only that to show."""
        first = 0 if with_preroll or take.done < self.preroll else self.preroll
        frames = range(first, take.done + 1)
        # An earlier release left its seams as they were, and so do the runs that it began.
        first_closed = take.done + 1 if self.is_from_earlier_release else self.dressing.sewn_frame
        return Clip(
            tracks={name: track[-len(frames) :] for name, track in take.tracks.items()},
            collider_frames=[self.dressing.collider_frame(frame) for frame in frames],
            open_frames=sum(frame < first_closed for frame in frames),
            preroll=min(take.done, self.preroll) - first,
        )
