"""One round of the search, as pure functions of a window and a request."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from random import Random
from typing import TypeVar

import numpy as np

from livegraft.builder.entries import Label
from livegraft.builder.subnet import Subnet
from livegraft.evolver.allowance import affordable
from livegraft.evolver.breeding import POPULATION, Brood
from livegraft.evolver.challenger import Challenger
from livegraft.evolver.funge import Genome
from livegraft.evolver.profile import Profile
from livegraft.evolver.proposers.branching import Trainer
from livegraft.evolver.proposers.clues import clues
from livegraft.evolver.proposers.find import Find
from livegraft.evolver.proposers.usual import earlier_seasons, seasonal_specs, usual_specs
from livegraft.evolver.request import Outcome, RoundRequest
from livegraft.evolver.residual import Residual
from livegraft.evolver.selection import Selection
from livegraft.evolver.trial import Trial
from livegraft.evolver.variation import MAX_STARTS, Breeder
from livegraft.evolver.vocabulary import Vocabulary
from livegraft.evolver.warmup import small_round
from livegraft.evolver.window import Replay, Rows, Window

Work = TypeVar("Work")

_GENERATIONS, _CHILDREN = 3, 128
_FINALISTS = 64
# Breeding is scored on a slice of about this many labels; only finalists see the whole window.
_SLICE = 1536
_SMALL_SPEC = 2000
_MIN_LABELS = 8


@dataclass(frozen=True)
class Findings:
    """Of one island."""

    population: tuple[Genome, ...]
    candidates: frozenset[str] = frozenset()
    challenger: Challenger | None = None
    # What passed the gate on the way to the challenger.
    team: tuple[str, ...] = ()
    finds: tuple[Find, ...] = ()
    successful: tuple[str, ...] = ()

    def adds_to(self, challenger: Challenger) -> bool:
        specs = {*self.team, *(find.spec for find in self.finds)}
        return not specs <= {subnet.spec for subnet in challenger.subnets}


def run_round(window: Window, request: RoundRequest) -> Outcome:
    return conclude(window, request, [explore(window, request, 0, 1)])


def explore(window: Window, request: RoundRequest, shard: int, shards: int) -> Findings:
    """A whole round on an island: it has its part of the population, the proposals and the fits."""
    if len(window.labels) < _MIN_LABELS or (request.is_unconfirmed and _is_too_soon(window, request.since)):
        return Findings(request.population)
    search = Round(window, request, shard, shards)
    return search.select(search.breed())


def conclude(window: Window, request: RoundRequest, findings: list[Findings]) -> Outcome:
    """The first island's challenger, with what the others found where that still pays."""
    genomes = sorted((genome for each in findings for genome in each.population), key=lambda one: -one.fitness)
    candidates = len(frozenset().union(*(each.candidates for each in findings)))
    successful = tuple(name for each in findings for name in each.successful)
    found = [each for each in findings if each.challenger]
    first = found[0].challenger if found else None
    if first and (others := [each for each in found[1:] if each.adds_to(first)]):
        first = Round(window, request).merged(first, others, candidates) or first
    return Outcome(tuple(genomes[:POPULATION]), candidates, first, successful)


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

    def breed(self) -> Brood:
        request, random = self.request, self._random
        breeder = self._breeder(random)
        residual = Residual(self.live, self._slice(random), self._rival(random))
        brood = Brood(residual, breeder, request.methods, random)
        founders = [genome.copy() for genome in self._share(request.population)] * request.methods.breeding
        founders += [breeder.random_genome() for _ in range(POPULATION - len(founders))]
        proposals = self._share(self._proposals())
        brood.admit(founders + _written(proposals, breeder, founders))
        # Live subnets add nothing to themselves, so they would never be chosen as parents on merit.
        elders = _written(self._small_subnets, breeder, founders) * request.methods.breeding
        children = max(round(_CHILDREN * request.effort**0.5), 2)
        for _ in range(max(round(_GENERATIONS * request.effort**0.5), 1)):
            chosen = random.integers(len(elders), size=children // 4) if elders else ()
            brood.admit(brood.children(children - len(chosen)) + [breeder.mutated(elders[at]) for at in chosen])
        return brood

    def select(self, brood: Brood) -> Findings:
        selection, finalists = Selection(self.live, self.profile, self.request), brood.finalists(_FINALISTS)
        recalled = [specs for specs in self.request.former if selection.recall(specs)]
        fits: list[str] = []
        if self.request.methods.proposers:
            if self.profile.has_streams and self.profile.family.is_number and (spec := earlier_seasons(self.profile)):
                # Streams on one clock share their weather, so many labels can favour what only fitted a few days.
                selection.try_find(Find(spec, is_whole=True))
            # These need more rows to fill their drawers than a slice has.
            finalists += self._share(seasonal_specs(self.profile))
            fits = self._share(self.request.fits)
        selection.add_team(list(dict.fromkeys(finalists)), len(brood.profits) * self._shards)
        successful = tuple(name for name in fits if selection.fit(name, self._random))
        if not recalled:
            # The few rows since a drift would take back what a whole regime has shown.
            selection.prune()
        scored, challenger = frozenset(brood.profits), selection.challenger()
        return Findings(tuple(brood.population), scored, challenger, selection.team, selection.finds, successful)

    def merged(self, first: Challenger, others: list[Findings], candidates: int) -> Challenger | None:
        selection = Selection(self.live, self.profile, self.request, Trial(self.live.replay, first.subnets))
        selection.add_team([spec for each in others for spec in each.team], candidates)
        for find in (find for each in others for find in each.finds):
            selection.try_find(find)
        selection.prune()
        return selection.challenger()

    def _share(self, work: Sequence[Work]) -> list[Work]:
        return list(work[self._shard :: self._shards])

    def _breeder(self, random: np.random.Generator) -> Breeder:
        quick = Random(int(random.integers(1 << 62)))
        scalars = self._small_subnets if self.profile.family.takes_scalars else []
        return Breeder(Vocabulary(self.profile, scalars, quick), quick, self.request.methods)

    @cached_property
    def _small_subnets(self) -> list[str]:
        found = zip(self.live.subnets, self.live.network.outputs, strict=True)
        return [each.spec for each, outputs in found if len(outputs) == 1 and _is_small(each)]

    def _proposals(self) -> list[str]:
        specs = [spec for spec in self.request.retired if _is_small(Subnet(spec))]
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


def _is_small(subnet: Subnet) -> bool:
    return len(subnet.spec) < _SMALL_SPEC and not subnet.fitted_kind


def _written(specs: list[str], breeder: Breeder, hosts: list[Genome]) -> list[Genome]:
    groups = (specs[first : first + MAX_STARTS] for first in range(0, len(specs), MAX_STARTS))
    return [breeder.written(group, hosts[index % len(hosts)]) for index, group in enumerate(groups)]


def compile_kernels() -> None:
    run_round(*small_round())
    # That round is of classes, and trees are for numbers.
    Trainer(np.zeros((1, 1), np.float32), np.zeros(1), np.random.default_rng(0))
