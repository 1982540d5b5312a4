"""The schedule that `colorsweep color` writes for an engine: all that it colored, in solve order."""

import functools
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays.rows import Rows
from ..coloring import Coloring
from ..coloring.files.schedules import SCHEDULE_VERSION, part_of_schedule, write_binary
from ..coloring.files.storage import write_arrays
from ..coloring.numbering import in_solve_order, inverse, nearby_rows, renamed
from ..coloring.result import arrays_of
from ..meshes import Mesh, save
from ..meshes.mesh import item_rows
from .color_flags import Job, Outputs
from .outputs import Writers
from .renumbering import local_element_orders, local_vertex_order, reorder_mesh


def _vertex_order(mesh: Mesh, colorings: dict[str, Coloring], job: Job, renumber: bool) -> np.ndarray:
    """Return the input's index of each vertex of the schedule."""
    if not renumber:
        return np.arange(mesh.num_nodes, dtype=np.int32)
    order = local_vertex_order(mesh, job.bending)
    return in_solve_order(order, colorings["vertices"]) if "vertices" in colorings else order


def _schedule(
    mesh: Mesh, colorings: dict[str, Coloring], pins: np.ndarray | None, job: Job, vertex_order: np.ndarray
) -> dict[str, Any]:
    """Return the schedule's named arrays and numbers."""
    new_indices = inverse(vertex_order)
    schedule: dict[str, Any] = {
        "format_version": SCHEDULE_VERSION,
        "kinds": ",".join(colorings),
        "num_vertices": mesh.num_nodes,
        "pins": np.empty(0, np.int32) if pins is None else np.sort(new_indices[pins]),
        "vertex_map": new_indices if mesh.vertex_map is None else new_indices[mesh.vertex_map],
    }
    if mesh.points is not None:
        schedule["points"] = mesh.points[vertex_order]
    if mesh.labels is not None:
        schedule["labels"] = mesh.labels[vertex_order]
    if isinstance(job.weld, float):
        schedule["weld_tolerance"] = job.weld
    if "vertices" in colorings:
        schedule |= {"bending": job.bending, "distance": job.distance}
    for kind, coloring in colorings.items():
        rows = (
            Rows.uniform(new_indices[:, None])
            if kind == "vertices"
            else renamed(item_rows(mesh, kind), new_indices)
        )
        items = in_solve_order(nearby_rows(rows, mesh.num_nodes), coloring)
        schedule |= part_of_schedule(kind, rows.picked(items).table(), items, arrays_of(coloring))
    return schedule


def schedule_writers(
    mesh: Mesh, colorings: dict[str, Coloring], pins: np.ndarray | None, job: Job, outputs: Outputs
) -> Writers:
    """Return a function that writes each output of `-o`."""
    vertex_order = _vertex_order(mesh, colorings, job, outputs.renumber)
    schedule = _schedule(mesh, colorings, pins, job, vertex_order)

    def save_mesh(path: Path) -> None:
        orders = {"vertices": vertex_order, **local_element_orders(mesh, vertex_order)}
        orders |= {kind: schedule[f"{kind}_items"] for kind in ("faces", "cells") if kind in colorings}
        save(reorder_mesh(mesh, orders), path)

    writers: Writers = {}
    for path in outputs.saved:
        suffix = path.suffix.lower()
        if suffix == ".bin":
            writers[path] = functools.partial(write_binary, path, outputs.header_for(path), schedule)
        elif suffix == ".obj":
            writers[path] = functools.partial(save_mesh, path)
        elif suffix != ".h":
            writers[path] = functools.partial(write_arrays, path, schedule)
    return writers
