"""A model's page, in a real browser."""

import random
import re

import pytest
from playwright.sync_api import expect

from livegraft import Client, ServerError
from tests.service.dashboard.drawing import MARKUP, PHONE, chart, days, fleet, shop


def tab(page, title):
    page.get_by_role("navigation").get_by_role("link", name=title).click()


def confirm(page, verb):
    page.get_by_role("dialog").get_by_role("button", name=verb).click()


def test_follows_swaps_and_can_freeze_and_roll_back(page, create, visit):
    model = create(time="day")
    model.learn(days(300))
    before = model.network()
    visit("tab=network")
    subnets, newest = page.locator("#subnets > li"), page.locator("#versions li").first
    expect(subnets).to_have_count(len(before["subnets"]))

    inputs = next(each["id"] for each in before["subnets"] if "x" in each["reads"])
    added = model.swap(add=["y[7] y[9] mul"], remove=[inputs])["subnets"][-1]
    expect(page.locator("#subnets .manual .asks")).to_have_text(added["asks"])
    expect(page.locator("#losses .legend")).to_contain_text("swap")
    page.get_by_label(f"Roll back to version {before['version']}", exact=True).click()
    confirm(page, "Roll back")
    expect(newest).to_contain_text(f"rollback to version {before['version']}")
    worse, restored = model.versions()[-2:]
    assert (restored["loss_before"], restored["loss_after"]) == pytest.approx(
        (worse["loss_after"], worse["loss_before"])
    )
    expect(newest).to_contain_text(re.compile(r"RMSE (0\.[89]|1\.)\d+ → 0\.[23]\d+ on the same recent rows"))

    expect(page.get_by_label("Roll back to version 1", exact=True)).to_be_visible()
    expect(page.get_by_label("Roll back to version 0", exact=True)).to_have_count(0)
    with pytest.raises(ServerError, match="version 0 has no subnets"):
        model.rollback(0)

    page.get_by_role("button", name="Freeze").click()
    expect(page.get_by_role("button", name="Unfreeze")).to_be_visible()
    assert model.status()["frozen"]


def test_a_loss_of_nothing_is_zero_and_a_swap_that_looks_worse_says_why(page, create, visit):
    model = create()
    model.learn([{"x": at, "y": "same"} for at in range(50)])
    model.swap(add=['x["x"] abs'])
    visit("tab=network")
    expect(page.locator("#versions .losses").first).to_have_text(re.compile(r"^Log loss 0[.\d]* → 0[.\d]* on the same"))

    # A search makes such a swap only by chance.
    worse = model.versions()[-1] | {"cause": "evolved", "loss_before": 7.4e-17, "loss_after": 0.25}
    page.route("**/versions", lambda route: route.fulfill(json={"versions": [worse]}))
    page.reload()
    expect(page.locator("#versions .losses")).to_contain_text("0 → 0.250 on the same recent rows. It was chosen for")


def test_every_subnet_and_version_can_be_reached(page, create, visit):
    model = create()
    model.learn(days(40))
    many = model.swap(add=[f"y[{lag}]" for lag in range(10, 22)])["subnets"]
    for _ in range(101):
        version = model.swap()["version"]
    visit("tab=network")
    expect(page.locator("#subnets > li")).to_have_count(10)
    page.get_by_label("Subnets shown").select_option(label=f"all {len(many)}")
    page.get_by_role("link", name="older versions").click()
    page.reload()
    expect(page.locator("#versions li")).to_have_count(version + 1)
    expect(page.locator("#subnets > li")).to_have_count(len(many))
    shares = [int(text[:-1]) for text in page.locator("#subnets .share").all_inner_texts()]
    assert shares == sorted(shares, reverse=True)


def test_a_threshold_is_in_its_columns_units_and_a_what_if_has_its_reasons(page, create, visit):
    draw = random.Random(0)
    prices = [draw.uniform(40, 110) for _ in range(400)]
    model = create(target="sold", ordered=False)
    model.learn(
        {"price": price, "noise": draw.random(), "sold": draw.gauss(90 - 50 * (price > 80))} for price in prices
    )
    scale = model.network()["scales"]["price"]
    model.swap(add=[f'x["price"] threshold[{(80 - scale["centre"]) / scale["spread"]}]'])
    visit("tab=network")
    expect(page.locator("#subnets .asks").first).to_contain_text(re.compile(r"price is above 80\b"))

    tab(page, "Overview")
    expect(page.locator("#drivers li")).to_have_text([re.compile("price.*more lowers it")])
    tab(page, "What if")
    for price, answer, reason in ("60", r"^(89|90)\.", r"price\+"), ("95", r"^(39|40)\.", "price\N{MINUS SIGN}"):
        page.get_by_label("price").fill(price)
        expect(page.locator("#answer b")).to_have_text(re.compile(answer))
        expect(page.locator("#reasons li").first).to_have_text(re.compile(reason))
    page.reload()
    expect(page.get_by_label("price")).to_have_value("95")


