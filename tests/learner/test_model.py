"""Results depend on the rows and their order, and on nothing else."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from livegraft.learner import track
from livegraft.learner.backtest import backtest
from tests.learner.driving import (
    HOUR,
    NEW_YEAR,
    as_rows,
    batch_of,
    learn,
    linear,
    new_model,
    predict,
    restarted,
    saved,
    search,
    specs,
    strict_views,
    swap,
)

pytestmark = pytest.mark.filterwarnings("error")
SETTINGS = st.fixed_dictionaries(
    {"task": st.sampled_from(["regression", "classification"])},
    optional={
        "stream": st.just("s"),
        "time": st.just("t"),
        "ordered": st.just(False),
        "columns": st.just({"b": "past"}),
        "delay": st.sampled_from([1, 30]),
        "label_window": st.sampled_from([40, 400]),
        "default_label": st.just(2),
    },
)


def untidy_rows(random, task, count):
    """With late, lost and repeated labels, wild values, gaps, and new streams, columns and classes."""
    rows, late = [], []
    for name, row in enumerate(as_rows(linear(count, int(random.integers(99))))):
        row["t"] = NEW_YEAR + HOUR * (name + int(random.random() < 0.03) * int(random.integers(-9, 9)))
        row["s"] = int(random.integers(1 + name // 25))
        if random.random() < 0.02:
            row[str(random.choice(["a", "b", "y"]))] = float(random.choice([1e19, -1e308, 1e308, 5e-324]))
        if task == "classification":
            row["y"] = int(abs(row["y"]) % (1 + name // 100))
        if name > count / 2:
            row["c"] = f"kind {name % 7}"
        if (choice := random.random()) < 0.4:
            late.append({"_id": name, "y": row["y"]})
            row |= {"_id": name, "y": None}
        rows += [{**row, "_id": name}] * 2 if choice > 0.95 else [row]
        if late and random.random() < 0.35:
            rows.append(late.pop(int(random.integers(len(late)))))
    return rows


def outcome(given_settings, rows, cuts, restart):
    model, tables, events, middle = new_model(**given_settings), [], [], len(rows) // 2
    cuts = sorted({0, middle, len(rows), *cuts})
    for start, stop in itertools.pairwise(cuts):
        if start == middle:
            swap(model, ['x["a"] ema[0.2] y[2] mul', "stream hour drawers[2,50]"])
        table = learn(model, rows[start:stop], skip=True).answers.table
        if model.schema.task == "classification":
            is_blank = np.isnan(table).any(axis=1, keepdims=True) | (table.shape[1] == 0)
            table = np.where(is_blank, np.nan, np.pad(table, ((0, 0), (0, 9 - table.shape[1]))))
        tables.append(table)
        events += model.take_events()
        model = restarted(model) if restart else model
    return np.concatenate(tables), events, strict_views(model)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(SETTINGS, st.integers(0, 999))
def test_one_batch_many_batches_and_restarts_give_the_same(given_settings, seed):
    random = np.random.default_rng(seed)
    rows = untidy_rows(random, given_settings["task"], 600)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(track, "MAX_STREAMS", 12)
        whole = outcome(given_settings, rows, [], restart=False)
        for cuts, restart in (random.integers(len(rows), size=150), False), ([1, 2, 5, 70, 333, 600], True):
            np.testing.assert_equal(outcome(given_settings, rows, cuts, restart), whole)


def learnable(count):
    rows = linear(count)
    kinds = np.random.default_rng(1).integers(4, size=count)
    return {
        **rows,
        "kind": [f"kind {kind}" for kind in kinds],
        "y": rows["a"] * rows["b"] + rows["a"] * (kinds == 1),
    }


def backtested(rows):
    model = new_model(seed=5, effort=0.3)
    return backtest(batch_of(model, rows), model.settings)


def test_a_seeded_backtest_repeats_and_never_looks_ahead():
    rows = learnable(500)
    first = backtested(rows)
    assert first.summary["swaps"] > 0
    np.testing.assert_array_equal(backtested(rows).answers.table, first.answers.table)

    is_later = np.arange(500) > 350
    future = {
        "a": np.where(is_later, 1e6, rows["a"]),
        "kind": np.where(is_later, "unheard", rows["kind"]).tolist(),
        "y": np.where(np.arange(500) >= 350, -50, rows["y"]),
        "0 first by name": np.where(is_later, rows["b"], np.nan),
    }
    changed = backtested(rows | future).answers.table
    np.testing.assert_array_equal(changed[:351], first.answers.table[:351])
    assert changed[351, 0] != first.answers.table[351, 0]


def test_the_search_carries_on_after_a_restart():
    model = new_model(effort=0.3)
    learn(model, learnable(400))
    search(model)
    twin = restarted(model)
    assert twin.population() == model.population()
    for each in model, twin:
        learn(each, learnable(400))
        search(each)
    assert (specs(twin), twin.population()) == (specs(model), model.population())


def test_the_search_goes_idle_and_new_labels_wake_it():
    model = new_model(effort=0.1)
    assert not model.search_due
    learn(model, linear(200))
    for _ in range(20):
        if model.search_due:
            search(model)
    assert not model.search_due
    learn(model, linear(200, seed=1))
    assert model.search_due


def test_reading_changes_nothing():
    model = new_model(stream="s")
    learn(model, {**learnable(400), "s": ["one", "two"] * 200})
    before = saved(model)
    strict_views(model)
    predict(model, [{"s": "three", "a": 1.0}])
    model.search_job().window()
    model.graft(model.plan_swap(["y[2]"], [], None)()).catch_up()
    assert saved(model) == before
