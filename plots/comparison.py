"""A picture of several colorings of one mesh, side by side."""

import os

from ..coloring import Coloring
from ..meshes import Mesh
from . import captions
from .figure import PLAIN_TEXT, draw_loads, draw_scene, save_figure, wrapped
from .scene import checked_colors, scene_of

_COLUMN_INCHES = 4.2


def plot_comparison(
    mesh: Mesh, colorings: dict[str, Coloring], path: str | os.PathLike[str], of: str, title: str
) -> None:
    """Save a column for each named coloring: the mesh by color, over its groups' sizes on a common scale."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(_COLUMN_INCHES * len(colorings), 6.6), dpi=130, layout="constrained")
    columns = figure.subplots(2, len(colorings), height_ratios=[3, 2], squeeze=False).T
    most_colors = max(coloring.num_colors for coloring in colorings.values())
    tallest = max(coloring.loads.max(initial=1) for coloring in colorings.values())
    for (picture, chart), (name, coloring) in zip(columns, colorings.items(), strict=True):
        draw_scene(picture, scene_of(mesh, checked_colors(mesh, coloring, of), of), coloring.num_colors)
        _, ratio = captions.ratio_texts(coloring)
        heading = f"{name}: {captions.counted(coloring.num_colors, 'colors')}, ratio {ratio}"
        draw_loads(chart, coloring.loads, heading, of)
        chart.set(xlabel="color", xlim=(-0.7, most_colors - 0.3), ylim=(0, 1.1 * tallest))
    bound = max(coloring.lower_bound for coloring in colorings.values())
    figure.suptitle(
        wrapped(f"{title}: its {of} (lower bound {bound:,})", figure, 14), fontsize=14, **PLAIN_TEXT
    )
    save_figure(figure, path)
