"""Kinds of series that forecasters are known to get wrong, each at several seeds, sizes or time steps."""

import numpy as np
import pytest

from livegraft.learner.answering.answers import Asked
from tests.learner.driving import batch_of, learn, new_model, part, predict, swap

SEEDS = range(3)


def dates(count, unit="D", every=1, start="2019-01-01"):
    return np.datetime64(start, unit) + every * np.arange(count)


def taught(times, labels, steps, **options):
    model = new_model(time="t", **options)
    learn(model, {"t": times.astype("M8[s]").astype(str).tolist()[:-steps], "y": labels[:-steps]})
    return model


def forecast(times, labels, steps, **options):
    """The means, lower and upper bounds for the last steps, from the rows before them."""
    return taught(times, labels, steps, **options).forecast(steps, None, None, False).answers.table.T


def noise(seed, count):
    return np.random.default_rng(seed).normal(size=count)


@pytest.mark.parametrize(("seed", "unit", "age", "level"), [(0, "D", 14, 300), (1, "h", 60, 300), (2, "D", 21, 20)])
def test_a_changed_level_stays(seed, unit, age, level):
    labels = np.where(np.arange(430) < 400 - age, 100, level) + 3 * noise(seed, 430)
    values, lowers, uppers = forecast(dates(430, unit), labels, 30)
    assert np.abs(values[1:] - level).max() < 0.07 * abs(level - 100)
    assert lowers.min() >= 0 and uppers.max() < level + abs(level - 100)


@pytest.mark.parametrize(("every", "count", "age", "level"), [(7, 170, 8, 40), (1, 1000, 8, 300), (1, 3000, 7, 20)])
@pytest.mark.parametrize("seed", SEEDS)
def test_a_level_that_changed_after_a_long_calm_stays_from_the_first_step(seed, every, count, age, level):
    labels = np.where(np.arange(count) < count - 13 - age, 100, level) + 3 * noise(seed, count)
    values, lowers, uppers = forecast(dates(count, "D", every), labels, 13)
    assert np.abs(values - level).max() < 0.2 * abs(level - 100)
    assert ((lowers < level) & (level < uppers)).all()


@pytest.mark.parametrize("ago", [1, 3, 10])
def test_a_shutdown_that_is_over_stays_over(ago):
    labels = 100 + 3 * noise(ago, 600)
    labels[-38 - ago : -28 - ago] -= 80
    assert forecast(dates(600), labels, 28)[0][1:] == pytest.approx(100, abs=12)


@pytest.mark.parametrize(("unit", "season", "known"), [("D", 7, 1), ("D", 7, 5), ("M", 12, 8)])
def test_a_stream_that_starts_late_gets_the_season_of_its_fleet(unit, season, known):
    random, times = np.random.default_rng(0), dates(72, unit).astype("M8[D]").astype(str)
    expected = random.uniform(0.5, 1.5, season)[np.arange(84) % season, None] * random.uniform(20, 200, 20)
    labels = expected * (1 + 0.05 * random.normal(size=expected.shape))
    rows, streams = np.nonzero((np.arange(72)[:, None] >= 72 - known) | (np.arange(20) > 0))
    model = new_model(time="t", stream="s")
    learn(model, {"t": times[rows].tolist(), "s": streams, "y": labels[rows, streams]})
    values, lowers, uppers = model.forecast(12, ["0"], None, False).answers.table[1:].T
    assert values == pytest.approx(expected[73:, 0], rel=0.15)
    # The noise alone needs a width of a sixth, and so few labels leave the level in doubt too.
    assert 0.12 < np.median((uppers - lowers) / values) < 0.6


def test_labels_without_weight_are_not_extrapolated():
    model, is_sound = new_model(time="t", weight="w"), np.arange(300) < 280
    labels = np.where(is_sound, 100, 0) + noise(0, 300)
    learn(model, {"t": dates(300).astype(str).tolist(), "w": is_sound * 1.0, "y": labels})
    assert model.forecast(10, None, None, False).answers.table[1:, 0] == pytest.approx(100, abs=2)


