"""colorsweep solve"""

import contextlib
import functools
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from ..arrays import to_device, to_host
from ..arrays.arguments import real_number
from ..meshes.formats.matrix_market import read_matrix
from ..meshes.formats.source import Source
from ..meshes.formats.vectors import read_vectors
from ..meshes.writing import whole_file
from ..plots.convergence import plot_residuals
from ..plots.figure import PICTURE_TYPES
from ..runtime.devices import checked_device
from ..solver import ConvergenceWarning, GaussSeidel, Multigrid, Solution
from .interrupts import stopping_afterward
from .outputs import Inputs, check_output, write_all
from .terminal import announce_compiling, note, printable, say, warnings_as_notes

_SECONDS_A_NOTE = 5


@dataclass(frozen=True)
class Method:
    name: str
    block: int | None
    near_null: Path | None
    rtol: float
    maxiter: int
    device: str


@contextlib.contextmanager
def _progress(rtol: float) -> Iterator[Callable[[int, float], None]]:
    """A bar of the digits gained on a terminal, and a line now and then in a log."""
    console, digits, noted = Console(stderr=True), -np.log10(np.clip(rtol, 1e-16, 0.5)), time.monotonic()
    columns = BarColumn(), TextColumn("{task.description}"), TimeElapsedColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("setting up", total=None)

        def show(iteration: int, residual: float) -> None:
            nonlocal noted
            text = f"iteration {iteration:,}: residual {residual:.1e}"
            if console.is_terminal:
                gained = -np.log10(np.clip(np.nan_to_num(residual, nan=1), 1e-16, 1))
                bar.update(task, description=text, total=digits, completed=gained)
            elif time.monotonic() > noted + _SECONDS_A_NOTE:
                note(text)
                noted = time.monotonic()

        yield show


def _solver(file: Path, matrix: Any, modes: np.ndarray | None, method: Method) -> Any:
    try:
        if method.name == "multigrid":
            return Multigrid(matrix, modes, block=method.block, device=method.device)
        return GaussSeidel(matrix, block=method.block, device=method.device)
    except ValueError as error:
        hint = ", so try --method gauss-seidel" * str(error).endswith("needs no symmetry")
        counting = " (rows count from 0, and from 1 in the file)" * ("row " in str(error))
        raise ValueError(f"{file}: {error}{hint}{counting}") from error


def _solved(solver: Any, b: np.ndarray, method: Method) -> tuple[Solution, list[str]]:
    """The solution, and the solver's warnings as text, so that they can follow the summary."""
    with warnings.catch_warnings(record=True, action="always", category=ConvergenceWarning) as caught:
        solution = solver.solve(to_device(b, method.device), rtol=method.rtol, maxiter=method.maxiter)
    messages = [str(warning.message) for warning in caught]
    return solution, [text.replace("maxiter", "--maxiter").replace("rtol", "--rtol") for text in messages]


def _residual_text(solution: Solution, b: np.ndarray) -> str:
    """The worst residual of any right-hand side, and the scaled one if that is larger."""
    sizes = np.hypot.reduce(b, axis=0, initial=0)
    plain = np.max(solution.residuals[-1] / np.where(sizes > 0, sizes, 1), initial=0)
    relative = np.max(solution.relative_residuals[-1], initial=0)
    text = f"|b - A x| / |b| = {plain:.1e}"
    if f"{relative:.1e}" != f"{plain:.1e}":
        text += f", or {relative:.1e} with each row divided by its diagonal"
    return text


def _save(x: np.ndarray, path: Path) -> None:
    with whole_file(path) as file:
        np.save(file, x)


def run(
    file: Path, rhs: Path | None, output: Path | None, plot: Path | None, method: Method, max_rows: int | None
) -> int:
    announce_compiling(checked_device(method.device))
    inputs, rtol = (
        [path for path in (file, rhs, method.near_null) if path],
        real_number(method.rtol, "--rtol", zero=True),
    )
    for path, types in ((output, [".npy"]), (plot, PICTURE_TYPES)):
        if path:
            check_output(path, Inputs(inputs), types)
    if method.near_null and method.name != "multigrid":
        raise ValueError("--near-null goes with --method multigrid")
    with warnings_as_notes():
        size = (matrix := read_matrix(Source(file, max_rows))).shape[0]
        b = read_vectors(Source(rhs, max_rows), size) if rhs else np.ones(size)
        modes = (
            read_vectors(Source(method.near_null, max_rows), size, several=True) if method.near_null else None
        )

    with _progress(rtol) as show:
        start = time.perf_counter()
        solver = _solver(file, matrix, modes, method)
        solver._watch, ready = show, time.perf_counter()
        solution, failures = _solved(solver, b, method)
        x, end = to_host(solution.x), time.perf_counter()

    count = len(solution.residuals) - 1
    say(f"{file}: {size:,} rows, {matrix.nnz:,} entries{'' if rhs else '; b is all ones'}")
    print(solver if method.name == "multigrid" else f"{solver.coloring.num_colors} colors")
    verdict = "converged" if solution.converged else "did not converge"
    verdict += f" in {count:,} iteration{'s' * (count != 1)}"
    say(f"{verdict}: {_residual_text(solution, b)}")
    say(f"set-up {ready - start:.3f} s, solve {end - ready:.3f} s, on {method.device}")
    writers: dict[Path, Callable[[], object]] = {}
    if output:
        writers[output] = functools.partial(_save, x, output)
    if plot:
        relative = solution.relative_residuals.reshape(count + 1, -1)
        title = printable(f"{file.name}, {method.name}: {verdict}")
        writers[plot] = functools.partial(plot_residuals, relative, rtol, title, plot)
    with stopping_afterward():
        write_all(writers)
    say(f"wrote {', '.join(map(str, writers))}" if writers else "nothing was saved; use -o")
    for failure in failures:
        note(failure)
    return 0 if solution.converged else 1
