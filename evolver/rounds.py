"""One round of the search, as pure functions of a window and a request."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, cycle
from random import Random
from typing import TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from livegraft.builder.entries import Label
from livegraft.evolver.allowance import affordable
from livegraft.evolver.breeding import POPULATION, Brood
from livegraft.evolver.challenger import Challenger
from livegraft.evolver.comeback import comeback
from livegraft.evolver.funge import Genome
from livegraft.evolver.gate import search_cost
from livegraft.evolver.laws import LAW, LawSearch, may_have_law
from livegraft.evolver.profile import Profile
from livegraft.evolver.proposers import FITTERS, branching
from livegraft.evolver.proposers.clues import clues
from livegraft.evolver.proposers.find import Find
from livegraft.evolver.proposers.usual import earlier_seasons, seasonal_specs, usual_specs
from livegraft.evolver.request import Outcome, RoundRequest
from livegraft.evolver.residual import Residual
from livegraft.evolver.selection import Selection
from livegraft.evolver.splicing import phrases
from livegraft.evolver.training import Trainer
from livegraft.evolver.trial import Trial
from livegraft.evolver.variation import Breeder
from livegraft.evolver.vocabulary import FeatureVocabulary
from livegraft.evolver.warmup import small_round
from livegraft.evolver.window import Replay, Rows, Window

Work = TypeVar("Work")

_GENERATIONS = 5
# Features are added a term at a time, so a longer one has to gain this many nats more for each module.
_THRIFT = 1.0
_FINALISTS = 64
# Breeding is scored on a slice of about this many labels; only finalists see the whole window.
_SLICE = 1536
_SMALL_SPEC = 2000
_MIN_LABELS = 8


@dataclass(frozen=True)
class Findings:
    """Of one island."""

    population: tuple[Genome, ...]
    candidates: int = 0
    challenger: Challenger | None = None
    # What passed the gate on the way to the challenger.
    team: tuple[str, ...] = ()
    finds: tuple[Find, ...] = ()
    successful: tuple[str, ...] = ()

    def adds_to(self, challenger: Challenger) -> bool:
        specs = {*self.team, *(find.spec for find in self.finds)}
        return not specs <= {subnet.spec for subnet in challenger.subnets}


@dataclass(frozen=True)
class Bred:
    population: list[Genome]
    # Specs that may add to the network.
    finalists: list[str] = field(default_factory=list)
    candidates: int = 0
    # One that may replace all that has evolved, and whether the search for it has clearly got further.
    whole: Find | None = None
    has_advanced: bool = False


def run_round(window: Window, request: RoundRequest) -> Outcome:
    return conclude(window, request, [explore(window, request, 0, 1)])


# Breeding multiplies thousands of small matrices, and threads would spend far longer waiting for each other.
@threadpool_limits.wrap(limits=1, user_api="blas")  # type: ignore[untyped-decorator]
def explore(window: Window, request: RoundRequest, shard: int, shards: int) -> Findings:
    """A whole round on an island: it has its part of the population, the proposals and the fits."""
    if len(window.labels) < _MIN_LABELS or (request.is_unconfirmed and _is_too_soon(window, request.since)):
        return Findings(request.population[shard::shards])
    search = Round(window, request, shard, shards)
    return search.select(search.breed(), search.breed_law())


def conclude(window: Window, request: RoundRequest, findings: list[Findings]) -> Outcome:
    """The first island's challenger, with what the others found where that still pays."""
    genomes = sorted((genome for each in findings for genome in each.population), key=lambda one: -one.fitness)
    candidates = sum(each.candidates for each in findings)
    successful = tuple(name for each in findings for name in each.successful)
    found = [each for each in findings if each.challenger]
    first = found[0].challenger if found else None
    if first and (others := [each for each in found[1:] if each.adds_to(first)]):
        first = Round(window, request).merged(first, others, candidates) or first
    laws, features = ([each for each in genomes if each.is_law == is_law][:POPULATION] for is_law in (True, False))
    former = comeback(window, request)
    return Outcome((*laws, *features), candidates, former or first, successful, former is not None)


