"""Turning fields and texture coordinates into the point and cell arrays of a .vtu file."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ..fields import Fields
from ..mesh import Mesh, element_rows, vertex_uvs

# The names of the arrays of texture coordinates, by vertex and by corner.
UV = "uv"
CORNER_UV = "corner_uv"


def _stored_type(dtype: np.dtype, needs_nan: bool) -> np.dtype:
    """Return the nearest type to `dtype` that VTK has, which is a floating one if it must hold NaN."""
    if dtype.kind == "f" and dtype.itemsize <= 4:
        return np.dtype(np.float32)
    if dtype.kind == "f" or needs_nan:
        return np.dtype(np.float64)
    if dtype.kind == "b":
        return np.dtype(np.uint8)
    return dtype.newbyteorder("=")


def _as_table(values: np.ndarray, rows_before: int = 0, rows_after: int = 0) -> np.ndarray:
    """Return a flat row for each item, in a type that VTK has, between so many rows of NaN."""
    needs_nan = rows_before > 0 or rows_after > 0
    values = values.astype(_stored_type(values.dtype, needs_nan), copy=False)
    table = values.reshape(len(values), math.prod(values.shape[1:]))
    return np.pad(table, [(rows_before, rows_after), (0, 0)], constant_values=np.nan if needs_nan else 0)


def grid_data(mesh: Mesh, fields: Fields, taken: Iterable[str] = ()) -> Callable[[int], dict[str, Any]]:
    """Return a function from a frame's number to its keyword arguments for `write_grid`.

    The cell arrays fit the cells of `all_cells`. `taken` names arrays that the caller will add, which no
    field may share a name with.
    """
    rows = element_rows(mesh)
    num_volume_cells = rows["cells"].size
    num_lines = rows["lines"].size

    uv_name = None
    point_uvs = {}
    cell_uvs = {}
    uvs_of_vertices = vertex_uvs(mesh)
    if uvs_of_vertices is not None:
        uv_name = UV
        point_uvs[UV] = uvs_of_vertices
    elif mesh.uvs is not None:  # VTK's own UVs are by vertex, and splitting the seams would renumber.
        uv_name = CORNER_UV
        cell_uvs[CORNER_UV] = _as_table(mesh.uvs, rows_before=num_volume_cells, rows_after=num_lines)

    clashes = {*taken, *point_uvs, *cell_uvs} & {*fields.points, *fields.cells}
    if clashes:
        raise ValueError(f"the name {min(clashes)!r} is taken by one of the file's own arrays; rename yours")

    # A cell field is on the volume cells, or else on the faces. Whatever is written after those gets NaN.
    num_without_data = num_lines
    if num_volume_cells:
        num_without_data += rows["faces"].size

    def arguments_at(frame: int) -> dict[str, Any]:
        """Return the keyword arguments for one frame."""
        point_data = {name: _as_table(field.at(frame)) for name, field in fields.points.items()}
        cell_data = {
            name: _as_table(field.at(frame), rows_after=num_without_data)
            for name, field in fields.cells.items()
        }
        return {"PointData": point_data | point_uvs, "CellData": cell_data | cell_uvs, "uvs": uv_name}

    return arguments_at
