"""The report's view: on volumes, in small windows, and by touch and keyboard."""

import itertools

import numpy as np
import pytest

from colorsweep.coloring import Coloring, color
from colorsweep.meshes import Mesh, beam, grid

from .pages import cells_of, groups_seen, marks_of, pixel_groups, pressed, screenshot, seen, spot_of
from .test_plots import colored

QUARTERS = Coloring(np.array([0, 0, 1, 1, 2, 2, 3, 3]))

pytestmark = pytest.mark.slow  # Each test opens a browser.


def test_a_buried_vertex_is_shown_with_just_its_cells(opened):
    mesh = beam(7, 7, 7)
    hub = np.bincount(mesh.cells.ravel()).argmax()
    page = opened(mesh, Coloring((mesh.cells == hub).any(axis=1).astype(int)), of="cells")
    assert groups_seen(page, 2) == [0] and "1" not in marks_of(page)
    page.locator("#busiest tr").first.click()
    image = screenshot(page)
    warmth = image[:, :, 0] - image[:, :, 2]  # Its cells are orange, and the others blue.
    assert (warmth > 60).mean() > 0.03 and not (warmth < -60).any()
    assert list(marks_of(page)) == ["1"]


def test_vertices_that_are_cut_away_have_no_marks(opened):
    mesh = beam(7, 7, 7)
    corner = int(mesh.points.sum(axis=1).argmax())
    mesh.cells = np.vstack([mesh.cells, *[mesh.cells[(mesh.cells == corner).any(axis=1)]] * 40])
    page = opened(mesh, colored(mesh, "cells"), of="cells")
    rank = [int(row[1]) for row in cells_of(page, "busiest")].index(corner)
    assert str(rank + 1) not in marks_of(page)


def test_a_click_on_an_isolated_dot_brings_all_back(opened):
    mesh = beam(4, 4, 4)
    page = opened(mesh, coloring := colored(mesh, "cells"), of="cells")
    page.locator("#groups tr").nth(1).click()
    image, box = screenshot(page), page.locator("#view").bounding_box()
    rows, columns = np.nonzero(image[:, :, 0] - image[:, :, 2] > 60)
    page.mouse.click(box["x"] + int(columns[len(rows) // 2]), box["y"] + int(rows[len(rows) // 2]))
    assert pressed(page) == [] and len(groups_seen(page, coloring.num_colors)) > 3


def test_two_clicks_in_one_place_isolate_and_return_in_a_small_window(opened):
    page = opened(grid(3), QUARTERS, size=(600, 700), of="faces")
    spot, box = spot_of(page, 3, 4), page.locator("#view").bounding_box()
    page.mouse.click(*spot)
    assert groups_seen(page, 4) == [3] and page.locator("#view").bounding_box() == box
    page.mouse.click(*spot)
    assert groups_seen(page, 4) == [0, 1, 2, 3]


@pytest.mark.parametrize("size", [(420, 700), (420, 400)])
def test_a_narrow_window_shows_the_close_up_and_all_of_the_note(size, opened):
    page = opened(mesh := beam(4, 4, 4), color(mesh), size=size)
    page.locator("#busiest tr").last.click()
    assert len(pressed(page)) == 1
    for part in ("#view", "#reset", "#note"):
        box = page.locator(part).bounding_box()
        assert box["y"] > -1 and box["y"] + box["height"] < size[1] + 1
    assert page.evaluate("document.documentElement.scrollWidth") <= size[0]
    assert page.eval_on_selector("footer", "(footer) => footer.scrollHeight <= footer.clientHeight")


def test_a_tap_isolates_the_group_there(opened):
    page = opened(grid(3), QUARTERS, of="faces")
    for group, spot in {group: spot_of(page, group, 4) for group in (0, 2)}.items():
        page.touchscreen.tap(*spot)
        assert groups_seen(page, 4) == [group]
        page.touchscreen.tap(*spot)
        assert pressed(page) == []


def test_a_pinch_zooms(opened):
    page = opened(grid(3), QUARTERS, of="faces")
    start, fingers = (pixel_groups(page, 4) >= 0).sum(), page.context.new_cdp_session(page)
    for kind, spread in (("Start", 100), ("Move", 75), ("Move", 50), ("End", 0)):
        points = [{"x": 230 + side * spread, "y": 300} for side in (-1, 1) if spread]
        fingers.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})
        page.wait_for_timeout(150)
    assert (pixel_groups(page, 4) >= 0).sum() / start == pytest.approx(0.25, abs=0.05)


def test_a_graphs_close_up_has_just_the_edges_at_the_vertex(opened):
    mesh = Mesh(lines=grid(5).edges)
    page = opened(
        mesh, Coloring((mesh.edges == np.bincount(mesh.edges.ravel()).argmax()).any(axis=1) * 1), of="edges"
    )
    page.locator("#busiest tr").first.click()
    assert groups_seen(page, 2) == [1]


def test_a_graphs_dots_and_lines_can_be_picked(opened):
    mesh = Mesh(lines=[[0, 1], [1, 2], [2, 0]])
    for of in ("vertices", "edges"):
        page = opened(mesh, colored(mesh, of), of=of)
        page.mouse.click(*spot_of(page, 1, 3))
        assert groups_seen(page, 3) == [1]


def test_the_keyboard_alone_turns_zooms_and_chooses(opened):
    page = opened(grid(3), QUARTERS, of="faces")

    def area_after(*keys):
        for key in keys:
            page.keyboard.press(key)
            page.wait_for_timeout(150)
        return (pixel_groups(page, 4) >= 0).sum()

    start = area_after("Tab")
    assert page.evaluate("document.activeElement.id") == "view"
    assert area_after("-") / start == pytest.approx(0.64, abs=0.06)
    assert area_after("+", *["ArrowRight"] * 4) / start < 0.8
    assert area_after("Escape") / start == pytest.approx(1, abs=0.01)
    area_after("Tab", "Tab", "Tab", "Enter")
    assert pressed(page) == ["Color 1: 2 faces"]
    names = [button.get_attribute("aria-label") for button in page.locator("td button").all()]
    assert len(set(names)) == len(names) and names[4] == "Vertex 4: 6 faces, mark 1"


def test_a_close_up_stands_out_hides_the_far_sides_marks_and_returns(opened):
    """Two sheets, one behind the other, whose busiest vertices are close together."""
    sheet = grid(30)
    hubs = [435, 436, 465, 466, 464]
    spokes = [[first + hub, first + k] for first in (0, 900) for hub in hubs for k in range(20)]
    points = np.vstack([sheet.points, sheet.points - [0, 0, 0.3]])
    mesh = Mesh(points, faces=np.vstack([sheet.faces, sheet.faces + 900]), lines=spokes)
    page = opened(mesh, color(mesh))
    start = screenshot(page)
    page.locator("#busiest tr").first.click()
    marks = marks_of(page)
    assert sorted(marks) == list("12345") and pressed(page)[0].startswith("Vertex 435")
    assert page.locator(".chosen").text_content() == "1"
    for one, other in itertools.combinations(marks.values(), 2):
        assert np.hypot(one["x"] - other["x"], one["y"] - other["y"]) > 19
    page.locator("#busiest tr").first.click()
    assert pressed(page) == [] and (screenshot(page) == start).mean() > 0.99
    assert seen(pixel_groups(page, 3)) == [0, 1, 2]
