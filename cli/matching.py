"""Which color of a saved coloring belongs to which item of a mesh, for `check` and for `color --fixed`.

`numberings.py` lists the ways in which the mesh's vertices may be the file's. Each gives a match of the
items: vertices directly, and constraints by their vertices. Then one match is chosen, by these rules in turn:

1. It finds the most items in the file.
2. For vertices, it has the fewest conflicts. A wrong numbering scatters the colors, so it has far more
   conflicts than even a faulty coloring.
3. Its numbering is the one that `--renumber` would give this mesh.
4. It comes first, and so is the plainest.
"""

from dataclasses import dataclass

import numpy as np

from ..coloring import check
from ..coloring.numbering import inverse
from ..meshes import Mesh
from ..meshes.mesh import item_rows, polygons
from .numberings import Numbering, possible_numberings
from .pairing import pair_elements
from .renumbering import local_vertex_order
from .saved import SavedColoring

_PADDING = -1
_UNKNOWN_VERTEX = -2  # No saved row holds this, not even as padding, so a row with it matches none.


@dataclass(frozen=True)
class Match:
    """A pairing of a mesh's items with those of a saved coloring.

    Attributes:
        saved_items: For each of the mesh's items, its place in the file, or -1 if it has none.
        numbering: The numbering of the vertices that led to it.
    """

    saved_items: np.ndarray
    numbering: Numbering

    @property
    def count(self) -> int:
        """The number of the mesh's items that the file has."""
        return int(np.count_nonzero(self.saved_items >= 0))

    @property
    def is_in_order(self) -> bool:
        """Whether every item has the same index in the file as in the mesh."""
        return np.array_equal(self.saved_items, np.arange(len(self.saved_items)))

    def in_mesh_order(self, saved_values: np.ndarray) -> np.ndarray:
        """Return the saved value of each of the mesh's items, or -1 for an item that the file lacks."""
        return np.append(saved_values.astype(np.int64), -1)[self.saved_items]


def _match_constraints(numbering: Numbering, saved: SavedColoring, mesh: Mesh, of: str) -> Match:
    """Write the mesh's constraints in the file's numbers, and look for them among the file's."""
    assert saved.elements is not None
    has_only_corners = of == "faces" and saved.path.suffix.lower() == ".ply"  # PLY holds no midpoints.
    rows = polygons(mesh) if has_only_corners else item_rows(mesh, of)
    numbers = np.where(numbering.saved_vertices < 0, _UNKNOWN_VERTEX, numbering.saved_vertices)
    rows_in_saved_numbers = np.append(numbers, _PADDING)[rows.table()]  # Padding indexes the last entry.
    return Match(pair_elements(rows_in_saved_numbers, saved.elements, of), numbering)


def _possible_matches(saved: SavedColoring, mesh: Mesh, of: str, num_items: int) -> list[Match]:
    """Return a match for each numbering that the file allows, the plainest first."""
    if of == "vertices":
        numberings = possible_numberings(saved, mesh, of)
        return [Match(numbering.saved_vertices, numbering) for numbering in numberings]

    has_as_many_items = len(saved.colors) == num_items
    if saved.elements is None:  # With nothing to go by, the colors can only be taken in order.
        in_order = Match(np.arange(num_items), Numbering(np.arange(mesh.num_nodes)))
        return [in_order] if has_as_many_items else []

    matches = []
    for numbering in possible_numberings(saved, mesh, of):
        matches.append(_match_constraints(numbering, saved, mesh, of))
        if has_as_many_items and matches[0].is_in_order:
            break  # Other numberings take time to work out, and can't do better.
    return matches


def _count_conflicts(colors: np.ndarray, mesh: Mesh, bending: bool) -> int:
    """Count the conflicts among the vertices. Those that are free, or in the overflow, have none."""
    _, compact_colors = np.unique(colors, return_inverse=True)
    unshared_colors = len(colors) + np.arange(len(colors))
    checkable = np.where(colors < 0, unshared_colors, compact_colors)
    return len(check(mesh, checkable, bending=bending).conflicts)


def _is_as_renumber_gives(numbering: Numbering, saved: SavedColoring, mesh: Mesh, of: str) -> bool:
    """Return whether `--renumber` would number this mesh so.

    It lists the vertices breadth first, and starts again for each group if it is they that are colored.
    """
    if not numbering.is_renumbered:
        return False
    vertices_in_saved_order = np.argsort(numbering.saved_vertices)
    breadth_first_ranks = inverse(local_vertex_order(mesh, saved.bending))[vertices_in_saved_order]
    if of != "vertices":
        return bool((np.diff(breadth_first_ranks) > 0).all())
    if saved.has_overflow:  # The overflow keeps the order that it had.
        breadth_first_ranks = breadth_first_ranks[saved.colors >= 0]
    num_restarts = np.count_nonzero(np.diff(breadth_first_ranks) < 0)
    last_color = saved.colors.max(initial=0)
    return bool(num_restarts <= last_color)


def _choose_match(matches: list[Match], saved: SavedColoring, mesh: Mesh, of: str) -> Match:
    """Return the likeliest match, by the four rules at the top of this module."""
    most_items = max(match.count for match in matches)
    matches = [match for match in matches if match.count == most_items]

    if len(matches) > 1 and of == "vertices":
        counts = [
            _count_conflicts(match.in_mesh_order(saved.colors), mesh, saved.bending) for match in matches
        ]
        matches = [match for match, count in zip(matches, counts, strict=True) if count == min(counts)]

    if len(matches) > 1:  # The mesh is symmetric, or few items have a color.
        for match in matches:
            if _is_as_renumber_gives(match.numbering, saved, mesh, of):
                return match
    return matches[0]


def match_items(saved: SavedColoring, mesh: Mesh, of: str) -> Match:
    """Find the mesh's items in the file. Either may have items that the other lacks.

    Vertices are found by label, or by what the file shows of welding and renumbering. Constraints are
    then found by their vertices. A file that says nothing of either must list the items in order.
    """
    saved.require_kind(of)
    num_items = mesh.num_nodes if of == "vertices" else item_rows(mesh, of).size
    matches = _possible_matches(saved, mesh, of, num_items)
    if not matches:
        raise ValueError(f"{saved.path}: there are {len(saved.colors)} colors for {num_items} items")
    return _choose_match(matches, saved, mesh, of)
