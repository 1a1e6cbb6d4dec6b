"""Swaps: what they keep, and what they refuse."""

import threading
from dataclasses import replace

import numpy as np
import pytest

from livegraft.evolver.challenger import Challenger
from livegraft.intake.errors import Conflict, NotFound, Refused
from livegraft.learner.codec import pack, unpack
from tests.learner.driving import (
    as_rows,
    causes,
    learn,
    linear,
    new_model,
    part,
    predict,
    restarted,
    rmse,
    saved,
    served,
    specs,
    strict_views,
    swap,
)

REMEMBERING = ['x["a"] ema[0.01]', "y[3]", 'stream x["b"] bin[1] drawers[2,100]', 'x["a"] back[1] max']


def products(count, seed=0):
    rows = linear(count, seed)
    return {**rows, "y": rows["y"] + 3 * rows["a"] * rows["b"]}


def test_a_swap_adds_and_removes_in_one_step_and_is_ready_at_once():
    model, rows = new_model(), products(1100)
    learn(model, part(rows, 0, 1000))
    model.take_events()
    version, (lag, _) = model.version, model.subnets
    swap(model, [' x["a"]  x["b"] mul'], [lag.id])
    (event,) = model.take_events()
    assert (event["cause"], event["version"]) == ("manual", version + 1)
    assert [each["spec"] for each in event["added"] + event["removed"]] == ['x["a"] x["b"] mul', lag.spec]
    assert event["loss_after"] < 0.2 < event["loss_before"]
    assert rmse(served(model, part(rows, 1000)), rows["y"][1000:]) < 0.2


def test_a_model_with_no_rows_or_no_subnets_can_be_swapped():
    model = new_model()
    swap(model, ["y[2]"])
    learn(model, linear(50))
    assert "y[2]" in specs(model)
    swap(model, remove=[subnet.id for subnet in model.subnets])
    assert specs(model) == []
    assert np.isfinite(served(model, linear(10))).all()
    strict_views(restarted(model))


def test_adding_a_live_subnet_again_keeps_it_as_it_was():
    model = new_model()
    learn(model, linear(50))
    live = model.subnets
    swap(model, specs(model))
    assert model.subnets == live


@pytest.mark.parametrize(
    ("add", "remove", "version", "error"),
    [
        (["mul"], [], None, Refused),
        (['x["unheard"]'], [], None, Refused),
        (["y[1"], [], None, Refused),
        ([f"y[{lag}]" for lag in range(1, 300)], [], None, Refused),
        ([], ["unheard"], None, NotFound),
        (["y[2]"], [], 99, Conflict),
    ],
)
def test_a_bad_swap_changes_nothing(add, remove, version, error):
    model = new_model()
    learn(model, linear(50))
    before = saved(model)
    with pytest.raises(error):
        model.plan_swap(add, remove, version)()
    assert saved(model) == before


def test_an_outdated_or_unsound_challenger_is_refused():
    model = new_model()
    learn(model, linear(300))
    challenger = model.plan_swap(["y[2]"], [], None)()
    weights = challenger.readout["weights"] * np.nan
    with pytest.raises(Refused, match="unsound"):
        model.graft(replace(challenger, readout={**challenger.readout, "weights": weights}))
    graft = model.graft(challenger)
    swap(model, ["y[3]"])
    before = saved(model)
    with pytest.raises(Conflict):
        model.commit(graft)
    with pytest.raises(Conflict):
        model.graft(challenger)
    assert saved(model) == before


def test_a_subnet_that_stays_keeps_state_that_is_older_than_the_log():
    model, rows = new_model(stream="s"), linear(80_000)
    learn(model, {**linear(300), "s": ["quiet", "busy"] * 150})
    swap(model, ['x["b"] x["a"] latch[5]'])
    pulse = [{"s": "quiet", "a": 9.0, "b": 2.0, "y": 16.0}, {"s": "busy", "a": 9.0, "b": -1.0, "y": 19.0}]
    learn(model, pulse)
    learn(model, {**rows, "a": rows["a"].clip(-3, 3), "s": ["busy"] * 80_000})

    def latched():
        (cells,) = [part.state for part in model.track.engine.network.parts.values() if part.state]
        return model.track.engine.frame.state[1:3, cells.start].tolist()

    before = latched()
    swap(model, ["y[2]"], [model.subnets[0].id])
    assert latched() == before
    assert before[0] > 1 > -0.5 > before[1]


