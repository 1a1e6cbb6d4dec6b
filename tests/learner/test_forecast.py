from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from livegraft.intake.errors import NotFound, Refused, TooLarge
from livegraft.intake.limits import MAX_FORECAST_STEPS
from livegraft.intake.times import format_times
from livegraft.learner.answering.answers import Asked
from tests.learner.driving import (
    HOUR,
    NEW_YEAR,
    batch_of,
    learn,
    linear,
    new_model,
    part,
    predict,
    restarted,
    saved,
    swap,
)


def daily(count, seed=0, noise=0.5):
    hours = np.arange(count)
    shape = 20 + 10 * np.maximum(np.sin(hours * 2 * np.pi / 24), 0) ** 3
    return {"t": NEW_YEAR + HOUR * hours, "y": shape + np.random.default_rng(seed).normal(0, noise, count)}


def fleet(count, streams):
    each = [daily(count, seed) for seed in range(streams)]
    return {
        "s": [f"s{stream}" for stream in range(streams)] * count,
        "t": each[0]["t"].repeat(streams),
        "y": np.column_stack([own["y"] * (1 + size) for size, own in enumerate(each)]).ravel(),
    }


def taught(rows, **options):
    model = new_model(**options)
    learn(model, rows)
    return model


def ahead(model, steps, streams=None, fill=False, coverage=0.9):
    return model.forecast(steps, streams, None, fill, Asked(coverage)).answers.table


def given_rows(model, rows, fill=False):
    return model.forecast(None, None, batch_of(model, rows, "forecast"), fill)


def times_ahead(model, steps):
    return format_times(model.forecast(steps, None, None, False).times, model.settings, model.schema)


def walk(model, rows, origins, steps, coverage=0.9):
    """Errors, hits and widths, each [origin, step]."""
    tables = []
    for origin in origins:
        learn(model, part(rows, model.rows, origin))
        tables.append(ahead(model, steps, fill=True, coverage=coverage))
    values, lowers, uppers = np.moveaxis(tables, 2, 0)
    truths = rows["y"][np.add.outer(origins, range(steps))]
    return np.abs(values - truths), (lowers <= truths) & (truths <= uppers), uppers - lowers


def test_the_first_step_is_the_plain_prediction():
    model = taught(daily(500), time="t")
    assert ahead(model, 5)[0].tolist() == list(predict(model, [{}])[0].values())


@pytest.mark.parametrize("options", [{"time": "t"}, {"columns": {"t": "ignore"}}, {"time": "t", "delay": 30}])
def test_a_season_is_forecast_with_the_search_off(options):
    errors, hits, _ = walk(new_model(**options), daily(3000), range(1500, 2900, 23), 48)
    # The noise alone gives 0.4, and the mean label 2.9.
    assert errors[:, 1:].mean() < 0.5
    assert 0.85 < hits.mean() < 0.95


@pytest.mark.parametrize("coverage", [0.5, 0.9])
def test_intervals_widen_as_a_random_walk_does_and_cover_at_every_horizon(coverage):
    rows = {"y": np.random.default_rng(0).normal(size=12_000).cumsum()}
    _, hits, widths = walk(new_model(), rows, range(2000, 11_900, 25), 32, coverage)
    assert np.abs(hits.reshape(len(hits), 4, 8).mean(axis=(0, 2)) - coverage).max() < 0.06
    assert 3 < widths[:, 15].mean() / widths[:, 0].mean() < 5.5


def test_intervals_follow_a_rise_in_the_noise():
    rows = daily(5000, noise=np.where(np.arange(5000) < 4200, 0.5, 2.5))
    _, hits, _ = walk(new_model(time="t"), rows, range(4300, 4900, 13), 24)
    assert hits.mean() > 0.85


def test_chaos_is_forecast_from_its_own_earlier_course():
    labels = [0.3]
    for _ in range(3000):
        labels.append(3.9 * labels[-1] * (1 - labels[-1]))
    errors, _, _ = walk(new_model(), {"y": np.array(labels)}, range(2500, 2900, 20), 4)
    assert errors[:, 1:].mean() < 0.05 * np.std(labels)


