"""Row weights, from a column to the answers."""

import numpy as np
import pytest

from tests.learner.driving import learn, new_model, predict, swap


@pytest.mark.parametrize("unit", [1e-6, 1.0, 1e6])
@pytest.mark.parametrize("task", ["regression", "classification"])
def test_a_row_counts_by_its_weight_over_the_mean(task, unit):
    model, random = new_model(weight="w", ordered=False, task=task), np.random.default_rng(0)
    is_heavy = random.random(4000) < 0.5
    weights = np.where(is_heavy, 9, 1) * (np.arange(4000) % 10 > 0) * unit
    learn(model, {"a": random.normal(size=4000), "w": weights, "y": is_heavy * 1})
    for _ in "learned row by row", "replayed for a swap":
        (answer,) = predict(model, [{"a": 0}])
        assert answer.get("probabilities", {"1": answer["value"]})["1"] == pytest.approx(0.9, abs=0.02)
        swap(model, ['x["a"] abs'])
