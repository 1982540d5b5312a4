"""The Mesh class, and the functions through which the rest of the package reaches a mesh's private state."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..arrays.arguments import whole_number
from ..arrays.rows import Rows, frozen, index_rows, stacked
from ..runtime.devices import host_view
from ..runtime.kinds import Array
from . import checks, topology
from .checks import checked_labels, checked_points
from .triangulation import triangle_entries
from .uvs import checked_uvs, padded_uvs, stored_uvs, uvs_by_vertex

ITEM_KINDS = ("vertices", "edges", "faces", "cells", "hinges")
_CACHED_PROPERTIES = ("faces", "cells", "lines", "triangles", "edges", "hinges", "uvs")


class Mesh:
    """Points, and the elements that join them.

    Elements are (m, k) integer arrays padded with -1, or lists of lists. They are copied, and are
    read-only afterwards, but new ones may be assigned; `points` may be edited.

    Args:
        points: (n, 3) or (n, 2) positions. None for a graph.
        faces: Polygons, with their vertices in order around them.
        cells: Tetrahedra, pyramids, wedges or hexahedra, of any order, corners first and those in
            VTK's order. Twenty nodes are a hexahedron.
        lines: Pairs of vertices: springs, stitches, or the edges of a graph.
        quadratic: Whether faces of 6 to 9 nodes are second-order triangles and quads, corners first,
            and not polygons. One value for all faces, or one for each. Unless it is False, a line may
            have more nodes after its two ends.
        labels: The name that the source gives each node, if not its index.
        num_nodes: For a graph, the node count if it exceeds the highest index plus one.
        uvs: Texture coordinates: (n, 2) by vertex, or (m, k, 2) for each entry of `mesh.faces`.

    >>> square = Mesh([[0, 0], [1, 0], [1, 1], [0, 1]], faces=[[0, 1, 2], [0, 2, 3]])
    >>> square.num_nodes, len(square.edges), square.hinges.tolist()
    (4, 5, [[0, 2, 1, 3]])
    """

    _points: np.ndarray | None
    _faces: Rows
    _cells: Rows
    _lines: Rows
    _face_corners: np.ndarray | None  # How many of each face's nodes are corners, or None if all are.
    _cell_corners: np.ndarray | None  # Likewise for cells.
    _vertex_map: np.ndarray | None
    _edges: Rows | None = None  # The edges that the user assigned in place of the derived ones, if any.
    _hinges: Rows | None = None  # Likewise for hinges.
    _uvs: np.ndarray | None  # A (u, v) for each of `_faces.entries`.
    _up: str | None = None  # See `Units`.
    _meters: float | None = None

    def __init__(
        self,
        points: ArrayLike | None = None,
        *,
        faces: Array = None,
        cells: Array = None,
        lines: Array = None,
        quadratic: ArrayLike = False,
        labels: ArrayLike | None = None,
        num_nodes: int | None = None,
        uvs: ArrayLike | None = None,
    ) -> None:
        if num_nodes is not None:
            num_nodes = whole_number(num_nodes, "num_nodes")
        self._points = None if points is None else checked_points(points)
        if self._points is not None:
            if num_nodes not in (None, len(self._points)):
                raise ValueError(f"num_nodes is {num_nodes}, but there are {len(self._points)} points")
            num_nodes = len(self._points)

        self._faces = checks.checked_faces(faces, num_nodes)
        self._lines = checks.checked_lines(lines, num_nodes, may_have_midpoints=quadratic is not False)
        self._face_corners = checks.face_corner_counts(self._faces, quadratic)
        self._vertex_map = None
        self._cells = checks.checked_cells(cells, num_nodes)
        self._cell_corners = checks.cell_corner_counts(self._cells)

        if num_nodes is None:
            num_nodes = max(int(rows.entries.max(initial=-1)) for rows in element_rows(self).values()) + 1
        self._num_nodes = num_nodes
        self._labels = checked_labels(labels, num_nodes)
        self._uvs = checked_uvs(uvs, self._faces, num_nodes)

    def __setattr__(self, name: str, value: Any) -> None:
        """Check what is assigned to a cached property, since those can't have setters of their own."""
        if name == "edges":
            self._update(_edges=checks.checked_rows_of_width(value, name, self._num_nodes, width=2))
        elif name == "hinges":
            self._update(_hinges=checks.checked_rows_of_width(value, name, self._num_nodes, width=4))
        elif name == "triangles":
            triangles = checks.checked_rows_of_width(value, name, self._num_nodes, width=3)
            self._replace_elements("faces", triangles)
        elif name == "uvs":
            self._update(_uvs=checked_uvs(value, self._faces, self._num_nodes))
        elif name in ("faces", "cells", "lines"):
            self._replace_elements(name, value)
        else:
            super().__setattr__(name, value)

    def _replace_elements(self, kind: str, elements: Array) -> None:
        """Replace the faces, the cells or the lines, and drop any assigned edges and hinges."""
        if kind == "faces":
            # New faces are polygons, unless the old ones were all second-order.
            were_quadratic = self._faces.size > 0 and self.quadratic.all()
            faces = checks.checked_faces(elements, self._num_nodes)
            corners = checks.face_corner_counts(faces, np.bool_(were_quadratic))
            self._update(_faces=faces, _face_corners=corners, _uvs=None)
        elif kind == "cells":
            cells = checks.checked_cells(elements, self._num_nodes)
            self._update(_cells=cells, _cell_corners=checks.cell_corner_counts(cells))
        else:
            self._update(_lines=checks.checked_lines(elements, self._num_nodes, may_have_midpoints=True))
        self._update(_edges=None, _hinges=None)

    def _update(self, **attributes: Rows | np.ndarray | None) -> None:
        """Set private attributes, and forget all cached properties."""
        self.__setstate__(self.__getstate__() | attributes)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _CACHED_PROPERTIES}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Take on `state`. Copying makes arrays writable, so all of ours but the points are frozen again."""
        vars(self).clear()
        for name, value in state.items():
            if isinstance(value, Rows):
                value = value._replace(entries=frozen(value.entries), starts=frozen(value.starts))
            elif name.startswith("_") and name != "_points" and isinstance(value, np.ndarray):
                value = frozen(value)
            vars(self)[name] = value

    @property
    def num_nodes(self) -> int:
        """The number of nodes, including those that no element uses."""
        return self._num_nodes

    @property
    def labels(self) -> Any:
        """The name that the source gives each node, or None."""
        return self._labels

    @property
    def vertex_map(self) -> np.ndarray | None:
        """The node that each of the file's vertices became, after `load(weld=True)`."""
        return self._vertex_map

    @property
    def quadratic(self) -> Any:
        """Whether each face has more nodes than corners. Up to second order, it is what `Mesh` takes."""
        if self._face_corners is None:
            return np.zeros(self._faces.size, bool)
        return frozen(self._face_corners < self._faces.lengths())

    @property
    def points(self) -> Any:
        """The (n, 3) float64 positions, or None for a graph."""
        return self._points

    @points.setter
    def points(self, points: ArrayLike) -> None:
        checked = checked_points(points)
        if len(checked) != self.num_nodes:
            raise ValueError(f"the mesh has {self.num_nodes} nodes, but {len(checked)} points were given")
        self._points = checked
        if self._faces.width != 3:  # How a polygon is cut depends on its shape.
            vars(self).pop("triangles", None)
            vars(self).pop("hinges", None)

    @cached_property
    def faces(self) -> np.ndarray:
        """The (m, k) polygons in their given order, padded with -1."""
        return self._faces.table(least_width=3)

    @cached_property
    def uvs(self) -> Any:
        """The (m, k, 2) texture coordinates of `faces`, or None.

        They are NaN at padding, and on faces that have none.
        """
        return None if self._uvs is None else frozen(padded_uvs(self._faces, self._uvs))

    @cached_property
    def cells(self) -> np.ndarray:
        """The (m, k) volume elements in their given order, padded with -1."""
        return self._cells.table(least_width=4)

    @cached_property
    def lines(self) -> np.ndarray:
        """The (m, 2) segments in their given order; wider, and padded with -1, if any is of higher order."""
        return self._lines.table(least_width=2)

    @cached_property
    def triangles(self) -> np.ndarray:
        """The faces as (m, 3) triangles.

        Each polygon is cut into a fan around its first vertex, unless the fan would reach outside it.
        """
        faces = polygons(self)
        if faces.width == 3:
            return faces.table()
        return frozen(faces.entries[triangle_entries(faces, self._points)])

    @cached_property
    def edges(self) -> np.ndarray:
        """The (m, 2) sides of all elements, each once, low index first, sorted. Diagonals are not sides."""
        if self._edges is not None:
            return self._edges.table(least_width=2)
        sides = [
            topology.polygon_sides(polygons(self)),
            topology.cell_sides(polyhedra(self)),
            self.lines[:, :2],
        ]
        return frozen(topology.unique_edges(np.concatenate(sides), self.num_nodes))

    @cached_property
    def hinges(self) -> np.ndarray:
        """The (m, 4) pairs of `triangles` on one edge: the edge's two ends, then the two opposite vertices.

        A boundary edge has no hinge. An edge with more than two triangles has one for each pair.
        Repeated triangles, and those that repeat a vertex, add none. A solver that cuts polygons
        in another way has other hinges.
        """
        if self._hinges is not None:
            return self._hinges.table(least_width=4)
        return frozen(topology.hinges(self.triangles, self.num_nodes))

    def __repr__(self) -> str:
        counts = "".join(f", {rows.size} {kind}" for kind, rows in element_rows(self).items() if rows.size)
        return f"<Mesh: {self.num_nodes} nodes{counts}>"


