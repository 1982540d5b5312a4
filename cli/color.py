"""colorsweep color"""

import functools
import json
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays.arguments import real_number, whole_number
from ..arrays.rows import Rows
from ..coloring import Coloring, color, color_constraints
from ..coloring.bending import is_cut_by_solver
from ..coloring.files.storage import COLORING_TYPES, write_arrays
from ..coloring.numbering import inverse
from ..coloring.options import Options
from ..coloring.result import arrays_to_save
from ..meshes import Mesh, save
from ..meshes.mesh import item_rows, polygons
from ..plots import plot_coloring, save_report
from ..plots.captions import least
from ..plots.export import COLORED_TYPES, save_colored_mesh
from ..plots.figure import PICTURE_TYPES
from ..plots.hubs import Hubs
from ..plots.report import REPORT_TYPES
from ..runtime.watching import timed
from .fixed import fixed_colors
from .interrupts import stopping_afterward
from .numberings import file_numbers
from .outputs import Inputs, check_output, write_all
from .renumbering import DERIVED_KINDS, renumbered, with_rows_in_solve_order
from .saved import read_saved
from .summaries import Table, figures, note_missed_balance, show_groups
from .terminal import announce_compiling, cause_of, note, read_mesh


@dataclass(frozen=True)
class Job:
    """What to do with each file. `options` and `limits` are for the colorer, and `reading` for `load`."""

    of: str
    bending: bool
    balance: str
    cluster: int | None
    options: dict[str, Any]
    reading: dict[str, Any]
    limits: dict[str, Any]


@dataclass(frozen=True)
class Outputs:
    saved: list[Path]
    plot: Path | None
    report: Path | None
    renumber: bool

    def of(self, file: Path) -> "Outputs":
        def filled(path: Any) -> Any:
            return path and Path(
                str(path).replace(
                    "{name}", (file.with_suffix("") if file.suffix.lower() == ".gz" else file).stem
                )
            )

        return Outputs([*map(filled, self.saved)], filled(self.plot), filled(self.report), self.renumber)

    def with_types(self) -> list[tuple[Path, tuple[str, ...]]]:
        pairs = [(path, COLORING_TYPES + COLORED_TYPES + (".obj",) * self.renumber) for path in self.saved]
        others = (self.plot, PICTURE_TYPES), (self.report, REPORT_TYPES)
        return pairs + [(path, types) for path, types in others if path is not None]


def vertex_map(mesh: Mesh) -> dict[str, Any]:
    """What a saved file says of welding."""
    return {} if mesh.vertex_map is None else {"weld": True, "vertex_map": mesh.vertex_map}


def require_vertices_for_bending(of: str, bending: bool) -> None:
    if bending and of != "vertices":
        raise ValueError("--bending goes with --of vertices; for bending constraints, use --of hinges")


def constraint_rows(mesh: Mesh, file: Path, of: str) -> Rows | None:
    """The rows that `--of` names, or None for vertices."""
    if of == "vertices":
        return None
    if (rows := item_rows(mesh, of)).size == 0 and mesh.num_nodes:
        raise ValueError(f"{file}: the mesh has no {of}")
    return rows


def _balance_target(text: str) -> float | None:
    try:
        target = None if text.lower() == "none" else float(text)
    except ValueError:
        raise ValueError(f"--balance takes a ratio such as 1.05, or none, not {text!r}") from None
    if target is not None and real_number(target, "--balance", infinite=True) < 1:
        raise ValueError(f"--balance is largest / smallest, so at least 1, not {target:g}")
    return target


def checked_options(job: Job) -> Options:
    """Errors name the flags."""
    target = _balance_target(job.balance)
    whole_number(job.options["seed"], "--seed", 0, 2**64 - 1)
    return Options(target=target, **job.options)


def _check_flags(files: list[Path], job: Job, outputs: Outputs) -> None:
    """What would fail for every file fails once, before any is read."""
    planned = [pair for file in files for pair in outputs.of(file).with_types()]
    for path, count in Counter(path.resolve() for path, _ in planned).items():
        if count > 1:
            advice = "; put {name} in the output's name, and give the inputs different names" * (
                len(files) > 1
            )
            raise ValueError(f"{path.name} would be written {count} times{advice}")
    inputs = Inputs([*files, job.limits.get("fixed")])
    for path, types in planned:
        if path in outputs.saved and path.suffix.lower() == ".obj" and not outputs.renumber:
            raise ValueError(f"{path}: .obj holds no colors, and is written only with --renumber")
        check_output(path, inputs, types)
    checked_options(job)
    if job.cluster is not None and whole_number(job.cluster, "--cluster", 1) and job.of == "vertices":
        raise ValueError("--cluster joins constraints; use it with --of edges, faces, cells or hinges")
    if job.cluster is not None and any(path.suffix.lower() == ".npy" for path in outputs.saved):
        raise ValueError(".npy holds only colors, which conflict without their clusters; save .npz")
    if job.cluster is not None and job.limits:
        raise ValueError("--cluster can't go with --max-colors, --max-group-size or --fixed")
    if "max_colors" in job.limits and any(path.suffix.lower() == ".npy" for path in outputs.saved):
        raise ValueError(".npy holds only colors, and can't mark an overflow; save .npz")
    is_bare = any(path.suffix.lower() == ".npy" for path in outputs.saved)
    if is_bare and outputs.renumber and job.of in DERIVED_KINDS:
        raise ValueError(f".npy holds only colors, and no mesh file lists {job.of} in solve order; save .npz")
    require_vertices_for_bending(job.of, job.bending)