def test_a_classifier_that_misses_the_rare_class_shows_it(page, create, visit):
    draw = random.Random(0).random
    model = create(ordered=False)
    model.learn({"x": draw(), "y": "fraud" if draw() < 0.03 else "fine"} for _ in range(2000))
    [rare] = (each for each in model.report()["by_class"] if each["class"] == "fraud")
    visit()
    expect(page.locator("#figures > div").first).to_contain_text(f"Found of “fraud”0 of {rare['rows']}")
    expect(page.locator("#figures > div").last).to_have_text(re.compile(r"Accuracy(9\d\.\d%)\1 with the commonest"))
    expect(page.locator("#confusion tbody tr").last).to_have_text(f"fraud{rare['rows']}0")
    expect(page.locator("#thresholds tbody tr").last).to_contain_text(f"0 of {rare['rows']}")
    assert max(chart(page, "calibration")["model"]["x"]) < 0.5


def test_a_fleet_is_searched_and_the_address_holds_a_streams_view(page, create, visit):
    model = create(time="day", stream="shop")
    model.learn(fleet(600, 20))
    visit()
    expect(page.locator("#streams-note")).to_contain_text("600 streams")
    assert int(page.locator("#streams a").first.inner_text()[-3:]) > 400
    page.get_by_label("Search streams").fill("HOUSE 01")
    expect(page.locator("#streams a")).to_have_count(10)
    page.get_by_role("link", name=shop(12), exact=True).click()
    page.reload()
    expect(page.locator("#scope b")).to_have_text(shop(12))
    expect(page.get_by_label("Search streams")).to_have_value("HOUSE 01")
    own, whole = model.report(stream=shop(12))["overall"]["loss"], model.report()["overall"]["loss"]
    assert float(page.locator("#figures dd").first.inner_text()) == pytest.approx(own, rel=0.01) and own < whole / 3

    visit("stream=nowhere")
    expect(page.get_by_text("has no stream “nowhere”")).to_be_visible()
    page.get_by_role("link", name="Show all streams").click()
    expect(page.locator("#figures")).to_be_visible()


@pytest.mark.parametrize("count", [30, 48])
def test_the_losses_of_a_few_rows_are_dated_and_reach_the_last(page, create, visit, count):
    rows = days(count)
    create(time="day").learn(rows)
    visit()
    for title, name in ("Overview", "errors"), ("Network", "losses"):
        tab(page, title)
        drawn = chart(page, name)
        assert drawn["axis"] == "date" and len(drawn["model"]["x"]) >= 10
        assert drawn["model"]["x"][-1].startswith(rows[-1]["day"])


def test_a_huge_first_loss_flattens_nothing_and_a_bad_last_block_shows(page, create, visit):
    rows = days(1203)
    rows[1]["y"] = 1e6
    rows[-1]["y"] = 1e3
    create(time="day").learn(rows)
    visit("tab=network")
    drawn = chart(page, "losses")
    assert drawn["top"] < 10
    assert drawn["off the scale"]["x"][0] < "2024-02" and drawn["off the scale"]["x"][-1].startswith(rows[-1]["day"])


def test_a_batch_is_added_and_undone_and_its_odd_row_is_listed(page, create, visit):
    model = create(time="day")
    model.learn(days(200))
    visit("tab=data")
    expect(page.locator("#batches tbody tr")).to_have_count(1)
    file = {"name": "late.csv", "mimeType": "", "buffer": b"day,x,y\n2024-07-19,0.5,77\n"}
    page.get_by_label("File to add").set_input_files(file)
    expect(page.locator("#added")).to_contain_text("Learned 1 row as batch 2")
    tab(page, "Overview")
    expect(page.locator("#oddest tbody tr").first).to_contain_text("2024-07-1977")
    page.go_back()
    page.get_by_label("Undo batch 2").click()
    confirm(page, "Forget")
    expect(page.locator("#batches tbody tr")).to_have_count(1)
    assert model.status()["rows_learned"] == 200


