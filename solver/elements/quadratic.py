"""Tetrahedra of ten nodes, whose strain varies across them, so that two are enough through a bending beam.

The nodes are in VTK's order: four corners, and then one on each of `EDGES`. The energy is summed over four
Gauss points. At each, the derivatives of the position by the element's own coordinates serve as the edges Ds
of a linear tetrahedron, so the material is that of `tetrahedron.py`.

Four constraints on the volume would lock nearly incompressible rubber. So the part of lam that could do so
acts only on the element's mean J.
"""

import functools
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from ...meshes import Mesh
from ...meshes.volumes import rows_among, surface_of
from ...runtime.compiling import inline
from ...runtime.kinds import Real
from ..vectors import ONE, TWO, ZERO, Vector, add, add_scaled, cross, dot, scale
from .columns import unrolled
from .geometry import edge_keys, signed_volumes
from .kind import Deformation, Elements, Surface
from .neo_hookean import NeoHookean, lam_without_locking
from .patches import Patches, substituted
from .potential import Block, Curvature, Evaluation, Potential, Potentials, block_sum, isotropic, outer
from .projection import Constraints
from .recovery import vertex_patches, without_checkerboard
from .tetrahedron import SOLID_POTENTIAL, solid_at, times_K
from .tuples import Reals, Vectors

EDGES = np.array([[0, 1], [1, 2], [2, 0], [0, 3], [1, 3], [2, 3]])

_NODES = 10
_POINTS = 4
_GAUSS_POINTS = np.full((4, 4), (5 - 5**0.5) / 20) + np.eye(4) / 5**0.5

# The parameters are those of a linear tetrahedron for each Gauss point, and then these.
_PER_POINT = 9
_FIRST_SHARE = _POINTS * _PER_POINT  # Each point's share of the volume.
_MEAN_STIFFNESS = _FIRST_SHARE + _POINTS  # The rest of lam, times the volume.

# A face has three corners, and then a node on each side. These flat triangles cover it, the middle one last.
_FACE_PARTS = [[0, 3, 5], [1, 4, 3], [2, 5, 4], [3, 4, 5]]
_FACE_TRIPLES = np.array(list(itertools.combinations(range(6), 3)))


def shape_functions(L: np.ndarray) -> np.ndarray:
    """Return the weight of each of the ten nodes, at rows of four barycentric coordinates."""
    return np.hstack([L * (2 * L - 1), 4 * L[:, EDGES[:, 0]] * L[:, EDGES[:, 1]]])


def _shape_slopes(L: np.ndarray) -> np.ndarray:
    """Return the (m, 10, 3) derivatives of those weights along the edges from corner 0."""
    steps = np.eye(4)[1:] - np.eye(4)[0]
    # A central difference is exact for a quadratic.
    return np.stack([shape_functions(L + step) - shape_functions(L - step) for step in steps], axis=2) / 2


_SLOPE_ARRAY = _shape_slopes(_GAUSS_POINTS)
_SLOPES = tuple(tuple(map(tuple, at_point)) for at_point in _SLOPE_ARRAY.tolist())


@inline
def _combination(A: Vectors, factors: Vector) -> Vector:
    """Return the matrix A times a vector."""
    return add_scaled(add_scaled(scale(factors[0], A[0]), factors[1], A[1]), factors[2], A[2])


@inline
def _edges_at(q: int, points: Vectors) -> Vectors:
    """Return Ds at Gauss point q."""
    edge1 = edge2 = edge3 = scale(ZERO, points[0])
    for a in range(_NODES):
        slope1, slope2, slope3 = _SLOPES[q][a]
        edge1 = add_scaled(edge1, slope1, points[a])
        edge2 = add_scaled(edge2, slope2, points[a])
        edge3 = add_scaled(edge3, slope3, points[a])
    return edge1, edge2, edge3


@inline
def _parameter_at(k: int, q: int, parameters: Reals) -> Real:
    return parameters[q * _PER_POINT + k]


@inline
def _weighted_dilation(q: int, Ds: tuple[Vectors, ...], parameters: Reals) -> Real:
    J = _parameter_at(0, q, parameters) * dot(Ds[q][0], cross(Ds[q][1], Ds[q][2]))
    return parameters[_FIRST_SHARE + q] * (J - ONE)


