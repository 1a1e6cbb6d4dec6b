"""From an empty page to a forecast, and what the page says when the server has trouble."""

import csv
import re
import sqlite3
from contextlib import closing, suppress

import psutil
import pytest
from playwright.sync_api import expect

from livegraft import Client
from livegraft.service.host.database import FILE_NAME
from tests.service.dashboard.drawing import DESKTOP, PHONE, chart, days

SHOPS = "=1+1", "Köln; Süd"
DROP = """([name, text]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([text], name));
    document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true, cancelable: true}));
}"""


@pytest.fixture(scope="module")
def searching(start_module_server):
    return start_module_server(evolvers=1)


def weekly_sales():
    lines = [
        f'{row["day"]},"{shop}",{100 + 40 * (at % 7 == 5) + row["x"]:.2f},{at % 4}'
        for at, row in enumerate(days(90))
        for shop in SHOPS
    ]
    return "\n".join(["Day,Shop,Sold,Staff", *lines, "2024-03-31,Bonn,plenty,1"])


@pytest.mark.parametrize("screen", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_from_a_dropped_file_to_a_downloaded_forecast(page, searching, screen):
    page.set_viewport_size(screen)
    page.goto(searching.url)
    expect(page.get_by_text("No model yet")).to_be_visible()
    page.evaluate(DROP, ["weekly sales.csv", weekly_sales()])
    expect(page.locator("#reading")).to_contain_text("Time 'Day': 2024-01-01")
    expect(page.get_by_label("One series for each")).to_have_value("Shop")
    page.get_by_label("Column to predict").select_option("Sold")
    expect(page.locator("#reading")).to_contain_text("Target 'Sold'")
    page.get_by_label("Use of Staff").select_option("ignore")
    expect(page.locator("#reading")).to_contain_text(re.compile("Ignored: 'Staff'.*1 row will be left out.*'plenty'"))
    page.get_by_role("button", name="Learn this file").click()

    expect(page.locator("#state")).to_have_text("Search finished", timeout=240_000)
    expect(page.locator("#progress")).to_contain_text("candidates tried")
    page.get_by_label("Steps").fill("7")
    page.wait_for_function("() => document.getElementById('fan').data?.[1].x.length === 7")
    fan = chart(page, "fan")
    assert fan["axis"] == "date" and fan["forecast"]["x"][0].startswith("2024-03-31")
    assert all(a <= b <= c for a, b, c in zip(fan["50%"]["y"], fan["80%"]["y"], fan["90%"]["y"], strict=True))
    assert chart(page, "step-errors")["model"]["x"][:3] == [1, 2, 3]

    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    assert download.value.suggested_filename == "weekly sales-forecast.csv"
    rows = list(csv.DictReader(download.value.path().read_text(encoding="utf-8").splitlines()))
    assert [row["stream"] for row in rows] == ["'=1+1"] * 7 + ["Köln; Süd"] * 7
    assert [float(row["prediction"]) for row in rows[:7]] == pytest.approx([100] * 6 + [140], abs=6)
    Client(searching.url).model("weekly sales").delete()


def test_a_file_that_cannot_be_learned_says_why_and_leaves_no_model(page, server):
    page.goto(f"{server.url}/#new")
    expect(page.locator("#drop")).to_be_visible()
    page.evaluate(DROP, ["empty.csv", ""])
    expect(page.get_by_role("alert")).to_contain_text("Could not read empty.csv")
    page.evaluate(DROP, ["unclear.csv", "day,y\n01/02/2024,1.5\n02/03/2024,2.5\n04/03/2024,2\n"])
    expect(page.locator("#reading .bad")).to_contain_text("day_first")
    expect(page.get_by_role("button", name="Learn this file")).to_be_disabled()
    page.get_by_text("More settings").click()
    page.get_by_label("01/02/2024 is in").select_option("February")
    expect(page.locator("#reading")).to_contain_text("2024-02-01")
    expect(page.get_by_role("button", name="Learn this file")).to_be_enabled()
    assert server.http.get("/v1/models/unclear").status_code == 404


def test_a_failing_evolver_says_so(page, searching):
    model = Client(searching.url).create("unlucky", target="y")
    page.goto(f"{searching.url}/#model=unlucky&tab=data")
    model.learn(days(300))
    for _ in range(300):
        if "failing" in page.locator("#state").text_content():
            break
        for worker in psutil.Process(searching.process.pid).children():
            with suppress(psutil.NoSuchProcess):
                worker.kill()
        page.wait_for_timeout(100)
    expect(page.locator("#progress")).to_contain_text(re.compile("in a row: .*ended with code"))
    model.delete()


def sign_in(page, token):
    page.get_by_label("Token").fill(token)
    page.get_by_role("button", name="Open").click()


def test_tokens_an_outage_and_a_damaged_model(page, start_server):
    server = start_server(token="write", read_token="read")
    page.goto(server.url)
    sign_in(page, "wrong")
    expect(page.get_by_role("alert")).to_contain_text("not valid")
    sign_in(page, "read")
    expect(page.locator("#first-steps")).to_contain_text(f"--url {server.url}/ --token WRITE_TOKEN")
    expect(page.get_by_text("read only")).to_be_visible()

    model = Client(server.url, token="write").create("first", target="y")
    expect(page.locator("#predictions")).to_contain_text("No labelled rows yet")
    model.learn(days(100))
    page.get_by_role("link", name="Network").click()
    expect(page.locator("#versions")).to_contain_text("rescaled")
    expect(page.get_by_role("button")).to_have_text(["Sign out"])
    page.get_by_role("button", name="Sign out").click()
    sign_in(page, "write")
    expect(page.get_by_role("button", name="Freeze")).to_be_visible()

    server.stop()
    page.get_by_role("button", name="Freeze").click()
    expect(page.locator("#failure")).to_have_text("Could not freeze: the server does not answer.")
    expect(page.locator("#trouble")).to_contain_text("out of date")

    with closing(sqlite3.connect(server.data / FILE_NAME)) as store, store:
        store.execute("UPDATE records SET checksum = 0")
    page.goto(start_server(data=server.data).url)
    expect(page.get_by_text("The model “first” is damaged")).to_be_visible()
    expect(page.locator("#absent")).to_contain_text("restore a backup")
