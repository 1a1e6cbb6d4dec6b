"""One real browser for all tests of the page and the report."""

import os
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from livegraft import Client
from tests.service.dashboard.drawing import DESKTOP

expect.set_options(timeout=30_000)


@pytest.fixture(scope="session")
def installed():
    """The path of the first of some programs that is there. Only CI must have them."""

    def find(*names):
        path = next(filter(None, map(shutil.which, names)), None)
        return path or (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{names[0]} is not installed")

    return find


@pytest.fixture(scope="module")
def only_tab(installed):
    """With the faults that it has shown. A new tab for each test would cost more than the test does."""
    path, faults = installed("chromium", "google-chrome"), []
    own, errors = ("http://127.0.0.1:", "file:", "data:", "blob:"), "Content Security Policy|WARN|Error: <"
    with sync_playwright() as playwright:
        offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = playwright.chromium.launch(executable_path=path, args=[offline, "--disable-gpu"])
        page = browser.new_page(has_touch=True)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: re.search(errors, message.text) and faults.append(message))
        page.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
        yield page, faults
        browser.close()


@pytest.fixture
def page(only_tab):
    """Fails the test on an error of a script or a chart, a request to elsewhere, or a page that is too wide."""
    page, faults = only_tab
    faults.clear()
    page.set_viewport_size(DESKTOP)
    page.emulate_media(media="null", color_scheme="light")
    yield page
    is_too_wide = page.evaluate("document.documentElement.scrollWidth > document.documentElement.clientWidth")
    page.unroute_all()
    page.goto("about:blank")
    assert faults == [] and not is_too_wide


@pytest.fixture
def create(server, name):
    """Makes the test's model on the shared server."""
    return lambda **settings: Client(server.url).create(name, **{"target": "y"} | settings)


@pytest.fixture
def visit(page, server, name):
    """Opens a view of the test's model."""
    return lambda view="": page.goto(f"{server.url}/#model={name}&{view}")
