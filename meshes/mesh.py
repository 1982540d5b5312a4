"""The Mesh class."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays.arguments import whole_number
from ..arrays.rows import Rows, frozen, index_rows, spans, stacked
from ..runtime.devices import host_view
from . import topology
from .uvs import by_vertex, checked_uvs, padded, whole_faces

ITEM_KINDS = ("vertices", "edges", "faces", "cells", "hinges")
_DERIVED = ("faces", "cells", "lines", "triangles", "edges", "hinges", "uvs")


def checked_points(points: ArrayLike, name: str = "points") -> np.ndarray:
    """A float64 (n, 3) copy of finite 2-D or 3-D points."""
    array = host_view(points, name)
    if array.shape == (0,):
        array = array.reshape(0, 3)
    if array.ndim != 2 or array.shape[1] not in (2, 3):
        raise ValueError(f"{name} must be an (n, 3) or (n, 2) array, not of shape {array.shape}")
    result = np.zeros((len(array), 3))
    result[:, : array.shape[1]] = array
    if not np.isfinite(result).all():
        row = int(np.argmin(np.isfinite(result).all(axis=1)))
        raise ValueError(f"{name} must be finite, but row {row} is {result[row].tolist()}")
    return result


def checked_labels(labels: ArrayLike | None, count: int) -> np.ndarray | None:
    if labels is None:
        return None
    if (array := np.array(labels)).shape != (count,):
        raise ValueError(f"labels must have one value a node ({count}), not shape {array.shape}")
    return frozen(array)


def checked_frames(mesh: "Mesh", positions: ArrayLike) -> np.ndarray:
    """The (frames, n, 3) positions of a moving mesh."""
    frames = host_view(positions, "positions")
    if frames.ndim != 3 or frames.shape[1:] != (mesh.num_nodes, 3) or len(frames) == 0:
        raise ValueError(f"positions must have shape (frames, {mesh.num_nodes}, 3), not {frames.shape}")
    if not np.isfinite(frames).all():
        raise ValueError("positions must be finite")
    return frames


def _elements(source: Any, name: str, limit: int | None, wanted: str, allowed: Any) -> Rows:
    rows = index_rows([] if source is None else source, name, limit)
    rows = rows.keeping(rows.entries >= 0)
    lengths = rows.lengths() if rows.width == 0 else np.full(min(rows.size, 1), rows.width)
    if not (fits := allowed(lengths)).all():
        row = int(np.argmin(fits))
        raise ValueError(f"{name} need {wanted} vertices, but row {row} has {lengths[row]}")
    # A copy, so that the caller can't change indices that have been checked.
    return rows._replace(entries=frozen(rows.entries.copy()))


def _quadratic_faces(faces: Rows, given: ArrayLike) -> np.ndarray | None:
    marks = host_view(given, "quadratic")
    if marks.dtype != bool or marks.shape not in ((), (faces.size,)):
        raise ValueError(f"quadratic must be True, False, or one of those for each of {faces.size} faces")
    if not marks.any():
        return None
    marks = marks & (faces.lengths() >= 6) & (faces.lengths() <= 9)
    return frozen(marks) if marks.any() else None


class Mesh:
    """Points, and the elements that join them.

    Elements are (m, k) integer arrays padded with -1, or lists of lists. They are copied, and are
    read-only afterwards, but new ones may be assigned; `points` may be edited.

    Args:
        points: (n, 3) or (n, 2) positions. None for a graph.
        faces: Polygons, with their vertices in order around them.
        cells: Tetrahedra, pyramids, wedges or hexahedra, linear or second-order, corners first and
            those in VTK's order.
        lines: Pairs of vertices: springs, stitches, or the edges of a graph.
        quadratic: Whether faces of 6 to 9 nodes are second-order triangles and quads, corners first,
            and not polygons. One value for all faces, or one for each. Unless it is False, a line may
            have its midpoint third.
        labels: The name that the source gives each node, if not its index.
        num_nodes: For a graph, the node count if it exceeds the highest index plus one.
        uvs: Texture coordinates: (n, 2) by vertex, or (m, k, 2) for each entry of `mesh.faces`.

    >>> square = Mesh([[0, 0], [1, 0], [1, 1], [0, 1]], faces=[[0, 1, 2], [0, 2, 3]])
    >>> square.num_nodes, len(square.edges), square.hinges.tolist()
    (4, 5, [[0, 2, 1, 3]])
    """

    _edges: Rows | None = None  # Those that were assigned, if any.
    _hinges: Rows | None = None
    _uvs: np.ndarray | None = None  # A row for each of `_faces.entries`.

    def __init__(
        self,
        points: ArrayLike | None = None,
        *,
        faces: Any = None,
        cells: Any = None,
        lines: Any = None,
        quadratic: ArrayLike = False,
        labels: ArrayLike | None = None,
        num_nodes: int | None = None,
        uvs: ArrayLike | None = None,
    ) -> None:
        limit = None if num_nodes is None else whole_number(num_nodes, "num_nodes")
        self._points = None if points is None else checked_points(points)
        if self._points is not None:
            if limit not in (None, len(self._points)):
                raise ValueError(f"num_nodes is {limit}, but there are {len(self._points)} points")
            limit = len(self._points)
        self._faces = _elements(faces, "faces", limit, "at least 3", lambda k: k >= 3)
        self._lines = _elements(
            lines, "lines", limit, "2", lambda k: (k == 2) | (k == 3) & (quadratic is not False)
        )
        self._quadratic = _quadratic_faces(self._faces, quadratic)
        self._vertex_map: np.ndarray | None = None
        sizes = sorted(topology.CELL_CORNERS)
        self._cells = _elements(
            cells, "cells", limit, " or ".join(map(str, sizes)), lambda k: np.isin(k, sizes)
        )
        if limit is None:
            limit = max(int(rows.entries.max(initial=-1)) for rows in element_rows(self).values()) + 1
        self._num_nodes = limit
        self._labels = checked_labels(labels, limit)
        self._uvs = checked_uvs(uvs, self._faces, limit)

    def __setattr__(self, name: str, value: Any) -> None:
        if width := {"triangles": 3, "edges": 2, "hinges": 4}.get(name):
            value = _elements(value, name, self._num_nodes, str(width), lambda k: k == width)
        if name in ("edges", "hinges"):
            self.__setstate__(self.__getstate__() | {f"_{name}": value})
        elif name == "uvs":
            self.__setstate__(
                self.__getstate__() | {"_uvs": checked_uvs(value, self._faces, self._num_nodes)}
            )
        elif name == "triangles":
            self.faces = value
        elif name in ("faces", "cells", "lines"):
            # New faces are polygons, unless the old ones were all second-order.
            quadratic = (
                self.quadratic if name != "faces" else np.bool_(self._faces.size > 0 and self.quadratic.all())
            )
            rows: Any = element_rows(self) | {name: value}
            new = Mesh(**rows, quadratic=quadratic, num_nodes=self._num_nodes)
            changes = {key: vars(new)[key] for key in (f"_{name}", "_quadratic")}
            changes["_uvs"] = None if name == "faces" else self._uvs
            self.__setstate__(self.__getstate__() | changes | {"_edges": None, "_hinges": None})
        else:
            super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _DERIVED}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Copying an array makes it writable."""
        vars(self).clear()
        for name, value in state.items():
            if isinstance(value, Rows):
                value = value._replace(entries=frozen(value.entries), starts=frozen(value.starts))
            elif name in ("_quadratic", "_labels", "_vertex_map", "_uvs") and value is not None:
                value = frozen(value)
            if name not in _DERIVED:
                vars(self)[name] = value

    @property
    def num_nodes(self) -> int:
        return self._num_nodes

    @property
    def labels(self) -> Any:
        """The name that the source gives each node, or None."""
        return self._labels

    @property
    def vertex_map(self) -> np.ndarray | None:
        """After `load(weld=True)`, the node that each of the file's vertices became."""
        return self._vertex_map

    @property
    def quadratic(self) -> Any:
        """What to pass as `quadratic`, with `faces` and `lines`, to make a mesh like this one."""
        return self._quadratic if self._quadratic is not None else np.zeros(self._faces.size, bool)

    @property
    def points(self) -> Any:
        """(n, 3) float64 positions, or None for a graph."""
        return self._points

    @points.setter
    def points(self, points: ArrayLike) -> None:
        checked = checked_points(points)
        if len(checked) != self.num_nodes:
            raise ValueError(f"the mesh has {self.num_nodes} nodes, but {len(checked)} points were given")
        self._points = checked

    @cached_property
    def faces(self) -> np.ndarray:
        """(m, k) polygons in their given order, padded with -1."""
        return self._faces.table(3)

    @cached_property
    def uvs(self) -> Any:
        """(m, k, 2) texture coordinates of `faces`, NaN at padding and on faces that have none; or None."""
        return None if self._uvs is None else frozen(padded(self._faces, self._uvs))

    @cached_property
    def cells(self) -> np.ndarray:
        """(m, k) volume elements in their given order, padded with -1."""
        return self._cells.table(4)

    @cached_property
    def lines(self) -> np.ndarray:
        """(m, 2) segments in their given order; (m, 3) and padded with -1 if any is second-order."""
        return self._lines.table(2)

    @cached_property
    def triangles(self) -> np.ndarray:
        """(m, 3) faces, each polygon cut into a fan around its first vertex."""
        return frozen(topology.fan_triangles(polygons(self)))

    @cached_property
    def edges(self) -> np.ndarray:
        """(m, 2) sides of all elements, each once, low index first, sorted. Diagonals are not sides."""
        if self._edges is not None:
            return self._edges.table(2)
        sides = [topology.polygon_sides(polygons(self)), topology.cell_sides(self._cells), self.lines[:, :2]]
        return frozen(topology.unique_edges(np.concatenate(sides), self.num_nodes))

    @cached_property
    def hinges(self) -> np.ndarray:
        """(m, 4) pairs of `triangles` on one edge: the edge's two ends, then the two opposite vertices.

        A boundary edge has no hinge. An edge with more than two triangles has one for each pair.
        Repeated triangles, and those that repeat a vertex, add none.
        """
        if self._hinges is not None:
            return self._hinges.table(4)
        return frozen(topology.hinges(self.triangles, self.num_nodes))

    def __repr__(self) -> str:
        counts = "".join(f", {rows.size} {kind}" for kind, rows in element_rows(self).items() if rows.size)
        return f"<Mesh: {self.num_nodes} nodes{counts}>"


