"""Reading a report by its text and its pixels."""

import io

import numpy as np
from PIL import Image
from scipy.ndimage import distance_transform_edt

from .test_plots import groups_in


def screenshot(page):
    page.wait_for_selector("#view[aria-busy=false]")
    shot = page.screenshot(clip=page.locator("#view").bounding_box())
    return np.array(Image.open(io.BytesIO(shot)).convert("RGB"), int)


def pixel_groups(page, count):
    return groups_in(screenshot(page), count)


def seen(groups):
    return np.flatnonzero(np.bincount(groups[groups >= 0]) > 30).tolist()


def groups_seen(page, count):
    return seen(pixel_groups(page, count))


def cells_of(page, table):
    return [row.locator("td").all_text_contents() for row in page.locator(f"#{table} tr").all()]


def spot_of(page, group, count):
    """In the window, a pixel amid that group's color."""
    rows, columns = np.unravel_index(
        (room := distance_transform_edt(pixel_groups(page, count) == group)).argmax(), room.shape
    )
    box = page.locator("#view").bounding_box()
    return box["x"] + int(columns), box["y"] + int(rows)


def pressed(page):
    page.wait_for_selector("#view[aria-busy=false]")
    return [button.get_attribute("aria-label") for button in page.locator("[aria-pressed=true]").all()]


def marks_of(page):
    """The box of each mark that is drawn, by its number."""
    page.wait_for_selector("#view[aria-busy=false]")
    return page.evaluate(
        """Object.fromEntries([...document.querySelectorAll('.annotation circle:last-of-type')].map(
            (circle) => [circle.nextSibling.textContent, circle.getBoundingClientRect().toJSON()]))"""
    )
