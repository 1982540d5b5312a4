"""Fields and texture coordinates as the point and cell arrays of a .vtu."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ..fields import Fields
from ..mesh import Mesh, element_rows, vertex_uvs

UV, CORNER_UV = "uv", "corner_uv"


def _columns(values: np.ndarray, before: int = 0, after: int = 0) -> np.ndarray:
    """A row for each item, in a type that VTK has, between so many rows of NaN."""
    if values.dtype.kind == "f" or before or after:
        values = values.astype(np.float32 if values.dtype.str[1:] in ("f2", "f4") else float, copy=False)
    else:
        values = values.astype(
            np.uint8 if values.dtype == bool else values.dtype.newbyteorder("="), copy=False
        )
    return np.pad(
        values.reshape(len(values), int(np.prod(values.shape[1:]))),
        [(before, after), (0, 0)],
        constant_values=np.nan if before or after else 0,
    )


def grid_data(mesh: Mesh, fields: Fields, taken: Iterable[str] = ()) -> Callable[[int], dict[str, Any]]:
    """A function that gives a frame's arguments for `write_grid`, on the grid of `all_cells`."""
    cells, faces, lines = (element_rows(mesh)[kind].size for kind in ("cells", "faces", "lines"))
    on_points, on_cells = {}, {}
    if (uvs := vertex_uvs(mesh)) is not None:
        on_points[UV] = uvs
    elif mesh.uvs is not None:  # VTK's own are by vertex, and splitting the seams would renumber.
        on_cells[CORNER_UV] = _columns(mesh.uvs, cells, lines)
    if clash := {*taken, *on_points, *on_cells} & {*fields.points, *fields.cells}:
        raise ValueError(f"the name {min(clash)!r} is taken by one of the file's own arrays; rename yours")
    others = lines + (faces if cells else 0)

    def at(frame: int) -> dict[str, Any]:
        return {
            "PointData": {name: _columns(f.at(frame)) for name, f in fields.points.items()} | on_points,
            "CellData": {name: _columns(f.at(frame), 0, others) for name, f in fields.cells.items()}
            | on_cells,
            "uvs": next(iter(on_points | on_cells), None),
        }

    return at
