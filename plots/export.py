"""A colored mesh for Blender, MeshLab and ParaView."""

import os
from pathlib import Path
from typing import IO, Any

import numpy as np

from ..arrays.arguments import one_of
from ..arrays.rows import Rows
from ..coloring import Coloring
from ..coloring.files.storage import FORMAT_VERSION, OVERFLOW_VERSION
from ..coloring.files.text import ITEM_NAMES
from ..meshes import Mesh
from ..meshes.foreign import MeshLike, as_mesh
from ..meshes.formats import ply_writing, vtu
from ..meshes.formats.vtk_cells import typed_cells
from ..meshes.mesh import ITEM_KINDS, item_rows, polygons
from ..meshes.volumes import surface_of
from ..meshes.writing import whole_file
from .palette import UNCOLORED, palette
from .scene import checked_colors

COLORED_TYPES = (".ply", ".vtu")


def _write_ply(mesh: Mesh, of: str, data: dict[str, Any], settings: dict[str, int], file: IO[bytes]) -> None:
    shown, owners = Mesh(mesh.points, faces=polygons(mesh), lines=mesh.lines[:, :2]), None
    if len(mesh.cells) and of != "faces":
        shown, owners = surface_of(mesh)
    elements, shades = ply_writing.ply_elements(shown), data.pop("rgb")
    painted = dict(zip(("red", "green", "blue"), shades.T, strict=True))
    if of == "edges":
        elements["edge"] = {"vertex1": mesh.edges[:, 0], "vertex2": mesh.edges[:, 1]}
    elif of in ("cells", "hinges"):  # Viewers skip these.
        elements[ITEM_NAMES[of]] = {"vertex_indices": item_rows(mesh, of)}
    if of == "cells" and owners is not None:
        elements["face"] |= {name: channel[owners] for name, channel in painted.items()}
    elements[ITEM_NAMES[of]] |= painted | data
    ply_writing.write_elements(
        elements, [f"colorsweep {name} {value}" for name, value in settings.items()], file
    )


def _write_vtu(mesh: Mesh, of: str, data: dict[str, Any], settings: dict[str, int], file: IO[bytes]) -> None:
    if of == "vertices":
        cells = vtu.all_cells(mesh)
    elif of == "edges":
        cells = [typed_cells(Mesh(mesh.points, lines=mesh.edges), "lines")]
    elif of == "hinges":  # As the quad that its two triangles make.
        cells = [typed_cells(Mesh(mesh.points, faces=Rows.uniform(mesh.hinges[:, [0, 2, 1, 3]])), "faces")]
    else:
        cells = [typed_cells(mesh, of)]
    fields = {
        name: np.array([value], np.int32) for name, value in {**settings, "of": ITEM_KINDS.index(of)}.items()
    }
    holder = "PointData" if of == "vertices" else "CellData"
    vtu.write_grid(mesh.points, cells, file, uvs=None, FieldData=fields, **{holder: data})


def save_colored_mesh(
    mesh: MeshLike,
    coloring: Coloring,
    path: str | os.PathLike[str],
    *,
    of: str = "vertices",
    bending: bool = False,
) -> None:
    """Write .ply or .vtu, with each item's color as an integer attribute `color` and as RGB.

    `of` is as for `plot_coloring`. It is stored with `bending`, for `colorsweep check`.
    """
    colors = checked_colors(mesh := as_mesh(mesh, "save_colored_mesh"), coloring, of)
    suffix = one_of(Path(path).suffix.lower(), f"the extension of {path}", COLORED_TYPES)
    if mesh.points is None:
        raise ValueError(f"{path}: a graph has no positions; save its coloring as .npz, .json or .csv")
    shades = 255 * np.vstack([palette(coloring.num_colors), UNCOLORED])
    data = {"color": colors, "rgb": shades.round().astype(np.uint8)[colors]}
    if coloring.clusters is not None:
        data["cluster"] = coloring.clusters
    settings = {
        "format_version": FORMAT_VERSION if coloring._overflow is None else OVERFLOW_VERSION,
        "bending": int(bending),
        "weld": int(mesh.vertex_map is not None),
    }
    with whole_file(path) as file:
        (_write_ply if suffix == ".ply" else _write_vtu)(mesh, of, data, settings, file)
