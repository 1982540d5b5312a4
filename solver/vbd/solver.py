"""The VBD class."""

from typing import Any

from ..base import Setting
from ..model.model import Model
from ..running.layout import Layout
from ..settings import VbdSettings
from ..stepping.solver import SubstepSolver
from .plan import VbdPlan


class VBD(SubstepSolver):
    """Vertex Block Descent, which takes a Newton step on implicit Euler for one vertex at a time.

    Args:
        iterations: Sweeps in each substep, by default 10.
        chebyshev: An estimate of the sweep's spectral radius, such as 0.9, for acceleration. 0 turns it off,
            and too high a value overshoots. It may be assigned between steps.
        coloring: Your own colors of the particles, in place of the solver's.
        options: XPBD's other arguments.

    >>> from colorsweep.meshes import beam
    >>> from colorsweep.solver import soft_body
    >>> mesh = beam(6, 2, 2)
    >>> sim = VBD(soft_body(mesh, pins=mesh.points[:, 0] == 0))
    >>> sim.step(1 / 60)
    >>> bool(sim.velocities[-1, 1] < 0)
    True
    """

    method = "VBD"
    _plan_type = VbdPlan
    _format_name = "VBD"

    chebyshev = Setting[float]()

    def __init__(
        self,
        model: Model,
        *,
        iterations: int | None = None,
        chebyshev: float = 0.0,
        coloring: Any = None,
        **options: Any,
    ) -> None:
        settings = VbdSettings.from_arguments(
            iterations=VbdSettings.iterations if iterations is None else iterations,
            chebyshev=chebyshev,
            **options,
        )
        super().__init__(VbdPlan(model, settings, Layout(colors=coloring)))
