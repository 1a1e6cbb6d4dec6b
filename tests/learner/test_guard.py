"""A model takes back a network that has clearly become worse."""

import numpy as np
import pytest

from tests.learner.driving import causes, learn, linear, new_model, rmse, served, specs, swap


def settled(rows, **settings):
    model = new_model(**settings)
    learn(model, rows)
    return model


def with_streams(rows, streams):
    return {**rows, "s": [row % streams for row in range(len(rows["y"]))]}


@pytest.mark.parametrize("streams", [1, 500])
def test_a_swap_that_is_clearly_worse_is_rolled_back(streams):
    model = settled(with_streams(linear(20_000), streams), stream="s")
    good = specs(model)
    model.take_events()
    swap(model, ['x["a"]'], [subnet.id for subnet in model.subnets])
    rows = with_streams(linear(600, seed=1), streams)
    predictions = served(model, rows)
    _, event = (event for event in model.take_events() if event["type"] == "swap")
    assert (event["cause"], specs(model)) == ("rollback", good)
    assert event["loss_after"] < event["loss_before"]
    assert rmse(predictions[200:], rows["y"][200:]) < 0.12


def test_so_is_one_that_is_worse_at_classes():
    rows = linear(2000)
    rows["y"] = rows["y"] > 0
    model = settled(rows)
    swap(model, remove=[subnet.id for subnet in model.subnets])
    learn(model, rows)
    assert causes(model)[-2:] == ["manual", "rollback"]


def test_a_network_that_falls_behind_the_naive_baseline_goes_back_to_the_base():
    model, random = settled(linear(1000)), np.random.default_rng(0)
    swap(model, remove=[subnet.id for subnet in model.subnets if subnet.spec == "y[1]"])
    learn(model, linear(6000, seed=1))
    assert "y[1]" not in specs(model)
    learn(model, {**linear(3000, seed=2), "y": random.normal(0, 0.1, 3000).cumsum()})
    assert causes(model)[-1] == "rollback"
    assert "y[1]" in specs(model)


def test_a_change_in_the_world_is_not_blamed_on_the_last_swap():
    model = settled(linear(2000))
    swap(model, ["y[2]"])
    learn(model, linear(5000, seed=1, noise=1))
    assert "rollback" not in causes(model)


def test_a_frozen_network_stays():
    model = settled(linear(2000))
    swap(model, remove=[subnet.id for subnet in model.subnets])
    model.configure(frozen=True)
    learn(model, linear(2000))
    assert specs(model) == []
    assert not model.search_due


def test_a_readout_that_is_no_longer_finite_is_replaced():
    model, rows = settled(linear(2000)), linear(1000, seed=1)
    model.track.engine.readout.weights[:] = np.nan
    assert rmse(served(model, rows)[600:], rows["y"][600:]) < 0.12
    assert causes(model)[-1] == "rollback"


def test_a_readout_that_has_gone_astray_costs_no_subnet():
    model, rows = settled(linear(2000)), linear(1000, seed=1)
    swap(model, ["y[2]"])
    live, readout = specs(model), model.track.engine.readout
    readout.scaling[:] = 0
    assert rmse(served(model, rows)[200:], rows["y"][200:]) < 0.12
    assert (causes(model)[-2:], specs(model)) == (["manual", "rescaled"], live)


def test_late_labels_of_the_network_before_are_not_held_against_the_live_one():
    def rows(count, seed):
        rows = linear(count, seed)
        return {**rows, "y": rows["a"] * rows["b"] + np.arange(count) // 1000}

    model = settled(rows(6000, 0), delay=600)
    swap(model, remove=[subnet.id for subnet in model.subnets])
    model.configure(frozen=True)
    learn(model, rows(1000, 1))
    swap(model, ['x["a"] x["b"] mul'])
    model.configure(frozen=False)
    learn(model, rows(590, 2))
    assert (causes(model)[-1], model.lineage.acquittals) == ("manual", 0)
