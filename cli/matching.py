"""Which color of a saved coloring belongs to which item of a mesh, for `check` and for `color --fixed`."""

from dataclasses import dataclass

import numpy as np

from ..coloring import check
from ..coloring.numbering import inverse
from ..meshes import Mesh
from ..meshes.mesh import item_rows, polygons
from .numberings import Numbering, numberings
from .pairing import paired_rows
from .renumbering import nearby_vertices
from .saved import SavedColoring

_UNKNOWN_VERTEX = -2  # No saved row holds it, not even as padding.


@dataclass(frozen=True)
class Match:
    """`saved_items` has the place in the file of each of the mesh's items, or -1 if it has none."""

    saved_items: np.ndarray
    numbering: Numbering

    @property
    def count(self) -> int:
        return int(np.count_nonzero(self.saved_items >= 0))

    @property
    def is_in_order(self) -> bool:
        return np.array_equal(self.saved_items, np.arange(len(self.saved_items)))

    def pick(self, saved_values: np.ndarray) -> np.ndarray:
        """Return the saved value of each of the mesh's items, or -1."""
        return np.append(saved_values.astype(np.int64), -1)[self.saved_items]


def _match_under(numbering: Numbering, saved: SavedColoring, mesh: Mesh, of: str) -> Match:
    numbers = numbering.saved_vertices
    if of == "vertices":
        return Match(numbers, numbering)
    assert saved.elements is not None
    has_only_corners = of == "faces" and saved.path.suffix.lower() == ".ply"
    rows = (polygons(mesh) if has_only_corners else item_rows(mesh, of)).table()
    renamed = np.append(np.where(numbers < 0, _UNKNOWN_VERTEX, numbers), -1)[rows]
    return Match(paired_rows(renamed, saved.elements, of), numbering)


def _conflict_count(colors: np.ndarray, mesh: Mesh, bending: bool) -> int:
    """Vertices that are free, or in the overflow, conflict with nothing."""
    distinct = np.unique(colors, return_inverse=True)[1]
    apart = np.where(colors < 0, len(colors) + np.arange(len(colors)), distinct)
    return len(check(mesh, apart, bending=bending).conflicts)


def _is_own_renumbering(numbering: Numbering, saved: SavedColoring, mesh: Mesh, of: str) -> bool:
    """Whether `--renumber` would number this mesh so: breadth first, starting again for each group."""
    if not numbering.is_renumbered:
        return False
    places = inverse(nearby_vertices(mesh, saved.bending))[np.argsort(numbering.saved_vertices)]
    if of != "vertices":
        return bool((np.diff(places) > 0).all())
    if saved.has_overflow:  # It keeps the order that it had.
        places = places[saved.colors >= 0]
    return bool(np.count_nonzero(np.diff(places) < 0) <= saved.colors.max(initial=0))


def _likeliest(matches: list[Match], saved: SavedColoring, mesh: Mesh, of: str) -> Match:
    """Choose among matches of equally many items."""
    if len(matches) > 1 and of == "vertices":
        # The wrong numbering scatters the colors, so it has far more conflicts than a faulty coloring.
        counts = [_conflict_count(match.pick(saved.colors), mesh, saved.bending) for match in matches]
        matches = [match for match, count in zip(matches, counts, strict=True) if count == min(counts)]
    if len(matches) > 1:  # The mesh is symmetric, or few items have a color.
        for match in matches:
            if _is_own_renumbering(match.numbering, saved, mesh, of):
                return match
    return matches[0]


def matched(saved: SavedColoring, mesh: Mesh, of: str) -> Match:
    """Find the mesh's items in the file. Either may have items that the other lacks.

    Vertices are found by label, or by what the file shows of welding and renumbering. Constraints are
    then found by their vertices. A file that says nothing of either must list the items in order.
    """
    saved.require_kind(of)
    count = mesh.num_nodes if of == "vertices" else item_rows(mesh, of).size
    if of != "vertices" and saved.elements is None:
        in_order = Match(np.arange(count), Numbering(np.arange(mesh.num_nodes)))
        matches = [in_order] if len(saved.colors) == count else []
    else:
        matches = []
        for numbering in numberings(saved, mesh, of):
            matches.append(_match_under(numbering, saved, mesh, of))
            is_exact = of != "vertices" and len(saved.colors) == count and matches[0].is_in_order
            if is_exact:  # Other numberings take time to work out, and can't do better.
                break
    if not matches:
        raise ValueError(f"{saved.path}: there are {len(saved.colors)} colors for {count} items")
    most = max(match.count for match in matches)
    return _likeliest([match for match in matches if match.count == most], saved, mesh, of)
