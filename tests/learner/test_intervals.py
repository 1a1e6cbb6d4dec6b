import numpy as np
import pytest

from tests.learner.driving import HOUR, NEW_YEAR, learn, new_model, predict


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
