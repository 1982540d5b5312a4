"""A mesh that moves, read from USD or from an .npz of frames."""

from pathlib import Path

import numpy as np

from .files import load
from .formats import numpy_files, usd
from .formats.source import Source
from .mesh import Mesh, checked_frames


def _from_npz(source: Source, times: np.ndarray, fps: float) -> tuple[Mesh, np.ndarray] | None:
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
    before, share = np.divmod(np.minimum(times * rate, len(frames) - 1), 1)
    one, other = (frames[np.minimum(before.astype(int) + k, len(frames) - 1)].astype(float) for k in (0, 1))
    return mesh, one + share[:, None, None] * (other - one)


def load_animated(path: Path, count: int, fps: float, max_nodes: int) -> tuple[Mesh, np.ndarray]:
    """The mesh, and its points at `count` frames of `fps`, or at one if it is still. The last pose lasts."""
    source, times = Source(path, max_nodes), np.arange(count) / fps
    source.refuse_stand_in()
    if (suffix := source.suffix) in (*usd.USD_TYPES, ".usdz"):
        return usd.read_frames(source, times)
    if suffix == ".npz" and (found := _from_npz(source, times, fps)):
        return found
    if (mesh := load(path, max_nodes=max_nodes)).points is None:
        source.fail("a graph has no positions to collide with")
    return mesh, mesh.points[None]
