"""A chart of a linear solve's residuals against its iterations."""

from pathlib import Path

import numpy as np

from .figure import PLAIN_TEXT, save_figure, wrapped

_SMALLEST_SHOWN = 1e-18  # An exact zero has no place on a logarithmic scale.
_MOST_LABELED_CURVES = 10
_MOST_MARKERS = 60


def plot_residuals(relative: np.ndarray, tolerance: float, title: str, path: Path) -> None:
    """Save a chart of `relative` residuals, which have a column for each right-hand side."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    figure = Figure(figsize=(7.5, 4.8), dpi=130, layout="constrained")
    axes = figure.subplots()
    curves = np.maximum(relative, _SMALLEST_SHOWN).T
    for number, curve in enumerate(curves):
        label = f"column {number}" if 1 < len(curves) <= _MOST_LABELED_CURVES else None
        marker = "o" if len(curve) <= _MOST_MARKERS else None
        axes.semilogy(curve, marker=marker, markersize=4, label=label)
    level = max(tolerance, _SMALLEST_SHOWN)
    axes.axhline(level, color="0.4", linestyle="--", linewidth=1, label=f"tolerance {tolerance:g}")

    axes.set(xlabel="iteration", ylabel="relative residual")
    figure.suptitle(wrapped(title, figure, 12), fontsize=12, **PLAIN_TEXT)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.legend(frameon=False)
    save_figure(figure, path)
