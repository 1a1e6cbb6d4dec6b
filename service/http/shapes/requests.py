"""The bodies and queries of requests. A key that is not named here is refused."""

from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, StrictBool, StrictInt, WithJsonSchema, field_validator

from livegraft.intake.cells import number_of
from livegraft.intake.limits import (
    MAX_EFFORT,
    MAX_FILE_COLUMNS,
    MAX_FORECAST_STEPS,
    MAX_PAGE_ITEMS,
    MAX_QUANTILES,
    MAX_STREAMS,
)
from livegraft.intake.settings import Value
from livegraft.learner.answers import Asked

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


class PredictQuery(_Closed):
    coverage: float = Field(default=0.9, gt=0, lt=1, description="The share of labels that intervals hold.")
    quantiles: str | None = Field(
        default=None, description="Levels between 0 and 1, with commas between them, such as `0.1,0.5,0.9`."
    )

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


class Change(_Closed):
    frozen: StrictBool | None = Field(default=None, description="True stops the search.")
    effort: float | None = Field(default=None, gt=0, le=MAX_EFFORT, strict=True)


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
