"""Inputs that have broken other learners."""

import uuid

import numpy as np
import pytest

from tests.learner.driving import (
    causes,
    learn,
    linear,
    new_model,
    part,
    predict,
    restarted,
    rmse,
    saved,
    search,
    served,
    specs,
    strict_views,
    swap,
)

pytestmark = pytest.mark.filterwarnings("error")


def loss_of(model, rows, start):
    """From a row on. The labels are numbers, or else the classes "no" and "yes"."""
    table = learn(model, rows).answers.table[start:]
    if model.schema.task == "regression":
        return rmse(table[:, 0], rows["y"][start:])
    truths = [model.schema.classes.index(label) for label in rows["y"][start:]]
    return -np.log(table[np.arange(len(table)), truths]).mean()


def as_classes(rows):
    noise = np.random.default_rng(9).logistic(size=len(rows["y"]))
    return {**rows, "y": np.where(rows["y"] + noise > 0, "yes", "no").tolist()}


@pytest.mark.parametrize(("value", "label"), [(0.0, 0.0), (7.5, 3.25), (0.0, "no")])
def test_after_constant_rows_it_learns_as_fast_as_a_new_model(value, label):
    rows = as_classes(linear(250)) if label == "no" else linear(250)
    settings = {"task": "classification" if label == "no" else "regression"}
    model, still = new_model(**settings), np.full(100_000, value)
    learn(model, {"a": still, "b": still, "y": [label] * len(still)})
    assert causes(model) == ["rescaled"]
    assert loss_of(model, rows, 30) < 1.1 * loss_of(new_model(**settings), rows, 30)


def test_a_constant_label_beside_moving_inputs_is_unlearned():
    model = new_model(task="regression")
    learn(model, {**linear(20_000), "y": np.zeros(20_000)})
    assert loss_of(model, linear(500, seed=1), 300) < 0.15


@pytest.mark.parametrize("wild", [1e19, -1e19, 1e-40, 1e308, -1e308])
@pytest.mark.parametrize("column", ["a", "y"])
@pytest.mark.parametrize("row", [0, 1, 3, 20, 255, 1500])
def test_one_wild_value_is_forgotten(wild, column, row):
    rows = linear(row + 500)
    spoiled = {**rows, column: np.where(np.arange(row + 500) == row, wild, rows[column])}
    model = new_model()
    assert loss_of(model, spoiled, row + 200) < 1.1 * loss_of(new_model(), rows, row + 200)
    strict_views(restarted(model))


@pytest.mark.parametrize("row", [0, 600])
def test_one_wild_value_is_forgotten_by_classes_and_by_subnets_with_memory(row):
    losses = []
    for wild in 0.0, 1e19:
        rows, model = as_classes(linear(1300)), new_model()
        rows["a"][row] = wild
        learn(model, part(rows, 0, 300))
        swap(model, ['x["a"] ema[0.05]', 'x["a"] x["b"] mul'])
        losses.append(loss_of(model, part(rows, 300), 500))
    assert losses[1] < 1.1 * losses[0]


@pytest.mark.parametrize("size", [1e-6, 1.0, 1e6])
def test_a_column_that_starts_to_move_has_a_bounded_effect_and_is_then_used(size):
    model, rows = new_model(), {**linear(9000), "c": np.zeros(9000)}
    moves = np.random.default_rng(1).normal(size=6000)
    rows["c"][3000:] = size * moves
    rows["y"][3100:] += moves[100:]
    misses = served(model, rows) - rows["y"]
    assert np.abs(misses[3000:3100]).max() < 1
    assert rmse(misses[-1000:], 0) < 0.15


@pytest.mark.parametrize(("factor", "offset"), [(1e9, 0), (1e-9, 0), (1, 1e9), (1e-12, 1e-9), (1e80, 0)])
def test_the_units_of_the_target_do_not_matter(factor, offset):
    rows = linear(600)
    moved = {**rows, "y": rows["y"] * factor + offset}
    assert loss_of(new_model(), moved, 50) / factor == pytest.approx(loss_of(new_model(), rows, 50), rel=0.02)


