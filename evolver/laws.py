"""Breeds a formula for the label itself, which can then replace the patches that approximate it.

A population is bred in stints, each on another sample of the rows, and its front is then judged on all of them.
When it stalls, a new one is started from nothing, and the two are then bred together.
"""

import math
from collections.abc import Generator, Iterator, Sequence
from random import Random

import numpy as np

from livegraft.builder.compiled import Numbers
from livegraft.builder.scales import SATURATION
from livegraft.builder.spec import word
from livegraft.builder.subnet import Subnet
from livegraft.evolver.breeding import Brood
from livegraft.evolver.funge import Genome, token_of
from livegraft.evolver.gate import searchable
from livegraft.evolver.least_squares import Goal
from livegraft.evolver.profile import Profile
from livegraft.evolver.request import Methods
from livegraft.evolver.training import Scored, Trainer
from livegraft.evolver.trial import Trial
from livegraft.evolver.variation import Breeder
from livegraft.evolver.vocabulary import LawVocabulary
from livegraft.evolver.window import Replay

# Its name on the schedule of costly searches.
LAW = "law"

_MIN_LABELS = 32
# Labels of a stint, of the judge, and before either in which state settles. More see weaker effects, more slowly.
_SAMPLE, _JUDGED, _RUN_IN = 384, 4096, 128
# In a trainer's units, of which a CPU-second does about a thousand million.
_STINT, _ROUND = 1.6e8, 1.5e9
_MAX_GENERATIONS = 40
# A population has stalled after so many stints that gain less than this many nats a label.
_STALL, _PROGRESS = 2, 0.05
# The search ends when so many new populations have come within this many nats a label of the best law.
_AGREEMENTS, _ALIKE = 1, 0.004
# Each population gets its own, from this range. Low values let approximations grow, and high ones keep formulas short.
_THRIFT = 2, 12
# A law that explains this many nats a label, which is 98 % of the variance, is worth a whole round.
_LAWFUL = 2.0
# The nats that make one law better than another; and that a rounder or shorter one may lose.
_BETTER, _NO_WORSE = 3.0, 2.0
_FINALISTS, _STEPS = 5, 6


def may_have_law(live: Trial, profile: Profile) -> bool:
    return profile.family.is_number and bool(profile.numbers) and len(live.answers) >= _MIN_LABELS


