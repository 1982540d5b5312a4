"""The two parts of a `Coloring`: its arrays, and what it remembers of how it was made.

Both are internal, and neither changes once it is built. The colorers work with these records, and the
public functions wrap the final ones in a `Coloring`.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..arrays.arguments import integer_array
from ..runtime.devices import host_view, to_host
from ..runtime.kinds import Array, DeviceArray
from .groups import Groups, compact_numbers, group_by_color
from .loads import checked_weights


@dataclass(frozen=True, eq=False)
class ColorArrays:
    """A coloring's own arrays. Kernels read them unchecked, so users only ever get copies.

    Attributes:
        colors: The int32 color of each item, or -1 for an item of the overflow.
        order: The int32 items, sorted by color and then by cluster, without the overflow.
        offsets: int32; color k is `order[offsets[k]:offsets[k + 1]]`.
        host_offsets: `offsets` on the host, or None if getting them would take a wait for the GPU.
        weights: The float64 cost of each item, or None if all count alike.
        clusters: The int32 cluster of each item, or None. Clusters are numbered in the order of their colors.
        cluster_starts: Cluster j is `order[cluster_starts[j]:cluster_starts[j + 1]]`.
        cluster_offsets: Color k has the clusters from `cluster_offsets[k]` up to `cluster_offsets[k + 1]`.
        overflow: The int32 items that are in no group, ascending, or None if there are none.
    """

    colors: DeviceArray
    order: DeviceArray
    offsets: DeviceArray
    host_offsets: np.ndarray | None
    weights: np.ndarray | None = None
    clusters: np.ndarray | None = None
    cluster_starts: np.ndarray | None = None
    cluster_offsets: np.ndarray | None = None
    overflow: np.ndarray | None = None

    @property
    def num_items(self) -> int:
        return int(self.colors.size)

    @property
    def num_colors(self) -> int:
        return int(self.offsets.size) - 1

    @cached_property
    def sizes(self) -> np.ndarray:
        """The number of items of each color."""
        return np.diff(to_host(self.offsets) if self.host_offsets is None else self.host_offsets)

    @cached_property
    def loads(self) -> np.ndarray:
        """The total weight of each color, or its size if there are no weights."""
        if self.weights is None:
            return self.sizes
        # The overflow's color is -1, so it falls into the bin that is cut off.
        return np.bincount(to_host(self.colors) + 1, self.weights)[1:]


@dataclass(frozen=True, eq=False, kw_only=True)
class Provenance:
    """What a coloring remembers of how it was made, for reports, saved files and later balancing.

    Attributes:
        lower_bound: No valid coloring has fewer colors than this.
        target: The ratio of the largest load to the smallest that balancing aimed for, or None.
        loads_before: The load of each color before balancing, or None if they are the present loads.
        effort: The effort that `color` or `color_constraints` was given, or None if neither made it.
        of_constraints: Whether the items are constraints rather than vertices, or None if that is unknown.
        has_static: Whether static particles were given, which cause no conflict.
        static_vertices: In a coloring of vertices, the mask of those that cause no conflict, or None.
        bending: Whether the four vertices of each hinge were kept apart.
        distance: How many elements apart two vertices still conflict: 1 or 2.
        fixed_items: The int32 items whose colors the user fixed, or None.
        max_group_size: The user's cap on the items of one color, or None.
    """

    lower_bound: int
    target: float | None = None
    loads_before: np.ndarray | None = None
    effort: str | None = None
    of_constraints: bool | None = None
    has_static: bool = False
    static_vertices: np.ndarray | None = None
    bending: bool = False
    distance: int = 1
    fixed_items: np.ndarray | None = None
    max_group_size: int | None = None


class Solution(NamedTuple):
    """What a colorer returns: the arrays, and what it learned on the way. The rest are as in `Provenance`."""

    arrays: ColorArrays
    lower_bound: int
    loads_before: np.ndarray | None = None
    fixed_items: np.ndarray | None = None


def trivial_bound(arrays: ColorArrays) -> int:
    """Return the lower bound that holds whatever the conflicts are: one color, unless there are no items."""
    return min(arrays.num_items, 1)


def arrays_of_groups(groups: Groups, weights: ArrayLike | None) -> ColorArrays:
    """Return the arrays of a coloring whose items are grouped already."""
    return ColorArrays(
        colors=groups.colors,
        order=groups.order,
        offsets=groups.offsets,
        host_offsets=groups.host_offsets,
        weights=checked_weights(weights, groups.colors.size),
    )


def build_arrays(
    colors: Array, weights: ArrayLike | None = None, clusters: ArrayLike | None = None
) -> ColorArrays:
    """Check and copy an array of colors, and group its items on the device where it is."""
    arrays = arrays_of_groups(group_by_color(integer_array(colors, "colors")), weights)
    if clusters is None:
        return arrays
    return _sort_by_cluster(arrays, host_view(integer_array(clusters, "clusters"), "clusters"))


def build_arrays_with_overflow(
    colors: np.ndarray, weights: ArrayLike | None = None, clusters: ArrayLike | None = None
) -> ColorArrays:
    """Group an array of colors on the host, in which the color -1 marks the items of the overflow."""
    in_overflow = colors == -1
    if not in_overflow.any():
        return build_arrays(colors, weights, clusters)
    if clusters is not None:
        raise ValueError("a coloring can't have both clusters and an overflow")
    # The overflow is grouped as one more color, which is then cut off the end.
    arrays = build_arrays(np.where(in_overflow, colors.max() + 1, colors), weights)
    arrays.colors[in_overflow] = -1
    offsets = arrays.offsets[:-1]
    num_grouped = offsets[-1]
    return replace(
        arrays,
        order=arrays.order[:num_grouped],
        overflow=arrays.order[num_grouped:],
        offsets=offsets,
        host_offsets=offsets,
    )


def _sort_by_cluster(arrays: ColorArrays, clusters: np.ndarray) -> ColorArrays:
    """Return the arrays with the clusters renumbered by color, and each cluster's items side by side."""
    colors = host_view(arrays.colors, "colors")
    if len(clusters) != len(colors):
        raise ValueError(f"there are {len(clusters)} cluster numbers for {len(colors)} items")
    clusters = compact_numbers(clusters, "cluster")
    cluster_colors = np.zeros(clusters.max(initial=-1) + 1, np.int32)
    cluster_colors[clusters] = colors
    if not np.array_equal(cluster_colors[clusters], colors):
        raise ValueError("the items of a cluster must all have one color")

    clusters_by_color = group_by_color(cluster_colors)
    new_numbers = np.empty_like(cluster_colors)
    new_numbers[to_host(clusters_by_color.order)] = np.arange(len(cluster_colors))
    items_by_cluster = group_by_color(new_numbers[clusters])
    return replace(
        arrays,
        order=items_by_cluster.order,
        clusters=to_host(items_by_cluster.colors),
        cluster_starts=to_host(items_by_cluster.offsets),
        cluster_offsets=to_host(clusters_by_color.offsets),
    )
