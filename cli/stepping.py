"""Which solver `simulate` runs, and how hard it works."""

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

from ..meshes import Mesh
from ..solver import VBD, XPBD, ConvergenceWarning, Implicit, Model, SimulationError, equilibrium
from .bodies import Body
from .fields import first_frame
from .interrupts import Interrupt
from .resuming import Checkpoints
from .takes import Take
from .terminal import note

_MOST_SUBSTEPS = 250
_AS_FLAGS = {'substeps="auto"': "--substeps auto", "the Implicit solver": "--solver implicit"}


class Outcome(NamedTuple):
    work: str
    seconds: float
    error: float
    colors: int = 0
    is_converged: bool = True
    crossings: int | None = None


def edge_lengths(mesh: Mesh, points: np.ndarray) -> np.ndarray:
    return np.linalg.norm(points[mesh.edges[:, 0]] - points[mesh.edges[:, 1]], axis=1)


def largest_strain(mesh: Mesh, points: np.ndarray) -> float:
    """Of any edge that is long enough for rounding not to decide it."""
    now, rest = edge_lengths(mesh, points), edge_lengths(mesh, mesh.points)
    counts = rest > 1e-3 * rest.mean()
    return float(np.abs(now[counts] / rest[counts] - 1).max())


@contextlib.contextmanager
def _warnings_as_notes() -> Iterator[None]:
    def show(message: object, *_: Any) -> None:
        for words, flag in _AS_FLAGS.items():
            message = str(message).replace(words, flag)
        note(message)

    with warnings.catch_warnings(action="always", category=ConvergenceWarning):
        warnings.showwarning = show  # type: ignore[assignment]
        yield


@dataclass(frozen=True)
class Method:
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
        try:
            int("1" if self.substeps in (None, "auto") else str(self.substeps))
        except ValueError:
            raise ValueError(f"--substeps takes a whole number or auto, not {self.substeps!r}") from None

    def _quick_substeps(self, mesh: Mesh, edge: float, fps: float) -> int:
        """A sweep leaves hanging cloth with a strain of about g * extent * (h / edge)**2. Keep it at 1%."""
        extent = np.ptp(mesh.points[mesh.edges.ravel()], axis=0).max()
        wanted = max(10, math.ceil(math.sqrt(9.81 * extent / 0.01) / edge / fps))
        if len(mesh.cells):  # A solid's whole weight hangs on its pins, and XPBD tears if it lags far.
            wanted *= 3
        if self.solver == "vbd":  # Its ten iterations do the work of some substeps.
            wanted = max(10, wanted // 2)
        return min(wanted, _MOST_SUBSTEPS)

    def _options(self, obstacles: dict[str, Any]) -> dict[str, Any]:
        given = {"tolerance": self.tolerance, "iterations": self.iterations, "device": self.device}
        return obstacles | {name: value for name, value in given.items() if value is not None}

    def simulation(self, model: Model, obstacles: dict[str, Any], mesh: Mesh, edge: float, fps: float) -> Any:
        substeps: Any = self.substeps
        if substeps is None:
            substeps = 1 if self.solver == "implicit" else self._quick_substeps(mesh, edge, fps)
        return {"xpbd": XPBD, "vbd": VBD, "implicit": Implicit}[self.solver](
            model,
            substeps=substeps if substeps == "auto" else int(substeps),
            damping=self.damping,
            dtype=self.dtype,
            **self._options(obstacles),
        )

    def run(
        self,
        sim: Any,
        take: Take,
        mesh: Mesh,
        fps: float,
        bodies: list[Body],
        checkpoints: Checkpoints,
        interrupt: Interrupt,
    ) -> Outcome:
        """Adds frames to `take` until it is full, or a signal has come."""
        first, rest, start = take.done, edge_lengths(mesh, mesh.points).mean(), time.perf_counter()
        console = Console(stderr=True)
        shown: Any = {"console": console, "transient": True, "disable": not console.is_terminal}
        with _warnings_as_notes():
            for frame in track(range(first + 1, take.count + 1), "simulating", **shown):
                for collider, body in zip(sim.colliders, bodies, strict=False):
                    if frame <= body.last_moving_frame:
                        sim.move_collider(collider, points=body.points_in(frame))
                sim.step(1 / fps)
                take.add(sim)
                is_last, is_due = frame == take.count or bool(interrupt.signal), checkpoints.is_due
                is_checked = frame % 10 == 0 or is_last or is_due
                if is_checked and (stretched := edge_lengths(mesh, take.positions[-1]).mean() / rest) > 20:
                    raise SimulationError(
                        f"the simulation blew up: by frame {frame}, edges are {stretched:.3g} times too "
                        f"long; raise --substeps (now {sim.substeps}) or the stiffness, or lower --density"
                    )
                if is_last:
                    break
                if is_due:
                    checkpoints.try_to_write(sim, take)
            seconds, error = (
                time.perf_counter() - start,
                sim.error if take.done > first else checkpoints.error,
            )
        more = " more" * bool(first)
        work = f"{take.done - first}{more} frames of {sim.substeps} substep{'s' * (sim.substeps != 1)}"
        colors = 0 if self.solver == "implicit" else sim.coloring.num_colors
        crossings = sim.crossings() if bodies or sim.self_collision else None
        return Outcome(work, seconds, error, colors, crossings=crossings)

    def settle(self, model: Model, obstacles: dict[str, Any], fields: list[str]) -> tuple[Take, Outcome]:
        """Its two frames are the shapes before and after."""
        start = time.perf_counter()
        with _warnings_as_notes():
            rest = equilibrium(model, **self._options(obstacles))
        unloaded = {name: 0 * track for name, track in first_frame(rest, fields, self.dtype).items()}
        take = Take({"positions": model.points[None].astype(self.dtype)} | unloaded, 0, 1, True)
        take.add(rest)
        return take, Outcome("the static shape", time.perf_counter() - start, rest.error, 0, rest.converged)
