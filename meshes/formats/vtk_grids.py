"""VTK's structured datasets, whose cells are implied. x runs fastest."""

import math

import numpy as np

from .elements import Elements

_CORNERS = np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0], [0, 0, 1], [1, 0, 1], [1, 1, 1], [0, 1, 1]])


def lattice(axes: list[np.ndarray]) -> np.ndarray:
    return np.stack(np.meshgrid(*axes[::-1], indexing="ij")[::-1], axis=-1).reshape(-1, 3)


def add_grid(elements: Elements, sizes: list[int], first: int = 0) -> None:
    """Hexahedra, quads or segments, by how many of the sizes exceed 1."""
    if 0 in sizes or not (sizes := [size for size in sizes if size > 1]):
        return
    nodes = np.arange(first, first + math.prod(sizes), dtype=np.int32).reshape(sizes[::-1])
    steps = _CORNERS[: 2 ** len(sizes), : len(sizes)] @ np.cumprod([1, *sizes[:-1]])
    rows = nodes[(slice(-1),) * len(sizes)].reshape(-1, 1) + steps.astype(np.int32)
    elements.add(("lines", "faces", "cells")[len(sizes) - 1], rows)
