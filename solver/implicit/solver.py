"""The Implicit class."""

from collections.abc import Iterable
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ...arrays.arguments import unsettable
from ..base import Setting, Solver
from ..contact.shapes import Collider
from ..model.model import Model
from ..running.layout import Layout
from ..settings import ImplicitSettings
from .plan import ImplicitPlan


class Implicit(Solver[ImplicitPlan]):
    """Solves each step to a tolerance, by Newton's method and multigrid, however stiff or fine the model is.

    A step that misses the tolerance is cut in half, down to a sixteenth, with a ConvergenceWarning if even
    that misses. The state, and the arguments not listed here, are as for XPBD.

    Args:
        tolerance: The most that `error` may be.
        integrator: "bdf2", which keeps slow motion alive, or "euler", which damps all motion. BDF2 leaves
            impacts to Euler, so as to gain no energy. It and `tolerance` may be changed between steps.
        substeps: Each `step` is cut into this many. "auto" gives BDF2 50 for each period of the motion, and
            at most 32 a step. It lets vibrations of under 5 frames a period die out. It gives Euler one.
        dtype: That of the arrays that you read. The work is always in float64.

    >>> from colorsweep.meshes import beam
    >>> from colorsweep.solver import soft_body
    >>> mesh = beam(6, 2, 2)
    >>> sim = Implicit(soft_body(mesh, young=1e9, pins=mesh.points[:, 0] == 0))
    >>> sim.step(1 / 60)
    >>> sim.error <= sim.tolerance
    True
    """

    method = "Implicit"
    _plan_type = ImplicitPlan
    _format_name = "Implicit"

    tolerance = Setting[float]()
    integrator = Setting[str]()
    iterations = unsettable("XPBD and VBD do")

    def __init__(
        self,
        model: Model,
        *,
        tolerance: float = 0.01,
        integrator: str = "bdf2",
        substeps: int | Literal["auto"] = "auto",
        gravity: ArrayLike = (0.0, -9.81, 0.0),
        damping: float = 0.0,
        material_damping: float = 0.0,
        colliders: Iterable[Collider] = (),
        self_collision: float | None = None,
        self_friction: float | None = None,
        device: str = "cpu",
        dtype: DTypeLike = np.float64,
    ) -> None:
        settings = ImplicitSettings.from_arguments(
            tolerance=tolerance,
            integrator=integrator,
            substeps=substeps,
            gravity=gravity,
            damping=damping,
            material_damping=material_damping,
            colliders=colliders,
            self_collision=self_collision,
            self_friction=self_friction,
            device=device,
            dtype=dtype,
        )
        super().__init__(ImplicitPlan(model, settings, Layout()))
