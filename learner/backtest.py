"""Drives a model over a file with the same rounds as the service, on a schedule counted in rows."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from livegraft.builder.compiled import Numbers
from livegraft.builder.entries import FLOOR, Label, Step
from livegraft.evolver.request import Methods
from livegraft.evolver.rounds import run_round
from livegraft.intake.batch import Batch
from livegraft.intake.errors import Refused
from livegraft.intake.settings import Settings
from livegraft.learner.answering.answers import Answers
from livegraft.learner.answering.metrics import metrics
from livegraft.learner.forecast_scores import ForecastScores
from livegraft.learner.forecasting.forecaster import is_short, may_look_far
from livegraft.learner.model import Model
from livegraft.learner.report.figures import Report
from livegraft.learner.report.outcomes import Outcomes, naive_baseline
from livegraft.learner.track import Track

# The search is asked whether it is due after at most this many rows.
_STRIDE = 16
# A short history is predicted a timestamp at a time. A file that is sorted by stream has far more of them than this.
_EARLY_TIMESTAMPS = 1024


@dataclass(frozen=True)
class Backtest:
    # For each row of the history, or of the test file if there is one.
    answers: Answers
    summary: dict[str, Any]
    model: Model
    events: list[dict[str, Any]]
    # The predictions that the summary scores.
    outcomes: Outcomes

    def report(self) -> Report:
        origin = "Forecasts from rows all over the file, with the true inputs and none of the later labels."
        return Report.of(self.model, self.outcomes, origin, self.summary.get("forecast", {}).get("by_horizon", []))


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
    """The summary leaves out the first tenth of the history. With a `test` that has labels, it is of those."""
    if not len(history):
        raise Refused("there are no rows to backtest")
    model, tables, scored, known, done = Model(settings), [], [], 0, 0
    # A repeated `_id` and a late label make no step: they get the answer of the row that did.
    steps = slice(None) if history.ids is None else model.ids.plan(history, 0, is_learning=True, skip=False).positions
    forecasts = ForecastScores(history, settings, horizon) if horizon else None
    timestamps, extrapolated = _early_timestamps(history), {}
    stops = [*timestamps, *(forecasts.origins if forecasts else ())]
    for row, answers in run_through(model, history, stops, evolve, methods):
        tables.append(answers.table)
        scored.append(model.track.log.labels.tail(model.labels - known))
        progress(row - done)
        known, done = model.labels, row
        if row in timestamps and may_look_far(model.track) and is_short(model.track):
            # As in serving. The answers that learning gives are the network's alone.
            extrapolated[row] = model.predict(history.slice(row, timestamps[row])).table
        if forecasts:
            forecasts.visit(model, row)
    classes = history.schema.classes if history.schema.task == "classification" else None
    table, labels = np.concatenate(tables), np.concatenate(scored)
    if extrapolated:
        for row, part in extrapolated.items():
            table[row : row + len(part)] = part
        _score_numbers(labels, table[labels[:, Label.POSITION].astype(np.intp)])
    answers, outcomes = (
        Answers(table[steps], classes),
        _of_history(model, history, steps, table, labels[len(labels) // 10 :]),
    )
    measured = metrics(outcomes.labels, model.track.family)
    tested = None
    if test is not None:
        while evolve and model.search_due:
            search_once(model, methods)
        answers = model.predict(replace(test, ids=None))
        of_test = _of_test(model.track, test, answers)
        tested = metrics(of_test.labels, model.track.family)
        outcomes = of_test if tested else outcomes
    events = model.take_events()
    summary = {
        **(tested or measured or {"loss": None, "baseline_loss": None}),
        "scored": "test" if tested else "history",
        **({"history": measured} if tested else {}),
        "rows": len(answers.table),
        "swaps": sum(event.get("cause") == "evolved" for event in events),
        "candidates": model.search.candidates,
        "subnets": model.network()["subnets"],
        **({"forecast": forecasts.summary()} if forecasts else {}),
    }
    return Backtest(answers, summary, model, events, outcomes)


def _early_timestamps(history: Batch) -> dict[int, int]:
    """The first row of each of the first timestamps that are scored, and the row after its last."""
    if history.ids is not None or np.isnan(history.times).any():
        return {}
    edges = np.append(np.flatnonzero(np.diff(history.times)) + 1, len(history))
    return dict(pairwise(edges[edges >= len(history) // 10][: _EARLY_TIMESTAMPS + 1].tolist()))


def _score_numbers(labels: Numbers, table: Numbers) -> None:
    truths = labels[:, Label.VALUE]
    labels[:, Label.LOSS], labels[:, [Label.LOWER, Label.UPPER]] = (table[:, 0] - truths) ** 2, table[:, 1:3]
    labels[:, Label.IS_HIT] = (table[:, 1] <= truths) & (truths <= table[:, 2])


def _of_history(model: Model, history: Batch, steps: Any, table: Numbers, labels: Numbers) -> Outcomes:
    """`steps` has each row's position, and `table` the answer at each position."""
    positions = labels[:, Label.POSITION].astype(np.intp)
    rows = np.unique(np.arange(len(history))[steps], return_index=True)[1][positions]
    origin = "They are the file after its first tenth, each predicted by the network of its time without its label."
    baseline = naive_baseline(model.track.family.is_number, model.settings.is_ordered)
    return Outcomes.of_rows(history, rows, labels, table[positions], origin, baseline)


