"""Generators of regular meshes: a sheet of triangles, and a box of tetrahedra."""

import numpy as np

from ..arrays.arguments import MAX_ITEMS, one_of, real_number, real_numbers, whole_number
from .mesh import Mesh

# Corner 4x + 2y + z of a unit cube is at (x, y, z). Four tetrahedra cut off corners, and the last is between.
_CUBE_TETRAHEDRA = np.array([[0, 4, 2, 1], [6, 2, 4, 7], [5, 4, 1, 7], [3, 1, 2, 7], [4, 2, 1, 7]])
# Flipping the bit of x mirrors them, and swapping two corners turns each one right side out again.
_MIRRORED_CUBE_TETRAHEDRA = (_CUBE_TETRAHEDRA ^ 0b100)[:, [1, 0, 2, 3]]


def grid(
    columns: int, rows: int | None = None, *, size: float | tuple[float, float] = 1.0, plane: str = "xy"
) -> Mesh:
    """Return a flat sheet of `columns` by `rows` vertices, two triangles to a square.

    Vertex `row * columns + column` starts from the origin, with columns along the first axis of
    `plane`. `size` is the side length, or the width and the height.

    >>> grid(3, 2)
    <Mesh: 6 nodes, 4 faces>
    """
    columns = whole_number(columns, "columns", 2)
    rows = whole_number(columns if rows is None else rows, "rows", 2, MAX_ITEMS // columns)
    width, height = np.broadcast_to(size, 2)
    width = real_number(width, "size")
    height = real_number(height, "size")
    plane = one_of(plane, "plane", ("xy", "xz", "yz"))

    points = np.zeros((rows, columns, 3))
    points[:, :, "xyz".index(plane[0])] = np.linspace(0, width, columns)
    points[:, :, "xyz".index(plane[1])] = np.linspace(0, height, rows)[:, None]

    vertices = np.arange(rows * columns, dtype=np.int32).reshape(rows, columns)
    first_of_square = vertices[:-1, :-1].reshape(-1, 1)
    # These are the corners of a square's two triangles, counted from the square's first vertex.
    offsets = np.array([0, 1, columns + 1, 0, columns + 1, columns], np.int32)
    return Mesh(points.reshape(-1, 3), faces=(first_of_square + offsets).reshape(-1, 3))


def beam(nx: int, ny: int, nz: int, *, size: tuple[float, float, float] | None = None) -> Mesh:
    """Return a box of `nx` by `ny` by `nz` vertices, five tetrahedra to a cube.

    Vertex `(i * ny + j) * nz + k` starts from the origin. `size` is the box's three sides; by
    default the longest is 1 and the cubes are regular.

    >>> beam(3, 2, 2)
    <Mesh: 12 nodes, 10 cells>
    """
    counts = [whole_number(nx, "nx", 2), whole_number(ny, "ny", 2), whole_number(nz, "nz", 2)]
    whole_number(nx * ny * nz, "the number of vertices")
    cube_counts = np.subtract(counts, 1)
    sides = cube_counts / cube_counts.max() if size is None else real_numbers(size, "size", 3)

    ijk = np.indices(counts).reshape(3, -1).T  # The grid coordinates of each vertex.
    first_of_cube = np.flatnonzero((ijk < cube_counts).all(axis=1))
    corner_ijk = np.indices((2, 2, 2)).reshape(3, -1).T
    corner_offsets = corner_ijk @ (ny * nz, nz, 1)

    # Every other cube is mirrored, so that neighbors cut the face that they share along the same diagonal.
    offsets_by_parity = corner_offsets[np.stack([_CUBE_TETRAHEDRA, _MIRRORED_CUBE_TETRAHEDRA])]
    parities = ijk[first_of_cube].sum(axis=1) % 2
    cells = first_of_cube[:, None, None] + offsets_by_parity[parities]
    return Mesh(ijk / cube_counts * sides, cells=cells.reshape(-1, 4))
