"""Which solver `simulate` runs, how hard it works, and the loop over the frames."""

import contextlib
import time
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ..plots.captions import counted
from ..solver import VBD, XPBD, ConvergenceWarning, Implicit, Simulation, SimulationError, equilibrium
from .fields import start_tracks
from .interrupts import Interrupt
from .progress import showing_progress
from .resuming import Checkpoints, Solver
from .scene import Scene, edge_lengths
from .schedule import Schedule
from .takes import Take
from .terminal import note
from .wording import errors_in_flags, in_flags

_SOLVERS: dict[str, Any] = {"xpbd": XPBD, "vbd": VBD, "implicit": Implicit}
_FRAMES_BETWEEN_CHECKS = 10
_BLOWN_UP_STRETCH = 20  # The mean length of the edges, over that at rest.


class Outcome(NamedTuple):
    """How a run went, for its summary.

    Attributes:
        method: The name of the solver.
        work: What was computed, in words.
        error: The solver's own measure of its error at the end.
        num_colors: The colors of its sweeps, or 0 for the implicit solver.
        crossings: The solver's count at the end, if there was a body or self-collision.
    """

    method: str
    work: str
    seconds: float
    error: float
    num_colors: int = 0
    is_converged: bool = True
    crossings: int | None = None


@dataclass(frozen=True)
class Method:
    """The flags that choose the solver and its effort. Making one checks that they go together.

    With no `solver`, `Simulation` picks one. With no `substeps` or `dtype`, the solver does.
    """

    solver: str | None
    is_static: bool
    tolerance: float | None
    substeps: str | None
    iterations: int | None
    damping: float
    device: str
    dtype: str | None

    def __post_init__(self) -> None:
        if self.solver != "implicit" and (self.is_static or self.tolerance is not None):
            flag = "--static" if self.is_static else "--tolerance"
            raise ValueError(f"{flag} needs --solver implicit, not {self.solver}")
        if self.solver == "implicit" and self.iterations is not None:
            raise ValueError("--iterations is for xpbd and vbd; the implicit solver works to a --tolerance")
        if self.is_static and self.substeps is not None:
            raise ValueError("--substeps does not apply to --static")
        if self.substeps is not None and self.substeps != "auto":
            try:
                int(self.substeps)
            except ValueError:
                raise ValueError(f"--substeps takes a whole number or auto, not {self.substeps!r}") from None

    def resuming(self, saved_flags: dict[str, Any]) -> "Method":
        """Return these flags, with a saved run's solver, substeps and precision where none is given."""
        return replace(
            self,
            solver=self.solver or saved_flags.get("--solver"),
            substeps=self.substeps or saved_flags.get("--substeps"),
            dtype=self.dtype or saved_flags.get("--dtype"),
        )

    def as_chosen(self, sim: Solver) -> "Method":
        """Return these flags, with what was chosen for a new solver where none is given."""
        return replace(
            self, solver=sim.method.lower(), substeps=self.substeps or "auto", dtype=sim.dtype.name
        )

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
        options = self.shared_options(scene)
        if self.substeps is not None and self.substeps != "auto":
            options["substeps"] = int(self.substeps)
        if self.dtype is not None:
            options["dtype"] = self.dtype
        make = Simulation if self.solver is None else _SOLVERS[self.solver]
        with errors_in_flags():
            return make(scene.model, damping=self.damping, **options)


@contextlib.contextmanager
def _solver_warnings_as_notes() -> Iterator[None]:
    """Print each warning as a note when it comes, with flags in place of the library's arguments."""

    def show_warning(message: object, *_: object) -> None:
        note(in_flags(message))

    with warnings.catch_warnings(action="always", category=ConvergenceWarning):
        warnings.showwarning = show_warning  # type: ignore[assignment]
        yield


def _require_intact(sim: Solver, scene: Scene, take: Take, rest_length: float) -> None:
    """Raise if the latest frame has blown up. `rest_length` is the mean length of the edges at rest."""
    stretch = edge_lengths(scene.solver_mesh, take.positions[-1]).mean() / rest_length
    if stretch > _BLOWN_UP_STRETCH:
        raise SimulationError(
            f"the simulation blew up: by frame {take.done}, edges are {stretch:.3g} times too "
            f"long; raise --substeps (now {sim.substeps}) or the stiffness, or lower --density"
        )


def _add_frames(
    sim: Solver, schedule: Schedule, take: Take, checkpoints: Checkpoints, interrupt: Interrupt
) -> set[int]:
    """Step the solver a frame at a time, with a progress bar, and write checkpoints as they fall due.

    Return the counts of substeps that the frames took.
    """
    scene = schedule.scene
    substep_counts = set()
    rest_length = edge_lengths(scene.solver_mesh, scene.solver_mesh.points).mean()
    with showing_progress(schedule, take.done) as show_progress:
        while take.done < take.count:
            schedule.step(sim, take)
            substep_counts.add(sim.substeps)
            show_progress(take.done)
            is_last = take.done == take.count or bool(interrupt.signal)
            is_checkpoint_due = checkpoints.is_due
            if take.done % _FRAMES_BETWEEN_CHECKS == 0 or is_last or is_checkpoint_due:
                _require_intact(sim, scene, take, rest_length)
            if is_last:
                break
            if is_checkpoint_due:
                checkpoints.try_to_write(sim, take)
    return substep_counts


def _describe_substeps(counts: set[int]) -> str:
    """Return the range of the frames' counts of substeps, such as "50 to 72 substeps"."""
    if len(counts) > 1:
        return f"{min(counts):,} to {max(counts):,} substeps"
    return counted(max(counts), "substeps")


def simulate_frames(
    sim: Solver, schedule: Schedule, take: Take, checkpoints: Checkpoints, interrupt: Interrupt
) -> Outcome:
    """Add frames to `take` until it is full, or a signal has come."""
    frames_before = take.done
    start_time = time.perf_counter()
    with _solver_warnings_as_notes():
        substep_counts = _add_frames(sim, schedule, take, checkpoints, interrupt)
        seconds = time.perf_counter() - start_time
        new_frames = take.done - frames_before
        # A solver that was loaded, and has made no step since, can't measure its error.
        error = sim.error if new_frames else checkpoints.saved_error

    frames = counted(new_frames, "more frames" if frames_before else "frames")
    return Outcome(
        method=sim.method,
        work=f"{frames} of {_describe_substeps(substep_counts or {sim.substeps})}",
        seconds=seconds,
        error=error,
        num_colors=0 if isinstance(sim, Implicit) else sim.coloring.num_colors,
        crossings=sim.crossings() if schedule.scene.bodies or sim.self_collision else None,
    )


def find_static_shape(method: Method, scene: Scene, field_tracks: list[str]) -> tuple[Take, Outcome]:
    """Find the shape in which the scene comes to rest. The take's two frames are those before and after."""
    start_time = time.perf_counter()
    with _solver_warnings_as_notes():
        rest = equilibrium(scene.model, **method.shared_options(scene))
    dtype = method.dtype or "float64"
    tracks = {"positions": scene.model.points[None].astype(dtype)}
    for name, loaded in start_tracks(rest, field_tracks, dtype).items():
        tracks[name] = 0 * loaded  # Before the load every field is zero, but what is NaN stays so.
    take = Take(tracks, done=0, count=1, every_frame=True)
    take.add(rest)
    seconds = time.perf_counter() - start_time
    return take, Outcome(
        Implicit.method, "the static shape", seconds, rest.error, is_converged=rest.converged
    )
