"""The steps from which XPBD's projections of the triangles of `planar.py` are made.

Such a projection solves several constraints in turn. Between them it updates F itself, and it moves the
corners only once, at the end. An impulse is a multiplier's step times the constraint's gradient by Fu or Fv.
"""

import math

from ...runtime.compiling import inline
from ...runtime.kinds import Real
from ..vectors import ONE, TWO, ZERO, Vector, add, add_scaled, dot, quotient, scale
from .planar import by_corner
from .tuples import Reals, Vectors

State = tuple[Vector, Vector, Vector, Vector]
"""Fu and Fv, and then the total impulses on each that have brought them there."""


@inline
def inverse_mass_of_F(dN: Vectors, inverse_masses: Reals) -> Vector:
    """Return the symmetric matrix W that tells how an impulse on one column of F moves each column."""
    dN_du, dN_dv = dN
    w0, w1, w2 = inverse_masses
    weighted_u = w0 * dN_du[0], w1 * dN_du[1], w2 * dN_du[2]
    weighted_v = w0 * dN_dv[0], w1 * dN_dv[1], w2 * dN_dv[2]
    return dot(weighted_u, dN_du), dot(weighted_u, dN_dv), dot(weighted_v, dN_dv)


@inline
def apply_to_Fu(state: State, W: Vector, impulse: Vector) -> State:
    """Return the state after an impulse on Fu."""
    Fu, Fv, total_u, total_v = state
    W_uu, W_uv, _ = W
    return add_scaled(Fu, W_uu, impulse), add_scaled(Fv, W_uv, impulse), add(total_u, impulse), total_v


@inline
def apply_to_Fv(state: State, W: Vector, impulse: Vector) -> State:
    """Return the state after an impulse on Fv."""
    Fu, Fv, total_u, total_v = state
    _, W_uv, W_vv = W
    return add_scaled(Fu, W_uv, impulse), add_scaled(Fv, W_vv, impulse), total_u, add(total_v, impulse)


@inline
def apply_shear(F: Vectors, W: Vector, delta_lambda: Real) -> State:
    """Return the first state, which follows a step of the multiplier of the constraint Fu . Fv."""
    Fu, Fv = F
    no_impulse = scale(ZERO, Fu)
    state = apply_to_Fu((Fu, Fv, no_impulse, no_impulse), W, scale(delta_lambda, Fv))
    return apply_to_Fv(state, W, scale(delta_lambda, Fu))


@inline
def inverse_mass_of_shear(F: Vectors, W: Vector) -> Real:
    """Return the effective inverse mass of the constraint Fu . Fv."""
    Fu, Fv = F
    W_uu, W_uv, W_vv = W
    return W_uu * dot(Fv, Fv) + TWO * W_uv * dot(Fu, Fv) + W_vv * dot(Fu, Fu)


@inline
def moves_of(state: State, dN: Vectors, inverse_masses: Reals) -> Vectors:
    """Return how far the impulses of a state move the three corners."""
    _, _, total_u, total_v = state
    return (
        scale(inverse_masses[0], by_corner(0, dN, total_u, total_v)),
        scale(inverse_masses[1], by_corner(1, dN, total_u, total_v)),
        scale(inverse_masses[2], by_corner(2, dN, total_u, total_v)),
    )


@inline
def forces_of(state: State, dN: Vectors, u_tension: Real, v_tension: Real, shear: Real) -> Vectors:
    """Return the forces on the corners of the multipliers of |Fu|, of |Fv| and of Fu . Fv."""
    Fu, Fv, _, _ = state
    along_u = u_tension * quotient(ONE, math.sqrt(dot(Fu, Fu)))
    along_v = v_tension * quotient(ONE, math.sqrt(dot(Fv, Fv)))
    on_Fu = add_scaled(scale(along_u, Fu), shear, Fv)
    on_Fv = add_scaled(scale(along_v, Fv), shear, Fu)
    return by_corner(0, dN, on_Fu, on_Fv), by_corner(1, dN, on_Fu, on_Fv), by_corner(2, dN, on_Fu, on_Fv)
