"""`colorsweep color`: color each file, write its outputs, and print a summary."""

import functools
import json
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..coloring import Coloring
from ..coloring.bending import is_cut_by_solver
from ..coloring.files.storage import write_arrays
from ..coloring.numbering import inverse
from ..coloring.result import arrays_to_save
from ..meshes import Mesh, save
from ..meshes.mesh import item_rows
from ..plots import plot_coloring, save_report
from ..plots.captions import explain_bound
from ..plots.comparison import plot_comparison
from ..plots.export import COLORED_TYPES, save_colored_mesh
from ..plots.hubs import Hubs
from ..plots.occupancy import advise_on_schedule, describe_occupancy
from .color_flags import Job, Outputs, check_flags, constraint_rows, writes_schedule
from .colorer import color_items
from .compiling import compile_beside
from .engine_export import schedule_writers
from .interrupts import stopping_afterward
from .numberings import file_numbers
from .outputs import Writers, write_all
from .pins import pins_in_file
from .renumbering import DERIVED_KINDS, renumber_mesh, with_rows_in_solve_order
from .saved import welding_record
from .summaries import Table, json_summary, note_missed_balance, show_groups
from .terminal import EXIT_BAD_INPUT, announce_compiling, cause_of, naming_file, note, read_mesh

_MESH_TYPES = (".obj", *COLORED_TYPES)  # The outputs that hold the mesh itself.


class _Result(NamedTuple):
    """One job of one kind and one algorithm, its mesh and its coloring as they were saved, and its time."""

    job: Job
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
        if job.distance > 1:
            description["distance"] = job.distance
        if isinstance(job.weld, float):
            description["weld_tolerance"] = job.weld
        if mesh.labels is not None:
            description["labels"] = mesh.labels
        if job.of != "vertices":
            description["elements"] = item_rows(mesh, job.of).table()
        write_arrays(path, arrays_to_save(coloring) | description | numbering_record)


