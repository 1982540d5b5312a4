"""Works out, from a sheet's shape at rest, how each triangle's curvature follows from the folds near it.

In Morley's plate triangle, the surface at the middle of side i is turned from the triangle's plane by an
angle phi_i, and the curvature is the sum of 2 phi_i / height_i * n_i n_i^T over the sides' normals n_i. The
two angles on an edge add up to its fold. Any way to split the folds that is exact for quadratic surfaces
passes the patch test, and so converges to plate theory.

Morley leaves the splits as unknowns. Here a fold is split in proportion to its triangles' heights, which is
exact if they make a parallelogram. Otherwise the four folds round them give a correction. At a free side,
phi is whatever costs least, which leaves no moment there.

Side i of a triangle is opposite corner i. It *starts* at corner i + 1, and *ends* at corner i + 2. Side i of
triangle t is half-edge 3 t + i. A *response* is a symmetric 2 x 2 matrix R, for which a curvature K makes
the angle R : K.
"""

from typing import NamedTuple

import numpy as np

from .geometry import TINY_DIVISOR, lengths

# A split is left uncorrected if that adds no more than this share to the energy of its two triangles.
_NEGLIGIBLE_ERROR = 3e-3
# Five folds may not tell all of a curvature. This much regularization keeps their weights finite.
_REGULARIZATION = 1e-2
# A correction is scaled down if it amplifies a rough surface more than this, as it does at a sliver.
_LARGEST_GAIN = 20.0


class Stencils(NamedTuple):
    """The plates of some triangles, in the wide layout of `plate.py`.

    Attributes:
        indices: (m, 12) particles, with -1 for one that is not needed.
        weights: (m, 3, 9) matrices from the folds to the curvature times the root of the area.
        levers: (m, 9, 4) derivatives of each fold as its four points rise from the unfolded stencil.
    """

    indices: np.ndarray
    weights: np.ndarray
    levers: np.ndarray


def _next(half_edges: np.ndarray) -> np.ndarray:
    """Return the half-edges of the same triangles that start where these end."""
    return half_edges - half_edges % 3 + (half_edges + 1) % 3


def _previous(half_edges: np.ndarray) -> np.ndarray:
    """Return the half-edges of the same triangles that end where these start."""
    return half_edges - half_edges % 3 + (half_edges + 2) % 3