class Units(NamedTuple):
    """The conventions that a mesh's file gives for its coordinates. Each is None if the file gives none."""

    up: str | None  # The upward axis, "y" or "z".
    meters: float | None  # The length of one unit.


def units_of(mesh: Mesh) -> Units:
    """Return the mesh's upward axis and its unit of length."""
    return Units(up=mesh._up, meters=mesh._meters)


def set_units(mesh: Mesh, units: Units) -> None:
    """Record the mesh's upward axis and its unit of length. No point moves."""
    mesh._up = units.up
    mesh._meters = units.meters


def set_vertex_map(mesh: Mesh, new_indices: np.ndarray) -> None:
    """Record which node of a welded mesh each of the original vertices became."""
    mesh._vertex_map = frozen(new_indices)


def element_rows(mesh: Mesh) -> dict[str, Rows]:
    """Return the mesh's elements with no padding, by kind."""
    return {"faces": mesh._faces, "cells": mesh._cells, "lines": mesh._lines}


def corner_counts(mesh: Mesh) -> dict[str, Any]:
    """Return, by kind, how many nodes of each element are corners. None stands for all, and for lines."""
    return {"faces": mesh._face_corners, "cells": mesh._cell_corners, "lines": None}


def has_midpoints(mesh: Mesh, kinds: Iterable[str] = ("faces", "lines")) -> bool:
    """Return whether any element of those kinds is of second or higher order."""
    counts = corner_counts(mesh)
    return any(mesh.lines.shape[1] > 2 if kind == "lines" else counts[kind] is not None for kind in kinds)


