"""The dashboard and the report, in a real browser."""

import os
import random
import shutil
import subprocess
import sys

import pytest
from playwright.sync_api import expect, sync_playwright

from livegraft import Client

MARKUP = "<img src=x onerror=alert(1)><a href='/x'>a</a></script>"
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("google-chrome")
    if not path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")
    with sync_playwright() as playwright:
        offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=path, args=[offline])


@pytest.fixture
def page(browser):
    """Fails the test on a script error, a blocked resource or a request that leaves this machine."""
    page = browser.new_page()
    faults = []
    own = "http://127.0.0.1:", "file:", "data:", "blob:"
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message))
    page.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
    yield page
    page.close()
    assert faults == []


def rows(column="x", count=300):
    draw = random.Random(0).random
    return [{column: (x := draw()), "y": 3 * x + draw()} for _ in range(count)]


def is_wider_than_the_screen(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")


def test_follows_swaps_and_can_freeze_and_roll_back(page, server, name):
    model = Client(server.url).create(name, target="y")
    model.learn(rows())
    before = model.network()
    page.goto(f"{server.url}/#model={name}")
    subnets = page.locator("#subnets > li")
    expect(subnets).to_have_count(len(before["subnets"]))
    expect(page.locator("#predictions .point")).to_have_count(96)

    added = model.swap(add=["y[7] y[9] mul"])["subnets"][-1]
    expect(page.locator("#subnets .manual .asks")).to_have_text(added["asks"])
    expect(page.locator("#losses .legend")).to_contain_text("swap")

    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_label(f"Roll back to version {before['version']}", exact=True).click()
    expect(page.locator("#versions li").first).to_contain_text("rollback")
    expect(subnets).to_have_count(len(before["subnets"]))
    page.get_by_role("button", name="Freeze").click()
    expect(page.get_by_role("button", name="Unfreeze")).to_be_visible()
    assert model.status()["frozen"]

    model.configure(frozen=False)
    many = model.swap(add=[f"y[{lag}]" for lag in range(10, 22)])["subnets"]
    expect(subnets).to_have_count(10)
    page.get_by_label("Subnets shown").select_option(label=f"all {len(many)}")
    expect(subnets).to_have_count(len(many))


def test_names_stay_text_on_a_narrow_screen(page, server, name):
    model = Client(server.url).create(name, target=MARKUP, stream="shop")
    column = MARKUP + "x" * 100
    model.learn(
        {column: row["x"], MARKUP: MARKUP * (row["y"] > 2) + "!", "shop": MARKUP * (at % 2) + "s"}
        for at, row in enumerate(rows())
    )
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(f"{server.url}/#model={name}")
    expect(page.locator("#inputs")).to_contain_text(column)
    expect(page.locator("#predictions .legend")).to_contain_text("right")
    expect(page.locator("#streams option")).to_have_count(3)
    assert page.locator("body img, body a").count() == 0
    assert not is_wider_than_the_screen(page)


def test_tokens_no_model_and_a_server_that_goes_away(page, start_server):
    server = start_server(token="write", read_token="read")
    page.goto(server.url)
    for token, answer in ("wrong", "not valid"), ("read", "No model yet"):
        page.get_by_label("Token").fill(token)
        page.get_by_role("button", name="Open").click()
        expect(page.get_by_text(answer)).to_be_visible()

    model = Client(server.url, token="write").create("first", target="y")
    expect(page.locator("#predictions")).to_contain_text("No labelled rows yet")
    model.learn(rows())
    model.swap(add=["y[7]"])
    expect(page.locator("#versions")).to_contain_text("manual")
    expect(page.get_by_role("button")).to_have_count(0)
    server.stop()
    expect(page.get_by_role("alert")).to_contain_text("does not answer")


def test_the_report_is_one_file(page, tmp_path):
    def livegraft(*arguments):
        subprocess.run([sys.executable, "-m", "livegraft.service.cli", *arguments], cwd=tmp_path, check=True)

    livegraft("sample", "sales", "--size", "400")
    sales = tmp_path / "sales.csv"
    sales.write_text(sales.read_text().replace("Sold", MARKUP))
    livegraft("backtest", "sales.csv", "--target", MARKUP, "--time", "Date", "--report", "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator("#subject")).to_contain_text(MARKUP)
    expect(page.locator("#predictions .ytitle")).to_contain_text("<a href")
    for part in "#losses .js-line", "#subnets .evolved", "#edges .feeds", "#versions li", "#genome .start":
        expect(page.locator(part).first).to_be_attached()
    assert page.locator("body img, body a").count() == 0
    assert not is_wider_than_the_screen(page)
