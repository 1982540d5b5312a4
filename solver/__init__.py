"""Solvers that sweep one color at a time, and all of a color in parallel."""

from .materials import cloth
from .model import Model
from .particles import SimulationError
from .xpbd import XPBD

__all__ = ["XPBD", "Model", "SimulationError", "cloth"]