def element_rows(mesh: Mesh) -> dict[str, Rows]:
    """A mesh's elements with no padding, by kind."""
    return {"faces": mesh._faces, "cells": mesh._cells, "lines": mesh._lines}


def _is_corner(mesh: Mesh) -> np.ndarray:
    lengths = mesh._faces.lengths()
    return spans(0, lengths) < np.repeat(np.where(mesh.quadratic, lengths // 2, lengths), lengths)


def polygons(mesh: Mesh) -> Rows:
    """The corners of each face."""
    return mesh._faces if mesh._quadratic is None else mesh._faces.keeping(_is_corner(mesh))


def corner_uvs(mesh: Mesh) -> np.ndarray | None:
    """A row for each entry of `polygons`."""
    return mesh._uvs if mesh._uvs is None or mesh._quadratic is None else mesh._uvs[_is_corner(mesh)]


def vertex_uvs(mesh: Mesh) -> np.ndarray | None:
    """A row for each vertex, if that loses nothing."""
    return None if mesh._uvs is None else by_vertex(mesh._faces, mesh._uvs, mesh.num_nodes)


def with_uvs(mesh: Mesh, corners: np.ndarray | None) -> Mesh:
    """Give a new mesh a row for each node of each face, with no padding."""
    mesh._uvs = None if corners is None else whole_faces(mesh._faces, corners)
    return mesh


def has_midpoints(mesh: Mesh) -> bool:
    """Whether any face or line is second-order."""
    return mesh._quadratic is not None or mesh.lines.shape[1] > 2


def rebuilt(mesh: Mesh, points: ArrayLike, numbers: np.ndarray | None = None, labels: Any = None) -> Mesh:
    """The same elements on other points, where node i has become `numbers[i]`."""
    rows: Any = element_rows(mesh)
    if numbers is not None:
        rows = {kind: part._replace(entries=numbers[part.entries]) for kind, part in rows.items()}
    return with_uvs(Mesh(points, **rows, quadratic=mesh.quadratic, labels=labels), mesh._uvs)


def all_elements(mesh: Mesh, bending: bool = False) -> Rows:
    """Every set of vertices that some element couples."""
    parts = [rows for rows in (*element_rows(mesh).values(), mesh._edges) if rows is not None]
    if bending:  # The other five pairs of the mesh's own hinges already share a face.
        parts.append(Rows.uniform(mesh.hinges[:, 2:]) if mesh._hinges is None else mesh._hinges)
    return stacked(parts)


def item_rows(mesh: Mesh, kind: str) -> Rows:
    """The mesh's edges, faces, cells or hinges."""
    return element_rows(mesh)[kind] if kind in ("faces", "cells") else Rows.uniform(getattr(mesh, kind))
