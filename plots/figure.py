"""A coloring on its mesh, beside its group sizes."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..arrays import to_host
from ..arrays.arguments import one_of
from ..coloring import Coloring
from ..coloring.result import load_ratio
from ..meshes import Mesh
from ..meshes.mesh import ITEM_KINDS, item_rows
from ..meshes.writing import whole_file
from .palette import palette
from .surface import painted

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PICTURE_TYPES = (".png", ".jpg", ".jpeg", ".svg", ".pdf")

_MOST_BARS = 200


def _draw_sizes(axes: Any, sizes: np.ndarray, title: str, of: str) -> None:
    from matplotlib.ticker import MaxNLocator

    if len(sizes) <= _MOST_BARS:
        bars = axes.bar(np.arange(len(sizes)), sizes, color=palette(len(sizes)))
        if len(sizes) <= 10:
            axes.bar_label(bars, fmt="{:,.0f}", fontsize=8, padding=2)
    else:
        axes.plot(sizes, drawstyle="steps-mid")
    axes.set_title(
        f"{title}: largest / smallest = {load_ratio(sizes[sizes > 0]):,.2f}", loc="left", fontsize=11
    )
    axes.set_ylabel(of)
    axes.margins(y=0.1)
    axes.xaxis.set_major_locator(MaxNLocator(12, integer=True, min_n_ticks=1))
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.spines[["top", "right"]].set_visible(False)


def plot_coloring(
    mesh: Mesh,
    coloring: Coloring,
    path: str | os.PathLike[str] | None = None,
    *,
    of: str = "vertices",
    title: str = "",
) -> "Figure":
    """Draw the mesh by color, beside the group sizes before and after balancing.

    `of` says what was colored: "vertices", or the mesh's "edges", "faces", "cells" or "hinges". The figure
    is saved if there is a `path`. It needs no display, and leaves pyplot's state alone.
    """
    from matplotlib.figure import Figure

    if not isinstance(mesh, Mesh) or not isinstance(coloring, Coloring):
        raise TypeError("plot_coloring takes a Mesh and a Coloring")
    one_of(of, "of", ITEM_KINDS)
    count = mesh.num_nodes if of == "vertices" else item_rows(mesh, of).size
    if len(colors := to_host(coloring.colors)) != count:
        raise ValueError(f"the coloring has {len(colors)} items, but the mesh has {count} {of}")
    if mesh.points is None:
        raise ValueError("only meshes with positions can be drawn")
    if path is not None:
        one_of(Path(path).suffix.lower(), f"the extension of {path}", PICTURE_TYPES)

    figure = Figure(figsize=(12, 6.4), dpi=130, layout="constrained")
    axes = figure.subplot_mosaic([["mesh", "before"], ["mesh", "after"]], width_ratios=[1.15, 1])
    axes["mesh"].imshow(painted(mesh, colors, of, 1400))
    axes["mesh"].set_axis_off()
    axes["after"].sharey(axes["before"])
    _draw_sizes(axes["before"], coloring.loads_before, "Before balancing", of)
    _draw_sizes(axes["after"], coloring.loads, "After", of)
    axes["after"].set_xlabel("color")
    summary = f"{count:,} {of} in {coloring.num_colors:,} color{'s' * (coloring.num_colors != 1)}"
    summary += "" if coloring.clusters is None else ", by cluster"
    figure.suptitle(f"{title}: {summary}" if title else summary, fontsize=14, parse_math=False)
    if path is not None:
        with whole_file(path) as file:
            figure.savefig(file, format=Path(path).suffix.lower()[1:])
    return figure
