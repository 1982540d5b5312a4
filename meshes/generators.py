"""Regular meshes."""

import numpy as np

from ..arrays.arguments import MAX_ITEMS, one_of, real_number, whole_number
from .mesh import Mesh


def grid(
    columns: int, rows: int | None = None, *, size: float | tuple[float, float] = 1.0, plane: str = "xy"
) -> Mesh:
    """A flat sheet of `columns` by `rows` vertices, two triangles to a square.

    Vertex `row * columns + column` starts from the origin, with columns along the first axis of
    `plane`. `size` is the side length, or the width and the height.

    >>> grid(3, 2)
    <Mesh: 6 nodes, 4 faces>
    """
    columns = whole_number(columns, "columns", 2)
    rows = whole_number(columns if rows is None else rows, "rows", 2, MAX_ITEMS // columns)
    width, height = (real_number(side, "size") for side in np.broadcast_to(size, 2))
    across, along = ("xyz".index(axis) for axis in one_of(plane, "plane", ("xy", "xz", "yz")))
    points = np.zeros((rows, columns, 3))
    points[:, :, across] = np.linspace(0, width, columns)
    points[:, :, along] = np.linspace(0, height, rows)[:, None]
    corner = np.arange(rows * columns, dtype=np.int32).reshape(rows, columns)[:-1, :-1].reshape(-1, 1)
    square = np.array([0, 1, columns + 1, 0, columns + 1, columns], np.int32)
    return Mesh(points.reshape(-1, 3), faces=(corner + square).reshape(-1, 3))
