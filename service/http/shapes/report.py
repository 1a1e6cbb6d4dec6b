"""The shape of a report, for the OpenAPI document."""

from typing import Literal

from pydantic import BaseModel, Field

from livegraft.service.http.shapes.replies import Label, Metrics, RecentRow, Time


class JudgedRows(BaseModel):
    count: int
    start: Time = Field(alias="from")
    to: Time
    origin: str = Field(description="Which rows these are, in a sentence.")


class Overall(Metrics):
    mae: float | None = None
    baseline_mae: float | None = None
    baseline_accuracy: float | None = Field(default=None, description="Of always answering the commonest class.")


class StreamFigures(Overall):
    rank: int
    stream: str


class Stretch(BaseModel):
    """Some rows, up to a time or a row's number."""

    time: Time
    row: int
    rows: int
    loss: float | None
    baseline_loss: float | None


class Catch(BaseModel):
    flagged: int
    caught: int = Field(description="Flagged rows that are of the class.")
    precision: float | None
    recall: float | None


class Threshold(Catch):
    threshold: float


class CalibrationBin(BaseModel):
    probability: float
    share: float
    rows: int


class ClassFigures(Catch):
    """A row is flagged where this is its likeliest class."""

    name: Label = Field(alias="class")
    rows: int
    share: float | None = Field(description="Its share of the rows, which is the baseline of precision and PR-AUC.")
    pr_auc: float | None
    thresholds: list[Threshold]
    calibration: list[CalibrationBin]


class StepFigures(BaseModel):
    horizon: int
    rows: int | None = None
    mae: float | None
    baseline_mae: float | None
    coverage: float | None = None
    accuracy: float | None = None


class ForecastFigures(BaseModel):
    origin: str
    baseline: str
    by_horizon: list[StepFigures]


class Importance(BaseModel):
    column: str = Field(description="The target's name stands for its past.")
    importance: float = Field(description="Its share of all columns' effects.")
    effect: float | None = Field(description="The root mean square of its reasons.")
    direction: Literal["up", "down", "mixed"] | None
    towards: Label | None = Field(description="The class that the direction is about.")


class Input(BaseModel):
    column: str
    kind: Literal["number", "category"]
    latest: float | str | None
    values: list[str] = []


class JudgedRow(RecentRow):
    p: float | None = Field(description="The chance of a label at least so far from the prediction.")


class Report(BaseModel):
    version: int
    target: str
    task: str | None
    stream: str | None = Field(description="Null if the figures are of all streams.")
    rows: JudgedRows
    baseline: str = Field(description="What the baseline answers, in a sentence.")
    definitions: dict[str, str]
    overall: Overall | None
    by_time: list[Stretch]
    by_class: list[ClassFigures]
    confusion: list[list[int]] = Field(description="[actual class][likeliest class], in the order of `by_class`.")
    streams: int
    streams_found: int = Field(description="Those that `search` matches.")
    by_stream: list[StreamFigures] = Field(description="The largest error first.")
    horizon: int = Field(description="How many steps ahead matter.")
    forecast: ForecastFigures | None = Field(description="Of all streams.")
    importance: list[Importance] = Field(description="Of all streams, largest first.")
    inputs: list[Input]
    latest: list[JudgedRow]
    oddest: list[JudgedRow]
