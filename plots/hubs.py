"""Where a mesh is crowded: the vertices at which the most colored items, or conflicts, meet."""

from functools import cached_property

import numpy as np

from ..arrays import to_host
from ..arrays.rows import Rows, frozen, transposed
from ..coloring import Coloring
from ..coloring.problem import Problem, vertex_problem, within, without_static
from ..coloring.result import (
    arrays_of,
    provenance_of,
)
from ..coloring.serial.conflicts import Conflicts, conflicts_of
from ..meshes.mesh import Mesh, item_rows

_MOST_COUNTED_EXACTLY = 100  # Vertices, where only upper bounds on their degrees are known.


class Hubs:
    """The items that meet at each vertex of a colored mesh. Everything is worked out on first use.

    `of` names the items that were colored. Any but "vertices" are constraints.
    """

    def __init__(self, mesh: Mesh, coloring: Coloring, of: str) -> None:
        self.mesh = mesh
        self.coloring = coloring
        self.of = of

    @cached_property
    def problem(self) -> Problem:
        """The conflicts among vertices, as they were colored."""
        provenance = provenance_of(self.coloring)
        problem = within(provenance.distance, vertex_problem(self.mesh, None, provenance.bending))
        return without_static(problem, provenance.static_vertices)

    @cached_property
    def rows(self) -> Rows:
        """The colored constraints, or else the sets of vertices that conflict."""
        if self.of == "vertices":
            return self.problem.cliques
        return item_rows(self.mesh, self.of)

    @cached_property
    def conflicts(self) -> Conflicts:
        """The graph that joins the vertices of each of `rows`."""
        return conflicts_of(Problem(self.mesh.num_nodes, self.rows))

    @cached_property
    def _rows_by_vertex(self) -> Rows:
        """For each vertex, the indices of the `rows` that hold it."""
        return transposed(self.rows, self.mesh.num_nodes)

    def items_at(self, vertex: int) -> np.ndarray:
        """Return the constraints that hold `vertex`, or the vertices that it conflicts with."""
        incident = self._rows_by_vertex.picked(np.array([vertex])).entries
        if self.of == "vertices":
            return np.setdiff1d(self.rows.picked(incident).entries, [vertex, -1])
        return incident

    @cached_property
    def counts(self) -> np.ndarray:
        """The number of items at each vertex. A static vertex has none."""
        if self.of == "vertices":
            return self._degrees()
        counts = self._rows_by_vertex.lengths()
        return np.where(self.is_moved, counts, 0) if provenance_of(self.coloring).has_static else counts

    def _degrees(self) -> np.ndarray:
        """Return how many vertices each conflicts with. Among huge elements, all but the busiest get 0."""
        degrees = self.conflicts.degrees
        if not self.conflicts.memberships.size:
            return degrees
        # Huge elements leave only upper bounds, and counting them all would be quadratic.
        busiest = np.argsort(-degrees, kind="stable")[:_MOST_COUNTED_EXACTLY]
        exact = np.zeros_like(degrees)
        exact[busiest] = [len(self.items_at(vertex)) for vertex in busiest]
        return exact

    def _count_distinct(self, values: np.ndarray) -> np.ndarray:
        """Return how many different `values` the constraints at each vertex have. A -1 doesn't count."""
        incident = self._rows_by_vertex
        values_by_vertex = incident._replace(entries=frozen(values[incident.entries]))
        # Transposing lists a vertex only once under each value.
        vertices_by_value = transposed(values_by_vertex, int(values.max(initial=0)) + 1)
        return np.bincount(vertices_by_value.entries, minlength=self.mesh.num_nodes)

    @cached_property
    def is_moved(self) -> np.ndarray:
        """The mask of the vertices that the constraints seem to move.

        A coloring doesn't list its static vertices. But they cause no conflict, so one shows where two
        constraints, or two clusters, have the same color.
        """
        colors = to_host(arrays_of(self.coloring).colors)
        clusters = arrays_of(self.coloring).clusters
        if clusters is None:  # Each constraint is then a cluster of its own.
            clusters = np.arange(len(colors), dtype=np.int32)
        clusters_outside_overflow = np.where(colors < 0, colors, clusters)
        return self._count_distinct(colors) == self._count_distinct(clusters_outside_overflow)

    def cluster_counts(self) -> np.ndarray:
        """Return the number of clusters that meet at each vertex."""
        clusters = arrays_of(self.coloring).clusters
        assert clusters is not None
        return self._count_distinct(clusters)

    def busiest(self, count: int) -> np.ndarray:
        """Return up to `count` vertices that have items, those with the most first. Ties go by index."""
        top = np.argsort(-self.counts, kind="stable")[:count]
        return top[self.counts[top] > 0]
