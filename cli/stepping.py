"""Which solver `simulate` runs, how hard it works, and the loop over the frames."""

import contextlib
import math
import time
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from rich.console import Console
from rich.progress import track

from ..solver import VBD, XPBD, ConvergenceWarning, Implicit, SimulationError, equilibrium
from .fields import start_tracks
from .interrupts import Interrupt
from .resuming import Checkpoints, Solver
from .scene import Scene, edge_lengths
from .takes import Take
from .terminal import note

_SOLVERS = {"xpbd": XPBD, "vbd": VBD, "implicit": Implicit}
_FEWEST_SUBSTEPS = 10
_MOST_SUBSTEPS = 250
_FRAMES_BETWEEN_CHECKS = 10
_BLOWN_UP_STRETCH = 20  # The mean length of the edges, over that at rest.
_FLAGS_BY_LIBRARY_WORDS = {'substeps="auto"': "--substeps auto", "the Implicit solver": "--solver implicit"}


class Outcome(NamedTuple):
    """How a run went, for its summary.

    Attributes:
        work: What was computed, in words.
        error: The solver's own measure of its error at the end.
        num_colors: The colors of its sweeps, or 0 for the implicit solver.
        crossings: The solver's count at the end, if there was a body or self-collision.
    """

    work: str
    seconds: float
    error: float
    num_colors: int = 0
    is_converged: bool = True
    crossings: int | None = None


