"""Solvers that sweep one color at a time, and all of a color in parallel."""

from .contact.shapes import Box, Capsule, Collider, MeshCollider, Plane, SignedDistance, Sphere
from .errors import ContactWarning, ConvergenceWarning, SimulationError
from .implicit.solver import Implicit
from .implicit.statics import Equilibrium, equilibrium
from .linear.gauss_seidel import GaussSeidel
from .linear.multigrid.solver import Multigrid
from .linear.solutions import Solution
from .loading import load_simulation
from .model.fabric import Fabric
from .model.makers import cloth
from .model.model import Model, combine
from .model.solids import soft_body
from .simulation import Simulation
from .sweeps.sweep import Sweep, sweep
from .vbd.solver import VBD
from .xpbd.solver import XPBD

__all__ = [
    "VBD",
    "XPBD",
    "Box",
    "Capsule",
    "Collider",
    "ContactWarning",
    "ConvergenceWarning",
    "Equilibrium",
    "Fabric",
    "GaussSeidel",
    "Implicit",
    "MeshCollider",
    "Model",
    "Multigrid",
    "Plane",
    "SignedDistance",
    "Simulation",
    "SimulationError",
    "Solution",
    "Sphere",
    "Sweep",
    "cloth",
    "combine",
    "equilibrium",
    "load_simulation",
    "soft_body",
    "sweep",
]
