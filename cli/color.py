"""`colorsweep color`: color each file, write its outputs, and print a summary."""

import functools
import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..coloring import Coloring, color, color_constraints
from ..coloring.bending import is_cut_by_solver
from ..coloring.files.storage import write_arrays
from ..coloring.numbering import inverse
from ..coloring.result import arrays_to_save
from ..meshes import Mesh, save
from ..meshes.mesh import item_rows, polygons
from ..plots import plot_coloring, save_report
from ..plots.captions import explain_bound
from ..plots.export import COLORED_TYPES, save_colored_mesh
from ..plots.hubs import Hubs
from ..runtime.watching import timed
from .color_flags import Job, Outputs, check_flags, constraint_rows
from .fixed import fixed_colors
from .interrupts import stopping_afterward
from .numberings import file_numbers
from .outputs import Writers, write_all
from .renumbering import DERIVED_KINDS, renumber_mesh, with_rows_in_solve_order
from .saved import read_saved, welding_record
from .summaries import Table, json_summary, note_missed_balance, show_groups
from .terminal import EXIT_BAD_INPUT, announce_compiling, cause_of, naming_file, note, read_mesh

_MESH_TYPES = (".obj", *COLORED_TYPES)  # The outputs that hold the mesh itself.


class _Result(NamedTuple):
    """A mesh and its coloring as they were saved, and the seconds that coloring took."""

    mesh: Mesh
    coloring: Coloring
    seconds: float


def _require_outputs_fit(mesh: Mesh, file: Path, outputs: Outputs) -> None:
    """Refuse outputs that can't hold this mesh, before it is colored."""
    for path in outputs.saved:
        suffix = path.suffix.lower()
        if len(mesh.cells) and suffix == ".obj":
            raise ValueError(f"{file}: {path} can't hold volume cells; save .vtu")
        if mesh.points is None and suffix in _MESH_TYPES:
            raise ValueError(f"{file}: a graph has no positions for {path}; save .npz, .json or .csv")


def _colorer_options(mesh: Mesh, file: Path, job: Job) -> dict[str, Any]:
    """Return the arguments that `color` and `color_constraints` share."""
    options = {
        "algorithm": job.algorithm,
        "effort": job.effort,
        "seed": job.seed,
        "balance": job.balance_target(),
        **job.limits,
    }
    if job.fixed is not None:
        options["fixed"] = fixed_colors(read_saved(job.fixed, job.max_nodes), mesh, file, job.of)
    return options


def _picture_writers(mesh: Mesh, coloring: Coloring, file: Path, job: Job, outputs: Outputs) -> Writers:
    """Return a function that draws each picture that was asked for."""
    title = file.name
    if job.bending:
        title += ", with bending"
    if outputs.renumber:
        title += ", renumbered"
    writers: Writers = {}
    for path, draw in ((outputs.plot, plot_coloring), (outputs.report, save_report)):
        if path is not None:
            writers[path] = functools.partial(draw, mesh, coloring, path, of=job.of, title=title)
    return writers


def _numbering_record(original: Mesh, new_indices: np.ndarray | None, of: str, path: Path) -> dict[str, Any]:
    """Return the arrays by which the file at `path` leads back to the input's vertices.

    `new_indices` are those that `--renumber` gave to the vertices of `original`, if it was asked for.
    """
    if new_indices is None:
        return welding_record(original)
    if path.suffix.lower() == ".csv" and of == "vertices" and original.labels is None:
        # A CSV has no room for the map, but a label is just what the source calls a vertex.
        return {"labels": file_numbers(original)[inverse(new_indices)]}
    if original.vertex_map is None:
        return {"vertex_map": new_indices}
    return {"vertex_map": new_indices[original.vertex_map]}


def _save(mesh: Mesh, coloring: Coloring, path: Path, job: Job, numbering_record: dict[str, Any]) -> None:
    """Write one output of `-o`: a colored mesh, a plain mesh, or the coloring with what it is for."""
    suffix = path.suffix.lower()
    if suffix in COLORED_TYPES:
        save_colored_mesh(mesh, coloring, path, of=job.of, bending=job.bending)
    elif suffix == ".obj":
        save(mesh, path)
    else:
        description: dict[str, Any] = {"of": job.of, "bending": job.bending}
        if isinstance(job.weld, float):
            description["weld_tolerance"] = job.weld
        if mesh.labels is not None:
            description["labels"] = mesh.labels
        if job.of != "vertices":
            description["elements"] = item_rows(mesh, job.of).table()
        write_arrays(path, arrays_to_save(coloring) | description | numbering_record)


