"""The Mesh class."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays.arguments import whole_number
from ..arrays.rows import Rows, frozen, index_rows, spans, stacked
from ..runtime.devices import host_view
from . import topology
from .triangulation import triangle_places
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
    rows = rows if isinstance(source, Rows) else rows.keeping(rows.entries >= 0)
    lengths = rows.lengths() if rows.width == 0 else np.full(min(rows.size, 1), rows.width)
    if not (fits := allowed(lengths)).all():
        row = int(np.argmin(fits))
        raise ValueError(f"{name} need {wanted} vertices, but row {row} has {lengths[row]}")
    # A copy, so that the caller can't change indices that have been checked. Rows are our own, unpadded.
    return rows if isinstance(source, Rows) else rows._replace(entries=frozen(rows.entries.copy()))


def _face_corners(faces: Rows, given: ArrayLike) -> np.ndarray | None:
    marks = host_view(given, "quadratic")
    if marks.dtype != bool or marks.shape not in ((), (faces.size,)):
        raise ValueError(f"quadratic must be True, False, or one of those for each of {faces.size} faces")
    if not marks.any():
        return None
    lengths = faces.lengths()
    return _if_fewer(np.where(marks & (lengths >= 6) & (lengths <= 9), lengths // 2, lengths), faces)


def _if_fewer(corners: Any, rows: Rows) -> np.ndarray | None:
    if corners is None or (corners == (rows.width or rows.lengths())).all():
        return None
    return frozen(np.broadcast_to(corners, rows.size).astype(np.int32))


def _cells_and_corners(source: Any, limit: int | None) -> tuple[Rows, np.ndarray | None]:
    wanted = " or ".join(map(str, sorted(topology.CELL_CORNERS)))
    cells = _elements(source, "cells", limit, wanted, lambda k: np.isin(k, list(topology.ANY_CELL_CORNERS)))
    sizes, which = np.unique([cells.width] if cells.width else cells.lengths(), return_inverse=True)
    return cells, _if_fewer(np.array([topology.ANY_CELL_CORNERS.get(k, 0) for k in sizes], int)[which], cells)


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

    _edges: Rows | None = None  # Those that were assigned, if any.
    _hinges: Rows | None = None
    _uvs: np.ndarray | None = None  # A row for each of `_faces.entries`.
    _face_corners: np.ndarray | None  # How many of each one's nodes are corners, unless all are.
    _cell_corners: np.ndarray | None
    _up: str | None = None  # The upward axis and the meters a unit, if its file gave them.
    _meters: float | None = None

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
            lines, "lines", limit, "2", lambda k: (k == 2) | (k > 2) & (quadratic is not False)
        )
        self._face_corners = _face_corners(self._faces, quadratic)
        self._vertex_map: np.ndarray | None = None
        self._cells, self._cell_corners = _cells_and_corners(cells, limit)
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
            quadratic = np.bool_(self._faces.size > 0 and self.quadratic.all())
            new = Mesh(**{name: value}, quadratic=quadratic, num_nodes=self._num_nodes)
            changes = {key: found for key, found in vars(new).items() if key.startswith(f"_{name[:-1]}")}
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
            elif name.startswith("_") and name != "_points" and isinstance(value, np.ndarray):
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
        """Which faces have more nodes than corners. Up to second order, it is what `Mesh` takes."""
        if self._face_corners is None:
            return np.zeros(self._faces.size, bool)
        return frozen(self._face_corners < self._faces.lengths())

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
        for name in ("triangles", "hinges") if self._faces.width != 3 else ():
            vars(self).pop(name, None)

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
        """(m, 2) segments in their given order; wider, and padded with -1, if any is of higher order."""
        return self._lines.table(2)

    @cached_property
    def triangles(self) -> np.ndarray:
        """(m, 3) faces, each polygon cut into a fan around its first vertex, unless that would leave it."""
        if (faces := polygons(self)).width == 3:
            return faces.table()
        return frozen(faces.entries[triangle_places(faces, self._points)])

    @cached_property
    def edges(self) -> np.ndarray:
        """(m, 2) sides of all elements, each once, low index first, sorted. Diagonals are not sides."""
        if self._edges is not None:
            return self._edges.table(2)
        sides = [
            topology.polygon_sides(polygons(self)),
            topology.cell_sides(polyhedra(self)),
            self.lines[:, :2],
        ]
        return frozen(topology.unique_edges(np.concatenate(sides), self.num_nodes))

    @cached_property
    def hinges(self) -> np.ndarray:
        """(m, 4) pairs of `triangles` on one edge: the edge's two ends, then the two opposite vertices.

        A boundary edge has no hinge. An edge with more than two triangles has one for each pair.
        Repeated triangles, and those that repeat a vertex, add none. A solver that cuts polygons
        in another way has other hinges.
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


