"""The Coloring class."""

import os
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import to_host
from ..arrays.devices import Array, view
from .groups import group_by_color
from .storage import write_arrays

_STORED = ("colors", "order", "offsets", "lower_bound", "sizes_before")


def size_ratio(sizes: np.ndarray) -> float:
    used = sizes[sizes > 0]
    return float(used.max() / used.min()) if used.size else 1.0


def color_array(colors: object) -> Array:
    """A view of one integer an item, from an array or a Coloring."""
    array = view(colors.colors if isinstance(colors, Coloring) else colors, "colors")
    if array.ndim != 1:
        raise ValueError(f"colors must be 1-D, not of shape {array.shape}")
    if array.size and array.dtype.kind not in "iu":
        raise TypeError(f"colors must be integers, not {array.dtype}")
    return array


class Coloring:
    """A color for each item, and the items of each color.

    `Coloring(colors)` groups any array of colors, on the host or on the GPU. It doesn't know
    what conflicts; `check` does.

    Attributes:
        colors: int32 color of each item.
        order: int32 items sorted by color, ascending within a color.
        offsets: int32; color k is `order[offsets[k]:offsets[k + 1]]`.
        lower_bound: No valid coloring has fewer colors than this.
        sizes_before: The group sizes before balancing.

    >>> coloring = Coloring([1, 0, 1, 0, 2])
    >>> coloring.order.tolist(), coloring.offsets.tolist(), coloring.ratio
    ([1, 3, 0, 2, 4], [0, 2, 4, 5], 2.0)
    """

    def __init__(self, colors: Array) -> None:
        colors = color_array(colors)
        self.colors, self.order, self.offsets = group_by_color(colors)
        self.lower_bound = min(colors.size, 1)
        self.sizes_before = self.sizes

    @property
    def num_colors(self) -> int:
        return int(self.offsets.size) - 1

    @cached_property
    def sizes(self) -> np.ndarray:
        """The number of items of each color, on the host."""
        return np.diff(to_host(self.offsets))

    @property
    def ratio(self) -> float:
        """The size of the largest group over that of the smallest. Unused colors don't count."""
        return size_ratio(self.sizes)

    @cached_property
    def groups(self) -> list[Array]:
        """Each color's items, as views of `order`."""
        ends = np.cumsum(self.sizes).tolist()
        return [self.order[start:stop] for start, stop in zip([0, *ends], ends, strict=False)]

    def save(self, path: str | os.PathLike[str], **extras: ArrayLike) -> None:
        """Write an .npz, whole or not at all. `extras` are stored beside the coloring's own arrays."""
        arrays = {name: to_host(getattr(self, name)) for name in _STORED}
        if taken := {"format_version", *_STORED} & extras.keys():
            raise ValueError(f"the name {taken.pop()!r} is taken")
        write_arrays(path, {**arrays, **extras})

    def __repr__(self) -> str:
        return f"<Coloring: {self.colors.size} items, {self.num_colors} colors, ratio {self.ratio:.3f}>"