def polygons(mesh: Mesh) -> Rows:
    """Return the corners of each face, without the further nodes of higher-order faces."""
    return topology.corners_only(mesh._faces, mesh._face_corners)


def polyhedra(mesh: Mesh) -> Rows:
    """Return the corners of each cell, without the further nodes of higher-order cells."""
    return topology.corners_only(mesh._cells, mesh._cell_corners)


def assigned_hinges(mesh: Mesh) -> Rows | None:
    """Return the hinges that the user assigned, or None if they follow from the triangles."""
    return mesh._hinges


def all_elements(mesh: Mesh) -> Rows:
    """Return every set of vertices that some element couples, with any edges that the user assigned."""
    parts = list(element_rows(mesh).values())
    if mesh._edges is not None:
        parts.append(mesh._edges)
    return stacked(parts)


def item_rows(mesh: Mesh, kind: str) -> Rows:
    """Return the mesh's "edges", "faces", "cells" or "hinges" as rows."""
    if kind in ("faces", "cells"):
        return element_rows(mesh)[kind]
    return Rows.uniform(getattr(mesh, kind))


def face_node_uvs(mesh: Mesh) -> np.ndarray | None:
    """Return a (u, v) for each node of each face in turn, with no padding, or None if the mesh has none."""
    return mesh._uvs


