"""Regular meshes."""

import numpy as np

from ..arrays.arguments import MAX_ITEMS, one_of, real_number, real_numbers, whole_number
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


def beam(nx: int, ny: int, nz: int, *, size: tuple[float, float, float] | None = None) -> Mesh:
    """A box of `nx` by `ny` by `nz` vertices, five tetrahedra to a cube.

    Vertex `(i * ny + j) * nz + k` starts from the origin. `size` is the box's three sides; by
    default the longest is 1 and the cubes are regular.

    >>> beam(3, 2, 2)
    <Mesh: 12 nodes, 10 cells>
    """
    counts = [
        whole_number(count, name, 2) for count, name in zip((nx, ny, nz), ("nx", "ny", "nz"), strict=True)
    ]
    whole_number(nx * ny * nz, "the number of vertices")
    sides = [(n - 1) / (max(counts) - 1) for n in counts] if size is None else real_numbers(size, "size", 3)
    steps = np.indices(counts).reshape(3, -1).T
    cubes = np.flatnonzero((steps < np.subtract(counts, 1)).all(axis=1))
    # Corner c of a cube is at its bits (x, y, z). Every other cube is mirrored, so that faces match.
    corners = (np.arange(8)[:, None] >> (2, 1, 0) & 1) @ (ny * nz, nz, 1)
    plain = np.array([[0, 4, 2, 1], [6, 2, 4, 7], [5, 4, 1, 7], [3, 1, 2, 7], [4, 2, 1, 7]])
    splits = corners[np.stack([plain, (plain ^ 4)[:, [1, 0, 2, 3]]])]
    cells = cubes[:, None, None] + splits[steps[cubes].sum(axis=1) % 2]
    return Mesh(steps / np.subtract(counts, 1) * sides, cells=cells.reshape(-1, 4))
