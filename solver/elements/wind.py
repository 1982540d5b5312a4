"""Wind on faces, each taken as a flat plate that nothing shelters.

At an angle of attack a, a plate has drag * sin(a)**2 along the flow and lift * sin(a) * cos(a) across it,
both times its area and the dynamic pressure. With the two equal, the force is along its normal.
"""

import dataclasses
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ...arrays.arguments import checked_vector
from ...runtime.compiling import inline
from ..vectors import ONE, TWO, Vector, add_scaled, cross, dot, quotient, scale, subtract
from .corners import corner_response
from .kind import FaceLoads, Surface
from .load import Load, Loads
from .shells import shells_of


@inline
def wind_response(first: Vector, second: Vector, velocity: Vector, parameters: Any) -> Any:
    """After the wind come the two coefficients, times a twelfth of the air's density."""
    flow, drag, lift = subtract(parameters[:3], velocity), parameters[3], parameters[4]
    normal = cross(first, second)
    doubled, speed = math.sqrt(dot(normal, normal)), math.sqrt(dot(flow, flow))
    normal = scale(quotient(ONE, doubled), normal)
    through = dot(flow, normal)
    along = (drag - lift) * through * quotient(through, speed)
    force = add_scaled(scale(doubled * lift * speed * through, normal), doubled * along, flow)
    return corner_response(force, doubled * abs(along), TWO * doubled * max(drag, lift) * speed, normal)


WIND = Load("wind", wind_response, 5)


@dataclass(frozen=True, eq=False)
class Wind(FaceLoads):
    """`drag` and `lift` are the coefficients times the air's density."""

    velocity: np.ndarray
    drag: np.ndarray
    lift: np.ndarray

    @property
    def name(self) -> str:
        return "triangles in wind"

    @property
    def setting(self) -> np.ndarray:
        return self.velocity[0].copy()

    def set_to(self, velocity: ArrayLike) -> Self:
        velocities = np.tile(checked_vector(velocity, "wind"), (len(self.indices), 1))
        return dataclasses.replace(self, velocity=velocities)

    def energy(self, points: np.ndarray, positions: np.ndarray) -> float:
        return 0.0

    def loads(self, points: np.ndarray) -> Iterator[Loads]:
        yield Loads(WIND, self.indices, np.column_stack([self.velocity, self.drag / 12, self.lift / 12]))


def exposed(points: np.ndarray, surfaces: Iterable[Surface], drag: float, lift: float) -> Wind:
    """In still air. A closed surface meets it on one side only, so each of its faces counts half."""
    surfaces = [Surface(), *surfaces]
    shells = shells_of(points, np.concatenate([each.triangles for each in surfaces]))
    is_solid = np.isin(shells.triangles, np.concatenate([each.inside for each in surfaces])).all(axis=1)
    outer = ~(is_solid & (shells.volumes < 0)[shells.pieces])
    if not outer.any():
        raise ValueError("wind needs faces or cells, and the model has none")
    shares = np.where(shells.is_closed(), 0.5, 1.0)[shells.pieces[outer]]
    return Wind(shells.triangles[outer], np.zeros((len(shares), 3)), drag * shares, lift * shares)
