"""A stored model is untrusted: however it is damaged, it is refused or it works."""

import contextlib
import copy
import json
import tracemalloc
from random import Random

import numpy as np
import pytest

from livegraft.intake.errors import Refused
from livegraft.learner.answering.answers import as_json
from livegraft.learner.codec import pack, unpack
from livegraft.learner.model import Model
from tests.learner.driving import (
    HOUR,
    NEW_YEAR,
    learn,
    linear,
    new_model,
    predict,
    saved,
    search,
    strict_views,
    swap,
)

ROUNDS = 250
NUMBERS = [0, 1, -1, 2, 3, 0.5, 129, 1e6, 2**31, 2**49, 2**62, -(2**62), 1e300, -1e300, np.nan, np.inf]
STRANGERS = [None, True, "", "y[1]", "mul", [], {}, [[]], np.zeros(0), np.zeros((0, 1 << 40))]


def rows_for(task, count, first=0):
    rows, names = linear(count, first), np.arange(first, first + count)
    labels = rows["y"].tolist() if task == "regression" else [f"class {int(y) % 3}" for y in rows["y"]]
    return rows | {
        "_id": names,
        "s": names % 3,
        "t": NEW_YEAR + HOUR * (names // 3),
        "kind": [f"kind {name % 4}" for name in names],
        "y": [label if name % 9 else None for name, label in zip(names, labels, strict=True)],
    }


def stored(task):
    model = new_model(task=task, stream="s", time="t", delay=2, label_window=50, columns={"b": "past"}, effort=0.05)
    learn(model, rows_for(task, 120))
    search(model)
    swap(model, ['x["a"] lag[3] back[1] sum', 'hour x["a"] nearest[2,8,1,1]'])
    del model.search.population[1:]
    return unpack(pack(model.snapshot()))


def places(tree):
    """Each container and key in a tree, with only the ends of a list."""
    keys = tree if isinstance(tree, dict) else sorted({0, len(tree) - 1}) if tree else ()
    for key in keys:
        yield tree, key
        if isinstance(tree[key], dict | list):
            yield from places(tree[key])


def damaged(value, random):
    if random.random() < 0.15:
        return random.choice(STRANGERS)
    if isinstance(value, np.ndarray) and value.size:
        choice, number, value = random.random(), random.choice(NUMBERS), value.copy()
        if choice < 0.15:
            return random.choice([value[1:], value[..., 1:], value[::-1], np.concatenate([value, value]), value.T])
        where = [random.randrange(size) if random.random() < 0.7 else slice(None) for size in value.shape]
        value[tuple(where)] = np.array(float(number)).astype(value.dtype)
        return value
    if isinstance(value, list):
        return random.choice([value[1:], value * 2, value[::-1]])
    return random.choice(NUMBERS if isinstance(value, int | float) else STRANGERS)


def use(model, task):
    strict_views(model)
    learn(model, [{"_id": 117, "y": rows_for(task, 2, 1)["y"][0]}], skip=True)
    learn(model, rows_for(task, 140, 120), skip=True)
    answers = predict(model, [{"a": 1.0, "s": 1}, {"a": 1.0, "s": "new", "_id": "new"}])
    json.dumps(answers + as_json(model.forecast(3, None, None, fill=True).answers), allow_nan=False)
    swap(model, ["y[5]"])
    strict_views(model)
    saved(model)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("task", ["regression", "classification"])
def test_a_damaged_tree_is_refused_or_works(task):
    sound, random, refused = stored(task), Random(0), 0
    use(Model.restore(sound), task)
    for _ in range(ROUNDS):
        tree = copy.deepcopy(sound)
        everywhere = list(places(tree))
        arrays = [(holder, key) for holder, key in everywhere if isinstance(holder[key], np.ndarray)]
        holder, key = random.choice(random.choice([everywhere, arrays]))
        holder[key] = damaged(holder[key], random)
        try:
            model = Model.restore(tree)
        except Refused:
            refused += 1
            continue
        # Its settings or its classes may be others now.
        with contextlib.suppress(Refused):
            use(model, task)
    assert ROUNDS / 4 < refused < ROUNDS


@pytest.mark.parametrize("tree", [None, [], {}, "model", {"format": 3, "spec_format": 1}])
def test_what_is_no_model_is_refused(tree):
    with pytest.raises(Refused):
        Model.restore(tree)


def test_no_count_in_a_tree_can_ask_for_much_memory():
    tree = stored("classification")
    counts = [(holder, key) for holder, key in places(tree) if type(holder[key]) is int]
    tracemalloc.start()
    for holder, key in counts:
        before, holder[key] = holder[key], 1 << 23
        with contextlib.suppress(Refused):
            Model.restore(tree)
        holder[key] = before
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 50e6
