"""Where Abaqus puts nodes: the local coordinates of *System, and the motion of an *Instance."""

from typing import NamedTuple

import numpy as np

from .abaqus_cards import Card

# A rotation is two points on its axis, and an angle in degrees.
_ROTATION_NUMBERS = 7


class CoordinateSystem(NamedTuple):
    """A system of local coordinates: its (3,) origin, and its unit axes as the rows of a (3, 3) array."""

    origin: np.ndarray
    axes: np.ndarray

    def to_global(self, points: np.ndarray) -> np.ndarray:
        """Return the global coordinates of (n, 3) points that are given in this system."""
        return points @ self.axes + self.origin


GLOBAL_SYSTEM = CoordinateSystem(origin=np.zeros(3), axes=np.eye(3))


def _padded_with_zeros(values: np.ndarray, length: int) -> np.ndarray:
    return np.pad(values, (0, length - len(values)))


def read_system(card: Card) -> CoordinateSystem:
    """Read a *System card: an origin, a point on the x axis, and a point in the xy plane.

    Without the third point, the z axis is the global one. Without the second, all of the axes are.
    """
    values = card.table().numbers.reals("coordinate")
    origin, on_x_axis, in_xy_plane = _padded_with_zeros(values[:9], 9).reshape(3, 3)
    if len(values) <= 3:
        return CoordinateSystem(origin, GLOBAL_SYSTEM.axes)
    if len(values) <= 6:
        x = (on_x_axis - origin) * (1, 1, 0)
        z = np.array([0.0, 0.0, 1.0])
    else:
        x = on_x_axis - origin
        z = np.cross(x, in_xy_plane - origin)
    if not (x.any() and z.any()):
        card.fail("the points of *System must not be in line")
    y = np.cross(z, x)
    return CoordinateSystem(origin, np.array([axis / np.linalg.norm(axis) for axis in (x, y, z)]))


def place_instance(points: np.ndarray, card: Card) -> np.ndarray:
    """Return a part's points as an *Instance card places them: translated, and then rotated about a line."""
    values = card.table().numbers.reals("coordinate")
    if len(values) not in (0, 2, 3, _ROTATION_NUMBERS, 3 + _ROTATION_NUMBERS):
        card.fail("an instance takes a translation of 3 numbers, and a rotation of 7")
    has_rotation = len(values) >= _ROTATION_NUMBERS
    translation = values[:-_ROTATION_NUMBERS] if has_rotation else values
    points = points + _padded_with_zeros(translation, 3)
    if not has_rotation:
        return points

    axis_start, axis_end, (degrees,) = np.split(values[-_ROTATION_NUMBERS:], [3, 6])
    if degrees == 0:
        return points
    from scipy.spatial.transform import Rotation

    axis = axis_end - axis_start
    if not axis.any():
        card.fail("the axis of an instance's rotation has no length")
    rotation = Rotation.from_rotvec(degrees * axis / np.linalg.norm(axis), degrees=True)
    return (points - axis_start) @ rotation.as_matrix().T + axis_start
