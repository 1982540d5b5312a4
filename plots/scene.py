"""What is drawn for a coloring, in a picture or in a report: triangles, lines and dots.

Throughout, `of` names the items that were colored: "vertices", "edges", "faces", "cells" or "hinges".
"""

from dataclasses import dataclass, replace

import numpy as np

from ..arrays import to_host
from ..arrays.arguments import one_of
from ..arrays.rows import Rows
from ..coloring import Coloring
from ..coloring.result import (
    unedited_arrays,
)
from ..meshes.mesh import ITEM_KINDS, Mesh, element_rows, item_rows
from .cutaway import Cutaway, centers, cut_open, pair_keys, per_triangle
from .layout import graph_layout
from .raster import view_direction

# Side s of a triangle runs from corner s to the next. These give a side for each of the triangle's sixths:
# the one that the sixth lies along, the other one at its corner, and the one opposite its corner.
_OWN_SIDE = [0, 2, 1, 0, 2, 1]
_ADJACENT_SIDE = [2, 0, 0, 1, 1, 2]
_OPPOSITE_SIDE = [1, 1, 2, 2, 0, 0]


@dataclass(frozen=True)
class Scene:
    """Shapes, and the group that each belongs to. Group -1 is drawn gray.

    Attributes:
        points: The mesh's vertices in order, then any other places that have a dot. They are centered,
            and 1 across.
        triangles, lines, dots: Indices of points, of shapes (m, 3), (l, 2) and (d,).
        patches: Each triangle's group, as (m, 1); or as (m, 6), the groups of the sixths that its
            medians cut. Sixth 2c lies at corner c toward the next corner, and 2c + 1 toward the previous.
        line_groups, dot_groups: The group of each line, and of each dot.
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

    def drawn_mask(self) -> np.ndarray:
        """Return the mask of the points that belong to a triangle, a line or a dot."""
        is_drawn = np.zeros(len(self.points), bool)
        for indices in (self.triangles, self.lines, self.dots):
            is_drawn[indices] = True
        return is_drawn

    def framed_points(self) -> np.ndarray:
        """Return the points that a view of everything must hold."""
        is_framed = self.drawn_mask()
        is_framed[self.removed] = True
        return self.points[is_framed]

    def close_up(self, count: int) -> "Scene":
        """Return the shapes among about `count` points, at the front of the middle of the view."""
        is_drawn = self.drawn_mask()
        drawn = self.points[is_drawn]
        nearness = drawn @ self.toward
        squared_distances_from_axis = (drawn**2).sum(axis=1) - nearness**2
        central = np.argpartition(squared_distances_from_axis, min(count, len(drawn) - 1))[:count]
        focus = drawn[central[nearness[central].argmax()]]

        distances = np.linalg.norm(self.points - focus, axis=1)
        radius = np.sort(distances[is_drawn])[:count][-1]
        is_near = distances <= radius
        kept_triangles = is_near[self.triangles].all(axis=1)
        kept_lines = is_near[self.lines].all(axis=1)
        kept_dots = is_near[self.dots]
        return replace(
            self,
            triangles=self.triangles[kept_triangles],
            patches=self.patches[kept_triangles],
            lines=self.lines[kept_lines],
            line_groups=self.line_groups[kept_lines],
            dots=self.dots[kept_dots],
            dot_groups=self.dot_groups[kept_dots],
            removed=self.removed[:0],
        )


def sample_indices(count: int, most: int) -> np.ndarray:
    """Return the ascending indices of all `count` things, or of `most` of them if that is fewer.

    The sample is random, since a stride would draw stripes, but it is the same on every call.
    """
    if count <= most:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, most, replace=False))


def checked_colors(mesh: Mesh, coloring: Coloring, of: str) -> np.ndarray:
    """Return the colors on the host, after checking that there is one for each of the mesh's items."""
    if not isinstance(coloring, Coloring):
        raise TypeError(f"a Mesh and a Coloring are needed, not Mesh and {type(coloring).__name__}")
    one_of(of, "of", ITEM_KINDS)
    count = mesh.num_nodes if of == "vertices" else item_rows(mesh, of).size
    colors = to_host(unedited_arrays(coloring).colors)
    if len(colors) != count:
        raise ValueError(f"the coloring has {len(colors)} items, but the mesh has {count} {of}")
    return colors


def item_centers(mesh: Mesh, points: np.ndarray, of: str) -> np.ndarray:
    """Return the center of each item, with the vertices at `points`. A hinge's is that of its edge."""
    if of == "vertices":
        return points[: mesh.num_nodes]
    if of == "hinges":
        return centers(points, Rows.uniform(mesh.hinges[:, :2]))
    return centers(points, item_rows(mesh, of))