def _of_test(track: Track, test: Batch, answers: Answers) -> Outcomes:
    rows = np.flatnonzero(~np.isnan(test.labels))
    origin = "They are the test file, predicted by the final network with none of its labels."
    if answers.classes is None:
        baseline = naive_baseline(True, track.scales.is_ordered)
    else:
        baseline = "The baseline gives each class the share that it had in the training rows."
    return Outcomes.of_rows(test, rows, _scored(track, test, answers)[rows], answers.table[rows], origin, baseline)


def _scored(track: Track, test: Batch, answers: Answers) -> Numbers:
    """Entries for a test's labels. The baseline knows only the history: a stream's last label, or what is usual."""
    steps, table, truths = track.steps_of(test), answers.table, test.labels
    labels = np.full((len(test), Label.WIDTH), np.nan)
    labels[:, Label.WEIGHT] = 1 if test.weights is None else np.nan_to_num(test.weights, nan=1)
    labels[:, Label.POSITION], labels[:, Label.VALUE] = np.arange(len(test)), truths
    if not track.scales.target.is_known:
        return labels
    if answers.classes is None:
        baselines = steps[:, Step.LAST if track.scales.is_ordered else Step.LEVEL]
        labels[:, Label.BASELINE_LOSS] = (baselines - truths) ** 2
        _score_numbers(labels, table)
    else:
        counts = track.scoring.successions.sum(axis=0) + 1
        given = (table * (truths[:, None] == np.arange(table.shape[1]))).sum(axis=1)
        usual = (truths[:, None] == np.arange(len(counts))) @ counts / counts.sum()
        labels[:, [Label.LOSS, Label.BASELINE_LOSS]] = -np.log(np.maximum(np.column_stack([given, usual]), FLOOR))
        labels[:, Label.IS_HIT] = table.argmax(axis=1) == truths
    return labels


def run_through(
    model: Model,
    history: Batch,
    stops: Iterable[int] = (),
    evolve: bool = True,
    methods: Methods | None = None,
) -> Iterator[tuple[int, Answers]]:
    """Learns the history in parts, and after each yields how many rows are done and the part's answers.

    A part ends at each of `stops` too, which changes nothing else.
    """
    searches, start = {0}, 0
    while start < len(history):
        searches.add(start := min(start + min(max(start // 8, 8), _STRIDE), len(history)))
    for start, end in pairwise(sorted({*searches, *stops})):
        yield end, model.learn(history.slice(start, end)).answers
        may_search = evolve and end in searches and end < len(history)
        if may_search and model.search_due and model.search.is_fresh(model.labels):
            search_once(model, methods)


def search_once(model: Model, methods: Methods | None = None) -> None:
    job = model.search_job(methods)
    if challenger := model.finish_search(run_round(job.window(), job.request)):
        model.commit(model.graft(challenger))
