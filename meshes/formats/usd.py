"""USD, through Pixar's own library.

That library is optional. The `usd_*` modules need it, so they are imported only after `require_usd`.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..fields import Fields
from ..mesh import Mesh
from .animation import Animation, standing_still
from .source import Source

USD_TYPES = (".usd", ".usda", ".usdc")


def require_usd(path: Path) -> None:
    """Raise a ValueError that names `path` if Pixar's library is not installed."""
    try:
        from pxr import Usd  # noqa: F401
    except ImportError:
        raise ValueError(f"{path}: USD needs usd-core; install colorsweep with its usd extra") from None


def read_usd(source: Source) -> Mesh:
    """Return the meshes of a stage as one, in world space, posed as at the stage's start."""
    require_usd(source.path)
    from .usd_scene import Scene
    from .usd_stage import open_stage, reading

    with reading(source):
        return Scene(source, open_stage(source)).first_mesh()


def read_animation(source: Source) -> Animation:
    """Return the mesh of `read_usd` with its motion, which lasts until the last time sample."""
    require_usd(source.path)
    from .usd_scene import Scene
    from .usd_stage import open_stage, reading

    with reading(source):
        scene = Scene(source, open_stage(source))
        mesh = scene.first_mesh()
        scene.check_later_samples()
        seconds = scene.seconds()
    if seconds == 0:
        return standing_still(mesh)

    def points_at(time: float) -> np.ndarray:
        # The first pose has given any warning, which would otherwise come again in every frame.
        with reading(source, warns=False):
            return scene.points_after(min(max(time, 0.0), seconds))

    return Animation(mesh, seconds, points_at)


def referenced_files(source: Source) -> list[Path]:
    """Return every other existing file that the stage depends on, in any of its variants."""
    require_usd(source.path)
    from .usd_stage import dependencies, reading

    with reading(source, warns=False):
        return dependencies(source)


def write_frames(
    mesh: Mesh,
    frames: np.ndarray,
    fields: Fields,
    fps: float,
    up: str,
    version: int,
    path: Path,
    colliders: Sequence[tuple[Mesh, np.ndarray]] = (),
) -> None:
    """Write a solid's surface, or else the faces and the lines, with moving points, to a new file.

    `frames` is the (frames, n, 3) positions, `up` the upward axis, and `version` the least format_version.
    `colliders` are other meshes, each with its own frames.

    Raises:
        OSError: If the file could not be written whole. None of it is then left.
    """
    require_usd(path)
    from .usd_writing import add_collider, export, stage_of_frames

    stage = stage_of_frames(mesh, frames, fields, fps, up, version)
    for number, (collider, poses) in enumerate(colliders):
        add_collider(stage, number, collider, poses)
    export(stage, path)