def test_future_inputs_have_their_whole_effect():
    rows = linear(2030)
    table = given_rows(taught(part(rows, 0, 2000)), part(rows, 2000)).answers.table
    assert np.abs(table[:, 0] - rows["y"][2000:]).mean() < 0.12
    assert (table[:, 2] - table[:, 1]).max() < 0.5


def test_filled_inputs_are_rehearsed_as_filled():
    errors, hits, _ = walk(new_model(), linear(4000), range(2000, 3900, 20), 24)
    # The mean label gives 1.8, and holding the inputs' effect 2.5.
    assert errors[:, 1:].mean() < 1.95
    assert 0.85 < hits[:, 1:].mean() < 0.95


def test_lacking_inputs_are_named():
    model = taught(linear(100))
    with pytest.raises(Refused, match="values of 'a', 'b', or fill"):
        ahead(model, 3)
    with pytest.raises(Refused, match="values of 'b', or fill"):
        given_rows(model, [{"a": 1}])


def test_fill_keeps_the_last_value_that_was_given():
    rows = linear(300)
    model, known = taught(rows), {"a": rows["a"][-1], "b": rows["b"][-1]}
    filled = given_rows(model, [{"a": 2}, {"b": 1}, {}], fill=True)
    spelt = given_rows(model, [known | {"a": 2}, {"a": 2, "b": 1}, {"a": 2, "b": 1}])
    assert filled.answers.table.tolist() == spelt.answers.table.tolist()


def test_a_past_column_is_neither_needed_nor_read():
    rows = linear(600)
    model = taught({"b": rows["b"], "y": np.roll(rows["b"], 1)}, columns={"b": "past"})
    assert ahead(model, 3)[0, 0] == pytest.approx(rows["b"][-1], abs=0.01)
    assert given_rows(model, [{"b": 9}] * 3).answers.table.tolist() == ahead(model, 3).tolist()


def test_delayed_labels_are_not_read_early():
    rows, other = daily(800), daily(800)
    other["y"][-24:] += 5
    first, second = (ahead(taught(each, time="t", delay=24), 30) for each in (rows, other))
    assert first.tolist() == second.tolist()


def test_rows_that_await_their_labels_are_bridged():
    rows = daily(1536)
    model = taught(part(rows, 0, 1500), time="t")
    predict(model, [{"_id": row, "t": int(rows["t"][row])} for row in range(1500, 1512)])
    assert np.abs(ahead(model, 24)[1:, 0] - rows["y"][1513:]).mean() < 0.7


@settings(max_examples=8, derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 899), max_size=6), st.booleans())
def test_earlier_forecasts_batches_and_restarts_change_nothing(cuts, restarts):
    def run(cuts):
        model, rows = new_model(time="t"), daily(900)
        for end in sorted({*cuts, 500, 900}):
            learn(model, part(rows, model.rows, end))
            if end == 500:
                swap(model, ["y[24]"])
            if cuts:
                ahead(model, 40)
                model = restarted(model) if restarts else model
        return ahead(model, 60).tolist()

    assert run(cuts) == run([])


def test_a_forecast_changes_nothing_and_may_overlap_others():
    model = taught(fleet(300, 5), time="t", stream="s")
    swap(model, ["y[1] ema[0.1]", "hour drawers[1,10]"])
    before = saved(model)
    with ThreadPoolExecutor(3) as pool:
        tables = list(pool.map(lambda _: ahead(model, 200).tolist(), range(6)))
    assert all(table == ahead(model, 200).tolist() for table in tables)
    assert saved(model) == before


def test_a_step_does_not_depend_on_what_else_is_asked():
    model = taught(fleet(100, 300), time="t", stream="s")
    whole = ahead(model, 70).reshape(300, 70, 3)
    assert ahead(model, 20, ["s299", "s3"]).tolist() == whole[[299, 3], :20].reshape(-1, 3).tolist()


def test_a_fleet_is_forecast_at_each_stream_s_own_size_in_the_order_asked():
    rows = fleet(524, 8)
    model = taught(part(rows, 0, 4000), time="t", stream="s")
    found = given_rows(model, part(rows, 4000))
    assert (found.streams, found.horizons) == (rows["s"][4000:], np.arange(1, 25).repeat(8).tolist())
    assert np.abs(found.answers.table[8:, 0] / rows["y"][4008:] - 1).mean() < 0.025