def test_a_label_that_never_changed_has_future_times():
    found = taught(dates(102), np.full(102, 7.5), 2).forecast(2, None, None, False)
    assert found.times.tolist() == dates(102)[-2:].astype("M8[s]").astype(float).tolist()


def test_a_promotion_may_be_blank_on_other_days():
    is_on, model = np.random.default_rng(0).random(500) < 0.1, new_model(time="t")
    promotions, times = ["tv" if each else None for each in is_on], dates(503).astype(str).tolist()
    learn(model, {"t": times[:500], "promotion": promotions, "y": 100 + 80 * is_on + 4 * noise(1, 500)})
    rows = {"t": times[500:], "promotion": ["tv", None, "tv"]}
    values, lowers, uppers = model.forecast(None, None, batch_of(model, rows, "forecast"), False).answers.table.T
    assert values == pytest.approx([180, 100, 180], abs=6) and (uppers - lowers > 8).all()
    values, lowers, uppers = model.forecast(3, None, None, False).answers.table.T
    assert values == pytest.approx(100, abs=3) and (uppers - lowers < 25).all()


@pytest.mark.parametrize(("months", "seasons"), [(1, 2), (3, 2), (3, 8)])
@pytest.mark.parametrize("seed", SEEDS)
def test_two_seasons_are_enough(seed, months, seasons):
    length = 12 // months
    rows = np.arange(length * (seasons + 1))
    shape = np.random.default_rng(seed).permutation(np.linspace(0.6, 1.5, length))
    labels = (1000 + 4 * rows) * shape[rows % length] + 5 * noise(seed, len(rows))
    values, _, _ = forecast(dates(len(rows), "M", months), labels, length)
    assert np.abs(values / labels[-length:] - 1).mean() < 0.04


@pytest.mark.parametrize(("unit", "slope"), [("Y", 20), ("M", -7), ("D", 0.5)])
def test_five_points_of_a_trend_are_enough(unit, slope):
    labels = 200.5 + slope * np.arange(10)
    assert forecast(dates(10, unit), labels, 5)[0] == pytest.approx(labels[5:], abs=0.2 * abs(slope))


def test_a_decline_ends_at_zero():
    assert forecast(dates(12), np.arange(900, -300, -100), 4)[0] == pytest.approx([100, 0, 0, 0], abs=1)


def test_a_share_stays_below_one():
    labels = np.minimum(0.6 + np.arange(260) / 500 + 0.01 * noise(0, 260), 1)
    assert forecast(dates(260), labels, 60).max() <= 1


@pytest.mark.parametrize("seed", SEEDS)
def test_closed_days_are_zero_and_sure(seed):
    is_open = np.is_busday(dates(228))
    values, _, uppers = forecast(dates(228), np.random.default_rng(seed).poisson(40 * is_open), 28)
    assert values[1:][~is_open[-27:]].max() < 0.5 and uppers[1:][~is_open[-27:]].max() <= 2
    assert values[is_open[-28:]].mean() == pytest.approx(40, rel=0.08)


@pytest.mark.parametrize("seed", SEEDS)
def test_special_days_come_back(seed):
    times = dates(5 * 365 + 20, start="2018-12-20")
    days = times.astype(str)
    expected = np.where(np.char.endswith(days, "12-25"), 10, np.where(np.char.endswith(days, "-01"), 300, 100))
    values, _, _ = forecast(times, expected + 4 * noise(seed, len(times)), 24)
    assert values[1:] == pytest.approx(expected[-23:], abs=12)


def test_a_holiday_that_moves_comes_back_with_a_country():
    times = dates(1195, start="2021-01-01")
    good_fridays = np.array(["2021-04-02", "2022-04-15", "2023-04-07", "2024-03-29"], "M8[D]")
    expected = np.where(np.isin(times, good_fridays), 20, 100)
    values, _, _ = forecast(times, expected + 3 * noise(0, len(times)), 20, country="DE")
    assert values[1:] == pytest.approx(expected[-19:], abs=15)


