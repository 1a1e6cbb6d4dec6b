import numpy as np
import pytest

from livegraft.builder.entries import Label
from tests.learner.driving import HOUR, NEW_YEAR, learn, linear, new_model, predict, restarted, swap


def judged(model, rows, start):
    """Hits and widths of the rows from `start`, and the one width that would hit as often."""
    values, lowers, uppers = learn(model, rows).answers.table[start:].T
    labels = rows["y"][start:]
    hits = (lowers <= labels) & (labels <= uppers)
    return hits, uppers - lowers, 2 * np.quantile(np.abs(values - labels), hits.mean())


@pytest.mark.parametrize("noise", ["normal", "laplace", "lognormal", "standard_cauchy"])
def test_nine_in_ten_are_covered_whatever_the_noise(noise):
    hits, _, _ = judged(new_model(), {"y": getattr(np.random.default_rng(0), noise)(size=6000)}, 600)
    assert 0.88 < hits.mean() < 0.92


def test_another_coverage_gets_its_own_quantile():
    model = new_model()
    learn(model, {"y": np.random.default_rng(0).normal(size=3000)})
    usual, half = (predict(model, [{}], coverage)[0] for coverage in (0.9, 0.5))
    assert (half["upper"] - half["lower"]) / (usual["upper"] - usual["lower"]) == pytest.approx(0.41, abs=0.05)


def test_quiet_hours_get_narrow_intervals():
    hours = np.arange(6000)
    is_busy = hours % 24 < 6
    rows = {"t": NEW_YEAR + HOUR * hours, "y": np.random.default_rng(0).normal(10, np.where(is_busy, 3, 0.3))}
    hits, widths, fixed = judged(new_model(time="t"), rows, 3000)
    assert 0.85 < hits[is_busy[3000:]].mean() < 0.95
    assert widths.mean() < 0.7 * fixed


@pytest.mark.parametrize(("streams", "delay"), [(30, 0), (30, 24), (400, 24)])
def test_a_fleet_s_intervals_stay_steady_however_late_its_labels_are(streams, delay):
    hours, random = np.arange(240).repeat(streams), np.random.default_rng(0)
    sizes = np.tile(random.lognormal(2, 1, streams), 240)
    rows = {
        "s": np.tile(np.arange(streams), 240),
        "t": NEW_YEAR + HOUR * hours,
        "y": sizes * (1 + random.normal(0, np.where(hours % 24 < 12, 0.1, 0.05))),
    }
    hits, widths, _ = judged(new_model(time="t", stream="s", delay=delay), rows, 192 * streams)
    assert 0.87 < hits.mean() < 0.93
    # The noise alone needs 0.33 by day and 0.16 by night.
    assert 0.05 < (widths / sizes[192 * streams :]).min() < (widths / sizes[192 * streams :]).max() < 1


def test_overlapping_errors_are_no_drift_but_a_change_is():
    noise = np.random.default_rng(0).normal(size=12_000)
    labels = np.convolve(noise * np.where(np.arange(12_000) < 10_000, 1, 10), 0.95 ** np.arange(99))[:12_000]
    model = new_model(delay=24)
    learn(model, {"y": labels})
    (row,) = [event["row"] for event in model.take_events() if event["type"] == "drift"]
    assert 10_000 < row < 11_000


def covered(model, rows, **options):
    """For rows that are predicted each alone: the share inside their intervals, and those intervals' mean width."""
    lowers, uppers = np.array([(each["lower"], each["upper"]) for each in predict(model, rows, **options)]).T
    return np.mean((lowers <= rows["y"]) & (rows["y"] <= uppers)), np.mean(uppers - lowers)


def test_intervals_fit_the_live_network_straight_after_a_swap_and_a_rollback():
    rows, unseen = (linear(2000, seed) for seed in (0, 1))
    for each in rows, unseen:
        each["y"] += 3 * each["a"] * each["b"]
    learn(model := new_model(), rows)
    subnets = model.subnets
    swap(model, ['x["a"] x["b"] mul'])
    share, narrow = covered(restarted(model), unseen)
    model.commit(model.graft(model.plan_rollback(subnets)()))
    share_again, wide = covered(model, unseen)
    assert (share, share_again) == pytest.approx((0.9, 0.9), abs=0.06)
    assert wide > 15 * narrow


def test_an_interval_is_as_lopsided_as_the_labels():
    labels = np.random.default_rng(0).exponential(size=5000) - 1
    values, lowers, uppers = learn(new_model(), {"y": labels}).answers.table[1000:].T
    assert (np.mean(labels[1000:] < lowers), np.mean(labels[1000:] > uppers)) == pytest.approx((0.05, 0.05), abs=0.015)
    assert np.mean(uppers - values) > 1.7 * np.mean(values - lowers)


def test_the_interval_of_an_amount_grows_with_it():
    random = np.random.default_rng(0)
    sizes = random.lognormal(3, 0.8, 4000)
    hits, widths, _ = judged(new_model(), {"x": sizes, "y": sizes * random.lognormal(0, 0.1, 4000)}, 1000)
    small, large = sizes[1000:] < 12, sizes[1000:] > 40
    assert (hits[small].mean(), hits[large].mean()) == pytest.approx((0.9, 0.9), abs=0.06)
    assert widths[large].mean() > 4 * widths[small].mean()


def test_slow_sellers_have_a_median_of_zero_beside_quick_ones():
    rates = np.tile([0.2, 0.3, 40, 60], 500)
    rows = {"s": np.tile(np.arange(4), 500), "y": np.random.default_rng(0).poisson(rates)}
    hits, _, _ = judged(model := new_model(stream="s"), rows, 800)
    assert hits.reshape(-1, 4).mean(axis=0).min() > 0.88
    slow, quick = predict(model, [{"s": 0}, {"s": 2}], levels=(0.5,))
    assert (slow["lower"], slow["quantiles"]["0.5"]) == (0, 0)
    assert 1 <= slow["upper"] <= 2 and 25 < quick["lower"] < quick["upper"] < 56


def test_a_share_near_one_has_its_long_tail_below():
    hits, _, _ = judged(model := new_model(), {"y": np.random.default_rng(0).beta(12, 0.6, 2000)}, 500)
    [answer] = predict(model, [{}])
    assert 0.87 < hits.mean() < 0.97
    assert answer["value"] - answer["lower"] > 1.5 * (answer["upper"] - answer["value"])


def test_only_a_missing_input_that_matters_widens_the_interval():
    rows, unseen = ({**linear(1000, seed), "idle": linear(1000, seed + 5)["a"]} for seed in (0, 1))
    learn(model := new_model(), rows)
    usual = covered(model, unseen)[1]
    assert covered(model, {**unseen, "idle": [None] * 1000})[1] < 1.1 * usual
    assert covered(model, {**unseen, "a": [None] * 1000})[0] == pytest.approx(0.9, abs=0.06)


def test_a_label_s_chance_is_even_until_it_is_unusual():
    learn(model := new_model(), {"y": np.append(np.random.default_rng(0).normal(size=3000), 12)})
    *chances, last = model.track.log.labels.tail(2000)[:, Label.CHANCE]
    assert [np.mean(np.array(chances) < level) for level in (0.05, 0.5)] == pytest.approx([0.05, 0.5], rel=0.3)
    assert 0 < last < 1e-3
