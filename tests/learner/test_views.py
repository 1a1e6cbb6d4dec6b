"""What a model shows of itself."""

import numpy as np
import pytest

from tests.learner.driving import HOUR, NEW_YEAR, learn, linear, new_model, saved, swap


def test_the_loss_curve_covers_a_long_life_in_bounded_room():
    model, sizes = new_model(), []
    for seed in range(4):
        learn(model, linear(70_000, seed))
        sizes.append(len(saved(model)))
    curve = model.recent(1)["losses"]
    assert 100 < len(curve) < 600
    assert curve[0]["row"] < 2000 < 278_000 < curve[-1]["row"]
    assert [point["loss"] for point in curve[1:]] == pytest.approx([0.1] * (len(curve) - 1), rel=0.2)
    assert max(sizes) < 1.02 * sizes[0]


def test_the_metrics_of_a_fleet_speak_for_all_its_streams():
    model, noises = new_model(stream="s"), np.repeat([1.0, 0.0], 1000)
    labels = np.tile(noises, 10) * np.random.default_rng(0).normal(size=20_000)
    learn(model, {"s": list(range(2000)) * 10, "y": labels})
    assert model.status()["metrics"]["loss"] == pytest.approx(0.5**0.5, rel=0.2)


def test_a_subnet_names_every_column_that_it_reads():
    model = new_model(time="t")
    learn(model, {**linear(100), "t": NEW_YEAR + HOUR * np.arange(100)})
    swap(model, ['x["a"] hour mul', 'x["a"] hour mul y[2] sum'])
    *_, inner, outer = model.network()["subnets"]
    assert (inner["reads"], outer["reads"]) == (["a", "t"], ["a", "y", "t"])
    assert outer["built_from"] == [inner["id"]]
