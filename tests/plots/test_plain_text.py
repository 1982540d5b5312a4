"""Users' words in pictures stay text."""

import warnings
import xml.etree.ElementTree as ET

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from PIL import Image

from colorsweep.coloring import color_constraints
from colorsweep.meshes import Mesh, grid
from colorsweep.plots import plot_coloring, save_animation
from colorsweep.plots.convergence import plot_residuals
from colorsweep.plots.figure import wrapped

pytestmark = pytest.mark.filterwarnings("error")

MARKUP = r"_cost_$5_to_$6 \$ $\x$ {#%&} <a>--"
AWKWARD = MARKUP + "\t\0\x1b\n\udcff\uffff\u202e\u2028 布 क 🧵"
SHOWN = MARKUP + 8 * "\ufffd" + " 布 क 🧵"


def draw_residuals(text, path):
    plot_residuals(np.array([[1.0], [1e-9]]), 1e-8, text, path)


def draw_coloring(text, path):
    """The text is the title, and the label of the hub that the caption names."""
    star = Mesh(lines=[[0, leaf] for leaf in range(1, 30)], labels=[text, *map(str, range(1, 30))])
    return plot_coloring(star, color_constraints(star.edges), path, of="edges", title=text)


@pytest.mark.parametrize("draw", [draw_residuals, pytest.param(draw_coloring, marks=pytest.mark.slow)])
def test_an_svg_holds_the_title_as_it_was_given(draw, tmp_path):
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        draw(AWKWARD, tmp_path / "a.svg")
    texts = [element.text or "" for element in ET.parse(tmp_path / "a.svg").iterfind(".//{*}text")]
    assert any(text.startswith(SHOWN) for text in texts)


@pytest.mark.slow
@pytest.mark.parametrize("draw", [draw_residuals, draw_coloring])
@pytest.mark.parametrize(("suffix", "start"), [("png", b"\x89PNG"), ("pdf", b"%PDF"), ("svg", b"<?xml")])
def test_every_format_takes_any_text(draw, suffix, start, tmp_path):
    draw(AWKWARD, path := tmp_path / f"a.{suffix}")
    assert path.read_bytes().startswith(start)


@pytest.mark.slow
def test_a_users_words_never_reach_tex():
    with matplotlib.rc_context({"text.usetex": True}):
        figure = draw_coloring(MARKUP, None)
    holders = [text for text in figure.findobj(Text) if "_cost_" in text.get_text()]
    assert len(holders) == 2 and not any(text.get_usetex() or text.get_parse_math() for text in holders)


@pytest.mark.parametrize("name", ["W" * 255, "$a$ " * 60, "布" * 80])
def test_a_long_name_is_wrapped_whole_within_the_figure(name):
    figure = Figure(figsize=(6, 4))
    title = figure.suptitle(wrapped(name, figure, 12), fontsize=12, parse_math=False)
    with warnings.catch_warnings(action="ignore"):
        assert title.get_window_extent().width < figure.bbox.width
    assert "".join(title.get_text().split()) == "".join(name.split())


def test_a_gifs_label_shows_a_mark_for_each_control_character(tmp_path):
    mesh = grid(2)

    def drawn(label):
        save_animation(mesh, [mesh.points], tmp_path / "a.gif", field=[[0, 1]], label=label, size=300)
        with Image.open(tmp_path / "a.gif") as gif:
            return np.array(gif)

    assert np.array_equal(drawn(AWKWARD), drawn(SHOWN))
    assert not np.array_equal(drawn(AWKWARD), drawn(MARKUP))
