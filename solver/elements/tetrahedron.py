"""Tetrahedra of a stable Neo-Hookean solid.

That energy alone lets a squeezed solid collapse: with no Poisson's ratio, a point costs no more than the rest
shape. So below a volume ratio of J0, it gains 8 mu (J0 - J)**3, which is near the -mu log J that it lacks.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...meshes import Mesh
from ...meshes.volumes import surface_of
from ...runtime.compiling import inline
from ..vectors import ONE, TINY, TWO, ZERO, add, add_scaled, cross, dot, quotient, scale, subtract
from .corners import Corners, Term, corner_response
from .geometry import dots, signed_volumes, spokes
from .kind import Deformation, Elements, Surface
from .neo_hookean import NeoHookean, pressure
from .potential import Block, Potential, Potentials, block_sum, isotropic, outer
from .projection import Constraints, ConstraintType

_SQUEEZED, _RESISTANCE, _THREE = np.float32(0.625), np.float32(8), np.float32(3)
# For corners a and b, the d that makes (c, a, b, d) an even permutation.
_HEADS = (0, 3, 1, 2, 2, 0, 3, 0, 3, 0, 0, 1, 1, 2, 0, 0)


@inline
def squeeze(ratio: Any, shear: Any) -> Any:
    """What a squeezed element's energy gains, and its first two derivatives by J."""
    depth = max(_SQUEEZED - ratio, ZERO)
    term = shear * depth
    return (
        _RESISTANCE * term * depth * depth,
        -_THREE * _RESISTANCE * term * depth,
        TWO * _THREE * _RESISTANCE * term,
    )


@inline
def solid_response(points: Any, parameters: Any) -> Any:
    per_volume, shear, bulk, weight1, weight2, weight3 = parameters
    first, second, third = (
        subtract(points[1], points[0]),
        subtract(points[2], points[0]),
        subtract(points[3], points[0]),
    )
    slope = scale(per_volume, cross(subtract(third, first), subtract(second, first)))
    pull = add_scaled(add_scaled(scale(weight1, first), weight2, second), weight3, third)
    ratio = -dot(slope, first)
    _, push, stiffening = squeeze(ratio, shear)
    force = add_scaled(pull, -push - pressure(ratio, shear, bulk), slope)
    return corner_response(force, weight1 + weight2 + weight3, bulk + stiffening, slope)


@inline
def _form_times(form: Any, edges: Any) -> Any:
    (a, b, c, d, e, f), (first, second, third) = form, edges
    return (
        add_scaled(add_scaled(scale(a, first), b, second), c, third),
        add_scaled(add_scaled(scale(b, first), d, second), e, third),
        add_scaled(add_scaled(scale(c, first), e, second), f, third),
    )


@inline
def _moves(weights: Any, forces: Any) -> Any:
    """How the three edges change under forces on corners 1 to 3, and their reaction on corner 0."""
    back = scale(weights[0], add(forces[0], add(forces[1], forces[2])))
    return (
        add_scaled(back, weights[1], forces[0]),
        add_scaled(back, weights[2], forces[1]),
        add_scaled(back, weights[3], forces[2]),
    )


@inline
def _dots(a: Any, b: Any) -> Any:
    return dot(a[0], b[0]) + dot(a[1], b[1]) + dot(a[2], b[2])


@inline
def _plus_scaled(a: Any, factor: Any, b: Any) -> Any:
    return add_scaled(a[0], factor, b[0]), add_scaled(a[1], factor, b[1]), add_scaled(a[2], factor, b[2])


@inline
def _cofactors(factor: Any, edges: Any) -> Any:
    """The gradient of the edges' determinant, times `factor`."""
    return (
        scale(factor, cross(edges[1], edges[2])),
        scale(factor, cross(edges[2], edges[0])),
        scale(factor, cross(edges[0], edges[1])),
    )


