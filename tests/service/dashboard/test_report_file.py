"""The report of a backtest: one file, opened from the disk."""

import itertools
import json
import re
import subprocess
import sys
from base64 import b64encode

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect

from livegraft.service.samples import sales
from tests.service.dashboard.drawing import MARKUP, PHONE, chart, fleet, shop

# Of a PNG. The dots of the labels have this colour.
BLUE_PIXELS = """async (png) => {
    const image = await createImageBitmap(await (await fetch(`data:image/png;base64,${png}`)).blob());
    const canvas = new OffscreenCanvas(image.width, 700).getContext("2d");
    canvas.drawImage(image, 0, 0);
    const {data} = canvas.getImageData(0, 0, image.width, 700);
    const isBlue = (at) => [115, 149, 229].every((level, channel) => Math.abs(data[at + channel] - level) < 12);
    return data.filter((_, at) => at % 4 === 0 && isBlue(at)).length;
}"""


def backtest(table, folder, *options):
    """The report's address, and the summary."""
    table.write_csv(folder / "rows.csv")
    command = [sys.executable, "-m", "livegraft.service.cli", "backtest", "rows.csv", "--report", "report.html"]
    done = subprocess.run([*command, "--json", *options], cwd=folder, check=True, stdout=subprocess.PIPE)
    return (folder / "report.html").as_uri(), json.loads(done.stdout)


@pytest.fixture(scope="module")
def kiosk(tmp_path_factory):
    table = sales(500)["sales.csv"].rename({"Sold": MARKUP}).with_columns(Noise=np.random.default_rng(1).random(500))
    return backtest(table, tmp_path_factory.mktemp("kiosk"), "--target", MARKUP, "--time", "Date", "--horizon", "12")


def test_it_has_the_summarys_figures_and_the_network(page, kiosk):
    address, summary = kiosk
    page.goto(address)
    expect(page.locator("#subject")).to_contain_text(MARKUP)
    assert float(page.locator("#figures dd").first.inner_text()) == pytest.approx(summary["loss"], rel=0.01)
    expect(page.locator("#basis")).to_contain_text(re.compile("On 450 rows, 2021-02-23 to .* The baseline repeats"))
    expect(page.locator("#predictions .ytitle")).to_contain_text("<a href")
    for part in "#losses .js-line", "#subnets .evolved", "#edges .feeds", "#versions li", "#genome .start":
        expect(page.locator(part).first).to_be_attached()
    assert page.locator("body img, body a[href='/x']").count() == 0

    steps = summary["forecast"]["by_horizon"]
    assert chart(page, "step-errors")["model"]["y"] == [step["mae"] for step in steps] and len(steps) == 12
    assert chart(page, "step-hits")["coverage"]["y"] == [step["coverage"] for step in steps]

    drivers = page.locator("#drivers li > span:first-child").all_inner_texts()
    assert {"Temperature", "Date"} <= {name.split("\n")[0] for name in drivers[:3]} and "Noise" not in str(drivers)
    page.set_viewport_size(PHONE)
    page.wait_for_function("() => document.querySelector('#errors .main-svg').clientWidth < 360")


def luminance(colour):
    channels = np.array(re.findall(r"[\d.]+", colour)[:3], float) / 255
    return channels**2.2 @ [0.2126, 0.7152, 0.0722] + 0.05


def test_it_is_readable_in_the_dark_and_on_paper(page, kiosk):
    def contrast(part):
        mark = page.locator(part).first.evaluate("(node) => getComputedStyle(node).fill")
        card = page.locator("#file").evaluate("(node) => getComputedStyle(node).backgroundColor")
        return max(luminance(mark) / luminance(card), luminance(card) / luminance(mark))

    page.goto(kiosk[0])
    for media in "screen", "print":
        page.emulate_media(media=media, color_scheme="dark")
        assert contrast("#predictions .point") > 3 and contrast("#predictions .ytick text") > 4.5

    page.set_viewport_size({"width": 700, "height": 1000})
    cards = page.locator("section.card:visible").evaluate_all(
        "(cards) => cards.map((card) => [card.offsetTop, card.offsetHeight, card.scrollHeight, card.scrollWidth])"
    )
    assert all(top + height <= below[0] for (top, height, *_), below in itertools.pairwise(cards))
    assert all(content <= height and width <= 700 for _, height, content, width in cards)
    assert page.locator("#losses .main-svg").first.bounding_box()["width"] < 700
    assert 2 <= page.pdf().count(b"/Type /Page\n") <= 8


def test_firefox_draws_it(page, installed, kiosk, tmp_path):
    (tmp_path / "user.js").write_text('user_pref("network.dns.disabled", true);')
    command = [installed("firefox-esr", "firefox"), "--headless", "--no-remote", "--profile", tmp_path]
    subprocess.run([*command, "--screenshot", tmp_path / "shot.png", kiosk[0]], check=True, timeout=120)
    assert page.evaluate(BLUE_PIXELS, b64encode((tmp_path / "shot.png").read_bytes()).decode()) > 300


def test_every_stream_of_a_fleet_has_its_own_figures(page, tmp_path):
    options = "--target", "y", "--time", "day", "--stream", "shop", "--no-evolve"
    page.goto(backtest(pl.DataFrame(fleet(600, 12)), tmp_path, *options)[0])
    whole = float(page.locator("#figures dd").first.inner_text())
    page.get_by_label("Search streams").fill("003")
    expect(page.locator("#streams a")).to_have_text([shop(3)])
    page.locator("#streams a").click()
    page.reload()
    expect(page.locator("#scope b")).to_have_text(shop(3))
    assert float(page.locator("#figures dd").first.inner_text()) < whole / 3
    assert chart(page, "predictions")["axis"] == "date"