def _colors_of_pairs(
    starts: np.ndarray, ends: np.ndarray, rows: np.ndarray, colors: np.ndarray
) -> np.ndarray:
    """Return, for each pair of vertices, the color of the first row that begins with them, or -1.

    `rows` are a mesh's edges or hinges, which are sorted, and `colors` are theirs.
    """
    wanted = pair_keys(np.minimum(starts, ends), np.maximum(starts, ends))
    keys = pair_keys(rows[:, 0], rows[:, 1])
    places = np.searchsorted(keys, wanted)
    # A pair that sorts after every row lands on the appended entry.
    is_listed = np.append(keys, -1)[places] == wanted
    return np.where(is_listed, np.append(colors, np.int32(-1))[places], -1)


def _side_patches(mesh: Mesh, colors: np.ndarray, of: str, triangles: np.ndarray) -> np.ndarray:
    """Give each sixth of each triangle the color of the edge or hinge that it lies along."""
    # Colors are one higher until the end, so that the overflow's -1 is not taken for a side with no item.
    next_corners = np.roll(triangles, -1, axis=1)
    sides = _colors_of_pairs(triangles, next_corners, getattr(mesh, of), colors + 1)
    patches = sides[:, _OWN_SIDE]
    if of == "edges" and (sides < 0).any():  # A polygon's diagonal is no edge: its sides share its room.
        patches = np.where(patches < 0, sides[:, _ADJACENT_SIDE], patches)
        patches = np.where(patches < 0, sides[:, _OPPOSITE_SIDE], patches)
    return np.maximum(patches - 1, -1)


def _patches(mesh: Mesh, colors: np.ndarray, of: str, visible: Cutaway) -> np.ndarray:
    """Return `Scene.patches` for the visible triangles."""
    if of == "vertices":
        return colors[visible.shell.triangles].repeat(2, axis=1)
    if of in ("faces", "cells"):
        face_groups = np.append(colors, np.int32(-1))[visible.owners]
        return per_triangle(face_groups, visible.shell)[:, None]
    return _side_patches(mesh, colors, of, visible.shell.triangles)


def _normalized(points: np.ndarray) -> np.ndarray:
    """Return the points centered and 1 across, since float32 can't take every file's coordinates.

    Nor can squared lengths. Everything is halved first, so that no sum or difference overflows.
    """
    if len(points) == 0:
        return points
    half_low = np.array([column.min() / 2 for column in points.T])
    half_high = np.array([column.max() / 2 for column in points.T])
    half_extent = (half_high - half_low).max() or 1
    return (points / 2 - (half_low + half_high) / 2) / half_extent


def _graph_scene(mesh: Mesh, colors: np.ndarray, of: str) -> Scene:
    """Return the scene of a mesh that has no positions: dots and lines, laid out in a plane."""
    points = _normalized(graph_layout(mesh.edges, mesh.num_nodes))
    line_groups = colors if of == "edges" else np.full(len(mesh.edges), -1)
    dot_groups = np.full(mesh.num_nodes, -1) if of == "edges" else colors
    if of in ("vertices", "edges"):
        dots = np.arange(mesh.num_nodes)
    else:  # Faces and cells would overlap in a plane, so each is a dot at its center.
        points = np.vstack([points, item_centers(mesh, points, of)])
        dots = mesh.num_nodes + np.arange(len(colors))
    return Scene(
        points=points,
        triangles=np.empty((0, 3), np.int32),
        patches=np.empty((0, 1), np.int32),
        lines=mesh.edges,
        line_groups=line_groups,
        dots=dots,
        dot_groups=dot_groups,
        removed=np.empty((0, 3), np.int32),
        toward=np.array([0.0, 0.0, 1.0]),
        note="Positions are computed from the edges.",
    )


def _visible_part(mesh: Mesh, points: np.ndarray, of: str, toward: np.ndarray) -> Cutaway:
    """Return a volume cut open, or all of a mesh that has no cells."""
    elements = element_rows(mesh)
    if elements["cells"].size:
        return cut_open(mesh, points, of, toward)
    num_faces = elements["faces"].size
    return Cutaway(mesh, owners=np.arange(num_faces) if of == "faces" else np.full(num_faces, -1))


def scene_of(mesh: Mesh, colors: np.ndarray, of: str) -> Scene:
    """Return the shapes that show the colors of the mesh's items."""
    if mesh.points is None:
        return _graph_scene(mesh, colors, of)
    points = _normalized(mesh.points)
    toward = view_direction(points)
    visible = _visible_part(mesh, points, of, toward)

    lines = visible.shell.lines[:, :2]
    if of == "edges":
        line_groups = _colors_of_pairs(lines[:, 0], lines[:, 1], mesh.edges, colors)
    else:
        line_groups = np.full(len(lines), -1)

    # A colored vertex needs a dot if it is in sight, but no triangle shows its color.
    has_dot = np.full(mesh.num_nodes, of == "vertices")
    has_dot[visible.shell.triangles] = False
    has_dot[visible.hidden] = False
    dots = np.flatnonzero(has_dot)
    return Scene(
        points=points,
        triangles=visible.shell.triangles,
        patches=_patches(mesh, colors, of, visible),
        lines=lines,
        line_groups=line_groups,
        dots=dots,
        dot_groups=colors[dots],
        removed=visible.removed,
        toward=toward,
        note=visible.note,
    )