def test_a_new_subnet_is_warm_in_every_stream():
    model, rows = new_model(stream="s"), {**linear(30_000), "s": list(range(100)) * 300}
    rows["y"] = np.roll(rows["a"], 500)
    learn(model, part(rows, 0, -100))
    swap(model, ['x["a"] lag[5]'])
    assert rmse(served(model, part(rows, -100)), rows["y"][-100:]) < 0.05


def test_awaited_rows_teach_a_subnet_that_came_after_them():
    model, rows = new_model(), as_rows(products(500))
    learn(model, products(20, seed=1))
    predict(model, [{**row, "_id": name} for name, row in enumerate(rows)])
    swap(model, ['x["a"] x["b"] mul'])
    model = restarted(model)
    assert learn(model, [{"_id": name, "y": row["y"]} for name, row in enumerate(rows)]).learned == 500
    assert predict(model, [{"a": 1.0, "b": 1.0}])[0]["value"] == pytest.approx(4, abs=0.2)


@pytest.mark.parametrize("settings", [{}, {"delay": 4}, {"label_window": 700, "default_label": 0.5}])
def test_a_graft_does_not_depend_on_when_it_caught_up(settings):
    streams = [row % (2 if row < 2000 else 300) for row in range(4000)]
    rows = [{**row, "s": stream} for row, stream in zip(as_rows(linear(4000)), streams, strict=True)]

    def write(model, start, catch_up=lambda: None):
        late = range(start, start + 200, 5)
        learn(model, [{**rows[name], "_id": name, "y": None} for name in late] + rows[start : start + 200])
        catch_up()
        learn(model, [{"_id": name - 400, "y": rows[name - 400]["y"]} for name in late], skip=True)

    def grafted(how):
        model = new_model(stream="s", task="regression", **settings)
        for start in range(0, 1600, 200):
            write(model, start)
        challenger = model.plan_swap([*REMEMBERING, "y[400]"], [], None)()
        write(model, 1600)
        if how == "after a restart":
            model, challenger = (
                restarted(model),
                Challenger.from_tree(unpack(bytes(pack(challenger.to_tree())))),
            )
        graft = model.graft(challenger)
        for start in range(1800, 4000, 200):
            thread = threading.Thread(target=graft.catch_up if how == "meanwhile" else None)
            thread.start()
            write(model, start, graft.catch_up if how == "often" else lambda: None)
            thread.join()
        model.commit(graft)
        return served(model, rows).tolist()

    assert grafted("never") == grafted("often") == grafted("meanwhile") == grafted("after a restart")


def test_a_rollback_is_a_swap_that_bars_what_it_removes():
    model = new_model()
    learn(model, linear(300))
    earlier, version = model.subnets, model.version
    swap(model, ["y[2]"])
    added = model.subnets[-1].id
    model.commit(model.graft(model.plan_rollback(earlier)()))
    assert (model.subnets, model.version) == (earlier, version + 2)
    assert causes(model)[-2:] == ["manual", "rollback"]
    assert added in model.search_job().request.barred


def test_tables_keyed_by_the_stream_grow_with_the_streams():
    model, levels = new_model(stream="s"), np.random.default_rng(0).normal(size=3000)
    learn(model, {**linear(300), "s": [0] * 300})
    swap(model, ["stream drawers[1,100]"])
    small = len(model.track.engine.frame.tables)
    learn(model, {"s": list(range(3000)), "y": levels})
    assert len(model.track.engine.frame.tables) > 16 * small
