"""What a user says about a model when creating it."""

import zoneinfo
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    StrictBool,
    StrictFloat,
    StrictInt,
    field_validator,
    model_validator,
)

from livegraft.intake import limits
from livegraft.intake.cells import ID, Missing, number_of, shown

Name = Annotated[str, Field(min_length=1, max_length=limits.MAX_NAME_LENGTH)]
Text = Annotated[str, Field(max_length=limits.MAX_NAME_LENGTH)]
Value = StrictBool | Annotated[StrictInt, Field(ge=-(2**63), lt=2**63)] | StrictFloat | Text


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    target: Name = Field(description="The column to predict.")
    task: Literal["regression", "classification"] | None = Field(
        default=None, description="By default text and booleans are classes and numbers are not."
    )
    time: tuple[Name, ...] = Field(
        default=(), max_length=6, description="The column with each row's timestamp, or those with its parts."
    )
    timezone: Name | None = Field(default=None, description="The zone of the clock, such as Europe/Oslo.")
    day_first: bool | None = Field(default=None, description="Whether 01/02/2024 is in February.")
    decimal: Literal[".", ","] | None = Field(
        default=None, description="The decimal mark of numbers that are written as text."
    )
    stream: Name | None = Field(default=None, description="The column that names each row's entity.")
    weight: Name | None = Field(
        default=None, description="The column with each row's weight in learning and in the metrics."
    )
    ordered: bool | None = Field(default=None, description="False says that rows are independent.")
    columns: dict[Name, Literal["number", "category", "ignore", "past"]] = Field(
        default={}, max_length=limits.MAX_FILE_COLUMNS, description="How to read some of the columns."
    )
    missing: tuple[Value, ...] = Field(
        default=(), max_length=limits.MAX_MISSING_VALUES, description="More values that mean missing."
    )
    delay: int = Field(
        default=0, ge=0, le=limits.MAX_DELAY, description="Labels come this many rows of their stream late."
    )
    horizon: int | None = Field(
        default=None, ge=1, le=limits.MAX_FORECAST_STEPS, description="How many steps ahead matter."
    )
    bounds: tuple[float | None, float | None] | None = Field(
        default=None, description="The lowest and highest answer; null leaves a side open. By default the labels say."
    )
    country: Name | None = Field(default=None, description="Whose public holidays count, such as US or DE-BY.")
    label_window: int | None = Field(
        default=None, ge=1, le=limits.MAX_LABEL_WINDOW, description="Rows that a prediction awaits its label."
    )
    default_label: Value | None = Field(default=None, description="What is learned if no label comes.")
    grid: tuple[tuple[Name, ...], ...] = Field(
        default=(), max_length=limits.MAX_COLUMNS, description="Rows of columns to search for patterns."
    )
    keep_rows: int = Field(
        default=5_000_000, ge=1, lt=2**63, description="How many of the newest rows the history keeps."
    )
    effort: float = Field(default=1.0, gt=0, le=limits.MAX_EFFORT, description="Scales the search budget.")
    seed: int = Field(default=0, ge=0, lt=2**63, description="Seeds the search.")

    @property
    def is_ordered(self) -> bool:
        return self.ordered is not False

    @property
    def reserved(self) -> tuple[str, ...]:
        """The columns that are not inputs because they have another job."""
        return (ID, self.target, *self.time, *filter(None, (self.stream, self.weight)))

    @field_validator("time", mode="before")
    @classmethod
    def _one_name_or_many(cls, time: Any) -> Any:
        return () if time is None else (time,) if isinstance(time, str) else time

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str | None) -> str | None:
        if name is not None and name not in zoneinfo.available_timezones():
            raise ValueError(f"unknown time zone {shown(name)}; give a name such as 'Europe/Oslo'")
        return name

    @field_validator("country")
    @classmethod
    def _known_country(cls, code: str | None) -> str | None:
        if code is not None:
            from holidays import list_supported_countries

            nation, is_split, region = code.partition("-")
            regions = list_supported_countries().get(nation)
            if regions is None:
                raise ValueError(f"unknown country {shown(code)}; give its ISO code, such as 'US' or 'DE-BY'")
            if is_split and region not in regions:
                raise ValueError(f"{nation} has no region {shown(region)}; it has {', '.join(regions) or 'none'}")
        return code

    @model_validator(mode="after")
    def _one_job_a_column(self) -> Self:
        for name in self.reserved:
            if self.reserved.count(name) > 1:
                raise ValueError(f"column {shown(name)} can be only one of target, time, stream, weight and {ID}")
            if self.columns.get(name) in ("ignore", "past"):
                raise ValueError(f"column {shown(name)} is not an input, so it cannot be {self.columns[name]!r}")
        if self.task == "regression" and self.columns.get(self.target) == "category":
            raise ValueError("a target that is a category needs the task 'classification'")
        return self

    @model_validator(mode="after")
    def _grid_of_inputs(self) -> Self:
        cells = [name for row in self.grid for name in row]
        if len({len(row) for row in self.grid}) > 1 or not all(self.grid):
            raise ValueError("the rows of the grid must have the same number of columns")
        if len(cells) > limits.MAX_COLUMNS or len(set(cells)) < len(cells):
            raise ValueError(f"the grid must name up to {limits.MAX_COLUMNS} columns, each once")
        for name in cells:
            if name in self.reserved or self.columns.get(name) == "ignore":
                raise ValueError(f"column {shown(name)} is in the grid but is not an input")
        return self

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.timezone and not self.time:
            raise ValueError("timezone needs a time column")
        if self.country and not self.time:
            raise ValueError("country needs a time column")
        if self.bounds:
            low, high = self.bounds
            if low is not None and high is not None and low >= high:
                raise ValueError("the low bound must be below the high one")
            if self.task == "classification" or self.columns.get(self.target) == "category":
                raise ValueError("bounds are for numbers, not classes")
        if self.default_label is not None:
            if Missing(self.missing).is_absent(self.default_label):
                raise ValueError("default_label is a value that means missing")
            if self.task == "regression" and number_of(self.default_label) is None:
                raise ValueError("default_label must be a number in a regression")
        return self