def corner_uvs(mesh: Mesh) -> np.ndarray | None:
    """Return a (u, v) for each entry of `polygons(mesh)`, or None if the mesh has none."""
    if mesh._uvs is None or mesh._face_corners is None:
        return mesh._uvs
    return mesh._uvs[topology.corner_mask(mesh._faces, mesh._face_corners)]


def vertex_uvs(mesh: Mesh) -> np.ndarray | None:
    """Return a (u, v) for each vertex, or None if the mesh has none or that form would lose something."""
    return None if mesh._uvs is None else uvs_by_vertex(mesh._faces, mesh._uvs, mesh.num_nodes)


def set_uvs(mesh: Mesh, uvs: np.ndarray | None) -> None:
    """Give a newly made mesh texture coordinates, in the form of `face_node_uvs`."""
    mesh._uvs = None if uvs is None else stored_uvs(mesh._faces, uvs)


def checked_frames(mesh: Mesh, positions: ArrayLike) -> np.ndarray:
    """Return the finite (frames, n, 3) positions of a moving mesh, on the host."""
    frames = host_view(positions, "positions")
    if frames.ndim != 3 or frames.shape[1:] != (mesh.num_nodes, 3) or len(frames) == 0:
        raise ValueError(f"positions must have shape (frames, {mesh.num_nodes}, 3), not {frames.shape}")
    if not np.isfinite(frames).all():
        raise ValueError("positions must be finite")
    return frames


def assemble_mesh(points: Array, rows: dict[str, Rows], corners: dict[str, Any], **options: Any) -> Mesh:
    """Return a mesh of our own arrays. It takes over `points` without a copy, where it can.

    `rows` is as from `element_rows`, and `corners` as from `corner_counts`; either may lack a kind. Cells
    with no corner counts go by their node counts. `options` are further arguments for `Mesh`.
    """
    takes_over_points = checks.are_stored_points(points)
    if takes_over_points:
        options["num_nodes"] = len(points)
    # Cells that come with their corner counts may have node counts that `Mesh` would refuse.
    counted_cells = rows.get("cells") if corners.get("cells") is not None else None
    mesh = Mesh(
        None if takes_over_points else points,
        faces=rows.get("faces"),
        cells=rows.get("cells") if counted_cells is None else None,
        lines=rows.get("lines"),
        quadratic=np.False_,  # Unlike False itself, this lets lines have midpoints.
        **options,
    )
    if takes_over_points:
        mesh._points = points
    if counted_cells is not None:
        mesh._cells = index_rows(counted_cells, "cells", mesh.num_nodes)
        mesh._cell_corners = checks.stored_corner_counts(corners["cells"], counted_cells)
    mesh._face_corners = checks.stored_corner_counts(corners.get("faces"), mesh._faces)
    return mesh


def with_points(
    mesh: Mesh, points: ArrayLike, new_indices: np.ndarray | None = None, labels: np.ndarray | None = None
) -> Mesh:
    """Return a mesh with the same elements, UVs and units on other points. Node i becomes new_indices[i]."""
    rows = element_rows(mesh)
    if new_indices is not None:
        rows = {kind: part._replace(entries=new_indices[part.entries]) for kind, part in rows.items()}
    result = assemble_mesh(checked_points(points), rows, corner_counts(mesh), labels=labels)
    set_units(result, units_of(mesh))
    set_uvs(result, mesh._uvs)
    return result
