"""A mesh that moves, read from USD, glTF or an .npz of frames."""

from pathlib import Path

import numpy as np

from .files import load
from .formats import gltf, numpy_files, usd
from .formats.animation import Animation, standing_still
from .formats.numpy_arrays import Archive, opened_arrays
from .formats.source import Source
from .mesh import checked_frames


def _from_npz(source: Source, fps: float) -> Animation | None:
    with opened_arrays(source) as archive:
        if not isinstance(archive, Archive):
            return None
        stored_names = {name.lower(): name for name in archive.headers}
        names = [name for name, stored in stored_names.items() if len(archive.headers[stored].shape) == 3]
        if not names:
            return None
        if len(names) > 1 and "positions" not in names:
            source.fail(f"any of {names} may be its frames; call those positions")
        chosen = stored_names["positions" if "positions" in names else names[0]]
        if 0 in archive.headers[chosen].shape:
            source.fail("it has no frames, or they have no points")
        mesh = numpy_files.mesh_of(source, numpy_files.mesh_arrays(source, archive, chosen))
        frames = archive.read(chosen)
        stored_rate = archive.read(stored_names["fps"]) if "fps" in stored_names else fps
    try:
        frames = checked_frames(mesh, frames)
        rate = float(np.asarray(stored_rate, float).item())
    except (TypeError, ValueError) as error:
        source.fail(str(error))
    if not 0 < rate < np.inf:
        source.fail(f"fps must be positive, not {rate}")
    last = len(frames) - 1

    def points_at(time: float) -> np.ndarray:
        before, share = divmod(min(time * rate, last), 1)
        one = frames[int(before)].astype(float)
        other = frames[min(int(before) + 1, last)].astype(float)
        return one + share * (other - one)

    return Animation(mesh, last / rate, points_at)


def load_animation(path: Path, fps: float, max_nodes: int | None) -> Animation:
    """Read a mesh that may move. `fps` is the rate of an .npz that gives none."""
    source = Source(path, max_nodes)
    source.refuse_stand_in()
    if source.suffix in (*usd.USD_TYPES, ".usdz"):
        return usd.read_animation(source)
    if source.suffix in (".gltf", ".glb"):
        return gltf.read_animation(source)
    if source.suffix == ".npz" and (animation := _from_npz(source, fps)):
        return animation
    if (mesh := load(path, max_nodes=max_nodes)).points is None:
        source.fail("a graph has no positions to collide with")
    return standing_still(mesh)