def _write_outputs(
    original: Mesh, coloring: Coloring, pins: np.ndarray | None, file: Path, job: Job, outputs: Outputs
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
        if pins is not None:
            record["pins"] = pins if new_indices is None else np.sort(new_indices[pins])
        writers[path] = functools.partial(_save, mesh, coloring, path, job, record)
    with stopping_afterward():
        write_all(writers)
    return mesh, coloring


def _note_pitfalls(original: Mesh, file: Path, job: Job, outputs: Outputs) -> None:
    """Say where the result is easy to take for something that it is not."""
    suffixes = outputs.saved_suffixes
    if suffixes and suffixes.isdisjoint({".npz", ".json", ".bin"}):  # Then no output has a vertex_map.
        if outputs.renumber and suffixes.isdisjoint(_MESH_TYPES):
            note(f"{file}: --renumber numbers it anew, but no output holds the new mesh or its vertex_map")
        elif original.vertex_map is not None and not outputs.renumber:
            note(f"{file}: welding renumbers vertices, and only .npz and .json save its vertex_map")
    if "hinges" in job.kinds and is_cut_by_solver(original):
        note(f"{file}: these are the hinges of one cut of its polygons; another cut has other hinges")
    if original.num_nodes == 0:
        note(f"{file} is empty: it has no vertices")


def _color_file(file: Path, job: Job, outputs: Outputs) -> list[_Result]:
    """Read one file, color each kind of item with each algorithm, and write the outputs."""
    outputs = outputs.for_input(file)
    mesh = read_mesh(file, weld=job.weld, max_nodes=job.max_nodes)
    for kind in job.kinds:
        constraint_rows(mesh, file, kind)  # A kind that the mesh lacks is refused before any is colored.
    _require_outputs_fit(mesh, file, outputs)
    pins = pins_in_file(job.pin, mesh)
    jobs = [replace(job, kinds=(kind,), algorithms=(each,)) for kind in job.kinds for each in job.algorithms]
    results = [_Result(each, mesh, *color_items(mesh, file, each, pins)) for each in jobs]

    if writes_schedule(job, outputs):
        colorings = {result.job.of: result.coloring for result in results}
        with stopping_afterward():
            write_all(schedule_writers(mesh, colorings, pins, job, outputs))
    elif len(results) == 1:
        saved_mesh, coloring = _write_outputs(mesh, results[0].coloring, pins, file, job, outputs)
        results = [results[0]._replace(mesh=saved_mesh, coloring=coloring)]
    elif outputs.plot is not None:
        colorings = {result.job.algorithm: result.coloring for result in results}
        plot_comparison(mesh, colorings, outputs.plot, job.of, file.name)
    _note_pitfalls(mesh, file, job, outputs)
    for result in results:
        note_missed_balance(_row_name(file, _json_row(job, result)), result.coloring)
    return results


def _json_row(job: Job, result: _Result) -> dict[str, Any]:
    """Return what `--json` prints for one result, with its kind or algorithm if the job has several."""
    row: dict[str, Any] = {}
    if len(job.kinds) > 1:
        row["of"] = result.job.of
    if len(job.algorithms) > 1:
        row["algorithm"] = result.job.algorithm
    return row | json_summary(result.coloring, result.seconds)


def _row_name(file: Path, row: dict[str, Any]) -> str:
    """Return the file's name, with the kind or the algorithm that tells a row from the others."""
    return ", ".join([str(file), *(row[key] for key in ("of", "algorithm") if key in row)])


def _show_result(file: Path, result: _Result, outputs: Outputs, is_renumbered: bool) -> None:
    """Print the full summary of one coloring."""
    job = result.job
    hubs = Hubs(result.mesh, result.coloring, job.of)
    explanation = explain_bound(hubs)
    if explanation and is_renumbered:
        explanation += " That is in the new numbering."
    advice = [describe_occupancy(hubs)]
    if job.hardware is None:
        advice.append(advise_on_schedule(hubs))
    elif job.hardware == "cpu" and not outputs.renumber:
        advice.append("Add --renumber, so that each thread reads its memory in order.")
    show_groups(file, result.coloring, result.seconds, job.of, job.bending, explanation, advice)


def _run_on_one(file: Path, job: Job, outputs: Outputs, as_json: bool) -> int:
    """Color one file with one algorithm, and show its groups."""
    results = _color_file(file, job, outputs)
    if as_json:
        rows = [_json_row(job, result) for result in results]
        print(json.dumps(rows if len(rows) > 1 else rows[0]))
        return 0
    for result in results:
        _show_result(file, result, outputs, outputs.renumber and not writes_schedule(job, outputs))
    return 0


def _table_rows(file: Path, job: Job, outputs: Outputs) -> list[dict[str, Any]]:
    """Color one of several files, and return its summaries, or its error if the input is at fault."""
    try:
        return [{"file": str(file), **_json_row(job, result)} for result in _color_file(file, job, outputs)]
    except Exception as error:
        cause = cause_of(error)
        if cause is None:
            raise
        note(naming_file(file, cause))
        return [{"file": str(file), "error": cause}]


def _run_on_several(files: list[Path], job: Job, outputs: Outputs, as_json: bool) -> int:
    """Color every file, even if some fail, and show a row for each coloring."""
    repeated = [values for values in (job.kinds, job.algorithms) if len(values) > 1]
    names = [", ".join([str(file), *(max(values, key=len) for values in repeated)]) for file in files]
    table = None if as_json else Table(names, job.of if len(job.kinds) == 1 else "items")
    rows = []
    for file in files:
        for row in _table_rows(file, job, outputs):
            rows.append(row)
            if table is not None:
                table.add(_row_name(file, row), row)
    if as_json:
        print(json.dumps(rows))
    return EXIT_BAD_INPUT if any("error" in row for row in rows) else 0


def run(files: list[Path], job: Job, outputs: Outputs, as_json: bool) -> int:
    """Run the command, and return its exit code."""
    check_flags(files, job, outputs)
    announce_compiling()
    compile_beside("vertices" if job.kinds[0] == "vertices" else "constraints")
    if len(files) == 1 and len(job.algorithms) == 1:
        return _run_on_one(files[0], job, outputs, as_json)
    return _run_on_several(files, job, outputs, as_json)
