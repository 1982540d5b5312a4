"""Saving a moving mesh: as USD for Blender and Omniverse, and as a series for ParaView."""

import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from ..arrays.arguments import one_of, real_number
from .fields import NamedArrays, checked_fields
from .foreign import MeshLike, as_mesh
from .formats import usd
from .mesh import Mesh, checked_frames, units_of
from .series import Series
from .writing import drafts_beside

FRAME_TYPES = (*usd.USD_TYPES, ".pvd")
SIMULATION_VERSION = 1  # The format_version of saved simulations.


def _checked_collider(collider: MeshLike, poses: ArrayLike, num_frames: int) -> tuple[Mesh, np.ndarray]:
    """Return a collider's mesh and its (frames, n, 3) points, which have one frame if it stands still."""
    mesh = as_mesh(collider, "save_frames")
    frames = checked_frames(mesh, poses)
    if len(frames) not in (1, num_frames):
        raise ValueError(f"a collider has {len(frames):,} frames, and the mesh {num_frames:,}")
    return mesh, frames


def save_frames(
    mesh: MeshLike,
    positions: ArrayLike,
    path: str | os.PathLike[str],
    *,
    fps: float = 60,
    up: str | None = None,
    point_data: NamedArrays = None,
    cell_data: NamedArrays = None,
    colliders: Iterable[tuple[MeshLike, ArrayLike]] = (),
) -> None:
    """Write (frames, n, 3) positions of `mesh` as .usd, .usda, .usdc or .pvd.

    USD gets a solid's surface, on all its points, and `up` as its upward axis: y, unless the mesh is from
    USD, whose axis and units it keeps. `x.pvd` gets a .vtu for each frame, in the folder `x_frames`.
    Only the frames of an earlier `x.pvd` are replaced there, and any other file in the way raises
    FileExistsError. Both formats keep the mesh's UVs.

    `fps` is the number of frames in a second.

    Args:
        point_data: Arrays by name, each (frames, n, ...) or a constant (n, ...). A value is a scalar,
            (2,), (3,) or (3, 3), and may be NaN. A shape that fits both is read as by frame.
        cell_data: Likewise, with a row for each cell, or for each face if there are no cells.
        colliders: Other meshes for USD to hold, each paired with its points in every frame, or in just one.
    """
    mesh = as_mesh(mesh, "save_frames")
    frames = checked_frames(mesh, positions)
    fps = real_number(fps, "fps")
    if mesh.points is None:
        raise ValueError("the mesh needs points")
    if up is None:
        up = units_of(mesh).up or "y"
    up = one_of(up, "up", ("y", "z"))
    suffix = one_of(Path(path).suffix.lower(), f"the extension of {path}", FRAME_TYPES)
    fields = checked_fields(mesh, point_data, cell_data, len(frames))
    others = [_checked_collider(collider, poses, len(frames)) for collider, poses in colliders]

    if suffix == ".pvd":
        if others:
            raise ValueError(f"{path}: only USD holds colliders")
        frames = frames.astype(np.result_type(frames, np.float32), copy=False)
        Series(Path(path), len(frames)).write(mesh, frames, fields, fps, SIMULATION_VERSION)
    else:
        with drafts_beside(path) as draft:
            usd.write_frames(mesh, frames, fields, fps, up, SIMULATION_VERSION, draft, others)
