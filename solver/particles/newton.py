"""The Newton step of one vertex: Chen, Liu, Yang and Yuksel 2024, "Vertex Block Descent", Eq. 7 to 9."""

from ...runtime.compiling import inline
from ...runtime.kinds import Real
from ..vectors import ONE, Vector, add_scaled, quotient

SUMS = 9
"""How many numbers a vertex sums over its elements: a force, and the upper triangle of a Hessian."""


@inline
def newton_step(inverse_mass: Real, to_target: Vector, sums: tuple[Real, ...], h: Real) -> Vector:
    """Return the move d that solves (I + h**2 / m * H) d = to_target + h**2 / m * f.

    `to_target` leads from the vertex to its inertial target. `sums` has the force f, and then the entries
    xx, xy, xz, yy, yz and zz of the Hessian H.
    """
    fx, fy, fz, hxx, hxy, hxz, hyy, hyz, hzz = sums
    h2_by_mass = h * h * inverse_mass
    bx, by, bz = add_scaled(to_target, h2_by_mass, (fx, fy, fz))

    # Factor that matrix A as L D L^T. `ayz` is what is left of its entry once x is eliminated.
    axy = h2_by_mass * hxy
    axz = h2_by_mass * hxz
    inverse_dx = ONE / (ONE + h2_by_mass * hxx)
    lyx = axy * inverse_dx
    lzx = axz * inverse_dx
    ayz = h2_by_mass * hyz - lyx * axz
    inverse_dy = quotient(ONE, ONE + h2_by_mass * hyy - lyx * axy)
    lzy = ayz * inverse_dy

    # Substitute forward, and then back.
    by = by - lyx * bx
    bz = bz - lzx * bx - lzy * by
    z = quotient(bz, ONE + h2_by_mass * hzz - lzx * axz - lzy * ayz)
    y = by * inverse_dy - lzy * z
    x = bx * inverse_dx - lyx * y - lzx * z
    return x, y, z
