"""The shapes of what the server answers. At run time they are plain dicts."""

from typing import Any, NotRequired, TypedDict

Json = dict[str, Any]

# Always `id`, `type`, `model` and `time`; the other keys depend on the type.
Event = dict[str, Any]


class Reason(TypedDict):
    # The target's own name stands for its past.
    column: str
    effect: float


class Prediction(TypedDict):
    # A number, or a class in the type it was sent in. None before the model has seen a label.
    value: Any
    # Of the network that answered.
    version: int
    lower: NotRequired[float | None]
    upper: NotRequired[float | None]
    # By level, such as "0.5", if any were asked for.
    quantiles: NotRequired[dict[str, float | None]]
    probabilities: NotRequired[dict[str, float]]
    # With `explain`. They add up to the value, or to the log-odds of its class.
    base: NotRequired[float | None]
    reasons: NotRequired[list[Reason]]
    # In forecasts.
    stream: NotRequired[str | None]
    time: NotRequired[str | float | None]
    horizon: NotRequired[int]


class Rejected(TypedDict):
    row: int
    error: str


class Score(TypedDict):
    # What was expected, and the chance of a label at least so far from it.
    value: Any
    p: float | None


class Learned(TypedDict):
    learned: int
    duplicates: int
    rejected: list[Rejected]
    version: int
    # The number of each chunk, by which it can be forgotten, and that of the last.
    batches: list[int]
    batch: int | None
    # With on_conflict="replace".
    replaced: NotRequired[int]
    # With `scores`, one for each row. None if a reply was lost on its way.
    scores: NotRequired[list[Score] | None]
    # For a file: how the server read it, in plain words.
    inferred: NotRequired[list[str]]
