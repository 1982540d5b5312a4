"""What is said of a coloring is true, and is the same everywhere."""

import html
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from colorsweep.coloring import Coloring, color, color_constraints
from colorsweep.coloring.advice import describe_missed_target, ratio_text
from colorsweep.meshes import Mesh, beam, grid, load
from colorsweep.plots import captions, plot_coloring
from colorsweep.plots.hubs import Hubs

WHEEL = Mesh(lines=[[8, 7], *([3, k] for k in (0, 1, 2, 4, 5)), [0, 1], [1, 2], [2, 4], [4, 5], [5, 0]])
SHEET, BLOCK = grid(4), beam(2, 2, 2)
SPOKES = Mesh(lines=[[0, k] for k in range(1, 9)] + [[1, 2]])


@pytest.mark.parametrize(
    ("mesh", "of", "options", "words"),
    [
        (WHEEL, "vertices", {}, "^Optimal: .* 4, since vertex 3 and the 5 vertices that it conflicts with"),
        (Mesh(cells=BLOCK.cells[:1]), "vertices", {}, "the 4 vertices of cell 0 all conflict"),
        (SHEET, "vertices", {"max_group_size": 2}, "8 within these limits, .* only 2 vertices"),
        (SHEET, "vertices", {"fixed": [7] + [-1] * 15}, "fixed to color 7"),
        (WHEEL, "vertices", {"max_colors": 3}, "vertex 3 .* An overflow can't be avoided"),
        (SPOKES, "edges", {}, "8 edges meet at vertex 0"),
        (SPOKES, "edges", {"static": [0]}, "2 edges meet at vertex 1"),
        (SHEET, "edges", {"static": [5]}, "6 edges meet at vertex 6"),
        (SHEET, "edges", {"cluster": 4}, r"for these clusters.* \d clusters meet at vertex"),
    ],
)
def test_the_cause_of_the_bound_is_named(mesh, of, options, words):
    coloring = color(mesh, **options) if of == "vertices" else color_constraints(mesh.edges, **options)
    assert re.search(words, captions.explain_color_count(Hubs(mesh, coloring, of)))


def test_someone_elses_colors_are_not_called_optimal():
    assert "Optimal" not in captions.explain_color_count(Hubs(SHEET, Coloring(np.arange(16)), "vertices"))


@pytest.mark.parametrize("options", [{}, {"bending": True}, {"distance": 2}])
def test_counts_are_those_of_the_conflict_graph(options, tmp_path):
    linked = np.eye(16, dtype=int)
    for row in SHEET.hinges if "bending" in options else SHEET.faces:
        linked[np.ix_(row, row)] = 1
    expected = (np.linalg.matrix_power(linked, options.get("distance", 1)) > 0).sum(axis=1) - 1
    color(SHEET, **options).save(tmp_path / "a.json")
    hubs = Hubs(SHEET, Coloring.load(tmp_path / "a.json"), "vertices")
    assert hubs.counts.tolist() == [len(hubs.items_at(v)) for v in range(16)] == expected.tolist()


@given(st.integers(1, 9), st.integers(1, 9), st.floats(1e-9, 1))
def test_a_missed_ratio_never_looks_met(digit, places, excess):
    target = 1 + digit / 10**places
    assert float(ratio_text(target + excess, target)) > target


def test_the_lightest_and_heaviest_go_by_weight():
    said = captions.describe_extremes(Coloring(np.array([0, 0, 1, 3, 4]), weights=[1, 1, 9.5, 2, 3]))
    assert (
        said == "Lightest: color 0 and 1 more, with a weight of 2. Heaviest: color 1, with a weight of 9.5. "
        "That leaves out 1 unused color."
    )


def test_advice_is_only_what_could_help():
    one_heavy_item = color(SHEET, weights=np.where(np.arange(16) == 3, 99, 1))
    assert "Item 3 alone" in describe_missed_target(one_heavy_item)
    star = [[0, k] for k in range(1, 20)]
    assert "effort" in describe_missed_target(color(star, effort="fast"))
    assert "effort" not in describe_missed_target(color(star, effort="best"))


def test_the_command_the_plot_and_the_page_agree(command, tmp_path):
    _, out, (missed,) = command("color sheet.obj --of faces --balance 1.0001 --report a.html -o a.npz")
    page = html.unescape((tmp_path / "a.html").read_text("utf-8").partition("</header>")[0])
    figure = plot_coloring(load("sheet.obj"), Coloring.load("a.npz"), of="faces")
    plot = " ".join(" ".join(text.get_text() for text in figure.texts).split())
    said = re.search(r"\d+ faces meet at vertex \d+", out)[0], re.search("Lightest.*", out)[0]
    for sentence in (*said, missed.partition("the balance ")[2]):
        assert len(sentence) > 20 and sentence in page and sentence in plot
