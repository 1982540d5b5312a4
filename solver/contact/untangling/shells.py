"""The closed shells of mesh colliders: what is inside each, and the nearest way to where a piece belongs.

A point is inside a shell if the shell winds around it at all. That holds for either winding, and where the
shell crosses itself. The winding number is the signed count of the triangles that a ray from the point meets.
"""

from typing import NamedTuple

import numpy as np

from .boxes import boxes_of, overlaps
from .scene import (
    Scene,
    area_normals,
    components,
    dots,
    equal_neighbors,
    nearest,
    norms,
    signed_components,
    unit,
)

# Rays go along the last of these axes, which is oblique so that they miss the edges of regular meshes.
_RAY_AXES = np.linalg.qr(np.sin(np.arange(1, 10) ** 2).reshape(3, 3))[0]
_POINTS_PER_BATCH = 20_000  # This bounds the memory of the rays' candidates.

# Figures often have holes at the eyes or the neck. A shell counts as closed if the squares of its holes'
# widths add up to less than this share of its area.
_MOST_OPENING = 0.05

# Large triangles are cut into samples that are about an edge of the model apart, up to so many in all.
_MOST_EXTRA_SAMPLES = 50_000
_MOST_CUTS = 200
_SAMPLES_TRIED = 6  # The nearest way out is looked for on the triangles of so many samples.


class Exits(NamedTuple):
    """For each of some points, the nearest place that is clear of the shells, and the outward normal."""

    points: np.ndarray
    normals: np.ndarray


class Shells:
    """The parts of the colliders that have no holes but small ones. Vertices at one place count as one.

    Attributes:
        count: How many shells there are.
        triangles: Their triangles, wound alike within each shell, with caps over the holes.
        shell_of: The shell of each triangle.
    """

    def __init__(self, scene: Scene) -> None:
        from scipy.spatial import cKDTree

        self._scene = scene
        self.triangles, self.shell_of = _closed_shells(scene)
        self.count = int(self.shell_of.max(initial=-1)) + 1
        order = cKDTree(scene.placed[self.triangles].mean(axis=1)).indices  # It keeps neighbors together.
        self.triangles = self.triangles[order]
        self.shell_of = self.shell_of[order]
        self._turned_points = scene.placed @ _RAY_AXES

    def containing(self, points: np.ndarray) -> np.ndarray:
        """Return a row with the number of the point and of the shell, for each shell that a point is in."""
        found = [np.zeros((0, 2), np.int64)]
        for first in range(0, len(points), _POINTS_PER_BATCH):
            rows = self._containing(points[first : first + _POINTS_PER_BATCH])
            rows[:, 0] += first
            found.append(rows)
        return np.vstack(found)

    def _containing(self, points: np.ndarray) -> np.ndarray:
        origins = points @ _RAY_AXES
        rays = boxes_of(origins[:, None])
        rays[:, 5] = -self._turned_points[:, 2].max()
        ray, triangle = overlaps(rays, self._turned_points, self.triangles)
        x, y, z = (self._turned_points[self.triangles[triangle]] - origins[ray, None]).transpose(2, 1, 0)
        # Seen along the ray, these are the signed areas that it makes with the side opposite each corner.
        areas = x[[1, 2, 0]] * y[[2, 0, 1]] - y[[1, 2, 0]] * x[[2, 0, 1]]
        facing = (areas > 0).all(axis=0).astype(int) - (areas < 0).all(axis=0)
        is_hit = facing * (areas * z).sum(axis=0) > 0
        keys, key_of = np.unique(
            ray[is_hit] * self.count + self.shell_of[triangle[is_hit]], return_inverse=True
        )
        windings = np.bincount(key_of, facing[is_hit], len(keys))
        return np.column_stack(np.divmod(keys[windings != 0], self.count))

    def touched_by(self, points: np.ndarray) -> np.ndarray:
        """Return rows like those of `containing`, for each shell that a point is too near to have a side."""
        scene = self._scene
        point, triangle = overlaps(
            boxes_of(points[:, None], scene.touch_distance), scene.placed, self.triangles
        )
        ids = np.column_stack([len(scene.placed) + point, self.triangles[triangle]])
        touches = nearest(np.vstack([scene.placed, points]), ids, False).distances < scene.touch_distance
        return np.unique(np.column_stack([point, self.shell_of[triangle]])[touches], axis=0)

    def are_cavities(self) -> np.ndarray:
        """Return whether each shell lies wholly within an odd number of its own collider's other shells."""
        scene = self._scene
        shell, vertex = np.unique(
            np.column_stack([self.shell_of.repeat(3), self.triangles.ravel()]), axis=0
        ).T
        body_of = np.zeros(self.count, int)
        body_of[shell] = scene.bodies[vertex]
        row, outer = self.containing(scene.placed[vertex]).T
        inner = shell[row]
        is_sibling = (inner != outer) & (body_of[inner] == body_of[outer])
        pairs, counts = np.unique(np.column_stack([inner, outer])[is_sibling], axis=0, return_counts=True)
        is_within = counts == np.bincount(shell)[pairs[:, 0]]
        return np.bincount(pairs[is_within, 0], minlength=self.count) % 2 == 1


