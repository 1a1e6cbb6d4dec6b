"""Reads a model as release 0.1.0 stored it: a dump of that engine's arrays, with a log of only the newest rows.

The layout below is that release's, and is frozen. Nothing here may take a field's place from today's engine.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import numpy as np
import polars as pl

from livegraft.builder.compiled import Numbers
from livegraft.builder.spec import Token, print_spec
from livegraft.builder.subnet import Subnet
from livegraft.evolver.old_genomes import converted
from livegraft.intake.batch import Batch, Schema
from livegraft.intake.settings import Settings
from livegraft.learner.answering.answers import answers_of
from livegraft.learner.durable import Durable, lasting_search
from livegraft.learner.history.frames import IS_LATE, Arrival, frame_of, joined_frames
from livegraft.learner.history.kept import History
from livegraft.learner.history.parts import Count, parts_of
from livegraft.learner.history.taught import Taught, module_name
from livegraft.learner.rows.ledger import joined
from livegraft.learner.rows.trees import array_of, require
from livegraft.learner.search import Search
from livegraft.learner.swapping.lineage import Lineage

FORMAT = 1
_STEP_STREAM, _STEP_TIME, _STEP_VALUES = 1, 4, 12
_LABEL_POSITION, _LABEL_ARRIVAL, _LABEL_VALUE, _LABEL_WIDTH = 0, 1, 2, 11
_STREAM_TIME, _STREAM_FIRST, _STREAM_SEEN, _STREAM_LABELS, _STREAM_LAST, _STREAM_WIDTH = 2, 4, 5, 7, 8, 16
_TICKET_STREAM, _TICKET_LABEL, _TICKET_PAST = 3, 7, 9
_SERVED_ANSWER = 6


def durable_of(tree: Any) -> Durable:
    """All of its rows become batch 0."""
    settings, schema = Settings(**tree["settings"]), Schema.from_tree(tree["schema"])
    rows, labels = msgspec.convert(tree["log"]["ends"], tuple[Count, Count])
    subnets = msgspec.convert(tree["subnets"], tuple[Subnet, ...])
    known = array_of(tree["ids"]["known"], np.float64, (len(tree["ids"]["names"]), 3))
    ids = dict(zip(known[:, 0].astype(int).tolist(), msgspec.convert(tree["ids"]["names"], list[str]), strict=True))
    records = _Log(tree, settings, schema, rows).records(ids)
    history = History(settings, list(parts_of(records)), rows_before=rows - int((~records[IS_LATE]).sum()))
    served = array_of(tree["served"], np.float64, (None, None))
    awaited = [int(position) for position, _, label in known.tolist() if math.isnan(label)]
    answers = answers_of([served[np.array(awaited, int) - (rows - len(served)), _SERVED_ANSWER:]], schema)
    lineage = msgspec.convert({key: tree["lineage"][key] for key in ("version", "since", "retired", "barred")}, Lineage)
    lineage.came = {subnet.id: 0 for subnet in subnets if subnet.origin != "base"}
    taught = _taught(tree, subnets, schema, is_whole=history.rows_before > 0)
    state = labels, subnets, lineage, search_of(tree["search"]), taught
    return Durable(settings, bool(tree["frozen"]), schema, history, *state, [ids[each] for each in awaited], answers)


def search_of(tree: Any) -> Search:
    population = [converted(genome) for genome in tree["population"]]
    return lasting_search(tree | {"regime": tree["era"], "population": msgspec.to_builtins(population)})


def scales_of(tree: Any) -> Taught:
    """Of a model, or of a swap in its journal."""
    classes, centre, spread, variation = tree["target"][:4]
    return Taught.from_tree(
        {"inputs": tree["inputs"], "label": (centre, spread), "variation": variation, "classes": classes, "batch": 0}
    )


class _Log:
    """The rows that can still be told: those of the log, and before them the last of each stream that it lacks."""

    def __init__(self, tree: Any, settings: Settings, schema: Schema, end: int) -> None:
        self._settings, self._schema, self._names = settings, schema, tree["lanes"]
        width = len(schema.columns)
        self._streams = array_of(tree["by_lane"]["streams"], np.float64, (None, _STREAM_WIDTH))
        self._known = array_of(tree["by_lane"]["known"], np.float64, (len(self._streams), width))
        self._tickets = tickets = array_of(tree["tickets"], np.float64, (None, None))
        self._labels = joined(tree["log"]["labels"], _LABEL_WIDTH)
        steps = joined(tree["log"]["steps"], _STEP_VALUES + width)
        # A very wide log can end before the oldest awaited row. Such a row is known only by its stream.
        lost = np.full((max(len(tickets) - len(steps), 0), steps.shape[1]), np.nan)
        lost[:, _STEP_STREAM] = tickets[: len(lost), _TICKET_STREAM]
        self._steps = np.concatenate([lost, steps])
        self._first = end - len(self._steps)
        require(self._first >= 0 and steps.shape[1] == _STEP_VALUES + width, "the log's length")

    def records(self, ids: dict[int, str]) -> pl.DataFrame:
        steps, first = self._steps, self._first
        positions, owners = first + np.arange(len(steps)), steps[:, _STEP_STREAM].astype(int)
        labels, arrivals = self._labels_and_arrivals()
        names = [ids.get(position) for position in positions.tolist()]
        # A label that `delay` held back had come with its row.
        is_late = np.array([name is not None for name in names], bool) & (arrivals > positions + 1)
        is_late &= self._settings.delay == 0
        values, times = self._values(owners), steps[:, _STEP_TIME]
        rows = self._frame(values, np.where(is_late, np.nan, labels), times, owners, names, is_late=False)
        late = self._frame(values, labels, times * np.nan, owners, names, is_late=True)
        # The name of an evicted stream is not known any more.
        is_named = np.array([self._names[owner] is not None for owner in owners.tolist()], bool)
        is_named &= positions >= self._streams[owners, _STREAM_FIRST]
        order = np.concatenate([positions[is_named] + 0.5, arrivals[is_named & is_late]]).argsort(kind="stable")
        return joined_frames(
            [self._quiet(), joined_frames([rows.filter(is_named), late.filter(is_named & is_late)])[order]]
        )

    def _labels_and_arrivals(self) -> tuple[Numbers, Numbers]:
        labels, arrivals = np.full((2, len(self._steps)), np.nan)
        labels[len(labels) - len(self._tickets) :] = self._tickets[:, _TICKET_LABEL]
        logged = self._labels[self._labels[:, _LABEL_POSITION] >= self._first]
        places = logged[:, _LABEL_POSITION].astype(int) - self._first
        labels[places], arrivals[places] = logged[:, _LABEL_VALUE], logged[:, _LABEL_ARRIVAL]
        return labels, arrivals

    def _values(self, owners: Any) -> Numbers:
        """A step held the newest known value of a past column, which was that of an earlier row."""
        values, pasts = self._steps[:, _STEP_VALUES:], np.flatnonzero([each.is_past for each in self._schema.columns])
        by_stream = pl.DataFrame({"owner": owners})
        for index, column in enumerate(pasts):
            later = pl.col("value").shift(-1 - self._settings.delay).over("owner")
            own = by_stream.with_columns(value=values[:, column]).select(later).to_series().to_numpy()
            values[:, column] = np.where(np.isnan(own), self._known[owners, column], own)
            values[len(values) - len(self._tickets) :, column] = self._tickets[:, _TICKET_PAST + index]
        return values

    def _quiet(self) -> pl.DataFrame:
        is_open = np.array([name is not None for name in self._names[: len(self._streams)]])
        owners = np.flatnonzero(is_open & (self._streams[:, _STREAM_SEEN] < self._first))
        streams = self._streams[owners]
        labels = np.where(streams[:, _STREAM_LABELS] > 0, streams[:, _STREAM_LAST], np.nan)
        return self._frame(self._known[owners], labels, streams[:, _STREAM_TIME], owners, None, is_late=False)

    def _frame(
        self, values: Numbers, labels: Numbers, times: Numbers, owners: Any, ids: list[str | None] | None, is_late: bool
    ) -> pl.DataFrame:
        streams = [self._names[owner] or "" for owner in owners.tolist()]
        batch = Batch(self._schema, values, labels, times, np.arange(len(labels)), streams, ids)
        return frame_of(batch, self._settings, np.full(len(labels), is_late), Arrival(0))


def _taught(tree: Any, subnets: Sequence[Subnet], schema: Schema, is_whole: bool) -> Taught:
    taught, tables, start = scales_of(tree["scales"]), {}, 0
    if not is_whole:
        return taught
    cells = array_of(tree["shared"]["tables"], np.float32, (None,))
    for name, size in _table_sizes(subnets, schema, tree["scales"]["lanes"], taught.classes):
        tables[name], start = cells[start : start + size], start + size
    require(start == len(cells), "a module's table")
    learned = {"tables": tables, "readout": tree["readout"], "subnets": [subnet.id for subnet in subnets]}
    return Taught.from_tree(taught.to_tree() | learned)


def _table_sizes(subnets: Sequence[Subnet], schema: Schema, streams: int, classes: int) -> Iterator[tuple[str, int]]:
    """The tables lay one after the other, in the order in which their modules first occur."""
    categories = {column.name for column in schema.columns if column.is_category}
    slots_by_key: dict[str, int] = {}
    seen: set[str] = set()
    for subnet in subnets:
        stack: list[str] = []
        for place, token in enumerate(subnet.tokens):
            split = len(stack) - token.shape.inputs
            text = f"{place} {print_spec(subnet.tokens)}" if token.name == "back" else token.text
            name, slots = module_name(text, stack[split:]), [slots_by_key.get(each, 0) for each in stack[split:]]
            stack[split:] = [f"{name}:{index}" for index in range(token.shape.outputs)]
            if token.name == "stream":
                slots_by_key[stack[-1]] = min(64 << (streams - 1).bit_length(), 1 << 19)
            elif token.name == "key" and token.args[0] in categories:
                slots_by_key[stack[-1]] = 8192
            if name not in seen and (size := _table_size(token, max([1024, *slots]), classes if classes > 2 else 1)):
                yield name, size
            seen.add(name)


def _table_size(token: Token, slots: int, vote_width: int) -> int:
    inputs = token.shape.inputs
    match token.name:
        case "drawers":
            return slots // max(1, vote_width // 16) * (2 + vote_width)
        case "changes":
            return slots * 3
        case "nearest":
            return int(token.args[1]) * (inputs + 2)
        case "rivals":
            return (inputs + 1) * 33 * (3 + vote_width)
    return 0
