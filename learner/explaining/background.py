"""The usual rows that a prediction is compared with, and which of the user's columns stands for what."""

import copy
from weakref import WeakKeyDictionary

import numpy as np

from livegraft.builder.compiled import Numbers
from livegraft.builder.engine import Engine
from livegraft.builder.entries import Label, Step
from livegraft.builder.history import blank_history
from livegraft.builder.probe import Probe, origins
from livegraft.builder.sources import SOURCES
from livegraft.builder.spec import Token
from livegraft.evolver.window import Rows
from livegraft.intake.settings import Settings
from livegraft.learner.explaining.shapley import credited, herded, log_odds, turns
from livegraft.learner.state import State
from livegraft.learner.track import Track

# So many rows are sampled from so many of the newest labels. The first share of a replay only fills the state.
_SAMPLE, _LABELS, _RUN_IN = 256, 8192, 0.125
# The sample is taken anew when the rows have grown by this share of those that it came from.
_GROWTH = 0.25
# More pairs of walks give steadier reasons, and take longer. The budget is in about nanoseconds for one row.
_FEWEST_PAIRS, _MOST_PAIRS, _BUDGET = 2, 32, 4_000_000
# Situations are made this many numbers at a time.
_CELLS_AT_ONCE = 1 << 21

_KEPT: WeakKeyDictionary[Engine, "Background"] = WeakKeyDictionary()


class Background:
    def __init__(self, model: State) -> None:
        track, settings = model.track, model.settings
        self.steps, self.situations = _sample(track)
        self.expires = track.rows + _GROWTH * min(track.rows, _LABELS)
        owners = [list[str]()] * Step.VALUES + [_owners(each, settings) for each in origins(track.engine.network)]
        # The columns that the network reads. An ordered model always has the target among them, for its past.
        named = [name for own in owners for name in own]
        self.columns = list(dict.fromkeys([settings.target] * settings.is_ordered + named or [settings.target]))
        indexes = {name: index for index, name in enumerate(self.columns)}
        order = turns(min(_pairs(track.engine, len(self.columns)), len(self.steps)), len(self.columns))
        # A field that several columns feed changes with the last of them, so they share its effect equally.
        fields = [order[..., [indexes[name] for name in own] or [indexes.get(settings.target, 0)]] for own in owners]
        self._order, self._field_turns = order, np.stack([field.max(axis=2) for field in fields], axis=2)
        # The rows of the sample at which the pairs of walks start.
        self.starts = self._typical(track) if len(self.steps) else np.empty(0, np.intp)

    @staticmethod
    def of(model: State) -> "Background | None":
        """None before any label. Slow after a swap, and otherwise seldom. It only reads the model."""
        track = model.track
        kept = _KEPT.get(track.engine)
        if kept is None or track.rows > kept.expires:
            if not (track.scales.target.is_known and track.engine.network.subnets):
                return None
            kept = _KEPT[track.engine] = Background(model)
        return kept if len(kept.steps) else None

    def effects(self, track: Track, situations: Numbers, pairs: int = _MOST_PAIRS) -> tuple[Numbers, Numbers]:
        """The base [output], and the effects [situation, column, output]. An output is the number, or a class."""
        probe, order = Probe(track.engine), self._order[:pairs]
        usual, field_turns = self.situations[self.starts[:pairs], None, None], self._field_turns[:pairs, :, None]
        taken = np.arange(len(self.columns) + 1)[:, None]
        at_once = max(_CELLS_AT_ONCE // (2 * len(taken) * situations.shape[1]), 1)
        base, effects = np.zeros(probe.width), np.empty((len(situations), len(self.columns), probe.width))
        for row, situation in enumerate(situations):
            mixed = (
                np.where(field_turns[first : first + at_once] < taken, situation, usual[first : first + at_once])
                for first in range(0, len(order), at_once)
            )
            base, effects[row] = credited(np.concatenate([_worths(track, probe, each) for each in mixed]), order)
        return base, effects

    def _typical(self, track: Track) -> Rows:
        """Rows that are usual together in what matters: the changes along two walks from the sample's newest row."""
        probe, newest, taken = Probe(track.engine), self.situations[-1], np.arange(len(self.columns) + 1)[:, None]
        is_taken = self._field_turns[0, :, None] < taken
        walks = np.array([_worths(track, probe, np.where(is_taken, each, newest)) for each in self.situations])
        traits = np.concatenate([np.diff(walks, axis=2), walks[:, :, -1:]], axis=2).reshape(len(walks), -1)
        return herded(np.nan_to_num(traits), len(self._order))


def time_column(settings: Settings) -> str:
    """One name, also where the timestamp comes in several columns."""
    return "_".join(settings.time)


def _worths(track: Track, probe: Probe, situations: Numbers) -> Numbers:
    answers = probe.answers(situations.reshape(-1, situations.shape[-1]), track.rows)
    worths = log_odds(answers) if track.line.classes else answers.clip(*track.support.bounds)
    return worths.reshape(*situations.shape[:-1], -1)


def _owners(sources: list[Token], settings: Settings) -> list[str]:
    """Memory that the target feeds is the target's past, whatever else feeds it."""
    names = list(dict.fromkeys(_column(source, settings) for source in sources))
    return [settings.target] if settings.target in names else names


def _column(source: Token, settings: Settings) -> str:
    if SOURCES[source.name].parameters[:1] == ("column",):
        return str(source.args[0])
    if source.name == "stream":
        return settings.stream or settings.target
    return settings.target if source.name in ("y", "last") else time_column(settings) or settings.target


def _pairs(engine: Engine, columns: int) -> int:
    program, frame = engine.program, engine.frame
    fields = len(program.sources) + frame.state.shape[1]
    cost = 200 + 12 * fields + 10 * len(program.kept) * engine.width + 15 * len(program.modules) + len(frame.args) / 16
    return int(np.clip(_BUDGET / (2 * (columns + 1) * cost), _FEWEST_PAIRS, _MOST_PAIRS))


def _sample(track: Track) -> tuple[Numbers, Numbers]:
    """Some logged steps and their situations. Only a replay can tell what the lags and the state were."""
    steps, labels = track.log.excerpt().newest(_LABELS, seed=0)
    network, streams = track.engine.network, int(steps[:, Step.STREAM_INDEX].max(initial=0)) + 1
    engine = Engine(network, copy.deepcopy(track.engine.readout), streams, len(track.engine.kept))
    engine.program = engine.program._replace(modules=network.remembering_modules())
    probe, history = Probe(engine), blank_history(streams, track.history.shape[1])
    settled = np.arange(int(len(steps) * _RUN_IN), len(steps))
    chosen = np.sort(np.random.default_rng(0).permutation(settled)[:_SAMPLE])
    arrived = labels[:, Label.ARRIVAL].searchsorted(steps[chosen, Step.POSITION], side="right")
    situations, row_before, label_before = [probe.situations(history, steps[:0])], 0, 0
    for row, label in zip(chosen.tolist(), arrived.tolist(), strict=True):
        engine.follow(history, steps[row_before:row], labels[label_before:label], len(labels), whole=True)
        situations.append(probe.situations(history, steps[row : row + 1]))
        row_before, label_before = row, label
    return steps[chosen], np.concatenate(situations)
