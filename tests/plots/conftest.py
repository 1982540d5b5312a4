import os
import shutil

import pytest

from colorsweep.plots import save_report


@pytest.fixture(scope="module")
def browser():
    missing = pytest.fail if os.environ.get("CI") else pytest.skip
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if program is None:
        missing("Chromium is not on PATH")
    try:
        from playwright.sync_api import sync_playwright
    except ImportError:
        missing("playwright is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=program,
            chromium_sandbox=not (hasattr(os, "geteuid") and os.geteuid() == 0),  # Root can't have one.
            args=["--enable-unsafe-swiftshader", "--disable-background-networking", "--disable-quic"],
            timeout=60_000,
        )


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a report. Afterwards, fails on any error, dialog or request that the page made."""
    context, faults = browser.new_context(offline=True, has_touch=True), []
    context.set_default_timeout(60_000)
    page, path = context.new_page(), tmp_path / "report.html"
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: request.url == path.as_uri() or faults.append(request.url))

    def open_report(mesh, coloring, size=(900, 560), **options):
        page.set_viewport_size(dict(zip(("width", "height"), size, strict=True)))
        save_report(mesh, coloring, path, **options)
        page.goto(path.as_uri())
        page.wait_for_selector("#view[aria-busy=false]")
        return page

    yield open_report
    context.close()
    assert faults == []
