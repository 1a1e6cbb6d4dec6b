"""The bodies and queries of requests. A key that is not named here is refused."""

from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    SkipValidation,
    StrictBool,
    StrictInt,
    WithJsonSchema,
    create_model,
    field_validator,
    model_validator,
)

from livegraft.intake.batch import Schema
from livegraft.intake.cells import number_of, text_of
from livegraft.intake.limits import (
    MAX_EFFORT,
    MAX_FILE_COLUMNS,
    MAX_FORECAST_STEPS,
    MAX_PAGE_ITEMS,
    MAX_QUANTILES,
    MAX_STREAMS,
)
from livegraft.intake.settings import Settings, Text, Value
from livegraft.learner.answering.answers import Asked
from livegraft.learner.history.forgetting import Selection, moment_of

Version = Annotated[StrictInt, Field(ge=0, lt=2**63)]
Position = Annotated[int, Field(ge=0, lt=2**63)]
PageSize = Annotated[int, Field(ge=1, le=MAX_PAGE_ITEMS, description="The most to give.")]
# Intake checks the rows, as it can name the row and column at fault.
_ROW = {"type": "object", "additionalProperties": {"type": ["number", "string", "boolean", "null"]}}
RowList = Annotated[list[Any], WithJsonSchema({"type": "array", "items": _ROW})]


class _Closed(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class LearnQuery(_Closed):
    on_error: Literal["refuse", "skip"] = Field(
        default="refuse", description="With `skip`, good rows are applied and bad ones are listed."
    )
    on_conflict: Literal["refuse", "replace"] = Field(
        default="refuse", description="With `replace`, a row with a known `_id`, or stream and time, corrects that one."
    )
    wait: bool = Field(default=False, description="Answer only once a version with all corrections is live.")
    scores: bool = Field(default=False, description="Also say how odd each row's label was.")

    @model_validator(mode="after")
    def _scores_of_new_rows(self) -> Self:
        if self.scores and self.on_conflict == "replace":
            raise ValueError("a row that replaces another has no score: ask for 'scores' or for 'replace'")
        return self


class PredictQuery(_Closed):
    coverage: float = Field(default=0.9, gt=0, lt=1, description="The share of labels that intervals hold.")
    quantiles: str | None = Field(
        default=None, description="Levels between 0 and 1, with commas between them, such as `0.1,0.5,0.9`."
    )
    explain: bool = Field(default=False, description="Also give each prediction's `base` and `reasons`.")

    @field_validator("quantiles")
    @classmethod
    def _readable(cls, text: str | None) -> str | None:
        _levels(text)
        return text

    @cached_property
    def asked(self) -> Asked:
        return Asked(self.coverage, _levels(self.quantiles))


def _levels(text: str | None) -> tuple[float, ...]:
    parts = [] if text is None else text.split(",", MAX_QUANTILES)
    if len(parts) > MAX_QUANTILES:
        raise ValueError(f"give at most {MAX_QUANTILES} levels")
    levels = {number_of(part) or 0.0 for part in parts}
    if not all(0 < level < 1 for level in levels):
        raise ValueError("give levels above 0 and below 1, such as 0.1,0.5,0.9")
    return tuple(sorted(levels))


class ForecastQuery(PredictQuery):
    fill: Literal["last"] | None = Field(default=None, description="As in the body, for rows from a file.")


class Rows(_Closed):
    rows: RowList = Field(description="Flat objects of column name to value, oldest first.")


class Forecast(_Closed):
    steps: StrictInt | None = Field(default=None, ge=1, le=MAX_FORECAST_STEPS, description="How far ahead.")
    streams: list[Value] | None = Field(default=None, max_length=MAX_STREAMS, description="By default, all.")
    rows: RowList | None = Field(default=None, description="Future inputs, a row for each step of a stream.")
    fill: Literal["last"] | None = Field(default=None, description="Absent inputs keep their last value.")


class _Change(_Closed):
    frozen: StrictBool | None = Field(default=None, description="True stops the search.")
    effort: float | None = Field(default=None, gt=0, le=MAX_EFFORT, strict=True)

    @property
    def settings(self) -> dict[str, Any]:
        """Those that were given, still to be checked together with the model's others."""
        given = {key: getattr(self, key) for key in self.model_fields_set - {"frozen"}}
        return {key: value for key, value in given.items() if (key, value) != ("effort", None)}


def _optional(name: str) -> Any:
    field = Settings.model_fields[name]
    kind: Any = dict[str, ColumnKind | None] if name == "columns" else field.annotation
    return Annotated[kind | None, SkipValidation], Field(default=None, description=field.description)


ColumnKind = Literal["number", "category", "ignore", "past"]
Change = create_model(
    "Change", __base__=_Change, **{name: _optional(name) for name in Settings.model_fields if name != "effort"}
)


class Forget(_Closed):
    """Give one of `batches`, `ids` and `streams`, or a span of time."""

    batches: tuple[Version, ...] | None = None
    ids: tuple[Value, ...] | None = None
    streams: tuple[Value, ...] | None = None
    start: Text | float | None = Field(default=None, alias="from", description="The first time to forget.")
    to: Text | float | None = Field(default=None, description="The last time to forget.")

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        span = self.to if self.start is None else self.start
        if sum(each is not None for each in (self.batches, self.ids, self.streams, span)) != 1:
            raise ValueError("say what to forget with one of 'batches', 'ids', 'streams', or 'from' and 'to'")
        return self

    def selection(self, settings: Settings, schema: Schema) -> Selection:
        ids, streams = (None if each is None else tuple(map(text_of, each)) for each in (self.ids, self.streams))
        start, end = (moment_of(stamp, settings, schema) for stamp in (self.start, self.to))
        return Selection(self.batches, ids, streams, start, end)


class Swap(_Closed):
    add: list[str] = Field(default=[], max_length=MAX_PAGE_ITEMS, description="Specs of new subnets.")
    remove: list[str] = Field(default=[], max_length=MAX_PAGE_ITEMS, description="Ids of live subnets.")
    if_version: Version | None = Field(default=None, description="409 unless this version is live.")


class Rollback(_Closed):
    version: Version


class InputTensor(BaseModel):
    name: str = Field(description="The column's name.")
    shape: list[Annotated[StrictInt, Field(ge=0)]] = Field(max_length=8, description="[rows] or [rows, 1].")
    datatype: str
    parameters: dict[str, Any] | None = None
    data: list[Any] | None = None


class RequestedOutput(BaseModel):
    name: str


class Inference(BaseModel):
    """Other keys are allowed here, as the protocol's clients add their own."""

    id: str | None = None
    parameters: dict[str, Any] | None = Field(default=None, description="`sequence_id` and `coverage`.")
    inputs: list[InputTensor] = Field(min_length=1, max_length=MAX_FILE_COLUMNS)
    outputs: list[RequestedOutput] | None = Field(default=None, max_length=8)
