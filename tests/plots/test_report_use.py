"""The report as people use it, on pages of more than twelve groups."""

import numpy as np
import pytest

from colorsweep.coloring import Coloring, color, color_constraints
from colorsweep.meshes import Mesh, beam, grid, load
from colorsweep.plots.palette import NUM_DISTINCT, palette

from ..samples import delaunay
from .pages import cells_of, marks_of, pressed, screenshot

pytestmark = pytest.mark.slow  # Each test opens a browser.

PHONE = (400, 800)


def volume(opened, size=(900, 560), **limits):
    mesh = beam(5, 5, 5)
    coloring = color_constraints(mesh.cells, **limits)
    assert coloring.num_colors > 12
    return opened(mesh, coloring, size=size, of="cells")


def graph(opened):
    return opened(Mesh(lines=delaunay(60).edges), Coloring(np.arange(60) % 15))


def camera(page):
    page.wait_for_timeout(400)
    page.wait_for_selector("#view[aria-busy=false]")
    return page.evaluate("cameraFrame()")


@pytest.mark.parametrize(("table", "name"), [("groups", "Color 1:"), ("busiest", "Vertex")])
def test_a_click_while_the_page_loads_is_shown_afterward(opened, table, name):
    page = volume(opened)
    page.add_init_script(
        """const read = Response.prototype.arrayBuffer;
        const released = new Promise((resolve) => (window.release = resolve));
        Response.prototype.arrayBuffer = function () { return released.then(() => read.call(this)); };"""
    )
    page.reload()
    page.locator(f"#{table} tr").nth(1).click()
    assert "Loading" in page.text_content("#status")
    page.evaluate("release()")
    page.wait_for_timeout(300)
    assert pressed(page)[0].startswith(name)
    assert "could not" not in page.text_content("#status") and (screenshot(page) < 200).any()


@pytest.mark.parametrize("key", ["Tab", "Shift+Tab"])
def test_on_a_phone_every_focused_row_is_in_sight(opened, key):
    page = volume(opened, PHONE)
    buttons = page.locator("td button")
    (buttons.first if key == "Tab" else buttons.last).focus()
    for _ in range(buttons.count() - 1):
        page.keyboard.press(key)
        assert page.evaluate(
            """() => { const box = document.activeElement.getBoundingClientRect();
            return document.elementFromPoint(box.x + 2, box.y + 8) === document.activeElement; }"""
        )


@pytest.mark.parametrize("scrolled", [0, 250])
def test_on_a_phone_a_second_click_in_place_shows_all_groups(opened, scrolled):
    page = volume(opened, PHONE)
    page.evaluate(f"scrollTo(0, {scrolled})")
    row = page.locator("#groups tr").nth(2)
    row.scroll_into_view_if_needed()
    box = row.bounding_box()
    for expected in (1, 0):
        page.mouse.click(box["x"] + 100, box["y"] + box["height"] / 2)
        assert len(pressed(page)) == expected and row.bounding_box()["y"] == box["y"]


def test_a_dimacs_graph_says_how_it_is_numbered_and_links_to_its_clique(opened, tmp_path):
    """The busiest vertices are the centers of stars, and it is a clique beside them that forces the count."""
    clique = [(a, b) for a in range(1, 15) for b in range(1, a)]
    stars = [(15 + 21 * star, 16 + 21 * star + leaf) for star in range(11) for leaf in range(20)]
    lines = [f"p edge 245 {len(clique + stars)}", *(f"e {a} {b}" for a, b in clique + stars)]
    (tmp_path / "graph.col").write_text("\n".join(lines) + "\n")
    mesh = load(tmp_path / "graph.col")
    page = opened(mesh, color(mesh))
    assert "DIMACS" in page.inner_text("#numbering") and "add 1" in page.inner_text("#numbering")
    page.click("#forcing")
    vertex = cells_of(page, "busiest")[10][1]
    assert int(vertex) < 14 and f"vertex {vertex} " in page.text_content("#bound")
    assert pressed(page)[0].startswith(f"Vertex {vertex}:") and list(marks_of(page)) == ["11"]


def test_an_overflow_is_explained_and_no_group_is_gray(opened):
    page = volume(opened, max_colors=14)
    assert "Solve these one at a time, never in parallel" in page.text_content("#limits")
    assert np.ptp(palette(NUM_DISTINCT), axis=1).min() > 0.12
    many = color_constraints(fan := [[0, leaf] for leaf in range(1, 301)], max_colors=290)
    page = opened(Mesh(lines=fan), many, of="edges")
    assert page.evaluate("[...range(290)].every((group) => shadeOf(group) !== shadeOf(OVERFLOW_GROUP))")


def test_a_shift_click_keeps_the_way_up_and_escape_works_from_a_table(opened):
    page = opened(grid(9), Coloring(np.arange(128) % 16), of="faces")
    page.evaluate("moveCamera(ORIGIN, [0, 0, 1.5], [-1, 0, 0])")
    before, box = camera(page), page.locator("#view").bounding_box()
    page.keyboard.down("Shift")
    page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    page.keyboard.up("Shift")
    after = camera(page)
    assert after["distance"] < 0.6 * before["distance"] and np.allclose(after["up"], [-1, 0, 0], atol=1e-3)
    page.locator("#busiest button").first.click()
    assert len(pressed(page)) == 1
    page.keyboard.press("Escape")
    assert pressed(page) == []


def test_zoom_has_limits_and_a_graph_stays_flat(opened):
    page = graph(opened)
    start, box = camera(page), page.locator("#view").bounding_box()
    page.focus("#view")
    for key in ["ArrowRight"] * 6 + ["+"] * 30:
        page.keyboard.press(key)
    near = camera(page)
    assert near["back"][2] > 0.999 and near["center"][0] < 0 and 0.05 < near["distance"] < 0.07
    page.mouse.move(box["x"] + 100, box["y"] + 100)
    page.mouse.down()
    page.mouse.move(box["x"] + 300, box["y"] + 200, steps=5)
    page.mouse.up()
    for _ in range(25):
        page.mouse.wheel(0, 3000)
        page.wait_for_timeout(30)
    far = camera(page)
    assert far["back"][2] > 0.999 and 2 < far["distance"] / start["distance"] < 4.1
