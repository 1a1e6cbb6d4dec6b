"""Drives a model with rows as a user sends them, and makes up such rows."""

import json

import numpy as np

from livegraft.evolver.rounds import run_round
from livegraft.intake.convert import convert_columns, convert_json
from livegraft.intake.settings import Settings
from livegraft.learner.answering.answers import Asked, as_json
from livegraft.learner.codec import pack, unpack
from livegraft.learner.model import Model

HOUR, NEW_YEAR = 3600, 1_704_067_200


def new_model(**settings):
    return Model(Settings(target="y", **settings))


def batch_of(model, rows, purpose="learn"):
    """`rows` is a list of dicts, or a dict of columns."""
    convert = convert_columns if isinstance(rows, dict) else convert_json
    return convert(rows, model.settings, model.schema, purpose)


def learn(model, rows, skip=False):
    return model.learn(batch_of(model, rows), skip)


def served(model, rows):
    """Learns the rows, and gives what was predicted for each beforehand: the number, or the first class."""
    return learn(model, rows).answers.table[:, 0]


def predict(model, rows, coverage=0.9, levels=()):
    return as_json(model.predict(batch_of(model, rows, "predict"), Asked(coverage, levels)))


def swap(model, add=(), remove=()):
    model.commit(model.graft(model.plan_swap(add, remove, None)()))


def search(model):
    job = model.search_job()
    if challenger := model.finish_search(run_round(job.window(), job.request)):
        model.commit(model.graft(challenger))


def saved(model):
    """All but what tells how the rows were cut into batches."""
    tree = model.snapshot()
    del tree["history"], tree["taught"], tree["lineage"]["came"], tree["lineage"]["left"]
    return bytes(pack(tree))


def restarted(model):
    return Model.restore(unpack(pack(model.snapshot())))


def causes(model):
    return [event["cause"] for event in model.take_events() if event["type"] == "swap"]


def specs(model):
    return [subnet.spec for subnet in model.subnets]


def strict_views(model):
    views = model.status(), model.network(), model.population(), model.recent(50), model.streams(None, 50)
    return json.dumps([*views, model.take_events()], allow_nan=False)


def linear(count, seed=0, noise=0.1):
    a, b, error = np.random.default_rng(seed).normal(size=(3, count))
    return {"a": a, "b": b, "y": 2 * a - b + noise * error}


def as_rows(columns):
    lists = [np.asarray(column).tolist() for column in columns.values()]
    return [dict(zip(columns, values, strict=True)) for values in zip(*lists, strict=True)]


def part(columns, start, stop=None):
    return {name: column[start:stop] for name, column in columns.items()}


def rmse(predictions, labels):
    return float(np.sqrt(np.mean((np.asarray(predictions) - labels) ** 2)))
