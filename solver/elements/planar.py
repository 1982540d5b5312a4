"""Triangles whose stress is given along two axes of their own, u and v, which are square at rest.

The columns of F are Fu and Fv: sums of the corners, weighted by `axes`. That is a pair of 3-tuples, which
kernels make from their first four parameters. A *law* takes F, the axes and the other parameters. It
returns the energy; F and the axes, which it may have turned; the second Piola-Kirchhoff stress (uu, uv, vv);
and the stiffness against Fu . dFu, Fv . dFv and d(Fu . Fv). All are times the area at rest.
"""

import math
from typing import Any

import numpy as np

from ...runtime.compiling import Function, inline, named
from ..vectors import ONE, TWO, ZERO, Vector, add, add_scaled, dot, quotient, scale, subtract
from .corners import Corners, Term, added, corner_response
from .geometry import dots, lengths, spokes
from .potential import Block, Potential, block_sum, isotropic, outer


def shape_gradients(points: np.ndarray, triangles: np.ndarray, grain: Any = None) -> np.ndarray:
    """The (m, 2, 3) axes. u is along the first edge, or the sum of the two edges that `grain` weights."""
    first, second = spokes(points, triangles)
    u = first if grain is None else grain[:, :1] * first + grain[:, 1:] * second
    normals = np.cross(first, second)
    u, doubled = u / lengths(u)[:, None], lengths(normals)
    v = np.cross(normals, u) / doubled[:, None]
    axes = np.stack([dots(second, v), -dots(first, v), -dots(second, u), dots(first, u)], axis=1)
    axes = axes.reshape(-1, 2, 2) / doubled[:, None, None]
    return np.concatenate([-axes.sum(axis=2, keepdims=True), axes], axis=2)


