"""The report, used in headless Chromium and judged by its text and its pixels."""

import base64
import json
import re
import zlib

import numpy as np
import pytest

from colorsweep.coloring import Coloring, color, color_constraints
from colorsweep.meshes import Mesh, beam, grid
from colorsweep.plots import buffers, save_report

from ..samples import delaunay
from .pages import cells_of, groups_seen, pixel_groups, pressed, screenshot, seen
from .test_plots import AWKWARD, KINDS, colored


@pytest.mark.slow
def test_dragging_rotates_and_a_click_isolates(opened):
    mesh = grid(12)
    page = opened(mesh, color(mesh))
    start = pixel_groups(page, 3)
    assert np.bincount(start[start >= 0]) / (start >= 0).sum() == pytest.approx([1 / 3] * 3, abs=0.03)

    page.mouse.move(200, 250)
    page.mouse.down()
    page.mouse.move(240, 250, steps=2)
    page.mouse.up()
    page.wait_for_timeout(300)  # The camera glides.
    turned = pixel_groups(page, 3)
    assert seen(turned) == [0, 1, 2]
    assert 0.1 < (turned >= 0).sum() / (start >= 0).sum() < 0.95  # A sheet that turns away looks smaller.

    page.locator("#groups tr").nth(1).click()
    alone = pixel_groups(page, 3)
    assert seen(alone) == [1]
    assert ((alone == 1) & (turned == 1)).sum() > 0.9 * (turned == 1).sum()
    page.locator("#groups tr").nth(1).click()
    assert groups_seen(page, 3) == [0, 1, 2]
    page.click("#reset")
    assert (pixel_groups(page, 3) == start).mean() > 0.99


@pytest.mark.slow
def test_the_figures_are_the_colorings(opened):
    plain = delaunay(300)
    mesh = Mesh(plain.points, faces=plain.faces, labels=1000 + np.arange(300))
    coloring = color(mesh, effort="fast")
    page = opened(mesh, coloring)
    assert page.inner_text("h1") == f"300 vertices in {coloring.colors.max() + 1} colors"
    assert f"lower bound is {coloring.lower_bound}," in page.inner_text("#bound")
    before, after = np.bincount(color(mesh, effort="fast", balance=None).colors), np.bincount(coloring.colors)
    assert [int(row[1]) for row in cells_of(page, "groups")] == before.tolist() != after.tolist()
    assert [int(row[3]) for row in cells_of(page, "groups")] == after.tolist()

    degrees = [len(set(mesh.faces[(mesh.faces == v).any(axis=1)].flat)) - 1 for v in range(300)]
    busiest = sorted(range(300), key=lambda v: -degrees[v])[:10]
    listed = [[int(cell) for cell in row[1:4]] for row in cells_of(page, "busiest")]
    assert listed[:10] == [[v, 1000 + v, degrees[v]] for v in busiest]
    assert page.locator("#view .annotation-text").all_text_contents() == [str(k + 1) for k in range(11)]


def test_the_page_opens_with_the_answer(opened):
    mesh = beam(5, 5, 5)
    coloring, counts = colored(mesh, "cells"), np.bincount(mesh.cells.ravel())
    page = opened(mesh, coloring, of="cells")
    assert f"{counts.max()} cells meet at vertex {counts.argmax()}" in page.inner_text("header")
    assert page.inner_text("#extremes") == f"Every group has {len(mesh.cells) // coloring.num_colors} cells."
    assert page.inner_text("#count") == f"Scroll for all {coloring.num_colors} groups."
    sizes = (uneven := color(grid(4), balance=None)).sizes
    assert sorted(sizes) == [5, 5, 6]
    assert opened(grid(4), uneven).inner_text("#extremes") == (
        f"Lightest: color {sizes.argmin()} and 1 more, with 5 vertices. "
        f"Heaviest: color {sizes.argmax()}, with 6 vertices."
    )


@pytest.mark.slow
def test_a_bound_on_clusters_is_said_to_be_one(opened):
    mesh = grid(6)
    text = opened(mesh, color_constraints(mesh.edges, cluster=8), of="edges").inner_text("#bound")
    assert "Optimal for these clusters" in text and "no coloring" not in text.lower()


@pytest.mark.slow
def test_a_miss_is_marked_with_its_digits_and_no_target_has_no_word_of_balancing(opened):
    mesh = grid(100)  # 3,334, 3,333 and 3,333.
    page = opened(mesh, color(mesh, balance=1.0001))
    assert "target of 1.0001 was missed; the ratio is 1.0003" in page.inner_text("#missed")
    assert "1.0003 after" in page.inner_text("#ratios") and page.is_visible("#missed")
    page = opened(grid(4), color(grid(4), balance=None))
    assert not re.search("balanc|before|after", page.inner_text("body"), re.IGNORECASE)
    assert not page.is_visible("#missed") and page.inner_text("#count") == ""


@pytest.mark.slow
def test_busy_vertices_count_the_conflicts_that_were_colored_and_their_ties(opened):
    mesh = grid(9)
    page = opened(mesh, color(mesh, bending=True))
    counts = [len(set(mesh.hinges[(mesh.hinges == v).any(axis=1)].flat)) - 1 for v in range(81)]
    assert [int(row[2]) for row in cells_of(page, "busiest")[:10]] == [max(counts)] * 10 == [12] * 10
    assert f"tied at 12 with {counts.count(12) - 10} vertices" in page.inner_text("#ranking")