@inline
def _state_at(q: int, Ds: tuple[Vectors, ...], parameters: Reals, dE_dJ: Real, is_exact: bool) -> Curvature:
    """Return what `solid_at` gives for Gauss point q, followed by its K, its Ds and its share."""
    own = unrolled(_PER_POINT, _parameter_at, (q, parameters))
    share = parameters[_FIRST_SHARE + q]
    Psi, dPsi_dDs, d2Psi_dJ2, dJ_dDs, dPsi_ddet_Ds = solid_at(Ds[q], own, share * dE_dJ, is_exact)
    return Psi, dPsi_dDs, d2Psi_dJ2, dJ_dDs, dPsi_ddet_Ds, own[3:], Ds[q], share


@inline
def _sum_of_four(vectors: Vectors) -> Vector:
    return add(add(vectors[0], vectors[1]), add(vectors[2], vectors[3]))


@inline
def _gradient_from_point(q: int, a: int, states: tuple[Curvature, ...]) -> Vector:
    _, dPsi_dDs, _, _, _, _, _, _ = states[q]
    return _combination(dPsi_dDs, _SLOPES[q][a])


@inline
def _gradient_at_node(a: int, states: tuple[Curvature, ...]) -> Vector:
    return _sum_of_four(unrolled(_POINTS, _gradient_from_point, (a, states)))


@inline
def _dilation_gradient_from_point(q: int, a: int, states: tuple[Curvature, ...]) -> Vector:
    _, _, _, dJ_dDs, _, _, _, share = states[q]
    return scale(share, _combination(dJ_dDs, _SLOPES[q][a]))


@inline
def _dilation_gradient_at_node(a: int, states: tuple[Curvature, ...]) -> Vector:
    return _sum_of_four(unrolled(_POINTS, _dilation_gradient_from_point, (a, states)))


@inline
def evaluate_quadratic(points: Vectors, parameters: Reals, is_exact: bool) -> Evaluation:
    """Return a quadratic tetrahedron's energy, gradients and curvature."""
    Ds = unrolled(_POINTS, _edges_at, (points,))
    dilations = unrolled(_POINTS, _weighted_dilation, (Ds, parameters))
    dilation = dilations[0] + dilations[1] + dilations[2] + dilations[3]
    mean_stiffness = parameters[_MEAN_STIFFNESS]
    states = unrolled(_POINTS, _state_at, (Ds, parameters, mean_stiffness * dilation, is_exact))
    of_points = states[0][0] + states[1][0] + states[2][0] + states[3][0]
    energy = of_points + mean_stiffness * dilation * dilation / TWO
    curvature = states, mean_stiffness, unrolled(_NODES, _dilation_gradient_at_node, (states,))
    return energy, unrolled(_NODES, _gradient_at_node, (states,)), curvature


@inline
def _block_from_point(q: int, a: int, b: int, states: tuple[Curvature, ...]) -> Block:
    _, _, d2Psi_dJ2, dJ_dDs, dPsi_ddet_Ds, K, Ds, _ = states[q]
    slope_a = _SLOPES[q][a]
    slope_b = _SLOPES[q][b]
    K_rows = times_K(((ONE, ZERO, ZERO), (ZERO, ONE, ZERO), (ZERO, ZERO, ONE)), K)
    twist = scale(dPsi_ddet_Ds, _combination(Ds, cross(slope_a, slope_b)))
    of_volume = outer(d2Psi_dJ2, _combination(dJ_dDs, slope_a), _combination(dJ_dDs, slope_b))
    return block_sum(isotropic(dot(_combination(K_rows, slope_a), slope_b), twist), of_volume)


@inline
def quadratic_block(curvature: Curvature, a: int, b: int) -> Block:
    """Return the block of a quadratic tetrahedron's Hessian for its nodes a and b."""
    states, mean_stiffness, dilation_gradients = curvature
    blocks = unrolled(_POINTS, _block_from_point, (a, b, states))
    of_points = block_sum(block_sum(blocks[0], blocks[1]), block_sum(blocks[2], blocks[3]))
    return block_sum(of_points, outer(mean_stiffness, dilation_gradients[a], dilation_gradients[b]))


