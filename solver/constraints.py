"""XPBD constraints: each is its value and its gradients, written once for both devices.

A constraint takes its particles' positions and its own parameters, as tuples.
"""

import math
from typing import Any

import numpy as np

from .projection import fused, scalar_constraint
from .vectors import ONE, ZERO, add, add_scaled, angle, cross, dot, quotient, scale, subtract

# A triangle lower than a thousandth of a percent of its hinge has no normal worth trusting.
FLAT = np.float32(1e-10)


def stretch_of(points: Any, parameters: Any) -> Any:
    """The distance between two points, less the rest length."""
    span = subtract(points[1], points[0])
    length = math.sqrt(dot(span, span))
    direction = scale(quotient(ONE, length), span)
    return length - parameters[0], (scale(-ONE, direction), direction)


def fold_of(points: Any, parameters: Any) -> Any:
    """How far a hinge has folded from its rest angle, whose cosine and sine are the parameters.

    With both zero, the hinge is free.
    """
    edge, left, right = (
        subtract(points[1], points[0]),
        subtract(points[2], points[0]),
        subtract(points[3], points[0]),
    )
    left_normal, right_normal = cross(edge, left), cross(right, edge)
    edge2, left2, right2 = dot(edge, edge), dot(left_normal, left_normal), dot(right_normal, right_normal)
    length = math.sqrt(edge2)

    # Turning back by the rest angle before measuring keeps the result within half a turn.
    sine, cosine = length * dot(left_normal, right), dot(left_normal, right_normal)
    rest_cosine, rest_sine = parameters
    value = angle(sine * rest_cosine - cosine * rest_sine, cosine * rest_cosine + (sine * rest_sine + ZERO))

    least = FLAT * edge2 * edge2
    weight = length if (left2 > least) & (right2 > least) else ZERO
    left_gradient = scale(quotient(weight, left2), left_normal)
    right_gradient = scale(quotient(weight, right2), right_normal)
    # The edge's ends carry the tips' reactions by the lever rule.
    lever = -quotient(ONE, edge2)
    end = add_scaled(scale(lever * dot(left, edge), left_gradient), lever * dot(right, edge), right_gradient)
    start = scale(-ONE, add(end, add(left_gradient, right_gradient)))
    return value, (start, end, left_gradient, right_gradient)


distance = scalar_constraint("distance", stretch_of, particles=2, parameters=1, cost=3)
dihedral = scalar_constraint("dihedral", fold_of, particles=4, parameters=2, cost=9)
# Stretching is the stiffer of the two, so it has the last word.
hinge = fused("hinge", dihedral, distance)