class LawSearch:
    def __init__(self, live: Trial, profile: Profile, methods: Methods, random: np.random.Generator) -> None:
        self._replay, self._random, self._has_momentum = live.replay, random, profile.has_momentum
        self._weights = live.weights
        quick = Random(int(random.integers(1 << 62)))
        self._breeder = Breeder(LawVocabulary(profile, quick), quick, methods)
        self._end = searchable(len(live.replay.labelled))
        self._first, self._run_in = max(self._end - _JUDGED, 0), min(_RUN_IN, self._end // 4) * profile.is_ordered
        self._judge = self._trainer(self._first, self._end)
        # In nats a label, as is `skill`. Of the later half, so that the network has had time to learn.
        newer = slice((self._first + self._end) // 2, self._end)
        spread, error = np.var(live.replay.truths[newer]), np.mean(live.errors[newer] ** 2)
        self.live_skill = math.log((spread + 1e-12) / (error + 1e-12)) / 2
        self.best: Scored | None = None
        self.population: list[Genome] = []
        self.candidates, self._work = 0, 0.0

    @property
    def skill(self) -> float:
        return self.best.gain / self._judge.rows if self.best else 0.0

    @property
    def work(self) -> float:
        return self._work + self._judge.work

    def resume(self, stored: list[Genome], known: list[str]) -> None:
        """`stored` has the best law of each island first. `known` are subnets that have served, or serve now."""
        self.population = stored
        for genome in stored[:1]:
            self._consider(genome, steps=0)
            self._consider(genome)
        hosts = stored or [Genome.blank()]
        usable = (spec for spec in known if _reads_only_inputs(spec))
        founders = (self._breeder.written(spec, hosts[at % len(hosts)]) for at, spec in enumerate(usable))
        self.population = stored + [genome for genome in founders if genome]

    def run(self, effort: float) -> bool:
        """Breeds for as long as that is likely to pay. Returns whether the best law has become clearly better."""
        first = skill = self.skill
        most = _ROUND * effort**0.5 * min(self._end / (_SAMPLE + self._run_in), 1) ** 2
        for _ in self.stints():
            if self.work > most * (1 if self.skill > skill + 4 * _PROGRESS else self._promise(effort)):
                break
            skill = self.skill
        if self.best and self.is_rival:
            self._simplify(self.best)
        if self.is_rival:
            return self.skill > first + _PROGRESS / 2
        return self.skill > first + 2 * _PROGRESS and self._promise(effort) > 0.5

    def _promise(self, effort: float) -> float:
        """The share of a round that is worth spending: little where the inputs seem to explain little."""
        if not self._has_momentum:
            # All that the network knows then comes from the inputs, and a law could know it too.
            return min(max(self.skill, self.live_skill) * effort**0.5 / _LAWFUL, 1) ** 2
        return min(self.skill * effort**0.5 / _LAWFUL, 1) * min(self.skill / max(self.live_skill, 1e-9), 1) ** 2

    @property
    def is_rival(self) -> bool:
        """Whether the best law alone is about as good as the live network."""
        return self.best is not None and self.skill > self.live_skill - 2 * _PROGRESS

    def survivors(self) -> list[Genome]:
        """The best law first."""
        genomes = [genome.copy() for genome in ([self.best.genome] if self.best else []) + self.population]
        for genome in genomes:
            genome.is_law = True
        if self.best:
            genomes[0].fitness = max(self.best.profit, *(genome.fitness + 1 for genome in genomes))
        return genomes

    def stints(self) -> Iterator[None]:
        """Until new populations have come to the best law by themselves: there is then hardly a better one."""
        agreements = 0
        yield from self._until_stalled(math.inf)
        while agreements < _AGREEMENTS:
            elders, self.population, best = self.population, [], self.best
            top = yield from self._until_stalled(best.profit if best else math.inf)
            self.population = self.population + elders
            if best and abs(top - best.profit) < self._margin:
                agreements += 1
            else:
                yield from self._until_stalled(math.inf)

    @property
    def _margin(self) -> float:
        return _BETTER + _ALIKE * self._judge.rows

    def _until_stalled(self, known: float) -> Generator[None, None, float]:
        """Or until it has reached a `known` profit. Returns the most that it has reached."""
        record, failures, thrift = -math.inf, 0, self._random.uniform(*_THRIFT)
        while failures < _STALL and not abs(record - known) < self._margin:
            top = self._stint(thrift)
            failures = 0 if top > record + _PROGRESS * self._judge.rows else failures + 1
            record = max(record, top)
            yield
        return record

    def _stint(self, thrift: float) -> float:
        """Returns the best profit of its front."""
        length = min(_SAMPLE + self._run_in, self._end)
        start = int(self._random.integers(self._first, self._end - length + 1))
        probes = [" ".join(probe.words) for probe in self._breeder.vocabulary.probes]
        trainer = self._trainer(start, start + length, probes)
        brood = Brood(trainer, self._breeder, self._random, thrift * trainer.rows / _SAMPLE)
        brood.admit(genome.copy() for genome in self.population)
        for _ in range(_MAX_GENERATIONS):
            brood.breed()
            if trainer.work > _STINT * length / (_SAMPLE + self._run_in):
                break
        self.candidates, self._work = self.candidates + brood.candidates, self._work + trainer.work
        self.population = [each.genome for each in brood.population]
        return max((self._consider(each.genome) for each in brood.front[-_FINALISTS:]), default=0.0)

    def _consider(self, genome: Genome, steps: int = _STEPS) -> float:
        judged = self._judged(genome.copy(), 0.0, steps)
        if judged and judged.profit > (self.best.profit if self.best else judged.cost) + _BETTER:
            self.best = judged.write_back()
        return judged.profit if judged else 0.0

    def _judged(self, genome: Genome, bar: float, steps: int = _STEPS, fixed: Sequence[int] = ()) -> Scored | None:
        spelled = self._judge.spelled(genome)
        return self._judge.train(genome, spelled, steps, lambda _: bar, fixed) if spelled else None

    def _simplify(self, best: Scored) -> None:
        """Modules that add nothing go, and powers are rounded to halves where the labels allow it."""
        while True:
            trials = (self._judged(genome, best.profit - _NO_WORSE) for genome in self._breeder.simpler(best))
            if not (simpler := next((each for each in trials if each and each.size < best.size), None)):
                break
            best = simpler.write_back()
        fixed: list[int] = []
        for cell in (cell for path in best.paths for cell in path):
            token, genome = token_of(best.genome.payloads[cell] or "abs"), best.genome.copy()
            if token.name == "pow":
                genome.payloads[cell] = word("pow", round(2 * float(token.args[0])) / 2)
                if rounder := self._judged(genome, best.profit - _NO_WORSE, fixed=[*fixed, cell]):
                    best, fixed = rounder.write_back(), [*fixed, cell]
        if self.best and (best.outline != self.best.outline or _powers(best) != _powers(self.best)):
            self.best = best

    def _trainer(self, first: int, end: int, probes: Sequence[str] = ()) -> Trainer:
        labelled = self._replay.labelled
        replay = self._replay.part(np.arange(labelled[first], labelled[end - 1] + 1))
        return Trainer(replay, _label_goal(replay, self._weights[first:end], self._run_in), probes)


def _label_goal(replay: Replay, weights: Numbers, run_in: int) -> Goal:
    weights = weights * (np.abs(replay.truths) < SATURATION)
    weights[:run_in] = 0
    total = max(float(weights.sum()), 1e-30)
    mix, pull = np.zeros((2, len(replay.rows)), np.float32)
    mix[replay.labelled] = np.sqrt(weights)
    pull[replay.labelled] = np.sqrt(weights) * (replay.truths - weights @ replay.truths / total)
    return Goal(mix[None], mix[None] / np.float32(math.sqrt(total)), pull)


def _reads_only_inputs(spec: str) -> bool:
    """An earlier label would explain much at once, and the search would never get past it."""
    return not any(token.name in ("y", "last") or token.shape.slots for token in Subnet(spec).tokens)


def _powers(law: Scored) -> list[str]:
    return [token.text for term in law.terms for token in term.tokens if token.name == "pow"]
