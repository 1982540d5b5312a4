"""Colorings: groups of items that can be updated at the same time."""

from .api import balance, check, color, color_constraints
from .checking import Verdict
from .incremental.api import IncrementalColoring, IncrementalConstraintColoring
from .incremental.base import Recoloring
from .merging import merge, replicate
from .numbering import Renumbering, renumber
from .result import Coloring

__all__ = [
    "Coloring",
    "IncrementalColoring",
    "IncrementalConstraintColoring",
    "Recoloring",
    "Renumbering",
    "Verdict",
    "balance",
    "check",
    "color",
    "color_constraints",
    "merge",
    "renumber",
    "replicate",
]