def test_forecasts_of_rare_sales_add_up():
    totals = []
    for seed in range(8):
        random = np.random.default_rng(seed)
        labels = (random.random(820) < 0.2) * (1 + random.poisson(4, 820))
        table = taught(dates(820), labels, 90).forecast(90, None, None, False, Asked(0.9, (0.5,))).answers.table
        assert not table[:, 1].any() and table[:, 3].mean() < 0.15
        totals.append(table[:, 0].sum() / (90 * labels[:-90].mean()))
    # Medians would add up to nothing.
    assert np.mean(totals) == pytest.approx(1, abs=0.07) and np.abs(np.array(totals) - 1).mean() < 0.17


def test_intervals_cover_at_every_distance_over_many_series():
    random, times = np.random.default_rng(0), dates(138, "M").astype("M8[D]").astype(str)
    walks = 0.02 * random.normal(size=(138, 600)).cumsum(axis=0) + 0.05 * random.normal(size=(138, 600))
    labels = np.exp(walks + random.normal(5, 1, 600) + 0.2 * np.sin(np.arange(138)[:, None] * np.pi / 6))
    model = new_model(time="t", stream="s")
    learn(model, {"t": times[:120].repeat(600).tolist(), "s": np.tile(np.arange(600), 120), "y": labels[:120].ravel()})
    _, lowers, uppers = model.forecast(18, None, None, False).answers.table.T.reshape(3, 600, 18)
    hits = (lowers <= labels[120:].T) & (uppers >= labels[120:].T)
    assert np.abs(hits.reshape(600, 3, 6).mean(axis=(0, 2)) - 0.9).max() < 0.04


@pytest.fixture(scope="module")
def load():
    """A model of hourly load with a trusted rollout, and the rows that follow."""
    hours, heat = np.arange(1560), noise(1, 1560)
    labels = 50 + 10 * np.sin(hours * np.pi / 12) + 4 * heat**2 + 0.5 * noise(0, 1560)
    rows = {"t": dates(1560, "h").astype("M8[s]").astype(str).tolist(), "heat": heat, "y": labels}

    def make():
        model = new_model(time="t")
        learn(model, part(rows, 0, 1500))
        swap(model, ['x["heat"] x["heat"] mul', "wave[86400,0.25]"])
        return model

    return (
        make,
        [{"t": time, "heat": value} for time, value in zip(rows["t"][1500:], heat[1500:], strict=True)],
        labels[1500:],
    )


def test_the_network_takes_over_where_it_has_found_the_rule(load):
    make, rows, labels = load
    assert np.abs([each["value"] for each in predict(make(), rows)] - labels).mean() < 0.6


def test_predict_and_forecast_agree_on_the_same_row(load):
    make, rows, _ = load
    model = make()
    table = model.forecast(None, None, batch_of(model, rows, "forecast"), False).answers.table
    assert [list(each.values()) for each in predict(model, rows)] == table.tolist()
    assert list(predict(model, [rows[30]])[0].values()) == pytest.approx(table[30], abs=0.3)
    promised = predict(model, [row | {"_id": number} for number, row in enumerate(rows)])
    assert [list(each.values()) for each in promised] == table.tolist()
    assert predict(model, [rows[40] | {"_id": 40}]) == [promised[40]]


def test_rows_of_one_time_are_alternatives(load):
    make, rows, _ = load
    model, alternatives = make(), [rows[20] | {"heat": heat} for heat in (0, 1, 2)]
    assert predict(model, alternatives) == [predict(model, [row])[0] for row in alternatives]


def test_an_interval_is_wide_after_an_outage():
    labels = 1000 + noise(0, 1001).cumsum()
    model = taught(dates(1001, "h"), labels, 1)
    soon, late = predict(model, [{"t": str(dates(4000, "h")[at].astype("M8[s]"))} for at in (1000, 3160)])
    assert late["upper"] - late["lower"] > 12 * (soon["upper"] - soon["lower"])


def test_an_input_that_hardly_matters_is_not_asked_for():
    model, times = new_model(time="t"), dates(300).astype(str).tolist()
    learn(model, {"t": times, "volume": noise(1, 300), "y": 100 + noise(0, 300).cumsum()})
    assert np.isfinite(model.forecast(3, None, None, False).answers.table).all()
