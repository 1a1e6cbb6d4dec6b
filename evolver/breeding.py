"""Generations of a population, scored against one residual."""

import numpy as np

from livegraft.builder.compiled import Signals
from livegraft.builder.spec import parse
from livegraft.evolver.funge import Genome, decode
from livegraft.evolver.request import Methods
from livegraft.evolver.residual import Residual
from livegraft.evolver.teams import team_credit
from livegraft.evolver.variation import Breeder

POPULATION = 32
_LUCK = 2.0
_CROSSOVERS, _STRANGERS = 0.2, 0.03


class Brood:
    def __init__(self, residual: Residual, breeder: Breeder, methods: Methods, random: np.random.Generator) -> None:
        self._residual, self._breeder, self._methods, self._random = residual, breeder, methods, random
        # Fittest first.
        self.population: list[Genome] = []
        # For each spec that has been scored: what it would gain alone, less its cost.
        self.profits: dict[str, float] = {}
        # The spec that each genome of the population brings to a team, and its direction, pull and cost.
        self._leads: list[str] = []
        self._skills: dict[str, tuple[Signals, float, float]] = {}

    def admit(self, genomes: list[Genome]) -> None:
        """Scores them, and keeps the fittest of them and the population."""
        decoded = [[self._candidate(spec) for spec in decode(genome)] for genome in genomes]
        new = list(dict.fromkeys(spec for specs in decoded for spec in specs if spec not in self.profits))
        directions, pulls, costs = self._residual.directions(new, _LUCK)
        self.profits.update(zip(new, (pulls**2 / 2 - costs).tolist(), strict=True))
        rows = {spec: row for row, spec in enumerate(new)}
        # A child competes by its best new path: the old ones have had their turn.
        offers = [
            (max(fresh, key=self.profits.__getitem__), genome)
            for genome, specs in zip(genomes, decoded, strict=True)
            if (fresh := [spec for spec in specs if spec in rows])
        ]
        offers = sorted(offers, key=lambda offer: -self.profits[offer[0]])[:POPULATION]
        for lead, _ in offers:
            self._skills[lead] = directions[rows[lead]].copy(), pulls[rows[lead]], costs[rows[lead]]
        self._select([*zip(self._leads, self.population, strict=True), *offers])

    def children(self, count: int) -> list[Genome]:
        breeder, parents, methods = self._breeder, self.population, self._methods
        if not parents or not methods.breeding:
            return [breeder.random_genome() for _ in range(count // 2)]
        # The fitter of two at random.
        couples = self._random.integers(len(parents), size=(count, 2, 2)).min(axis=2).tolist()
        children = []
        for (mother, father), choice in zip(couples, self._random.random(count).tolist(), strict=True):
            if choice < _STRANGERS:
                children.append(breeder.random_genome())
            elif choice < _STRANGERS + _CROSSOVERS and methods.crossover:
                children.append(breeder.mutated(breeder.crossed(parents[mother], parents[father])))
            else:
                children.append(breeder.mutated(parents[mother]))
        return children

    def finalists(self, count: int) -> list[str]:
        best = sorted(self.profits, key=self.profits.__getitem__, reverse=True)
        return list(dict.fromkeys([*self._leads, *best]))[:count]

    def _candidate(self, spec: str) -> str:
        """With many classes only a vote can be scored, so any other signal becomes the key of one."""
        if self._residual.replay.scales.vote_width == 1:
            return spec
        kind = parse(spec)[-1].kind
        return spec if kind and kind.votes else f"{spec} bin[0.5] drawers[1,1000]"

    def _select(self, rivals: list[tuple[str, Genome]]) -> None:
        if not rivals:
            return
        places = {lead: place for place, lead in enumerate(dict.fromkeys(lead for lead, _ in rivals))}
        directions, pulls, costs = map(np.array, zip(*(self._skills[lead] for lead in places), strict=True))
        members = np.array([places[lead] for lead, _ in rivals])
        if self._methods.teams:
            credit = team_credit(directions @ directions.T, pulls, members, self._random)
        else:
            credit = pulls[members] ** 2 / 2
        for (_, genome), fitness in zip(rivals, (credit - costs[members]).tolist(), strict=True):
            genome.fitness = fitness
        rivals = sorted(rivals, key=lambda rival: -rival[1].fitness)[:POPULATION]
        self._leads, self.population = [lead for lead, _ in rivals], [genome for _, genome in rivals]
        self._skills = {lead: self._skills[lead] for lead in self._leads}
