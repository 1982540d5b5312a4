"""The Newton step of one vertex: Chen, Liu, Yang and Yuksel 2024, "Vertex Block Descent", Eq. 7 to 9."""

from typing import Any

from ...runtime.compiling import inline
from ..vectors import ONE, Vector, add_scaled, quotient

SUMS = 9
"""A force, and the upper triangle of a Hessian."""


@inline
def newton_step(weight: Any, lag: Vector, sums: Any, step: Any) -> Vector:
    """By LDL^T. `weight` is the inverse mass, and `lag` leads to the inertial target."""
    h2_by_mass = step * step * weight
    bx, by, bz = add_scaled(lag, h2_by_mass, sums[:3])
    xy, xz, per_x = h2_by_mass * sums[4], h2_by_mass * sums[5], ONE / (ONE + h2_by_mass * sums[3])
    y_on_x, z_on_x = xy * per_x, xz * per_x
    yz, per_y = h2_by_mass * sums[7] - y_on_x * xz, quotient(ONE, ONE + h2_by_mass * sums[6] - y_on_x * xy)
    z_on_y, by = yz * per_y, by - y_on_x * bx
    dz = quotient(bz - z_on_x * bx - z_on_y * by, ONE + h2_by_mass * sums[8] - z_on_x * xz - z_on_y * yz)
    dy = by * per_y - z_on_y * dz
    return bx * per_x - y_on_x * dy - z_on_x * dz, dy, dz
