"""A relearned model predicts as a twin that never saw the mistake."""

import numpy as np
import polars as pl
import pytest

from livegraft.builder.subnet import Subnet
from livegraft.intake.errors import Conflict, Refused
from livegraft.intake.settings import Settings
from livegraft.learner.codec import pack, unpack
from livegraft.learner.durable import Durable
from livegraft.learner.history.forgetting import Selection
from livegraft.learner.history.frames import Arrival
from livegraft.learner.history.matching import Matcher
from livegraft.learner.history.revision import Revision, merged
from livegraft.learner.rebuilding.opening import open_model
from livegraft.learner.rebuilding.relearning import Relearning, relearned
from livegraft.learner.swapping import upkeep
from tests.learner.driving import HOUR, NEW_YEAR, batch_of, learn, new_model, predict, restarted, specs, swap

FLEET = {"time": "t", "stream": "s"}
TASKS = pytest.mark.parametrize("task", ["regression", "classification"])


def rows_of(start, stop, task="regression", ids=False):
    rows = []
    for n in range(start, stop):
        a, b, noise = np.random.default_rng(n).normal(size=3).tolist()
        y = 2 * a - b + n % 3 + 0.1 * noise
        row = {"t": NEW_YEAR + HOUR * (n // 3), "s": f"s{n % 3}", "a": a, "b": b, "kind": f"Kind {n * 7 % 400}"}
        rows.append(row | {"y": y if task == "regression" else int(y) % 3} | ({"_id": f"r{n}"} if ids else {}))
    return rows


def without(rows, *names):
    return [{key: value for key, value in row.items() if key not in names} for row in rows]


def labels_of(rows):
    return [{"_id": row["_id"], "y": row["y"]} for row in rows]


def forgetting(model, **selection):
    return relearned(model, Revision(model.settings, Selection(**selection)))


def changed(model, **changes):
    return relearned(model, Revision(Settings(**merged(model.settings, changes))))


def replace(model, rows):
    arrival = Arrival(model.history.last_batch + 1)
    matches = model.match(batch_of(model, rows), Matcher(), arrival)
    model.history.correct(matches.corrections)
    model.learn(matches.rest, False, arrival)
    return matches.replaced, matches.duplicates, len(matches.rest)


def table_of(model, **selection):
    return pl.concat(model.kept_rows().tables(Selection(**selection)))


def assert_twins(model, twin, task="regression"):
    assert (model.schema, specs(model)) == (twin.schema, specs(twin))
    for key in ("rows_learned", "rows_kept", "pending", "streams", "metrics"):
        assert model.status()[key] == twin.status()[key]
    later = rows_of(9000, 9030, task)
    for each in (model, twin):
        learn(each, later[:20])
    assert predict(model, without(later[20:], "y")) == predict(twin, without(later[20:], "y"))
    assert table_of(model).equals(table_of(twin))


@TASKS
def test_a_forgotten_batch_leaves_no_trace(task):
    model, twin = (new_model(task=task, **FLEET) for _ in range(2))
    wrong = [row | {"y": 77, "stray": 1, "kind": "secret", "s": "ghost"} for row in rows_of(90, 200)]
    for each in (model, twin):
        learn(each, rows_of(0, 90, task))
        if each is model:
            learn(each, wrong)
        learn(each, rows_of(90, 2500, task))
        swap(each, ['x["a"] x["b"] mul', "stream drawers[1,100]"])
        learn(each, rows_of(2500, 2700, task))
    version = model.version
    model = forgetting(restarted(model), batches=(2,))
    assert [(event["cause"], event["version"]) for event in model.take_events()] == [("relearned", version + 1)]
    assert b"secret" not in pack(model.snapshot())
    assert_twins(restarted(model), twin, task)


@pytest.mark.parametrize(
    ("selection", "is_gone"),
    [
        ({"ids": ("r7", "r305")}, lambda row: row["_id"] in ("r7", "r305")),
        ({"streams": ("s1",)}, lambda row: row["s"] == "s1"),
        ({"start": NEW_YEAR + 90 * HOUR, "end": NEW_YEAR + 102 * HOUR}, lambda row: 270 <= int(row["_id"][1:]) < 309),
    ],
)
def test_a_forgotten_row_takes_its_late_label_along(selection, is_gone):
    model, twin = new_model(**FLEET), new_model(**FLEET)
    for each in (model, twin):
        first, late = (
            [r for r in rows_of(*span, ids=True) if each is model or not is_gone(r)] for span in ((0, 300), (300, 330))
        )
        learn(each, first)
        predict(each, without(late, "y"))
        learn(each, labels_of(late))
    assert_twins(forgetting(model, **selection), twin)


def test_forgetting_a_batch_of_labels_makes_their_rows_await_again():
    model, late = new_model(**FLEET), rows_of(300, 310, ids=True)
    learn(model, rows_of(0, 300))
    predict(model, without(late, "y"))
    learn(model, labels_of(late))
    model = forgetting(model, batches=(3,))
    assert (model.status()["pending"], learn(model, labels_of(late)).learned) == (10, 10)


def test_weights_may_come_only_with_late_labels():
    model, late = new_model(weight="w"), rows_of(60, 62, ids=True)
    for start in range(0, 60, 20):
        learn(model, rows_of(start, start + 20))
    assert forgetting(model, batches=(1,)).rows == 40
    predict(model, without(late, "y"))
    learn(model, [row | {"w": 5} for row in labels_of(late)])
    assert table_of(forgetting(model, batches=(1,)))["w"].to_list() == [None] * 40 + [5, 5]


def test_forgetting_everything_lets_the_task_be_another():
    model = new_model()
    learn(model, rows_of(0, 100))
    model = forgetting(model, batches=(1,))
    learn(model, [{"a": 1, "y": "yes"}, {"a": 2, "y": "no"}])
    assert (model.schema.task, model.status()["rows_learned"], model.history.last_batch) == ("classification", 2, 2)


@TASKS
def test_replaced_rows_and_labels_are_as_if_they_had_been_right(task):
    model, twin = (new_model(task=task, **FLEET) for _ in range(2))
    plain, named, late = rows_of(0, 300, task), rows_of(300, 400, task, ids=True), rows_of(400, 420, task, ids=True)
    for each in (model, twin):
        spoil = ({"y": 99}, {"y": 99, "a": 50.0}) if each is model else ({}, {})
        learn(each, [*plain[:100], *(row | spoil[1] for row in plain[100:110]), *plain[110:]])
        learn(each, [named[0] | spoil[1], *(row | spoil[0] for row in named[1:])])
        predict(each, without(late, "y"))
        learn(each, [row | spoil[0] for row in labels_of(late[:10])])
    learn(twin, labels_of(late[10:]))
    assert replace(model, plain[90:120]) == (10, 20, 0)
    assert replace(model, named[:1]) == (1, 0, 0)
    assert replace(model, labels_of(named + late)) == (110, 0, 10)
    assert table_of(model)["y"].to_list() == table_of(twin)["y"].to_list()
    assert_twins(relearned(restarted(model), Revision(model.settings)), twin, task)


def test_a_stream_a_time_and_the_target_alone_correct_only_the_label():
    model, rows = new_model(**FLEET), rows_of(0, 30)
    learn(model, rows)
    rows[4]["y"] = 99
    assert replace(model, without(rows, "a", "b", "kind")) == (1, 29, 0)
    assert table_of(relearned(model, Revision(model.settings))).to_dicts() == rows


def test_a_correction_can_be_taken_back_before_it_is_learned():
    model, rows = new_model(**FLEET), rows_of(0, 100, ids=True)
    learn(model, rows)
    before = table_of(model)
    assert replace(model, [rows[5] | {"a": None, "y": 1}]) == replace(model, [rows[5]]) == (1, 0, 0)
    assert table_of(relearned(model, Revision(model.settings))).equals(before)


@pytest.mark.parametrize(
    ("settings", "key"),
    [({"time": "t"}, lambda n: {}), ({"label_window": 5}, lambda n: {"_id": n % 20})],
    ids=["time", "id"],
)
def test_rows_that_share_a_key_never_take_each_others_place(settings, key):
    model, rows = new_model(**settings), [row | key(n) for n, row in enumerate(rows_of(0, 60))]
    learn(model, rows)
    assert replace(model, rows) == (0, 60, 0)
    with pytest.raises(Conflict, match="row 2: several different rows"):
        replace(model, [rows[0], rows[1] | {"y": 99}])
    assert table_of(model)["y"].to_list() == [row["y"] for row in rows]


def test_a_second_row_of_one_time_does_not_pass_for_a_correction_of_the_first():
    model, rows = new_model(time="t"), rows_of(0, 2)
    learn(model, rows[:1])
    with pytest.raises(Conflict, match="row 2: several different rows have its time"):
        replace(model, rows)


@pytest.mark.parametrize(
    "changes",
    [
        {"columns": {"b": "ignore"}},
        {"columns": {"b": "past"}},
        {"columns": {"t": "category"}, "delay": 2},
        {"stream": "s", "time": ["t"]},
        {"ordered": False, "missing": ["s1"]},
        {"target": "a"},
    ],
    ids=str,
)
def test_changed_settings_are_as_if_they_had_always_been(changes):
    model, twin = new_model(), new_model()
    twin = type(twin)(Settings(**merged(twin.settings, changes)))
    for each in (model, twin):
        learn(each, rows_of(0, 500))
    assert_twins(changed(model, **changes), twin)


def test_settings_that_the_rows_do_not_allow_are_refused():
    model = new_model(**FLEET)
    learn(model, rows_of(0, 50))
    for changes, error in [
        ({"time": "a"}, Conflict),
        ({"stream": "z"}, Conflict),
        ({"weight": "z"}, Conflict),
        ({"columns": {"Kind": "ignore"}}, Refused),
        ({"columns": {"knid": "ignore"}}, Refused),
        ({"default_label": "none"}, Conflict),
        ({"columns": {"kind": "number"}}, Refused),
    ]:
        with pytest.raises(error):
            changed(model, **changes)
    with pytest.raises(Conflict, match="bounds"):
        changed(changed(model, task="classification"), task=None, bounds=[0, 1])


@pytest.mark.parametrize(
    ("selection", "frozen", "left"),
    [
        ({"ids": ("r7",)}, False, "early late"),
        ({"batches": (2,)}, False, "early"),
        ({"batches": (2,)}, True, "early late"),
    ],
)
def test_what_evolved_on_forgotten_rows_goes_and_no_rollback_brings_a_fit_back(selection, frozen, left):
    found = {"early": "y[3]", "late": "y[5]", "fit": 'x["a"] x["b"] nearest[2,16,1,0.5]'}
    model = new_model(**FLEET)
    for rows, names in (rows_of(20, 300), ["early"]), (rows_of(0, 20, ids=True), ["late", "fit"]):
        learn(model, rows)
        evolved = [*model.subnets, *(Subnet(found[name]) for name in names)]
        model.commit(model.graft(model.plan_rollback(evolved)()))
    model.configure(frozen=frozen)
    version, model = model.version, forgetting(model, **selection)
    assert [name for name, spec in found.items() if spec in specs(model)] == left.split()
    assert [subnet.spec for subnet in model.plan_rollback(evolved, version)().subnets][-2:] == ["y[3]", "y[5]"]


def test_a_relearning_knows_what_the_guard_brought_back(monkeypatch):
    model, fit = new_model(**FLEET), Subnet('x["a"] x["b"] nearest[2,16,1,0.5]')
    learn(model, rows_of(0, 300, ids=True))
    base, typed = model.subnets, Subnet("y[3]", "manual")
    swap(model, ["y[5]"], [base[0].id])

    def rescue(*_):
        yield from ()
        return model.plan_rollback([*base, typed, fit])()

    with monkeypatch.context() as patch:
        patch.setattr(upkeep, "rescue", rescue)
        learn(model, rows_of(300, 900))
    assert set(relearned(model, Revision(model.settings)).subnets) == {*base, typed, fit}
    assert set(forgetting(model, ids=("r7",)).subnets) == {*base, typed}


def test_the_base_subnets_come_back_when_a_fit_that_replaced_them_goes():
    model = new_model(**FLEET)
    learn(model, rows_of(0, 300, ids=True))
    base = specs(model)
    model.commit(model.graft(model.plan_rollback([Subnet('x["a"] x["b"] nearest[2,16,1,0.5]')])()))
    after = forgetting(model, ids=("r290",))
    assert specs(after) == base
    with pytest.raises(Refused, match="no subnets"):
        after.plan_rollback(model.subnets, model.version)


def test_what_comes_during_a_relearning_is_kept():
    model, twin = new_model(**FLEET), new_model(**FLEET)
    learn(model, rows_of(0, 300))
    learn(twin, [row for row in rows_of(0, 300) if row["s"] != "s1"])
    elder = Durable.of(model)
    relearning = Relearning(elder, Revision(model.settings, Selection(streams=("s1",))))
    list(relearning.follow(elder.history))
    for each in (model, twin):
        learn(each, rows_of(300, 400))
        swap(each, ["y[3]"])
    model.seal_history()
    list(relearning.follow(model.history))
    assert_twins(relearning.finish(Durable.of(model)), twin)


@TASKS
def test_an_awaited_prediction_stays_as_it_was_served(task):
    model, asked = new_model(task=task, **FLEET), without(rows_of(400, 405, ids=True), "y")
    learn(model, rows_of(0, 200, task))
    learn(model, rows_of(200, 400, task))
    served = predict(model, asked)
    assert predict(restarted(forgetting(model, batches=(2,))), asked) == served


@pytest.mark.parametrize("with_history", [False, True])
def test_another_engine_relearns_an_export_and_keeps_what_older_rows_taught(with_history):
    model, items = new_model(task="regression", ordered=False), np.r_[np.arange(2000) % 20, np.arange(70_000) % 4]
    learn(model, {"item": [f"i{item}" for item in items], "y": 10.0 * items + np.arange(len(items)) % 7 - 3})
    swap(model, ['is["item","i1"]'])
    served = predict(model, [{"item": "i3", "_id": "open"}])
    tree = unpack(pack(model.exported(with_history)))
    # Another engine's derived state can be anything.
    durable = {key: tree[key] for key in [*Durable.of(model).to_tree(), "format", "spec_format", "lineage", "search"]}
    opened = open_model(durable | {"engine": "another"})
    assert (opened.version, specs(opened), opened.status()["rows_learned"]) == (model.version, specs(model), 72_000)
    assert (opened.status()["rows_kept"] == 72_001) == with_history
    assert predict(opened, [{"item": "i3", "_id": "open"}]) == served
    learn(opened, [{"item": "i0", "y": 1e4}])
    for each in (opened, forgetting(restarted(opened), batches=(3,))):
        assert predict(each, [{"item": "i17"}])[0]["value"] == pytest.approx(170, rel=0.05)


def test_what_dropped_rows_taught_of_a_column_goes_when_it_is_ignored():
    model = new_model(keep_rows=100)
    learn(model, rows_of(0, 400))
    model.seal_history()
    model = open_model(model.snapshot() | {"engine": "another"})
    before, after = model.history.legacy, changed(model, columns={"b": "ignore", "kind": "ignore"}).history.legacy
    assert before.inputs.keys() - after.inputs.keys() == {"b", "kind"}
    assert after.tables.keys() < before.tables.keys()
    assert all((table == before.tables[name]).all() for name, table in after.tables.items())


def test_only_the_newest_rows_are_kept_but_none_that_awaits_its_label():
    model = new_model(keep_rows=100, **FLEET)
    learn(model, rows_of(0, 400))
    model.seal_history()
    assert table_of(model)["a"].to_list() == [row["a"] for row in rows_of(300, 400)]
    predict(model, without(rows_of(400, 401, ids=True), "y"))
    learn(model, rows_of(401, 700))
    model.seal_history()
    model = changed(restarted(model), delay=0, ordered=True)
    assert (model.rows, model.history.rows, model.status()["rows_learned"]) == (700, 300, 699)
    assert learn(model, labels_of(rows_of(400, 401, ids=True))).learned == 1


def test_the_rows_come_back_whole_with_late_labels():
    model, rows = (
        new_model(label_window=20, default_label=-1, columns={"b": "past"}, **FLEET),
        rows_of(0, 600, ids=True),
    )
    learn(model, rows[:500])
    predict(model, without(rows[500:510], "y", "b"))
    learn(model, [{key: row[key] for key in ("_id", "y", "b")} for row in rows[500:505]])
    learn(model, rows[510:])
    expected = [row | {"y": None, "b": None} if 505 <= n < 510 else row for n, row in enumerate(rows)]
    assert table_of(model).to_dicts() == expected
    listed = model.kept_rows().requests(after=1, limit=2)
    assert [(each["batch"], each["rows"], each["from"]) for each in listed] == [(2, 10, rows[500]["t"]), (3, 5, None)]
