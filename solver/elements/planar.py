"""Triangles whose stress is given along two axes of their own, u and v, which are orthonormal at rest.

F is the pair of its columns, Fu and Fv. `dN` is the pair of the three shape functions' derivatives, by u and
by v, so that Fu is the sum of dN_du[k] * points[k]. Those of corners 1 and 2 are the columns of Dm_inverse,
and they are a kernel's first four parameters. A symmetric 2 x 2 matrix is its entries uu, uv and vv.

A material is one function, `law(F, dN, parameters, is_exact)`, which gets the parameters after those four.
It returns a `LawResult`, and `derive_from_law` makes the material's `Potential` and its `Term` from it.
"""

from collections.abc import Sequence

import numpy as np

from ...runtime.compiling import Function, inline, named
from ...runtime.kinds import Real
from ..vectors import ONE, TWO, ZERO, Vector, add_scaled, quotient, scale, subtract
from .columns import sqrt
from .corners import Corners, Response, Term, added, corner_response
from .geometry import dots, lengths, spokes
from .potential import Block, Curvature, Evaluation, Potential, block_sum, isotropic, outer
from .tuples import Reals, Vectors

LawResult = tuple[Real, Vectors, Vectors, Vector, Vector]
"""The energy, F, dN, S and the moduli. The energy, S and the moduli are all times the area at rest.

The law may have turned the axes of F and dN, and the rest are on those axes. S is the second Piola-Kirchhoff
stress. The moduli are the stiffnesses against Fu . dFu, against Fv . dFv, and against d(Fu . Fv).
"""


def shape_gradients(points: np.ndarray, triangles: np.ndarray, grain: np.ndarray | None = None) -> np.ndarray:
    """Return dN for each triangle, with shape (m, 2, 3).

    u is along the first edge, or else along the sum of the two edges with the (m, 2) weights `grain`.
    """
    edge1, edge2 = spokes(points, triangles)
    normals = np.cross(edge1, edge2)
    doubled_areas = lengths(normals)
    u = edge1 if grain is None else grain[:, :1] * edge1 + grain[:, 1:] * edge2
    u = u / lengths(u)[:, None]
    v = np.cross(normals, u) / doubled_areas[:, None]
    cofactors = np.stack([dots(edge2, v), -dots(edge1, v), -dots(edge2, u), dots(edge1, u)], axis=1)
    Dm_inverse_transposed = cofactors.reshape(-1, 2, 2) / doubled_areas[:, None, None]
    of_corner0 = -Dm_inverse_transposed.sum(axis=2, keepdims=True)
    return np.concatenate([of_corner0, Dm_inverse_transposed], axis=2)


def deformation_gradients(positions: np.ndarray, triangles: np.ndarray, dN: np.ndarray) -> np.ndarray:
    """Return each triangle's F, with shape (m, 3, 2)."""
    Ds = np.stack(spokes(positions, triangles), axis=2)
    Dm_inverse = dN[:, :, 1:].transpose(0, 2, 1)
    return Ds @ Dm_inverse


def values_of(dN: np.ndarray, law_parameters: Sequence[np.ndarray]) -> np.ndarray:
    """Return a kernel's parameters for each triangle: Dm_inverse by columns, and then the law's own."""
    return np.column_stack([dN[:, :, 1:].reshape(-1, 4), *law_parameters])


def corners_of(
    term: Term, triangles: np.ndarray, dN: np.ndarray, law_parameters: Sequence[np.ndarray]
) -> Corners:
    """Return all three corners of each triangle under one term, by rolling each to the front in turn."""
    rows = [np.roll(triangles, -k, axis=1) for k in range(3)]
    values = [values_of(np.roll(dN, -k, axis=2), law_parameters) for k in range(3)]
    return Corners(term, np.concatenate(rows), np.concatenate(values))


@inline
def kinematics(points: Vectors, parameters: Reals) -> tuple[Vectors, Vectors]:
    """Return a triangle's F and its dN."""
    dN1_du, dN2_du, dN1_dv, dN2_dv = parameters[:4]
    edge1 = subtract(points[1], points[0])
    edge2 = subtract(points[2], points[0])
    Fu = add_scaled(scale(dN1_du, edge1), dN2_du, edge2)
    Fv = add_scaled(scale(dN1_dv, edge1), dN2_dv, edge2)
    dN_du = -(dN1_du + dN2_du), dN1_du, dN2_du
    dN_dv = -(dN1_dv + dN2_dv), dN1_dv, dN2_dv
    return (Fu, Fv), (dN_du, dN_dv)


@inline
def by_corner(k: int, dN: Vectors, by_Fu: Vector, by_Fv: Vector) -> Vector:
    """Return a derivative by corner k, from the derivatives by Fu and by Fv."""
    dN_du, dN_dv = dN
    return add_scaled(scale(dN_du[k], by_Fu), dN_dv[k], by_Fv)