QUADRATIC_POTENTIAL = Potential(
    "quadratic",
    evaluate_quadratic,
    quadratic_block,
    particles=_NODES,
    cost=400,
    is_translation_invariant=True,
)


def _edges(points: np.ndarray, elements: np.ndarray, slopes: np.ndarray = _SLOPE_ARRAY) -> np.ndarray:
    """Return Ds transposed, as (m, 3, 3), at each of the `slopes`' places in each element."""
    nodes = points[elements] - points[elements[:, :1]]
    return (slopes.transpose(0, 2, 1) @ nodes[:, None]).reshape(-1, 3, 3)


def _as_tetrahedra(edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the points and the rows of separate linear tetrahedra that have these edges."""
    points = np.pad(edges, [(0, 0), (1, 0), (0, 0)]).reshape(-1, 3)
    return points, np.arange(len(points)).reshape(-1, 4)


def point_volumes(points: np.ndarray, elements: np.ndarray) -> np.ndarray:
    """Return the (m, 4) signed volumes that the Gauss points stand for."""
    return signed_volumes(*_as_tetrahedra(_edges(points, elements))).reshape(-1, _POINTS) / _POINTS


def is_inverted(points: np.ndarray, elements: np.ndarray) -> np.ndarray:
    """Return whether each element is inside out, at a Gauss point or a corner."""
    at_corners = np.linalg.det(_edges(points, elements, _shape_slopes(np.eye(4)))).reshape(-1, 4) / 6
    straight = signed_volumes(points, elements[:, :4])[:, None]
    # A corner may have no volume, as in the quarter-point elements at the tip of a crack.
    is_corner_inverted = at_corners * straight < -1e-6 * straight**2
    return is_corner_inverted.any(axis=1) | (point_volumes(points, elements) * straight <= 0).any(axis=1)


def mass_shares() -> np.ndarray:
    """Return each node's share of an element's mass: the consistent matrix's diagonal, scaled to sum to 1."""
    return np.repeat([1 / 36, 4 / 27], [4, 6])


@functools.cache
def _shares_of_face_triples() -> np.ndarray:
    """Return weights with which the flat triangles on a face's nodes enclose the curved face's volume.

    That volume is the integral of x . (x_u x x_v) / 3, whose terms are determinants of three nodes.
    """
    roots, weights = np.polynomial.legendre.leggauss(4)
    u, share_of_rest = np.reshape(np.meshgrid((roots + 1) / 2, (roots + 1) / 2), (2, -1))
    v = share_of_rest * (1 - u)
    areas = np.outer(weights, weights).ravel() * (1 - u) / 4
    L = np.column_stack([1 - u - v, u, v, 0 * u])
    with_slopes = np.concatenate([shape_functions(L)[:, :, None], _shape_slopes(L)[:, :, :2]], axis=2)
    of_face = with_slopes[:, [0, 1, 2, 4, 5, 6]]
    return 2 * areas @ np.linalg.det(of_face[:, _FACE_TRIPLES])


@dataclass(frozen=True, eq=False)
class QuadraticTets(Elements):
    """Quadratic tetrahedra, none of which is flat or inverted. `mu` and `lam` are Lame's constants, in Pa."""

    mu: np.ndarray
    lam: np.ndarray

    needs_implicit = True

    @property
    def name(self) -> str:
        return "quadratic tets"

    def potentials(self, points: np.ndarray) -> Iterator[Potentials]:
        rest_points, rows = _as_tetrahedra(_edges(points, self.indices))
        signed = signed_volumes(rest_points, rows)
        local_lam = lam_without_locking(self.mu, self.lam)
        mu, lam = np.repeat([self.mu, local_lam], _POINTS, axis=1) / _POINTS
        of_points = NeoHookean(rows, rest_points, rows, signed, mu, lam).values().reshape(len(self.mu), -1)
        volumes = np.abs(signed).reshape(-1, _POINTS) / _POINTS
        total = volumes.sum(axis=1)
        values = np.column_stack([of_points, volumes / total[:, None], (self.lam - local_lam) * total])
        yield Potentials(QUADRATIC_POTENTIAL, self.indices, values)

    def constraints(self, points: np.ndarray) -> Iterable[Constraints]:
        return ()

    def deformation(self, points: np.ndarray, positions: np.ndarray) -> Deformation:
        """Return F at each Gauss point."""
        F = np.linalg.solve(_edges(points, self.indices), _edges(positions, self.indices)).transpose(0, 2, 1)
        volumes = np.abs(point_volumes(points, self.indices)).ravel()
        return Deformation(F, volumes, rows=np.repeat(np.arange(len(self.indices)), _POINTS))

    def virials(self, points: np.ndarray, positions: np.ndarray) -> np.ndarray:
        (potentials,) = self.potentials(points)
        values = potentials.values
        present_points, rows = _as_tetrahedra(_edges(positions, self.indices))
        of_points = Potentials(SOLID_POTENTIAL, rows, values[:, :_FIRST_SHARE].reshape(-1, _PER_POINT))
        J = point_volumes(positions, self.indices) / point_volumes(points, self.indices)
        weighted_J = values[:, _FIRST_SHARE:_MEAN_STIFFNESS] * J
        dE_dJ = values[:, _MEAN_STIFFNESS] * (weighted_J.sum(axis=1) - 1)
        rubber = np.flatnonzero(values[:, _MEAN_STIFFNESS])
        if len(rubber):
            corners = self.indices[rubber, :4]
            volumes = np.abs(point_volumes(points, self.indices[rubber]).sum(axis=1))
            patches = vertex_patches(corners, self.lam[rubber])
            centers = points[corners].mean(axis=1)
            dE_dJ[rubber] = volumes * without_checkerboard(dE_dJ[rubber] / volumes, centers, volumes, patches)
        return of_points.virials(present_points) + (dE_dJ[:, None] * weighted_J).reshape(-1, 1, 1) * np.eye(3)

    def _with_side_nodes(self, triangles: np.ndarray) -> np.ndarray:
        """Return (m, 6) faces, given their corners."""
        keys = edge_keys(self.indices[:, EDGES[:, 0]], self.indices[:, EDGES[:, 1]]).ravel()
        order = np.argsort(keys)
        found = np.searchsorted(keys, edge_keys(triangles, np.roll(triangles, -1, axis=1)), sorter=order)
        return np.hstack([triangles, self.indices[:, 4:].ravel()[order[found]]])

    def surface(self, points: np.ndarray) -> Surface:
        boundary, _ = surface_of(Mesh(points, cells=self.indices[:, :4]))
        faces = self._with_side_nodes(boundary.triangles)
        return Surface(faces[:, _FACE_PARTS].reshape(-1, 3), inside=self.indices.ravel())

    def spread_pressure(self, patches: Patches) -> Patches:
        """Return the patches with each face whole, whether they had its corners or its four flat parts."""
        corners = self.indices[:, list(itertools.combinations(range(4), 3))].reshape(-1, 3)
        faces = self._with_side_nodes(corners[np.isin(corners, patches.triangles).all(axis=1)])
        tips = faces[:, _FACE_PARTS[:3]].reshape(-1, 3)
        patches = substituted(patches, tips, np.empty((len(tips), 0, 3), np.int32), np.empty(0))

        known = np.vstack([faces[:, :3], faces[:, 3:]])
        is_on_solid = np.isin(patches.triangles, self.indices).all(axis=1)
        if (rows_among(patches.triangles[is_on_solid], known) < 0).any():
            raise ValueError("pressure on a quadratic solid takes faces of its tetrahedra, or else no faces")
        return substituted(
            patches, known, np.vstack([faces, faces])[:, _FACE_TRIPLES], _shares_of_face_triples()
        )

    def simplices(self) -> np.ndarray:
        return self.indices[:, :4]

    def interpolation(
        self, points: np.ndarray, rows: np.ndarray, targets: np.ndarray, L: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the shape functions at the targets. Newton's method allows for curved edges."""
        nodes = points[self.indices[rows]]
        L = L.copy()
        for _ in range(6):
            misses = targets - (shape_functions(L)[:, None] @ nodes)[:, 0]
            steps = (np.linalg.pinv(nodes.transpose(0, 2, 1) @ _shape_slopes(L)) @ misses[:, :, None])[
                :, :, 0
            ]
            L += np.column_stack([-steps.sum(axis=1), steps])
            if np.abs(steps).max(initial=0) < 1e-9:
                break
        return self.indices[rows], shape_functions(L)
