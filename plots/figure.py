"""A coloring on its mesh, beside its group sizes."""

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
from ..meshes.foreign import MeshLike, as_mesh
from ..meshes.writing import whole_file
from . import captions
from .hubs import Hubs
from .painting import painted
from .palette import palette
from .scene import Scene, checked_colors, scene_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PICTURE_TYPES = (".png", ".jpg", ".jpeg", ".svg", ".pdf")

PLAIN_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
"""Options for any text that may hold a user's words, so that dollars and backslashes are not markup."""

_MOST_BARS = 200
_MOST_LEGIBLE = 50_000  # More triangles or dots than this are only a few pixels each.


@contextlib.contextmanager
def _allowing_missing_glyphs() -> Iterator[None]:
    """A character that the font lacks is drawn as a box, which is plain to see and needs no warning."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        warnings.filterwarnings("ignore", "Matplotlib currently does not support .* natively")
        yield


def wrapped(text: str, figure: "Figure", fontsize: float) -> str:
    """`text` made printable, in lines that fit across the figure.

    Matplotlib's own `wrap=True` reads dollars as math while it measures, even under `parse_math=False`.
    """
    from matplotlib.font_manager import FontProperties
    from matplotlib.textpath import text_to_path

    font = FontProperties(size=fontsize)
    room = 0.95 * 72 * figure.get_figwidth()  # In points.
    text = captions.printable(text)
    columns = int(2 * room / fontsize)  # An average letter is a little over half as wide as the font is high.
    with _allowing_missing_glyphs():
        while True:
            lines = textwrap.wrap(text, columns)
            widths = [text_to_path.get_text_width_height_descent(line, font, False)[0] for line in lines]
            if max(widths, default=0) <= room or columns == 1:
                return "\n".join(lines)
            columns = max(int(columns * room / max(widths)), 1)


def _draw_scene(axes: Any, scene: Scene, num_colors: int) -> None:
    axes.set_axis_off()
    axes.set_title(scene.note, y=-0.03, fontsize=9, color="0.35")
    if max(len(scene.triangles), len(scene.dots)) <= _MOST_LEGIBLE:
        axes.imshow(painted(scene, num_colors, 1400))
        return
    # Drawn no finer than it is shown, since averaging the colors would make them all one.
    axes.imshow(painted(scene, num_colors, 700), interpolation="nearest")
    inset = axes.inset_axes((0.66, 0.01, 0.34, 0.34), xticks=[], yticks=[])
    inset.imshow(painted(scene.close_up(150), num_colors, 500))
    inset.text(0.03, 0.97, "close-up", transform=inset.transAxes, va="top", fontsize=8)


def _draw_sizes(axes: Any, sizes: np.ndarray, title: str, unit: str) -> None:
    from matplotlib.ticker import MaxNLocator

    if len(sizes) <= _MOST_BARS:
        bars = axes.bar(np.arange(len(sizes)), sizes, color=palette(len(sizes)), width=0.85)
        if len(sizes) <= 10:
            axes.bar_label(bars, [f"{size:,.7g}" for size in sizes.tolist()], fontsize=8, padding=2)
    else:
        axes.plot(sizes, drawstyle="steps-mid")
    axes.set_title(title, loc="left", fontsize=11)
    axes.set_ylabel(unit)
    axes.xaxis.set_major_locator(MaxNLocator(14, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter("{x:,.10g}")
    axes.spines[["top", "right"]].set_visible(False)


def _write_findings(figure: Any, hubs: Hubs) -> None:
    """Under the charts, with a missed target in red."""
    coloring, of = hubs.coloring, hubs.of
    sentences = captions.why(hubs), captions.extremes(coloring, of), captions.limits(coloring, of)
    lines = [wrapped(sentence, figure, 10) for sentence in sentences if sentence]
    missed = wrapped(captions.miss(coloring), figure, 10).splitlines()
    figure.supxlabel("\n".join(lines + [" "] * len(missed)), fontsize=10, **PLAIN_TEXT)
    if missed:
        style = {"ha": "center", "va": "bottom", "fontsize": 10, "color": "#b3261e"}
        figure.text(0.5, 0.008, "\n".join(missed), **style, **PLAIN_TEXT)


def save_figure(figure: "Figure", path: str | os.PathLike[str]) -> None:
    with whole_file(path) as file, _allowing_missing_glyphs():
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
    """
    from matplotlib.figure import Figure

    colors = checked_colors(mesh := as_mesh(mesh, "plot_coloring"), coloring, of)
    if path is not None:
        one_of(Path(path).suffix.lower(), f"the extension of {path}", PICTURE_TYPES)

    figure = Figure(figsize=(12, 6.4), dpi=130, layout="constrained")
    axes: Any = figure.subplot_mosaic([["mesh", "before"], ["mesh", "after"]], width_ratios=[1.15, 1])
    _draw_scene(axes["mesh"], scene_of(mesh, colors, of), coloring.num_colors)

    before, after = coloring.loads_before, coloring.loads
    axes["after"].sharex(axes["before"])
    axes["after"].sharey(axes["before"])
    unit, (first, last) = captions.load_name(coloring, of), captions.ratios(coloring)
    if captions.was_balanced(coloring):
        _draw_sizes(axes["before"], before, f"Before balancing: largest / smallest = {first}", unit)
        _draw_sizes(axes["after"], after, f"After: largest / smallest = {last}", unit)
    else:
        axes["before"].set_visible(False)
        axes["after"].set_subplotspec(axes["after"].get_gridspec()[:, 1])
        _draw_sizes(axes["after"], after, f"Largest / smallest = {last}", unit)
    tallest = max(before.max(initial=0), after.max(initial=0)) or 1
    axes["after"].set(
        xlabel="color", xlim=(-0.7, max(len(before), len(after), 1) - 0.3), ylim=(0, 1.1 * tallest)
    )
    bound = f"lower bound {coloring.lower_bound:,}{captions.scope(coloring)}"
    summary = f"{captions.heading(coloring, of, title)} ({bound})"
    _write_findings(figure, Hubs(mesh, coloring, of))
    figure.suptitle(wrapped(summary, figure, 14), fontsize=14, **PLAIN_TEXT)
    if path is not None:
        save_figure(figure, path)
    return figure
