"""The curves along which surfaces cross, and the moves that shorten them.

This is intersection contour minimization (Volino and Magnenat-Thalmann 2006). It needs no inside and no
history, so it serves for open surfaces, and for a surface that crosses itself.
"""

from typing import NamedTuple

import numpy as np

from .scene import Arrangement, Scene, area_normals, dots, equal_neighbors, norms, signed_components, unit

# A contour whose length changes by less than this times a move has no direction in which it shortens.
_LEAST_SLOPE = 0.02
_LEAST_SINE = 0.05  # An edge that grazes a triangle counts as meeting it at this angle.


class Contours(NamedTuple):
    """The crossings, as points of curves. Each curve lies on two surfaces, of which one is called its first.

    Attributes:
        labels: The contour that each crossing is on.
        signs: For each crossing, 1 if its edge is of the first surface, and -1 if its triangle is.
        segments: The pairs of crossings that are neighbors on a contour.
    """

    labels: np.ndarray
    signs: np.ndarray
    segments: np.ndarray


def contours_of(scene: Scene, crossings: np.ndarray) -> Contours:
    """Join the crossings. Two triangles that cross do so in a segment, which has a crossing at each end."""
    wings = scene.wings[crossings[:, 0]]
    crossing_of = np.nonzero(wings >= 0)[0]
    wing = wings[wings >= 0]
    pierced = crossings[crossing_of, 1]
    ends = equal_neighbors(np.minimum(wing, pierced) * len(scene.triangles) + np.maximum(wing, pierced))
    segments = crossing_of[ends]
    labels, signs = signed_components(segments, wing[ends[:, 0]] != wing[ends[:, 1]], len(crossings))
    return Contours(labels, signs, segments)


def _edge_gradients(scene: Scene, arrangement: Arrangement) -> np.ndarray:
    """Return for each crossing the way in which a move of its edge shortens the contour, times its rate."""
    points, crossings = arrangement
    ends = points[scene.edges[crossings[:, 0]]]
    along_edge = unit(ends[:, 1] - ends[:, 0])
    normals = unit(area_normals(points[scene.triangles[crossings[:, 1]]]))
    sines = dots(along_edge, normals)
    sines = np.copysign(np.maximum(np.abs(sines), _LEAST_SINE), sines)
    gradients = np.zeros((len(crossings), 3))
    for wing in scene.wings[crossings[:, 0]].T:
        corners = points[scene.triangles[wing]]
        into_wing = corners.mean(axis=1) - ends[:, 0]
        into_wing -= dots(into_wing, along_edge)[:, None] * along_edge
        tangents = unit(np.cross(normals, area_normals(corners)))
        tangents *= (np.sign(dots(tangents, into_wing)) * (wing >= 0))[:, None]
        gradients += tangents - (dots(along_edge, tangents) / sines)[:, None] * normals
    return gradients


def _sums(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return for each row the sum of all rows with its label."""
    sums = np.zeros((labels.max() + 1, *values.shape[1:]))
    np.add.at(sums, labels, values)
    return sums[labels]


def shortening_directions(scene: Scene, arrangement: Arrangement, span: float) -> np.ndarray:
    """Return for each crossing the way to move its edge from its triangle, or zeros if there is none.

    The gradient at one crossing mostly follows the mesh, so it is summed over about `span` crossings each way
    along the contour. With an infinite span, all of a contour moves one way.
    """
    from scipy.sparse import coo_array, diags_array
    from scipy.sparse.linalg import splu

    labels, signs, segments = contours_of(scene, arrangement.crossings)
    gradients = signs[:, None] * _edge_gradients(scene, arrangement)
    if np.isinf(span):
        sums = _sums(gradients, labels)
    else:
        neighbors = coo_array((np.full(len(segments), span**2), segments.T), shape=(len(labels),) * 2)
        neighbors = neighbors + neighbors.T
        diffusion = diags_array(1.0 + neighbors.sum(axis=1)) - neighbors
        sums = (
            splu(diffusion.tocsc()).solve(gradients) * np.minimum(np.bincount(labels), 2 * span)[labels, None]
        )
    return unit(sums) * (signs * (norms(sums) > _LEAST_SLOPE))[:, None]


def normal_directions(scene: Scene, arrangement: Arrangement) -> list[np.ndarray]:
    """Return four ways to move each crossing's edge: both ways along the mean normal of each surface."""
    points, crossings = arrangement
    labels, signs, _ = contours_of(scene, crossings)
    wing = scene.wings[crossings[:, 0], 0]
    of_edges = unit(area_normals(points[scene.triangles[wing]])) * (wing >= 0)[:, None]
    of_triangles = unit(area_normals(points[scene.triangles[crossings[:, 1]]]))
    directions = []
    for surface in (1, -1):
        normals = np.where((signs == surface)[:, None], of_edges, of_triangles)
        # The triangles have no winding here, so their mean normal is the principal axis of the normals.
        spreads, axes = np.linalg.eigh(_sums(normals[:, :, None] * normals[:, None], labels))
        axis = axes[:, :, -1] * (spreads[:, -1:] > 0)
        # Neighboring contours should agree, so point it up if it is not level, and the like.
        axis *= np.where(axis @ [0.3, 0.9, 0.1] < 0, -1, 1)[:, None]
        # They should also agree on which surface goes that way.
        bodies = scene.pieces[scene.points_of(crossings)[:, [0, 2]]]
        sides = np.where(bodies[:, 0] == bodies[:, 1], signs, np.sign(bodies[:, 1] - bodies[:, 0]))
        directions += [sides[:, None] * axis, -sides[:, None] * axis]
    return directions
