"""Pictures of colorings and of simulations."""

from .animation import save_animation
from .figure import plot_coloring

__all__ = ["plot_coloring", "save_animation"]
