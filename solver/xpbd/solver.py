"""The XPBD class."""

from collections.abc import Iterable
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..contact.shapes import Collider
from ..model.model import Model
from ..running.layout import Layout
from ..settings import SubstepSettings
from ..stepping.solver import SubstepSolver
from .plan import XpbdPlan


class XPBD(SubstepSolver):
    """Extended position-based dynamics, which projects one constraint at a time.

    The arguments from `gravity` on, but for `coloring`, are attributes too, and may be assigned between
    steps. Apart from `gravity` and the dampings, that takes as long as making the solver did.

    >>> from colorsweep.meshes import grid
    >>> from colorsweep.solver import cloth
    >>> sim = XPBD(cloth(grid(8, 8, plane="xz"), pins=[0, 7]))
    >>> sim.step(1 / 60)
    >>> bool(sim.positions[-1, 1] < 0)
    True
    """

    method = "XPBD"
    _plan_type = XpbdPlan
    _format_name = "XPBD"

    def __init__(
        self,
        model: Model,
        *,
        substeps: int | Literal["auto"] = "auto",
        iterations: int | None = None,
        gravity: ArrayLike = (0.0, -9.81, 0.0),
        damping: float = 0.0,
        material_damping: float = 0.0,
        colliders: Iterable[Collider] = (),
        self_collision: float | None = None,
        self_friction: float | None = None,
        device: str = "cpu",
        dtype: DTypeLike = np.float32,
        coloring: Any = None,
        record_residuals: bool = False,
        cuda_graph: bool = True,
    ) -> None:
        """Prepare `model` for stepping.

        Args:
            model: From `cloth`, `soft_body` or `combine`.
            substeps: Each `step` is cut into this many. "auto" takes as many as give the material's stiffness
                within 3%, and raises ValueError if that is over 25,000 in 1/60 s.
            iterations: Sweeps in each substep, by default 1. Substeps stiffen the material more than these.
            gravity: In m/s^2. It may be changed between steps, as may the dampings.
            damping: In 1/s: velocities decay as exp(-damping * t).
            material_damping: The same, but it leaves each body's rigid motion alone.
            colliders: Shapes that particles can't enter, such as `Plane()`.
            self_collision: A thickness in meters. The model's surfaces stay this far from each other.
            self_friction: Coulomb's coefficient between those surfaces, by default 0.3.
            device: "cpu" or "cuda". With no usable GPU, "cuda" raises DeviceError.
            dtype: float32 or float64.
            coloring: Your own, in place of the solver's. It is checked against `model.rows`.
            record_residuals: Keep `residuals`, at the cost of one more pass for each sweep.
            cuda_graph: On CUDA, replay each step as one CUDA graph. The result is the same without.
        """
        settings = SubstepSettings.from_arguments(
            substeps=substeps,
            iterations=SubstepSettings.iterations if iterations is None else iterations,
            gravity=gravity,
            damping=damping,
            material_damping=material_damping,
            colliders=colliders,
            self_collision=self_collision,
            self_friction=self_friction,
            device=device,
            dtype=dtype,
            record_residuals=record_residuals,
            cuda_graph=cuda_graph,
        )
        super().__init__(XpbdPlan(model, settings, Layout(colors=coloring)))