def _closed_shells(scene: Scene) -> tuple[np.ndarray, np.ndarray]:
    """Return the triangles of the closed shells, wound alike within each, and each triangle's shell."""
    points = scene.placed
    as_given = _parts_of(scene.wound_triangles, len(points))
    is_closed = as_given.is_orientable & ~np.isin(as_given.part_of, as_given.rims[:, 0])

    # What is open as given may only be split along its seams, or have small holes.
    places = np.column_stack([scene.bodies, points + 0.0])  # Adding zero turns -0.0 into 0.0.
    _, first_at_place, place_of = np.unique(places, axis=0, return_index=True, return_inverse=True)
    rest = first_at_place[place_of.ravel()][scene.wound_triangles[~is_closed]]
    welded = _parts_of(rest[(rest != rest[:, [1, 2, 0]]).all(axis=1)], len(points))
    caps, part_of_cap, openings = _caps(welded.rims, points)
    areas = np.bincount(welded.part_of, norms(area_normals(points[welded.triangles])) / 2)
    is_nearly_closed = np.bincount(part_of_cap, openings, len(areas)) < _MOST_OPENING * areas
    is_nearly_closed[welded.part_of[~welded.is_orientable]] = False
    part_of = np.concatenate([welded.part_of, part_of_cap])
    is_kept = is_nearly_closed[part_of]

    triangles = np.vstack([as_given.triangles[is_closed], np.vstack([welded.triangles, caps])[is_kept]])
    shell_of = np.concatenate([as_given.part_of[is_closed], len(is_closed) + part_of[is_kept]])
    return triangles, np.unique(shell_of, return_inverse=True)[1]


class _Parts(NamedTuple):
    """Triangles in connected parts, each wound like its neighbors.

    Attributes:
        is_orientable: For each triangle, whether that was possible in its part.
        rims: A row for each side on a part's boundary, with the part, and the side's start and end.
    """

    triangles: np.ndarray
    part_of: np.ndarray
    is_orientable: np.ndarray
    rims: np.ndarray


