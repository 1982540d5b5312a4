"""The front door, which picks the solver that will give a model's material soonest."""

from abc import ABC
from collections.abc import Iterable
from typing import Any, Literal

from numpy.typing import ArrayLike, DTypeLike

from .base import Solver
from .choice import quickest_method
from .contact.shapes import Collider
from .implicit.solver import Implicit
from .model.model import Model, require_model
from .settings import SubstepSettings
from .xpbd.solver import XPBD


class Simulation(ABC):  # noqa: B024
    """A model in motion, by whichever method is predicted to reach its true stiffness with the least work.

    What you get is an XPBD or an Implicit, and `sim.method` names it. The choice follows from the model and
    the arguments alone, so it repeats. The arguments are those that all solvers share, as XPBD describes
    them. With no `dtype`, each solver has its own default.

    >>> from colorsweep.meshes import beam, grid
    >>> from colorsweep.solver import cloth, soft_body
    >>> Simulation(cloth(grid(8, plane="xz"), pins=[0, 7])).method
    'XPBD'
    >>> Simulation(soft_body(beam(6, 2, 2), young=2e11, pins=[0, 1, 2, 3])).method
    'Implicit'
    """

    def __new__(
        cls,
        model: Model,
        *,
        substeps: int | Literal["auto"] = "auto",
        gravity: ArrayLike = (0.0, -9.81, 0.0),
        damping: float = 0.0,
        material_damping: float = 0.0,
        colliders: Iterable[Collider] = (),
        self_collision: float | None = None,
        self_friction: float | None = None,
        device: str = "cpu",
        dtype: DTypeLike | None = None,
    ) -> Any:
        require_model(model)
        arguments: dict[str, Any] = {
            "substeps": substeps,
            "gravity": gravity,
            "damping": damping,
            "material_damping": material_damping,
            "colliders": colliders,
            "self_collision": self_collision,
            "self_friction": self_friction,
            "device": device,
        }
        if dtype is not None:
            arguments["dtype"] = dtype
        settings = SubstepSettings.from_arguments(**arguments)
        arguments["colliders"] = settings.colliders  # An iterator can be read only once.
        solver = XPBD if quickest_method(model, settings) == "XPBD" else Implicit
        return solver(model, **arguments)


Simulation.register(Solver)
