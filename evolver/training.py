"""Scores a genome against a goal, and writes its trained constants back into its cells."""

import math
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from livegraft.builder.compiled import Signals
from livegraft.builder.direct import direct
from livegraft.builder.errors import SpecError
from livegraft.builder.kinds.contract import Frame
from livegraft.builder.kinds.memory import BACK
from livegraft.builder.kinds.relations import KINDS as RELATIONS
from livegraft.builder.spec import Token, word
from livegraft.builder.wiring import Wiring
from livegraft.evolver import least_squares
from livegraft.evolver.funge import Genome, Term, terms, token_of
from livegraft.evolver.least_squares import LEFT, MAX_CONSTANTS, MAX_OUTPUTS, WEIGHTS, Goal, Work
from livegraft.evolver.window import Replay

_ANY, _RATE = (-1e4, 1e4), (1e-3, 1.0)
# For each kind with constants to train: its first such argument, and their bounds.
CONSTANTS = dict.fromkeys(("add", "plus", "times", "exp", "logistic", "cos", "cap", "floor", "hinge"), (0, _ANY))
CONSTANTS |= {"pow": (0, (-8.0, 8.0)), "ema": (0, _RATE), "dense": (3, _ANY), "leaky": (3, _ANY), "gated": (2, _ANY)}
CONSTANTS |= {"level": (0, _RATE), "trend": (0, _RATE), "season": (1, _RATE)}
# Nothing has a slope through these, nor through a module that learns.
_STEPWISE = {"bin", "threshold", "same", "streak", "tree", *(kind.name for kind in RELATIONS)}
# In nats. Higher costs give shorter specs, and miss weaker effects.
_COST_A_MODULE, _COST_A_CONSTANT, _COST_AN_OUTPUT = 0.4, 1.5, 3.0
# Below this share of the goal's squared length, a loss is the rounding of float32 and of printed constants.
_EXACT = 1e-9
# A probe is a hint if it stands out by this many standard errors.
_HINTS, _STANDS_OUT = 4, 3.0
# Work is counted in modules run over one row. This is for what Python does to make and place a candidate.
_WORK_A_CANDIDATE = 150_000

# A genome's tokens without the constants that training sets.
Outline = tuple[tuple[str, ...], ...]

_fit = direct(least_squares.fit)


class Range(NamedTuple):
    """Of a signal, so that a module which is to follow it can start with constants of the right size."""

    mean: float = 1.0
    spread: float = 0.5
    low: float = 0.0


class Insight(NamedTuple):
    """What a parent's signals say about how to change it."""

    # For each expressed cell.
    ranges: dict[int, Range]
    # Those of the trainer's probes that its errors follow most, alone or times one of its outputs.
    hints: list[int]


@dataclass(eq=False)
class Scored:
    genome: Genome
    terms: list[Term]
    # In nats: what it explains, and what it takes to describe.
    gain: float
    cost: float
    # Its modules and constants.
    size: int
    # Of its outputs.
    weights: list[float]
    # What it explains, as a unit vector.
    direction: Signals
    _trainer: "Trainer" = field(repr=False)
    # For each trained cell: its token, and where that has its arguments among the trained ones.
    _owners: dict[int, tuple[Token, int]] = field(repr=False)
    _args: Signals = field(repr=False)

    def write_back(self) -> "Scored":
        """Puts the trained constants into the genome. Most children are dropped before that is worth doing."""
        if self._owners:
            values = self._args.tolist()
            for cell, (token, place) in self._owners.items():
                first = CONSTANTS[token.name][0]
                trained = [float(f"{value:.5g}") for value in values[place + first : place + len(token.args)]]
                self.genome.payloads[cell] = word(token.name, *token.args[:first], *trained)
            self.terms, self._owners = terms(self.genome), {}
        return self

    @cached_property
    def outline(self) -> Outline:
        return outline(self.terms)

    @property
    def profit(self) -> float:
        return self.gain - self.cost

    @cached_property
    def spec(self) -> str:
        return " ".join([term.spec for term in self.terms])

    @cached_property
    def paths(self) -> list[list[int]]:
        return [term.path for term in self.terms]

    @cached_property
    def insight(self) -> Insight:
        return self._trainer.insight(self)


