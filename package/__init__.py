"""Colors meshes and graphs so that Gauss-Seidel solves run in parallel, and runs those solves.

The common names are here, and are imported on first use. The rest are in `meshes`, `coloring`,
`solver`, `plots`, `arrays` and `compat`.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .coloring import Coloring, check, color, color_constraints
    from .meshes import Mesh, load

__version__ = "0.2.0"
__all__ = ["Coloring", "Mesh", "check", "color", "color_constraints", "load"]

_SUBPACKAGES = ("arrays", "cli", "coloring", "compat", "meshes", "plots", "solver")

if not TYPE_CHECKING:  # A type checker that saw this would let any name pass.

    def __getattr__(name: str) -> Any:
        """Import a subpackage, or the one that has a common name, when it is first asked for."""
        if name in _SUBPACKAGES:
            return importlib.import_module(f".{name}", __name__)
        if name not in __all__:
            raise AttributeError(f"module 'colorsweep' has no attribute {name!r}")
        subpackage = "meshes" if name in ("Mesh", "load") else "coloring"
        return getattr(importlib.import_module(f".{subpackage}", __name__), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
