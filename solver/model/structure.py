"""What follows from a model's elements at rest. Each result is worked out when it is first needed."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ...arrays.rows import Rows, index_rows, stacked
from ..elements.geometry import distances
from ..elements.kind import Elements
from ..elements.projection import Constraints


class Structure:
    """The graph and the stiffness of a model. They don't depend on its masses or on its loads' strengths."""

    def __init__(self, points: np.ndarray, parts: Sequence[Elements]) -> None:
        self._points = points
        self._parts = parts

    @property
    def materials(self) -> list[Elements]:
        """The parts that join near neighbors into one body."""
        return [part for part in self._parts if part.is_material]

    @cached_property
    def constraints(self) -> list[Constraints]:
        """The constraints of every part, as XPBD takes them."""
        every = [constraints for part in self._parts for constraints in part.constraints(self._points)]
        return [constraints for constraints in every if len(constraints.indices)]

    @cached_property
    def rows(self) -> np.ndarray:
        """The particles of every constraint, padded with -1."""
        tables = [Rows.uniform(constraints.indices) for constraints in self.constraints]
        return stacked(tables or [index_rows([], "")]).table(2)

    @cached_property
    def stiffness(self) -> np.ndarray:
        """Roughly the trace of each particle's Hessian at rest, in N/m. It may be infinite."""
        total = np.zeros(len(self._points))
        for part in self.materials:
            with np.errstate(divide="ignore", invalid="ignore"):
                of_elements = np.nan_to_num(part.stiffness(self._points), posinf=np.inf)
            of_corners = np.broadcast_to(of_elements.reshape(len(part.indices), -1), part.indices.shape)
            total += np.bincount(part.indices.ravel(), of_corners.ravel(), len(total))
        return total

    @cached_property
    def with_soft_slivers(self) -> dict[Elements, Elements]:
        """Each material as substeps="auto" takes it."""
        return {part: part.with_soft_slivers(self._points) for part in self.materials}

    @cached_property
    def links(self) -> np.ndarray:
        """The pairs that join each element's first particle to its others."""
        pairs = [part.indices[:, [0, k]] for part in self.materials for k in range(1, part.indices.shape[1])]
        return np.concatenate([np.empty((0, 2), np.int32), *pairs])

    @cached_property
    def bodies(self) -> np.ndarray:
        """For each particle, the number of the connected body that it is in."""
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        count = len(self._points)
        graph = coo_array((np.ones(len(self.links), bool), self.links.T), shape=(count, count))
        return connected_components(graph, directed=False)[1]

    @cached_property
    def spacing(self) -> np.ndarray:
        """Each particle's mean distance from those that it is linked to."""
        count = len(self._points)
        ends = self.links.ravel()
        link_lengths = distances(self._points, self.links)
        totals = np.bincount(ends, np.repeat(link_lengths, 2), count)
        return totals / np.maximum(np.bincount(ends, minlength=count), 1)

    @property
    def neighbors(self) -> np.ndarray:
        """Rows of particles that are near each other, from which to number them."""
        has_only_materials = len(self.materials) == len(self._parts)
        return self.rows if has_only_materials else self.links
