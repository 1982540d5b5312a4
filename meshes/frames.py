"""A moving mesh, for Blender and Omniverse as USD, and for ParaView as a series."""

import html
import os
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from ..arrays.arguments import one_of, real_number
from .fields import Fields, NamedArrays, checked_fields
from .foreign import MeshLike, as_mesh
from .formats import usd, vtu
from .formats.vtu_data import grid_data
from .mesh import Mesh, checked_frames
from .writing import drafts_beside

FRAME_TYPES = (*usd.USD_TYPES, ".pvd")
SIMULATION_VERSION = 1  # The format_version of saved simulations.


def frames_folder(path: Path) -> Path:
    return path.with_name(f"{path.stem}_frames")


def _write_series(mesh: Mesh, frames: np.ndarray, fields: Fields, fps: float, path: Path) -> None:
    folder, cells = frames_folder(path), vtu.all_cells(mesh)
    data_at = grid_data(mesh, fields, ["displacement"])
    folder.mkdir()
    version = {"format_version": np.array([SIMULATION_VERSION], np.int32)}
    lines = [
        '<?xml version="1.0" encoding="UTF-8"?>',
        '<VTKFile type="Collection" version="0.1"><Collection>',
    ]
    for number, points in enumerate(frames):
        data = data_at(number)
        data["PointData"] = {"displacement": points - frames[0]} | data["PointData"]
        with (folder / (name := f"{number:05}.vtu")).open("wb") as file:
            vtu.write_grid(points, cells, file, FieldData=version, **data)
        lines.append(f'<DataSet timestep="{number / fps!r}" file="{html.escape(folder.name)}/{name}"/>')
    path.write_text("\n".join([*lines, "</Collection></VTKFile>\n"]), "utf-8")


def save_frames(
    mesh: MeshLike,
    positions: ArrayLike,
    path: str | os.PathLike[str],
    *,
    fps: float = 60,
    up: str | None = None,
    point_data: NamedArrays = None,
    cell_data: NamedArrays = None,
) -> None:
    """Write (frames, n, 3) positions of `mesh` as .usd, .usda, .usdc or .pvd.

    USD gets a solid's surface, on all its points, and `up` as its upward axis: y, unless the mesh is from
    USD, whose axis and units it keeps. `x.pvd` gets a .vtu for each frame, in the folder `x_frames`.
    Both keep the mesh's UVs.

    Args:
        point_data: Arrays by name, each (frames, n, ...) or a constant (n, ...). A value is a scalar,
            (2,), (3,) or (3, 3), and may be NaN. A shape that fits both is read as by frame.
        cell_data: Likewise, with a row for each cell, or for each face if there are no cells.
    """
    mesh = as_mesh(mesh, "save_frames")
    frames, fps = checked_frames(mesh, positions), real_number(fps, "fps")
    if mesh.points is None:
        raise ValueError("the mesh needs points")
    up = one_of((mesh._up or "y") if up is None else up, "up", ("y", "z"))
    is_series = one_of(Path(path).suffix.lower(), f"the extension of {path}", FRAME_TYPES) == ".pvd"
    fields = checked_fields(mesh, point_data, cell_data, len(frames))
    with drafts_beside(path) as draft:
        if is_series:
            _write_series(
                mesh, frames.astype(np.result_type(frames, np.float32), copy=False), fields, fps, draft
            )
        else:
            usd.write_frames(mesh, frames, fields, fps, up, SIMULATION_VERSION, draft)
    if is_series:  # An earlier, longer series would show through.
        for old in frames_folder(Path(path)).glob("[0-9]" * 5 + ".vtu"):
            if int(old.stem) >= len(frames):
                old.unlink()
