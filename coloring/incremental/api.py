"""Colorings that follow a changing mesh, at a cost in proportion to each change."""

from typing import Any

import numpy as np

from ...arrays.arguments import whole_number
from ...arrays.libraries import library_of
from ...arrays.rows import Rows, index_rows, node_indices
from ...runtime.devices import host_view
from ...runtime.foreign import on_gpu
from ...runtime.recording import refuse_while_recording
from ..api import color, color_constraints
from ..problem import constraint_problem, num_nodes_used, particle_rows, vertex_problem
from ..record import Provenance, trivial_bound
from ..result import Coloring, new_coloring
from .base import IncrementalBase, Recoloring
from .links import cliques_of, find_elements, touch_cliques, uncolor_clashes, unlink_cliques
from .lists import distinct_entries
from .locking import uninterrupted
from .overlay import Standing, overlay_on_gpu, overlay_on_host, standing_of
from .tables import NONE, NumberPool, grow, reserve_cliques


class IncrementalColoring(IncrementalBase):
    """A coloring of vertices that stays valid while elements and vertices come and go.

    Args:
        source: As for `color`.
        colors: A coloring to start from, in any form that `check` takes. A conflict is a ValueError.
            The default is what `color` gives.
        balance: The ratio that updates move the groups toward, or None.

    >>> path = IncrementalColoring([[0, 1], [1, 2]], [0, 1, 0])
    >>> path.add_elements([[0, 2]]).changed.tolist(), path.num_colors
    ([2], 3)
    >>> path.remove_elements([[1, 2]]).changed.tolist(), path.num_colors
    ([2], 2)
    """

    def __init__(
        self,
        source: Any,
        colors: Any = None,
        *,
        num_nodes: int | None = None,
        balance: float | None = 1.05,
        seed: int = 0,
    ) -> None:
        super().__init__(balance, seed)
        problem = vertex_problem(source, num_nodes, bending=False)
        if colors is None:
            colors = color(problem.cliques, num_nodes=problem.num_items, balance=balance, seed=seed)
        self._element_numbers = NumberPool()
        self._new_items(problem.num_items)
        vertices, elements = self._new_elements(problem.cliques)
        self._link(vertices, elements, are_elements=True)
        self._adopt(problem, colors)
        self._labels = problem.labels

    def _checked_elements(self, elements: Any) -> Rows:
        """Check a user's rows of vertices, all of which must be present."""
        rows = index_rows(elements, "elements", self._item_numbers.end)
        self._refuse_removed(rows.entries, "elements")
        return rows

    def _new_elements(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """Number the rows that have any vertex. Return the vertex and the element of each link to make."""
        row_of_entry, vertices = distinct_entries(rows, self._tables.items)
        lengths = np.bincount(row_of_entry)
        lengths = lengths[lengths > 0]
        numbers = self._element_numbers.take(len(lengths))
        self._tables = reserve_cliques(self._tables, self._element_numbers.end)
        return vertices, np.repeat(numbers, lengths)

    def _remove_elements(self, numbers: np.ndarray) -> None:
        unlink_cliques(self._tables, numbers)
        self._element_numbers.give_back(numbers)

    @uninterrupted
    def add_elements(self, elements: Any) -> Recoloring:
        """Add edges, faces or any rows of vertices: an (m, k) array padded with -1, or a list of lists."""
        rows = self._checked_elements(elements)
        self._allow_changes_for(rows.size)
        vertices, cliques = self._new_elements(rows)
        losers = np.empty_like(vertices)
        num_losers = uncolor_clashes(self._tables, vertices, cliques, losers)
        self._link(vertices, cliques, are_elements=True)
        self._place(losers[:num_losers])
        return self._finish_update()

    @uninterrupted
    def remove_elements(self, elements: Any) -> Recoloring:
        """Remove one element for each row: one with just those vertices, in any order."""
        rows = self._checked_elements(elements)
        row_of_entry, vertices = distinct_entries(rows, self._tables.items)
        numbers = np.empty(rows.size, np.int32)
        num_found, missing_row = find_elements(self._tables, row_of_entry, vertices, numbers)
        if missing_row != NONE:
            raise ValueError(
                f"elements: row {missing_row} is not an element, or is listed more often than it is one"
            )
        self._allow_changes_for(rows.size)
        self._remove_elements(numbers[:num_found])
        return self._finish_removal()

    @uninterrupted
    def add_vertices(self, count: int) -> np.ndarray:
        """Add vertices that are in no element yet, and return their numbers. No other vertex changes."""
        vertices = self._new_items(whole_number(count, "count"))
        self._allow_changes_for(0)
        self._place(vertices)
        self._labels = None  # The new vertices have no labels.
        return self._finish_update(vertices, balancing_passes=0).added

    @uninterrupted
    def remove_vertices(self, vertices: Any) -> Recoloring:
        """Remove vertices, given as indices or a mask, and every element that holds one."""
        items = self._checked_items(vertices, "vertices")
        self._remove_elements(cliques_of(self._tables, items))
        return self._remove_items(items)


class IncrementalConstraintColoring(IncrementalBase):
    """A coloring of constraints that stays valid while they come and go.

    `rows`, `static` and `num_nodes` are as for `color_constraints`, and the other arguments as for
    `IncrementalColoring`.

    >>> springs = IncrementalConstraintColoring([[0, 1], [1, 2], [2, 3]], static=[0])
    >>> springs.add_constraints([[1, 3]]).added.tolist(), springs.num_colors
    ([3], 3)
    >>> _ = springs.remove_constraints([0, 1])
    >>> springs.colors[:2].tolist(), springs.num_colors
    ([-1, -1], 2)
    """

    def __init__(
        self,
        rows: Any,
        colors: Any = None,
        *,
        static: Any = None,
        num_nodes: int | None = None,
        balance: float | None = 1.05,
        seed: int = 0,
    ) -> None:
        super().__init__(balance, seed)
        rows, num_nodes = particle_rows(rows, num_nodes)
        problem = constraint_problem(rows, static, num_nodes)
        if colors is None:
            colors = color_constraints(rows, static=static, num_nodes=num_nodes, balance=balance, seed=seed)
        static_particles = node_indices(static, "static", num_nodes)
        if num_nodes is None:
            num_nodes = max(num_nodes_used(rows), _num_particles_implied(static, static_particles))
        self._particle_numbers = NumberPool()
        self._is_static = np.zeros(0, bool)
        self.add_particles(num_nodes)
        self._is_static[static_particles] = True
        self._new_constraints(rows)
        self._adopt(problem, colors)

    def _new_constraints(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """Number and link the rows. Return their numbers, and the particles that they move."""
        numbers = self._new_items(rows.size)
        row_of_entry, particles = distinct_entries(rows, self._tables.cliques)
        is_moved = ~self._is_static[particles]
        moved_particles = particles[is_moved]
        self._link(numbers[row_of_entry[is_moved]], moved_particles, are_elements=False)
        return numbers, moved_particles

    @uninterrupted
    def add_particles(self, count: int, *, static: bool = False) -> np.ndarray:
        """Add particles for later constraints to use, and return their numbers, which follow the last.

        If they are `static`, no constraint moves them, so they cause no conflict.
        """
        if not isinstance(static, bool | np.bool_):
            raise TypeError(f"static must be True or False, not {static!r}")
        particles = self._particle_numbers.take(whole_number(count, "count"))
        self._tables = reserve_cliques(self._tables, self._particle_numbers.end)
        self._is_static = grow(self._is_static, self._particle_numbers.end)
        self._is_static[particles] = static
        self._standing: Standing | None = None  # It is what `overlay` keeps between updates.
        return particles

    @uninterrupted
    def add_constraints(self, rows: Any) -> Recoloring:
        """Add rows of particles, as `color_constraints` takes. Their numbers are the result's `added`."""
        rows, _ = particle_rows(rows, None)
        numbers, particles = self._new_constraints(index_rows(rows, "rows", self._particle_numbers.end))
        self._allow_changes_for(rows.size)
        touch_cliques(self._tables, particles)
        self._place(numbers)
        return self._finish_update(numbers)

    @uninterrupted
    def remove_constraints(self, constraints: Any) -> Recoloring:
        """Remove constraints, given by their numbers or as a mask."""
        return self._remove_items(self._checked_items(constraints, "constraints"))

    @uninterrupted
    def overlay(self, rows: Any) -> Coloring:
        """Color rows that won't stay, such as one frame's contacts, and change nothing.

        Args:
            rows: As for `add_constraints`, or an (m, k) array on the GPU, which is then colored there.

        Returns:
            A Coloring of these rows alone, with at least this coloring's number of colors. Its group k
            conflicts neither with itself nor with group k of this coloring, so the two may run together.
            Its groups are not balanced, and some may be empty.

        >>> springs = IncrementalConstraintColoring([[0, 1], [1, 2], [2, 3]], [0, 1, 0])
        >>> springs.overlay([[0, 3], [1, 3]]).colors.tolist()
        [1, 2]
        """
        refuse_while_recording("a coloring")
        if self._standing is None:
            is_static = self._is_static[: self._particle_numbers.end]
            self._standing = standing_of(self._tables, self._item_numbers.end, is_static, self.num_colors)
        arrays = (overlay_on_gpu if on_gpu(rows) else overlay_on_host)(rows, self._standing)
        has_static = self._standing.has_static
        provenance = Provenance(lower_bound=trivial_bound(arrays), of_constraints=True, has_static=has_static)
        return new_coloring(arrays, provenance, library=library_of(rows))

    def _finish_update(self, added: np.ndarray | None = None, balancing_passes: int = 1) -> Recoloring:
        self._standing = None
        return super()._finish_update(added, balancing_passes)

    def __getstate__(self) -> dict[str, Any]:
        """Return the state without what `overlay` has kept, which may be on a GPU."""
        with self._lock:
            self._standing = None
            return super().__getstate__()


def _num_particles_implied(static: Any, static_particles: np.ndarray) -> int:
    """Return how many particles there must be for a user's `static` to make sense, given its indices."""
    if static is not None and not isinstance(static, set | frozenset):
        mask = host_view(static, "static")
        if mask.dtype == bool:
            return mask.size
    return int(static_particles.max(initial=-1)) + 1