def test_a_new_stream_of_a_fleet_is_forecast_at_its_own_level_with_the_season_of_the_fleet():
    model = taught(fleet(300, 8), time="t", stream="s")
    learn(model, [{"s": "new", "t": NEW_YEAR + HOUR * hour, "y": 1000 + hour} for hour in (300, 301)])
    assert ahead(model, 24, ["new"])[:, 0] == pytest.approx(1300 / 20 * daily(326, noise=0)["y"][302:], rel=0.03)


@pytest.mark.parametrize(("count", "bound"), [(3, 30), (40, 30), (300, 1.5), (6000, 0.6)])
def test_the_longest_forecast_stays_near_the_labels(count, bound):
    rows = daily(count + MAX_FORECAST_STEPS)
    model = taught(part(rows, 0, count), time="t")
    swap(model, ["y[1] y[2] mul", "y[2]", "y[3] y[1] sub"])
    values, lowers, uppers = ahead(model, MAX_FORECAST_STEPS).T
    assert (lowers <= values).all() and (values <= uppers).all() and np.isfinite(uppers).all()
    assert np.abs(values - rows["y"][count:]).mean() < bound


def test_a_network_that_runs_away_is_held_back():
    model = taught({"y": 1.3 ** np.arange(24)})
    assert np.abs(ahead(model, 48)[:, 0]).max() < 12 * 1.3**23


def test_a_trend_goes_on():
    model = taught({"y": 5 + 0.5 * np.arange(400)})
    assert ahead(model, 200)[:, 0] == pytest.approx(5 + 0.5 * np.arange(400, 600), rel=0.01)


@pytest.mark.parametrize("label", [0.0, 7.0])
def test_a_constant_stays_constant(label):
    assert ahead(taught({"y": np.full(300, label)}, task="regression"), 300) == pytest.approx(label)


@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (1e9, 0), (1, 1e9)])
def test_the_size_of_the_labels_does_not_matter(scale, offset):
    rows = daily(1524)
    model = taught({"t": rows["t"][:1500], "y": rows["y"][:1500] * scale + offset}, time="t")
    assert np.abs((ahead(model, 24)[1:, 0] - offset) / scale - rows["y"][1501:]).mean() < 0.55


@pytest.mark.parametrize("row", [0, 900, 1300])
def test_one_wild_label_is_forgotten(row):
    rows = daily(2000)
    clean = walk(new_model(time="t"), rows, range(1500, 1900, 13), 24)
    rows["y"][row] = 1e19
    wild = walk(new_model(time="t"), rows, range(1500, 1900, 13), 24)
    assert wild[0].mean() < 1.1 * clean[0].mean()
    assert wild[2].mean() < 1.25 * clean[2].mean()


@pytest.mark.parametrize(
    ("dates", "expected"),
    [
        ([f"2023-{month:02}-01" for month in range(1, 13)], ["2024-01-01", "2024-02-01", "2024-03-01"]),
        (
            (np.arange("2022-12", "2024-01", dtype="M8[M]").astype("M8[D]") - 1),
            ["2023-12-31", "2024-01-31", "2024-02-29"],
        ),
        (
            np.arange("2020-01", "2024-01", 3, dtype="M8[M]").astype("M8[D]") + 14,
            ["2024-01-15", "2024-04-15", "2024-07-15"],
        ),
        ([f"{year}-01-01" for year in range(2010, 2024)], ["2024-01-01", "2025-01-01", "2026-01-01"]),
    ],
)
def test_steps_of_months_land_on_real_months(dates, expected):
    model = taught([{"t": str(date), "y": 1.5 + row} for row, date in enumerate(dates)], time="t")
    assert times_ahead(model, 3) == [f"{date}T00:00:00" for date in expected]


def test_irregular_events_have_no_future_times():
    times = NEW_YEAR + np.random.default_rng(0).exponential(500, 200).cumsum().round()
    model = taught({"t": times, "y": daily(200)["y"]}, time="t")
    assert times_ahead(model, 2) == [None, None]
    assert np.isfinite(ahead(model, 2)).all()


