"""A mesh that moves, read from USD, glTF or an .npz of frames."""

from pathlib import Path

import numpy as np

from .files import load
from .formats import gltf, numpy_files, usd
from .formats.animation import Animation, standing_still
from .formats.source import Source
from .mesh import checked_frames


def _from_npz(source: Source, fps: float) -> Animation | None:
    stored = numpy_files.stored_arrays(source)
    arrays = {name.lower(): array for name, array in stored.items()} if isinstance(stored, dict) else {}
    if not (names := [name for name, array in arrays.items() if array.ndim == 3]):
        return None
    if len(names) > 1 and "positions" not in names:
        source.fail(f"any of {names} may be its frames; call those positions")
    if not len(frames := arrays.pop("positions" if "positions" in names else names[0])):
        source.fail("it has no frames")
    mesh = numpy_files.mesh_of(
        source, {k: v for k, v in arrays.items() if v.ndim < 3} | {"points": frames[0]}
    )
    try:
        frames, rate = checked_frames(mesh, frames), float(np.asarray(arrays.get("fps", fps), float).item())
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


def load_animation(path: Path, fps: float, max_nodes: int) -> Animation:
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