@inline
def _first_piola(F: Vectors, S: Vector) -> Vectors:
    """Return the columns of P = F S, the derivative of the energy by F."""
    Fu, Fv = F
    S_uu, S_uv, S_vv = S
    return add_scaled(scale(S_uu, Fu), S_uv, Fv), add_scaled(scale(S_uv, Fu), S_vv, Fv)


@inline
def _geometric_stiffness(a: int, b: int, dN: Vectors, S: Vector) -> Real:
    """Return the stiffness between corners a and b that the stress gives, alike in every direction."""
    dN_du, dN_dv = dN
    S_uu, S_uv, S_vv = S
    return dN_du[a] * (S_uu * dN_du[b] + S_uv * dN_dv[b]) + dN_dv[a] * (S_uv * dN_du[b] + S_vv * dN_dv[b])


@inline
def without_compression(S: Vector, metric: Vector) -> Vector:
    """Return the stress S with its principal values, which are relative to `metric`, no less than zero."""
    S11, S12, S22 = S
    g11, g12, g22 = metric
    inverse_determinant = ONE / (g11 * g22 - g12 * g12)
    # The principal values are mean +- radius.
    mean = (S11 * g22 + S22 * g11 - TWO * S12 * g12) * inverse_determinant / TWO
    radius = sqrt(max(mean * mean - (S11 * S22 - S12 * S12) * inverse_determinant, ZERO))
    if mean >= radius:
        return S
    # Shift the lesser to zero, and scale the greater back to what it was, or to zero.
    shifted = add_scaled(S, radius - mean, metric)
    return scale(quotient(max(mean + radius, ZERO), TWO * radius), shifted)


@inline
def _block(curvature: Curvature, a: int, b: int) -> Block:
    """Return the block of a triangle's Hessian for its corners a and b."""
    (Fu, Fv), dN, S, (u_modulus, v_modulus, shear_modulus) = curvature
    dN_du, dN_dv = dN
    along_u = outer(u_modulus * dN_du[a] * dN_du[b], Fu, Fu)
    along_v = outer(v_modulus * dN_dv[a] * dN_dv[b], Fv, Fv)
    shear = outer(shear_modulus, by_corner(a, dN, Fv, Fu), by_corner(b, dN, Fv, Fu))
    geometric = isotropic(_geometric_stiffness(a, b, dN, S), scale(ZERO, Fu))
    return block_sum(block_sum(block_sum(along_u, along_v), shear), geometric)


def derive_from_law(
    name: str, law: Function, parameters: int, switches: bool = False
) -> tuple[Potential, Term]:
    """Return the potential and VBD's term of a law that has that many parameters of its own."""

    @inline
    @named(f"evaluate_{name}")
    def evaluate(points: Vectors, values: Reals, is_exact: bool) -> Evaluation:
        """Return a triangle's energy, gradients and curvature."""
        F, dN = kinematics(points, values)
        energy, F, dN, S, moduli = law(F, dN, values[4:], is_exact)
        Pu, Pv = _first_piola(F, S)
        gradients = by_corner(0, dN, Pu, Pv), by_corner(1, dN, Pu, Pv), by_corner(2, dN, Pu, Pv)
        if not is_exact:
            S = without_compression(S, (ONE, ZERO, ONE))
        return energy, gradients, (F, dN, S, moduli)

    @inline
    @named(f"{name}_response")
    def response(points: Vectors, values: Reals) -> Response:
        """Return the force on corner 0 and its Hessian. For one corner, a clamp replaces projecting S."""
        F, dN = kinematics(points, values)
        _, F, dN, S, (u_modulus, v_modulus, shear_modulus) = law(F, dN, values[4:], False)
        Fu, Fv = F
        dN_du, dN_dv = dN
        Pu, Pv = _first_piola(F, S)
        force = scale(-ONE, by_corner(0, dN, Pu, Pv))
        geometric = max(_geometric_stiffness(0, 0, dN, S), ZERO)
        no_force = ZERO, ZERO, ZERO
        along_u = corner_response(force, geometric, u_modulus * dN_du[0] * dN_du[0], Fu)
        along_v = corner_response(no_force, ZERO, v_modulus * dN_dv[0] * dN_dv[0], Fv)
        shear = corner_response(no_force, ZERO, shear_modulus, by_corner(0, dN, Fv, Fu))
        return added(added(along_u, along_v), shear)

    potential = Potential(
        name, evaluate, _block, particles=3, cost=25, is_translation_invariant=True, switches=switches
    )
    term = Term(name, response, particles=3, parameters=4 + parameters, cost=4, is_translation_invariant=True)
    return potential, term
