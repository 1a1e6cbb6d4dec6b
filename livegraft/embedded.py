"""A model in the user's own process. It is the server's model, behind the client's verbs."""

import os
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date
from pathlib import Path
from time import monotonic, time
from typing import Any, Literal, Self

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from livegraft import display
from livegraft.answer_frames import answer_columns, frame_like, frame_of, place_columns
from livegraft.frames import is_frame
from livegraft.intake.batch import Batch
from livegraft.intake.cells import text_of
from livegraft.intake.convert import Purpose, convert, convert_json
from livegraft.intake.errors import Refused
from livegraft.intake.inputs import mistaken_categories
from livegraft.intake.limits import MAX_KEPT_EVENTS
from livegraft.intake.settings import Settings
from livegraft.intake.sources import plain_row, plain_rows, table_of
from livegraft.intake.summary import summarise
from livegraft.interrupts import uninterrupted
from livegraft.learner.answering.answers import USUAL, Answers, Asked
from livegraft.learner.backtest import search_once
from livegraft.learner.durable import Durable
from livegraft.learner.explaining.importance import importance
from livegraft.learner.explaining.reasons import explain_forecast, explain_predictions
from livegraft.learner.export import read_export, write_export
from livegraft.learner.history.forgetting import Selection, moment_of, selects_any
from livegraft.learner.history.frames import Arrival
from livegraft.learner.history.matching import Matcher
from livegraft.learner.history.parts import Part
from livegraft.learner.history.revision import QUICK_SETTINGS, Revision, differences, merged
from livegraft.learner.model import Model
from livegraft.learner.oddness import Scorer
from livegraft.learner.rebuilding.relearning import Relearning
from livegraft.learner.replies import forecast_json, predictions_json, values_of
from livegraft.learner.report.figures import LISTED_STREAMS, Report
from livegraft.progress import progress_line
from livegraft.replies import Event, Json, Learned
from livegraft.rows import File
from livegraft.service.http.shapes import requests
from livegraft.service.http.validation import checked
from livegraft.values import plain

Moment = str | float | date | None
Library = Literal["pandas", "polars"]

# The progress bar moves after so many rows.
_ROWS_AT_ONCE = 8192
# The history is compressed after so many. More would take memory, and fewer would take time.
_UNSEALED_ROWS = 30_000


