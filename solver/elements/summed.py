"""Constraints on a sum over any number of pieces, such as a cable's length or the volume around a vertex.

No sweep could color them well, and no sparse matrix could hold them cheaply. So XPBD and VBD apply their
forces at the start of each substep, and Implicit multiplies by their Hessian without storing it.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...runtime.kinds import Real
from .columns import map_elements
from .potential import Potentials
from .tuples import Reals, Vectors


@dataclass(frozen=True, eq=False)
class Summed:
    """Constraints C = weights @ measures - targets, each with an energy of stiffness / 2 * C**2.

    Attributes:
        pieces: The "energy" of each is its measure, which must be invariant to translation. Its semi-definite
            Hessian must stay so when it is multiplied by the piece's load.
        weights: A SciPy sparse matrix, with a row for each constraint and a column for each piece.
        most_squared_phase: The largest (omega h)**2 at which XPBD and VBD may apply their whole stiffness.
            Explicit forces are stable below 4, and all the kinds in a model share that.
        only_pulls: Whether there is no energy while C is negative.
    """

    pieces: Potentials
    weights: Any
    targets: np.ndarray
    stiffness: np.ndarray
    most_squared_phase: float
    only_pulls: bool = False

    def violations(self, positions: np.ndarray) -> np.ndarray:
        """Return C for each constraint, or 0 where it is slack."""
        pieces = self.pieces

        def measure_of(points: Vectors, parameters: Reals) -> list[Real]:
            return [pieces.potential.evaluate(points, parameters, True)[0]]

        measures = map_elements(measure_of, positions, pieces.indices, pieces.values, 1)
        C = self.weights @ measures[:, 0] - self.targets
        return np.maximum(C, 0) if self.only_pulls else C

    def energy(self, positions: np.ndarray) -> float:
        """Return the energy of all the constraints, in joules."""
        return float(self.stiffness @ self.violations(positions) ** 2 / 2)

    def piece_gradients(self, positions: np.ndarray) -> np.ndarray:
        """Return the gradient of each piece's measure, as (pieces, particles of one, 3)."""
        pieces = self.pieces
        arity = pieces.potential.particles

        def gradients_of(points: Vectors, parameters: Reals) -> list[Real]:
            _, gradients, _ = pieces.potential.evaluate(points, parameters, True)
            return [component for gradient in gradients for component in gradient]

        flat = map_elements(gradients_of, positions, pieces.indices, pieces.values, 3 * arity)
        return flat.reshape(-1, arity, 3)

    def jacobian(self, positions: np.ndarray) -> Any:
        """Return dC/dx as a sparse matrix, with three columns for each particle."""
        from scipy.sparse import csr_array

        gradients = self.piece_gradients(positions)
        columns = 3 * self.pieces.indices[:, :, None].astype(np.int64) + np.arange(3)
        starts = gradients[0].size * np.arange(len(gradients) + 1)
        shape = len(gradients), positions.size
        return self.weights @ csr_array((gradients.ravel(), columns.ravel(), starts), shape)

    def gradients(self, positions: np.ndarray) -> np.ndarray:
        """Return the (n, 3) gradient of the energy."""
        multipliers = self.stiffness * self.violations(positions)
        return (self.jacobian(positions).T @ multipliers).reshape(-1, 3)

    def inverse_mass_bounds(self, points: np.ndarray, inverse_masses: np.ndarray) -> np.ndarray:
        """Return a diagonal that is no less than G W G^T, for the Jacobian G and the inverse masses W.

        Times the stiffness, it bounds each constraint's squared frequency, by Gershgorin's theorem.
        """
        weighted = self.jacobian(points).multiply(np.repeat(np.sqrt(inverse_masses), 3)).tocsr()
        couplings = abs(weighted @ weighted.T)
        # Scaling by the diagonal keeps a tiny element from raising the bounds of its large neighbors.
        scales = np.sqrt(couplings.diagonal())
        return scales * (couplings @ np.divide(1, scales, out=np.zeros(len(scales)), where=scales > 0))
