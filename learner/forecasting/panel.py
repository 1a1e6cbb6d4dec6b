"""Rows in the shape that forecasts read: each stream's labelled rows together, oldest first."""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from livegraft.builder.compiled import Indexes, Numbers
from livegraft.builder.entries import NOBODY, Label, Step
from livegraft.evolver.window import Rows
from livegraft.learner.rows.ledger import joined
from livegraft.learner.rows.timeline import Stream
from livegraft.learner.track import Track

# A forecast reads at most this many of a stream's newest labels.
CONTEXT = 4096
# Fewer than this many labels that lie this many ranges outside all the others of their stream are faults.
_EXTREMES, _FAULTY, _FEWEST_JUDGED = 3, 8.0, 12
_LARGEST = 1e100


@dataclass(frozen=True)
class Panel:
    streams: Rows
    # Of the row's step, and how many steps had been taken when its label came.
    positions: Numbers
    arrivals: Numbers
    times: Numbers
    slots: Numbers
    # [row, input column]
    values: Numbers
    labels: Numbers

    @classmethod
    def of(cls, steps: Numbers, labels: Numbers, columns: int) -> "Panel":
        """Each label with its step, in any order. Those that have no weight are left out."""
        has_weight = labels[:, Label.WEIGHT] > 0
        steps, labels = steps[has_weight], labels[has_weight]
        values = np.full((len(steps), columns), np.nan)
        values[:, : steps.shape[1] - Step.VALUES] = steps[:, Step.VALUES :]
        streams, slots = labels[:, Label.STREAM_INDEX].astype(np.intp), steps[:, Step.SLOT]
        placed = streams, steps[:, Step.POSITION], labels[:, Label.ARRIVAL], steps[:, Step.TIME], slots
        panel = cls(*placed, values, labels[:, Label.VALUE].clip(-_LARGEST, _LARGEST))
        panel = panel[np.lexsort((steps[:, Step.POSITION], slots, streams))]
        return panel[np.flatnonzero(~panel._is_faulty())]

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: Rows) -> "Panel":
        return Panel(*(getattr(self, field.name)[rows] for field in fields(self)))

    @cached_property
    def starts(self) -> Rows:
        """Each stream's first row."""
        return np.flatnonzero(np.diff(self.streams, prepend=-1))

    @cached_property
    def ends(self) -> Rows:
        return np.append(self.starts, len(self))[1:]

    @cached_property
    def owners(self) -> Rows:
        """For each row, its stream's place in `starts`."""
        return np.arange(len(self.starts)).repeat(self.ends - self.starts)

    def longest(self, count: int) -> list[Rows]:
        """The newest rows of the streams that have most."""
        chosen = np.argsort(self.starts - self.ends, kind="stable")[:count]
        return [np.arange(max(self.starts[at], self.ends[at] - CONTEXT), self.ends[at]) for at in chosen]

    def _is_faulty(self) -> NDArray[np.bool_]:
        if not len(self):
            return np.zeros(0, np.bool_)
        ordered = self.labels[np.lexsort((self.labels, self.streams))]
        low, high = (ordered.take(at, mode="clip") for at in (self.starts + _EXTREMES - 1, self.ends - _EXTREMES))
        room = np.where((high > low) & (self.ends - self.starts >= _FEWEST_JUDGED), _FAULTY * (high - low), np.inf)
        return np.asarray((self.labels > (high + room)[self.owners]) | (self.labels < (low - room)[self.owners]))


def logged_panel(track: Track, streams: Rows | Indexes, parts: list[Numbers]) -> Panel:
    """Of some streams, from parts of the log's labels."""
    is_chosen = np.zeros(len(track.stream_index.names), np.bool_)
    is_chosen[streams], is_chosen[NOBODY] = True, False
    labels = joined([part[is_chosen[part[:, Label.STREAM_INDEX].astype(np.intp)]] for part in parts], Label.WIDTH)
    # Before its stream's first row, an index was that of a stream that has been evicted.
    firsts = track.line.streams[labels[:, Label.STREAM_INDEX].astype(np.intp), Stream.FIRST]
    labels = labels[labels[:, Label.POSITION] >= np.maximum(firsts, track.log.steps.first)]
    labels = labels[np.argsort(labels[:, Label.POSITION])]
    steps = track.log.steps.rows_at(labels[:, Label.POSITION].astype(np.intp))
    return Panel.of(steps, labels, len(track.schema.columns))


def newest_panel(track: Track, streams: Rows | Indexes) -> Panel:
    """With every label that these streams know, as far back as a forecast reads."""
    log = track.log.labels
    first = log.end - CONTEXT if len(track.stream_index.of_name) == 1 else 0
    return logged_panel(track, streams, [*log.cursor(first).parts(log.end), track.held_labels()])