@pytest.mark.parametrize("growth", [np.geomspace(1, 1000, 6000), np.repeat([1, 1000], 3000)])
def test_a_level_that_grows_a_thousandfold_keeps_its_relative_accuracy(growth):
    labels, model = growth * np.random.default_rng(0).normal(10, 0.1, 6000), new_model()
    misses = served(model, {"y": labels}) / labels - 1
    assert max(rmse(misses[start : start + 500], 0) for start in (1000, 2000, 3200, 4000, 5500)) < 0.016
    assert len(causes(model)) <= 12


def test_a_late_column_is_neutral_at_first_and_then_used():
    model = new_model()
    learn(model, linear(5000))
    rows = {**linear(1500, seed=1), "late": np.random.default_rng(2).normal(50, 5, 1500)}
    assert loss_of(model, part(rows, 0, 200), 0) < 0.12
    rows["y"] += (rows["late"] - 50) / 5
    assert loss_of(model, part(rows, 200), 800) < 0.15


def test_the_search_can_use_a_late_column():
    model, rows = new_model(), {**linear(3000, seed=1), "late": np.random.default_rng(2).normal(size=3000)}
    learn(model, linear(1000))
    learn(model, {**rows, "y": rows["y"] + 2 * np.abs(rows["late"])})
    search(model)
    assert any("late" in subnet.reads for subnet in model.subnets if subnet.origin == "evolved")


def test_a_column_that_vanishes_is_missing():
    model, rows = new_model(), linear(1000, seed=1)
    learn(model, linear(5000))
    del rows["b"]
    assert loss_of(model, rows, 0) < 1.1


def test_probabilities_cover_every_known_class():
    model, random = new_model(), np.random.default_rng(0)
    for classes in "a", "ab", "abc", "abcde":
        labels = random.integers(len(classes), size=700)
        table = learn(model, {"x": labels + 0.5, "y": [classes[label] for label in labels]}).answers.table
        assert table[1:].sum(axis=1) == pytest.approx(1)
        (answer,) = predict(model, [{"x": len(classes) - 0.5}])
        assert (sorted(answer["probabilities"]), answer["value"]) == (list(classes), classes[-1])


def test_a_category_of_unique_values_takes_no_room_and_does_no_harm():
    model, sizes = new_model(), []
    for seed in range(3):
        names = [uuid.UUID(int=seed << 64 | row).hex for row in range(70_000)]
        assert loss_of(model, {**linear(70_000, seed), "u": [f"u{name}" for name in names]}, 1000) < 0.105
        sizes.append(len(saved(model)))
    assert sizes[2] < 1.02 * sizes[0]


def test_steady_rows_are_rescaled_only_a_few_times_and_early():
    model, random = new_model(), np.random.default_rng(0)
    rows = {f"skewed {index}": random.lognormal(size=20_000) for index in range(10)}
    rows |= {f"rare {index}": (random.random(20_000) < 0.002) * 1.0 for index in range(10)}
    learn(model, rows | linear(20_000))
    swaps = [event["row"] for event in model.take_events() if event["type"] == "swap"]
    assert len(swaps) <= 5
    assert max(swaps) <= 256


def test_a_late_rescaling_leaves_the_other_columns_and_the_subnets_alone():
    model, rows = new_model(), linear(2000, seed=1)
    learn(model, linear(2000))
    swap(model, ['x["b"] hinge[0.5]'])
    before, live = model.network()["scales"], specs(model)
    assert loss_of(model, {**rows, "a": rows["a"] * 1000 + 5e4}, 1500) < 0.15
    after = model.network()["scales"]
    assert (after["b"], after["y"], specs(model)) == (before["b"], before["y"], live)
    assert after["a"]["spread"] > 100


def test_a_stuck_sensor_does_no_lasting_harm():
    model, rows = new_model(), linear(3000)
    rows["a"][2000:2200] = -9999
    misses = served(model, rows) - rows["y"]
    assert rmse(misses[2020:2200], 0) < 2.5
    assert rmse(misses[2250:], 0) < 0.12


@pytest.mark.parametrize("length", [3, 7, 20, 200])
@pytest.mark.parametrize("wild", [1e19, -9999])
def test_nor_does_a_run_of_wild_labels(length, wild):
    model, rows = new_model(), linear(2500 + length)
    rows["y"][2000 : 2000 + length] = wild
    assert loss_of(model, rows, 2020 + length) < 0.12
    assert len(causes(model)) <= 7