class _Placed(NamedTuple):
    frame: Frame
    outputs: list[int]
    # For each term, the signal of each token.
    signals: list[list[int]]


class Trainer:
    def __init__(self, replay: Replay, goal: Goal, probes: Sequence[str] = ()) -> None:
        """`probes` are specs of one signal each, which a parent may turn out to lack."""
        self.replay, self.goal = replay, goal
        self._scored = np.flatnonzero(goal.mix.any(axis=0))
        self.rows, self.total = max(len(self._scored), 1), float(goal.pull @ goal.pull) + 1e-30
        self._squares = np.square(goal.pull) * np.float32(self.rows / self.total)
        # Sources stay on the activations. Each candidate's modules come after them, and are then forgotten.
        self._wiring, self._sources = Wiring(replay.scales), set[str]()
        self._activations = np.empty((0, len(replay.rows)), np.float32)
        self._work, self._spent = Work.of(len(replay.rows), 0), 0.0
        self._place_sources(["stream"])
        signals = [scalars for scalars, _ in replay.outputs(list(probes))]
        self._probes = _standardised(np.concatenate([self._activations[:0], *signals])[:, self._scored])

    @property
    def work(self) -> float:
        """What has been spent so far. It follows CPU time, but is the same on any machine."""
        return self._spent + float(self._work.runs[0]) * len(self.replay.rows)

    def spelled(self, genome: Genome) -> list[Term]:
        """Its terms; none if it reads a column that has gone, or feeds back where rows have no order."""
        spelled = terms(genome)
        if not self.replay.scales.is_ordered and any(token.kind is BACK for each in spelled for token in each.tokens):
            return []
        if new := _sources_of(spelled) - self._sources:
            try:
                self._place_sources(sorted(new))
            except SpecError:
                return []
        return spelled

    def train(
        self, genome: Genome, spelled: list[Term], steps: int, bar: Callable[[int], float], fixed: Container[int] = ()
    ) -> Scored | None:
        """Trains the genome's constants, but for those of `fixed` cells. None unless its profit passes `bar(size)`."""
        self._spent += _WORK_A_CANDIDATE
        frame, outputs, signals = self._place(spelled)
        constants, owners = self._constants(spelled, signals, fixed)
        modules = len(self._wiring.placed) - len(self._sources) + len(_sources_of(spelled))
        size = modules + len(constants) + len(outputs)
        cost = description_cost(modules, len(constants), len(outputs))
        needed = bar(size) + cost
        loss = _fit(
            frame,
            self._wiring.modules(),
            np.array(outputs, np.int32),
            np.array(constants, np.float64).reshape(-1, 4),
            self.goal,
            self._work,
            steps,
            self.total * math.exp(-2 * max(needed, 0) / self.rows),
        )
        gain = -self.rows / 2 * math.log(loss / self.total + _EXACT)
        if not gain > needed:
            return None
        direction = self.goal.pull - self._work.rows[LEFT]
        direction *= 1 / math.sqrt(direction @ direction + 1e-30)
        # A gain that rests on a few large errors is less sure, by the ratio of its robust standard error (White, 1980).
        cost *= math.sqrt(max(np.square(direction) @ self._squares, 1))
        weights = self._work.vectors[WEIGHTS, : len(outputs)].tolist()
        return Scored(genome, spelled, gain, cost, size, weights, direction, self, owners if steps else {}, frame.args)

    def insight(self, parent: Scored) -> Insight:
        frame, outputs, signals = self._place(parent.terms)
        _fit(frame, self._wiring.modules(), np.zeros(0, np.int32), np.zeros((0, 4)), self.goal, self._work, 0, 0.0)
        cells = dict(zip(chain(*(term.cells for term in parent.terms)), chain(*signals), strict=True))
        sample = self._scored[:: self.rows // 64 + 1] if len(self._scored) else [0]
        values = self._activations[list(cells.values())][:, sample].astype(np.float64)
        means = values.sum(axis=1) / values.shape[1]
        spreads = np.sqrt(np.square(values - means[:, None]).sum(axis=1) / values.shape[1]) + 1e-6
        ranges = map(Range, means.tolist(), spreads.tolist(), values.min(axis=1).tolist())
        return Insight(dict(zip(cells, ranges, strict=True)), self._hints(parent, outputs) if len(self._probes) else [])

    def _hints(self, parent: Scored, outputs: list[int]) -> list[int]:
        errors = (self.goal.pull - parent.direction * (parent.direction @ self.goal.pull))[self._scored]
        slopes = _standardised(np.vstack([errors, self._activations[outputs][:, self._scored] * errors]))
        scores = np.abs(slopes @ self._probes.T).max(axis=0) * self.rows**0.5
        return [at for at in np.argsort(-scores)[:_HINTS].tolist() if scores[at] > _STANDS_OUT]

    def _place(self, spelled: list[Term]) -> _Placed:
        wiring, replay = self._wiring, self.replay
        wiring.keep_first(len(self._sources))
        outputs, signals = [], []
        for term in spelled:
            outputs += wiring.add(term.tokens)
            signals.append(wiring.results)
        if len(self.goal.mix) > 1:
            outputs = [signal for signal in outputs if signal in wiring.votes]
        self._make_room()
        frame = wiring.frame(
            self._activations, replay.stream_count, replay.stream_indexes, replay.positions, replay.feedback
        )
        return _Placed(frame, outputs[:MAX_OUTPUTS], signals)

    def _place_sources(self, sources: list[str]) -> None:
        self._wiring.keep_first(len(self._sources))
        for source in sources:
            self._wiring.add([token_of(source)])
        self._sources.update(sources)
        self._make_room()
        self.replay.run(self._wiring, self._activations)
        self._wiring.forget_tables()

    def _make_room(self) -> None:
        if (signals := self._wiring.signals) > len(self._activations):
            self._activations = np.pad(self._activations, ((0, signals + 64 - len(self._activations)), (0, 0)))
            self._work = self._work._replace(is_stale=np.zeros(len(self._activations), np.int32))

    def _constants(
        self, spelled: list[Term], signals: list[list[int]], fixed: Container[int]
    ) -> tuple[list[tuple[float, ...]], dict[int, tuple[Token, int]]]:
        """Rows for `fit`, and for each cell that is trained its token and where its arguments are in the frame."""
        places = {each.outputs.stop - 1: each.args for each in self._wiring.placed.values() if each.token.kind}
        constants: list[tuple[float, ...]] = []
        owners, seen = {}, set()
        for term, own in zip(spelled, signals, strict=True):
            for token, cell, signal in zip(reversed(term.tokens), reversed(term.cells), reversed(own), strict=True):
                if token.name in CONSTANTS and cell not in fixed:
                    (first, bounds), place = CONSTANTS[token.name], places[signal]
                    owners[cell] = token, place
                    if signal not in seen:
                        seen.add(signal)
                        signal -= token.shape.outputs - 1
                        constants += [(place + at, signal, *bounds) for at in range(first, len(token.args))]
                elif token.name in _STEPWISE or token.shape.slots:
                    break
        return constants[:MAX_CONSTANTS], owners


def description_cost(modules: int, constants: int, outputs: int) -> float:
    return _COST_A_MODULE * modules + _COST_A_CONSTANT * constants + _COST_AN_OUTPUT * outputs


def count_constants(tokens: list[Token]) -> int:
    return sum(len(token.args) - CONSTANTS[token.name][0] for token in tokens if token.name in CONSTANTS)


def _standardised(rows: Signals) -> Signals:
    rows = rows - rows.sum(axis=1, keepdims=True) / np.float32(max(rows.shape[1], 1))
    return rows / np.sqrt(np.einsum("ij,ij->i", rows, rows) + np.float32(1e-20))[:, None]  # type: ignore[no-any-return]


def _sources_of(spelled: list[Term]) -> set[str]:
    return {token.text for term in spelled for token in term.tokens if token.kind is None}


def outline(spelled: list[Term]) -> Outline:
    names = [[token.name if token.name in CONSTANTS else token.text for token in term.tokens] for term in spelled]
    return tuple(sorted(map(tuple, names)))
