"""Where a mesh is crowded: the vertices at which the most colored items, or conflicts, meet."""

from functools import cached_property

import numpy as np

from ..arrays import to_host
from ..arrays.rows import Rows, frozen, transposed
from ..coloring import Coloring
from ..coloring.problem import Problem, vertex_problem, within
from ..coloring.serial.conflicts import Conflicts, conflicts_of
from ..meshes.mesh import Mesh, item_rows

_RECOUNTED = 100


class Hubs:
    """For a coloring of the mesh's `of`."""

    def __init__(self, mesh: Mesh, coloring: Coloring, of: str) -> None:
        self.mesh, self.coloring, self.of = mesh, coloring, of

    @cached_property
    def problem(self) -> Problem:
        """The conflicts among vertices, as they were colored."""
        return within(self.coloring._distance, vertex_problem(self.mesh, None, self.coloring._bending))

    @cached_property
    def rows(self) -> Rows:
        """The colored constraints, or else the sets of vertices that conflict."""
        if self.of != "vertices":
            return item_rows(self.mesh, self.of)
        return self.problem.cliques

    @cached_property
    def conflicts(self) -> Conflicts:
        return conflicts_of(Problem(self.mesh.num_nodes, self.rows))

    @cached_property
    def _rows_at(self) -> Rows:
        return transposed(self.rows, self.mesh.num_nodes)

    def items_at(self, vertex: int) -> np.ndarray:
        """The constraints that move it, or the vertices that it conflicts with."""
        own = self._rows_at.picked(np.array([vertex])).entries
        return own if self.of != "vertices" else np.setdiff1d(self.rows.picked(own).entries, [vertex, -1])

    @cached_property
    def counts(self) -> np.ndarray:
        """How many `items_at` each vertex."""
        if self.of != "vertices":
            return self._rows_at.lengths() * (self.is_moved if self.coloring._has_static else 1)
        degrees = self.conflicts.degrees
        if not self.conflicts.memberships.size:
            return degrees
        # Huge elements leave only upper bounds, and counting them all would be quadratic.
        counts, top = np.zeros_like(degrees), np.argsort(-degrees, kind="stable")[:_RECOUNTED]
        counts[top] = [len(self.items_at(vertex)) for vertex in top]
        return counts

    def _distinct(self, values: np.ndarray) -> np.ndarray:
        """How many different values the constraints at each vertex have. -1 is none."""
        at = self._rows_at
        by_value = transposed(at._replace(entries=frozen(values[at.entries])), int(values.max(initial=0)) + 1)
        return np.bincount(by_value.entries, minlength=self.mesh.num_nodes)

    @cached_property
    def is_moved(self) -> np.ndarray:
        """A static vertex causes no conflict, and shows by a color that comes twice."""
        coloring = self.coloring
        colors = to_host(coloring._colors)
        units = np.arange(len(colors), dtype=np.int32) if coloring._clusters is None else coloring._clusters
        return self._distinct(colors) == self._distinct(np.where(colors < 0, colors, units))

    def cluster_counts(self) -> np.ndarray:
        return self._distinct(self.coloring._clusters)

    def busiest(self, count: int) -> np.ndarray:
        """Of equals, the first."""
        top = np.argsort(-self.counts, kind="stable")[:count]
        return top[self.counts[top] > 0]
