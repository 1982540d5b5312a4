"""The point of a segment or a triangle that is nearest to a given one."""

from ...runtime.compiling import inline
from ...runtime.kinds import Real
from ..vectors import ONE, ZERO, Vector, add_scaled, cross, dot, quotient, subtract


@inline
def clamp_to_unit(share: Real) -> Real:
    return min(max(share, ZERO), ONE)


@inline
def project_on_segment(point: Vector, segment: Vector) -> tuple[Real, Real]:
    """Return how far along a segment from the origin its closest point is, and the squared distance."""
    share = clamp_to_unit(quotient(dot(point, segment), dot(segment, segment)))
    rest = add_scaled(point, -share, segment)
    return share, dot(rest, rest)


@inline
def vertex_triangle_weights(p: Vector, a: Vector, b: Vector, c: Vector) -> tuple[Real, Real, Real, Real]:
    """Return the weights of the vertex p and the triangle abc, whose closest point is a + u ab + v ac."""
    ab = subtract(b, a)
    ac = subtract(c, a)
    ap = subtract(p, a)
    normal = cross(ab, ac)
    inverse_square = quotient(ONE, dot(normal, normal))
    u = dot(cross(ap, ac), normal) * inverse_square
    v = dot(cross(ab, ap), normal) * inverse_square
    if not (u > ZERO and v > ZERO and u + v < ONE):
        # The vertex is not over the inside, so take the nearest of the sides ab, ac and bc.
        v = ZERO * u
        u, least_square = project_on_segment(ap, ab)
        share, square = project_on_segment(ap, ac)
        if square < least_square:
            u, v = ZERO * u, share
            least_square = square
        share, square = project_on_segment(subtract(p, b), subtract(c, b))
        if square < least_square:
            u, v = ONE - share, share
    return ONE + ZERO * u, u + v - ONE, -u, -v