class Round:
    def __init__(self, window: Window, request: RoundRequest, shard: int = 0, shards: int = 1) -> None:
        replay = Replay.of(affordable(window, request.subnets, request.effort))
        is_current = replay.positions >= request.since
        if not is_current.all() and is_current[replay.labelled].sum() >= _MIN_LABELS:
            replay = replay.part(np.flatnonzero(is_current))
        self.request, self._shard, self._shards = request, shard, shards
        self._random = np.random.default_rng([*request.seed, shard])
        self.live = Trial(replay, request.subnets)
        self.profile = Profile(self.live, request)

    def breed(self) -> Bred:
        """Features for what the live network misses."""
        request, random = self.request, self._random
        quick = Random(int(random.integers(1 << 62)))
        parts = self._small_subnets if self.profile.family.takes_scalars else []
        breeder = Breeder(FeatureVocabulary(self.profile, parts, quick), quick, request.methods)
        residual = Residual(self.live, self._slice(random), self._rival(random))
        brood = Brood(Trainer(residual.replay, residual.goal), breeder, random, _THRIFT)
        founders = self._stored(is_law=False)
        hosts = cycle(founders or [Genome.blank()])
        proposals = {spec: breeder.written(spec, next(hosts)) for spec in self._share(self._proposals())}
        scored = brood.admit([*(genome.copy() for genome in founders), *proposals.values()], steps=0)
        # Live subnets add nothing to themselves, so they would never be chosen as parents on merit.
        elders = brood.admit((breeder.written(spec, next(hosts)) for spec in self._small_subnets), steps=0)
        for _ in range(max(round(_GENERATIONS * request.effort**0.5), 1)):
            scored += brood.breed(elders)
        ranked = brood.population + sorted(scored, key=lambda each: -each.profit)[:_FINALISTS]
        finalists = list(dict.fromkeys(term.spec for each in ranked for term in each.write_back().terms))[:_FINALISTS]
        too_wide = [spec for spec, genome in proposals.items() if not genome]
        return Bred([each.genome for each in brood.population], finalists + too_wide, brood.candidates)

    def breed_law(self) -> Bred:
        """A formula for the label. Between the rounds in which that is due, the best one is only trained again."""
        request, stored = self.request, self._stored(is_law=True)
        is_due = LAW in request.fits
        if not may_have_law(self.live, self.profile) or not (is_due or stored):
            return Bred(stored)
        search = LawSearch(self.live, self.profile, request.methods, self._random)
        search.resume(stored, self._known_specs() if is_due and request.methods.breeding else [])
        has_advanced = is_due and search.run(request.effort)
        if not (best := search.best):
            return Bred(search.survivors(), candidates=search.candidates)
        # A formula's modules were each chosen from many, so its description counts in the cost of the search.
        cost = search_cost(search.candidates, request.looks) + best.cost
        find = Find(best.spec, cost, is_whole=True) if search.is_rival else None
        return Bred(search.survivors(), [best.spec], search.candidates, find, has_advanced)

    def select(self, features: Bred, laws: Bred) -> Findings:
        selection, finalists = Selection(self.live, self.profile, self.request), features.finalists + laws.finalists
        recalled = [specs for specs in self.request.former if selection.recall(specs)]
        if laws.whole:
            selection.try_find(laws.whole)
        fits: list[str] = []
        if self.request.methods.proposers:
            if self.profile.has_streams and self.profile.family.is_number and (spec := earlier_seasons(self.profile)):
                # Streams on one clock share their weather, so many labels can favour what only fitted a few days.
                selection.try_find(Find(spec, is_whole=True))
            # These need more rows to fill their drawers than a slice has.
            finalists += self._share(seasonal_specs(self.profile))
            fits = self._share([name for name in self.request.fits if name in FITTERS])
        selection.add_team(list(dict.fromkeys(finalists)), features.candidates * self._shards)
        successful = (*[LAW] * laws.has_advanced, *(name for name in fits if selection.fit(name, self._random)))
        if not recalled:
            # The few rows since a drift would take back what a whole regime has shown.
            selection.prune()
        population, candidates = (*laws.population, *features.population), features.candidates + laws.candidates
        return Findings(population, candidates, selection.challenger(), selection.team, selection.finds, successful)

    def merged(self, first: Challenger, others: list[Findings], candidates: int) -> Challenger | None:
        selection = Selection(self.live, self.profile, self.request, Trial(self.live.replay, first.subnets))
        selection.add_team([spec for each in others for spec in each.team], candidates)
        for find in (find for each in others for find in each.finds):
            selection.try_find(find)
        selection.prune()
        return selection.challenger()

    def _share(self, work: Sequence[Work]) -> list[Work]:
        return list(work[self._shard :: self._shards])

    def _stored(self, is_law: bool) -> list[Genome]:
        """Each island gets the fittest, and its share of the others."""
        own = [genome for genome in self.request.population if genome.is_law == is_law]
        if not self.request.methods.breeding:
            return own[:is_law]
        return own[:1] + self._share(own[1:])

    def _known_specs(self) -> list[str]:
        """Of the live network and of earlier ones, whoever made them."""
        specs = [*(subnet.spec for subnet in self.live.subnets), *chain(*self.request.former), *self.request.retired]
        return [spec for spec in dict.fromkeys(specs) if _is_small(spec)][:POPULATION]

    @cached_property
    def _small_subnets(self) -> list[str]:
        found = zip(self.live.subnets, self.live.network.outputs, strict=True)
        return [each.spec for each, outputs in found if len(outputs) == 1 and _is_small(each.spec)]

    def _proposals(self) -> list[str]:
        specs = [spec for spec in chain(self.request.retired, *self.request.former) if _is_small(spec)]
        if self.request.methods.proposers:
            order = np.random.default_rng(self.request.seed).permutation(len(self.profile.numbers))
            numbers = [self.profile.numbers[index] for index in order]
            specs += usual_specs(self.profile, numbers) + clues(self.live, self.profile, numbers, self._small_subnets)
        return specs

    def _slice(self, random: np.random.Generator) -> Rows | None:
        """Whole streams where there are enough of them, and otherwise a stretch of time."""
        replay = self.live.replay
        share = _SLICE * self.request.effort**0.5 / len(replay.labelled) / max(1, self.profile.family.vote_width / 8)
        if share > 0.8:
            return None
        if replay.stream_count * share > 8:
            return np.flatnonzero((random.random(replay.stream_count) < share)[replay.stream_indexes])
        length = int(len(replay.rows) * share)
        end = int(replay.labelled[len(replay.labelled) * 5 // 6])
        start = int(max(end - length, 0) * random.random() ** 0.5)
        return np.arange(start, start + length)

    def _rival(self, random: np.random.Generator) -> int | None:
        """Now and then a live feature is left out, so that its descendants compete for its place."""
        owners, small = self.live.network.scalar_owners, set(self._small_subnets)
        open_to_rivals = [at for at, owner in enumerate(owners) if self.live.subnets[owner].spec in small]
        if not self.profile.family.takes_scalars or not open_to_rivals or random.random() > 0.25:
            return None
        return int(random.choice(open_to_rivals))


def _is_too_soon(window: Window, drift: int) -> bool:
    """Labels that were awaited together miss together, so each wait counts as one."""
    positions, arrivals = window.labels[:, [Label.POSITION, Label.ARRIVAL]].T
    return bool(positions.max() - drift < _MIN_LABELS * np.median(arrivals - positions))


def _is_small(spec: str) -> bool:
    """Small enough to breed from. An ensemble is not: each of its descendants would have to hold and run it."""
    return len(spec) < _SMALL_SPEC and phrases(spec) is not None


def compile_kernels() -> None:
    run_round(*small_round())
    # That round is of classes, and trees are for numbers.
    branching.Trainer(np.zeros((1, 1), np.float32), np.zeros(1), np.random.default_rng(0))
