"""The points and cells of VTK's structured datasets, which files only imply. The index of x runs fastest."""

import math

import numpy as np

from .elements import Elements

# The corners of a hexahedron in VTK's order. The first four are a quad's, and the first two a segment's.
_CORNERS = np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0], [0, 0, 1], [1, 0, 1], [1, 1, 1], [0, 1, 1]])
_KINDS_BY_DIMENSION = {1: "lines", 2: "faces", 3: "cells"}


def lattice_points(axes: list[np.ndarray]) -> np.ndarray:
    """Return the (n, 3) points of the grid that has these coordinates along x, y and z."""
    x_axis, y_axis, z_axis = axes
    z, y, x = np.meshgrid(z_axis, y_axis, x_axis, indexing="ij")
    return np.stack([x, y, z], axis=-1).reshape(-1, 3)


def lattice_indices(sizes: list[int]) -> np.ndarray:
    """Return the (n, 3) integer coordinates of a grid that has so many points along x, y and z."""
    return lattice_points([np.arange(size) for size in sizes])


def add_grid_cells(elements: Elements, sizes: list[int], first_node: int = 0) -> None:
    """Add the cells of a grid that has so many points along x, y and z, numbered from `first_node`.

    They are hexahedra, quads or segments, by how many of the sizes exceed 1.
    """
    if 0 in sizes:
        return
    sizes = [size for size in sizes if size > 1]
    dimension = len(sizes)
    if dimension == 0:
        return
    nodes = np.arange(first_node, first_node + math.prod(sizes), dtype=np.int32).reshape(sizes[::-1])
    strides = np.cumprod([1, *sizes[:-1]])
    corner_steps = _CORNERS[: 2**dimension, :dimension] @ strides
    # Every node but the last along each axis is the first corner of a cell.
    first_corners = nodes[(slice(-1),) * dimension]
    rows = first_corners.reshape(-1, 1) + corner_steps.astype(np.int32)
    elements.add(_KINDS_BY_DIMENSION[dimension], rows)
