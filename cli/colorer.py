"""Colors one kind of item of a mesh, as the flags of `colorsweep color` ask."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..coloring import Coloring, color, color_constraints
from ..meshes import Mesh
from ..meshes.mesh import polygons
from ..plots.occupancy import cluster_for_gpu
from ..runtime.watching import timed
from .color_flags import Job, constraint_rows
from .fixed import fixed_colors
from .saved import read_saved
from .terminal import note


class Colored(NamedTuple):
    """A coloring, and the seconds that it took."""

    coloring: Coloring
    seconds: float


def color_items(mesh: Mesh, file: Path, job: Job, pins: np.ndarray | None) -> Colored:
    """Color the items that `job.of` names, with `job.algorithm`."""
    rows = constraint_rows(mesh, file, job.of)
    options: dict[str, Any] = {
        "static": pins,
        "algorithm": job.algorithm,
        "effort": job.effort,
        "seed": job.seed,
        "balance": job.balance_target(),
        **job.limits,
    }
    if job.fixed is not None:
        options["fixed"] = fixed_colors(read_saved(job.fixed, job.max_nodes, job.of), mesh, file, job.of)
    if rows is None:
        if job.bending and mesh.num_nodes and not polygons(mesh).size:
            note(f"{file} has no faces, so --bending adds nothing")
        return Colored(*timed(lambda: color(mesh, bending=job.bending, distance=job.distance, **options)))

    cluster = job.cluster_size()
    if cluster is None and job.hardware is not None and not job.limits:
        cluster = "auto" if job.hardware == "cpu" else cluster_for_gpu(rows, pins)
    return Colored(*timed(lambda: color_constraints(rows, cluster=cluster, **options)))