def deformed(positions: np.ndarray, triangles: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """Each triangle's (3, 2) F."""
    return np.stack(spokes(positions, triangles), axis=2) @ axes[:, :, 1:].transpose(0, 2, 1)


def values_of(axes: np.ndarray, *parameters: np.ndarray) -> np.ndarray:
    return np.column_stack([axes[:, :, 1:].reshape(-1, 4), *parameters])


def corners_of(term: Term, triangles: np.ndarray, axes: np.ndarray, *parameters: np.ndarray) -> Corners:
    rows = [np.roll(triangles, -k, axis=1) for k in range(3)]
    values = [values_of(np.roll(axes, -k, axis=2), *parameters) for k in range(3)]
    return Corners(term, np.concatenate(rows), np.concatenate(values))


@inline
def columns(points: Any, values: Any) -> Any:
    """F, and the axes."""
    first, second, (a, b, c, d) = subtract(points[1], points[0]), subtract(points[2], points[0]), values[:4]
    gradient = add_scaled(scale(a, first), b, second), add_scaled(scale(c, first), d, second)
    return gradient, ((-(a + b), a, b), (-(c + d), c, d))


@inline
def at_corner(k: int, axes: Any, along_u: Vector, along_v: Vector) -> Vector:
    return add_scaled(scale(axes[0][k], along_u), axes[1][k], along_v)


@inline
def _piola(gradient: Any, stress: Vector) -> Any:
    fu, fv = gradient
    return add_scaled(scale(stress[0], fu), stress[1], fv), add_scaled(scale(stress[1], fu), stress[2], fv)


@inline
def _tension(a: int, b: int, axes: Any, stress: Vector) -> Any:
    u, v = axes
    return u[a] * (stress[0] * u[b] + stress[1] * v[b]) + v[a] * (stress[1] * u[b] + stress[2] * v[b])


@inline
def without_compression(stress: Any, form: Any) -> Any:
    """The 2 x 2 `stress`, with its principal values, which are relative to `form`, no less than zero."""
    (a, b, c), (p, q, r) = stress, form
    per_determinant = ONE / (p * r - q * q)
    mean = (a * r + c * p - TWO * b * q) * per_determinant / TWO
    spread = math.sqrt(max(mean * mean - (a * c - b * b) * per_determinant, ZERO))
    if mean >= spread:
        return stress
    return scale(quotient(max(mean + spread, ZERO), TWO * spread), add_scaled(stress, spread - mean, form))


@inline
def _block(curvature: Any, a: int, b: int) -> Block:
    (fu, fv), axes, stress, moduli = curvature
    u, v = axes
    threads = block_sum(outer(moduli[0] * u[a] * u[b], fu, fu), outer(moduli[1] * v[a] * v[b], fv, fv))
    shear = outer(moduli[2], at_corner(a, axes, fv, fu), at_corner(b, axes, fv, fu))
    return block_sum(block_sum(threads, shear), isotropic(_tension(a, b, axes, stress), scale(ZERO, fu)))


def forms_of(name: str, law: Function, parameters: int, switches: bool = False) -> tuple[Term, Potential]:
    """For VBD and for Implicit, from a law with that many parameters of its own."""

    @inline
    @named(f"{name}_response")
    def response(points: Any, values: Any) -> Any:
        gradient, axes = columns(points, values)
        _, (fu, fv), axes, stress, moduli = law(gradient, axes, values[4:], False)
        pu, pv = _piola((fu, fv), stress)
        force, tension = scale(-ONE, at_corner(0, axes, pu, pv)), max(_tension(0, 0, axes, stress), ZERO)
        nothing, u, v = (ZERO, ZERO, ZERO), axes[0][0], axes[1][0]
        threads = added(
            corner_response(force, tension, moduli[0] * u * u, fu),
            corner_response(nothing, ZERO, moduli[1] * v * v, fv),
        )
        return added(threads, corner_response(nothing, ZERO, moduli[2], at_corner(0, axes, fv, fu)))

    @inline
    @named(f"{name}_energy")
    def evaluate(points: Any, values: Any, is_exact: bool) -> Any:
        gradient, axes = columns(points, values)
        energy, gradient, axes, stress, moduli = law(gradient, axes, values[4:], is_exact)
        pu, pv = _piola(gradient, stress)
        slopes = at_corner(0, axes, pu, pv), at_corner(1, axes, pu, pv), at_corner(2, axes, pu, pv)
        if not is_exact:
            stress = without_compression(stress, (ONE, ZERO, ONE))
        return energy, slopes, (gradient, axes, stress, moduli)

    return Term(name, response, 3, 4 + parameters, cost=4), Potential(
        name, evaluate, _block, 3, 25, switches=switches
    )


# XPBD moves F itself. A *pull* is F, and then the impulses along u and v that have brought it there.


@inline
def mobilities(axes: Any, weights: Vector) -> Vector:
    """How an impulse along one axis moves a column of F: uu, uv and vv."""
    u, v = axes
    weighted = weights[0] * u[0], weights[1] * u[1], weights[2] * u[2]
    return (
        dot(weighted, u),
        dot(weighted, v),
        dot((weights[0] * v[0], weights[1] * v[1], weights[2] * v[2]), v),
    )


@inline
def pulled_u(pull: Any, mobility: Vector, impulse: Vector) -> Any:
    fu, fv, on_u, on_v = pull
    return (
        add_scaled(fu, mobility[0], impulse),
        add_scaled(fv, mobility[1], impulse),
        add(on_u, impulse),
        on_v,
    )


@inline
def pulled_v(pull: Any, mobility: Vector, impulse: Vector) -> Any:
    fu, fv, on_u, on_v = pull
    return (
        add_scaled(fu, mobility[1], impulse),
        add_scaled(fv, mobility[2], impulse),
        on_u,
        add(on_v, impulse),
    )


@inline
def sheared(pull: Any, mobility: Vector, step: Any) -> Any:
    return pulled_v(pulled_u(pull, mobility, scale(step, pull[1])), mobility, scale(step, pull[0]))


@inline
def shear_mobility(pull: Any, mobility: Vector) -> Any:
    fu, fv = pull[0], pull[1]
    return mobility[0] * dot(fv, fv) + TWO * mobility[1] * dot(fu, fv) + mobility[2] * dot(fu, fu)


@inline
def moves_of(pull: Any, axes: Any, weights: Vector) -> Any:
    return (
        scale(weights[0], at_corner(0, axes, pull[2], pull[3])),
        scale(weights[1], at_corner(1, axes, pull[2], pull[3])),
        scale(weights[2], at_corner(2, axes, pull[2], pull[3])),
    )
