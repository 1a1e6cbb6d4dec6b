"""The rows that a round searches, and running specs over them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from livegraft.builder.compiled import Numbers, Signals, kernel
from livegraft.builder.entries import Label, Step
from livegraft.builder.history import blank_history
from livegraft.builder.interpreter import run_columns
from livegraft.builder.kinds.contract import COLUMN, DUE, FEEDBACK_WIDTH, LABEL
from livegraft.builder.scales import SATURATION, Scales, Target, label_signal, units
from livegraft.builder.seasons import calendar_periods
from livegraft.builder.sources import SIGNAL, replay_sources
from livegraft.builder.spec import parse
from livegraft.builder.wiring import Wiring

Rows = NDArray[np.intp]


@dataclass(frozen=True)
class Window:
    """The newest entries of a sample of streams, whose stream indexes are numbered anew from 1."""

    steps: Numbers
    # Each is the label of one of the steps.
    labels: Numbers
    scales: Scales
    history_depth: int
    # Of the whole model when the window was taken: its version, how many labels it had learned, and the
    # position of the oldest row that could still get one.
    version: int
    labels_known: int
    awaited_from: int
    # Whether older rows were left out to save work.
    is_cut: bool = False
    # Slow. All the kept rows that still apply. Only where a fit to them is due.
    history: Callable[[], "Window"] | None = None


class Replay:
    """Some steps of a window, as the columns of the activations. It remembers each signal that it has computed."""

    def __init__(self, window: Window, rows: Rows | None = None, whole: "Replay | None" = None) -> None:
        self.window, self.scales = window, window.scales
        self.rows = np.arange(len(window.steps)) if rows is None else rows
        self.positions = window.steps[self.rows, Step.POSITION]
        self.stream_indexes = window.steps[self.rows, Step.STREAM_INDEX].astype(np.int32)
        self.stream_count = int(self.stream_indexes.max(initial=0)) + 1
        # What trials on these steps have cost, as allowance.py counts it.
        self.work = 0
        self._whole = whole
        self._sources: dict[bytes, Signals] = {}
        self._outputs: dict[str, tuple[Signals, Signals]] = {}

        self._is_blind: NDArray[np.bool_] = whole._is_blind if whole else _is_blind(window)
        column_of = np.full(len(window.steps), -1)
        column_of[self.rows] = np.arange(len(self.rows))
        column_of[self._is_blind] = -1
        columns = column_of[np.searchsorted(window.steps[:, Step.POSITION], window.labels[:, Label.POSITION])]
        labels, columns = window.labels[columns >= 0], columns[columns >= 0]
        order = np.argsort(columns)
        self.feedback = np.empty((len(labels), FEEDBACK_WIDTH))
        self.feedback[:, COLUMN] = self.feedback[:, DUE] = columns
        self.feedback[:, LABEL] = _label_signals(self.scales.target, labels)
        # The columns that have a label, their entries and their label signals, from left to right.
        self.labelled, self.labels, self.truths = columns[order], labels[order], self.feedback[order, LABEL]
        # Rows of the whole model from a step to its label.
        self.wait = float(np.median(labels[:, Label.ARRIVAL] - labels[:, Label.POSITION])) if len(labels) else 1.0
        if self.scales.is_ordered:
            self.feedback[:, DUE] = np.searchsorted(self.positions, labels[:, Label.ARRIVAL]) - 1
        else:
            self.feedback = self.feedback[order]
        if not self.scales.target.classes:
            self.feedback = self.feedback[np.abs(self.feedback[:, LABEL]) < SATURATION]

    @classmethod
    def of(cls, window: Window) -> "Replay":
        """Independent rows are shuffled, so that nothing is read from their order."""
        replay = cls(window)
        if window.scales.is_ordered:
            return replay
        return replay.part(np.random.default_rng(0).permutation(replay.labelled))

    @property
    def whole(self) -> "Replay":
        return self._whole or self

    @cached_property
    def blocks(self) -> Rows:
        """For each label, a number that it shares with those that were awaited with it, and so tend to err with it."""
        positions, arrivals = self.labels[:, Label.POSITION], self.labels[:, Label.ARRIVAL]
        # In a fleet the first row of a timestamp waits for all the others, so a long wait is the true one.
        wait = np.quantile(arrivals - positions, 0.9) if self.scales.is_ordered and len(positions) else 1
        return np.asarray(positions // max(wait, 1), np.intp)

    def part(self, columns: Rows) -> "Replay":
        """Its sources still see the whole window, so lags need no new run-in."""
        return Replay(self.window, self.rows[columns], self.whole)

    def run(self, wiring: Wiring, activations: Signals | None = None) -> Signals:
        """Returns the activations: a new one, or a longer copy if the one given has too few rows."""
        if activations is None or len(activations) < wiring.signals:
            old, activations = activations, np.empty((wiring.signals, len(self.rows)), np.float32)
            if old is not None:
                activations[: len(old)] = old
        sources = wiring.sources()
        for signal, values in zip(sources[:, SIGNAL].astype(int).tolist(), self._read(sources), strict=True):
            activations[signal] = values
        run_columns(
            wiring.frame(activations, self.stream_count, self.stream_indexes, self.positions, self.feedback),
            wiring.modules(),
        )
        return activations

    def outputs(self, specs: list[str]) -> list[tuple[Signals, Signals]]:
        """For each spec, [signal, column] of its scalars and of its votes."""
        wiring = Wiring(self.scales)
        new = {spec: wiring.add(parse(spec)) for spec in specs if spec not in self._outputs}
        if new:
            activations, width = self.run(wiring), self.scales.vote_width
            for spec, signals in new.items():
                scalars = [signal for signal in signals if signal not in wiring.votes]
                votes = [signal + label for signal in signals if signal in wiring.votes for label in range(width)]
                self._outputs[spec] = activations[scalars], activations[votes]
        return [self._outputs[spec] for spec in specs]

    def scalars(self, specs: list[str]) -> Signals:
        """[spec, labelled column], for specs that leave one scalar each."""
        return np.concatenate([scalars for scalars, _ in self.outputs(specs)])[:, self.labelled]

    def scalars_once(self, specs: list[str]) -> Signals:
        """The same for a long replay: a few at a time, and then forgotten, so that there is one copy of each."""
        values = np.empty((len(specs), len(self.labelled)), np.float32)
        for first in range(0, len(specs), 4):
            values[first : first + 4] = self.scalars(specs[first : first + 4])
            self._sources, self._outputs = {}, {}
        return values

    def _read(self, sources: Numbers) -> list[Signals]:
        names = [source.tobytes() for source in sources[:, SIGNAL + 1 :]]
        new = [index for index, name in enumerate(names) if name not in self._sources]
        if new:
            self._sources.update(zip([names[index] for index in new], self._compute(sources[new]), strict=True))
        return [self._sources[name] for name in names]

    def _compute(self, sources: Numbers) -> list[Signals]:
        if self._whole:
            return [values[self.rows] for values in self._whole._read(sources)]
        sources[:, SIGNAL] = range(len(sources))
        window, activations = self.window, np.empty((len(sources), len(self.rows)), np.float32)
        history = blank_history(self.stream_count, window.history_depth)
        replay_sources(sources, self.scales.target, history, window.steps, window.labels, activations)
        return list(activations)


def _is_blind(window: Window) -> NDArray[np.bool_]:
    """A fleet's window holds a short tail of each stream, and until a season has passed its lags have nothing to
    read. Those steps only fill state: the weights that their labels would teach are wrong for all later ones."""
    stream_indexes, slots, step = window.steps[:, Step.STREAM_INDEX], window.steps[:, Step.SLOT], window.scales.step
    if not step or not window.scales.target.season or (stream_indexes == stream_indexes[:1]).all():
        return np.zeros(len(stream_indexes), bool)
    _, firsts, numbers = np.unique(stream_indexes, return_index=True, return_inverse=True)
    ages = slots - slots[firsts][numbers]
    seasons = [period / step for period in calendar_periods(step, 0.8 * float(np.median(ages)))]
    return np.asarray(np.abs(ages) < max(seasons, default=0))


@kernel
def _label_signals(target: Target, labels: Numbers) -> Numbers:
    signals = np.empty(len(labels))
    for index, label in enumerate(labels):
        signals[index] = label_signal(target, label[Label.VALUE], label[Label.LEVEL], label[Label.SPREAD])
    return signals


@kernel
def label_spreads(target: Target, labels: Numbers) -> Numbers:
    """For each label, the size of one unit of its signal."""
    spreads = np.empty(len(labels))
    for index, label in enumerate(labels):
        spreads[index] = units(target, label[Label.LEVEL], label[Label.SPREAD])[1]
    return spreads