def test_a_forecast_follows_a_file_of_future_inputs(page, create, visit):
    create(time="day").learn(days(200))
    visit("tab=forecast")
    expect(page.locator("#forecast-note")).to_contain_text("The inputs keep their last values: x")
    file = {"name": "plan.csv", "mimeType": "", "buffer": b"day,x\n2024-07-19,0\n2024-07-20,1\n"}
    page.get_by_label("File of future inputs").set_input_files(file)
    expect(page.locator("#forecast-note")).to_contain_text("from plan.csv")
    assert chart(page, "fan")["forecast"]["y"] == pytest.approx([0.5, 3.5], abs=0.4)


def test_a_model_that_has_gone_is_not_replaced_by_another(page, server, create, visit, name):
    other = Client(server.url).create(f"a-{name}", target="y")
    model = create()
    visit()
    expect(page.get_by_role("button", name="Freeze")).to_be_visible()
    model.delete()
    expect(page.get_by_text(f"There is no model “{name}”")).to_be_visible()
    page.reload()
    expect(page.get_by_text(f"There is no model “{name}”")).to_be_visible()
    expect(page.get_by_role("button", name="Freeze")).to_have_count(0)
    other.delete()


def test_on_a_slow_link_the_old_models_controls_go_at_once(page, server, create, visit, name):
    other = Client(server.url).create(f"a-{name}", target="y")
    create().learn(days(100))
    visit("tab=network")
    expect(page.get_by_role("button", name="Roll back").first).to_be_visible()
    held = []
    page.route("**/v1/**", lambda route: held.append(route))
    page.get_by_label("Model", exact=True).select_option(other.name)
    expect(page.get_by_role("button", name=re.compile("Roll back|Freeze"))).to_have_count(0)
    page.unroute("**/v1/**")
    expect(page.locator("#progress")).to_contain_text("0 rows learned")
    other.delete()


def test_a_model_remade_while_the_tab_is_hidden_has_only_its_own_swaps(page, create, visit):
    def remade(rows, spec):
        model = create()
        model.learn(days(rows))
        model.swap(add=[spec])
        return model

    def hide(is_hidden):
        page.evaluate(
            "(value) => void Object.defineProperty(document, 'hidden', {value, configurable: true})", is_hidden
        )

    old = remade(100, "y[7]")
    visit("tab=network")
    assert chart(page, "losses")["swap"]["x"] == [100]
    hide(True)
    old.delete()
    remade(300, "y[9]")
    hide(False)
    expect(page.locator("#versions li").first).to_contain_text("row 300")
    assert chart(page, "losses")["swap"]["x"] == [300]


def test_on_a_phone_a_swipe_scrolls_and_long_names_stay_whole_text(page, create, visit):
    names = [f"Température extérieure moyenne {MARKUP} {end}" for end in ("matin", "soir")]
    model = create(target=MARKUP, stream="shop")
    model.learn(
        {names[0]: row["x"], names[1]: at % 3, MARKUP: MARKUP * (row["y"] > 2) + "!", "shop": MARKUP * (at % 2) + "s"}
        for at, row in enumerate(days(300))
    )
    page.set_viewport_size(PHONE)
    visit()
    chart(page, "predictions")
    page.locator("#predictions").scroll_into_view_if_needed()
    box, before = page.locator("#predictions").bounding_box(), page.evaluate("scrollY")
    touches = page.context.new_cdp_session(page)
    for kind, rise in ("touchStart", 0), ("touchMove", 40), ("touchMove", 90), ("touchMove", 140):
        point = {"x": box["x"] + 200, "y": box["y"] + 190 - rise}
        touches.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [point]})
    touches.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    page.wait_for_function("(before) => scrollY > before + 50", arg=before)

    for title, part in ("What if", "#question label"), ("Network", "#inputs li"):
        tab(page, title)
        for column in names:
            shown = page.locator(part, has_text=column)
            expect(shown).to_be_visible()
            assert shown.evaluate("(node) => node.scrollWidth <= node.clientWidth")
    assert page.locator("body img, body a[href='/x']").count() == 0