class Learner:
    """A model that needs no server. It takes the settings as keywords, and one thread at a time may use it.

    Rows are a dict, any iterable of dicts, a data frame, a NumPy array or the path of a file. Bad input raises
    `Refused`, and changes nothing. `progress` shows a bar: by default only in a terminal or a notebook.
    """

    def __init__(self, *, progress: bool | None = None, **settings: Any) -> None:
        self._begin(Model(checked(Settings, settings)), progress)

    def _begin(self, model: Model, progress: bool | None) -> None:
        self._model, self._shows_progress = model, progress
        self._events: deque[Event] = deque(maxlen=MAX_KEPT_EVENTS)
        self._unsealed, self._sound_schema = 0, model.schema
        self._take_corrections()

    @classmethod
    def load(cls, exported: bytes | str | os.PathLike[str], *, progress: bool | None = None) -> Self:
        """From what a learner or a server exported, or from the path of that file."""
        learner = cls.__new__(cls)
        content = Path(exported).read_bytes() if isinstance(exported, str | os.PathLike) else bytes(exported)
        learner._begin(read_export(content), progress)
        return learner

    def export(self, *, history: bool = False) -> bytes:
        """The whole model, as the content of one file. With `history`, also every row that it has kept."""
        return b"".join(write_export(self._model.exported(history)))

    def __getstate__(self) -> tuple[bytes, bool | None]:
        return self.export(history=True), self._shows_progress

    def __setstate__(self, state: tuple[bytes, bool | None]) -> None:
        self._begin(read_export(state[0]), state[1])

    # Rows

    def learn(
        self,
        rows: Any,
        *,
        on_error: Literal["skip"] | None = None,
        on_conflict: Literal["replace"] | None = None,
        scores: bool = False,
    ) -> Learned:
        """Scores the model on each row, oldest first, and then learns from it. It does not search."""
        query = checked(requests.LearnQuery, _given(on_error=on_error, on_conflict=on_conflict, scores=scores))
        model, skip, arrival = self._model, query.on_error == "skip", self._arrival()
        number = int(arrival.batch)
        reply = Learned(learned=0, duplicates=0, rejected=[], version=0, batches=[number], batch=number)
        if isinstance(rows, str | os.PathLike | File):
            batch = convert(table := table_of(rows), model.settings, model.schema, "learn", skip=skip)
            reply["inferred"] = summarise(table, batch, model.settings)
        else:
            batch = self._batch(rows, "learn", skip)
        corrections: list[Part] = []
        if query.on_conflict == "replace":
            batch, corrections, reply["replaced"], reply["duplicates"] = model.match(batch, Matcher(), arrival)
        if not skip:
            model.check(batch)
        if corrections:
            model.history.correct(corrections)
        scorer = Scorer()
        for part in self._parts(batch):
            learned = uninterrupted(scorer.learn if scores else Model.learn, model, part, skip, arrival)
            reply["learned"] += learned.learned
            reply["duplicates"] += learned.duplicates
            reply["rejected"] += [{"row": each.row, "error": each.error} for each in learned.rejected]
        reply["rejected"].sort(key=lambda each: each["row"])
        if scores:
            reply["scores"] = scorer.scores()
        self._take_corrections()
        self._after_writing(len(batch))
        reply["version"] = self._model.version
        return reply

    def predict(
        self,
        rows: Any,
        *,
        coverage: float | None = None,
        quantiles: Iterable[float] | None = None,
        explain: bool = False,
    ) -> Any:
        """One prediction for a dict, a frame for a frame, and a list for anything else."""
        model, asked, batch = self._model, _asked(coverage, quantiles), self._batch(rows, "predict")
        order = batch.numbers.argsort()
        reasons = explain_predictions(model, batch, asked)[1].part(order) if explain else None
        answers = self._answers(batch, asked)
        answers = answers._replace(table=answers.table[order])
        if is_frame(rows):
            return frame_like(answer_columns(answers, reasons), rows)
        predictions = self._with_version(predictions_json(answers, reasons))
        return predictions[0] if isinstance(rows, Mapping) else predictions

    def forecast(
        self,
        steps: int | None = None,
        *,
        streams: Sequence[str | int] | str | None = None,
        rows: Any = None,
        fill: Literal["last"] | None = None,
        coverage: float | None = None,
        quantiles: Iterable[float] | None = None,
        explain: bool = False,
        frame: Library | None = None,
    ) -> Any:
        """The next `steps` of each stream, or one step for each of `rows`, which hold the future inputs.

        It gives a list, but a frame if `rows` is one or if `frame` names a library.
        """
        wanted = checked(requests.Forecast, _given(steps=plain(steps), streams=_listed(streams), fill=fill))
        if steps is None and rows is None:
            raise Refused("a forecast needs 'steps', or 'rows' with the future inputs")
        model, batch = self._model, None if rows is None else self._batch(rows, "forecast")
        names = None if wanted.streams is None else [text_of(stream) for stream in wanted.streams]
        found = model.forecast(wanted.steps, names, batch, bool(fill), _asked(coverage, quantiles))
        reasons = explain_forecast(model, found, batch, bool(fill)) if explain else None
        if not (frame or is_frame(rows)):
            return self._with_version(forecast_json(found, reasons, model.settings, model.schema))
        columns = place_columns(found, model.settings, model.schema) | answer_columns(found.answers, reasons)
        return frame_of(columns, frame) if frame else frame_like(columns, rows)

    def search(self, *, seconds: float | None = None) -> Json:
        """Evolves the network until the rows have no more to give, and returns the status.

        No round begins after `seconds`, and the last one runs to its end.
        """
        model, began = self._model, monotonic()
        with progress_line(self._shows_progress) as show, threadpool_limits(1):
            while model.search_due and (seconds is None or monotonic() < began + seconds):
                share = (monotonic() - began) / seconds if seconds else None
                show(f"Searching: round {model.search.rounds + 1}, version {model.version}", share)
                search_once(model)
        return self.status()

    # River's verbs

    def learn_one(self, x: Mapping[Any, Any], y: Any, *, search: bool = False) -> None:
        """With `search`, it also runs a round whenever a backtest would: rarely, but then for up to seconds."""
        model = self._model
        batch = self._one({**x, model.settings.target: y}, "learn")
        try:
            model.learn(batch, False, self._arrival())
        except KeyboardInterrupt:
            # To put it off would make every call a fifth slower. The history has the row whole or not at all.
            self._relearn(Revision(model.settings))
            raise
        self._after_writing(1)
        if search and self._model.search_due and self._model.search.is_fresh(self._model.labels):
            with threadpool_limits(1):
                search_once(self._model)

    def predict_one(self, x: Mapping[Any, Any]) -> Any:
        """The number or the likeliest class. None before any label."""
        return values_of(self._answers(self._one(x, "predict")))[0]

    def predict_proba_one(self, x: Mapping[Any, Any]) -> dict[Any, float]:
        """The chance of each class that it has seen."""
        if self._model.schema.task == "regression":
            raise Refused("probabilities are for classes, and this model predicts numbers")
        answers = self._answers(self._one(x, "predict"))
        chances = zip(answers.classes or (), answers.table[0].tolist(), strict=False)
        return {label: min(chance, 1.0) for label, chance in chances if chance >= 0}

    # Views

    def status(self) -> Json:
        """Its settings, version, counts and metrics. The evolver is `off` while there is something to search."""
        model, status = self._model, self._model.status()
        state = "frozen" if model.frozen else "off" if model.search_due else "idle"
        status["evolver"] = {"state": state, "failures": 0, **status["evolver"]}
        return {
            **model.settings.model_dump(mode="json"),
            **status,
            "relearning": None,
            "last_batch": model.history.last_batch,
        }

    def network(self) -> Json:
        """Each subnet with its spec, what it asks and its share of the gain."""
        return self._model.network()

    def report(self, *, stream: str | int | None = None, search: str = "", limit: int = LISTED_STREAMS) -> Json:
        """How the network does on rows that it had not learned from: in all streams, or in one."""
        return Report.of_live(self._model).as_json(None if stream is None else text_of(stream), search, limit)

    def importance(self) -> list[Json]:
        """Each column's share in the reasons for recent rows, and its direction. Largest first."""
        return importance(self._model)

    def streams(self, *, after: str | None = None, limit: int = 1000) -> list[Json]:
        """One page of its streams, by name."""
        return list(self._model.streams(after, limit)["streams"])

    def past_events(self) -> list[Event]:
        """Its swaps and drifts since it was made or loaded, oldest first."""
        self._events.extend(self._model.take_events())
        return list(self._events)

    def __repr__(self) -> str:
        return f"<{display.headline(self.status())}>"

    def _repr_html_(self) -> str:
        return display.as_html(self.status(), self.importance(), self.network()["subnets"])

    # Changes

    def swap(self, *, add: Sequence[str] = (), remove: Sequence[str] = ()) -> Json:
        """Adds subnets by spec and removes others by id, in one step. Gives the new network."""
        model, wanted = self._model, checked(requests.Swap, {"add": add, "remove": remove})
        model.commit(model.graft(model.plan_swap(wanted.add, wanted.remove, None)()))
        return self.network()

    def configure(self, *, frozen: bool | None = None, **settings: Any) -> Json:
        """Freezes or thaws the network, or changes settings. Gives the status, once it has relearned if it has to."""
        changed = checked(Settings, merged(self._model.settings, settings))
        if differences(self._model.settings, changed).keys() - QUICK_SETTINGS:
            self._relearn(Revision(changed))
        self._model.configure(frozen, **differences(self._model.settings, changed))
        self._model.seal_history()
        return self.status()

    def forget(
        self,
        *,
        batches: Iterable[int] | None = None,
        ids: Iterable[str | int] | None = None,
        streams: Iterable[str | int] | None = None,
        start: Moment = None,
        end: Moment = None,
    ) -> Json:
        """Removes rows for good, chosen in one of these ways, and relearns from the others."""
        lists = _given(batches=_listed(batches), ids=_listed(ids), streams=_listed(streams))
        wanted, model = (
            checked(requests.Forget, lists | _given(**{"from": plain(start), "to": plain(end)})),
            self._model,
        )
        selection = wanted.selection(model.settings, model.schema)
        model.seal_history()
        forgotten = self._relearn(Revision(model.settings, selection)) if selects_any(selection, model.history) else 0
        return {"forgotten": forgotten, "version": self._model.version}

    def batches(self, *, after: int = -1, limit: int = 1000) -> list[Json]:
        """One page of the calls whose rows it has kept, oldest first."""
        return self._model.kept_rows().requests(after, limit)

    def rows(
        self, *, stream: str | int | None = None, start: Moment = None, end: Moment = None, frame: Library = "polars"
    ) -> Any:
        """The rows that it has kept, as a frame."""
        kept = self._model.kept_rows()
        times = (moment_of(plain(stamp), kept.settings, kept.schema) for stamp in (start, end))
        table = pl.concat(kept.tables(Selection(None, None, None if stream is None else (text_of(stream),), *times)))
        return table if frame == "polars" else frame_of({column.name: column.to_numpy() for column in table}, frame)

    def _one(self, row: Mapping[Any, Any], purpose: Purpose) -> Batch:
        return convert_json([plain_row(row)], self._model.settings, self._model.schema, purpose)

    def _batch(self, rows: Any, purpose: Purpose, skip: bool = False) -> Batch:
        settings, schema = self._model.settings, self._model.schema
        if isinstance(rows, Mapping) or not (is_frame(rows) or isinstance(rows, str | os.PathLike | File | np.ndarray)):
            return convert_json(plain_rows(rows), settings, schema, purpose, skip=skip)
        return convert(table_of(rows), settings, schema, purpose, skip=skip)

    def _parts(self, batch: Batch) -> Iterator[Batch]:
        with progress_line(self._shows_progress) as show:
            for start in range(0, max(len(batch), 1), _ROWS_AT_ONCE):
                show(f"Learning {len(batch):,} rows", start / max(len(batch), 1))
                yield batch.slice(start, start + _ROWS_AT_ONCE)

    def _arrival(self) -> Arrival:
        return Arrival(self._model.history.last_batch + 1, int(time()))

    def _answers(self, batch: Batch, asked: Asked = USUAL) -> Answers:
        if batch.ids is None:
            return self._model.predict(batch, asked)
        answers = uninterrupted(self._model.predict, batch, asked, self._arrival())
        self._after_writing(len(batch))
        return answers

    def _with_version(self, predictions: list[Json]) -> list[Json]:
        return [prediction | {"version": self._model.version} for prediction in predictions]

    def _after_writing(self, rows: int) -> None:
        """What a server does for a model in the background."""
        model = self._model
        self._unsealed += rows
        if self._unsealed >= _UNSEALED_ROWS:
            self._unsealed = 0
            self._events.extend(model.take_events())
            model.seal_history()
        if model.schema is not self._sound_schema and not model.frozen:
            if mistaken_categories(model.settings, model.schema):
                self._relearn(Revision(model.settings))
            self._sound_schema = self._model.schema

    def _take_corrections(self) -> None:
        """Also those that a server had yet to take when it exported, or that an interrupt left."""
        if len(self._model.history.corrections):
            self._relearn(Revision(self._model.settings))

    def _relearn(self, revision: Revision) -> int:
        """Gives how many records it forgot. Until it has finished, the model is as it was."""
        self._events.extend(self._model.take_events())
        self._model.seal_history()
        elder, done = Durable.of(self._model), 0
        relearning = Relearning(elder, revision)
        with progress_line(self._shows_progress) as show:
            for count in relearning.follow(elder.history):
                done += count
                show("Relearning", done / max(elder.history.rows, 1))
        self._model = relearning.finish(elder)
        return relearning.forgotten


def _asked(coverage: float | None, quantiles: Iterable[float] | None) -> Asked:
    if coverage is None and quantiles is None:
        return USUAL
    levels = ",".join(repr(float(level)) for level in (() if quantiles is None else quantiles))
    return checked(requests.PredictQuery, _given(coverage=coverage, quantiles=levels or None)).asked


def _given(**fields: object) -> Json:
    return {key: value for key, value in fields.items() if value is not None}


def _listed(values: Any) -> list[Any] | None:
    if values is None:
        return None
    return [plain(value) for value in ([values] if isinstance(values, str | int | np.integer) else values)]
