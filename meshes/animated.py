"""A mesh that moves, read from USD, glTF, an .npz of frames or a numbered sequence of files."""

from pathlib import Path

import numpy as np

from .files import load
from .formats import gltf, numpy_files, usd
from .formats.animation import Animation, standing_still
from .formats.numpy_arrays import Archive, opened_arrays
from .formats.source import Source
from .mesh import Mesh, checked_frames
from .sequences import is_sequence, load_sequence


def _name_of_frames(source: Source, archive: Archive) -> str | None:
    """Return the name of the archive's (frames, n, 3) array, or None if no array has three axes."""
    stored_names = archive.names_by_lower_case()
    candidates = [name for name, stored in stored_names.items() if len(archive.headers[stored].shape) == 3]
    if not candidates:
        return None
    if "positions" in candidates:
        return stored_names["positions"]
    if len(candidates) > 1:
        source.fail(f"any of {candidates} may be its frames; call those positions")
    return stored_names[candidates[0]]


def _interpolated(mesh: Mesh, frames: np.ndarray, fps: float) -> Animation:
    """Return the animation that moves linearly from each of the (frames, n, 3) positions to the next."""
    last_frame = len(frames) - 1

    def points_at(time: float) -> np.ndarray:
        frame, fraction = divmod(min(time * fps, last_frame), 1)
        before = frames[int(frame)].astype(float)
        after = frames[min(int(frame) + 1, last_frame)].astype(float)
        return before + fraction * (after - before)

    return Animation(mesh, seconds=last_frame / fps, points_at=points_at)


def _read_npz_animation(source: Source, fps: float, overrides_fps: bool) -> Animation | None:
    """Return the animation in an .npz, or None if the file has no array of frames."""
    with opened_arrays(source) as archive:
        if not isinstance(archive, Archive):
            return None
        frames_name = _name_of_frames(source, archive)
        if frames_name is None:
            return None
        if 0 in archive.headers[frames_name].shape:
            source.fail("it has no frames, or they have no points")
        mesh = numpy_files.mesh_of(source, numpy_files.mesh_arrays(source, archive, frames_name))
        frames = archive.read(frames_name)
        fps_name = archive.names_by_lower_case().get("fps")
        stored_fps = fps if overrides_fps or fps_name is None else archive.read(fps_name)
    try:
        frames = checked_frames(mesh, frames)
        fps = float(np.asarray(stored_fps, float).item())
    except (TypeError, ValueError) as error:
        source.fail(str(error))
    if not 0 < fps < np.inf:
        source.fail(f"fps must be positive, not {fps}")
    return _interpolated(mesh, frames, fps)


def load_animation(
    path: Path, fps: float, max_nodes: int | None, *, overrides_fps: bool = False
) -> Animation:
    """Read a mesh that may move.

    `fps` is the rate of a sequence, and of an .npz that gives none. With `overrides_fps` it is that of any
    .npz.
    """
    if is_sequence(path):
        return _interpolated(*load_sequence(path, max_nodes), fps)
    source = Source(path, max_nodes)
    source.refuse_stand_in()
    if source.suffix in (*usd.USD_TYPES, ".usdz"):
        return usd.read_animation(source)
    if source.suffix in (".gltf", ".glb"):
        return gltf.read_animation(source)
    if source.suffix == ".npz":
        animation = _read_npz_animation(source, fps, overrides_fps)
        if animation is not None:
            return animation
    mesh = load(path, max_nodes=max_nodes)
    if mesh.points is None:
        source.fail("a graph has no positions to collide with")
    return standing_still(mesh)
