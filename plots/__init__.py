"""Pictures of colorings and of simulations."""

from .animation import save_animation
from .export import save_colored_mesh
from .figure import plot_coloring
from .report import save_report

__all__ = ["plot_coloring", "save_animation", "save_colored_mesh", "save_report"]
