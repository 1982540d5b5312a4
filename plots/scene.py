"""What is drawn for a coloring, in a picture or in a report: triangles, lines and dots."""

from dataclasses import dataclass, replace

import numpy as np

from ..arrays import to_host
from ..arrays.arguments import one_of
from ..arrays.rows import Rows
from ..coloring import Coloring
from ..meshes.mesh import ITEM_KINDS, Mesh, element_rows, item_rows, polygons
from .cutaway import Cutaway, centers, cut_open
from .layout import graph_layout
from .raster import view_direction


@dataclass(frozen=True)
class Scene:
    """Shapes and their groups. Group -1 is drawn gray.

    Attributes:
        points: The mesh's vertices in order, then any other places that have a dot.
        patches: Each triangle's group, as (m, 1); or as (m, 6), the groups of the sixths that its
            medians cut. Sixth 2c lies at corner c toward the next corner, and 2c + 1 toward the last.
        dots: Indices of points.
        removed: Triangles that outline the part of a volume that was cut away.
        toward: The direction of the camera from the mesh.
        note: What a viewer should know about the shapes, if anything.
    """

    points: np.ndarray
    triangles: np.ndarray
    patches: np.ndarray
    lines: np.ndarray
    line_groups: np.ndarray
    dots: np.ndarray
    dot_groups: np.ndarray
    removed: np.ndarray
    toward: np.ndarray
    note: str

    def used(self) -> np.ndarray:
        used = np.zeros(len(self.points), bool)
        used[self.triangles] = used[self.lines] = used[self.dots] = True
        return used

    def framed_points(self) -> np.ndarray:
        """The points that a view of everything must hold."""
        shown = self.used()
        shown[self.removed] = True
        return self.points[shown]

    def close_up(self, count: int) -> "Scene":
        """The shapes among about `count` points, at the front of the middle of the view."""
        used = self.used()
        shown = self.points[used]
        nearness = shown @ self.toward
        off_center = (shown**2).sum(axis=1) - nearness**2
        central = np.argpartition(off_center, min(count, len(shown) - 1))[:count]
        distances = np.linalg.norm(self.points - shown[central[nearness[central].argmax()]], axis=1)
        near = distances <= np.sort(distances[used])[:count][-1]
        triangles, lines, dots = near[self.triangles].all(1), near[self.lines].all(1), near[self.dots]
        return replace(
            self,
            triangles=self.triangles[triangles],
            patches=self.patches[triangles],
            lines=self.lines[lines],
            line_groups=self.line_groups[lines],
            dots=self.dots[dots],
            dot_groups=self.dot_groups[dots],
            removed=self.removed[:0],
        )


def evenly(count: int, most: int) -> np.ndarray:
    """Ascending indices of all `count` things, or of a fixed sample with no stripes in it."""
    if count <= most:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, most, replace=False))


def checked_colors(mesh: Mesh, coloring: Coloring, of: str) -> np.ndarray:
    """The colors on the host, once it is clear that they are those of the mesh's `of`."""
    if not isinstance(coloring, Coloring):
        raise TypeError(f"a Mesh and a Coloring are needed, not Mesh and {type(coloring).__name__}")
    one_of(of, "of", ITEM_KINDS)
    count = mesh.num_nodes if of == "vertices" else item_rows(mesh, of).size
    if len(colors := to_host(coloring._unedited()._colors)) != count:
        raise ValueError(f"the coloring has {len(colors)} items, but the mesh has {count} {of}")
    return colors


def item_centers(mesh: Mesh, points: np.ndarray, of: str) -> np.ndarray:
    if of == "vertices":
        return points[: mesh.num_nodes]
    return centers(points, Rows.uniform(mesh.hinges[:, :2]) if of == "hinges" else item_rows(mesh, of))


def _groups_on(first: np.ndarray, second: np.ndarray, rows: np.ndarray, colors: np.ndarray) -> np.ndarray:
    """For each pair of ends, the color of the first of the sorted rows to start with them, or -1."""
    wanted = np.minimum(first, second).astype(np.int64) << 32 | np.maximum(first, second)
    keys = rows[:, 0].astype(np.int64) << 32 | rows[:, 1]
    found = np.searchsorted(keys, wanted)
    return np.where(np.append(keys, -1)[found] == wanted, np.append(colors, np.int32(-1))[found], -1)


def _patches(mesh: Mesh, colors: np.ndarray, of: str, shell: Mesh, owners: np.ndarray) -> np.ndarray:
    triangles = shell.triangles
    if of == "vertices":
        return colors[triangles].repeat(2, axis=1)
    if of in ("faces", "cells"):
        return np.append(colors, np.int32(-1))[owners].repeat(polygons(shell).lengths() - 2)[:, None]
    # One higher for now, so that the overflow is not taken for a side with no item.
    sides = _groups_on(triangles, np.roll(triangles, -1, axis=1), getattr(mesh, of), colors + 1)
    patches = sides[:, [0, 2, 1, 0, 2, 1]]
    if of == "edges" and (sides < 0).any():  # A polygon's diagonal is no edge: its sides share its room.
        patches = np.where(patches < 0, sides[:, [2, 0, 0, 1, 1, 2]], patches)
        patches = np.where(patches < 0, sides[:, [1, 1, 2, 2, 0, 0]], patches)
    return np.maximum(patches - 1, -1)


def _unit_sized(points: np.ndarray) -> np.ndarray:
    """Centered, and 1 across: float32 and squared lengths can't take every file's coordinates."""
    if len(points) == 0:
        return points
    low, high = np.array([(column.min() / 2, column.max() / 2) for column in points.T]).T
    return (points / 2 - (low + high) / 2) / ((high - low).max() or 1)


def _graph_scene(mesh: Mesh, colors: np.ndarray, of: str) -> Scene:
    points = _unit_sized(graph_layout(mesh.edges, mesh.num_nodes))
    line_groups = colors if of == "edges" else np.full(len(mesh.edges), -1)
    dots, dot_groups = np.arange(mesh.num_nodes), colors
    if of == "edges":
        dot_groups = np.full(mesh.num_nodes, -1)
    elif of != "vertices":  # Faces and cells would overlap in a plane.
        points, dots = np.vstack([points, item_centers(mesh, points, of)]), len(dots) + np.arange(len(colors))
    nothing = np.empty((0, 3), np.int32)
    note = "Positions are computed from the edges."
    return Scene(
        points,
        nothing,
        nothing[:, :1],
        mesh.edges,
        line_groups,
        dots,
        dot_groups,
        nothing,
        np.eye(3)[2],
        note,
    )


def scene_of(mesh: Mesh, colors: np.ndarray, of: str) -> Scene:
    if mesh.points is None:
        return _graph_scene(mesh, colors, of)
    points = _unit_sized(mesh.points)
    toward = view_direction(points)
    num_faces = element_rows(mesh)["faces"].size
    shell, owners, hidden, removed, note = (
        cut_open(mesh, points, of, toward)
        if element_rows(mesh)["cells"].size
        else Cutaway(mesh, np.arange(num_faces) if of == "faces" else np.full(num_faces, -1))
    )

    lines = shell.lines[:, :2]
    line_groups = np.full(len(lines), -1)
    if of == "edges":
        line_groups = _groups_on(lines[:, 0], lines[:, 1], mesh.edges, colors)
    dotted = np.full(mesh.num_nodes, of == "vertices")
    dotted[shell.triangles] = dotted[hidden] = False
    dots = np.flatnonzero(dotted)
    patches = _patches(mesh, colors, of, shell, owners)
    return Scene(
        points, shell.triangles, patches, lines, line_groups, dots, colors[dots], removed, toward, note
    )
