"""The attributes that the public classes XPBD and VBD share."""

from typing import Any

import numpy as np

from ...coloring import Coloring
from ..base import Setting, Solver
from .plan import SubstepPlan


class SubstepSolver(Solver[SubstepPlan[Any]]):
    """A solver whose colors run in turn, and the items of one color in parallel."""

    record_residuals = Setting[bool]()
    cuda_graph = Setting[bool]()

    @property
    def iterations(self) -> int:
        """The number of sweeps in each substep. It can't be assigned."""
        return self._runner.settings.iterations

    @property
    def coloring(self) -> Coloring:
        """What a sweep runs, in order: the colors of `model.rows` for XPBD, and of the particles for VBD."""
        return self._runner.plan.coloring

    @property
    def residuals(self) -> np.ndarray:
        """How far each sweep of the last step moved the free particles, as a root mean square in meters.

        Its shape is (substeps, iterations). It falls to rounding as a substep converges, but a solver that
        has stalled moves little too. For the distance from convergence, read `error`.
        """
        residuals = self._runner.plan.residuals
        if residuals is None:
            raise ValueError("residuals are kept only with record_residuals=True")
        return residuals.read()