def _parts_of(triangles: np.ndarray, num_points: int) -> _Parts:
    """Join the triangles across the sides that just two of them have."""
    sides = triangles[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)
    keys = np.sort(sides, axis=1) @ [num_points, 1]
    directions = np.sign(sides[:, 1] - sides[:, 0])
    twins = equal_neighbors(keys)
    are_opposed = directions[twins[:, 0]] == directions[twins[:, 1]]
    part_of, signs = signed_components(twins // 3, are_opposed, len(triangles))

    # Away from its boundary, a part runs through each side as often one way as the other.
    others = np.setdiff1d(np.arange(len(sides)), twins)
    rows, row_of = np.unique(
        np.column_stack([part_of[others // 3], keys[others]]), axis=0, return_inverse=True
    )
    excess = np.bincount(row_of.ravel(), directions[others] * signs[others // 3], len(rows))
    rims = np.column_stack([rows[:, 0], *np.divmod(rows[:, 1], num_points)])
    rims = np.where(excess[:, None] < 0, rims[:, [0, 2, 1]], rims)[excess != 0]
    return _Parts(np.where(signs[:, None] < 0, triangles[:, ::-1], triangles), part_of, signs != 0, rims)


def _caps(rims: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a fan of triangles over each hole, their parts, and their shares of its squared width."""
    ends, end_of = np.unique(rims[:, :1] * len(points) + rims[:, 1:], return_inverse=True)
    end_of = end_of.reshape(-1, 2)
    hole_of = components(end_of, len(ends))[end_of[:, 0]]
    _, firsts, sizes = np.unique(hole_of, return_index=True, return_counts=True)
    apexes = rims[firsts[hole_of], 1]
    widths = np.zeros(len(sizes))
    np.maximum.at(widths, hole_of, norms(points[rims[:, 1]] - points[apexes]))
    return np.column_stack([rims[:, 2], rims[:, 1], apexes]), rims[:, 0], (widths**2 / sizes)[hole_of]


class Room:
    """Where a piece belongs: inside some shells, and outside all the others.

    Args:
        enclosing: The shells that it belongs in.
        gaps: For each body, how far from it the exits are.
    """

    def __init__(self, scene: Scene, shells: Shells, enclosing: np.ndarray, gaps: np.ndarray) -> None:
        from scipy.spatial import cKDTree

        self._points = scene.placed
        self._shells = shells
        self._enclosing = enclosing

        # Take samples on both sides of every triangle, and keep those in the room. That drops the triangles
        # that are buried in another part of a collider, and crevices that are too narrow.
        corners = scene.placed[shells.triangles]
        triangle_of, on_surface = _samples(corners, scene.edge_length)
        normals = unit(area_normals(corners))[triangle_of]
        triangles = np.tile(shells.triangles[triangle_of], (2, 1))
        normals = np.vstack([normals, -normals])
        sample_gaps = gaps[scene.bodies[triangles[:, 0]]]
        samples = np.tile(on_surface, (2, 1)) + sample_gaps[:, None] * normals
        is_exit = self.contains(samples) & normals.any(axis=1)
        self._samples = samples[is_exit]
        self._normals = normals[is_exit]
        self._triangles = triangles[is_exit]
        self._gaps = sample_gaps[is_exit]
        self._tree = cKDTree(self._samples)
        self.is_empty = not is_exit.any()

    def contains(self, points: np.ndarray) -> np.ndarray:
        """Return whether each point is in the room."""
        point, shell = self._shells.containing(points).T
        scores = np.where(np.isin(shell, self._enclosing), 1, -self._shells.count)
        return np.bincount(point, scores, len(points)) == len(self._enclosing)

    def exits(self, points: np.ndarray) -> Exits:
        """Return the nearest exit for each point, which may be in the room already."""
        count = len(points)
        num_tried = min(_SAMPLES_TRIED, len(self._samples))
        tried = self._tree.query(points, num_tried)[1].reshape(count, num_tried)
        queries = len(self._points) + np.arange(count).repeat(num_tried)
        ids = np.column_stack([queries, self._triangles[tried.ravel()]])
        _, away, distances = nearest(np.vstack([self._points, points]), ids, False)
        best = num_tried * np.arange(count) + distances.reshape(count, num_tried).argmin(axis=1)
        sample = tried.ravel()[best]
        on_surface = points - distances[best, None] * away[best]

        # Over an edge or a corner, the line to the point is the normal. Right on the surface, it is noise.
        of_faces = self._normals[sample]
        is_in_room = self.contains(points)
        normals = np.where(is_in_room[:, None], away[best], -away[best])
        is_unclear = (distances[best] < 0.01 * self._gaps[sample]) | (dots(normals, of_faces) <= 0)
        normals[is_unclear] = of_faces[is_unclear]
        exits = on_surface + self._gaps[sample, None] * normals

        # The nearest point of a triangle may be buried, but its sample never is.
        is_buried = ~self.contains(exits) & ~is_in_room
        exits[is_buried] = self._samples[sample[is_buried]]
        normals[is_buried] = unit(exits - points)[is_buried]
        return Exits(exits, normals)


def _samples(corners: np.ndarray, spacing: float) -> tuple[np.ndarray, np.ndarray]:
    """Return points that are spread over triangles, about `spacing` apart, and the triangle of each."""
    longest_sides = norms(corners - corners[:, [1, 2, 0]]).max(axis=1)
    spacing = max(spacing, np.sqrt(np.square(longest_sides).sum() / _MOST_EXTRA_SAMPLES))
    cuts = np.clip(longest_sides // spacing, 1, _MOST_CUTS).astype(int)
    triangle_of = []
    points = []
    for count in np.unique(cuts):
        i, j = np.triu_indices(count)
        weights = (np.column_stack([i, j - i, count - 1 - j]) + 1 / 3) / count
        chosen = np.flatnonzero(cuts == count)
        triangle_of.append(chosen.repeat(len(weights)))
        points.append((weights @ corners[chosen]).reshape(-1, 3))
    return np.concatenate(triangle_of), np.vstack(points)