def _require_room(mesh: Mesh, file: Path, outputs: Outputs) -> None:
    """Refuse outputs that can't hold this mesh, before it is colored."""
    for path in outputs.saved:
        suffix = path.suffix.lower()
        if len(mesh.cells) and suffix == ".obj":
            raise ValueError(f"{file}: {path} can't hold volume cells; save .vtu")
        if mesh.points is None and suffix in (*COLORED_TYPES, ".obj"):
            raise ValueError(f"{file}: a graph has no positions for {path}; save .npz, .json or .csv")


def _pictures(
    mesh: Mesh, coloring: Coloring, file: Path, job: Job, outputs: Outputs
) -> dict[Path, Callable[[], object]]:
    """Return a function that draws each picture that was asked for."""
    title = file.name
    if job.bending:
        title += ", with bending"
    if outputs.renumber:
        title += ", renumbered"
    return {
        path: functools.partial(draw, mesh, coloring, path, of=job.of, title=title)
        for path, draw in ((outputs.plot, plot_coloring), (outputs.report, save_report))
        if path is not None
    }


def _origins(original: Mesh, ranks: np.ndarray | None, of: str, suffix: str) -> dict[str, Any]:
    """Return what a saved file says of the input's numbering. `ranks` are those of `--renumber`."""
    if ranks is None:
        return vertex_map(original)
    if suffix == ".csv" and of == "vertices" and original.labels is None:
        # A CSV has no room for the map, but a label is just what the source calls a vertex.
        return {"labels": file_numbers(original)[inverse(ranks)]}
    return {"vertex_map": ranks if original.vertex_map is None else ranks[original.vertex_map]}


def _save(mesh: Mesh, coloring: Coloring, path: Path, job: Job, origins: dict[str, Any]) -> None:
    if path.suffix.lower() in COLORED_TYPES:
        save_colored_mesh(mesh, coloring, path, of=job.of, bending=job.bending)
    elif path.suffix.lower() == ".obj":
        save(mesh, path)
    else:
        about: dict[str, Any] = {"of": job.of, "bending": job.bending}
        if mesh.labels is not None:
            about["labels"] = mesh.labels
        if job.of != "vertices":
            about["elements"] = item_rows(mesh, job.of).table()
        write_arrays(path, arrays_to_save(coloring) | about | origins)


def _note_doubts(mesh: Mesh, file: Path, job: Job, outputs: Outputs) -> None:
    """Say where the result is easy to take for something that it is not. `mesh` is the input."""
    suffixes = {path.suffix.lower() for path in outputs.saved}
    if suffixes and not suffixes & {".npz", ".json"}:
        if outputs.renumber and not suffixes & {".obj", *COLORED_TYPES}:
            note(f"{file}: --renumber numbers it anew, but no output holds the new mesh or its vertex_map")
        elif mesh.vertex_map is not None and not outputs.renumber:
            note(f"{file}: welding renumbers vertices, and only .npz and .json save its vertex_map")
    if job.of == "hinges" and is_cut_by_solver(mesh):
        note(f"{file}: these are the hinges of one cut of its polygons; another cut has other hinges")
    if mesh.num_nodes == 0:
        note(f"{file} is empty: it has no vertices")


def _color(file: Path, job: Job, outputs: Outputs) -> tuple[Coloring, float, Mesh]:
    original = read_mesh(file, **job.reading)
    rows = constraint_rows(original, file, job.of)
    _require_room(original, file, outputs)
    options = {**job.options, "balance": _balance_target(job.balance), **job.limits}
    if "fixed" in options:
        saved = read_saved(options["fixed"], job.reading["max_nodes"])
        options["fixed"] = fixed_colors(saved, original, file, job.of)
    if job.bending and original.num_nodes and not polygons(original).size:
        note(f"{file} has no faces, so --bending adds nothing")
    coloring, seconds = timed(
        lambda: (
            color(original, bending=job.bending, **options)
            if rows is None
            else color_constraints(rows, cluster=job.cluster, **options)
        )
    )

    mesh = original
    ranks = None
    if outputs.renumber:
        mesh, coloring, ranks = renumbered(original, coloring, job.of, job.bending)
    writers = _pictures(mesh, coloring, file, job, outputs)
    if outputs.renumber and job.of in DERIVED_KINDS:
        mesh, coloring = with_rows_in_solve_order(mesh, coloring, job.of)
    for path in outputs.saved:
        origins = _origins(original, ranks, job.of, path.suffix.lower())
        writers[path] = functools.partial(_save, mesh, coloring, path, job, origins)
    with stopping_afterward():
        write_all(writers)
    _note_doubts(original, file, job, outputs)
    note_missed_balance(file, coloring)
    return coloring, seconds, mesh


def run(files: list[Path], job: Job, outputs: Outputs, as_json: bool) -> int:
    _check_flags(files, job, outputs)
    announce_compiling()
    if len(files) == 1:
        coloring, seconds, mesh = _color(files[0], job, outputs.of(files[0]))
        if as_json:
            print(json.dumps(figures(coloring, seconds)))
        else:
            why = least(Hubs(mesh, coloring, job.of))
            why += " That is in the new numbering." * bool(why and outputs.renumber)
            show_groups(files[0], coloring, seconds, job.of, job.bending, why)
        return 0

    table, rows = None if as_json else Table(files, job.of), []
    for file in files:
        try:
            rows.append({"file": str(file), **figures(*_color(file, job, outputs.of(file))[:2])})
        except Exception as error:
            if (cause := cause_of(error)) is None:
                raise
            note(cause if str(file) in cause else f"{file}: {cause}")
            rows.append({"file": str(file), "error": cause})
        if table:
            table.add(rows[-1])
    if as_json:
        print(json.dumps(rows))
    return 2 * any("error" in row for row in rows)
