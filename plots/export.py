"""Saving a colored mesh for Blender, MeshLab and ParaView."""

import os
from pathlib import Path
from typing import IO

import numpy as np

from ..arrays.arguments import one_of
from ..arrays.rows import Rows
from ..coloring import Coloring
from ..coloring.files.storage import FORMAT_VERSION, OVERFLOW_VERSION
from ..coloring.files.text import ITEM_NAMES
from ..coloring.result import (
    arrays_of,
)
from ..meshes import Mesh
from ..meshes.foreign import MeshLike, as_mesh
from ..meshes.formats import ply_writing, vtu
from ..meshes.formats.vtk_cells import typed_cells
from ..meshes.mesh import ITEM_KINDS, item_rows, polygons
from ..meshes.volumes import surface_of
from ..meshes.writing import atomic_write
from .palette import UNCOLORED, palette
from .scene import checked_colors

COLORED_TYPES = (".ply", ".vtu")

HINGE_AS_QUAD = [0, 2, 1, 3]
"""Reorders a hinge's vertices to go around the quad that its two triangles make, and also back again."""


def _write_ply(
    mesh: Mesh, of: str, attributes: dict[str, np.ndarray], settings: dict[str, int], file: IO[bytes]
) -> None:
    """Write the mesh's surface, with `attributes` on the colored items and `settings` as comments."""
    if len(mesh.cells) and of != "faces":
        surface, owners = surface_of(mesh)
    else:
        surface = Mesh(mesh.points, faces=polygons(mesh), lines=mesh.lines[:, :2])
        owners = None
    elements = ply_writing.ply_elements(surface)
    if of == "edges":
        elements["edge"] = {"vertex1": mesh.edges[:, 0], "vertex2": mesh.edges[:, 1]}
    elif of in ("cells", "hinges"):  # Viewers skip these.
        elements[ITEM_NAMES[of]] = {"vertex_indices": item_rows(mesh, of)}

    channels = dict(zip(("red", "green", "blue"), attributes["rgb"].T, strict=True))
    integers = {name: values for name, values in attributes.items() if name != "rgb"}
    if of == "cells" and owners is not None:  # Each face shows the color of the cell behind it.
        elements["face"] |= {name: channel[owners] for name, channel in channels.items()}
    elements[ITEM_NAMES[of]] |= channels | integers
    comments = [f"colorsweep {name} {value}" for name, value in settings.items()]
    ply_writing.write_elements(elements, comments, file)


def _write_vtu(
    mesh: Mesh, of: str, attributes: dict[str, np.ndarray], settings: dict[str, int], file: IO[bytes]
) -> None:
    """Write the colored items as VTK's points or cells, with `settings` as field data."""
    if of == "vertices":
        cells = vtu.all_cells(mesh)
    elif of == "edges":
        cells = [typed_cells(Mesh(mesh.points, lines=mesh.edges), "lines")]
    elif of == "hinges":
        quads = Rows.uniform(mesh.hinges[:, HINGE_AS_QUAD])
        cells = [typed_cells(Mesh(mesh.points, faces=quads), "faces")]
    else:
        cells = [typed_cells(mesh, of)]
    settings = settings | {"of": ITEM_KINDS.index(of)}
    fields = {name: np.array([value], np.int32) for name, value in settings.items()}
    if of == "vertices":
        vtu.write_grid(mesh.points, cells, file, FieldData=fields, PointData=attributes)
    else:
        vtu.write_grid(mesh.points, cells, file, FieldData=fields, CellData=attributes)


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
    mesh = as_mesh(mesh, "save_colored_mesh")
    colors = checked_colors(mesh, coloring, of)
    suffix = one_of(Path(path).suffix.lower(), f"the extension of {path}", COLORED_TYPES)
    if mesh.points is None:
        raise ValueError(f"{path}: a graph has no positions; save its coloring as .npz, .json or .csv")

    shades = 255 * np.vstack([palette(coloring.num_colors), UNCOLORED])  # The overflow's -1 indexes gray.
    attributes = {"color": colors, "rgb": shades.round().astype(np.uint8)[colors]}
    if coloring.clusters is not None:
        attributes["cluster"] = coloring.clusters
    settings = {
        "format_version": FORMAT_VERSION if arrays_of(coloring).overflow is None else OVERFLOW_VERSION,
        "bending": int(bending),
        "weld": int(mesh.vertex_map is not None),
    }
    write = _write_ply if suffix == ".ply" else _write_vtu
    with atomic_write(path) as file:
        write(mesh, of, attributes, settings, file)
