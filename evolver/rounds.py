"""One round of the search, as pure functions of a window and a brief."""

from functools import cached_property
from random import Random

import numpy as np

from builder.subnet import Subnet
from evolver.breeding import POPULATION, Brood
from evolver.brief import Brief, Findings, Outcome
from evolver.funge import Genome
from evolver.proposers.branching import Trainer
from evolver.proposers.clues import clues
from evolver.proposers.usual import seasonal_specs, usual_specs
from evolver.residual import Residual
from evolver.selection import Selection
from evolver.survey import Survey
from evolver.trial import Trial
from evolver.variation import MAX_STARTS, Breeder
from evolver.vocabulary import Vocabulary
from evolver.warmup import small_round
from evolver.window import Replay, Rows, Window

_GENERATIONS, _CHILDREN = 3, 128
_FINALISTS = 64
# Breeding is scored on a slice of about this many labels; only finalists see the whole window.
_SLICE = 1536
_SMALL_SPEC = 2000
_MIN_LABELS = 8


def run_round(window: Window, brief: Brief) -> Outcome:
    if len(window.labels) < _MIN_LABELS:
        return Outcome(brief.population, 0, None)
    search = Round(window, brief)
    return search.conclude([search.explore(0, 1)])


def explore(window: Window, brief: Brief, shard: int, shards: int) -> Findings:
    if len(window.labels) < _MIN_LABELS:
        return Findings((), (), 0)
    return Round(window, brief).explore(shard, shards)


def conclude(window: Window, brief: Brief, findings: list[Findings]) -> Outcome:
    if len(window.labels) < _MIN_LABELS:
        return Outcome(brief.population, 0, None)
    return Round(window, brief).conclude(findings)


class Round:
    def __init__(self, window: Window, brief: Brief) -> None:
        replay = Replay.of(window)
        is_current = replay.positions >= brief.since
        if not is_current.all() and is_current[replay.labelled].sum() >= _MIN_LABELS:
            replay = replay.part(np.flatnonzero(is_current))
        self.brief = brief
        self.live = Trial(replay, brief.subnets)
        self.survey = Survey(self.live, brief)

    def explore(self, shard: int, shards: int) -> Findings:
        """Breeds the population. Shards share the work: each has its part of the proposals and of the children."""
        brief, random = self.brief, np.random.default_rng([*self.brief.seed, shard])
        breeder = self._breeder(random)
        residual = Residual(self.live, self._slice(random), self._rival(random))
        brood = Brood(residual, breeder, brief.methods, random)
        founders = [genome.copy() for genome in brief.population] * brief.methods.breeding
        founders += [breeder.random_genome() for _ in range(POPULATION - len(founders))]
        proposals = self._proposals()[shard::shards]
        brood.admit(founders + _written(proposals, breeder, founders))
        # Live subnets add nothing to themselves, so they would never be chosen as parents on merit.
        elders = _written(self._small_subnets, breeder, founders) * brief.methods.breeding
        children = max(round(_CHILDREN * brief.effort**0.5 / shards), 2)
        for _ in range(max(round(_GENERATIONS * brief.effort**0.5), 1)):
            chosen = random.integers(len(elders), size=children // 4) if elders else ()
            brood.admit(brood.children(children - len(chosen)) + [breeder.mutated(elders[at]) for at in chosen])
        return Findings(tuple(brood.population), tuple(brood.finalists(_FINALISTS // shards)), len(brood.profits))

    def conclude(self, findings: list[Findings]) -> Outcome:
        random = np.random.default_rng([*self.brief.seed, len(findings)])
        genomes = sorted((genome for each in findings for genome in each.population), key=lambda one: -one.fitness)
        candidates = sum(each.candidates for each in findings)
        selection = Selection(self.live, self.survey, self.brief)
        if self.brief.is_unconfirmed and (retired := self._retired()):
            # An old regime may have returned. Its subnets are few, so they need less evidence than new ones.
            selection.add_team(retired, len(retired))
        finalists = [spec for each in findings for spec in each.finalists]
        if self.brief.methods.proposers:
            # These need more rows to fill their drawers than a slice has.
            finalists += seasonal_specs(self.survey)
        selection.add_team(list(dict.fromkeys(finalists)), candidates)
        successful = selection.fit(random) if self.brief.methods.proposers else []
        selection.prune()
        return Outcome(tuple(genomes[:POPULATION]), candidates, selection.challenger(), tuple(successful))

    def _breeder(self, random: np.random.Generator) -> Breeder:
        quick = Random(int(random.integers(1 << 62)))
        scalars = [] if self.survey.classes > 2 else self._small_subnets
        return Breeder(Vocabulary(self.survey, scalars, quick), quick, self.brief.methods)

    @cached_property
    def _small_subnets(self) -> list[str]:
        found = zip(self.live.subnets, self.live.network.outputs, strict=True)
        return [each.spec for each, outputs in found if len(outputs) == 1 and _is_small(each)]

    def _retired(self) -> list[str]:
        return [spec for spec in self.brief.retired if _is_small(Subnet(spec))]

    def _proposals(self) -> list[str]:
        specs = self._retired()
        if self.brief.methods.proposers:
            order = np.random.default_rng(self.brief.seed).permutation(len(self.survey.numbers))
            numbers = [self.survey.numbers[index] for index in order]
            specs += usual_specs(self.survey, numbers) + clues(self.live, self.survey, numbers, self._small_subnets)
        return specs

    def _slice(self, random: np.random.Generator) -> Rows | None:
        """Whole streams where there are enough of them, and otherwise a stretch of time."""
        replay = self.live.replay
        share = _SLICE * self.brief.effort**0.5 / len(replay.labelled) / max(1, self.survey.classes / 8)
        if share > 0.8:
            return None
        if replay.lane_count * share > 8:
            return np.flatnonzero((random.random(replay.lane_count) < share)[replay.lanes])
        length = int(len(replay.rows) * share)
        end = int(replay.labelled[len(replay.labelled) * 5 // 6])
        start = int(max(end - length, 0) * random.random() ** 0.5)
        return np.arange(start, start + length)

    def _rival(self, random: np.random.Generator) -> int | None:
        """Now and then a live feature is left out, so that its descendants compete for its place."""
        owners, small = self.live.network.scalar_owners, set(self._small_subnets)
        open_to_rivals = [at for at, owner in enumerate(owners) if self.live.subnets[owner].spec in small]
        if self.survey.classes > 2 or not open_to_rivals or random.random() > 0.25:
            return None
        return int(random.choice(open_to_rivals))


def _is_small(subnet: Subnet) -> bool:
    return len(subnet.spec) < _SMALL_SPEC and not subnet.fitted_kind


def _written(specs: list[str], breeder: Breeder, hosts: list[Genome]) -> list[Genome]:
    groups = (specs[first : first + MAX_STARTS] for first in range(0, len(specs), MAX_STARTS))
    return [breeder.written(group, hosts[index % len(hosts)]) for index, group in enumerate(groups)]


def compile_kernels() -> None:
    run_round(*small_round())
    # That round is of classes, and trees are for numbers.
    Trainer(np.zeros((1, 1), np.float32), np.zeros(1), np.random.default_rng(0))