def _write_outputs(
    original: Mesh, coloring: Coloring, file: Path, job: Job, outputs: Outputs
) -> tuple[Mesh, Coloring]:
    """Write all of one file's outputs. Return the mesh and the coloring in the numbering that was saved."""
    mesh = original
    new_indices = None
    if outputs.renumber:
        mesh, coloring, new_indices = renumber_mesh(original, coloring, job.of, job.bending)
    # Pictures need the edges and hinges sorted, so they take the mesh before those go into solve order.
    writers = _picture_writers(mesh, coloring, file, job, outputs)
    if outputs.renumber and job.of in DERIVED_KINDS:
        mesh, coloring = with_rows_in_solve_order(mesh, coloring, job.of)
    for path in outputs.saved:
        record = _numbering_record(original, new_indices, job.of, path)
        writers[path] = functools.partial(_save, mesh, coloring, path, job, record)
    with stopping_afterward():
        write_all(writers)
    return mesh, coloring


def _note_pitfalls(original: Mesh, file: Path, job: Job, outputs: Outputs) -> None:
    """Say where the result is easy to take for something that it is not."""
    suffixes = outputs.saved_suffixes
    if suffixes and suffixes.isdisjoint({".npz", ".json"}):  # Then no output has a vertex_map.
        if outputs.renumber and suffixes.isdisjoint(_MESH_TYPES):
            note(f"{file}: --renumber numbers it anew, but no output holds the new mesh or its vertex_map")
        elif original.vertex_map is not None and not outputs.renumber:
            note(f"{file}: welding renumbers vertices, and only .npz and .json save its vertex_map")
    if job.of == "hinges" and is_cut_by_solver(original):
        note(f"{file}: these are the hinges of one cut of its polygons; another cut has other hinges")
    if original.num_nodes == 0:
        note(f"{file} is empty: it has no vertices")


def _color_file(file: Path, job: Job, outputs: Outputs) -> _Result:
    """Read one file, color it, and write its outputs."""
    outputs = outputs.for_input(file)
    original = read_mesh(file, weld=job.weld, max_nodes=job.max_nodes)
    rows = constraint_rows(original, file, job.of)
    _require_outputs_fit(original, file, outputs)
    options = _colorer_options(original, file, job)
    if job.bending and original.num_nodes and not polygons(original).size:
        note(f"{file} has no faces, so --bending adds nothing")

    if rows is None:
        coloring, seconds = timed(lambda: color(original, bending=job.bending, **options))
    else:
        coloring, seconds = timed(lambda: color_constraints(rows, cluster=job.cluster, **options))

    mesh, coloring = _write_outputs(original, coloring, file, job, outputs)
    _note_pitfalls(original, file, job, outputs)
    note_missed_balance(file, coloring)
    return _Result(mesh, coloring, seconds)


def _run_on_one(file: Path, job: Job, outputs: Outputs, as_json: bool) -> int:
    """Color one file, and show its groups."""
    mesh, coloring, seconds = _color_file(file, job, outputs)
    if as_json:
        print(json.dumps(json_summary(coloring, seconds)))
        return 0
    explanation = explain_bound(Hubs(mesh, coloring, job.of))
    if explanation and outputs.renumber:
        explanation += " That is in the new numbering."
    show_groups(file, coloring, seconds, job.of, job.bending, explanation)
    return 0


def _table_row(file: Path, job: Job, outputs: Outputs) -> dict[str, Any]:
    """Color one of several files, and return its summary, or its error if the input is at fault."""
    try:
        result = _color_file(file, job, outputs)
        return {"file": str(file), **json_summary(result.coloring, result.seconds)}
    except Exception as error:
        cause = cause_of(error)
        if cause is None:
            raise
        note(naming_file(file, cause))
        return {"file": str(file), "error": cause}


def _run_on_several(files: list[Path], job: Job, outputs: Outputs, as_json: bool) -> int:
    """Color every file, even if some fail, and show a row for each."""
    table = None if as_json else Table(files, job.of)
    rows = []
    for file in files:
        row = _table_row(file, job, outputs)
        rows.append(row)
        if table is not None:
            table.add(row)
    if as_json:
        print(json.dumps(rows))
    return EXIT_BAD_INPUT if any("error" in row for row in rows) else 0


def run(files: list[Path], job: Job, outputs: Outputs, as_json: bool) -> int:
    """Run the command, and return its exit code."""
    check_flags(files, job, outputs)
    announce_compiling()
    if len(files) == 1:
        return _run_on_one(files[0], job, outputs, as_json)
    return _run_on_several(files, job, outputs, as_json)