@dataclass(frozen=True)
class Method:
    """The flags that choose the solver and its effort. Making one checks that they go together."""

    solver: str
    is_static: bool
    tolerance: float | None
    substeps: str | None
    iterations: int | None
    damping: float
    device: str
    dtype: str

    def __post_init__(self) -> None:
        if self.solver != "implicit" and (self.is_static or self.tolerance is not None):
            flag = "--static" if self.is_static else "--tolerance"
            raise ValueError(f"{flag} needs --solver implicit, not {self.solver}")
        if self.solver == "implicit" and (self.iterations is not None or self.substeps == "auto"):
            flag = "--substeps auto" if self.iterations is None else "--iterations"
            raise ValueError(f"{flag} is for xpbd and vbd; the implicit solver works to a --tolerance")
        if self.is_static and self.substeps is not None:
            raise ValueError("--substeps does not apply to --static")
        if self.substeps is not None and self.substeps != "auto":
            try:
                int(self.substeps)
            except ValueError:
                raise ValueError(f"--substeps takes a whole number or auto, not {self.substeps!r}") from None

    def _default_substeps(self, scene: Scene) -> int:
        """Return a number of substeps from the mesh's size and resolution alone.

        With a substep h, one sweep leaves hanging cloth with a strain of about g * extent * (h / edge)**2.
        This keeps that at 1%.
        """
        if self.solver == "implicit":
            return 1
        gravity = 9.81
        strain = 0.01
        extent = np.ptp(scene.solver_mesh.points[scene.connected], axis=0).max()
        substeps_per_second = math.sqrt(gravity * extent / strain) / scene.edge_length
        substeps = max(_FEWEST_SUBSTEPS, math.ceil(substeps_per_second / scene.flags.fps))
        if len(scene.solver_mesh.cells):
            substeps *= 3  # A solid's whole weight hangs on its pins, and XPBD tears if it lags far.
        if self.solver == "vbd":  # Its ten iterations do the work of some substeps.
            substeps = max(_FEWEST_SUBSTEPS, substeps // 2)
        return min(substeps, _MOST_SUBSTEPS)

    def shared_options(self, scene: Scene) -> dict[str, Any]:
        """Return the arguments that a solver and `equilibrium` both take."""
        options = scene.contact_options() | {"device": self.device}
        if self.tolerance is not None:
            options["tolerance"] = self.tolerance
        if self.iterations is not None:
            options["iterations"] = self.iterations
        return options

    def make_solver(self, scene: Scene) -> Solver:
        """Return a solver for the scene, at its start."""
        substeps: int | str
        if self.substeps is None:
            substeps = self._default_substeps(scene)
        elif self.substeps == "auto":
            substeps = "auto"
        else:
            substeps = int(self.substeps)
        options = self.shared_options(scene)
        solver_class = _SOLVERS[self.solver]
        return solver_class(scene.model, substeps=substeps, damping=self.damping, dtype=self.dtype, **options)


@contextlib.contextmanager
def _solver_warnings_as_notes() -> Iterator[None]:
    """Print each warning as a note when it comes, with flags in place of the library's arguments."""

    def show_warning(message: object, *_: object) -> None:
        text = str(message)
        for words, flag in _FLAGS_BY_LIBRARY_WORDS.items():
            text = text.replace(words, flag)
        note(text)

    with warnings.catch_warnings(action="always", category=ConvergenceWarning):
        warnings.showwarning = show_warning  # type: ignore[assignment]
        yield


def _move_bodies(sim: Solver, scene: Scene, frame: int) -> None:
    """Send each body that still moves toward its pose in `frame`."""
    # A resumed solver has colliders of its own, so they are found by their order. The bodies' come first.
    for collider, body in zip(sim.colliders, scene.bodies, strict=False):
        if frame <= body.last_moving_frame:
            sim.move_collider(collider, points=body.points_in(frame))


def _require_intact(sim: Solver, scene: Scene, take: Take, rest_length: float) -> None:
    """Raise if the latest frame has blown up. `rest_length` is the mean length of the edges at rest."""
    stretch = edge_lengths(scene.solver_mesh, take.positions[-1]).mean() / rest_length
    if stretch > _BLOWN_UP_STRETCH:
        raise SimulationError(
            f"the simulation blew up: by frame {take.done}, edges are {stretch:.3g} times too "
            f"long; raise --substeps (now {sim.substeps}) or the stiffness, or lower --density"
        )


def _add_frames(
    sim: Solver, scene: Scene, take: Take, checkpoints: Checkpoints, interrupt: Interrupt
) -> None:
    """Step the solver a frame at a time, with a progress bar, and write checkpoints as they fall due."""
    rest_length = edge_lengths(scene.solver_mesh, scene.solver_mesh.points).mean()
    console = Console(stderr=True)
    frames = range(take.done + 1, take.count + 1)
    for frame in track(
        frames, "simulating", console=console, transient=True, disable=not console.is_terminal
    ):
        _move_bodies(sim, scene, frame)
        sim.step(1 / scene.flags.fps)
        take.add(sim)
        is_last = frame == take.count or bool(interrupt.signal)
        is_checkpoint_due = checkpoints.is_due
        if frame % _FRAMES_BETWEEN_CHECKS == 0 or is_last or is_checkpoint_due:
            _require_intact(sim, scene, take, rest_length)
        if is_last:
            break
        if is_checkpoint_due:
            checkpoints.try_to_write(sim, take)


def simulate_frames(
    sim: Solver, scene: Scene, take: Take, checkpoints: Checkpoints, interrupt: Interrupt
) -> Outcome:
    """Add frames to `take` until it is full, or a signal has come."""
    frames_before = take.done
    start_time = time.perf_counter()
    with _solver_warnings_as_notes():
        _add_frames(sim, scene, take, checkpoints, interrupt)
        seconds = time.perf_counter() - start_time
        new_frames = take.done - frames_before
        # A solver that was loaded, and has made no step since, can't measure its error.
        error = sim.error if new_frames else checkpoints.saved_error

    frames = f"{new_frames} more frames" if frames_before else f"{new_frames} frames"
    substeps = "1 substep" if sim.substeps == 1 else f"{sim.substeps} substeps"
    return Outcome(
        work=f"{frames} of {substeps}",
        seconds=seconds,
        error=error,
        num_colors=0 if isinstance(sim, Implicit) else sim.coloring.num_colors,
        crossings=sim.crossings() if scene.bodies or sim.self_collision else None,
    )


def find_static_shape(method: Method, scene: Scene, field_tracks: list[str]) -> tuple[Take, Outcome]:
    """Find the shape in which the scene comes to rest. The take's two frames are those before and after."""
    start_time = time.perf_counter()
    with _solver_warnings_as_notes():
        rest = equilibrium(scene.model, **method.shared_options(scene))
    tracks = {"positions": scene.model.points[None].astype(method.dtype)}
    for name, loaded in start_tracks(rest, field_tracks, method.dtype).items():
        tracks[name] = 0 * loaded  # Before the load every field is zero, but what is NaN stays so.
    take = Take(tracks, done=0, count=1, every_frame=True)
    take.add(rest)
    seconds = time.perf_counter() - start_time
    return take, Outcome("the static shape", seconds, rest.error, is_converged=rest.converged)
