"""The way between a file's coordinates and the solver's.

The solver sees the mesh centered, with y up, and in meters. Flags and outputs are in the file's own units
and axes.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

# Points in rows, times one of these, have y up.
TO_Y_UP = {"y": np.eye(3), "z": np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]])}


@dataclass(frozen=True)
class Placement:
    """Where the solver sees a file's points.

    Attributes:
        center: The point of the file that goes to the origin.
        up: The file's upward axis, "y" or "z".
        scale: Meters for each of the file's units.
    """

    center: np.ndarray
    up: str
    scale: float

    @property
    def rotation(self) -> np.ndarray:
        """The matrix that turns a direction of the file into the solver's, as `direction @ rotation`."""
        return TO_Y_UP[self.up]

    def to_solver(self, points: ArrayLike) -> np.ndarray:
        """Convert points of the file to the solver's coordinates."""
        return np.subtract(points, self.center) @ self.rotation * self.scale

    def to_file(self, points: np.ndarray) -> np.ndarray:
        """Convert the solver's points to the file's coordinates."""
        return self.center + self.displacements_to_file(points)

    def displacements_to_file(self, displacements: np.ndarray) -> np.ndarray:
        """Convert the solver's displacements to the file's units and axes."""
        return displacements @ self.rotation.T / self.scale