def _is_corner(rows: Rows, corners: np.ndarray) -> np.ndarray:
    return spans(0, lengths := rows.lengths()) < np.repeat(corners, lengths)


def _linear(rows: Rows, corners: np.ndarray | None) -> Rows:
    return rows if corners is None else Rows.from_lengths(rows.entries[_is_corner(rows, corners)], corners)


def polygons(mesh: Mesh) -> Rows:
    """The corners of each face."""
    return _linear(mesh._faces, mesh._face_corners)


def polyhedra(mesh: Mesh) -> Rows:
    """The corners of each cell."""
    return _linear(mesh._cells, mesh._cell_corners)


def corner_uvs(mesh: Mesh) -> np.ndarray | None:
    """A row for each entry of `polygons`."""
    if mesh._uvs is None or mesh._face_corners is None:
        return mesh._uvs
    return mesh._uvs[_is_corner(mesh._faces, mesh._face_corners)]


def vertex_uvs(mesh: Mesh) -> np.ndarray | None:
    """A row for each vertex, if that loses nothing."""
    return None if mesh._uvs is None else by_vertex(mesh._faces, mesh._uvs, mesh.num_nodes)


def with_uvs(mesh: Mesh, corners: np.ndarray | None) -> Mesh:
    """Give a new mesh a row for each node of each face, with no padding."""
    mesh._uvs = None if corners is None else whole_faces(mesh._faces, corners)
    return mesh


def corner_counts(mesh: Mesh) -> dict[str, Any]:
    """For each kind, as `assembled` takes them."""
    return {"faces": mesh._face_corners, "cells": mesh._cell_corners, "lines": None}


def has_midpoints(mesh: Mesh, kinds: Iterable[str] = ("faces", "lines")) -> bool:
    """Whether any element of those kinds is of second or higher order."""
    return any(mesh.lines.shape[1] > 2 if k == "lines" else corner_counts(mesh)[k] is not None for k in kinds)


def assembled(points: Any, rows: dict[str, Rows], corners: dict[str, Any], **options: Any) -> Mesh:
    """A mesh that keeps these points, and is told how many of each face's and cell's nodes are corners."""
    is_kept = isinstance(points, np.ndarray) and (points.shape[1:], points.dtype) == ((3,), float)
    if is_kept := is_kept and points.flags.carray and np.isfinite(points).all():
        options["num_nodes"] = len(points)
    cells = rows.get("cells") if corners.get("cells") is not None else None
    given: Any = rows if cells is None else rows | {"cells": None}
    mesh = Mesh(None if is_kept else points, **given, quadratic=np.False_, **options)
    if is_kept:
        mesh._points = points
    if cells is not None:
        mesh._cells = index_rows(cells, "cells", mesh.num_nodes)
        mesh._cell_corners = _if_fewer(corners["cells"], cells)
    mesh._face_corners = _if_fewer(corners.get("faces"), mesh._faces)
    return mesh


def rebuilt(mesh: Mesh, points: ArrayLike, numbers: np.ndarray | None = None, labels: Any = None) -> Mesh:
    """The same elements on other points, where node i has become `numbers[i]`."""
    rows = element_rows(mesh)
    if numbers is not None:
        rows = {kind: part._replace(entries=numbers[part.entries]) for kind, part in rows.items()}
    new = assembled(checked_points(points), rows, corner_counts(mesh), labels=labels)
    new._up, new._meters = mesh._up, mesh._meters
    return with_uvs(new, mesh._uvs)


def all_elements(mesh: Mesh) -> Rows:
    """Every set of vertices that some element couples."""
    return stacked([rows for rows in (*element_rows(mesh).values(), mesh._edges) if rows is not None])


def item_rows(mesh: Mesh, kind: str) -> Rows:
    """The mesh's edges, faces, cells or hinges."""
    return element_rows(mesh)[kind] if kind in ("faces", "cells") else Rows.uniform(getattr(mesh, kind))
