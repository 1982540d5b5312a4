"""Wind on faces, each taken as a flat plate that nothing shelters.

At an angle of attack a, a plate has drag * sin(a)**2 along the flow and lift * sin(a) * cos(a) across it,
both times its area and the dynamic pressure. With the two equal, the force is along its normal.
"""

import dataclasses
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ...arrays.arguments import checked_vector
from ...runtime.compiling import inline
from ..vectors import ONE, TWO, Vector, add_scaled, cross, dot, quotient, scale, subtract
from .corners import Response, corner_response
from .kind import FaceLoads, Surface
from .load import Load, Loads
from .shells import shells_of
from .tuples import Reals


@inline
def wind_response(edge1: Vector, edge2: Vector, velocity: Vector, parameters: Reals) -> Response:
    """Return the wind's force on a corner of a triangle, and an estimate of its damping.

    The parameters are the wind's velocity, then the two coefficients times a twelfth of the air's density.
    """
    drag, lift = parameters[3:]
    flow = subtract(parameters[:3], velocity)
    speed = math.sqrt(dot(flow, flow))
    area_vector = cross(edge1, edge2)
    doubled_area = math.sqrt(dot(area_vector, area_vector))
    normal = scale(quotient(ONE, doubled_area), area_vector)
    normal_speed = dot(flow, normal)

    # The force is one along the normal, as if drag equaled lift, plus the rest of the drag along the flow.
    normal_force = scale(doubled_area * lift * speed * normal_speed, normal)
    extra_drag = (drag - lift) * normal_speed * quotient(normal_speed, speed)
    force = add_scaled(normal_force, doubled_area * extra_drag, flow)
    normal_damping = TWO * doubled_area * max(drag, lift) * speed
    return corner_response(force, doubled_area * abs(extra_drag), normal_damping, normal)


@inline
def wind_strength(velocity: Vector, parameters: Reals) -> tuple[float, float]:
    """Return the pressure on a triangle that faces the flow, and its derivative by the flow's speed."""
    drag, lift = parameters[3:]
    flow = subtract(parameters[:3], velocity)
    speed = math.sqrt(dot(flow, flow))
    pressure_per_speed = np.float32(12) * max(drag, lift) * speed
    return pressure_per_speed * speed / np.float32(2), pressure_per_speed


WIND = Load("wind", wind_response, wind_strength, parameters=5)


@dataclass(frozen=True, eq=False)
class Wind(FaceLoads):
    """Triangles in moving air.

    Attributes:
        velocity: The air's, in m/s, repeated for each triangle.
        drag, lift: Each triangle's coefficients, times the air's density.
    """

    velocity: np.ndarray
    drag: np.ndarray
    lift: np.ndarray

    adjustable = ("velocity",)

    @property
    def name(self) -> str:
        return "triangles in wind"

    @property
    def setting(self) -> np.ndarray:
        """The velocity of the air."""
        return self.velocity[0].copy()

    def set_to(self, velocity: ArrayLike) -> Self:
        """Return these triangles in a wind of another velocity."""
        velocities = np.tile(checked_vector(velocity, "wind"), (len(self.indices), 1))
        return dataclasses.replace(self, velocity=velocities)

    def loads(self, points: np.ndarray) -> Iterator[Loads]:
        # The dynamic pressure has a half, the area is half a cross product, and a corner takes a third.
        yield Loads(WIND, self.indices, np.column_stack([self.velocity, self.drag / 12, self.lift / 12]))


def in_still_air(points: np.ndarray, surfaces: Iterable[Surface], drag: float, lift: float) -> Wind:
    """Return the triangles that the air reaches, which are all but those of a solid's cavities.

    A closed surface meets the air on one side only, so each of its faces counts half.
    """
    surfaces = [Surface(), *surfaces]
    shells = shells_of(points, np.concatenate([surface.triangles for surface in surfaces]))
    is_solid = np.isin(shells.triangles, np.concatenate([surface.inside for surface in surfaces])).all(axis=1)
    is_exposed = ~(is_solid & (shells.volumes < 0)[shells.pieces])
    if not is_exposed.any():
        raise ValueError("wind needs faces or cells, and the model has none")
    shares = np.where(shells.is_closed(), 0.5, 1.0)[shells.pieces[is_exposed]]
    velocity = np.zeros((len(shares), 3))
    return Wind(shells.triangles[is_exposed], velocity, drag=drag * shares, lift=lift * shares)
