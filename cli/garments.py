"""What `simulate` sews: the stitches of a table and of the mesh's lines, and the time that they take."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..meshes import Mesh
from ..meshes.formats.source import Source
from ..meshes.formats.stitches import Stitches, read_stitches
from .parsing import AUTO, NONE
from .terminal import warnings_as_notes

GRAVITY = 9.81
_NO_STITCHES = Stitches(np.empty((0, 3), int), np.empty(0))


@dataclass(frozen=True)
class GarmentFlags:
    """The flags `--stitches`, `--sew`, `--settle` and `--pattern`. Each is None if it was not given.

    `sew` and `settle` are seconds, AUTO or NONE.
    """

    stitches: Path | None
    sew: float | str | None
    settle: float | str | None
    pattern: str | None

    def require_cloth(self, mesh: Mesh) -> None:
        """Refuse the flags that a solid has no use for."""
        for name in ("stitches", "sew", "pattern"):
            if len(mesh.cells) and getattr(self, name) is not None:
                raise ValueError(f"--{name} does not apply to a solid, which this mesh is")


@dataclass(frozen=True)
class Sewing:
    """The stitches of a garment.

    Attributes:
        table: The stitches from `--stitches`.
        lines: The mesh's lines, less those that the table repeats.
        sews_lines: Whether those lines are stitches too, and not springs.
        stitches: All the stitches, of both kinds.
        seconds: The time in which they close.
    """

    table: Stitches
    lines: np.ndarray
    sews_lines: bool
    stitches: Stitches
    seconds: float


def stitch_lengths(stitches: Stitches, points: np.ndarray) -> np.ndarray:
    """Return how far each stitch's vertex is from the point that it is sewn to."""
    vertices, starts, ends = points[stitches.rows.T]
    return np.linalg.norm(starts + stitches.along[:, None] * (ends - starts) - vertices, axis=1)


def _pair_keys(pairs: np.ndarray, num_vertices: int) -> np.ndarray:
    """Return one number for each pair of vertices, which is the same in either order."""
    return np.sort(pairs, axis=1) @ np.array([num_vertices, 1], np.int64)


def _look_like_stitches(mesh: Mesh, lines: np.ndarray) -> bool:
    """Return whether every line leads from the border of a panel, across a gap, to a vertex of some face.

    A rope has vertices of its own, and a cord runs along the faces' sides.
    """
    triangles = mesh.triangles
    sides = np.column_stack([triangles.ravel(), np.roll(triangles, 1, axis=1).ravel()])
    side_keys, first_uses, uses = np.unique(
        _pair_keys(sides, mesh.num_nodes), return_index=True, return_counts=True
    )
    starts_at_border = np.isin(lines, sides[first_uses[uses == 1]]).any(axis=1)
    is_side = np.isin(_pair_keys(lines, mesh.num_nodes), side_keys)
    # The last stitch of a dart joins two neighbors, so only some may be sides.
    return bool(np.isin(lines, triangles).all() and starts_at_border.all() and not is_side.all())


def _lines_beside(table: Stitches, mesh: Mesh) -> np.ndarray:
    """Return the lines that the table doesn't repeat. An OBJ can only sew to an end of the table's edge."""
    repeated = _pair_keys(np.vstack([table.rows[:, [0, 1]], table.rows[:, [0, 2]]]), mesh.num_nodes)
    return mesh.lines[~np.isin(_pair_keys(mesh.lines[:, :2], mesh.num_nodes), repeated)]


def _seconds_to_close(longest: float, fps: float) -> float:
    """Return the shortest time, in whole frames, in which a stitch pulls no harder than the cloth's weight.

    A stitch of length L eases shut in T seconds with a peak acceleration of 6 L / T**2. One side may have
    to make all of that, if the other lies on the body.
    """
    return max(math.ceil(math.sqrt(6 * longest / GRAVITY) * fps), 1) / fps


def find_sewing(file: Path, mesh: Mesh, flags: GarmentFlags, has_body: bool, fps: float) -> Sewing | None:
    """Return what there is to sew, or None if there is nothing.

    Args:
        mesh: The mesh in the solver's coordinates, with any `vertex_map` from its file.
        has_body: Whether there is a figure to dress. Lines are then sewn unasked, if they look like stitches.
    """
    if flags.sew == NONE or len(mesh.cells):
        return None
    table = _NO_STITCHES
    if flags.stitches:
        with warnings_as_notes():
            table = read_stitches(Source(flags.stitches), mesh)
    lines = _lines_beside(table, mesh)
    pairs = lines[lines[:, 0] != lines[:, 1], :2]
    if flags.sew is None:
        sews_lines = (has_body or flags.stitches is not None) and _look_like_stitches(mesh, pairs)
    else:
        sews_lines = len(pairs) > 0
        if not (sews_lines or flags.stitches):
            raise ValueError(f"{file}: --sew needs lines to make stitches of, or --stitches, and has neither")

    stitches = table
    if sews_lines:
        rows = np.vstack([table.rows, pairs[:, [0, 1, 1]]])
        stitches = Stitches(rows, np.append(table.along, np.zeros(len(pairs))))
    if len(stitches.rows) == 0:
        return None
    if flags.sew in (None, AUTO):
        seconds = _seconds_to_close(stitch_lengths(stitches, mesh.points).max(), fps)
    else:
        seconds = float(flags.sew or 0)
    return Sewing(table, lines, sews_lines, stitches, seconds)
