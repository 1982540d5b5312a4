"""`colorsweep solve`: solve a sparse linear system from a Matrix Market file."""

import contextlib
import functools
import time
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from ..arrays import to_device, to_host
from ..arrays.arguments import real_number
from ..meshes.formats.matrix_market import read_matrix
from ..meshes.formats.source import Source
from ..meshes.formats.vectors import read_vectors
from ..meshes.writing import atomic_write
from ..plots.captions import counted
from ..plots.convergence import plot_residuals
from ..plots.figure import PICTURE_TYPES
from ..runtime.devices import checked_device
from ..solver import ConvergenceWarning, GaussSeidel, Multigrid, Solution
from ..solver.linear.stopping import Callback
from .interrupts import stopping_afterward
from .outputs import Inputs, Writers, check_output, write_all
from .terminal import EXIT_FAILED, announce_compiling, note, printable, say, say_written, warnings_as_notes

if TYPE_CHECKING:
    from scipy.sparse import sparray

_SECONDS_BETWEEN_NOTES = 5


@dataclass(frozen=True)
class Method:
    """How to solve. `name` is "multigrid" or "gauss-seidel", and the other fields are the flags."""

    name: str
    block: int | None
    near_null: Path | None
    rtol: float
    maxiter: int
    device: str


class _System(NamedTuple):
    """A matrix, its right-hand side, and any near-null vectors for multigrid, one a column."""

    matrix: "sparray"
    b: np.ndarray
    near_null: np.ndarray | None


def _read_system(file: Path, rhs: Path | None, near_null: Path | None, max_rows: int | None) -> _System:
    """Read the input files. With no `rhs`, b is all ones."""
    with warnings_as_notes():
        matrix = read_matrix(Source(file, max_rows))
        size = matrix.shape[0]
        b = read_vectors(Source(rhs, max_rows), size) if rhs else np.ones(size)
        vectors = read_vectors(Source(near_null, max_rows), size, several=True) if near_null else None
    return _System(matrix, b, vectors)


@contextlib.contextmanager
def _showing_progress(rtol: float) -> Iterator[Callback]:
    """Yield a function to call with each iteration's number and relative residual.

    It shows a bar of the digits gained on a terminal, and writes a line now and then to a log.
    """
    console = Console(stderr=True)
    digits_wanted = -np.log10(np.clip(rtol, 1e-16, 0.5))
    last_note_time = time.monotonic()
    columns = BarColumn(), TextColumn("{task.description}"), TimeElapsedColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("setting up", total=None)

        def show_progress(iteration: int, residual: float) -> None:
            """Update the bar, or write a line if enough time has passed since the last."""
            nonlocal last_note_time
            text = f"iteration {iteration:,}: residual {residual:.1e}"
            if console.is_terminal:
                digits_gained = -np.log10(np.clip(np.nan_to_num(residual, nan=1), 1e-16, 1))
                bar.update(task, description=text, total=digits_wanted, completed=digits_gained)
            elif time.monotonic() > last_note_time + _SECONDS_BETWEEN_NOTES:
                note(text)
                last_note_time = time.monotonic()

        yield show_progress


def _make_solver(file: Path, system: _System, method: Method) -> Any:
    """Return a Multigrid or a GaussSeidel. If it refuses the matrix, say so in the command's terms."""
    try:
        if method.name == "multigrid":
            return Multigrid(system.matrix, system.near_null, block=method.block, device=method.device)
        return GaussSeidel(system.matrix, block=method.block, device=method.device)
    except ValueError as error:
        message = f"{file}: {error}"
        if str(error).endswith("needs no symmetry"):
            message += ", so try --method gauss-seidel"
        if "row " in str(error):
            message += " (rows count from 0, and from 1 in the file)"
        raise ValueError(message) from error


def _solve(
    solver: Multigrid | GaussSeidel, b: np.ndarray, method: Method, show_progress: Callback
) -> tuple[Solution, list[str]]:
    """Return the solution, and the solver's warnings as text, so that they can follow the summary."""
    with warnings.catch_warnings(record=True, action="always", category=ConvergenceWarning) as caught:
        solution = solver.solve(
            to_device(b, method.device), rtol=method.rtol, maxiter=method.maxiter, callback=show_progress
        )
    messages = [str(warning.message) for warning in caught]
    return solution, [text.replace("maxiter", "--maxiter").replace("rtol", "--rtol") for text in messages]


def _describe_convergence(solution: Solution) -> str:
    iterations = counted(len(solution.residuals) - 1, "iterations")
    return f"{'converged' if solution.converged else 'did not converge'} in {iterations}"


def _describe_residual(solution: Solution, b: np.ndarray) -> str:
    """Return the worst residual of any right-hand side, and the scaled one if that is larger."""
    b_norms = np.hypot.reduce(b, axis=0, initial=0)
    unscaled = np.max(solution.residuals[-1] / np.where(b_norms > 0, b_norms, 1), initial=0)
    relative = np.max(solution.relative_residuals[-1], initial=0)
    text = f"|b - A x| / |b| = {unscaled:.1e}"
    if f"{relative:.1e}" != f"{unscaled:.1e}":
        text += f", or {relative:.1e} with each row divided by its diagonal"
    return text


def _save_npy(x: np.ndarray, path: Path) -> None:
    with atomic_write(path) as file:
        np.save(file, x)


def run(
    file: Path, rhs: Path | None, output: Path | None, plot: Path | None, method: Method, max_rows: int | None
) -> int:
    """Run the command, and return its exit code."""
    checked_device(method.device)
    announce_compiling()
    rtol = real_number(method.rtol, "--rtol", zero=True)
    inputs = Inputs([file, rhs, method.near_null])
    if output:
        check_output(output, inputs, [".npy"])
    if plot:
        check_output(plot, inputs, PICTURE_TYPES)
    if method.near_null and method.name != "multigrid":
        raise ValueError("--near-null goes with --method multigrid")
    system = _read_system(file, rhs, method.near_null, max_rows)

    with _showing_progress(rtol) as show_progress:
        start_time = time.perf_counter()
        solver = _make_solver(file, system, method)
        ready_time = time.perf_counter()
        solution, solver_warnings = _solve(solver, system.b, method, show_progress)
        x = to_host(solution.x)
        end_time = time.perf_counter()

    matrix = system.matrix
    say(f"{file}: {matrix.shape[0]:,} rows, {matrix.nnz:,} entries{'' if rhs else '; b is all ones'}")
    print(solver if method.name == "multigrid" else f"{solver.coloring.num_colors} colors")
    convergence = _describe_convergence(solution)
    say(f"{convergence}: {_describe_residual(solution, system.b)}")
    say(f"set-up {ready_time - start_time:.3f} s, solve {end_time - ready_time:.3f} s, on {method.device}")

    writers: Writers = {}
    if output:
        writers[output] = functools.partial(_save_npy, x, output)
    if plot:
        curves = solution.relative_residuals.reshape(len(solution.residuals), -1)
        title = printable(f"{file.name}, {method.name}: {convergence}")
        writers[plot] = functools.partial(plot_residuals, curves, rtol, title, plot)
    with stopping_afterward():
        write_all(writers)
    say_written(writers)
    for warning in solver_warnings:
        note(warning)
    return 0 if solution.converged else EXIT_FAILED
