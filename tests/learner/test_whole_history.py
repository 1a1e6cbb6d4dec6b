"""Fits to all the kept rows, as a model's user meets them."""

import gc
import pickle

import numpy as np
import pytest

from livegraft.builder.entries import Label, Step
from livegraft.learner.codec import pack, unpack
from livegraft.learner.history.forgetting import Selection
from livegraft.learner.history.retracing import Retracing
from livegraft.learner.history.revision import Revision
from livegraft.learner.model import Model
from livegraft.learner.rebuilding.relearning import relearned
from tests.learner.driving import as_rows, batch_of, learn, new_model, part, rmse, search, swap

IDS = 3000
EFFECTS = np.random.default_rng(0).normal(size=IDS)


def shop(count, seed, ids=IDS):
    """The product is a whole number. A window sees each about five times."""
    random = np.random.default_rng(seed)
    product, a = random.integers(ids, size=count), random.normal(size=count)
    return {"product": product, "a": a, "y": EFFECTS[product] + np.abs(a) + random.normal(size=count)}


def values(model, rows):
    return model.predict(batch_of(model, {name: rows[name] for name in rows if name != "y"}, "predict")).table[:, 0]


def searched(rows, **settings):
    model = new_model(ordered=False, effort=0.2, **settings)
    learn(model, rows)
    search(model)
    return model


def stack_of(model):
    return next((subnet for subnet in model.subnets if subnet.fitted_kind == "stack"), None)


@pytest.fixture(scope="module")
def fitted():
    return searched(shop(90_000, 1))


def test_it_learns_more_than_a_window_holds(fitted):
    # The noise is 1. From a window's rows, the best that can be done is 1.09.
    assert rmse(values(fitted, new := shop(5000, 2)), new["y"]) < 1.05


def test_the_loss_that_it_claims_is_honest(fitted):
    swapped = [event for event in fitted.take_events() if event["type"] == "swap"][-1]
    assert swapped["loss_after"] == pytest.approx(rmse(values(fitted, new := shop(5000, 2)), new["y"]), rel=0.05)
    assert len(str(swapped)) < len(stack_of(fitted).weights[0])


def test_its_name_is_in_no_genome(fitted):
    model = Model.restore(unpack(pack(fitted.snapshot())))
    search(model)
    assert "stack[" not in str(model.population()) + str(model.search_state().get("former"))


def test_an_export_holds_the_weights():
    model, new = searched(shop(3000, 3, 200)), shop(50, 4, 200)
    assert stack_of(model)
    expected, exported = values(model, new), pack(model.exported())
    del model
    gc.collect()
    np.testing.assert_array_equal(values(Model.restore(unpack(exported)), new), expected)


def test_in_another_model_it_answers_that_models_rows(fitted):
    other, rows = new_model(ordered=False), shop(90_000, 5)
    learn(other, part(rows, 0, 80_000))
    swap(other, [stack_of(fitted).spec])
    assert rmse(values(other, part(rows, 80_000)), rows["y"][80_000:]) < 1.05


def test_it_goes_with_forgotten_rows_and_is_fitted_again():
    model = new_model(ordered=False, effort=0.2)
    rows = shop(3000, 3, 200)
    learn(model, part(rows, 0, 2500))
    learn(model, part(rows, 2500) | {"y": rows["y"][2500:] + 1})
    search(model)
    before, model = stack_of(model), relearned(model, Revision(model.settings, Selection(batches=(2,))))
    assert before
    assert not stack_of(model)
    assert model.subnets
    search(model)
    assert stack_of(model) not in (None, before)


def test_a_row_counts_by_its_weight():
    random = np.random.default_rng(0)
    a, b, is_heavy = *random.normal(size=(2, 4000)), random.random(4000) < 0.5
    rule = np.sign(np.sin(3 * a) * b)
    weighted = {"a": a, "b": b, "w": np.where(is_heavy, 1, 1e-3), "y": np.where(is_heavy, rule, 0)}
    model = searched(weighted, weight="w")
    assert rmse(values(model, {"a": a, "b": b}), rule) < 0.48


def test_a_retracing_has_the_steps_and_labels_that_were_served():
    model, random = new_model(stream="s", delay=2, weight="w"), np.random.default_rng(0)
    rows = as_rows({"s": ["p", "q"] * 150, "a": random.normal(size=300), "w": random.random(300)})
    labels = [{"_id": str(at), "y": random.normal()} for at in range(300)]
    for at in range(0, 300, 20):
        asked = [row | {"_id": str(number)} for number, row in enumerate(rows[at : at + 20], at)]
        model.predict(batch_of(model, asked, "predict"))
        learn(model, labels[at : at + 20 : 3])
    window = model.search_job().window()
    retraced = pickle.loads(pickle.dumps(Retracing.of(model.kept_rows(), 0, Model, window)))()
    steps = retraced.steps[: len(window.steps)]
    for field in Step.POSITION, Step.LAST, Step.VALUES:
        np.testing.assert_array_equal(steps[:, field], window.steps[:, field])
    for field in Label.POSITION, Label.VALUE, Label.WEIGHT:
        np.testing.assert_array_equal(retraced.labels[:, field], window.labels[:, field])
