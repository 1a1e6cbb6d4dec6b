"""The replies, for the OpenAPI document. Routes send plain values; the tests hold them to these shapes."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from livegraft.intake.settings import Settings

Label = bool | float | str
Time = str | float | None
Cause = Literal["created", "imported", "evolved", "manual", "rollback", "rescaled", "relearned"]


class Error(BaseModel):
    error: str


class Metrics(BaseModel):
    """Of recent predictions, each made before its label was seen."""

    metric: Literal["rmse", "log_loss"] | None
    loss: float | None
    baseline_loss: float | None
    rows: int | None
    coverage: float | None = None
    accuracy: float | None = None


class Evolver(BaseModel):
    state: Literal["searching", "idle", "frozen", "off"]
    failures: int = Field(default=0, description="Rounds that have failed in a row.")
    rounds: int
    candidates: int


class Relearning(BaseModel):
    rows_done: int
    rows: int
    corrections: int = Field(description="Replaced rows that the live version has not taken in yet.")


class Model(Settings):
    model_config = ConfigDict(extra="ignore")

    name: str
    version: int
    rows_learned: int
    rows_kept: int = Field(description="Rows in the history.")
    last_batch: int = Field(description="The number of the newest batch.")
    relearning: Relearning | None = Field(description="Null unless one is under way or due.")
    pending: int = Field(description="Predictions that await a label.")
    streams: int
    frozen: bool
    classes: list[Label] | None
    step_seconds: float | None = Field(description="The inferred time between the rows of a stream.")
    metrics: Metrics | None
    evolver: Evolver


class Damaged(Error):
    name: str


class Models(BaseModel):
    models: list[Model]
    damaged: list[Damaged] = Field(default=[], description="Those that could not be loaded, if there are any.")


class Rejected(BaseModel):
    row: int
    error: str


class Score(BaseModel):
    value: Label | None = Field(description="What was expected.")
    p: float | None = Field(description="The chance of a label at least so far from it.")


class Learned(BaseModel):
    learned: int
    duplicates: int
    version: int
    batch: int | None = Field(description="The number by which these rows can be forgotten.")
    replaced: int = Field(default=0, description="With `on_conflict=replace`.")
    rejected: list[Rejected] = Field(default=[], description="With `on_error=skip`.")
    inferred: list[str] = Field(default=[], description="For a file: how it was read.")
    scores: list[Score] | None = Field(default=None, description="With `scores`: one a row. Null for a repeated key.")


class Preview(BaseModel):
    rows: int
    columns: list[str]
    head: list[list[str]] = Field(description="The first rows, as text.")
    settings: Settings
    inferred: list[str] = Field(default=[], description="How the rows are read.")
    rows_rejected: int = 0
    rejected: list[Rejected] = Field(default=[], description="The first few.")
    error: str | None = Field(default=None, description="Why a model with these settings would refuse the file.")


class Batch(BaseModel):
    batch: int
    arrival: str | None
    rows: int = Field(description="Its rows and late labels that are kept.")
    start: Time = Field(alias="from")
    to: Time


class Batches(BaseModel):
    batches: list[Batch]


class Forgotten(BaseModel):
    forgotten: int
    version: int


class Reason(BaseModel):
    column: str = Field(description="The target's own name stands for its past.")
    effect: float


class Prediction(BaseModel):
    value: Label | None = Field(description="Null before any label.")
    lower: float | None = None
    upper: float | None = None
    quantiles: dict[str, float | None] | None = Field(default=None, description="By level, if any were asked for.")
    probabilities: dict[str, float] | None = None
    base: float | None = Field(default=None, description="With `explain`: the usual value, or its usual log-odds.")
    reasons: list[Reason] = Field(default=[], description="With `explain`: what leads from there, largest first.")


class Predictions(BaseModel):
    version: int
    predictions: list[Prediction]


class ForecastStep(Prediction):
    stream: str | None
    time: Time
    horizon: int


class Forecasts(BaseModel):
    version: int
    predictions: list[ForecastStep]


class Descent(BaseModel):
    how: Literal["crossover", "intron", "mutation"]
    parents: list[str] = Field(description="Each as the formulas of its outputs, or else as its spec.")
    intron: str | None = Field(description="What had been silent, and came back in this step.")


class Subnet(BaseModel):
    id: str
    spec: str
    asks: str = Field(description="The spec in plain words.")
    formula: str | None = Field(description="The label in the columns' own units, with other subnets at their means.")
    lineage: list[Descent] = Field(description="If it was bred: the newest step of each kind, oldest first.")
    origin: Literal["base", "evolved", "manual"]
    since: int = Field(description="The version that added it.")
    share: float | None = Field(description="Its part of the network's gain.")
    support: int
    built_from: list[str]
    reads: list[str]
    modules: int
    recurrent: bool


class Network(BaseModel):
    version: int
    spec_format: int
    features: int
    scales: dict[str, dict[str, float | None]]
    subnets: list[Subnet]


class Moved(BaseModel):
    id: str
    asks: str
    spec: str | None = None


class Version(BaseModel):
    version: int
    time: str
    row: int
    cause: Cause
    restored: int | None = Field(default=None, description="The version that a rollback brought back.")
    subnets: list[str]
    added: list[Moved]
    removed: list[Moved]
    loss_before: float | None
    loss_after: float | None


class Versions(BaseModel):
    versions: list[Version]


class Cell(BaseModel):
    address: int
    payload: str | None
    jump: int | None
    fork: int | None


class Genome(BaseModel):
    fitness: float | None
    spec: str
    rates: dict[str, float]
    starts: list[int]
    paths: list[list[int]]
    introns: list[int]
    cells: list[Cell]


class Population(BaseModel):
    generation: int
    genomes: list[Genome]


class RecentRow(BaseModel):
    row: int
    stream: str | None
    time: Time
    label: Label | None
    value: Label | None
    lower: float | None = None
    upper: float | None = None
    quantiles: dict[str, float | None] | None = Field(default=None, description="By level, if any were asked for.")
    probability: float | None = Field(default=None, description="The probability given to the label.")


class Loss(BaseModel):
    row: int
    time: Time
    loss: float | None
    baseline_loss: float | None


class Recent(BaseModel):
    rows: list[RecentRow]
    losses: list[Loss]


class Stream(BaseModel):
    stream: str | None
    rows: int
    last_time: Time
    last_label: Label | None


class Streams(BaseModel):
    streams: list[Stream]
    next: str | None = Field(description="The `after` of the next page.")


class Event(BaseModel):
    """The other keys depend on the type."""

    id: int
    type: str
    model: str | None
    time: str


class Events(BaseModel):
    events: list[Event]


class Live(BaseModel):
    live: bool


class Ready(BaseModel):
    ready: bool
    writable: bool


class Rights(BaseModel):
    write: bool


class ServerMetadata(BaseModel):
    name: str
    version: str
    extensions: list[str]


class TensorMetadata(BaseModel):
    name: str
    datatype: str
    shape: list[int]
    parameters: dict[str, Any] = {}


class ModelMetadata(BaseModel):
    name: str
    platform: str
    inputs: list[TensorMetadata]
    outputs: list[TensorMetadata]


class ModelReady(BaseModel):
    name: str
    ready: bool


class OutputTensor(TensorMetadata):
    data: list[Label | None]


class Inferred(BaseModel):
    model_name: str
    model_version: str
    id: str | None = None
    outputs: list[OutputTensor]