def test_a_row_after_a_gap_is_forecast_for_its_own_time():
    rows = daily(1600)
    model = taught(part(rows, 0, 1500), time="t")
    found = given_rows(model, [{"t": int(rows["t"][1517])}, {}])
    assert found.times.tolist() == rows["t"][1517:1519].tolist()
    assert found.answers.table[:, 0] == pytest.approx(rows["y"][1517:1519], abs=1.5)


def test_a_row_from_before_the_last_is_refused():
    model = taught(daily(100), time="t")
    with pytest.raises(Refused, match="row 2: its time is before"):
        given_rows(model, [{"t": NEW_YEAR + 110 * HOUR}, {"t": NEW_YEAR + 105 * HOUR}])


def test_a_cycle_of_classes_goes_on():
    model = taught({"y": ["a", "b", "c"] * 200})
    swap(model, ["last drawers[1,1000]"])
    table = ahead(model, 90)
    assert table.argmax(axis=1).tolist() == [0, 1, 2] * 30
    assert table.sum(axis=1) == pytest.approx(1)


def test_classes_that_linger_fade_to_how_often_they_come():
    labels = (np.random.default_rng(0).random(4000) < 0.1).cumsum() % 2
    table = ahead(taught({"y": np.array(["on", "off"])[labels]}), 100)
    assert table[0].max() > 0.8
    assert table[20:].max() < 0.65


def test_independent_rows_are_plain_predictions():
    model, rows = taught(linear(300), ordered=False), [{"a": 1, "b": 0}, {"a": 0, "b": 3}]
    assert given_rows(model, rows).answers.table.tolist() == [list(each.values()) for each in predict(model, rows)]


def test_without_labels_or_streams_there_is_nothing_to_say():
    assert len(ahead(new_model(), 3)) == 0
    assert np.isnan(ahead(taught([{"y": None}] * 3), 3)).all()
    model = taught([*[{"s": "a", "y": 1.5 * (row % 5)} for row in range(99)], {"s": "b", "y": None}], stream="s")
    assert np.isfinite(ahead(model, 3, ["b"])).all()
    with pytest.raises(NotFound, match="stream 'c'"):
        ahead(model, 3, ["a", "c"])


def test_forecasts_past_a_limit_are_refused():
    model = taught(fleet(2, 501), time="t", stream="s")
    with pytest.raises(TooLarge, match="2,000 steps"):
        ahead(model, MAX_FORECAST_STEPS + 1, ["s0"])
    with pytest.raises(TooLarge, match="2,000 steps"):
        given_rows(model, [{"s": "s0"}] * (MAX_FORECAST_STEPS + 1))
    with pytest.raises(TooLarge, match="1,000,000 steps"):
        ahead(model, MAX_FORECAST_STEPS)


@pytest.mark.filterwarnings("error")
@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(0, 10_000), st.booleans(), st.sampled_from([0, 3, 70]), st.sampled_from([1, 3, 60]))
def test_any_history_gives_a_sound_forecast(seed, has_classes, delay, streams):
    random = np.random.default_rng(seed)
    count = int(random.choice([40, 200, 900]))
    gaps = random.choice([1, 0, 2, 30, 5000], count, p=[0.9, 0.03, 0.03, 0.03, 0.01])
    numbers = random.choice([0, 1, 1e-40, 1e19, 1e300], count, p=[0.4, 0.57, 0.01, 0.01, 0.01])
    labels = random.integers(3, size=count) if has_classes else numbers * random.normal(size=count)
    owners, is_labelled = random.integers(streams, size=count), random.random(count) < random.choice([0.1, 1])
    times = np.zeros(count)
    for owner in range(streams):
        times[owners == owner] = NEW_YEAR + HOUR * gaps[owners == owner].cumsum()
    rows = {"s": owners, "t": times, "x": numbers[::-1], "y": np.where(is_labelled, labels, np.nan)}
    task = "classification" if has_classes else "regression"
    model = taught(rows, time="t", stream="s", delay=delay, task=task)
    table = ahead(model, 40, fill=True)
    if not model.track.scales.target.is_known:
        assert np.isnan(table).all()
    elif has_classes:
        assert table.sum(axis=1) == pytest.approx(1)
    else:
        assert np.isfinite(table[:, 0]).all()
        assert not (table[:, 1] > table[:, 2]).any()