@pytest.mark.slow
def test_the_overflow_and_fixed_colors_have_their_rows(opened):
    mesh = grid(6)
    fixed = np.where(np.arange(len(mesh.edges)) == 0, 2, -1)
    coloring = color_constraints(mesh.edges, max_colors=4, fixed=fixed)
    page = opened(mesh, coloring, of="edges")
    assert [row[-1] for row in cells_of(page, "groups")] == ["0", "0", "1", "0"]
    assert re.search(
        f"overflow of {len(coloring.overflow)} edges.*Fixed colors: 1 edge", page.inner_text("#limits")
    )
    page.locator("#overflow tr").click()
    assert pressed(page) == [f"The overflow: {len(coloring.overflow)} edges"] and groups_seen(page, 4) == []


@pytest.mark.slow
def test_names_stay_text(opened):
    names = [
        "</script><script>alert(1)</script>",
        "<!--<script>",
        "<img src=x onerror=alert(2)>",
        '<a href="x">a</a><br><b>b</b> %{x} $data $$x^2$$ &amp;',
    ]
    title = "</title></h1>" + " ".join(names)
    mesh = Mesh(lines=[[0, 1], [1, 2], [2, 3], [3, 0]], labels=names)
    page = opened(mesh, color(mesh), title=title + "\udcff")
    assert page.title() == page.text_content("h1") == f"{title}\ufffd: 4 vertices in 2 colors"
    assert [row[2] for row in cells_of(page, "busiest")] == names
    assert (page.locator("script").count(), page.locator("img, a, b").count()) == (3, 0)
    assert groups_seen(page, 2) == [0, 1]


@pytest.mark.slow
def test_an_isolated_group_shows_its_buried_cells(opened):
    mesh = beam(7, 7, 7)
    middles = mesh.points[mesh.cells].mean(axis=1)
    page = opened(mesh, Coloring((np.abs(middles - 0.25).max(axis=1) < 0.08).astype(int)), of="cells")
    assert groups_seen(page, 2) == [0]
    page.locator("#groups tr").nth(1).click()
    image = screenshot(page)
    warmth = image[:, :, 0] - image[:, :, 2]  # Group 0 is blue and group 1 orange, here behind a gray veil.
    assert ((warmth > 60).sum() > 100, (warmth < -60).sum()) == (True, 0)


@pytest.mark.slow
def test_a_graphs_edges_are_isolated(opened):
    mesh = Mesh(lines=grid(5).edges)
    page = opened(mesh, colored(mesh, "edges"), of="edges")
    assert groups_seen(page, 6) == list(range(6))
    page.locator("#groups tr").nth(3).click()
    assert groups_seen(page, 6) == [3]


@pytest.mark.slow
def test_a_large_mesh_has_an_exact_close_up(opened):
    mesh = grid(200)
    page = opened(mesh, color(mesh))
    assert "close-up is exact" in page.inner_text("#note")
    page.locator("#busiest tr").first.click()
    groups = pixel_groups(page, 3)
    assert np.bincount(groups[groups >= 0]) / (groups >= 0).sum() == pytest.approx([1 / 3] * 3, abs=0.03)
    assert "nearest triangles" in page.inner_text("#note")


@pytest.mark.slow
def test_an_empty_mesh_has_a_page(opened):
    assert opened(Mesh(), color(Mesh())).inner_text("h1") == "0 vertices in 0 colors"


def data_in(path):
    return json.loads(re.search('type="application/json">(.*?)</script>', path.read_text("utf-8"))[1])


def unpacked(text, dtype):
    return np.frombuffer(zlib.decompress(base64.b64decode(text)), dtype)


@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_meshes_have_reports(name, tmp_path):
    for of in KINDS:
        coloring = colored(AWKWARD[name], of)
        save_report(AWKWARD[name], coloring, tmp_path / "a.html", of=of)
        data = data_in(tmp_path / "a.html")
        assert data["after"] == np.bincount(coloring.colors).tolist()
        assert (np.abs(unpacked(data["floats"]["points"], "<f4")) <= 0.5).all()


def test_too_many_triangles_are_merged_and_keep_their_area(monkeypatch, tmp_path):
    monkeypatch.setattr(buffers, "MOST_TRIANGLES", 5000)
    save_report(grid(150), color(grid(150)), tmp_path / "a.html")
    data = data_in(tmp_path / "a.html")
    points = unpacked(data["floats"]["points"], "<f4").reshape(-1, 3)
    a, b, c = points[unpacked(data["integers"]["triangles"], "<i4").reshape(-1, 3).T]
    assert 2500 < len(a) <= 5000
    assert np.cross(b - a, c - a)[:, 2].sum() / 2 == pytest.approx(1, abs=0.05)
    assert "simplified" in data["note"]


def test_the_page_keeps_the_viewers_license_and_is_html_only(tmp_path):
    save_report(grid(2), color(grid(2)), tmp_path / "a.HTML")
    page = (tmp_path / "a.HTML").read_text("utf-8")
    assert re.search(r"<pre>[^<]*Plotly[^<]*Permission is hereby granted", page)
    with pytest.raises(ValueError, match="extension"):
        save_report(grid(2), color(grid(2)), tmp_path / "a.obj")
    assert [path.name for path in tmp_path.iterdir()] == ["a.HTML"]
