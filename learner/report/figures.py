"""The report: one set of outcomes, in all and by time, class and stream."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from livegraft.builder.entries import Label
from livegraft.builder.families import Family
from livegraft.intake.batch import Schema
from livegraft.intake.errors import NotFound
from livegraft.intake.settings import Settings
from livegraft.intake.times import format_times
from livegraft.learner.answering.metrics import finite, losses, metrics
from livegraft.learner.explaining.importance import importance
from livegraft.learner.model import Model
from livegraft.learner.report.classes import class_figures
from livegraft.learner.report.columns import inputs
from livegraft.learner.report.live import plan_outcomes
from livegraft.learner.report.outcomes import Outcomes, naive_baseline

Json = dict[str, Any]

LISTED_STREAMS, LATEST_ROWS = 100, 96
# The error over time has up to so many points. Each pools several rows, unless that would leave only a few.
_MOST_POINTS, _FEWEST_POINTS, _ROWS_A_POINT = 60, 12, 8
_ODDEST, _ODDEST_AMONG = 10, 2000

_OF_NUMBERS = {
    "rmse": "RMSE is the root of the mean squared error, in the target's units. Large misses count most.",
    "mae": "MAE is the mean size of the errors, in the target's units.",
    "coverage": "Coverage is the share of labels inside their 90% interval. It should be near 90%.",
}
_OF_CLASSES = {
    "log_loss": "Log loss is the mean of minus the logarithm of the probability that was given to the label.",
    "accuracy": "Accuracy is the share of rows whose likeliest class was right."
    " Its baseline always answers the commonest class.",
    "precision": "Precision is the share of the rows flagged as a class that are of it."
    " Flagging at random gets the class's share.",
    "recall": "Recall is the share of a class's rows that were flagged as it.",
    "pr_auc": "PR-AUC is the mean precision over all thresholds. A random ranking gets the class's share.",
    "calibration": "A model is calibrated if, of the rows that it gives 20%, about 20% are of the class.",
}


@dataclass(frozen=True)
class Report:
    """It holds nothing that the model goes on changing, so any thread may use it."""

    outcomes: Outcomes
    settings: Settings
    schema: Schema
    family: Family
    # The parts that are of the whole model, whichever stream is asked for.
    whole: Json

    @classmethod
    def of(cls, model: Model, outcomes: Outcomes, origin_of_steps: str, steps: list[Json]) -> "Report":
        """Slow, and only reads. `steps` has the errors of forecasts by their distance."""
        forecast = {"origin": origin_of_steps, "baseline": naive_baseline(True, True), "by_horizon": steps}
        whole = {
            "version": model.version,
            "importance": importance(model),
            "inputs": inputs(model),
            "horizon": model.horizon,
            "forecast": forecast if steps else None,
        }
        return cls(outcomes, model.settings, model.schema, model.track.family, whole)

    @classmethod
    def of_live(cls, model: Model, outcomes: Outcomes | None = None) -> "Report":
        """Slow, and only reads. The outcomes may have been computed aside, while the model went on learning."""
        steps = model.forecast_scores()
        origin = "Forecasts from many points of the recent rows, with the true inputs and none of the later labels."
        outcomes = plan_outcomes(model)() if outcomes is None else outcomes
        return cls.of(model, outcomes, origin, steps)

    def as_json(self, stream: str | None = None, search: str = "", limit: int = LISTED_STREAMS) -> Json:
        """Of all streams, or of one. `search` and `limit` choose the streams that are listed."""
        if stream is not None and not (self.settings.stream and stream in self.outcomes.stream_names):
            raise NotFound(f"there is no stream {stream[:80]!r}")
        outcomes = self._outcomes_of(stream)
        found = [each for each in self._ranking if search.casefold() in each["stream"].casefold()]
        has_classes = len(outcomes) and not self.family.is_number
        return {
            "target": self.settings.target,
            "task": self.schema.task,
            **self.whole,
            "baseline": outcomes.baseline,
            "definitions": _OF_NUMBERS if self.family.is_number else _OF_CLASSES,
            **self.of_stream(stream),
            **(class_figures(outcomes, self.schema.classes) if has_classes else {"confusion": [], "by_class": []}),
            "streams": len(self._ranking),
            "streams_found": len(found),
            "by_stream": found[:limit],
        }

    def of_stream(self, stream: str | None, size: int = LATEST_ROWS) -> Json:
        """The parts that differ by stream, but for those of classes. No list is longer than `size`."""
        outcomes = self._outcomes_of(stream)
        known = outcomes.times[~np.isnan(outcomes.times)]
        start, end = self._dates([known.min(), known.max()]) if len(known) else (None, None)
        recent = outcomes[-_ODDEST_AMONG:]
        chances = recent.labels[:, Label.CHANCE]
        oddest = np.lexsort((-recent.labels[:, Label.LOSS], chances))[: min(_ODDEST, size // 4)]
        return {
            "stream": stream,
            "rows": {"count": len(outcomes), "from": start, "to": end, "origin": outcomes.origin},
            "overall": self._overall(outcomes),
            "by_time": self._by_time(outcomes, min(size, _MOST_POINTS)),
            "latest": self._rows(outcomes[-size:]),
            "oddest": self._rows(recent[oddest[~np.isnan(chances[oddest])]]),
        }

    def _outcomes_of(self, stream: str | None) -> Outcomes:
        return self.outcomes if stream is None else self._streams.get(stream, self.outcomes[:0])

    @cached_property
    def _streams(self) -> dict[str, Outcomes]:
        return self.outcomes.by_stream() if self.settings.stream else {}

    @cached_property
    def _ranking(self) -> list[Json]:
        """The largest error first."""
        streams = [{"stream": name, **(self._overall(own) or {})} for name, own in self._streams.items()]
        streams.sort(key=lambda each: (-(each.get("loss") or 0), each["stream"]))
        return [{"rank": rank, **each} for rank, each in enumerate(streams, 1)]

    def _overall(self, outcomes: Outcomes) -> Json | None:
        if not (figures := metrics(outcomes.labels, self.family)):
            return None
        shares = outcomes.weights / outcomes.weights.sum()
        if not self.family.is_number:
            return figures | {"baseline_accuracy": float(np.bincount(outcomes.truths.astype(np.intp), shares).max())}
        mae, baseline_mae = shares @ np.sqrt(outcomes.labels[:, [Label.LOSS, Label.BASELINE_LOSS]])
        return figures | {"mae": finite(mae), "baseline_mae": finite(baseline_mae)}

    def _by_time(self, outcomes: Outcomes, most: int) -> list[Json]:
        """Rows of one time stay together. Without times, they go by their order."""
        is_dated = not np.isnan(outcomes.times).any()
        moments, places = np.unique(
            outcomes.times if is_dated else outcomes.labels[:, Label.POSITION], return_inverse=True
        )
        count = min(most, len(moments), max(len(outcomes) // _ROWS_A_POINT, _FEWEST_POINTS))
        points = places * count // max(len(moments), 1)
        parts = [outcomes[points == point] for point in range(count)]
        times = self._dates([part.times.max() for part in parts])
        return [
            {"time": time, "row": int(part.labels[:, Label.POSITION].max()) + 1, "rows": len(part)}
            | losses(part.labels, self.family)
            for part, time in zip(parts, times, strict=True)
        ]

    def _rows(self, outcomes: Outcomes) -> list[Json]:
        columns = outcomes.labels.tolist(), outcomes.answers.tolist(), outcomes.streams, self._dates(outcomes.times)
        return [
            {
                "row": int(label[Label.POSITION]) + 1,
                "stream": outcomes.stream_names[stream] if self.settings.stream else None,
                "time": time,
                **self._answer(label, answer),
                "p": finite(label[Label.CHANCE]),
            }
            for label, answer, stream, time in zip(*columns, strict=True)
        ]

    def _answer(self, label: list[float], answer: list[float]) -> Json:
        if self.family.is_number:
            numbers = label[Label.VALUE], answer[0], label[Label.LOWER], label[Label.UPPER]
            return dict(zip(("label", "value", "lower", "upper"), map(finite, numbers), strict=True))
        classes = self.schema.classes
        return {
            "label": classes[int(label[Label.VALUE])],
            "value": classes[int(np.argmax(answer[: len(classes)]))],
            "probability": finite(np.exp(-abs(label[Label.LOSS]))),
        }

    def _dates(self, times: Any) -> list[Any]:
        return format_times(times, self.settings, self.schema, as_dates=True)
