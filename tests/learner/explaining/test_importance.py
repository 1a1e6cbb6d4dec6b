import json

import numpy as np
import pytest

from livegraft.learner.explaining.importance import importance
from tests.learner.driving import learn, linear, new_model, saved, swap


def by_column(model):
    return {entry["column"]: entry for entry in importance(model)}


@pytest.mark.parametrize("seed", range(5))
def test_the_true_drivers_rank_first_with_their_sizes_and_directions(seed):
    model, random = new_model(ordered=False), np.random.default_rng(seed + 100)
    learn(model, {f"noise{index}": random.normal(size=2000) for index in range(6)} | linear(2000, seed, noise=0.5))
    first, second, *rest = importance(model)
    assert (first["column"], first["direction"], first["effect"]) == ("a", "up", pytest.approx(2, rel=0.15))
    assert (second["column"], second["direction"], second["effect"]) == ("b", "down", pytest.approx(1, rel=0.15))
    assert sum(entry["importance"] for entry in rest) < 0.02
    assert sum(entry["importance"] for entry in (first, second, *rest)) == pytest.approx(1)


def test_what_a_subnet_remembers_of_a_column_counts_for_that_column():
    model, rows = new_model(), linear(1500)
    learn(model, rows | {"y": 3 * np.roll(rows["b"], 2)})
    swap(model, ['x["b"] lag[2]'])
    first = importance(model)[0]
    assert (first["column"], first["direction"]) == ("b", "mixed") and first["importance"] > 0.98


def test_the_target_stands_for_its_past():
    model, rows = new_model(), linear(1500)
    learn(model, rows | {"y": np.sin(np.arange(1500) / 20)})
    assert by_column(model)["y"]["importance"] > 0.98 and by_column(model)["y"]["direction"] == "up"


def test_directions_are_towards_the_rarer_class_and_a_category_has_none():
    model, rows = new_model(ordered=False), linear(2000, noise=1)
    shops = np.resize(["north", "south", "east"], 2000)
    learn(model, rows | {"shop": shops, "y": np.where(rows["y"] + 2 * (shops == "east") > -2, "fine", "fraud")})
    found = by_column(model)
    assert [(found[name]["direction"], found[name]["towards"]) for name in ("a", "b", "shop")] == [
        ("down", "fraud"),
        ("up", "fraud"),
        (None, None),
    ]
    assert found["shop"]["importance"] > 0.02


@pytest.mark.parametrize("rows", [0, 1, 2, 5])
@pytest.mark.parametrize("label", [1.5, "yes"])
def test_a_young_model_gives_plain_json_and_stays_as_it_was(rows, label):
    model = new_model()
    for index in range(rows):
        learn(model, [{"a": index, "y": label}])
    before = saved(model)
    json.dumps(importance(model), allow_nan=False)
    assert saved(model) == before
