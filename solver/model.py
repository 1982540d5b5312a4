"""What is simulated, apart from how."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..arrays.rows import frozen
from .projection import ConstraintType


@dataclass(frozen=True, eq=False)
class Constraints:
    """Constraints of one type: a row of particles, padded with -1, and a row of parameters each."""

    kind: ConstraintType
    indices: np.ndarray
    values: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Particles at rest and what joins them. `cloth` makes one, and it never changes.

    Attributes:
        points: (n, 3) rest positions, in meters.
        masses: Kilograms. A particle with no mass stays where it is.
        pins: The particles that only the caller moves.
    """

    points: np.ndarray
    masses: np.ndarray
    pins: np.ndarray
    constraints: tuple[Constraints, ...]

    @cached_property
    def inverse_masses(self) -> np.ndarray:
        """1 / mass, and zero for particles that forces don't move."""
        weights = np.divide(1, self.masses, out=np.zeros(len(self.masses)), where=self.masses > 0)
        weights[self.pins] = 0
        return frozen(weights)

    def __repr__(self) -> str:
        parts = "".join(f", {len(part.indices)} {part.kind.name}" for part in self.constraints)
        return f"<Model: {len(self.points)} particles, {len(self.pins)} pins{parts}>"
