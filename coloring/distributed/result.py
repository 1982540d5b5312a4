"""The public `DistributedColoring`, and its record of which rank has which nodes."""

import itertools
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...arrays.rows import Rows, frozen, transposed
from ..loads import load_ratio, meets
from .partitioning import Repartition
from .team import Team


class Layout(NamedTuple):
    """How the items of a coloring are spread over the ranks.

    Attributes:
        ranges: Rank r has the items from `ranges[r]` up to `ranges[r + 1]`.
        repartition: The new numbering that those ranges are in, or None if they are in the user's.
        static: For a coloring of constraints, the sorted ids of the static particles. For vertices, None.
    """

    ranges: np.ndarray
    repartition: Repartition | None = None
    static: np.ndarray | None = None


class DistributedColoring:
    """One rank's slice of a coloring. `color` makes it.

    Attributes:
        nodes: The int64 global ids of this rank's nodes, or of its constraints, counted in rank order.
        start, stop: Unless the graph was partitioned, `nodes` are those from `start` up to `stop`.
        colors: The int32 color of each of them.
        order, offsets, groups: This rank's nodes of color k are `groups[k]`, which is
            `order[offsets[k]:offsets[k + 1]]`. They index `nodes`.
            Every rank has a group for every color, though it may be empty.
        num_nodes, num_colors, sizes, loads, ratio, lower_bound, target, balanced: Over all ranks,
            and the same on each. They are as in `Coloring`.
        rounds: The exchanges between neighboring ranks that it took.
        bytes_sent: Of elements, ids and colors, by all ranks together.
    """

    def __init__(
        self,
        team: Team,
        layout: Layout,
        colors: np.ndarray,
        sizes: np.ndarray,
        weights: np.ndarray | None = None,
        lower_bound: int = 1,
        target: float | None = None,
    ) -> None:
        self._layout = layout
        self.start = int(layout.ranges[team.rank])
        self.stop = int(layout.ranges[team.rank + 1])
        self.num_nodes = int(layout.ranges[-1])
        self.colors = colors
        self.sizes = sizes
        self.num_colors = len(sizes)
        self.lower_bound = min(lower_bound, self.num_colors)
        self.target = target
        if weights is None:
            self.loads = sizes
        else:
            self.loads = team.sum(np.bincount(colors, weights, self.num_colors).astype(float))

        by_color = transposed(Rows.uniform(colors[:, None]), self.num_colors)
        self.order = by_color.entries.astype(np.int64)  # So that adding `start` can't overflow.
        self.offsets = by_color.starts.copy()
        self.groups = [self.order[start:stop] for start, stop in itertools.pairwise(self.offsets.tolist())]
        self.rounds = team.rounds
        self.bytes_sent = team.sum_of_counts(team.bytes_sent)

    def __setattr__(self, name: str, value: object) -> None:
        if name in vars(self) or name == "nodes":
            raise AttributeError(f"a DistributedColoring's {name} can't be set, or the rest would not match")
        super().__setattr__(name, value)

    @cached_property
    def nodes(self) -> np.ndarray:
        """The int64 global ids of this rank's items."""
        repartition = self._layout.repartition
        return frozen(np.arange(self.start, self.stop) if repartition is None else repartition.old_ids)

    @property
    def ratio(self) -> float:
        """The load of the largest group over that of the smallest."""
        return load_ratio(self.loads)

    @property
    def balanced(self) -> bool:
        """Whether balancing met its target. It is True if there was no target."""
        return self.target is None or meets(self.ratio, self.target)

    def __repr__(self) -> str:
        missed = "" if self.balanced else f" (target {self.target:g} missed)"
        is_range = self._layout.repartition is None
        own = f"nodes {self.start}:{self.stop}" if is_range else f"{len(self.colors)} nodes"
        return (
            f"<DistributedColoring: {own} of {self.num_nodes}, "
            f"{self.num_colors} colors, ratio {self.ratio:.3f}{missed}>"
        )


def layout_of(coloring: DistributedColoring) -> Layout:
    """Return how a coloring is spread over the ranks. It is a function, so that the class doesn't show it."""
    return coloring._layout
