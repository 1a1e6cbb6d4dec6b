"""Drives a model over a file with the same rounds as the service, on a schedule counted in rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from evolver.brief import Methods
from evolver.rounds import run_round
from service.intake.batch import Batch
from service.model.answers import Answers
from service.model.metrics import metrics
from service.model.model import Model
from service.settings import Settings

# The search is asked whether it is due after at most this many rows.
_STRIDE = 64


@dataclass(frozen=True)
class Backtest:
    # For each row of the history, or of the test file if there is one.
    answers: Answers
    summary: dict[str, Any]
    model: Model
    events: list[dict[str, Any]]


def backtest(
    history: Batch,
    settings: Settings,
    *,
    evolve: bool = True,
    test: Batch | None = None,
    horizon: int = 0,
    progress: Callable[[int], None] = lambda rows: None,
    methods: Methods | None = None,
) -> Backtest:
    model, tables, scored, start = Model(settings), [], [], 0
    while start < len(history):
        part, known = history.slice(start, start + min(max(start // 8, 8), _STRIDE)), model.labels
        tables.append(model.learn(part).answers.table)
        scored.append(model.track.log.labels.tail(model.labels - known))
        start += len(part)
        progress(len(part))
        if evolve and model.search_due and model.search.is_fresh(model.labels) and start < len(history):
            search_once(model, methods)
    classes = history.schema.classes if history.schema.task == "classification" else None
    answers, labels = Answers(np.concatenate(tables), classes), np.concatenate(scored)
    measured = metrics(labels[len(labels) // 10 :], model.track.line.classes)
    if test is not None:
        while evolve and model.search_due:
            search_once(model, methods)
        test.ids = None
        answers = model.predict(test)
    events = model.take_events()
    summary = {
        **(measured or {"loss": None, "baseline_loss": None}),
        "rows": len(answers.table),
        "swaps": sum(event.get("cause") == "evolved" for event in events),
        "candidates": model.search.candidates,
        "subnets": model.network()["subnets"],
    }
    return Backtest(answers, summary, model, events)


def search_once(model: Model, methods: Methods | None = None) -> None:
    job = model.search_job(methods)
    if challenger := model.finish_search(run_round(job.window(), job.brief)):
        model.commit(model.graft(challenger))
