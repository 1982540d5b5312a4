"""Colorings: groups of items that can be updated at the same time."""

from .api import balance, color, color_constraints
from .checking import Verdict, check
from .merging import merge, replicate
from .result import Coloring

__all__ = ["Coloring", "Verdict", "balance", "check", "color", "color_constraints", "merge", "replicate"]