@inline
def project_neo_hookean(points: Any, weights: Any, values: Any, multipliers: Any, inverse_h2: Any) -> Any:
    """The energy of `neo_hookean`, as a projection for shape and then one for volume.

    The two constraints of Macklin and Mueller 2021 are each under a large stress at rest, so a body holds
    its shape only once they converge. Here the split is such that both parts vanish at rest:
    lambda / 2 * (J - 1)**2 is a plain XPBD constraint, and the remainder is a line search along
    the force that the element still owes. The multipliers are the forces applied so far and the
    volume's pressure, so iterations converge to implicit Euler. Solving the two parts as one
    block overshoots when the material is nearly incompressible.
    """
    per_volume, shear, lame, form = values[0], values[1], values[2] - values[1], values[3:]
    applied, held = (multipliers[:3], multipliers[3:6], multipliers[6:9]), multipliers[9]
    edges = subtract(points[1], points[0]), subtract(points[2], points[0]), subtract(points[3], points[0])

    slope = _cofactors(per_volume, edges)
    push = pressure(dot(edges[0], slope[0]), shear, shear) + held
    owed = _plus_scaled(_plus_scaled(_form_times(form, edges), push, slope), ONE, applied)
    move = _moves(weights, owed)
    work, swelling = _dots(owed, move), _dots(slope, move)
    # J's own curvature has either sign. Counting it as stiffness never lets the step grow.
    twist = abs(TWO * push * _dots(edges, _cofactors(per_volume, move)))
    stiffness = _dots(move, _form_times(form, move)) + shear * swelling * swelling + twist
    step = -quotient(work, inverse_h2 * work + stiffness)
    edges, shift = (
        _plus_scaled(edges, step, move),
        (scale(step, owed[0]), scale(step, owed[1]), scale(step, owed[2])),
    )

    slope = _cofactors(per_volume, edges)
    mobility = _dots(slope, _moves(weights, slope))
    ratio = dot(edges[0], slope[0])
    _, push, stiffening = squeeze(ratio, shear)
    unmet = held - lame * (ratio - ONE) - push
    # A crushed element has almost no slope, and a whole step along it would fling its corners.
    size = _dots(edges, edges) + TINY
    reach = (
        TWO * abs(unmet) * math.sqrt((weights[0] + weights[1] + weights[2] + weights[3]) * mobility * size)
    )
    step = unmet * size / max((inverse_h2 + (lame + stiffening) * mobility) * size, reach)
    shift = _plus_scaled(shift, step, slope)

    moves = (
        scale(-weights[0], add(shift[0], add(shift[1], shift[2]))),
        scale(weights[1], shift[0]),
        scale(weights[2], shift[1]),
        scale(weights[3], shift[2]),
    )
    applied = _plus_scaled(applied, inverse_h2, shift)
    return moves, applied[0] + applied[1] + applied[2] + (held - step * inverse_h2,)


@inline
def _with_first(three: Any) -> Any:
    """Four vectors that sum to zero."""
    return scale(-ONE, add(three[0], add(three[1], three[2]))), three[0], three[1], three[2]


@inline
def _most_stretch(pulls: Any, edges: Any, shear: Any) -> Any:
    """A bound on F's largest singular value, from the mean and the spread of their squares."""
    mean, square = _dots(pulls, edges) / _THREE, ZERO * shear
    for i in range(3):
        for j in range(3):
            square += dot(pulls[i], edges[j]) * dot(pulls[j], edges[i])
    return math.sqrt((mean + math.sqrt(TWO * max(square / _THREE - mean * mean, ZERO))) / shear)


