"""Solvers that sweep one color at a time, and all of a color in parallel."""

from .materials import cloth, soft_body
from .model import Model, combine
from .simulation import SimulationError
from .sparse import GaussSeidel, Solution
from .sweeps import Sweep, sweep
from .vbd import VBD
from .xpbd import XPBD

__all__ = [
    "VBD",
    "XPBD",
    "GaussSeidel",
    "Model",
    "SimulationError",
    "Solution",
    "Sweep",
    "cloth",
    "combine",
    "soft_body",
    "sweep",
]
