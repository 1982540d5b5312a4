"""Residuals against iterations."""

from pathlib import Path

import numpy as np

from .figure import PLAIN_TEXT, save_figure, wrapped


def plot_residuals(relative: np.ndarray, goal: float, title: str, path: Path) -> None:
    """`relative` has the relative residuals, with a column for each right-hand side."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    figure = Figure(figsize=(7.5, 4.8), dpi=130, layout="constrained")
    axes = figure.subplots()
    shown = np.maximum(relative, 1e-18)  # An exact zero has no place on the scale.
    for number, column in enumerate(shown.T):
        label = f"column {number}" if 1 < shown.shape[1] <= 10 else None
        axes.semilogy(column, marker="o" if len(column) <= 60 else None, markersize=4, label=label)
    axes.axhline(max(goal, 1e-18), color="0.4", linestyle="--", linewidth=1, label=f"tolerance {goal:g}")
    axes.set(xlabel="iteration", ylabel="relative residual")
    figure.suptitle(wrapped(title, figure, 12), fontsize=12, **PLAIN_TEXT)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.legend(frameon=False)
    save_figure(figure, path)