@inline
def solid_energy(points: Any, values: Any, is_exact: bool) -> Any:
    per_volume, shear, bulk, form = values[0], values[1], values[2], values[3:]
    edges = subtract(points[1], points[0]), subtract(points[2], points[0]), subtract(points[3], points[0])
    slopes, pulls = _cofactors(per_volume, edges), _form_times(form, edges)
    ratio = dot(edges[0], slopes[0])
    (squeezing, resistance, stiffening), swelling = squeeze(ratio, shear), ratio - ONE
    energy = (_dots(pulls, edges) - _THREE * shear + bulk * swelling * swelling) / TWO - shear * swelling
    push = pressure(ratio, shear, bulk) + resistance
    gradients = _with_first(_plus_scaled(pulls, push, slopes))
    if not is_exact:
        # The Hessian's twisting and flipping modes have eigenvalues of shear +- push * a singular value.
        # A crushed element's swelling mode has twice that term.
        most = quotient(shear if ratio > _SQUEEZED else shear / TWO, _most_stretch(pulls, edges, shear))
        push = min(max(push, -most), most)
    a, b, c, d, e, f = form
    rows = _with_first(((a, b, c), (b, d, e), (c, e, f)))
    return (
        energy + squeezing,
        gradients,
        (rows, bulk + stiffening, _with_first(slopes), push * per_volume, points),
    )


@inline
def solid_block(curvature: Any, a: int, b: int) -> Block:
    rows, bulk, slopes, twist, points = curvature
    row, opposite = rows[a], subtract(points[_HEADS[4 * a + b]], points[_HEADS[4 * b + a]])
    weight = row[b - 1] if b else -(row[0] + row[1] + row[2])
    return block_sum(isotropic(weight, scale(twist, opposite)), outer(bulk, slopes[a], slopes[b]))


SOLID_ENERGY = Potential("solid", solid_energy, solid_block, 4, cost=30)
NEO_HOOKEAN = ConstraintType("neo_hookean", project_neo_hookean, 4, 9, 10, cost=18)
SOLID = Term("solid", solid_response, 4, 6, cost=4)


@dataclass(frozen=True, eq=False)
class Tets(Elements):
    mu: np.ndarray
    lam: np.ndarray

    def _solid(self, points: np.ndarray) -> NeoHookean:
        return NeoHookean(self.indices, signed_volumes(points, self.indices), self.mu, self.lam)

    def energy(self, points: np.ndarray, positions: np.ndarray) -> float:
        solid, volumes = self._solid(points), signed_volumes(positions, self.indices)
        depths = np.maximum(_SQUEEZED - volumes / solid.measures, 0)
        squeezing = _RESISTANCE * np.sum(self.mu * np.abs(solid.measures) * depths**3)
        return solid.energy(points, positions, volumes) + float(squeezing)

    def deformation(self, points: np.ndarray, positions: np.ndarray) -> Deformation:
        rest, now = (np.stack(spokes(at, self.indices), axis=1) for at in (points, positions))
        solid, gradients = self._solid(points), np.linalg.solve(rest, now).transpose(0, 2, 1)
        depths = np.maximum(_SQUEEZED - signed_volumes(positions, self.indices) / solid.measures, 0)
        virials = solid.virials(gradients, -3 * _RESISTANCE * self.mu * depths**2)
        return Deformation(self.owners, gradients, virials, np.abs(solid.measures))

    def constraints(self, points: np.ndarray) -> Iterator[Constraints]:
        yield Constraints(NEO_HOOKEAN, self.indices, self._solid(points).values(points))

    def corners(self, points: np.ndarray) -> Iterator[Corners]:
        yield self._solid(points).corners(points, SOLID)

    def potentials(self, points: np.ndarray) -> Iterator[Potentials]:
        yield Potentials(SOLID_ENERGY, self.indices, self._solid(points).values(points))

    def stiffness(self, points: np.ndarray) -> np.ndarray:
        first, second, third = spokes(points, self.indices)
        faces = [np.cross(second, third), np.cross(third, first), np.cross(first, second)]
        squares = np.column_stack([dots(face, face) for face in (np.sum(faces, axis=0), *faces)])
        return squares * ((4 * self.mu + self.lam) / (6 * np.abs(dots(first, faces[0]))))[:, None]

    def surface(self, points: np.ndarray) -> Surface:
        return Surface(surface_of(Mesh(points, cells=self.indices))[0].triangles, inside=self.indices.ravel())