def _outer(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return left[:, :, None] * right[:, None, :]


def _as_vectors(matrices: np.ndarray) -> np.ndarray:
    """Return symmetric 2 x 2 matrices as 3-vectors that have the same dot products."""
    return np.stack([matrices[..., 0, 0], matrices[..., 1, 1], np.sqrt(2) * matrices[..., 0, 1]], axis=-1)


class _HalfEdges:
    """The sides of some triangles. Every array has a row for each half-edge.

    Attributes:
        twin: The half-edge on the other side of the edge. A free one is its own twin.
        is_joined: Whether it is not free.
        is_flipped: Whether its twin starts where it does, as it does if their triangles face opposite ways.
        opposite: The particle at the opposite corner.
        length, height: Its length, and the distance of that corner from it.
        foot: The share of its length at which that corner is nearest to it.
        tangent, normal: Its direction and its outward normal, on two axes in its triangle's plane.
    """

    def __init__(self, triangles: np.ndarray, corners: np.ndarray, twin: np.ndarray) -> None:
        self.twin = twin
        self.is_joined = twin != np.arange(len(twin))
        start_particles = np.roll(triangles, -1, axis=1).ravel()
        self.is_flipped = start_particles[twin] == start_particles
        self.opposite = triangles.ravel()

        starts = np.roll(corners, -1, axis=1)
        sides = np.roll(corners, -2, axis=1) - starts
        self.length = lengths(sides.reshape(-1, 3))
        area_normals = np.cross(sides[:, 0], sides[:, 1])
        self.height = np.repeat(lengths(area_normals), 3) / self.length
        self.foot = np.einsum("tsk,tsk->ts", corners - starts, sides).ravel() / self.length**2

        axes = np.stack([sides[:, 0], np.cross(area_normals, sides[:, 0])], axis=2)
        axes /= np.linalg.norm(axes, axis=1, keepdims=True)
        self.tangent = (sides @ axes).reshape(-1, 2) / self.length[:, None]
        self.normal = self.tangent[:, ::-1] * [1, -1]

    def beyond(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the other two sides of the twins' triangles: those at the starts of `rows`, and the ends."""
        after = _next(self.twin[rows])
        before = _previous(self.twin[rows])
        is_flipped = self.is_flipped[rows]
        return np.where(is_flipped, before, after), np.where(is_flipped, after, before)

    def unfolded(self, responses: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return `responses`, which are on the axes of the twins of `rows`, on the axes of `rows`."""
        twins = self.twin[rows]
        along = np.where(self.is_flipped[rows, None], 1, -1) * self.tangent[rows]
        turn = _outer(along, self.tangent[twins]) - _outer(self.normal[rows], self.normal[twins])
        return turn @ responses @ turn.transpose(0, 2, 1)

    def slope_responses(self) -> np.ndarray:
        """Return the response of each half-edge's angle phi."""
        from_middle = (self.foot - 0.5) * self.length
        sag = (from_middle**2 - self.length**2 / 4) / self.height
        twist = _outer(from_middle[:, None] * self.tangent, self.normal)
        across = _outer(self.height[:, None] * self.normal, self.normal)
        along = _outer(sag[:, None] * self.tangent, self.tangent)
        return (across + along - twist - twist.transpose(0, 2, 1)) / 2

    def levers(self) -> np.ndarray:
        """Return the derivatives of each fold as its start, end, opposite corner and twin's corner rise."""
        of_corner = 1 / self.height
        of_tip = of_corner[self.twin]
        foot_of_tip = np.where(self.is_flipped, self.foot[self.twin], 1 - self.foot[self.twin])
        of_end = -self.foot * of_corner - foot_of_tip * of_tip
        return np.column_stack([-of_end - of_corner - of_tip, of_end, of_corner, of_tip])


def _shares(part: np.ndarray, twin: np.ndarray, otherwise: np.ndarray | float) -> np.ndarray:
    """Return each half-edge's share of the sum with its twin, or `otherwise` where that is zero."""
    total = part + part[twin]
    return np.where(total > 0, part / np.where(total > 0, total, 1), otherwise)


def _corrections(edges: _HalfEdges, evenness: np.ndarray) -> np.ndarray:
    """Return the weights of five folds, whose sum makes each half-edge's share of its own fold exact.

    The folds are its own; those of its triangle at its start and at its end; and the same two of its twin's
    triangle. `evenness` is 1 at an edge inside one material, and falls to 0 where curvature jumps.
    """
    twin = edges.twin
    every = np.arange(len(twin))
    heights = edges.height + edges.height[twin]
    slopes = edges.slope_responses()
    # A free side has no curvature across it, which is as telling as a fold of zero.
    of_free_side = _outer(edges.height[:, None] * edges.normal, edges.normal)
    folds = np.where(
        edges.is_joined[:, None, None], slopes + edges.unfolded(slopes[twin], every), of_free_side
    )
    errors = _as_vectors(slopes - (edges.height / heights)[:, None, None] * folds)
    is_inexact = 4 * lengths(errors) ** 2 > _NEGLIGIBLE_ERROR * edges.height * edges.height[twin]
    rows = np.flatnonzero(is_inexact & (every < twin))

    near = [rows, _previous(rows), _next(rows)]
    far = edges.beyond(rows)
    five = np.column_stack([*near, *far])
    responses = [folds[each] for each in near] + [edges.unfolded(folds[each], rows) for each in far]
    # On this scale a fold's square is its energy as a hinge, so the least weights add the least stiffness.
    scales = (evenness * np.sqrt(2 * edges.length / heights))[five]
    design = scales[:, :, None] * _as_vectors(np.stack(responses, axis=1))
    damping = _REGULARIZATION * edges.length[rows] * heights[rows] / 2
    gram = design.transpose(0, 2, 1) @ design + damping[:, None, None] * np.eye(3)
    weights = (design @ np.linalg.solve(gram, errors[rows, :, None]))[:, :, 0]

    stiffness_of_split = 2 * edges.length[rows] * (1 / edges.height[rows] + 1 / edges.height[twin[rows]])
    gains = np.sqrt(stiffness_of_split) * lengths(weights)
    trust = evenness[rows] * (_LARGEST_GAIN / np.maximum(gains, _LARGEST_GAIN)) ** 2
    weights *= trust[:, None] * scales * edges.is_joined[five]

    # What one triangle gains of the fold, the other loses.
    corrections = np.zeros((len(twin), 5))
    corrections[rows] = weights
    is_flipped = edges.is_flipped[rows, None]
    corrections[twin[rows]] = -np.where(is_flipped, weights[:, [0, 3, 4, 1, 2]], weights[:, [0, 4, 3, 2, 1]])
    return corrections


def _folds_to_slopes(edges: _HalfEdges, compliance: np.ndarray) -> np.ndarray:
    """Return each triangle's 3 x 9 matrix from its stencil's folds to its angles phi.

    Both triangles on an edge bear one moment, so the more compliant takes more of the fold.
    """
    by_height = _shares(edges.height, edges.twin, 0.5)
    by_material = _shares(compliance, edges.twin, 0.5)
    shares = _shares(edges.height * compliance, edges.twin, by_height)
    of_five = _corrections(edges, evenness=4 * by_material * by_material[edges.twin])
    of_five[:, 0] += shares * edges.is_joined

    matrices = np.zeros((len(shares) // 3, 3, 9))
    for side in range(3):
        matrices[:, side, [side, (side + 2) % 3, (side + 1) % 3, 3 + side, 6 + side]] = of_five[side::3]
    return matrices


def _slopes_to_curvature(edges: _HalfEdges) -> np.ndarray:
    """Return each triangle's 3 x 3 matrix from its angles phi to its curvature times the root of its area."""
    scales = np.sqrt(2 * edges.length / edges.height)
    columns = _as_vectors(_outer(scales[:, None] * edges.normal, edges.normal))
    matrices = columns.reshape(-1, 3, 3).transpose(0, 2, 1).copy()
    # A free side's angle cancels as much curvature as it can, which projects its column out of the others.
    for side in range(3):
        is_free = ~edges.is_joined[side::3]
        column = matrices[is_free, :, side]
        column /= np.maximum(lengths(column), TINY_DIVISOR)[:, None]
        matrices[is_free] -= column[:, :, None] * (column[:, None] @ matrices[is_free])
    return matrices


def stencils_of(
    triangles: np.ndarray, corners: np.ndarray, compliance: np.ndarray, twin: np.ndarray
) -> Stencils:
    """Return the stencil of each triangle.

    Args:
        triangles: Rows of three particles.
        corners: Their (m, 3, 3) shapes at rest, each in any place. None is flat.
        compliance: 1 / the flexural rigidity of each, which is finite.
        twin: For each half-edge, the one that it is joined to, or itself if it is free.
    """
    edges = _HalfEdges(triangles, corners, twin)
    weights = _slopes_to_curvature(edges) @ _folds_to_slopes(edges, np.repeat(compliance, 3))

    every = np.arange(len(twin))
    folds = np.hstack([each.reshape(-1, 3) for each in (every, *edges.beyond(every))])
    is_joined = edges.is_joined[folds]
    is_needed = np.hstack([is_joined[:, :3], weights[:, :, 3:].any(axis=1)])
    indices = np.hstack([triangles, np.where(is_needed, edges.opposite[twin[folds]], -1)])

    # The sides of a neighbor that faces the other way run against the stencil's hinges.
    levers = edges.levers()[folds]
    is_reversed = np.tile(edges.is_flipped.reshape(-1, 3), 3) & (np.arange(9) >= 3)
    levers[is_reversed] = levers[is_reversed][:, [1, 0, 2, 3]]
    return Stencils(indices.astype(np.int32), weights, levers)
