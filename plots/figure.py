"""A picture of a coloring on its mesh, beside charts of its group sizes."""

import contextlib
import os
import textwrap
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..arrays.arguments import one_of
from ..coloring import Coloring
from ..coloring.advice import describe_missed_target
from ..meshes.foreign import MeshLike, as_mesh
from ..meshes.writing import atomic_write
from . import captions
from .hubs import Hubs
from .occupancy import advise_on_schedule, describe_occupancy
from .painting import paint_scene
from .palette import palette
from .scene import Scene, checked_colors, scene_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

PICTURE_TYPES = (".png", ".jpg", ".jpeg", ".svg", ".pdf")

PLAIN_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
"""Options for any text that may hold a user's words, so that dollars and backslashes are not markup."""

_MOST_BARS = 200
_MOST_LABELED_BARS = 10
_MOST_LEGIBLE = 50_000  # More triangles or dots than this are only a few pixels each.
_POINTS_PER_INCH = 72
_WARNING_RED = "#b3261e"


@contextlib.contextmanager
def _allowing_missing_glyphs() -> Iterator[None]:
    """Silence the warnings of characters that the font lacks. Each is drawn as a box, plain to see."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        warnings.filterwarnings("ignore", "Matplotlib currently does not support .* natively")
        yield


def wrapped(text: str, figure: "Figure", fontsize: float) -> str:
    """Return `text` made printable, in lines that fit across the figure.

    Matplotlib's own `wrap=True` reads dollars as math while it measures, even under `parse_math=False`.
    """
    from matplotlib.font_manager import FontProperties
    from matplotlib.textpath import text_to_path

    font = FontProperties(size=fontsize)

    def width_of(line: str) -> float:
        width, _, _ = text_to_path.get_text_width_height_descent(line, font, ismath=False)
        return width

    room = 0.95 * _POINTS_PER_INCH * figure.get_figwidth()
    text = captions.printable(text)
    columns = int(2 * room / fontsize)  # An average letter is a little over half as wide as the font is high.
    with _allowing_missing_glyphs():
        while True:
            lines = textwrap.wrap(text, columns)
            widest = max(map(width_of, lines), default=0)
            if widest <= room or columns == 1:
                return "\n".join(lines)
            columns = max(int(columns * room / widest), 1)


def draw_scene(axes: "Axes", scene: Scene, num_colors: int) -> None:
    """Draw the colored mesh, with a close-up in one corner if its items are too small to see."""
    axes.set_axis_off()
    axes.set_title(scene.note, y=-0.03, fontsize=9, color="0.35")
    if max(len(scene.triangles), len(scene.dots)) <= _MOST_LEGIBLE:
        axes.imshow(paint_scene(scene, num_colors, size=1400))
        return
    # It is drawn no finer than it is shown, since averaging the colors would make them all one.
    axes.imshow(paint_scene(scene, num_colors, size=700), interpolation="nearest")
    inset = axes.inset_axes((0.66, 0.01, 0.34, 0.34), xticks=[], yticks=[])
    inset.imshow(paint_scene(scene.close_up(150), num_colors, size=500))
    inset.text(0.03, 0.97, "close-up", transform=inset.transAxes, va="top", fontsize=8)


def draw_loads(axes: "Axes", loads: np.ndarray, title: str, unit: str) -> None:
    """Draw each group's load as a bar in its color, or all as one curve if there are too many."""
    from matplotlib.ticker import MaxNLocator

    if len(loads) <= _MOST_BARS:
        bars = axes.bar(np.arange(len(loads)), loads, color=palette(len(loads)), width=0.85)
        if len(loads) <= _MOST_LABELED_BARS:
            axes.bar_label(bars, [f"{load:,.7g}" for load in loads.tolist()], fontsize=8, padding=2)
    else:
        axes.plot(loads, drawstyle="steps-mid")
    axes.set_title(title, loc="left", fontsize=11)
    axes.set_ylabel(unit)
    axes.xaxis.set_major_locator(MaxNLocator(14, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter("{x:,.10g}")
    axes.spines[["top", "right"]].set_visible(False)


def _draw_balance(upper: "Axes", lower: "Axes", coloring: Coloring, of: str) -> None:
    """Chart the loads before balancing and after, on one scale. If there was none, one chart fills both."""
    before = coloring.loads_before
    after = coloring.loads
    unit = captions.load_unit(coloring, of)
    ratio_before, ratio_after = captions.ratio_texts(coloring)
    lower.sharex(upper)
    lower.sharey(upper)
    if captions.was_balanced(coloring):
        draw_loads(upper, before, f"Before balancing: largest / smallest = {ratio_before}", unit)
        draw_loads(lower, after, f"After: largest / smallest = {ratio_after}", unit)
    else:
        upper.set_visible(False)
        grid = lower.get_gridspec()
        assert grid is not None
        lower.set_subplotspec(grid[:, 1])
        draw_loads(lower, after, f"Largest / smallest = {ratio_after}", unit)
    num_bars = max(len(before), len(after), 1)
    tallest = max(before.max(initial=0), after.max(initial=0)) or 1
    lower.set(xlabel="color", xlim=(-0.7, num_bars - 0.3), ylim=(0, 1.1 * tallest))


def _write_findings(figure: "Figure", hubs: Hubs) -> None:
    """Write what the coloring means under the charts, with a missed target in red."""
    findings = [
        captions.explain_color_count(hubs),
        captions.describe_extremes(hubs.coloring, hubs.of),
        captions.describe_limits(hubs.coloring, hubs.of),
        describe_occupancy(hubs),
        advise_on_schedule(hubs),
    ]
    lines = [wrapped(finding, figure, 10) for finding in findings if finding]
    red_lines = wrapped(describe_missed_target(hubs.coloring), figure, 10).splitlines()
    # A label has one color, so it only keeps the room for the red lines, which are drawn over it.
    blank_lines = [" "] * len(red_lines)
    figure.supxlabel("\n".join(lines + blank_lines), fontsize=10, **PLAIN_TEXT)
    if red_lines:
        text = "\n".join(red_lines)
        figure.text(0.5, 0.008, text, ha="center", va="bottom", fontsize=10, color=_WARNING_RED, **PLAIN_TEXT)


def save_figure(figure: "Figure", path: str | os.PathLike[str]) -> None:
    """Write the figure in the format that the path's extension names."""
    with atomic_write(path) as file, _allowing_missing_glyphs():
        figure.savefig(file, format=Path(path).suffix.lower()[1:])


def plot_coloring(
    mesh: MeshLike,
    coloring: Coloring,
    path: str | os.PathLike[str] | None = None,
    *,
    of: str = "vertices",
    title: str = "",
) -> "Figure":
    """Draw the mesh by color, beside the group sizes before and after balancing.

    `of` says what was colored: "vertices", or the mesh's "edges", "faces", "cells" or "hinges". A volume
    is cut open, and a graph with no points is laid out in a plane. The figure is saved if there is a
    `path`. It needs no display, and leaves pyplot's state alone.

    `title` starts the heading.
    """
    from matplotlib.figure import Figure

    mesh = as_mesh(mesh, "plot_coloring")
    colors = checked_colors(mesh, coloring, of)
    if path is not None:
        one_of(Path(path).suffix.lower(), f"the extension of {path}", PICTURE_TYPES)

    figure = Figure(figsize=(12, 6.4), dpi=130, layout="constrained")
    axes = figure.subplot_mosaic([["mesh", "before"], ["mesh", "after"]], width_ratios=[1.15, 1])
    draw_scene(axes["mesh"], scene_of(mesh, colors, of), coloring.num_colors)
    _draw_balance(axes["before"], axes["after"], coloring, of)
    _write_findings(figure, Hubs(mesh, coloring, of))
    bound = f"lower bound {coloring.lower_bound:,}{captions.bound_qualifier(coloring)}"
    if captions.overflow_size(coloring):
        bound += ", for no overflow"
    heading = f"{captions.heading(coloring, of, title)} ({bound})"
    figure.suptitle(wrapped(heading, figure, 14), fontsize=14, **PLAIN_TEXT)
    if path is not None:
        save_figure(figure, path)
    return figure
